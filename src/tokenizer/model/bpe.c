/* The BPE model, up to merging: a word's first symbols, and what is made of the last ones. */
#include "tokenizer/model/model.h"

#include "tokenizer/characters.h"

enum { PREFIXED = 1, SUFFIXED = 2, UNMERGED = MAX_TOKEN_IDS };

static bool is_subword_nmt(const model *words) {
    return words->separator.data;
}

static int32_t find_symbol(const model *words, span unit, size_t affixes, buffer *spelling) {
    spelling->size = 0;
    if (affixes & PREFIXED) buffer_append(spelling, words->prefix);
    model_spell(words, unit, spelling);
    if (affixes & SUFFIXED) buffer_append(spelling, words->suffix);
    if (!is_subword_nmt(words)) return vocabulary_find(&words->tokens, buffer_span(spelling));
    int32_t id = vocabulary_find(&words->symbols, buffer_span(spelling));
    return id == NO_TOKEN ? UNMERGED : id;
}

lq_status bpe_prepare(model *words, lq_error *error) {
    buffer spelling = {0};
    for (size_t affixes = 0; affixes < 4; affixes++)
        for (size_t byte = 0; byte < 256; byte++) {
            char unit = (char)byte;
            bool is_unit = byte < 0x80 || words->alphabet == ALPHABET_BYTES;
            words->byte_ids[affixes][byte] =
                is_unit ? find_symbol(words, (span){&unit, 1}, affixes, &spelling) : NO_TOKEN;
        }
    lq_status status = buffer_status(&spelling, error);
    buffer_free(&spelling);
    TRY(status);
    TRY(bpe_index_pairs(words, error));
    return junctions_build(words, &words->junctions, error);
}

/* Adds a symbol of this size after the last. Text that gives no symbol shifts later offsets back,
 * as it does in the reference. */
static void add_symbol(model_scratch *scratch, int32_t id, size_t size) {
    emit_token(scratch, id, (scratch->count ? scratch->ends.items[scratch->count - 1] : 0) + size);
}

static lq_status list_symbols(const model *words, span word, model_scratch *scratch,
                              lq_error *error) {
    size_t unknown = 0; // the size of an unknown symbol that is yet to be added
    for (size_t at = 0, size = 0; at < word.size; at += size) {
        size = words->alphabet == ALPHABET_BYTES ? 1 : character_at(word.data + at).size;
        span unit = {word.data + at, size};
        size_t affixes = (at > 0 ? PREFIXED : 0) | (at + size == word.size ? SUFFIXED : 0);
        int32_t id = words->byte_ids[affixes][(uint8_t)unit.data[0]];
        if (id == NO_TOKEN) id = find_symbol(words, unit, affixes, &scratch->spelling);
        span spelling = buffer_span(&scratch->spelling);
        if (id != NO_TOKEN) {
            if (unknown) add_symbol(scratch, words->unknown_id, unknown);
            unknown = 0;
            add_symbol(scratch, id, size);
        } else if (has_fallback(words, spelling)) {
            for (size_t i = 0; i < spelling.size; i++)
                add_symbol(scratch, words->fallback_ids[(uint8_t)spelling.data[i]], i < size);
        } else if (words->unknown_id != NO_TOKEN) {
            if (unknown && !words->fuse_unknown) add_symbol(scratch, words->unknown_id, unknown);
            unknown = words->fuse_unknown ? unknown + size : size;
        } else if (words->unknown_name.data) {
            return fail_unknown(words, spelling, error);
        }
    }
    if (unknown) add_symbol(scratch, words->unknown_id, unknown);
    return LQ_OK;
}

/* The usual word: no affixes, and each byte is a symbol. */
static bool list_bytes(const model *words, span word, model_scratch *scratch) {
    if (words->prefix.size || words->suffix.size) return false;
    int32_t missing = 0;
    for (size_t at = 0; at < word.size; at++) {
        missing |= scratch->ids.items[at] = words->byte_ids[0][(uint8_t)word.data[at]];
        scratch->ends.items[at] = (uint32_t)at + 1;
    }
    scratch->count = missing < 0 ? 0 : word.size;
    return missing >= 0;
}

bool bpe_is_plain(const model *words, span word) {
    if (words->kind != MODEL_BPE || words->prefix.size || words->suffix.size ||
        is_subword_nmt(words) || word.size == 0 || word.size > SHORT_WORD)
        return false;
    int32_t missing = 0;
    for (size_t at = 0; at < word.size; at++) missing |= words->byte_ids[0][(uint8_t)word.data[at]];
    return missing >= 0;
}

static void look_up_subwords(const model *words, span word, model_scratch *scratch) {
    for (size_t i = 0, begin = 0; i < scratch->count; begin = scratch->ends.items[i++]) {
        scratch->spelling.size = 0;
        buffer_append(&scratch->spelling, span_slice(word, begin, scratch->ends.items[i]));
        if (i + 1 < scratch->count) buffer_append(&scratch->spelling, words->separator);
        int32_t id = vocabulary_find(&words->tokens, buffer_span(&scratch->spelling));
        scratch->ids.items[i] = id == NO_TOKEN ? words->unknown_id : id;
    }
}

lq_status bpe_encode(const model *words, span word, model_scratch *scratch, lq_error *error) {
    bool by_byte = list_bytes(words, word, scratch);
    if (!by_byte) TRY(list_symbols(words, word, scratch, error));
    TRY(bpe_merge_symbols(words, by_byte ? word.data : NULL, scratch, error));
    if (is_subword_nmt(words)) look_up_subwords(words, word, scratch);
    return LQ_OK;
}
