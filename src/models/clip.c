/* CLIP's text tower: a causal, pre-norm Transformer that reads a whole text at once. Its vector
 * for a text is its state at the end token, projected. */
#include "models/common/bert_family.h"

static value_id attend(builder *b, const bert *model, value_id x) {
    value_id queries = dense(b, x, "self_attn.q_proj", model->width, true);
    value_id keys = dense(b, x, "self_attn.k_proj", model->width, true);
    value_id values = dense(b, x, "self_attn.v_proj", model->width, true);
    attention options = scaled_attention(model->head_size);
    options.mask.causal = true;
    x = op_attend(b, queries, keys, values, options, NO_WEIGHT, NO_WEIGHT);
    return dense(b, x, "self_attn.out_proj", model->width, true);
}

static value_id encode(builder *b, const bert *model) {
    model_traits *traits = &b->spec->traits;
    traits->context = config_size(b, "max_position_embeddings", 77);
    traits->types = 0;
    tensors_base(b, "text_model.");
    tensors_ignore(b, "*embeddings.position_ids");
    tensors_scope(b, "embeddings.");
    weight table = tensor_matrix(b, "token_embedding", "weight", traits->vocabulary, model->width);
    value_id x = op_embed(b, SIDE_SOURCE, INPUT_IDS, table);
    table = tensor_matrix(b, "position_embedding", "weight", traits->context, model->width);
    x = op_add(b, x, op_embed(b, SIDE_SOURCE, INPUT_POSITIONS, table));
    FOR_EACH_LAYER(b, i, model->layers) {
        tensors_scope(b, "encoder.layers.%zu.", i);
        x = op_add(b, x, attend(b, model, layer_norm(b, x, "layer_norm1", model->epsilon)));
        value_id hidden = layer_norm(b, x, "layer_norm2", model->epsilon);
        hidden = op_activate(b, dense(b, hidden, "mlp.fc1", model->inner, true), model->activate);
        x = op_add(b, x, dense(b, hidden, "mlp.fc2", model->width, true));
    }
    b->spec->last_layer = x;
    tensors_at_base(b);
    return layer_norm(b, x, "final_layer_norm", model->epsilon);
}

static void build(builder *b, size_t projected) {
    enum { UNKNOWN_END = 2 }; // the first configs had this by mistake
    bert model = bert_read(b, (bert_defaults){.vocabulary = 49408,
                                              .width = 512,
                                              .inner = 2048,
                                              .heads = 8,
                                              .activation = "quick_gelu",
                                              .epsilon = 1e-5});
    value_id x = encode(b, &model);
    set_head(b, HEAD_HIDDEN, x, ROWS_ALL);
    tensors_top(b);
    if (b->spec->source.weights ? has_weight(b, "text_projection")
                                : !class_ends_with(b, "TextModel"))
        x = dense(b, x, "text_projection", projected, false);
    int32_t end = config_mark(b, "eos_token_id", 49407);
    set_marked_head(b, HEAD_POOLED, x, end == UNKNOWN_END ? ROWS_HIGHEST_ID : ROWS_FIRST_MARKED,
                    end);
}

static void build_text(builder *b) {
    build(b, config_size(b, "projection_dim", 512));
}

static void build_both_towers(builder *b) {
    size_t projected = config_size(b, "projection_dim", 512);
    const json *older = config_get(b, "text_config_dict"); // which wins
    enter_text_part(b);
    if (json_is(older, JSON_OBJECT)) b->section = older;
    tensors_ignore(b, "vision_model.*");
    tensors_ignore(b, "visual_projection.*");
    tensors_ignore(b, "logit_scale");
    build(b, projected);
}

const architecture clip_architectures[] = {
    ARCHITECTURE("clip", 1 << LQ_TASK_EMBED, build_both_towers),
    ARCHITECTURE("clip_text_model", 1 << LQ_TASK_EMBED, build_text),
    {0}};
