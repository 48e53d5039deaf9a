#include "base/unicode.h"

#include "base/size.h"
#include "base/utf8.h"

#include <utf8proc.h>

enum { DOTTED_CAPITAL_I = 0x130, CAPITAL_SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2 };

uint32_t unicode_next(span text, size_t *at) {
    uint32_t code = 0;
    size_t size = utf8_decode(span_after(text, *at), &code);
    *at += size ? size : 1;
    return size ? code : REPLACEMENT_CHARACTER;
}

uint32_t unicode_previous(span text, size_t *at) {
    do --*at;
    while (*at && utf8_is_continuation(text.data[*at]));
    size_t begin = *at;
    return unicode_next(text, &begin);
}

static utf8proc_category_t category(uint32_t code) {
    return utf8proc_category((int32_t)code);
}

bool unicode_is_space(uint32_t code) {
    if (code < 0x80) return (code >= 0x1C && code <= ' ') || (code >= '\t' && code <= '\r');
    return code == 0x85 ||
           (category(code) >= UTF8PROC_CATEGORY_ZS && category(code) <= UTF8PROC_CATEGORY_ZP);
}

bool unicode_is_letter(uint32_t code) {
    return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LO;
}

bool unicode_is_number(uint32_t code) {
    return category(code) >= UTF8PROC_CATEGORY_ND && category(code) <= UTF8PROC_CATEGORY_NO;
}

bool unicode_is_decimal(uint32_t code) {
    return category(code) == UTF8PROC_CATEGORY_ND;
}

bool unicode_is_printable(uint32_t code) {
    return code == ' ' ||
           (category(code) != UTF8PROC_CATEGORY_CN && category(code) < UTF8PROC_CATEGORY_ZS);
}

bool unicode_is_lower(uint32_t code) {
    return category(code) == UTF8PROC_CATEGORY_LL || utf8proc_islower((int32_t)code) ||
           code == 0xAA || code == 0xBA; // the ordinal indicators
}

bool unicode_is_upper(uint32_t code) {
    return category(code) == UTF8PROC_CATEGORY_LU || utf8proc_isupper((int32_t)code);
}

bool unicode_is_cased(uint32_t code) {
    return unicode_is_lower(code) || unicode_is_upper(code) ||
           category(code) == UTF8PROC_CATEGORY_LT;
}

/* The size of the leading run of white space, or of other characters. */
static size_t run_size(span text, bool of_spaces) {
    size_t end = 0;
    for (size_t at = 0; at < text.size && unicode_is_space(unicode_next(text, &at)) == of_spaces;)
        end = at;
    return end;
}

span unicode_strip_left(span text) {
    return span_after(text, run_size(text, true));
}

span unicode_strip_right(span text) {
    for (size_t at = text.size; at && unicode_is_space(unicode_previous(text, &at));)
        text.size = at;
    return text;
}

span unicode_strip(span text) {
    return unicode_strip_right(unicode_strip_left(text));
}

span unicode_next_word(span *rest) {
    span text = unicode_strip_left(*rest);
    size_t size = run_size(text, false);
    *rest = span_after(text, size);
    return span_slice(text, 0, size);
}

static bool is_case_ignorable(uint32_t code) {
    static const uint32_t inside_words[] = {'\'',   '.',    ':',    0xB7,   0x387,  0x55F,
                                            0x5F4,  0x2018, 0x2019, 0x2024, 0x2027, 0xFE13,
                                            0xFE52, 0xFE55, 0xFF07, 0xFF0E, 0xFF1A};
    for (size_t i = 0; i < COUNT_OF(inside_words); i++)
        if (code == inside_words[i]) return true;
    utf8proc_category_t kind = category(code);
    return kind == UTF8PROC_CATEGORY_MN || kind == UTF8PROC_CATEGORY_ME ||
           kind == UTF8PROC_CATEGORY_CF || kind == UTF8PROC_CATEGORY_LM ||
           kind == UTF8PROC_CATEGORY_SK;
}

/* Whether a cased character comes next on the way from `at` to `limit`. */
static bool meets_cased(span text, size_t at, size_t limit) {
    while (at != limit) {
        uint32_t code = at < limit ? unicode_next(text, &at) : unicode_previous(text, &at);
        if (!is_case_ignorable(code)) return unicode_is_cased(code);
    }
    return false;
}

static void append_lower_from(buffer *out, span text, size_t start) {
    for (size_t at = start, begin = start; at < text.size; begin = at) {
        uint32_t code = unicode_next(text, &at);
        if (code == REPLACEMENT_CHARACTER)
            buffer_append(out, span_slice(text, begin, at));
        else if (code == DOTTED_CAPITAL_I)
            buffer_append(out, SPAN("i\u0307"));
        else if (code == CAPITAL_SIGMA && meets_cased(text, begin, 0) &&
                 !meets_cased(text, at, text.size))
            utf8_append(out, FINAL_SIGMA);
        else
            utf8_append(out, (uint32_t)utf8proc_tolower((int32_t)code));
    }
}

void unicode_append_lower(buffer *out, span text) {
    append_lower_from(out, text, 0);
}

void unicode_append_upper(buffer *out, span text) {
    for (size_t at = 0, begin = 0; at < text.size; begin = at) {
        uint32_t code = unicode_next(text, &at);
        if (code == REPLACEMENT_CHARACTER || unicode_is_upper(code)) {
            buffer_append(out, span_slice(text, begin, at));
            continue;
        }
        // utf8proc has only the simple mappings, but the special ones follow from case folding.
        int32_t folded[4];
        utf8proc_ssize_t count = utf8proc_decompose_char((int32_t)code, folded, COUNT_OF(folded),
                                                         UTF8PROC_CASEFOLD, NULL);
        for (utf8proc_ssize_t i = 0; i < count; i++)
            utf8_append(out, (uint32_t)utf8proc_toupper(folded[i]));
    }
}

void unicode_append_capitalized(buffer *out, span text) {
    size_t first = 0;
    if (text.size) unicode_next(text, &first);
    unicode_append_upper(out, span_slice(text, 0, first));
    append_lower_from(out, text, first);
}
