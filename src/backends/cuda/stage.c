/* Lays a batch out for the card. All that differs between two steps of equal sizes goes in one
 * upload, at places that depend on those sizes alone. Page tables and masks come last for that
 * reason. */
#include "backends/cuda/exact_attention.h"
#include "backends/cuda/flash.h"
#include "backends/cuda/session.h"

#include <string.h>

enum { ALIGNMENT = 256, KEY_CLASS = FLASH_SPAN };

typedef struct stager {
    cuda_session *session;
    const batch *work;
    cuda_pass *run;
    const program *code;
    size_t set_count;
    const segment **by_length; /* longest first, for LSTMs */
    size_t table_entries, mask_count, scratch_page_count;
    char *scratch_pages;
    uint32_t *masks;
} stager;

/* ---- Sizes ---- */

static const page_group *group_of(const stager *self, page_set set) {
    return &self->session->model->layout.pages.groups.items[set - 1];
}

static bool uses_set(const stager *self, page_set set) {
    if (set == SCRATCH_PAGES) return self->code->scratch_page_bytes != 0;
    head_kind head = self->work->head;
    return group_of(self, set)->kind == STATE_PAGED &&
           (head == HEAD_LOGITS ||
            (head == HEAD_CROSS_CACHE && group_of(self, set)->side == SIDE_SOURCE));
}

/* A segment among the keys of one set. */
typedef struct key_span {
    size_t past;   /* the place of its first row */
    bool advances; /* false in cross-attention, where no row has a place */
    size_t keys;
    size_t first_page; /* that it can see */
    size_t page_count;
} key_span;

static key_span span_of_keys(const stager *self, page_set set, const segment *part) {
    key_span found = {.advances = true, .keys = part->count};
    if (set != SCRATCH_PAGES) {
        const page_group *group = group_of(self, set);
        size_t held = part->state->length[group->side];
        found = group->side == head_side(self->work->head)
                    ? (key_span){.past = held, .advances = true, .keys = held + part->count}
                    : (key_span){.keys = held};
        if (group->window && found.past >= group->window)
            found.first_page = (found.past + 1 - group->window) / PAGE_TOKENS;
    }
    found.page_count = divide_up(found.keys, PAGE_TOKENS) - found.first_page;
    return found;
}

static void size_tables(stager *self) {
    size_t most_keys = 1;
    for (page_set set = 0; set < self->set_count; set++) {
        for (size_t i = 0; uses_set(self, set) && i < self->work->segment_count; i++) {
            key_span seen = span_of_keys(self, set, &self->work->segments[i]);
            most_keys = max_size(most_keys, seen.keys);
            self->table_entries += seen.page_count;
            if (set == SCRATCH_PAGES) self->scratch_page_count += seen.page_count;
        }
    }
    self->run->most_keys = KEY_CLASS * size_class(divide_up(most_keys, KEY_CLASS));
}

static void size_blocks(stager *self) {
    const batch *work = self->work;
    size_t longest = 0;
    for (size_t i = 0; i < work->segment_count; i++)
        longest = max_size(longest, work->segments[i].count);
    for (size_t k = 0; k < self->code->sharings.count; k++) {
        size_t sharing = self->code->sharings.items[k];
        query_blocks *blocks = &self->run->blocks[k];
        blocks->queries = self->session->model->exact
                              ? exact_attention_block_queries(sharing, longest)
                              : flash_block_queries(sharing, longest);
        for (size_t i = 0; i < work->segment_count; i++)
            blocks->count += divide_up(work->segments[i].count * sharing, blocks->queries);
    }
}

static void size_runs(stager *self) {
    token_runs *runs = &self->run->runs;
    for (size_t i = 0; self->code->scanned && i < self->work->segment_count; i++) {
        runs->segments++;
        runs->count += (int)divide_up(self->work->segments[i].count, RUN_TOKENS);
    }
}

static int longest_first(const void *a, const void *b) {
    const segment *left = *(const segment *const *)a;
    const segment *right = *(const segment *const *)b;
    if (left->count != right->count) return left->count > right->count ? -1 : 1;
    return left->first < right->first ? -1 : 1;
}

