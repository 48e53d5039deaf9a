#include "base/huge.h"

#include "base/size.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64 };

void huge_advise(void *memory, size_t size) {
    size_t lead = round_up((uintptr_t)memory, HUGE_PAGE) - (uintptr_t)memory;
    if (size >= lead + HUGE_PAGE)
        madvise((char *)memory + lead, (size - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

void *huge_alloc(size_t size) {
    if (size > SIZE_MAX / 4) return NULL;
    size_t alignment = size >= HUGE_PAGE / 4 ? HUGE_PAGE : CACHE_LINE;
    size = round_up(max_size(size, 1), alignment);
    void *memory = aligned_alloc(alignment, size);
    if (memory) huge_advise(memory, size);
    return memory;
}

void *huge_zeroed(size_t size) {
    void *memory = huge_alloc(size);
    return memory ? memset(memory, 0, size) : NULL;
}
