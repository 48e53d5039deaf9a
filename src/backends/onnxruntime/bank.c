#include "backends/onnxruntime/bank.h"

#include "backends/onnx/graph_set.h"
#include "backends/onnx/operators.h"
#include "backends/onnx/serialize.h"

size_t bank_token_bytes(const bank_format *format) {
    return format->tensors * format->heads * format->head_size * element_size(format->type);
}

layout bank_layout(const bank_format *format, size_t rows, size_t slots) {
    return (layout){
        format->type,
        4,
        {(int64_t)rows, (int64_t)format->heads, (int64_t)slots, (int64_t)format->head_size}};
}

void vault_close(vault *self) {
    for (size_t i = 0; i < COUNT_OF(self->gatherers); i++) program_close(&self->gatherers[i]);
}

bank *bank_create(vault *owner, size_t rows, size_t slots) {
    size_t head = sizeof(bank) + owner->format.tensors * sizeof(ort_value *);
    bank *self = calloc(1, head + rows * sizeof(bank_row));
    if (!self) return NULL;
    *self = (bank){owner, 1, rows, slots, (bank_row *)((char *)self + head)};
    owner->bytes += rows * slots * bank_token_bytes(&owner->format);
    owner->peak_bytes = max_size(owner->peak_bytes, owner->bytes);
    return self;
}

void bank_release(bank *self) {
    if (!self || --self->references) return;
    self->owner->bytes -= self->row_count * self->slots * bank_token_bytes(&self->owner->format);
    release_values(self->tensors, self->owner->format.tensors);
    free(self);
}

void holding_set(holding *self, bank *to, size_t row) {
    if (to) to->references++;
    bank_release(self->from);
    *self = (holding){to, row};
}

size_t holding_tokens(const holding *self) {
    return self->from ? self->from->rows[self->row].tokens : 0;
}

/* Sees its banks' tensors as one list of heads' vectors, and picks from that by index. */
static void build_gatherer(circuit *c, const bank_format *format, size_t banks) {
    static const char *const names[][3] = {{"first", "first_rows", "first_slots"},
                                           {"second", "second_rows", "second_slots"}};
    extent rows = {0, "rows"}, slots = {0, "slots"};
    extent heads = SIZED(format->heads), head_size = SIZED(format->head_size);
    wire indices = circuit_input(c, "indices", ELEMENT_INT64, SHAPE(rows, heads, slots));
    wire vectors = 0;
    for (size_t i = 0; i < banks && i < COUNT_OF(names); i++) {
        shape axes = SHAPE((extent){0, names[i][1]}, heads, (extent){0, names[i][2]}, head_size);
        wire more =
            reshape(c, circuit_input(c, names[i][0], format->type, axes), SHAPE(REST, head_size));
        vectors = i ? concatenate(c, vectors, more, 0) : more;
    }
    circuit_output(c, PORT_PRESENT "gathered", gather(c, vectors, indices, 0),
                   SHAPE(rows, heads, slots, head_size));
}

static lq_status open_gatherer(vault *self, size_t banks, lq_error *error) {
    circuit c = {.opset = 13};
    serialized model = {0};
    build_gatherer(&c, &self->format, banks);
    lq_status status = serialize(&c, "gather", NULL, NULL, &model, error);
    if (status == LQ_OK)
        status = program_open(self->place, "gathering the cache", buffer_span(&model.head),
                              &self->gatherers[banks - 1], error);
    if (status != LQ_OK) program_close(&self->gatherers[banks - 1]);
    serialized_free(&model);
    circuit_free(&c);
    return status;
}

static size_t vector_count(const bank *self) {
    return self->row_count * self->owner->format.heads * self->slots;
}

/* A slot without a token repeats the row's first, as whatever is masked must still be finite. */
static void index_row(const bank *from, size_t row, size_t base, const bank *to, size_t to_row,
                      int64_t *indices) {
    size_t heads = to->owner->format.heads;
    const bank_row *placed = &to->rows[to_row];
    for (size_t head = 0; head < heads; head++) {
        size_t first = base + (row * heads + head) * from->slots + from->rows[row].first_slot;
        int64_t *out = indices + (to_row * heads + head) * to->slots;
        for (size_t slot = 0; slot < to->slots; slot++) {
            size_t token = slot - placed->first_slot;
            out[slot] = (int64_t)(first + (token < placed->tokens ? token : 0));
        }
    }
}

