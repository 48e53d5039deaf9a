#include "backends/cuda/weights.h"

#include "backends/cuda/coded.h"
#include "backends/cuda/exact_linear.h"
#include "backends/cuda/matmul.h"

#include <string.h>

enum { ALIGNMENT = 256, VECTOR_PADDING = TILE_DEPTH * sizeof(float) };

typedef enum weight_form {
    FORM_VECTOR,
    FORM_ARRAY,
    FORM_TABLE,
    FORM_EXACT,
    FORM_CODED,
    FORM_TILED,
    FORM_TILED_BIAS,
} weight_form;

/* Fields that its form does not use are zero. */
typedef struct weight_request {
    weight_form form;
    weight_id id;
    float_format format;
    const void *array;
    size_t array_bytes;
    tiled_matrix tiled;
    size_t bytes;
    size_t offset;
} weight_request;

static const weight *view_of(const device_weights *self, weight_id id) {
    return &self->network->weights.items[id];
}

float_format format_of(const weight *view) {
    dtype type = weight_value_type(view);
    return type == DTYPE_BF16 ? FORMAT_BF16 : type == DTYPE_F16 ? FORMAT_F16 : FORMAT_F32;
}

/* Kernels read f32, f16 and bf16 as they lie. The host turns anything else into rows of f32. */
static bool is_converted(const weight *view) {
    return view->encoding || (format_of(view) == FORMAT_F32 && view->type != DTYPE_F32);
}

static weight_view on_card(const weight *view, const void *data) {
    weight_view sent = {.data = data,
                        .format = is_converted(view) ? FORMAT_F32 : format_of(view),
                        .rows = (int)view->rows,
                        .columns = (int)view->columns,
                        .run = (int)view->rows,
                        .row_stride = view->columns,
                        .column_stride = 1};
    if (is_converted(view)) return sent;
    sent.run = (int)min_size(view->run, view->rows);
    sent.row_stride = view->row_stride;
    sent.column_stride = view->column_stride;
    sent.run_stride = view->run_stride;
    return sent;
}

/* The bytes that are sent: from its first element to its last, with whatever lies between. */
static size_t extent_of(const weight *view) {
    if (is_converted(view)) return view->rows * view->columns * sizeof(float);
    size_t last_row = (size_t)(weight_row(view, view->rows - 1) - view->data);
    return last_row + ((view->columns - 1) * view->column_stride + 1) * dtype_size(view->type);
}

static size_t part_columns(const graph *network, weight_id id) {
    return id ? round_up(network->weights.items[id].rows, MATMUL_COLUMNS) : 0;
}

size_t tiled_columns(const graph *network, const tiled_matrix *packed) {
    size_t columns = 0;
    for (size_t i = 0; i < TILED_MOST_PARTS; i++)
        columns += part_columns(network, packed->matrices[i]);
    return columns;
}

static size_t members_of(const device_weights *self, weight_id id) {
    return weight_matrices(view_of(self, id));
}

/* ---- Requests ---- */

static bool same_request(const weight_request *a, const weight_request *b) {
    const tiled_matrix *x = &a->tiled;
    const tiled_matrix *y = &b->tiled;
    return a->form == b->form && a->id == b->id && a->format == b->format && a->array == b->array &&
           a->bytes == b->bytes && x->gated == y->gated &&
           memcmp(x->matrices, y->matrices, sizeof x->matrices) == 0 &&
           memcmp(x->biases, y->biases, sizeof x->biases) == 0;
}

static void *request(device_weights *self, weight_request wanted) {
    for (size_t i = 0; i < self->requests.count; i++)
        if (same_request(&self->requests.items[i], &wanted))
            return self->memory ? self->memory + self->requests.items[i].offset : NULL;
    wanted.offset = self->bytes;
    self->bytes = checked_add(self->bytes, round_up(wanted.bytes, ALIGNMENT));
    self->out_of_memory |= !array_push(&self->requests, wanted);
    return NULL;
}

static void will_stage(device_weights *self, weight_id id) {
    for (size_t i = 0; id && i < members_of(self, id); i++) {
        weight member = weight_from_stack(*view_of(self, id), i);
        self->staging_bytes = max_size(self->staging_bytes, extent_of(&member));
    }
}

