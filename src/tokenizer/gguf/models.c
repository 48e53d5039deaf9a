#include "tokenizer/gguf/models.h"

#include "base/size.h"
#include "tokenizer/gguf/splits.h"

#define REPLACE(sought, content)                                                                 \
    "{\"type\": \"Replace\", \"pattern\": {\"String\": \"" sought "\"}, \"content\": \"" content \
    "\"}"
#define METASPACE \
    "{\"type\": \"Metaspace\", \"replacement\": \"" SPACE_MARKER "\", \"prepend_scheme\": \"%s\"}"

/* Unused tokens only pad the vocabulary to the model's size. */
static lq_status define_tokens(stored_tokenizer *self, model_kind kind, lq_error *error) {
    enum { AHEAD = 8 };
    model *words = &self->tokenizer->model;
    words->kind = kind;
    TRY(vocabulary_reserve(&words->tokens, self->count, error));
    for (size_t id = 0; id < self->count; id++) {
        const scored_piece *next = &self->pieces[id];
        if (id + AHEAD < self->count) vocabulary_expect(&words->tokens, next[AHEAD].text);
        if (next->type == PIECE_UNKNOWN) words->unknown_id = (int32_t)id;
        if (next->type != PIECE_UNUSED && next->text.size)
            TRY(vocabulary_put(&words->tokens, next->text, (int64_t)id, error));
    }
    return LQ_OK;
}

static lq_status read_merges(stored_tokenizer *self, lq_error *error) {
    static const char key[] = "tokenizer.ggml.merges";
    model *words = &self->tokenizer->model;
    const gguf_value *merges = gguf_find(self->file, key);
    if (!merges || !merges->is_text)
        return fail(error, LQ_ERROR_FORMAT, "%s is missing, or is not a list of texts", key);
    if (!array_reserve(&words->merges, merges->count)) return fail_memory(error);
    cursor lines = {merges->items, false};
    buffer scratch = {0};
    lq_status status = LQ_OK;
    for (size_t i = 0; i < merges->count && status == LQ_OK; i++)
        status = add_merge_line(words, gguf_take_text(&lines), &scratch, error);
    buffer_free(&scratch);
    return in_context(error, status, "%s", key);
}

/* ---- BPE over characters, in which a marker stands for each space ---- */

/* The converter spells a user-defined token's markers as spaces. */
static lq_status restore_markers(stored_tokenizer *self, lq_error *error) {
    for (scored_piece *next = self->pieces; next < self->pieces + self->count; next++) {
        span text = next->text, marker = SPAN(SPACE_MARKER);
        if (next->type != PIECE_USER_DEFINED || !memchr(text.data, ' ', text.size)) continue;
        char *start = arena_alloc(&self->memory, text.size, marker.size), *end = start;
        if (!start) return fail_memory(error);
        for (size_t i = 0; i < text.size; i++)
            end = text.data[i] == ' ' ? mempcpy(end, marker.data, marker.size)
                                      : mempcpy(end, text.data + i, 1);
        next->text = (span){start, (size_t)(end - start)};
    }
    return LQ_OK;
}

static lq_status add_marker_stages(stored_tokenizer *self, bool prefixes, lq_error *error) {
    self->tokenizer->model.byte_fallback = self->tokenizer->model.fuse_unknown = true;
    self->adds_bos = true;
    TRY(json_read_bool(self->settings, "add_space_prefix", &prefixes, error));
    return tokenizer_add_stages(
        self->tokenizer, error,
        "{\"normalizer\": {\"type\": \"Sequence\", \"normalizers\": [%s" REPLACE(
            " ", SPACE_MARKER) "]}, "
                               "\"decoder\": {\"type\": \"Sequence\", \"decoders\": [" REPLACE(
                                   SPACE_MARKER,
                                   " ") ", "
                                        "{\"type\": \"ByteFallback\"}, {\"type\": \"Fuse\"}%s]}}",
        prefixes ? "{\"type\": \"Prepend\", \"prepend\": \"" SPACE_MARKER "\"}, " : "",
        prefixes ? ", {\"type\": \"Strip\", \"content\": \" \", \"start\": 1, \"stop\": 0}" : "");
}

static lq_status load_marked_merges(stored_tokenizer *self, lq_error *error) {
    TRY(restore_markers(self, error));
    TRY(define_tokens(self, MODEL_BPE, error));
    TRY(read_merges(self, error));
    return add_marker_stages(self, false, error);
}

/* A file that was made from a tokenizer.json has one score for all. Its tokens are numbered in the
 * order of their merges. */
static void score_by_order(stored_tokenizer *self) {
    const scored_piece *first = NULL;
    for (const scored_piece *next = self->pieces; next < self->pieces + self->count; next++) {
        if (next->type != PIECE_NORMAL) continue;
        if (first && first->score != next->score) return;
        first = next;
    }
    for (size_t id = 0; id < self->count; id++) self->pieces[id].score = -(float)id;
}

static lq_status load_scored_merges(stored_tokenizer *self, lq_error *error) {
    TRY(restore_markers(self, error));
    TRY(define_tokens(self, MODEL_BPE, error));
    score_by_order(self);
    piece_file file = {.pieces = self->pieces, .count = self->count};
    TRY(merge_by_score(&self->tokenizer->model, &file, &self->memory, error));
    return add_marker_stages(self, true, error);
}

/* ---- The others ---- */

