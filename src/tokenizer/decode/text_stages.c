/* The decoders that work on the fused text, as much of it as is settled. */
#include "tokenizer/decode/stage.h"

#include "base/size.h"
#include "base/unicode.h"
#include "base/utf8.h"

/* Each of these emits what it can of the text, and returns how many last bytes must wait. */

static size_t release_lossy(stage_run *run, span text, release how) {
    size_t waiting = how == RELEASE_ALL ? 0 : utf8_unfinished_tail(text);
    text.size -= waiting;
    size_t valid = utf8_valid_prefix(text);
    run->emit(run, span_slice(text, 0, valid));
    utf8_append_lossy(&run->made, span_after(text, valid));
    run->emit(run, buffer_span(&run->made));
    return waiting;
}

static size_t release_replaced(stage_run *run, span text, release how) {
    span sought = run->stage->sought.text;
    size_t done = replace_matches(run, &run->stage->sought, text, run->stage->content, &run->made);
    size_t waiting = how == RELEASE_SETTLED ? min_size(sought.size - 1, text.size - done) : 0;
    while (!span_ends_with(text, span_slice(sought, 0, waiting))) waiting--;
    if (!run->made.failed) run->emit(run, (span){run->made.data, run->made.size - waiting});
    return waiting;
}

static size_t release_stripped(stage_run *run, span text, release how) {
    const decoder_stage *stage = run->stage;
    for (; !run->started && text.size; run->stripped++) {
        run->started = run->stripped == stage->start || !span_starts_with(text, stage->content);
        if (!run->started) text = span_after(text, stage->content.size);
    }
    size_t size = text.size;
    for (size_t i = 0; i < stage->stop && span_ends_with(text, stage->content); i++)
        text.size -= stage->content.size;
    run->emit(run, text);
    return how == RELEASE_ALL ? 0 : size - text.size;
}

static size_t release_trimmed(stage_run *run, span text, release how) {
    if (!run->started) text = unicode_strip_left(text);
    run->started |= text.size > 0;
    span kept = unicode_strip_right(text);
    run->emit(run, kept);
    return how == RELEASE_ALL ? 0 : text.size - kept.size;
}

/* Any other stage takes the whole text as one token. */
static size_t release_whole(stage_run *run, release how) {
    if (how == RELEASE_SETTLED) return run->held.size;
    buffer whole = run->held;
    run->held = (buffer){.failed = whole.failed};
    stage_take_token(run, buffer_span(&whole));
    stage_release_tokens(run, RELEASE_ALL);
    buffer_free(&whole);
    return 0;
}

void stage_release_text(stage_run *run, release how) {
    const decoder_stage *stage = run->stage;
    span text = buffer_span(&run->held);
    size_t waiting = 0;
    run->made.size = 0;
    if (stage->kind == DECODE_FUSE)
        run->emit(run, text);
    else if (stage->kind == DECODE_LOSSY)
        waiting = release_lossy(run, text, how);
    else if (stage->kind == DECODE_STRIP)
        waiting = release_stripped(run, text, how);
    else if (stage->kind == DECODE_TRIM)
        waiting = release_trimmed(run, text, how);
    else if (stage->kind == DECODE_REPLACE && stage->sought.kind == PATTERN_STRING &&
             stage->sought.text.size)
        waiting = release_replaced(run, text, how);
    else
        waiting = release_whole(run, how);
    if (waiting && waiting < text.size)
        memmove(run->held.data, text.data + text.size - waiting, waiting);
    run->held.size = waiting;
}
