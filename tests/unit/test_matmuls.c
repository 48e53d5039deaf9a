/* The matmul of each format: against its twin, and that against double precision. */
#include "kernel_sets.h"

#include "backends/cpu/matrix.h"

static struct {
    panel_format format;
    size_t depth;
    size_t columns;
    bool expanded;
    size_t pause; /* the depth at which the product is taken up again; 0: it is not */
    float weights[PANEL * MOST_DEPTH];
    _Alignas(CACHE_LINE) float panel[PANEL * MOST_DEPTH];
    float spill[PANEL * MOST_DEPTH];
} shape;

static void pack_shape(const kernels *set) {
    lq_error error;
    pool *workers = NULL;
    weight view = {.name = "w",
                   .data = (const char *)shape.weights,
                   .type = DTYPE_F32,
                   .rows = shape.columns,
                   .columns = shape.depth,
                   .row_stride = shape.depth,
                   .column_stride = 1,
                   .run = shape.columns};
    assert_ok(pool_open(1, &workers, &error));
    assert_ok(matrices_pack(
        set, workers,
        &(matrix){.source = &view, .format = shape.format, .data = (char *)shape.panel}, 1,
        (char *)shape.spill, &(size_t){0}, &error));
    pool_close(workers);
}

static void multiply_packed(const kernels *set, size_t rows, float *out) {
    static float prepared[SIZE], expanded[PANEL * (MOST_DEPTH + DEPTH_STEP)];
    const multiplier *kernel = &set->formats[shape.format];
    for (size_t row = 0; kernel->prepare && row < rows; row++)
        kernel->prepare(&(preparation){first + row * STRIDE, shape.depth, prepared + row * STRIDE,
                                       NULL, kernel->short_sum, NULL});
    for (size_t k = 0, end; k < shape.depth; k = end) {
        end = k < shape.pause ? min_size(shape.pause, shape.depth) : shape.depth;
        product work = {.input = (const char *)(kernel->prepare ? prepared : first) +
                                 kernel->input_bytes(k),
                        .input_stride = STRIDE * sizeof(float),
                        .rows = rows,
                        .panel = (const char *)shape.panel + panel_bytes(shape.format, k),
                        .panel_stride = 0,
                        .depth = end - k,
                        .columns = shape.columns,
                        .output = out,
                        .output_stride = STRIDE,
                        .resume = k > 0};
        multiply_panel_with(kernel, shape.expanded, work, expanded);
    }
}

static void try_multiply(const kernels *set, size_t rows, float *out) {
    pack_shape(set);
    multiply_packed(set, rows, out);
}

/* The root mean square of the errors, over that of the results. */
static double relative_error(const float *got, size_t rows) {
    double errors = 0;
    double results = 0;
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < shape.columns; column++) {
            double sum = 0;
            for (size_t k = 0; k < shape.depth; k++)
                sum += (double)first[row * STRIDE + k] * shape.weights[column * shape.depth + k];
            errors += pow(got[row * STRIDE + column] - sum, 2);
            results += sum * sum;
        }
    }
    return sqrt(errors / results);
}

static void set_shape(panel_format format, size_t depth, size_t columns) {
    shape.format = tried_format = format;
    shape.depth = depth;
    shape.columns = columns;
    shape.expanded = false;
    shape.pause = 0;
    fill(shape.weights, depth * columns, 0.05F);
    fill(first, SIZE, 1);
}

static const char *const format_names[] = {"f32",  "f16",  "bf16", "rounded bf16",
                                           "int8", "int6", "int4"};

TEST(a_product_is_the_same_in_every_set_and_however_it_is_cut) {
    static const size_t depths[] = {1, 7, 64, 129, 192, MOST_DEPTH};
    static const size_t widths[] = {1, 17, 48, 64};
    static float whole[SIZE], part[SIZE];
    for (panel_format format = 0; format < PANEL_CODED; format++) {
        for (size_t rows = 1; rows <= MOST_ROWS; rows++) {
            set_shape(format, depths[(rows + format) % COUNT_OF(depths)],
                      widths[(rows / 2 + format) % COUNT_OF(widths)]);
            compare_sets(format_names[format], try_multiply, MOST_ROWS, whole);
            shape.expanded = rows % 3 == 0;
            shape.pause = rows % 2 * DEPTH_STEP;
            compare_sets(format_names[format], try_multiply, rows, part);
            assert_memory_equal(part, whole, rows * STRIDE * sizeof(float));
        }
    }
}

/* The mean of several draws, since that of one varies by 3%. */
static double noise(panel_format format, size_t short_sum, bool has_outliers) {
    enum { DRAWS = 12 };
    static float got[SIZE];
    kernels set = twin;
    set.formats[format].short_sum = short_sum;
    double total = 0;
    for (size_t draw = 0; draw < DRAWS; draw++) {
        set_shape(format, 320, PANEL);
        for (size_t row = 0; has_outliers && row < MOST_ROWS; row++)
            first[row * STRIDE + 20 * row] = 100;
        try_multiply(&set, MOST_ROWS, got);
        total += relative_error(got, MOST_ROWS);
    }
    return total / DRAWS;
}

