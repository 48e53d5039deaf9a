/* Attention in 16-bit integers: against its twin, and that against double precision. */
#include "kernel_sets.h"

#include "backends/cpu/paged.h"

enum { KEYS = 200, MOST_HEAD = 80, PAGES = 4, SCORES = PAGES * PANEL };

static float queries[MOST_ROWS][MOST_HEAD], keys[KEYS][MOST_HEAD], values[KEYS][MOST_HEAD];

static size_t begin_of(size_t row) {
    return row % 3 * 37;
}

static size_t end_of(size_t row) {
    return KEYS - row * 9;
}

/* Its pages begin as NaN, as a freed page may. */
static void attend(const kernels *set, size_t head_size, float *out) {
    static _Alignas(CACHE_LINE) char memory[2][PAGES * PANEL * 256];
    static float weights[MOST_ROWS][SCORES], rounded[MOST_ROWS][MOST_HEAD];
    const cached states[] = {{.head_size = head_size, .transposed = true, .format = PANEL_SHORTS},
                             {.head_size = head_size, .format = PANEL_SHORTS}};
    memset(memory, 0xFF, sizeof memory);
    paged held[] = {in_buffer(memory[0], &states[0]), in_buffer(memory[1], &states[1])};
    const float *scales[PAGES];
    for (size_t i = 0; i < KEYS; i++) {
        cache_store(set, &states[0], page_at(&held[0], i / PANEL), i, keys[i]);
        cache_store(set, &states[1], page_at(&held[1], i / PANEL), i, values[i]);
        scales[i / PANEL] = scales_at(&held[1], i / PANEL);
    }
    float factors[MOST_ROWS], totals[MOST_ROWS];
    for (size_t row = 0; row < MOST_ROWS; row++)
        factors[row] = set->round_key(queries[row], head_size, (uint32_t *)rounded[row], 1);
    score_block block = {.weights = weights[0], .stride = SCORES, .rows = MOST_ROWS, .end = KEYS};
    score_keys(set, &block, (operand){rounded[0], MOST_HEAD}, &held[0], &held[1]);
    for (size_t row = 0; row < MOST_ROWS; row++) {
        weighing work = {weights[row], begin_of(row), end_of(row), KEYS, factors[row] / 4, scales};
        totals[row] = set->weigh(&work).total;
    }
    sum_values(set, &block, &held[1], out, STRIDE);
    for (size_t row = 0; row < MOST_ROWS; row++)
        set->scale(out + row * STRIDE, head_size, 1 / totals[row], out + row * STRIDE);
}

/* The root mean square of the errors, over that of the results. */
static double relative_error(size_t head_size) {
    static float got[SIZE];
    compare_sets("short attention", attend, head_size, got);
    double errors = 0, results = 0;
    for (size_t row = 0; row < MOST_ROWS; row++) {
        double scores[KEYS] = {0}, sums[MOST_HEAD] = {0}, total = 0, peak = -INFINITY;
        for (size_t i = begin_of(row); i < end_of(row); i++) {
            for (size_t k = 0; k < head_size; k++)
                scores[i] += (double)queries[row][k] * keys[i][k] / 4;
            peak = fmax(peak, scores[i]);
        }
        for (size_t i = begin_of(row); i < end_of(row); i++) {
            total += exp(scores[i] - peak);
            for (size_t k = 0; k < head_size; k++) sums[k] += exp(scores[i] - peak) * values[i][k];
        }
        for (size_t k = 0; k < head_size; k++) {
            errors += pow(got[row * STRIDE + k] - sums[k] / total, 2);
            results += pow(sums[k] / total, 2);
        }
    }
    return sqrt(errors / results);
}

static void draw_all(float key_size, float value_size) {
    fill(queries[0], (size_t)MOST_ROWS * MOST_HEAD, 2 / key_size);
    fill(keys[0], (size_t)KEYS * MOST_HEAD, key_size);
    fill(values[0], (size_t)KEYS * MOST_HEAD, value_size);
}

/* bf16 would round each value by 0.17%. */
TEST(it_is_as_accurate_at_any_size) {
    static const size_t heads[] = {1, 10, 16, 33, 64, MOST_HEAD};
    static const float sizes[] = {1, 1e-12F, 1e12F};
    for (size_t i = 0; i < COUNT_OF(heads) * COUNT_OF(sizes); i++) {
        draw_all(sizes[i % 3], sizes[i / 2 % 3]);
        assert_close(relative_error(heads[i / 3]), 0, 0.0015);
    }
}

TEST(a_large_channel_in_every_key_costs_little) {
    draw_all(1, 1);
    for (size_t i = 0; i < KEYS; i++) keys[i][3] += 300;
    for (size_t row = 0; row < MOST_ROWS; row++) queries[row][3] += 10;
    assert_close(relative_error(64), 0, 0.03);
}

TEST(a_key_with_most_of_the_weight_and_no_value_leaves_the_bits_to_the_others) {
    draw_all(1, 1);
    for (size_t i = 0; i < KEYS; i++) keys[i][0] = i == 80 ? 12 : 0;
    for (size_t row = 0; row < MOST_ROWS; row++) queries[row][0] = 4;
    memset(values[80], 0, sizeof values[80]);
    assert_close(relative_error(16), 0, 0.002);
}

TEST(the_largest_sums_do_not_overflow) {
    for (size_t k = 0; k < MOST_HEAD; k++) {
        for (size_t i = 0; i < KEYS; i++)
            keys[i][k] = values[i][k] = k % 2 ? 0x1.fffp0F : -0x1.fffp0F;
        for (size_t row = 0; row < MOST_ROWS; row++)
            queries[row][k] = keys[0][k] * (row % 2 ? 1 : -1);
    }
    assert_close(relative_error(MOST_HEAD), 0, 0.001);
}

TEST(what_is_not_finite_spoils_only_the_rows_that_see_it) {
    static float got[SIZE];
    for (size_t i = 0; i < 4; i++) {
        draw_all(1, 1);
        (i % 2 ? keys : values)[end_of(1)][5] = i / 2 ? NAN : INFINITY;
        attend(&twin, 64, got);
        assert_true(isnan(got[0]) && isfinite(got[STRIDE]));
    }
}

int main(int count, char **arguments) {
    start_trials(count, arguments);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_as_accurate_at_any_size),
        cmocka_unit_test(a_large_channel_in_every_key_costs_little),
        cmocka_unit_test(a_key_with_most_of_the_weight_and_no_value_leaves_the_bits_to_the_others),
        cmocka_unit_test(the_largest_sums_do_not_overflow),
        cmocka_unit_test(what_is_not_finite_spoils_only_the_rows_that_see_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
