/* The vector of portable.h in four NEON registers. */
#pragma once

#include "kernels/vector/common.h"

#include <arm_neon.h>

enum { TILE_ROWS = 6, TILE_SUMS = 6, SHALLOW_DEPTH = DEPTH_STEP };

typedef struct vec {
    float32x4_t part[4];
} vec;

#define BY_PARTS(expression)                                           \
    vec result;                                                        \
    UNROLL for (size_t i = 0; i < 4; i++) result.part[i] = expression; \
    return result

INLINE vec vec_splat(float value) {
    BY_PARTS(vdupq_n_f32(value));
}
INLINE vec vec_load(const float *memory) {
    BY_PARTS(vld1q_f32(memory + 4 * i));
}

INLINE vec vec_load_f16(const void *memory) {
    BY_PARTS(vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16((const uint16_t *)memory + 4 * i))));
}

INLINE void vec_store(float *memory, vec a) {
    UNROLL for (size_t i = 0; i < 4; i++) vst1q_f32(memory + 4 * i, a.part[i]);
}

INLINE vec vec_add(vec a, vec b) {
    BY_PARTS(vaddq_f32(a.part[i], b.part[i]));
}
INLINE vec vec_subtract(vec a, vec b) {
    BY_PARTS(vsubq_f32(a.part[i], b.part[i]));
}
INLINE vec vec_multiply(vec a, vec b) {
    BY_PARTS(vmulq_f32(a.part[i], b.part[i]));
}
INLINE vec vec_divide(vec a, vec b) {
    BY_PARTS(vdivq_f32(a.part[i], b.part[i]));
}
INLINE vec vec_fma(vec a, vec b, vec c) {
    BY_PARTS(vfmaq_f32(c.part[i], a.part[i], b.part[i]));
}

INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    BY_PARTS(vbslq_f32(vcltq_f32(a.part[i], b.part[i]), then.part[i], otherwise.part[i]));
}

/* NEON's own maximum and minimum treat NaN and zeros differently. */
INLINE vec vec_max(vec a, vec b) {
    return vec_if_less(b, a, a, b);
}
INLINE vec vec_min(vec a, vec b) {
    return vec_if_less(a, b, a, b);
}

INLINE bool vec_any_at_least(vec a, vec b) {
    uint32x4_t any = vdupq_n_u32(0);
    UNROLL for (size_t i = 0; i < 4; i++) any = vorrq_u32(any, vcgeq_f32(a.part[i], b.part[i]));
    return vmaxvq_u32(any) != 0;
}

INLINE float vec_first(vec a) {
    return vgetq_lane_f32(a.part[0], 0);
}

INLINE vec vec_exchange(vec a, int distance) {
    BY_PARTS(distance == 1   ? vrev64q_f32(a.part[i])
             : distance == 2 ? vextq_f32(a.part[i], a.part[i], 2)
                             : a.part[i ^ distance / 4]);
}

INLINE void vec_store_f16(void *memory, vec a) {
    UNROLL for (size_t i = 0; i < 4; i++)
        vst1_u8((uint8_t *)memory + 8 * i, vreinterpret_u8_f16(vcvt_f16_f32(a.part[i])));
}

typedef struct words {
    uint32x4_t part[4];
} words;

#define WORDS_BY_PARTS(expression)                                     \
    words result;                                                      \
    UNROLL for (size_t i = 0; i < 4; i++) result.part[i] = expression; \
    return result

INLINE words vec_bits(vec a) {
    WORDS_BY_PARTS(vreinterpretq_u32_f32(a.part[i]));
}
INLINE vec vec_from_bits(words a) {
    BY_PARTS(vreinterpretq_f32_u32(a.part[i]));
}
INLINE vec vec_from_integers(words a) {
    BY_PARTS(vcvtq_f32_s32(vreinterpretq_s32_u32(a.part[i])));
}
INLINE words words_splat(uint32_t value) {
    WORDS_BY_PARTS(vdupq_n_u32(value));
}
INLINE words words_load_halves(const void *memory) {
    WORDS_BY_PARTS(vmovl_u16(vreinterpret_u16_u8(vld1_u8((const uint8_t *)memory + 8 * i))));
}
INLINE words words_add(words a, words b) {
    WORDS_BY_PARTS(vaddq_u32(a.part[i], b.part[i]));
}
INLINE words words_and(words a, words b) {
    WORDS_BY_PARTS(vandq_u32(a.part[i], b.part[i]));
}
INLINE words words_or(words a, words b) {
    WORDS_BY_PARTS(vorrq_u32(a.part[i], b.part[i]));
}
INLINE words words_shift_left(words a, int bits) {
    WORDS_BY_PARTS(a.part[i] << bits);
}
INLINE words words_shift_right(words a, int bits) {
    WORDS_BY_PARTS(a.part[i] >> bits);
}
INLINE words words_load(const void *memory) {
    WORDS_BY_PARTS(vreinterpretq_u32_u8(vld1q_u8((const uint8_t *)memory + 16 * i)));
}

