"""loquo on a GPU, beside its peers and the card's own limits, with random weights.

The peers are transformers, a PyTorch step under a CUDA graph, vLLM if this Python has it, and
llama.cpp if LLAMA_CPP names a CUDA build. One that fails is reported and left out. Only llama.cpp
needs the network. --only matches a cell's name, such as "15B, 32 rows bf16".
"""

import json
import os
import re
import subprocess
import sys
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench import common, llama_cpp, shapes
from bench.generation import WIZARD_CODER

CONFIGS: dict[str, dict[str, Any]] = {
    "1B": {
        **shapes.RANDOM["1B"],
        "tie_word_embeddings": True,
        "torch_dtype": "bfloat16",
    },
    "15B": {**WIZARD_CODER, "bos_token_id": 0, "eos_token_id": 0, "torch_dtype": "bfloat16"},
}
PEERS = ["transformers", "graphs", "vllm", "llama.cpp"]
TITLES = {"graphs": "PyTorch, graphs", "vllm": "vLLM"}
GGUF_KINDS = {"exact": "F16", "bf16": "BF16", "int4": "Q4_0"}
WEIGHT_BYTES = {"exact": 2, "bf16": 2, "int4": 0.5}
NEW_TOKENS = 32


@dataclass(frozen=True)
class Work:
    name: str
    phase: str
    rows: int
    prompt: int


ONE_ROW = Work("one row", "decode", 1, 512)
SOME_ROWS = Work("32 rows", "decode", 32, 512)
MANY_ROWS = Work("256 rows", "decode", 256, 512)
PREFILL = Work("prefill of 2,048", "prefill", 1, 2048)


@dataclass(frozen=True)
class Cell:
    shape: str
    precision: str
    work: Work

    def __str__(self) -> str:
        return f"{self.shape}, {self.work.name} {self.precision}"

    def dtype(self) -> str:
        """That of PyTorch's peers, which have no like of `int4`."""
        return "float32" if self.precision == "exact" else "bfloat16"


CELLS = [
    *(Cell("1B", "bf16", work) for work in [ONE_ROW, SOME_ROWS, MANY_ROWS, PREFILL]),
    *(Cell("1B", "exact", work) for work in [ONE_ROW, SOME_ROWS, PREFILL]),
    *(Cell("15B", "bf16", work) for work in [ONE_ROW, SOME_ROWS, MANY_ROWS, PREFILL]),
    *(Cell("15B", "int4", work) for work in [ONE_ROW, SOME_ROWS]),
]

Result = tuple[Cell, str, float]
"""A contender's tokens a second."""


def json_lines(options: Namespace, *command: object) -> Iterator[dict[str, Any]]:
    """The objects that a command prints, as they come. The race goes on if it fails or hangs."""
    words = [str(word) for word in ("timeout", "--foreground", "-k5", options.timeout, *command)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, cwd=common.ROOT) as process:
        assert process.stdout
        yield from (json.loads(line) for line in process.stdout if line.startswith('{"'))
    if process.returncode:
        print(f"  status {process.returncode} from {' '.join(words)}", file=sys.stderr)


def in_pytorch(options: Namespace, *arguments: object) -> Iterator[dict[str, Any]]:
    """A process of its own leaves the card's memory free afterwards."""
    program = [sys.executable, "-m", "bench.cuda_peers", "--device", options.device]
    return json_lines(options, *program, *arguments)


def run_loquo(cell: Cell, folder: Path, options: Namespace) -> Iterator[Result]:
    work = cell.work
    for figures in json_lines(
        options,
        *[common.LOQUO, "bench", folder, "--random-weights", "--no-limits", "--json"],
        *["--device", options.device, "--precision", cell.precision, "--runs", options.rounds],
        *["--threads", options.threads, "--batch-size", work.rows, "--prompt-tokens", work.prompt],
        *["--new-tokens", NEW_TOKENS if work.phase == "decode" else 1],
    ):
        loaded = f"{figures['kernels']}, loaded in {figures['load_seconds']:.1f} s"
        print(f"  {loaded}", file=sys.stderr)
        yield cell, "loquo", figures[f"{work.phase}_tokens_per_second"]


def run_peers(
    peers: Sequence[str], cells: Sequence[Cell], folder: Path, options: Namespace
) -> Iterator[Result]:
    """They share a process, to load once. A fault spoils it, so those left out get another."""

    def job_of(cell: Cell) -> dict[str, object]:
        work = cell.work
        return {
            "dtype": cell.dtype(),
            "rows": work.rows,
            "prompt": work.prompt,
            "new": NEW_TOKENS if work.phase == "decode" else 0,
        }

    jobs = dict.fromkeys(json.dumps(job_of(cell)) for cell in cells)
    while peers and jobs:
        arguments = ["--folder", folder, "--peers", *peers, "--jobs", *jobs]
        peers = peers[1:]
        for found in in_pytorch(options, *arguments):
            peers = [peer for peer in peers if peer != found["peer"]]
            for cell in cells:
                if job_of(cell) == found["job"]:
                    yield cell, found["peer"], found["rate"]


