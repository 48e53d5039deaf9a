/* One run of one graph. Pieces become the rows of a grid, padded on the right. */
#include "backends/onnxruntime/runtime.h"

typedef struct call {
    runtime_session *self;
    graph_role role;
    const program *graph;
    const piece *pieces;
    size_t count;
    size_t rows, length;   /* of the grid */
    size_t slots;          /* of the cache that comes out */
    batch_cache *taken[2]; /* by side */
    ort_value **inputs, **outputs;
} call;

static const runtime_options *options_of(const call *run) {
    return &run->self->model->options;
}

static size_t last_token(const piece *part) {
    return part->first + part->count - 1;
}

/* A graph takes a row's live length from its highest position, which padding can raise. */
static bool needs_padding(const call *run, const piece *part) {
    const batch *work = run->self->work;
    const graph *network = options_of(run)->network;
    return graph_regime(network, (size_t)work->live_lengths[last_token(part)]) !=
           graph_regime(network, (size_t)work->inputs[INPUT_POSITIONS][last_token(part)] + 1);
}

static void measure_grid(call *run) {
    const graph_set *set = &options_of(run)->set;
    run->rows = set->batch_size ? set->batch_size : run->count;
    run->length = run->role == ROLE_DECODE ? 1 : set->seq_length;
    for (const piece *part = run->pieces; !set->seq_length && part < run->pieces + run->count;
         part++)
        run->length = max_size(run->length, part->count + needs_padding(run, part));
    run->slots = set->seq_length ? set->seq_length : run->length;
}

static lq_status take_cache(call *run, token_side which, lq_error *error) {
    runtime_session *self = run->self;
    if (!self->model->caches[which].tensors) return LQ_OK;
    for (size_t i = 0; i < run->count; i++)
        self->refs.items[i] = &run->pieces[i].state->cached[which];
    size_t fixed = options_of(run)->set.seq_length;
    bool appends = which == SIDE_TARGET && !fixed;
    arrangement goal = {self->refs.items, run->count, run->rows, fixed, appends};
    TRY(cache_pool_arrange(&self->pools[which], goal, &run->taken[which], error));
    if (appends) run->slots += run->taken[which]->slots;
    return LQ_OK;
}

/* Where a row's tokens will be after the run. */
static cached_row row_after(const call *run, size_t row) {
    const batch_cache *past = run->taken[SIDE_TARGET];
    size_t before = past ? row_ref_tokens(&run->pieces[row].state->cached[SIDE_TARGET]) : 0;
    size_t first_slot = past && !options_of(run)->set.seq_length ? past->slots - before : 0;
    return (cached_row){0, first_slot, before + run->pieces[row].count};
}

/* ---- Inputs ---------------------------------------------------------------------------------- */

/* Makes an input of [rows, length] zeros, or [rows] for a length of 0. Its data is NULL if the
 * graph has no such input. */
static lq_status make_input(call *run, const char *name, element type, size_t length, void **data,
                            lq_error *error) {
    size_t index = port_find(run->graph->inputs, name);
    *data = NULL;
    if (index == NOT_FOUND) return LQ_OK;
    layout wanted = {type, length ? 2 : 1, {(int64_t)run->rows, (int64_t)length}};
    return tensor_create(wanted, &run->inputs[index], data, error);
}

static lq_status give_tokens(call *run, const char *name, token_input which, lq_error *error) {
    const batch *work = run->self->work;
    void *data = NULL;
    TRY(make_input(run, name, ELEMENT_INT64, run->length, &data, error));
    for (size_t row = 0; data && row < run->count; row++) {
        const piece *part = &run->pieces[row];
        int64_t *out = (int64_t *)data + row * run->length;
        int64_t padding = which == INPUT_POSITIONS ? work->live_lengths[last_token(part)] - 1 : 0;
        for (size_t i = 0; i < run->length; i++)
            out[i] = i < part->count ? work->inputs[which][part->first + i] : padding;
    }
    return LQ_OK;
}

