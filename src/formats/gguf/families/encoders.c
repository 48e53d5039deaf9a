/* BERT, Nomic's BERT, ModernBERT and T5. DistilBERT and RoBERTa are stored as BERT. */
#include "formats/gguf/translation.h"

static void set_labels(translation *t) {
    const json *names = stored_value(t, "classifier.output_labels");
    if (!json_is(names, JSON_ARRAY)) return;
    json *labels = translation_alloc(t, names->count, sizeof *labels);
    for (size_t i = 0; labels && i < names->count && t->status == LQ_OK; i++) {
        labels[i] = names->items[i];
        labels[i].key = span_from(arena_printf(t->memory, "%zu", i));
        if (!labels[i].key.data) t->status = fail_memory(t->error);
    }
    set(t, "id2label", (json){.type = JSON_OBJECT, .items = labels, .count = names->count});
}

/* ---- BERT ---- */

static const setting_rule bert_settings[] = {
    {"attention.layer_norm_epsilon", "layer_norm_eps"},
    {0},
};

#define BERT "encoder.layer.#."

static const tensor_rule bert_tensors[] = {
    TENSOR("token_embd", "embeddings.word_embeddings"),
    TENSOR("token_types", "embeddings.token_type_embeddings"),
    TENSOR("position_embd", "embeddings.position_embeddings"),
    TENSOR("token_embd_norm", "embeddings.LayerNorm"),
    TENSOR("blk.#.attn_q", BERT "attention.self.query"),
    TENSOR("blk.#.attn_k", BERT "attention.self.key"),
    TENSOR("blk.#.attn_v", BERT "attention.self.value"),
    TENSOR("blk.#.attn_output", BERT "attention.output.dense"),
    TENSOR("blk.#.attn_output_norm", BERT "attention.output.LayerNorm"),
    TENSOR("blk.#.ffn_up", BERT "intermediate.dense"),
    TENSOR("blk.#.ffn_down", BERT "output.dense"),
    TENSOR("blk.#.layer_output_norm", BERT "output.LayerNorm"),
    // RoBERTa's classifier begins with a layer that computes what BERT's pooler does.
    TENSOR("cls", "pooler.dense"),
    TENSOR("cls.output", "classifier"),
    {0},
};

static void set_types(translation *t) {
    const tensor *types = peek_tensor(t, "token_types.weight", 0);
    set(t, "type_vocab_size", as_size(types ? types->shape[0] : 1));
    if (types) return;
    // DistilBERT has none, and its classifier has another activation.
    if (peek_tensor(t, "cls.weight", 0)) refuse(t, "DistilBERT's classifier is not supported");
    tensor zeros = {
        .file = checkpoint_tensor(t->weights, 0)->file, .rank = 2, .shape = {1, t->width}};
    new_values(t, &zeros);
    add_tensor(t, "embeddings.token_type_embeddings.weight", 0, &zeros);
}

static void complete_bert(translation *t) {
    t->rope.count = 0;
    set_types(t);
    set_labels(t);
    if (peek_tensor(t, "cls.output.weight", 0) && !peek_tensor(t, "cls.weight", 0))
        refuse(t, "the classifier lacks tensor cls.weight, BERT's pooler, which the converter "
                  "drops: use the original model");
}

#define NOMIC "encoder.layers.#."

static const tensor_rule nomic_tensors[] = {
    TENSOR("token_embd", "embeddings.word_embeddings"),
    TENSOR("token_types", "embeddings.token_type_embeddings"),
    TENSOR("token_embd_norm", "emb_ln"),
    TENSOR("blk.#.attn_qkv", NOMIC "attn.Wqkv"),
    TENSOR("blk.#.attn_output", NOMIC "attn.out_proj"),
    TENSOR("blk.#.attn_output_norm", NOMIC "norm1"),
    TENSOR("blk.#.ffn_up", NOMIC "mlp.fc11"),
    TENSOR("blk.#.ffn_gate", NOMIC "mlp.fc12"),
    TENSOR("blk.#.ffn_down", NOMIC "mlp.fc2"),
    TENSOR("blk.#.layer_output_norm", NOMIC "norm2"),
    {0},
};

/* ---- ModernBERT ---- */

static const setting_rule modern_settings[] = {
    {"attention.layer_norm_epsilon", "norm_eps"},
    {"attention.layer_norm_rms_epsilon", "norm_eps"},
    {"attention.sliding_window", "local_attention"},
    {"attention.sliding_window_pattern", "global_attn_every_n_layers"},
    {"hidden_activation", "hidden_activation"},
    {"classifier.activation", "classifier_activation"},
    {0},
};

static const tensor_rule modern_tensors[] = {
    TENSOR("token_embd", "model.embeddings.tok_embeddings"),
    TENSOR("token_embd_norm", "model.embeddings.norm"),
    TENSOR("output_norm", "model.final_norm"),
    TENSOR("blk.#.attn_norm", LAYER "attn_norm"),
    TENSOR("blk.#.attn_qkv", LAYER "attn.Wqkv"),
    TENSOR("blk.#.attn_output", LAYER "attn.Wo"),
    TENSOR("blk.#.ffn_norm", LAYER "mlp_norm"),
    TENSOR("blk.#.ffn_up", LAYER "mlp.Wi"),
    TENSOR("blk.#.ffn_down", LAYER "mlp.Wo"),
    TENSOR("cls", "head.dense"),
    TENSOR("cls.norm", "head.norm"),
    TENSOR("cls.output", "classifier"),
    {0},
};

