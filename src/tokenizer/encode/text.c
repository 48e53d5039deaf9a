#include "tokenizer/encode/text.h"

#include "base/size.h"
#include "base/utf8.h"
#include "tokenizer/characters.h"

void text_encoder_init(text_encoder *encoder, const lq_tokenizer *tokenizer) {
    *encoder = (text_encoder){.tokenizer = tokenizer,
                              .preparing.scan = tokenizer->scan,
                              .normalizing.scan = tokenizer->scan,
                              .splitting.scan = tokenizer->scan,
                              .cache.words = &tokenizer->model};
}

void text_encoder_free(text_encoder *encoder) {
    page_free(&encoder->input);
    normalizer_scratch_free(&encoder->preparing);
    normalizer_scratch_free(&encoder->normalizing);
    splitter_scratch_free(&encoder->splitting);
    array_free(&encoder->raw_matches);
    array_free(&encoder->normalized_matches);
    word_cache_free(&encoder->cache);
    free(encoder->batch);
    tokens_free(&encoder->parts);
}

static lq_status add_token_at(text_encoder *encoder, token_list *out, int32_t id,
                              const passage *text, size_t begin, size_t end, lq_error *error) {
    if (!tokens_reserve(out, out->ids.count + 1, text->origins)) return fail_memory(error);
    if (text->origins) {
        out->offsets.items[out->ids.count] =
            (lq_offsets){text->origins[begin].begin, text->origins[end - 1].end};
        out->words.items[out->ids.count].number = encoder->words_begun;
    }
    encoder->words_begun = 0;
    out->ids.items[out->ids.count++] = id;
    return LQ_OK;
}

static lq_status trace_words(text_encoder *encoder, token_list *out, lq_error *error) {
    const word_map *words = &encoder->splitting.words;
    const model_scratch *tokens = &encoder->cache.scratch;
    for (lq_offsets word = {0}; word_map_next(words, &word);) {
        passage text = passage_slice(&words->text, word.begin, word.end);
        encoder->words_begun++;
        TRY(word_cache_bypass(&encoder->cache, passage_span(&text), error));
        for (size_t i = 0, begin = 0; i < tokens->count; i++) {
            const uint32_t *ends = tokens->ends.items;
            if (i > 0 && ends[i - 1] < ends[i]) begin = ends[i - 1];
            TRY(add_token_at(encoder, out, tokens->ids.items[i], &text, begin, ends[i], error));
        }
    }
    return LQ_OK;
}

/* Replaces the tokens from `start` that have an expansion, working backwards in place. */
static lq_status expand(const text_encoder *encoder, token_list *out, size_t start,
                        lq_error *error) {
    const expansion *expansions = encoder->tokenizer->expansions;
    bool with_offsets = encoder->options.with_offsets;
    size_t count = out->ids.count;
    size_t end = start;
    for (size_t i = start; i < count; i++) end += max_size(expansions[out->ids.items[i]].count, 1);
    if (!tokens_reserve(out, end, with_offsets)) return fail_memory(error);
    out->ids.count = end;
    for (size_t i = count; i-- > start;) {
        expansion into = expansions[out->ids.items[i]];
        for (size_t left = max_size(into.count, 1); left-- > 0;) {
            tokens_move(out, --end, out, i, 1, with_offsets);
            if (into.count) out->ids.items[end] = into.ids[left];
            if (with_offsets && left) out->words.items[end].number = 0;
        }
    }
    return LQ_OK;
}

static lq_status encode_words(text_encoder *encoder, passage text, token_list *out,
                              lq_error *error) {
    const lq_tokenizer *tokenizer = encoder->tokenizer;
    const word_map *words = &encoder->splitting.words;
    size_t start = out->ids.count;
    TRY(split(&tokenizer->compiled.splitters, text, &encoder->splitting, error));
    if (text.origins) {
        TRY(trace_words(encoder, out, error));
    } else {
        if (!encoder->batch) encoder->batch = malloc(sizeof *encoder->batch);
        word_batch *batch = encoder->batch;
        if (!batch) return fail_memory(error);
        batch->block = batch->count = batch->unfinished = 0;
        while (word_batch_next(words, tokenizer->scan, batch))
            TRY(word_cache_encode(&encoder->cache, words->text.data, batch, &out->ids, error));
    }
    return tokenizer->expansions ? expand(encoder, out, start, error) : LQ_OK;
}

