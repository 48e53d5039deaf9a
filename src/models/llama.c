/* Llama, and Mistral, whose attention sees only a window of recent tokens. */
#include "models/common/llama_family.h"

static void build_llama(builder *b) {
    llama model = llama_read(b, (llama_defaults){.context = 2048, .epsilon = 1e-6});
    model.projection_bias = model.output_bias = config_flag(b, "attention_bias", false);
    model.feed_forward_bias = config_flag(b, "mlp_bias", false);
    llama_build(b, &model);
}

static void build_mistral(builder *b) {
    llama model = llama_read(b, (llama_defaults){.context = 131072, .epsilon = 1e-6});
    llama_slide(b, &model, config_window(b, 4096), 0);
    llama_build(b, &model);
}

const architecture llama_architectures[] = {
    DECODER("llama", build_llama), DECODER("mistral", build_mistral), {0}};
