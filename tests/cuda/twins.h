/* Runs kernels on a card beside their portable twins, which must give the same bits. Memory from
 * here lasts until the end of the test. */
#pragma once

#include "unit.h"

#include "backends/cuda/rows.h"
#include "base/half.h"
#include "kernels/kernels.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_ALLOCATIONS = 4096 };

static lq_error error;
static gpu *card;
static gpu_stream *stream;
static kernels twin;
static uint64_t random_state;
static void *host_memory[MOST_ALLOCATIONS], *card_memory[MOST_ALLOCATIONS];
static size_t host_count, card_count;

static inline int open_card(__attribute__((unused)) void **state) {
    twin = kernels_for(ISA_PORTABLE);
    assert_ok(gpu_open(0, &card, &error));
    assert_ok(gpu_stream_open(card, true, &stream, &error));
    return 0;
}

static inline int close_card(__attribute__((unused)) void **state) {
    gpu_stream_close(stream);
    gpu_close(card);
    return 0;
}

static inline int free_memory(__attribute__((unused)) void **state) {
    lq_status status = gpu_wait(stream, &error);
    while (host_count) free(host_memory[--host_count]);
    while (card_count) gpu_free(card, card_memory[--card_count]);
    random_state = 0;
    return status != LQ_OK;
}

#define TWIN_TEST(name) cmocka_unit_test_teardown(name, free_memory)

/* ---- Memory, which starts as NaN ---- */

static inline void *host_bytes(size_t bytes) {
    void *memory = malloc(max_size(bytes, 1));
    assert_true(memory && host_count < MOST_ALLOCATIONS);
    return host_memory[host_count++] = memset(memory, 0xFF, bytes);
}

static inline void *card_bytes(size_t bytes) {
    if (!bytes) return NULL;
    void *memory = gpu_allocate(card, bytes);
    assert_true(memory && card_count < MOST_ALLOCATIONS);
    gpu_fill(stream, memory, 0xFF, bytes);
    return card_memory[card_count++] = memory;
}

static inline void *uploaded(const void *from, size_t bytes) {
    if (!from) return NULL;
    void *memory = card_bytes(bytes);
    gpu_upload(stream, memory, from, bytes);
    return memory;
}

static inline void *downloaded(const void *from, size_t bytes) {
    void *pinned = gpu_allocate_pinned(card, bytes);
    assert_non_null(pinned);
    gpu_download(stream, pinned, from, bytes);
    lq_status status = gpu_wait(stream, &error);
    void *copy = memcpy(host_bytes(bytes), pinned, bytes);
    gpu_free_pinned(card, pinned);
    assert_ok(status);
    return copy;
}

/* ---- Numbers ---- */

static inline size_t random_below(size_t limit) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(random_state >> 33) % limit;
}

static inline float random_float(float size) {
    return size * ((float)random_below(1 << 24) - (float)random_below(1 << 24)) * 0x1p-24F;
}

/* ---- Rows ---- */

typedef struct host_rows {
    float *data;
    size_t rows, width, stride;
} host_rows;

static inline float *row_at(host_rows all, size_t row) {
    return all.data + row * all.stride;
}

static inline operand operand_of(host_rows all) {
    return (operand){all.data, all.stride};
}

static inline size_t bytes_of(host_rows all) {
    return all.rows * all.stride * sizeof(float);
}

static inline host_rows blank_rows(size_t rows, size_t width) {
    host_rows made = {.rows = rows, .width = width, .stride = round_up(width, ROW_ALIGNMENT)};
    made.data = host_bytes(bytes_of(made));
    return made;
}

static inline host_rows random_rows(size_t rows, size_t width, float size) {
    host_rows made = blank_rows(rows, width);
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < width; i++) row_at(made, row)[i] = random_float(size);
    return made;
}

static inline float_rows card_rows(host_rows all) {
    return (float_rows){uploaded(all.data, bytes_of(all)), (int)all.stride};
}

static inline float_rows card_room(host_rows like) {
    return (float_rows){card_bytes(bytes_of(like)), (int)like.stride};
}

/* Has a kernel write the rows, so that one which follows at once and does not wait reads NaN. */
static inline float_rows just_written(host_rows all) {
    elementwise_arguments copy = {.input = card_rows(all),
                                  .output = card_room(all),
                                  .rows = (int)all.rows,
                                  .width = (int)all.width};
    launch_elementwise(stream, &copy);
    return copy.output;
}

static inline bool same_bits(float a, float b) {
    return float_bits(a) == float_bits(b) || (isnan(a) && isnan(b));
}

static inline void assert_same_rows(const char *name, float_rows on_card, host_rows expected) {
    host_rows got = expected;
    got.data = downloaded(on_card.data, bytes_of(got));
    for (size_t row = 0; row < got.rows; row++) {
        for (size_t i = 0; i < got.width; i++) {
            if (!same_bits(row_at(got, row)[i], row_at(expected, row)[i]))
                fail_msg("%s, %zu by %zu: row %zu, column %zu is %a, not %a", name, got.rows,
                         got.width, row, i, row_at(got, row)[i], row_at(expected, row)[i]);
        }
    }
}

