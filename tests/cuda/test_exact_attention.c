/* Attention has the bits of the portable kernels, called in the CPU back end's order, however its
 * queries are cut into blocks and whether or not its spans are shared out. */
#include "twins.h"

#include "backends/cuda/exact_attention.h"

enum {
    CPU_SPAN = 8 * PANEL,
    SEQUENCES = 2,
    MOST_HEADS = 2,
    MOST_PAGES = 64,
    REACH = 9,
    BUCKETS = 5
};

typedef struct attention_case {
    size_t key_heads, group, head_size, value_size;
    size_t keys[SEQUENCES], rows[SEQUENCES]; /* the rows are the last of the keys */
    int before, after;
    float softcap;
    bool crosses, biased, sinks;
} attention_case;

/* A job, and the host's copy of what it points to. */
typedef struct trial {
    attention_case shape;
    attention_arguments job;
    host_rows queries, biases, sinks;
    host_rows keys[SEQUENCES][MOST_HEADS], values[SEQUENCES][MOST_HEADS];
    int buckets[2 * REACH + 1];
    row_place *places;
} trial;

typedef struct partial {
    float peak, total;
    float sums[LARGEST_VALUE];
} partial;

static float score_scale(const trial *run) {
    return run->shape.biased || run->shape.softcap > 0 ? 1 : run->job.scale;
}

static void cap_and_bias(const trial *run, host_rows scores, size_t head, int index) {
    float scale = run->job.scale;
    if (run->shape.softcap > 0) {
        twin.scale(scores.data, scores.width, scale / run->shape.softcap, scores.data);
        twin_combine(scores, (combination){.activate = ACTIVATION_TANH});
        twin.scale(scores.data, scores.width, run->shape.softcap, scores.data);
        scale = 1;
    }
    for (int key = 0; run->shape.biased && key < (int)scores.width; key++) {
        int distance = key - index < -REACH ? -REACH : key - index > REACH ? REACH : key - index;
        int bucket = run->buckets[REACH + distance];
        scores.data[key] =
            scores.data[key] * scale + run->biases.data[bucket * run->job.heads + (int)head];
    }
}

static void merge(const trial *run, partial *whole, const partial *later) {
    if (whole->total == 0) {
        *whole = *later;
        return;
    }
    float factors[] = {whole->peak, later->peak};
    whole->peak = fmaxf(factors[0], factors[1]);
    twin.exponentiate(factors, 2, whole->peak, score_scale(run), factors);
    whole->total = whole->total * factors[0] + later->total * factors[1];
    for (size_t i = 0; i < run->shape.value_size; i++)
        whole->sums[i] = whole->sums[i] * factors[0] + later->sums[i] * factors[1];
}

static size_t first_seen(const trial *run, row_place place) {
    return place.index > run->job.before ? (size_t)(place.index - run->job.before) : 0;
}

static void attend_query(const trial *run, size_t sequence, size_t row, size_t head,
                         float *output) {
    row_place place = run->places[row];
    host_rows values = run->values[sequence][head / run->shape.group];
    host_rows query = {.data = run->queries.data +
                               (row * (size_t)run->job.heads + head) * (size_t)run->job.keys.stride,
                       .rows = 1};
    host_rows scores = twin_product(query, run->keys[sequence][head / run->shape.group]);
    cap_and_bias(run, scores, head, place.index);

    size_t end = min_size((size_t)place.index + (size_t)run->job.after + 1, (size_t)place.keys);
    partial whole = {0};
    for (size_t first = first_seen(run, place), count = 0; first < end; first += count) {
        count = min_size(end - first, CPU_SPAN - first % CPU_SPAN);
        float *weights = scores.data + first;
        partial later = {.peak = twin.maximum(weights, count)};
        later.total = twin.exponentiate(weights, count, later.peak, score_scale(run), weights);
        twin_weighted_sum(weights, (operand){row_at(values, first), values.stride}, count,
                          values.width, later.sums);
        merge(run, &whole, &later);
    }
    if (run->shape.sinks)
        whole.total +=
            twin.exponentiate(run->sinks.data + head, 1, whole.peak * score_scale(run), 1, NULL);
    twin.scale(whole.sums, values.width, 1 / whole.total, output);
    for (size_t i = 0; i < values.width; i++) assert_true(isfinite(output[i]));
}

