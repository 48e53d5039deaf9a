/* Opens MODEL and its scheduler as the command line says. */
#pragma once

#include "command.h"

extern const option_group precision_options; /* --precision */
extern const option_group adapter_options;   /* --adapter */
extern const option_group draft_options;     /* --draft-model and --draft-precision */
extern const option_group layer_options;     /* --layer */
extern const option_group device_options;    /* --device and --device-id */
/* --cache-size, --chunk-size, --no-prefix-reuse and --no-speculation */
extern const option_group scheduler_options;
extern struct model_settings {
    lq_model_options model;
    lq_scheduler_options scheduler;
} model_settings;

/* Locates MODEL, --adapter and --tokenizer-path, and gives the options to open them with. */
lq_status model_locate(invocation *call, const char **path, lq_model_options *options,
                       lq_error *error);
/* Opens what was located, and says so if --device-id alone has ended up on the CPU. */
lq_status model_load(const char *path, const lq_model_options *options, lq_model **model,
                     lq_error *error);
/* Both of those. The caller closes `*model`. */
lq_status model_open(invocation *call, lq_model **model, lq_error *error);
/* Fails, naming the commands that would work, unless the model can do the task. */
lq_status model_check_task(const lq_model *model, lq_task task, lq_error *error);
/* With --threads and --batch-size. */
lq_scheduler_options model_scheduler_options(void);
