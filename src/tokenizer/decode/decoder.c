/* Runs ids through the chain of decoders. Whole decoding is a stream with one push. */
#include "tokenizer/pipeline.h"

#include "base/size.h"
#include "base/utf8.h"

enum { KNOWN_SIZE = sizeof(known_text) - 1, ROUND = 2048 /* ids between releases */ };

struct lq_decoder {
    const lq_tokenizer *tokenizer;
    lq_decode_options options;
    stage_run *runs;
    size_t count;
    bool at_rest;  // no token stage holds anything, or awaits its first token
    id_list ids;   // held for the tokenizer's joiner
    size_t primed; // how many of them are the prompt's
    buffer joined;
    buffer out;
};

static bool list_stages(const lq_tokenizer *tokenizer, decoder_list *stages) {
    const decoder_list *declared = &tokenizer->decoders;
    if (!declared->count && !array_push(stages, (decoder_stage){.kind = DECODE_SPACED}))
        return false;
    bool fused = false;
    for (size_t i = 0; i < declared->count; i++) {
        fused |= declared->items[i].kind == DECODE_FUSE;
        if (!array_push(stages, declared->items[i])) return false;
    }
    return fused || array_push(stages, (decoder_stage){.kind = DECODE_FUSE});
}

lq_status decoder_compile(const lq_tokenizer *tokenizer, compiled_decoder *compiled,
                          lq_error *error) {
    compiled_decoder_free(compiled);
    compiled->known = calloc(tokenizer->info.vocabulary + 1, sizeof *compiled->known);
    if (!compiled->known || !list_stages(tokenizer, &compiled->stages)) return fail_memory(error);
    while (compiled->stages.items[compiled->fuse].kind != DECODE_FUSE) compiled->fuse++;
    compiled->clean_up = compiled->stages.count;
    for (size_t i = 0; tokenizer->cleans_up_spaces && clean_up_step(i); i++) {
        decoder_stage stage = {.kind = DECODE_REPLACE, .content = clean_up_step(i)->to};
        pattern_from_string(&stage.sought, clean_up_step(i)->from);
        if (!array_push(&compiled->stages, stage)) return fail_memory(error);
    }
    return LQ_OK;
}

void compiled_decoder_free(compiled_decoder *compiled) {
    array_free(&compiled->stages);
    free(compiled->known);
    *compiled = (compiled_decoder){0};
}

static void feed(lq_decoder *decoder, size_t index, span text) {
    if (index < decoder->tokenizer->compiled.decoding.fuse)
        stage_take_token(&decoder->runs[index], text);
    else
        buffer_append(index < decoder->count ? &decoder->runs[index].held : &decoder->out, text);
}

static void feed_next(stage_run *run, span text) {
    lq_decoder *decoder = run->owner;
    feed(decoder, (size_t)(run - decoder->runs) + 1, text);
}

lq_status lq_decoder_open(const lq_tokenizer *tokenizer, const lq_decode_options *options,
                          lq_decoder **decoder, lq_error *error) {
    *decoder = NULL;
    lq_decoder settings = {.tokenizer = tokenizer, .options = LQ_DECODE_OPTIONS_INIT};
    TRY(options_merge(&settings.options, options, error));
    const compiled_decoder *compiled = &tokenizer->compiled.decoding;
    settings.count = settings.options.keep_spaces ? compiled->clean_up : compiled->stages.count;
    settings.runs = calloc(settings.count, sizeof *settings.runs);
    *decoder = settings.runs ? malloc(sizeof **decoder) : NULL;
    if (!*decoder) {
        free(settings.runs);
        return fail_memory(error);
    }
    **decoder = settings;
    for (size_t i = 0; i < settings.count; i++)
        settings.runs[i] = (stage_run){.tokenizer = tokenizer,
                                       .stage = &compiled->stages.items[i],
                                       .emit = feed_next,
                                       .owner = *decoder};
    return LQ_OK;
}

void lq_decoder_close(lq_decoder *decoder) {
    if (!decoder) return;
    for (size_t i = 0; i < decoder->count; i++) {
        buffer_free(&decoder->runs[i].held);
        buffer_free(&decoder->runs[i].made);
    }
    free(decoder->runs);
    array_free(&decoder->ids);
    buffer_free(&decoder->joined);
    buffer_free(&decoder->out);
    free(decoder);
}

