#include "models/common/blueprint.h"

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
        for (const architecture *(known) = families[family]; (known)->name; (known)++)

static lq_status refuse_architecture(span name, lq_error *error) {
    buffer names = {0};
    FOR_EACH_ARCHITECTURE(known) buffer_printf(&names, "%s%s", names.size ? ", " : "", known->name);
    error_set(error, LQ_ERROR_UNSUPPORTED,
              "unknown architecture \"%.*s\" in model_type; loquo knows %s", SPAN_ARGS(name),
              buffer_string(&names));
    buffer_free(&names);
    return LQ_ERROR_UNSUPPORTED;
}

static lq_status read_model_type(builder *b, const architecture **found, lq_error *error) {
    span name = {0};
    TRY(json_read_string(b->plan->config, "model_type", &name, error));
    if (!name.data) return fail(error, LQ_ERROR_FORMAT, "model_type is missing");
    FOR_EACH_ARCHITECTURE(known) {
        if (known->recognizes || !span_is(name, known->name)) continue;
        *found = known;
        return LQ_OK;
    }
    return refuse_architecture(name, error);
}

static lq_status choose_architecture(builder *b, const architecture **found, lq_error *error) {
    FOR_EACH_ARCHITECTURE(known) {
        if (!known->recognizes || !known->recognizes(b)) continue;
        *found = known;
        return LQ_OK;
    }
    if (!b->plan->config) return fail(error, LQ_ERROR_IO, "%s is missing", b->config_path);
    return in_context(error, read_model_type(b, found, error), "%s", b->config_path);
}

static lq_status describe(builder *b, lq_error *error) {
    const architecture *chosen = NULL;
    TRY(choose_architecture(b, &chosen, error));
    b->plan->traits.architecture = chosen->name;
    const json *quantization = json_get(b->plan->config, "quantization_config");
    if (quantization) {
        const json *method = json_get(quantization, "quant_method");
        span name = json_is(method, JSON_STRING) ? method->string : SPAN("quantized");
        config_refuse(b,
                      "quantization_config: %.*s weights are not supported; use the original "
                      "checkpoint with --precision",
                      SPAN_ARGS(name));
    }
    if (b->status == LQ_OK) chosen->build(b);
    refuse_unused_tensors(b);
    const graph *network = &b->plan->network;
    b->plan->traits.width = network->nodes.items[network->results[FUNCTION_ENCODE]].width;
    return b->status;
}

lq_status blueprint_open(const char *path, bool random_weights, blueprint *plan, lq_error *error) {
    arena *memory = &plan->network.memory;
    if (!random_weights) TRY(checkpoint_open(path, &plan->weights, error));
    bool one_file = path_is_file(path);
    plan->folder = one_file ? path_parent(memory, path) : arena_string(memory, span_from(path));
    builder b = {.plan = plan, .path = path, .error = error};
    if (plan->folder) b.config_path = path_join(memory, plan->folder, "config.json");
    if (random_weights && one_file) b.config_path = path;
    b.used = arena_new(memory, bool, plan->weights ? checkpoint_count(plan->weights) + 1 : 1);
    if (!b.config_path || !b.used || !array_push(&plan->network.nodes, (node){0}) ||
        !array_push(&plan->network.weights, (weight){0}))
        return fail_memory(error);
    if (path_exists(b.config_path)) {
        TRY(json_load(memory, b.config_path, &plan->config, error));
        TRY(json_expect(plan->config, JSON_OBJECT, b.config_path, error));
    }
    return describe(&b, error);
}

void blueprint_close(blueprint *plan) {
    checkpoint_close(plan->weights);
    graph_free(&plan->network);
    *plan = (blueprint){0};
}
