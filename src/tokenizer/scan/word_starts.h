/* The split patterns as arithmetic on masks, for 64 bytes of ASCII that begin at a word's start.
 * Shifting a mask left by one asks about the byte before. */
#pragma once

#include "tokenizer/scan/scan.h"

typedef struct ascii_masks {
    uint64_t upper;
    uint64_t lower;
    uint64_t digit;
    uint64_t blank; /* U+0020 */
    uint64_t space; /* any white space */
    uint64_t newline;
    uint64_t apostrophe;
    uint64_t slash;
} ascii_masks;

static inline uint64_t run_starts(uint64_t runs) {
    return runs & ~(runs << 1);
}

/* The part of each run from a seed onward. The addition's carry runs along it. */
static inline uint64_t runs_from(uint64_t seeds, uint64_t runs) {
    return (((seeds + runs) ^ runs) & runs) | seeds;
}

static inline uint64_t number_starts(uint64_t digit, size_t group) {
    if (group == 1) return digit;
    uint64_t starts = run_starts(digit);
    for (uint64_t next = group ? starts : 0; next; starts |= next)
        next = next << 3 & digit & digit << 1 & digit << 2;
    return starts;
}

/* White space is cut after its last newline, and before a last character that is not one. */
static inline uint64_t space_starts(uint64_t space, uint64_t newline) {
    uint64_t plain = space & ~newline;
    uint64_t indents = plain & newline << 1;
    for (uint64_t blank_lines = (indents + plain) & newline; blank_lines;
         blank_lines &= blank_lines - 1)
        indents ^= (uint64_t)1 << highest_bit(indents & low_bits(lowest_bit(blank_lines)));
    return run_starts(space) | indents | (plain & ~(space >> 1));
}

/* Makes one word of each contraction, or under o200k's rules the end of the word before. */
static inline uint64_t join_contractions(span text, uint64_t starts, uint64_t apostrophes,
                                         word_family family) {
    while (apostrophes) {
        size_t at = lowest_bit(apostrophes);
        size_t size = contraction_size(text, at, family == WORDS_CL100K || family == WORDS_O200K);
        apostrophes &= apostrophes - 1;
        if (!size) continue;
        uint64_t after = (uint64_t)1 << at << size;
        starts &= ~(low_bits(size) << at) | (uint64_t)(family != WORDS_O200K) << at;
        starts |= after;
        if (family == WORDS_O200K) apostrophes &= ~after; // a word takes only one
    }
    return starts;
}

static inline uint64_t word_starts(span text, const ascii_masks *is, const word_rules *rules,
                                   word_family family) {
    uint64_t letter = is->upper | is->lower;
    uint64_t symbol = ~(letter | is->digit | is->space);
    if (family == WORDS_CLIP) {
        uint64_t starts =
            run_starts(letter) | is->digit | run_starts(symbol) | run_starts(is->space);
        return join_contractions(text, starts, starts & is->apostrophe, family);
    }
    if (family == WORDS_GPT2) {
        uint64_t solid = run_starts(letter) | run_starts(is->digit) | run_starts(symbol);
        uint64_t starts = (solid & ~(is->blank << 1)) | space_starts(is->space, 0);
        return join_contractions(text, starts, starts & is->apostrophe, family);
    }

    uint64_t trailing = is->newline | (family == WORDS_O200K ? is->slash : 0);
    uint64_t absorbed = runs_from(symbol << 1 & is->newline, trailing);
    uint64_t symbol_starts = run_starts(symbol & ~absorbed) & ~(is->blank << 1);
    uint64_t leads_letters = symbol_starts | (is->space & ~is->newline);
    uint64_t starts = symbol_starts | (run_starts(letter) & ~(leads_letters << 1)) |
                      number_starts(is->digit, rules->digits) |
                      space_starts(is->space & ~absorbed, is->newline & ~absorbed);
    if (family == WORDS_CL100K)
        return join_contractions(text, starts, starts & is->apostrophe, family);

    starts |= is->upper & is->lower << 1;
    uint64_t suffixes = rules->contractions ? is->apostrophe & letter << 1 : 0;
    return join_contractions(text, starts, suffixes, family);
}