/* Copies out tokens whose text is known, and returns how many. */
static size_t take_known(const lq_tokenizer *tokenizer, const int32_t *ids, size_t count,
                         buffer *out) {
    char *end = buffer_reserve(out, count * sizeof(known_text));
    const known_text *known = tokenizer->compiled.decoding.known;
    size_t limit = tokenizer->info.vocabulary;
    size_t taken = 0;
    if (!end) return 0;
    for (; taken < count && (uint32_t)ids[taken] < limit; taken++) {
        uint64_t high = atomic_load_explicit(&known[ids[taken]].high, memory_order_acquire);
        if (!high) break;
        uint64_t low = atomic_load_explicit(&known[ids[taken]].low, memory_order_relaxed);
        memcpy(end, &low, sizeof low);
        memcpy(end + sizeof low, &high, sizeof high);
        end += (high >> 56) - 1;
    }
    out->size = (size_t)(end - out->data);
    return taken;
}

static void make_known(known_text *known, span text) {
    uint64_t halves[2] = {0, (uint64_t)(text.size + 1) << 56};
    memcpy(halves, text.data, text.size);
    atomic_store_explicit(&known->low, halves[0], memory_order_relaxed);
    atomic_store_explicit(&known->high, halves[1], memory_order_release);
}

static bool is_at_rest(const lq_decoder *decoder) {
    for (size_t i = 0; i < decoder->tokenizer->compiled.decoding.fuse; i++) {
        const stage_run *run = &decoder->runs[i];
        bool remembers = run->stage->kind == DECODE_SUFFIX || run->stage->kind == DECODE_CTC;
        if (!run->started || run->held.size || remembers) return false;
    }
    return true;
}

static lq_status take_id(lq_decoder *decoder, int32_t id, lq_error *error) {
    const lq_tokenizer *tokenizer = decoder->tokenizer;
    span token = lq_id_to_token(tokenizer, id);
    bool may_be_generated = (uint32_t)id < tokenizer->model_vocabulary;
    if (!token.data && !decoder->options.skip_unknown_ids && !may_be_generated)
        return fail(error, LQ_ERROR_INPUT, "no token has the id %d; the vocabulary has %zu", id,
                    tokenizer->info.vocabulary);
    bool special = tokenizer_is_special(tokenizer, id);
    if (!token.data || (special && decoder->options.skip_special_tokens)) return LQ_OK;
    if (tokenizer->join) return array_push(&decoder->ids, id) ? LQ_OK : fail_memory(error);

    const compiled_decoder *compiled = &tokenizer->compiled.decoding;
    const buffer *fused = &decoder->runs[compiled->fuse].held;
    size_t start = fused->size;
    bool was_at_rest = decoder->at_rest;
    feed(decoder, 0, token);
    decoder->at_rest = is_at_rest(decoder);
    bool sound = !fused->failed;
    for (size_t i = 0; i < compiled->fuse; i++) {
        const stage_run *run = &decoder->runs[i];
        TRY(run->status);
        sound &= !run->held.failed && !run->made.failed;
    }
    if (sound && was_at_rest && decoder->at_rest && !special && fused->size - start <= KNOWN_SIZE)
        make_known(&compiled->known[id], span_after(buffer_span(fused), start));
    return LQ_OK;
}

static lq_status release_stages(lq_decoder *decoder, release how, lq_error *error) {
    for (size_t i = 0; i < decoder->count; i++) {
        stage_run *run = &decoder->runs[i];
        if (i < decoder->tokenizer->compiled.decoding.fuse)
            stage_release_tokens(run, how);
        else
            stage_release_text(run, how);
        TRY(buffer_status(&run->held, error));
        TRY(buffer_status(&run->made, error));
        TRY(run->status);
    }
    return buffer_status(&decoder->out, error);
}

static void begin_call(lq_decoder *decoder, lq_error *error) {
    decoder->out.size = 0;
    for (size_t i = 0; i < decoder->count; i++) decoder->runs[i].error = error;
}

static lq_status take_ids(lq_decoder *decoder, const int32_t *ids, size_t count, lq_error *error) {
    buffer *fused = &decoder->runs[decoder->tokenizer->compiled.decoding.fuse].held;
    for (size_t i = 0; i < decoder->count; i++) decoder->runs[i].ids += count;
    for (size_t at = 0; at < count;) {
        for (size_t end = min_size(at + ROUND, count); at < end; at++) {
            if (decoder->at_rest) at += take_known(decoder->tokenizer, ids + at, end - at, fused);
            if (at == end) break;
            TRY(take_id(decoder, ids[at], error));
        }
        TRY(release_stages(decoder, RELEASE_SETTLED, error));
    }
    return LQ_OK;
}

lq_status lq_decoder_push(lq_decoder *decoder, const int32_t *ids, size_t count, lq_text *piece,
                          lq_error *error) {
    begin_call(decoder, error);
    lq_status status = take_ids(decoder, ids, count, error);
    *piece = status == LQ_OK ? buffer_span(&decoder->out) : SPAN("");
    return status;
}

lq_status lq_decoder_prime(lq_decoder *decoder, const int32_t *ids, size_t count, lq_error *error) {
    begin_call(decoder, error);
    TRY(take_ids(decoder, ids, count, error));
    decoder->primed = decoder->ids.count;
    return release_stages(decoder, RELEASE_PROMPT, error);
}

