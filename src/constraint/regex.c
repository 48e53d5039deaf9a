/* An anchor or a lookahead is a condition on all that follows it. So a pattern is first read into
 * a tree, whose parts without one are expressions already, and is then built from its end. */
#include "constraint/regex.h"

#include "base/arena.h"
#include "constraint/regex_classes.h"

enum { MOST_UNROLLED = 64 };

typedef enum part_kind {
    PART_PLAIN,
    PART_START,
    PART_END,
    PART_AHEAD,
    PART_NOT_AHEAD,
    PART_SEQUENCE,
    PART_CHOICE,
    PART_REPEAT
} part_kind;

typedef struct part {
    part_kind kind;
    expr plain;
    uint32_t least, most;
    const struct part *inner;   /* of several, the last */
    const struct part *earlier; /* in a sequence or a choice */
} part;

typedef struct parser {
    regex_reader reader;
    arena memory;
} parser;

static part take_choice(parser *self);

static part plain(expr x) {
    return (part){.kind = PART_PLAIN, .plain = x};
}

static const part *keep(parser *self, part made) {
    static const part nothing = {.kind = PART_PLAIN};
    expr_table *table = self->reader.in.table;
    const part *kept =
        expr_spend(table, 8) ? arena_copy(&self->memory, &made, 1, sizeof made) : NULL;
    if (!kept) expr_fail(table, FAILURE_MEMORY);
    return kept ? kept : &nothing;
}

/* An engine must see the next byte to decide on it. */
static part boundary(parser *self) {
    return plain(expr_optional(self->reader.in.table, EXPR_ANY_BYTE));
}

static part take_group_body(parser *self) {
    regex_reader *reader = &self->reader;
    regex_reader outside = *reader;
    if (!cursor_descend(&reader->in)) return plain(EXPR_NOTHING);
    part body = take_choice(self);
    reader->in.depth--;
    reader->options = outside.options;
    reader->ignores_case = outside.ignores_case;
    if (!cursor_take(&reader->in, ")")) cursor_fail(&reader->in, "a '(' is not closed");
    return body;
}

static part take_lookaround(parser *self, part_kind kind, bool behind) {
    cursor *in = &self->reader.in;
    bool approximates = self->reader.options.approximates;
    if (behind && !approximates) cursor_fail(in, "lookbehind is not supported");
    part body = take_group_body(self);
    if (!approximates) return (part){.kind = kind, .inner = keep(self, body)};
    return plain(behind ? EXPR_EMPTY : expr_optional(in->table, body.plain));
}

/* After "(?": flags for the rest of the group that it is in, or for a group of its own. */
static part take_flags(parser *self) {
    regex_reader *reader = &self->reader;
    bool ignored_case = reader->ignores_case, dot_all = reader->options.dot_all;
    for (;;) {
        if (cursor_take(&reader->in, "i"))
            reader->ignores_case = true;
        else if (cursor_take(&reader->in, "s"))
            reader->options.dot_all = true;
        else
            break;
    }
    if (cursor_take(&reader->in, ")")) return plain(EXPR_EMPTY);
    if (!cursor_take(&reader->in, ":"))
        cursor_fail(&reader->in, "this kind of group is not supported; the flags are i and s");
    part body = take_group_body(self);
    reader->ignores_case = ignored_case;
    reader->options.dot_all = dot_all;
    return body;
}

static part take_group(parser *self) {
    cursor *in = &self->reader.in;
    if (cursor_take(in, "?=")) return take_lookaround(self, PART_AHEAD, false);
    if (cursor_take(in, "?!")) return take_lookaround(self, PART_NOT_AHEAD, false);
    if (cursor_take(in, "?<=") || cursor_take(in, "?<!"))
        return take_lookaround(self, PART_AHEAD, true);
    if (cursor_take(in, "?<") || cursor_take(in, "?P<")) {
        while (!cursor_ended(in) && !cursor_take(in, ">")) cursor_take_character(in);
    } else if (cursor_take(in, "?")) {
        return take_flags(self);
    }
    return take_group_body(self);
}

static part take_atom(parser *self) {
    cursor *in = &self->reader.in;
    bool approximates = self->reader.options.approximates;
    uint32_t least = 0, most = 0;
    if (cursor_take(in, "(")) return take_group(self);
    if (cursor_take(in, "^") || cursor_take(in, "\\A"))
        return approximates ? plain(EXPR_EMPTY) : (part){.kind = PART_START};
    if (approximates && cursor_take(in, "$")) // Python's looks past a last line break
        return plain(expr_concat(in->table, expr_optional(in->table, expr_string(in->table, "\n")),
                                 boundary(self).plain));
    if (cursor_take(in, "$") || cursor_take(in, "\\Z") || cursor_take(in, "\\z"))
        return approximates ? boundary(self) : (part){.kind = PART_END};
    if (cursor_take(in, "\\b") || cursor_take(in, "\\B")) {
        if (!approximates) cursor_fail(in, "word boundaries are not supported");
        return boundary(self);
    }
    if (cursor_take_quantifier(in, &least, &most)) cursor_fail(in, "there is nothing to repeat");
    return plain(regex_take_character(&self->reader));
}

