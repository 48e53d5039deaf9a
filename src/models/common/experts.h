/* Mixtures of experts: a router chooses a few feed-forward layers for each token, and their results
 * are added with weights. */
#pragma once

#include "models/common/decoder.h"

typedef struct mixture {
    size_t count; /* of experts */
    size_t inner; /* of each */
    routing rule;
} mixture;

/* A family's names for its settings, and what it takes from a silent config. */
typedef struct mixture_defaults {
    const char *count_key;
    const char *count_alias; /* may be NULL */
    const char *chosen_key;  /* NULL: "num_experts_per_tok" */
    size_t count, chosen;
} mixture_defaults;

/* With softmax routing, normalized. */
mixture mixture_read(builder *b, mixture_defaults defaults, size_t inner);

/* What DeepSeek-V3's way of routing takes from a silent config. */
typedef struct sigmoid_defaults {
    size_t count, inner, chosen, groups, kept_groups;
    double scale;
} sigmoid_defaults;

mixture sigmoid_mixture_read(builder *b, sigmoid_defaults defaults);
/* The router `name`. Under sigmoid routing it has an e_score_correction_bias. */
value_id choose_experts(builder *b, const mixture *experts, value_id x, const char *name);

/* Stacks of outputs × inputs. */
typedef struct expert_weights {
    weight gate, up, down;
} expert_weights;

typedef struct expert_names {
    const char *gate, *up, *down;
} expert_names;

#define USUAL_EXPERT_NAMES \
    ((expert_names){.gate = "gate_proj", .up = "up_proj", .down = "down_proj"})

/* One matrix of every expert: "experts.NAME", or else each "experts.N.NAME.weight". */
weight expert_stack(builder *b, const mixture *experts, const char *name, size_t rows,
                    size_t columns);
/* "experts.gate_up_proj" and "experts.down_proj", either way round; or else each expert's own. */
expert_weights read_experts(builder *b, const decoder *model, const mixture *experts,
                            expert_names names);
/* From two stacks, the first with each expert's gate before its up. */
expert_weights split_experts(weight gate_and_up, weight down);
value_id gated_experts(builder *b, const decoder *model, value_id x, value_id route,
                       expert_weights weights);

/* The router "gate" and the experts, under Qwen's names. */
value_id routed_feed_forward(builder *b, const decoder *model, const mixture *experts, value_id x);
/* Whether Qwen's mlp_only_layers and decoder_sparse_step give a layer experts. */
bool is_sparse_layer(builder *b, size_t layer);
