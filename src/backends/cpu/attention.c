/* Shares attention out among threads, as blocks of queries or as their spans.
 *
 * A source has no cache. A short one is attended to where it lies, by one task for each head. A
 * long one's keys and values are first staged in pages, and it then goes as a target does. */
#include "backends/cpu/attention_block.h"

enum {
    STORED_ROWS = 2 * LANES,
    BLOCKS_TO_BALANCE = 4, /* for each thread; with fewer, each span is a task of its own */
    SHORT_SOURCE = 2 * PANEL,
};

typedef struct attention_job {
    const pass *run;
    value_id x;
    const graph_node *subject;
    size_t key_heads;
    size_t group; /* query heads to each */
    token_side keys;
    cached staged[2]; /* a long source's keys and values */
    size_t row_group_count;
    size_t block_rows;
    size_t tasks;
    size_t staged_pages; /* for each head */
    size_t spans;        /* that each block is split into */
    bool stores;         /* whether each task puts its own new keys and values in the cache */
} attention_job;

static attention_job start_job(const pass *run, value_id x) {
    const graph_node *subject = &run->nodes[x], *keys = &run->nodes[subject->inputs[1]];
    panel_format format = run->model->layout.format;
    return (attention_job){
        .run = run,
        .x = x,
        .subject = subject,
        .key_heads = keys->width / subject->attend.head_size,
        .group = run->nodes[subject->inputs[0]].width / keys->width,
        .keys = keys->tokens,
        .staged = {{.head_size = subject->attend.head_size, .transposed = true, .format = format},
                   {.head_size = subject->attend.value_size, .format = format}},
        .block_rows = QUERY_BLOCK,
        .spans = divide_up(run->most_keys, SPAN)};
}

static bool is_source(const attention_job *job) {
    return job->subject->tokens == SIDE_SOURCE;
}

static size_t pages_to_stage(const attention_job *job, size_t tokens) {
    return is_source(job) && tokens > SHORT_SOURCE ? divide_up(tokens, PANEL) : 0;
}

static size_t staged_page_bytes(const attention_job *job) {
    return cached_head_bytes(&job->staged[0]) + cached_head_bytes(&job->staged[1]);
}

size_t attention_scratch_bytes(const graph_node *subject) {
    size_t keys = subject->tokens == SIDE_SOURCE ? SHORT_SOURCE * subject->attend.head_size : 0;
    return block_scratch_bytes(subject) + keys * sizeof(float);
}

size_t attention_shared_bytes(const pass *run, value_id x) {
    attention_job job = start_job(run, x);
    size_t threads = pool_threads(run->workers), pages = 0;
    for (size_t i = 0; is_source(&job) && i < run->work->segment_count; i++)
        pages += pages_to_stage(&job, run->work->segments[i].count);
    if (is_source(&job) || job.spans == 1 || threads == 1)
        return pages * job.key_heads * staged_page_bytes(&job);
    return BLOCKS_TO_BALANCE * threads * job.spans * partial_bytes(job.subject);
}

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
    queries->run = job->run;
    queries->x = job->x;
    queries->subject = job->subject;
    queries->count = min_size(job->block_rows, tokens->count * job->group - first);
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
    cached keys = job->staged[0], values = job->staged[1];
    keys.format = values.format = PANEL_F32;
    value_id x = job->subject->inputs[2];
    query_block queries;
    queries.keys = in_buffer((char *)panels, &keys);
    queries.values =
        in_buffer((char *)(row_of(run, x, tokens->first) + key_head * values.head_size), &values);
    queries.values.line_bytes = stride_of(run, x) * sizeof(float);
    queries.values.page_distance = PANEL * queries.values.line_bytes;
    for (size_t first = 0; first < tokens->count * job->group; first += job->block_rows) {
        list_queries(job, tokens, key_head, first, &queries);
        attend_block(&queries, scratch);
    }
}

static bool is_short_source(const attention_job *job, const row_group *tokens) {
    return is_source(job) && tokens->count <= SHORT_SOURCE;
}

static size_t blocks_in(const attention_job *job, const row_group *tokens) {
    return is_short_source(job, tokens) ? 1
                                        : divide_up(tokens->count * job->group, job->block_rows);
}

static const row_group *rows_of_task(const attention_job *job, size_t task) {
    const row_group *first = job->run->row_groups;
    for (size_t count = job->row_group_count; count > 1; count -= count / 2)
        if (first[count / 2].first_task <= task) first += count / 2;
    return first;
}

/* Keys are 0, and values 1. */
static paged part_of(const attention_job *job, const row_group *tokens, size_t part,
                     size_t key_head) {
    if (!is_source(job))
        return in_cache(job->run->pages, tokens->state,
                        cache_of(job->run, job->subject->inputs[1 + part]), key_head);
    size_t pages = pages_to_stage(job, tokens->count);
    size_t before = tokens->first_page * job->key_heads + key_head * pages;
    char *keys = (char *)job->run->shared + before * staged_page_bytes(job);
    return in_buffer(keys + part * pages * cached_head_bytes(&job->staged[0]), &job->staged[part]);
}

