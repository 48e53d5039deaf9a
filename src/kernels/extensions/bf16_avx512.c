#define WITH_BF16
#include "kernels/vector/avx512.h"

#include "kernels/generic/bf16_pairs.h"

void extend_with_bf16_avx512(kernels *set) {
    use_bf16_pairs(set);
}

DEFINE_MULTIPLY(multiply_plain_bf16, PANEL_BF16, true)

void extend_with_late_widening(kernels *set) {
    set->formats[PANEL_BF16].expand = restore_panel;
    set->formats[PANEL_BF16].multiply_many = multiply_plain_bf16;
}
