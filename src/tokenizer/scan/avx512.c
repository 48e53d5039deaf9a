#include "tokenizer/scan/scan.h"

#include <immintrin.h>

typedef __m512i block;

static inline block load(const char *text) {
    return _mm512_loadu_si512(text);
}

static inline block all(uint8_t byte) {
    return _mm512_set1_epi8((char)byte);
}

static inline uint64_t equal(block bytes, uint8_t byte) {
    return _mm512_cmpeq_epi8_mask(bytes, all(byte));
}

static inline uint64_t within(block bytes, uint8_t first, uint8_t last) {
    return _mm512_cmple_epu8_mask(_mm512_sub_epi8(bytes, all(first)), all(last - first));
}

/* An index with its top bit set gives zero. */
static inline block look_up(const uint8_t table[16], block indices) {
    return _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table)),
                               indices);
}

static inline uint64_t in_set(block bytes, const byte_set *set) {
    static const uint8_t columns[16] = {1, 2, 4, 8, 16, 32, 64, 128};
    block rows = look_up(set->rows[0], bytes) | look_up(set->rows[1], bytes ^ all(0x80));
    return _mm512_test_epi8_mask(rows, look_up(columns, _mm512_srli_epi16(bytes, 4) & all(7)));
}

static inline void list_block(uint64_t bits, uint32_t base, uint32_t *places) {
    block all_places =
        _mm512_add_epi32(_mm512_set1_epi32((int)base),
                         _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++, bits >>= 16) {
        _mm512_storeu_si512(places, _mm512_maskz_compress_epi32((__mmask16)bits, all_places));
        places += __builtin_popcount((uint16_t)bits);
        all_places = _mm512_add_epi32(all_places, _mm512_set1_epi32(16));
    }
}

#define SCANNER avx512_scanner
#include "tokenizer/scan/loops.h"
