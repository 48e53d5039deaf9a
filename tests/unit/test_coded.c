/* The matmul of quantized weights, in every scheme: against the float32 product of the decoded
 * values, and in each set against its twin. */
#include "kernel_sets.h"

#include "backends/cpu/linear.h"
#include "backends/selftest/random_codes.h"

enum { DEEPEST = 2 * CODE_BLOCK + 80 };

static struct {
    arena memory;
    tensor stored;
    weight view;
    matrix packed;
    float values[PANEL * DEEPEST];
    _Alignas(CACHE_LINE) char panel[2 * PANEL * DEEPEST];
} shape;

static void pack_shape(void) {
    weight_read(&shape.view, shape.values);
    shape.packed = (matrix){.source = &shape.view,
                            .format = PANEL_CODED,
                            .data = shape.panel,
                            .scheme = weight_scheme(&shape.view),
                            .order = weight_column_order(&shape.view)};
    assert_non_null(shape.packed.scheme);
    // Whatever reads past the panel finds NaN.
    memset(shape.panel, 0xFF, sizeof shape.panel);
    weight_pack_codes(&shape.view, shape.packed.scheme, 0, shape.panel);
}

static void set_shape(sample_scheme scheme, size_t depth, size_t columns, bool shuffled) {
    lq_error error;
    arena_free(&shape.memory);
    shape.stored = (tensor){.rank = 2, .shape = {columns, depth}};
    random_codes wanted = {&sample_schemes[scheme], shuffled, 0.05F, depth + scheme};
    assert_ok(random_codes_tensor(&shape.stored, &shape.memory, &wanted, &error));
    shape.view = weight_of(&shape.stored);
    pack_shape();
    fill(first, SIZE, 1);
}

static bool round_inputs(void) {
    shape.packed.format = shape.packed.scheme->group == 16 ? PANEL_CODED_16 : PANEL_CODED_32;
    return scheme_is_integer(shape.packed.scheme);
}

static void try_multiply(const kernels *set, size_t rows, float *out) {
    static float prepared[SIZE];
    bool prepares = linear_prepared_stride(set, &shape.packed);
    for (size_t row = 0; prepares && row < rows; row++)
        linear_prepare(set, &shape.packed, first + row * STRIDE, (char *)(prepared + row * STRIDE));
    set->formats[shape.packed.format].multiply(&(product){.input = prepares ? prepared : first,
                                                          .input_stride = STRIDE * sizeof(float),
                                                          .rows = rows,
                                                          .panel = shape.panel,
                                                          .depth = shape.view.columns,
                                                          .columns = shape.view.rows,
                                                          .output = out,
                                                          .output_stride = STRIDE,
                                                          .scheme = shape.packed.scheme});
}

/* One chain of multiply-adds, in the order in which the inputs are stored. */
static float decoded_product(size_t row, size_t column) {
    float sum = 0;
    for (size_t k = 0; k < shape.view.columns; k++) {
        size_t at = shape.packed.order ? shape.packed.order[k] : k;
        sum = fmaf(first[row * STRIDE + at], shape.values[column * shape.view.columns + at], sum);
    }
    return sum;
}

static double relative_error(const float *got, size_t rows) {
    double errors = 0, results = 0;
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < shape.view.rows; column++) {
            double wanted = decoded_product(row, column);
            errors += pow(got[row * STRIDE + column] - wanted, 2);
            results += wanted * wanted;
        }
    }
    return sqrt(errors / results);
}

static void assert_decoded_products(const float *got, size_t rows) {
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < shape.view.rows; column++) {
            float wanted = decoded_product(row, column), found = got[row * STRIDE + column];
            if (!(isnan(wanted) && isnan(found)))
                assert_int_equal(float_bits(found), float_bits(wanted));
        }
    }
}

static const size_t depths[] = {DEEPEST, 7, 48, CODE_BLOCK, 130};
static const size_t widths[] = {PANEL, 17, 48, 1};

static void set_nth_shape(sample_scheme scheme, size_t n) {
    set_shape(scheme, depths[n % COUNT_OF(depths)], widths[n * scheme % COUNT_OF(widths)],
              (n + scheme) % 3 == 0);
}

TEST(floats_give_the_bits_of_the_decoded_weights) {
    static float got[SIZE];
    for (sample_scheme scheme = 0; scheme < SAMPLE_SCHEMES; scheme++) {
        for (size_t n = 0; n < COUNT_OF(depths); n++) {
            set_nth_shape(scheme, n);
            for (size_t rows = 1; rows < 4; rows += 2) {
                compare_sets("coded", try_multiply, rows, got);
                assert_decoded_products(got, rows);
            }
        }
    }
}