static bool sort_segments(stager *self) {
    size_t count = self->work->segment_count;
    self->by_length = arena_new(&self->session->memory, const segment *, count);
    self->run->segments = arena_new(&self->session->memory, lstm_segment, count);
    if (!self->by_length || !self->run->segments) return false;
    self->run->segment_count = count;
    for (size_t i = 0; i < count; i++) self->by_length[i] = &self->work->segments[i];
    qsort(self->by_length, count, sizeof(const segment *), longest_first);
    for (size_t i = 0; i < count; i++)
        self->run->segments[i] = (lstm_segment){.first = (int)self->by_length[i]->first,
                                                .count = (int)self->by_length[i]->count};
    return true;
}

/* A row that wants more than the card lists is downloaded whole, and needs only its total. */
static logit_request reducible(logit_request asked) {
    if (asked.all || asked.top > LOGITS_MOST_TOP) return (logit_request){.target = NO_TARGET};
    return asked;
}

static void size_reduction(stager *self) {
    const batch *work = self->work;
    if (!work->requests) return;
    size_t top = 0;
    for (size_t i = 0; i < work->output_count; i++) {
        top = max_size(top, reducible(work->requests[i]).top);
        self->mask_count += reducible(work->requests[i]).allowed != NULL;
    }
    self->run->reduction = (logits_arguments){.rows = (int)work->output_count,
                                              .vocabulary = (int)self->code->result_width,
                                              .exact = self->session->model->exact,
                                              .capacity = (int)size_class(2 * top + 16)};
}

static size_t mask_words(const stager *self) {
    return divide_up(self->code->result_width, 32);
}

/* ---- Places ---- */

/* A bump allocator. Without memory, it only adds up sizes. */
typedef struct bump {
    char *memory;
    size_t used;
} bump;

static void *take(bump *from, size_t count, size_t size) {
    char *part = from->memory ? from->memory + from->used : NULL;
    from->used += round_up(count * size, ALIGNMENT);
    return part;
}

static void place_upload(stager *self, bump *from) {
    cuda_pass *run = self->run;
    const program *code = self->code;
    logits_arguments *reduction = &run->reduction;
    reduction->summaries =
        take(from, logits_summaries_bytes((size_t)reduction->rows, (size_t)reduction->capacity), 1);
    run->overflows = take(from, run->tokens, sizeof(int));
    for (size_t i = 0; i < TOKEN_INPUTS; i++)
        run->inputs[i] = take(from, run->tokens, sizeof(int32_t));
    run->chosen = take(from, run->outputs, sizeof(int));
    for (size_t i = 0; i < code->rotaries.count; i++) {
        size_t width = run->model->network->rotaries.items[code->rotaries.items[i]].width;
        run->angles[code->rotaries.items[i]] = (float_rows){
            .data = take(from, run->tokens * width, sizeof(float)), .stride = (int)width};
    }
    for (page_set set = 0; set < self->set_count; set++)
        if (uses_set(self, set)) run->places[set] = take(from, run->tokens, sizeof(row_place));
    for (size_t i = 0; i < code->sharings.count; i++)
        run->blocks[i].items = take(from, run->blocks[i].count, sizeof(query_block));
    for (size_t i = 0; i < code->recurrences.count; i++)
        run->recurrents[i] = take(from, run->segment_count, sizeof(lstm_segment));
    run->runs.items = take(from, (size_t)run->runs.count, sizeof(token_run));
    run->reduction.requests = take(from, (size_t)run->reduction.rows, sizeof(logits_request));
    run->pages = take(from, self->table_entries, sizeof(char *));
    self->masks = take(from, self->mask_count * mask_words(self), sizeof(uint32_t));
}

