/* Reads protobuf's wire format: a message is a run of numbered fields, in any order. */
#pragma once

#include "formats/bytes.h"

typedef enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2, /* a string, a message or a packed list */
    WIRE_FIXED32 = 5
} wire_type;

/* The member that its type doesn't use is zero. */
typedef struct proto_field {
    uint32_t number;
    wire_type type;
    uint64_t value;
    span bytes; /* a view of the message */
} proto_field;

/* Takes the next field. False at the message's end, and where it is cut short or malformed, which
 * sets the cursor's `overrun`. */
bool proto_next(cursor *message, proto_field *field);

static inline float proto_float(const proto_field *field) {
    float value = 0;
    memcpy(&value, &field->value, sizeof value);
    return value;
}
