/* Attention. A block of queries that share a key/value head goes through its keys in spans that are
 * anchored at the first key. In each span it makes three sweeps: scores, a softmax along each row,
 * and the weighted sum of the values. The spans' results merge in order, whichever threads made
 * them, as in flash decoding. A key that a query may not see adds exactly nothing, so a row does
 * not depend on its block. */
#include "backends/cpu/paged.h"
#include "backends/cpu/pass.h"

#include <stdalign.h>

enum {
    QUERY_BLOCK = 24,
    STORED_ROWS = 2 * LANES,
    SPAN = 8 * PANEL,
    BLOCKS_TO_BALANCE = 4, /* for each thread; with fewer, each span is a task of its own */
};

typedef struct attention_job {
    const pass *run;
    value_id x;
    const graph_node *subject;
    size_t key_heads;
    size_t group; /* query heads to each */
    token_side keys;
    size_t row_group_count;
    size_t tasks;
    size_t spans; /* that each block is split into */
    bool stores;  /* whether each task puts its own new keys and values in the cache */
} attention_job;

typedef struct query {
    size_t row;
    size_t head;
    key_range seen;
} query;

typedef struct query_block {
    paged keys;
    paged values;
    size_t count;
    query rows[QUERY_BLOCK];
} query_block;

static key_range visible_keys(const attention_job *job, const row_group *tokens, size_t token) {
    attention_mask mask = job->subject->attend.mask;
    if (job->subject->tokens == SIDE_SOURCE) return mask_range(mask, token, tokens->count);
    size_t past = tokens->state->length[job->keys];
    if (job->keys == SIDE_SOURCE) return (key_range){.end = past};
    return mask_range(mask, past + token, past + tokens->count);
}

/* A row group's queries for one key head are numbered token · group + head in the group. */
static void list_queries(const attention_job *job, const row_group *tokens, size_t key_head,
                         size_t first, query_block *queries) {
    queries->count = min_size(QUERY_BLOCK, tokens->count * job->group - first);
    for (size_t i = 0, token = first / job->group, member = first % job->group; i < queries->count;
         i++) {
        queries->rows[i] = (query){.row = tokens->first + token,
                                   .head = key_head * job->group + member,
                                   .seen = visible_keys(job, tokens, token)};
        member++;
        if (member < job->group) continue;
        member = 0;
        token++;
    }
}