TEST(bytes_give_the_same_bits_in_every_set_and_batch) {
    static float whole[SIZE], part[SIZE];
    for (sample_scheme scheme = 0; scheme < SAMPLE_SCHEMES; scheme++) {
        for (size_t n = 0; n < COUNT_OF(depths); n++) {
            set_nth_shape(scheme, n);
            if (!round_inputs()) continue;
            size_t rows = 2 + (scheme + n) % 7;
            compare_sets("coded", try_multiply, rows, whole);
            compare_sets("coded", try_multiply, 1, part);
            assert_memory_equal(part, whole, shape.view.rows * sizeof(float));
            // The noise of rounding 32 normal inputs to bytes is 0.55%.
            if (n == 0) assert_close(relative_error(whole, rows), 0, 0.0065);
        }
    }
}

static void (*drawn_unpack)(const tensor_encoding *, size_t, size_t, code_block *);
static void (*alter)(size_t row, code_block *block);

static void unpack_altered(const tensor_encoding *self, size_t row, size_t k, code_block *out) {
    drawn_unpack(self, row, k, out);
    alter(row, out);
}

static void alter_blocks(void (*how)(size_t row, code_block *block)) {
    tensor_encoding *drawn = (tensor_encoding *)shape.stored.encoding;
    drawn_unpack = drawn->unpack;
    drawn->unpack = unpack_altered;
    alter = how;
    pack_shape();
}

static void use_extreme_codes(size_t row, code_block *block) {
    memset(block->codes, row % 2 ? 0xFF : 0, sizeof block->codes);
}

TEST(short_sums_never_overflow) {
    static float got[SIZE];
    set_shape(SAMPLE_EVEN_8, CODE_BLOCK, PANEL, false);
    alter_blocks(use_extreme_codes);
    round_inputs();
    for (size_t i = 0; i < SIZE; i++) first[i] = i / STRIDE % 2 ? -1 : 1;
    compare_sets("coded", try_multiply, 1, got);
    compare_sets("coded", try_multiply, 2, got);
    assert_close(relative_error(got, 2), 0, 1e-5);
}

/* Each column has one of the 256 bytes, as its codes if they are e4m3, and otherwise as its scales.
 */
static size_t first_byte;

static void use_every_byte(size_t row, code_block *block) {
    const code_scheme *scheme = &shape.stored.encoding->scheme;
    uint8_t byte = (uint8_t)(first_byte + row);
    if (scheme->levels == LEVELS_E4M3)
        memset(block->codes, byte, sizeof block->codes);
    else
        block->scales[0] = block->offsets[0] = (float)dtype_read(scheme->scale_type, &byte);
}

TEST(every_value_of_a_type_of_one_byte_is_kept) {
    static const sample_scheme schemes[] = {SAMPLE_E4M3, SAMPLE_DIVIDED, SAMPLE_POWERS,
                                            SAMPLE_NESTED_2};
    static float got[SIZE];
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        for (first_byte = 0; first_byte < 256; first_byte += PANEL) {
            set_shape(schemes[i], 16, PANEL, false);
            alter_blocks(use_every_byte);
            compare_sets("coded", try_multiply, 1, got);
            assert_decoded_products(got, 1);
        }
    }
}

TEST(a_product_keeps_nan_and_zeros) {
    static float got[SIZE];
    set_shape(SAMPLE_NESTED_4, CODE_BLOCK, PANEL, false);
    round_inputs();
    memset(first, 0, CODE_BLOCK * sizeof *first);
    first[STRIDE + 70] = NAN;
    first[2 * STRIDE + 37] = -INFINITY;
    compare_sets("coded", try_multiply, 4, got);
    assert_true(got[0] == 0 && isnan(got[STRIDE]) && isnan(got[2 * STRIDE]));
    assert_true(isfinite(got[3 * STRIDE]));
}

int main(int count, char **arguments) {
    start_trials(count, arguments);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_give_the_bits_of_the_decoded_weights),
        cmocka_unit_test(bytes_give_the_same_bits_in_every_set_and_batch),
        cmocka_unit_test(short_sums_never_overflow),
        cmocka_unit_test(every_value_of_a_type_of_one_byte_is_kept),
        cmocka_unit_test(a_product_keeps_nan_and_zeros),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&shape.memory);
    return failed;
}