/* Of the rows of `source`, or if that is NULL of the grid's own. */
static lq_status give_mask(call *run, const char *name, const batch_cache *source,
                           lq_error *error) {
    size_t slots = source ? source->slots : run->slots;
    void *data = NULL;
    TRY(make_input(run, name, ELEMENT_INT64, slots, &data, error));
    for (size_t row = 0; data && row < run->count; row++) {
        cached_row held = source ? source->rows[row] : row_after(run, row);
        for (size_t i = 0; i < held.tokens; i++)
            ((int64_t *)data)[row * slots + held.first_slot + i] = 1;
    }
    return LQ_OK;
}

/* A row that only fills the batch has one token. */
static lq_status give_unrolled_inputs(call *run, lq_error *error) {
    void *ids = NULL, *lengths = NULL, *starts = NULL;
    TRY(make_input(run, PORT_SOURCE, ELEMENT_INT32, run->length, &ids, error));
    TRY(make_input(run, PORT_SOURCE_LENGTH, ELEMENT_INT32, 0, &lengths, error));
    TRY(make_input(run, PORT_START, ELEMENT_INT32, 1, &starts, error));
    for (size_t row = 0; ids && lengths && starts && row < run->rows; row++) {
        piece part = row < run->count ? run->pieces[row] : (piece){.count = 1};
        memcpy((int32_t *)ids + row * run->length, run->self->work->inputs[INPUT_IDS] + part.first,
               part.count * sizeof(int32_t));
        ((int32_t *)lengths)[row] = (int32_t)part.count;
        ((int32_t *)starts)[row] = options_of(run)->start_id;
    }
    return LQ_OK;
}

static lq_status give_inputs(call *run, lq_error *error) {
    if (run->role == ROLE_TRANSLATE) return give_unrolled_inputs(run, error);
    TRY(give_tokens(run, PORT_IDS, INPUT_IDS, error));
    TRY(give_tokens(run, PORT_POSITIONS, INPUT_POSITIONS, error));
    TRY(give_tokens(run, PORT_TYPES, INPUT_TYPES, error));
    TRY(give_mask(run, PORT_MASK, NULL, error));
    const batch_cache *source = run->taken[SIDE_SOURCE];
    return source ? give_mask(run, PORT_SOURCE_MASK, source, error) : LQ_OK;
}

/* Puts the taken batch caches' tensors among the inputs, which only borrow them, or takes them
 * back. */
static void lend_cache(call *run, bool lent) {
    size_t next[2] = {0};
    for (size_t i = 0; i < run->graph->inputs.count; i++) {
        token_side which = SIDE_TARGET;
        if (port_in_cache(&run->graph->inputs.items[i], SPAN(PORT_PAST), &which) &&
            run->taken[which])
            run->inputs[i] = lent ? run->taken[which]->tensors[next[which]++] : NULL;
    }
}

/* ---- Outputs --------------------------------------------------------------------------------- */

static lq_status keep_translations(call *run, lq_error *error) {
    void *data = NULL;
    layout expected = {ELEMENT_INT32, 2, {(int64_t)run->rows, (int64_t)run->length}};
    TRY(program_read(run->graph, run->outputs[0], expected, &data, error));
    const int32_t *ids = data;
    for (size_t i = 0; i < run->count * run->length; i++) {
        if (ids[i] < 0 || (size_t)ids[i] >= options_of(run)->vocabulary)
            return fail(error, LQ_ERROR_FORMAT,
                        "%s: it gave id %d, which is outside the vocabulary", run->graph->name,
                        ids[i]);
        run->pieces[i / run->length].state->translation[i % run->length] = ids[i];
    }
    return LQ_OK;
}