const float *weights_vector(device_weights *self, weight_id id) {
    if (!id) return NULL;
    size_t bytes = view_of(self, id)->rows * view_of(self, id)->columns * sizeof(float);
    return request(
        self,
        (weight_request){.form = FORM_VECTOR, .id = id, .bytes = round_up(bytes, VECTOR_PADDING)});
}

const void *weights_array(device_weights *self, const void *items, size_t bytes) {
    if (!items) return NULL;
    return request(self, (weight_request){.form = FORM_ARRAY,
                                          .array = items,
                                          .array_bytes = bytes,
                                          .bytes = round_up(bytes, VECTOR_PADDING)});
}

weight_view weights_table(device_weights *self, weight_id id) {
    const weight *view = view_of(self, id);
    weight_request wanted = {.form = FORM_TABLE, .id = id, .bytes = extent_of(view)};
    return on_card(view, request(self, wanted));
}

const void *weights_exact(device_weights *self, weight_id id, float_format format) {
    if (!id) return NULL;
    weight_view view = on_card(view_of(self, id), NULL);
    will_stage(self, id);
    size_t bytes = checked_multiply(members_of(self, id), exact_packed_bytes(&view, format));
    return request(
        self, (weight_request){.form = FORM_EXACT, .id = id, .format = format, .bytes = bytes});
}

const void *weights_coded(device_weights *self, weight_id id) {
    if (!id) return NULL;
    return request(
        self,
        (weight_request){.form = FORM_CODED, .id = id, .bytes = coded_bytes(view_of(self, id))});
}

static pack_arguments packing_of(device_weights *self, const tiled_matrix *packed) {
    size_t depth = view_of(self, packed->matrices[0])->columns;
    return (pack_arguments){
        .center = weights_array(self, packed->smoothed.center, depth * sizeof(float)),
        .balance = weights_array(self, packed->smoothed.balance, depth * sizeof(float)),
        .bits = packed->bits,
        .groups = (int)divide_up(depth, TILE_DEPTH),
        .step = packed->gated ? 2 : 1};
}

const char *weights_tiled(device_weights *self, const tiled_matrix *packed) {
    int groups = packing_of(self, packed).groups; // which puts its vectors before it
    int tiles = (int)(tiled_columns(self->network, packed) / TILE_COLUMNS);
    for (size_t i = 0; i < TILED_MOST_PARTS; i++) will_stage(self, packed->matrices[i]);
    size_t bytes = checked_multiply(members_of(self, packed->matrices[0]),
                                    matmul_packed_bytes(packed->bits, tiles, groups));
    return request(self, (weight_request){.form = FORM_TILED, .tiled = *packed, .bytes = bytes});
}

const float *weights_tiled_bias(device_weights *self, const tiled_matrix *packed) {
    bool any = false;
    for (size_t i = 0; i < TILED_MOST_PARTS; i++) any |= packed->biases[i] != 0;
    if (!any) return NULL;
    size_t bytes = members_of(self, packed->matrices[0]) * tiled_columns(self->network, packed) *
                   sizeof(float);
    return request(self,
                   (weight_request){.form = FORM_TILED_BIAS, .tiled = *packed, .bytes = bytes});
}

/* ---- The upload ---- */

typedef struct uploader {
    device_weights *weights;
    gpu_stream *stream;
    void *staging;
} uploader;

static weight_view send(const uploader *self, weight_id id, size_t member, void *to) {
    weight matrix = weight_from_stack(*view_of(self->weights, id), member);
    const weight *view = &matrix;
    if (is_converted(view)) {
        float *floats = malloc(extent_of(view));
        self->weights->out_of_memory |= !floats;
        if (floats) weight_read(view, floats);
        if (floats) gpu_upload(self->stream, to, floats, extent_of(view));
        free(floats);
    } else {
        gpu_upload(self->stream, to, view->data, extent_of(view));
    }
    weight_release_rows(view, 0, view->rows);
    return on_card(view, to);
}

