/* Writes a shape's values: those that it lists, or else all of each type. */
#include "constraint/schema/compiler.h"

#include "base/size.h"

typedef struct writer {
    shape_visitor visitor;
    const notation *written;
    bool bare_strings;
    expr all;
} writer;

void outline_counts(const outline *given, keyword least_kind, keyword most_kind, uint32_t *least,
                    uint32_t *most) {
    int64_t low = *least, high = *most;
    for (size_t i = 0; i < given->count; i++) {
        const fact *each = given->facts[i];
        if (each->kind != least_kind && each->kind != most_kind) continue;
        int64_t count = (int64_t)fmin(json_number(each->value), UNBOUNDED - 2);
        if (each->negated) count += each->kind == least_kind ? -1 : 1;
        if ((each->kind == least_kind) != each->negated)
            low = count > low ? count : low;
        else
            high = count < high ? count : high;
    }
    *least = low > high ? 1 : (uint32_t)low;
    *most = low > high ? 0 : (uint32_t)high;
}

/* ---- Arrays ---- */

/* How many leading items a fact of the rest does not bear on. */
static size_t first_item(const fact *rest) {
    const json *prefix =
        json_get(rest->schema, rest->kind == KEYWORD_ITEMS ? "prefixItems" : "items");
    return json_is(prefix, JSON_ARRAY) ? prefix->count : 0;
}

static expr write_item(schema_compiler *self, const outline *given, size_t index) {
    claim_list claims = {0};
    for (size_t i = 0; i < given->count && schema_spend(self, 1); i++) {
        const fact *each = given->facts[i];
        bool of_rest = each->kind == KEYWORD_ITEMS || each->kind == KEYWORD_ADDITIONAL_ITEMS;
        if (each->kind == KEYWORD_PREFIX_ITEMS && index < each->value->count)
            claims_add(self, &claims, CLAIM_SATISFIES, &each->value->items[index]);
        else if (of_rest && schema_spend(self, each->schema->count) && index >= first_item(each))
            claims_add(self, &claims, CLAIM_SATISFIES, each->value);
    }
    if (given->value) claims_add(self, &claims, CLAIM_EQUALS, &given->value->items[index]);
    return schema_rule(self, given->written->inner, &claims);
}

static expr write_arrays(schema_compiler *self, const outline *given) {
    expr_table *table = self->table;
    const notation *written = given->written;
    uint32_t least = given->value ? (uint32_t)given->value->count : 0;
    uint32_t most = given->value ? least : UNBOUNDED;
    size_t leading = max_size(least * (given->value != NULL), 1); // items that are unlike the rest
    outline_counts(given, KEYWORD_MIN_ITEMS, KEYWORD_MAX_ITEMS, &least, &most);
    if (least > most) return EXPR_NOTHING;
    for (size_t i = 0; i < given->count; i++) {
        const fact *each = given->facts[i];
        if (each->kind == KEYWORD_PREFIX_ITEMS) leading = max_size(leading, each->value->count);
        if (each->kind == KEYWORD_UNIQUE_ITEMS && most > 1)
            return schema_fail(self, each->value, "is not supported");
    }
    leading = min_size(leading, most);
    expr items = EXPR_EMPTY;
    if (most > leading)
        items = expr_repeat(
            table, expr_concat(table, written->comma, write_item(self, given, leading)),
            least - min_size(least, leading), most == UNBOUNDED ? most : most - leading);
    for (size_t i = leading; i-- > 1 && schema_spend(self, 1);) {
        items = EXPR_SEQUENCE(table, written->comma, write_item(self, given, i), items);
        if (i >= least) items = expr_optional(table, items);
    }
    items = leading ? EXPR_SEQUENCE(table, written->padding, write_item(self, given, 0), items,
                                    written->padding)
                    : EXPR_NOTHING;
    return EXPR_SEQUENCE(table, expr_string(table, "["),
                         least ? items : expr_optional(table, items), expr_string(table, "]"));
}

/* ---- Any type ---- */

static expr write_word(schema_compiler *self, const json *value) {
    return expr_string(self->table, value->type == JSON_NULL ? "null"
                                    : value->boolean         ? "true"
                                                             : "false");
}

