#include "formats/encoded/codes.h"

#include "base/size.h"

bool schemes_equal(const code_scheme *a, const code_scheme *b) {
    return span_equal((span){(const char *)a, sizeof *a}, (span){(const char *)b, sizeof *b});
}

float scheme_level(const code_scheme *scheme, uint8_t code) {
    switch (scheme->levels) {
    case LEVELS_EVEN: return (float)(code - scheme->bias);
    case LEVELS_TABLE: return scheme->table[code];
    case LEVELS_E4M3: break;
    }
    return (float)dtype_read(DTYPE_F8_E4M3, &code);
}

static float with_outer(outer_kind kind, float inner, float outer) {
    return kind == OUTER_NONE ? inner : kind == OUTER_DIVISOR ? inner / outer : inner * outer;
}

void codes_decode(const code_scheme *scheme, const code_block *block, size_t first, size_t end,
                  float *out) {
    for (size_t i = first; i < end;) {
        size_t group = i / scheme->group;
        float scale = with_outer(scheme->outer, block->scales[group], block->outer_scale);
        float zero = scheme->offset == OFFSET_ZERO ? block->offsets[group] : 0;
        float minimum = scheme->offset == OFFSET_MINIMUM
                            ? with_outer(scheme->outer, block->offsets[group], block->outer_minimum)
                            : 0;
        // A format with minimums has scales so short that their products are exact.
        for (size_t stop = min_size(end, (group + 1) * scheme->group); i < stop; i++)
            *out++ = (scheme_level(scheme, block->codes[i]) - zero) * scale - minimum;
    }
}
