#include "tokenizer/normalize/charsmap.h"

#include "base/size.h"
#include "base/utf8.h"
#include "tokenizer/characters.h"

#include <utf8proc.h>

/* The tokenizers library looks up a grapheme whole only if it is shorter than this. */
enum { LONG_GRAPHEME = 6, LONGEST_KEY = 256 };

typedef struct rule {
    size_t size;    /* of the key; 0 if none matched */
    uint32_t value; /* the offset of its replacement */
} rule;

static size_t children_of(const charsmap *map, size_t node) {
    uint32_t unit = map->units[node];
    return node ^ (unit >> 10 << (unit & 0x200 ? 8 : 0));
}

/* The child, or NOT_FOUND. */
static inline size_t step(const charsmap *map, size_t node, char byte) {
    size_t child = children_of(map, node) ^ (uint8_t)byte;
    bool found =
        byte && child < map->unit_count && (map->units[child] & 0x800000FFU) == (uint8_t)byte;
    return found ? child : NOT_FOUND;
}

/* The shortest or longest key that begins the text. A damaged entry counts as no key. */
static inline rule find_rule(const charsmap *map, span text, bool shortest) {
    rule found = {0};
    for (size_t at = 0, node = 0; at < min_size(text.size, LONGEST_KEY);) {
        node = step(map, node, text.data[at++]);
        if (node == NOT_FOUND) break;
        if (!(map->units[node] & 0x100) || children_of(map, node) >= map->unit_count) continue;
        uint32_t value = map->units[children_of(map, node)] & 0x7FFFFFFFU;
        if (value >= map->replacements.size ||
            (at < text.size && utf8_is_continuation(text.data[at])) ||
            utf8_is_continuation(map->replacements.data[value]))
            continue;
        found = (rule){at, value};
        if (shortest) break;
    }
    return found;
}

static span replacement_of(const charsmap *map, rule found) {
    return span_from(map->replacements.data + found.value);
}

lq_status charsmap_parse(arena *memory, span bytes, bool by_grapheme, charsmap **map,
                         lq_error *error) {
    uint32_t size = 0;
    if (bytes.size >= sizeof size) memcpy(&size, bytes.data, sizeof size);
    if (size < sizeof size || size % sizeof size || size > bytes.size - sizeof size ||
        utf8_check(span_after(bytes, sizeof size + size), LQ_ERROR_FORMAT, NULL) != LQ_OK)
        return fail(error, LQ_ERROR_FORMAT, "precompiled_charsmap is damaged");
    span replacements = span_after(bytes, sizeof size + size);
    charsmap parsed = {.units = arena_copy(memory, bytes.data + sizeof size, size, 1),
                       .unit_count = size / sizeof size,
                       .replacements = {arena_string(memory, replacements), replacements.size},
                       .by_grapheme = by_grapheme};
    if (!parsed.units || !parsed.replacements.data) return fail_memory(error);

    byte_set_add(&parsed.touched, 0x80, 0xFF);
    for (size_t byte = 1; byte < 0x80; byte++) {
        size_t node = step(&parsed, 0, (char)byte);
        bool touched = node != NOT_FOUND && parsed.units[node] & 0x100;
        for (size_t next = 1; node != NOT_FOUND && next < 0x80; next++)
            touched |= step(&parsed, node, (char)next) != NOT_FOUND;
        if (touched) byte_set_add(&parsed.touched, byte, byte);
    }
    *map = arena_copy(memory, &parsed, 1, sizeof parsed);
    return *map ? LQ_OK : fail_memory(error);
}

void charsmap_protect(charsmap *map, const trie *symbols) {
    map->protected_text = symbols;
    for (size_t byte = 0; byte < 0x80; byte++) {
        trie_node node = symbols->nodes.items[0];
        if (trie_step(symbols->nodes.items, &node, (char)byte))
            byte_set_add(&map->touched, byte, byte);
    }
}

bool charsmap_touches(const charsmap *map, span text) {
    return find_rule(map, text, true).size > 0;
}

static size_t protected_size(const charsmap *map, span text) {
    const trie_node *nodes = map->protected_text ? map->protected_text->nodes.items : NULL;
    int32_t id = 0;
    return nodes ? trie_longest(nodes, nodes[0], text, &id) : 0;
}

/* The first place from `at` where a key begins, or the text's size. */
static size_t next_key(const charsmap *map, const scanner *scan, span text, size_t at) {
    while (at < text.size) {
        if (!((text.data[at] | text.data[at + 1]) & 0x80)) {
            size_t found = scan->find(text, at, &map->touched);
            if (found == text.size) break;
            at = found - (found > at && text.data[found] & 0x80); // a letter may take an accent
        }
        size_t kept = protected_size(map, span_after(text, at));
        if (!kept && charsmap_touches(map, span_after(text, at))) return at;
        at += kept ? kept : character_at(text.data + at).size;
    }
    return text.size;
}

