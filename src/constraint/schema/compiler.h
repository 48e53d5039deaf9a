/* What the files of the schema compiler share.
 *
 * A value has to meet a list of claims, such as that it satisfies one schema and fails another.
 * Their keywords are gathered into a shape, and wherever there is a choice the shape is copied for
 * each way. A shape without choices is then written as an expression. Each list of claims is one
 * rule, so recursion, allOf and negation need no more than that. */
#pragma once

#include "base/map.h"
#include "constraint/schema/references.h"
#include "constraint/schema/schema.h"

enum {
    TYPE_NULL = 1,
    TYPE_BOOLEAN = 2,
    TYPE_INTEGER = 4,
    TYPE_FRACTION = 8, /* any other number */
    TYPE_STRING = 16,
    TYPE_ARRAY = 32,
    TYPE_OBJECT = 64,
    TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
    TYPE_ANY = 127
};

typedef enum claim_kind { CLAIM_SATISFIES, CLAIM_FAILS, CLAIM_EQUALS } claim_kind;

typedef struct claim {
    const json *subject;
    uintptr_t kind; /* so wide that lists can be compared as bytes */
} claim;

typedef ARRAY(claim) claim_list;

typedef enum keyword {
    /* These stay in a shape as facts. */
    KEYWORD_CONST,
    KEYWORD_ENUM,
    KEYWORD_MINIMUM,
    KEYWORD_MAXIMUM,
    KEYWORD_EXCLUSIVE_MINIMUM,
    KEYWORD_EXCLUSIVE_MAXIMUM,
    KEYWORD_MULTIPLE_OF,
    KEYWORD_MIN_LENGTH,
    KEYWORD_MAX_LENGTH,
    KEYWORD_PATTERN,
    KEYWORD_FORMAT,
    KEYWORD_MIN_ITEMS,
    KEYWORD_MAX_ITEMS,
    KEYWORD_UNIQUE_ITEMS,
    KEYWORD_PREFIX_ITEMS,
    KEYWORD_ITEMS,
    KEYWORD_ADDITIONAL_ITEMS,
    KEYWORD_MIN_PROPERTIES,
    KEYWORD_MAX_PROPERTIES,
    KEYWORD_REQUIRED,
    KEYWORD_PROPERTIES,
    KEYWORD_PATTERN_PROPERTIES,
    KEYWORD_ADDITIONAL_PROPERTIES,
    KEYWORD_PROPERTY_NAMES,
    KEYWORD_UNSUPPORTED,
    /* Facts of one property, which follow from other keywords. The value's key names it. */
    FACT_PRESENT,
    FACT_ABSENT,
    FACT_PROPERTY_FAILS,
    /* These are taken apart at once, or become choices. */
    KEYWORD_TYPE,
    KEYWORD_REF,
    KEYWORD_ALL_OF,
    KEYWORD_ANY_OF,
    KEYWORD_ONE_OF,
    KEYWORD_NOT,
    KEYWORD_IF,
    KEYWORD_DEPENDENCIES
} keyword;

/* Lists of facts share their earlier parts, so copying a shape costs nothing. */
typedef struct fact {
    keyword kind;
    bool negated;
    unsigned types;     /* the values that it bears on */
    const json *value;  /* the keyword's */
    const json *schema; /* which has the keyword */
    const struct fact *earlier;
} fact;

typedef struct shape {
    unsigned types;
    const fact *facts;
    const fact *choices;
    size_t open_choices; /* the latest of them, which are yet to be made */
} shape;

/* A shape without choices, with its facts in the order in which they were written. */
typedef struct outline {
    unsigned types;
    const fact **facts;
    size_t count;
    const json *value; /* if not NULL, the one array or object that is wanted */
    const notation *written;
} outline;

typedef struct pending_rule {
    expr rule;
    const notation *written;
    const claim *claims;
    size_t count;
} pending_rule;

typedef struct schema_compiler {
    expr_table *table;
    arena memory;
    references references;
    map rules;    /* by notation and claims */
    map patterns; /* by spelling and text */
    ARRAY(pending_rule) pending;
    expr characters[2];  /* any one, by spelling; or 0 until it is needed */
    expr json_character; /* the same, with every escape that JSON has */
    size_t depth;
    lq_status status; /* the first fault */
    lq_error *error;
} schema_compiler;

/* ---- schema.c ---- */

