/* Opens an engine: chooses each matrix's format, lowers each head and uploads the weights. */
#include "backends/cuda/engine.h"

#include "backends/common/matrices.h"
#include "base/names.h"

#include <stdio.h>

typedef struct loader {
    cuda_engine *model;
    lq_precision precision;
    int *bits; /* these three for each weight */
    coded_use *coded;
    smoothing *smoothed;
} loader;

static int choose_bits(const weight *view, lq_precision precision, matrix_role role) {
    // A matrix narrower than a tile, such as a classifier's last, would gain nothing.
    if (role == MATRIX_NONE || role == MATRIX_EXACT || view->rows < TILE_COLUMNS) return 0;
    if (role == MATRIX_PUBLISHED)
        return precision != LQ_PRECISION_EXACT && format_of(view) == FORMAT_BF16 ? 16 : 0;
    switch (precision) {
    case LQ_PRECISION_EXACT: break;
    case LQ_PRECISION_BF16: return 16;
    case LQ_PRECISION_INT8: return 8;
    case LQ_PRECISION_INT4: return role == MATRIX_HIGH_PRECISION ? 8 : 4;
    }
    return 0;
}

static coded_use choose_coding(const weight *view, lq_precision precision, matrix_role role) {
    const code_scheme *scheme = role == MATRIX_NONE ? NULL : weight_scheme(view);
    if (!scheme) return CODED_NOT;
    bool exact = precision == LQ_PRECISION_EXACT || role == MATRIX_EXACT;
    return exact || !scheme_suits_tensor_cores(scheme) ? CODED_EXACT : CODED_ROUNDED;
}

static lq_status choose_formats(loader *self, lq_error *error) {
    cuda_engine *model = self->model;
    const graph *network = model->network;
    matrix_role *roles = arena_new(&model->memory, matrix_role, network->weights.count);
    self->bits = arena_new(&model->memory, int, network->weights.count);
    self->coded = arena_new(&model->memory, coded_use, network->weights.count);
    self->smoothed = arena_new(&model->memory, smoothing, network->weights.count);
    if (!roles || !self->bits || !self->coded || !self->smoothed) return fail_memory(error);
    matrix_roles(network, roles);
    for (weight_id id = 1; id < network->weights.count; id++) {
        self->bits[id] = choose_bits(&network->weights.items[id], self->precision, roles[id]);
        self->coded[id] = choose_coding(&network->weights.items[id], self->precision, roles[id]);
    }
    for (value_id x = 1; x < network->nodes.count; x++)
        if (network->nodes.items[x].kind == OP_LSTM)
            self->bits[network->nodes.items[x].weights[0]] = 0;
    model->exact = self->precision == LQ_PRECISION_EXACT;
    model->weights.network = network;
    return cuda_layout_make(network, model->exact ? FORMAT_F32 : FORMAT_F16, &model->layout, error);
}

/* Inputs stay in bf16, so int8 loses too little to be worth a balance, which costs a launch. */
static weight_rounding rounding_of(const loader *self, weight_id id) {
    const weight *view = &self->model->network->weights.items[id];
    if (!self->bits[id] || (self->bits[id] == 16 && format_of(view) == FORMAT_BF16))
        return ROUNDING_NONE;
    return self->precision == LQ_PRECISION_INT4 ? ROUNDING_COARSE : ROUNDING_FLOAT;
}

static lq_status smooth_matrices(loader *self, size_t threads, lq_error *error) {
    cuda_engine *model = self->model;
    const graph *network = model->network;
    weight_rounding *rounding = arena_new(&model->memory, weight_rounding, network->weights.count);
    if (!rounding) return fail_memory(error);
    for (weight_id id = 1; id < network->weights.count; id++) rounding[id] = rounding_of(self, id);
    pool *workers = NULL;
    TRY(pool_open(threads, &workers, error));
    lq_status status =
        smoothing_find(network, rounding, workers, &model->memory, self->smoothed, error);
    pool_close(workers);
    for (weight_id id = 1; id < network->weights.count; id++)
        if (network->weights.items[id].columns > FINISH_WIDTH) self->smoothed[id].center = NULL;
    return status;
}

static lq_status lower_heads(const loader *self, lq_error *error) {
    cuda_engine *model = self->model;
    lowering_rules rules = {.network = model->network,
                            .layout = &model->layout,
                            .exact = model->exact,
                            .bits = self->bits,
                            .coded = self->coded,
                            .smoothed = self->smoothed,
                            .weights = &model->weights};
    for (head_kind head = 0; head < HEAD_KINDS; head++) {
        program_free(&model->programs[head]);
        if (graph_has(model->network, head))
            TRY(program_lower(&rules, head, &model->programs[head], error));
    }
    return LQ_OK;
}

