#include "backends/cpu/cache.h"

typedef struct sizing {
    const graph *network;
    const cached *states;
} sizing;

static size_t bytes_in_page(const void *context, state_id id) {
    const sizing *sizes = context;
    const graph_state *state = &sizes->network->states.items[id];
    if (state->kind == STATE_RECURRENT) return round_up(state->width * sizeof(float), CACHE_LINE);
    return sizes->states[id].heads * cached_head_bytes(&sizes->states[id]);
}

lq_status cache_layout_make(const graph *network, panel_format format, cache_layout *layout,
                            lq_error *error) {
    layout->format = format;
    layout->state_count = network->states.count;
    layout->states = calloc(layout->state_count, sizeof *layout->states);
    if (!layout->states) return fail_memory(error);
    for (state_id id = 1; id < layout->state_count; id++) {
        const graph_state *state = &network->states.items[id];
        if (state->kind == STATE_RECURRENT) continue;
        layout->states[id] =
            (cached){.heads = state->width / state->head_size,
                     .head_size = state->head_size,
                     .transposed = state->content == CONTENT_KEYS,
                     .format = state->content == CONTENT_FLOATS ? PANEL_F32 : format};
    }
    sizing sizes = {.network = network, .states = layout->states};
    TRY(page_layout_make(network, bytes_in_page, &sizes, &layout->pages, error));
    for (state_id id = 1; id < layout->state_count; id++)
        layout->states[id].place = layout->pages.places[id];
    return LQ_OK;
}

void cache_layout_free(cache_layout *layout) {
    page_layout_free(&layout->pages);
    free(layout->states);
}

void cache_store(const kernels *set, const cached *state, char *head, size_t token,
                 const float *row) {
    size_t size = state->head_size;
    token %= PANEL;
    float *scales = (float *)(head + cached_scales_offset(state)) + token;
    if (state->format == PANEL_F32 && state->transposed) {
        for (size_t i = 0; i < size; i++) ((float *)head)[i * PANEL + token] = row[i];
    } else if (state->format == PANEL_F32) {
        memcpy(head + token * cached_line_bytes(state), row, size * sizeof *row);
    } else if (state->transposed) {
        *scales = set->round_key(row, size, (uint32_t *)head + token, PANEL);
    } else {
        size_t half = token / LANES % 2, line = token / LANES / 2 * LANES + token % LANES;
        set->round_value(row, size, (uint16_t *)(head + line * cached_line_bytes(state)) + half,
                         scales);
    }
}

static void copy_lines(const char *from, char *to, size_t bytes) {
    for (size_t at = 0; at < bytes; at += CACHE_LINE) memcpy(to + at, from + at, CACHE_LINE);
}

void cache_copy(const cached *state, char *from, char *to, size_t tokens) {
    size_t lines = cached_lines(state, tokens), stride = cached_line_bytes(state);
    size_t bytes = state->transposed ? tokens * sizeof(uint32_t) : stride;
    size_t scales = cached_scales_offset(state), distance = cached_head_bytes(state);
    from = cached_head(state, from, 0);
    to = cached_head(state, to, 0);
    for (size_t head = 0; head < state->heads; head++, from += distance, to += distance) {
        for (size_t line = 0; line < lines; line++)
            copy_lines(from + line * stride, to + line * stride, bytes);
        for (size_t at = scales; at < distance; at += PANEL * sizeof(float))
            copy_lines(from + at, to + at, tokens * sizeof(float));
    }
}
