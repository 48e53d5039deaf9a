#include "tasks/encoders/windows.h"

#include "base/utf8.h"
#include "tokenizer/factory/prompt.h"

/* Beyond their first tokens, windows may hold only so many times those of their text. */
enum { USUAL_OVERLAP = 128, FREE_TOKENS = 1 << 14, MOST_REPEATS = 16 };

/* An encoded row, of which one text's tokens are to be cut or windowed. */
typedef struct frame {
    const lq_encoding *row;
    stretch text;
} frame;

/* The other text's tokens are counted first, since a template may put nothing between the two. */
static lq_status encode_frame(const lq_model *model, const lq_request *request, lq_encoder *encoder,
                              const span texts[2], size_t which, unsigned with, frame *made,
                              lq_error *error) {
    lq_encode_options options = LQ_ENCODE_OPTIONS_INIT;
    options.add_special_tokens = false;
    TRY(input_encode(model, request, encoder, (span[]){texts[!which], {0}}, options, &made->row,
                     error));
    size_t others = made->row->count;
    options.add_special_tokens = true;
    options.with = LQ_WITH_SPECIAL_MASK | with;
    TRY(input_encode(model, request, encoder, texts, options, &made->row, error));
    const lq_encoding *row = made->row;
    size_t plain = 0, skipped = which ? others : 0, begin = 0;
    for (size_t i = 0; i < row->count; i++) plain += !row->special_mask[i];
    for (; begin < row->count && (skipped || row->special_mask[begin]); begin++)
        skipped -= !row->special_mask[begin];
    made->text = (stretch){.begin = begin, .count = plain - min_size(plain, others)};
    return LQ_OK;
}

static bool add_tokens(const frame *from, stretch tokens, bool in_text, lq_input *input) {
    const lq_encoding *row = from->row;
    for (size_t i = tokens.begin; row->offsets && i < tokens.begin + tokens.count; i++) {
        token_origin origin = {.bytes = row->offsets[i], .in_text = in_text};
        if (in_text && row->words) origin.word = (uint32_t)row->words[i].number;
        if (!array_push(&input->origins, origin)) return false;
    }
    return id_list_append(&input->ids, row->ids + tokens.begin, tokens.count) &&
           (!row->type_ids ||
            id_list_append(&input->types, row->type_ids + tokens.begin, tokens.count));
}

/* Adds the row as a part, with only these of its text's tokens. */
static lq_status add_part(const frame *from, stretch kept, lq_input *input, lq_error *error) {
    size_t end = from->text.begin + from->text.count;
    kept.begin += from->text.begin;
    bool fits = add_tokens(from, (stretch){0, from->text.begin}, false, input) &&
                add_tokens(from, kept, true, input) &&
                add_tokens(from, (stretch){end, from->row->count - end}, false, input) &&
                array_push(&input->ends, input->ids.count);
    if (!fits) return fail_memory(error);
    if (input->ids.count <= MOST_PART_TOKENS) return LQ_OK;
    return fail(error, LQ_ERROR_INPUT,
                "the input's windows or hypotheses have more than %d tokens in all",
                MOST_PART_TOKENS);
}

/* How many of the text's tokens a part has room for. */
static lq_status measure_room(const frame *from, size_t limit, const char *other, size_t *room,
                              lq_error *error) {
    size_t rest = from->row->count - from->text.count;
    *room = min_size(limit - min_size(limit, rest), from->text.count);
    if (from->row->count <= limit || *room) return LQ_OK;
    return fail(error, LQ_ERROR_INPUT, "the %s %zu tokens, which leave no room in a limit of %zu",
                other, rest, limit);
}

static lq_status add_first_window(const lq_request *request, input_rules rules, size_t limit,
                                  const frame *from, size_t room, lq_input *input,
                                  lq_error *error) {
    input->tokens = from->row->count;
    if (room < from->text.count) TRY(input_overflows(request, rules, limit, input, error));
    bool keeps_end = lq_tokenizer_get_info(input->model->tokenizer)->truncates_left;
    return add_part(from, (stretch){keeps_end ? from->text.count - room : 0, room}, input, error);
}

static lq_status add_windows(const lq_request *request, input_rules rules, size_t limit,
                             const frame *from, lq_input *input, lq_error *error) {
    size_t room = 0, count = from->text.count;
    TRY(measure_room(from, limit, from->row->words ? "question takes" : "template takes", &room,
                     error));
    if (room == count || request->overflow)
        return add_first_window(request, rules, limit, from, room, input, error);
    size_t overlap = request->stride ? request->stride : min_size(limit / 2, USUAL_OVERLAP);
    if (overlap >= room && !request->stride) overlap = room / 2;
    if (overlap >= room)
        return fail(error, LQ_ERROR_INPUT,
                    "`stride` %zu must be less than the %zu tokens of text in a window", overlap,
                    room);
    size_t windows = divide_up(count - overlap, room - overlap);
    if (windows * limit > max_size(FREE_TOKENS, MOST_REPEATS * (count + limit)))
        return fail(error, LQ_ERROR_INPUT,
                    "windows that move by only %zu tokens would read the text over %d times",
                    room - overlap, MOST_REPEATS);
    for (size_t begin = 0;; begin += room - overlap) {
        TRY(add_part(from, (stretch){begin, min_size(room, count - begin)}, input, error));
        if (begin + room >= count) return LQ_OK;
    }
}

