/* Undoing the converter's changes to tensors. Matrices are gathered, so that their data stays in
 * the file and keeps its codes. Only small tensors are copied. */
#include "formats/gguf/translation.h"

#include "base/elementary.h"
#include "formats/encoded/encoding.h"

#include <stdio.h>

static void refuse_shape(translation *t, const tensor *view) {
    if (t->status == LQ_OK)
        t->status = fail(t->error, LQ_ERROR_FORMAT,
                         "the shape of tensor %s does not agree with the metadata", view->name);
}

float *new_values(translation *t, tensor *view) {
    if (t->status != LQ_OK) return NULL;
    view->type = DTYPE_F32;
    view->encoding = NULL;
    float *values = checkpoint_alloc(t->weights, tensor_pack(view));
    if (!values) t->status = fail_memory(t->error);
    view->data = (const char *)values;
    return values;
}

float *copy_values(translation *t, tensor *view) {
    const tensor stored = *view;
    float *values = new_values(t, view);
    size_t count = values ? tensor_elements(view) : 0;
    if (!stored.encoding)
        for (size_t i = 0; i < count; i++) values[i] = (float)tensor_read(&stored, i);
    else
        for (size_t i = 0, columns = view->shape[view->rank - 1]; i < count; i += columns)
            tensor_read_row(&stored, i / columns, 0, columns, values + i);
    return values;
}

void to_transpose(translation *t, tensor *view) {
    if (t->status == LQ_OK && view->rank > 1)
        t->status = tensor_transpose(view, t->memory, t->error);
}

void to_vector(translation *t, tensor *view) {
    if (view->encoding) copy_values(t, view);
    view->shape[0] = tensor_elements(view);
    view->rank = 1;
    tensor_pack(view);
}

void to_taps(translation *t, tensor *view) {
    if (view->rank != 2) return;
    if (view->encoding) copy_values(t, view);
    view->shape[2] = view->shape[1];
    view->shape[1] = 1;
    view->rank = 3;
    tensor_pack(view);
}

void to_logarithm(translation *t, tensor *view) {
    to_vector(t, view);
    float *values = copy_values(t, view);
    for (size_t i = 0; values && i < view->shape[0]; i++) {
        if (!(values[i] <= 0)) refuse(t, "tensor %s must not be above 0", view->name);
        values[i] = values[i] < 0 ? (float)exact_log(-(double)values[i]) : -INFINITY;
    }
}

void less_one(translation *t, tensor *view) {
    float *values = copy_values(t, view);
    for (size_t i = 0; values && i < tensor_elements(view); i++) values[i] -= 1;
}

tensor take_part(translation *t, const char *name) {
    char whole[TENSOR_MAX_NAME];
    snprintf(whole, sizeof whole, "blk.#.%s%s", name, t->suffix);
    const tensor *found = use_tensor(t, whole, t->layer);
    if (found) return *found;
    if (t->status == LQ_OK)
        t->status = fail(t->error, LQ_ERROR_FORMAT, "tensor blk.%zu.%s%s is missing", t->layer,
                         name, t->suffix);
    return *checkpoint_tensor(t->weights, 0);
}

/* ---- Orders of rows. Every layer has the same few, so each is made once ---- */

typedef struct order_key {
    size_t first, rows; /* of the stored ones */
    interleaving interleaved;
    exchange exchanged;
} order_key;

static void write_interleaving(interleaving wanted, uint32_t *order) {
    for (size_t group = 0; group < wanted.groups; group++) {
        size_t section = 0;
        for (size_t i = 0; i < MOST_RUNS; section += wanted.groups * wanted.runs[i++])
            for (size_t row = 0; row < wanted.runs[i]; row++)
                *order++ = (uint32_t)(section + group * wanted.runs[i] + row);
    }
}

static void write_exchange(exchange wanted, size_t rows, uint32_t *order) {
    size_t period = wanted.outer * wanted.inner * wanted.size;
    for (size_t row = 0; row < wanted.kept; row++) order[row] = (uint32_t)row;
    for (size_t row = wanted.kept; row < rows; row++) {
        size_t within = (row - wanted.kept) % period, run = within / wanted.size;
        size_t from = run % wanted.outer * wanted.inner + run / wanted.outer;
        order[row] = (uint32_t)(row - within + from * wanted.size + within % wanted.size);
    }
}

