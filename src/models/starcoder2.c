/* StarCoder2: Mistral's attention with biases, layer norms, and a feed-forward with no gate. */
#include "models/common/decoder.h"

static const decoder_defaults defaults = {.vocabulary = 49152,
                                          .context = 4096,
                                          .layers = 30,
                                          .width = 3072,
                                          .inner = 12288,
                                          .heads = 24,
                                          .key_heads = 2,
                                          .epsilon = 1e-5,
                                          .tied = true,
                                          .activation = "gelu_pytorch_tanh",
                                          .epsilon_key = "norm_epsilon"};

static void build(builder *b) {
    decoder model = decoder_read(b, defaults);
    bool biased = config_flag(b, "use_bias", true);
    attention_layer options = {.rope = decoder_rotary(b, &model, (rotary_defaults){.base = 1e4}),
                               .projection_bias = biased,
                               .output_bias = biased};
    options.window = config_window(b, 0);
    value_id x = decoder_embed(b, &model, "embed_tokens");
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        value_id normed = layer_norm(b, x, "input_layernorm", model.epsilon);
        x = op_add(b, x, self_attention(b, &model, normed, "self_attn", options));
        normed = layer_norm(b, x, "post_attention_layernorm", model.epsilon);
        value_id hidden =
            op_activate(b, dense(b, normed, "mlp.c_fc", model.inner, biased), model.activate);
        x = op_add(b, x, dense(b, hidden, "mlp.c_proj", model.width, biased));
    }
    tensors_at_base(b);
    set_logits(b, decoder_head(b, &model, layer_norm(b, x, "norm", model.epsilon)));
}

const architecture starcoder2_architectures[] = {DECODER("starcoder2", build), {0}};
