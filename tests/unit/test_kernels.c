/* Every kernel of every set against its portable twin, bit for bit, and the twin against double
 * precision. With --time it also prints each one's speed. */
#include "unit.h"

#include "backends/cpu/matrix.h"
#include "kernels/half.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_ROWS = 13,
    MOST_DEPTH = 333,
    MOST_WIDTH = 261,
    STRIDE = 4 * MOST_WIDTH + 7,
    SIZE = MOST_ROWS * STRIDE
};

static kernels twin;
static bool timing;
static uint64_t random_state = 1;

static float uniform(void) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (float)(random_state >> 40) * 0x1p-23F - 1;
}

static void fill(float *values, size_t count, float size) {
    for (size_t i = 0; i < count; i++) values[i] = size * (uniform() + uniform() + uniform());
}

static float first[SIZE], second[SIZE], third[SIZE];

/* Runs a kernel at one size. What it leaves alone in `out` must stay as it was. */
typedef void (*trial)(const kernels *set, size_t size, float *out);

static void time_trial(const char *name, trial run, size_t size) {
    static float out[SIZE];
    printf("%-22s", name);
    for (isa each = 0; each < ISA_COUNT; each++) {
        if (!isa_available(each)) continue;
        kernels set = kernels_for(each);
        size_t runs = 0;
        double start = machine_seconds();
        for (; machine_seconds() < start + 0.02; runs++) run(&set, size, out);
        printf("%10s %9.2f us", isa_name(each), (machine_seconds() - start) / (double)runs * 1e6);
    }
    puts("");
}

static void run_afresh(trial run, const kernels *set, size_t size, float *out) {
    memset(out, 0x55, SIZE * sizeof *out);
    run(set, size, out);
}

/* The portable set, leaving room for the short sums of another. Its own sums can't overflow. */
static kernels twin_of(const kernels *set) {
    kernels alike = twin;
    for (panel_format format = 0; format < PANEL_FORMATS; format++)
        alike.formats[format].short_sum = set->formats[format].short_sum;
    return alike;
}

/* Leaves what the portable set gives in `plain`. */
static void compare_sets(const char *name, trial run, size_t size, float *plain) {
    static float got[SIZE], expected[SIZE];
    run_afresh(run, &twin, size, plain);
    for (isa each = ISA_PORTABLE + 1; each < ISA_COUNT; each++) {
        if (!isa_available(each)) continue;
        kernels set = kernels_for(each);
        kernels alike = twin_of(&set);
        run_afresh(run, &alike, size, expected);
        run_afresh(run, &set, size, got);
        for (size_t i = 0; i < SIZE; i++) {
            if (float_bits(got[i]) != float_bits(expected[i]) &&
                !(isnan(got[i]) && isnan(expected[i])))
                fail_msg("%s of %zu, %s: value %zu is %a, not %a", name, size, isa_name(each), i,
                         got[i], expected[i]);
        }
    }
}

static void assert_close(double got, double expected, double tolerance) {
    if (!(fabs(got - expected) <= tolerance))
        fail_msg("%.9g is not within %g of %.9g", got, tolerance, expected);
}

/* ---- Rows -------------------------------------------------------------------------------------
 */

static void try_combine(const kernels *set, size_t size, float *out) {
    for (activation kind = 0; kind < ACTIVATIONS; kind++) {
        combination work = {2,
                            size,
                            {first, STRIDE},
                            .activate = kind,
                            .output = out + 2 * kind * STRIDE,
                            .output_stride = STRIDE};
        if (size % 2) work.bias = second;
        if (size % 3) work.factor = (operand){second, STRIDE};
        if (size % 5) work.addend = (operand){third, 0};
        set->combine(&work);
    }
}

static void try_normalize(const kernels *set, size_t size, float *out) {
    set->normalize(&(normalization){size, true, 1e-5F, second, third}, first, out);
    set->normalize(&(normalization){size, false, 1e-6F, second}, first, out + STRIDE);
}

static void try_rotate(const kernels *set, size_t size, float *out) {
    set->rotate(&(rotation){size, false, second, third}, first, out);
    set->rotate(&(rotation){size, true, second, third}, first, out + STRIDE);
}

static void try_softmax(const kernels *set, size_t size, float *out) {
    out[0] = set->maximum(first, size);
    out[1] = set->exponentiate(first, size, out[0], 0.7F, out + 3);
    out[2] = (float)set->find_at_least(first, size, out[0]);
    set->scale(out + 3, size, 1 / out[1], out + 3);
    out[STRIDE] = set->dot(first, second, size);
}