static void place_working(stager *self, size_t scratch_bytes, bump *from) {
    cuda_pass *run = self->run;
    const buffer_plan *buffers = &self->code->buffers;
    for (size_t i = 0; i < buffers->slots.count; i++) {
        const buffer_slot *slot = &buffers->slots.items[i];
        size_t rows = round_up(slot->every_token ? run->tokens : run->outputs, OCTET);
        run->slots[i] = take(from, rows, slot->stride);
    }
    if (self->code->aligns)
        run->alignments =
            (float_rows){.data = take(from, run->tokens * run->most_keys, sizeof(float)),
                         .stride = (int)run->most_keys};
    run->scratch = run->reduction.scratch = take(from, scratch_bytes, 1);
    self->scratch_pages = take(from, self->scratch_page_count, self->code->scratch_page_bytes);
}

/* ---- Contents ---- */

/* Where the host writes what the card will find at this address. */
static void *staged(const stager *self, const void *on_card) {
    return self->session->staged.data + ((const char *)on_card - self->session->upload.data);
}

static bool fill_tokens(const stager *self) {
    const batch *work = self->work;
    const cuda_pass *run = self->run;
    memset(staged(self, run->overflows), 0, work->tokens * sizeof(int));
    for (size_t i = 0; i < TOKEN_INPUTS; i++)
        memcpy(staged(self, run->inputs[i]), work->inputs[i], work->tokens * sizeof(int32_t));
    int *chosen = staged(self, run->chosen);
    for (size_t i = 0; i < work->output_count; i++) chosen[i] = (int)work->outputs[i];
    for (size_t i = 0; i < self->code->rotaries.count; i++) {
        rotary_id id = self->code->rotaries.items[i];
        const rotary *rope = &run->model->network->rotaries.items[id];
        float *rows = staged(self, run->angles[id].data);
        for (size_t row = 0; row < work->tokens; row++) {
            const float *angles = angles_find(&self->session->angles[id], rope,
                                              (size_t)work->inputs[INPUT_POSITIONS][row],
                                              (size_t)work->live_lengths[row]);
            if (!angles) return false;
            memcpy(rows + row * rope->width, angles, rope->width * sizeof *rows);
        }
    }
    return true;
}

static char *page_address(const stager *self, page_set set, const sequence *state, size_t page) {
    return slabs_address(&self->session->slabs, set - 1, state->tables[set - 1].pages.items[page]);
}

/* Scratch pages come first, so that each one's number is its place in the table. */
static void fill_tables(const stager *self) {
    char **table = staged(self, self->run->pages);
    size_t used = 0;
    for (page_set set = 0; set < self->set_count; set++) {
        for (size_t i = 0; uses_set(self, set) && i < self->work->segment_count; i++) {
            const segment *part = &self->work->segments[i];
            key_span seen = span_of_keys(self, set, part);
            row_place *places = staged(self, self->run->places[set] + part->first);
            for (size_t k = 0; k < part->count; k++)
                places[k] = (row_place){.index = seen.advances ? (int)(seen.past + k) : 0,
                                        .keys = (int)seen.keys,
                                        .table = (int)used - (int)seen.first_page};
            for (size_t k = 0; k < seen.page_count; k++, used++)
                table[used] = set == SCRATCH_PAGES
                                  ? self->scratch_pages + used * self->code->scratch_page_bytes
                                  : page_address(self, set, part->state, seen.first_page + k);
        }
    }
}

/* From the last to the first: a prompt comes last in its batch, and its last queries take longest.
 */
static void fill_blocks(const stager *self, size_t sharing, const query_blocks *blocks) {
    query_block *next = staged(self, blocks->items + blocks->count);
    for (size_t i = 0; i < self->work->segment_count; i++) {
        const segment *part = &self->work->segments[i];
        size_t end = (part->first + part->count) * sharing;
        for (size_t first = part->first * sharing; first < end; first += blocks->queries)
            *--next = (query_block){.first = (int)first,
                                    .count = (int)min_size(blocks->queries, end - first)};
    }
}

static void fill_recurrence(const stager *self, state_id id, lstm_segment *segments) {
    const cached_state *kept = &self->run->model->layout.states[id];
    for (size_t i = 0; i < self->run->segment_count; i++) {
        segments[i] = self->run->segments[i];
        segments[i].fresh = !id;
        if (id)
            segments[i].state =
                (float *)(page_address(self, kept->pages, self->by_length[i]->state, 0) +
                          kept->heads.offset);
    }
}

