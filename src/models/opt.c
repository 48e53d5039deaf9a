/* OPT: learned positions, and layer norms before the sublayers. OPT-350M has them after, and
 * narrower embeddings with a projection at each end. */
#include "models/common/decoder.h"

enum { FIRST_POSITION = 2 };

static value_id norm_if(builder *b, bool wanted, value_id x, const char *name) {
    const double epsilon = 1e-5;
    if (!wanted) return x;
    if (config_flag(b, "layer_norm_elementwise_affine", true))
        return layer_norm(b, x, name, epsilon);
    return op_norm(b, x, uniform_vector(b, width_of(b, x), 1), NO_WEIGHT, true, epsilon);
}

static value_id layer(builder *b, const decoder *model, value_id x, bool before) {
    bool biased = config_flag(b, "enable_bias", true);
    value_id normed = norm_if(b, before, x, "self_attn_layer_norm");
    tensors_enter(b, "self_attn");
    value_id attended =
        attend_causally(b, model, project_heads(b, model, normed, biased), (attention_layer){0});
    x = op_add(b, x, dense(b, attended, "out_proj", model->width, biased));
    tensors_leave(b);
    x = norm_if(b, !before, x, "self_attn_layer_norm");
    normed = norm_if(b, before, x, "final_layer_norm");
    value_id hidden =
        op_activate(b, dense(b, normed, "fc1", model->inner, biased), model->activate);
    return norm_if(b, !before, op_add(b, x, dense(b, hidden, "fc2", model->width, biased)),
                   "final_layer_norm");
}

static void build(builder *b) {
    decoder model = decoder_read(b, (decoder_defaults){.vocabulary = 50272,
                                                       .layers = 12,
                                                       .width = 768,
                                                       .heads = 12,
                                                       .tied = true,
                                                       .activation = "relu",
                                                       .activation_key = "activation_function"});
    model.inner = config_size(b, "ffn_dim", 3072);
    size_t word_width = config_size(b, "word_embed_proj_dim", model.width);
    bool before = config_flag(b, "do_layer_norm_before", true);

    tensors_base_among(b, (const char *[]){"model.decoder.", "decoder.", NULL});
    model.embeddings = input_embeddings(b, "embed_tokens", word_width, true);
    weight positions =
        tensor_matrix(b, "embed_positions", "weight", FIRST_POSITION + model.context, model.width);
    value_id x = op_embed(b, SIDE_TARGET, INPUT_IDS, model.embeddings);
    if (word_width != model.width) x = dense(b, x, "project_in", model.width, false);
    x = op_add(b, x,
               op_embed(b, SIDE_TARGET, INPUT_POSITIONS,
                        weight_rows(positions, FIRST_POSITION, model.context)));
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        x = layer(b, &model, x, before);
    }
    tensors_at_base(b);
    x = norm_if(b, before && !config_flag(b, "_remove_final_layer_norm", false), x,
                "final_layer_norm");
    if (word_width != model.width) x = dense(b, x, "project_out", word_width, false);
    set_logits(b, decoder_head(b, &model, x));
}

const architecture opt_architectures[] = {DECODER("opt", build), {0}};
