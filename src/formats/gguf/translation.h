/* What a family's translation is written with. A family is one value of general.architecture, and
 * its tables undo what llama.cpp's converter did.
 *
 * No call here returns a status. The first failure is remembered, and later calls do nothing and
 * give harmless values. */
#pragma once

#include "base/size.h"
#include "formats/checkpoint.h"
#include "formats/gguf/container.h"

typedef ARRAY(json) member_list;

typedef struct translation {
    checkpoint *weights;
    const gguf_file *file;
    arena *memory;
    lq_status status;
    lq_error *error;
    const char *family;
    bool *values_used, *tensors_used;

    member_list config;
    member_list rope; /* becomes its rope_parameters */
    size_t layers, width, heads, head_size;

    tensor_list tensors;
    size_t layer;       /* of the tensor that is being translated */
    const char *suffix; /* its ".weight", ".bias" or "" */
    map orders;         /* see rewrites.c */
    ARRAY(const uint32_t *) known_orders;
} translation;

/* `stored` follows the family's name and a dot. A list gives its greatest item, as the layers that
 * lack a part have 0 there. With no `key`, it has no bearing on our results. */
typedef struct setting_rule {
    const char *stored;
    const char *key;
} setting_rule;

/* In both names, # is the layer's number. A ".weight" or ".bias" after the first goes after the
 * second too. With no `name`, the tensor is a part of another, whose `undo` takes it. */
typedef struct tensor_rule {
    const char *stored;
    const char *name;
    void (*undo)(translation *t, tensor *view); /* may be NULL */
} tensor_rule;

enum { MOST_TABLES = 6 };

/* Each table ends in {0}, and the first rule that matches counts. */
typedef struct gguf_family {
    const char *name;
    const char *model_type;
    const setting_rule *settings[MOST_TABLES];
    const tensor_rule *tensors[MOST_TABLES];
    /* Sets what the tables can't, and may overrule them. It may be NULL. */
    void (*complete)(translation *t);
    bool offset_gains; /* the gains of tensors named "*norm.weight" have had 1 added */
} gguf_family;

#define TENSOR(from, to) \
    { .stored = (from), .name = (to) }
#define REWRITTEN(from, to, function) \
    { .stored = (from), .name = (to), .undo = (function) }
#define PART(from) \
    { .stored = (from) }
#define LAYER "model.layers.#."

/* Each list ends in {0}. */
extern const gguf_family gguf_llamas[], gguf_qwens[], gguf_gemmas[], gguf_mixtures[],
    gguf_hybrids[], gguf_gpts[], gguf_encoders[];

/* The tables that several of those lists share. */
extern const tensor_rule llama_tensors[], interleaved_tensors[], expert_tensors[];

PRINTF_LIKE(2) void refuse(translation *t, const char *format, ...);
/* Zeroed, or NULL after a failure. */
void *translation_alloc(translation *t, size_t count, size_t size);

/* ---- The family's metadata. Whatever is never asked for is refused ---- */

/* NULL if it is absent. */
const json *stored_value(translation *t, const char *key);
/* Of a list, the greatest item. */
size_t stored_size(translation *t, const char *key, size_t fallback);
/* Of a list, this layer's item. */
size_t stored_layer_size(translation *t, const char *key, size_t layer, size_t fallback);
double stored_real(translation *t, const char *key, double fallback);
bool stored_flag(translation *t, const char *key, bool fallback);

/* ---- The file's tensors, by whole names in which # is `layer` ---- */

/* NULL if it is absent. */
const tensor *peek_tensor(const translation *t, const char *name, size_t layer);
bool any_layer_has(const translation *t, const char *name);
/* The same, and it then needs no rule. */
const tensor *use_tensor(translation *t, const char *name, size_t layer);
void add_tensor(translation *t, const char *name, size_t layer, const tensor *view);

/* ---- The config. A member replaces any with its key ---- */

void put(translation *t, member_list *object, const char *key, json value);
void set(translation *t, const char *key, json value);
/* Null if it is absent. */
json member_of(const member_list *object, const char *key);

json as_size(size_t value);
json as_real(double value);
json as_flag(bool value);
/* The text must outlive the config. */
json as_text(const char *value);
json as_object(translation *t, const member_list *members);
#define AS_NULL ((json){.type = JSON_NULL})

/* Gives the items, one for each layer, to fill in. Or NULL after a failure. */
json *set_layer_list(translation *t, const char *key);
/* Lists what `kind` says of each layer. */
void set_layer_types(translation *t, const char *key,
                     const char *(*kind)(translation *t, size_t layer));
/* The window and the layers that have it. By default, all but each `period`th do. */
void set_windows(translation *t, size_t period);
/* Gives the layers with a window a plain rotary of their own, by default with this base. */
void set_window_rotary(translation *t, double base);
/* DeepSeek-V3's keys for its experts. */
void set_sigmoid_routing(translation *t);

/* ---- rewrites.c: each undoes a change to a tensor ---- */

/* Pairs of neighbours in each head become its two halves. */
void to_halves(translation *t, tensor *view);
void to_transpose(translation *t, tensor *view);
void to_vector(translation *t, tensor *view);
/* A convolution's [channels, taps] becomes [channels, 1, taps]. */
void to_taps(translation *t, tensor *view);
/* From -exp(x). */
void to_logarithm(translation *t, tensor *view);
void less_one(translation *t, tensor *view);
/* A layer's or each expert's gate is joined by the tensor named "*up*" in place of "*gate*". */
void with_up(translation *t, tensor *view);

/* The tensor of this layer that has the suffix of the current one, and must be there. */
tensor take_part(translation *t, const char *name);

enum { MOST_RUNS = 4 };

/* The rows of the parts, end to end, are sections of `groups` runs each. The result has the first
 * run of every section, then the second, and so on. Unused `runs` are 0. */
typedef struct interleaving {
    size_t groups;
    size_t runs[MOST_RUNS];
} interleaving;

/* Vectors count as columns. `stack` is as in a gathering. */
void interleave(translation *t, tensor *view, const tensor *second, interleaving wanted,
                size_t stack);

/* After the first `kept`, rows of [outer][inner][size] become [inner][outer][size], as many times
 * over as they fill the tensor. */
typedef struct exchange {
    size_t kept, outer, inner, size;
} exchange;

void exchange_rows(translation *t, tensor *view, exchange wanted);
/* Leaves a matrix its rows before `cut`, and gives the rest. Each half has its own exchange. */
tensor split_rows(translation *t, tensor *view, size_t cut, exchange first, exchange second);
void exchange_columns(translation *t, tensor *view, exchange wanted);
/* Each makes it a plain f32 tensor of its own, and gives its values or NULL. The first are 0. */
float *new_values(translation *t, tensor *view);
float *copy_values(translation *t, tensor *view);