def run_llama_cpp(cells: Sequence[Cell], threads: int) -> Iterator[Result]:
    """It needs a converted checkpoint, and only the 1B's is small enough to write."""
    build = llama_cpp.ORIGINAL
    if not build or "CUDA" not in build.log_of("llama-batched-bench", "--list-devices"):
        return
    for cell in cells:
        if cell.shape == "1B":
            model = llama_cpp.gguf(shapes.folder_of("1B"), "1B", GGUF_KINDS[cell.precision])
            sizes = cell.work.rows, cell.work.prompt, NEW_TOKENS
            rates = build.rates(model, "-ngl 999 -fa on", threads, *sizes)
            yield cell, "llama.cpp", rates[cell.work.phase]


def race(cells: Sequence[Cell], options: Namespace) -> Iterator[Result]:
    sharing = [peer for peer in ["graphs", "transformers"] if peer in options.peers]
    for shape in dict.fromkeys(cell.shape for cell in cells):
        own = [cell for cell in cells if cell.shape == shape]
        with TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "config.json").write_text(json.dumps(CONFIGS[shape]))
            for cell in own:
                yield from run_loquo(cell, folder, options)
            if find_spec("torch") and find_spec("transformers"):
                yield from run_peers(sharing, own, folder, options)
            if "vllm" in options.peers and find_spec("vllm"):
                halves = [cell for cell in own if cell.dtype() == "bfloat16"]
                yield from run_peers(["vllm"], halves, folder, options)
    if "llama.cpp" in options.peers:
        try:
            yield from run_llama_cpp(cells, options.threads)
        except (Exception, SystemExit) as failure:
            print(f"  llama.cpp failed: {failure}", file=sys.stderr)


def count_weights(config: dict[str, Any]) -> tuple[int, int]:
    """Those of the layers' matrices, and those of the head."""
    if config["model_type"] == "llama":
        width, layers = config["hidden_size"], config["num_hidden_layers"]
        keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
        inner = 3 * config["intermediate_size"]
    else:
        width, layers = config["n_embd"], config["n_layer"]
        keys, inner = width // config["n_head"], 2 * config["n_inner"]
    return layers * width * (2 * width + 2 * keys + inner), width * config["vocab_size"]


def share_of_limit(cell: Cell, rate: float, limits: dict[str, float]) -> str:
    """Of the nearer limit. It counts the matrices alone, and not attention."""
    body, head = count_weights(CONFIGS[cell.shape])
    decodes = cell.work.phase == "decode"
    steps = rate / (cell.work.rows if decodes else cell.work.prompt)
    shares = {
        "bandwidth": steps * (body + head) * WEIGHT_BYTES[cell.precision] / limits["bytes"],
        f"{cell.dtype()} matmul": rate * 2 * (body + head * decodes) / limits[cell.dtype()],
    }
    nearer = max(shares, key=lambda name: shares[name])
    return f"{shares[nearer]:.0%} of {nearer}"


def report(rates: dict[Cell, dict[str, float]], limits: dict[str, Any]) -> str:
    names = [name for name in ["loquo", *PEERS] if any(name in own for own in rates.values())]
    rows = [
        [
            f"{cell.shape}, {cell.work.name}",
            f"`{cell.precision}`",
            *(common.figure(own[name]) if name in own else "" for name in names),
            share_of_limit(cell, own["loquo"], limits) if limits and "loquo" in own else "",
        ]
        for cell, own in rates.items()
    ]
    columns = ["Work", "Precision", *(TITLES.get(name, name) for name in names), "Share of limit"]
    note = (
        "Tokens a second, with random weights. Rows decode after 512 tokens. PyTorch's peers use "
        "float32 beside `exact`, and bfloat16 beside the others."
    )
    if limits:
        note += (
            f" In the same run, the {limits['name']} read {limits['bytes'] / 1e9:,.0f} GB/s, and "
            f"PyTorch's matmul reached {common.figure(limits['bfloat16'] / 1e12)} TFLOP/s in "
            f"bfloat16 and {common.figure(limits['float32'] / 1e12)} in float32."
        )
    return f"{common.table(columns, rows)}\n\n{note}"


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--timeout", type=int, default=600, help="seconds, for each process")
    parser.set_defaults(threads=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    cells = [cell for cell in CELLS if re.search(options.only, str(cell))]
    if not cells:
        parser.error(f"--only matches none of: {'; '.join(map(str, CELLS))}")
    started = time.monotonic()

    limits: dict[str, Any] = {}
    if find_spec("torch"):
        for limits in in_pytorch(options):
            print(f"  limits: {limits}", file=sys.stderr, flush=True)
    rates: dict[Cell, dict[str, float]] = defaultdict(dict)
    for cell, name, rate in race(cells, options):
        rates[cell][name] = rate
        progress = f"{time.monotonic() - started:5.0f} s  {cell}: {name} {common.figure(rate)}"
        print(progress, file=sys.stderr, flush=True)

    failed = [str(cell) for cell in cells if "loquo" not in rates[cell]]
    options.no_write |= bool(failed) or options.peers != PEERS
    table = report({cell: rates[cell] for cell in cells}, limits)
    common.publish(options, "cuda", table, common.ROOT / "docs" / "cuda.md")
    sys.exit(f"loquo failed on: {'; '.join(failed)}" if failed else None)


if __name__ == "__main__":
    main()
