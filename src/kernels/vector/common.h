/* What every vector header needs. */
#pragma once

#include "base/half.h"
#include "kernels/kernels.h"

#include <string.h>

/* Kernels are templates: their constant arguments fold away only once they are inlined. The
 * portable set, and any set under a sanitizer, would take minutes to compile that way. */
#if defined(PLAIN_LOOPS) || defined(SANITIZED)
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#endif

/* A function that is not inlined. An extension's file uses only some of them. */
#define KERNEL static __attribute__((unused))
