/* Opening a folder that lq_quantize wrote. */
#pragma once

#include "backends/registry.h"
#include "models/common/spec.h"

/* The options to open or measure a spec with, and the back end for them. A saved folder has its own
 * precision, and runs on the CPU. Whatever would need the values of its packed matrices is refused.
 */
lq_status engine_choose(const model_spec *spec, const lq_model_options *options,
                        engine_options *settings, const backend_entry **entry, lq_error *error);

/* Fails if the spec is a saved folder's. `purpose` is a verb, such as "export". */
lq_status refuse_saved(const model_spec *spec, const char *purpose, lq_error *error);
