/* The vector of portable.h in two AVX2 registers. */
#pragma once

#include "kernels/vector/common.h"

#include <immintrin.h>

enum { TILE_ROWS = 6, TILE_SUMS = 6, SHALLOW_DEPTH = DEPTH_STEP };

typedef struct vec {
    __m256 low, high;
} vec;

#define BY_HALVES(function, a, b) ((vec){function((a).low, (b).low), function((a).high, (b).high)})

INLINE vec vec_splat(float value) {
    return (vec){_mm256_set1_ps(value), _mm256_set1_ps(value)};
}

INLINE vec vec_load(const float *memory) {
    return (vec){_mm256_loadu_ps(memory), _mm256_loadu_ps(memory + 8)};
}

INLINE vec vec_load_f16(const void *memory) {
    const __m128i *halves = memory;
    return (vec){_mm256_cvtph_ps(_mm_loadu_si128(halves)),
                 _mm256_cvtph_ps(_mm_loadu_si128(halves + 1))};
}

INLINE void vec_store(float *memory, vec a) {
    _mm256_storeu_ps(memory, a.low);
    _mm256_storeu_ps(memory + 8, a.high);
}

INLINE vec vec_add(vec a, vec b) {
    return BY_HALVES(_mm256_add_ps, a, b);
}
INLINE vec vec_subtract(vec a, vec b) {
    return BY_HALVES(_mm256_sub_ps, a, b);
}
INLINE vec vec_multiply(vec a, vec b) {
    return BY_HALVES(_mm256_mul_ps, a, b);
}
INLINE vec vec_divide(vec a, vec b) {
    return BY_HALVES(_mm256_div_ps, a, b);
}
INLINE vec vec_max(vec a, vec b) {
    return BY_HALVES(_mm256_max_ps, a, b);
}
INLINE vec vec_min(vec a, vec b) {
    return BY_HALVES(_mm256_min_ps, a, b);
}

INLINE vec vec_fma(vec a, vec b, vec c) {
    return (vec){_mm256_fmadd_ps(a.low, b.low, c.low), _mm256_fmadd_ps(a.high, b.high, c.high)};
}

/* vec_fma for a tile that also restores its weights. Left to choose their order and registers, GCC
 * would spill some of its sums. */
#define HAS_ACCUMULATE
INLINE vec vec_accumulate(vec a, vec b, vec sums) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sums.low) : "x"(a.low), "x"(b.low));
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sums.high) : "x"(a.high), "x"(b.high));
    return sums;
}

INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return (vec){
        _mm256_blendv_ps(otherwise.low, then.low, _mm256_cmp_ps(a.low, b.low, _CMP_LT_OQ)),
        _mm256_blendv_ps(otherwise.high, then.high, _mm256_cmp_ps(a.high, b.high, _CMP_LT_OQ))};
}

INLINE bool vec_any_at_least(vec a, vec b) {
    return _mm256_movemask_ps(_mm256_or_ps(_mm256_cmp_ps(a.low, b.low, _CMP_GE_OQ),
                                           _mm256_cmp_ps(a.high, b.high, _CMP_GE_OQ))) != 0;
}

INLINE float vec_first(vec a) {
    return _mm256_cvtss_f32(a.low);
}

INLINE vec vec_exchange(vec a, int distance) {
    switch (distance) {
    case 1: return (vec){_mm256_permute_ps(a.low, 0xB1), _mm256_permute_ps(a.high, 0xB1)};
    case 2: return (vec){_mm256_permute_ps(a.low, 0x4E), _mm256_permute_ps(a.high, 0x4E)};
    case 4:
        return (vec){_mm256_permute2f128_ps(a.low, a.low, 1),
                     _mm256_permute2f128_ps(a.high, a.high, 1)};
    default: return (vec){a.high, a.low};
    }
}

INLINE void vec_store_f16(void *memory, vec a) {
    __m128i *halves = memory;
    _mm_storeu_si128(halves, _mm256_cvtps_ph(a.low, _MM_FROUND_TO_NEAREST_INT));
    _mm_storeu_si128(halves + 1, _mm256_cvtps_ph(a.high, _MM_FROUND_TO_NEAREST_INT));
}

typedef struct words {
    __m256i low, high;
} words;

#define WORDS_BY_HALVES(function, a, b) \
    ((words){function((a).low, (b).low), function((a).high, (b).high)})

INLINE words vec_bits(vec a) {
    return (words){(__m256i)a.low, (__m256i)a.high};
}
INLINE vec vec_from_bits(words a) {
    return (vec){(__m256)a.low, (__m256)a.high};
}
INLINE vec vec_from_integers(words a) {
    return (vec){_mm256_cvtepi32_ps(a.low), _mm256_cvtepi32_ps(a.high)};
}
INLINE words words_splat(uint32_t value) {
    return (words){_mm256_set1_epi32((int)value), _mm256_set1_epi32((int)value)};
}

INLINE words words_load_halves(const void *memory) {
    const __m128i *halves = memory;
    return (words){_mm256_cvtepu16_epi32(_mm_loadu_si128(halves)),
                   _mm256_cvtepu16_epi32(_mm_loadu_si128(halves + 1))};
}

