"""Races `loquo export` with torch.onnx.export, and then their graphs on ONNX Runtime."""

import contextlib
import io
import logging
import shutil
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench import common  # first, since it switches off the peers' telemetry

# isort: split
import numpy as np
import onnxruntime
import torch
import transformers
from numpy.typing import NDArray

PAGE = common.ROOT / "docs" / "onnx.md"
PEERS = {"TorchScript": False, "dynamo": True}
OPSET = 18  # the oldest that both of PyTorch's exporters write
RUNS = 5
ROWS = 4  # in the encoder's batch

Feed = dict[str, NDArray[Any]]


@dataclass
class Subject:
    """A model as PyTorch exports it, with the interface that loquo gives it."""

    module: torch.nn.Module
    sample: Feed
    axes: dict[str, dict[int, str]]  # those that are dynamic
    outputs: list[str]
    works: dict[str, Feed]


class Positional(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, forward: Callable[..., Any], model: Any) -> None:
        super().__init__()
        self.model, self.call = model, forward
        self.eval()

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.call(*tensors)


def tokens(rows: int, length: int, past: int = 0) -> Feed:
    ids = np.random.default_rng(0).integers(1000, 20000, (rows, length))
    return {"input_ids": ids, "attention_mask": np.ones((rows, past + length), np.int64)}


def encoder(folder: Path) -> Subject:
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    feed = tokens(ROWS, 128) | {"token_type_ids": np.zeros((ROWS, 128), np.int64)}
    module = Positional(lambda *given: model(**dict(zip(feed, given, strict=True)))[0], model)
    axes: dict[str, dict[int, str]] = {name: {} for name in feed}
    sample = feed | {"attention_mask": np.tril(feed["attention_mask"], 100)}
    return Subject(module, sample, axes, ["output"], {f"{ROWS} × 128 tokens": feed})


def decoder(folder: Path) -> Subject:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    config = model.config
    heads = config.num_attention_heads
    head_size = config.hidden_size // heads
    parts = [f"{i}.{part}" for i in range(config.num_hidden_layers) for part in ("key", "value")]

    def feed(rows: int, length: int, past: int) -> Feed:
        positions = np.tile(np.arange(past, past + length), (rows, 1))
        cache = np.ones((rows, heads, past, head_size), np.float32)
        kept = {f"past_key_values.{part}": cache.copy() for part in parts}
        return tokens(rows, length, past) | {"position_ids": positions} | kept

    def forward(ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        done = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return done.logits, *(part for each in cache.layers for part in (each.keys, each.values))

    sample = feed(2, 3, 5)
    axes = {name: {0: "batch", 2: "past"} for name in sample}
    axes |= {name: {0: "batch", 1: "length"} for name in ("input_ids", "position_ids")}
    axes["attention_mask"] = {0: "batch", 1: "total"}
    outputs = ["logits", *(f"present.{part}" for part in parts)]
    works = {"prompt of 128": feed(1, 128, 0), "step after 128": feed(1, 1, 128)}
    return Subject(Positional(forward, model), sample, axes, outputs, works)


MODELS: dict[str, tuple[str, list[object], Callable[[Path], Subject]]] = {
    "ALBERT-base, fixed": (
        "albert/albert-base-v2",
        ["--seq-length", 128, "--batch-size", ROWS],
        encoder,
    ),
    "GPT-2, dynamic": ("openai-community/gpt2", [], decoder),
}


def export_with_torch(subject: Subject, dynamo: bool, folder: Path) -> None:
    free = [dict.fromkeys(subject.axes[name], torch.export.Dim.DYNAMIC) for name in subject.sample]
    shapes: dict[str, Any]
    shapes = {"dynamic_shapes": (tuple(free),)} if dynamo else {"dynamic_axes": subject.axes}
    folder.mkdir()
    with contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(
            subject.module,
            tuple(torch.tensor(array) for array in subject.sample.values()),
            folder / "model.onnx",
            input_names=list(subject.sample),
            output_names=subject.outputs,
            opset_version=OPSET,
            dynamo=dynamo,
            **shapes,
        )


def exports_a_second(export: Callable[[Path], object], folder: Path) -> common.Rates:
    shutil.rmtree(folder, ignore_errors=True)
    start = time.perf_counter()
    export(folder)
    return {"export": 1 / (time.perf_counter() - start)}


def runs_a_second(session: Any, works: dict[str, Feed]) -> common.Rates:
    def seconds(feed: Feed) -> float:
        start = time.perf_counter()
        session.run(None, feed)
        return time.perf_counter() - start

    return {
        work: 1 / statistics.median(seconds(feed) for _ in range(RUNS))
        for work, feed in works.items()
    }


def open_graph(folder: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(next(folder.glob("*.onnx")), options)


def measure(name: str, scratch: Path, threads: int, rounds: int) -> list[list[str]]:
    hub_name, options, describe = MODELS[name]
    folder = Path(common.run(common.LOQUO, "pull", hub_name).strip())
    subject = describe(folder)
    exporters: dict[str, Callable[[Path], object]] = {
        "loquo": partial(common.run, common.LOQUO, "export", folder, *options, "--onnx-dir"),
        **{peer: partial(export_with_torch, subject, dynamo) for peer, dynamo in PEERS.items()},
    }
    racing = {
        who: partial(exports_a_second, export, scratch / who) for who, export in exporters.items()
    }
    rates = common.race(racing, rounds)
    sessions = {who: open_graph(scratch / who, threads) for who in exporters}
    for feed in subject.works.values():
        ours, *theirs = (session.run(None, feed)[0] for session in sessions.values())
        for result in theirs:
            np.testing.assert_allclose(ours, result, 0, 1e-2)
    racing = {who: partial(runs_a_second, each, subject.works) for who, each in sessions.items()}
    rates |= common.race(racing, rounds)
    return [
        [
            name,
            work,
            *(common.figure(1000 / rate[who]) for who in exporters),
            common.ratio(rate["loquo"], max(rate[peer] for peer in PEERS)),
        ]
        for work, rate in rates.items()
    ]


def main() -> None:
    options = common.parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(options.threads)
    rows = []
    for name in MODELS:
        if options.only in name:
            with tempfile.TemporaryDirectory() as scratch:
                rows += measure(name, Path(scratch), options.threads, options.rounds)
    columns = ["Model", "Work", "loquo, ms", *(f"{peer}, ms" for peer in PEERS), "Speed ratio"]
    versions = f"PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}"
    caption = f"{common.machine(options.threads)}; {versions}. Runs of each: {options.rounds}."
    common.publish(options, "export", f"{common.table(columns, rows)}\n\n{caption}", PAGE)


if __name__ == "__main__":
    main()
