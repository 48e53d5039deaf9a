"""Exported graphs as other programs run them, by the interfaces in docs/onnx.md alone."""

import numpy as np
import onnx
import onnx.reference
import onnxruntime


def check(path, fixed):
    """The graph is valid, has standard operators only, and if fixed has no shape left open."""
    onnx.checker.check_model(path, full_check=True)
    model = onnx.load(path, load_external_data=False)
    assert [each.domain for each in model.opset_import] == [""]
    assert not model.functions and not any(node.domain for node in model.graph.node)
    if not fixed:
        return
    assert not {node.op_type for node in model.graph.node} & {"If", "Loop", "Scan", "Shape"}
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    known = {
        each.name
        for each in [*graph.input, *graph.output, *graph.value_info]
        if each.type.tensor_type.HasField("shape")
        and all(axis.dim_value for axis in each.type.tensor_type.shape.dim)
    }
    assert {name for node in graph.node for name in node.output} <= known


class Graph:
    """Called with any arrays by name, of which it takes those that it has inputs for."""

    def __init__(self, path):
        graph = onnx.load(path, load_external_data=False).graph
        self.inputs = {each.name: each.type.tensor_type for each in graph.input}
        self.outputs = [each.name for each in graph.output]
        self.run = self.load(path)

    def __call__(self, **arrays):
        results = self.run({name: arrays[name] for name in self.inputs})
        return dict(zip(self.outputs, results, strict=True))

    def blank_cache(self, rows):
        return {
            name: np.zeros(
                [rows, *(axis.dim_value for axis in facts.shape.dim[1:])],
                onnx.helper.tensor_dtype_to_np_dtype(facts.elem_type),
            )
            for name, facts in self.inputs.items()
            if name.startswith("past_key_values.")
        }


class Runtime(Graph):
    def load(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return lambda arrays: session.run(None, arrays)


class Literal(Graph):
    """ONNX's own evaluator. It holds every half tensor in half, which a CPU runtime may not."""

    def load(self, path):
        evaluator = onnx.reference.ReferenceEvaluator(onnx.load(path))
        return lambda arrays: evaluator.run(None, arrays)


class OpenVino(Graph):
    def load(self, path):
        import openvino

        # On a CPU that has bfloat16 it would use that.
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        model = openvino.Core().compile_model(path, "CPU", settings)
        return lambda arrays: model(arrays).to_tuple()


def padded(rows, width, starts=None):
    """Gives the ids, with each row beginning at its start, and the mask."""
    ids, mask = np.zeros((2, len(rows), width), np.int64)
    for i, row in enumerate(rows):
        place = slice(start := starts[i] if starts else 0, start + len(row))
        ids[i, place], mask[i, place] = row, 1
    return ids, mask


def positions_of(mask):
    return np.maximum(mask.cumsum(1) - 1, 0)


def as_past(outputs):
    return {
        name.replace("present.", "past_key_values."): value
        for name, value in outputs.items()
        if name.startswith("present.")
    }


class FixedDecoder:
    """Feeds a decode graph one token for each row, after the tokens that `mask` holds."""

    def __init__(self, graph, mask, **others):
        self.graph, self.mask = graph, mask.copy()
        self.others = graph.blank_cache(len(mask)) | others

    def feed(self, tokens):
        positions = self.mask.sum(1)
        self.mask[np.arange(len(tokens)), self.mask.argmax(1) + positions] = 1
        outputs = self.graph(
            input_ids=np.array(tokens)[:, None],
            position_ids=positions[:, None],
            attention_mask=self.mask,
            **self.others,
        )
        self.others |= as_past(outputs)
        return outputs["logits"]


class DynamicDecoder:
    """Feeds a dynamic graph any number of tokens for each row."""

    def __init__(self, graph, rows, **others):
        self.graph, self.mask = graph, np.zeros((rows, 0), np.int64)
        self.others = graph.blank_cache(rows) | others

    def feed_many(self, ids, mask):
        self.mask = np.hstack([self.mask, mask])
        positions = positions_of(self.mask)[:, -ids.shape[1] :]
        outputs = self.graph(
            input_ids=ids, position_ids=positions, attention_mask=self.mask, **self.others
        )
        self.others |= as_past(outputs)
        return outputs["logits"]

    def feed(self, tokens):
        ids = np.array(tokens)[:, None]
        return self.feed_many(ids, np.ones_like(ids))[:, 0]
