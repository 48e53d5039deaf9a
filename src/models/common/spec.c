#include "models/common/spec.h"

#include "base/file.h"
#include "models/common/builder.h"

#define ENTRY(stem) extern const architecture stem##_architectures[];
#include "architectures.inc"
#undef ENTRY

static const architecture *const families[] = {
#define ENTRY(stem) stem##_architectures,
#include "architectures.inc"
#undef ENTRY
};

#define FOR_EACH_ARCHITECTURE(known)                               \
    for (size_t family = 0; family < COUNT_OF(families); family++) \
        for (const architecture *(known) = families[family]; (known)->listed.name; (known)++)

void *builder_alloc(builder *b, size_t count, size_t size) {
    if (b->status != LQ_OK) return NULL;
    void *memory = arena_alloc(&b->spec->network.memory, count, size);
    if (!memory) b->status = fail_memory(b->error);
    return memory;
}

const lq_architecture *lq_get_architecture(size_t index) {
    FOR_EACH_ARCHITECTURE(known) {
        if (index-- == 0) return &known->listed;
    }
    return NULL;
}

static lq_status read_model_type(builder *b, const architecture **found, lq_error *error) {
    span name = {0};
    TRY(json_read_string(b->spec->source.config, "model_type", &name, error));
    if (!name.data) return fail(error, LQ_ERROR_FORMAT, "model_type is missing");
    FOR_EACH_ARCHITECTURE(known) {
        if (known->recognizes || !span_is(name, known->listed.name)) continue;
        *found = known;
        return LQ_OK;
    }
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "unknown architecture \"%.*s\" in model_type; `loquo models` lists those that open",
                SPAN_ARGS(name));
}

static lq_status choose_architecture(builder *b, const architecture **found, lq_error *error) {
    FOR_EACH_ARCHITECTURE(known) {
        if (!known->recognizes || !known->recognizes(b)) continue;
        *found = known;
        return LQ_OK;
    }
    if (!b->spec->source.config)
        return fail(error, LQ_ERROR_IO, "%s is missing", b->spec->source.config_path);
    return in_context(error, read_model_type(b, found, error), "%s", b->spec->source.config_path);
}

static lq_status describe(builder *b, lq_error *error) {
    const architecture *chosen = NULL;
    TRY(choose_architecture(b, &chosen, error));
    b->spec->traits.architecture = chosen->listed.name;
    chosen->build(b);
    // In transformers, this lets any decoder's tokens see those after them.
    if (graph_has(&b->spec->network, HEAD_LOGITS)) config_only_flag(b, "is_causal", true);
    check_unused_tensors(b);
    const graph *network = &b->spec->network;
    b->spec->traits.width = network->nodes.items[network->heads[HEAD_HIDDEN].value].width;
    return b->status == LQ_OK ? graph_verify(network, error) : b->status;
}

lq_status model_spec_open(const char *path, bool random_weights, model_spec *spec,
                          lq_error *error) {
    TRY(model_source_open(&spec->source, path, !random_weights, error));
    const checkpoint *weights = spec->source.weights;
    builder b = {.spec = spec, .error = error};
    b.uses =
        arena_new(&spec->network.memory, tensor_use, weights ? checkpoint_count(weights) + 1 : 1);
    if (!b.uses) return fail_memory(error);
    TRY(graph_start(&spec->network, error));
    return describe(&b, error);
}

static bool is_recognized_by_tensors(span name) {
    FOR_EACH_ARCHITECTURE(known) {
        if (known->recognizes && span_is(name, known->listed.name)) return true;
    }
    return false;
}

lq_status lq_model_check_config(const char *path, lq_error *error) {
    model_spec spec = {0};
    builder b = {.spec = &spec, .error = error};
    const architecture *found = NULL;
    lq_status status =
        path_is_folder(path) ? model_source_open(&spec.source, path, false, error) : LQ_OK;
    // With no model_type, it may yet be known by its tensors.
    const json *type = json_get(spec.source.config, "model_type");
    if (status == LQ_OK && json_is(type, JSON_STRING) && !is_recognized_by_tensors(type->string))
        status =
            in_context(error, read_model_type(&b, &found, error), "%s", spec.source.config_path);
    model_spec_close(&spec);
    return status;
}

void model_spec_close(model_spec *spec) {
    model_source_close(&spec->source);
    graph_free(&spec->network);
    *spec = (model_spec){0};
}
