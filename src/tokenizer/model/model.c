/* What the models share, and the two that are only look-ups: WordLevel and WordPiece. */
#include "tokenizer/model/model.h"

#include "base/size.h"
#include "base/utf8.h"
#include "tokenizer/byte_level.h"

#include <math.h>
#include <stdio.h>

const char *model_name(model_kind kind) {
    static const char *const names[] = {"WordLevel", "WordPiece", "Unigram", "BPE"};
    return names[kind];
}

void model_spell(const model *words, span text, buffer *out) {
    if (words->alphabet == ALPHABET_BYTES) {
        spell_bytes(out, text);
        return;
    }
    for (size_t at = 0; words->alphabet == ALPHABET_SPACES && at < text.size;) {
        if (text.data[at++] != ' ') continue;
        buffer_append(out, span_slice(text, 0, at - 1));
        buffer_append(out, words->marker);
        text = span_after(text, at);
        at = 0;
    }
    buffer_append(out, text);
}

size_t model_unspell(const model *words, span token, char *out) {
    if (words->alphabet == ALPHABET_BYTES) return unspell_bytes(token, out);
    bool spaced = words->alphabet == ALPHABET_SPACES;
    size_t size = 0;
    for (size_t at = 0; at < token.size;) {
        if (spaced && token.data[at] == ' ') return NOT_FOUND;
        bool is_marker = spaced && token.data[at] == words->marker.data[0] &&
                         span_starts_with(span_after(token, at), words->marker);
        out[size++] = is_marker ? ' ' : token.data[at];
        at += is_marker ? words->marker.size : 1;
    }
    return size;
}

int32_t model_find(const model *words, span word, buffer *spelling) {
    if (words->alphabet == ALPHABET_AS_WRITTEN) return vocabulary_find(&words->tokens, word);
    spelling->size = 0;
    model_spell(words, word, spelling);
    return vocabulary_find(&words->tokens, buffer_span(spelling));
}

static lq_status build_pieces(model *words, lq_error *error) {
    const vocabulary *tokens = &words->tokens;
    trie_key *keys = calloc(tokens->entries.count + 1, sizeof *keys);
    char *text = malloc(tokens->text.size + 1);
    size_t count = 0;
    for (size_t i = 0; keys && text && i < tokens->entries.count; i++) {
        const vocabulary_entry *entry = &tokens->entries.items[i];
        if (words->kind == MODEL_UNIGRAM &&
            ((size_t)entry->id >= words->scores.count || isnan(words->scores.items[entry->id])))
            continue;
        size_t size = model_unspell(words, entry_text(tokens, entry), text + entry->offset);
        if (size != NOT_FOUND) keys[count++] = (trie_key){{text + entry->offset, size}, entry->id};
    }
    lq_status status =
        keys && text ? trie_build(&words->pieces, keys, count, error) : fail_memory(error);
    free(keys);
    free(text);
    return status;
}

lq_status model_prepare(model *words, alphabet letters, span marker, lq_error *error) {
    if (words->prepared && words->alphabet == letters) return LQ_OK;
    words->prepared = false;
    words->alphabet = letters;
    words->marker = marker;
    for (int byte = 0; byte < 256; byte++) {
        char name[8];
        snprintf(name, sizeof name, "<0x%02X>", byte);
        words->fallback_ids[byte] =
            words->byte_fallback ? vocabulary_find(&words->tokens, span_from(name)) : NO_TOKEN;
    }
    if (words->cutter) TRY(model_prepare(words->cutter, letters, marker, error));
    if (words->kind == MODEL_BPE)
        TRY(bpe_prepare(words, error));
    else if (words->kind != MODEL_WORD_LEVEL)
        TRY(build_pieces(words, error));
    TRY(seed_known_words(words, error));
    words->prepared = true;
    return LQ_OK;
}

