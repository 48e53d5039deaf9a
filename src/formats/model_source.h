/* Where a model's config, generation defaults, tokenizer and tensors come from. Nothing above this
 * knows which files hold them, and architectures see transformers' names for keys and tensors.
 *
 * A source starts zeroed, and is freed with model_source_close even after a failure. What it hands
 * out lives until then. */
#pragma once

#include "formats/checkpoint.h"

/* The config's key for how an embedding model pools, if no module's folder says so. Its value is
 * one of sentence-transformers' modes. */
#define CONFIG_POOLING "loquo_pooling_mode"

typedef struct model_source {
    arena memory;
    const char *path;           /* as it was given */
    const char *folder;         /* that holds the configs */
    const json *config;         /* NULL if there is none */
    const char *config_path;    /* where it is or was sought, for messages */
    checkpoint *weights;        /* NULL if they were not asked for */
    const char *tokenizer_path; /* where its tokenizer is, if it has one; may be NULL */
    checkpoint *gguf; /* if not NULL, it holds everything, and no file beside it is read */
    /* The matrices, if lq_quantize saved them; otherwise NULL. */
    const tensor_list *packed;
    lq_precision packed_precision;
} model_source;

/* `path` is a model's folder or its weights. Without `with_weights`, a file other than GGUF is its
 * config. After a failure, whatever could be opened is still there. */
lq_status model_source_open(model_source *source, const char *path, bool with_weights,
                            lq_error *error);
/* For an export, whose manifest says what else there is: this only finds the folder. */
lq_status model_source_locate(model_source *source, const char *path, lq_error *error);
void model_source_close(model_source *source);

/* Reads the config at `config_path`, if there is one. */
lq_status model_source_read_config(model_source *source, lq_error *error);
/* Takes the config from beside a training checkpoint's tensors instead. */
lq_status model_source_config_from_entry(model_source *source, const char *entry, lq_error *error);

/* The defaults for generation, which may be NULL, and the path of the file that holds them. */
lq_status model_source_generation(model_source *source, const json **defaults, const char **origin,
                                  lq_error *error);
