#include "kernels/vector/avx2.h"

#include "kernels/generic/all.h"

const kernels avx2_kernels = GENERIC_KERNELS;
