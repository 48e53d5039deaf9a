#include "tokenizer/scan/scan.h"

const scanner *scanner_for(isa set) {
    static const scanner *const scanners[ISA_COUNT] = {
        [ISA_PORTABLE] = &portable_scanner,
#ifdef __x86_64__
        [ISA_AVX2] = &avx2_scanner,
        [ISA_AVX512] = &avx512_scanner,
#else
        [ISA_NEON] = &neon_scanner,
#endif
    };
    return scanners[isa_base(set)];
}