static lq_status load_byte_level(stored_tokenizer *self, lq_error *error) {
    static const char advice[] = "name the original tokenizer with `tokenizer_path`";
    span name = {0};
    TRY(json_read_string(self->settings, "pre", &name, error));
    if (span_is(name, "gemma4")) return load_marked_merges(self, error);
    const named_split *split = split_named(name);
    if (!name.data)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "tokenizer.ggml.pre is missing, so nothing says how to split text: %s", advice);
    if (!split)
        return fail(
            error, LQ_ERROR_UNSUPPORTED,
            "tokenizer.ggml.pre \"%.*s\" is a way to split text that loquo does not know: %s",
            SPAN_ARGS(name), advice);
    self->adds_bos = split->adds_bos;
    self->tokenizer->model.ignore_merges = split->ignores_merges;
    TRY(define_tokens(self, MODEL_BPE, error));
    self->tokenizer->model.unknown_id = NO_TOKEN;
    TRY(read_merges(self, error));
    return split_add_stages(split, self->tokenizer, error);
}

/* The converter marks the pieces that begin a word, where WordPiece marks the others. Its first
 * releases left whatever is in brackets as it was. */
static lq_status restore_hashes(stored_tokenizer *self, lq_error *error) {
    for (scored_piece *next = self->pieces; next < self->pieces + self->count; next++) {
        span text = next->text;
        if (span_starts_with(text, SPAN(SPACE_MARKER))) {
            next->text = span_after(text, SPAN(SPACE_MARKER).size);
        } else if (next->type == PIECE_NORMAL &&
                   !(span_starts_with(text, SPAN("[")) && span_ends_with(text, SPAN("]")))) {
            char *marked = arena_alloc(&self->memory, text.size + 2, 1);
            if (!marked) return fail_memory(error);
            memcpy(mempcpy(marked, "##", 2), text.data, text.size);
            next->text = (span){marked, text.size + 2};
        }
    }
    return LQ_OK;
}

static lq_status load_word_pieces(stored_tokenizer *self, lq_error *error) {
    enum { MOST_CHARACTERS = 100 };
    model *words = &self->tokenizer->model;
    TRY(restore_hashes(self, error));
    TRY(define_tokens(self, MODEL_WORD_PIECE, error));
    words->prefix = SPAN("##");
    words->longest_word = MOST_CHARACTERS;
    set_unknown_token(words, SPAN("[UNK]"));
    self->adds_bos = self->adds_eos = self->tokenizer->info.has_type_ids = true;
    bool lowers = true;
    TRY(json_read_bool(self->settings, "normalizer.lowercase", &lowers, error));
    bool strips = lowers;
    TRY(json_read_bool(self->settings, "normalizer.strip_accents", &strips, error));
    return tokenizer_add_stages(self->tokenizer, error,
                                "{\"normalizer\": {\"type\": \"BertNormalizer\", \"lowercase\": %s,"
                                " \"strip_accents\": %s},"
                                " \"pre_tokenizer\": {\"type\": \"BertPreTokenizer\"},"
                                " \"decoder\": {\"type\": \"WordPiece\"}}",
                                lowers ? "true" : "false", strips ? "true" : "false");
}

static lq_status add_charsmap(stored_tokenizer *self, lq_error *error) {
    const gguf_value *stored = gguf_find(self->file, "tokenizer.ggml.precompiled_charsmap");
    if (!stored || !stored->items.size) return LQ_OK;
    charsmap *table = NULL;
    TRY(in_context(error,
                   charsmap_parse(&self->tokenizer->memory, stored->items, true, &table, error),
                   "%.*s", SPAN_ARGS(stored->key)));
    return push_normalizer(&self->tokenizer->normalizers,
                           (normalizer){.kind = NORMALIZE_CHARSMAP, .map = table}, error);
}

static lq_status load_unigram(stored_tokenizer *self, lq_error *error) {
    model *words = &self->tokenizer->model;
    TRY(define_tokens(self, MODEL_UNIGRAM, error));
    words->fuse_unknown = self->adds_eos = true;
    words->unknown_score = 0;
    for (const scored_piece *next = self->pieces; next < self->pieces + self->count; next++) {
        bool is_word = next->type == PIECE_NORMAL;
        if (is_word) words->unknown_score = fmin(words->unknown_score, next->score);
        if (!array_push(&words->scores, is_word ? next->score : NAN)) return fail_memory(error);
    }
    words->unknown_score -= UNKNOWN_PENALTY;
    bool prefixes = true, squeezes = true;
    TRY(json_read_bool(self->settings, "add_space_prefix", &prefixes, error));
    TRY(json_read_bool(self->settings, "remove_extra_whitespaces", &squeezes, error));
    TRY(add_charsmap(self, error));
    const char *scheme = prefixes ? "always" : "never";
    return tokenizer_add_stages(
        self->tokenizer, error,
        "{\"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": [%s" METASPACE "]}, "
        "\"decoder\": " METASPACE "}",
        squeezes && prefixes ? "{\"type\": \"WhitespaceSplit\"}, " : "", scheme, scheme);
}

lq_status stored_model_load(stored_tokenizer *self, lq_error *error) {
    static const struct {
        const char *name;
        lq_status (*load)(stored_tokenizer *self, lq_error *error);
    } known[] = {{"gpt2", load_byte_level},
                 {"llama", load_scored_merges},
                 {"gemma4", load_marked_merges},
                 {"bert", load_word_pieces},
                 {"t5", load_unigram}};
    span name = {0};
    TRY(json_read_string(self->settings, "model", &name, error));
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (span_is(name, known[i].name)) return known[i].load(self, error);
    return fail(error, LQ_ERROR_UNSUPPORTED, "tokenizer.ggml.model \"%.*s\" is not supported",
                SPAN_ARGS(name));
}
