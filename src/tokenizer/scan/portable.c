#include "tokenizer/scan/scan.h"

typedef const char *block;

static inline block load(const char *text) {
    return text;
}

static uint64_t within(block bytes, uint8_t first, uint8_t last) {
    uint64_t mask = 0;
    for (size_t i = 0; i < SCAN_BLOCK; i++)
        mask |= (uint64_t)((uint8_t)(bytes[i] - first) <= last - first) << i;
    return mask;
}

static inline uint64_t equal(block bytes, uint8_t byte) {
    return within(bytes, byte, byte);
}

static uint64_t in_set(block bytes, const byte_set *set) {
    uint64_t mask = 0;
    for (size_t i = 0; i < SCAN_BLOCK; i++) mask |= (uint64_t)byte_set_has(set, bytes[i]) << i;
    return mask;
}

static inline void list_block(uint64_t bits, uint32_t base, uint32_t *places) {
    for (; bits; bits &= bits - 1) *places++ = base + (uint32_t)lowest_bit(bits);
}

#define SCANNER portable_scanner
#include "tokenizer/scan/loops.h"
