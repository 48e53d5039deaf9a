/* The decoders that work a token at a time. */
#include "tokenizer/decode/stage.h"

#include "base/size.h"
#include "base/utf8.h"
#include "tokenizer/byte_level.h"
#include "tokenizer/passage.h"

#define STEP(from, to)              \
    {                               \
        {from, sizeof(from) - 1}, { \
            to, sizeof(to) - 1      \
        }                           \
    }

const replacement *clean_up_step(size_t index) {
    static const replacement steps[] = {STEP(" .", "."),    STEP(" ?", "?"),   STEP(" !", "!"),
                                        STEP(" ,", ","),    STEP(" ' ", "'"),  STEP(" n't", "n't"),
                                        STEP(" 'm", "'m"),  STEP(" 's", "'s"), STEP(" 've", "'ve"),
                                        STEP(" 're", "'re")};
    return index < COUNT_OF(steps) ? &steps[index] : NULL;
}

size_t replace_matches(stage_run *run, const pattern *sought, span text, span content,
                       buffer *out) {
    search matches = {.sought = sought, .scan = NULL, .text = text};
    size_t done = 0;
    size_t limit = GROWTH_MARGIN + run->ids * MAX_BYTES_PER_ID;
    for (; run->status == LQ_OK && search_next(&matches); done = matches.end) {
        if (out->size > limit)
            run->status = fail(run->error, LQ_ERROR_INPUT,
                               "the decoders grow the text past the limit of %d bytes a token",
                               MAX_BYTES_PER_ID);
        buffer_append(out, span_slice(text, done, matches.begin));
        buffer_append(out, content);
    }
    buffer_append(out, span_after(text, done));
    lq_status status = search_end(&matches, run->error);
    if (status != LQ_OK) run->status = status;
    return done;
}

/* Replaces within the text that the stage has made. */
static void replace_in_made(stage_run *run, span from, span to) {
    if (span_find(buffer_span(&run->made), from) == NOT_FOUND) return;
    pattern sought;
    pattern_from_string(&sought, from);
    buffer result = {.failed = run->made.failed};
    replace_matches(run, &sought, buffer_span(&run->made), to, &result);
    buffer_free(&run->made);
    run->made = result;
}

/* The tokenizers library's own clean-up has one step more than transformers'. */
static void clean_up(stage_run *run) {
    const replacement *step = NULL;
    for (size_t i = 0; (step = clean_up_step(i)); i++) {
        replace_in_made(run, step->from, step->to);
        if (span_is(step->to, "'m")) replace_in_made(run, SPAN(" do not"), SPAN(" don't"));
    }
}

static void unspell(stage_run *run, span token) {
    char *out = buffer_reserve(&run->made, token.size);
    size_t size = out ? unspell_bytes(token, out) : 0;
    if (size == NOT_FOUND)
        buffer_append(&run->made, token);
    else
        run->made.size = size;
}

static span strip(const decoder_stage *stage, span token) {
    for (size_t i = 0; i < stage->start && span_starts_with(token, stage->content); i++)
        token = span_after(token, stage->content.size);
    for (size_t i = 0; i < stage->stop && span_ends_with(token, stage->content); i++)
        token.size -= stage->content.size;
    return token;
}

/* Gives out a run of fallback bytes, but for its last `kept`. If it is not text, the tokenizers
 * library loses all of it, and SentencePiece only the stray bytes. */
static void release_bytes(stage_run *run, size_t kept) {
    span bytes = span_slice(buffer_span(&run->held), 0, run->held.size - kept);
    if (bytes.size == 0) return;
    bool by_character = run->stage->kind == DECODE_PIECES;
    bool valid = utf8_valid_prefix(bytes) == bytes.size;
    while (bytes.size) {
        size_t size = valid || by_character ? utf8_valid_prefix(bytes) : 0;
        run->emit(run, size ? span_slice(bytes, 0, size) : SPAN("\uFFFD"));
        bytes = span_after(bytes, max_size(size, 1));
    }
    memmove(run->held.data, bytes.data, kept);
    run->held.size = kept;
    run->started = true;
}

