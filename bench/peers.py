"""The runtimes that take an exported graph, and a race in which every answer is checked."""

import json
import re
import tempfile
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from queue import Queue
from typing import Any

from bench import common

# isort: split
import nncf
import numpy as np
import onnx
import onnxruntime
import openvino
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from torch import Tensor

Network = Callable[..., Sequence[Tensor]]
Ids = Sequence[int]
Loaders = Mapping[str, Mapping[str, Callable[[str], Callable[[], Sequence[Any]]]]]
"""For each precision, each peer's loader. What that returns gives the answers for all the rows."""

IN_THE_RACE = 0.7  # of the best rate in the heat
PACKAGES = ["onnxruntime", "openvino", "ctranslate2", "torch"]

torch.set_grad_enabled(False)


def sorted_batches(rows: Sequence[Ids], size: int, every: int) -> list[list[Ids]]:
    """One in `every` of the batches of rows sorted longest first: a sample that is no more padded
    than the whole."""
    ordered = sorted(rows, key=len, reverse=True)
    batches = [ordered[first : first + size] for first in range(0, len(rows), size)]
    return batches[every // 2 :: every]


def padded(rows: Sequence[Ids]) -> tuple[Tensor, Tensor]:
    """The ids and the attention mask."""
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    lengths = torch.tensor([len(row) for row in rows])
    return ids, (torch.arange(ids.shape[1]) < lengths[:, None]).long()


class Exported(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, function: Network) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: Tensor) -> Sequence[Tensor]:
        return self.function(*inputs)


def export(
    name: str,
    model: torch.nn.Module,
    function: Network,
    example: Callable[[], Sequence[Tensor]],
    axes: Sequence[Sequence[int]],
) -> Path:
    """Writes a function of a model as ONNX. `axes` are those of each input that vary."""

    def write(path: Path) -> None:
        varying = {f"input{number}": list(each) for number, each in enumerate(axes)}
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                Exported(model, function).eval(),
                tuple(example()),
                path,
                input_names=list(varying),
                dynamic_axes=varying,
                opset_version=17,
                dynamo=False,
            )

    return common.cached(f"{name}.onnx", write)


def onnx_runtime(path: Path, precision: str, threads: int) -> Network:
    if precision == "int8":
        floats = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        write = partial(quantize_dynamic, path, extra_options=floats)
        path = common.cached(f"{path.stem}-int8.onnx", write)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [given.name for given in session.get_inputs()]

    def run(*inputs: Tensor) -> list[Tensor]:
        feed = {name: given.numpy() for name, given in zip(names, inputs, strict=True)}
        return [torch.from_numpy(output) for output in session.run(None, feed)]

    return run


def calibrated(path: Path, examples: Callable[[], Iterable[Sequence[Tensor]]]) -> Path:
    """An int8 copy for OpenVINO, whose activations have fixed scales."""

    def write(quantized: Path) -> None:
        data = nncf.Dataset([[given.numpy() for given in inputs] for inputs in examples()])
        model = openvino.Core().read_model(path)
        model = nncf.quantize(model, data, model_type=nncf.ModelType.TRANSFORMER)
        openvino.save_model(model, quantized, compress_to_fp16=False)

    return common.cached(f"{path.stem}-int8.xml", write)


def open_vino(path: Path, precision: str, threads: int, streams: int) -> Network:
    """As many callers as `streams` may run it at once."""
    settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": streams}
    hint = {"INFERENCE_PRECISION_HINT": "f32"} if precision == "exact" else {}
    model = openvino.Core().compile_model(path, "CPU", settings | hint)
    idle: Queue[Any] = Queue()
    for _ in range(streams):
        idle.put(model.create_infer_request())

    def run(*inputs: Tensor) -> list[Tensor]:
        request = idle.get()
        arrays = [np.ascontiguousarray(given.numpy()) for given in inputs]
        outputs = request.infer(arrays, share_inputs=True).to_tuple()
        idle.put(request)
        return [torch.from_numpy(output) for output in outputs]

    return run


def quantized(model: torch.nn.Module) -> Any:
    """A copy in PyTorch's int8."""
    with warnings.catch_warnings(action="ignore"):
        return torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear, torch.nn.LSTM})