/* Keeps the first fault, naming the keyword that `member` is, and gives EXPR_NOTHING. */
PRINTF_LIKE(3) expr schema_fail(schema_compiler *self, const json *member, const char *format, ...);
/* Takes from the work that is left. False after any fault. */
bool schema_spend(schema_compiler *self, size_t work);
/* From the compiler's arena; NULL after a fault. */
void *schema_alloc(schema_compiler *self, size_t count, size_t size);
void claims_add(schema_compiler *self, claim_list *claims, claim_kind kind, const json *subject);
/* The values that meet the claims, which it frees. */
expr schema_rule(schema_compiler *self, const notation *written, claim_list *claims);

/* ---- keywords.c ---- */

/* Reads a member of a schema, and checks its value's form. False if it constrains nothing. */
bool keyword_read(schema_compiler *self, const json *schema, const json *member, fact *read);
unsigned types_named(schema_compiler *self, const json *member);
unsigned type_bit(const json *value);
bool values_equal(schema_compiler *self, const json *a, const json *b);
/* Whether a `const` or an `enum` has the value, whether or not it is negated. */
bool fact_lists(schema_compiler *self, const fact *listing, const json *value);

/* The values of a `const` or an `enum`, as an array. */
static inline json listed_values(const fact *listing) {
    if (listing->kind == KEYWORD_ENUM) return *listing->value;
    return (json){.type = JSON_ARRAY, .items = listing->value, .count = 1};
}

static inline bool fact_is_listing(const fact *given) {
    return given->kind == KEYWORD_CONST || given->kind == KEYWORD_ENUM;
}

/* ---- shapes.c and negation.c ---- */

/* What is done with each shape that has no choices left. */
typedef struct shape_visitor {
    void (*visit)(schema_compiler *self, struct shape_visitor *visitor, shape whole);
    /* It only asks what is impossible, so a choice that is hard to make may be passed over. */
    bool probes;
} shape_visitor;

void shape_add_fact(schema_compiler *self, shape *to, fact added);
void shape_add_claim(schema_compiler *self, shape *to, claim_kind kind, const json *subject);
/* Adds a FACT_PRESENT or a FACT_ABSENT. */
void shape_add_name(schema_compiler *self, shape *to, keyword kind, span name);
/* Makes the open choices in every way. */
void shape_resolve(schema_compiler *self, shape given, shape_visitor *visitor);
/* The same, for each way in which a value of the shape can fail the schema. */
void shape_resolve_failing(schema_compiler *self, shape given, const json *schema,
                           shape_visitor *visitor);
/* Of the shape's types, leaves out some in which no value of it satisfies the schema. */
unsigned shape_overlap(schema_compiler *self, shape given, const json *schema);
/* False after a fault. */
bool shape_outline(schema_compiler *self, shape whole, outline *made);
/* Whether the value is of its types, and every `const` and `enum` but one agrees to it. */
bool outline_admits(schema_compiler *self, const outline *given, const fact *but,
                    const json *value);

/* ---- values.c, numbers.c, strings.c and objects.c: the expression of an outline ---- */

/* The values that meet the claims. With `bare_strings`, only what stands between strings' quotes.
 */
expr write_values(schema_compiler *self, const notation *written, const claim *claims, size_t count,
                  bool bare_strings);
/* Narrows a count by the outline's facts of these two kinds. */
void outline_counts(const outline *given, keyword least_kind, keyword most_kind, uint32_t *least,
                    uint32_t *most);

/* With `only`, which is a number, just that one if it fits. */
expr write_numbers(schema_compiler *self, const outline *given, const json *only);

/* What stands between the quotes, not pruned; EXPR_ANYTHING if nothing bears on it. */
expr write_string_text(schema_compiler *self, const outline *given);
/* The text as it is spelt, or EXPR_NOTHING unless `allowed` has it. */
expr write_text(schema_compiler *self, span text, spelling how, expr allowed);
/* Every text in its one spelling; and in all that a string of the notation may have. */
expr any_text(schema_compiler *self, spelling how);
expr any_string_text(schema_compiler *self, const notation *written);
/* The strings in which a pattern is found. `member` is blamed for a fault in it. */
expr write_pattern(schema_compiler *self, const json *member, span pattern, spelling how);
/* The pattern of a `format`, or NULL. */
const char *format_pattern(span name);

expr write_objects(schema_compiler *self, const outline *given);
/* Adds what the outline asks of the value of this property. */
void property_claims(schema_compiler *self, const outline *given, span name, claim_list *claims);
