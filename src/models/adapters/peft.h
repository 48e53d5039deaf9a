/* A LoRA adapter as PEFT saves it: a config, and a file of tensors. It knows of no model yet. */
#pragma once

#include "formats/checkpoint.h"

enum { PEFT_MOST_RANK = 4096, PEFT_MOST_PATTERNS = 4096, PEFT_MOST_TENSORS = 1 << 16 };

/* A module's weight gains scale · b · a, or the transpose of that. */
typedef struct lora_pair {
    const char *module; /* as transformers names it */
    const tensor *a;    /* rank × inputs */
    const tensor *b;    /* outputs × rank */
    bool of_table;      /* the module is an embedding, whose inputs are its entries */
    float scale;
    bool merged; /* into the model that owns the adapter */
} lora_pair;

/* A whole tensor that takes the place of the model's, or that the model lacks. */
typedef struct saved_tensor {
    const char *name; /* as transformers names it */
    const tensor *stored;
    bool in_place; /* PEFT loads it into the tensor itself, and so into any that is tied to that */
    /* In a model that owns the adapter, the tensor that it displaced. It has no data if none. */
    tensor original;
} saved_tensor;

typedef struct peft_adapter {
    arena memory;
    const char *folder;
    checkpoint *weights;
    const char *class_name; /* the end of the name of transformers' class for its task, or NULL */
    bool keeps_ties;        /* a change to the embeddings is one to a head that is tied to them */
    ARRAY(lora_pair) pairs;
    ARRAY(saved_tensor) saved;
} peft_adapter;

/* `path` is its folder, or one of its files. Whatever is not plain LoRA is refused by name. */
lq_status peft_open(const char *path, peft_adapter **opened, lq_error *error);
void peft_close(peft_adapter *adapter);

/* ---- peft_config.c ---- */

/* Refuses the settings that loquo does not apply, and fills in those of the whole adapter. */
lq_status peft_read_settings(const json *config, peft_adapter *adapter, lq_error *error);
/* Gives each pair its scale, and checks its rank. */
lq_status peft_scale_pairs(const json *config, peft_adapter *adapter, lq_error *error);
