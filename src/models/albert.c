/* ALBERT: BERT with narrow embeddings, and with layers that share the weights of their group. A
 * group may itself be several layers deep.
 *
 * The fork is lonePatient's albert_pytorch, which has its own names and no model_type. */
#include "models/common/bert_family.h"

static const char *const names[BERT_MODULES] = {
    "attention.query",     "attention.key", "attention.value", "attention.dense",
    "attention.LayerNorm", "ffn",           "ffn_output",      "full_layer_layer_norm"};

static const char *const fork_names[BERT_MODULES] = {
    "attention.self.query",          "attention.self.key", "attention.self.value",
    "attention.output.dense",        "LayerNorm",          "ffn.intermediate.dense",
    "ffn.intermediate.output.dense", "LayerNorm_1"};

static value_id encode(builder *b, const bert *model, bool fork) {
    size_t groups = config_size(b, "num_hidden_groups", 1);
    size_t depth = config_size(b, "inner_group_num", 1);
    if (groups * depth > MAX_GRAPH_NODES)
        config_refuse(b, "num_hidden_groups times inner_group_num must be at most %d",
                      MAX_GRAPH_NODES);
    bert_layer *shared = builder_alloc(b, groups * depth, sizeof *shared);
    FOR_EACH_INDEX(b, i, groups * depth) {
        tensors_scope(b,
                      fork ? "encoder.transformer.group.%zu.inner_group.%zu."
                           : "encoder.albert_layer_groups.%zu.albert_layers.%zu.",
                      i / depth, i % depth);
        shared[i] = bert_read_layer(b, model, fork ? fork_names : names);
    }

    value_id x = bert_embed(b, model, config_size(b, "embedding_size", 128));
    tensors_at_base(b);
    if (fork && width_of(b, x) == model->width)
        tensors_ignore(b, "*encoder.embedding_hidden_mapping_in.*");
    else
        x = dense(b, x, "encoder.embedding_hidden_mapping_in", model->width, true);
    FOR_EACH_LAYER(b, i, model->layers * depth) {
        // Each divides as its reference does, since rounding decides a layer on a boundary.
        size_t outer = i / depth;
        double layers = (double)model->layers, place = (double)outer;
        double group = fork ? place / layers * (double)groups : place / (layers / (double)groups);
        x = bert_apply_layer(b, model, &shared[(size_t)group * depth + i % depth], x);
    }
    return x;
}

static void build(builder *b, bool fork) {
    bert model = bert_read(b, (bert_defaults){.vocabulary = 30000,
                                              .width = 4096,
                                              .inner = 16384,
                                              .heads = 64,
                                              .activation = "gelu_new"});
    tensors_base(b, fork ? "bert." : "albert.");
    value_id x = encode(b, &model, fork);
    word_head words = {.dense = fork ? NULL : "predictions.dense",
                       .activate = model.activate,
                       .norm = "predictions.LayerNorm",
                       .epsilon = model.epsilon,
                       .decoder = "predictions.decoder",
                       .bias = "predictions.bias"};
    if (!add_encoder_heads(b, x, "classifier", words)) return;
    tensors_at_base(b);
    x = dense(b, x, fork ? "pooler.dense" : "pooler", model.width, true);
    x = op_activate(b, x, ACTIVATION_TANH);
    if (fork) x = op_affine(b, x, 1, 0.1F); // at inference too, so its classifiers expect it
    set_classes(b, x, "classifier");
}

static void build_albert(builder *b) {
    build(b, false);
}

static void build_fork(builder *b) {
    if (!b->spec->source.config)
        b->status = fail(b->error, LQ_ERROR_IO, "%s is missing", b->spec->source.config_path);
    b->spec->traits.variant_of = "albert";
    build(b, true);
}

static bool is_fork(builder *b) {
    return tensor_peek(
        b, "bert.encoder.transformer.group.0.inner_group.0.ffn.intermediate.dense.bias");
}

const architecture albert_architectures[] = {
    ENCODER("albert", build_albert),
    {.listed = {.name = "albert-fork", .tasks = READER_TASKS},
     .build = build_fork,
     .recognizes = is_fork},
    {0}};
