#include "constraint/code_set.h"

#include "base/size.h"
#include "base/utf8.h"

#include <utf8proc.h>

enum { FIRST_SURROGATE = 0xD800, LAST_SURROGATE = 0xDFFF, LAST_CASED = 0x1E943 };

void code_set_add(expr_table *table, code_set *set, uint32_t first, uint32_t last) {
    if (expr_spend(table, 4) && !array_push(set, (code_range){.first = first, .last = last}))
        expr_fail(table, FAILURE_MEMORY);
}

static int by_first(const void *a, const void *b) {
    uint32_t left = ((const code_range *)a)->first, right = ((const code_range *)b)->first;
    return (left > right) - (left < right);
}

static void sort_and_join(code_set *set) {
    if (set->count < 2) return;
    qsort(set->items, set->count, sizeof *set->items, by_first);
    code_range *kept = set->items;
    for (const code_range *each = kept + 1; each < set->items + set->count; each++) {
        if (each->first > kept->last + 1)
            *++kept = *each;
        else if (each->last > kept->last)
            kept->last = each->last;
    }
    set->count = (size_t)(kept - set->items) + 1;
}

void code_set_invert(expr_table *table, code_set *set) {
    code_set others = {0};
    uint32_t next = 0;
    sort_and_join(set);
    for (size_t i = 0; i < set->count; i++) {
        if (next < set->items[i].first) code_set_add(table, &others, next, set->items[i].first - 1);
        next = set->items[i].last + 1;
    }
    if (next <= LAST_CODE) code_set_add(table, &others, next, LAST_CODE);
    array_free(set);
    *set = others;
}

void code_set_fold(expr_table *table, code_set *set) {
    sort_and_join(set);
    for (size_t i = 0, count = set->count; i < count; i++) {
        code_range range = set->items[i];
        for (uint32_t code = range.first;
             code <= min_size(range.last, LAST_CASED) && expr_spend(table, 2); code++) {
            uint32_t cases[] = {(uint32_t)utf8proc_tolower((int32_t)code),
                                (uint32_t)utf8proc_toupper((int32_t)code)};
            for (size_t k = 0; k < COUNT_OF(cases); k++)
                if (cases[k] != code) code_set_add(table, set, cases[k], cases[k]);
        }
    }
}

bool code_set_add_category(expr_table *table, code_set *set, span name) {
    static const char names[] = "CnLuLlLtLmLoMnMcMeNdNlNoPcPdPsPePiPfPoSmScSkSoZsZlZpCcCfCsCo";
    uint32_t wanted = 0; // a bit for each of utf8proc's categories
    for (size_t i = 0; name.size && names[2 * i]; i++)
        wanted |= (uint32_t)span_starts_with((span){names + 2 * i, 2}, name) << i;
    if (!wanted || !expr_spend(table, LAST_CODE)) return wanted != 0;
    for (uint32_t code = 0; code <= LAST_CODE; code++) {
        uint32_t first = code;
        while (code <= LAST_CODE && wanted >> utf8proc_category((int32_t)code) & 1) code++;
        if (code > first) code_set_add(table, set, first, code - 1);
    }
    return true;
}

/* Splits the range until each byte of its UTF-8 varies on its own. */
static expr spell_utf8(expr_table *table, uint32_t first, uint32_t last) {
    static const uint32_t ends[] = {0x7F, 0x7FF, FIRST_SURROGATE - 1, LAST_SURROGATE, 0xFFFF};
    uint32_t cut = last;
    for (size_t i = COUNT_OF(ends); i--;)
        if (first <= ends[i] && ends[i] < last) cut = ends[i];
    for (uint32_t low = 0x3F; cut == last && last > 0x7F && low <= 0x3FFFF; low = low << 6 | 0x3F) {
        if ((first | low) == (last | low)) break;
        if (first & low)
            cut = first | low;
        else if ((last & low) != low)
            cut = (last & ~low) - 1;
    }
    if (cut != last)
        return expr_either(table, spell_utf8(table, first, cut), spell_utf8(table, cut + 1, last));
    if (first >= FIRST_SURROGATE && last <= LAST_SURROGATE) return EXPR_NOTHING;
    char lowest[UTF8_MAX], highest[UTF8_MAX];
    utf8_encode(last, highest);
    expr bytes = EXPR_EMPTY;
    for (size_t i = utf8_encode(first, lowest); i--;)
        bytes = expr_concat(table, expr_range(table, lowest[i], highest[i]), bytes);
    return bytes;
}

static bool needs_escape(uint32_t code) {
    return code < ' ' || code == '"' || code == '\\';
}

/* What follows the backslash. */
static expr spell_escape(expr_table *table, uint32_t code) {
    static const char named[] = "\"\\\b\f\n\r\t";
    const char *found = memchr(named, (int)code, sizeof named - 1);
    if (found) return expr_literal(table, (span){&"\"\\bfnrt"[found - named], 1});
    const char bytes[] = {'u', '0', '0', (char)('0' + code / 16), "0123456789abcdef"[code % 16]};
    expr spelt = EXPR_EMPTY;
    for (size_t i = sizeof bytes; i--;)
        spelt = expr_concat(table, expr_range(table, bytes[i], bytes[i]), spelt);
    return spelt;
}

expr expr_characters(expr_table *table, uint32_t first, uint32_t last, spelling how) {
    expr plain = EXPR_NOTHING, escapes = EXPR_NOTHING;
    for (uint32_t code = first; how == SPELL_JSON && code <= min_size(last, '\\'); code++) {
        if (!needs_escape(code)) continue;
        if (first < code) plain = expr_either(table, spell_utf8(table, first, code - 1), plain);
        escapes = expr_either(table, spell_escape(table, code), escapes);
        first = code + 1;
    }
    if (first <= last) plain = expr_either(table, spell_utf8(table, first, last), plain);
    if (!escapes) return plain;
    return expr_either(table, expr_concat(table, expr_string(table, "\\"), escapes), plain);
}

expr code_set_finish(expr_table *table, code_set *set, spelling how) {
    expr any = EXPR_NOTHING;
    sort_and_join(set);
    for (size_t i = 0; i < set->count; i++)
        any = expr_either(
            table, expr_characters(table, set->items[i].first, set->items[i].last, how), any);
    array_free(set);
    return any;
}
