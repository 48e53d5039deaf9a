/* The scanner, written once. The file that includes this names it SCANNER and defines:
 *
 *   block                            64 bytes
 *   load(text)                       the block there
 *   equal(block, byte)               a mask of the bytes that equal this one,
 *   within(block, first, last)       that lie in this range,
 *   in_set(block, set)               or that are in this set
 *   list_block(bits, base, places)   writes base plus the place of each set bit */
#pragma once

#include "tokenizer/characters.h"
#include "tokenizer/scan/scan.h"
#include "tokenizer/scan/word_starts.h"

static inline uint64_t not_ascii(block bytes) {
    return within(bytes, 0x80, 0xFF);
}

static bool is_utf8(span text) {
    uint64_t owed = 0; // continuation bytes that the last block announced
    for (size_t at = 0; at < text.size; at += SCAN_BLOCK) {
        block bytes = load(text.data + at);
        if (!(not_ascii(bytes) | owed)) continue;
        uint64_t inside = low_bits(text.size - at);
        uint64_t two = within(bytes, 0xC0, 0xFF) & inside;
        uint64_t three = within(bytes, 0xE0, 0xFF) & inside;
        uint64_t four = within(bytes, 0xF0, 0xFF) & inside;
        uint64_t continuations = within(bytes, 0x80, 0xBF) & inside;
        if ((owed | two << 1 | three << 2 | four << 3) != continuations) return false;
        owed = two >> 63 | three >> 62 | four >> 61;

        block next = load(text.data + at + 1);
        uint64_t below_90 = within(next, 0, 0x8F);
        uint64_t below_a0 = within(next, 0, 0x9F);
        uint64_t overlong = within(bytes, 0xC0, 0xC1) | (equal(bytes, 0xE0) & below_a0) |
                            (equal(bytes, 0xF0) & below_90);
        uint64_t surrogate = equal(bytes, 0xED) & ~below_a0;
        uint64_t too_high = within(bytes, 0xF5, 0xFF) | (equal(bytes, 0xF4) & ~below_90);
        if ((overlong | surrogate | too_high) & inside) return false;
    }
    return !owed;
}

static inline size_t place_within(span text, size_t at, uint64_t found) {
    return at + lowest_bit(found) < text.size ? at + lowest_bit(found) : text.size;
}

static size_t find(span text, size_t at, const byte_set *set) {
    for (; at < text.size; at += SCAN_BLOCK) {
        uint64_t found = in_set(load(text.data + at), set);
        if (found) return place_within(text, at, found);
    }
    return text.size;
}

static inline uint64_t pairs_at(const char *text, const byte_pair *pair) {
    return in_set(load(text), &pair->first) & in_set(load(text + 1), &pair->second);
}

static size_t find_pair(span text, size_t at, const byte_pair *pair) {
    for (; at < text.size; at += SCAN_BLOCK) {
        uint64_t found = pairs_at(text.data + at, pair);
        if (found) return place_within(text, at, found);
    }
    return text.size;
}

static void mark_class(span text, const character_class *class, uint64_t *members) {
    uint64_t spilt = 0; // the end of a character that began in the last block
    for (size_t at = 0; at < text.size; at += SCAN_BLOCK) {
        block bytes = load(text.data + at);
        uint64_t inside = low_bits(text.size - at);
        uint64_t found = in_set(bytes, &class->ascii) | spilt;
        uint64_t leads = class->flags | class->code ? within(bytes, 0xC0, 0xFF) & inside : 0;
        for (spilt = 0; leads; leads &= leads - 1) {
            size_t place = lowest_bit(leads);
            character next = character_at(text.data + at + place);
            bool is_member = (flags_of(next.code) & class->flags) | (next.code == class->code);
            uint64_t its_bytes = ((uint64_t)is_member << next.size) - is_member;
            found |= its_bytes << place;
            spilt = its_bytes >> 1 >> (63 - place);
        }
        members[at / SCAN_BLOCK] = found & inside;
    }
}

static void cut_pairs(span text, const byte_pair *pair, uint64_t *cuts) {
    uint64_t carried = 0;
    for (size_t at = 0; at < text.size; at += SCAN_BLOCK) {
        block bytes = load(text.data + at);
        uint64_t first = in_set(bytes, &pair->first);
        uint64_t inside = low_bits(text.size - at);
        cuts[at / SCAN_BLOCK] |= (first << 1 | carried) & in_set(bytes, &pair->second) & inside;
        carried = first >> 63;
    }
}

/* Looks at 64 bytes from a word's start, and returns the start of the last word that they settle.
 * No pattern looks behind, so a window needs nothing from the one before. */
static inline size_t cut_window(span text, size_t at, const word_rules *rules, word_family family,
                                uint64_t *cuts) {
    block bytes = load(text.data + at);
    uint64_t inside = low_bits(text.size - at);
    uint64_t unknown = not_ascii(bytes) | ~inside;
    if (family == WORDS_CLIP) unknown |= equal(bytes, '<'); // it may begin a marker
    uint64_t known = ~unknown & (unknown - 1);
    ascii_masks masks = {
        .upper = within(bytes, 'A', 'Z'),
        .lower = within(bytes, 'a', 'z'),
        .digit = within(bytes, '0', '9'),
        .blank = equal(bytes, ' '),
        .space = equal(bytes, ' ') | within(bytes, '\t', '\r'),
        .newline = equal(bytes, '\n') | equal(bytes, '\r'),
        .apostrophe = equal(bytes, '\'') & known,
        .slash = equal(bytes, '/'),
    };
    // How white space is cut depends on what follows it.
    uint64_t solid = known & ~masks.space;
    if (!solid) return at;
    size_t settled = highest_bit(solid) + 1;
    uint64_t starts = word_starts(span_after(text, at), &masks, rules, family) & low_bits(settled);
    cuts[at / 64] |= starts << at % 64;
    cuts[at / 64 + 1] |= starts >> 1 >> (63 - at % 64);
    return at + settled == text.size ? text.size : at + highest_bit(starts | 1);
}

static inline __attribute__((always_inline)) void
cut_family(span text, size_t at, const word_rules *rules, word_family family, uint64_t *cuts) {
    while (at < text.size) {
        uint32_t head = 0;
        memcpy(&head, text.data + at, sizeof head);
        size_t next = head & 0x80808080U ? at : cut_window(text, at, rules, family, cuts);
        at = next > at ? next : word_end(text, at, rules);
        set_bit(cuts, at);
    }
}

static void cut_words(span text, size_t at, const word_rules *rules, uint64_t *cuts) {
    switch (rules->family) {
    case WORDS_GPT2: cut_family(text, at, rules, WORDS_GPT2, cuts); break;
    case WORDS_CL100K: cut_family(text, at, rules, WORDS_CL100K, cuts); break;
    case WORDS_O200K: cut_family(text, at, rules, WORDS_O200K, cuts); break;
    case WORDS_CLIP: cut_family(text, at, rules, WORDS_CLIP, cuts); break;
    }
}

static size_t list_bits(const uint64_t *bits, size_t blocks, uint32_t base, uint32_t *places) {
    size_t count = 0;
    for (size_t i = 0; i < blocks; i++, base += SCAN_BLOCK) {
        list_block(bits[i], base, places + count);
        count += (size_t)__builtin_popcountll(bits[i]);
    }
    return count;
}

const scanner SCANNER = {is_utf8, find, find_pair, mark_class, cut_pairs, cut_words, list_bits};
