/* What every vector header needs. */
#pragma once

#include "kernels/half.h"
#include "kernels/kernels.h"

#include <string.h>

/* Kernels are templates: their constant arguments fold away only once they are inlined. A sanitizer
 * would take minutes to instrument every instance, so it gets the same code as plain loops. */
#ifdef SANITIZED
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#endif
