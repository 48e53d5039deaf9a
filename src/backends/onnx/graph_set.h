/* The graphs of one export, as the writer and a runtime both know them. docs/onnx.md gives each
 * one's inputs and outputs. */
#pragma once

#include "graph/graph.h"

typedef enum graph_role {
    ROLE_CLASSIFY,
    ROLE_ENCODE,    /* beside a decoder, it also gives the cross-attention cache */
    ROLE_PREFILL,   /* whole prompts, where the decoder takes one token at a time */
    ROLE_DECODE,    /* new tokens, after those in a cache */
    ROLE_TRANSLATE, /* an unrolled greedy search */
    ROLES
} graph_role;

typedef struct graph_set {
    lq_math math;
    size_t opset;
    size_t seq_length; /* both are 0 if shapes are dynamic */
    size_t batch_size;
    const char *graphs[ROLES]; /* the names of the files; NULL for a role that none has */
    const char *weights;       /* NULL if they are inside the graph */
    /* ROLE_ENCODE's second output, and its width. HEAD_HIDDEN stands for none. */
    head_kind further_head;
    size_t further_width;
} graph_set;

/* Bit (1 << head) for each that a runtime can compute with them. */
static inline unsigned graph_set_heads(const graph_set *set) {
    const char *const *graphs = set->graphs;
    bool steps = graphs[ROLE_DECODE] || graphs[ROLE_TRANSLATE];
    bool crosses = graphs[ROLE_TRANSLATE] || (steps && graphs[ROLE_ENCODE]);
    return (graphs[ROLE_ENCODE] ? 1U << HEAD_HIDDEN | 1U << set->further_head : 0) |
           (graphs[ROLE_CLASSIFY] != NULL) << HEAD_CLASSES | crosses << HEAD_CROSS_CACHE |
           steps << HEAD_LOGITS;
}

enum { MOST_SEQ_LENGTH = 1 << 20, MOST_BATCH_SIZE = 1 << 16 };

#define PORT_IDS "input_ids"
#define PORT_POSITIONS "position_ids"
#define PORT_TYPES "token_type_ids"
#define PORT_MASK "attention_mask"
#define PORT_SOURCE_MASK "encoder_attention_mask"
/* The cache's names begin with these, and hold PORT_OF_SOURCE if they are the source's. */
#define PORT_PAST "past_key_values."
#define PORT_PRESENT "present."
#define PORT_OF_SOURCE ".encoder."
/* An unrolled graph's. */
#define PORT_SOURCE "input_encoder"
#define PORT_SOURCE_LENGTH "input_enc_len"
#define PORT_START "input_decoder"
