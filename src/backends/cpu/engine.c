/* Opens an engine: chooses each matrix's format, packs the weights and plans each head. */
#include "backends/common/host.h"
#include "backends/common/matrices.h"
#include "backends/common/smoothing.h"
#include "backends/cpu/cpu.h"
#include "backends/cpu/pass.h"
#include "backends/cpu/placement.h"
#include "backends/cpu/saved.h"

_Static_assert((int)STEP_MOST_PARTS <= (int)LINEAR_MAX_PARTS, "a linear step is one job");

static panel_format choose_format(const weight *view, lq_precision precision, matrix_role role) {
    dtype type = weight_value_type(view);
    const code_scheme *scheme = weight_scheme(view);
    // A matrix narrower than a vector, such as a classifier's last, would gain nothing.
    bool exact = precision == LQ_PRECISION_EXACT || view->rows < LANES || role == MATRIX_EXACT;
    if (scheme && (exact || precision == LQ_PRECISION_BF16 || !scheme_is_integer(scheme)))
        return PANEL_CODED;
    if (scheme) return scheme->group == 16 ? PANEL_CODED_16 : PANEL_CODED_32;
    if (exact || (role == MATRIX_PUBLISHED && type != DTYPE_BF16))
        return type == DTYPE_BF16 ? PANEL_BF16 : type == DTYPE_F16 ? PANEL_F16 : PANEL_F32;
    if (precision == LQ_PRECISION_BF16 || role == MATRIX_PUBLISHED) return PANEL_BF16_ROUNDED;
    if (precision == LQ_PRECISION_INT8) return PANEL_INT8;
    return role == MATRIX_HIGH_PRECISION ? PANEL_INT6 : PANEL_INT4;
}

static lq_status describe(matrix *made, panel_format format, arena *memory, lq_error *error) {
    const weight *view = made->source;
    made->format = format;
    if (!panel_is_coded(format)) return LQ_OK;
    made->scheme = weight_scheme(view);
    if (!weight_column_order(view)) return LQ_OK;
    uint32_t *orders = arena_new(memory, uint32_t, weight_matrices(view) * view->columns);
    made->order = orders;
    for (size_t i = 0; orders && i < weight_matrices(view); i++) {
        weight one = weight_from_stack(*view, i);
        memcpy(orders + i * view->columns, weight_column_order(&one),
               view->columns * sizeof *orders);
    }
    return orders ? LQ_OK : fail_memory(error);
}

/* Everything but the weights themselves, unless those are `packed` already. */
static lq_status lay_out(cpu_engine *model, const tensor_list *packed, lq_error *error) {
    const graph *network = model->network;
    lq_precision precision = model->precision;
    model->matrices = arena_new(&model->memory, matrix, network->weights.count);
    model->vectors = arena_new(&model->memory, float *, network->weights.count);
    matrix_role *roles = arena_new(&model->memory, matrix_role, network->weights.count);
    if (!model->matrices || !model->vectors || !roles) return fail_memory(error);
    matrix_roles(network, roles);
    for (weight_id id = 1; id < network->weights.count; id++) {
        matrix *made = &model->matrices[id];
        if (roles[id] == MATRIX_NONE) continue;
        made->source = &network->weights.items[id];
        TRY(packed ? matrix_map(packed, &model->memory, made, &model->spilled, error)
                   : describe(made, choose_format(made->source, precision, roles[id]),
                              &model->memory, error));
    }
    return cache_layout_make(network, precision == LQ_PRECISION_EXACT ? PANEL_F32 : PANEL_SHORTS,
                             &model->layout, error);
}

static lq_status measure(cpu_engine *model, lq_model_info *info, lq_error *error) {
    size_t count = model->network->weights.count;
    size_t *bytes = arena_new(&model->memory, size_t, count);
    if (!bytes) return fail_memory(error);
    for (weight_id id = 1; id < count; id++) bytes[id] = matrix_bytes(&model->matrices[id]);
    info->cache_bytes_per_token = page_layout_token_bytes(&model->layout.pages);
    return matrix_costs(model->network, bytes, info, error);
}

