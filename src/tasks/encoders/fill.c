/* The likeliest tokens for each mask in a text, as transformers' fill-mask pipeline gives them. */
#include "base/elementary.h"
#include "tasks/encoders/reading.h"
#include "tasks/generation/logits.h"

enum { USUAL_CANDIDATES = 5, MOST_CANDIDATES = 1024 };

typedef struct filling {
    reading base;
    size_t masks;
} filling;

static lq_status on_rows(lq_job *job, size_t part, operand rows, size_t width, lq_error *error) {
    (void)part;
    const filling *self = job->progress;
    if (!reading_make_values(job, self->masks, width)) return fail_memory(error);
    reading_keep_rows(job, rows, 0, self->masks);
    return LQ_OK;
}

static lq_status decode_token(lq_job *job, lq_candidate *found, lq_error *error) {
    lq_decode_options options = LQ_DECODE_OPTIONS_INIT;
    options.skip_special_tokens = false;
    options.skip_unknown_ids = true;
    char *text = NULL;
    TRY(lq_detokenize(job->model->tokenizer, &found->id, 1, &options, &text, &found->token.size,
                      error));
    found->token.data = arena_string(&job->memory, (span){text, found->token.size});
    lq_free(text);
    return found->token.data ? LQ_OK : fail_memory(error);
}

static lq_status on_end(lq_job *job, lq_error *error) {
    lq_result *result = &job->result;
    const kernels *set = &job->model->set;
    size_t width = result->width, count = result->top_count;
    lq_candidate *found = arena_new(&job->memory, lq_candidate, result->rows * count);
    candidate *best = arena_new(&job->memory, candidate, count);
    if (!found || !best) return fail_memory(error);
    result->candidates = found;
    for (size_t mask = 0; mask < result->rows; mask++) {
        logit_row row = {.values = result->values + mask * width, .count = width};
        softmax logits = softmax_of(set, width, row);
        best_candidates(set, row.values, width, count, best);
        for (size_t i = 0; i < count; i++, found++) {
            found->id = (int32_t)best[i].place;
            found->score = (float)exact_exp(logprob_at(&logits, best[i].place));
            TRY(decode_token(job, found, error));
        }
    }
    return LQ_OK;
}

static lq_status start_everywhere(lq_job *job, const lq_request *request, lq_encoder *encoder,
                                  lq_error *error) {
    *(reading *)job->progress = (reading){.on_rows = reading_keep_part, .rows.rule = ROWS_ALL};
    TRY(reading_take_input(job, request, encoder, reading_rules(job->model, request, SIZE_MAX),
                           error));
    return reading_start(job, 1 << HEAD_WORDS, error);
}

static lq_status start(lq_job *job, const lq_request *request, lq_encoder *encoder,
                       lq_error *error) {
    const lq_model *model = job->model;
    filling *self = job->progress = arena_new(&job->memory, filling, 1);
    if (!self) return fail_memory(error);
    if (request->all_logits) return start_everywhere(job, request, encoder, error);
    int32_t mask = model->tokenizer ? lq_tokenizer_get_info(model->tokenizer)->mask_id : NO_MARK;
    if (mask < 0)
        return fail(error, LQ_ERROR_UNSUPPORTED, "the model has no tokenizer with a mask token");
    TRY(read_top_k(request, USUAL_CANDIDATES, MOST_CANDIDATES, &job->result.top_count, error));
    job->result.top_count = min_size(job->result.top_count, model->info.vocabulary);
    self->base = (reading){.on_rows = on_rows, .on_end = on_end, .rows = {ROWS_MARKED, mask}};
    TRY(reading_take_input(job, request, encoder, reading_rules(model, request, SIZE_MAX), error));
    const int32_t *ids = self->base.ids;
    for (size_t i = 0; ids && i < job->source.ids.count; i++) self->masks += ids[i] == mask;
    if (!self->masks && !job_finished(job))
        return fail(error, LQ_ERROR_INPUT, "the input has no %.*s to fill",
                    SPAN_ARGS(lq_id_to_token(model->tokenizer, mask)));
    return reading_start(job, 1 << HEAD_WORDS, error);
}

const task fill_task = READING_TASK(start);
