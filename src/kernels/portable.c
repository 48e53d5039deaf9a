#define PLAIN_LOOPS
#include "kernels/vector/portable.h"

#include "kernels/generic/all.h"

kernels portable_kernels(void) {
    return generic_kernels();
}