typedef lq_status (*stretch_encoder)(text_encoder *encoder, passage text, token_list *out,
                                     lq_error *error);

static lq_status encode_around_tokens(text_encoder *encoder, const token_finder *finder,
                                      match_list *matches, stretch_encoder encode_between,
                                      passage text, token_list *out, lq_error *error) {
    TRY(finder_run(finder, encoder->tokenizer->scan, &text, &encoder->options.plain, matches,
                   error));
    size_t done = 0;
    for (size_t i = 0; i < matches->count; i++) {
        token_match match = matches->items[i];
        if (done < match.begin)
            TRY(encode_between(encoder, passage_slice(&text, done, match.begin), out, error));
        encoder->words_begun++;
        TRY(add_token_at(encoder, out, match.id, &text, match.begin, match.end, error));
        done = match.end;
    }
    if (done == text.size) return LQ_OK;
    return encode_between(encoder, passage_slice(&text, done, text.size), out, error);
}

static lq_status encode_raw(text_encoder *encoder, passage text, token_list *out, lq_error *error) {
    const compiled_pipeline *compiled = &encoder->tokenizer->compiled;
    TRY(normalize(&compiled->normalizers, &text, &encoder->normalizing, error));
    return encode_around_tokens(encoder, &compiled->normalized_tokens, &encoder->normalized_matches,
                                encode_words, text, out, error);
}

static lq_status encode_slice(text_encoder *encoder, span whole, size_t begin, size_t end,
                              token_list *out, lq_error *error) {
    const lq_tokenizer *tokenizer = encoder->tokenizer;
    passage text;
    encoder->words_begun = 0;
    TRY(passage_open(&encoder->input, span_slice(whole, begin, end), &text, error));
    if (!tokenizer->scan->is_utf8(passage_span(&text)))
        return utf8_check(whole, LQ_ERROR_INPUT, error);
    encoder->preparing.edit.first_size = encoder->normalizing.edit.first_size = text.size;
    encoder->splitting.edit.first_size = text.size;
    if (encoder->options.with_offsets) TRY(passage_trace(&encoder->input, begin, &text, error));
    TRY(normalize(&tokenizer->preparers, &text, &encoder->preparing, error));
    return encode_around_tokens(encoder, &tokenizer->compiled.raw_tokens, &encoder->raw_matches,
                                encode_raw, text, out, error);
}

/* The stretch between two cuts, and where its tokens are. */
typedef struct part {
    size_t begin;
    size_t end;
    const token_list *tokens;
    size_t first;
    size_t count;
    size_t place; // among the text's tokens
    lq_status status;
} part;

/* Appends the part's tokens, after those of the letter before it. */
static lq_status encode_part(text_encoder *encoder, span text, part *next, token_list *out,
                             lq_error *error) {
    size_t start = out->ids.count;
    size_t letter = next->begin ? character_before(text.data, next->begin) : 0;
    if (next->begin) TRY(encode_slice(encoder, text, letter, next->begin, out, error));
    next->tokens = out;
    next->first = out->ids.count;
    out->ids.count = start;
    TRY(encode_slice(encoder, text, letter, next->end, out, error));
    next->count = out->ids.count - next->first;
    return LQ_OK;
}

static size_t part_end(const lq_tokenizer *tokenizer, span text, size_t begin) {
    if (text.size - begin < 2 * PART_SIZE) return text.size;
    return find_cut(tokenizer, text, begin + PART_SIZE);
}

static lq_status encode_alone(text_encoder *encoder, span text, token_list *out, lq_error *error) {
    for (part next = {0}; next.end < text.size; next.begin = next.end) {
        next.end = part_end(encoder->tokenizer, text, next.begin);
        size_t start = out->ids.count;
        TRY(encode_part(encoder, text, &next, out, error));
        tokens_move(out, start, out, next.first, next.count, encoder->options.with_offsets);
        out->ids.count = start + next.count;
    }
    return LQ_OK;
}