static weight_rounding rounding_of(const matrix *packed) {
    if (!packed->source) return ROUNDING_NONE;
    if (panel_is_integer(packed->format))
        return packed->format == PANEL_INT8 ? ROUNDING_INTEGER : ROUNDING_COARSE;
    bool rounds =
        packed->format == PANEL_BF16_ROUNDED && weight_value_type(packed->source) != DTYPE_BF16;
    return rounds ? ROUNDING_FLOAT : ROUNDING_NONE;
}

static lq_status smooth_matrices(cpu_engine *model, pool *workers, lq_error *error) {
    size_t count = model->network->weights.count;
    weight_rounding *rounding = arena_new(&model->memory, weight_rounding, count);
    smoothing *found = arena_new(&model->memory, smoothing, count);
    if (!rounding || !found) return fail_memory(error);
    for (weight_id id = 1; id < count; id++) rounding[id] = rounding_of(&model->matrices[id]);
    TRY(smoothing_find(model->network, rounding, workers, &model->memory, found, error));
    for (weight_id id = 1; id < count; id++) {
        model->matrices[id].center = found[id].center;
        model->matrices[id].balance = found[id].balance;
    }
    return LQ_OK;
}

static lq_status read_vectors(cpu_engine *model, lq_error *error) {
    const graph *network = model->network;
    for (value_id i = 1; i < network->nodes.count; i++) {
        const graph_node *subject = &network->nodes.items[i];
        bool has_matrix = op_traits_of(subject->kind)->multiplies || subject->kind == OP_EMBED;
        for (size_t k = has_matrix ? 1 : 0; k < NODE_WEIGHTS; k++) {
            weight_id id = subject->weights[k];
            const weight *view = &network->weights.items[id];
            if (!id || model->vectors[id]) continue;
            char *memory =
                arena_alloc(&model->memory, view->rows * view->columns + LANES, sizeof(float));
            if (!memory) return fail_memory(error);
            model->vectors[id] = (float *)(memory + (-(uintptr_t)memory % CACHE_LINE));
            weight_read(view, model->vectors[id]);
            weight_release_rows(view, 0, view->rows);
        }
    }
    return LQ_OK;
}

static bool share_input(const void *context, weight_id a, weight_id b) {
    const cpu_engine *model = context;
    return matrices_share_input(&model->set, &model->matrices[a], &model->matrices[b]);
}

static bool needs_prepare(const void *context, weight_id id) {
    const cpu_engine *model = context;
    return linear_prepared_stride(&model->set, &model->matrices[id]) != 0;
}

static lq_status plan_heads(cpu_engine *model, lq_error *error) {
    const graph *network = model->network;
    plan_rules rules = {.context = model,
                        .share_input = share_input,
                        .needs_prepare = needs_prepare,
                        .attention_stores = true};
    for (head_kind head = 0; head < HEAD_KINDS; head++) {
        cpu_program *program = &model->programs[head];
        if (!graph_has(network, head)) continue;
        TRY(plan_make(network, head, &rules, &program->order, error));
        TRY(plan_buffers(network, &program->order, padded_width, &program->buffers, error));
    }
    return LQ_OK;
}

/* Plans the heads too, since a plan follows from the smoothing, and says where the weights go. */
static lq_status pack_matrices(cpu_engine *model, size_t threads, size_t bytes, lq_error *error) {
    size_t available = machine_free_memory();
    size_t spill = 0; // seldom touched, so it takes only addresses
    for (size_t i = 0; i < model->network->weights.count; i++)
        spill = checked_add(spill, matrix_most_spill(&model->matrices[i]));
    if (bytes > available || !region_reserve(&model->packed, checked_add(bytes, spill))) {
        return fail(
            error, LQ_ERROR_MEMORY, "the model needs %.2f GB of memory, and %.2f GB is free%s",
            (double)bytes / 1e9, (double)available / 1e9,
            model->precision == LQ_PRECISION_INT4 ? "" : "; a lower `precision` needs less");
    }
    char *place = model->packed.data;
    for (size_t i = 0; i < model->network->weights.count; i++) {
        model->matrices[i].data = place;
        place += matrix_bytes(&model->matrices[i]);
    }
    pool *workers = NULL;
    TRY(pool_open(threads, &workers, error));
    lq_status status = smooth_matrices(model, workers, error);
    if (status == LQ_OK) status = plan_heads(model, error);
    if (status == LQ_OK) place_weights(model, threads);
    if (status == LQ_OK)
        status = matrices_pack(&model->set, workers, model->matrices, model->network->weights.count,
                               place, &model->spilled, error);
    pool_close(workers);
    return status;
}

