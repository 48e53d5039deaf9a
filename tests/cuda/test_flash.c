/* Attention on tensor cores is near attention in doubles, and has the same bits however its queries
 * are cut into blocks and whether or not its spans are shared out. */
#include "twins.h"

#include "backends/cuda/flash.h"
#include "backends/cuda/fused_rows.h"

enum { MOST_KEYS = 1024, MOST_PAGES = MOST_KEYS / GPU_PAGE_TOKENS };

/* One sequence, whose last keys are its rows'. */
typedef struct flash_case {
    size_t key_heads, group, head_size, value_size, keys, rows;
    int before, after;
    float softcap;
} flash_case;

typedef struct trial {
    flash_case shape;
    host_rows queries, keys, values;
    attention_arguments job;
    heads_arguments store_queries;
} trial;

static void attend_query(const trial *run, size_t row, size_t head, float *output) {
    flash_case shape = run->shape;
    int own = (int)(shape.keys - shape.rows + row);
    const float *query = row_at(run->queries, row) + head * shape.head_size;
    double total = 0;
    double sums[LARGEST_VALUE] = {0};
    for (int key = 0; key < (int)shape.keys; key++) {
        if (key < own - shape.before || key > own + shape.after) continue;
        const float *channels =
            row_at(run->keys, (size_t)key) + head / shape.group * shape.head_size;
        double score = 0;
        for (size_t i = 0; i < shape.head_size; i++) score += (double)query[i] * channels[i];
        score *= run->job.scale;
        double weight =
            exp(shape.softcap > 0 ? shape.softcap * tanh(score / shape.softcap) : score);
        total += weight;
        channels = row_at(run->values, (size_t)key) + head / shape.group * shape.value_size;
        for (size_t i = 0; i < shape.value_size; i++) sums[i] += weight * channels[i];
    }
    for (size_t i = 0; i < shape.value_size; i++) output[i] = (float)(sums[i] / total);
}

static head_tensor tensor_of(host_rows rows, cached_heads cache) {
    float_rows given = just_written(rows);
    return (head_tensor){.from = {.data = given.data, .stride = given.stride, .slices = 1},
                         .heads = (int)rows.width / cache.head_size,
                         .head_size = cache.head_size,
                         .format = FORMAT_F16,
                         .stride = cache.stride,
                         .offset = cache.offset};
}

static trial make_trial(flash_case shape) {
    size_t heads = shape.key_heads * shape.group;
    trial run = {.shape = shape,
                 .queries = random_rows(shape.rows, heads * shape.head_size, 3),
                 .keys = random_rows(shape.keys, shape.key_heads * shape.head_size, 3),
                 .values = random_rows(shape.keys, shape.key_heads * shape.value_size, 1),
                 .job = {.keys = cache_shape(shape.key_heads, shape.head_size),
                         .values = cache_shape(shape.key_heads, shape.value_size),
                         .rows = (int)shape.rows,
                         .heads = (int)heads,
                         .most_keys = (int)shape.keys,
                         .before = shape.before,
                         .after = shape.after,
                         .scale = 1 / sqrtf((float)shape.head_size),
                         .softcap = shape.softcap}};
    attention_arguments *job = &run.job;
    size_t head_tokens = shape.key_heads * GPU_PAGE_TOKENS * sizeof(uint16_t);
    job->values.offset += head_tokens * (size_t)job->keys.stride;
    char *pages[MOST_PAGES];
    for (size_t i = 0; i < MOST_PAGES; i++)
        pages[i] = card_bytes(job->values.offset + head_tokens * (size_t)job->values.stride);
    job->keys.pages = job->values.pages = uploaded((const void *)pages, sizeof pages);
    row_place places[MOST_KEYS];
    for (size_t i = 0; i < shape.keys; i++)
        places[i] = (row_place){.index = (int)i, .keys = (int)shape.keys};
    const row_place *all = uploaded(places, shape.keys * sizeof *places);
    job->places = all + shape.keys - shape.rows;

    heads_arguments store = {
        .tensors = {tensor_of(run.keys, job->keys)}, .count = 2, .rows = (int)shape.keys};
    store.tensors[1] = tensor_of(run.values, job->values);
    for (size_t i = 0; i < 2; i++) {
        store.tensors[i].pages = job->keys.pages;
        store.tensors[i].places = all;
    }
    store.overflows = uploaded(places, shape.keys * sizeof(int)); // any room will do
    launch_heads(stream, &store);
    run.store_queries = (heads_arguments){
        .tensors = {tensor_of(run.queries, job->keys)}, .count = 1, .rows = job->rows};
    run.store_queries.overflows = store.overflows;
    run.store_queries.tensors[0].row_stride = job->heads * job->keys.stride;
    return run;
}

