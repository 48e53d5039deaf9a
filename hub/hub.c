#include "hub/hub.h"

#include "hub/selection.h"

#include "base/file.h"
#include "base/hub_cache.h"
#include "base/size.h"

enum { LONGEST_NAME_PART = 96 };

static bool is_name_part(span part) {
    static const char letters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.";
    return part.size && part.size <= LONGEST_NAME_PART && strspn(part.data, letters) == part.size &&
           !strchr("-.", part.data[0]) && !strchr("-.", part.data[part.size - 1]);
}

bool hub_is_name(const char *name) {
    static const char *const files[] = {".json", ".model", ".tiktoken",    ".pth",  ".pt",
                                        ".bin",  ".txt",   ".safetensors", ".gguf", ".onnx"};
    span whole = {name, strcspn(name, ":")};
    const char *slash = memrchr(name, '/', whole.size);
    span last = slash ? span_after(whole, (size_t)(slash + 1 - name)) : whole;
    if (name[whole.size] && !name[whole.size + 1]) return false;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (span_ends_with(whole, span_from(files[i]))) return false;
    return is_name_part(last) && span_find(whole, SPAN("--")) == NOT_FOUND && !strstr(name, "..") &&
           (last.size == whole.size || is_name_part((span){name, whole.size - last.size - 1}));
}

static lq_status open_repository(repository *model, lq_error *error) {
    const char *given = model->request->name, *colon = strchr(given, ':');
    model->name = arena_string(model->memory, (span){given, strcspn(given, ":")});
    model->variant = colon ? colon + 1 : NULL;
    if (!model->name) return fail_memory(error);
    if (!path_stays_inside(span_from(model->revision)))
        return fail(error, LQ_ERROR_ARGUMENT, "`revision`: '%s' is no branch, tag or commit",
                    model->revision);
    const char *subfolder = model->request->subfolder;
    if (subfolder && *subfolder && !path_stays_inside(span_from(subfolder)))
        return fail(error, LQ_ERROR_ARGUMENT, "`subfolder`: '%s' is not inside the model",
                    subfolder);
    TRY(hub_settings_read(model->memory, model->request, &model->settings, error));
    model->client.settings = &model->settings;
    model->client.listener = &model->request->listener;
    const char *entry = hub_cache_entry(model->memory, model->name);
    if (!entry) return fail_memory(error);
    model->folder = path_join(model->memory, model->settings.cache, entry);
    model->locks = arena_printf(model->memory, "%s/.locks/%s", model->settings.cache, entry);
    return model->folder && model->locks ? LQ_OK : fail_memory(error);
}

static lq_status explain(repository *model, lq_status status, lq_error *error) {
    const hub_settings *settings = &model->settings;
    long code = model->client.code;
    if (status != LQ_ERROR_IO || (code != 401 && code != 403 && code != 404)) return status;
    const char *advice = "check the name; a private or gated model needs HF_TOKEN";
    if (code == 404)
        advice = "check the name and `revision`";
    else if (hub_login_expired(model->memory, settings))
        advice = "the login's token has expired: run `hf auth login`, or set HF_TOKEN";
    else if (settings->token && settings->token_file)
        advice = "check the name, and that the login has access to it and has not expired: run `hf "
                 "auth login`, or set HF_TOKEN";
    else if (settings->token)
        advice = "check the name, and that HF_TOKEN has access to it";
    return fail(error, status, "%s: %s", error->message, advice);
}

static bool is_config(const model_file *file) {
    return strcmp(path_name(file->name), "config.json") == 0;
}

/* A config, or else the smallest. So a model that is gated or of no use is found out first, and an
 * index comes before its shards. */
static const model_file *choose_next(file_list missing) {
    const model_file *next = missing.files;
    for (const model_file *file = next; file < missing.files + missing.count; file++) {
        if (is_config(file)) return file;
        if (file->size < next->size) next = file;
    }
    return next;
}

/* A pull goes on, since its files may be meant for another program. */
static lq_status check_config(repository *model, const char *folder, lq_error *error) {
    const hub_request *request = model->request;
    if (!request->weights || !(request->runs || request->refresh)) return LQ_OK;
    if (lq_model_check_config(folder, error) != LQ_ERROR_UNSUPPORTED) return LQ_OK;
    if (request->runs) return LQ_ERROR_UNSUPPORTED;
    listener_notify(&request->listener, "fetching a model that loquo can't run: %s",
                    error->message);
    return LQ_OK;
}

static lq_status complete(repository *model, const snapshot *found, selection *chosen,
                          lq_error *error) {
    model->client.impatient = false;
    for (bool checked = false;;) {
        TRY(selection_make(model, found, chosen, error));
        if (chosen->unsuitable.status != LQ_OK) {
            *error = chosen->unsuitable;
            return error->status;
        }
        if (!chosen->missing.count) return snapshot_remember(model, found, error);
        const model_file *next = choose_next(chosen->missing);
        if (!is_config(next) && !checked) TRY(check_config(model, chosen->path, error));
        checked |= !is_config(next);
        lq_status status = explain(model, snapshot_download(model, found, next, error), error);
        TRY(in_context(error, status, "%s", next->name));
    }
}

