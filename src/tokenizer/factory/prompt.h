/* The prompt templates of the two Hunyuan tokenizers. */
#pragma once

#include "tokenizer/factory/config.h"

/* Opens the base tokenizer with its crop_start, and gives the `template` that template_id names.
 * That lives in the tokenizer's memory. `length` is the class's own max_length. */
lq_status prompt_open(const factory_config *config, size_t length, lq_tokenizer **tokenizer,
                      const json **layout, lq_error *error);

/* Appends format.format(prompt), as Python would. Fails for a field other than {} and {0}. */
lq_status prompt_substitute(span format, span prompt, buffer *out, lq_error *error);
/* Whether prompt_substitute can take this. */
lq_status prompt_check(const json *format, lq_error *error);

/* Applies the defaults of a call: truncation and padding to `length`. */
lq_status prompt_adjust(const char *name, size_t length, lq_encode_options *options,
                        lq_error *error);
