#define WITH_VNNI
#include "kernels/vector/avx512.h"

#include "kernels/generic/dots.h"

void extend_with_vnni_avx512(kernels *set) {
    use_dot_products(set);
}
