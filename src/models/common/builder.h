/* What an architecture is written with: its config, its tensors, and ops to put them together.
 *
 * No call here returns a status. The first failure is remembered, and later calls do nothing and
 * give harmless values, so an architecture reads as plain arithmetic. Sizes are never 0. */
#pragma once

#include "base/size.h"
#include "models/common/spec.h"

enum {
    MAX_TENSOR_NAME = 256,
    MAX_CONFIG_SIZE = 1 << 24, /* of any one size in a config */
    MAX_GRAPH_NODES = 1 << 14,
    MAX_RECURRENT_WIDTH = 1 << 28,
};

typedef struct builder {
    model_spec *spec; /* an architecture fills in its traits and its network's heads */
    lq_status status;
    lq_error *error;
    tensor_use *uses;    /* for each tensor */
    const json *section; /* if not NULL, the part of the config that settings are read from */
    const char *base;
    char scope[MAX_TENSOR_NAME];
    uint32_t layer; /* of the nodes that are being added */
    bool headless;  /* a decoder's logits only stand in for a head that the checkpoint lacks */
} builder;

enum {
    READER_TASKS = 1 << LQ_TASK_EMBED | 1 << LQ_TASK_CLASSIFY | 1 << LQ_TASK_RERANK,
    DECODER_TASKS = READER_TASKS | 1 << LQ_TASK_GENERATE | 1 << LQ_TASK_SCORE,
    ENCODER_TASKS = READER_TASKS | 1 << LQ_TASK_TAG | 1 << LQ_TASK_ANSWER | 1 << LQ_TASK_FILL,
    TRANSLATOR_TASKS = 1 << LQ_TASK_GENERATE | 1 << LQ_TASK_SCORE | 1 << LQ_TASK_TRANSLATE |
                       1 << LQ_TASK_SUMMARIZE,
};

/* A file NAME.c in models/ defines `const architecture NAME_architectures[]`, ending in {0}. */
typedef struct architecture {
    void (*build)(builder *b);
    lq_architecture listed;
    /* For a model that has no model_type of its own. These are asked first. */
    bool (*recognizes)(builder *b);
} architecture;

#define ARCHITECTURE(model_type, task_bits, function) \
    { .listed = {.name = (model_type), .tasks = (task_bits)}, .build = (function) }
#define DECODER(model_type, function) ARCHITECTURE(model_type, DECODER_TASKS, function)
#define ENCODER(model_type, function) ARCHITECTURE(model_type, ENCODER_TASKS, function)

/* A loop that ends early after a failure. */
#define FOR_EACH_INDEX(b, i, count) for (size_t i = 0; (i) < (count) && (b)->status == LQ_OK; (i)++)
/* The same over a stack's layers, from `first` on. It gives the nodes their layer's number. */
#define FOR_EACH_LAYER_FROM(b, i, first, count) \
    for (size_t i = (first); builder_enter_layer(b, i, count); (i)++)
#define FOR_EACH_LAYER(b, i, count) FOR_EACH_LAYER_FROM(b, i, 0, count)

/* False, and outside any layer, if the stack has ended or something has failed. */
bool builder_enter_layer(builder *b, size_t index, size_t count);

/* Zeroed memory that lasts as long as the model, or NULL after a failure. */
void *builder_alloc(builder *b, size_t count, size_t size);

/* ---- The config: an absent or null setting takes the fallback ---- */

enum { REQUIRED = 0 };

/* From now on, settings are those of text_config, if there is one, and the tensors of other towers
 * are passed over. */
void enter_text_part(builder *b);
bool is_of_other_tower(const char *tensor_name);

/* The setting as it is, or NULL. */
const json *config_get(const builder *b, const char *key);
bool config_has(const builder *b, const char *key);
size_t config_size(builder *b, const char *key, size_t fallback);
/* For a setting whose null means "none": 0 for that, and the fallback only if it is absent. */
size_t config_optional_size(builder *b, const char *key, size_t fallback);
double config_optional_number(builder *b, const char *key, double fallback);
/* How many tokens a convolution reads. */
size_t config_taps(builder *b, const char *key, size_t fallback);
/* Whether a list of integers holds this one. An absent list holds none. */
bool config_lists(builder *b, const char *key, size_t number);
/* transformers also reads some sizes under the name that other models use, which then wins. */
size_t config_aliased_size(builder *b, const char *alias, const char *key, size_t fallback);
int64_t config_integer(builder *b, const char *key, int64_t fallback);
double config_number(builder *b, const char *key, double fallback); /* finite, and not negative */
bool config_flag(builder *b, const char *key, bool fallback);
const char *config_text(builder *b, const char *key, const char *fallback);
activation config_activation(builder *b, const char *key, const char *fallback);
/* transformers' name for an activation, which `key` gave. */
activation activation_named(builder *b, const char *key, const char *name);
/* total / parts, refused unless it is exact. */
size_t config_share(builder *b, size_t total, const char *total_key, size_t parts,
                    const char *parts_key);
