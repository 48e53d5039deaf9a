#include "backends/cpu/attention_block.h"

#include <stdalign.h>

static size_t head_count(const query_block *job) {
    return job->run->nodes[job->subject->inputs[0]].width / job->subject->attend.head_size;
}

static bool has_shorts(const query_block *job) {
    return job->keys.state->format == PANEL_SHORTS;
}

static void cap_scores(const query_block *job, float *scores, size_t count) {
    const kernels *set = job->run->set;
    const attention *options = &job->subject->attend;
    set->scale(scores, count, options->scale / options->softcap, scores);
    set->combine(&(combination){.rows = 1,
                                .columns = count,
                                .input = {.data = scores},
                                .activate = ACTIVATION_TANH,
                                .output = scores});
    set->scale(scores, count, options->softcap, scores);
}

static size_t bucket_at(const attention *options, size_t own, size_t key) {
    return (size_t)
        options->buckets[min_size(max_size(key + options->reach, own) - own, 2 * options->reach)];
}

static void add_relative_bias(const query_block *job, size_t head, key_range seen, float *scores) {
    const attention *options = &job->subject->attend;
    const float *table = job->run->model->vectors[job->subject->weights[0]] + head;
    size_t heads = head_count(job);
    float scale = options->softcap > 0 ? 1 : options->scale;
    for (size_t key = seen.begin; key < seen.end; key++, scores++)
        *scores = *scores * scale + table[bucket_at(options, seen.own, key) * heads];
}

static void add_position_products(const query_block *job, query place, key_range seen,
                                  float *scores) {
    const graph_node *subject = job->subject;
    size_t buckets = job->run->nodes[subject->inputs[3]].width / head_count(job);
    const float *by_query = row_of(job->run, subject->inputs[3], place.row) + place.head * buckets;
    operand by_key = rows_from(job->run, subject->inputs[4], place.row - seen.own);
    by_key.data += place.head * buckets;
    for (size_t key = seen.begin; key < seen.end; key++, scores++) {
        size_t bucket = bucket_at(&subject->attend, seen.own, key);
        *scores = (*scores + by_query[bucket] + by_key.data[key * by_key.stride + bucket]) *
                  subject->attend.scale;
    }
}

/* A row that saw none of its keys has the total 0. */
struct partial {
    float peaks[QUERY_BLOCK];  /* the highest score; with shorts, one near it */
    float totals[QUERY_BLOCK]; /* of the weights, which are 1 at that score */
    alignas(CACHE_LINE) float sums[];
};

size_t partial_bytes(const graph_node *subject) {
    return sizeof(partial) + QUERY_BLOCK * padded_width(subject->attend.value_size) * sizeof(float);
}

static size_t weights_stride(size_t keys) {
    return padded_width(min_size(keys, SPAN) + 2 * (size_t)LANES);
}

/* A thread's scratch: two partials, and a block's queries and weights. */
size_t block_scratch_bytes(const graph_node *subject) {
    return 2 * partial_bytes(subject) +
           QUERY_BLOCK * (padded_width(subject->attend.head_size) + weights_stride(SPAN)) *
               sizeof(float);
}

/* What is left to multiply scores by in the softmax: capping or biasing them has scaled them. */
static float score_scale(const query_block *job) {
    const attention *options = &job->subject->attend;
    return options->buckets || options->softcap > 0 ? 1 : options->scale;
}

/* Gives what the scores are then to be multiplied by. */
static float adjust_scores(const query_block *job, const query *place, key_range seen,
                           float *scores) {
    const attention *options = &job->subject->attend;
    if (!options->buckets && !(options->softcap > 0)) return options->scale * place->scale;
    if (has_shorts(job)) job->run->set->scale(scores, seen.end - seen.begin, place->scale, scores);
    if (options->softcap > 0) cap_scores(job, scores, seen.end - seen.begin);
    if (job->subject->weights[0]) add_relative_bias(job, place->head, seen, scores);
    if (job->subject->inputs[3]) add_position_products(job, *place, seen, scores);
    return 1;
}

static weight_sum weigh_floats(const kernels *set, const weighing *work) {
    float *scores = work->row + work->begin;
    // Padded to whole vectors with keys of no weight, which is faster than a partial one.
    size_t count = work->end - work->begin, padded = round_up(count, LANES);
    if (padded > count)
        for (size_t i = 0; i < LANES; i++) scores[count + i] = -INFINITY;
    weight_sum sum = {.level = set->maximum(scores, padded)};
    sum.total = set->exponentiate(scores, padded, sum.level, work->factor, scores);
    if (work->begin) memset(work->row, 0, work->begin * sizeof *scores);
    if (work->begin + padded < work->size)
        memset(scores + padded, 0, (work->size - work->begin - padded) * sizeof *scores);
    return sum;
}

