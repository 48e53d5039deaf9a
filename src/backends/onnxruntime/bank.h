/* The key/value cache, which never leaves the device. Each run of a graph gives a bank: the keys
 * and values of its batch, row by row. A bank never changes, so sequences share one freely. When
 * the rows of the next batch lie in several banks or in another order, a small graph gathers them.
 */
#pragma once

#include "backends/onnxruntime/program.h"

/* What each of a bank's tensors is: [rows, heads, slots, head size]. */
typedef struct bank_format {
    size_t tensors; /* a key and a value for each layer; 0 if there is no cache */
    element type;
    size_t heads, head_size;
} bank_format;

typedef struct bank_row {
    uint64_t serial; /* rows with the same one hold the same tokens */
    size_t first_slot;
    size_t tokens;
} bank_row;

typedef struct bank {
    struct vault *owner;
    size_t references;
    size_t row_count, slots;
    bank_row *rows;
    ort_value *tensors[];
} bank;

/* One session's banks of one side. Set the first two fields, and zero the rest. */
typedef struct vault {
    const device *place;
    bank_format format;
    program gatherers[2]; /* from one bank, and from two */
    uint64_t last_serial;
    size_t bytes, peak_bytes;
} vault;

/* Where a sequence's tokens are. A zeroed one has none. */
typedef struct holding {
    bank *from;
    size_t row;
} holding;

size_t bank_token_bytes(const bank_format *format);
layout bank_layout(const bank_format *format, size_t rows, size_t slots);

/* Release its banks first. */
void vault_close(vault *self);
/* A bank with one reference, empty rows and no tensors yet. NULL if memory ran out. */
bank *bank_create(vault *owner, size_t rows, size_t slots);
void bank_release(bank *self);

/* Moves a holding to a row of a bank, or with NULL empties it. */
void holding_set(holding *self, bank *to, size_t row);
size_t holding_tokens(const holding *self);

typedef struct arrangement {
    holding *const *wanted; /* for the first rows */
    size_t count;
    size_t rows;
    size_t slots;     /* 0: as many as it takes */
    bool flush_right; /* each row's tokens end at the last slot, rather than begin at the first */
} arrangement;

/* Gives a reference to a bank that is so arranged, and moves the holdings there. */
lq_status vault_arrange(vault *self, arrangement plan, bank **arranged, lq_error *error);
