/* Reading a sentence-transformers folder: what recipe.c and modules.c share. */
#pragma once

#include "tasks/encoders/recipe.h"

typedef struct recipe_reader {
    model_spec *spec;
    arena *memory;
    lq_tokenizer *tokenizer;
    recipe *steps;
    size_t width; /* of the vector so far */
    bool is_cross_encoder;
} recipe_reader;

typedef lq_status config_reader(recipe_reader *self, const json *config, const char *folder,
                                lq_error *error);

/* An absent file gives NULL. Errors begin with its path. */
lq_status read_module_config(recipe_reader *self, const char *folder, const char *name,
                             config_reader *read, lq_error *error);
/* An absent one leaves `*count` alone. */
lq_status read_count(const json *config, const char *key, size_t *count, lq_error *error);
lq_status only_text(const json *config, const char *key, const char *supported, lq_error *error);
/* One name, or a list of them. */
lq_status read_named_poolers(recipe *steps, const json *given, lq_error *error);

/* Reads modules.json, and the modules after the Transformer. */
lq_status read_modules(recipe_reader *self, const char *list, lq_error *error);
