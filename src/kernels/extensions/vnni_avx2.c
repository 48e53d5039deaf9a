#define WITH_VNNI
#include "kernels/vector/avx2.h"

#include "kernels/generic/dots.h"

void extend_with_vnni_avx2(kernels *set) {
    use_dot_products(set);
}
