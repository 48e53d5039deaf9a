/* The matmul of floats and a coded panel. It gives the bits of a PANEL_F32 of the decoded weights.
 * One row is multiplied as they are decoded, and more share a decoded part of the panel. */
#pragma once

#include "kernels/generic/code_blocks.h"

enum { DECODED_DEPTH = 128 }; /* so many floats of a panel fit the L1 cache */

KERNEL void multiply_f32(const product *work);

KERNEL void read_float_factors(const code_reader *from, group_factors *groups) {
    read_factors(from, false, groups);
}

INLINE vec decode_weights(code_form form, const float *table, words codes, int index,
                          const group_factors *group, size_t v) {
    vec level = form.levels == LEVELS_EVEN ? lifted_byte(codes, index)
                : form.levels == LEVELS_E4M3
                    ? e4m3_byte(codes, index)
                    : vec_look_up(words_shift_right(codes, 8 * index), table);
    return vec_fma(vec_subtract(level, vec_load(group->zeros + v * LANES)),
                   vec_load(group->scales + v * LANES), vec_load(group->minimums + v * LANES));
}

/* Some whole quads of a block. */
typedef struct decoding {
    const code_reader *from;
    const group_factors *groups;
    size_t first;
    size_t end;
    const float *input; /* a row of the block to multiply them by, or NULL */
    float *output;      /* its sums; or else the weights, as a PANEL_F32 */
    unsigned wanted;    /* a bit for each vector */
} decoding;

INLINE void decode_quads(code_form form, bool multiplies, decoding work) {
    const code_reader from = *work.from;
    vec sums[PANEL_VECTORS];
    UNROLL for (size_t v = 0; multiplies && v < PANEL_VECTORS; v++) {
        sums[v] = vec_load(work.output + v * LANES);
    }
    for (size_t k = work.first; k < work.end; k += 4) {
        const char *unit = from.codes + k / CODE_UNIT * from.sizes.unit;
        const group_factors *group = &work.groups[k >> from.group_shift];
        prefetch_lines(read_later(&from, from.codes + k * form.bits * PANEL / 8, STREAM_AHEAD),
                       divide_up(form.bits, 2));
        UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
            if (!(work.wanted >> v & 1)) continue;
            words codes = load_codes(form.bits, unit, v, k % CODE_UNIT / 4);
            UNROLL for (int i = 0; i < 4; i++) {
                vec weights = decode_weights(form, from.scheme->table, codes, i, group, v);
                if (multiplies)
                    sums[v] = vec_fma(vec_splat(work.input[k + i]), weights, sums[v]);
                else
                    vec_store(work.output + (k + i - work.first) * PANEL + v * LANES, weights);
            }
        }
    }
    UNROLL for (size_t v = 0; multiplies && v < PANEL_VECTORS; v++) {
        vec_store(work.output + v * LANES, sums[v]);
    }
}

KERNEL void decode(const decoding *work) {
    UNROLL for (size_t i = 0; i < COUNT_OF(code_forms); i++) {
        if (!has_form(work->from, code_forms[i])) continue;
        if (work->input)
            decode_quads(code_forms[i], true, *work);
        else
            decode_quads(code_forms[i], false, *work);
    }
}

KERNEL void multiply_coded_floats(const product *work) {
    alignas(CACHE_LINE) group_factors groups[MOST_GROUPS];
    alignas(CACHE_LINE) float decoded[DECODED_DEPTH * PANEL];
    code_reader from = open_codes(work);
    if (work->rows == 1 && work->depth % 4 == 0) {
        memset(decoded, 0, PANEL * sizeof *decoded);
        while (next_block(&from, work->depth)) {
            read_float_factors(&from, groups);
            decode(&(decoding){&from, groups, 0, from.depth, (const float *)work->input + from.k,
                               decoded, wanted_vectors(work)});
        }
        store_wanted(work, decoded);
        return;
    }
    product part = *work;
    part.panel = decoded;
    while (next_block(&from, work->depth)) {
        read_float_factors(&from, groups);
        for (size_t k = 0; k < from.depth; k += DECODED_DEPTH) {
            part.depth = min_size(DECODED_DEPTH, from.depth - k);
            decode(
                &(decoding){&from, groups, k, k + part.depth, NULL, decoded, wanted_vectors(work)});
            part.input = (const float *)work->input + from.k + k;
            part.resume = from.k + k > 0;
            part.next_bytes = from.block_bytes / (CODE_BLOCK / DECODED_DEPTH);
            part.next = read_later(&from, from.header, (k / DECODED_DEPTH + 1) * part.next_bytes);
            multiply_f32(&part);
        }
    }
}
