#include "hub/selection.h"

#include "hub/variants.h"

#include "base/file.h"
#include "base/gguf_names.h"
#include "base/size.h"

/* One folder of a snapshot, with names that are relative to it. */
typedef struct folder_view {
    const char *prefix; /* "" or "tokenizer/" */
    const char *path;
    file_list list;
} folder_view;

static unsigned parts_of(const hub_request *request) {
    return (request->tokenizer ? PART_TOKENIZER : 0) | (request->weights ? PART_WEIGHTS : 0) |
           (request->adapter ? PART_ADAPTER : 0);
}

static lq_status open_view(arena *memory, const snapshot *found, span folder, folder_view *view,
                           lq_error *error) {
    while (span_ends_with(folder, SPAN("/"))) folder.size--;
    const char *slash = folder.size ? "/" : "";
    *view = (folder_view){
        .prefix = arena_printf(memory, "%.*s%s", (int)folder.size, folder.data, slash),
        .path =
            arena_printf(memory, "%s%s%.*s", found->folder, slash, (int)folder.size, folder.data),
        .list = {.files = arena_new(memory, model_file, found->list.count + 1)}};
    if (!view->prefix || !view->path || !view->list.files) return fail_memory(error);
    if (!found->listed && path_is_folder(view->path))
        return model_files_list(memory, view->path, &view->list, error);
    for (size_t i = 0; i < found->list.count; i++) {
        model_file file = found->list.files[i];
        if (!span_starts_with(span_from(file.name), span_from(view->prefix))) continue;
        file.name += strlen(view->prefix);
        view->list.files[view->list.count++] = file;
    }
    return LQ_OK;
}

/* Appends the files that are marked as needed, and are not whole. */
static lq_status add_missing(arena *memory, folder_view view, file_list *missing, lq_error *error) {
    for (size_t i = 0; i < view.list.count; i++) {
        model_file file = view.list.files[i];
        if (!file.needed) continue;
        const char *path = path_join(memory, view.path, file.name);
        file.name = arena_printf(memory, "%s%s", view.prefix, file.name);
        if (!path || !file.name) return fail_memory(error);
        if (!file_is_whole(path, &file)) missing->files[missing->count++] = file;
    }
    return LQ_OK;
}

static lq_status add_view(arena *memory, folder_view view, unsigned parts, selection *chosen,
                          lq_error *error) {
    size_t before = chosen->missing.count;
    TRY(model_files_choose(view.list, parts, view.path, error));
    TRY(add_missing(memory, view, &chosen->missing, error));
    chosen->usable &= chosen->missing.count == before;
    if (!(parts & PART_TOKENIZER)) return LQ_OK;
    chosen->missing.count = before;
    TRY(model_files_choose(view.list, parts | PART_SLOW_TOKENIZER, view.path, error));
    return add_missing(memory, view, &chosen->missing, error);
}

static bool has_file_ending(file_list list, const char *ending) {
    for (size_t i = 0; i < list.count; i++)
        if (span_ends_with(span_from(list.files[i].name), span_from(ending))) return true;
    return false;
}

static bool has_needed_file(file_list list) {
    for (size_t i = 0; i < list.count; i++)
        if (list.files[i].needed) return true;
    return false;
}

/* A model that has weights can run on ids with no tokenizer. Only the hub's list can show that a
 * config is all that there is. */
static bool has_parts(file_list list, unsigned parts, bool listed) {
    if (parts & PART_ADAPTER) return model_files_have(list, PART_ADAPTER);
    if (parts & PART_WEIGHTS) return model_files_have(list, PART_WEIGHTS | PART_ADAPTER);
    return model_files_have(list, PART_TOKENIZER) || ((listed || !parts) && has_needed_file(list));
}

/* The folder of the next vocabulary that lies one level down, as in a diffusers pipeline. */
static bool next_tokenizer_folder(file_list list, size_t *at, span *folder) {
    for (; *at < list.count; ++*at) {
        const char *name = list.files[*at].name, *slash = strchr(name, '/');
        if (!slash || model_file_kind(slash + 1) != FILE_VOCABULARY) continue;
        bool seen = false;
        for (size_t i = 0; i < *at && !seen; i++)
            seen = strncmp(list.files[i].name, name, (size_t)(slash - name) + 1) == 0 &&
                   model_file_kind(list.files[i].name + (slash - name) + 1) == FILE_VOCABULARY;
        if (seen) continue;
        *folder = (span){name, (size_t)(slash - name)};
        ++*at;
        return true;
    }
    return false;
}

