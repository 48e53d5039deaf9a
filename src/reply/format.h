/* How a model marks the parts of its answer: reasoning, content and tool calls. A format is data,
 * in the notation of transformers' `response_template`: fields, each between two delimiters. */
#pragma once

#include "base/json.h"
#include "constraint/cache.h"
#include "constraint/expression.h"
#include "tokenizer/pattern.h"
#include "tokenizer/tokenizer.h"

typedef struct delimiter {
    span source; /* a regular expression; its data is NULL if there is no delimiter */
    const pattern *regex;
    expr reach; /* all that the regex could read from a match's start, in the format's table */
} delimiter;

typedef enum value_kind {
    VALUE_TEXT,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_BOOLEAN,
    VALUE_JSON,
    VALUE_TAGS,
    VALUE_LINES
} value_kind;

/* Turns a field's text into a value. */
typedef struct value_reader {
    value_kind kind;
    bool strips;
    bool unquoted_keys, allows_text; /* in JSON */
    const json *quotes;              /* pairs of further quotes for strings, or NULL */
    const pattern *tags;             /* with the groups `key` and `value` */
    bool merges;                     /* the values of a repeated key make an array */
    span line_separator, key_separator;
    const struct value_reader *inner; /* of each value in tags or lines; NULL leaves it a text */
} value_reader;

typedef enum field_role { ROLE_CONTENT, ROLE_REASONING, ROLE_CALLS } field_role;

typedef struct reply_field {
    span name;
    field_role role;
    delimiter open, close;
    value_reader reader;
    const json *transform; /* may be NULL */
    bool transforms_each;
    span join; /* its data may be NULL */
} reply_field;

/* How a call is written when a grammar forces it. Each text is a regular expression, or NULL. */
typedef struct call_syntax {
    const char *lead;    /* before calls that nothing else precedes */
    const char *trigger; /* begins them, and so ends free text; NULL: the field's own delimiter */
    const char *opening, *closing;
    const char *separator; /* NULL if an answer has only one */
    const char *before_name, *after_name, *after_arguments;
    /* The arguments are JSON, unless it has these for each of them, and what no value may hold. */
    const char *before_key, *after_key, *after_value, *forbidden;
    const char *quote; /* or unless it has this around strings, and none around keys */
} call_syntax;

/* Immutable, and shared by counting references. */
typedef struct reply_format {
    cached shared;
    arena memory;
    expr_table table;
    ARRAY(pattern *) patterns;
    reply_field *fields;
    size_t field_count;
    const reply_field *implicit; /* takes the text outside the others; NULL drops that */
    delimiter anchor;            /* in the prompt, the answer begins after its last match */
    bool is_own;                 /* it is the checkpoint's, and not one of known.c */
    const call_syntax *syntax;   /* may be NULL */
    id_list markers;             /* the special tokens that its delimiters name */
} reply_format;

/* ---- known.c ---- */

/* Appends the response_template that goes with a chat template's source. */
void format_recognize(span chat_template, buffer *description, const call_syntax **syntax);

/* ---- format.c ---- */

/* `tokenizer` and `syntax` may be NULL. A bad description is LQ_ERROR_FORMAT. */
lq_status format_open(span description, const call_syntax *syntax, bool is_own,
                      const lq_tokenizer *tokenizer, reply_format **opened, lq_error *error);
/* The field with this role and an opening delimiter, or NULL. Content's must be named so. */
const reply_field *format_field(const reply_format *self, field_role role);
