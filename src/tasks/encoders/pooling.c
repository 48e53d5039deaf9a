#include "tasks/encoders/pooling.h"

size_t width_after_layers(const recipe *steps, size_t width) {
    for (size_t i = 0; i < steps->layer_count; i++)
        if (steps->layers[i].op != VECTOR_TO_UNIT) width = steps->layers[i].outputs;
    return width;
}

head_rows pooling_rows(const pooling *self) {
    head_rows rows = {.rule = ROWS_ALL, .mark = NO_MARK};
    if (self->count == 1 && *self->poolers == POOL_FIRST && !self->unpooled) rows.rule = ROWS_FIRST;
    if (self->count == 1 && *self->poolers == POOL_LAST) rows.rule = ROWS_LAST_UNMARKED;
    return rows;
}

static void divide(float *vector, size_t width, float divisor) {
    for (size_t i = 0; i < width; i++) vector[i] /= divisor;
}

/* Of the rows from `first` up to `end`. `vector` starts zeroed. */
static void pool_rows(pooler kind, operand rows, size_t first, size_t end, size_t width,
                      float *vector) {
    if (kind == POOL_FIRST || kind == POOL_LAST || kind == POOL_MAX) {
        memcpy(vector, rows.data + (kind == POOL_LAST ? end - 1 : first) * rows.stride,
               width * sizeof *vector);
        for (size_t token = first + 1; kind == POOL_MAX && token < end; token++) {
            const float *row = rows.data + token * rows.stride;
            for (size_t i = 0; i < width; i++) vector[i] = row[i] > vector[i] ? row[i] : vector[i];
        }
        return;
    }
    double total = 0;
    for (size_t token = first; token < end; token++) {
        float share = kind == POOL_WEIGHTED_MEAN ? (float)(token + 1) : 1;
        const float *row = rows.data + token * rows.stride;
        for (size_t i = 0; i < width; i++) vector[i] += share * row[i];
        total += share;
    }
    divide(vector, width, (float)(kind == POOL_ROOT_MEAN ? sqrt(total) : total));
}

void scale_to_unit(float *vector, size_t width) {
    const double shortest = 1e-12; // as in PyTorch
    double squares = 0;
    for (size_t i = 0; i < width; i++) squares += (double)vector[i] * vector[i];
    divide(vector, width, (float)fmax(sqrt(squares), shortest));
}

/* NULL if memory ran out. */
static float *multiply(lq_job *job, const vector_layer *layer, const float *matrix,
                       const float *input) {
    float *output = arena_new(&job->memory, float, round_up(layer->outputs, LANES));
    for (size_t first = 0; output && first < layer->outputs; first += PANEL) {
        job->model->set.formats[PANEL_F32].multiply(
            &(product){.input = input,
                       .rows = 1,
                       .panel = matrix + first,
                       .panel_stride = layer->outputs * sizeof(float),
                       .depth = layer->inputs,
                       .columns = min_size(PANEL, layer->outputs - first),
                       .output = output + first});
    }
    return output;
}

static float *apply_dense(lq_job *job, const vector_layer *layer, const float *input) {
    float *output = multiply(job, layer, layer->matrix, input);
    if (layer->shortcut) input = multiply(job, layer, layer->shortcut, input);
    if (!output || !input) return NULL;
    job->model->set.combine(&(combination){.rows = 1,
                                           .columns = layer->outputs,
                                           .input = {.data = output},
                                           .bias = layer->bias,
                                           .activate = layer->activate,
                                           .addend = {.data = layer->residual ? input : NULL},
                                           .output = output});
    return output;
}

static void apply_norm(const vector_layer *layer, float *vector) {
    const double epsilon = 1e-5; // PyTorch's default
    double count = (double)layer->inputs, mean = 0, squares = 0;
    for (size_t i = 0; i < layer->inputs; i++) mean += vector[i] / count;
    for (size_t i = 0; i < layer->inputs; i++) squares += (vector[i] - mean) * (vector[i] - mean);
    double deviation = sqrt(squares / count + epsilon);
    for (size_t i = 0; i < layer->inputs; i++)
        vector[i] = (float)((vector[i] - mean) / deviation * layer->matrix[i] + layer->bias[i]);
}

float *pooling_apply(lq_job *job, const pooling *self, operand rows, size_t tokens, size_t width) {
    size_t parts = max_size(self->count, 1);
    float *vector = arena_new(&job->memory, float, parts *width + LANES);
    if (!vector) return NULL;
    if (!self->count || is_one_row(pooling_rows(self)))
        memcpy(vector, rows.data, width * sizeof *vector);
    else
        for (size_t i = 0; i < parts && self->unpooled < tokens; i++)
            pool_rows(self->poolers[i], rows, self->unpooled, tokens, width, vector + i * width);
    width *= parts;
    for (size_t i = 0; vector && i < self->steps->layer_count; i++) {
        const vector_layer *layer = &self->steps->layers[i];
        if (layer->op == VECTOR_TO_UNIT) scale_to_unit(vector, width);
        if (layer->op == VECTOR_NORM) apply_norm(layer, vector);
        if (layer->op != VECTOR_DENSE) continue;
        vector = apply_dense(job, layer, vector);
        width = layer->outputs;
    }
    return vector;
}