static lq_status explain_listing(repository *model, lq_status status, lq_error *error) {
    return in_context(error, explain(model, status, error), "not a file or folder, and from %s",
                      model->settings.endpoint);
}

static lq_status complete_cached(repository *model, snapshot cached, selection *chosen,
                                 lq_error *error) {
    if (!cached.listed)
        TRY(explain_listing(model, snapshot_fetch_list(model, &cached, error), error));
    return complete(model, &cached, chosen, error);
}

static bool is_weights(const char *name) {
    file_kind kind = model_file_kind(path_name(name));
    return kind == FILE_WEIGHTS || kind == FILE_SHARD ||
           span_ends_with(span_from(name), SPAN("_model.bin")) ||
           span_ends_with(span_from(name), SPAN(".gguf"));
}

/* Whoever fetched the earlier commit's files finds them through the ref. So those that did not
 * change are linked in the new one too, and `*lacking` names any weights that did. */
static lq_status carry_over(repository *model, const snapshot *earlier, const snapshot *latest,
                            const char **lacking, lq_error *error) {
    for (size_t i = 0; i < latest->list.count; i++) {
        const model_file *file = &latest->list.files[i];
        if (!folder_has(earlier->folder, file->name) || folder_has(latest->folder, file->name))
            continue;
        const char *blob = arena_printf(model->memory, "%s/blobs/%s", model->folder, file->hash);
        if (!blob) return fail_memory(error);
        if (path_is_file(blob) && file_is_whole(blob, file))
            TRY(snapshot_download(model, latest, file, error));
        else if (is_weights(file->name))
            *lacking = file->name;
    }
    return LQ_OK;
}

/* Only a pull moves a ref that exists. */
static lq_status complete_latest(repository *model, const snapshot *cached, selection *chosen,
                                 lq_error *error) {
    const hub_request *request = model->request;
    snapshot latest;
    TRY(explain_listing(model, snapshot_fetch(model, &latest, error), error));
    TRY(complete(model, &latest, chosen, error));
    if (!cached->commit) return snapshot_set_ref(model, &latest, error);
    if (!request->refresh || strcmp(cached->commit, latest.commit) == 0) return LQ_OK;
    const char *lacking = NULL;
    TRY(carry_over(model, cached, &latest, &lacking, error));
    if (!lacking || (request->weights && !request->subfolder))
        return snapshot_set_ref(model, &latest, error);
    listener_notify(&request->listener,
                    "%s: %s stays at its cached commit until the new %s is pulled too", model->name,
                    model->revision, lacking);
    return LQ_OK;
}

/* The cached files will do, but another program may have had no use for some that matter, and only
 * the hub can tell. */
static lq_status try_to_complete(repository *model, const snapshot *cached, selection *chosen,
                                 lq_error *error) {
    selection fuller = {0};
    model->client.impatient = true;
    lq_status status = complete_cached(model, *cached, &fuller, error);
    if (status == LQ_OK) *chosen = fuller;
    if (status == LQ_OK || status == LQ_CANCELLED) return status;
    if (fuller.missing.count && !fuller.usable)
        listener_notify(&model->request->listener, "%s: using the cached files, as this failed: %s",
                        model->name, error->message);
    return LQ_OK;
}

static lq_status find_files(repository *model, selection *chosen, lq_error *error) {
    bool refresh = model->request->refresh;
    snapshot cached;
    *chosen = (selection){.is_empty = true};
    TRY(snapshot_recall(model, &cached, error));
    if (cached.commit) TRY(selection_make(model, &cached, chosen, error));
    if (model->settings.offline && chosen->usable) return LQ_OK;
    if (model->settings.offline)
        return fail(error, LQ_ERROR_IO,
                    "not a file or folder, and %s in %s: unset %s to download it",
                    chosen->is_empty ? "not" : "only partly", model->settings.cache,
                    model->request->offline ? "`local_files_only`" : "HF_HUB_OFFLINE");
    if (refresh || !cached.commit) return complete_latest(model, &cached, chosen, error);
    if (chosen->usable && cached.listed && !chosen->missing.count) return LQ_OK;
    if (chosen->usable) return try_to_complete(model, &cached, chosen, error);
    lq_status status = complete_cached(model, cached, chosen, error);
    // A commit is lost when a model's history is rewritten.
    bool lost = status == LQ_ERROR_IO && model->client.code == 404;
    return lost ? complete_latest(model, &cached, chosen, error) : status;
}

lq_status hub_locate(const hub_request *request, char **path, lq_error *error) {
    arena memory = {0};
    repository model = {.memory = &memory,
                        .request = request,
                        .revision = request->revision ? request->revision : "main"};
    selection chosen = {0};
    lq_status status = open_repository(&model, error);
    if (status == LQ_OK)
        status = in_context(error, find_files(&model, &chosen, error), "%s", request->name);
    *path = status == LQ_OK && chosen.path ? strdup(chosen.path) : NULL;
    http_close(&model.client);
    arena_free(&memory);
    return status == LQ_OK && !*path ? fail_memory(error) : status;
}