/* Returns its key head. */
static size_t find_block(const attention_job *job, size_t task, query_block *queries) {
    const row_group *tokens = rows_of_task(job, task);
    size_t blocks = blocks_in(job, tokens);
    size_t key_head = (task - tokens->first_task) / blocks;
    queries->keys = part_of(job, tokens, 0, key_head);
    queries->values = part_of(job, tokens, 1, key_head);
    list_queries(job, tokens, key_head, (task - tokens->first_task) % blocks * job->block_rows,
                 queries);
    return key_head;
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

/* One page of one head. */
static void stage_task(void *context, size_t task, size_t thread) {
    (void)thread;
    const attention_job *job = context;
    size_t page = task % job->staged_pages, key_head = task / job->staged_pages;
    const row_group *tokens = job->run->row_groups;
    while (page >= tokens->first_page + pages_to_stage(job, tokens->count)) tokens++;
    page -= tokens->first_page;
    for (size_t part = 0; part < 2; part++) {
        paged held = part_of(job, tokens, part, key_head);
        for (size_t i = page * PANEL; i < min_size(tokens->count, (page + 1) * PANEL); i++) {
            const float *row = row_of(job->run, job->subject->inputs[1 + part], tokens->first + i);
            cache_store(job->run->set, held.state, page_at(&held, page), i,
                        row + key_head * held.state->head_size);
        }
    }
}

/* Over a short past, a task is done before its own prefetching can get ahead of it. */
static void prefetch_task(const attention_job *job, size_t task) {
    const row_group *tokens = rows_of_task(job, task);
    size_t keys = visible_keys(job, tokens, tokens->count - 1).end;
    if (blocks_in(job, tokens) > 1) return;
    for (size_t part = 0; part < (keys <= PANEL ? 2 : 1); part++) {
        paged held = part_of(job, tokens, part, task - tokens->first_task);
        prefetch_page(&held, (keys - 1) / PANEL, (keys - 1) % PANEL + 1);
    }
}

static void attend_task(void *context, size_t task, size_t thread) {
    const attention_job *job = context;
    const row_group *tokens = rows_of_task(job, task);
    if (is_short_source(job, tokens)) {
        attend_within_source(job, tokens, task - tokens->first_task, job->run->scratch[thread]);
        return;
    }
    query_block queries;
    size_t key_head = find_block(job, task, &queries);
    for (size_t i = 0; job->stores && i < queries.count; i += job->group)
        store_key_and_value(job, queries.rows[i].row, key_head);
    if (task + 1 < job->tasks && !is_source(job)) prefetch_task(job, task + 1);
    attend_block(&queries, job->run->scratch[thread]);
}

static char *spans_of(const attention_job *job, size_t task) {
    return (char *)job->run->shared + task * job->spans * partial_bytes(job->subject);
}

static void attend_span_task(void *context, size_t index, size_t thread) {
    const attention_job *job = context;
    query_block queries;
    find_block(job, index / job->spans, &queries);
    attend_one_span(&queries, index % job->spans, spans_of(job, index / job->spans),
                    job->run->scratch[thread]);
}

static void merge_task(void *context, size_t task, size_t thread) {
    (void)thread;
    const attention_job *job = context;
    query_block queries;
    find_block(job, task, &queries);
    merge_spans(&queries, spans_of(job, task));
}

static bool same_source(const cached *keys, const sequence *a, const sequence *b) {
    return a->tables[keys->place.group].pages.items[0] ==
           b->tables[keys->place.group].pages.items[0];
}

static void group_rows(attention_job *job) {
    const pass *run = job->run;
    bool crosses = job->subject->tokens != job->keys;
    for (size_t i = 0; i < run->work->segment_count; i++) {
        const segment *part = &run->work->segments[i];
        // The beams of one translation read their source together.
        if (crosses && i &&
            same_source(cache_of(run, job->subject->inputs[1]), part->state, part[-1].state))
            run->row_groups[job->row_group_count - 1].count += part->count;
        else
            run->row_groups[job->row_group_count++] = (row_group){.state = part->state,
                                                                  .first = part->first,
                                                                  .count = part->count,
                                                                  .first_page = job->staged_pages};
        job->staged_pages += pages_to_stage(job, part->count);
    }
}

static void number_tasks(attention_job *job) {
    job->tasks = 0;
    for (size_t i = 0; i < job->row_group_count; i++) {
        row_group *tokens = &job->run->row_groups[i];
        tokens->first_task = job->tasks;
        job->tasks += job->key_heads * blocks_in(job, tokens);
    }
}

void run_attention(const pass *run, value_id x, bool stores) {
    attention_job job = start_job(run, x);
    size_t threads = pool_threads(run->workers);
    group_rows(&job);
    number_tasks(&job);
    // Smaller blocks read their keys more often, which pays only if threads would be idle.
    while (!is_source(&job) && run->most_keys > SHORT_SOURCE && job.block_rows > 1 &&
           2 * job.tasks * job.spans <= threads) {
        job.block_rows /= 2;
        number_tasks(&job);
    }
    bool splits =
        !is_source(&job) && job.spans > 1 && threads > 1 && job.tasks < BLOCKS_TO_BALANCE * threads;
    // A task that alone reads a head stores it too, so that its cache lines are fetched once.
    job.stores = stores && !splits && job.tasks == job.row_group_count * job.key_heads;
    if (stores && !job.stores)
        pool_run(run->workers, divide_up(run->rows, STORED_ROWS) * job.key_heads, store_task, &job);
    pool_run(run->workers, job.staged_pages * job.key_heads, stage_task, &job);
    if (!splits) {
        pool_run(run->workers, job.tasks, attend_task, &job);
        return;
    }
    pool_run(run->workers, job.tasks * job.spans, attend_span_task, &job);
    pool_run(run->workers, job.tasks, merge_task, &job);
}
