#include "backends/onnx/serialize.h"

#include "backends/onnx/protobuf.h"
#include "backends/onnx/schema.h"

#include <stdio.h>

static const wire_source *source_of(const circuit *c, wire x) {
    return &c->wires.items[x - 1];
}

/* Whether an output depends on each wire. A gate's first result stands for them all. */
static void mark_live(const circuit *c, bool *live) {
    for (size_t i = 0; i < c->outputs.count; i++) live[c->outputs.items[i]] = true;
    for (size_t i = c->gates.count; i--;) {
        const gate *each = &c->gates.items[i];
        for (size_t k = 1; k < each->results; k++)
            live[each->first_result] |= live[each->first_result + k];
        for (size_t k = 0; k < MOST_OPERANDS; k++)
            live[each->inputs[k]] |= live[each->first_result];
    }
}

static void append_gate(buffer *out, const circuit *c, const gate *each) {
    size_t inputs = MOST_OPERANDS;
    while (inputs && !each->inputs[inputs - 1]) inputs--;
    for (size_t i = 0; i < inputs; i++)
        protobuf_string(out, NODE_INPUT,
                        each->inputs[i] ? source_of(c, each->inputs[i])->name : "");
    for (wire i = 0; i < each->results; i++)
        protobuf_string(out, NODE_OUTPUT, source_of(c, each->first_result + i)->name);
    protobuf_string(out, NODE_NAME, each->name);
    protobuf_string(out, NODE_OP, each->op);
    buffer_append(out, each->attributes);
}

static void append_port(buffer *out, const wire_source *port) {
    buffer inner = {0}, outer = {0};
    for (const extent *axis = port->axes.axes; axis < port->axes.axes + port->axes.rank; axis++) {
        if (axis->name)
            protobuf_string(&inner, DIMENSION_NAME, axis->name);
        else
            protobuf_integer(&inner, DIMENSION_SIZE, axis->size);
        protobuf_message(&outer, SHAPE_DIMENSION, &inner);
    }
    protobuf_integer(&inner, TENSOR_TYPE_ELEMENT, port->type);
    protobuf_message(&inner, TENSOR_TYPE_SHAPE, &outer);
    protobuf_message(&outer, TYPE_TENSOR, &inner);
    protobuf_string(out, VALUE_NAME, port->name);
    protobuf_message(out, VALUE_TYPE, &outer);
    buffer_free(&inner);
    buffer_free(&outer);
}

static void describe_tensor(buffer *out, const char *name, element type, shape axes) {
    for (size_t i = 0; i < axes.rank; i++)
        protobuf_integer(out, TENSOR_DIMENSION, axes.axes[i].size);
    protobuf_integer(out, TENSOR_ELEMENT, type);
    protobuf_string(out, TENSOR_NAME, name);
}

static void append_external(buffer *out, const stored_weight *stored, const char *file) {
    char offset[24], length[24];
    snprintf(offset, sizeof offset, "%zu", stored->offset);
    snprintf(length, sizeof length, "%zu", stored->size);
    const char *const entries[][2] = {{"location", file}, {"offset", offset}, {"length", length}};
    describe_tensor(out, stored->name, stored->type, stored_weight_shape(stored));
    buffer entry = {0};
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        protobuf_string(&entry, ENTRY_KEY, entries[i][0]);
        protobuf_string(&entry, ENTRY_VALUE, entries[i][1]);
        protobuf_message(out, TENSOR_EXTERNAL_DATA, &entry);
    }
    buffer_free(&entry);
    protobuf_integer(out, TENSOR_LOCATION, LOCATION_EXTERNAL);
}

/* An initializer, up to its values. */
static void begin_embedded(buffer *out, const stored_weight *stored) {
    buffer start = {0};
    describe_tensor(&start, stored->name, stored->type, stored_weight_shape(stored));
    protobuf_begin(&start, TENSOR_RAW_DATA, stored->size);
    protobuf_begin(out, GRAPH_INITIALIZER, start.size + stored->size);
    buffer_append(out, buffer_span(&start));
    out->failed |= start.failed;
    buffer_free(&start);
}

