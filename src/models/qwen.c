/* Qwen2 is Llama with biases on queries, keys and values. Qwen3 instead normalizes each head's
 * queries and keys before they rotate. In both, later layers may see only a window. */
#include "models/common/llama_family.h"

static llama read_qwen(builder *b, size_t head_size) {
    llama model =
        llama_read(b, (llama_defaults){.context = 32768, .epsilon = 1e-6, .head_size = head_size});
    size_t window = config_flag(b, "use_sliding_window", false) ? config_window(b, 4096) : 0;
    int64_t full_layers = config_integer(b, "max_window_layers", 28);
    llama_slide(b, &model, window, full_layers > 0 ? (size_t)full_layers : 0);
    return model;
}

static void build_qwen2(builder *b) {
    llama model = read_qwen(b, 0);
    model.projection_bias = true;
    llama_build(b, &model);
}

static projections project_and_norm(builder *b, const llama *model, value_id x) {
    projections out = llama_project(b, model, x);
    out.queries = rms_norm(b, out.queries, "self_attn.q_norm", model->head_size, model->epsilon);
    out.keys = rms_norm(b, out.keys, "self_attn.k_norm", model->head_size, model->epsilon);
    return out;
}

static void build_qwen3(builder *b) {
    llama model = read_qwen(b, 128);
    model.projection_bias = model.output_bias = config_flag(b, "attention_bias", false);
    model.project = project_and_norm;
    llama_build(b, &model);
}

const architecture qwen_architectures[] = {
    DECODER("qwen2", build_qwen2), DECODER("qwen3", build_qwen3), {0}};
