/* Finds the nodes that an adapter's tensors belong to, and the part of each that a node takes. */
#include "models/adapters/adapters.h"
#include "models/adapters/pairs.h"
#include "models/common/builder.h"

#define AS_OWN "open the model with this adapter as its `adapter_path`"

/* What the adapter has for one of the model's tensors. */
typedef struct tensor_change {
    const lora_pair *pair;
    const tensor *saved;
    tensor whole; /* that takes its place, once a node has asked for it; until then with no data */
} tensor_change;

typedef struct matcher {
    const model_spec *spec;
    const graph *network;
    bool merges;
    arena *memory;
    tensor_index base;
    ARRAY(tensor_change) wanted;
    map by_key;
} matcher;

static lq_status entry_for(matcher *self, const char *key, tensor_change **entry, lq_error *error) {
    if (map_get(&self->by_key, span_from(key)) == NOT_FOUND &&
        !(map_put(&self->by_key, span_from(key), self->wanted.count) &&
          array_push(&self->wanted, (tensor_change){0})))
        return fail_memory(error);
    *entry = &self->wanted.items[map_get(&self->by_key, span_from(key))];
    return LQ_OK;
}

static lq_status refuse_twice(const tensor *stored, lq_error *error) {
    return fail(error, LQ_ERROR_FORMAT, "%s: tensor %s is there under another name too",
                stored->file, stored->name);
}

static lq_status want_pair(matcher *self, const lora_pair *pair, lq_error *error) {
    const char *key = tensor_key(&self->base.memory, pair->module, ".weight");
    base_tensor target;
    tensor_change *entry = NULL;
    TRY(key ? pair_find_tensor(&self->base, pair, key, &target, error) : fail_memory(error));
    if (!pair_can_run(self->network, target))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "%s: %s can't change from row to row in this %s model: " AS_OWN, pair->a->file,
                    pair->module, self->spec->traits.architecture);
    TRY(entry_for(self, key, &entry, error));
    if (entry->pair) return refuse_twice(pair->a, error);
    entry->pair = pair;
    return LQ_OK;
}

static lq_status refuse_saved(const tensor *saved, const char *reason, lq_error *error) {
    return fail(error, LQ_ERROR_UNSUPPORTED, "%s: tensor %s %s: " AS_OWN, saved->file, saved->name,
                reason);
}

static lq_status want_saved(matcher *self, const saved_tensor *saved, lq_error *error) {
    const char *key = tensor_key(&self->base.memory, saved->name, "");
    if (!key) return fail_memory(error);
    base_tensor target = tensor_index_find(&self->base, key);
    if (is_of_other_tower(key)) return LQ_OK;
    if (!target.stored && (strcmp(key, HEAD_KEY) != 0 || !self->spec->source.weights))
        return refuse_saved(saved->stored, "is not among the model's", error);
    if (target.use == TENSOR_COMPUTED)
        return refuse_saved(saved->stored, "can't change from row to row", error);
    tensor_change *entry = NULL;
    TRY(entry_for(self, key, &entry, error));
    if (entry->saved) return refuse_twice(saved->stored, error);
    entry->saved = saved->stored;
    return LQ_OK;
}

/* What is saved in place of a tied head or table is saved for both. */
static lq_status want_tied(matcher *self, const saved_tensor *saved, lq_error *error) {
    const graph *network = self->network;
    value_id x = word_head(network);
    if (!x || !saved->in_place) return LQ_OK;
    const char *name = network->weights.items[network->nodes.items[x].weights[0]].name;
    const char *table = tensor_key(&self->base.memory, name, "");
    const char *key = tensor_key(&self->base.memory, saved->name, "");
    if (!table || !key) return fail_memory(error);
    bool is_head = strcmp(key, HEAD_KEY) == 0;
    if (!is_head && strcmp(key, table) != 0) return LQ_OK;
    tensor_change *entry = NULL;
    TRY(entry_for(self, is_head ? table : HEAD_KEY, &entry, error));
    if (!entry->saved) entry->saved = saved->stored;
    return LQ_OK;
}

