/* The one list of the files that a model is read from. It decides which weights are opened, what is
 * downloaded, what an export takes along, and which changes keep a job from resuming. */
#pragma once

#include "base/json.h"

/* What a caller wants of a model. Its configs come with either. */
enum {
    PART_TOKENIZER = 1,
    PART_WEIGHTS = 2,
    PART_SLOW_TOKENIZER = 4, /* the older files that some settings read in tokenizer.json's place */
    PART_ADAPTER = 8         /* its weights, which also come with PART_WEIGHTS */
};

/* How a folder that was made from a GGUF file keeps its tokenizer. */
#define GGUF_TOKENIZER_FILE "tokenizer.gguf"

typedef enum file_kind {
    FILE_UNREAD,
    FILE_CONFIG,
    FILE_EXPORT_MANIFEST,
    FILE_TOKENIZER_CONFIG, /* with chat templates */
    FILE_VOCABULARY,
    FILE_WEIGHTS,       /* or an index of shards */
    FILE_SHARD,         /* named like one; only an index makes it needed */
    FILE_MODULE_CONFIG, /* in a folder of a sentence-transformers model */
    FILE_MODULE_WEIGHTS,
    FILE_ADAPTER_CONFIG,
    FILE_ADAPTER_WEIGHTS,
} file_kind;

typedef struct model_file {
    const char *name; /* relative to the model's folder */
    size_t size;
    const char *hash; /* as a hub names the file; or NULL */

    /* Set by model_files_choose. */
    bool needed;
    unsigned part;       /* that it supplies; 0 for a config */
    bool unknown_to_0_1; /* the journals of that release hold no digest of it */
} model_file;

typedef struct file_list {
    model_file *files;
    size_t count;
} file_list;

/* By a name that is relative to the model's folder. */
file_kind model_file_kind(const char *name);

/* Whether a folder inside a model's may hold some of its files. */
bool model_files_in_folder(const char *name);

/* The names of the files in a model's folder and its modules' folders, in the arena. */
lq_status model_files_list(arena *memory, const char *folder, file_list *list, lq_error *error);
/* Marks the files that the parts need. Shards are marked only once their index is in `folder`, and
 * the weights that a config names once that is. */
lq_status model_files_choose(file_list list, unsigned parts, const char *folder, lq_error *error);
/* Whether model_files_choose found any file of this part. */
bool model_files_have(file_list list, unsigned part);

/* The file that a config names as the weights or their index, or NULL. It overrules the next. */
lq_status model_files_named_weights(const json *config, const char **name, lq_error *error);
/* The file that holds the weights or their index, or NULL. */
const model_file *model_files_weights(file_list list);
/* The checkpoint, if it is a single PyTorch file with no config beside it; otherwise NULL. */
const model_file *model_files_single(file_list list);
