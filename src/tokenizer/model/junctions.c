#include "tokenizer/model/junctions.h"

#include "base/size.h"
#include "base/utf8.h"
#include "tokenizer/byte_level.h"
#include "tokenizer/model/model.h"

enum { FILTER_BITS = 20, ALWAYS = 1 }; /* the shape of two single bytes needs no filter */

/* A token's first and last character, or what it has of them. */
typedef struct token_edges {
    uint32_t head;
    uint32_t tail;
    uint8_t head_size; // 0 if it begins inside a character
    uint8_t tail_size;
    uint8_t last_byte;
    bool is_text; // false if it is unreachable, or stands for other text than it spells
} token_edges;

static size_t size_from_lead(char lead) {
    uint8_t byte = (uint8_t)lead; // branches, so that the next character need not wait for this one
    if (byte >> 4 == 0xE) return 3;
    return byte < 0xC0 ? 1 : byte < 0xE0 ? 2 : 4;
}

static uint32_t first_bytes(uint32_t bytes, size_t count) {
    return bytes & (uint32_t)(((uint64_t)1 << 8 * count) - 1);
}

static size_t filter_place(uint32_t tail, uint32_t head) {
    return (((uint64_t)tail << 32 | head) * 0x9E3779B97F4A7C15U) >> (64 - FILTER_BITS);
}

static token_edges edges_of(span text) {
    token_edges edges = {.is_text = true, .last_byte = (uint8_t)text.data[text.size - 1]};
    if (!utf8_is_continuation(text.data[0]))
        edges.head_size = (uint8_t)min_size(min_size(size_from_lead(text.data[0]), 4), text.size);
    size_t begin = text.size - 1;
    while (begin > 0 && utf8_is_continuation(text.data[begin])) begin--;
    size_t size = text.size - begin;
    bool sound = utf8_is_continuation(text.data[begin]) || size == size_from_lead(text.data[begin]);
    edges.tail_size = sound && size <= UTF8_MAX ? (uint8_t)size : 0;
    for (size_t i = 0; i < edges.head_size; i++)
        edges.head |= (uint32_t)(uint8_t)text.data[i] << 8 * i;
    for (size_t i = 0; i < edges.tail_size; i++)
        edges.tail |= (uint32_t)(uint8_t)text.data[begin + i] << 8 * i;
    return edges;
}

/* False if some merge takes a token that is not plain text. */
static bool record_merges(const model *words, junctions *joints, token_edges *edges, char *text) {
    const vocabulary *tokens = &words->tokens;
    for (size_t i = 0; i < tokens->entries.count; i++) {
        const vocabulary_entry *entry = &tokens->entries.items[i];
        span token = entry_text(tokens, entry);
        if (tokens->by_id.items[entry->id] != i + 1) return false;
        size_t size = model_unspell(words, token, text);
        bool stands_in =
            entry->id == words->unknown_id || (words->byte_fallback && fallback_byte(token) >= 0);
        if (size == NOT_FOUND || size == 0)
            edges[entry->id] = (token_edges){.is_text = !stands_in};
        else if (!stands_in)
            edges[entry->id] = edges_of((span){text, size});
    }
    for (size_t i = 0; i < words->merges.count; i++) {
        const token_edges *left = &edges[words->merges.items[i].left];
        const token_edges *right = &edges[words->merges.items[i].right];
        if (!left->is_text || !right->is_text) return false;
        if (!right->head_size) continue;
        size_t shape = left->tail_size ? (left->tail_size - 1U) * 4 + right->head_size - 1 : 0;
        joints->shapes[left->last_byte][(uint8_t)right->head] |= (uint16_t)(1 << shape);
        if (shape) set_bit(joints->filter, filter_place(left->tail, right->head));
    }
    return true;
}

