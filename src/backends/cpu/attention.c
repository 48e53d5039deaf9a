/* Attention. A task takes a block of queries that share a key/value head, and makes three sweeps:
 * their scores against each page of keys, a softmax along each row, and the weighted sum of each
 * page of values. A key that a query may not see gets the weight 0, which adds exactly nothing, so
 * a row does not depend on the block that it is in. */
#include "backends/cpu/pass.h"

enum { QUERY_BLOCK = 24 };

/* One head's keys or values: in pages of the cache, or else in a buffer. */
typedef struct paged {
    const cached *place;
    page *const *pages;
    size_t head;
    const char *buffer;
    size_t page_distance;
    size_t stride; /* in bytes */
    panel_format format;
} paged;

static paged in_cache(const cached *place, page *const *pages, size_t head) {
    return (paged){place, pages, head, .stride = cached_stride(place), .format = place->format};
}

static const char *page_at(const paged *held, size_t index) {
    if (!held->pages) return held->buffer + index * held->page_distance;
    return cached_head(held->place, held->pages[index], held->head);
}

/* Rows of weights over the keys from `first_page` on, up to key number `end`. */
typedef struct weighing {
    float *weights;
    size_t stride;
    size_t rows;
    size_t first_page;
    size_t end;
} weighing;

static size_t tokens_in_page(const weighing *block, size_t index) {
    return min_size(PANEL, block->end - index * PANEL);
}

static void score_keys(const kernels *set, const weighing *block, operand queries, size_t head_size,
                       const paged *keys, const paged *values) {
    for (size_t i = block->first_page; i * PANEL < block->end; i++) {
        bool last = (i + 1) * PANEL >= block->end;
        product work = {.input = queries.data,
                        .input_stride = queries.stride * sizeof(float),
                        .rows = block->rows,
                        .panel = page_at(keys, i),
                        .depth = head_size,
                        .columns = tokens_in_page(block, i),
                        .output = block->weights + (i - block->first_page) * PANEL,
                        .output_stride = block->stride};
        if (keys->pages) {
            work.next = last ? page_at(values, block->first_page) : page_at(keys, i + 1);
            work.next_bytes = last ? tokens_in_page(block, block->first_page) * values->stride
                                   : head_size * keys->stride;
        }
        set->formats[keys->format].multiply(&work);
    }
}

static void sum_values(const kernels *set, const weighing *block, const paged *values,
                       size_t head_size, float *sums, size_t stride) {
    for (size_t i = block->first_page; i * PANEL < block->end; i++) {
        for (size_t column = 0; column < head_size; column += PANEL) {
            product work = {.input = block->weights + (i - block->first_page) * PANEL,
                            .input_stride = block->stride * sizeof(float),
                            .rows = block->rows,
                            .panel = page_at(values, i) + column * panel_bits(values->format) / 8,
                            .panel_stride = values->stride,
                            .depth = tokens_in_page(block, i),
                            .columns = min_size(PANEL, head_size - column),
                            .output = sums + column,
                            .output_stride = stride,
                            .resume = i > block->first_page};
            if (values->pages && (i + 1) * PANEL < block->end) {
                work.next_bytes =
                    tokens_in_page(block, i + 1) * values->stride / divide_up(head_size, PANEL);
                work.next = page_at(values, i + 1) + column / PANEL * work.next_bytes;
            }
            set->formats[values->format].multiply(&work);
        }
    }
}

typedef struct attention_job {
    const pass *run;
    value x;
    const node *subject;
    size_t key_heads;
    size_t group; /* query heads to each */
    side keys;
    size_t stretch_count;
} attention_job;

/* A stretch's queries for one key head are numbered token · group + head in the group. */
typedef struct query_block {
    const stretch *tokens;
    size_t key_head;
    size_t first;
    size_t count;
} query_block;

typedef struct key_range {
    size_t own; /* the query's own place among the keys */
    size_t begin;
    size_t end;
} key_range;

static key_range visible_keys(const attention_job *job, const stretch *tokens, size_t token) {
    if (job->subject->tokens == SIDE_SOURCE) return (key_range){token, 0, tokens->count};
    if (job->keys == SIDE_SOURCE) return (key_range){0, 0, tokens->state->length[SIDE_SOURCE]};
    size_t end = tokens->state->length[SIDE_TARGET] + token + 1;
    size_t window = job->subject->attend.window;
    return (key_range){end - 1, window && end > window ? end - window : 0, end};
}

static void add_relative_bias(const attention_job *job, size_t head, key_range seen,
                              float *scores) {
    const attention *options = &job->subject->attend;
    const float *table = job->run->model->vectors[job->subject->weights[0]] + head;
    size_t heads = job->key_heads * job->group;
    for (size_t key = seen.begin; key < seen.end; key++, scores++) {
        size_t distance =
            min_size(max_size(key + options->reach, seen.own) - seen.own, 2 * options->reach);
        *scores = *scores * options->scale + table[(size_t)options->buckets[distance] * heads];
    }
}

