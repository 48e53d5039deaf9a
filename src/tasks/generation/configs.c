#include "tasks/generation/configs.h"

#include "base/request_fields.h"

static bool is_known(span key) {
    const char *known = NULL;
    for (size_t i = 0; (known = generation_key_at(i)); i++)
        if (span_is(key, known)) return true;
    return false;
}

lq_status configs_read_own(lq_job *job, const lq_request *request, const json **own,
                           lq_error *error) {
    *own = NULL;
    if (!request->generation_config.size) return LQ_OK;
    TRY(in_context(error, json_parse(&job->memory, request->generation_config, own, error),
                   "generation_config"));
    TRY(json_expect(*own, JSON_OBJECT, "generation_config", error));
    for (const json *each = (*own)->items; each < (*own)->items + (*own)->count; each++)
        if (each->type != JSON_NULL && !is_known(each->key))
            return fail(error, LQ_ERROR_UNSUPPORTED,
                        "the generation setting %.100s is not supported", each->key.data);
    return LQ_OK;
}

lq_status configs_remove(arena *memory, const json **file, const json *own, lq_error *error) {
    if (!own || !json_is(*file, JSON_OBJECT)) return LQ_OK;
    json *rest = arena_new(memory, json, (*file)->count + 1);
    if (!rest) return fail_memory(error);
    *rest = (json){.type = JSON_OBJECT, .items = rest + 1};
    for (const json *each = (*file)->items; each < (*file)->items + (*file)->count; each++)
        if (!json_member(own, each->key)) rest[++rest->count] = *each;
    *file = rest;
    return LQ_OK;
}

lq_status lq_model_get_configs(const lq_model *model, char **configs, lq_error *error) {
    const json *config = model->spec.source.config, *defaults = model->generation;
    buffer out = {0};
    buffer_append_string(&out, "{\"config\": ");
    json_write(&out, config ? config : &(json){.type = JSON_OBJECT});
    buffer_append_string(&out, ", \"generation_config\": {");
    for (size_t i = 0; defaults && i < defaults->count; i++) {
        if (!is_known(defaults->items[i].key)) continue;
        json_write_key(&out, defaults->items[i].key.data);
        json_write(&out, &defaults->items[i]);
    }
    buffer_append_string(&out, "}}");
    buffer_string(&out);
    lq_status status = buffer_status(&out, error);
    if (status != LQ_OK) buffer_free(&out);
    *configs = status == LQ_OK ? out.data : NULL;
    return status;
}
