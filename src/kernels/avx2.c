#include "kernels/vector/avx2.h"

#include "kernels/generic/all.h"

kernels avx2_kernels(void) {
    return generic_kernels();
}
