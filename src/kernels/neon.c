#include "kernels/vector/neon.h"

#include "kernels/generic/all.h"

const kernels neon_kernels = GENERIC_KERNELS;
