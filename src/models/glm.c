/* GLM is Llama with half of each head rotating, in pairs of neighbours, biases on queries, keys and
 * values, and gate and up in one tensor. glm4 also normalizes each sublayer's result. */
#include "models/common/llama_family.h"

static llama read_glm(builder *b) {
    llama model = llama_read(b, (llama_defaults){.context = 131072,
                                                 .epsilon = 1.5625e-7,
                                                 .head_size = 128,
                                                 .rotating_part = 0.5,
                                                 .interleaved = true});
    model.projection_bias = config_flag(b, "attention_bias", true);
    model.feed_forward = llama_fused_feed_forward;
    return model;
}

static void build_glm(builder *b) {
    llama model = read_glm(b);
    llama_build(b, &model);
}

static void build_glm4(builder *b) {
    llama model = read_glm(b);
    model.attention_norm = "post_self_attn_layernorm";
    model.feed_forward_norm = "post_mlp_layernorm";
    llama_build(b, &model);
}

const architecture glm_architectures[] = {
    DECODER("glm", build_glm), DECODER("glm4", build_glm4), {0}};
