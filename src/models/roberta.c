/* RoBERTa, XLM-RoBERTa and CamemBERT: BERT, with positions that count on from the padding id. */
#include "models/common/bert_family.h"

static void build(builder *b, size_t vocabulary) {
    bert model = bert_read(b, (bert_defaults){.vocabulary = vocabulary,
                                              .width = 768,
                                              .inner = 3072,
                                              .heads = 12,
                                              .activation = "gelu"});
    bert_count_from_pad(b, &model, config_integer(b, "pad_token_id", 1));
    tensors_base(b, "roberta.");
    roberta_add_heads(b, &model, bert_encode(b, &model, bert_embed(b, &model, model.width)));
}

static void build_roberta(builder *b) {
    build(b, 50265);
}

static void build_xlm_roberta(builder *b) {
    build(b, 30522);
}

const architecture roberta_architectures[] = {ENCODER("camembert", build_xlm_roberta),
                                              ENCODER("roberta", build_roberta),
                                              ENCODER("xlm-roberta", build_xlm_roberta),
                                              {0}};
