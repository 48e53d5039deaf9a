/* The vector of portable.h in one AVX-512 register. */
#pragma once

#include "kernels/vector/common.h"

#include <immintrin.h>

enum { TILE_ROWS = 6, TILE_SUMS = 24, SHALLOW_DEPTH = 4 * DEPTH_STEP };

typedef __m512 vec;

INLINE vec vec_splat(float value) {
    return _mm512_set1_ps(value);
}
INLINE vec vec_load(const float *memory) {
    return _mm512_loadu_ps(memory);
}
INLINE vec vec_load_f16(const void *memory) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(memory));
}

INLINE void vec_store(float *memory, vec a) {
    _mm512_storeu_ps(memory, a);
}
INLINE vec vec_add(vec a, vec b) {
    return _mm512_add_ps(a, b);
}
INLINE vec vec_subtract(vec a, vec b) {
    return _mm512_sub_ps(a, b);
}
INLINE vec vec_multiply(vec a, vec b) {
    return _mm512_mul_ps(a, b);
}
INLINE vec vec_divide(vec a, vec b) {
    return _mm512_div_ps(a, b);
}
INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}
INLINE vec vec_max(vec a, vec b) {
    return _mm512_max_ps(a, b);
}
INLINE vec vec_min(vec a, vec b) {
    return _mm512_min_ps(a, b);
}

INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), otherwise, then);
}

INLINE bool vec_any_at_least(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ) != 0;
}

INLINE float vec_first(vec a) {
    return _mm512_cvtss_f32(a);
}

INLINE vec vec_exchange(vec a, int distance) {
    switch (distance) {
    case 1: return _mm512_permute_ps(a, 0xB1);
    case 2: return _mm512_permute_ps(a, 0x4E);
    case 4: return _mm512_shuffle_f32x4(a, a, 0xB1);
    default: return _mm512_shuffle_f32x4(a, a, 0x4E);
    }
}

INLINE void vec_store_f16(void *memory, vec a) {
    _mm256_storeu_si256(memory, _mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
}

typedef __m512i words;

INLINE words vec_bits(vec a) {
    return _mm512_castps_si512(a);
}
INLINE vec vec_from_bits(words a) {
    return _mm512_castsi512_ps(a);
}
INLINE vec vec_from_integers(words a) {
    return _mm512_cvtepi32_ps(a);
}
INLINE words words_splat(uint32_t value) {
    return _mm512_set1_epi32((int)value);
}
INLINE words words_load_halves(const void *memory) {
    return _mm512_cvtepu16_epi32(_mm256_loadu_si256(memory));
}
INLINE words words_add(words a, words b) {
    return _mm512_add_epi32(a, b);
}
INLINE words words_and(words a, words b) {
    return _mm512_and_si512(a, b);
}
INLINE words words_or(words a, words b) {
    return _mm512_or_si512(a, b);
}
INLINE words words_shift_left(words a, int bits) {
    return _mm512_slli_epi32(a, bits);
}
INLINE words words_shift_right(words a, int bits) {
    return _mm512_srli_epi32(a, bits);
}
INLINE words words_load(const void *memory) {
    return _mm512_loadu_si512(memory);
}
INLINE void words_store(void *memory, words a) {
    _mm512_storeu_si512(memory, a);
}
INLINE void words_store_bytes(void *memory, words a) {
    _mm_storeu_si128(memory, _mm512_cvtepi32_epi8(a));
}

INLINE void words_store_low_halves(uint16_t *memory, words a) {
    _mm512_mask_storeu_epi16(memory, 0x55555555, a);
}

INLINE words words_look_up(words a, const uint8_t table[16]) {
    return _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table)), a);
}

INLINE vec vec_look_up(words a, const float table[16]) {
    return _mm512_permutexvar_ps(a, vec_load(table));
}

enum { BIASED_DOT = true };

#ifdef WITH_VNNI

/* As intrinsics, GCC copies their sums about. */
INLINE words words_dot(words sums, words weights, words inputs) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(inputs));
    return sums;
}

INLINE words words_dot_shorts(words sums, words a, words b) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

#else

/* As in avx2.h. */
#define HAS_SHORT_SUMS

INLINE words words_short_dot(words weights, words inputs) {
    return _mm512_maddubs_epi16(weights, inputs);
}

INLINE words settled(words a) {
    __asm__("" : "+v"(a));
    return a;
}

INLINE words words_add_shorts(words a, words b) {
    return settled(_mm512_add_epi16(a, b));
}

INLINE words words_add_short_dot(words sums, words weights, words inputs) {
    return words_add_shorts(sums, words_short_dot(weights, inputs));
}

INLINE words words_widen_shorts(words a, bool spare_register) {
    (void)spare_register;
    return _mm512_madd_epi16(a, words_splat(0x00010001));
}

INLINE words words_dot_shorts(words sums, words a, words b) {
    return settled(words_add(sums, _mm512_madd_epi16(a, b)));
}

#endif

#ifdef WITH_BF16
#define HAS_BF16_DOT

INLINE void words_store_halves(void *memory, words a) {
    _mm256_storeu_si256(memory, _mm512_cvtepi32_epi16(a));
}

/* Adds the product of each word's high halves, and then that of its low halves. */
INLINE vec vec_dot_bf16(vec sums, words weights, words inputs) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(inputs));
    return sums;
}
#endif