static lq_status refuse_view(folder_view view, unsigned parts, lq_error *error) {
    static const char *const foreign[][2] = {
        {".mindir", "MindIR: use the model that it was made from"},
        {".onnx", "ONNX: use the model that it was made from"},
    };
    const char *wanted =
        parts & PART_WEIGHTS ? "safetensors or PyTorch weights" : "tokenizer or config";
    if (parts & PART_ADAPTER) wanted = "PEFT adapter";
    span folder = {0};
    if (*view.prefix)
        return fail(error, LQ_ERROR_UNSUPPORTED, "%s holds no %s", view.prefix, wanted);
    if (next_tokenizer_folder(view.list, &(size_t){0}, &folder))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "it holds no %s but in its folders, such as %.*s: name one with `subfolder`",
                    wanted, SPAN_ARGS(folder));
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        if (has_file_ending(view.list, foreign[i][0]))
            return fail(error, LQ_ERROR_UNSUPPORTED, "it holds only %s", foreign[i][1]);
    return fail(error, LQ_ERROR_UNSUPPORTED, "it holds no %s", wanted);
}

/* Pulling the tokenizer of a model that has none at its top brings those of its folders. */
static lq_status add_inner_tokenizers(repository *model, const snapshot *found, selection *chosen,
                                      bool *any, lq_error *error) {
    span folder;
    for (size_t at = 0; next_tokenizer_folder(found->list, &at, &folder); *any = true) {
        folder_view view;
        TRY(open_view(model->memory, found, folder, &view, error));
        TRY(add_view(model->memory, view, PART_TOKENIZER, chosen, error));
    }
    return LQ_OK;
}

/* Some repositories of GGUF files have a config, or even a tokenizer, beside them. */
static bool means_gguf(const repository *model, file_list list, unsigned parts) {
    if (model->variant) return true;
    if (model_files_weights(list) || model_files_single(list) || !variants_exist(list))
        return false;
    for (size_t i = 0; i < list.count && !(parts & PART_WEIGHTS); i++)
        if (model_file_kind(list.files[i].name) == FILE_VOCABULARY) return false;
    return true;
}

/* The tokenizer is in the first part. */
static lq_status add_variant(repository *model, folder_view view, unsigned parts, selection *chosen,
                             lq_error *error) {
    const model_file *first = NULL;
    chosen->usable = false;
    if (variant_find(view.list, model->variant, &first, &chosen->unsuitable) != LQ_OK) return LQ_OK;
    size_t count = parts & PART_WEIGHTS ? gguf_part_of(first->name, &(size_t){0}) : 1;
    for (size_t part = 0; part < count; part++) {
        const char *name = gguf_part_path(model->memory, first->name, part);
        if (!name) return fail_memory(error);
        size_t i = 0;
        while (i < view.list.count && strcmp(view.list.files[i].name, name) != 0) i++;
        if (i == view.list.count) {
            error_set(&chosen->unsuitable, LQ_ERROR_IO, "it lacks the part %s", name);
            return LQ_OK;
        }
        view.list.files[i].needed = true;
    }
    TRY(add_missing(model->memory, view, &chosen->missing, error));
    chosen->usable = !chosen->missing.count;
    chosen->path = path_join(model->memory, view.path, first->name);
    return chosen->path ? LQ_OK : fail_memory(error);
}

lq_status selection_make(repository *model, const snapshot *found, selection *chosen,
                         lq_error *error) {
    const hub_request *request = model->request;
    arena *memory = model->memory;
    unsigned parts = parts_of(request);
    folder_view view;
    TRY(open_view(memory, found, span_from(request->subfolder ? request->subfolder : ""), &view,
                  error));
    size_t room = 2 * max_size(found->list.count, view.list.count) + 1;
    *chosen = (selection){.missing = {.files = arena_new(memory, model_file, room)},
                          .usable = true,
                          .is_empty = !path_is_folder(view.path)};
    if (!chosen->missing.files) return fail_memory(error);
    if (means_gguf(model, view.list, parts)) return add_variant(model, view, parts, chosen, error);
    TRY(add_view(memory, view, parts, chosen, error));
    bool suitable = has_parts(view.list, parts, found->listed);
    if (request->refresh && !*view.prefix && parts == PART_TOKENIZER &&
        !model_files_have(view.list, PART_TOKENIZER))
        TRY(add_inner_tokenizers(model, found, chosen, &suitable, error));
    if (!suitable) refuse_view(view, parts, &chosen->unsuitable);
    chosen->usable &= suitable;
    const model_file *single = model_files_single(view.list);
    chosen->path = single ? path_join(memory, view.path, single->name) : view.path;
    return chosen->path ? LQ_OK : fail_memory(error);
}
