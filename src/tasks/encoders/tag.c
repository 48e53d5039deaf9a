/* Entities, as transformers' token-classification pipeline finds them. In each window, tokens
 * become words and words entities. Of entities that overlap, the longer stays. */
#include "base/utf8.h"
#include "tasks/encoders/reading.h"
#include "tasks/encoders/windows.h"

typedef struct tagging {
    reading base;
    windowed_text input;
    lq_aggregation aggregation;
    lq_span *entities; /* in bytes, until the end */
    size_t count;
    float *scores; /* two rows of scratch */
} tagging;

static bool continues_word(const lq_job *job, size_t token) {
    const tagging *self = job->progress;
    const lq_tokenizer *tokenizer = job->model->tokenizer;
    const lq_tokenizer_info *info = lq_tokenizer_get_info(tokenizer);
    lq_offsets place = self->input.origins[token].bytes;
    span text = self->input.text;
    int32_t id = self->base.ids[token];
    if (!self->input.origins[token].in_text || id == info->unknown_id ||
        self->aggregation == LQ_AGGREGATION_SIMPLE || self->aggregation == LQ_AGGREGATION_NONE)
        return false;
    if (strcmp(info->algorithm, "WordPiece") == 0)
        return utf8_count(lq_id_to_token(tokenizer, id)) !=
               utf8_count(span_slice(text, place.begin, place.end));
    return place.begin && text.data[place.begin - 1] != ' ' && text.data[place.begin] != ' ';
}

/* Labels the word that begins at `*token`, and moves past it. */
static lq_span next_word(const lq_job *job, size_t *token, size_t end) {
    const tagging *self = job->progress;
    size_t width = job->result.width, first = *token;
    float *word = self->scores, *own = word + width;
    exact_softmax(job->result.values + first * width, width, word);
    while (++*token < end && continues_word(job, *token)) {
        exact_softmax(job->result.values + *token * width, width, own);
        if (self->aggregation == LQ_AGGREGATION_MAX &&
            own[best_of(own, width)] > word[best_of(word, width)])
            memcpy(word, own, width * sizeof *word);
        for (size_t i = 0; self->aggregation == LQ_AGGREGATION_AVERAGE && i < width; i++)
            word[i] += own[i];
    }
    size_t best = best_of(word, width);
    size_t summed = self->aggregation == LQ_AGGREGATION_AVERAGE ? *token - first : 1;
    return (lq_span){.label = job->model->info.labels[best],
                     .score = word[best] / (float)summed,
                     .start = self->input.origins[first].bytes.begin,
                     .end = self->input.origins[*token - 1].bytes.end,
                     .ids = self->base.ids + first,
                     .id_count = *token - first};
}

static span without_prefix(span label) {
    bool prefixed = span_starts_with(label, SPAN("B-")) || span_starts_with(label, SPAN("I-"));
    return prefixed ? span_after(label, 2) : label;
}

static bool continues_entity(const tagging *self, span last_label, span label) {
    return self->aggregation != LQ_AGGREGATION_NONE && !span_starts_with(label, SPAN("B-")) &&
           span_equal(without_prefix(label), without_prefix(last_label));
}

/* Its score is yet the sum of its words'. */
static void add_entity(tagging *self, lq_span entity, size_t words) {
    size_t dash = span_find(entity.label, SPAN("-"));
    if (self->aggregation != LQ_AGGREGATION_NONE && dash != NOT_FOUND)
        entity.label = span_after(entity.label, dash + 1);
    if (!words || span_is(entity.label, "O")) return;
    entity.score /= (float)words;
    self->entities[self->count++] = entity;
}

static void find_entities(lq_job *job, stretch window) {
    tagging *self = job->progress;
    lq_span entity = {0};
    size_t words = 0;
    for (size_t token = window.begin, end = token + window.count; token < end;) {
        if (!self->input.origins[token].in_text) {
            token++;
            continue;
        }
        size_t place = token - window.begin;
        lq_span word = next_word(job, &token, end);
        word.place = place;
        if (words && continues_entity(self, entity.label, word.label)) {
            entity.end = word.end;
            entity.id_count += word.id_count;
            entity.score += word.score;
            words++;
            continue;
        }
        add_entity(self, entity, words);
        entity = word;
        words = 1;
    }
    add_entity(self, entity, words);
}

/* Until the end, an entity's text holds its place in the list, which keeps the sort stable. */
static int compare_starts(const void *a, const void *b) {
    const lq_span *x = a, *y = b;
    if (x->start != y->start) return (x->start > y->start) - (x->start < y->start);
    return (x->text.size > y->text.size) - (x->text.size < y->text.size);
}

static void merge_windows(tagging *self) {
    lq_span *entities = self->entities;
    for (size_t i = 0; i < self->count; i++) entities[i].text.size = i;
    qsort(entities, self->count, sizeof *entities, compare_starts);
    size_t kept = 0;
    for (const lq_span *next = entities; next < entities + self->count; next++) {
        if (!kept || next->start >= entities[kept - 1].end) {
            entities[kept++] = *next;
            continue;
        }
        lq_span *last = &entities[kept - 1];
        size_t own = utf8_count(span_slice(self->input.text, next->start, next->end));
        size_t other = utf8_count(span_slice(self->input.text, last->start, last->end));
        if (own > other || (own == other && next->score > last->score)) *last = *next;
    }
    self->count = kept;
}

static lq_status on_end(lq_job *job, lq_error *error) {
    tagging *self = job->progress;
    if (!self->input.origins) return LQ_OK;
    self->entities = arena_new(&job->memory, lq_span, job->result.rows);
    self->scores = arena_new(&job->memory, float, 2 * job->result.width);
    if (!self->entities || !self->scores) return fail_memory(error);
    for (size_t i = 0; i < job->source.ends.count; i++) find_entities(job, reading_part(job, i));
    if (job->source.ends.count > 1) merge_windows(self);
    publish_spans(job, self->input.text, self->entities, self->count);
    return LQ_OK;
}

static lq_status start(lq_job *job, const lq_request *request, lq_encoder *encoder,
                       lq_error *error) {
    tagging *self = job->progress = arena_new(&job->memory, tagging, 1);
    if (!self) return fail_memory(error);
    if (request->aggregation > LQ_AGGREGATION_MAX)
        return fail(error, LQ_ERROR_ARGUMENT, "unknown aggregation %d", (int)request->aggregation);
    self->aggregation = request->aggregation ? request->aggregation : LQ_AGGREGATION_SIMPLE;
    self->base = (reading){.on_rows = reading_keep_part, .on_end = on_end, .rows.rule = ROWS_ALL};
    input_rules rules = reading_rules(job->model, request, SIZE_MAX);
    if (!request->ids) rules.read = read_windows;
    TRY(reading_take_input(job, request, encoder, rules, error));
    TRY(windowed_text_keep(job, job_input(job, request), &self->input, error));
    if (!job_finished(job) && !job->source.ids.count) job_finish(job, LQ_FINISH_STOP);
    return reading_start(job, 1 << HEAD_TOKEN_CLASSES, error);
}

const task tag_task = READING_TASK(start);
