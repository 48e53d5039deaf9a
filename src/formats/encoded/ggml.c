#include "formats/encoded/ggml.h"

#include "base/half.h"
#include "base/size.h"
#include "formats/encoded/encoding.h"

/* Where one stored block goes in a code_block. */
typedef struct block_place {
    uint8_t *restrict codes;
    float *scales;
    float *offsets;
    code_block *whole;
} block_place;

static float half_at(const uint8_t *bytes) {
    return widen_f16((uint16_t)(bytes[0] | bytes[1] << 8));
}

/* Runs of `run` bytes hold `bits` bits of as many codes in their low bits, and then of the next
 * codes above those. They are put in above the codes' lowest `shift` bits. */
static inline void spread(const uint8_t *restrict bytes, size_t count, size_t run, unsigned bits,
                          unsigned shift, uint8_t *restrict codes) {
    for (const uint8_t *end = codes + count; codes < end; bytes += run)
        for (unsigned low = 0; low < 8; low += bits, codes += run)
            for (size_t i = 0; i < run; i++)
                codes[i] = (uint8_t)((shift ? codes[i] : 0) | (bytes[i] >> low & ((1U << bits) - 1))
                                                                  << shift);
}

static void unpack_q8_0(const uint8_t *restrict bytes, block_place to) {
    *to.scales = half_at(bytes);
    for (size_t i = 0; i < 32; i++) to.codes[i] = bytes[2 + i] ^ 0x80;
}

static void unpack_q4_0(const uint8_t *bytes, block_place to) {
    *to.scales = half_at(bytes);
    spread(bytes + 2, 32, 16, 4, 0, to.codes);
}

static void unpack_q4_1(const uint8_t *bytes, block_place to) {
    *to.scales = half_at(bytes);
    *to.offsets = -half_at(bytes + 2);
    spread(bytes + 4, 32, 16, 4, 0, to.codes);
}

static void unpack_five_bits(const uint8_t *bytes, uint8_t *codes) {
    spread(bytes + 4, 32, 16, 4, 0, codes);
    spread(bytes, 32, 1, 1, 4, codes);
}

static void unpack_q5_0(const uint8_t *bytes, block_place to) {
    *to.scales = half_at(bytes);
    unpack_five_bits(bytes + 2, to.codes);
}

static void unpack_q5_1(const uint8_t *bytes, block_place to) {
    *to.scales = half_at(bytes);
    *to.offsets = -half_at(bytes + 2);
    unpack_five_bits(bytes + 4, to.codes);
}

static void unpack_q2_k(const uint8_t *bytes, block_place to) {
    for (size_t i = 0; i < 16; i++) {
        to.scales[i] = (float)(bytes[i] & 15);
        to.offsets[i] = (float)(bytes[i] >> 4);
    }
    spread(bytes + 16, 256, 32, 2, 0, to.codes);
    to.whole->outer_scale = half_at(bytes + 80);
    to.whole->outer_minimum = half_at(bytes + 82);
}

static void unpack_q3_k(const uint8_t *bytes, block_place to) {
    uint8_t scales[16];
    spread(bytes + 32, 256, 32, 2, 0, to.codes);
    spread(bytes, 256, 32, 1, 2, to.codes);
    spread(bytes + 96, 16, 8, 4, 0, scales);
    spread(bytes + 104, 16, 4, 2, 4, scales);
    for (size_t i = 0; i < 16; i++) to.scales[i] = (float)(scales[i] - 32);
    to.whole->outer_scale = half_at(bytes + 108);
}

/* The first four scales and minimums have six bits of a byte each. The others share the last four
 * bytes, and the two bits that are left in each of those eight. */
static void unpack_nested_minimums(const uint8_t *bytes, block_place to) {
    to.whole->outer_scale = half_at(bytes);
    to.whole->outer_minimum = half_at(bytes + 2);
    const uint8_t *scales = bytes + 4, *minimums = bytes + 8, *shared = bytes + 12;
    for (size_t i = 0; i < 4; i++) {
        to.scales[i] = (float)(scales[i] & 63);
        to.offsets[i] = (float)(minimums[i] & 63);
        to.scales[4 + i] = (float)((shared[i] & 15) | scales[i] >> 6 << 4);
        to.offsets[4 + i] = (float)(shared[i] >> 4 | minimums[i] >> 6 << 4);
    }
}

