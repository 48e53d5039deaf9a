/* DistilBERT: BERT under other names, without token types, and with a ReLU in its head. */
#include "models/common/bert_family.h"

static const char *const names[BERT_MODULES] = {
    "attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin",
    "sa_layer_norm",   "ffn.lin1",        "ffn.lin2",        "output_layer_norm"};

static void build(builder *b) {
    model_traits *traits = &b->spec->traits;
    bert model = {.width = config_aliased_size(b, "hidden_size", "dim", 768), .epsilon = 1e-12};
    model.inner = config_size(b, "hidden_dim", 3072);
    size_t heads = config_aliased_size(b, "num_attention_heads", "n_heads", 12);
    model.head_size = config_share(b, model.width, "dim", heads, "n_heads");
    model.layers = config_aliased_size(b, "num_hidden_layers", "n_layers", 6);
    model.positions = traits->context = config_size(b, "max_position_embeddings", 512);
    model.activate = config_activation(b, "activation", "gelu");
    traits->vocabulary = config_size(b, "vocab_size", 30522);
    bert_refuse_variants(b);

    tensors_base(b, "distilbert.");
    value_id x = bert_embed(b, &model, model.width);
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "transformer.layer.%zu.", i);
        bert_layer layer = bert_read_layer(b, &model, names);
        x = bert_apply_layer(b, &model, &layer, x);
    }
    word_head words = {.dense = "vocab_transform",
                       .activate = model.activate,
                       .norm = "vocab_layer_norm",
                       .epsilon = model.epsilon,
                       .decoder = "vocab_projector"};
    if (!add_encoder_heads(b, x, "classifier", words)) return;
    x = op_activate(b, dense(b, x, "pre_classifier", model.width, true), ACTIVATION_RELU);
    set_classes(b, x, "classifier");
}

const architecture distilbert_architectures[] = {ENCODER("distilbert", build), {0}};
