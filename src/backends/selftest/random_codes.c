#include "backends/selftest/random_codes.h"

#include "base/half.h"
#include "base/size.h"

#define NESTED(width, size) \
    .bits = (width), .group = (size), .scale_type = DTYPE_I8, .outer = OUTER_F16
#define TABLE(size, type) .bits = 4, .levels = LEVELS_TABLE, .group = (size), .scale_type = (type)

const code_scheme sample_schemes[] = {
    [SAMPLE_NESTED_2] = {NESTED(2, 16), .offset = OFFSET_MINIMUM},
    [SAMPLE_NESTED_3] = {NESTED(3, 16), .bias = 4},
    [SAMPLE_NESTED_4] = {NESTED(4, 32), .offset = OFFSET_MINIMUM},
    [SAMPLE_NESTED_6] = {NESTED(6, 16), .bias = 32},
    [SAMPLE_MINIMUMS_5] = {.bits = 5,
                           .group = 32,
                           .scale_type = DTYPE_F16,
                           .offset = OFFSET_MINIMUM},
    [SAMPLE_EVEN_4] = {.bits = 4, .bias = 8, .group = 64, .scale_type = DTYPE_BF16},
    [SAMPLE_EVEN_8] = {.bits = 8, .bias = 128, .group = 32, .scale_type = DTYPE_F16},
    [SAMPLE_ZEROS_4] = {.bits = 4, .group = 128, .scale_type = DTYPE_F16, .offset = OFFSET_ZERO},
    [SAMPLE_ZEROS_8] = {.bits = 8, .group = 256, .scale_type = DTYPE_F32, .offset = OFFSET_ZERO},
    [SAMPLE_UNEVEN] = {TABLE(32, DTYPE_I8), .outer = OUTER_F16,
                       .table = {-128, -99, -80, -61, -45, -30, -19, -7, 2, 11, 23, 37, 55, 71, 90,
                                 127}},
    [SAMPLE_POWERS] = {TABLE(32, DTYPE_F8_E8M0), .table = DOUBLED_E2M1, .outer = OUTER_FACTOR},
    [SAMPLE_DIVIDED] = {TABLE(16, DTYPE_F8_E4M3), .table = DOUBLED_E2M1, .outer = OUTER_DIVISOR},
    [SAMPLE_FRACTIONS] = {TABLE(64, DTYPE_F32),
                          .table = {-1, -0.7F, -0.52F, -0.4F, -0.3F, -0.2F, -0.1F, 0, 0.08F, 0.16F,
                                    0.25F, 0.34F, 0.44F, 0.56F, 0.72F, 1}},
    [SAMPLE_E4M3] = {.bits = 8, .levels = LEVELS_E4M3, .group = 128, .scale_type = DTYPE_F32},
};

typedef struct drawn_encoding {
    tensor_encoding base;
    uint64_t seed;
    float unit;   /* the scale that gives the wanted deviation */
    float middle; /* the mean level */
} drawn_encoding;

/* Something near `value`, which is positive and of a middling size, that the type holds. */
static float held_by(dtype type, float value) {
    if (type == DTYPE_I8) return roundf(value);
    if (type == DTYPE_F16) return widen_f16(narrow_f16(value));
    int dropped = type == DTYPE_BF16 ? 16 : type == DTYPE_F8_E4M3 ? 20 : type == DTYPE_F32 ? 0 : 23;
    return float_from_bits(float_bits(value) >> dropped << dropped);
}

static float near_one(uint64_t *state) {
    return 0.5F + (float)(scramble(++*state) >> 40) * 0x1p-24F;
}

static void unpack(const tensor_encoding *self, size_t row, size_t first, code_block *out) {
    enum { INNER = 32 };
    const drawn_encoding *drawn = (const drawn_encoding *)self;
    const code_scheme *scheme = &self->scheme;
    uint64_t state = scramble(scramble(drawn->seed) + row * self->columns + first);
    for (size_t i = 0; i < CODE_BLOCK; i += sizeof state)
        memcpy(out->codes + i, &(uint64_t){scramble(++state)}, sizeof state);
    for (size_t i = 0; i < CODE_BLOCK; i++) {
        out->codes[i] &= (1U << scheme->bits) - 1;
        if (scheme->levels == LEVELS_E4M3 && (out->codes[i] & 0x7F) == 0x7F) out->codes[i]--;
    }
    float outer = drawn->unit / INNER * near_one(&state);
    out->outer_scale = scheme->outer == OUTER_DIVISOR ? 1 / outer : held_by(DTYPE_F16, outer);
    out->outer_minimum = held_by(DTYPE_F16, out->outer_scale * drawn->middle);
    for (size_t i = 0; i < CODE_BLOCK / scheme->group; i++) {
        float scale = (scheme->outer ? INNER : drawn->unit) * near_one(&state);
        bool negative = scheme->scale_type != DTYPE_F8_E8M0 && scramble(++state) % 4 == 0;
        float sign = negative ? -1 : 1;
        out->scales[i] = sign * held_by(scheme->scale_type, scale);
        float offset = (scheme->outer ? 1 : drawn->middle) * (0.8F + near_one(&state) / 5);
        out->offsets[i] = scheme->offset == OFFSET_ZERO
                              ? roundf(offset)
                              : sign * held_by(scheme->scale_type, offset * scale);
    }
}

static void measure_levels(drawn_encoding *drawn, float deviation) {
    const code_scheme *scheme = &drawn->base.scheme;
    float sum = 0, squares = 0, count = (float)(1U << scheme->bits);
    for (unsigned code = 0; code < 1U << scheme->bits; code++) {
        float level = scheme_level(scheme, (uint8_t)code);
        sum += isnan(level) ? 0 : level;
        squares += isnan(level) ? 0 : level * level;
    }
    drawn->middle = fabsf(sum / count);
    drawn->unit = deviation / sqrtf(squares / count - drawn->middle * drawn->middle);
}

lq_status random_codes_tensor(tensor *view, arena *memory, const random_codes *wanted,
                              lq_error *error) {
    size_t columns = view->shape[view->rank - 1];
    drawn_encoding *drawn = arena_new(memory, drawn_encoding, 1);
    uint32_t *order = arena_new(memory, uint32_t, columns);
    if (!drawn || !order) return fail_memory(error);
    drawn->seed = wanted->seed;
    drawn->base = (tensor_encoding){.name = "random",
                                    .matrices = view->rank == 3 ? view->shape[0] : 1,
                                    .rows = view->shape[view->rank - 2],
                                    .columns = columns,
                                    .unpack = unpack,
                                    .scheme = *wanted->scheme,
                                    .sources = {{(const char *)drawn, 0}}};
    measure_levels(drawn, wanted->deviation);
    for (size_t i = 0; i < columns; i++) {
        size_t other = scramble(wanted->seed + i) % (i + 1);
        order[i] = order[other];
        order[other] = (uint32_t)i;
    }
    if (wanted->shuffled) TRY(encoding_order_columns(&drawn->base, memory, order, error));
    tensor_encode(view, &drawn->base, view->rank == 3);
    return LQ_OK;
}