static void unpack_q4_k(const uint8_t *bytes, block_place to) {
    unpack_nested_minimums(bytes, to);
    spread(bytes + 16, 256, 32, 4, 0, to.codes);
}

static void unpack_q5_k(const uint8_t *bytes, block_place to) {
    unpack_nested_minimums(bytes, to);
    spread(bytes + 48, 256, 32, 4, 0, to.codes);
    spread(bytes + 16, 256, 32, 1, 4, to.codes);
}

static void unpack_q6_k(const uint8_t *bytes, block_place to) {
    spread(bytes, 256, 64, 4, 0, to.codes);
    spread(bytes + 128, 256, 32, 2, 4, to.codes);
    for (size_t i = 0; i < 16; i++) to.scales[i] = (int8_t)bytes[192 + i];
    to.whole->outer_scale = half_at(bytes + 208);
}

static void unpack_iq4_xs(const uint8_t *bytes, block_place to) {
    uint8_t scales[8];
    to.whole->outer_scale = half_at(bytes);
    spread(bytes + 4, 8, 1, 4, 0, scales);
    spread(bytes + 2, 8, 1, 2, 4, scales);
    for (size_t i = 0; i < 8; i++) to.scales[i] = (float)(scales[i] - 32);
    spread(bytes + 8, 256, 16, 4, 0, to.codes);
}

static void unpack_mxfp4(const uint8_t *bytes, block_place to) {
    *to.scales = (float)dtype_read(DTYPE_F8_E8M0, bytes);
    to.whole->outer_scale = 0.5F;
    spread(bytes + 1, 32, 16, 4, 0, to.codes);
}

typedef struct ggml_type {
    const char *name;
    size_t weights; /* in a block; 0 for a type that is refused */
    size_t bytes;
    void (*unpack)(const uint8_t *bytes, block_place to); /* NULL if the elements are `plain` */
    code_scheme scheme;
    dtype plain;
} ggml_type;

#define FLAT(width) .bits = (width), .group = 32, .scale_type = DTYPE_F16
#define NESTED(width, size) \
    .bits = (width), .group = (size), .scale_type = DTYPE_I8, .outer = OUTER_F16
#define UNEVEN_LEVELS       \
    .levels = LEVELS_TABLE, \
    .table = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

static const ggml_type types[] = {
    [0] = {"F32", 1, 4, .plain = DTYPE_F32},
    [1] = {"F16", 1, 2, .plain = DTYPE_F16},
    [2] = {"Q4_0", 32, 18, unpack_q4_0, .scheme = {FLAT(4), .bias = 8}},
    [3] = {"Q4_1", 32, 20, unpack_q4_1, .scheme = {FLAT(4), .offset = OFFSET_MINIMUM}},
    [6] = {"Q5_0", 32, 22, unpack_q5_0, .scheme = {FLAT(5), .bias = 16}},
    [7] = {"Q5_1", 32, 24, unpack_q5_1, .scheme = {FLAT(5), .offset = OFFSET_MINIMUM}},
    [8] = {"Q8_0", 32, 34, unpack_q8_0, .scheme = {FLAT(8), .bias = 128}},
    [9] = {.name = "Q8_1"},
    [10] = {"Q2_K", 256, 84, unpack_q2_k, .scheme = {NESTED(2, 16), .offset = OFFSET_MINIMUM}},
    [11] = {"Q3_K", 256, 110, unpack_q3_k, .scheme = {NESTED(3, 16), .bias = 4}},
    [12] = {"Q4_K", 256, 144, unpack_q4_k, .scheme = {NESTED(4, 32), .offset = OFFSET_MINIMUM}},
    [13] = {"Q5_K", 256, 176, unpack_q5_k, .scheme = {NESTED(5, 32), .offset = OFFSET_MINIMUM}},
    [14] = {"Q6_K", 256, 210, unpack_q6_k, .scheme = {NESTED(6, 16), .bias = 32}},
    [15] = {.name = "Q8_K"},
    [16] = {.name = "IQ2_XXS"},
    [17] = {.name = "IQ2_XS"},
    [18] = {.name = "IQ3_XXS"},
    [19] = {.name = "IQ1_S"},
    [20] = {"IQ4_NL", 32, 18, unpack_q4_0, .scheme = {FLAT(4), UNEVEN_LEVELS}},
    [21] = {.name = "IQ3_S"},
    [22] = {.name = "IQ2_S"},
    [23] = {"IQ4_XS", 256, 136, unpack_iq4_xs, .scheme = {NESTED(4, 32), UNEVEN_LEVELS}},
    [24] = {.name = "I8"},
    [25] = {.name = "I16"},
    [26] = {.name = "I32"},
    [27] = {.name = "I64"},
    [28] = {.name = "F64"},
    [29] = {.name = "IQ1_M"},
    [30] = {"BF16", 1, 2, .plain = DTYPE_BF16},
    [34] = {.name = "TQ1_0"},
    [35] = {.name = "TQ2_0"},
    [39] = {"MXFP4", 32, 17, unpack_mxfp4,
            .scheme = {.bits = 4,
                       .levels = LEVELS_TABLE,
                       .table = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12},
                       .group = 32,
                       .scale_type = DTYPE_F8_E8M0,
                       .outer = OUTER_F16}},
    [40] = {.name = "NVFP4"},
    [41] = {.name = "Q1_0"},
    [42] = {.name = "Q2_0"},
};

