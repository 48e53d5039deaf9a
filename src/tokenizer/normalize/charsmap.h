/* SentencePiece's precompiled table of replacements. */
#pragma once

#include "base/arena.h"
#include "tokenizer/passage.h"
#include "tokenizer/trie.h"

typedef struct charsmap {
    const uint32_t *units; /* a double-array trie in the layout of darts-clone */
    size_t unit_count;
    span replacements; /* each ends in a NUL */
    /* The tokenizers library goes by graphemes and shortest keys, SentencePiece by longest keys. */
    bool by_grapheme;
    const trie *protected_text; /* symbols that are left alone, or NULL */
    byte_set touched;           /* bytes where a key may begin that goes on in ASCII or is not it */
} charsmap;

/* The map lives in the arena, and does not refer to `bytes`. */
lq_status charsmap_parse(arena *memory, span bytes, bool by_grapheme, charsmap **map,
                         lq_error *error);
void charsmap_protect(charsmap *map, const trie *symbols);
/* Whether a key begins the text. */
bool charsmap_touches(const charsmap *map, span text);
void charsmap_apply(const charsmap *map, const scanner *scan, rewriter *edit, change_list *changes);
