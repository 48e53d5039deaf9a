/* The GGUF container: typed metadata, a list of tensors, and then their data. Everything here
 * borrows from the file's contents. Errors do not name the file. */
#pragma once

#include "base/json.h"
#include "formats/bytes.h"
#include "formats/tensor.h"

enum { GGUF_MAX_KEYS = 1 << 16, GGUF_MAX_KEY = 1024, GGUF_MAX_LIST = 1 << 22, GGUF_MAX_RANK = 4 };

typedef struct gguf_value {
    span key; /* valid UTF-8 */
    bool is_list;
    bool is_text;
    dtype type;   /* unless it is text */
    size_t count; /* 1 unless it is a list */
    span items;   /* known to hold that many; read texts with gguf_take_text */
    span entry;   /* all of it, from the key on */
} gguf_value;

/* A zeroed one is empty. Free it even after a failure. */
typedef struct gguf_file {
    ARRAY(gguf_value) values;
    map by_key;
    span contents;
    uint64_t tensor_count;
    size_t tensors_start;
} gguf_file;

bool gguf_recognise(span contents);
/* Whether there is such a file at the path, whatever its name. */
bool gguf_at(const char *path);

lq_status gguf_read_metadata(span contents, gguf_file *file, lq_error *error);
/* Appends the tensors under the file's own names. Each is checked against the file's size. */
lq_status gguf_read_tensors(const gguf_file *file, arena *memory, tensor_list *tensors,
                            lq_error *error);
/* Whether it is the part of a split model that its name says, or else not split. */
lq_status gguf_check_part(const gguf_file *file, const char *name, lq_error *error);
/* Whether the parts have as many tensors as the first says. */
lq_status gguf_check_whole(const gguf_file *first, size_t tensors, lq_error *error);
void gguf_free(gguf_file *file);

/* NULL if there is none. */
const gguf_value *gguf_find(const gguf_file *file, const char *key);
/* The next of a value's texts, which may not be valid UTF-8. */
span gguf_take_text(cursor *items);
/* One of a value's numbers. */
double gguf_number(const gguf_value *value, size_t index);

/* A copy in the arena, with its key. An f32 becomes the shortest decimal that rounds to it, which
 * is the number that the original config had. */
lq_status gguf_to_json(const gguf_value *value, arena *memory, json *out, lq_error *error);
/* An object of the values whose keys begin with `prefix`, under the rest of their keys. Lists are
 * left out. */
lq_status gguf_section(const gguf_file *file, const char *prefix, arena *memory,
                       const json **section, lq_error *error);
/* All the metadata, for a person: long lists and texts are only counted. */
lq_status gguf_outline(const gguf_file *file, arena *memory, const json **outline, lq_error *error);

/* Appends a GGUF file that has this one's tokenizer, and no tensors. */
void gguf_write_tokenizer(const gguf_file *file, buffer *out);
