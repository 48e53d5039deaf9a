/* Kernels that work along a row. A row's last, partial vector runs the same code as the others. */
#pragma once

#include "kernels/generic/math.h"

INLINE vec load_operand(operand rows, size_t row, size_t column, size_t left) {
    return vec_load_some(rows.data + row * rows.stride + column, left, 0);
}

INLINE void combine_with(activation activate, combination work) {
    for (size_t row = 0; row < work.rows; row++) {
        FOR_EACH_VECTOR(i, work.columns) {
            size_t left = work.columns - i;
            vec x = load_operand(work.input, row, i, left);
            if (work.bias) x = vec_add(x, vec_load_some(work.bias + i, left, 0));
            x = vec_activate(activate, x);
            if (work.factor.data) x = vec_multiply(x, load_operand(work.factor, row, i, left));
            if (work.addend.data) x = vec_add(x, load_operand(work.addend, row, i, left));
            vec_store_some(work.output + row * work.output_stride + i, left, x);
        }
    }
}

KERNEL void combine(const combination *work) {
    UNROLL for (int kind = 0; kind < ACTIVATIONS; kind++) {
        if (work->activate == (activation)kind) combine_with((activation)kind, *work);
    }
}

KERNEL void scale_row(const float *input, size_t count, float factor, float *output) {
    FOR_EACH_VECTOR(i, count) {
        vec_store_some(output + i, count - i,
                       vec_multiply(vec_load_some(input + i, count - i, 0), vec_splat(factor)));
    }
}

KERNEL void clamp_row(const float *input, size_t count, float lowest, float highest,
                      float *output) {
    FOR_EACH_VECTOR(i, count) {
        vec_store_some(output + i, count - i,
                       vec_clamp(vec_load_some(input + i, count - i, 0), lowest, highest));
    }
}

KERNEL void affine_row(const float *input, size_t count, float scale, float offset, float *output) {
    FOR_EACH_VECTOR(i, count) {
        vec x = vec_multiply(vec_load_some(input + i, count - i, 0), vec_splat(scale));
        vec_store_some(output + i, count - i, vec_add(x, vec_splat(offset)));
    }
}

KERNEL void weighted_sum(const float *parts, const float *weights, size_t count, size_t width,
                         float *output) {
    FOR_EACH_VECTOR(i, width) {
        size_t left = width - i;
        vec sum = vec_multiply(vec_load_some(parts + i, left, 0), vec_splat(weights[0]));
        for (size_t k = 1; k < count; k++)
            sum = vec_add(sum, vec_multiply(vec_load_some(parts + k * width + i, left, 0),
                                            vec_splat(weights[k])));
        vec_store_some(output + i, left, sum);
    }
}

KERNEL float dot(const float *a, const float *b, size_t count) {
    vec sum = vec_splat(0);
    FOR_EACH_VECTOR(i, count) {
        sum = vec_fma(vec_load_some(a + i, count - i, 0), vec_load_some(b + i, count - i, 0), sum);
    }
    return vec_sum(sum);
}

KERNEL void normalize(const normalization *norm, const float *input, float *output) {
    size_t width = norm->width;
    float mean = 0;
    if (norm->centered) {
        vec sum = vec_splat(0);
        FOR_EACH_VECTOR(i, width) sum = vec_add(sum, vec_load_some(input + i, width - i, 0));
        mean = vec_sum(sum) / (float)width;
    }
    vec squares = vec_splat(0);
    FOR_EACH_VECTOR(i, width) {
        vec x = vec_subtract(vec_load_some(input + i, width - i, mean), vec_splat(mean));
        squares = vec_fma(x, x, squares);
    }
    vec scale = vec_splat(1 / sqrtf(vec_sum(squares) / (float)width + norm->epsilon));
    FOR_EACH_VECTOR(i, width) {
        vec x = vec_subtract(vec_load_some(input + i, width - i, 0), vec_splat(mean));
        x = vec_multiply(vec_multiply(x, scale), vec_load_some(norm->gain + i, width - i, 0));
        if (norm->bias) x = vec_add(x, vec_load_some(norm->bias + i, width - i, 0));
        vec_store_some(output + i, width - i, x);
    }
}

KERNEL void rotate(const rotation *turn, const float *input, float *output) {
    size_t pairs = turn->pairs;
    if (turn->interleaved) {
        for (size_t i = 0; i < pairs; i++) {
            float x = input[2 * i];
            float y = input[2 * i + 1];
            output[2 * i] = x * turn->cosines[i] - y * turn->sines[i];
            output[2 * i + 1] = y * turn->cosines[i] + x * turn->sines[i];
        }
        return;
    }
    FOR_EACH_VECTOR(i, pairs) {
        size_t left = pairs - i;
        vec x = vec_load_some(input + i, left, 0);
        vec y = vec_load_some(input + pairs + i, left, 0);
        vec cosine = vec_load_some(turn->cosines + i, left, 0);
        vec sine = vec_load_some(turn->sines + i, left, 0);
        vec_store_some(output + i, left,
                       vec_subtract(vec_multiply(x, cosine), vec_multiply(y, sine)));
        vec_store_some(output + pairs + i, left,
                       vec_add(vec_multiply(y, cosine), vec_multiply(x, sine)));
    }
}

KERNEL float maximum(const float *values, size_t count) {
    vec best = vec_splat(-INFINITY);
    FOR_EACH_VECTOR(i, count) best = vec_max(vec_load_some(values + i, count - i, -INFINITY), best);
    return vec_largest(best);
}

KERNEL size_t find_at_least(const float *values, size_t count, float bound) {
    size_t i = 0;
    while (i + LANES <= count && !vec_any_at_least(vec_load(values + i), vec_splat(bound)))
        i += LANES;
    while (i < count && !(values[i] >= bound)) i++;
    return i;
}

KERNEL float exponentiate(const float *values, size_t count, float shift, float scale,
                          float *terms) {
    vec sum = vec_splat(0);
    FOR_EACH_VECTOR(i, count) {
        vec x = vec_subtract(vec_load_some(values + i, count - i, -INFINITY), vec_splat(shift));
        vec term = vec_exp(vec_multiply(x, vec_splat(scale)));
        if (terms) vec_store_some(terms + i, count - i, term);
        sum = vec_add(sum, term);
    }
    return vec_sum(sum);
}

KERNEL void lstm_cell(const float *gates, size_t width, float *cell, float *hidden) {
    FOR_EACH_VECTOR(i, width) {
        size_t left = width - i;
        vec input = vec_load_some(gates + i, left, 0);
        vec forget = vec_load_some(gates + width + i, left, 0);
        vec candidate = vec_load_some(gates + 2 * width + i, left, 0);
        vec output = vec_load_some(gates + 3 * width + i, left, 0);
        vec kept = vec_gate(vec_load_some(cell + i, left, 0), forget);
        vec updated = vec_add(kept, vec_gate(vec_tanh(candidate), input));
        vec_store_some(cell + i, left, updated);
        vec_store_some(hidden + i, left, vec_gate(vec_tanh(updated), output));
    }
}

KERNEL float additive_score(const float *query, const float *key, const float *weights,
                            size_t width) {
    vec sum = vec_splat(0);
    FOR_EACH_VECTOR(i, width) {
        size_t left = width - i;
        vec x = vec_add(vec_load_some(query + i, left, 0), vec_load_some(key + i, left, 0));
        sum = vec_fma(vec_load_some(weights + i, left, 0), vec_tanh(x), sum);
    }
    return vec_sum(sum);
}
