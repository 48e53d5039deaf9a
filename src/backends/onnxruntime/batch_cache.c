#include "backends/onnxruntime/batch_cache.h"

#include "backends/onnx/graph_set.h"
#include "backends/onnx/operators.h"
#include "backends/onnx/serialize.h"

size_t cache_token_bytes(const cache_format *format) {
    size_t elements = 0;
    for (size_t i = 0; i < format->tensors; i++)
        elements += format->shapes[i].heads * format->shapes[i].head_size;
    return elements * element_size(format->type);
}

layout batch_cache_layout(const cache_format *format, size_t index, size_t rows, size_t slots) {
    cached_shape each = format->shapes[index];
    return (layout){
        .type = format->type,
        .rank = 4,
        .sizes = {(int64_t)rows, (int64_t)each.heads, (int64_t)slots, (int64_t)each.head_size}};
}

void cache_pool_close(cache_pool *self) {
    for (size_t i = 0; i < COUNT_OF(self->gatherers); i++) program_close(&self->gatherers[i]);
}

batch_cache *batch_cache_create(cache_pool *owner, size_t rows, size_t slots) {
    size_t head = sizeof(batch_cache) + owner->format.tensors * sizeof(ort_value *);
    batch_cache *self = calloc(1, head + rows * sizeof(cached_row));
    if (!self) return NULL;
    *self = (batch_cache){.owner = owner,
                          .references = 1,
                          .row_count = rows,
                          .slots = slots,
                          .rows = (cached_row *)((char *)self + head)};
    owner->bytes += rows * slots * cache_token_bytes(&owner->format);
    owner->peak_bytes = max_size(owner->peak_bytes, owner->bytes);
    return self;
}

void batch_cache_release(batch_cache *self) {
    if (!self || --self->references) return;
    self->owner->bytes -= self->row_count * self->slots * cache_token_bytes(&self->owner->format);
    release_values(self->tensors, self->owner->format.tensors);
    free(self);
}

void row_ref_set(row_ref *self, batch_cache *to, size_t row) {
    if (to) to->references++;
    batch_cache_release(self->from);
    *self = (row_ref){.from = to, .row = row};
}

size_t row_ref_tokens(const row_ref *self) {
    return self->from ? self->from->rows[self->row].tokens : 0;
}

/* Sees its batch caches' tensors as one list of heads' vectors, and picks from that by index. */
static void build_gatherer(circuit *c, const cache_format *format, size_t sources) {
    static const char *const names[][3] = {{"first", "first_rows", "first_slots"},
                                           {"second", "second_rows", "second_slots"}};
    extent rows = {.name = "rows"}, slots = {.name = "slots"};
    extent heads = {.name = "heads"}, head_size = {.name = "head_size"};
    wire indices = circuit_input(c, "indices", ELEMENT_INT64, SHAPE(rows, heads, slots));
    wire vectors = 0;
    for (size_t i = 0; i < sources && i < COUNT_OF(names); i++) {
        shape axes =
            SHAPE((extent){.name = names[i][1]}, heads, (extent){.name = names[i][2]}, head_size);
        wire more = circuit_input(c, names[i][0], format->type, axes);
        more = reshape(c, more, SHAPE(REST, measure(c, more, 3, head_size.name)));
        vectors = i ? concatenate(c, vectors, more, 0) : more;
    }
    circuit_output(c, PORT_PRESENT "gathered", gather(c, vectors, indices, 0),
                   SHAPE(rows, heads, slots, head_size));
}

static lq_status open_gatherer(cache_pool *self, size_t sources, lq_error *error) {
    circuit c = {.opset = 13};
    serialized model = {0};
    build_gatherer(&c, &self->format, sources);
    lq_status status = serialize(&c, "gather", NULL, NULL, &model, error);
    if (status == LQ_OK)
        status = program_open(self->place, "gathering the cache", buffer_span(&model.head),
                              &self->gatherers[sources - 1], error);
    if (status != LQ_OK) program_close(&self->gatherers[sources - 1]);
    serialized_free(&model);
    circuit_free(&c);
    return status;
}

/* A slot without a token repeats the row's first, as whatever is masked must still be finite. */
static void index_row(const batch_cache *from, size_t row, size_t base, const batch_cache *to,
                      size_t to_row, size_t heads, int64_t *indices) {
    const cached_row *placed = &to->rows[to_row];
    for (size_t head = 0; head < heads; head++) {
        size_t first = base + (row * heads + head) * from->slots + from->rows[row].first_slot;
        int64_t *out = indices + (to_row * heads + head) * to->slots;
        for (size_t slot = 0; slot < to->slots; slot++) {
            size_t token = slot - placed->first_slot;
            out[slot] = (int64_t)(first + (token < placed->tokens ? token : 0));
        }
    }
}

