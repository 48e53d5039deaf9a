/* Loops over the rows of lq_encode, which would be slow in Python. The module also offers what this
 * includes: the table of request fields, the downloader, and through them loquo.h. */
#include "base/request_fields.h"
#include "hub/hub.h"

/* As in base/adapter_folder.h. */
bool adapter_folder_has_tokenizer(const char *folder);

/* Writes each row's number of tokens, and returns how many rows were cut. */
size_t gather_counts(const lq_encoder *encoder, size_t rows, int64_t *counts);
/* Joins one array of every row: the one whose pointer is at offset `field` in lq_encoding. */
void gather_items(const lq_encoder *encoder, size_t rows, size_t field, size_t item_size,
                  char *joined);
/* Fills the Python list whose id() is `list` with a list of integers for each row. `joined` holds
 * `total` items, which are int32_t or, if `item_size` is 1, uint8_t. False if memory ran out. */
bool split_into_lists(const char *joined, size_t total, size_t item_size, const int64_t *counts,
                      uintptr_t list);