static size_t replace_longest(const charsmap *map, rewriter *edit, size_t at) {
    rule found = find_rule(map, span_after(passage_span(edit->text), at), false);
    span replacement = replacement_of(map, found);
    if (found.size == 1 && replacement.size == 1) {
        edit->text->data[at] = replacement.data[0];
    } else {
        rewrite_remove(edit, at, at + found.size);
        rewrite_put(edit, replacement, at);
    }
    return at + found.size;
}

static bool joins(span text, size_t before, size_t at, int32_t *state) {
    if (!((text.data[before] | text.data[at]) & 0x80))
        return text.data[before] == '\r' && text.data[at] == '\n';
    return !utf8proc_grapheme_break_stateful((int32_t)character_at(text.data + before).code,
                                             (int32_t)character_at(text.data + at).code, state);
}

static size_t grapheme_end(span text, size_t at) {
    int32_t state = 0;
    size_t next = at + character_at(text.data + at).size;
    while (next < text.size && joins(text, at, next, &state)) {
        at = next;
        next += character_at(text.data + at).size;
    }
    return next;
}

/* The new characters stand for the old ones in order, and the last takes up any difference. */
static bool note_change(change_list *changes, span old, span new) {
    int32_t unpaired = (int32_t)utf8_count(old);
    for (size_t at = 0; at < new.size;) {
        character next = character_at(new.data + at);
        if (!array_push(changes, (change){next.code, unpaired == 0})) return false;
        unpaired -= unpaired > 0;
        at += next.size;
    }
    if (changes->count) changes->items[changes->count - 1].added -= unpaired;
    return true;
}

static bool note_grapheme(const charsmap *map, span grapheme, change_list *changes) {
    rule whole = grapheme.size < LONG_GRAPHEME ? find_rule(map, grapheme, true) : (rule){0};
    if (whole.size) return note_change(changes, grapheme, replacement_of(map, whole));
    for (size_t at = 0; at < grapheme.size;) {
        span one = {grapheme.data + at, character_at(grapheme.data + at).size};
        rule found = find_rule(map, one, true);
        if (!note_change(changes, one, found.size ? replacement_of(map, found) : one)) return false;
        at += one.size;
    }
    return true;
}

/* Replaces the grapheme around `at` and the changed ones straight after it. `done` is where the
 * last such stretch ended. */
static size_t replace_graphemes(const charsmap *map, rewriter *edit, size_t done, size_t at,
                                change_list *changes) {
    span text = passage_span(edit->text);
    for (int32_t state = 0; at > done && joins(text, character_before(text.data, at), at, &state);
         state = 0)
        at = character_before(text.data, at);
    size_t end = grapheme_end(text, at);
    if (end == at + 1 && end < text.size && !byte_set_has(&map->touched, text.data[end])) {
        rule found = find_rule(map, span_slice(text, at, end), true);
        if (found.size && replacement_of(map, found).size == 1)
            return replace_longest(map, edit, at);
    }

    // The reference loses count of a first character that it removes, so all later offsets lag.
    rule first = find_rule(map, span_slice(text, at, end), true);
    bool removes = first.size && replacement_of(map, first).size == 0;
    bool lags = removes && at == 0;
    changes->count = 0;
    bool noted = true;
    if (removes && at > done) {
        span before = span_slice(text, character_before(text.data, at), at);
        noted = note_change(changes, before, before); // it takes up the difference
        noted = noted && note_grapheme(map, span_slice(text, at, end), changes);
        at -= before.size;
    } else {
        noted = note_grapheme(map, span_slice(text, at, end), changes);
    }
    while (noted && end < text.size && (lags || charsmap_touches(map, span_after(text, end)))) {
        size_t begin = end;
        end = grapheme_end(text, begin);
        noted = note_grapheme(map, span_slice(text, begin, end), changes);
    }
    rewrite_changes(edit, at, end, changes);
    edit->failed |= !noted;
    return end;
}

void charsmap_apply(const charsmap *map, const scanner *scan, rewriter *edit,
                    change_list *changes) {
    span text = passage_span(edit->text);
    for (size_t done = 0, at = 0; (at = next_key(map, scan, text, done)) < text.size;)
        done = map->by_grapheme ? replace_graphemes(map, edit, done, at, changes)
                                : replace_longest(map, edit, at);
}
