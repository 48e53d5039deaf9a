/* Opens a set of graphs, and keeps account of sessions and sequences. */
#include "backends/onnxruntime/runtime.h"

#include "backends/common/host.h"
#include "base/file.h"

#include <sys/stat.h>

static void close_engine(engine *base) {
    runtime_engine *self = (runtime_engine *)base;
    for (graph_role role = 0; role < ROLES; role++) program_close(&self->programs[role]);
    device_close(&self->place);
    free(self);
}

static lq_status open_session(const engine *base, session_options options, session **opened,
                              lq_error *error) {
    const runtime_engine *model = (const runtime_engine *)base;
    runtime_session *self = malloc(sizeof *self);
    if (!self) return fail_memory(error);
    *self = (runtime_session){.base = {.model = base, .cache_size = host_cache_size(options)},
                              .model = model};
    for (size_t i = 0; i < COUNT_OF(self->pools); i++)
        self->pools[i] = (cache_pool){.place = &model->place, .format = model->caches[i]};
    *opened = &self->base;
    return LQ_OK;
}

static void close_session(session *base) {
    runtime_session *self = (runtime_session *)base;
    for (size_t i = 0; i < COUNT_OF(self->pools); i++) cache_pool_close(&self->pools[i]);
    array_free(&self->output_of);
    array_free(&self->remaining);
    array_free(&self->pieces);
    array_free(&self->refs);
    array_free(&self->values);
    array_free(&self->results);
    array_free(&self->choices);
    free(self);
}

static void report(session *base, lq_scheduler_state *state) {
    const cache_pool *pools = ((runtime_session *)base)->pools;
    state->cache_peak = pools[SIDE_SOURCE].peak_bytes + pools[SIDE_TARGET].peak_bytes;
}

static sequence *open_sequence(session *base, const sequence *parent) {
    const runtime_engine *model = ((runtime_session *)base)->model;
    size_t choices = model->base.chooses ? model->options.set.seq_length : 0;
    sequence *state = calloc(1, sizeof *state + choices * sizeof(int32_t));
    if (!state || !parent) return state;
    for (size_t i = 0; i < COUNT_OF(state->cached); i++)
        row_ref_set(&state->cached[i], parent->cached[i].from, parent->cached[i].row);
    memcpy(state->translation, parent->translation, choices * sizeof(int32_t));
    return state;
}

static void close_sequence(session *base, sequence *state) {
    if (!state) return;
    ((runtime_session *)base)->reserved -= state->reserved;
    for (size_t i = 0; i < COUNT_OF(state->cached); i++) row_ref_set(&state->cached[i], NULL, 0);
    free(state);
}

/* Twice what is kept, since a graph takes one cache and gives another. */
static size_t bytes_needed(const session *base, sequence_size size) {
    const runtime_engine *model = ((const runtime_session *)base)->model;
    size_t fixed = model->options.set.seq_length;
    return 2 * (max_size(size.source, fixed) * cache_token_bytes(&model->caches[SIDE_SOURCE]) +
                max_size(size.target, fixed) * cache_token_bytes(&model->caches[SIDE_TARGET]));
}

static lq_status reserve(session *base, sequence *state, sequence_size size, bool *fits,
                         lq_error *error) {
    (void)error;
    runtime_session *self = (runtime_session *)base;
    size_t needed = bytes_needed(base, size);
    size_t total = self->reserved - state->reserved + needed;
    *fits = total <= base->cache_size;
    if (!*fits) return LQ_OK;
    self->reserved = total;
    state->reserved = needed;
    return LQ_OK;
}

static size_t bytes_held(session *base, sequence *const *states, size_t count) {
    (void)base;
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += states[i]->reserved;
    return bytes;
}

static const sequence_methods sequences = {
    .open = open_sequence,
    .close = close_sequence,
    .reserve = reserve,
    .bytes_needed = bytes_needed,
    .bytes_held = bytes_held,
};

static const backend methods = {
    .close_engine = close_engine,
    .open_session = open_session,
    .close_session = close_session,
    .run = runtime_run,
    .report = report,
    .sequences = &sequences,
};

bool port_in_cache(const port *subject, span prefix, token_side *which) {
    *which = strstr(subject->name, PORT_OF_SOURCE) ? SIDE_SOURCE : SIDE_TARGET;
    return span_starts_with(span_from(subject->name), prefix);
}

