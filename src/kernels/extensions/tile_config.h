/* The shapes of AMX's tiles, as its instruction reads them. */
#pragma once

#include <stdint.h>

enum { TILES = 8 };

typedef struct tile_config {
    _Alignas(64) uint8_t palette;
    uint8_t first_row;
    uint8_t reserved[14];
    uint16_t bytes[16]; /* in a row */
    uint8_t rows[16];
} tile_config;
