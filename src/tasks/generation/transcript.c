#include "tasks/generation/transcript.h"

#include "base/utf8.h"

/* Knuth, Morris and Pratt's step: the length that is matched after one more byte. */
static size_t match_byte(const stop_text *stop, size_t matched, char byte) {
    while (matched && stop->text.data[matched] != byte) matched = stop->fallback[matched];
    return matched + (stop->text.data[matched] == byte);
}

static lq_status make_stop(arena *memory, span text, stop_text *stop, lq_error *error) {
    TRY(in_context(error, utf8_check(text, LQ_ERROR_ARGUMENT, error), "a stop text"));
    *stop = (stop_text){.text = {arena_string(memory, text), text.size},
                        .fallback = arena_new(memory, size_t, text.size + 1)};
    stop->places = arena_new(memory, size_t, text.size);
    if (!stop->text.data || !stop->fallback || !stop->places) return fail_memory(error);
    for (size_t i = 1; i < text.size; i++)
        stop->fallback[i + 1] = match_byte(stop, stop->fallback[i], text.data[i]);
    return LQ_OK;
}

/* Reads bytes until it has matched. They are the text's from `place`, or if hidden, all come there.
 */
static void read_bytes(stop_text *stop, span bytes, size_t place, bool hidden) {
    for (size_t i = 0; i < bytes.size && stop->matched < stop->text.size; i++) {
        stop->places[stop->read++ % stop->text.size] = hidden ? place : place + i;
        stop->matched = match_byte(stop, stop->matched, bytes.data[i]);
    }
}

/* Cuts the text where a stop text begins, or holds back what may become one. */
static void apply_stops(transcript *self) {
    size_t held = self->text.size;
    for (const stop_text *stop = self->stops; stop < self->stops + self->stop_count; stop++) {
        if (!stop->matched) continue;
        size_t begin = stop->places[(stop->read - stop->matched) % stop->text.size];
        held = min_size(held, begin);
        if (stop->matched < stop->text.size) continue;
        if (!self->stopped || begin < self->text.size) self->stopped = stop;
        self->text.size = min_size(self->text.size, begin);
    }
    self->shown = self->stopped ? self->text.size : held;
}

static lq_status append(transcript *self, span piece, lq_error *error) {
    for (size_t i = 0; i < self->stop_count; i++)
        read_bytes(&self->stops[i], piece, self->text.size, false);
    buffer_append(&self->text, piece);
    TRY(buffer_status(&self->text, error));
    apply_stops(self);
    return LQ_OK;
}

static bool is_hidden(const transcript *self, int32_t id) {
    return (id == self->skipped_id && !self->spelling) ||
           (self->hides_special && tokenizer_is_special(self->tokenizer, id));
}

/* Appends the whole characters of what has been spelt, or with `all` the rest too. */
static lq_status append_spelt(transcript *self, span bytes, bool all, lq_error *error) {
    buffer *held = &self->unfinished, valid = {0};
    buffer_append(held, bytes);
    TRY(buffer_status(held, error));
    size_t waiting = all ? 0 : utf8_unfinished_tail(buffer_span(held));
    span ready = span_slice(buffer_span(held), 0, held->size - waiting);
    if (utf8_valid_prefix(ready) < ready.size) utf8_append_lossy(&valid, ready);
    lq_status status = buffer_status(&valid, error);
    if (status == LQ_OK) status = append(self, valid.size ? buffer_span(&valid) : ready, error);
    buffer_free(&valid);
    if (waiting) memmove(held->data, held->data + ready.size, waiting);
    held->size = waiting;
    return status;
}

/* Takes what the decoder holds back, since that came first. */
static lq_status flush(transcript *self, lq_error *error) {
    if (self->spelling) return append_spelt(self, SPAN(""), true, error);
    span piece;
    TRY(lq_decoder_finish(self->decoder, &piece, error));
    TRY(append(self, piece, error));
    return lq_decoder_prime(self->decoder, &self->last_shown_id, self->last_shown_id >= 0, error);
}

/* A token that does not show is read only by the stop texts that spell it out in full. Otherwise
 * "end" would stop at <|im_end|>, which the user never sees. */
