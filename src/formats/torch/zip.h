/* A zip archive in memory, zip64 included. Errors do not name the archive. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/map.h"

enum { ZIP_MAX_ENTRIES = 1 << 20, ZIP_MAX_GROWTH = 32 };

/* Mappings, each to be given to file_unmap. */
typedef ARRAY(span) mapping_list;

typedef struct zip_entry {
    span name;
    unsigned flags;
    unsigned method;
    uint32_t crc;
    uint64_t offset;
    uint64_t stored_size;
    uint64_t size;
    span contents; /* NULL data until it is read */
} zip_entry;

typedef struct zip {
    span bytes;
    ARRAY(zip_entry) entries;
    map by_name;
    size_t inflated;
} zip;

/* Reads the directory into a zeroed archive. Close the archive even after a failure. */
lq_status zip_open(zip *archive, span bytes, lq_error *error);
void zip_close(zip *archive);

/* NULL if there is no such entry. */
zip_entry *zip_find(const zip *archive, span name);
/* Sets the entry's contents. A stored entry is viewed in place, and its checksum is verified only
 * on request, since that reads all of it. A deflated one gets a mapping, which joins the list. */
lq_status zip_read(zip *archive, zip_entry *entry, bool verify, mapping_list *mappings,
                   lq_error *error);
