#include "backends/onnx/weights.h"

#include "base/half.h"

enum {
    BLOCK_BYTES = 1 << 20,
    PAGE = 4096, /* a runtime maps a weight only if it begins on one */
    HALF_INFINITY = 0x7C00
};

void weight_store_free(weight_store *store) {
    arena_free(&store->memory);
    array_free(&store->all);
}

/* Slices and forms of one tensor are told apart by a number. */
static bool find_or_add(weight_store *store, stored_weight wanted, size_t *index) {
    size_t namesakes = 0;
    for (*index = 0; *index < store->all.count; ++*index) {
        const stored_weight *other = &store->all.items[*index];
        if (weight_same(&other->view, &wanted.view) && other->form == wanted.form &&
            other->type == wanted.type)
            return true;
        namesakes += strcmp(other->view.name, wanted.view.name) == 0;
    }
    wanted.name = namesakes ? arena_printf(&store->memory, "%s_%zu", wanted.view.name, namesakes)
                            : wanted.view.name;
    wanted.size = weight_matrices(&wanted.view) * wanted.view.rows * wanted.view.columns *
                  element_size(wanted.type);
    return wanted.name && array_push(&store->all, wanted);
}

wire weight_store_use(weight_store *store, circuit *c, weight view, initializer_form form,
                      element type) {
    size_t index = 0;
    c->failed =
        c->failed ||
        !find_or_add(store, (stored_weight){.name = NULL, .view = view, .form = form, .type = type},
                     &index);
    return c->failed ? 0 : circuit_weight(c, store->all.items[index].name, type, index);
}

shape stored_weight_shape(const stored_weight *stored) {
    size_t rows = stored->view.rows, columns = stored->view.columns;
    if (stored->form == FORM_VECTOR) return SHAPE(SIZED(rows * columns));
    if (stored->form == FORM_LSTM) return SHAPE(SIZED(1), SIZED(rows), SIZED(columns));
    if (stored->form == FORM_STACK)
        return SHAPE(SIZED(stored->view.stack), SIZED(rows), SIZED(columns));
    return SHAPE(SIZED(weight_matrices(&stored->view) * rows), SIZED(columns));
}

size_t lstm_gate_at(size_t place) {
    return (size_t[]){0, 3, 1, 2}[place];
}

static lq_status narrow_row(const weight *view, const float *values, char *out, lq_error *error) {
    for (size_t i = 0; i < view->columns; i++) {
        uint16_t half = narrow_f16(values[i]);
        if ((half & HALF_INFINITY) == HALF_INFINITY && isfinite(values[i]))
            return fail(error, LQ_ERROR_UNSUPPORTED,
                        "tensor %s holds %g, which is too large for `math` fp16", view->name,
                        values[i]);
        memcpy(out + i * sizeof half, &half, sizeof half);
    }
    return LQ_OK;
}

static lq_status write_block(const stored_weight *stored, size_t first, size_t count,
                             float *scratch, file_writer *out, lq_error *error) {
    const weight *view = &stored->view;
    size_t row_size = view->columns * element_size(stored->type);
    bool half = stored->type == ELEMENT_HALF;
    bool as_it_is = view->type == (half ? DTYPE_F16 : DTYPE_F32) && view->column_stride == 1;
    if (as_it_is && view->run == view->rows && view->row_stride == view->columns)
        return writer_append(out, (span){weight_row(view, first), count * row_size}, error);
    for (size_t row = first; row < first + count; row++) {
        char *place = NULL;
        TRY(writer_extend(out, row_size, &place, error));
        if (!as_it_is) weight_read_row(view, row, scratch);
        if (!as_it_is && half)
            TRY(narrow_row(view, scratch, place, error));
        else
            memcpy(place, as_it_is ? weight_row(view, row) : (const char *)scratch, row_size);
    }
    return LQ_OK;
}

static lq_status write_rows(const stored_weight *stored, size_t first, size_t count, float *scratch,
                            weight_sink *out, lq_error *error) {
    size_t block = divide_up(BLOCK_BYTES, stored->view.columns * sizeof(float));
    for (size_t end = first + count; first < end; first += block) {
        size_t rows = min_size(block, end - first);
        TRY(write_block(stored, first, rows, scratch, &out->file, error));
        weight_release_rows(&stored->view, first, rows);
        out->written += stored->size / stored->view.rows * rows;
        double part = fmin((double)out->written / (double)out->total, 1);
        if (out->progress && !out->progress(out->user, part))
            return fail(error, LQ_CANCELLED, "the export was cancelled");
    }
    return LQ_OK;
}

lq_status stored_weight_write(const stored_weight *stored, weight_sink *out, lq_error *error) {
    float *scratch = malloc(stored->view.columns * sizeof *scratch);
    lq_status status = scratch ? LQ_OK : fail_memory(error);
    size_t parts = stored->form == FORM_LSTM ? 4 : 1;
    size_t rows = stored->view.rows / parts;
    stored_weight one = *stored;
    one.size /= weight_matrices(&stored->view);
    for (size_t i = 0; i < weight_matrices(&stored->view); i++) {
        one.view = weight_from_stack(stored->view, i);
        for (size_t part = 0; part < parts && status == LQ_OK; part++)
            status = write_rows(&one, lstm_gate_at(part) * rows, rows, scratch, out, error);
    }
    free(scratch);
    return status;
}

lq_status stored_weight_move_out(stored_weight *stored, weight_sink *out, lq_error *error) {
    static const char padding[PAGE];
    if (stored->external || stored->size < PAGE / 4) return LQ_OK;
    stored->external = true;
    stored->offset = round_up(out->file.size, PAGE);
    TRY(writer_append(&out->file, (span){padding, stored->offset - out->file.size}, error));
    return stored_weight_write(stored, out, error);
}