static lq_status keep_results(call *run, lq_error *error) {
    const runtime_options *options = options_of(run);
    bool predicts = run->role == ROLE_PREFILL || run->role == ROLE_DECODE;
    head_kind head = run->self->work->head;
    bool every_token =
        predicts ? !options->set.seq_length : run->role == ROLE_ENCODE && head != HEAD_POOLED;
    size_t width = runtime_width(options, head), index = is_further_head(options, head);
    if (index >= run->graph->outputs.count)
        return fail(error, LQ_ERROR_FORMAT, "%s lacks its second output", run->graph->name);
    layout expected = {ELEMENT_FLOAT, 2 + every_token, {(int64_t)run->rows, (int64_t)run->length}};
    expected.sizes[expected.rank - 1] = (int64_t)width;
    void *data = NULL;
    TRY(program_read(run->graph, run->outputs[index], expected, &data, error));
    for (size_t row = 0; row < run->count; row++) {
        for (size_t i = 0; i < run->pieces[row].count; i++) {
            size_t output = run->self->output_of.items[run->pieces[row].first + i];
            if (output == NOT_FOUND) continue;
            const float *given =
                (float *)data + (every_token ? row * run->length + i : row) * width;
            memcpy(run->self->results.items + output * width, given, width * sizeof *given);
        }
    }
    return LQ_OK;
}

static lq_status keep_cache(call *run, token_side which, lq_error *error) {
    cache_pool *owner = &run->self->pools[which];
    batch_cache *given = batch_cache_create(owner, run->rows, run->slots);
    lq_status status = given ? LQ_OK : fail_memory(error);
    for (size_t i = 0, next = 0; i < run->graph->outputs.count && status == LQ_OK; i++) {
        if (!port_in_cache(&run->graph->outputs.items[i], SPAN(PORT_PRESENT), &(token_side){0}))
            continue;
        layout expected = batch_cache_layout(&owner->format, next, run->rows, run->slots);
        status = program_read(run->graph, run->outputs[i], expected, NULL, error);
        given->tensors[next++] = run->outputs[i];
        run->outputs[i] = NULL;
    }
    for (size_t row = 0; row < run->count && status == LQ_OK; row++) {
        given->rows[row] = row_after(run, row);
        given->rows[row].serial = ++owner->last_serial;
        row_ref_set(&run->pieces[row].state->cached[which], given, row);
    }
    batch_cache_release(given);
    return status;
}

static lq_status perform(call *run, lq_error *error) {
    measure_grid(run);
    if (run->role == ROLE_DECODE) {
        TRY(take_cache(run, SIDE_SOURCE, error));
        TRY(take_cache(run, SIDE_TARGET, error));
    }
    TRY(give_inputs(run, error));
    lend_cache(run, true);
    lq_status status = program_run(run->graph, run->inputs, run->outputs, error);
    lend_cache(run, false);
    TRY(status);
    if (run->role == ROLE_TRANSLATE) return keep_translations(run, error);
    TRY(keep_results(run, error));
    head_kind wanted = run->self->work->head;
    if (wanted != HEAD_LOGITS && wanted != HEAD_CROSS_CACHE) return LQ_OK;
    return keep_cache(run, wanted == HEAD_LOGITS ? SIDE_TARGET : SIDE_SOURCE, error);
}

lq_status runtime_call(runtime_session *self, graph_role role, const piece *pieces, size_t count,
                       lq_error *error) {
    call run = {.self = self,
                .role = role,
                .graph = &self->model->programs[role],
                .pieces = pieces,
                .count = count};
    size_t ports = run.graph->inputs.count + run.graph->outputs.count;
    if (!array_reserve(&self->values, ports) || !array_reserve(&self->refs, count))
        return fail_memory(error);
    run.inputs = memset(self->values.items, 0, ports * sizeof *self->values.items);
    run.outputs = run.inputs + run.graph->inputs.count;
    lq_status status = perform(&run, error);
    release_values(run.inputs, ports);
    for (size_t i = 0; i < COUNT_OF(run.taken); i++) batch_cache_release(run.taken[i]);
    return status;
}
