#include "tokenizer/scan/scan.h"

#include <immintrin.h>

typedef struct block {
    __m256i low;
    __m256i high;
} block;

static inline block load(const char *text) {
    return (block){_mm256_loadu_si256((const void *)text),
                   _mm256_loadu_si256((const void *)(text + 32))};
}

static inline __m256i all(uint8_t byte) {
    return _mm256_set1_epi8((char)byte);
}

static inline uint64_t mask_of(__m256i low, __m256i high) {
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)_mm256_movemask_epi8(high) << 32;
}

static inline uint64_t equal(block bytes, uint8_t byte) {
    return mask_of(_mm256_cmpeq_epi8(bytes.low, all(byte)),
                   _mm256_cmpeq_epi8(bytes.high, all(byte)));
}

/* Moves the range to the bottom of the signed bytes, since only those can be compared. */
static inline __m256i half_outside(__m256i bytes, uint8_t first, uint8_t last) {
    return _mm256_cmpgt_epi8(_mm256_add_epi8(bytes, all(0x80 - first)), all(0x80 + last - first));
}

static inline uint64_t within(block bytes, uint8_t first, uint8_t last) {
    return ~mask_of(half_outside(bytes.low, first, last), half_outside(bytes.high, first, last));
}

/* An index with its top bit set gives zero. */
static inline __m256i look_up(const uint8_t table[16], __m256i indices) {
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table)),
                               indices);
}

static inline __m256i half_in_set(__m256i bytes, const byte_set *set) {
    static const uint8_t columns[16] = {1, 2, 4, 8, 16, 32, 64, 128};
    __m256i rows = look_up(set->rows[0], bytes) | look_up(set->rows[1], bytes ^ all(0x80));
    __m256i column = look_up(columns, _mm256_srli_epi16(bytes, 4) & all(7));
    return _mm256_cmpeq_epi8(rows & column, column);
}

static inline uint64_t in_set(block bytes, const byte_set *set) {
    return mask_of(half_in_set(bytes.low, set), half_in_set(bytes.high, set));
}

/* Writes in rounds, spare items and all, so that the count of bits seldom decides a branch. */
static inline void list_block(uint64_t bits, uint32_t base, uint32_t *places) {
    for (; bits; places += 20)
#pragma GCC unroll 20
        for (size_t i = 0; i < 20; i++, bits &= bits - 1)
            places[i] = base + (uint32_t)_tzcnt_u64(bits);
}

#define SCANNER avx2_scanner
#include "tokenizer/scan/loops.h"