/* Refuses any other value by name. */
void config_only_flag(builder *b, const char *key, bool supported);
void config_only_text(builder *b, const char *key, const char *supported);
PRINTF_LIKE(2) void config_refuse(builder *b, const char *format, ...);
/* Takes the config from beside a training checkpoint's tensors. */
void config_from_checkpoint(builder *b, const char *entry);
/* Sets a classifier's labels and the kind of its scores. `fallback` is their number. */
void config_labels(builder *b, size_t fallback);
/* Adds a rotary embedding to the graph, and limits the context to what goes with it. */
rotary_id config_rotary(builder *b, rotary_defaults defaults);
/* A number among the rope_parameters that a rotary was read from. */
double config_rotary_number(builder *b, rotary_id rope, const char *key, double fallback);

/* ---- Tensors ---- */

/* The prefix of a base model's tensors, such as "transformer.". A checkpoint of the base model
 * alone lacks it, and then it is left out. */
void tensors_base(builder *b, const char *prefix);
/* The first of several that the checkpoint has. The list ends with NULL. */
void tensors_base_among(builder *b, const char *const *prefixes);
/* Later names are relative to this, under the base. It ends in its own dot. */
PRINTF_LIKE(2) void tensors_scope(builder *b, const char *format, ...);
/* Into a module of the scope, and out of it again. */
void tensors_enter(builder *b, const char *module);
void tensors_leave(builder *b);
/* Later names are relative to the base, or whole. */
void tensors_at_base(builder *b);
void tensors_top(builder *b);
/* Passes over the tensors whose whole names match a shell pattern. */
void tensors_ignore(builder *b, const char *pattern);
/* The same for a published head that no task runs. The spec keeps its name. */
void tensors_skip_head(builder *b, const char *pattern);
/* Any other unused tensor is an error, unless it is of a head: a top-level module of which
 * nothing is used. The spec keeps the names of those. */
void check_unused_tensors(builder *b);

/* The tensor, or NULL. Always NULL with random weights. */
const tensor *tensor_peek(builder *b, const char *name);
/* Each reads "name.suffix", or `name` alone if `suffix` is NULL, and checks its shape. */
weight tensor_matrix(builder *b, const char *name, const char *suffix, size_t rows, size_t columns);
weight tensor_vector(builder *b, const char *name, const char *suffix, size_t size);
weight tensor_stack(builder *b, const char *name, const char *suffix, size_t count, size_t rows,
                    size_t columns);
/* A convolution's "name.weight" of [channels, 1, taps], with a row for each tap. */
weight tensor_taps(builder *b, const char *name, size_t channels, size_t taps);

/* Says that the architecture computes with a weight's values, as read_floats does by itself. */
void tensor_note_computed(builder *b, weight view);
/* A small weight's values, for the architecture to compute with. NULL after a failure. */
float *read_floats(builder *b, weight view);
/* A vector that the architecture computes, in memory from builder_alloc or read_floats. */
weight constant_vector(builder *b, const char *name, const float *values, size_t size);
weight uniform_vector(builder *b, size_t size, double value);
/* view · scale + offset */
weight affine_vector(builder *b, weight view, float scale, float offset);

#define NO_WEIGHT ((weight){0})

/* ---- Ops: see graph.h ---- */

size_t width_of(const builder *b, value_id x);

value_id op_embed(builder *b, token_side tokens, token_input index, weight table);
/* Here and in op_norm, a bias may be NO_WEIGHT. A vector may be one row or one column. */
value_id op_linear(builder *b, value_id x, weight matrix, weight bias);
value_id op_norm(builder *b, value_id x, weight gain, weight bias, bool centered, double epsilon);
/* An RMS norm of each of `groups` parts, with a gain that spans them all. */
value_id op_group_norm(builder *b, value_id x, weight gain, size_t groups, double epsilon);
value_id op_activate(builder *b, value_id x, activation kind);
value_id op_add(builder *b, value_id x, value_id y);
value_id op_multiply(builder *b, value_id x, value_id y);
value_id op_affine(builder *b, value_id x, float scale, float offset);
/* x itself, if the factor is 1. */
value_id op_scale(builder *b, value_id x, double factor);
value_id op_clamp(builder *b, value_id x, float lowest, float highest);
value_id op_slice(builder *b, value_id x, size_t first, size_t count);
value_id op_concat(builder *b, value_id x, value_id y);
value_id op_concat_heads(builder *b, value_id x, value_id y, size_t heads);
/* x itself, if there is no rotary or nothing in it rotates. */
value_id op_rotate(builder *b, value_id x, rotary_id rope, size_t head_size, size_t first_channel);
/* `window` is that of the state. */
value_id op_cache(builder *b, value_id x, state_content content, size_t head_size, size_t window);
/* `bias` is the table for options.buckets. It and `sinks` may be NO_WEIGHT. */
value_id op_attend(builder *b, value_id queries, value_id keys, value_id values, attention options,
                   weight bias, weight sinks);
