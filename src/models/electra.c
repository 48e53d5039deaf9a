/* ELECTRA: BERT, whose embeddings may be narrower than its layers, with GELU in its heads. */
#include "models/common/bert_family.h"

static void build(builder *b) {
    bert model = bert_read(
        b, (bert_defaults){
               .vocabulary = 30522, .width = 256, .inner = 1024, .heads = 4, .activation = "gelu"});
    tensors_base(b, "electra.");
    value_id x = bert_embed(b, &model, config_size(b, "embedding_size", 128));
    tensors_at_base(b);
    if (width_of(b, x) != model.width)
        x = dense(b, x, "embeddings_project", model.width, true);
    else
        tensors_ignore(b, "*embeddings_project.*"); // older conversions wrote it regardless
    x = bert_encode(b, &model, x);
    word_head words = {.dense = "generator_predictions.dense",
                       .activate = ACTIVATION_GELU,
                       .norm = "generator_predictions.LayerNorm",
                       .epsilon = model.epsilon,
                       .decoder = "generator_lm_head"};
    if (!add_encoder_heads(b, x, "classifier.out_proj", words)) return;
    x = op_activate(b, dense(b, x, "classifier.dense", model.width, true), ACTIVATION_GELU);
    set_classes(b, x, "classifier.out_proj");
}

const architecture electra_architectures[] = {ENCODER("electra", build), {0}};