/* Unknown text may fuse with more of it, or vanish and let its neighbours meet. */
static bool record_unknowns(const model *words, junctions *joints) {
    bool vanishes = words->unknown_id == NO_TOKEN;
    if (!vanishes && !words->fuse_unknown && !words->byte_fallback) return true;
    bool doubtful[256];
    for (size_t byte = 0; byte < 256; byte++) {
        bool falls_back = words->alphabet != ALPHABET_BYTES && words->fallback_ids[byte] >= 0;
        doubtful[byte] = words->byte_ids[0][byte] == NO_TOKEN && !falls_back;
        // The reference lets fallback bytes overtake an unknown symbol, however far.
        if (doubtful[byte] && words->byte_fallback) return false;
        if (doubtful[byte] && words->alphabet == ALPHABET_BYTES && utf8_is_continuation((char)byte))
            return false;
    }
    for (size_t left = 0; left < 256; left++)
        for (size_t right = 0; right < 256; right++)
            if (vanishes ? doubtful[left] || doubtful[right] : doubtful[left] && doubtful[right])
                joints->shapes[left][right] |= ALWAYS;
    return true;
}

lq_status junctions_build(const model *words, junctions *built, lq_error *error) {
    junctions_free(built);
    if (words->prefix.size || words->suffix.size) return LQ_OK;
    built->shapes = calloc(256, sizeof *built->shapes);
    built->filter = calloc((size_t)1 << FILTER_BITS >> 6, sizeof *built->filter);
    token_edges *edges = calloc(words->tokens.by_id.count + 1, sizeof *edges);
    char *text = malloc(MAX_TOKEN_SIZE);
    bool allocated = built->shapes && built->filter && edges && text;
    if (!allocated || !record_unknowns(words, built) || !record_merges(words, built, edges, text))
        junctions_free(built);
    free(edges);
    free(text);
    return allocated ? LQ_OK : fail_memory(error);
}

void junctions_free(junctions *joints) {
    free(joints->shapes);
    free(joints->filter);
    *joints = (junctions){0};
}

static inline bool may_join(const junctions *joints, const char *left, const char *right) {
    unsigned shapes = joints->shapes[(uint8_t)right[-1]][(uint8_t)right[0]];
    if (!shapes || shapes & ALWAYS) return shapes;
    uint32_t head = 0;
    memcpy(&head, right, sizeof head);
    for (shapes &= (unsigned)low_bits(4 * (size_t)(right - left)); shapes; shapes &= shapes - 1) {
        size_t tail_size = lowest_bit(shapes) / 4 + 1;
        uint32_t tail = 0;
        memcpy(&tail, right - tail_size, sizeof tail);
        size_t place = filter_place(first_bytes(tail, tail_size),
                                    first_bytes(head, lowest_bit(shapes) % 4 + 1));
        if (has_bit(joints->filter, place)) return true;
    }
    return false;
}

size_t junctions_cut(const junctions *joints, span word, uint32_t *cuts, size_t most) {
    size_t count = 0;
    for (size_t at = cuts[0]; count < most;) {
        size_t next = at + size_from_lead(word.data[at]);
        cuts[count + 1] = (uint32_t)next;
        if (next == word.size) return count + 1;
        count += !may_join(joints, word.data + at, word.data + next);
        at = next;
    }
    return count;
}

void junctions_complete(const junctions *joints, byte_pair *pair) {
    static const byte_set empty;
    bool fills_first = memcmp(&pair->first, &empty, sizeof empty) == 0;
    const byte_set *given = fills_first ? &pair->second : &pair->first;
    for (size_t byte = 0; byte < (fills_first ? 0xC0 : 0x80); byte++) {
        unsigned joined = 0;
        for (size_t other = 0; other < 0x80; other++)
            if (byte_set_has(given, (char)other))
                joined |= fills_first ? joints->shapes[byte][other] : joints->shapes[other][byte];
        if (!joined) byte_set_add(fills_first ? &pair->first : &pair->second, byte, byte);
    }
}