static void pack_tiled(const uploader *self, const tiled_matrix *packed, size_t member, char *to) {
    pack_arguments job = packing_of(self->weights, packed);
    job.packed = to;
    for (size_t i = 0; i < TILED_MOST_PARTS && packed->matrices[i]; i++) {
        job.source = send(self, packed->matrices[i], member, self->staging);
        job.count = (int)part_columns(self->weights->network, packed->matrices[i]);
        matmul_pack(self->stream, &job);
        job.first += packed->gated ? 1 : job.count;
    }
}

/* `spare` is as long as `biases`. */
static void arrange_biases(const device_weights *self, const tiled_matrix *packed, float *biases,
                           float *spare) {
    size_t step = packed->gated ? 2 : 1, columns = tiled_columns(self->network, packed);
    for (size_t i = 0; i < TILED_MOST_PARTS && packed->matrices[i]; i++) {
        if (packed->biases[i]) {
            size_t rows = view_of(self, packed->matrices[i])->rows;
            weight_read(view_of(self, packed->biases[i]), spare);
            for (size_t k = 0; k < members_of(self, packed->matrices[i]) * rows; k++)
                biases[k / rows * columns + k % rows * step] = spare[k];
        }
        biases += packed->gated ? 1 : part_columns(self->network, packed->matrices[i]);
    }
}

static void upload_floats(const uploader *self, const weight_request *wanted, char *to) {
    float *floats = calloc(2, wanted->bytes);
    self->weights->out_of_memory |= !floats;
    if (!floats) return;
    if (wanted->form == FORM_VECTOR)
        weight_read(view_of(self->weights, wanted->id), floats);
    else
        arrange_biases(self->weights, &wanted->tiled, floats,
                       floats + wanted->bytes / sizeof(float));
    gpu_upload(self->stream, to, floats, wanted->bytes);
    free(floats);
}

static void upload_matrices(const uploader *self, const weight_request *wanted, char *to) {
    bool tiled = wanted->form == FORM_TILED;
    size_t members = members_of(self->weights, tiled ? wanted->tiled.matrices[0] : wanted->id);
    for (size_t i = 0; i < members; i++, to += wanted->bytes / members) {
        if (tiled) {
            pack_tiled(self, &wanted->tiled, i, to);
            continue;
        }
        weight_view staged = send(self, wanted->id, i, self->staging);
        exact_pack(self->stream, &staged, wanted->format, to);
    }
}

static void upload(const uploader *self, const weight_request *wanted) {
    char *to = self->weights->memory + wanted->offset;
    switch (wanted->form) {
    case FORM_VECTOR:
    case FORM_TILED_BIAS: upload_floats(self, wanted, to); break;
    case FORM_ARRAY:
        gpu_fill(self->stream, to, 0, wanted->bytes);
        gpu_upload(self->stream, to, wanted->array, wanted->array_bytes);
        break;
    case FORM_TABLE: send(self, wanted->id, 0, to); break;
    case FORM_CODED:
        self->weights->out_of_memory |=
            !coded_upload(self->stream, view_of(self->weights, wanted->id), to);
        break;
    case FORM_EXACT:
    case FORM_TILED: upload_matrices(self, wanted, to); break;
    }
}

lq_status weights_upload(device_weights *self, const gpu *card, lq_error *error) {
    uploader job = {.weights = self};
    TRY(gpu_stream_open(card, false, &job.stream, error));
    self->memory = gpu_allocate(card, self->bytes);
    job.staging = gpu_allocate(card, max_size(self->staging_bytes, 1));
    lq_status status = LQ_OK;
    if (!self->memory || !job.staging)
        status = fail(error, LQ_ERROR_MEMORY, "the GPU has no room for %.2f GB of weights",
                      (double)self->bytes / 1e9);
    for (size_t i = 0; status == LQ_OK && i < self->requests.count; i++) {
        upload(&job, &self->requests.items[i]);
        if (self->out_of_memory) status = fail_memory(error);
    }
    if (status == LQ_OK) status = gpu_wait(job.stream, error);
    gpu_stream_close(job.stream);
    gpu_free(card, job.staging);
    return status;
}

void weights_free(device_weights *self, const gpu *card) {
    if (self->memory) gpu_free(card, self->memory);
    array_free(&self->requests);
}