static void try_recurrence(const kernels *set, size_t size, float *out) {
    memcpy(out, second, size * sizeof *out);
    set->lstm_cell(first, size, out, out + STRIDE);
    out[STRIDE - 1] = set->additive_score(first, second, third, size);
}

static void try_conversions(const kernels *set, size_t size, float *out) {
    uint16_t halves[MOST_WIDTH];
    set->narrow_f16(first, size, halves);
    set->widen_f16(halves, size, out);
    set->widen_bf16(halves, size, out + MOST_WIDTH);
    set->transpose((operand){first, MOST_WIDTH + 1}, size % (LANES + 1), size, out + STRIDE,
                   LANES + 3);
}

static void compare_row_kernels(bool timed) {
    static const struct {
        const char *name;
        trial run;
    } all[] = {{"combine", try_combine},       {"normalize", try_normalize},
               {"rotate", try_rotate},         {"softmax", try_softmax},
               {"recurrence", try_recurrence}, {"conversions", try_conversions}};
    static const size_t sizes[] = {1, 2, 15, 16, 17, 30, 47, 64, 100, MOST_WIDTH};
    static float expected[SIZE];
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        for (size_t k = 0; k < COUNT_OF(sizes); k++)
            compare_sets(all[i].name, all[i].run, sizes[k], expected);
        if (timed) time_trial(all[i].name, all[i].run, 256);
    }
}

static void fill_operands(void) {
    fill(first, SIZE, 3);
    fill(second, SIZE, 1);
    fill(third, SIZE, 1);
}

TEST(row_kernels_agree) {
    fill_operands();
    compare_row_kernels(timing);
}

TEST(row_kernels_agree_on_extreme_values) {
    static const float extremes[] = {0,     -0.0F, 1e-40F, -3e-6F, 6.1e-5F,   65519,
                                     -7e4F, 87.5F, -87.5F, 1e30F,  -INFINITY, INFINITY};
    fill_operands();
    for (size_t i = 0; i < SIZE; i += 5) first[i] = extremes[i / 5 % COUNT_OF(extremes)];
    compare_row_kernels(false);
}

static double activated(activation kind, double x) {
    switch (kind) {
    case ACTIVATION_RELU: return fmax(x, 0);
    case ACTIVATION_GELU: return x * erfc(-x / sqrt(2)) / 2;
    case ACTIVATION_GELU_TANH:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case ACTIVATION_SILU: return x / (1 + exp(-x));
    case ACTIVATION_TANH: return tanh(x);
    default: return x;
    }
}

TEST(activations_and_exp_are_accurate) {
    for (int step = -3000; step <= 3000; step++) {
        float x = (float)(step * abs(step)) * 1e-5F;
        float y = 0;
        for (activation kind = 0; kind < ACTIVATIONS; kind++) {
            twin.combine(&(combination){1, 1, {&x}, .activate = kind, .output = &y});
            assert_close(y, activated(kind, x), 3e-7 * fmin(1, fabsf(x)) + 3e-7 * fabsf(y));
        }
        if (fabsf(x) < 87)
            assert_close(twin.exponentiate(&x, 1, 0, 1, NULL), exp(x), 2e-7 * exp(x));
    }
}

TEST(nan_stays_nan) {
    float x = NAN;
    float y = 0;
    for (activation kind = 0; kind < ACTIVATIONS; kind++) {
        twin.combine(&(combination){1, 1, {&x}, .activate = kind, .output = &y});
        assert_true(isnan(y));
    }
    assert_true(isnan(twin.exponentiate(&x, 1, 0, 1, NULL)));
}

/* ---- Matmuls ----------------------------------------------------------------------------------
 */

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
    weight view = {"w",           (const char *)shape.weights,
                   false,         DTYPE_F32,
                   shape.columns, shape.depth,
                   shape.depth,   1,
                   shape.columns};
    assert_ok(pool_open(1, &workers, &error));
    assert_ok(matrices_pack(set, workers, &(matrix){&view, shape.format, (char *)shape.panel}, 1,
                            (char *)shape.spill, &error));
    pool_close(workers);
}