/* The decoder's inputs say what the caches are. A run checks every tensor against that. */
static lq_status read_cache_formats(runtime_engine *self, lq_error *error) {
    program *decoder = &self->programs[ROLE_DECODE];
    for (const port *past = decoder->inputs.items;
         past < decoder->inputs.items + decoder->inputs.count; past++) {
        token_side which = SIDE_TARGET;
        if (!port_in_cache(past, SPAN(PORT_PAST), &which)) continue;
        const int64_t *sizes = past->declared.sizes;
        element type = past->declared.type;
        if ((type != ELEMENT_FLOAT && type != ELEMENT_HALF) || past->declared.rank != 4 ||
            sizes[1] < 1 || sizes[3] < 1 || sizes[1] > UINT16_MAX || sizes[3] > UINT16_MAX)
            return fail(error, LQ_ERROR_FORMAT, "%s: %s is not [batch, heads, length, head size]",
                        decoder->name, past->name);
        cache_format *format = &self->caches[which];
        if (!format->shapes)
            format->shapes = arena_new(&decoder->memory, cached_shape, decoder->inputs.count);
        if (!format->shapes) return fail_memory(error);
        format->type = type;
        format->shapes[format->tensors++] =
            (cached_shape){.heads = (size_t)sizes[1], .head_size = (size_t)sizes[3]};
    }
    return LQ_OK;
}

static lq_status check_gives_cache(const runtime_engine *self, graph_role role, token_side which,
                                   lq_error *error) {
    const program *giver = &self->programs[role];
    size_t given = 0;
    for (size_t i = 0; i < giver->outputs.count; i++)
        given += port_in_cache(&giver->outputs.items[i], SPAN(PORT_PRESENT), &(token_side){0});
    if (!giver->session || given == self->caches[which].tensors) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s gives %zu tensors of cache, where %zu are taken",
                giver->name, given, self->caches[which].tensors);
}

static lq_status add_size(arena *memory, const char *folder, const char *name, const char **path,
                          size_t *bytes, lq_error *error) {
    *path = path_join(memory, folder, name);
    if (!*path) return fail_memory(error);
    struct stat facts;
    file_announce_read(*path);
    if (stat(*path, &facts) != 0) return fail_errno(error, *path);
    *bytes += (size_t)facts.st_size;
    return S_ISREG(facts.st_mode) ? LQ_OK
                                  : fail(error, LQ_ERROR_IO, "%s: not a regular file", *path);
}

static lq_status load(runtime_engine *self, arena *scratch, lq_model_info *info, lq_error *error) {
    const runtime_options *options = &self->options;
    const graph_set *set = &options->set;
    const char *path = NULL;
    TRY(device_open(options->device, options->threads, set->seq_length != 0, &self->place, error));
    if (set->weights)
        TRY(add_size(scratch, options->folder, set->weights, &path, &info->weight_bytes, error));
    for (graph_role role = 0; role < ROLES; role++) {
        if (!set->graphs[role]) continue;
        TRY(add_size(scratch, options->folder, set->graphs[role], &path, &info->weight_bytes,
                     error));
        TRY(program_open(&self->place, path, (span){0}, &self->programs[role], error));
    }
    if (set->graphs[ROLE_DECODE]) TRY(read_cache_formats(self, error));
    TRY(check_gives_cache(self, ROLE_ENCODE, SIDE_SOURCE, error));
    TRY(check_gives_cache(self, ROLE_PREFILL, SIDE_TARGET, error));
    TRY(check_gives_cache(self, ROLE_DECODE, SIDE_TARGET, error));
    info->kernels = self->place.kernels;
    info->cache_bytes_per_token = cache_token_bytes(&self->caches[SIDE_TARGET]);
    return LQ_OK;
}

lq_status onnxruntime_open(const runtime_options *options, lq_model_info *info, engine **opened,
                           lq_error *error) {
    runtime_engine *self = calloc(1, sizeof *self);
    if (!self) return fail_memory(error);
    self->base = (engine){.methods = &methods,
                          .defaults = host_defaults(options->vocabulary),
                          .heads = graph_set_heads(&options->set),
                          .fixed_rows = options->set.batch_size,
                          .chooses = options->set.graphs[ROLE_TRANSLATE] != NULL};
    if (self->base.fixed_rows) self->base.defaults.batch_size = self->base.fixed_rows;
    self->options = *options;
    arena scratch = {0};
    lq_status status = load(self, &scratch, info, error);
    arena_free(&scratch);
    if (status == LQ_OK)
        *opened = &self->base;
    else
        close_engine(&self->base);
    return status;
}

lq_status onnxruntime_probe(const char *device_name, lq_error *error) {
    device place = {0};
    lq_status status = device_open(device_name, 1, true, &place, error);
    device_close(&place);
    return status;
}
