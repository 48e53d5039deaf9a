#include "tasks/encoders/reading.h"

#include "base/elementary.h"

input_rules reading_rules(const lq_model *model, const lq_request *request, size_t usual) {
    usual = min_size(usual, model->recipes.classifying.limit);
    return (input_rules){.limit = request->seq_length ? model->info.context : usual,
                         .overflow = LQ_OVERFLOW_ERROR};
}

lq_status reading_take_input(lq_job *job, const lq_request *request, lq_encoder *encoder,
                             input_rules rules, lq_error *error) {
    reading *self = job->progress;
    job_source *source = &job->source;
    const lq_error *refusal = job->model->recipes.refusal;
    if (refusal) return fail(error, refusal->status, "%s", refusal->message);
    TRY(job_read_input(job, request, encoder, rules, &source->ids, &source->types, error));
    const size_list *ends = &job_input(job, request)->ends;
    for (size_t i = 0; i < ends->count; i++)
        if (!array_push(&source->ends, ends->items[i])) return fail_memory(error);
    self->ids = source->ids.items;
    return LQ_OK;
}

lq_status read_top_k(const lq_request *request, size_t usual, size_t most, size_t *count,
                     lq_error *error) {
    *count = request->top_k == LQ_UNSET ? usual : (size_t)request->top_k;
    if (*count >= 1 && *count <= most) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT, "`top_k` must be from 1 to %zu", most);
}

static head_kind first_head(const lq_model *model, unsigned heads) {
    return (head_kind)__builtin_ctz(heads & model->engine->heads);
}

head_rows rows_of_head(const lq_model *model, unsigned heads) {
    return model->spec.network.heads[first_head(model, heads)].rows;
}

/* No token after the last wanted one matters to a decoder. */
static lq_status open_lane(lq_job *job, lq_error *error) {
    reading *self = job->progress;
    lane *stream = job->lanes;
    stretch part = reading_part(job, self->lane_part);
    const int32_t *ids = self->ids + part.begin;
    bool one_row = is_one_row(self->rows);
    lane_drop_state(job, stream);
    stream->first_wanted = one_row ? the_one_row(self->rows, ids, part.count) : 0;
    stream->prompt_length = part.count;
    stream->tokens.count = 0;
    return id_list_append(&stream->tokens, ids, one_row ? stream->first_wanted + 1 : part.count)
               ? LQ_OK
               : fail_memory(error);
}

static lq_status start_lane(lq_job *job, head_kind head, lq_error *error) {
    reading *self = job->progress;
    const lq_model *model = job->model;
    const graph *network = &model->spec.network;
    self->width = head == HEAD_LOGITS ? model->info.vocabulary
                                      : network->nodes.items[network->heads[head].value].width;
    job->source.ids.count = 0; // its items stay, as the reading's
    job->lane_head = head;
    TRY(job_make_lanes(job, 1, error));
    return open_lane(job, error);
}

lq_status reading_start(lq_job *job, unsigned heads, lq_error *error) {
    const reading *self = job->progress;
    if (job_finished(job)) return LQ_OK;
    for (size_t i = 0; i < job->source.ends.count; i++) {
        stretch part = reading_part(job, i);
        if (!part.count) return fail(error, LQ_ERROR_INPUT, "the input has no tokens");
        const int32_t *ids = self->ids + part.begin;
        if (self->rows.rule == ROWS_LAST_MARKED &&
            ids[the_one_row(self->rows, ids, part.count)] != self->rows.mark)
            return fail(error, LQ_ERROR_INPUT, "the input lacks the end token %d, where it is read",
                        self->rows.mark);
    }
    head_kind head = first_head(job->model, heads);
    if (head_side(head) == SIDE_TARGET) return start_lane(job, head, error);
    job->source.head = head;
    job->source.rows = self->rows;
    return LQ_OK;
}

float *reading_make_values(lq_job *job, size_t rows, size_t width) {
    float *values = arena_alloc(&job->memory, max_size(rows, 1), width * sizeof *values);
    job->result.values = values;
    job->result.rows = values ? rows : 0;
    job->result.width = width;
    return values;
}

void reading_keep_rows(lq_job *job, operand rows, size_t first, size_t count) {
    size_t width = job->result.width;
    float *values = (float *)job->result.values + first * width;
    for (size_t i = 0; i < count; i++)
        memcpy(values + i * width, rows.data + i * rows.stride, width * sizeof *values);
}

lq_status reading_keep_part(lq_job *job, size_t part, operand rows, size_t width, lq_error *error) {
    if (!part && !reading_make_values(job, job->source.ids.count, width)) return fail_memory(error);
    stretch tokens = reading_part(job, part);
    reading_keep_rows(job, rows, tokens.begin, tokens.count);
    return LQ_OK;
}

size_t best_of(const float *values, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (values[i] > values[best]) best = i;
    return best;
}

void exact_softmax(const float *logits, size_t count, float *probabilities) {
    double best = logits[best_of(logits, count)], total = 0;
    for (size_t i = 0; i < count; i++) total += exact_exp(logits[i] - best);
    for (size_t i = 0; i < count; i++)
        probabilities[i] = (float)(exact_exp(logits[i] - best) / total);
}

static lq_status take_rows(lq_job *job, size_t part, operand rows, size_t width, lq_error *error) {
    const reading *self = job->progress;
    const lq_result *result = &job->result;
    TRY(self->on_rows(job, part, rows, width, error));
    if (part + 1 < job->source.ends.count) return LQ_OK;
    for (size_t i = 0; i < result->rows * result->width; i++)
        if (!isfinite(result->values[i])) return fail_not_finite(job, error);
    if (self->on_end) TRY(self->on_end(job, error));
    job_finish(job, LQ_FINISH_STOP);
    return LQ_OK;
}

lq_status reading_on_source(lq_job *job, operand rows, size_t width, lq_error *error) {
    return take_rows(job, job->source.part, rows, width, error);
}

/* It comes before the step's rows do, and on one thread. A job that waits holds no memory. */
logit_request reading_request(const lq_job *job, size_t lane_index, size_t token) {
    (void)lane_index, (void)token;
    reading *self = job->progress;
    size_t rows = job->lanes->tokens.count - job->lanes->first_wanted;
    if (!self->lane_rows) self->lane_rows = calloc(rows, self->width * sizeof(float));
    return (logit_request){.all = true, .target = NO_TARGET};
}

void reading_on_logits(lq_job *job, const prediction *output) {
    const reading *self = job->progress;
    if (!self->lane_rows) return;
    memcpy(self->lane_rows + (output->token - job->lanes->first_wanted) * self->width,
           output->logits.values, self->width * sizeof(float));
}

void reading_release(lq_job *job) {
    reading *self = job->progress;
    free(self->lane_rows);
    self->lane_rows = NULL;
}

lq_status reading_advance(lq_job *job, draft_room room, lq_error *error) {
    (void)room;
    reading *self = job->progress;
    if (!self->lane_rows) return fail_memory(error);
    operand rows = {.data = self->lane_rows, .stride = self->width};
    lq_status status = take_rows(job, self->lane_part++, rows, self->width, error);
    reading_release(job);
    return status != LQ_OK || job_finished(job) ? status : open_lane(job, error);
}
