/* Compares a kernel of every set with its portable twin, bit for bit. With --time, a program also
 * prints each one's speed. */
#pragma once

#include "numbers.h"

#include "base/half.h"
#include "kernels/kernels.h"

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
static panel_format tried_format; /* if the kernel is a matmul */

static __attribute__((unused)) float first[SIZE]; /* the input */

/* Runs a kernel at one size. What it leaves alone in `out` must stay as it was. */
typedef void (*trial)(const kernels *set, size_t size, float *out);

static inline void time_trial(const char *name, trial run, size_t size) {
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

static inline void run_afresh(trial run, const kernels *set, size_t size, float *out) {
    memset(out, 0x55, SIZE * sizeof *out);
    run(set, size, out);
}

/* The portable set, leaving room for the short sums of another. Its own sums can't overflow. */
static inline kernels twin_of(const kernels *set) {
    kernels alike = twin;
    for (panel_format format = 0; format < PANEL_FORMATS; format++)
        alike.formats[format].short_sum = set->formats[format].short_sum;
    return alike;
}

/* Leaves what the portable set gives in `plain`. */
static inline void compare_sets(const char *name, trial run, size_t size, float *plain) {
    static float got[SIZE], expected[SIZE];
    run_afresh(run, &twin, size, plain);
    for (isa each = ISA_PORTABLE + 1; each < ISA_COUNT; each++) {
        if (!isa_available(each)) continue;
        kernels set = kernels_for(each);
        kernels alike = twin_of(&set);
        run_afresh(run, &alike, size, expected);
        run_afresh(run, &set, size, got);
        for (size_t i = 0; i < SIZE; i++) {
            if (set.formats[tried_format].rounds_its_own_way && fabsf(got[i] - expected[i]) < 1e-5F)
                continue;
            if (float_bits(got[i]) != float_bits(expected[i]) &&
                !(isnan(got[i]) && isnan(expected[i])))
                fail_msg("%s of %zu, %s: value %zu is %a, not %a", name, size, isa_name(each), i,
                         got[i], expected[i]);
        }
    }
}

static inline void start_trials(int count, char **arguments) {
    timing = count > 1 && strcmp(arguments[1], "--time") == 0;
    twin = kernels_for(ISA_PORTABLE);
}
