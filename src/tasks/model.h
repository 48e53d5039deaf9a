/* An open model: its engine, its tokenizer and the settings that tasks read. Immutable. */
#pragma once

#include "backends/backend.h"
#include "kernels/kernels.h"
#include "models/common/spec.h"
#include "tasks/uses.h"

typedef struct constraint_store constraint_store;

struct lq_model {
    model_spec spec;
    engine *engine;
    lq_tokenizer *tokenizer; /* may be NULL */
    lq_adapter *adapter;     /* that every request gets; may be NULL */
    lq_model *draft;         /* that drafts for it; may be NULL */
    kernels set;
    const json *generation;        /* the checkpoint's defaults; may be NULL */
    const char *generation_origin; /* for messages */
    recipe_book recipes;
    ARRAY(file_watch) watched; /* the files that are still read as it runs */
    lq_precision precision;
    lq_model_info info;
    _Atomic(constraint_store *) constraints; /* made when first needed: see constraints.h */
};

static inline bool model_has(const lq_model *model, head_kind wanted) {
    return model->engine->heads >> wanted & 1;
}

/* Fails if weights that the model still reads have been written to. Thread-safe. */
lq_status model_check_unchanged(const lq_model *model, lq_error *error);

/* Opens the tokenizer that the options name, or else the model's own, if it has one. */
lq_status model_open_tokenizer(const model_source *model, const lq_model_options *options,
                               lq_tokenizer **tokenizer, lq_error *error);

/* ---- draft_model.c ---- */

/* Opens the draft model that the options ask for, if any. `path` is the model's own. */
lq_status model_open_draft(lq_model *model, const char *path, const lq_model_options *options,
                           lq_error *error);
