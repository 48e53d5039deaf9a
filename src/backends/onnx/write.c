/* Builds a set's graphs and writes them. Weights go into a file of their own if several graphs
 * share them, or if one graph is too large for protobuf. */
#include "backends/onnx/interfaces.h"
#include "backends/onnx/serialize.h"
#include "base/file.h"

typedef struct draft {
    const onnx_subject *subject;
    graph_set *set;
    weight_store weights;
    circuit circuits[ROLES];
    serialized files[ROLES];
    weight_sink out;
} draft;

#define FOR_EACH_GRAPH(self, role)                      \
    for (graph_role role = 0; (role) < ROLES; (role)++) \
        if ((self)->set->graphs[role])

static void build(draft *self, graph_role role) {
    circuit *c = &self->circuits[role];
    size_t nodes = self->subject->network->nodes.count;
    c->opset = self->set->opset;
    lowering l = {.out = c,
                  .model = self->subject->network,
                  .weights = &self->weights,
                  .math = self->set->math == LQ_MATH_FP16 ? ELEMENT_HALF : ELEMENT_FLOAT};
    l.values = circuit_alloc(c, nodes, sizeof *l.values);
    l.states = circuit_alloc(c, nodes, sizeof *l.states);
    l.needed = circuit_alloc(c, nodes, sizeof *l.needed);
    l.tables = circuit_alloc(c, l.model->rotaries.count, sizeof *l.tables);
    if (!c->failed) build_graph(&l, self->subject, self->set, role);
}

static lq_status serialize_graph(draft *self, graph_role role, lq_error *error) {
    serialized_free(&self->files[role]);
    return serialize(&self->circuits[role], self->subject->architecture, &self->weights,
                     self->set->weights, &self->files[role], error);
}

static lq_status open_file(draft *self, arena *memory, const char *folder, const char *name,
                           lq_error *error) {
    const char *path = path_join(memory, folder, name);
    return path ? writer_open(&self->out.file, path, 0, error) : fail_memory(error);
}

static lq_status move_weights_out(draft *self, arena *memory, const char *folder, lq_error *error) {
    self->set->weights =
        self->set->math == LQ_MATH_FP16 ? "weights_fp16.onnx_data" : "weights_fp32.onnx_data";
    TRY(open_file(self, memory, folder, self->set->weights, error));
    FOR_EACH_GRAPH(self, role) {
        for (size_t i = 0; i < self->files[role].embedded.count; i++)
            TRY(stored_weight_move_out(self->files[role].embedded.items[i], &self->out, error));
        TRY(serialize_graph(self, role, error));
    }
    return writer_finish(&self->out.file, error);
}

static lq_status write_all(draft *self, arena *memory, const char *folder, lq_error *error) {
    size_t count = 0, size = 0;
    FOR_EACH_GRAPH(self, role) build(self, role);
    FOR_EACH_GRAPH(self, role) {
        TRY(serialize_graph(self, role, error));
        count++;
        size += self->files[role].size;
    }
    for (size_t i = 0; i < self->weights.all.count; i++)
        self->out.total += self->weights.all.items[i].size;
    if (count > 1 || size > ONNX_MOST_BYTES) TRY(move_weights_out(self, memory, folder, error));
    FOR_EACH_GRAPH(self, role) {
        if (self->files[role].size > ONNX_MOST_BYTES)
            return fail(error, LQ_ERROR_UNSUPPORTED,
                        "%s would pass ONNX's limit of 2 GB even without its weights",
                        self->set->graphs[role]);
        TRY(open_file(self, memory, folder, self->set->graphs[role], error));
        TRY(serialized_write(&self->files[role], &self->out, error));
        TRY(writer_finish(&self->out.file, error));
    }
    return LQ_OK;
}

lq_status onnx_write(arena *memory, const onnx_subject *subject, graph_set *set, const char *folder,
                     lq_progress_callback progress, void *user, lq_error *error) {
    draft self = {.subject = subject, .set = set, .out = {.progress = progress, .user = user}};
    lq_status status = write_all(&self, memory, folder, error);
    writer_close(&self.out.file);
    for (graph_role role = 0; role < ROLES; role++) {
        serialized_free(&self.files[role]);
        circuit_free(&self.circuits[role]);
    }
    weight_store_free(&self.weights);
    return status;
}
