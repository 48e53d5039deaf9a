#include "tasks/saved.h"

#include "base/names.h"
#include "formats/quantized/saved.h"

lq_status refuse_saved(const model_spec *spec, const char *purpose, lq_error *error) {
    if (!spec->source.packed) return LQ_OK;
    return fail(
        error, LQ_ERROR_UNSUPPORTED,
        "%s holds weights that are packed for the CPU in %s: to %s, give the checkpoint that "
        "it was made from",
        spec->source.path, precision_names[spec->source.packed_precision], purpose);
}

/* The model's own adapter may have replaced a tensor, or been merged into it. */
static bool has_stale_matrix(const model_spec *spec) {
    const graph *network = &spec->network;
    const tensor_list *packed = spec->source.packed;
    for (value_id x = 1; spec->adapter && packed->views.count && x < network->nodes.count; x++) {
        const graph_node *subject = &network->nodes.items[x];
        if (!op_traits_of(subject->kind)->multiplies) continue;
        const weight *all = &network->weights.items[subject->weights[0]];
        for (size_t i = 0; i < weight_matrices(all); i++) {
            size_t index = checkpoint_find(spec->source.weights, weight_from_stack(*all, i).name);
            if (index == NOT_FOUND) continue;
            const tensor *stored = checkpoint_tensor(spec->source.weights, index);
            if (stored->file != packed->views.items->file ||
                (stored->encoding && stored->encoding->parts))
                return true;
        }
    }
    return false;
}

static lq_status fail_no_values(const model_spec *spec, const char *name, lq_error *error) {
    return fail(error, LQ_ERROR_FORMAT, "%s: the values of tensor %s are missing",
                spec->source.path, name);
}

static lq_status check_values(const model_spec *spec, lq_error *error) {
    const graph *network = &spec->network;
    for (size_t i = 0; i < checkpoint_count(spec->source.weights); i++) {
        const tensor *view = checkpoint_tensor(spec->source.weights, i);
        if (spec->uses[i] == TENSOR_COMPUTED && saved_lacks_values(view->encoding))
            return fail_no_values(spec, view->name, error);
    }
    for (value_id x = 1; x < network->nodes.count; x++) {
        const graph_node *subject = &network->nodes.items[x];
        for (size_t k = op_traits_of(subject->kind)->multiplies; k < NODE_WEIGHTS; k++) {
            const weight *view = &network->weights.items[subject->weights[k]];
            if (saved_lacks_values(view->encoding)) return fail_no_values(spec, view->name, error);
        }
    }
    return LQ_OK;
}

static lq_status follow_saved(const model_spec *spec, engine_options *settings, lq_error *error) {
    lq_precision saved = spec->source.packed_precision;
    if (settings->precision != LQ_PRECISION_EXACT && settings->precision != saved)
        return refuse_saved(spec, "use another `precision`", error);
    if (device_is_auto(settings->device)) settings->device = NULL;
    if (settings->device && !span_starts_with(span_from(settings->device), SPAN("cpu")))
        return refuse_saved(spec, "use another `device`", error);
    if (has_stale_matrix(spec))
        return refuse_saved(spec, "apply an adapter that replaces matrices", error);
    settings->precision = saved;
    return check_values(spec, error);
}

lq_status engine_choose(const model_spec *spec, const lq_model_options *options,
                        engine_options *settings, const backend_entry **entry, lq_error *error) {
    *settings = (engine_options){.device = options->device,
                                 .precision = options->precision,
                                 .threads = options->threads,
                                 .packed = spec->source.packed};
    if (settings->packed) TRY(follow_saved(spec, settings, error));
    return backend_find(settings->device, &spec->network, entry, error);
}
