/* Decoding as the slow classes do. They part the tokens into runs at each added token, make text of
 * each run alone, and put spaces between the parts. */
#include "tokenizer/classes/classes.h"

#include "base/unicode.h"
#include "base/utf8.h"
#include "tokenizer/byte_level.h"
#include "tokenizer/characters.h"

typedef struct slow_decoder {
    slow_decoding rules;
    decoder_stage pieces; // SentencePiece's own decoder, if there is one
} slow_decoder;

typedef struct token_run {
    const lq_tokenizer *tokenizer;
    const slow_decoder *decoder;
    const int32_t *ids;
    size_t count;
} token_run;

static const added_token *added_at(const token_run *run, size_t index) {
    const added_tokens *added = &run->tokenizer->added;
    span text = vocabulary_token(&added->ids, run->ids[index]);
    const added_token *token = text.data ? added_find(added, text) : NULL;
    return token && token->in_raw_text ? token : NULL;
}

static span token_at(const token_run *run, size_t index) {
    return lq_id_to_token(run->tokenizer, run->ids[index]);
}

static void append_replaced(buffer *out, span text, span from, span to) {
    for (size_t at = 0; (at = span_find(text, from)) != NOT_FOUND;
         text = span_after(text, at + from.size)) {
        buffer_append(out, span_slice(text, 0, at));
        buffer_append(out, to);
    }
    buffer_append(out, text);
}

static void append_bytes(const token_run *run, size_t index, buffer *out) {
    span token = token_at(run, index);
    char *end = buffer_reserve(out, token.size);
    if (!end) return;
    size_t size = NOT_FOUND;
    if (run->decoder->rules.join != JOIN_BYTES) {
        size = unspell_bytes(token, end);
    } else if (!added_at(run, index)) {
        *end = (char)character_at(token.data).code;
        size = 1;
    }
    if (size == NOT_FOUND)
        buffer_append(out, token);
    else
        out->size += size;
}

static void join_bytes(const token_run *run, buffer *out) {
    buffer bytes = {0};
    for (size_t i = 0; i < run->count; i++) append_bytes(run, i, &bytes);
    span rest = buffer_span(&bytes);
    if (run->decoder->rules.join != JOIN_BYTES) {
        utf8_append_lossy(out, rest);
    } else {
        for (size_t valid = 0; rest.size; rest = span_after(rest, valid + (valid < rest.size))) {
            valid = utf8_valid_prefix(rest);
            buffer_append(out, span_slice(rest, 0, valid));
        }
    }
    out->failed |= bytes.failed;
    buffer_free(&bytes);
}

static void keep_text(stage_run *stage, span text) {
    buffer_append(stage->owner, text);
}

/* SentencePiece decodes the stretches between special tokens. */
static void join_pieces(const token_run *run, buffer *out) {
    const slow_decoding *rules = &run->decoder->rules;
    bool is_llama = rules->join == JOIN_LLAMA;
    bool after_special = false;
    for (size_t begin = 0, end = 0; begin <= run->count; begin = ++end) {
        while (end < run->count && !(added_at(run, end) && added_at(run, end)->skippable)) end++;
        if (is_llama && begin == 1 && end > 1 && rules->drops_first_marker &&
            !span_starts_with(token_at(run, 1), SPAN(SPACE_MARKER)))
            buffer_append_byte(out, ' ');
        after_special = begin > 0 && begin == end;
        if (end < run->count && !after_special && (!is_llama || (end > 0 && rules->is_legacy)))
            buffer_append_byte(out, ' ');
        stage_run stage = {.tokenizer = run->tokenizer,
                           .stage = &run->decoder->pieces,
                           .emit = keep_text,
                           .owner = out};
        for (size_t i = begin; i < end; i++) {
            span token = token_at(run, i);
            if (i == 0 && rules->drops_first_marker && span_starts_with(token, SPAN(SPACE_MARKER)))
                token = span_after(token, SPAN(SPACE_MARKER).size);
            stage_take_token(&stage, token);
        }
        stage_release_tokens(&stage, RELEASE_ALL);
        out->failed |= stage.held.failed || stage.made.failed;
        buffer_free(&stage.held);
        buffer_free(&stage.made);
        if (end < run->count) buffer_append(out, token_at(run, end));
    }
}

