#include "models/common/mamba.h"

#include "base/elementary.h"

value_id time_steps(builder *b, value_id x, weight matrix, weight bias) {
    weight offsets = tensor_vector(b, "dt_bias", NULL, matrix.rows);
    if (bias.data) {
        float *sums = read_floats(b, offsets), *more = read_floats(b, bias);
        FOR_EACH_INDEX(b, i, matrix.rows) sums[i] += more[i];
        offsets = constant_vector(b, offsets.name, sums, matrix.rows);
    }
    return op_activate(b, op_linear(b, x, matrix, offsets), ACTIVATION_SOFTPLUS);
}

weight log_decays(builder *b, size_t heads) {
    weight stored = tensor_vector(b, "A_log", NULL, heads);
    float *values = read_floats(b, stored);
    FOR_EACH_INDEX(b, i, heads) values[i] = -(float)exact_exp(values[i]);
    return constant_vector(b, stored.name, values, heads);
}

/* transformers 5 writes infinity as {"__float__": "Infinity"}. */
static float read_bound(const json *given) {
    const json *tagged = json_get(given, "__float__");
    if (json_is(tagged, JSON_STRING) && span_is(tagged->string, "Infinity")) return INFINITY;
    return json_is_number(given) ? (float)json_number(given) : NAN;
}

static value_id limit_steps(builder *b, value_id steps) {
    const json *limit = config_get(b, "time_step_limit");
    if (!limit) return steps;
    bool is_pair = limit->type == JSON_ARRAY && limit->count == 2;
    float least = is_pair ? read_bound(&limit->items[0]) : NAN;
    float most = is_pair ? read_bound(&limit->items[1]) : NAN;
    if (!(least <= most)) config_refuse(b, "time_step_limit must be a lower and an upper bound");
    return least > 0 || most < INFINITY ? op_clamp(b, steps, least, most) : steps;
}

value_id mamba_mixer(builder *b, const decoder *model, const mamba *layer, value_id x,
                     const char *module) {
    size_t heads = layer->heads, inner = heads * layer->head_size;
    size_t keys = layer->groups * layer->state_size, convolved = inner + 2 * keys;

    tensors_enter(b, module);
    fused_layer all =
        fused_dense(b, x, "in_proj", inner + convolved + heads, layer->projection_bias);
    value_id gate = op_activate(b, fused_part(b, x, all, 0, inner), ACTIVATION_SILU);
    value_id mixed = fused_part(b, x, all, inner, convolved);
    value_id steps = time_steps(b, x, weight_rows(all.matrix, inner + convolved, heads),
                                weight_rows(all.bias, inner + convolved, heads));
    steps = limit_steps(b, steps);

    weight taps = tensor_taps(b, "conv1d", convolved, layer->taps);
    weight bias =
        layer->convolution_bias ? tensor_vector(b, "conv1d", "bias", convolved) : NO_WEIGHT;
    mixed = op_convolve(b, mixed, taps, bias, layer->activate);
    projections in = {.values = op_slice(b, mixed, 0, inner)};
    in.keys = op_slice(b, mixed, inner, keys);
    in.queries = op_slice(b, mixed, inner + keys, keys);
    linear_attention options = {.key_size = layer->state_size, .value_size = layer->head_size};
    weight decays = log_decays(b, heads);
    x = op_attend_linearly(b, in, steps, steps, options, decays,
                           tensor_vector(b, "D", NULL, heads));

    weight gain = tensor_vector(b, "norm", "weight", inner);
    x = op_group_norm(b, op_multiply(b, x, gate), gain, layer->norm_groups, model->epsilon);
    x = dense(b, x, "out_proj", model->width, layer->projection_bias);
    tensors_leave(b);
    return x;
}
