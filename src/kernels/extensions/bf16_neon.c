#define WITH_BF16
#include "kernels/vector/neon.h"

#include "kernels/generic/bf16_pairs.h"

void extend_with_bf16_neon(kernels *set) {
    use_bf16_pairs(set);
    set->formats[PANEL_BF16_ROUNDED].rounds_its_own_way = true;
}
