#include "tokenizer/characters.h"

#include "base/size.h"

#include <pthread.h>
#include <utf8proc.h>

typedef struct case_pair {
    uint32_t upper;
    uint32_t lower;
} case_pair;

#include "tokenizer/characters.inc"

_Static_assert(sizeof kinds <= sizeof characters.flags, "a kind must fit in a byte");

character_table characters;

static void fill_table(void) {
    memcpy(characters.flags, kinds, sizeof kinds);
    for (size_t i = 0; runs[i] >> 8 < TABLED; i++) {
        size_t first = runs[i] >> 8;
        size_t end = min_size(runs[i + 1] >> 8, TABLED);
        memset(characters.kinds + first, (uint8_t)runs[i], end - first);
    }
}

void characters_prepare(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
}

uint32_t untabled_flags(uint32_t code) {
    size_t low = 0;
    for (size_t count = COUNT_OF(runs); count > 1; count -= count / 2)
        low += runs[low + count / 2] >> 8 <= code ? count / 2 : 0;
    return kinds[(uint8_t)runs[low]];
}

uint32_t lower_case_of(uint32_t code) {
    uint32_t lower = (uint32_t)utf8proc_tolower((int32_t)code);
    for (size_t i = 0; lower == code && i < COUNT_OF(newer_lower_case); i++)
        if (newer_lower_case[i].upper == code) lower = newer_lower_case[i].lower;
    return lower;
}
