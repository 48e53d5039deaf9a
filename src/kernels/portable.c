#define PLAIN_LOOPS
#include "kernels/vector/portable.h"

#include "kernels/generic/all.h"

const kernels portable_kernels = GENERIC_KERNELS;