typedef struct ggml_encoding {
    tensor_encoding base;
    const ggml_type *type;
} ggml_encoding;

static void unpack(const tensor_encoding *self, size_t row, size_t first, code_block *out) {
    const ggml_type *type = ((const ggml_encoding *)self)->type;
    const uint8_t *bytes = (const uint8_t *)self->sources[0].data +
                           (row * self->columns + first) / type->weights * type->bytes;
    size_t count = min_size(CODE_BLOCK, self->columns - first);
    // A stored block is one group, or the whole of a code_block.
    for (size_t i = 0; i * type->weights < count; i++, bytes += type->bytes)
        type->unpack(bytes, (block_place){out->codes + i * type->weights, out->scales + i,
                                          out->offsets + i, out});
}

lq_status ggml_tensor(tensor *view, arena *memory, uint32_t type, span rest, size_t *bytes,
                      lq_error *error) {
    const ggml_type *known = type < COUNT_OF(types) && types[type].name ? &types[type] : NULL;
    if (!known) return fail(error, LQ_ERROR_UNSUPPORTED, "its type, %u, is unknown", type);
    if (!known->weights)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "its type is %s, which loquo does not read: take a file in Q4_K_M, Q8_0 or "
                    "another of the types in the manual",
                    known->name);
    size_t elements = tensor_elements(view);
    size_t columns = view->rank ? view->shape[view->rank - 1] : 1;
    if (known->unpack && (view->rank < 2 || view->rank > 3 || !elements))
        return fail(error, LQ_ERROR_FORMAT, "it is in %s, but is not a matrix", known->name);
    if (columns % known->weights)
        return fail(error, LQ_ERROR_FORMAT, "its rows of %zu are not whole blocks of %s", columns,
                    known->name);
    *bytes = checked_multiply(elements / known->weights, known->bytes);
    if (elements == SIZE_MAX || *bytes > rest.size)
        return fail(error, LQ_ERROR_FORMAT,
                    "it runs past the end of the file, which may be cut short: download it again");
    if (!known->unpack) {
        view->type = known->plain;
        view->data = rest.data;
        tensor_pack(view);
        return LQ_OK;
    }
    ggml_encoding *stored = arena_new(memory, ggml_encoding, 1);
    if (!stored) return fail_memory(error);
    stored->type = known;
    stored->base = (tensor_encoding){.name = known->name,
                                     .matrices = view->rank == 3 ? view->shape[0] : 1,
                                     .rows = view->shape[view->rank - 2],
                                     .columns = columns,
                                     .unpack = unpack,
                                     .scheme = known->scheme,
                                     .sources = {{rest.data, *bytes}},
                                     .by_rows = true};
    tensor_encode(view, &stored->base, view->rank == 3);
    return LQ_OK;
}