/* Turns a row of scores into weights that are not yet divided by their sum, and returns the sum. */
static float weigh_row(const attention_job *job, const weighing *block, size_t head, key_range seen,
                       float *row) {
    const kernels *set = job->run->set;
    size_t before = seen.begin - block->first_page * PANEL;
    size_t count = seen.end - seen.begin;
    float *scores = row + before;
    float scale = job->subject->attend.scale;
    if (job->subject->attend.buckets) {
        add_relative_bias(job, head, seen, scores);
        scale = 1;
    }
    // Padded to whole vectors with keys of no weight, which is faster than a partial one.
    for (size_t i = 0; i < LANES; i++) scores[count + i] = -INFINITY;
    size_t padded = round_up(count, LANES);
    float total = set->exponentiate(scores, padded, set->maximum(scores, padded), scale, scores);
    if (before) memset(row, 0, before * sizeof *row);
    if (seen.begin + padded < block->end)
        memset(scores + padded, 0, (block->end - seen.begin - padded) * sizeof *row);
    return total;
}

static size_t weights_stride(size_t most_keys) {
    return padded_width(most_keys + LANES);
}

static size_t block_scratch_floats(size_t head_size, size_t most_keys) {
    return QUERY_BLOCK * (padded_width(head_size) + weights_stride(most_keys));
}

size_t attention_scratch_bytes(const node *subject, size_t most_keys) {
    size_t head_size = subject->attend.head_size;
    size_t transposed_keys =
        subject->tokens == SIDE_SOURCE ? round_up(most_keys, PANEL) * head_size : 0;
    return (block_scratch_floats(head_size, most_keys) + transposed_keys) * sizeof(float);
}

static void attend_block(const attention_job *job, query_block queries, const paged *keys,
                         const paged *values, float *scratch) {
    const pass *run = job->run;
    size_t head_size = job->subject->attend.head_size;
    size_t stride = padded_width(head_size);
    size_t tokens[QUERY_BLOCK];
    size_t heads[QUERY_BLOCK];
    for (size_t i = 0, token = queries.first / job->group, member = queries.first % job->group;
         i < queries.count; i++) {
        tokens[i] = token;
        heads[i] = queries.key_head * job->group + member;
        const float *query = row_of(run, job->subject->inputs[0], queries.tokens->first + token);
        memcpy(scratch + i * stride, query + heads[i] * head_size, head_size * sizeof *query);
        if (++member == job->group) member = 0, token++;
    }
    weighing block = {
        scratch + QUERY_BLOCK * stride, 0, queries.count,
        visible_keys(job, queries.tokens, queries.first / job->group).begin / PANEL,
        visible_keys(job, queries.tokens, (queries.first + queries.count - 1) / job->group).end};
    block.stride = weights_stride(block.end - block.first_page * PANEL);
    score_keys(run->set, &block, (operand){scratch, stride}, head_size, keys, values);
    float totals[QUERY_BLOCK];
    for (size_t i = 0; i < queries.count; i++)
        totals[i] = weigh_row(job, &block, heads[i], visible_keys(job, queries.tokens, tokens[i]),
                              block.weights + i * block.stride);
    sum_values(run->set, &block, values, head_size, scratch, stride);
    for (size_t i = 0; i < queries.count; i++) {
        float *output =
            row_of(run, job->x, queries.tokens->first + tokens[i]) + heads[i] * head_size;
        run->set->scale(scratch + i * stride, head_size, 1 / totals[i], output);
    }
}

/* Source tokens have no cache, so one task takes a whole head, and transposes its keys once. */
static void attend_within_source(const attention_job *job, const stretch *tokens, size_t key_head,
                                 float *scratch) {
    const pass *run = job->run;
    size_t head_size = job->subject->attend.head_size;
    float *panels = scratch + block_scratch_floats(head_size, run->most_keys);
    for (size_t token = 0; token < tokens->count; token += LANES) {
        operand rows = rows_from(run, job->subject->inputs[1], tokens->first + token);
        rows.data += key_head * head_size;
        float *place = panels + token / PANEL * PANEL * head_size + token % PANEL;
        run->set->transpose(rows, min_size(LANES, tokens->count - token), head_size, place, PANEL);
    }
    operand rows = rows_from(run, job->subject->inputs[2], tokens->first);
    paged keys = {.buffer = (const char *)panels,
                  .page_distance = PANEL * head_size * sizeof(float)};
    paged values = {.buffer = (const char *)(rows.data + key_head * head_size),
                    .page_distance = PANEL * rows.stride * sizeof(float),
                    .stride = rows.stride * sizeof(float)};
    size_t total = tokens->count * job->group;
    for (size_t first = 0; first < total; first += QUERY_BLOCK)
        attend_block(job,
                     (query_block){tokens, key_head, first, min_size(QUERY_BLOCK, total - first)},
                     &keys, &values, scratch);
}

