/* One tokenizer's config, as the factory hands it to a recipe. */
#pragma once

#include "tokenizer/tokenizer.h"

typedef struct factory_config {
    const json *object;
    const char *folder; /* of the file that held it, or NULL */
    const char *path;   /* from_pretrained with its subfolder; it exists */
    arena *memory;      /* lasts until the tokenizer is open */
} factory_config;

/* A recipe for an `autotokenizer_name`. The factory finishes `*tokenizer`, or closes it if the
 * recipe fails. */
typedef lq_status factory_recipe(const factory_config *config, lq_tokenizer **tokenizer,
                                 lq_error *error);

factory_recipe stepchat_open, hunyuan_open, hunyuan15_open, glyph_open, lumina_open;

lq_status factory_require(const factory_config *config, const char *key, span *value,
                          lq_error *error);
/* Reads a length of at least `least`. An absent key leaves `*length` alone. */
lq_status factory_length(const factory_config *config, const char *key, size_t least,
                         size_t *length, lq_error *error);
/* Sets `config->path`. */
lq_status factory_locate(factory_config *config, lq_error *error);
/* Loads the JSON object in the file that a key names. */
lq_status factory_load(const factory_config *config, const char *key, const json **object,
                       lq_error *error);
/* Opens from_pretrained under the keys that aren't the factory's own. NULL is AutoTokenizer. */
lq_status factory_open_base(const factory_config *config, const char *class_name,
                            lq_tokenizer **tokenizer, lq_error *error);

/* For a wrapper that takes one text and gives only ids and a mask. `name` is for messages. */
lq_status factory_refuse_arrays(const char *name, const lq_encode_options *options,
                                lq_error *error);
lq_status factory_refuse_pair(const char *name, span pair, lq_error *error);
/* Puts an id before the row's first. */
lq_status factory_prepend(row_encoder *row, int32_t id, lq_error *error);
lq_status factory_append(row_encoder *row, int32_t id, lq_error *error);
