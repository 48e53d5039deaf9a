/* Memory for the large tables, in huge pages where the system offers them. With small pages, a
 * look-up waits longer for the TLB than for its data. */
#pragma once

#include <stddef.h>

/* As malloc, but aligned to a cache line at least. */
void *huge_alloc(size_t size);
/* The same, zeroed. */
void *huge_zeroed(size_t size);
