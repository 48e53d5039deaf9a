/* Opens the tokenizers that a command line names: MODEL's, or those of a factory config. */
#pragma once

#include "command.h"

extern const option_group config_options; /* --config */

/* Just one of `single` and `factory` is set. */
typedef struct tokenizers {
    lq_tokenizer *single;
    lq_factory *factory;
    lq_factory_info list; /* in either case */
} tokenizers;

/* Close them even after a failure, and don't move them while they are open. */
lq_status tokenizers_open(invocation *call, tokenizers *opened, lq_error *error);
void tokenizers_close(tokenizers *opened);

/* Notes the files that it reads, for a resumed job. Close `*factory` even after a failure. */
lq_status factory_open(invocation *call, const char *path, lq_factory **factory, lq_error *error);