static lq_status describe(const loader *self, lq_model_info *info, lq_error *error) {
    cuda_engine *model = self->model;
    const graph *network = model->network;
    size_t *bytes = arena_new(&model->memory, size_t, network->weights.count);
    if (!bytes) return fail_memory(error);
    for (weight_id id = 1; id < network->weights.count; id++) {
        const weight *view = &network->weights.items[id];
        int tiles = (int)divide_up(view->rows, TILE_COLUMNS);
        int groups = (int)divide_up(view->columns, TILE_DEPTH);
        bytes[id] = self->bits[id] ? matmul_packed_bytes(self->bits[id], tiles, groups)
                                   : view->rows * view->columns * format_size(format_of(view));
        bytes[id] = self->coded[id] ? coded_bytes(view) : bytes[id] * weight_matrices(view);
    }
    TRY(matrix_costs(network, bytes, info, error));
    info->weight_bytes = model->weights.bytes;
    info->cache_bytes_per_token = page_layout_token_bytes(&model->layout.pages);
    return LQ_OK;
}

static void release(cuda_engine *model) {
    for (head_kind head = 0; head < HEAD_KINDS; head++) program_free(&model->programs[head]);
    weights_free(&model->weights, model->card);
    cuda_layout_free(&model->layout);
    arena_free(&model->memory);
    buffer_free(&model->kernels);
}

lq_status cuda_engine_measure(const graph *network, const engine_options *options,
                              lq_model_info *info, lq_error *error) {
    cuda_engine model = {.network = network};
    loader self = {.model = &model, .precision = options->precision};
    lq_status status = choose_formats(&self, error);
    if (status == LQ_OK) status = lower_heads(&self, error);
    if (status == LQ_OK) status = describe(&self, info, error);
    release(&model);
    return status;
}

static lq_status check_room(const loader *self, lq_error *error) {
    const cuda_engine *model = self->model;
    size_t room = gpu_free_memory(model->card);
    size_t needed = checked_add(model->weights.bytes, model->weights.staging_bytes);
    if (needed <= room) return LQ_OK;
    char advice[96] = "no precision would fit";
    for (lq_precision lower = LQ_PRECISION_INT4; lower > self->precision; lower--) {
        lq_model_info info = {0};
        TRY(cuda_engine_measure(model->network, &(engine_options){.precision = lower}, &info,
                                error));
        size_t bytes = checked_add(info.weight_bytes, model->weights.staging_bytes);
        if (bytes > room) break;
        snprintf(advice, sizeof advice, "`precision` %s would fit, in %.2f GB",
                 precision_names[lower], (double)bytes / 1e9);
    }
    return fail(error, LQ_ERROR_MEMORY, "the model needs %.2f GB, and the %s has %.2f GB free; %s",
                (double)needed / 1e9, gpu_get_info(model->card)->name, (double)room / 1e9, advice);
}

static engine_defaults defaults_of(const cuda_engine *model) {
    enum { FREE_ROWS = 8, MOST_LOGIT_BYTES = 512 << 20 };
    size_t vocabulary = max_size(model->programs[HEAD_LOGITS].result_width, 1);
    size_t bytes = min_size(MOST_LOGIT_BYTES, gpu_free_memory(model->card) / 16);
    return (engine_defaults){.batch_size = 256,
                             .chunk_size = 2048,
                             .free_rows = FREE_ROWS,
                             .most_outputs =
                                 max_size(FREE_ROWS, bytes / sizeof(float) / vocabulary)};
}

static lq_status load(cuda_engine *model, const engine_options *options, lq_model_info *info,
                      lq_error *error) {
    loader self = {.model = model, .precision = options->precision};
    TRY(choose_formats(&self, error));
    TRY(smooth_matrices(&self, options->threads, error));
    TRY(lower_heads(&self, error)); // to learn which weights they read
    TRY(check_room(&self, error));
    TRY(weights_upload(&model->weights, model->card, error));
    TRY(lower_heads(&self, error)); // now with their addresses
    model->base = (engine){.methods = &cuda_backend,
                           .defaults = defaults_of(model),
                           .heads = graph_heads(model->network),
                           .rewinds = true};
    const gpu_info *card = gpu_get_info(model->card);
    buffer_printf(&model->kernels, "cuda-sm%d%d", card->major, card->minor);
    tricks_describe(model->card, model->tricks, &model->kernels);
    info->kernels = buffer_string(&model->kernels);
    TRY(buffer_status(&model->kernels, error));
    return describe(&self, info, error);
}

lq_status cuda_engine_open(const gpu *card, unsigned tricks, const graph *network,
                           const engine_options *options, lq_model_info *info, engine **opened,
                           lq_error *error) {
    cuda_engine *model = malloc(sizeof *model);
    if (!model) return fail_memory(error);
    *model = (cuda_engine){.network = network, .card = card, .tricks = tricks};
    lq_status status = load(model, options, info, error);
    if (status == LQ_OK)
        *opened = &model->base;
    else
        cuda_engine_close(&model->base);
    return status;
}

void cuda_engine_close(engine *model) {
    release((cuda_engine *)model);
    free(model);
}