INLINE void words_store(void *memory, words a) {
    UNROLL for (size_t i = 0; i < 4; i++)
        vst1q_u8((uint8_t *)memory + 16 * i, vreinterpretq_u8_u32(a.part[i]));
}

INLINE void words_store_bytes(void *memory, words a) {
    uint16x8_t low = vcombine_u16(vmovn_u32(a.part[0]), vmovn_u32(a.part[1]));
    uint16x8_t high = vcombine_u16(vmovn_u32(a.part[2]), vmovn_u32(a.part[3]));
    vst1q_u8(memory, vcombine_u8(vmovn_u16(low), vmovn_u16(high)));
}

INLINE void words_store_low_halves(uint16_t *memory, words a) {
    uint32_t lanes[LANES];
    words_store(lanes, a);
    UNROLL for (size_t i = 0; i < LANES; i++) memory[2 * i] = (uint16_t)lanes[i];
}

INLINE words words_look_up(words a, const uint8_t table[16]) {
    WORDS_BY_PARTS(
        vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(table), vreinterpretq_u8_u32(a.part[i]))));
}

INLINE vec vec_look_up(words a, const float table[16]) {
    uint8x16x4_t bytes = vld1q_u8_x4((const uint8_t *)table);
    BY_PARTS(vreinterpretq_f32_u8(
        vqtbl4q_u8(bytes, vreinterpretq_u8_u32((a.part[i] & 15) * 0x04040404 + 0x03020100))));
}

enum { BIASED_DOT = false };

/* Needs an extension: see kernels_for. Assembly keeps the compiler from using it elsewhere. */
INLINE uint32x4_t dot_part(uint32x4_t sums, uint32x4_t biased, uint32x4_t inputs) {
    uint32x4_t weights = veorq_u32(biased, vdupq_n_u32(0x80808080));
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
            : "+w"(sums)
            : "w"(weights), "w"(inputs));
    return sums;
}

INLINE words words_dot(words sums, words weights, words inputs) {
    WORDS_BY_PARTS(dot_part(sums.part[i], weights.part[i], inputs.part[i]));
}

/* A tile narrows each operand once, for all its products. */
INLINE uint32x4_t dot_shorts_part(uint32x4_t sums, uint32x4_t a, uint32x4_t b) {
    int32x4_t left = vreinterpretq_s32_u32(a), right = vreinterpretq_s32_u32(b);
    int32x4_t low = vmlal_s16(vreinterpretq_s32_u32(sums), vmovn_s32(left), vmovn_s32(right));
    return vreinterpretq_u32_s32(vmlal_s16(low, vshrn_n_s32(left, 16), vshrn_n_s32(right, 16)));
}

INLINE words words_dot_shorts(words sums, words a, words b) {
    WORDS_BY_PARTS(dot_shorts_part(sums.part[i], a.part[i], b.part[i]));
}

#ifdef WITH_BF16
#define HAS_BF16_DOT

INLINE void words_store_halves(void *memory, words a) {
    UNROLL for (size_t i = 0; i < 4; i++)
        vst1_u16((uint16_t *)memory + 4 * i, vmovn_u32(a.part[i]));
}

/* It rounds each sum to odd, so its bits are not those of the other sets. */
INLINE vec vec_dot_bf16(vec sums, words weights, words inputs) {
    UNROLL for (size_t i = 0; i < 4; i++) {
        __asm__(".arch armv8.2-a+bf16\n\tbfdot %0.4s, %1.8h, %2.8h"
                : "+w"(sums.part[i])
                : "w"(weights.part[i]), "w"(inputs.part[i]));
    }
    return sums;
}
#endif