value_id op_attend_additive(builder *b, value_id queries, value_id keys, value_id values,
                            weight direction);
value_id op_lstm(builder *b, value_id gates, weight recurrent, weight bias, bool reverse);
/* `bias` and `factors` may be NO_WEIGHT. */
value_id op_route(builder *b, value_id logits, routing options, weight bias, weight factors);
/* `route` may be none, and `biases` NO_WEIGHT. */
value_id op_grouped_linear(builder *b, value_id x, value_id route, weight matrices, weight biases);
value_id op_weighted_sum(builder *b, value_id parts, value_id route);
value_id op_convolve(builder *b, value_id x, weight taps, weight bias, activation kind);

typedef struct projections {
    value_id queries, keys, values;
} projections;

/* `skips` may be NO_WEIGHT. */
value_id op_attend_linearly(builder *b, projections in, value_id steps, value_id rates,
                            linear_attention options, weight log_decays, weight skips);

/* Disentangled attention, whose `by_query` and `by_key` go with options.buckets. */
value_id op_attend_disentangled(builder *b, projections in, attention options, value_id by_query,
                                value_id by_key);

/* ---- Heads ---- */

void set_head(builder *b, head_kind kind, value_id x, row_rule rule);
void set_marked_head(builder *b, head_kind kind, value_id x, row_rule rule, int32_t mark);
/* The config's token under this key, or NO_MARK if there is none. */
int32_t config_mark(builder *b, const char *key, int64_t fallback);
/* Whether the first of the config's `architectures` ends so. */
bool class_ends_with(const builder *b, const char *ending);
/* Sets the labels of a classifier whose last layer is `name`, and returns their number. */
size_t classifier_labels(builder *b, const char *name);
/* Gives a decoder its heads: these logits, the states that they come from, and any classifier. */
void set_logits(builder *b, value_id logits);
/* See graph_drop_caches. */
void drop_caches(builder *b);

/* ---- Layers that name their tensors as PyTorch's modules do ---- */

value_id dense(builder *b, value_id x, const char *name, size_t outputs, bool biased);
/* A linear layer whose outputs are several values. */
typedef struct fused_layer {
    weight matrix;
    weight bias; /* a column, or NO_WEIGHT */
} fused_layer;

fused_layer fused_dense(builder *b, value_id x, const char *name, size_t outputs, bool biased);
value_id fused_part(builder *b, value_id x, fused_layer layer, size_t first, size_t count);
/* `count` outputs out of every `period`, for a layer that is fused head by head. */
value_id fused_head_part(builder *b, value_id x, fused_layer layer, size_t first, size_t count,
                         size_t period);

value_id layer_norm(builder *b, value_id x, const char *name, double epsilon);
/* Over each group of `size` channels. */
value_id rms_norm(builder *b, value_id x, const char *name, size_t size, double epsilon);
/* Whether there is a tensor "module.weight". */
bool has_weight(builder *b, const char *module);
/* The table "name.weight". A file may keep it only as the head that is tied to it. */
weight input_embeddings(builder *b, const char *name, size_t width, bool tied_by_default);
/* "name.weight", or else `original`, to which it is tied. As in transformers, one that differs is
 * kept, whatever the config says. */
weight tied_matrix(builder *b, const char *name, weight original);
/* The matrix of a language model's head: lm_head.weight, unless that is tied to the embeddings. */
weight output_embeddings(builder *b, weight embeddings, bool tied_by_default);
/* Attention with the usual scale of 1 / √head_size, values as large as keys, and no mask. */
attention scaled_attention(size_t head_size);
/* T5's buckets for each distance within the reach. With `both_ways`, keys after the query have half
 * of them. */
const int32_t *relative_buckets(builder *b, size_t count, size_t reach, bool both_ways);
/* op_attend for target tokens, whose keys and values go through caches of their own. */
value_id cached_attention(builder *b, value_id queries, value_id keys, value_id values,
                          attention options, weight bias);
