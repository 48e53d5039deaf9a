#include "models/common/spec.h"

#include "base/file.h"
#include "models/adapters/adapters.h"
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

static head_kind hidden_head(const graph *network) {
    return graph_has(network, HEAD_HIDDEN) ? HEAD_HIDDEN : HEAD_TARGET_HIDDEN;
}

static void measure_heads(model_spec *spec) {
    const graph *network = &spec->network;
    spec->traits.width = network->nodes.items[network->heads[hidden_head(network)].value].width;
    spec->traits.pooled_width = network->nodes.items[network->heads[HEAD_POOLED].value].width;
}

static lq_status describe(builder *b, lq_error *error) {
    const architecture *chosen = NULL;
    TRY(choose_architecture(b, &chosen, error));
    b->spec->traits.architecture = chosen->listed.name;
    chosen->build(b);
    // In transformers, this lets any decoder's tokens see those after them.
    if (graph_heads(&b->spec->network) & TARGET_HEADS) config_only_flag(b, "is_causal", true);
    check_unused_tensors(b);
    measure_heads(b->spec);
    return b->status == LQ_OK ? graph_verify(&b->spec->network, error) : b->status;
}

/* Builds the graph, in place of any that the spec has. */
static lq_status build(model_spec *spec, lq_error *error) {
    graph_free(&spec->network);
    *spec = (model_spec){.source = spec->source, .adapter = spec->adapter};
    const checkpoint *weights = spec->source.weights;
    builder b = {.spec = spec, .error = error};
    spec->uses = b.uses =
        arena_new(&spec->network.memory, tensor_use, weights ? checkpoint_count(weights) + 1 : 1);
    if (!b.uses) return fail_memory(error);
    TRY(graph_start(&spec->network, error));
    return describe(&b, error);
}

lq_status model_spec_open_with(const char *path, spec_options options, model_spec *spec,
                               lq_error *error) {
    TRY(adapter_open_own(spec, &path, options.adapter_path, error));
    TRY(model_source_open(&spec->source, path, !options.random_weights, error));
    if (!spec->adapter) return build(spec, error);
    TRY(adapter_overlay(spec, error));
    TRY(build(spec, error));
    bool stale = false;
    TRY(adapter_merge_tensors(spec, &stale, error));
    if (stale) TRY(build(spec, error));
    return adapter_finish_graph(spec, options.runs_pairs, error);
}

lq_status model_spec_open(const char *path, bool random_weights, model_spec *spec,
                          lq_error *error) {
    return model_spec_open_with(path, (spec_options){.random_weights = random_weights}, spec,
                                error);
}

lq_status model_spec_choose_layer(model_spec *spec, int64_t layer, lq_error *error) {
    graph *network = &spec->network;
    head_kind head = hidden_head(network);
    value_id *states = &network->heads[head].value;
    if (!*states)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "this %s model gives no states, so it has no `layer`",
                    spec->traits.architecture);
    int64_t layers = 0;
    for (value_id x = 1; x <= *states; x++)
        if (network->nodes.items[x].layer > layers) layers = network->nodes.items[x].layer;
    if (layer > layers || layer < -layers - 1)
        return fail(error, LQ_ERROR_ARGUMENT, "`layer` %lld is not from %lld to %lld",
                    (long long)layer, (long long)-layers - 1, (long long)layers);
    if (layer < 0) layer += layers + 1;
    if (layer < layers)
        TRY(graph_layer_input(network, head, (size_t)layer, states, error));
    else if (spec->last_layer)
        *states = spec->last_layer;
    TRY(graph_keep_heads(network, 1U << head, error));
    spec->traits.label_count = 0;
    measure_heads(spec);
    return LQ_OK;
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
    peft_close(spec->adapter);
    graph_free(&spec->network);
    *spec = (model_spec){0};
}