static void take_piece(stage_run *run, span piece) {
    const decoder_stage *stage = run->stage;
    piece_type type = piece_type_of(run->tokenizer, lq_token_to_id(run->tokenizer, piece));
    if (type == PIECE_BYTE) {
        buffer_append_byte(&run->held, (char)fallback_byte(piece));
        return;
    }
    release_bytes(run, 0);
    if (type == PIECE_CONTROL) return;
    if (type == PIECE_UNKNOWN || type == PIECE_ABSENT) {
        buffer_append(&run->made, type == PIECE_UNKNOWN ? stage->content : piece);
    } else {
        if (!run->started && stage->drops_first_space &&
            span_starts_with(piece, stage->sought.text)) {
            piece = span_after(piece, stage->sought.text.size);
            run->started = !stage->drops_all_first_spaces;
        }
        replace_matches(run, &stage->sought, piece, SPAN(" "), &run->made);
    }
    run->started |= run->made.size > 0;
    run->emit(run, buffer_span(&run->made));
}

static void hold(stage_run *run, span token) {
    run->held.size = 0;
    buffer_append(&run->held, token);
}

static void take_ctc(stage_run *run, span token, bool first) {
    const decoder_stage *stage = run->stage;
    if (!first && span_equal(token, buffer_span(&run->held))) return;
    hold(run, token);
    replace_matches(run, &stage->sought, token, SPAN(""), &run->made);
    if (stage->cleans_up) {
        clean_up(run);
        replace_in_made(run, stage->content, SPAN(" "));
    }
    if (run->made.size) run->emit(run, buffer_span(&run->made));
}

void stage_take_token(stage_run *run, span token) {
    const decoder_stage *stage = run->stage;
    buffer *made = &run->made;
    bool first = !run->started;
    made->size = 0;
    if (stage->kind != DECODE_PIECES) run->started = true;
    switch (stage->kind) {
    case DECODE_PIECES: take_piece(run, token); return;
    case DECODE_CTC: take_ctc(run, token, first); return;
    case DECODE_BYTE_FALLBACK:
        if (fallback_byte(token) >= 0) {
            buffer_append_byte(&run->held, (char)fallback_byte(token));
            return;
        }
        release_bytes(run, 0);
        buffer_append(made, token);
        break;
    case DECODE_SUFFIX: // a token waits until it is known not to be the last
        replace_matches(run, &stage->sought, buffer_span(&run->held), SPAN(" "), made);
        hold(run, token);
        if (first) return;
        break;
    case DECODE_SPACED:
    case DECODE_WORD_PIECE:
        if (!first && stage->kind == DECODE_WORD_PIECE &&
            span_starts_with(token, stage->sought.text))
            token = span_after(token, stage->sought.text.size);
        else if (!first)
            buffer_append_byte(made, ' ');
        buffer_append(made, token);
        if (stage->cleans_up) clean_up(run);
        break;
    case DECODE_BYTES: unspell(run, token); break;
    case DECODE_REPLACE: replace_matches(run, &stage->sought, token, stage->content, made); break;
    case DECODE_METASPACE:
        replace_matches(run, &stage->sought, token,
                        first && stage->drops_first_space ? SPAN("") : SPAN(" "), made);
        break;
    case DECODE_STRIP: buffer_append(made, strip(stage, token)); break;
    case DECODE_REWRITE: run->status = stage->rewrite(stage->state, token, made, run->error); break;
    default: buffer_append(made, token);
    }
    if (run->status == LQ_OK) run->emit(run, buffer_span(made));
}

void stage_release_tokens(stage_run *run, release how) {
    decoder_kind kind = run->stage->kind;
    // One more byte can make the tokenizers library lose a whole run, so all of it waits.
    if (kind == DECODE_PIECES || (kind == DECODE_BYTE_FALLBACK && how != RELEASE_SETTLED))
        release_bytes(run, how == RELEASE_ALL ? 0 : utf8_unfinished_tail(buffer_span(&run->held)));
    if (kind == DECODE_SUFFIX && how != RELEASE_SETTLED && run->started) {
        bool spaced = span_ends_with(buffer_span(&run->held), run->stage->sought.text);
        run->made.size = 0;
        replace_matches(run, &run->stage->sought, buffer_span(&run->held), SPAN(""), &run->made);
        hold(run, spaced ? run->stage->sought.text : SPAN(""));
        run->emit(run, buffer_span(&run->made));
    }
}
