/* A SentencePiece model, as stages that give what the sentencepiece library does. */
#include "tokenizer/load/load.h"

#include "base/size.h"
#include "base/unicode.h"
#include "base/utf8.h"
#include "tokenizer/byte_level.h"

#include <float.h>
#include <math.h>

static lq_status define_pieces(lq_tokenizer *tokenizer, const piece_file *file, lq_error *error) {
    model *words = &tokenizer->model;
    TRY(vocabulary_reserve(&words->tokens, file->count, error));
    for (size_t id = 0; id < file->count; id++) {
        const scored_piece *next = &file->pieces[id];
        TRY(vocabulary_put(&words->tokens, next->text, (int64_t)id, error));
        if (words->tokens.entries.count <= id)
            return fail(error, LQ_ERROR_FORMAT, "\"%.*s\" is there twice", SPAN_ARGS(next->text));
        if (next->type == PIECE_BYTE && fallback_byte(next->text) < 0)
            return fail(error, LQ_ERROR_FORMAT, "\"%.*s\" is not a byte", SPAN_ARGS(next->text));
    }
    words->kind = file->algorithm == PIECES_BPE ? MODEL_BPE : MODEL_UNIGRAM;
    words->prepared = false;
    words->unknown_id = file->unknown_id;
    words->byte_fallback = file->byte_fallback;
    words->fuse_unknown = true;
    return LQ_OK;
}

static lq_status score_pieces(model *words, const piece_file *file, lq_error *error) {
    float lowest = FLT_MAX;
    float highest = FLT_MIN;
    for (const scored_piece *next = file->pieces; next < file->pieces + file->count; next++) {
        if (next->type != PIECE_NORMAL) continue;
        lowest = fminf(lowest, next->score);
        highest = fmaxf(highest, next->score);
    }
    for (const scored_piece *next = file->pieces; next < file->pieces + file->count; next++) {
        double score = next->type == PIECE_NORMAL ? next->score : NAN;
        if (next->type == PIECE_USER_DEFINED) score = (float)next->text.size * highest - 0.1;
        if (!array_push(&words->scores, score)) return fail_memory(error);
    }
    words->unknown_score = lowest - UNKNOWN_PENALTY;
    words->sums_in_float = true;
    return LQ_OK;
}

static int by_falling_score(const void *a, const void *b) {
    float first = (*(const scored_piece *const *)a)->score;
    float second = (*(const scored_piece *const *)b)->score;
    return (first < second) - (first > second);
}

lq_status merge_by_score(model *words, const piece_file *file, arena *memory, lq_error *error) {
    const scored_piece **order = arena_new(memory, const scored_piece *, file->count);
    uint32_t *ranks = arena_new(memory, uint32_t, file->count);
    if (!order || !ranks) return fail_memory(error);
    for (size_t id = 0; id < file->count; id++) order[id] = &file->pieces[id];
    qsort((void *)order, file->count, sizeof *order, by_falling_score);
    for (uint32_t i = 0, rank = 0; i < file->count; i++) {
        rank += i > 0 && order[i]->score < order[i - 1]->score;
        bool merges = order[i]->type == PIECE_NORMAL || order[i]->type == PIECE_UNUSED;
        ranks[order[i] - file->pieces] = merges ? rank : MAX_MERGES;
    }
    TRY(add_all_merges(words, ranks, error));
    for (size_t i = 0; i < words->merges.count; i++)
        if (file->pieces[words->merges.items[i].result].type == PIECE_UNUSED)
            return fail(error, LQ_ERROR_UNSUPPORTED, "piece %d is unused, yet merges make it",
                        words->merges.items[i].result);
    return LQ_OK;
}

/* No normalizer touches a user-defined symbol, and BPE joins nothing to one. */
static lq_status add_symbols(lq_tokenizer *tokenizer, const piece_file *file, arena *memory,
                             lq_error *error) {
    trie_key *keys = arena_new(memory, trie_key, file->count);
    if (!keys) return fail_memory(error);
    size_t count = 0;
    for (size_t id = 0; id < file->count; id++) {
        span text = file->pieces[id].text;
        if (!array_push(&tokenizer->piece_types, (uint8_t)file->pieces[id].type))
            return fail_memory(error);
        if (file->pieces[id].type != PIECE_USER_DEFINED) continue;
        keys[count++] = (trie_key){text, (int32_t)id};
        if (file->algorithm != PIECES_BPE) continue;
        TRY(add_token(tokenizer, text, (int64_t)id, (added_flags){.normalized = true}, error));
        added_find(&tokenizer->added, text)->is_symbol = true;
    }
    return trie_build(&tokenizer->symbols, keys, count, error);
}