lq_status read_windows(const lq_request *request, lq_encoder *encoder, input_rules rules,
                       size_t limit, lq_input *input, lq_error *error) {
    if (request->text_pair.data) return fail(error, LQ_ERROR_INPUT, "a tagger takes no text_pair");
    frame whole = {0};
    TRY(encode_frame(input->model, request, encoder, (span[]){request->text, {0}}, 0,
                     LQ_WITH_BYTE_OFFSETS, &whole, error));
    buffer_append(&input->text, request->text);
    TRY(buffer_status(&input->text, error));
    return add_windows(request, rules, limit, &whole, input, error);
}

lq_status read_context_windows(const lq_request *request, lq_encoder *encoder, input_rules rules,
                               size_t limit, lq_input *input, lq_error *error) {
    span context = request->text_pair;
    if (!context.data) return fail(error, LQ_ERROR_INPUT, "the question has no context");
    frame whole = {0};
    TRY(encode_frame(input->model, request, encoder, (span[]){request->text, context}, 1,
                     LQ_WITH_BYTE_OFFSETS | LQ_WITH_WORDS, &whole, error));
    buffer_append(&input->text, context);
    TRY(buffer_status(&input->text, error));
    return add_windows(request, rules, limit, &whole, input, error);
}

static lq_status add_hypothesis(const lq_request *request, lq_encoder *encoder, input_rules rules,
                                size_t limit, span hypothesis, lq_input *input, lq_error *error) {
    frame pair = {0};
    size_t room = 0;
    TRY(encode_frame(input->model, request, encoder, (span[]){request->text, hypothesis}, 0, 0,
                     &pair, error));
    TRY(measure_room(&pair, limit, "hypothesis takes", &room, error));
    return add_first_window(request, rules, limit, &pair, room, input, error);
}

static lq_status write_hypothesis(span format, span label, buffer *out, lq_error *error) {
    out->size = 0;
    bool has_field =
        span_find(format, SPAN("{}")) != NOT_FOUND || span_find(format, SPAN("{0}")) != NOT_FOUND;
    if (has_field && prompt_substitute(format, label, out, NULL) == LQ_OK)
        return buffer_status(out, error);
    return fail(error, LQ_ERROR_ARGUMENT,
                "it needs one {} where the label goes, and other braces as {{ and }}");
}

lq_status read_hypotheses(const lq_request *request, lq_encoder *encoder, input_rules rules,
                          size_t limit, lq_input *input, lq_error *error) {
    if (request->ids || request->text_pair.data)
        return fail(error, LQ_ERROR_INPUT, "`labels` go with one text, not with ids or a pair");
    span format = request->hypothesis_template.data ? request->hypothesis_template
                                                    : SPAN("This example is {}.");
    buffer hypothesis = {0};
    lq_status status = LQ_OK;
    for (size_t i = 0; i < request->label_count && status == LQ_OK && !input->dropped; i++) {
        status = in_context(error, write_hypothesis(format, request->labels[i], &hypothesis, error),
                            "`hypothesis_template`");
        if (status == LQ_OK)
            status = add_hypothesis(request, encoder, rules, limit, buffer_span(&hypothesis), input,
                                    error);
    }
    buffer_free(&hypothesis);
    return status;
}

lq_status windowed_text_keep(lq_job *job, const lq_input *input, windowed_text *kept,
                             lq_error *error) {
    if (input->origins.count != input->ids.count || !input->ids.count) return LQ_OK;
    kept->text.data = arena_string(&job->memory, buffer_span(&input->text));
    kept->text.size = input->text.size;
    kept->origins =
        arena_copy(&job->memory, input->origins.items, input->origins.count, sizeof *kept->origins);
    return kept->text.data && kept->origins ? LQ_OK : fail_memory(error);
}

void publish_spans(lq_job *job, span text, lq_span *spans, size_t count) {
    size_t byte = 0, character = 0;
    for (lq_span *each = spans; each < spans + count; each++) {
        if (each->start < byte)
            character -= utf8_count(span_slice(text, each->start, byte));
        else
            character += utf8_count(span_slice(text, byte, each->start));
        byte = each->start;
        each->text = span_slice(text, each->start, max_size(each->start, each->end));
        each->start = character;
        each->end = character + utf8_count(each->text);
    }
    job->result.spans = spans;
    job->result.span_count = count;
}
