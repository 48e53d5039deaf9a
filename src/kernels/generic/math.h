/* Partial vectors, reductions and elementary functions, over the vector header in use. libm is no
 * use here, since its bits change with the CPU. The polynomials are minimax fits. NaN stays NaN. */
#pragma once

#define FOR_EACH_VECTOR(i, count) for (size_t i = 0; (i) < (count); (i) += LANES)

/* Loads what is left of a row, up to a whole vector. Missing lanes hold `filler`. */
INLINE vec vec_load_some(const float *memory, size_t left, float filler) {
    if (__builtin_expect(left >= LANES, true)) return vec_load(memory);
    float lanes[LANES];
    vec_store(lanes, vec_splat(filler));
    for (size_t i = 0; i < left; i++) lanes[i] = memory[i];
    return vec_load(lanes);
}

INLINE void vec_store_some(float *memory, size_t left, vec a) {
    if (__builtin_expect(left >= LANES, true)) {
        vec_store(memory, a);
        return;
    }
    float lanes[LANES];
    vec_store(lanes, a);
    for (size_t i = 0; i < left; i++) memory[i] = lanes[i];
}

/* The fixed tree of every sum: lane i takes lane i + 8, then i + 4, and so on. */
INLINE float vec_sum(vec a) {
    UNROLL for (int half = LANES / 2; half; half /= 2) a = vec_add(a, vec_exchange(a, half));
    return vec_first(a);
}

INLINE float vec_largest(vec a) {
    UNROLL for (int half = LANES / 2; half; half /= 2) a = vec_max(vec_exchange(a, half), a);
    return vec_first(a);
}

/* -1 in the lanes whose number has this bit, and 1 in the others. */
INLINE vec vec_lane_signs(int bit) {
    float signs[LANES];
    UNROLL for (int i = 0; i < LANES; i++) signs[i] = i & bit ? -1 : 1;
    return vec_load(signs);
}

INLINE vec vec_clamp(vec x, float lowest, float highest) {
    return vec_min(vec_splat(highest), vec_max(vec_splat(lowest), x));
}

/* Adding this to a small number rounds it to an integer, which the sum's lowest bits then hold. */
#define ROUNDER 0x1.8p23F

INLINE vec vec_round(vec x) {
    return vec_subtract(vec_add(x, vec_splat(ROUNDER)), vec_splat(ROUNDER));
}

/* To nearest even, in the high half of each word. */
INLINE words vec_round_to_bf16(vec x) {
    words bits = vec_bits(x);
    words odd = words_and(words_shift_right(bits, 16), words_splat(1));
    vec rounded = vec_from_bits(words_add(bits, words_add(odd, words_splat(0x7FFF))));
    // Rounding could carry a NaN round to zero.
    vec number = vec_if_less(vec_splat(-1), vec_multiply(x, x), rounded, vec_splat(NAN));
    return words_and(vec_bits(number), words_splat(0xFFFF0000));
}

/* The high or low halves of the words. */
INLINE vec vec_from_bf16(words pairs, int low) {
    return vec_from_bits(low ? words_shift_left(pairs, 16)
                             : words_and(pairs, words_splat(0xFFFF0000)));
}

INLINE vec vec_negate(vec x) {
    return vec_subtract(vec_splat(0), x);
}

INLINE vec vec_abs(vec x) {
    return vec_max(vec_negate(x), x);
}

/* Coefficients come highest power first. */
INLINE vec vec_polynomial(vec x, const float *coefficients, size_t count) {
    vec sum = vec_splat(coefficients[0]);
    UNROLL for (size_t i = 1; i < count; i++) sum = vec_fma(sum, x, vec_splat(coefficients[i]));
    return sum;
}