/* The same rows and columns of another tensor. */
static weight same_part(const weight *view, weight whole) {
    tensor_place origin = view->origin;
    if (view->transposed) whole = weight_transposed(whole);
    whole = weight_rows(whole, view->transposed ? origin.column : origin.row, view->rows);
    whole = weight_columns(whole, view->transposed ? origin.row : origin.column, view->columns);
    whole.run = view->run;
    whole.run_period = view->run_period;
    whole.run_stride = view->run_period * whole.row_stride;
    return whole;
}

static bool same_shape(const tensor *a, const tensor *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

/* PEFT saves the embeddings and the head whenever it adapts either, though neither has changed. */
static lq_status compare_matrices(const tensor *a, const tensor *b, bool *equal, lq_error *error) {
    weight first = weight_of(a), second = weight_of(b);
    float *rows = malloc(2 * first.columns * sizeof *rows);
    if (!rows) return fail_memory(error);
    *equal = true;
    for (size_t row = 0; *equal && row < first.rows; row++) {
        weight_read_row(&first, row, rows);
        weight_read_row(&second, row, rows + first.columns);
        *equal = memcmp(rows, rows + first.columns, first.columns * sizeof *rows) == 0;
    }
    free(rows);
    return LQ_OK;
}

static lq_status drop_if_unchanged(tensor_change *entry, const tensor *own, lq_error *error) {
    if (!same_shape(entry->saved, own))
        return refuse_saved(entry->saved, "has another shape than the model's", error);
    bool equal = false;
    if (own->rank <= 2) TRY(compare_matrices(entry->saved, own, &equal, error));
    if (equal) entry->saved = NULL;
    return LQ_OK;
}

/* A table is read as the model runs, when the adapter's file may have been written anew. */
static lq_status copy_table(tensor *table, arena *memory, lq_error *error) {
    size_t last =
        (table->shape[0] - 1) * table->strides[0] + (table->shape[1] - 1) * table->strides[1];
    table->data = arena_copy(memory, table->data, last + 1, dtype_size(table->type));
    return table->data ? LQ_OK : fail_memory(error);
}

static lq_status make_whole(matcher *self, tensor_change *entry, const tensor *own, op_kind kind,
                            bool transposed, lq_error *error) {
    tensor *whole = &entry->whole;
    *whole = entry->saved ? *entry->saved : *own;
    whole->name = own->name;
    if (entry->saved && kind == OP_EMBED) TRY(copy_table(whole, self->memory, error));
    if (!entry->pair || (kind == OP_LINEAR && !self->merges)) return LQ_OK;
    return pair_merge(entry->pair, whole, transposed, self->memory, error);
}

static lq_status slice_pair(const lora_pair *pair, const weight *view, node_change *change,
                            lq_error *error) {
    weight outputs = *view; // its rows, as those of B
    size_t first_input = view->transposed ? view->origin.row : view->origin.column;
    tensor_place last = weight_place(view, view->rows - 1, 0);
    if (first_input + view->columns > pair->a->shape[1] ||
        (view->transposed ? last.column : last.row) >= pair->b->shape[0])
        return fail(error, LQ_ERROR_FORMAT, "%s: %s is smaller than the model's", pair->a->file,
                    pair->module);
    outputs.origin =
        (tensor_place){.row = view->transposed ? view->origin.column : view->origin.row};
    outputs.transposed = false;
    outputs.columns = pair->b->shape[1];
    change->down = weight_columns(weight_of(pair->a), first_input, view->columns);
    change->up = same_part(&outputs, weight_of(pair->b));
    change->scale = pair->scale;
    return LQ_OK;
}

/* A head and the embeddings are two modules, even where they have one tensor. */
static lq_status find_entry(matcher *self, value_id x, size_t k, tensor_change **entry,
                            lq_error *error) {
    const graph_node *subject = &self->network->nodes.items[x];
    const char *name = self->network->weights.items[subject->weights[k]].name;
    bool is_head = k == 0 && is_word_head(self->network, x);
    const char *key = is_head ? HEAD_KEY : tensor_key(&self->base.memory, name, "");
    if (!key) return fail_memory(error);
    size_t place = map_get(&self->by_key, span_from(key));
    bool applies = place != NOT_FOUND && (is_head || strcmp(key, HEAD_KEY) != 0);
    *entry = applies ? &self->wanted.items[place] : NULL;
    return LQ_OK;
}

static lq_status change_weight(matcher *self, tensor_change *entry, size_t k, node_change *change,
                               lq_error *error) {
    const graph_node *subject = &self->network->nodes.items[change->node];
    const weight *view = &self->network->weights.items[subject->weights[k]];
    const checkpoint *weights = self->spec->source.weights;
    size_t place = weights ? checkpoint_find(weights, view->name) : NOT_FOUND;
    const tensor *own = place == NOT_FOUND ? NULL : checkpoint_tensor(weights, place);
    const lora_pair *pair = entry->pair;
    if (pair && (k || subject->kind != (pair->of_table ? OP_EMBED : OP_LINEAR)))
        return fail(error, LQ_ERROR_FORMAT, "%s: the model's %s is no %s", pair->a->file,
                    pair->module, pair->of_table ? "embedding" : "linear layer");
    bool transposed = subject->kind == OP_EMBED || view->transposed;
    bool runs_pair = pair && subject->kind == OP_LINEAR && !self->merges;
    if (!own && !runs_pair)
        return fail(error, LQ_ERROR_UNSUPPORTED, "random weights can't take the adapter's %s",
                    view->name);
    if (entry->saved && !entry->whole.data) TRY(drop_if_unchanged(entry, own, error));
    if (entry->saved && subject->kind != OP_LINEAR && subject->kind != OP_EMBED &&
        subject->kind != OP_NORM)
        return refuse_saved(entry->saved, "can't change from row to row", error);
    if (pair && own) TRY(pair_check_shape(pair, own, transposed, error));
    if (runs_pair) TRY(slice_pair(pair, view, change, error));
    if (!entry->saved && (!pair || runs_pair)) return LQ_OK;
    if (!entry->whole.data) TRY(make_whole(self, entry, own, subject->kind, transposed, error));
    change->weights[k] = same_part(view, weight_of(&entry->whole));
    change->weights[k].mapped = !entry->saved;
    return LQ_OK;
}

/* The members of a stack are tensors of their own. */
static lq_status check_members(matcher *self, const weight *view, lq_error *error) {
    for (size_t i = 0; view->members && i < view->stack; i++) {
        const char *key = tensor_key(&self->base.memory, view->members[i].name, "");
        if (!key) return fail_memory(error);
        size_t place = map_get(&self->by_key, span_from(key));
        if (place != NOT_FOUND && self->wanted.items[place].saved)
            return refuse_saved(self->wanted.items[place].saved, "is an expert's", error);
    }
    return LQ_OK;
}

static lq_status change_node(matcher *self, value_id x, change_list *changes, lq_error *error) {
    node_change change = {.node = x};
    for (size_t k = 0; k < NODE_WEIGHTS; k++) {
        const weight *view =
            &self->network->weights.items[self->network->nodes.items[x].weights[k]];
        tensor_change *entry = NULL;
        TRY(check_members(self, view, error));
        if (view->name) TRY(find_entry(self, x, k, &entry, error));
        if (entry) TRY(change_weight(self, entry, k, &change, error));
    }
    if (!change.down.data && !change.weights[0].data && !change.weights[1].data) return LQ_OK;
    return array_push(changes, change) ? LQ_OK : fail_memory(error);
}

static lq_status match(matcher *self, const peft_adapter *adapter, change_list *changes,
                       lq_error *error) {
    TRY(tensor_index_open(&self->base, self->spec, error));
    for (size_t i = 0; i < adapter->pairs.count; i++)
        if (!adapter->pairs.items[i].merged) TRY(want_pair(self, &adapter->pairs.items[i], error));
    for (size_t i = 0; adapter != self->spec->adapter && i < adapter->saved.count; i++)
        TRY(want_saved(self, &adapter->saved.items[i], error));
    for (size_t i = 0; adapter != self->spec->adapter && i < adapter->saved.count; i++)
        TRY(want_tied(self, &adapter->saved.items[i], error));
    for (value_id x = 1; x < self->network->nodes.count; x++)
        TRY(change_node(self, x, changes, error));
    return LQ_OK;
}

lq_status adapter_changes(const model_spec *spec, const peft_adapter *adapter, bool merges,
                          arena *memory, change_list *changes, lq_error *error) {
    matcher self = {.spec = spec, .network = &spec->network, .merges = merges, .memory = memory};
    lq_status status = match(&self, adapter, changes, error);
    tensor_index_close(&self.base);
    array_free(&self.wanted);
    map_free(&self.by_key);
    return status;
}
