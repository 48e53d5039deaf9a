#include "kernels/kernels.h"

#include <pthread.h>
#include <stdlib.h>

#if defined(__x86_64__)

kernels kernels_for(isa set) {
    if (set == ISA_PORTABLE) return portable_kernels();
    kernels chosen = isa_base(set) == ISA_AVX2 ? avx2_kernels() : avx512_kernels();
    if (set == ISA_AVX_VNNI) extend_with_vnni_avx2(&chosen);
    if (set != ISA_AVX512 && set != ISA_AMX) return chosen;
    if (__builtin_cpu_supports("avx512vnni")) extend_with_vnni_avx512(&chosen);
    // Zen shifts on other pipes than it multiplies on, so it widens weights for free as it goes.
    // Intel's instruction for pairs of bf16 is slower than its multiply-adds, unless on tiles.
    bool is_zen = __builtin_cpu_is("amd");
    if (is_zen) extend_with_late_widening(&chosen);
    if (set == ISA_AMX || (is_zen && __builtin_cpu_supports("avx512bf16")))
        extend_with_bf16_avx512(&chosen);
    if (set == ISA_AMX) extend_with_amx(&chosen);
    return chosen;
}

#define UNTRIED ISA_AMX
#define TWIN ISA_AVX512

#else

#include <sys/auxv.h>

kernels kernels_for(isa set) {
    kernels portable = portable_kernels();
    if (set == ISA_PORTABLE) return portable;
    kernels chosen = neon_kernels();
    for (panel_format format = 0; format < PANEL_FORMATS; format++)
        if (panel_input_group(format) && !(getauxval(AT_HWCAP) & HWCAP_ASIMDDP))
            chosen.formats[format] = portable.formats[format];
    if (set != ISA_I8MM) return chosen;
    extend_with_i8mm(&chosen);
    if (getauxval(AT_HWCAP2) & HWCAP2_BF16) extend_with_bf16_neon(&chosen);
    return chosen;
}

#define UNTRIED ISA_I8MM
#define TWIN ISA_NEON

#endif

static bool untried_is_sound;

static void check_untried(void) {
    kernels untried = kernels_for(UNTRIED), twin = kernels_for(TWIN);
    untried_is_sound = kernels_agree(&untried, &twin);
}

lq_status kernels_select(isa *set, lq_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    TRY(isa_select(set, error));
    if (*set != UNTRIED) return LQ_OK;
    pthread_once(&once, check_untried);
    if (untried_is_sound) return LQ_OK;
    *set = TWIN;
    if (!isa_is_forced()) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "LOQUO_KERNELS=%s: that set gives other results than %s on this CPU: please report "
                "what `loquo selftest` prints",
                isa_name(UNTRIED), isa_name(TWIN));
}