/* The gatherer's indices for tensors of this many heads. */
static lq_status index_rows(arrangement goal, const batch_cache *first, const batch_cache *second,
                            const batch_cache *to, size_t heads, ort_value **made,
                            lq_error *error) {
    layout each = {.type = ELEMENT_INT64,
                   .rank = 3,
                   .sizes = {(int64_t)to->row_count, (int64_t)heads, (int64_t)to->slots}};
    void *indices = NULL;
    release_values(made, 1);
    TRY(tensor_create(each, made, &indices, error));
    for (size_t i = 0; i < goal.count; i++) {
        const batch_cache *from = goal.wanted[i]->from;
        if (!from || (from != first && from != second)) continue;
        size_t base = from == first ? 0 : first->row_count * heads * first->slots;
        index_row(from, goal.wanted[i]->row, base, to, i, heads, indices);
    }
    return LQ_OK;
}

/* Fills `to` with the wanted rows of `first` and `second`, which may be NULL. Its other rows
 * have arbitrary contents. */
static lq_status gather_rows(cache_pool *self, arrangement goal, batch_cache *first,
                             batch_cache *second, batch_cache *to, lq_error *error) {
    size_t sources = second ? 2 : 1;
    if (!self->gatherers[sources - 1].session) TRY(open_gatherer(self, sources, error));
    const cached_shape *shapes = self->format.shapes;
    ort_value *inputs[3] = {0};
    lq_status status = LQ_OK;
    for (size_t i = 0; i < self->format.tensors && status == LQ_OK; i++) {
        if (!i || shapes[i].heads != shapes[i - 1].heads)
            status = index_rows(goal, first, second, to, shapes[i].heads, &inputs[0], error);
        inputs[1] = first->tensors[i];
        inputs[2] = second ? second->tensors[i] : NULL;
        if (status == LQ_OK)
            status = program_run(&self->gatherers[sources - 1], inputs, &to->tensors[i], error);
    }
    release_values(inputs, 1);
    return status;
}

static batch_cache *create_arranged(cache_pool *self, arrangement goal) {
    size_t slots = goal.slots;
    for (size_t i = 0; i < goal.count; i++) slots = max_size(slots, row_ref_tokens(goal.wanted[i]));
    batch_cache *made = batch_cache_create(self, goal.rows, slots);
    for (size_t i = 0; made && i < goal.count; i++) {
        const row_ref *held = goal.wanted[i];
        if (held->from) made->rows[i] = held->from->rows[held->row];
        made->rows[i].first_slot = goal.flush_right ? slots - made->rows[i].tokens : 0;
    }
    return made;
}

/* The first batch cache among the row references that is not `besides`, or NULL. */
static batch_cache *next_source(arrangement goal, const batch_cache *besides) {
    for (size_t i = 0; i < goal.count; i++)
        if (goal.wanted[i]->from && goal.wanted[i]->from != besides) return goal.wanted[i]->from;
    return NULL;
}

static bool is_arranged(const batch_cache *candidate, arrangement goal) {
    if (candidate->row_count != goal.rows) return false;
    for (size_t i = 0; i < goal.count; i++) {
        const row_ref *held = goal.wanted[i];
        const cached_row *row = &candidate->rows[i];
        if (!held->from) continue;
        size_t first_slot = goal.flush_right ? candidate->slots - row->tokens : 0;
        if (row->serial != held->from->rows[held->row].serial || row->first_slot != first_slot)
            return false;
    }
    return true;
}

/* Moves the row references in either of two batch caches. */
static void move_refs(arrangement goal, const batch_cache *first, const batch_cache *second,
                      batch_cache *to) {
    for (size_t i = 0; i < goal.count; i++) {
        row_ref *held = goal.wanted[i];
        if (held->from && (held->from == first || held->from == second)) row_ref_set(held, to, i);
    }
}

static lq_status fill_with_zeros(batch_cache *blank, lq_error *error) {
    const cache_format *format = &blank->owner->format;
    for (size_t i = 0; i < format->tensors; i++)
        TRY(tensor_create(batch_cache_layout(format, i, blank->row_count, blank->slots),
                          &blank->tensors[i], NULL, error));
    return LQ_OK;
}

lq_status cache_pool_arrange(cache_pool *self, arrangement goal, batch_cache **arranged,
                             lq_error *error) {
    batch_cache *first = next_source(goal, NULL);
    if (first && is_arranged(first, goal)) {
        (*arranged = first)->references++;
        for (size_t i = 0; i < goal.count; i++)
            if (goal.wanted[i]->from) row_ref_set(goal.wanted[i], first, i);
        return LQ_OK;
    }
    // Sources are merged two at a time, so that two small graphs serve any number of them.
    lq_status status = LQ_OK;
    *arranged = NULL;
    do {
        batch_cache *second = next_source(goal, first), *merged = create_arranged(self, goal);
        status = !merged ? fail_memory(error)
                 : first ? gather_rows(self, goal, first, second, merged, error)
                         : fill_with_zeros(merged, error);
        if (status == LQ_OK) move_refs(goal, first, second, merged);
        batch_cache_release(*arranged);
        first = *arranged = merged;
    } while (status == LQ_OK && next_source(goal, first));
    if (status == LQ_OK) return LQ_OK;
    batch_cache_release(*arranged);
    *arranged = NULL;
    return status;
}
