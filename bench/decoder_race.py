"""A race between loquo and the peers of one decoder.

Heats choose each cell's two fastest peers, and are kept in the cache. Those two then race loquo.
"""

import json
import math
import re
import statistics
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import common, llama_cpp, shapes

GGUF_KINDS = {"exact": "F16", "bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
PERPLEXITY_TOLERANCES = {"exact": 0.005, "bf16": 0.02, "int8": 0.03, "int4": 0.5}
CLOSE = 0.8  # of the best peer's rate in the heat, for the second to go on


@dataclass(frozen=True)
class Size:
    rows: int
    prompt: int
    new: int


@dataclass(frozen=True)
class Work:
    name: str
    phase: str
    size: Size

    def bound_by_memory(self) -> bool:
        return self.phase == "decode" and self.size.rows == 1

    def rounds(self, usual: int) -> int:
        """A long prompt takes up to a minute that is not measured."""
        return math.ceil(usual / 3) if self.size.prompt > 512 else usual


WORKS = [
    Work("prefill of 512", "prefill", Size(1, 512, 1)),
    Work("32 rows", "decode", Size(32, 32, 16)),
    Work("one row after 32", "decode", Size(1, 32, 32)),
    Work("one row after 2,048", "decode", Size(1, 2048, 32)),
]
HEATS = [Size(1, 512, 16), Size(32, 8, 6)]

Measure = Callable[[Size], dict[str, float]]
"""Gives the tokens a second of each phase."""


@dataclass(frozen=True)
class Peer:
    name: str
    precision: str
    open: Callable[[], Measure]  # on the real model, it also checks the answers


def open_build(
    build: llama_cpp.Build, flags: str, shape: str, precision: str, threads: int
) -> Measure:
    folder = shapes.folder_of(shape)
    model = llama_cpp.gguf(folder, shape, GGUF_KINDS[precision])
    if shape in shapes.REAL:
        theirs = build.perplexity(model, shapes.wikitext(), 1, flags)
        ours = shapes.perplexity(folder, "exact", 1)
        if abs(theirs / ours - 1) > PERPLEXITY_TOLERANCES[precision]:
            sys.exit(f"{build.name} on {model.name} has the perplexity {theirs}, not {ours}")
    return lambda size: build.rates(model, flags, threads, size.rows, size.prompt, size.new)


def heat(peer: Peer, shape: str, work: Work, threads: int) -> float:
    def write(path: Path) -> None:
        measure = peer.open()
        rates = {size.rows: measure(size) for size in HEATS}
        print(f"  heat, {shape}: {peer.name} {rates}", file=sys.stderr, flush=True)
        path.write_text(json.dumps(rates))

    key = re.sub(r"\W+", "-", f"heat {common.machine(threads)} {shape} {peer.name}")
    rates = json.loads(common.cached(f"{key}.json", write).read_text())
    return float(rates[str(work.size.rows)][work.phase])


def finalists(
    peers: list[Peer], shape: str, precision: str, work: Work, threads: int
) -> list[Peer]:
    # One row is bound by memory, so either 16-bit format is a like peer to both of ours.
    sixteen = {"exact", "bf16"}
    like = sixteen if precision in sixteen and work.bound_by_memory() else {precision}
    rates = {peer: heat(peer, shape, work, threads) for peer in peers if peer.precision in like}
    best = sorted(rates, key=lambda peer: -rates[peer])[:2]
    return [peer for peer in best if rates[peer] >= CLOSE * rates[best[0]]]


def race(
    peers: list[Peer], shape: str, precision: str, work: Work, options: Namespace
) -> common.Cell:
    name = f"{shape}, {work.name}"
    runs = 3 if work.phase == "prefill" else 1  # every peer has warmed up too
    shares: list[float] = []

    def ours() -> common.Rates:
        (figures,) = common.loquo_json(
            *["bench", shapes.folder_of(shape), "--precision", precision, "--runs", runs],
            *["--threads", options.threads, "--batch-size", work.size.rows],
            *["--prompt-tokens", work.size.prompt, "--new-tokens", work.size.new],
        )
        if work.bound_by_memory():
            shares.append(figures["decode_share_of_bandwidth"])
        else:
            relative = figures["f32_flops"] / figures[common.PEAKS[precision]]
            shares.append(figures[f"{work.phase}_share_of_f32_peak"] * relative)
        return {name: figures[f"{work.phase}_tokens_per_second"]}

    def theirs(measure: Measure) -> common.Rates:
        return {name: measure(work.size)[work.phase]}

    contenders: dict[str, Callable[[], common.Rates]] = {"loquo": ours}
    for peer in finalists(peers, shape, precision, work, options.threads):
        contenders[peer.name] = partial(theirs, peer.open())
    rates = common.race(contenders, work.rounds(options.rounds))[name]
    limit = (
        "bandwidth" if work.bound_by_memory() else f"{common.PEAKS[precision].split('_')[0]} peak"
    )
    share = f"{statistics.median(shares):.0%} of {limit}"
    return common.Cell(name, precision, rates.pop("loquo"), rates, share)