static void make_cache(trial *run) {
    const attention_case *shape = &run->shape;
    char *key_pages[MOST_PAGES] = {0};
    char *value_pages[MOST_PAGES] = {0};
    row_place *place = run->places;
    for (size_t i = 0, table = 0; i < SEQUENCES; i++) {
        for (size_t head = 0; head < shape->key_heads; head++) {
            run->keys[i][head] = random_rows(shape->keys[i], shape->head_size, 3);
            run->values[i][head] = random_rows(shape->keys[i], shape->value_size, 1);
        }
        for (size_t row = 0; row < shape->rows[i]; row++)
            place[row] = (row_place){
                .index = shape->crosses ? 0 : (int)(shape->keys[i] - shape->rows[i] + row),
                .keys = (int)shape->keys[i],
                .table = (int)table};
        store_pages(run->keys[i], &run->job.keys, first_seen(run, *place), key_pages + table);
        store_pages(run->values[i], &run->job.values, first_seen(run, *place), value_pages + table);
        table += divide_up(shape->keys[i], GPU_PAGE_TOKENS);
        place += shape->rows[i];
    }
    run->job.keys.pages = uploaded((const void *)key_pages, sizeof key_pages);
    run->job.values.pages = uploaded((const void *)value_pages, sizeof value_pages);
    run->job.places = uploaded(run->places, (size_t)run->job.rows * sizeof *run->places);
}

static trial make_trial(attention_case shape) {
    size_t rows = shape.rows[0] + shape.rows[1];
    size_t heads = shape.key_heads * shape.group;
    trial run = {.shape = shape,
                 .job = {.keys = cache_shape(shape.key_heads, shape.head_size),
                         .values = cache_shape(shape.key_heads, shape.value_size),
                         .rows = (int)rows,
                         .heads = (int)heads,
                         .most_keys = (int)max_size(shape.keys[0], shape.keys[1]),
                         .before = shape.before,
                         .after = shape.after,
                         .scale = 1 / sqrtf((float)shape.head_size),
                         .softcap = shape.softcap},
                 .places = host_bytes(rows * sizeof(row_place))};
    make_cache(&run);
    size_t stride = (size_t)run.job.keys.stride;
    run.queries = random_rows(1, rows * heads * stride, 3);
    for (size_t i = 0; i < run.queries.width; i++)
        if (i % stride >= shape.head_size) run.queries.data[i] = 0;
    if (shape.sinks) run.sinks = random_rows(1, heads, 5);
    run.job.sinks = card_rows(run.sinks).data;
    if (shape.biased) {
        run.biases = random_rows(1, BUCKETS * heads, 2);
        for (size_t i = 0; i < COUNT_OF(run.buckets); i++)
            run.buckets[i] = (int)random_below(BUCKETS);
        run.job.biases = card_rows(run.biases).data;
        run.job.buckets = uploaded(run.buckets, sizeof run.buckets);
        run.job.reach = REACH;
    }
    return run;
}

/* Empty blocks bring the count up to `least_blocks`, which decides how the work is shared. */
static void check_blocks(const trial *run, size_t block_queries, size_t least_blocks,
                         host_rows expected) {
    attention_arguments job = run->job;
    size_t room = least_blocks + (size_t)job.rows * run->shape.group;
    query_block *blocks = memset(host_bytes(room * sizeof *blocks), 0, room * sizeof *blocks);
    size_t count = 0;
    for (size_t i = 0, first = 0; i < SEQUENCES; i++) {
        for (size_t end = first + run->shape.rows[i] * run->shape.group; first < end;) {
            blocks[count] = (query_block){(int)first, (int)min_size(block_queries, end - first)};
            first += (size_t)blocks[count++].count;
        }
    }
    job.block_count = (int)max_size(count, least_blocks);
    job.blocks = uploaded(blocks, (size_t)job.block_count * sizeof *blocks);
    job.output = card_room(expected);
    job.scratch = card_bytes(exact_attention_scratch_bytes(card, &job, block_queries));
    job.queries = just_written(run->queries).data;
    exact_attention(stream, &job, block_queries);
    assert_same_rows("attention", job.output, expected);
}

