/* RoBERTa and XLM-RoBERTa: BERT, with positions that count on from the padding id. */
#include "models/common/bert_family.h"

static void build(builder *b, size_t vocabulary) {
    model_traits *traits = &b->spec->traits;
    bert model = bert_read(b, (bert_defaults){.vocabulary = vocabulary,
                                              .width = 768,
                                              .inner = 3072,
                                              .heads = 12,
                                              .activation = "gelu"});
    int64_t pad = config_integer(b, "pad_token_id", 1);
    if (pad < 0 || pad >= (int64_t)model.positions - 1) {
        config_refuse(b, "pad_token_id leaves no positions under max_position_embeddings");
        return;
    }
    traits->positions_follow_pad = true;
    traits->pad_id = (int32_t)pad;
    traits->context = model.positions - (size_t)pad - 1;

    tensors_base(b, "roberta.");
    tensors_ignore(b, "*pooler.*"); // its head has a layer of its own instead
    value_id x = bert_encode(b, &model);
    set_head(b, HEAD_HIDDEN, x, ROWS_ALL);
    if (!bert_classifies(b, "classifier.out_proj")) return;
    x = op_activate(b, dense(b, x, "classifier.dense", model.width, true), ACTIVATION_TANH);
    x = dense(b, x, "classifier.out_proj", traits->label_count, true);
    set_head(b, HEAD_CLASSES, x, ROWS_FIRST);
}

static void build_roberta(builder *b) {
    build(b, 50265);
}

static void build_xlm_roberta(builder *b) {
    build(b, 30522);
}

const architecture roberta_architectures[] = {
    ENCODER("roberta", build_roberta), ENCODER("xlm-roberta", build_xlm_roberta), {0}};
