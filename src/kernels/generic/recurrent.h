/* The layers with a running state: see OP_CONVOLVE and OP_ATTEND_LINEAR in graph/graph.h. */
#pragma once

#include "kernels/generic/math.h"

KERNEL void convolve(const convolution *given, float *output) {
    const convolution work = *given;
    FOR_EACH_VECTOR(i, work.channels) {
        size_t left = work.channels - i;
        if (work.next_input) {
            __builtin_prefetch(work.next_input + i);
            __builtin_prefetch(work.next_output + i, 1);
        }
        vec sum = work.bias ? vec_load_some(work.bias + i, left, 0) : vec_splat(0);
        for (size_t tap = 0; tap < work.taps; tap++)
            sum = vec_fma(vec_load_some(work.weights.data + tap * work.weights.stride + i, left, 0),
                          vec_load_some(work.inputs[tap] + i, left, 0), sum);
        vec_store_some(output + i, left, sum);
    }
}

enum { STRIP_VECTORS = STRIP / LANES };

/* What a strip's code is specialised for. */
typedef struct strip_shape {
    size_t vectors;
    size_t columns;
    bool delta_rule;
} strip_shape;

INLINE const float *token_row(operand rows, size_t token) {
    return rows.data + token * rows.stride;
}

/* Sᵀ key, for the first token. */
INLINE void recall(strip_shape shape, const state_strip *work, vec *recalled) {
    for (size_t k = 0; k < work->key_size; k++) {
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            vec held = vec_load_some(work->state + k * shape.columns + v * LANES,
                                     shape.columns - v * LANES, 0);
            recalled[v] = vec_fma(held, vec_splat(work->keys.data[k]), recalled[v]);
        }
    }
}

/* One sweep updates the strip, reads it with this token's query, and if it `looks_ahead`, with the
 * next token's key. The last sweep fetches the next strip instead. */
INLINE void update(strip_shape shape, const state_strip *work, size_t token, bool looks_ahead,
                   vec *recalled) {
    const float *query = token_row(work->queries, token), *key = token_row(work->keys, token);
    const float *next_key = token_row(work->keys, token + looks_ahead);
    vec decay = vec_exp(vec_splat(*token_row(work->steps, token) * work->log_decay));
    vec values[STRIP_VECTORS], changes[STRIP_VECTORS], sums[STRIP_VECTORS];
    UNROLL for (size_t v = 0; v < shape.vectors; v++) {
        changes[v] = values[v] =
            vec_load_some(token_row(work->values, token) + v * LANES, shape.columns - v * LANES, 0);
        if (shape.delta_rule)
            changes[v] = vec_subtract(values[v], vec_multiply(recalled[v], decay));
        changes[v] = vec_multiply(changes[v], vec_splat(*token_row(work->rates, token)));
        sums[v] = recalled[v] = vec_splat(0);
    }
    for (size_t k = 0; k < work->key_size; k++) {
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            size_t place = k * shape.columns + v * LANES, left = shape.columns - v * LANES;
            vec held = vec_multiply(vec_load_some(work->state + place, left, 0), decay);
            held = vec_fma(vec_splat(key[k]), changes[v], held);
            vec_store_some(work->state + place, left, held);
            sums[v] = vec_fma(held, vec_splat(query[k]), sums[v]);
            if (!looks_ahead)
                __builtin_prefetch(work->next + place * sizeof(float), 0, 2);
            else if (shape.delta_rule)
                recalled[v] = vec_fma(held, vec_splat(next_key[k]), recalled[v]);
        }
    }
    UNROLL for (size_t v = 0; v < shape.vectors; v++) {
        if (work->skip) sums[v] = vec_fma(vec_splat(*work->skip), values[v], sums[v]);
        vec_store_some(work->output + token * work->output_stride + v * LANES,
                       shape.columns - v * LANES, sums[v]);
    }
}

/* Rows lie too far apart for the hardware to see them coming. */
INLINE void prefetch_token(strip_shape shape, const state_strip *work, size_t token) {
    for (size_t k = 0; k < work->key_size; k += CACHE_LINE / sizeof(float)) {
        __builtin_prefetch(token_row(work->queries, token) + k);
        __builtin_prefetch(token_row(work->keys, token) + k);
    }
    UNROLL for (size_t v = 0; v < shape.vectors; v++) {
        __builtin_prefetch(token_row(work->values, token) + v * LANES);
        __builtin_prefetch(work->output + token * work->output_stride + v * LANES, 1);
    }
}

INLINE void scan_strip(strip_shape shape, state_strip work) {
    enum { AHEAD = 3 };
    vec recalled[STRIP_VECTORS];
    UNROLL for (size_t v = 0; v < STRIP_VECTORS; v++) recalled[v] = vec_splat(0);
    if (shape.delta_rule) recall(shape, &work, recalled);
    for (size_t token = 0; token + 1 < work.tokens; token++) {
        if (token + AHEAD < work.tokens) prefetch_token(shape, &work, token + AHEAD);
        update(shape, &work, token, true, recalled);
    }
    update(shape, &work, work.tokens - 1, false, recalled);
}

KERNEL void attend_linearly(const state_strip *work) {
    UNROLL for (int delta_rule = 0; delta_rule <= 1; delta_rule++) {
        if (work->delta_rule != delta_rule) continue;
        if (work->columns == STRIP)
            scan_strip(
                (strip_shape){.vectors = STRIP_VECTORS, .columns = STRIP, .delta_rule = delta_rule},
                *work);
        else
            scan_strip(
                (strip_shape){.vectors = 1, .columns = work->columns, .delta_rule = delta_rule},
                *work);
    }
}
