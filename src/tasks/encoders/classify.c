/* The logits of a text or a pair, and the scores that transformers' pipelines make of them. A
 * reranker is a classifier with one class. A model of entailment can choose among any labels, by
 * reading the text beside a hypothesis for each. */
#include "base/elementary.h"
#include "tasks/encoders/pooling.h"
#include "tasks/encoders/prompts.h"
#include "tasks/encoders/windows.h"

typedef struct classifying {
    reading base;
    pooling pools;
    class_scores scores;
    bool reranks;
    activation activate;
    /* With labels of the request's, the classes that decide. The second may be NOT_FOUND. */
    size_t entailment, contradiction;
} classifying;

/* NULL if memory ran out. */
static const float *logits_of(lq_job *job, size_t part, operand rows, size_t width) {
    const classifying *self = job->progress;
    const recipe *steps = self->pools.steps;
    if (steps->scored_by == SCORED_BY_HEAD) return rows.data;
    if (steps->scored_by == SCORED_BY_POOLING)
        return pooling_apply(job, &self->pools, rows, reading_part(job, part).count, width);
    float odds = rows.data[steps->true_id];
    if (steps->false_id != NO_MARK) odds -= rows.data[steps->false_id];
    if (isnan(rows.data[0])) odds = NAN; // which is how a row shows that the cache overflowed
    return arena_copy(&job->memory, &odds, 1, sizeof odds);
}

static lq_status on_classes(lq_job *job, size_t part, operand rows, size_t width, lq_error *error) {
    const float *logits = logits_of(job, part, rows, width);
    if (!logits) return fail_memory(error);
    reading_keep_rows(job, (operand){.data = logits}, 0, 1);
    return LQ_OK;
}

static lq_status on_hypothesis(lq_job *job, size_t part, operand rows, size_t width,
                               lq_error *error) {
    const classifying *self = job->progress;
    const float *logits = logits_of(job, part, rows, width);
    if (!logits) return fail_memory(error);
    float odds = logits[self->entailment];
    if (self->contradiction != NOT_FOUND) odds -= logits[self->contradiction];
    ((float *)job->result.values)[part] = isnan(logits[0]) ? NAN : odds;
    return LQ_OK;
}

static lq_status on_end(lq_job *job, lq_error *error) {
    const classifying *self = job->progress;
    lq_result *result = &job->result;
    float *probabilities = arena_copy(&job->memory, result->values, result->width, sizeof(float));
    if (!probabilities) return fail_memory(error);
    if (self->scores == SCORES_EXCLUSIVE)
        exact_softmax(probabilities, result->width, probabilities);
    for (size_t i = 0; self->scores == SCORES_INDEPENDENT && i < result->width; i++)
        probabilities[i] = (float)(1 / (1 + exact_exp(-probabilities[i])));
    result->probabilities = probabilities;
    result->label = best_of(result->values, result->width);
    if (!self->reranks) return LQ_OK;
    job->model->set.combine(&(combination){.rows = 1,
                                           .columns = 1,
                                           .input = {.data = result->values},
                                           .activate = self->activate,
                                           .output = &result->score});
    return LQ_OK;
}

static lq_status choose_hypotheses(const lq_model *model, const lq_request *request,
                                   classifying *self, lq_error *error) {
    size_t count = model->info.label_count, found = entailment_class(&model->spec.traits);
    if (request->label_count > MOST_LABELS)
        return fail(error, LQ_ERROR_ARGUMENT, "%zu `labels` are past the limit of %d",
                    request->label_count, MOST_LABELS);
    if (found == NOT_FOUND)
        return fail(
            error, LQ_ERROR_UNSUPPORTED,
            "`labels` need a model of entailment, and none of this one's classes is named so");
    bool independent = request->multi_label || request->label_count == 1;
    self->scores = independent ? SCORES_INDEPENDENT : SCORES_EXCLUSIVE;
    self->entailment = found;
    self->contradiction = !independent ? NOT_FOUND : found ? 0 : count - 1;
    self->base.on_rows = on_hypothesis;
    return LQ_OK;
}

static lq_status choose_scoring(const lq_model *model, const lq_request *request, classifying *self,
                                input_rules *rules, lq_error *error) {
    self->scores = model->spec.traits.scores;
    self->reranks = request->task == LQ_TASK_RERANK;
    if (self->reranks) {
        if (!request->text_pair.data && !request->ids && !request->input)
            return fail(error, LQ_ERROR_INPUT, "reranking needs both a query and a document");
        return activation_of_class("activation_fn", self->pools.steps->activation_class,
                                   &self->activate, error);
    }
    if (request->label_count) {
        rules->read = read_hypotheses;
        return choose_hypotheses(model, request, self, error);
    }
    if (!request->multi_label && !request->hypothesis_template.data) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT, "`multi_label` and `hypothesis_template` need `labels`");
}

static lq_status start(lq_job *job, const lq_request *request, lq_encoder *encoder,
                       lq_error *error) {
    const lq_model *model = job->model;
    const recipe *steps = &model->recipes.classifying;
    classifying *self = job->progress = arena_new(&job->memory, classifying, 1);
    if (!self) return fail_memory(error);
    self->base = (reading){.on_rows = on_classes, .on_end = on_end};
    self->pools =
        (pooling){.steps = steps, .poolers = steps->poolers, .count = steps->pooler_count};
    input_rules rules;
    TRY(prompted_rules(model, steps, request, &rules, error));
    TRY(count_unpooled(model, steps, request, rules.prefix, &self->pools.unpooled, error));
    TRY(choose_scoring(model, request, self, &rules, error));
    TRY(reading_take_input(job, request, encoder, rules, error));
    if (job_finished(job)) return LQ_OK;

    bool hypothesizes = self->base.on_rows == on_hypothesis;
    if (!reading_make_values(job, 1, hypothesizes ? job->source.ends.count : steps->classes))
        return fail_memory(error);
    unsigned heads = heads_for(1U << LQ_TASK_CLASSIFY, steps);
    self->base.rows = steps->scored_by == SCORED_BY_HEAD ? rows_of_head(model, heads)
                      : steps->scored_by == SCORED_BY_POOLING
                          ? pooling_rows(&self->pools)
                          : (head_rows){ROWS_LAST_UNMARKED, NO_MARK};
    return reading_start(job, heads, error);
}

const task classify_task = READING_TASK(start);

static int compare_ranks(const void *a, const void *b, void *scores) {
    size_t i = *(const size_t *)a, k = *(const size_t *)b;
    float x = ((const float *)scores)[i], y = ((const float *)scores)[k];
    if (isnan(x)) x = -INFINITY;
    if (isnan(y)) y = -INFINITY;
    return x != y ? (x < y) - (x > y) : (i > k) - (i < k);
}

void lq_rank(const float *scores, size_t count, size_t *order) {
    for (size_t i = 0; i < count; i++) order[i] = i;
    if (count) qsort_r(order, count, sizeof *order, compare_ranks, (void *)scores);
}
