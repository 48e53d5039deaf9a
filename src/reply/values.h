/* Turns the text of a field into a value, as transformers' content parsers and transforms do. Text
 * that is malformed is LQ_ERROR_FORMAT, with no message. Values live in the arena. */
#pragma once

#include "reply/format.h"

typedef ARRAY(json) json_list;

/* Tries a regex at one place of a text. `*end` is NOT_FOUND unless it matches. Its named groups are
 * appended to `captures`, if that is not NULL, as views of the text. */
lq_status regex_match_at(const pattern *regex, span text, size_t start, size_t *end,
                         json_list *captures);

/* `captures` are those of the field's opening delimiter. */
lq_status value_read(arena *memory, const reply_field *field, span text, const json_list *captures,
                     json *value);
/* Whether the text ends inside a string of the field's JSON, where no delimiter counts. */
bool value_ends_in_string(const value_reader *reader, span text);