static part take_repetition(parser *self) {
    cursor *in = &self->reader.in;
    part atom = take_atom(self);
    uint32_t least = 0, most = 0;
    if (!cursor_take_quantifier(in, &least, &most)) return atom;
    cursor_take(in, "?"); // a lazy one matches the same strings
    if (atom.kind == PART_PLAIN) return plain(expr_repeat(in->table, atom.plain, least, most));
    if (most > MOST_UNROLLED)
        cursor_fail(in, "an anchor or a lookahead can be repeated at most %d times", MOST_UNROLLED);
    return (part){.kind = PART_REPEAT, .inner = keep(self, atom), .least = least, .most = most};
}

/* Makes a list one expression, if all of it is plain. */
static part join(parser *self, part_kind kind, const part *last) {
    expr_table *table = self->reader.in.table;
    expr whole = kind == PART_SEQUENCE ? EXPR_EMPTY : EXPR_NOTHING;
    for (const part *each = last; each; each = each->earlier) {
        if (each->kind != PART_PLAIN) return (part){.kind = kind, .inner = last};
        whole = (kind == PART_SEQUENCE ? expr_concat : expr_either)(table, each->plain, whole);
    }
    return plain(whole);
}

static const part *append(parser *self, const part *last, part added) {
    added.earlier = last;
    return keep(self, added);
}

static part take_choice(parser *self) {
    cursor *in = &self->reader.in;
    const part *alternatives = NULL;
    do {
        const part *items = NULL;
        while (!cursor_ended(in) && cursor_peek(in) != '|' && cursor_peek(in) != ')')
            items = append(self, items, take_repetition(self));
        alternatives = append(self, alternatives, join(self, PART_SEQUENCE, items));
    } while (cursor_take(in, "|"));
    return join(self, PART_CHOICE, alternatives);
}

/* The rest of the string: if nothing has been read before it, and otherwise. */
typedef struct rest {
    expr at_start, later;
} rest;

static rest either_rest(expr_table *table, rest a, rest b) {
    return (rest){expr_either(table, a.at_start, b.at_start), expr_either(table, a.later, b.later)};
}

static rest put_plain_before(expr_table *table, expr x, rest after) {
    expr later = expr_concat(table, x, after.later);
    if (after.at_start == after.later || !expr_has_empty(table, x)) return (rest){later, later};
    expr nonempty = expr_both(table, x, expr_not(table, EXPR_EMPTY));
    return (rest){expr_either(table, expr_concat(table, nonempty, after.later), after.at_start),
                  later};
}

static rest put_before(parser *self, const part *first, rest after) {
    expr_table *table = self->reader.in.table;
    rest made = {EXPR_NOTHING, EXPR_NOTHING};
    if (!expr_spend(table, 4)) return made;
    switch (first->kind) {
    case PART_PLAIN: return put_plain_before(table, first->plain, after);
    case PART_START: return (rest){after.at_start, EXPR_NOTHING};
    case PART_END: made = (rest){EXPR_EMPTY, EXPR_EMPTY}; break;
    case PART_AHEAD:
    case PART_NOT_AHEAD:
        made = put_before(self, first->inner, (rest){EXPR_ANYTHING, EXPR_ANYTHING});
        if (first->kind == PART_NOT_AHEAD)
            made = (rest){expr_not(table, made.at_start), expr_not(table, made.later)};
        break;
    case PART_SEQUENCE:
        for (const part *each = first->inner; each; each = each->earlier)
            after = put_before(self, each, after);
        return after;
    case PART_CHOICE:
        for (const part *each = first->inner; each; each = each->earlier)
            made = either_rest(table, put_before(self, each, after), made);
        return made;
    case PART_REPEAT:
        made = after;
        for (uint32_t i = first->most; i--;) {
            made = put_before(self, first->inner, made);
            if (i >= first->least) made = either_rest(table, made, after);
        }
        return made;
    }
    return (rest){expr_both(table, made.at_start, after.at_start),
                  expr_both(table, made.later, after.later)};
}

static expr build(parser *self, const part *whole) {
    expr_table *table = self->reader.in.table;
    const regex_options *options = &self->reader.options;
    if (!options->searches) return put_before(self, whole, (rest){EXPR_EMPTY, EXPR_EMPTY}).at_start;
    expr any = expr_characters(table, 0, LAST_CODE, options->how);
    expr any_text = expr_repeat(table, any, 0, UNBOUNDED);
    rest found = put_before(self, whole, (rest){any_text, any_text});
    if (found.at_start == found.later) return expr_concat(table, any_text, found.later);
    return expr_either(table, found.at_start, EXPR_SEQUENCE(table, any, any_text, found.later));
}

lq_status regex_compile(expr_table *table, span pattern, regex_options options, expr *compiled,
                        lq_error *error) {
    parser self = {
        .reader = {.in = {.table = table, .text = pattern, .error = error}, .options = options}};
    cursor *in = &self.reader.in;
    part whole = take_choice(&self);
    if (!cursor_ended(in)) cursor_fail(in, "a ')' closes no group");
    *compiled = in->status == LQ_OK ? build(&self, &whole) : EXPR_NOTHING;
    arena_free(&self.memory);
    return cursor_status(in);
}

void regex_append_escaped(buffer *out, span text) {
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] && strchr("\\^$.|?*+()[]{}", text.data[i])) buffer_append_byte(out, '\\');
        buffer_append_byte(out, text.data[i]);
    }
}