static void complete_modern(translation *t) {
    enum { MEAN = 1 };
    if (json_is(stored_value(t, "attention.sliding_window_pattern"), JSON_ARRAY))
        refuse(t, "%s.attention.sliding_window_pattern must be a period", t->family);
    set_window_rotary(t, 1e4);
    set_labels(t);
    set(t, "classifier_pooling",
        as_text(stored_size(t, "classifier.pooling_type", MEAN) == MEAN ? "mean" : "cls"));
    set(t, "classifier_bias", as_flag(peek_tensor(t, "cls.bias", 0)));
    set(t, "norm_bias", as_flag(peek_tensor(t, "output_norm.bias", 0)));
    set(t, "attention_bias", as_flag(any_layer_has(t, "blk.#.attn_qkv.bias")));
    set(t, "mlp_bias", as_flag(any_layer_has(t, "blk.#.ffn_up.bias")));
}

/* ---- T5 ---- */

static const setting_rule t5_settings[] = {
    {"feed_forward_length", "d_ff"},
    {"decoder_block_count", "num_decoder_layers"},
    {"decoder_start_token_id", "decoder_start_token_id"},
    {"attention.layer_norm_epsilon", "layer_norm_epsilon"},
    {"attention.relative_buckets_count", "relative_attention_num_buckets"},
    {0},
};

/* A feed-forward's first matrix has another name beside a gate. */
static void name_by_gate(translation *t, const char *stored, const char *plain, const char *gated) {
    bool has_gate = peek_tensor(t, "enc.blk.0.ffn_gate.weight", 0);
    for (size_t layer = 0; peek_tensor(t, stored, layer); layer++)
        add_tensor(t, has_gate ? gated : plain, layer, use_tensor(t, stored, layer));
}

#define ENCODER "encoder.block.#.layer."
#define DECODER "decoder.block.#.layer."
#define T5_ATTENTION(stored, norm, module)                                \
    TENSOR(stored "_norm", norm), TENSOR(stored "_q", module "q"),        \
        TENSOR(stored "_k", module "k"), TENSOR(stored "_v", module "v"), \
        TENSOR(stored "_o", module "o"), TENSOR(stored "_rel_b", module "relative_attention_bias")

static const tensor_rule t5_tensors[] = {
    TENSOR("token_embd", "shared"),
    TENSOR("output", "lm_head"),
    T5_ATTENTION("enc.blk.#.attn", ENCODER "0.layer_norm", ENCODER "0.SelfAttention."),
    TENSOR("enc.blk.#.ffn_norm", ENCODER "1.layer_norm"),
    TENSOR("enc.blk.#.ffn_gate", ENCODER "1.DenseReluDense.wi_0"),
    TENSOR("enc.blk.#.ffn_down", ENCODER "1.DenseReluDense.wo"),
    TENSOR("enc.output_norm", "encoder.final_layer_norm"),
    T5_ATTENTION("dec.blk.#.attn", DECODER "0.layer_norm", DECODER "0.SelfAttention."),
    T5_ATTENTION("dec.blk.#.cross_attn", DECODER "1.layer_norm", DECODER "1.EncDecAttention."),
    TENSOR("dec.blk.#.ffn_norm", DECODER "2.layer_norm"),
    TENSOR("dec.blk.#.ffn_gate", DECODER "2.DenseReluDense.wi_0"),
    TENSOR("dec.blk.#.ffn_down", DECODER "2.DenseReluDense.wo"),
    TENSOR("dec.output_norm", "decoder.final_layer_norm"),
    {0},
};

static void complete_t5(translation *t) {
    t->rope.count = 0;
    bool gated = peek_tensor(t, "enc.blk.0.ffn_gate.weight", 0);
    if (peek_tensor(t, "enc.blk.1.attn_rel_b.weight", 0)) set(t, "model_type", as_text("umt5"));
    set(t, "feed_forward_proj", as_text(gated ? "gated-gelu" : "relu"));
    // The first T5 is tied, even if a file has its head again.
    set(t, "scale_decoder_outputs", as_flag(!gated || !peek_tensor(t, "output.weight", 0)));
    name_by_gate(t, "enc.blk.#.ffn_up.weight", ENCODER "1.DenseReluDense.wi.weight",
                 ENCODER "1.DenseReluDense.wi_1.weight");
    name_by_gate(t, "dec.blk.#.ffn_up.weight", DECODER "2.DenseReluDense.wi.weight",
                 DECODER "2.DenseReluDense.wi_1.weight");
}

const gguf_family gguf_encoders[] = {
    {"bert", "bert", {bert_settings}, {bert_tensors}, .complete = complete_bert},
    {"nomic-bert", "nomic_bert", {bert_settings}, {nomic_tensors}, .complete = set_types},
    {"modern-bert", "modernbert", {modern_settings}, {modern_tensors}, .complete = complete_modern},
    {"t5", "t5", {t5_settings}, {t5_tensors}, .complete = complete_t5},
    {"t5encoder", "t5", {t5_settings}, {t5_tensors}, .complete = complete_t5},
    {0},
};
