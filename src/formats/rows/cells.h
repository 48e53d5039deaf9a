/* A table's record as a JSON object, for columns_apply. */
#pragma once

#include "base/json.h"
#include "formats/rows/records.h"

/* Gives an object of nulls, with a name for each cell that differs from the others in more than
 * case. That is the one in `known`, if that is given and has one; or the cell, if the record is a
 * header; or else "column_N", from 0. A second "note" becomes "note_N". */
lq_status cells_name(arena *memory, const records *record, bool is_header, const span *known,
                     json *names, lq_error *error);
/* Gives the cells under those names, in the batch's memory. A short row's last are empty. */
lq_status cells_read(lq_rows *rows, const records *record, const json *names, json *object,
                     lq_error *error);
