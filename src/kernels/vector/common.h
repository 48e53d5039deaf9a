/* What every vector header needs. */
#pragma once

#include "kernels/half.h"
#include "kernels/kernels.h"

#include <string.h>

/* Kernels are templates: their constant arguments fold away only once they are inlined. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