static void join_run(const token_run *run, buffer *out) {
    slow_join join = run->decoder->rules.join;
    buffer joined = {0};
    if (join == JOIN_PIECES || join == JOIN_LLAMA) {
        join_pieces(run, &joined);
    } else if (join == JOIN_WORD_PIECES || join == JOIN_MARKERS) {
        for (size_t i = 0; i < run->count; i++) {
            if (i > 0 && join == JOIN_WORD_PIECES) buffer_append_byte(&joined, ' ');
            buffer_append(&joined, token_at(run, i));
        }
    } else {
        join_bytes(run, &joined);
    }

    buffer replaced = {0};
    span text = buffer_span(&joined);
    if (join == JOIN_CLIP) append_replaced(&replaced, text, SPAN("</w>"), SPAN(" "));
    if (join == JOIN_WORD_PIECES) append_replaced(&replaced, text, SPAN(" ##"), SPAN(""));
    if (join == JOIN_MARKERS) append_replaced(&replaced, text, SPAN(SPACE_MARKER), SPAN(" "));
    if (join == JOIN_CLIP || join == JOIN_WORD_PIECES || join == JOIN_MARKERS)
        text = unicode_strip(buffer_span(&replaced));
    buffer_append(out, join == JOIN_PIECES ? unicode_strip(text) : text);
    out->failed |= joined.failed || replaced.failed;
    buffer_free(&joined);
    buffer_free(&replaced);
}

static bool stands_apart(const token_run *all, size_t index) {
    const added_token *token = added_at(all, index);
    if (!token) return false;
    if (!token->skippable || all->decoder->rules.parts_at_specials) return true;
    if (vocabulary_token(&all->tokenizer->model.tokens, token->id).data) return false;
    const json *roles = all->tokenizer->roles;
    for (size_t i = 0; i < roles->count; i++)
        if (span_equal(roles->items[i].string, token->text)) return false;
    return true;
}

static void join_all(const lq_tokenizer *tokenizer, const int32_t *ids, size_t count, buffer *out) {
    const token_run all = {
        .tokenizer = tokenizer, .decoder = tokenizer->join_state, .ids = ids, .count = count};
    bool started = false;
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
        while (end < count && !stands_apart(&all, end)) end++;
        size_t before = out->size;
        if (started && !all.decoder->rules.packs_runs) buffer_append_byte(out, ' ');
        size_t start = out->size;
        if (end == begin && all.decoder->rules.unmarks_added)
            append_replaced(out, token_at(&all, end++), SPAN(SPACE_MARKER), SPAN(" "));
        else if (end == begin)
            buffer_append(out, token_at(&all, end++));
        else
            join_run(&(token_run){.tokenizer = tokenizer,
                                  .decoder = all.decoder,
                                  .ids = ids + begin,
                                  .count = end - begin},
                     out);
        if (out->size == start && end < count)
            out->size = before; // an empty run counts only at the end
        else
            started = true;
    }
}

lq_status use_slow_decoding(folder *source, slow_decoding rules, lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    slow_decoder *decoder = arena_new(&tokenizer->memory, slow_decoder, 1);
    if (!decoder) return fail_memory(error);
    decoder->rules = rules;
    if (tokenizer->decoders.count) decoder->pieces = tokenizer->decoders.items[0];
    tokenizer->decoders.count = 0;
    tokenizer->join = join_all;
    tokenizer->join_state = decoder;
    return LQ_OK;
}

void slow_token_bytes(const lq_tokenizer *tokenizer, int32_t id, buffer *out) {
    const token_run run = {
        .tokenizer = tokenizer, .decoder = tokenizer->join_state, .ids = &id, .count = 1};
    slow_join join = run.decoder->rules.join;
    span token = token_at(&run, 0);
    if (!token.size || added_at(&run, 0)) {
        buffer_append(out, token);
    } else if (join == JOIN_WORD_PIECES) {
        bool continues = span_starts_with(token, SPAN("##"));
        if (!continues) buffer_append_byte(out, ' ');
        buffer_append(out, span_after(token, continues ? 2 : 0));
    } else if (join == JOIN_BYTE_LEVEL || join == JOIN_CLIP || join == JOIN_BYTES) {
        append_bytes(&run, 0, out);
        if (join != JOIN_CLIP || !span_ends_with(buffer_span(out), SPAN("</w>"))) return;
        out->size -= strlen("</w>");
        buffer_append_byte(out, ' ');
    } else if (piece_type_of(tokenizer, id) == PIECE_BYTE) {
        buffer_append_byte(out, (char)fallback_byte(token));
    } else {
        append_replaced(out, token, SPAN(SPACE_MARKER), SPAN(" "));
    }
}
