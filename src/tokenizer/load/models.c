/* The models of tokenizer.json. */
#include "tokenizer/load/load.h"

#include "base/size.h"
#include "base/utf8.h"

#include <math.h>

enum { AHEAD = 8 };

lq_status read_vocabulary(lq_tokenizer *tokenizer, const json *ids, lq_error *error) {
    vocabulary *tokens = &tokenizer->model.tokens;
    TRY(json_expect(ids, JSON_OBJECT, "vocab", error));
    TRY(vocabulary_reserve(tokens, ids->count, error));
    for (const json *id = ids->items; id < ids->items + ids->count; id++) {
        if (id->type != JSON_INTEGER)
            return fail(error, LQ_ERROR_FORMAT, "vocab: the id of \"%.*s\" is %s",
                        SPAN_ARGS(id->key), json_type_name(id->type));
        if (id + AHEAD < ids->items + ids->count) vocabulary_expect(tokens, id[AHEAD].key);
        lq_status status = vocabulary_put(tokens, id->key, id->integer, error);
        if (status != LQ_OK) return in_context(error, status, "vocab");
    }
    return LQ_OK;
}

void set_unknown_token(model *words, span name) {
    words->unknown_name = name;
    words->unknown_id = name.data ? vocabulary_find(&words->tokens, name) : NO_TOKEN;
}

static lq_status need_token(const model *words, span token, int32_t *id, lq_error *error) {
    *id = vocabulary_find(&words->tokens, token);
    if (*id != NO_TOKEN) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "\"%.*s\" is not in the vocabulary", SPAN_ARGS(token));
}

static lq_status add_merge(model *words, span left, span right, buffer *joined, lq_error *error) {
    merge next = {.rank = (uint32_t)words->merges.count};
    joined->size = 0;
    buffer_append(joined, left);
    buffer_append(joined, span_after(right, min_size(words->prefix.size, right.size)));
    TRY(buffer_status(joined, error));
    TRY(need_token(words, left, &next.left, error));
    TRY(need_token(words, right, &next.right, error));
    // Tokens are mostly numbered in the order of their merges, which spares a search.
    size_t place =
        words->merges.count ? (size_t)words->merges.items[words->merges.count - 1].result + 1 : 0;
    const vocabulary *tokens = &words->tokens;
    if (place < tokens->entries.count &&
        span_equal(entry_text(tokens, &tokens->entries.items[place]), buffer_span(joined)))
        next.result = tokens->entries.items[place].id;
    else
        TRY(need_token(words, buffer_span(joined), &next.result, error));
    return array_push(&words->merges, next) ? LQ_OK : fail_memory(error);
}

lq_status add_merge_line(model *words, span line, buffer *scratch, lq_error *error) {
    if (span_starts_with(line, SPAN("#version"))) return LQ_OK;
    const char *space = memchr(line.data, ' ', line.size);
    span right = space ? span_after(line, (size_t)(space - line.data) + 1) : line;
    if (!space || memchr(right.data, ' ', right.size))
        return fail(error, LQ_ERROR_FORMAT, "\"%.*s\" is not two tokens with a space between them",
                    SPAN_ARGS(line));
    return add_merge(words, span_slice(line, 0, line.size - right.size - 1), right, scratch, error);
}

static lq_status read_merge(model *words, const json *item, buffer *scratch, lq_error *error) {
    if (item->type == JSON_STRING) return add_merge_line(words, item->string, scratch, error);
    if (item->type != JSON_ARRAY || item->count != 2 || item->items[0].type != JSON_STRING ||
        item->items[1].type != JSON_STRING)
        return fail(error, LQ_ERROR_FORMAT, "not a string or a pair of strings");
    return add_merge(words, item->items[0].string, item->items[1].string, scratch, error);
}

static void expect_merge(const vocabulary *tokens, const json *item) {
    for (size_t i = 0; item->type == JSON_ARRAY && i < min_size(item->count, 2); i++)
        if (item->items[i].type == JSON_STRING) vocabulary_expect(tokens, item->items[i].string);
    const char *space = item->type == JSON_STRING ? strchr(item->string.data, ' ') : NULL;
    if (!space) return;
    size_t at = (size_t)(space - item->string.data);
    vocabulary_expect(tokens, span_slice(item->string, 0, at));
    vocabulary_expect(tokens, span_after(item->string, at + 1));
}

lq_status add_all_merges(model *words, const uint32_t *ranks, lq_error *error) {
    const vocabulary *tokens = &words->tokens;
    for (size_t i = 0; i < tokens->entries.count; i++) {
        span token = entry_text(tokens, &tokens->entries.items[i]);
        merge next = {.result = tokens->entries.items[i].id};
        next.rank = ranks ? ranks[next.result] : (uint32_t)next.result;
        for (size_t at = 1; at < token.size && next.rank != MAX_MERGES; at++) {
            if (utf8_is_continuation(token.data[at])) continue;
            next.left = vocabulary_find(tokens, span_slice(token, 0, at));
            if (next.left == NO_TOKEN) continue;
            next.right = vocabulary_find(tokens, span_after(token, at));
            if (next.right == NO_TOKEN) continue;
            if (ranks && (ranks[next.left] == MAX_MERGES || ranks[next.right] == MAX_MERGES))
                continue;
            if (!array_push(&words->merges, next)) return fail_memory(error);
        }
    }
    return LQ_OK;
}