/* Spans are shared out only if `most_keys` shows several, and the kernels trust it no further. */
static host_rows attend(trial run, size_t block_queries, bool shares_spans) {
    attention_arguments job = run.job;
    size_t count = run.shape.rows * run.shape.group;
    query_block *blocks = host_bytes(count * sizeof *blocks);
    for (size_t first = 0; first < count; first += block_queries)
        blocks[job.block_count++] = (query_block){
            .first = (int)first, .count = (int)min_size(block_queries, count - first)};
    job.blocks = uploaded(blocks, count * sizeof *blocks);
    if (!shares_spans) job.most_keys = 1;
    size_t scratch_bytes = flash_scratch_bytes(card, &job, block_queries);
    assert_int_equal(scratch_bytes > 0, shares_spans);
    job.scratch = card_bytes(scratch_bytes);
    host_rows got = blank_rows(run.shape.rows, (size_t)job.heads * run.shape.value_size);
    job.output = card_room(got);
    head_tensor *queries = run.store_queries.tensors;
    job.queries = queries->rows =
        card_bytes(got.rows * (size_t)queries->row_stride * sizeof(uint16_t));
    launch_heads(stream, &run.store_queries);
    launch_flash(stream, &job, block_queries, NULL);
    got.data = downloaded(job.output.data, bytes_of(got));
    return got;
}

static void check(flash_case shape) {
    trial run = make_trial(shape);
    host_rows expected = blank_rows(shape.rows, (size_t)run.job.heads * shape.value_size);
    for (size_t row = 0; row < shape.rows; row++)
        for (size_t head = 0; head < (size_t)run.job.heads; head++)
            attend_query(&run, row, head, row_at(expected, row) + head * shape.value_size);
    size_t few = flash_block_queries(1, 1);
    size_t many = flash_block_queries(1, MOST_KEYS);
    host_rows first = attend(run, few, false);
    assert_near_rows(first, expected, 3e-3);
    assert_same_rows("shared spans", card_rows(attend(run, few, true)), first);
    assert_same_rows("large blocks", card_rows(attend(run, many, false)), first);
    assert_same_rows("both", card_rows(attend(run, many, true)), first);
}

TEST(a_prompt_that_crosses_a_span) {
    check((flash_case){.key_heads = 2,
                       .group = 3,
                       .head_size = 64,
                       .value_size = 64,
                       .keys = 530,
                       .rows = 25,
                       .before = UNBOUNDED});
}

TEST(a_window_on_both_sides) {
    check((flash_case){.key_heads = 1,
                       .group = 1,
                       .head_size = 100,
                       .value_size = 35,
                       .keys = 800,
                       .rows = 70,
                       .before = 230,
                       .after = 3});
}

TEST(wide_heads_with_a_cap) {
    check((flash_case){.key_heads = 1,
                       .group = 5,
                       .head_size = FLASH_NARROW_HEAD,
                       .value_size = 133,
                       .keys = 260,
                       .rows = 5,
                       .before = UNBOUNDED,
                       .softcap = 2});
}

TEST(the_widest_heads_in_several_shares) {
    check((flash_case){.key_heads = 1,
                       .group = 13,
                       .head_size = LARGEST_KEY,
                       .value_size = LARGEST_VALUE,
                       .keys = 258,
                       .rows = 4,
                       .before = 70});
}

TEST(ragged_wide_heads_with_a_cap) {
    check((flash_case){.key_heads = 2,
                       .group = 1,
                       .head_size = 261,
                       .value_size = 133,
                       .keys = 260,
                       .rows = 5,
                       .before = UNBOUNDED,
                       .softcap = 2});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TWIN_TEST(a_prompt_that_crosses_a_span), TWIN_TEST(a_window_on_both_sides),
        TWIN_TEST(wide_heads_with_a_cap),        TWIN_TEST(the_widest_heads_in_several_shares),
        TWIN_TEST(ragged_wide_heads_with_a_cap),
    };
    return cmocka_run_group_tests(tests, open_card, close_card);
}
