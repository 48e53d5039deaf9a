/* Large blocks of memory, in huge pages where the system offers them. With small pages, filling one
 * is mostly page faults, and a look-up waits longer for the TLB than for its data. */
#pragma once

#include <stddef.h>

enum { HUGE_PAGE = 2 << 20 };

/* As malloc, but aligned to a cache line at least. */
void *huge_alloc(size_t size);
/* The same, zeroed. */
void *huge_zeroed(size_t size);
