#include "kernels/vector/avx512.h"

#include "kernels/extensions/tile_config.h"

/* Assembly, since GCC's intrinsics do not tell it what memory they touch. */
#define TILE(number) "%%tmm" #number
#define tile_configure(config) __asm__ volatile("ldtilecfg %0" : : "m"(*(config)))
#define tile_release() __asm__ volatile("tilerelease" ::)
#define tile_zero(to) __asm__ volatile("tilezero " TILE(to)::)
#define tile_load(to, memory, stride)                     \
    __asm__ volatile("tileloadd (%0, %1, 1), " TILE(to)   \
                     :                                    \
                     : "r"(memory), "r"((size_t)(stride)) \
                     : "memory")
#define tile_store(from, memory, stride)                      \
    __asm__ volatile("tilestored " TILE(from) ", (%0, %1, 1)" \
                     :                                        \
                     : "r"(memory), "r"((size_t)(stride))     \
                     : "memory")
/* The inputs are signed, and the weights are not. */
#define tile_dot_bytes(sums, inputs, weights) \
    __asm__ volatile("tdpbsud " TILE(weights) ", " TILE(inputs) ", " TILE(sums)::)
#define tile_dot_pairs(sums, inputs, weights) \
    __asm__ volatile("tdpbf16ps " TILE(weights) ", " TILE(inputs) ", " TILE(sums)::)

#include "kernels/extensions/amx.h"

void extend_with_amx(kernels *set) {
    use_amx(set);
}