static lq_status add_stages(lq_tokenizer *tokenizer, const piece_file *file, lq_error *error) {
    normalizer_list *stages = &tokenizer->normalizers;
    if (file->charsmap.size) {
        charsmap *map = NULL;
        TRY(charsmap_parse(&tokenizer->memory, file->charsmap, false, &map, error));
        charsmap_protect(map, &tokenizer->symbols);
        TRY(push_normalizer(stages, (normalizer){NORMALIZE_CHARSMAP, .map = map}, error));
    }
    normalizer blanks = {.kind = NORMALIZE_BLANKS,
                         .squeeze = file->remove_extra_whitespaces,
                         .content = file->add_dummy_prefix ? SPAN(" ") : SPAN("")};
    TRY(pattern_from_regex(&blanks.sought, SPAN(" {2,}"), error));
    TRY(push_normalizer(stages, blanks, error));
    normalizer escape = {.kind = NORMALIZE_REPLACE, .content = SPAN(SPACE_MARKER)};
    pattern_from_string(&escape.sought, SPAN(" "));
    TRY(push_normalizer(stages, escape, error));
    return add_piece_decoder(tokenizer, file, error);
}

lq_status add_piece_decoder(lq_tokenizer *tokenizer, const piece_file *file, lq_error *error) {
    span surface = file->unknown_surface;
    decoder_stage pieces = {.kind = DECODE_PIECES,
                            .content = {arena_string(&tokenizer->memory, surface), surface.size},
                            .drops_first_space =
                                file->add_dummy_prefix || file->remove_extra_whitespaces,
                            .drops_all_first_spaces = file->remove_extra_whitespaces};
    pattern_from_string(&pieces.sought, SPAN(SPACE_MARKER));
    return pieces.content.data ? push_decoder(tokenizer, pieces, error) : fail_memory(error);
}

static int32_t control_id(const lq_tokenizer *tokenizer, span name) {
    int32_t id = vocabulary_find(&tokenizer->model.tokens, name);
    return piece_type_of(tokenizer, id) == PIECE_CONTROL ? id : NO_TOKEN;
}

lq_status run_as_sentencepiece(lq_tokenizer *tokenizer, const piece_file *file, arena *memory,
                               lq_error *error) {
    model *words = &tokenizer->model;
    TRY(define_pieces(tokenizer, file, error));
    TRY(words->kind == MODEL_BPE ? merge_by_score(words, file, memory, error)
                                 : score_pieces(words, file, error));
    TRY(add_symbols(tokenizer, file, memory, error));
    tokenizer->info.unknown_id = file->unknown_id;
    tokenizer->info.bos_id = control_id(tokenizer, file->bos_piece);
    tokenizer->info.eos_id = control_id(tokenizer, file->eos_piece);
    tokenizer->info.pad_id = control_id(tokenizer, file->pad_piece);
    return add_stages(tokenizer, file, error);
}

bool ends_in_digit_comma(span text) {
    size_t end = text.size ? text.size - 1 : 0;
    return end > 0 && text.data[end] == ',' && unicode_is_decimal(unicode_previous(text, &end));
}

static lq_status expand_piece(lq_tokenizer *tokenizer, span text, model_scratch *scratch,
                              expansion *into, lq_error *error) {
    const model *words = &tokenizer->model;
    bool begins_word = span_starts_with(text, SPAN(SPACE_MARKER));
    size_t start = begins_word ? SPAN(SPACE_MARKER).size : 0;
    const char *word =
        arena_printf(&tokenizer->memory, " %.*s", (int)(text.size - start - 1), text.data + start);
    if (!word) return fail_memory(error);
    TRY(model_encode(words, span_from(word), scratch, error));
    int32_t *ids = arena_new(&tokenizer->memory, int32_t, scratch->count + 1);
    if (!ids) return fail_memory(error);
    size_t count = 0;
    for (size_t i = 0; i <= scratch->count; i++) {
        span part = i < scratch->count ? vocabulary_token(&words->tokens, scratch->ids.items[i])
                                       : SPAN(",");
        if (i == 0 && !begins_word && span_starts_with(part, SPAN(SPACE_MARKER)))
            part = span_after(part, SPAN(SPACE_MARKER).size);
        int32_t id = vocabulary_find(&words->tokens, part);
        if (part.size) ids[count++] = id == NO_TOKEN ? words->unknown_id : id;
    }
    *into = (expansion){ids, count};
    return LQ_OK;
}

lq_status split_digit_commas(lq_tokenizer *tokenizer, lq_error *error) {
    model *words = &tokenizer->model;
    size_t count = words->tokens.by_id.count;
    expansion *expansions = arena_new(&tokenizer->memory, expansion, count);
    if (!expansions) return fail_memory(error);
    lq_status status = model_prepare(words, ALPHABET_SPACES, SPAN(SPACE_MARKER), error);
    model_scratch scratch = {0};
    for (size_t id = 0; id < count && status == LQ_OK; id++) {
        span text = vocabulary_token(&words->tokens, (int32_t)id);
        if (ends_in_digit_comma(text))
            status = expand_piece(tokenizer, text, &scratch, &expansions[id], error);
    }
    model_scratch_free(&scratch);
    tokenizer->expansions = expansions;
    return status;
}

lq_status tokenizer_use_sentencepiece(lq_tokenizer *tokenizer, const char *path,
                                      bool split_digit_comma, lq_error *error) {
    arena memory = {0};
    piece_file file;
    lq_status status = piece_file_load(&memory, path, &file, error);
    if (status == LQ_OK)
        status =
            in_context(error, run_as_sentencepiece(tokenizer, &file, &memory, error), "%s", path);
    arena_free(&memory);
    return status == LQ_OK && split_digit_comma ? split_digit_commas(tokenizer, error) : status;
}