/* Gives the decoders the joiner's text, less what the prompt alone would make. */
static lq_status feed_joined(lq_decoder *decoder, lq_error *error) {
    const lq_tokenizer *tokenizer = decoder->tokenizer;
    buffer *joined = &decoder->joined;
    joined->size = 0;
    tokenizer->join(tokenizer, decoder->ids.items, decoder->primed, joined);
    size_t prompt_size = joined->size;
    tokenizer->join(tokenizer, decoder->ids.items, decoder->ids.count, joined);
    TRY(buffer_status(joined, error));
    span text = span_after(buffer_span(joined), prompt_size);
    size_t same = 0;
    while (same < min_size(prompt_size, text.size) && joined->data[same] == text.data[same]) same++;
    while (same < text.size && utf8_is_continuation(text.data[same])) same--;
    feed(decoder, 0, span_after(text, same));
    return LQ_OK;
}

lq_status lq_decoder_finish(lq_decoder *decoder, lq_text *piece, lq_error *error) {
    begin_call(decoder, error);
    lq_status status = decoder->tokenizer->join ? feed_joined(decoder, error) : LQ_OK;
    if (status == LQ_OK) status = release_stages(decoder, RELEASE_ALL, error);
    *piece = status == LQ_OK ? buffer_span(&decoder->out) : SPAN("");
    for (size_t i = 0; i < decoder->count; i++) {
        stage_run *run = &decoder->runs[i];
        run->started = run->held.failed = run->made.failed = false;
        run->stripped = run->ids = run->held.size = 0;
        run->status = LQ_OK;
    }
    decoder->at_rest = decoder->joined.failed = decoder->out.failed = false;
    decoder->ids.count = decoder->primed = 0;
    return status;
}

lq_status lq_detokenize(const lq_tokenizer *tokenizer, const int32_t *ids, size_t count,
                        const lq_decode_options *options, char **text, size_t *size,
                        lq_error *error) {
    *text = NULL;
    lq_decoder *decoder = NULL;
    TRY(lq_decoder_open(tokenizer, options, &decoder, error));
    span piece = {0};
    lq_status status = lq_decoder_push(decoder, ids, count, &piece, error);
    buffer whole = decoder->out;
    decoder->out = (buffer){0};
    if (status == LQ_OK) status = lq_decoder_finish(decoder, &piece, error);
    if (status == LQ_OK) {
        buffer_append(&whole, piece);
        buffer_string(&whole);
        status = buffer_status(&whole, error);
    }
    lq_decoder_close(decoder);
    if (status != LQ_OK) buffer_free(&whole);
    *text = whole.data;
    if (size) *size = whole.size;
    return status;
}

static void keep_output(stage_run *run, span text) {
    buffer_append(run->owner, text);
}

/* Applies one stage to a token in the middle of a text. */
static lq_status apply_alone(const lq_tokenizer *tokenizer, const decoder_stage *stage,
                             buffer *token, lq_error *error) {
    buffer result = {0};
    stage_run run = {.tokenizer = tokenizer,
                     .stage = stage,
                     .emit = keep_output,
                     .owner = &result,
                     .started = true,
                     .error = error};
    stage_take_token(&run, buffer_span(token));
    if (stage->kind == DECODE_SUFFIX) stage_take_token(&run, SPAN(""));
    if (stage->kind == DECODE_BYTE_FALLBACK || stage->kind == DECODE_PIECES)
        buffer_append(&result, buffer_span(&run.held));
    result.failed |= token->failed || run.held.failed || run.made.failed;
    buffer_free(&run.held);
    buffer_free(&run.made);
    buffer_free(token);
    *token = result;
    return run.status;
}

lq_status lq_token_bytes(const lq_tokenizer *tokenizer, int32_t id, char **bytes, size_t *size,
                         lq_error *error) {
    const compiled_decoder *compiled = &tokenizer->compiled.decoding;
    buffer token = {0};
    if (tokenizer->join)
        slow_token_bytes(tokenizer, id, &token);
    else
        buffer_append(&token, lq_id_to_token(tokenizer, id));
    lq_status status = LQ_OK;
    for (size_t i = 0; !tokenizer->join && i < compiled->fuse && token.size && status == LQ_OK;
         i++) {
        if (utf8_valid_prefix(buffer_span(&token)) < token.size) break;
        status = apply_alone(tokenizer, &compiled->stages.items[i], &token, error);
    }
    buffer_string(&token);
    if (status == LQ_OK) status = buffer_status(&token, error);
    if (status != LQ_OK) buffer_free(&token);
    *bytes = token.data;
    *size = token.size;
    return status;
}
