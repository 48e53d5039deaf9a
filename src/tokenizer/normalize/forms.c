/* Unicode's normal forms. Most text is in form already, and only a stretch that may not be is taken
 * apart. utf8proc has the data, which never changes for a character; the flags say which
 * characters the reference knows. */
#include "tokenizer/normalize/normalizer.h"

#include "base/size.h"
#include "tokenizer/characters.h"

#include <utf8proc.h>

enum { LONGEST_DECOMPOSITION = 18, CLASS_COUNT = 256, SHORT_RUN = 16 };

static uint32_t known_flags(normal_form form, uint32_t flags) {
    return form.as_python ? flags | CHAR_NEWER_FORM : flags;
}

static size_t combining_class(normal_form form, uint32_t code) {
    if (!(flags_of(code) & known_flags(form, CHAR_ORDERED))) return 0;
    return (size_t)utf8proc_get_property((int32_t)code)->combining_class;
}

static bool decompose(normal_form form, span text, change_list *out) {
    uint32_t splits = known_flags(form, CHAR_DECOMPOSES | (form.compatible ? CHAR_COMPATIBLE : 0));
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (form.compatible ? UTF8PROC_COMPAT : 0);
    out->count = 0;
    for (size_t at = 0; at < text.size;) {
        character next = character_at(text.data + at);
        int32_t parts[LONGEST_DECOMPOSITION] = {(int32_t)next.code};
        utf8proc_ssize_t count = 1;
        if (flags_of(next.code) & splits)
            count = utf8proc_decompose_char(parts[0], parts, COUNT_OF(parts), options, NULL);
        for (utf8proc_ssize_t i = 0; i < count; i++)
            if (!array_push(out, (change){(uint32_t)parts[i], i > 0})) return false;
        at += next.size;
    }
    return true;
}

/* A stable sort by combining class, in linear time however long the run. */
static void sort_marks(normal_form form, change *marks, size_t count, change *spare) {
    if (count <= SHORT_RUN) {
        for (size_t i = 1; i < count; i++) {
            change mark = marks[i];
            size_t class = combining_class(form, mark.code);
            size_t at = i;
            for (; at && combining_class(form, marks[at - 1].code) > class; at--)
                marks[at] = marks[at - 1];
            marks[at] = mark;
        }
        return;
    }
    size_t places[CLASS_COUNT + 1] = {0};
    for (size_t i = 0; i < count; i++) places[combining_class(form, marks[i].code) + 1]++;
    for (size_t class = 1; class < CLASS_COUNT; class ++) places[class] += places[class - 1];
    for (size_t i = 0; i < count; i++)
        spare[places[combining_class(form, marks[i].code)]++] = marks[i];
    memcpy(marks, spare, count * sizeof *marks);
}

static bool reorder(normal_form form, change_list *text) {
    if (!array_reserve(text, 2 * text->count)) return false;
    for (size_t begin = 0, end = 0; begin < text->count; begin = ++end) {
        while (end < text->count && combining_class(form, text->items[end].code)) end++;
        sort_marks(form, text->items + begin, end - begin, text->items + text->count);
    }
    return true;
}

static bool join(normal_form form, change *starter, change next) {
    if (!(flags_of(next.code) & known_flags(form, CHAR_RECOMPOSES))) return false;
    int32_t pair[] = {(int32_t)starter->code, (int32_t)next.code};
    if (utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE | UTF8PROC_STABLE) != 1) return false;
    *starter = (change){(uint32_t)pair[0], starter->added + next.added - 1};
    return true;
}

static void compose(normal_form form, change_list *text) {
    change *starter = NULL;
    size_t count = 0;
    size_t last_class = 0;
    for (size_t i = 0; i < text->count; i++) {
        change next = text->items[i];
        size_t class = combining_class(form, next.code);
        bool reaches = starter && (last_class == 0 || last_class < class);
        if (reaches && join(form, starter, next)) continue;
        if (class == 0) starter = &text->items[count];
        last_class = class;
        text->items[count++] = next;
    }
    text->count = count;
}

void apply_form(normal_form form, normalizer_scratch *scratch) {
    uint32_t unstable = known_flags(form, (form.compose ? CHAR_RECOMPOSES : CHAR_DECOMPOSES) |
                                              (form.compatible ? CHAR_COMPATIBLE : 0));
    uint32_t doubtful = unstable | CHAR_ORDERED;
    rewriter *edit = &scratch->edit;
    span text = passage_span(edit->text);
    for (size_t end = 0, at = 0;
         (at = find_flagged(scratch->scan, text, end, doubtful)) < text.size;) {
        size_t last_end = end;
        end = skip_flagged(text, at, doubtful);
        character first = character_at(text.data + at);
        if (end == at + first.size && !(flags_of(first.code) & unstable)) {
            // A lone mark is in order, unless the character before it holds marks of its own.
            uint32_t before =
                at ? character_at(text.data + character_before(text.data, at)).code : 0;
            if (!(flags_of(before) & CHAR_DECOMPOSES)) continue;
        }
        size_t begin = form.compose && at > last_end ? character_before(text.data, at) : at;
        if (!decompose(form, span_slice(text, begin, end), &scratch->changes) ||
            !reorder(form, &scratch->changes)) {
            edit->failed = true;
            return;
        }
        if (form.compose) compose(form, &scratch->changes);
        rewrite_changes(edit, begin, end, &scratch->changes);
    }
}
