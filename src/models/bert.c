/* BERT, and the MiniLM, E5 and BGE models that keep its shape. */
#include "models/common/bert_family.h"

static void build(builder *b) {
    bert model = bert_read(
        b,
        (bert_defaults){
            .vocabulary = 30522, .width = 768, .inner = 3072, .heads = 12, .activation = "gelu"});
    tensors_base(b, "bert.");
    value_id x = bert_encode(b, &model, bert_embed(b, &model, model.width));
    bert_add_heads(b, &model, x, bert_word_head(&model));
}

const architecture bert_architectures[] = {ENCODER("bert", build), {0}};