typedef struct shared_text {
    const text_crew *crew;
    span text;
    bool with_offsets;
    ARRAY(part) parts;
    token_list *out;
} shared_text;

static void encode_shared_part(void *context, size_t index, size_t thread) {
    shared_text *job = context;
    text_encoder *encoder = job->crew->encoders[thread];
    part *next = &job->parts.items[index];
    next->status = encode_part(encoder, job->text, next, &encoder->parts, NULL);
}

static void gather_part(void *context, size_t index, size_t thread) {
    (void)thread;
    shared_text *job = context;
    const part *next = &job->parts.items[index];
    tokens_move(job->out, next->place, next->tokens, next->first, next->count, job->with_offsets);
}

static lq_status encode_shared(text_encoder *encoder, shared_text *job, lq_error *error) {
    for (part next = {0}; next.end < job->text.size; next.begin = next.end) {
        next.end = part_end(encoder->tokenizer, job->text, next.begin);
        if (!array_push(&job->parts, next)) return fail_memory(error);
    }
    for (size_t i = 0; i < pool_threads(job->crew->workers); i++) {
        job->crew->encoders[i]->options = encoder->options;
        job->crew->encoders[i]->parts.ids.count = 0;
    }
    pool_run(job->crew->workers, job->parts.count, encode_shared_part, job);

    size_t total = job->out->ids.count;
    for (size_t i = 0; i < job->parts.count; i++) {
        part *next = &job->parts.items[i];
        // A part that failed is done again here, so that the message is the first failure's.
        if (next->status != LQ_OK)
            TRY(encode_part(encoder, job->text, next, &encoder->parts, error));
        next->place = total;
        total += next->count;
    }
    if (!tokens_reserve(job->out, total, job->with_offsets)) return fail_memory(error);
    pool_run(job->crew->workers, job->parts.count, gather_part, job);
    job->out->ids.count = total;
    return LQ_OK;
}

static lq_status check_size(span text, lq_error *error) {
    if (text.size <= MAX_TEXT_SIZE) return LQ_OK;
    return fail(error, LQ_ERROR_INPUT, "a text of %zu bytes is past the limit of 2 GiB", text.size);
}

lq_status encode_text(text_encoder *encoder, const text_crew *crew, span text, text_options options,
                      token_list *out, lq_error *error) {
    TRY(check_size(text, error));
    encoder->options = options;
    if (!crew || text.size < SHARED_TEXT) return encode_alone(encoder, text, out, error);
    shared_text job = {
        .crew = crew, .text = text, .with_offsets = options.with_offsets, .out = out};
    lq_status status = encode_shared(encoder, &job, error);
    array_free(&job.parts);
    return status;
}

lq_status encode_split_text(text_encoder *encoder, span text, text_options options, token_list *out,
                            lq_error *error) {
    TRY(check_size(text, error));
    int32_t begun = 0;
    for (size_t begin = 0, end = 0; begin < text.size; begin = end + 1) {
        const char *next = memchr(text.data + begin, LQ_WORD_BREAK, text.size - begin);
        end = next ? (size_t)(next - text.data) : text.size;
        size_t first = out->ids.count;
        TRY(encode_text(encoder, NULL, span_slice(text, begin, end), options, out, error));
        begun++;
        for (size_t i = first; options.with_offsets && i < out->ids.count; i++, begun = 0) {
            out->offsets.items[i].begin += (uint32_t)begin;
            out->offsets.items[i].end += (uint32_t)begin;
            out->words.items[i].number = begun;
        }
    }
    return LQ_OK;
}

lq_status tokenizer_encode_guarded(const lq_tokenizer *tokenizer, span text, const size_t *guards,
                                   size_t count, id_list *ids, lq_error *error) {
    text_encoder encoder;
    text_encoder_init(&encoder, tokenizer);
    token_list out = {.ids = *ids};
    text_options options = {{tokenizer->always_plain_text, guards, count}, count > 0};
    lq_status status = encode_text(&encoder, NULL, text, options, &out, error);
    *ids = out.ids;
    array_free(&out.offsets);
    array_free(&out.words);
    text_encoder_free(&encoder);
    return status;
}
