#include "tokenizer/scan/scan.h"

#include <arm_neon.h>

/* Byte i is in vector i % 4, which makes a mask cheap to gather. */
typedef uint8x16x4_t block;

static inline block load(const char *text) {
    return vld4q_u8((const uint8_t *)text);
}

static inline uint64_t mask_of(block found) {
    uint8x16_t low = vsriq_n_u8(found.val[1], found.val[0], 1);
    uint8x16_t high = vsriq_n_u8(found.val[3], found.val[2], 1);
    uint8x16_t nibbles = vsriq_n_u8(high, low, 2);
    uint16x8_t doubled = vreinterpretq_u16_u8(vsriq_n_u8(nibbles, nibbles, 4));
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(doubled, 4)), 0);
}

static inline uint64_t equal(block bytes, uint8_t byte) {
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) bytes.val[i] = vceqq_u8(bytes.val[i], vdupq_n_u8(byte));
    return mask_of(bytes);
}

static inline uint64_t within(block bytes, uint8_t first, uint8_t last) {
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        bytes.val[i] = vcleq_u8(bytes.val[i] - vdupq_n_u8(first), vdupq_n_u8(last - first));
    return mask_of(bytes);
}

static inline uint64_t in_set(block bytes, const byte_set *set) {
    static const uint8_t columns[16] = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    uint8x16x2_t rows = {{vld1q_u8(set->rows[0]), vld1q_u8(set->rows[1])}};
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        uint8x16_t row = vqtbl2q_u8(rows, vsliq_n_u8(bytes.val[i], vshrq_n_u8(bytes.val[i], 7), 4));
        bytes.val[i] = vtstq_u8(row, vqtbl1q_u8(vld1q_u8(columns), vshrq_n_u8(bytes.val[i], 4)));
    }
    return mask_of(bytes);
}

/* Writes in rounds, spare items and all, so that the count of bits seldom decides a branch. */
static inline void list_block(uint64_t bits, uint32_t base, uint32_t *places) {
    for (; bits; places += 20)
#pragma GCC unroll 20
        for (size_t i = 0; i < 20; i++, bits &= bits - 1)
            places[i] = base + (uint32_t)lowest_bit(bits | (uint64_t)1 << 63);
}

#define SCANNER neon_scanner
#include "tokenizer/scan/loops.h"