/* Exactly 0 below -87, so that a masked key has no weight; saturates above 88. */
INLINE vec vec_exp(vec x) {
    static const float series[] = {
        0.00138145615F, 0.0083687352F, 0.041668389F, 0.166665211F, 0.49999994F, 1, 1};
    const vec lowest = vec_splat(-87);
    const vec rounder = vec_splat(ROUNDER + 127); // with the exponent's bias
    vec bounded = vec_clamp(x, -87, 88);
    vec biased = vec_fma(bounded, vec_splat(1.44269504F), rounder);
    vec power = vec_subtract(biased, rounder);
    vec rest = vec_fma(power, vec_splat(-0.693359375F), bounded);
    rest = vec_fma(power, vec_splat(2.12194440e-4F), rest);
    vec result = vec_multiply(vec_polynomial(rest, series, COUNT_OF(series)),
                              vec_from_bits(words_shift_left(vec_bits(biased), 23)));
    return vec_if_less(x, lowest, vec_splat(0), result);
}

/* numerator · sigmoid(x) */
INLINE vec vec_gate(vec numerator, vec x) {
    return vec_divide(numerator, vec_add(vec_splat(1), vec_exp(vec_negate(x))));
}

INLINE vec vec_tanh(vec x) {
    static const float series[] = {-0.00571704237F, 0.0206505843F, -0.0537434965F,
                                   0.133314908F,    -0.333332837F, 1};
    vec near = vec_multiply(x, vec_polynomial(vec_multiply(x, x), series, COUNT_OF(series)));
    vec far = vec_subtract(vec_gate(vec_splat(2), vec_add(x, x)), vec_splat(1));
    return vec_if_less(vec_abs(x), vec_splat(0.625F), near, far);
}

/* x · Φ(x), where log Φ(-|x|) is a polynomial up to 6, and Φ is too small to count beyond. */
INLINE vec vec_gelu(vec x) {
    static const float log_tail[] = {-9.63570642e-07F, 1.5727197e-05F, -7.64887081e-05F,
                                     -0.00021505983F,  0.00504252873F, -0.0364807732F,
                                     -0.318270952F,    -0.797888398F,  -0.693147123F};
    vec size = vec_abs(x);
    vec tail = vec_exp(vec_polynomial(size, log_tail, COUNT_OF(log_tail)));
    tail = vec_if_less(size, vec_splat(6), tail, vec_splat(0));
    return vec_multiply(x, vec_if_less(x, vec_splat(0), tail, vec_subtract(vec_splat(1), tail)));
}

/* (1 + tanh(u)) / 2 is sigmoid(2u). */
INLINE vec vec_gelu_tanh(vec x) {
    vec slope = vec_fma(vec_multiply(x, x), vec_splat(0.0713548163F), vec_splat(1.59576912F));
    return vec_gate(x, vec_multiply(x, slope));
}

/* max(x, 0) + log(1 + y) for y = exp(-|x|). The logarithm is 2 atanh(y / (2 + y)). */
INLINE vec vec_softplus(vec x) {
    static const float series[] = {2.0F / 15, 2.0F / 13, 2.0F / 11, 2.0F / 9,
                                   2.0F / 7,  2.0F / 5,  2.0F / 3,  2};
    vec y = vec_exp(vec_negate(vec_abs(x)));
    vec ratio = vec_divide(y, vec_add(vec_splat(2), y));
    return vec_fma(ratio, vec_polynomial(vec_multiply(ratio, ratio), series, COUNT_OF(series)),
                   vec_max(vec_splat(0), x));
}

INLINE vec vec_square(vec x) {
    return vec_multiply(x, x);
}

INLINE vec vec_activate(activation kind, vec x) {
    switch (kind) {
    case ACTIVATION_RELU: return vec_max(vec_splat(0), x);
    case ACTIVATION_GELU: return vec_gelu(x);
    case ACTIVATION_GELU_TANH: return vec_gelu_tanh(x);
    case ACTIVATION_SILU: return vec_gate(x, x);
    case ACTIVATION_TANH: return vec_tanh(x);
    case ACTIVATION_SIGMOID: return vec_gate(vec_splat(1), x);
    case ACTIVATION_SOFTPLUS: return vec_softplus(x);
    case ACTIVATION_RELU_SQUARED: return vec_square(vec_max(vec_splat(0), x));
    case ACTIVATION_QUICK_GELU: return vec_gate(x, vec_multiply(x, vec_splat(1.702F)));
    default: return x;
    }
}
