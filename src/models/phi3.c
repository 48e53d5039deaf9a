/* Phi-3 and Phi-4: Llama with queries, keys and values fused, and gate and up too. */
#include "models/common/llama_family.h"

static projections project_fused(builder *b, const llama *model, value_id x) {
    size_t queries = model->query_width, keys = model->key_width;
    weight fused =
        tensor_matrix(b, "self_attn.qkv_proj", "weight", queries + 2 * keys, model->width);
    projections out = {0};
    if (b->status != LQ_OK) return out;
    out.queries = op_linear(b, x, weight_rows(fused, 0, queries), NO_WEIGHT);
    out.keys = op_linear(b, x, weight_rows(fused, queries, keys), NO_WEIGHT);
    out.values = op_linear(b, x, weight_rows(fused, queries + keys, keys), NO_WEIGHT);
    return out;
}

static void build(builder *b) {
    llama model = llama_read(
        b, (llama_defaults){
               .context = 4096, .epsilon = 1e-5, .rotating_part = 1, .original_context = 4096});
    model.project = project_fused;
    model.feed_forward = llama_fused_feed_forward;
    llama_slide(b, &model, config_window(b, 0), 0);
    llama_build(b, &model);
}

const architecture phi3_architectures[] = {DECODER("phi3", build), {0}};
