/* Large blocks of memory, in huge pages where the system offers them. With small pages, filling one
 * is mostly page faults, and a look-up waits longer for the TLB than for its data. */
#pragma once

#include <stddef.h>

enum { HUGE_PAGE = 2 << 20 };

/* Asks for the huge pages that lie wholly inside memory that is already allocated. */
void huge_advise(void *memory, size_t size);
/* As malloc, but aligned to a cache line at least. A large size is rounded up to huge pages. */
void *huge_alloc(size_t size);
/* The same, zeroed. */
void *huge_zeroed(size_t size);
