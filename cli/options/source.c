#include "options/source.h"

#include "io/progress.h"
#include "io/report.h"

#include "base/adapter_folder.h"
#include "base/file.h"
#include "hub/hub.h"

#include <errno.h>

struct source_settings source_settings;

const option_group source_options = {
    .title = "Model",
    .options =
        (const option[]){
            {"model|pth-dir", "PATH", "MODEL as an option; every positional argument is then TEXT",
             .string = &source_settings.model, .names_model = true, .incidental = true},
            {"revision", "NAME", "a hub model's branch, tag or commit (default: main)",
             .string = &source_settings.revision, .incidental = true},
            {"subfolder", "NAME", "the folder of MODEL to use, such as tokenizer_2",
             .string = &source_settings.subfolder, .incidental = true},
            {"tokenizer-path", "PATH", "take the tokenizer from this folder, file or hub model",
             .string = &source_settings.tokenizer, .incidental = true},
            {"prefix-dir", "DIR", "the root of the relative paths in a training_args.bin",
             .string = &source_settings.prefix_dir},
            {0},
        },
};

static bool show_download(void *user, const char *file, size_t done, size_t size) {
    progress *bar = user;
    if (!file) return true;
    if (bar->label != file) *bar = (progress){.label = file};
    progress_show(bar, done, (double)done / (double)size);
    return true;
}

static void show_notice(void *user, const char *text) {
    (void)user;
    report("loquo: %s", text);
}

/* Downloads the request's model, or else the base of any adapter at `adapter`. */
static lq_status download(invocation *call, hub_request request, const char *adapter,
                          const char **path, lq_error *error) {
    progress bar = {0};
    request.listener =
        (hub_listener){.user = &bar, .progress = show_download, .notice = show_notice};
    char *found = NULL;
    lq_status status = adapter ? hub_locate_base(&request, adapter, &found, error)
                               : hub_locate(&request, &found, error);
    progress_clear();
    TRY(status);
    if (!found) return LQ_OK;
    *path = arena_string(&call->memory, span_from(found));
    lq_free(found);
    return *path ? LQ_OK : fail_memory(error);
}

static hub_request for_parts(hub_request request, unsigned parts) {
    request.tokenizer = parts & PART_TOKENIZER;
    request.weights = parts & PART_WEIGHTS;
    request.adapter = parts & PART_ADAPTER;
    request.refresh = source_settings.refresh;
    request.runs = !source_settings.any_architecture;
    return request;
}

static lq_status note_source(invocation *call, const char *path, unsigned parts, lq_error *error) {
    return array_push(&call->sources, (located_model){.path = path, .parts = parts})
               ? LQ_OK
               : fail_memory(error);
}

/* The request has a name, and perhaps a revision and a subfolder. */
static lq_status source_locate(invocation *call, hub_request request, unsigned parts,
                               const char **path, lq_error *error) {
    const char *name = *path = request.name, *adapter = NULL;
    if (!path_exists(name)) {
        if (errno != ENOENT || !hub_is_name(name)) return fail_errno(error, name);
        TRY(download(call, for_parts(request, parts), NULL, path, error));
    } else if (request.revision) {
        return fail(error, LQ_ERROR_ARGUMENT, "--revision is for a hub model, and %s is a path",
                    name);
    } else if (request.subfolder) {
        *path = path_join(&call->memory, name, request.subfolder);
        if (*path && !path_exists(*path)) return fail_errno(error, *path);
    }
    TRY(*path ? adapter_folder_of(&call->memory, *path, &adapter, error) : fail_memory(error));
    if (adapter) *path = adapter;
    return note_source(call, *path, parts, error);
}

/* If `*path` is an adapter that needs its base for these parts, makes it that of the base. */
static lq_status locate_base(invocation *call, unsigned parts, const char **path, lq_error *error) {
    const char *adapter = *path;
    TRY(download(call, for_parts((hub_request){0}, parts), adapter, path, error));
    return *path == adapter ? LQ_OK : note_source(call, *path, parts, error);
}

lq_status locate_model(invocation *call, unsigned parts, const char **path, lq_error *error) {
    if (!call->model) return fail(error, LQ_ERROR_ARGUMENT, "MODEL is missing");
    hub_request request = {.name = call->model,
                           .revision = source_settings.revision,
                           .subfolder = source_settings.subfolder};
    TRY(source_locate(call, request, parts, path, error));
    return locate_base(call, parts, &(const char *){*path}, error);
}

lq_status locate_adapter(invocation *call, const char *name, unsigned parts, const char **path,
                         lq_error *error) {
    return source_locate(call, (hub_request){.name = name}, PART_ADAPTER | parts, path, error);
}

lq_status locate_draft(invocation *call, const char *name, unsigned parts, const char **path,
                       lq_error *error) {
    size_t count = call->sources.count;
    TRY(source_locate(call, (hub_request){.name = name}, parts, path, error));
    TRY(locate_base(call, parts, &(const char *){*path}, error));
    call->sources.count = count;
    return LQ_OK;
}

lq_status locate_tokenizer(invocation *call, const char **path, lq_error *error) {
    if (source_settings.tokenizer) {
        hub_request request = {.name = source_settings.tokenizer};
        TRY(source_locate(call, request, PART_TOKENIZER, path, error));
        return locate_base(call, PART_TOKENIZER, path, error);
    }
    TRY(locate_model(call, PART_TOKENIZER, path, error));
    *path = call->sources.items[call->sources.count - 1].path; // an adapter's base, if it took one
    return LQ_OK;
}