/* Each bound is a little above the rounding noise of its format, even with a large outlier. That of
 * int4 is the noise of the best 16 levels for normal weights, after Lloyd and Max. */
TEST(products_are_as_accurate_as_their_formats) {
    static const double bounds[] = {1e-6, 3e-4, 2.5e-3, 3.5e-3, 0.01, 0.028, 0.0975};
    for (panel_format format = 0; format < PANEL_CODED; format++) {
        assert_close(noise(format, 0, false), 0, bounds[format]);
        assert_close(noise(format, 0, true), 0, bounds[format]);
        if (timing) time_trial(format_names[format], multiply_packed, 12);
    }
}

/* The noise of inputs is 1.8 times as large for sums of four, and 2.6 times for sums of eight. */
TEST(room_for_short_sums_costs_little_accuracy) {
    assert_close(noise(PANEL_INT8, 4, false), 0, 0.014);
    assert_close(noise(PANEL_INT6, 8, false), 0, 0.032);
    assert_close(noise(PANEL_INT4, 8, false), 0, 0.0975);
}

/* The Hadamard rotation turns one value into a block of equal sizes, so that every weight and input
 * is as large as it can be. Each pair of places gives another pattern of signs. */
TEST(short_sums_never_overflow) {
    static float got[SIZE];
    for (panel_format format = PANEL_INT8; format < PANEL_CODED; format++) {
        for (size_t place = 0; place < HADAMARD_BLOCK; place += MOST_ROWS / 2) {
            set_shape(format, HADAMARD_BLOCK, PANEL);
            memset(first, 0, sizeof first);
            memset(shape.weights, 0, sizeof shape.weights);
            for (size_t k = 0; k < HADAMARD_BLOCK; k++) shape.weights[k * HADAMARD_BLOCK + k] = 1;
            for (size_t row = 0; row < MOST_ROWS; row++)
                first[row * STRIDE + (place + row / 2) % HADAMARD_BLOCK] = row % 2 ? -1 : 1;
            compare_sets(format_names[format], try_multiply, MOST_ROWS, got);
            assert_close(relative_error(got, MOST_ROWS), 0, 0.02);
        }
    }
}

TEST(a_product_keeps_nan_and_zeros) {
    static float got[SIZE];
    for (panel_format format = 0; format < PANEL_CODED; format++) {
        set_shape(format, 192, PANEL);
        memset(first, 0, shape.depth * sizeof *first);
        memset(shape.weights, 0, shape.depth * sizeof *shape.weights);
        first[STRIDE + 70] = shape.weights[shape.depth + 150] = float_from_bits(0x7FFFFFFF);
        compare_sets(format_names[format], try_multiply, 3, got);
        assert_true(got[2] == 0 && got[2 * STRIDE] == 0);
        assert_true(isnan(got[STRIDE + 2]) && isnan(got[2 * STRIDE + 1]));
        assert_true(isfinite(got[2 * STRIDE + 2]));
    }
}

/* From a few weights that need patches to so many that blocks spill. */
TEST(compact_bf16_loses_nothing) {
    static const float unusual[] = {0, -0.0F, 0x1p-130F, -0x1p-40F, 0x1p100F, INFINITY, NAN};
    static const size_t gaps[] = {SIZE, 3001, 701, 127, 2};
    static float plain[PANEL * (MOST_DEPTH + 1)];
    static float expanded[SIZE], direct[SIZE];
    for (size_t i = 0; i < COUNT_OF(unusual) * COUNT_OF(gaps); i++) {
        set_shape(PANEL_BF16, MOST_DEPTH - i % 3, PANEL - i % 2);
        for (size_t at = 0; at < shape.depth * shape.columns; at++) {
            float drawn = at % gaps[i % COUNT_OF(gaps)] == i % 2 ? unusual[i / COUNT_OF(gaps)]
                                                                 : shape.weights[at];
            shape.weights[at] = widen_bf16((uint16_t)(float_bits(drawn) >> 16));
        }
        compare_sets("compact", try_multiply, 7, direct);
        shape.expanded = true;
        compare_sets("compact", try_multiply, 7, expanded);
        for (size_t at = 0; at < SIZE; at++)
            assert_true(direct[at] == expanded[at] || (isnan(direct[at]) && isnan(expanded[at])));
        twin.formats[PANEL_BF16].expand(shape.panel, shape.depth, plain);
        for (size_t at = 0; at < shape.depth * shape.columns; at++) {
            assert_int_equal(float_bits(plain[at % shape.depth * PANEL + at / shape.depth]),
                             float_bits(shape.weights[at]));
        }
    }
}

int main(int count, char **arguments) {
    start_trials(count, arguments);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_product_is_the_same_in_every_set_and_however_it_is_cut),
        cmocka_unit_test(products_are_as_accurate_as_their_formats),
        cmocka_unit_test(room_for_short_sums_costs_little_accuracy),
        cmocka_unit_test(short_sums_never_overflow),
        cmocka_unit_test(a_product_keeps_nan_and_zeros),
        cmocka_unit_test(compact_bf16_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