static void check(attention_case shape) {
    trial run = make_trial(shape);
    host_rows expected = blank_rows((size_t)run.job.rows, (size_t)run.job.heads * shape.value_size);
    for (size_t row = 0; row < expected.rows; row++)
        for (size_t head = 0; head < (size_t)run.job.heads; head++)
            attend_query(&run, row >= shape.rows[0], row, head,
                         row_at(expected, row) + head * shape.value_size);

    size_t enough = divide_up(gpu_get_info(card)->processors, shape.key_heads);
    size_t most =
        exact_attention_block_queries(shape.group, max_size(shape.rows[0], shape.rows[1]));
    check_blocks(&run, most, 0, expected);
    check_blocks(&run, 3, 4 * enough, expected);
    check_blocks(&run, min_size(most, 13), 4 * enough, expected);
    check_blocks(&run, most, 4 * enough, expected);
    if (run.job.most_keys > CPU_SPAN) check_blocks(&run, most, enough, expected);
}

TEST(one_new_token_after_a_long_past) {
    check((attention_case){.key_heads = 2,
                           .group = 4,
                           .head_size = 64,
                           .value_size = 64,
                           .keys = {2100, 1},
                           .rows = {1, 1},
                           .before = UNBOUNDED});
}

TEST(a_prompt_that_crosses_a_span) {
    check((attention_case){.key_heads = 2,
                           .group = 3,
                           .head_size = 16,
                           .value_size = 16,
                           .keys = {520, 7},
                           .rows = {12, 7},
                           .before = UNBOUNDED});
}

TEST(a_window_that_leaves_a_span_behind) {
    check((attention_case){.key_heads = 1,
                           .group = 2,
                           .head_size = 8,
                           .value_size = 8,
                           .keys = {1100, 90},
                           .rows = {19, 3},
                           .before = 577,
                           .sinks = true});
}

TEST(a_window_shorter_than_a_block) {
    check((attention_case){.key_heads = 1,
                           .group = 1,
                           .head_size = 8,
                           .value_size = 8,
                           .keys = {530, 40},
                           .rows = {35, 40},
                           .before = 2,
                           .after = 1});
}

TEST(wide_and_ragged_heads) {
    check((attention_case){.key_heads = 1,
                           .group = 5,
                           .head_size = 75,
                           .value_size = 133,
                           .keys = {515, 64},
                           .rows = {4, 1},
                           .before = UNBOUNDED,
                           .softcap = 4});
    check((attention_case){.key_heads = 1,
                           .group = 6,
                           .head_size = LARGEST_KEY,
                           .value_size = LARGEST_VALUE,
                           .keys = {70, 3},
                           .rows = {3, 1},
                           .before = UNBOUNDED});
    check((attention_case){.key_heads = 2,
                           .group = 1,
                           .head_size = 3,
                           .value_size = 1,
                           .keys = {5, 2},
                           .rows = {5, 2},
                           .before = UNBOUNDED});
}

TEST(an_encoder_with_relative_biases) {
    attention_case shape = {.key_heads = 2,
                            .group = 1,
                            .head_size = 12,
                            .value_size = 12,
                            .keys = {37, 20},
                            .rows = {37, 20},
                            .before = UNBOUNDED,
                            .after = UNBOUNDED,
                            .biased = true};
    check(shape);
    shape.softcap = 2;
    shape.sinks = true;
    check(shape);
}

TEST(cross_attention) {
    check((attention_case){.key_heads = 2,
                           .group = 1,
                           .head_size = 32,
                           .value_size = 32,
                           .keys = {513, 128},
                           .rows = {5, 1},
                           .before = UNBOUNDED,
                           .after = UNBOUNDED,
                           .crosses = true});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TWIN_TEST(one_new_token_after_a_long_past),
        TWIN_TEST(a_prompt_that_crosses_a_span),
        TWIN_TEST(a_window_that_leaves_a_span_behind),
        TWIN_TEST(a_window_shorter_than_a_block),
        TWIN_TEST(wide_and_ragged_heads),
        TWIN_TEST(an_encoder_with_relative_biases),
        TWIN_TEST(cross_attention),
    };
    return cmocka_run_group_tests(tests, open_card, close_card);
}
