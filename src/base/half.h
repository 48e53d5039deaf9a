/* The two 16-bit float formats, one value at a time. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline float float_from_bits(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_bits(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float widen_bf16(uint16_t value) {
    return float_from_bits((uint32_t)value << 16);
}

static inline float widen_f16(uint16_t value) {
    uint32_t sign = (uint32_t)(value & 0x8000) << 16;
    uint32_t exponent = value >> 10 & 0x1F;
    uint32_t fraction = value & 0x3FF;
    if (exponent == 0) return float_from_bits(sign | float_bits((float)fraction * 0x1p-24F));
    return float_from_bits(sign | (exponent == 0x1F ? 0xFF : exponent + 112) << 23 |
                           fraction << 13);
}

/* To nearest even. */
static inline uint16_t narrow_f16(float value) {
    uint32_t sign = float_bits(value) >> 16 & 0x8000;
    uint32_t size = float_bits(value) & 0x7FFFFFFF;
    if (size > 0x7F800000) return sign | 0x7E00 | (size >> 13 & 0x3FF);
    if (size >= 0x47800000) return sign | 0x7C00;
    // Adding a half leaves a subnormal's rounded bits at the bottom of the sum.
    if (size < 0x38800000) return sign | (float_bits(float_from_bits(size) + 0.5F) & 0x7FF);
    return sign | (size - (112U << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
}
