#include "tokenizer/scan/scan.h"

lq_status scanner_select(const scanner **scan, lq_error *error) {
    static const scanner *const scanners[ISA_COUNT] = {
        [ISA_PORTABLE] = &portable_scanner,
#ifdef __x86_64__
        [ISA_AVX2] = &avx2_scanner,
        [ISA_AVX512] = &avx512_scanner,
#else
        [ISA_NEON] = &neon_scanner,
#endif
    };
    isa set = ISA_PORTABLE;
    TRY(isa_select(&set, error));
    *scan = scanners[set];
    return LQ_OK;
}