def each_batch(
    work: Callable[[Any], Iterable[Any]], batches: Sequence[Any], streams: int, threads: int
) -> list[Any]:
    """The answers for every row. Each of the streams gives PyTorch its share of the threads."""

    def run(batch: Any) -> list[Any]:
        torch.set_num_threads(threads // streams)
        with torch.inference_mode():
            return list(work(batch))

    with ThreadPoolExecutor(streams) as pool:
        return [answer for answers in pool.map(run, batches) for answer in answers]


def encoder_loaders(
    graph: Path,
    config: Any,
    pytorch: Callable[[str], Network],
    inputs: Sequence[Sequence[Tensor]],
    threads: int,
) -> Loaders:
    """The peers of an encoder like BERT, which run one batch on each core."""

    def fuse(made: Path) -> None:
        sizes = config.num_attention_heads, config.hidden_size
        optimize_model(str(graph), "bert", *sizes, opt_level=0).save_model_to_file(str(made))

    def runner(network: Network) -> Callable[[], list[Any]]:
        return partial(each_batch, lambda given: network(*given)[0], inputs, threads, threads)

    def with_onnx_runtime(precision: str) -> Callable[[], list[Any]]:
        return runner(onnx_runtime(common.cached(f"{graph.stem}-fused.onnx", fuse), precision, 1))

    def with_open_vino(precision: str) -> Callable[[], list[Any]]:
        path = calibrated(graph, lambda: inputs) if precision == "int8" else graph
        return runner(open_vino(path, precision, threads, threads))

    with_bf16 = {
        "OpenVINO": with_open_vino,
        "PyTorch": lambda precision: runner(pytorch(precision)),
    }
    everyone = {"ONNX Runtime": with_onnx_runtime, **with_bf16}
    return {"exact": everyone, "bf16": with_bf16, "int8": everyone}


@dataclass(frozen=True)
class Work:
    """Rows for loquo and for its peers."""

    name: str
    model: Path
    rows: Sequence[Ids]
    command: str
    key: str  # of the answer in a result
    settings: Mapping[str, object]  # of each row
    runs: int  # in one process, of which the first is cold
    agreement: Callable[[Sequence[Any], Sequence[Any]], float]  # with `exact`, up to 1
    least_agreement: Mapping[str, float]  # for a peer to count, in each precision
    peers: Loaders


def loquo(work: Work, command: str, precision: str, *options: object) -> list[dict[str, Any]]:
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as rows:
        rows.writelines(json.dumps({"input_ids": row, **work.settings}) + "\n" for row in work.rows)
        rows.flush()
        given = ["--input", rows.name, "--precision", precision, *options]
        return common.loquo_json(command, work.model, *given)


def timed(work: Work, answer: Callable[[], Sequence[Any]]) -> tuple[Sequence[Any], float]:
    start = time.perf_counter()
    return answer(), len(work.rows) / (time.perf_counter() - start)


def heat(
    work: Work, name: str, precision: str, exact: Sequence[Any]
) -> tuple[Callable[[], Sequence[Any]], float, float]:
    """Loads and warms a peer, and gives it with its rate and its agreement."""
    answer = work.peers[precision][name](precision)
    answers, rate = timed(work, answer)
    return answer, rate, work.agreement(answers, exact)


def measure(work: Work, precision: str, options: Namespace) -> tuple[common.Cell, list[list[str]]]:
    """The cell, and a line for each runtime.

    If no peer in a precision keeps its answers, loquo faces those of the more precise ones.
    """
    threads = ["--threads", options.threads]

    @cache
    def our_answers(chosen: str) -> list[Any]:
        return [row[work.key] for row in loquo(work, work.command, chosen, *threads)]

    def our_rate() -> common.Rates:
        (figures,) = loquo(work, "bench", precision, *threads, "--runs", work.runs, "--no-limits")
        return {work.name: figures["rows_per_second"]}

    def their_rate(name: str) -> common.Rates:
        return {work.name: timed(work, ready[name])[1]}

    exact = our_answers("exact")
    agreements = {"loquo": f"{work.agreement(our_answers(precision), exact):.4f}"}
    ready: dict[str, Callable[[], Sequence[Any]]] = {}
    rates: dict[str, float] = {}
    kinds = list(work.peers)
    for kind in reversed(kinds[: kinds.index(precision) + 1]):
        for peer in work.peers[kind]:
            name = peer if kind == precision else f"{peer} `{kind}`"
            try:
                answer, rates[name], agreement = heat(work, peer, kind, exact)
            except Exception as failure:  # each peer has its own way to fail
                agreements[name] = f"Not counted: {common.failure_of(failure)}"
                continue
            counts = agreement >= work.least_agreement[kind]
            agreements[name] = f"{agreement:.4f}{'' if counts else ', so not counted'}"
            ready |= {name: answer} if counts else {}
        if ready:
            break

    best = max((rates[name] for name in ready), default=0)
    finalists = {
        name: partial(their_rate, name) for name in ready if rates[name] > IN_THE_RACE * best
    }
    raced = common.race({"loquo": our_rate} | finalists, options.rounds)[work.name]
    shown = {name: common.figure(rate) for name, rate in (rates | raced).items()}
    lines = [
        [work.name, f"`{precision}`", name, shown.get(name, ""), agreement]
        for name, agreement in agreements.items()
    ]
    return common.Cell(work.name, precision, raced.pop("loquo"), raced), lines


def publish(section: str, works: Iterable[Work], options: Namespace) -> None:
    results = [
        measure(work, precision, options)
        for work in works
        for precision in work.peers
        if re.search(options.only, f"{work.name} {precision}")
    ]
    columns = ["Work", "Precision", "Runtime", "Rate", "Agreement"]
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    parts = [
        common.cell_table(cell for cell, _ in results),
        f"Sentences a second on {common.machine(options.threads)}, with {versions}.",
        "<details><summary>Every runtime</summary>",
        common.table(columns, (line for _, lines in results for line in lines)),
        "</details>",
    ]
    common.publish(options, section, "\n\n".join(parts))
