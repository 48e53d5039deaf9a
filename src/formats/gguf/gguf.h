/* A GGUF model as transformers would have saved it. Errors do not name the file. */
#pragma once

#include "formats/checkpoint.h"

/* Gives a GGUF checkpoint's tensors the names and layout that they had before they were converted,
 * and writes the config that goes with them. A setting or tensor that is not understood is refused
 * by name, and the checkpoint is then unchanged. The arena must last as long as the checkpoint. */
lq_status gguf_translate(checkpoint *weights, arena *memory, const json **config, lq_error *error);

/* What its generation_config.json would hold. */
lq_status gguf_generation(const gguf_file *file, arena *memory, const json **defaults,
                          lq_error *error);
