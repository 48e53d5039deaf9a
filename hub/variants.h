/* Choosing among a repository's GGUF files, which hold one model in several quantizations. */
#pragma once

#include "base/model_files.h"

bool variants_exist(file_list list);
/* Gives the file, or the first part, whose name ends in the variant, such as Q4_K_M, in any case.
 * A variant may also be a file's whole name. With none, the usual one is chosen. */
lq_status variant_find(file_list list, const char *variant, const model_file **found,
                       lq_error *error);