static lq_status read_bpe(lq_tokenizer *tokenizer, const json *settings, lq_error *error) {
    model *words = &tokenizer->model;
    double dropout = 0;
    TRY(json_read_number(settings, "dropout", &dropout, error));
    if (dropout != 0)
        return fail(error, LQ_ERROR_UNSUPPORTED, "dropout makes the ids random: set it to null");
    TRY(read_kept_string(tokenizer, settings, "end_of_word_suffix", &words->suffix, error));
    TRY(json_read_bool(settings, "fuse_unk", &words->fuse_unknown, error));
    TRY(json_read_bool(settings, "byte_fallback", &words->byte_fallback, error));
    TRY(json_read_bool(settings, "ignore_merges", &words->ignore_merges, error));
    const json *merges = json_get(settings, "merges");
    TRY(json_expect(merges, JSON_ARRAY, "merges", error));
    if (!array_reserve(&words->merges, merges->count)) return fail_memory(error);
    buffer scratch = {0};
    lq_status status = LQ_OK;
    size_t done = 0;
    while (status == LQ_OK && done < merges->count) {
        if (done + AHEAD < merges->count)
            expect_merge(&words->tokens, &merges->items[done + AHEAD]);
        status = read_merge(words, &merges->items[done++], &scratch, error);
    }
    buffer_free(&scratch);
    return in_context(error, status, "merges[%zu]", done - 1);
}

/* The reference's JSON reader rounds twice: the digits, and then their quotient by a power of ten.
 * The last bit decides between splits that would otherwise tie. */
static double score_as_read(const json *score) {
    if (score->type != JSON_REAL || !score->spelling) return json_number(score);
    uint64_t digits = 0;
    double divisor = 1;
    bool in_fraction = false;
    for (const char *c = score->spelling + (score->real < 0); *c; c++) {
        if (*c == '.') {
            in_fraction = true;
            continue;
        }
        if (*c < '0' || *c > '9' || digits >= UINT64_MAX / 10 || divisor > 1e21) return score->real;
        digits = digits * 10 + (uint64_t)(*c - '0');
        if (in_fraction) divisor *= 10;
    }
    return copysign((double)digits / divisor, score->real);
}

static lq_status read_unigram(lq_tokenizer *tokenizer, const json *settings, lq_error *error) {
    model *words = &tokenizer->model;
    const json *pieces = json_get(settings, "vocab");
    TRY(json_expect(pieces, JSON_ARRAY, "vocab", error));
    TRY(vocabulary_reserve(&words->tokens, pieces->count, error));
    double lowest = INFINITY;
    for (size_t id = 0; id < pieces->count; id++) {
        const json *piece = &pieces->items[id];
        if (piece->type != JSON_ARRAY || piece->count != 2 || piece->items[0].type != JSON_STRING ||
            !json_is_number(&piece->items[1]) || !isfinite(json_number(&piece->items[1])))
            return fail(error, LQ_ERROR_FORMAT, "vocab[%zu] is not a token and its score", id);
        TRY(vocabulary_put(&words->tokens, piece->items[0].string, (int64_t)id, error));
        if (!array_push(&words->scores, score_as_read(&piece->items[1]))) return fail_memory(error);
        lowest = fmin(lowest, words->scores.items[id]);
    }
    words->unknown_score = lowest - UNKNOWN_PENALTY;
    if (json_get(settings, "unk_id")) {
        size_t id = 0;
        TRY(need_count(settings, "unk_id", &id, error));
        if (id >= pieces->count) return fail(error, LQ_ERROR_FORMAT, "unk_id is not in the vocab");
        words->unknown_id = (int32_t)id;
    }
    return json_read_bool(settings, "byte_fallback", &words->byte_fallback, error);
}

/* Older files name no type. */
static model_kind likely_kind(const json *settings) {
    if (json_get(settings, "merges")) return MODEL_BPE;
    if (json_get(settings, "max_input_chars_per_word")) return MODEL_WORD_PIECE;
    return json_is(json_get(settings, "vocab"), JSON_ARRAY) ? MODEL_UNIGRAM : MODEL_WORD_LEVEL;
}

lq_status read_model(lq_tokenizer *tokenizer, const json *settings, lq_error *error) {
    model *words = &tokenizer->model;
    span type = span_from(model_name(likely_kind(settings)));
    TRY(json_read_string(settings, "type", &type, error));
    for (words->kind = MODEL_WORD_LEVEL; !span_is(type, model_name(words->kind)); words->kind++)
        if (words->kind == MODEL_BPE)
            return fail(error, LQ_ERROR_UNSUPPORTED, "unknown type \"%.*s\"", SPAN_ARGS(type));
    if (words->kind == MODEL_UNIGRAM) return read_unigram(tokenizer, settings, error);

    span unknown = {0};
    TRY(read_vocabulary(tokenizer, json_get(settings, "vocab"), error));
    TRY(read_kept_string(tokenizer, settings, "unk_token", &unknown, error));
    set_unknown_token(words, unknown);
    if (words->kind == MODEL_WORD_LEVEL) return LQ_OK;
    if (words->kind == MODEL_WORD_PIECE) words->prefix = SPAN("##");
    TRY(read_kept_string(tokenizer, settings, "continuing_subword_prefix", &words->prefix, error));
    if (words->kind == MODEL_BPE) return read_bpe(tokenizer, settings, error);
    return need_count(settings, "max_input_chars_per_word", &words->longest_word, error);
}
