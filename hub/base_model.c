#include "hub/hub.h"

#include "base/adapter_folder.h"
#include "base/file.h"

static lq_status locate_base(hub_request request, arena *memory, const char *path, char **base,
                             lq_error *error) {
    const char *folder = NULL;
    TRY(adapter_folder_of(memory, path, &folder, error));
    if (!folder || (!request.weights && adapter_folder_has_tokenizer(folder))) return LQ_OK;
    adapter_base named;
    TRY(adapter_folder_base(memory, folder, &named, error));
    if (path_exists(named.name)) {
        *base = strdup(named.name);
        return *base ? LQ_OK : fail_memory(error);
    }
    if (!hub_is_name(named.name))
        return fail(
            error, LQ_ERROR_IO,
            "%s: its base, %.200s, is not on this machine: open that model, with this as its "
            "`adapter_path`",
            folder, named.name);
    request.name = named.name;
    request.revision = named.revision;
    request.subfolder = NULL;
    return in_context(error, hub_locate(&request, base, error), "the base of %s", folder);
}

lq_status hub_locate_base(const hub_request *request, const char *path, char **base,
                          lq_error *error) {
    arena memory = {0};
    *base = NULL;
    lq_status status = locate_base(*request, &memory, path, base, error);
    arena_free(&memory);
    return status;
}
