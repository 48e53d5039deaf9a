/* Nemotron-H. Each layer is one sublayer, x += mixer(norm(x)): Mamba-2, attention without rotation,
 * a feed-forward with no gate, or a mixture of those beside a shared one. */
#include "models/common/experts.h"
#include "models/common/mamba.h"

static const decoder_defaults defaults = {.vocabulary = 131072,
                                          .context = 4096,
                                          .inner = 21504,
                                          .key_heads = 8,
                                          .head_size = 128,
                                          .epsilon = 1e-5,
                                          .activation = "relu2",
                                          .activation_key = "mlp_hidden_act",
                                          .epsilon_key = "layer_norm_epsilon"};

static value_id feed_forward(builder *b, const decoder *model, value_id x, const char *module,
                             size_t inner) {
    bool biased = config_flag(b, "mlp_bias", false);
    tensors_enter(b, module);
    x = op_activate(b, dense(b, x, "up_proj", inner, biased), model->activate);
    x = dense(b, x, "down_proj", model->width, biased);
    tensors_leave(b);
    return x;
}

/* The experts may work on a narrower, latent projection. */
static value_id routed(builder *b, const decoder *model, value_id x) {
    mixture experts = sigmoid_mixture_read(
        b, (sigmoid_defaults){
               .count = 8, .inner = 7688, .chosen = 2, .groups = 1, .kept_groups = 1, .scale = 1});
    size_t latent = config_optional_size(b, "moe_latent_size", 0);
    bool biased = config_flag(b, "mlp_bias", false);
    tensors_enter(b, "mixer");
    value_id route = choose_experts(b, &experts, x, "gate");
    value_id y = latent ? dense(b, x, "fc1_latent_proj", latent, biased) : x;
    size_t width = width_of(b, y);
    y = op_grouped_linear(b, y, route, expert_stack(b, &experts, "up_proj", experts.inner, width),
                          NO_WEIGHT);
    y = op_activate(b, y, model->activate);
    y = op_grouped_linear(b, y, route, expert_stack(b, &experts, "down_proj", width, experts.inner),
                          NO_WEIGHT);
    y = op_weighted_sum(b, y, route);
    if (latent) y = dense(b, y, "fc2_latent_proj", model->width, biased);
    x = op_add(b, y,
               feed_forward(b, model, x, "shared_experts",
                            config_size(b, "moe_shared_expert_intermediate_size", 7688)));
    tensors_leave(b);
    return x;
}

static mamba read_mamba(builder *b) {
    mamba mixer = {.heads = config_size(b, "mamba_num_heads", 128)};
    mixer.head_size = config_size(b, "mamba_head_dim", 64);
    mixer.state_size = config_size(b, "ssm_state_size", 128);
    mixer.groups = mixer.norm_groups = config_aliased_size(b, "mamba_n_groups", "n_groups", 8);
    config_share(b, mixer.heads, "mamba_num_heads", mixer.groups, "n_groups");
    mixer.taps = config_taps(b, config_has(b, "mamba_d_conv") ? "mamba_d_conv" : "conv_kernel", 4);
    mixer.projection_bias = config_flag(b, "use_bias", false);
    mixer.convolution_bias =
        config_flag(b, "mamba_conv_bias", config_flag(b, "use_conv_bias", true));
    mixer.activate = config_activation(b, "mamba_hidden_act", "silu");
    return mixer;
}

/* The published configs have a letter for each layer, and those that transformers saves a list. */
static layer_kind kind_of_letter(builder *b, char letter) {
    switch (letter) {
    case 'M': return LAYER_RECURRENT;
    case '*': return LAYER_FULL;
    case '-': return LAYER_DENSE;
    case 'E': return LAYER_EXPERTS;
    default:
        config_refuse(b, "hybrid_override_pattern may hold only M, *, - and E");
        return LAYER_DENSE;
    }
}

static void build(builder *b) {
    decoder model = decoder_read(b, defaults);
    mamba mixer = read_mamba(b);
    const char *key = config_has(b, "layer_types") ? "layer_types" : "layers_block_type";
    const char *pattern = config_text(b, "hybrid_override_pattern", "ME*-");
    const json *list = config_get(b, key);
    model.layers = json_is(list, JSON_ARRAY) ? list->count : strlen(pattern);
    if (!model.layers)
        config_refuse(b, "%s names no layer", list ? key : "hybrid_override_pattern");
    value_id x = decoder_embed(b, &model, "embeddings");
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        layer_kind kind =
            list ? config_layer(b, &model, key, i, ~(unsigned)LAYER_SLIDING, LAYER_DENSE)
                 : kind_of_letter(b, pattern[i]);
        value_id y = norm(b, &model, x, "norm");
        y = kind == LAYER_RECURRENT ? mamba_mixer(b, &model, &mixer, y, "mixer")
            : kind == LAYER_FULL    ? self_attention(b, &model, y, "mixer", (attention_layer){0})
            : kind == LAYER_DENSE   ? feed_forward(b, &model, y, "mixer", model.inner)
                                    : routed(b, &model, y);
        x = op_add(b, x, y);
    }
    set_logits(b, decoder_logits(b, &model, x, "norm_f"));
}

const architecture nemotron_h_architectures[] = {DECODER("nemotron_h", build), {0}};
