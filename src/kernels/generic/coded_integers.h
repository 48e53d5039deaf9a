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
    const char *bytes; /* as read_factors has them, laid out as codes of 8 bits are */
    int group_shift;
    bool is_small;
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
    return form.levels == LEVELS_TABLE ? words_look_up(codes, table) : codes;
}

/* What a group's sums start from, so that they come to those of unsigned bytes. */
INLINE words first_code_sums(const char *header) {
    input_scale group;
    memcpy(&group, header, sizeof group);
    return words_splat(BIASED_DOT ? 0 : (uint32_t)-group.offset);
}

/* Bytes below 64 are a quarter of what short sums allow for, so a whole group's fit in one. */
INLINE bool has_small_bytes(code_form form) {
    return QUADS_AT_ONCE > 1 && form.levels == LEVELS_EVEN && form.bits <= 6;
}

/* A group's sums take a quad at a time, and are then finished. */
#ifdef HAS_SHORT_SUMS
INLINE words add_small_quad(words sums, size_t quad, words bytes, const char *input) {
    words inputs = splat_word(input + 4 * quad);
    return quad ? words_add_short_dot(sums, bytes, inputs)
                : settled(words_short_dot(bytes, inputs));
}

INLINE words finish_small_sums(words sums) {
    return words_widen_shorts(sums, false);
}
#else
INLINE words add_small_quad(words sums, size_t quad, words bytes, const char *input) {
    return words_dot(sums, bytes, splat_word(input + 4 * quad));
}

INLINE words finish_small_sums(words sums) {
    return sums;
}
#endif

/* Adds a group's sums to a row's `total`, for the vector of columns that begins at `first`. */
INLINE vec merge_group(vec total, words sums, const group_factors *group, size_t first,
                       const char *header) {
    vec offsets = vec_from_integers(splat_word(header + offsetof(input_scale, offset)));
    vec sum = vec_multiply(vec_from_integers(sums), vec_load(group->scales + first));
    sum = vec_fma(offsets, vec_load(group->minimums + first), sum);
    return vec_fma(sum, vec_from_bits(splat_word(header)), total);
}

INLINE void sum_small_group(tile_shape shape, tile *t, const input_rows *rows,
                            words sums[TILE_ROWS][PANEL_VECTORS]) {
    const char *first = t->panel + t->vector * CODE_QUADS * sizeof(words);
    __asm__("" : "+r"(first)); // or GCC keeps each quad's offset on the stack
    UNROLL for (size_t quad = 0; quad < panel_input_group(shape.format) / 4; quad++) {
        if (quad % UNIT_QUADS == 0) prefetch_rounds(shape, UNIT_QUADS, t);
        words bytes[PANEL_VECTORS];
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            bytes[v] = words_load(first + (v * CODE_QUADS + quad) * sizeof(words));
        }
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            UNROLL for (size_t v = 0; v < shape.vectors; v++) sums[r][v] =
                add_small_quad(sums[r][v], quad, bytes[v], input_row(rows, r));
        }
    }
}

INLINE void multiply_byte_block(tile_shape shape, bool is_small, tile t) {
    const byte_block *block = (const byte_block *)t.panel;
    const size_t depth = panel_input_group(shape.format);
    input_rows rows = tile_inputs(shape, &t);
    advance_inputs(shape, &rows, sizeof(input_scale));
    for (size_t k = 0; k < t.depth; k += depth) {
        words sums[TILE_ROWS][PANEL_VECTORS];
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            UNROLL for (size_t v = 0; v < shape.vectors; v++) sums[r][v] =
                first_code_sums(input_row(&rows, r) - sizeof(input_scale));
        }
        t.panel = block->bytes + k / CODE_UNIT * CODE_UNIT * PANEL + k % CODE_UNIT * LANES;
        if (is_small) sum_small_group(shape, &t, &rows, sums);
        UNROLL for (size_t i = 0; i < depth; i += UNIT_DEPTH, t.panel += UNIT_DEPTH * LANES) {
            if (!is_small) dot_unit(shape, 8, CODE_UNIT * LANES, &t, &rows, sums);
            advance_inputs(shape, &rows, UNIT_DEPTH);
        }
        const group_factors *group = &block->groups[k >> block->group_shift];
        float *output = tile_output(&t, 0, 0);
        UNROLL for (size_t r = 0; r < shape.rows; r++, output += t.output_stride) {
            const char *header = input_row(&rows, r) - depth - sizeof(input_scale);
            UNROLL for (size_t v = 0; v < shape.vectors; v++) {
                words sum = is_small ? finish_small_sums(sums[r][v]) : sums[r][v];
                vec_store(output + v * LANES, merge_group(vec_load(output + v * LANES), sum, group,
                                                          (t.vector + v) * LANES, header));
            }
        }
        advance_inputs(shape, &rows, sizeof(input_scale));
    }
}

/* Its panel is a byte_block. */
INLINE void multiply_coded_tile(tile_shape shape, tile t) {
    if (!t.resume) start_outputs(shape, &t);
    if (QUADS_AT_ONCE > 1 && ((const byte_block *)t.panel)->is_small)
        multiply_byte_block(shape, true, t);
    else
        multiply_byte_block(shape, false, t);
}

/* One row's sums for a group, which begins at the quad `first` of a unit. */
INLINE words sum_codes(panel_format format, code_form form, const uint8_t *table, const char *unit,
                       size_t vector, size_t first, const char *header) {
    const size_t step = has_small_bytes(form) ? 1 : QUADS_AT_ONCE;
    const char *input = header + sizeof(input_scale);
    words sums = first_code_sums(header);
    UNROLL for (size_t quad = 0; quad < panel_input_group(format) / 4; quad += step) {
        words bytes[QUADS_AT_ONCE];
        UNROLL for (size_t i = 0; i < step; i++) {
            bytes[i] = load_bytes(form, table, unit, vector, first + quad + i);
        }
        sums = has_small_bytes(form) ? add_small_quad(sums, quad, bytes[0], input)
                                     : dot_row(format, sums, bytes, input + 4 * quad);
    }
    return has_small_bytes(form) ? finish_small_sums(sums) : sums;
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
            UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
                if (!(wanted >> v & 1)) continue;
                if (!first) prefetch_lines(ahead + v * form.bits * CODE_LINE, form.bits);
                words sums = sum_codes(format, form, block->table, unit, v, first, input);
                sums_of[v] = merge_group(sums_of[v], sums, group, v * LANES, input);
            }
            input += sizeof(input_scale) + 4 * quads;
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
    block.is_small = has_small_bytes((code_form){from.sizes.bits, from.scheme->levels});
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
