/* Stores a block of a bf16 panel in three quarters of its bytes, and loses nothing: see panel.h.
 * Each half of a word keeps its sign, and 11 bits of its size counted from the block's floor. That
 * leaves it four spare bits, and three vectors' spare bits hold a fourth vector. */
#pragma once

#include "kernels/generic/math.h"

enum { PLAIN_UNIT = 4 * sizeof(words), COMPACT_UNIT = 3 * sizeof(words), SIZE_RANGE = 0x7FF };

INLINE words in_halves(words a, uint16_t mask) {
    return words_and(a, words_splat(mask * 0x10001U));
}

INLINE words restore_vector(const char *unit, size_t vector, words floor) {
    if (vector < 3)
        return words_add(in_halves(words_load(unit + vector * sizeof(words)), 0x87FF), floor);
    words third = words_load(unit + 2 * sizeof(words));
    words low = words_or(in_halves(words_shift_right(words_load(unit), 11), 0x000F),
                         in_halves(words_shift_right(words_load(unit + sizeof(words)), 7), 0x00F0));
    words high = words_or(in_halves(words_shift_right(third, 3), 0x0700),
                          in_halves(words_shift_left(third, 1), 0x8000));
    return words_add(words_or(low, high), floor);
}

INLINE void restore_unit(const char *unit, words floor, char *plain) {
    UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++)
        words_store(plain + v * sizeof(words), restore_vector(unit, v, floor));
}

INLINE void compact_unit(const char *plain, uint32_t floor, char *unit) {
    words kept[4];
    UNROLL for (size_t i = 0; i < 4; i++) {
        words halves = words_load(plain + i * sizeof(words));
        // A set sign keeps one half from borrowing from the other.
        words sizes = words_add(words_or(halves, words_splat(0x80008000)), words_splat(-floor));
        kept[i] = words_or(in_halves(halves, 0x8000), in_halves(sizes, SIZE_RANGE));
    }
    const words spare[] = {words_shift_left(in_halves(kept[3], 0x000F), 11),
                           words_shift_left(in_halves(kept[3], 0x00F0), 7),
                           words_or(words_shift_left(in_halves(kept[3], 0x0700), 3),
                                    words_shift_right(in_halves(kept[3], 0x8000), 1))};
    UNROLL for (size_t i = 0; i < 3; i++)
        words_store(unit + i * sizeof(words), words_or(kept[i], spare[i]));
}

/* In both halves of the word. */
INLINE uint32_t choose_floor(const char *plain, size_t units) {
    vec peaks[4] = {0};
    for (size_t unit = 0; unit < units; unit++) {
        UNROLL for (size_t i = 0; i < 4; i++) {
            words sizes =
                in_halves(words_load(plain + unit * PLAIN_UNIT + i * sizeof(words)), 0x7FFF);
            vec both = vec_max(vec_from_bits(words_shift_left(sizes, 16)), vec_from_bits(sizes));
            peaks[i] = vec_max(both, peaks[i]);
        }
    }
    uint32_t peak = float_bits(vec_largest(
                        vec_max(vec_max(peaks[0], peaks[1]), vec_max(peaks[2], peaks[3])))) >>
                    16;
    return (peak > SIZE_RANGE ? peak - SIZE_RANGE : 0) * 0x10001U;
}

/* Lists the halves of one unit that compacting would change. False if there are too many. */
KERNEL bool add_patches(const char *plain, const char *restored, size_t unit,
                        compact_header *header) {
    for (size_t at = 0; at < PLAIN_UNIT; at += sizeof(uint16_t)) {
        if (memcmp(plain + at, restored + at, sizeof(uint16_t)) == 0) continue;
        if (header->patch_count == COUNT_OF(header->patches)) return false;
        compact_patch *patch = &header->patches[header->patch_count++];
        patch->offset = (uint16_t)(unit * PLAIN_UNIT + at);
        memcpy(&patch->half, plain + at, sizeof patch->half);
    }
    return true;
}

