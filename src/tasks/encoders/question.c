/* Answers within a context, as the question-answering pipeline of transformers 4 finds them. Each
 * window offers its likeliest spans, widened to whole words. Spans with the same text are one
 * answer, whose score is their sum. */
#include "base/map.h"
#include "base/unicode.h"
#include "tasks/encoders/reading.h"
#include "tasks/encoders/windows.h"

enum { USUAL_WINDOW = 384, LONGEST_ANSWER = 15 /* tokens */, MOST_ANSWERS = 1024 };

typedef struct token_span {
    float score;
    size_t first, last;
} token_span;

typedef struct answering {
    reading base;
    windowed_text input;
    size_t wanted;
} answering;

/* The answers so far, in bytes, and their places by their text in lower case. */
typedef struct answer_list {
    ARRAY(lq_span) all;
    ARRAY(float) scores;
    map places;
    buffer lowered;
} answer_list;

/* A classifier's token may take a share of the probability, as the answer "none". */
static void weigh_tokens(const lq_job *job, stretch window, size_t column, float *weights) {
    const answering *self = job->progress;
    int32_t none = lq_tokenizer_get_info(job->model->tokenizer)->cls_id;
    for (size_t i = 0, token = window.begin; i < window.count; i++, token++) {
        bool counts = self->input.origins[token].in_text || self->base.ids[token] == none;
        weights[i] = counts ? job->result.values[2 * token + column] : -1e4F;
    }
    exact_softmax(weights, window.count, weights);
}

/* Keeps the best `most` in order, and returns how many there now are. */
static size_t offer_span(token_span *best, size_t count, size_t most, token_span offered) {
    if (count == most && offered.score <= best[count - 1].score) return count;
    size_t place = min_size(count, most - 1);
    for (; place && best[place - 1].score < offered.score; place--) best[place] = best[place - 1];
    best[place] = offered;
    return min_size(count + 1, most);
}

static size_t best_spans(const lq_job *job, stretch window, float *weights, token_span *best,
                         size_t most) {
    const token_origin *origins = ((const answering *)job->progress)->input.origins + window.begin;
    float *starts = weights, *ends = weights + window.count;
    weigh_tokens(job, window, 0, starts);
    weigh_tokens(job, window, 1, ends);
    size_t count = 0;
    for (size_t first = 0; first < window.count; first++) {
        size_t end = min_size(window.count, first + LONGEST_ANSWER);
        for (size_t last = first; last < end && origins[last].in_text; last++)
            count = offer_span(best, count, most,
                               (token_span){starts[first] * ends[last], first, last});
    }
    return count;
}

static bool same_word(const token_origin *a, const token_origin *b) {
    return a->in_text && a->word == b->word;
}

static lq_span whole_words(const token_origin *origins, size_t count, token_span found) {
    while (found.first && same_word(&origins[found.first - 1], &origins[found.first]))
        found.first--;
    while (found.last + 1 < count && same_word(&origins[found.last + 1], &origins[found.last]))
        found.last++;
    return (lq_span){.start = origins[found.first].bytes.begin,
                     .end =
                         max_size(origins[found.first].bytes.begin, origins[found.last].bytes.end)};
}

static bool add_answer(lq_job *job, answer_list *list, lq_span answer, float score) {
    const answering *self = job->progress;
    list->lowered.size = 0;
    unicode_append_lower(&list->lowered, span_slice(self->input.text, answer.start, answer.end));
    size_t place = map_get(&list->places, buffer_span(&list->lowered));
    if (place != NOT_FOUND) {
        list->scores.items[place] += score;
        return !list->lowered.failed;
    }
    span key = {arena_string(&job->memory, buffer_span(&list->lowered)), list->lowered.size};
    return !list->lowered.failed && key.data && map_put(&list->places, key, list->all.count) &&
           array_push(&list->all, answer) && array_push(&list->scores, score);
}

static bool list_answers(lq_job *job, answer_list *list) {
    const answering *self = job->progress;
    size_t most = 2 * self->wanted + 10; // since many become the same words
    token_span *best = arena_new(&job->memory, token_span, most);
    float *weights = arena_new(&job->memory, float, 2 * reading_part(job, 0).count);
    if (!best || !weights) return false;
    for (size_t part = 0; part < job->source.ends.count; part++) {
        stretch window = reading_part(job, part);
        const token_origin *origins = self->input.origins + window.begin;
        size_t count = best_spans(job, window, weights, best, most);
        for (size_t i = 0; i < count; i++)
            if (!add_answer(job, list, whole_words(origins, window.count, best[i]), best[i].score))
                return false;
    }
    return true;
}

static bool publish_best(lq_job *job, const answer_list *list) {
    const answering *self = job->progress;
    size_t count = min_size(self->wanted, list->all.count);
    size_t *order = arena_new(&job->memory, size_t, list->all.count + 1);
    lq_span *answers = arena_new(&job->memory, lq_span, count + 1);
    if (!order || !answers) return false;
    lq_rank(list->scores.items, list->all.count, order);
    for (size_t i = 0; i < count; i++) {
        answers[i] = list->all.items[order[i]];
        answers[i].score = list->scores.items[order[i]];
    }
    publish_spans(job, self->input.text, answers, count);
    return true;
}

static lq_status on_end(lq_job *job, lq_error *error) {
    if (!((const answering *)job->progress)->input.origins) return LQ_OK;
    answer_list list = {0};
    bool fits = list_answers(job, &list) && publish_best(job, &list);
    array_free(&list.all);
    array_free(&list.scores);
    map_free(&list.places);
    buffer_free(&list.lowered);
    return fits ? LQ_OK : fail_memory(error);
}

static lq_status start(lq_job *job, const lq_request *request, lq_encoder *encoder,
                       lq_error *error) {
    answering *self = job->progress = arena_new(&job->memory, answering, 1);
    if (!self) return fail_memory(error);
    TRY(read_top_k(request, 1, MOST_ANSWERS, &self->wanted, error));
    self->base = (reading){.on_rows = reading_keep_part, .on_end = on_end, .rows.rule = ROWS_ALL};
    input_rules rules = reading_rules(job->model, request, USUAL_WINDOW);
    if (!request->ids) rules.read = read_context_windows;
    TRY(reading_take_input(job, request, encoder, rules, error));
    TRY(windowed_text_keep(job, job_input(job, request), &self->input, error));
    return reading_start(job, 1 << HEAD_SPANS, error);
}

const task answer_task = READING_TASK(start);