static void multiply_packed(const kernels *set, size_t rows, float *out) {
    static float prepared[SIZE], expanded[PANEL * (MOST_DEPTH + DEPTH_STEP)];
    const multiplier *kernel = &set->formats[shape.format];
    for (size_t row = 0; kernel->prepare && row < rows; row++)
        kernel->prepare(&(preparation){first + row * STRIDE, shape.depth, prepared + row * STRIDE,
                                       NULL, kernel->short_sum});
    for (size_t k = 0, end; k < shape.depth; k = end) {
        end = k < shape.pause ? min_size(shape.pause, shape.depth) : shape.depth;
        product work = {(const char *)(kernel->prepare ? prepared : first) + kernel->input_bytes(k),
                        STRIDE * sizeof(float),
                        rows,
                        (const char *)shape.panel + panel_bytes(shape.format, k),
                        0,
                        end - k,
                        shape.columns,
                        out,
                        STRIDE,
                        k > 0};
        bool expands = shape.expanded && kernel->expand;
        if (expands) {
            kernel->expand(work.panel, work.depth, expanded);
            work.panel = expanded;
        }
        (expands ? kernel->multiply_expanded : kernel->multiply)(&work);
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
    shape.format = format;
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
    for (panel_format format = 0; format < PANEL_FORMATS; format++) {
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

/* Each bound is a little above the rounding noise of its format, even with a large outlier. That of
 * int4 is the noise of the best 16 levels for normal weights, after Lloyd and Max. */
TEST(products_are_as_accurate_as_their_formats) {
    static const double bounds[] = {1e-6, 3e-4, 2.5e-3, 3.5e-3, 0.01, 0.028, 0.0975};
    static float got[SIZE];
    for (panel_format format = 0; format < PANEL_FORMATS; format++) {
        for (size_t outlier = 0; outlier < 2; outlier++) {
            set_shape(format, 320, PANEL);
            for (size_t row = 0; outlier && row < MOST_ROWS; row++)
                first[row * STRIDE + 20 * row] = 100;
            compare_sets(format_names[format], try_multiply, MOST_ROWS, got);
            assert_close(relative_error(got, MOST_ROWS), 0, bounds[format]);
        }
        if (timing) time_trial(format_names[format], multiply_packed, 12);
    }
}

/* The noise of inputs is 1.8 times as large for sums of four, and 2.6 times for sums of eight. */
TEST(room_for_short_sums_costs_little_accuracy) {
    static const struct {
        panel_format format;
        size_t short_sum;
        double bound;
    } cases[] = {{PANEL_INT8, 4, 0.015}, {PANEL_INT6, 8, 0.033}, {PANEL_INT4, 8, 0.099}};
    static float got[SIZE];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        kernels coarse = twin;
        coarse.formats[cases[i].format].short_sum = cases[i].short_sum;
        set_shape(cases[i].format, 320, PANEL);
        try_multiply(&coarse, MOST_ROWS, got);
        assert_close(relative_error(got, MOST_ROWS), 0, cases[i].bound);
    }
}

/* Mixing turns one value into a block of equal sizes, so that every weight and input is as large as
 * it can be. Each pair of places gives another pattern of signs. */
TEST(short_sums_never_overflow) {
    static float got[SIZE];
    for (panel_format format = PANEL_INT8; format < PANEL_FORMATS; format++) {
        for (size_t place = 0; place < MIX_BLOCK; place += MOST_ROWS / 2) {
            set_shape(format, MIX_BLOCK, PANEL);
            memset(first, 0, sizeof first);
            memset(shape.weights, 0, sizeof shape.weights);
            for (size_t k = 0; k < MIX_BLOCK; k++) shape.weights[k * MIX_BLOCK + k] = 1;
            for (size_t row = 0; row < MOST_ROWS; row++)
                first[row * STRIDE + (place + row / 2) % MIX_BLOCK] = row % 2 ? -1 : 1;
            compare_sets(format_names[format], try_multiply, MOST_ROWS, got);
            assert_close(relative_error(got, MOST_ROWS), 0, 0.02);
        }
    }
}

TEST(a_product_keeps_nan_and_zeros) {
    static float got[SIZE];
    for (panel_format format = 0; format < PANEL_FORMATS; format++) {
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
    timing = count > 1 && strcmp(arguments[1], "--time") == 0;
    twin = kernels_for(ISA_PORTABLE);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(row_kernels_agree),
        cmocka_unit_test(row_kernels_agree_on_extreme_values),
        cmocka_unit_test(activations_and_exp_are_accurate),
        cmocka_unit_test(nan_stays_nan),
        cmocka_unit_test(a_product_is_the_same_in_every_set_and_however_it_is_cut),
        cmocka_unit_test(products_are_as_accurate_as_their_formats),
        cmocka_unit_test(room_for_short_sums_costs_little_accuracy),
        cmocka_unit_test(short_sums_never_overflow),
        cmocka_unit_test(a_product_keeps_nan_and_zeros),
        cmocka_unit_test(compact_bf16_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