static lq_status push_hidden(transcript *self, int32_t id, lq_error *error) {
    span token = lq_id_to_token(self->tokenizer, id);
    bool flushed = id_set_has(self->markers, id) && !id_set_has(self->end_ids, id);
    if (flushed) {
        TRY(flush(self, error));
        if (!array_push(&self->hidden, (hidden_marker){.place = self->text.size, .id = id}))
            return fail_memory(error);
    }
    for (stop_text *stop = self->stops; stop < self->stops + self->stop_count; stop++) {
        if (!token.size || span_find(stop->text, token) == NOT_FOUND) continue;
        if (!flushed) TRY(flush(self, error));
        flushed = true;
        read_bytes(stop, token, self->text.size, true);
    }
    apply_stops(self);
    return LQ_OK;
}

lq_status transcript_open(transcript *self, lq_job *job, const lq_request *request,
                          const id_list *prompt, lq_error *error) {
    self->tokenizer = job->model->tokenizer;
    for (size_t i = 0; !self->tokenizer && i < request->stop_count; i++)
        if (request->stop[i].size)
            return fail(error, LQ_ERROR_ARGUMENT,
                        "stop texts need a tokenizer, and the model has none");
    if (!self->tokenizer) return LQ_OK;
    lq_decode_options options = LQ_DECODE_OPTIONS_INIT;
    options.skip_special_tokens = request->skip_special_tokens;
    options.skip_unknown_ids = true;
    options.keep_spaces = !model_has(job->model, HEAD_CROSS_CACHE); // the clean-up corrupts code
    TRY(lq_decoder_open(job->model->tokenizer, &options, &self->decoder, error));
    self->skipped_id = request->skip_special_tokens ? request->pad_id : LQ_UNSET;
    self->hides_special = request->skip_special_tokens;
    self->last_shown_id = -1;
    for (size_t i = prompt->count; i-- && self->last_shown_id < 0;)
        if (!is_hidden(self, prompt->items[i])) self->last_shown_id = prompt->items[i];
    self->stops = arena_new(&job->memory, stop_text, request->stop_count + 1);
    if (!self->stops) return fail_memory(error);

    if (prompt->count && !request->echo)
        TRY(lq_decoder_prime(self->decoder, prompt->items, prompt->count, error));
    for (size_t i = 0; request->echo && i < prompt->count; i++)
        TRY(transcript_push(self, prompt->items[i], error));
    self->answer_start = self->text.size;
    self->answer_end = SIZE_MAX;
    for (size_t i = 0; i < request->stop_count; i++)
        if (request->stop[i].size)
            TRY(make_stop(&job->memory, request->stop[i], &self->stops[self->stop_count++], error));
    return LQ_OK;
}

lq_status transcript_spell_with(transcript *self, const token_trie *tokens, bool drops_space,
                                lq_error *error) {
    if (self->text.size) TRY(flush(self, error));
    self->answer_start = self->text.size;
    self->spelling = tokens;
    self->drops_space = drops_space;
    return LQ_OK;
}

static lq_status push_spelt(transcript *self, int32_t id, lq_error *error) {
    span bytes = token_trie_bytes(self->spelling, id);
    if (self->drops_space && span_starts_with(bytes, SPAN(" "))) bytes = span_after(bytes, 1);
    self->drops_space = false;
    return append_spelt(self, bytes, false, error);
}

lq_status transcript_push(transcript *self, int32_t id, lq_error *error) {
    if (!self->decoder) return LQ_OK;
    bool ends = id_set_has(self->end_ids, id);
    if (ends && self->spelling) return LQ_OK;
    if (is_hidden(self, id)) return push_hidden(self, id, error);
    if (self->spelling) return push_spelt(self, id, error);
    if (ends && tokenizer_is_special(self->tokenizer, id)) self->answer_end = self->text.size;
    self->last_shown_id = id;
    span piece;
    TRY(lq_decoder_push(self->decoder, &id, 1, &piece, error));
    return append(self, piece, error);
}

lq_status transcript_finish(transcript *self, lq_error *error) {
    if (!self->decoder || self->stopped) return LQ_OK;
    span piece = SPAN("");
    if (!self->spelling) TRY(lq_decoder_finish(self->decoder, &piece, error));
    TRY(self->spelling ? flush(self, error) : append(self, piece, error));
    self->shown = self->text.size;
    return LQ_OK;
}

void transcript_close(transcript *self) {
    lq_decoder_close(self->decoder);
    buffer_free(&self->text);
    buffer_free(&self->unfinished);
    array_free(&self->hidden);
}

lq_text transcript_text(const transcript *self) {
    return self->decoder ? span_slice(buffer_span(&self->text), 0, self->shown) : (lq_text){0};
}
