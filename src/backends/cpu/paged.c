#include "backends/cpu/paged.h"

static size_t tokens_in_page(const score_block *block, size_t index) {
    return min_size(PANEL, block->end - index * PANEL);
}

/* How many values of k a line holds. */
static size_t line_depth(const paged *held) {
    return held->state->format == PANEL_SHORTS ? 2 : 1;
}

static void prefetch_scales(const paged *held, const char *page, size_t tokens) {
    const char *lists = page + cached_scales_offset(held->state);
    for (size_t at = 0; at < cached_scales_bytes(held->state); at += PANEL * sizeof(float))
        prefetch_bytes(lists + at, tokens * sizeof(float));
}

void prefetch_page(const paged *held, size_t index, size_t tokens) {
    const char *page = page_at(held, index);
    size_t bytes = held->state->transposed ? tokens * sizeof(uint32_t) : held->line_bytes;
    for (size_t line = 0; line < cached_lines(held->state, tokens); line++)
        prefetch_bytes(page + line * held->line_bytes, bytes);
    prefetch_scales(held, page, tokens);
}

void score_keys(const kernels *set, const score_block *block, operand queries, const paged *keys,
                const paged *values) {
    const cached *state = keys->state;
    product work = {.input = queries.data,
                    .input_stride = queries.stride * sizeof(float),
                    .rows = block->rows,
                    .depth = cached_lines(state, PANEL) * line_depth(keys),
                    .output = block->weights,
                    .output_stride = block->stride,
                    .next = page_at(keys, block->first_page)};
    for (size_t i = block->first_page; i * PANEL < block->end; i++, work.output += PANEL) {
        bool last = (i + 1) * PANEL >= block->end;
        work.panel = work.next;
        work.columns = tokens_in_page(block, i);
        work.next = last ? page_at(values, block->first_page) : page_at(keys, i + 1);
        work.next_bytes =
            last ? cached_lines(values->state, tokens_in_page(block, block->first_page)) *
                       cached_line_bytes(values->state)
                 : cached_head_bytes(state);
        if (state->format == PANEL_SHORTS) {
            work.scales = (const float *)((const char *)work.panel + cached_scales_offset(state));
            prefetch_bytes(work.scales, work.columns * sizeof(float));
            prefetch_scales(values, page_at(values, i), work.columns);
        }
        set->formats[state->format].multiply(&work);
    }
}

void sum_values(const kernels *set, const score_block *block, const paged *values, float *sums,
                size_t stride) {
    const cached *state = values->state;
    size_t panels = divide_up(state->head_size, PANEL);
    product work = {.input_stride = block->stride * sizeof(float),
                    .rows = block->rows,
                    .panel_stride = values->line_bytes / line_depth(values),
                    .output_stride = stride};
    const float *weights = block->weights;
    const char *page = page_at(values, block->first_page);
    for (size_t i = block->first_page; page; i++, weights += cached_lines(state, PANEL)) {
        const char *next = (i + 1) * PANEL < block->end ? page_at(values, i + 1) : NULL;
        work.input = weights;
        work.depth = cached_lines(state, tokens_in_page(block, i)) * line_depth(values);
        work.resume = i > block->first_page;
        if (next)
            work.next_bytes = cached_lines(state, tokens_in_page(block, i + 1)) *
                              cached_line_bytes(state) / panels;
        for (size_t panel = 0; panel < panels; panel++) {
            work.panel = page + panel * PANEL * sizeof(uint32_t);
            work.columns = min_size(PANEL, state->head_size - panel * PANEL);
            work.output = sums + panel * PANEL;
            work.next = next ? next + panel * work.next_bytes : NULL;
            set->formats[state->format].multiply(&work);
        }
        page = next;
    }
}