static size_t blocks_in(const attention_job *job, const stretch *tokens) {
    return job->subject->tokens == SIDE_SOURCE ? 1
                                               : divide_up(tokens->count * job->group, QUERY_BLOCK);
}

static const stretch *stretch_of_task(const attention_job *job, size_t task) {
    const stretch *first = job->run->stretches;
    for (size_t count = job->stretch_count; count > 1; count -= count / 2)
        if (first[count / 2].first_task <= task) first += count / 2;
    return first;
}

static void attend_task(void *context, size_t task, size_t thread) {
    const attention_job *job = context;
    const stretch *tokens = stretch_of_task(job, task);
    float *scratch = (float *)job->run->spaces[thread].scratch;
    size_t blocks = blocks_in(job, tokens);
    size_t key_head = (task - tokens->first_task) / blocks;
    if (job->subject->tokens == SIDE_SOURCE) {
        attend_within_source(job, tokens, key_head, scratch);
        return;
    }
    cached(*places)[2] = job->run->model->layout.tensors;
    bool own = job->keys == SIDE_TARGET;
    page *const *pages = tokens->state->pages[job->keys].items;
    paged keys =
        in_cache(own ? &places[job->x][0] : places[job->subject->inputs[1]], pages, key_head);
    paged values =
        in_cache(own ? &places[job->x][1] : places[job->subject->inputs[2]], pages, key_head);
    // Later queries see more keys, so they go first, and the threads finish together.
    size_t first = (blocks - 1 - (task - tokens->first_task) % blocks) * QUERY_BLOCK;
    query_block queries = {tokens, key_head, first,
                           min_size(QUERY_BLOCK, tokens->count * job->group - first)};
    attend_block(job, queries, &keys, &values, scratch);
}

static bool same_source(const sequence *a, const sequence *b) {
    return a->pages[SIDE_SOURCE].items[0] == b->pages[SIDE_SOURCE].items[0];
}

void run_attention(const pass *run, value x) {
    const node *subject = &run->nodes[x];
    const node *keys = &run->nodes[subject->inputs[1]];
    attention_job job = {run,
                         x,
                         subject,
                         keys->width / subject->attend.head_size,
                         subject->width / keys->width,
                         keys->tokens};
    bool crosses = subject->tokens != keys->tokens;
    stretch *all = run->stretches;
    for (size_t i = 0; i < run->work->segment_count; i++) {
        const segment *part = &run->work->segments[i];
        // The beams of one translation read their source together.
        if (crosses && i && same_source(part->state, part[-1].state))
            all[job.stretch_count - 1].count += part->count;
        else
            all[job.stretch_count++] = (stretch){part->state, part->first, part->count};
    }
    size_t tasks = 0;
    for (size_t i = 0; i < job.stretch_count; i++) {
        all[i].first_task = tasks;
        tasks += job.key_heads * blocks_in(&job, &all[i]);
    }
    pool_run(run->workers, tasks, attend_task, &job);
}

typedef struct additive_job {
    const pass *run;
    value x;
} additive_job;

static void attend_additively(void *context, size_t row, size_t thread) {
    (void)thread;
    const pass *run = ((const additive_job *)context)->run;
    value x = ((const additive_job *)context)->x;
    const node *subject = &run->nodes[x];
    const sequence *state = run->places[row].state;
    page *const *pages = state->pages[SIDE_SOURCE].items;
    paged keys = in_cache(run->model->layout.tensors[subject->inputs[1]], pages, 0);
    paged values = in_cache(run->model->layout.tensors[subject->inputs[2]], pages, 0);
    weighing block = {run->alignments + row * padded_width(run->most_keys), .rows = 1,
                      .end = state->length[SIDE_SOURCE]};

    const float *query = row_of(run, subject->inputs[0], row);
    for (size_t i = 0; i < block.end; i++) {
        const float *key = (const float *)(page_at(&keys, i / PANEL) + i % PANEL * keys.stride);
        block.weights[i] = run->set->additive_score(
            query, key, run->model->vectors[subject->weights[0]], keys.place->head_size);
    }
    float total = run->set->exponentiate(
        block.weights, block.end, run->set->maximum(block.weights, block.end), 1, block.weights);
    run->set->scale(block.weights, block.end, 1 / total, block.weights);
    sum_values(run->set, &block, &values, subject->width, row_of(run, x, row), 0);
}

void run_additive_attention(const pass *run, value x) {
    pool_run(run->workers, run->rows, attend_additively, &(additive_job){run, x});
}
