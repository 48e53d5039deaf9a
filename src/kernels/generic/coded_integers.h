/* The matmul of bytes and a coded panel. Only the inputs are rounded, in groups that lie within the
 * weights' own. One row is multiplied as the codes are unpacked, and more share a block of bytes.
 */
#pragma once

#include "kernels/generic/code_blocks.h"
#include "kernels/generic/integer_panels.h"

/* A block, ready for tiles. */
typedef struct byte_block {
    group_factors groups[MOST_GROUPS];
    char unpacked[CODE_BLOCK * PANEL];
    const char *bytes; /* each weight plus 128, laid out as codes of 8 bits are */
    int group_shift;
    bool has_minimums;
    uint8_t table[16]; /* the bytes for a table of levels */
} byte_block;

KERNEL void read_integer_factors(const code_reader *from, group_factors *groups) {
    read_factors(from, true, groups);
}

INLINE size_t coded_input_bytes(panel_format format, size_t depth) {
    size_t padded = round_up(depth, CODE_UNIT);
    return padded + padded / panel_input_group(format) * sizeof(input_scale);
}

INLINE void quantize_for_codes(panel_format format, const preparation *work) {
    const preparation job = *work;
    const size_t vectors = panel_input_group(format) / LANES;
    char *prepared = job.prepared;
    for (size_t k = 0; k < round_up(job.depth, CODE_UNIT);) {
        vec values[CODE_UNIT / LANES];
        vec peaks = vec_splat(0);
        UNROLL for (size_t v = 0; v < vectors; v++, k += LANES) {
            size_t left = job.depth - min_size(k, job.depth);
            float gathered[LANES];
            for (size_t i = 0; job.order && i < min_size(left, LANES); i++)
                gathered[i] = job.row[job.order[k + i]];
            values[v] =
                left ? vec_load_some(job.order ? gathered : job.row + k, left, 0) : vec_splat(0);
            peaks = vec_max(
                job.short_sum ? short_totals(values[v], job.short_sum) : vec_abs(values[v]), peaks);
        }
        prepared = store_input_group(values, vectors, peaks, job.short_sum, prepared);
    }
}

INLINE words load_bytes(code_form form, const uint8_t *table, const char *unit, size_t vector,
                        size_t quad) {
    words codes = load_codes(form.bits, unit, vector, quad);
    if (form.levels == LEVELS_TABLE) return words_look_up(codes, table);
    if (form.bits == 8) return codes;
    return words_add(codes, words_splat((128 - code_middle(form)) * 0x01010101U));
}

/* Adds a group's sums to a row's. `minimums` may be NULL. */
INLINE vec merge_group(vec total, words sums, vec scales, const float *minimums, vec input_scales,
                       vec offsets) {
    vec sum = vec_multiply(vec_from_integers(sums), scales);
    if (minimums) sum = vec_fma(offsets, vec_load(minimums), sum);
    return vec_fma(sum, input_scales, total);
}

INLINE void merge_tile(tile_shape shape, const tile *t, const input_rows *headers,
                       const group_factors *group, bool has_minimums,
                       words sums[TILE_ROWS][PANEL_VECTORS]) {
    vec scales[PANEL_VECTORS];
    UNROLL for (size_t v = 0; v < shape.vectors; v++) {
        scales[v] = vec_load(group->scales + (t->vector + v) * LANES);
    }
    UNROLL for (size_t r = 0; r < shape.rows; r++) {
        const char *header = input_row(headers, r);
        vec scale = vec_from_bits(splat_word(header));
        vec offsets = vec_from_integers(splat_word(header + offsetof(input_scale, offset)));
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            float *output = tile_output(t, r, v);
            const float *minimums = has_minimums ? group->minimums + (t->vector + v) * LANES : NULL;
            vec_store(output, merge_group(vec_load(output), sums[r][v], scales[v], minimums, scale,
                                          offsets));
        }
    }
}

/* Its panel is a byte_block. */
INLINE void multiply_coded_tile(tile_shape shape, tile t) {
    const byte_block *block = (const byte_block *)t.panel;
    if (!t.resume) start_outputs(shape, &t);
    input_rows rows = tile_inputs(shape, &t);
    for (size_t k = 0; k < t.depth;) {
        const group_factors *group = &block->groups[k >> block->group_shift];
        const input_rows headers = rows;
        advance_inputs(shape, &rows, sizeof(input_scale));
        words sums[TILE_ROWS][PANEL_VECTORS];
        start_sums(shape, &headers, sums);
        t.panel = block->bytes + k / CODE_UNIT * CODE_UNIT * PANEL + k % CODE_UNIT * LANES;
        UNROLL for (size_t i = 0; i < panel_input_group(shape.format); i += UNIT_DEPTH) {
            dot_unit(shape, 8, CODE_UNIT * LANES, &t, &rows, sums);
            advance_inputs(shape, &rows, UNIT_DEPTH);
            t.panel += UNIT_DEPTH * LANES;
            k += UNIT_DEPTH;
        }
        if (block->has_minimums)
            merge_tile(shape, &t, &headers, group, true, sums);
        else
            merge_tile(shape, &t, &headers, group, false, sums);
    }
}

