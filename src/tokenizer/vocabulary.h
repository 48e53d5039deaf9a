/* Tokens and their ids, in both directions. A zeroed vocabulary is empty. A token's text stays
 * where it is until the next vocabulary_put. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"

enum { MAX_TOKEN_IDS = 1 << 22, MAX_TOKEN_SIZE = 1 << 16, NO_TOKEN = -1 };

typedef struct vocabulary_entry {
    uint32_t offset;
    uint32_t size;
    int32_t id;
} vocabulary_entry;

typedef struct vocabulary {
    buffer text;
    ARRAY(vocabulary_entry) entries; /* one for each distinct token */
    ARRAY(uint32_t) by_id;           /* an entry's place plus one, or 0 */
    uint32_t *slots;                 /* the same, under a few bits of the token's hash */
    size_t slot_count;
} vocabulary;

/* Makes room for `count` tokens in all. */
lq_status vocabulary_reserve(vocabulary *tokens, size_t count, lq_error *error);
/* Copies the token. One that is there already takes the new id, and its old id still spells it. */
lq_status vocabulary_put(vocabulary *tokens, span token, int64_t id, lq_error *error);
/* The token's id, or NO_TOKEN. */
int32_t vocabulary_find(const vocabulary *tokens, span token);
/* Starts to fetch what finding or putting the token will need. */
void vocabulary_expect(const vocabulary *tokens, span token);
void vocabulary_free(vocabulary *tokens);

static inline span entry_text(const vocabulary *tokens, const vocabulary_entry *entry) {
    return (span){tokens->text.data + entry->offset, entry->size};
}

/* Its data is NULL if no token has this id. */
static inline span vocabulary_token(const vocabulary *tokens, int32_t id) {
    if (id < 0 || (size_t)id >= tokens->by_id.count || !tokens->by_id.items[id]) return (span){0};
    return entry_text(tokens, &tokens->entries.items[tokens->by_id.items[id] - 1]);
}
