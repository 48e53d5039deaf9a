/* Which of a model's files loquo reads. Only those are downloaded, and only those make it another
 * model when they change. */
#pragma once

#include "base/arena.h"

/* A model's settings files belong to every part. */
enum { PART_TOKENIZER = 1, PART_WEIGHTS = 2 };

typedef struct model_file {
    const char *name; /* relative to the model's folder */
    size_t size;
    const char *hash; /* as a hub names the file; or NULL */
    unsigned part;    /* set by parts_choose: 0 for settings */
    bool needed;
} model_file;

typedef struct file_list {
    model_file *files;
    size_t count;
} file_list;

/* The names of the files in a model's folder and its modules' folders. */
lq_status parts_list_folder(arena *memory, const char *folder, file_list *list, lq_error *error);
/* Marks the files that the parts need. Shards are marked only once their index is in `folder`. */
lq_status parts_choose(file_list list, unsigned parts, const char *folder, lq_error *error);
/* Whether parts_choose found any file of this part. */
bool parts_have(file_list list, unsigned part);
/* The checkpoint, if it is a single file with no config beside it; otherwise NULL. */
const model_file *parts_single_file(file_list list);
