/* Recognises the weights that loquo does not read, so as to refuse them by name. Each call gives
 * LQ_ERROR_UNSUPPORTED for those, and leaves it to the caller to name the path. */
#pragma once

#include "base/json.h"
#include "formats/tensor.h"

/* By the end of a file's name, or by its first bytes, which may be empty. */
lq_status refuse_foreign_file(const char *name, span contents, lq_error *error);
/* By the tensors' names. */
lq_status refuse_foreign_tensors(const tensor_list *tensors, lq_error *error);
