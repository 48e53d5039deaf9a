/* BERT, and the MiniLM, E5 and BGE models that keep its shape. */
#include "models/common/bert_family.h"

static void build(builder *b) {
    bert model = bert_read(
        b,
        (bert_defaults){
            .vocabulary = 30522, .width = 768, .inner = 3072, .heads = 12, .activation = "gelu"});
    tensors_base(b, "bert.");
    value_id x = bert_encode(b, &model);
    set_head(b, HEAD_HIDDEN, x, ROWS_ALL);
    if (!bert_classifies(b, "classifier")) return;
    tensors_at_base(b);
    x = op_activate(b, dense(b, x, "pooler.dense", model.width, true), ACTIVATION_TANH);
    tensors_top(b);
    x = dense(b, x, "classifier", b->spec->traits.label_count, true);
    set_head(b, HEAD_CLASSES, x, ROWS_FIRST);
}

const architecture bert_architectures[] = {ENCODER("bert", build), {0}};
