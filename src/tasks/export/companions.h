/* The files that travel with the graphs: the configs, the tokenizer and sentence-transformers'
 * modules. */
#pragma once

#include "tasks/export/manifest.h"

/* Copies them into the empty folder `to`. `tokenizer_path` is NULL for the model's own. If there is
 * a tokenizer, `*tokenizer` becomes its path in the folder. Names go into the spec's arena. */
lq_status companions_copy(model_spec *spec, const char *tokenizer_path, const char *prefix_dir,
                          const char *to, const char **tokenizer, lq_error *error);
/* Writes another config.json. */
lq_status companions_write_config(arena *memory, const json *config, const char *to,
                                  lq_error *error);
/* Every file in the folder and below it. */
lq_status companions_list(arena *memory, const char *folder, name_list *found, lq_error *error);