KERNEL bool compact_block(const void *block, size_t depth, compact_header *header) {
    const char *plain = block;
    char *stored = (char *)(header + 1);
    size_t units = divide_up(depth, 2);
    *header = (compact_header){.floor = choose_floor(plain, units)};
    for (size_t unit = 0; unit < units; unit++, plain += PLAIN_UNIT, stored += COMPACT_UNIT) {
        char restored[PLAIN_UNIT];
        compact_unit(plain, header->floor, stored);
        restore_unit(stored, words_splat(header->floor), restored);
        if (memcmp(plain, restored, PLAIN_UNIT) != 0 && !add_patches(plain, restored, unit, header))
            return false;
    }
    return true;
}

/* Goes through a compact panel's units, each of which holds a pair of k. Most lie in runs that
 * restore_vector can read as they are. */
typedef struct compact_reader {
    const char *unit;
    const compact_header *header;
    size_t patch;
} compact_reader;

/* How many such units there are from k on, in its block. If none, read_unusual reads the next. */
INLINE size_t begin_run(compact_reader *from, size_t k) {
    size_t unit = k % COMPACT_DEPTH / 2;
    if (unit == 0) {
        from->header = (const compact_header *)from->unit;
        from->unit += sizeof(compact_header);
        from->patch = 0;
    }
    const compact_header *header = from->header;
    if (header->spill_offset) return 0;
    if (from->patch == header->patch_count) return COMPACT_DEPTH / 2 - unit;
    return header->patches[from->patch].offset / PLAIN_UNIT - unit;
}

/* A unit that is patched or has spilled. */
INLINE void read_unusual(compact_reader *from, size_t k, char *plain) {
    size_t unit = k % COMPACT_DEPTH / 2;
    const compact_header *header = from->header;
    if (header->spill_offset) {
        const char *last = (const char *)header + header->spill_offset + unit * sizeof(words);
        UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
            const char *stored = v < 3 ? from->unit + v * sizeof(words) : last;
            words_store(plain + v * sizeof(words), words_load(stored));
        }
    } else {
        restore_unit(from->unit, words_splat(header->floor), plain);
    }
    for (; from->patch < header->patch_count; from->patch++) {
        compact_patch patch = header->patches[from->patch];
        if (patch.offset / PLAIN_UNIT > unit) break;
        memcpy(plain + patch.offset % PLAIN_UNIT, &patch.half, sizeof patch.half);
    }
    from->unit += COMPACT_UNIT;
}

INLINE void store_expanded(bool widened, words pairs, char *place) {
    words_store(place, widened ? vec_bits(vec_from_bf16(pairs, 0)) : pairs);
    if (widened) words_store(place + PLAIN_UNIT, vec_bits(vec_from_bf16(pairs, 1)));
}

/* Expands a compact panel to plain bf16, or widens it to a PANEL_F32. */
INLINE void expand_compact(bool widened, const void *panel, size_t depth, char *expanded) {
    const size_t step = widened ? 2 * PLAIN_UNIT : PLAIN_UNIT;
    compact_reader from = {.unit = panel};
    for (size_t k = 0; k < depth;) {
        size_t run = begin_run(&from, k), end = min_size(depth, k + 2 * run);
        const words floor = words_splat(from.header->floor);
        for (; k < end; k += 2, from.unit += COMPACT_UNIT, expanded += step) {
            UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
                store_expanded(widened, restore_vector(from.unit, v, floor),
                               expanded + v * sizeof(words));
            }
        }
        if (run) continue;
        char plain[PLAIN_UNIT];
        read_unusual(&from, k, plain);
        UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
            store_expanded(widened, words_load(plain + v * sizeof(words)),
                           expanded + v * sizeof(words));
        }
        k += 2;
        expanded += step;
    }
}

KERNEL void widen_panel(const void *panel, size_t depth, void *expanded) {
    expand_compact(true, panel, depth, expanded);
}