/* One row times a block, added to `totals`. `wanted` has a bit for each vector. */
INLINE void multiply_codes(panel_format format, code_form form, const code_reader *reader,
                           const byte_block *block, const char *input, unsigned wanted,
                           float *totals) {
    const size_t quads = panel_input_group(format) / 4;
    const code_reader from = *reader;
    vec sums_of[PANEL_VECTORS];
    UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) sums_of[v] = vec_load(totals + v * LANES);
    size_t k = 0;
    for (const char *unit = from.codes; unit < from.following; unit += from.sizes.unit) {
        const char *ahead = read_later(&from, unit, STREAM_AHEAD);
        UNROLL for (size_t first = 0; first < CODE_QUADS; first += quads, k += 4 * quads) {
            const group_factors *group = &block->groups[k >> from.group_shift];
            vec scale = vec_from_bits(splat_word(input));
            vec offsets = vec_from_integers(splat_word(input + offsetof(input_scale, offset)));
            const words start = first_sums(input);
            input += sizeof(input_scale);
            UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
                if (!(wanted >> v & 1)) continue;
                if (!first) prefetch_lines(ahead + v * form.bits * CODE_LINE, form.bits);
                words sums = start;
                UNROLL for (size_t quad = 0; quad < quads; quad += QUADS_AT_ONCE) {
                    words weights[QUADS_AT_ONCE];
                    UNROLL for (size_t i = 0; i < QUADS_AT_ONCE; i++) {
                        weights[i] = load_bytes(form, block->table, unit, v, first + quad + i);
                    }
                    sums = dot_row(format, sums, weights, input + 4 * quad);
                }
                sums_of[v] = merge_group(sums_of[v], sums, vec_load(group->scales + v * LANES),
                                         block->has_minimums ? group->minimums + v * LANES : NULL,
                                         scale, offsets);
            }
            input += 4 * quads;
        }
    }
    UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) vec_store(totals + v * LANES, sums_of[v]);
}

/* Meanwhile it prefetches `bytes` from `next`. */
INLINE void unpack_form(code_form form, const code_reader *reader, const char *next, size_t bytes,
                        byte_block *block) {
    const code_reader from = *reader;
    const size_t step = bytes / (CODE_BLOCK / CODE_UNIT * PANEL_VECTORS);
    uint8_t table[sizeof block->table];
    memcpy(table, block->table, sizeof table);
    char *to = block->unpacked;
    for (const char *unit = from.codes; unit < from.following; unit += from.sizes.unit) {
        for (size_t v = 0; v < PANEL_VECTORS; v++, next += step) {
            prefetch_lines(next, divide_up(form.bits + 1, 2));
            UNROLL for (size_t quad = 0; quad < CODE_QUADS; quad++, to += sizeof(words))
                words_store(to, load_bytes(form, table, unit, v, quad));
        }
    }
}

/* Makes the block ready for `part`, and shares the prefetching of the next one with that. */
KERNEL void unpack_codes(const code_reader *from, byte_block *block, product *part) {
    const char *next = read_later(from, from->following, 0);
    size_t share = from->sizes.bits == 8 ? 0 : from->block_bytes / (2 + part->rows / TILE_ROWS);
    UNROLL for (size_t i = 0; i < COUNT_OF(code_forms); i++) {
        if (code_forms[i].bits < 8 && has_form(from, code_forms[i]))
            unpack_form(code_forms[i], from, next, share, block);
    }
    block->bytes = from->sizes.bits == 8 ? from->codes : block->unpacked;
    part->next = next + share;
    part->next_bytes = from->block_bytes - share;
}

INLINE void multiply_coded_integers(panel_format format, const product *work) {
    alignas(CACHE_LINE) byte_block block;
    code_reader from = open_codes(work);
    block.group_shift = from.group_shift;
    block.has_minimums = needs_minimums(&from);
    for (size_t i = 0; i < sizeof block.table; i++)
        block.table[i] = (uint8_t)(from.scheme->table[i] + 128);
    alignas(CACHE_LINE) float totals[PANEL] = {0};
    product part = *work;
    part.panel = &block;
    while (next_block(&from, work->depth)) {
        read_integer_factors(&from, block.groups);
        part.input = (const char *)work->input + coded_input_bytes(format, from.k);
        if (work->rows == 1) {
            UNROLL for (size_t i = 0; i < COUNT_OF(code_forms); i++) {
                if (code_forms[i].levels != LEVELS_E4M3 && has_form(&from, code_forms[i]))
                    multiply_codes(format, code_forms[i], &from, &block, part.input,
                                   wanted_vectors(work), totals);
            }
            continue;
        }
        unpack_codes(&from, &block, &part);
        part.depth = from.depth;
        part.resume = from.k > 0;
        multiply_in_tiles(format, true, &part);
    }
    if (work->rows == 1) store_wanted(work, totals);
}