static expr quoted(schema_compiler *self, const writer *out, expr text) {
    expr quote = out->bare_strings ? EXPR_EMPTY : out->written->quote;
    return EXPR_SEQUENCE(self->table, quote, text, quote);
}

static expr write_listed(schema_compiler *self, const writer *out, outline given,
                         const fact *listing) {
    expr_table *table = self->table;
    json listed = listed_values(listing);
    expr texts = EXPR_NOTHING, others = EXPR_NOTHING;
    expr allowed = given.types & TYPE_STRING ? write_string_text(self, &given) : EXPR_NOTHING;
    for (size_t i = 0; i < listed.count && schema_spend(self, 1); i++) {
        const json *value = given.value = &listed.items[i];
        if (!outline_admits(self, &given, listing, value)) continue;
        if (value->type == JSON_STRING)
            texts = expr_either(
                table, write_text(self, value->string, given.written->string_spelling, allowed),
                texts);
        else
            others = expr_either(table,
                                 json_is_number(value)        ? write_numbers(self, &given, value)
                                 : value->type == JSON_ARRAY  ? write_arrays(self, &given)
                                 : value->type == JSON_OBJECT ? write_objects(self, &given)
                                                              : write_word(self, value),
                                 others);
    }
    return expr_either(table, quoted(self, out, texts), others);
}

static expr write_unlisted(schema_compiler *self, const writer *out, const outline *given) {
    static const json words[] = {
        {.type = JSON_NULL}, {.type = JSON_BOOL}, {.type = JSON_BOOL, .boolean = true}};
    expr_table *table = self->table;
    expr all = EXPR_NOTHING;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (given->types & type_bit(&words[i]) && outline_admits(self, given, NULL, &words[i]))
            all = expr_either(table, write_word(self, &words[i]), all);
    if (given->types & TYPE_NUMBER) all = expr_either(table, write_numbers(self, given, NULL), all);
    if (given->types & TYPE_ARRAY) all = expr_either(table, write_arrays(self, given), all);
    if (given->types & TYPE_OBJECT) all = expr_either(table, write_objects(self, given), all);
    if (!(given->types & TYPE_STRING)) return all;
    expr text = write_string_text(self, given);
    if (text == EXPR_ANYTHING) text = any_string_text(self, given->written);
    return expr_either(table, quoted(self, out, out->bare_strings ? text : expr_prune(table, text)),
                       all);
}

/* The types of a listing's values. */
static unsigned types_listed(schema_compiler *self, const fact *listing) {
    json listed = listed_values(listing);
    unsigned types = 0;
    for (size_t i = 0; i < listed.count && schema_spend(self, 1); i++)
        types |= type_bit(&listed.items[i]);
    return types;
}

static void visit_written(schema_compiler *self, shape_visitor *visitor, shape whole) {
    writer *out = (writer *)visitor;
    outline given;
    if (!shape_outline(self, whole, &given)) return;
    given.written = out->written;
    const fact *listing = NULL;
    for (size_t i = given.count; i--;)
        if (fact_is_listing(given.facts[i]) && !given.facts[i]->negated) listing = given.facts[i];
    if (listing) given.types &= types_listed(self, listing);
    for (size_t i = 0; i < given.count; i++) {
        const fact *each = given.facts[i];
        if (each->kind == KEYWORD_UNSUPPORTED && each->types & given.types)
            schema_fail(self, each->value, "is not supported");
        if (!listing && fact_is_listing(each) &&
            types_listed(self, each) & given.types & (TYPE_ARRAY | TYPE_OBJECT))
            schema_fail(self, each->value, "can't exclude an array or an object");
    }
    expr values =
        listing ? write_listed(self, out, given, listing) : write_unlisted(self, out, &given);
    out->all = expr_either(self->table, values, out->all);
}

expr write_values(schema_compiler *self, const notation *written, const claim *claims, size_t count,
                  bool bare_strings) {
    writer out = {.visitor.visit = visit_written, .written = written, .bare_strings = bare_strings};
    shape given = {.types = bare_strings            ? TYPE_STRING
                            : written->objects_only ? TYPE_OBJECT
                                                    : TYPE_ANY};
    for (size_t i = 0; i < count; i++)
        shape_add_claim(self, &given, claims[i].kind, claims[i].subject);
    shape_resolve(self, given, &out.visitor);
    return out.all;
}
