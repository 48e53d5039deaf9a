/* MPNet: RoBERTa without token types. Its scores gain T5's relative bias, from one table for all
 * layers. */
#include "models/common/bert_family.h"

/* transformers takes these whatever the config says. */
enum { PAD = 1, BUCKETS = 32, REACH = 128 };

static const char *const names[BERT_MODULES] = {
    "attention.attn.q",    "attention.attn.k",   "attention.attn.v", "attention.attn.o",
    "attention.LayerNorm", "intermediate.dense", "output.dense",     "output.LayerNorm"};

static void build(builder *b) {
    bert model = bert_read(
        b,
        (bert_defaults){
            .vocabulary = 30527, .width = 768, .inner = 3072, .heads = 12, .activation = "gelu"});
    b->spec->traits.types = 0;
    bert_count_from_pad(b, &model, PAD);
    size_t rows = config_size(b, "relative_attention_num_buckets", BUCKETS);
    if (rows < BUCKETS)
        config_refuse(b, "relative_attention_num_buckets must be at least %d", BUCKETS);
    attention options = scaled_attention(model.head_size);
    options.buckets = relative_buckets(b, BUCKETS, REACH, true);
    options.reach = REACH;

    tensors_base(b, "mpnet.");
    weight bias = tensor_matrix(b, "encoder.relative_attention_bias", "weight", rows,
                                model.width / model.head_size);
    value_id x = bert_embed(b, &model, model.width);
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "encoder.layer.%zu.", i);
        bert_layer layer = bert_read_layer(b, &model, names);
        projections in = bert_project(b, &layer, x);
        value_id attended = op_attend(b, in.queries, in.keys, in.values, options, bias, NO_WEIGHT);
        x = bert_finish_layer(b, &model, &layer, x, attended);
    }
    roberta_add_heads(b, &model, x);
}

const architecture mpnet_architectures[] = {ENCODER("mpnet", build), {0}};
