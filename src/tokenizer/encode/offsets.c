/* The last steps for offsets: counting in characters, and leaving out a token's own spaces. */
#include "tokenizer/encode/row.h"

#include "base/size.h"
#include "base/utf8.h"
#include "tokenizer/characters.h"

enum { SPELT_SPACE = 0x120 }; /* in GPT-2's alphabet */

static uint32_t count_to(text_cursor *cursor, size_t end) {
    if (!cursor->in_characters) return (uint32_t)end;
    const char *text = cursor->text.data;
    while (cursor->at < end) cursor->characters += !utf8_is_continuation(text[cursor->at++]);
    while (cursor->at > end) cursor->characters -= !utf8_is_continuation(text[--cursor->at]);
    return cursor->characters;
}

static size_t word_start(span text, size_t inside) {
    const char *before = memrchr(text.data, LQ_WORD_BREAK, inside);
    return before ? (size_t)(before - text.data) + 1 : 0;
}

typedef struct margins {
    uint32_t leading;
    uint32_t trailing;
} margins;

static margins margins_of(span token) {
    margins spaces = {0};
    bool leading = true;
    for (size_t at = 0; at < token.size;) {
        character next = character_at(token.data + at);
        bool is_space = next.code == SPELT_SPACE || flags_of(next.code) & CHAR_SPACE;
        leading &= is_space;
        spaces.leading += leading;
        spaces.trailing = is_space ? spaces.trailing + 1 : 0;
        at += next.size;
    }
    return spaces;
}

/* An added token is taken as it stands in the text, with any spaces that it stripped. */
static span spelling_of(const lq_tokenizer *tokenizer, int32_t id, span text, lq_offsets place) {
    span added = vocabulary_token(&tokenizer->added.ids, id);
    if (!added.data) return vocabulary_token(&tokenizer->model.tokens, id);
    added_flags is = added_find(&tokenizer->added, added)->is;
    bool strips = (is.lstrip || is.rstrip) && place.begin < place.end;
    return strips ? span_slice(text, place.begin, place.end) : added;
}

static lq_offsets trim(lq_offsets place, margins spaces, bool keeps_one) {
    if (spaces.leading > keeps_one)
        place.begin = (uint32_t)min_size(place.begin + spaces.leading, place.end);
    if (spaces.trailing && place.end >= spaces.trailing)
        place.end = (uint32_t)max_size(place.end - spaces.trailing, place.begin);
    return place;
}

void finish_offsets(const lq_tokenizer *tokenizer, text_cursor *cursor, token_list *tokens,
                    stretch part) {
    const row_layout *layout = &tokenizer->layout;
    const int32_t *ids = tokens->ids.items + part.begin;
    const lq_word *words = tokens->words.items + part.begin;
    lq_offsets *offsets = tokens->offsets.items + part.begin;
    uint32_t origin = 0;
    for (size_t i = 0; i < part.count; i++) {
        lq_offsets place = offsets[i];
        margins spaces = {0};
        if (layout->trims) spaces = margins_of(spelling_of(tokenizer, ids[i], cursor->text, place));
        if (cursor->is_split && (i == 0 || words[i].number != words[i - 1].number))
            origin = count_to(cursor, word_start(cursor->text, place.begin));
        place.begin = count_to(cursor, place.begin) - origin;
        place.end = count_to(cursor, place.end) - origin;
        for (size_t pass = 0; pass < layout->trims; pass++)
            place = trim(place, spaces, layout->trim_keeps_prefix && (i == 0 || place.begin == 0));
        offsets[i] = place;
    }
}
