/* The kernels that work along a row: against their twins, and those against double precision. */
#include "kernel_sets.h"

static float second[SIZE], third[SIZE];

static void try_combine(const kernels *set, size_t size, float *out) {
    for (activation kind = 0; kind < ACTIVATIONS; kind++) {
        combination work = {.rows = 2,
                            .columns = size,
                            .input = {first, STRIDE},
                            .activate = kind,
                            .output = out + (size_t)kind * STRIDE,
                            .output_stride = STRIDE / 2};
        if (size % 2) work.bias = second;
        if (size % 3) work.factor = (operand){second, STRIDE};
        if (size % 5) work.addend = (operand){third, 0};
        set->combine(&work);
    }
}

static void try_normalize(const kernels *set, size_t size, float *out) {
    set->normalize(&(normalization){size, true, 1e-5F, second, third}, first, out);
    set->normalize(
        &(normalization){.width = size, .centered = false, .epsilon = 1e-6F, .gain = second}, first,
        out + STRIDE);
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

static void try_simple_rows(const kernels *set, size_t size, float *out) {
    set->affine(first, size, -1.7F, 0.3F, out);
    set->clamp(first, size, -1, 2, out + STRIDE);
    set->weighted_sum(first, second, 3, size, out + 2 * STRIDE);
}

static void try_running_states(const kernels *set, size_t size, float *out) {
    const float *const inputs[] = {first, first + STRIDE, first + 2 * STRIDE};
    set->convolve(&(convolution){.channels = size,
                                 .taps = COUNT_OF(inputs),
                                 .inputs = inputs,
                                 .weights = {.data = second, .stride = STRIDE},
                                 .bias = size % 2 ? third : NULL},
                  out);
    state_strip work = {.state = out + 2 * STRIDE,
                        .columns = size % 3 ? min_size(size, LANES) : STRIP,
                        .key_size = min_size(size, 40),
                        .delta_rule = size % 2,
                        .tokens = 1 + size % 7,
                        .queries = {.data = second, .stride = STRIDE},
                        .keys = {.data = third, .stride = STRIDE},
                        .values = {.data = first, .stride = STRIDE},
                        .steps = {.data = second, .stride = 1},
                        .rates = {.data = third, .stride = 1},
                        .log_decay = -0.4F,
                        .skip = size % 5 ? second : NULL,
                        .output = out + STRIDE,
                        .output_stride = STRIP + 1,
                        .next = (const char *)out};
    memcpy(work.state, third, work.key_size * work.columns * sizeof *out);
    set->attend_linearly(&work);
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
    } all[] = {{"combine", try_combine},         {"normalize", try_normalize},
               {"rotate", try_rotate},           {"softmax", try_softmax},
               {"recurrence", try_recurrence},   {"conversions", try_conversions},
               {"simple rows", try_simple_rows}, {"running states", try_running_states}};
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
    case ACTIVATION_SIGMOID: return 1 / (1 + exp(-x));
    case ACTIVATION_SOFTPLUS: return log1p(exp(x));
    case ACTIVATION_RELU_SQUARED: return fmax(x, 0) * fmax(x, 0);
    case ACTIVATION_QUICK_GELU: return x / (1 + exp(-1.702 * x));
    default: return x;
    }
}

TEST(activations_and_exp_are_accurate) {
    for (int step = -3000; step <= 3000; step++) {
        float x = (float)(step * abs(step)) * 1e-5F;
        float y = 0;
        for (activation kind = 0; kind < ACTIVATIONS; kind++) {
            twin.combine(&(combination){
                .rows = 1, .columns = 1, .input = {.data = &x}, .activate = kind, .output = &y});
            assert_close(y, activated(kind, x), 3e-7 * fmin(1, fabsf(x)) + 3e-7 * fabsf(y));
        }
        double power = exp((double)x);
        if (fabsf(x) < 87) assert_close(twin.exponentiate(&x, 1, 0, 1, NULL), power, 2e-7 * power);
    }
}

TEST(nan_stays_nan) {
    float x = NAN;
    float y = 0;
    for (activation kind = 0; kind < ACTIVATIONS; kind++) {
        twin.combine(&(combination){
            .rows = 1, .columns = 1, .input = {.data = &x}, .activate = kind, .output = &y});
        assert_true(isnan(y));
    }
    assert_true(isnan(twin.exponentiate(&x, 1, 0, 1, NULL)));
}

int main(int count, char **arguments) {
    start_trials(count, arguments);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(row_kernels_agree),
        cmocka_unit_test(row_kernels_agree_on_extreme_values),
        cmocka_unit_test(activations_and_exp_are_accurate),
        cmocka_unit_test(nan_stays_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
