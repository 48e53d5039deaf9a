/* Turns a request's text or ids into checked ids that fit the model. */
#include "tasks/scheduler/job.h"

#include "reply/plan.h"

lq_status input_limit(const lq_request *request, input_rules rules, size_t *limit,
                      lq_error *error) {
    if (rules.limit && !rules.soft_limit && request->seq_length > rules.limit)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "`seq_length` %zu is past the model's limit of %zu tokens", request->seq_length,
                    rules.limit);
    *limit = request->seq_length ? request->seq_length : rules.limit ? rules.limit : SIZE_MAX;
    *limit = min_size(*limit, INT32_MAX / 2); // positions are 32-bit
    return LQ_OK;
}

static lq_status cut_ids(const lq_request *request, size_t most, lq_input *input, lq_error *error) {
    stretch kept[KEPT_STRETCHES];
    bool pairs = request->task == LQ_TASK_CLASSIFY || request->task == LQ_TASK_EMBED;
    tokenizer_cut_ids(input->model->tokenizer, request->ids, request->id_count, most, pairs, kept);
    for (size_t i = 0; i < KEPT_STRETCHES; i++) {
        if (!id_list_append(&input->ids, request->ids + kept[i].begin, kept[i].count) ||
            (request->type_ids &&
             !id_list_append(&input->types, request->type_ids + kept[i].begin, kept[i].count)))
            return fail_memory(error);
    }
    input->tokens = request->id_count;
    return LQ_OK;
}

/* Sets the ids and types, cut to `most`, and counts the tokens that there were before that. */
static lq_status encode(const lq_request *request, lq_encoder *encoder, span prefix, size_t most,
                        lq_input *input, lq_error *error) {
    const lq_model *model = input->model;
    input->ids.count = input->types.count = 0;
    if (request->ids) return cut_ids(request, most, input, error);
    if (!encoder)
        return fail(
            error, LQ_ERROR_INPUT,
            "the model has no tokenizer: give input_ids, or name one with `tokenizer_path`");
    buffer joined = {0};
    span text = request->text.data ? request->text : SPAN("");
    if (prefix.size) {
        buffer_append(&joined, prefix);
        buffer_append(&joined, text);
        text = buffer_span(&joined);
    }
    lq_encode_options options = LQ_ENCODE_OPTIONS_INIT;
    options.add_special_tokens = request->add_special_tokens;
    options.plain_text = request->plain_text;
    options.max_length = most;
    options.padding = LQ_PADDING_NONE;
    bool typed = model->spec.traits.types && lq_tokenizer_get_info(model->tokenizer)->has_type_ids;
    if (typed) options.with = LQ_WITH_TYPE_IDS;
    lq_status status = buffer_status(&joined, error);
    if (status == LQ_OK)
        status = lq_encode(encoder, &text, &request->text_pair, 1, &options, error);
    buffer_free(&joined);
    TRY(status);
    const lq_encoding *row = lq_encoder_row(encoder, 0);
    input->tokens = row->count + row->truncated;
    bool kept = id_list_append(&input->ids, row->ids, row->count) &&
                id_list_append(&input->types, row->type_ids, typed ? row->count : 0);
    return kept ? LQ_OK : fail_memory(error);
}

static lq_status check_range(const int32_t *ids, size_t count, size_t size, const char *what,
                             const char *range, lq_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0 || (size_t)ids[i] >= size)
            return fail(error, LQ_ERROR_INPUT, "%s %d is outside the model's %s of %zu", what,
                        ids[i], range, size);
    }
    return LQ_OK;
}

static lq_status refuse_length(const lq_request *request, const lq_input *input, size_t limit,
                               lq_error *error) {
    const char *bound = limit == input->model->spec.traits.context ? "model's context"
                        : request->seq_length                      ? "`seq_length`"
                                                                   : "model's limit";
    const char *relation = input->tokens > limit ? "more than" : "which leave no room to answer in";
    if (request->overflow == LQ_OVERFLOW_TRUNCATE)
        return fail(error, LQ_ERROR_INPUT,
                    "the conversation has %zu tokens without its earlier turns, %s the %s of %zu",
                    input->tokens, relation, bound, limit);
    return fail(error, LQ_ERROR_INPUT, "the input has %zu tokens, %s the %s of %zu; see `overflow`",
                input->tokens, relation, bound, limit);
}

static lq_status read_input(const lq_request *request, lq_encoder *encoder, input_rules rules,
                            size_t limit, lq_input *input, lq_error *error) {
    const model_traits *traits = &input->model->spec.traits;
    TRY(encode(request, encoder, rules.prefix, limit, input, error));
    if (input->tokens > input->ids.count || (rules.answers && input->tokens == limit)) {
        lq_overflow overflow = request->overflow ? request->overflow : rules.overflow;
        input->dropped = overflow == LQ_OVERFLOW_DROP;
        if (input->dropped) return LQ_OK;
        // Cutting a conversation's end would lose the question, and the prompt for the answer.
        if (overflow != LQ_OVERFLOW_TRUNCATE ||
            (request->chat_template && request->task == LQ_TASK_GENERATE))
            return refuse_length(request, input, limit, error);
        if (rules.room)
            TRY(encode(request, encoder, rules.prefix, limit - min_size(rules.room, limit / 2),
                       input, error));
        input->truncated = true;
        input->tokens = input->ids.count;
    }
    if (!traits->types) input->types.count = 0;
    TRY(check_range(input->ids.items, input->ids.count, traits->vocabulary, "id", "vocabulary",
                    error));
    return check_range(input->types.items, input->types.count, traits->types, "token type",
                       "type_vocab_size", error);
}

lq_status job_read_input(lq_job *job, const lq_request *request, lq_encoder *encoder,
                         input_rules rules, id_list *ids, id_list *types, lq_error *error) {
    size_t limit = 0;
    TRY(input_limit(request, rules, &limit, error));
    if (rules.windowed) limit = INT32_MAX;
    if (!request->input) TRY(read_input(request, encoder, rules, limit, &job->input, error));
    const lq_input *input = request->input ? request->input : &job->input;
    if (input->model != job->model || input->ids.count > limit)
        return fail(error, LQ_ERROR_ARGUMENT, "the input was opened for another model or limit");
    job->result.input_tokens = input->tokens;
    job->result.truncated |= input->truncated;
    if (input->dropped) {
        job_finish(job, LQ_FINISH_DROPPED);
        return LQ_OK;
    }
    bool kept = id_list_append(ids, input->ids.items, input->ids.count) &&
                (!types || id_list_append(types, input->types.items, input->types.count));
    return kept ? LQ_OK : fail_memory(error);
}

void input_free(lq_input *input) {
    array_free(&input->ids);
    array_free(&input->types);
    plan_release(input->plan);
    input->plan = NULL;
}
