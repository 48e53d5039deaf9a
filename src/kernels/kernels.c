#include "kernels/kernels.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

extern const kernels portable_kernels, avx2_kernels, avx512_kernels, neon_kernels;
extern const multiplier avx512_bf16_multiplier, avx512_late_widening_multiplier;

/* Takes the integer multipliers from another set, on a CPU without VNNI or Arm's dot product. */
static void borrow_dot_products(kernels *set, const kernels *lender) {
    for (panel_format format = 0; format < PANEL_FORMATS; format++) {
        if (!panel_input_group(format)) continue;
        set->formats[format].multiply = lender->formats[format].multiply;
        set->formats[format].multiply_expanded = lender->formats[format].multiply_expanded;
        set->formats[format].spin = lender->formats[format].spin;
        set->formats[format].short_sum = lender->formats[format].short_sum;
    }
}

kernels kernels_for(isa set) {
    if (set == ISA_PORTABLE) return portable_kernels;
#if defined(__x86_64__)
    if (set == ISA_AVX2) return avx2_kernels;
    kernels chosen = avx512_kernels;
    if (!__builtin_cpu_supports("avx512vnni")) borrow_dot_products(&chosen, &avx2_kernels);
    // Zen shifts on other pipes than it multiplies on, so it widens weights for free as it goes.
    if (__builtin_cpu_is("amd")) chosen.formats[PANEL_BF16] = avx512_late_widening_multiplier;
    if (__builtin_cpu_supports("avx512bf16"))
        chosen.formats[PANEL_BF16_ROUNDED] = avx512_bf16_multiplier;
#else
    kernels chosen = neon_kernels;
    if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) borrow_dot_products(&chosen, &portable_kernels);
#endif
    return chosen;
}