static void cap_scores(const attention_job *job, float *scores, size_t count) {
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

static void add_relative_bias(const attention_job *job, size_t head, key_range seen,
                              float *scores) {
    const attention *options = &job->subject->attend;
    const float *table = job->run->model->vectors[job->subject->weights[0]] + head;
    size_t heads = job->key_heads * job->group;
    float scale = options->softcap > 0 ? 1 : options->scale;
    for (size_t key = seen.begin; key < seen.end; key++, scores++)
        *scores = *scores * scale + table[bucket_at(options, seen.own, key) * heads];
}

static void add_position_products(const attention_job *job, query place, key_range seen,
                                  float *scores) {
    const graph_node *subject = job->subject;
    size_t buckets = job->run->nodes[subject->inputs[3]].width / (job->key_heads * job->group);
    const float *by_query = row_of(job->run, subject->inputs[3], place.row) + place.head * buckets;
    operand by_key = rows_from(job->run, subject->inputs[4], place.row - seen.own);
    by_key.data += place.head * buckets;
    for (size_t key = seen.begin; key < seen.end; key++, scores++) {
        size_t bucket = bucket_at(&subject->attend, seen.own, key);
        *scores = (*scores + by_query[bucket] + by_key.data[key * by_key.stride + bucket]) *
                  subject->attend.scale;
    }
}

/* What some keys give a block. A row that saw none of them has the total 0. */
typedef struct partial {
    float peaks[QUERY_BLOCK];  /* the highest score */
    float totals[QUERY_BLOCK]; /* of the weights, which are 1 at that score */
    alignas(CACHE_LINE) float sums[];
} partial;

static size_t partial_bytes(const graph_node *subject) {
    return sizeof(partial) + QUERY_BLOCK * padded_width(subject->attend.value_size) * sizeof(float);
}

static size_t weights_stride(size_t keys) {
    return padded_width(min_size(keys, SPAN) + LANES);
}

/* A thread's scratch: two partials, a block's queries and weights, and then transposed keys. */
static size_t block_scratch_bytes(const graph_node *subject) {
    return 2 * partial_bytes(subject) +
           QUERY_BLOCK * (padded_width(subject->attend.head_size) + weights_stride(SPAN)) *
               sizeof(float);
}

size_t attention_scratch_bytes(const graph_node *subject, size_t most_keys) {
    size_t head_size = subject->attend.head_size;
    size_t transposed_keys =
        subject->tokens == SIDE_SOURCE ? round_up(most_keys, PANEL) * head_size : 0;
    return block_scratch_bytes(subject) + transposed_keys * sizeof(float);
}

size_t attention_shared_bytes(const graph_node *subject, size_t most_keys, size_t threads) {
    if (most_keys <= SPAN || threads == 1) return 0;
    return BLOCKS_TO_BALANCE * threads * divide_up(most_keys, SPAN) * partial_bytes(subject);
}

/* What is left to multiply scores by in the softmax: capping or biasing them has scaled them. */
static float score_scale(const attention_job *job) {
    const attention *options = &job->subject->attend;
    return options->buckets || options->softcap > 0 ? 1 : options->scale;
}

/* Turns a row of scores into weights that are not yet divided by their total. */
static void softmax_row(const attention_job *job, const score_block *block, query place,
                        size_t index, partial *made) {
    const kernels *set = job->run->set;
    float *row = block->weights + index * block->stride;
    size_t first = block->first_page * PANEL;
    key_range seen = {.own = place.seen.own,
                      .begin = max_size(place.seen.begin, first),
                      .end = min_size(place.seen.end, block->end)};
    if (seen.begin >= seen.end) {
        memset(row, 0, (block->end - first) * sizeof *row);
        made->totals[index] = 0;
        return;
    }
    size_t count = seen.end - seen.begin;
    float *scores = row + (seen.begin - first);
    if (job->subject->attend.softcap > 0) cap_scores(job, scores, count);
    if (job->subject->weights[0]) add_relative_bias(job, place.head, seen, scores);
    if (job->subject->inputs[3]) add_position_products(job, place, seen, scores);
    // Padded to whole vectors with keys of no weight, which is faster than a partial one.
    size_t padded = round_up(count, LANES);
    if (padded > count)
        for (size_t i = 0; i < LANES; i++) scores[count + i] = -INFINITY;
    made->peaks[index] = set->maximum(scores, padded);
    made->totals[index] =
        set->exponentiate(scores, padded, made->peaks[index], score_scale(job), scores);
    if (scores > row) memset(row, 0, (size_t)(scores - row) * sizeof *row);
    if (seen.begin + padded < block->end)
        memset(scores + padded, 0, (block->end - seen.begin - padded) * sizeof *row);
}

static float *gather_queries(const attention_job *job, const query_block *queries, char *scratch) {
    size_t head_size = job->subject->attend.head_size;
    float *gathered = (float *)(scratch + 2 * partial_bytes(job->subject));
    for (size_t i = 0; i < queries->count; i++) {
        const float *row = row_of(job->run, job->subject->inputs[0], queries->rows[i].row);
        memcpy(gathered + i * padded_width(head_size), row + queries->rows[i].head * head_size,
               head_size * sizeof *row);
    }
    return gathered;
}

static size_t first_span(const query_block *queries) {
    return queries->rows[0].seen.begin / SPAN;
}

static size_t end_span(const query_block *queries) {
    return divide_up(queries->rows[queries->count - 1].seen.end, SPAN);
}

static void attend_span(const attention_job *job, const query_block *queries, float *gathered,
                        size_t span_index, partial *made) {
    size_t head_size = job->subject->attend.head_size;
    size_t stride = padded_width(head_size);
    score_block block = {
        .weights = gathered + QUERY_BLOCK * stride,
        .rows = queries->count,
        .first_page = max_size(queries->rows[0].seen.begin, span_index * SPAN) / PANEL,
        .end = min_size(queries->rows[queries->count - 1].seen.end, (span_index + 1) * SPAN)};
    block.stride = weights_stride(block.end - block.first_page * PANEL);
    score_keys(job->run->set, &block, (operand){gathered, stride}, head_size, &queries->keys,
               &queries->values);
    for (size_t i = 0; i < queries->count; i++) softmax_row(job, &block, queries->rows[i], i, made);
    size_t value_size = job->subject->attend.value_size;
    sum_values(job->run->set, &block, &queries->values, value_size, made->sums,
               padded_width(value_size));
}

static void merge(const attention_job *job, size_t rows, partial *whole, partial *later) {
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
static float sink_weight(const attention_job *job, size_t head, float peak) {
    const float *sinks = job->run->model->vectors[job->subject->weights[1]];
    return job->run->set->exponentiate(sinks + head, 1, peak * score_scale(job), 1, NULL);
}

static void write_block(const attention_job *job, const query_block *queries,
                        const partial *whole) {
    size_t value_size = job->subject->attend.value_size;
    for (size_t i = 0; i < queries->count; i++) {
        float *output =
            row_of(job->run, job->x, queries->rows[i].row) + queries->rows[i].head * value_size;
        float total = whole->totals[i];
        if (job->subject->weights[1])
            total += sink_weight(job, queries->rows[i].head, whole->peaks[i]);
        job->run->set->scale(whole->sums + i * padded_width(value_size), value_size, 1 / total,
                             output);
    }
}

static void attend_block(const attention_job *job, const query_block *queries, char *scratch) {
    partial *whole = (partial *)scratch;
    partial *later = (partial *)(scratch + partial_bytes(job->subject));
    float *gathered = gather_queries(job, queries, scratch);
    attend_span(job, queries, gathered, first_span(queries), whole);
    for (size_t i = first_span(queries) + 1; i < end_span(queries); i++) {
        attend_span(job, queries, gathered, i, later);
        merge(job, queries->count, whole, later);
    }
    write_block(job, queries, whole);
}

/* Source tokens have no cache, so one task takes a whole head, and transposes its keys once. */
static void attend_within_source(const attention_job *job, const row_group *tokens, size_t key_head,
                                 char *scratch) {
    const pass *run = job->run;
    size_t head_size = job->subject->attend.head_size;
    float *panels = (float *)(scratch + block_scratch_bytes(job->subject));
    for (size_t token = 0; token < tokens->count; token += LANES) {
        operand rows = rows_from(run, job->subject->inputs[1], tokens->first + token);
        rows.data += key_head * head_size;
        float *place = panels + token / PANEL * PANEL * head_size + token % PANEL;
        run->set->transpose(rows, min_size(LANES, tokens->count - token), head_size, place, PANEL);
    }
    operand rows = rows_from(run, job->subject->inputs[2], tokens->first);
    query_block queries;
    queries.keys =
        (paged){.buffer = (const char *)panels, .page_distance = PANEL * head_size * sizeof(float)};
    queries.values =
        (paged){.buffer = (const char *)(rows.data + key_head * job->subject->attend.value_size),
                .page_distance = PANEL * rows.stride * sizeof(float),
                .stride = rows.stride * sizeof(float)};
    for (size_t first = 0; first < tokens->count * job->group; first += QUERY_BLOCK) {
        list_queries(job, tokens, key_head, first, &queries);
        attend_block(job, &queries, scratch);
    }
}

static size_t blocks_in(const attention_job *job, const row_group *tokens) {
    return job->subject->tokens == SIDE_SOURCE ? 1
                                               : divide_up(tokens->count * job->group, QUERY_BLOCK);
}

static const row_group *rows_of_task(const attention_job *job, size_t task) {
    const row_group *first = job->run->row_groups;
    for (size_t count = job->row_group_count; count > 1; count -= count / 2)
        if (first[count / 2].first_task <= task) first += count / 2;
    return first;
}

/* Keys are 0, and values 1. */
static paged cached_part(const attention_job *job, const sequence *state, size_t part,
                         size_t key_head) {
    return in_cache(job->run->pages, state, cache_of(job->run, job->subject->inputs[1 + part]),
                    key_head);
}

static void find_block(const attention_job *job, size_t task, query_block *queries) {
    const row_group *tokens = rows_of_task(job, task);
    size_t blocks = blocks_in(job, tokens);
    size_t key_head = (task - tokens->first_task) / blocks;
    queries->keys = cached_part(job, tokens->state, 0, key_head);
    queries->values = cached_part(job, tokens->state, 1, key_head);
    list_queries(job, tokens, key_head, (task - tokens->first_task) % blocks * QUERY_BLOCK,
                 queries);
}

static void store_key_and_value(const attention_job *job, size_t row, size_t key_head) {
    store_head(job->run, job->subject->inputs[1], row, key_head);
    store_head(job->run, job->subject->inputs[2], row, key_head);
}

/* Neighbouring tokens share cache lines of transposed keys, so a task takes many. */
static void store_task(void *context, size_t task, size_t thread) {
    (void)thread;
    const attention_job *job = context;
    size_t first = task / job->key_heads * STORED_ROWS;
    for (size_t row = first; row < min_size(first + STORED_ROWS, job->run->rows); row++)
        store_key_and_value(job, row, task % job->key_heads);
}

/* Over a short past, a task is done before its own prefetching can get ahead of it. */
static void prefetch_task(const attention_job *job, size_t task) {
    const row_group *tokens = rows_of_task(job, task);
    size_t keys = visible_keys(job, tokens, tokens->count - 1).end;
    if (blocks_in(job, tokens) > 1) return;
    for (size_t part = 0; part < (keys <= PANEL ? 2 : 1); part++) {
        paged held = cached_part(job, tokens->state, part, task - tokens->first_task);
        prefetch_page(&held, (keys - 1) / PANEL, (keys - 1) % PANEL + 1);
    }
}

static void attend_task(void *context, size_t task, size_t thread) {
    const attention_job *job = context;
    if (job->subject->tokens == SIDE_SOURCE) {
        const row_group *tokens = rows_of_task(job, task);
        attend_within_source(job, tokens, task - tokens->first_task, job->run->scratch[thread]);
        return;
    }
    query_block queries;
    find_block(job, task, &queries);
    for (size_t i = 0; job->stores && i < queries.count; i += job->group)
        store_key_and_value(job, queries.rows[i].row, queries.keys.head);
    if (task + 1 < job->tasks) prefetch_task(job, task + 1);
    attend_block(job, &queries, job->run->scratch[thread]);
}

static partial *shared_partial(const attention_job *job, size_t index) {
    return (partial *)((char *)job->run->shared + index * partial_bytes(job->subject));
}

static void attend_span_task(void *context, size_t index, size_t thread) {
    const attention_job *job = context;
    query_block queries;
    find_block(job, index / job->spans, &queries);
    size_t span_index = index % job->spans;
    if (span_index < first_span(&queries) || span_index >= end_span(&queries)) return;
    attend_span(job, &queries, gather_queries(job, &queries, job->run->scratch[thread]), span_index,
                shared_partial(job, index));
}

static void merge_task(void *context, size_t task, size_t thread) {
    (void)thread;
    const attention_job *job = context;
    query_block queries;
    find_block(job, task, &queries);
    partial *whole = shared_partial(job, task * job->spans + first_span(&queries));
    for (size_t i = first_span(&queries) + 1; i < end_span(&queries); i++)
        merge(job, queries.count, whole, shared_partial(job, task * job->spans + i));
    write_block(job, &queries, whole);
}

static bool same_source(const cached *keys, const sequence *a, const sequence *b) {
    return a->tables[keys->place.group].pages.items[0] ==
           b->tables[keys->place.group].pages.items[0];
}

void run_attention(const pass *run, value_id x, bool stores) {
    const graph_node *subject = &run->nodes[x];
    const graph_node *keys = &run->nodes[subject->inputs[1]];
    attention_job job = {.run = run,
                         .x = x,
                         .subject = subject,
                         .key_heads = keys->width / subject->attend.head_size,
                         .group = run->nodes[subject->inputs[0]].width / keys->width,
                         .keys = keys->tokens};
    bool crosses = subject->tokens != keys->tokens;
    row_group *all = run->row_groups;
    for (size_t i = 0; i < run->work->segment_count; i++) {
        const segment *part = &run->work->segments[i];
        // The beams of one translation read their source together.
        if (crosses && i &&
            same_source(cache_of(run, subject->inputs[1]), part->state, part[-1].state))
            all[job.row_group_count - 1].count += part->count;
        else
            all[job.row_group_count++] =
                (row_group){.state = part->state, .first = part->first, .count = part->count};
    }
    for (size_t i = 0; i < job.row_group_count; i++) {
        all[i].first_task = job.tasks;
        job.tasks += job.key_heads * blocks_in(&job, &all[i]);
    }
    size_t threads = pool_threads(run->workers);
    job.spans = divide_up(run->most_keys, SPAN);
    bool splits = subject->tokens == SIDE_TARGET && job.spans > 1 && threads > 1 &&
                  job.tasks < BLOCKS_TO_BALANCE * threads;
    // A task that alone reads a head stores it too, so that its cache lines are fetched once.
    job.stores = stores && !splits && job.tasks == job.row_group_count * job.key_heads;
    if (stores && !job.stores)
        pool_run(run->workers, divide_up(run->rows, STORED_ROWS) * job.key_heads, store_task, &job);
    if (!splits) {
        pool_run(run->workers, job.tasks, attend_task, &job);
        return;
    }
    pool_run(run->workers, job.tasks * job.spans, attend_span_task, &job);
    pool_run(run->workers, job.tasks, merge_task, &job);
}