/* The error of each row, as a share of the expected row's norm. */
static inline void assert_near_rows(host_rows got, host_rows expected, double tolerance) {
    for (size_t row = 0; row < got.rows; row++) {
        double squares = 0, misses = 0;
        for (size_t i = 0; i < got.width; i++) {
            double wanted = row_at(expected, row)[i];
            squares += wanted * wanted;
            misses += (row_at(got, row)[i] - wanted) * (row_at(got, row)[i] - wanted);
        }
        if (!(sqrt(misses) <= tolerance * sqrt(squares)))
            fail_msg("row %zu of %zu is off by %g, more than %g", row, got.rows,
                     sqrt(misses / squares), tolerance);
    }
}

/* ---- Matrices ---- */

/* Rounds the weights to the format, and uploads them with rows and columns swapped. */
static inline weight_view card_matrix(host_rows weights, float_format format) {
    size_t size = format == FORMAT_F32 ? sizeof(float) : sizeof(uint16_t);
    char *stored = host_bytes(weights.rows * weights.width * size);
    for (size_t row = 0; row < weights.rows; row++) {
        for (size_t k = 0; k < weights.width; k++) {
            float *weight = row_at(weights, row) + k;
            uint16_t half = format == FORMAT_F16 ? narrow_f16(*weight) : float_bits(*weight) >> 16;
            if (format == FORMAT_F16) *weight = widen_f16(half);
            if (format == FORMAT_BF16) *weight = widen_bf16(half);
            memcpy(stored + (k * weights.rows + row) * size,
                   format == FORMAT_F32 ? (void *)weight : &half, size);
        }
    }
    return (weight_view){.data = uploaded(stored, weights.rows * weights.width * size),
                         .format = format,
                         .rows = (int)weights.rows,
                         .columns = (int)weights.width,
                         .run = 5,
                         .row_stride = 1,
                         .column_stride = weights.rows,
                         .run_stride = 5};
}

/* input · weightsᵀ */
static inline host_rows twin_product(host_rows input, host_rows weights) {
    host_rows output = blank_rows(input.rows, weights.rows);
    float *panel = calloc(weights.width * PANEL, sizeof *panel);
    assert_non_null(panel);
    for (size_t first = 0; first < weights.rows; first += PANEL) {
        size_t columns = min_size(PANEL, weights.rows - first);
        for (size_t column = 0; column < columns; column++)
            for (size_t k = 0; k < weights.width; k++)
                panel[k * PANEL + column] = row_at(weights, first + column)[k];
        twin.formats[PANEL_F32].multiply(&(product){.input = input.data,
                                                    .input_stride = input.stride * sizeof(float),
                                                    .rows = input.rows,
                                                    .panel = panel,
                                                    .depth = weights.width,
                                                    .columns = columns,
                                                    .output = output.data + first,
                                                    .output_stride = output.stride});
    }
    free(panel);
    return output;
}

/* In place. `work` comes with all but its shape, input and output. */
static inline void twin_combine(host_rows all, combination work) {
    work.rows = all.rows;
    work.columns = all.width;
    work.input = operand_of(all);
    work.output = all.data;
    work.output_stride = all.stride;
    twin.combine(&work);
}

/* weights · the first `count` of these rows */
static inline void twin_weighted_sum(const float *weights, operand values, size_t count,
                                     size_t width, float *sums) {
    for (size_t first = 0; first < width; first += PANEL)
        twin.formats[PANEL_F32].multiply(&(product){.input = weights,
                                                    .rows = 1,
                                                    .panel = values.data + first,
                                                    .panel_stride = values.stride * sizeof(float),
                                                    .depth = count,
                                                    .columns = min_size(PANEL, width - first),
                                                    .output = sums + first});
}

/* ---- Caches ---- */

/* Puts each head's rows in pages, whose table starts at `table`. Tokens before `first` stay NaN,
 * and pages of nothing else are NULL. */
static inline void store_pages(const host_rows *heads, const cached_heads *cache, size_t first,
                               char **table) {
    size_t stride = (size_t)cache->stride;
    size_t bytes = cache->offset + (size_t)cache->heads * GPU_PAGE_TOKENS * stride * sizeof(float);
    for (size_t start = 0; start < heads->rows; start += GPU_PAGE_TOKENS, table++) {
        size_t end = min_size(start + GPU_PAGE_TOKENS, heads->rows);
        *table = NULL;
        if (end <= first) continue;
        char *page = host_bytes(bytes);
        for (size_t head = 0; head < (size_t)cache->heads; head++) {
            for (size_t token = max_size(start, first); token < end; token++) {
                float *to = (float *)(page + cache->offset) +
                            (head * GPU_PAGE_TOKENS + token - start) * stride;
                memset(to, 0, stride * sizeof *to);
                memcpy(to, row_at(heads[head], token), heads->width * sizeof *to);
            }
        }
        *table = uploaded(page, bytes);
    }
}

static inline cached_heads cache_shape(size_t heads, size_t head_size) {
    return (cached_heads){.offset = 256,
                          .heads = (int)heads,
                          .head_size = (int)head_size,
                          .stride = (int)round_up(head_size, HEAD_ALIGNMENT)};
}
