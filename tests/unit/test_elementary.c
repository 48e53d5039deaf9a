#include "base/elementary.h"
#include "unit.h"

#include <float.h>
#include <stdlib.h>

enum { TRIALS = 20000 };

static double uniform(unsigned short seed[3], double low, double high) {
    return low + (high - low) * erand48(seed);
}

static void assert_close(double got, long double wanted, double ulps) {
    if (fabsl(got - wanted) > ulps * DBL_EPSILON * fabsl(wanted))
        fail_msg("got %a, wanted %La", got, wanted);
}

TEST(agrees_with_long_double) {
    unsigned short seed[3] = {1, 2, 3};
    for (int i = 0; i < TRIALS; i++) {
        double x = uniform(seed, -700, 700), near_one = uniform(seed, 0.5, 2);
        assert_close(exact_exp(x), expl(x), 1);
        assert_close(exact_log(exp(x)), logl(exp(x)), 1);
        assert_close(exact_log(near_one), logl(near_one), 1);
        double base = uniform(seed, 0, 1e7), exponent = uniform(seed, -8, 8);
        assert_close(exact_pow(base, exponent), powl(base, exponent), 1);

        double angle = ldexp(uniform(seed, -1, 1), i % 32), sine = 0, cosine = 0;
        exact_sin_cos(angle, &sine, &cosine);
        assert_close(sine, sinl(angle), 2);
        assert_close(cosine, cosl(angle), 2);
    }
}

TEST(handles_the_edges) {
    assert_true(exact_exp(0) == 1 && exact_exp(-INFINITY) == 0 && exact_exp(710) == INFINITY);
    assert_true(exact_exp(-745) == 0x1p-1074 && isnan(exact_exp(NAN)));
    assert_true(exact_log(1) == 0 && exact_log(0) == -INFINITY && exact_log(INFINITY) == INFINITY);
    assert_true(isnan(exact_log(-1)) && isnan(exact_log(NAN)));
    assert_close(exact_log(0x1p-1074), logl(0x1p-1074L), 1);
    assert_true(exact_pow(0, 0) == 1 && exact_pow(0, 2) == 0 && exact_pow(0, -1) == INFINITY);
    assert_true(exact_pow(7, 1) == 7 && exact_pow(2, 10) == 1024 && exact_pow(0.5, INFINITY) == 0);
    assert_true(isnan(exact_pow(-2, 0.5)) && exact_pow(INFINITY, -1) == 0);

    double sine = 1, cosine = 0;
    exact_sin_cos(0, &sine, &cosine);
    assert_true(sine == 0 && cosine == 1);
    exact_sin_cos(INFINITY, &sine, &cosine);
    assert_true(isnan(sine) && isnan(cosine));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_long_double),
        cmocka_unit_test(handles_the_edges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