void model_free(model *words) {
    if (words->cutter) model_free(words->cutter);
    vocabulary_free(&words->tokens);
    vocabulary_free(&words->symbols);
    array_free(&words->scores);
    array_free(&words->merges);
    trie_free(&words->pieces);
    free(words->pairs);
    free(words->byte_pairs);
    word_table_close(words->known);
    junctions_free(&words->junctions);
}

bool has_fallback(const model *words, span text) {
    for (size_t i = 0; i < text.size; i++)
        if (words->fallback_ids[(uint8_t)text.data[i]] == NO_TOKEN) return false;
    return true;
}

lq_status fail_unknown(const model *words, span text, lq_error *error) {
    if (words->unknown_name.data)
        return fail(error, LQ_ERROR_INPUT,
                    "the vocabulary has no token for \"%.*s\", and lacks its unk_token \"%.*s\"",
                    SPAN_ARGS(text), SPAN_ARGS(words->unknown_name));
    return fail(error, LQ_ERROR_INPUT,
                "the vocabulary has no token for \"%.*s\", and none for unknown text",
                SPAN_ARGS(text));
}

static bool split_into_pieces(const model *words, span word, model_scratch *scratch) {
    if (word.size > words->longest_word && utf8_count(word) > words->longest_word) return false;
    const trie_node *nodes = words->pieces.nodes.items;
    trie_node start = nodes[0];
    for (size_t at = 0; at < word.size;) {
        if (scratch->count == 1)
            for (size_t i = 0; i < words->prefix.size; i++)
                if (!trie_step(nodes, &start, words->prefix.data[i])) return false;
        int32_t id = NO_TOKEN;
        size_t size = trie_longest(nodes, start, span_after(word, at), &id);
        if (size == 0) return false;
        at += size;
        emit_token(scratch, id, at);
    }
    return true;
}

/* Text that the cutter does not know may yet be a token. */
static lq_status look_up_parts(const model *words, span word, model_scratch *scratch,
                               lq_error *error) {
    const model *cutter = words->cutter;
    TRY(model_encode(cutter, word, scratch, error));
    for (size_t i = 0; i < scratch->count; i++) {
        int32_t *id = &scratch->ids.items[i];
        const uint32_t *ends = scratch->ends.items;
        span part = *id == cutter->unknown_id ? span_slice(word, i ? ends[i - 1] : 0, ends[i])
                                              : vocabulary_token(&cutter->tokens, *id);
        *id = vocabulary_find(&words->tokens, part);
        if (*id == NO_TOKEN) *id = words->unknown_id;
    }
    return LQ_OK;
}

lq_status model_encode(const model *words, span word, model_scratch *scratch, lq_error *error) {
    if (words->cutter) return look_up_parts(words, word, scratch, error);
    // Byte fallback may spell out the affixes too, and each byte takes two in GPT-2's alphabet.
    size_t per_byte = words->byte_fallback ? 2 + words->prefix.size : 1;
    size_t room = word.size * per_byte + words->suffix.size + 1;
    if (!array_reserve(&scratch->ids, room) || !array_reserve(&scratch->ends, room))
        return fail_memory(error);
    scratch->count = 0;
    if (words->kind == MODEL_BPE) return bpe_encode(words, word, scratch, error);
    if (words->kind == MODEL_UNIGRAM) return unigram_encode(words, word, scratch, error);
    if (words->kind == MODEL_WORD_PIECE && split_into_pieces(words, word, scratch)) return LQ_OK;

    int32_t id = words->kind == MODEL_WORD_LEVEL ? vocabulary_find(&words->tokens, word) : NO_TOKEN;
    if (id == NO_TOKEN) id = words->unknown_id;
    if (id == NO_TOKEN) return fail_unknown(words, word, error);
    scratch->count = 0;
    emit_token(scratch, id, word.size);
    return LQ_OK;
}

void model_scratch_free(model_scratch *scratch) {
    array_free(&scratch->ids);
    array_free(&scratch->ends);
    array_free(&scratch->work);
    buffer_free(&scratch->spelling);
}
