/* A model as its architecture describes it: a graph over a checkpoint's tensors, and the facts that
 * tasks need. No weight has been read yet. Immutable once open. */
#pragma once

#include "formats/model_source.h"
#include "graph/graph.h"

typedef enum beam_scorer { SCORER_TRANSFORMERS, SCORER_GNMT } beam_scorer;

/* What a classifier's logits stand for. */
typedef enum class_scores { SCORES_EXCLUSIVE, SCORES_INDEPENDENT, SCORES_REGRESSION } class_scores;

typedef struct model_traits {
    const char *architecture;
    const char *variant_of; /* the architecture whose name its exports bear; NULL: its own */
    size_t vocabulary;
    size_t context; /* 0 if there is no limit */
    size_t width;   /* of its hidden states; 0 if the model gives none */
    size_t types;   /* of tokens; 0 if the model takes none */
    /* RoBERTa's rule: positions count on from the padding id, and that token keeps its own. */
    bool positions_follow_pad;
    int32_t pad_id;
    int32_t start_id; /* that begins INPUT_SHIFTED_IDS; NO_MARK for the source's own last token */
    bool pools_last;  /* only a text's last token has seen all of it */
    size_t pooled_width; /* of HEAD_POOLED, or 0 */
    const lq_text *labels;
    size_t label_count;
    class_scores scores;
    beam_scorer scorer;
    const char *generation; /* JSON that stands in for a generation_config.json, or NULL */
} model_traits;

typedef enum tensor_use {
    TENSOR_UNUSED,
    TENSOR_IGNORED,
    TENSOR_USED,
    TENSOR_COMPUTED, /* the architecture made other weights or settings from its values */
} tensor_use;

typedef struct model_spec {
    model_source source; /* it has no weights if they are random */
    graph network;       /* its arena holds the traits' data too */
    model_traits traits;
    size_t parameters;
    /* The last of transformers' hidden_states, if that is not the hidden head's value. */
    value_id last_layer;
    /* The checkpoint's heads that the graph lacks, as "cls, v_head", or NULL if there are none. */
    const char *skipped_heads;
    const char *unknown_heads;    /* those of them that the architecture is not published with */
    const tensor_use *uses;       /* for each tensor of the checkpoint */
    struct peft_adapter *adapter; /* the model's own, or NULL */
} model_spec;

typedef struct spec_options {
    bool random_weights;
    const char *adapter_path; /* as in lq_model_options */
    /* An adapter's pairs are merged into the weights, unless the caller will run them beside the
     * graph: see adapters/adapters.h. */
    bool runs_pairs;
} spec_options;

/* `spec` starts zeroed, and is freed with model_spec_close even after a failure. */
lq_status model_spec_open_with(const char *path, spec_options options, model_spec *spec,
                               lq_error *error);
lq_status model_spec_open(const char *path, bool random_weights, model_spec *spec, lq_error *error);
/* Leaves one head: the hidden one, which then gives this entry of transformers' hidden_states. A
 * negative one counts from the end. Call it before any other change to the graph. */
lq_status model_spec_choose_layer(model_spec *spec, int64_t layer, lq_error *error);
void model_spec_close(model_spec *spec);
