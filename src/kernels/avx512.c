#include "kernels/vector/avx512.h"

#include "kernels/generic/all.h"

kernels avx512_kernels(void) {
    return generic_kernels();
}