/* Turns the scores into weights that are not yet divided by their total. */
static void softmax_rows(const query_block *job, const score_block *block, partial *made) {
    const float *scales[SPAN / PANEL];
    const size_t first = block->first_page * PANEL;
    const bool shorts = has_shorts(job);
    for (size_t i = 0; shorts && first + i * PANEL < block->end; i++)
        scales[i] = scales_at(&job->values, block->first_page + i);
    weighing work = {.row = block->weights, .size = block->end - first, .value_scales = scales};
    const float unscale = shorts ? 1 / score_scale(job) : 1;
    for (size_t i = 0; i < job->count; i++, work.row += block->stride) {
        const query *place = &job->rows[i];
        key_range seen = {.own = place->seen.own,
                          .begin = max_size(place->seen.begin, first),
                          .end = min_size(place->seen.end, block->end)};
        if (seen.begin >= seen.end) {
            memset(work.row, 0, work.size * sizeof *work.row);
            made->totals[i] = 0;
            continue;
        }
        work.begin = seen.begin - first;
        work.end = seen.end - first;
        work.factor = adjust_scores(job, place, seen, work.row + work.begin);
        weight_sum sum = shorts ? job->run->set->weigh(&work) : weigh_floats(job->run->set, &work);
        made->peaks[i] = sum.level * unscale;
        made->totals[i] = sum.total;
    }
}

static float *gather_queries(query_block *job, char *scratch) {
    size_t head_size = job->subject->attend.head_size;
    float *gathered = (float *)(scratch + 2 * partial_bytes(job->subject));
    for (size_t i = 0; i < job->count; i++) {
        query *place = &job->rows[i];
        const float *row =
            row_of(job->run, job->subject->inputs[0], place->row) + place->head * head_size;
        float *own = gathered + i * padded_width(head_size);
        place->scale = 1;
        if (has_shorts(job))
            place->scale = job->run->set->round_key(row, head_size, (uint32_t *)own, 1);
        else
            memcpy(own, row, head_size * sizeof *row);
    }
    return gathered;
}

static void attend_span(const query_block *job, float *gathered, size_t span_index, partial *made) {
    size_t head_size = job->subject->attend.head_size;
    size_t stride = padded_width(head_size);
    score_block block = {.weights = gathered + QUERY_BLOCK * stride,
                         .rows = job->count,
                         .first_page = max_size(job->rows[0].seen.begin, span_index * SPAN) / PANEL,
                         .end =
                             min_size(job->rows[job->count - 1].seen.end, (span_index + 1) * SPAN)};
    block.stride = weights_stride(block.end - block.first_page * PANEL);
    score_keys(job->run->set, &block, (operand){gathered, stride}, &job->keys, &job->values);
    softmax_rows(job, &block, made);
    size_t value_size = job->subject->attend.value_size;
    sum_values(job->run->set, &block, &job->values, made->sums, padded_width(value_size));
}

static void merge(const query_block *job, size_t rows, partial *whole, partial *later) {
    const kernels *set = job->run->set;
    size_t value_size = job->subject->attend.value_size;
    for (size_t i = 0; i < rows; i++) {
        if (later->totals[i] == 0) continue;
        float *sums = whole->sums + i * padded_width(value_size);
        float *more = later->sums + i * padded_width(value_size);
        if (whole->totals[i] == 0) {
            memcpy(sums, more, value_size * sizeof *sums);
            whole->peaks[i] = later->peaks[i];
            whole->totals[i] = later->totals[i];
            continue;
        }
        float factors[LANES] = {whole->peaks[i], later->peaks[i]};
        whole->peaks[i] = fmaxf(factors[0], factors[1]);
        set->exponentiate(factors, LANES, whole->peaks[i], score_scale(job), factors);
        whole->totals[i] = whole->totals[i] * factors[0] + later->totals[i] * factors[1];
        set->scale(sums, value_size, factors[0], sums);
        set->scale(more, value_size, factors[1], more);
        set->combine(&(combination){.rows = 1,
                                    .columns = value_size,
                                    .input = {.data = sums},
                                    .addend = {.data = more},
                                    .output = sums});
    }
}

/* What a head's sink adds to the total of a row whose highest score is `peak`. */
static float sink_weight(const query_block *job, size_t head, float peak) {
    const float *sinks = job->run->model->vectors[job->subject->weights[1]];
    return job->run->set->exponentiate(sinks + head, 1, peak * score_scale(job), 1, NULL);
}

static void write_block(const query_block *job, const partial *whole) {
    size_t value_size = job->subject->attend.value_size;
    for (size_t i = 0; i < job->count; i++) {
        float *output = row_of(job->run, job->x, job->rows[i].row) + job->rows[i].head * value_size;
        float total = whole->totals[i];
        if (job->subject->weights[1]) total += sink_weight(job, job->rows[i].head, whole->peaks[i]);
        job->run->set->scale(whole->sums + i * padded_width(value_size), value_size, 1 / total,
                             output);
    }
}

void attend_block(query_block *job, char *scratch) {
    partial *whole = (partial *)scratch;
    partial *later = (partial *)(scratch + partial_bytes(job->subject));
    float *gathered = gather_queries(job, scratch);
    attend_span(job, gathered, first_span(job), whole);
    for (size_t i = first_span(job) + 1; i < end_span(job); i++) {
        attend_span(job, gathered, i, later);
        merge(job, job->count, whole, later);
    }
    write_block(job, whole);
}

static partial *partial_at(const query_block *job, char *spans, size_t index) {
    return (partial *)(spans + index * partial_bytes(job->subject));
}

void attend_one_span(query_block *job, size_t index, char *spans, char *scratch) {
    if (index < first_span(job) || index >= end_span(job)) return;
    attend_span(job, gather_queries(job, scratch), index, partial_at(job, spans, index));
}

void merge_spans(const query_block *job, char *spans) {
    partial *whole = partial_at(job, spans, first_span(job));
    for (size_t i = first_span(job) + 1; i < end_span(job); i++)
        merge(job, job->count, whole, partial_at(job, spans, i));
    write_block(job, whole);
}