static lq_status choose_kernels(cpu_engine *model, const engine_options *options, const char **name,
                                lq_error *error) {
    isa chosen = ISA_PORTABLE;
    if (options->kernels)
        chosen = *options->kernels;
    else
        TRY(kernels_select(&chosen, error));
    *name = isa_name(chosen);
    model->set = kernels_for(chosen);
    return LQ_OK;
}

static lq_status load(cpu_engine *model, const engine_options *options, lq_model_info *info,
                      lq_error *error) {
    TRY(choose_kernels(model, options, &info->kernels, error));
    TRY(lay_out(model, options->packed, error));
    TRY(measure(model, info, error));
    TRY(options->packed ? plan_heads(model, error)
                        : pack_matrices(model, options->threads, info->weight_bytes, error));
    info->weight_bytes += model->spilled;
    TRY(read_vectors(model, error));
    model->base.heads = graph_heads(model->network);
    model->base.rewinds = true;
    model->precision = options->precision;
    const graph *network = model->network;
    model->base.defaults =
        host_defaults(network->nodes.items[network->heads[HEAD_LOGITS].value].width);
    return LQ_OK;
}

static void release(cpu_engine *model) {
    for (head_kind head = 0; head < HEAD_KINDS; head++) {
        plan_free(&model->programs[head].order);
        buffers_free(&model->programs[head].buffers);
    }
    cache_layout_free(&model->layout);
    region_free(&model->packed);
    arena_free(&model->memory);
}

void cpu_close(engine *model) {
    release((cpu_engine *)model);
    free(model);
}

static lq_status cpu_open(const graph *network, const engine_options *options, lq_model_info *info,
                          engine **opened, lq_error *error) {
    cpu_engine *model = calloc(1, sizeof *model);
    if (!model) return fail_memory(error);
    model->base.methods = &cpu_backend;
    model->network = network;
    model->precision = options->precision;
    lq_status status = load(model, options, info, error);
    if (status == LQ_OK)
        *opened = &model->base;
    else
        cpu_close(&model->base);
    return status;
}

static lq_status cpu_measure(const graph *network, const engine_options *options,
                             lq_model_info *info, lq_error *error) {
    cpu_engine model = {.network = network, .precision = options->precision};
    lq_status status = lay_out(&model, options->packed, error);
    if (status == LQ_OK) status = measure(&model, info, error);
    release(&model);
    return status;
}

lq_status cpu_save(const graph *network, const engine_options *options, safetensors_writer *writer,
                   lq_error *error) {
    cpu_engine model = {.network = network, .precision = options->precision};
    pool *workers = NULL;
    lq_status status = choose_kernels(&model, options, &(const char *){NULL}, error);
    if (status == LQ_OK) status = lay_out(&model, NULL, error);
    if (status == LQ_OK) status = pool_open(options->threads, &workers, error);
    if (status == LQ_OK) status = smooth_matrices(&model, workers, error);
    if (status == LQ_OK)
        status = matrices_save(&model.set, workers, model.matrices, network->weights.count, writer,
                               error);
    pool_close(workers);
    release(&model);
    return status;
}

static lq_status cpu_probe(const char *device, lq_error *error) {
    const char *number = strchr(device, ':');
    if (!number || strcmp(number, ":0") == 0) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED, "there is no device %s: all the CPUs are cpu:0",
                device);
}

const backend_entry cpu_entry = {
    .device = "cpu", .probe = cpu_probe, .measure = cpu_measure, .open = cpu_open};
