/* The blocks that Llama's descendants are made of. A family reads a `decoder` from its config, and
 * writes its own loop over these. Whatever only one family has stays in its file.
 *
 * A block that takes a `module` names its tensors within that. The others use the scope as it is.
 */
#pragma once

#include "models/common/builder.h"

/* What transformers assumes where a family's config is silent. A size of 0 is Llama's. */
typedef struct decoder_defaults {
    size_t vocabulary, context, layers, width, inner, heads;
    size_t key_heads; /* 0: as many as `heads` */
    size_t head_size; /* 0: the width shared among the heads */
    double epsilon;
    bool tied;
    const char *activation;     /* NULL: "silu" */
    const char *activation_key; /* NULL: "hidden_act" */
    const char *epsilon_key;    /* NULL: "rms_norm_eps" */
} decoder_defaults;

typedef struct decoder {
    size_t layers, width, inner, heads, key_heads, head_size;
    size_t context; /* before any scaling of the rotary */
    double epsilon;
    activation activate;
    bool tied;
    bool offset_gains; /* a norm's gain is 1 + its weight */
    weight embeddings;
} decoder;

decoder decoder_read(builder *b, decoder_defaults defaults);
/* It fills in the context, and the head size unless that is given. With a `partial` of 0, a config
 * that rotates less than whole heads is refused. */
rotary_id decoder_rotary(builder *b, const decoder *model, rotary_defaults defaults);

/* ---- The two ends ---- */

/* Finds the base, under any name that the text part of a checkpoint has, and looks up the tokens.
 */
value_id decoder_embed(builder *b, decoder *model, const char *name);
/* The logits of normalized states. */
value_id decoder_head(builder *b, const decoder *model, value_id x);
/* The same after the RMS norm `name` at the base. */
value_id decoder_logits(builder *b, const decoder *model, value_id x, const char *name);
/* cap · tanh(x / cap), or with a cap of 0, x itself. */
value_id capped(builder *b, value_id x, double cap);

/* ---- Kinds of layer ---- */

/* Bits, so that a family can say which it has. */
typedef enum layer_kind {
    LAYER_FULL = 1,
    LAYER_SLIDING = 2,
    LAYER_RECURRENT = 4,
    LAYER_DENSE = 8,
    LAYER_EXPERTS = 16,
} layer_kind;

/* What the list `key` says of a layer, or without that list `fallback`. */
layer_kind config_layer(builder *b, const decoder *model, const char *key, size_t layer,
                        unsigned kinds, layer_kind fallback);
/* The config's sliding_window. A null one is 0. */
size_t config_window(builder *b, size_t fallback);
/* `window` if layer_types gives it to the layer, or without that list if it `slides`; else 0. */
size_t layer_window(builder *b, const decoder *model, size_t layer, size_t window, bool slides);

/* ---- Blocks ---- */

/* An RMS norm of whole rows, or of each head. */
value_id norm(builder *b, const decoder *model, value_id x, const char *name);
value_id head_norm(builder *b, const decoder *model, value_id x, const char *name);

typedef struct attention_layer {
    rotary_id rope; /* may be none */
    size_t window;  /* 0: it sees every earlier token */
    double scale;   /* 0: 1 / √head size */
    double softcap;
    bool head_norms;      /* q_norm and k_norm, before the rotation */
    bool projection_bias; /* on queries, keys and values */
    bool output_bias;
    weight sinks;
} attention_layer;

/* project_heads, attend_causally and o_proj. */
value_id self_attention(builder *b, const decoder *model, value_id x, const char *module,
                        attention_layer layer);
/* q_proj, k_proj and v_proj. */
projections project_heads(builder *b, const decoder *model, value_id x, bool biased);
/* From the head norms to the heads' results. */
value_id attend_causally(builder *b, const decoder *model, projections in, attention_layer layer);

/* activate(gate) · up */
value_id gated(builder *b, const decoder *model, value_id gate, value_id up);
/* gate_proj, up_proj and down_proj. */
value_id gated_feed_forward(builder *b, const decoder *model, value_id x, const char *module,
                            size_t inner, bool biased);
/* The same with gate and up in the one layer `first`, and no biases. */
value_id fused_feed_forward(builder *b, const decoder *model, value_id x, const char *first,
                            const char *second, size_t inner);