/* Appends the graph but for its embedded weights. Returns the bytes that those will take. */
static size_t append_graph(buffer *out, const circuit *c, const bool *live,
                           const weight_store *store, const char *weights_file,
                           serialized *result) {
    buffer part = {0};
    size_t streamed = 0;
    for (size_t i = 0; i < c->gates.count; i++) {
        if (!live[c->gates.items[i].first_result]) continue;
        append_gate(&part, c, &c->gates.items[i]);
        protobuf_message(out, GRAPH_NODE, &part);
    }
    for (wire x = 1; x <= c->wires.count; x++) {
        const wire_source *source = source_of(c, x);
        if (!live[x] || source->kind == WIRE_RESULT) continue;
        if (source->kind == WIRE_INPUT) {
            append_port(&part, source);
            protobuf_message(out, GRAPH_INPUT, &part);
        } else if (source->kind == WIRE_CONSTANT) {
            describe_tensor(&part, source->name, source->type, source->axes);
            protobuf_bytes(&part, TENSOR_RAW_DATA, source->data);
            protobuf_message(out, GRAPH_INITIALIZER, &part);
        } else if (store->all.items[source->index].external) {
            append_external(&part, &store->all.items[source->index], weights_file);
            protobuf_message(out, GRAPH_INITIALIZER, &part);
        } else {
            stored_weight *stored = &store->all.items[source->index];
            begin_embedded(&part, stored);
            streamed += part.size + stored->size;
            part.size = 0;
            out->failed |= part.failed || !array_push(&result->embedded, stored);
        }
    }
    for (size_t i = 0; i < c->outputs.count; i++) {
        append_port(&part, source_of(c, c->outputs.items[i]));
        protobuf_message(out, GRAPH_OUTPUT, &part);
    }
    buffer_free(&part);
    return streamed;
}

/* The oldest that the opset allows, since a runtime refuses any newer than its own. */
static int64_t ir_version(size_t opset) {
    return opset >= 21 ? 10 : opset >= 19 ? 9 : opset >= 15 ? 8 : 7;
}

lq_status serialize(const circuit *c, const char *name, const weight_store *store,
                    const char *weights_file, serialized *result, lq_error *error) {
    bool *live = c->failed ? NULL : calloc(c->wires.count + 1, sizeof *live);
    if (!live) return fail_memory(error);
    mark_live(c, live);
    buffer *out = &result->head, part = {0};
    protobuf_integer(out, MODEL_IR_VERSION, ir_version(c->opset));
    protobuf_string(out, MODEL_PRODUCER_NAME, "loquo");
    protobuf_string(out, MODEL_PRODUCER_VERSION, LQ_VERSION);
    protobuf_string(&part, OPSET_DOMAIN, "");
    protobuf_integer(&part, OPSET_VERSION, (int64_t)c->opset);
    protobuf_message(out, MODEL_OPSET, &part);

    protobuf_string(&part, GRAPH_NAME, name);
    size_t streamed = append_graph(&part, c, live, store, weights_file, result);
    protobuf_begin(out, MODEL_GRAPH, part.size + streamed);
    buffer_append(out, buffer_span(&part));
    out->failed |= part.failed;
    result->size = out->size + streamed;
    buffer_free(&part);
    free(live);
    return buffer_status(out, error);
}

lq_status serialized_write(const serialized *model, weight_sink *out, lq_error *error) {
    lq_status status = writer_append(&out->file, buffer_span(&model->head), error);
    buffer start = {0};
    for (size_t i = 0; i < model->embedded.count && status == LQ_OK; i++) {
        start.size = 0;
        begin_embedded(&start, model->embedded.items[i]);
        status = start.failed ? fail_memory(error)
                              : writer_append(&out->file, buffer_span(&start), error);
        if (status == LQ_OK) status = stored_weight_write(model->embedded.items[i], out, error);
    }
    buffer_free(&start);
    return status;
}

void serialized_free(serialized *model) {
    buffer_free(&model->head);
    array_free(&model->embedded);
    model->size = 0;
}