INLINE words words_add(words a, words b) {
    return WORDS_BY_HALVES(_mm256_add_epi32, a, b);
}
INLINE words words_and(words a, words b) {
    return WORDS_BY_HALVES(_mm256_and_si256, a, b);
}
INLINE words words_or(words a, words b) {
    return WORDS_BY_HALVES(_mm256_or_si256, a, b);
}
INLINE words words_shift_left(words a, int bits) {
    return (words){_mm256_slli_epi32(a.low, bits), _mm256_slli_epi32(a.high, bits)};
}
INLINE words words_shift_right(words a, int bits) {
    return (words){_mm256_srli_epi32(a.low, bits), _mm256_srli_epi32(a.high, bits)};
}

INLINE words words_load(const void *memory) {
    const __m256i *halves = memory;
    return (words){_mm256_loadu_si256(halves), _mm256_loadu_si256(halves + 1)};
}

INLINE void words_store(void *memory, words a) {
    __m256i *halves = memory;
    _mm256_storeu_si256(halves, a.low);
    _mm256_storeu_si256(halves + 1, a.high);
}

INLINE void words_store_bytes(void *memory, words a) {
    a = words_and(a, words_splat(0xFF));
    __m256i halves = _mm256_permute4x64_epi64(_mm256_packus_epi32(a.low, a.high), 0xD8);
    _mm_storeu_si128(memory, _mm_packus_epi16(_mm256_castsi256_si128(halves),
                                              _mm256_extracti128_si256(halves, 1)));
}

INLINE void words_store_low_halves(uint16_t *memory, words a) {
    uint32_t lanes[LANES];
    words_store(lanes, a);
    UNROLL for (size_t i = 0; i < LANES; i++) memory[2 * i] = (uint16_t)lanes[i];
}

INLINE words words_look_up(words a, const uint8_t table[16]) {
    __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    return (words){_mm256_shuffle_epi8(entries, a.low), _mm256_shuffle_epi8(entries, a.high)};
}

INLINE __m256 look_up_half(__m256i a, vec table) {
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(table.low, a),
                            _mm256_permutevar8x32_ps(table.high, a),
                            (__m256)_mm256_slli_epi32(a, 28));
}

INLINE vec vec_look_up(words a, const float table[16]) {
    return (vec){look_up_half(a.low, vec_load(table)), look_up_half(a.high, vec_load(table))};
}

enum { BIASED_DOT = true };

#ifdef WITH_VNNI

INLINE words words_dot(words sums, words weights, words inputs) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.low) : "x"(weights.low), "x"(inputs.low));
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.high) : "x"(weights.high), "x"(inputs.high));
    return sums;
}

INLINE words words_dot_shorts(words sums, words a, words b) {
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.low) : "x"(a.low), "x"(b.low));
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.high) : "x"(a.high), "x"(b.high));
    return sums;
}

#else

/* The only multiply for bytes gives 16 bits, and widening them costs another. So several quads are
 * added up first. */
#define HAS_SHORT_SUMS

INLINE words words_short_dot(words weights, words inputs) {
    return WORDS_BY_HALVES(_mm256_maddubs_epi16, weights, inputs);
}

/* Without the empty assembly, GCC regroups the additions of a whole tile, and spills them. */
INLINE words settled(words a) {
    __asm__("" : "+x"(a.low), "+x"(a.high));
    return a;
}

INLINE words words_add_shorts(words a, words b) {
    return settled(WORDS_BY_HALVES(_mm256_add_epi16, a, b));
}

/* A tile of these has one register to spare, so each product must be added before the next. */
#define MULTIPLY_AND_ADD(multiply, add, sums, a, b)                   \
    do {                                                              \
        __m256i term;                                                 \
        __asm__ volatile(multiply " %3, %2, %1\n\t" add " %1, %0, %0" \
                         : "+x"(sums), "=&x"(term)                    \
                         : "x"(a), "x"(b));                           \
    } while (0)

INLINE words words_add_short_dot(words sums, words weights, words inputs) {
    MULTIPLY_AND_ADD("vpmaddubsw", "vpaddw", sums.low, weights.low, inputs.low);
    MULTIPLY_AND_ADD("vpmaddubsw", "vpaddw", sums.high, weights.high, inputs.high);
    return sums;
}

/* It multiplies by ones, which are read from memory unless a register can be spared. */
INLINE words words_widen_shorts(words a, bool spare_register) {
    static const __m256i ones = {0x0001000100010001, 0x0001000100010001, 0x0001000100010001,
                                 0x0001000100010001};
    if (spare_register) {
        __asm__("vpmaddwd %1, %0, %0" : "+x"(a.low) : "x"(ones));
        __asm__("vpmaddwd %1, %0, %0" : "+x"(a.high) : "x"(ones));
        return a;
    }
    __asm__("vpmaddwd %1, %0, %0" : "+x"(a.low) : "m"(ones));
    __asm__("vpmaddwd %1, %0, %0" : "+x"(a.high) : "m"(ones));
    return a;
}

INLINE words words_dot_shorts(words sums, words a, words b) {
    MULTIPLY_AND_ADD("vpmaddwd", "vpaddd", sums.low, a.low, b.low);
    MULTIPLY_AND_ADD("vpmaddwd", "vpaddd", sums.high, a.high, b.high);
    return sums;
}

#endif