/* Fills `to` with the wanted rows of `first` and `second`, which may be NULL. Its other rows
 * have arbitrary contents. */
static lq_status gather_rows(vault *self, arrangement plan, bank *first, bank *second, bank *to,
                             lq_error *error) {
    size_t banks = second ? 2 : 1;
    if (!self->gatherers[banks - 1].session) TRY(open_gatherer(self, banks, error));
    layout each = bank_layout(&self->format, to->row_count, to->slots);
    each.type = ELEMENT_INT64;
    each.rank = 3;
    ort_value *inputs[3] = {0};
    void *indices = NULL;
    lq_status status = tensor_create(each, &inputs[0], &indices, error);
    for (size_t i = 0; i < plan.count && status == LQ_OK; i++) {
        const bank *from = plan.wanted[i]->from;
        if (!from || (from != first && from != second)) continue;
        index_row(from, plan.wanted[i]->row, from == first ? 0 : vector_count(first), to, i,
                  indices);
    }
    for (size_t i = 0; i < self->format.tensors && status == LQ_OK; i++) {
        inputs[1] = first->tensors[i];
        inputs[2] = second ? second->tensors[i] : NULL;
        status = program_run(&self->gatherers[banks - 1], inputs, &to->tensors[i], error);
    }
    release_values(inputs, 1);
    return status;
}

static bank *create_arranged(vault *self, arrangement plan) {
    size_t slots = plan.slots;
    for (size_t i = 0; i < plan.count; i++) slots = max_size(slots, holding_tokens(plan.wanted[i]));
    bank *made = bank_create(self, plan.rows, slots);
    for (size_t i = 0; made && i < plan.count; i++) {
        const holding *held = plan.wanted[i];
        if (held->from) made->rows[i] = held->from->rows[held->row];
        made->rows[i].first_slot = plan.flush_right ? slots - made->rows[i].tokens : 0;
    }
    return made;
}

/* The first bank among the holdings that is not `besides`, or NULL. */
static bank *next_bank(arrangement plan, const bank *besides) {
    for (size_t i = 0; i < plan.count; i++)
        if (plan.wanted[i]->from && plan.wanted[i]->from != besides) return plan.wanted[i]->from;
    return NULL;
}

static bool is_arranged(const bank *candidate, arrangement plan) {
    if (candidate->row_count != plan.rows) return false;
    for (size_t i = 0; i < plan.count; i++) {
        const holding *held = plan.wanted[i];
        const bank_row *row = &candidate->rows[i];
        if (!held->from) continue;
        size_t first_slot = plan.flush_right ? candidate->slots - row->tokens : 0;
        if (row->serial != held->from->rows[held->row].serial || row->first_slot != first_slot)
            return false;
    }
    return true;
}

/* Moves the holdings in either of two banks. */
static void move_holdings(arrangement plan, const bank *first, const bank *second, bank *to) {
    for (size_t i = 0; i < plan.count; i++) {
        holding *held = plan.wanted[i];
        if (held->from && (held->from == first || held->from == second)) holding_set(held, to, i);
    }
}

static lq_status fill_with_zeros(bank *blank, lq_error *error) {
    const bank_format *format = &blank->owner->format;
    for (size_t i = 0; i < format->tensors; i++)
        TRY(tensor_create(bank_layout(format, blank->row_count, blank->slots), &blank->tensors[i],
                          NULL, error));
    return LQ_OK;
}

lq_status vault_arrange(vault *self, arrangement plan, bank **arranged, lq_error *error) {
    bank *first = next_bank(plan, NULL);
    if (first && is_arranged(first, plan)) {
        (*arranged = first)->references++;
        for (size_t i = 0; i < plan.count; i++)
            if (plan.wanted[i]->from) holding_set(plan.wanted[i], first, i);
        return LQ_OK;
    }
    // Banks are merged two at a time, so that two small graphs serve any number of them.
    lq_status status = LQ_OK;
    *arranged = NULL;
    do {
        bank *second = next_bank(plan, first), *merged = create_arranged(self, plan);
        status = !merged ? fail_memory(error)
                 : first ? gather_rows(self, plan, first, second, merged, error)
                         : fill_with_zeros(merged, error);
        if (status == LQ_OK) move_holdings(plan, first, second, merged);
        bank_release(*arranged);
        first = *arranged = merged;
    } while (status == LQ_OK && next_bank(plan, first));
    if (status == LQ_OK) return LQ_OK;
    bank_release(*arranged);
    *arranged = NULL;
    return status;
}