static bool fits(order_key key) {
    interleaving a = key.interleaved;
    exchange b = key.exchanged;
    size_t group = 0, period = checked_multiply(checked_multiply(b.outer, b.inner), b.size);
    for (size_t i = 0; i < MOST_RUNS; i++) group = checked_add(group, a.runs[i]);
    if (key.rows >= UINT32_MAX) return false;
    if (a.groups) return checked_multiply(a.groups, group) == key.rows;
    return period && b.kept < key.rows && (key.rows - b.kept) % period == 0;
}

static const uint32_t *order_for(translation *t, const tensor *view, order_key key) {
    if (!fits(key)) refuse_shape(t, view);
    if (t->status != LQ_OK) return NULL;
    size_t known = map_get(&t->orders, (span){(const char *)&key, sizeof key});
    if (known != NOT_FOUND) return t->known_orders.items[known];
    uint32_t *order = translation_alloc(t, key.rows, sizeof *order);
    order_key *kept = translation_alloc(t, 1, sizeof key);
    if (!kept) return NULL;
    *kept = key;
    if (key.interleaved.groups)
        write_interleaving(key.interleaved, order);
    else
        write_exchange(key.exchanged, key.rows, order);
    for (size_t row = 0; row < key.rows; row++) order[row] += (uint32_t)key.first;
    if (map_put(&t->orders, (span){(const char *)kept, sizeof key}, t->known_orders.count) &&
        array_push(&t->known_orders, order))
        return order;
    t->status = fail_memory(t->error);
    return NULL;
}

static void gather(translation *t, tensor *view, gathering wanted) {
    if (t->status == LQ_OK)
        t->status = in_context(t->error, tensor_gather(view, t->memory, &wanted, t->error),
                               "tensor %s", view->name);
}

static void reorder(translation *t, tensor *view, const tensor *second, order_key key,
                    size_t stack) {
    tensor parts[2] = {*view, second ? *second : *view};
    size_t count = second ? 2 : 1;
    bool is_vector = view->rank < 2;
    for (size_t i = 0; i < count; i++) {
        tensor *part = &parts[i];
        if ((part->rank < 2) != is_vector) refuse_shape(t, part);
        if (t->status != LQ_OK) return;
        if (is_vector) {
            *part = (tensor){.type = part->type,
                             .rank = 2,
                             .shape = {tensor_elements(part), 1},
                             .data = part->data};
            tensor_pack(part);
        }
        key.rows += tensor_elements(part) / part->shape[part->rank - 1];
    }
    gather(t, view, (gathering){parts, count, stack, .row_order = order_for(t, view, key)});
    if (is_vector) to_vector(t, view);
}

void interleave(translation *t, tensor *view, const tensor *second, interleaving wanted,
                size_t stack) {
    reorder(t, view, second, (order_key){.interleaved = wanted}, stack);
}

void exchange_rows(translation *t, tensor *view, exchange wanted) {
    reorder(t, view, NULL, (order_key){.exchanged = wanted}, 0);
}

static void keep_rows(translation *t, tensor *view, order_key key) {
    tensor part = *view;
    gather(t, view, (gathering){&part, 1, .row_order = order_for(t, view, key), .rows = key.rows});
}

tensor split_rows(translation *t, tensor *view, size_t cut, exchange first, exchange second) {
    tensor rest = *view;
    if (view->rank != 2 || cut >= view->shape[0]) refuse_shape(t, view);
    keep_rows(t, &rest, (order_key){cut, view->shape[0] - cut, .exchanged = second});
    keep_rows(t, view, (order_key){0, cut, .exchanged = first});
    return rest;
}

void exchange_columns(translation *t, tensor *view, exchange wanted) {
    if (view->rank != 2) refuse_shape(t, view);
    // A gathering takes the inverse order for columns.
    exchange inverse = {wanted.kept, wanted.inner, wanted.outer, wanted.size};
    const uint32_t *order =
        order_for(t, view, (order_key){.rows = view->shape[1], .exchanged = inverse});
    tensor part = *view;
    gather(t, view, (gathering){.parts = &part, .part_count = 1, .column_order = order});
}

void to_halves(translation *t, tensor *view) {
    exchange_rows(t, view, (exchange){.outer = t->head_size / 2, .inner = 2, .size = 1});
}

void with_up(translation *t, tensor *view) {
    const char *kind = strstr(view->name, "ffn_gate") + strlen("ffn_gate");
    char name[TENSOR_MAX_NAME];
    snprintf(name, sizeof name, "ffn_up%.*s", (int)strcspn(kind, "."), kind);
    tensor up = take_part(t, name);
    size_t stack = view->rank == 3 ? view->shape[0] : 0, rows = view->shape[stack ? 1 : 0];
    interleave(t, view, &up, (interleaving){max_size(stack, 1), {rows, rows}}, stack);
}
