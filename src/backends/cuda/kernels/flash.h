/* The arguments of attention on tensor cores. */
#pragma once

#include "backends/cuda/kernels/operands.h"

enum {
    FLASH_SPAN_PAGES = 4, /* changing this changes the bits of results */
    FLASH_SPAN = FLASH_SPAN_PAGES * GPU_PAGE_TOKENS,
    FLASH_NARROW_HEAD = 256,      /* larger keys go to flash_wide */
    FLASH_MOST_PRODUCT_HEAD = 64, /* for products with positions, as in DeBERTa */
    FLASH_SPAN_EXTRA = 4,         /* floats after a span's sums: its top, its total and padding */
};

/* The shape of flash_wide. It fits a card with 99 KB of shared memory. */
enum {
    WIDE_QUERIES = 32,
    WIDE_ACROSS = 4, /* warps that share 16 queries */
    WIDE_THREADS = WIDE_QUERIES / 16 * WIDE_ACROSS * WARP,
    WIDE_TILE = 128, /* channels of one page's keys or values */
    WIDE_STAGES = 3,
    WIDE_TILE_BYTES = GPU_PAGE_TOKENS * (WIDE_TILE + 8) * 2,
    WIDE_QUERY_BYTES = WIDE_QUERIES * (LARGEST_KEY + 8) * 2,
    WIDE_BYTES =
        WIDE_STAGES * WIDE_TILE_BYTES + WIDE_QUERY_BYTES + WIDE_QUERIES * GPU_PAGE_TOKENS * 4,
};

typedef struct flash_arguments {
    attention_arguments attention; /* its queries and cache are f16 */
    uint16_t *operand;             /* if not NULL, takes the output in place of the floats */
    /* If more than 1, each span has a block of its own, and leaves its result in the scratch as
     * [row][head][span % spans][values.stride + FLASH_SPAN_EXTRA]. */
    int spans;
} flash_arguments;

/* Wider values are done in parts, each of which computes the scores again. */
#define FLASH_VALUE_PART(head_size) ((head_size) == 128 ? 128 : 64)
/* Queries wait in shared memory where registers are short, and there is room. */
#define FLASH_QUERY_BYTES(head_size, queries) \
    ((queries) == 64 && (head_size) <= 128 ? (queries) * (head_size)*2 : 0)
/* A page of keys and of values, each token with a spare chunk against bank conflicts. */
#define FLASH_STAGE_BYTES(head_size) \
    (GPU_PAGE_TOKENS * ((head_size) + FLASH_VALUE_PART(head_size) + 16) * 2)
