#include "kernels/vector/neon.h"

#include "kernels/generic/all.h"

kernels neon_kernels(void) {
    return generic_kernels();
}