/* The last segment comes first, as in fill_blocks. */
static void fill_runs(const stager *self) {
    token_run *first = staged(self, self->run->runs.items);
    token_run *later = first + self->run->runs.segments;
    for (int i = self->run->runs.segments; i--;) {
        const segment *part = &self->work->segments[i];
        token_run next = {.page = page_address(self, self->code->scanned, part->state, 0),
                          .first = (int)part->first,
                          .count = (int)part->count};
        *first++ = next;
        while ((next.skipped += RUN_TOKENS) < next.count) *later++ = next;
    }
}

static void fill_requests(const stager *self) {
    logits_request *requests = staged(self, self->run->reduction.requests);
    const uint32_t *mask = self->masks;
    for (int i = 0; i < self->run->reduction.rows; i++) {
        logit_request asked = reducible(self->work->requests[i]);
        requests[i] = (logits_request){.top = (int)asked.top, .target = asked.target};
        if (!asked.allowed) continue;
        memcpy(staged(self, mask), asked.allowed, mask_words(self) * sizeof *mask);
        requests[i].allowed = mask;
        mask += mask_words(self);
    }
}

static bool fill(const stager *self) {
    const program *code = self->code;
    fill_tables(self);
    for (size_t i = 0; i < code->sharings.count; i++)
        fill_blocks(self, code->sharings.items[i], &self->run->blocks[i]);
    for (size_t i = 0; i < code->recurrences.count; i++)
        fill_recurrence(self, code->recurrences.items[i], staged(self, self->run->recurrents[i]));
    fill_runs(self);
    fill_requests(self);
    return fill_tokens(self);
}

static bool start_pass(stager *self) {
    cuda_session *owner = self->session;
    const program *code = self->code;
    arena *memory = &owner->memory;
    arena_clear(memory);
    cuda_pass *run = self->run;
    *run =
        (cuda_pass){.model = owner->model,
                    .code = code,
                    .stream = owner->stream,
                    .tokens = self->work->tokens,
                    .outputs = self->work->output_count,
                    .blocks = arena_new(memory, query_blocks, code->sharings.count),
                    .angles = arena_new(memory, float_rows, owner->model->network->rotaries.count),
                    .places = arena_new(memory, const row_place *, self->set_count),
                    .recurrents = arena_new(memory, const lstm_segment *, code->recurrences.count),
                    .slots = arena_new(memory, char *, code->buffers.slots.count),
                    .tilings = arena_new(memory, size_t, code->shapes.count)};
    return run->blocks && run->angles && run->places && run->recurrents && run->slots &&
           run->tilings && (!code->recurrences.count || sort_segments(self));
}

lq_status stage_step(cuda_session *self, const batch *work, cuda_pass *run, lq_error *error) {
    stager job = {.session = self,
                  .work = work,
                  .run = run,
                  .code = &self->model->programs[work->head],
                  .set_count = 1 + self->model->layout.pages.groups.count};
    if (!start_pass(&job)) return fail_memory(error);
    size_tables(&job);
    size_blocks(&job);
    size_runs(&job);
    size_reduction(&job);

    size_t scratch_bytes = pass_scratch_bytes(run);
    bump upload = {0};
    bump working = {0};
    place_upload(&job, &upload);
    place_working(&job, scratch_bytes, &working);
    TRY(session_reserve(self, &self->staged, upload.used, error));
    TRY(session_reserve(self, &self->upload, upload.used, error));
    TRY(session_reserve(self, &self->working, working.used, error));
    place_upload(&job, &(bump){.memory = self->upload.data});
    place_working(&job, scratch_bytes, &(bump){.memory = self->working.data});
    run->reduction.logits = pass_floats(run, job.code->result);

    if (!fill(&job)) return fail_memory(error);
    size_t bytes = upload.used - (size_t)((char *)run->overflows - self->upload.data);
    gpu_upload(self->stream, run->overflows, staged(&job, run->overflows), bytes);
    return LQ_OK;
}
