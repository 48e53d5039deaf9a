"""A race between loquo and the peers of one decoder.

Heats choose each cell's two fastest peers, and are kept in the cache. Those two then race loquo. A
peer that fails, or whose answers are wrong, is left out and listed in FAILURES.
"""

import json
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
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


WORKS = [
    Work("prefill of 512", "prefill", Size(1, 512, 1)),
    Work("32 rows", "decode", Size(32, 32, 16)),
    Work("one row", "decode", Size(1, 32, 32)),
    Work("prefill of 8,190", "prefill", Size(1, 8190, 1)),  # two more fill SmolLM2's context
]
HEATS = [Size(1, 512, 16), Size(32, 8, 6)]
LARGE_HEATS = [Size(1, 192, 8), Size(32, 1, 4)]
LARGE_ROWS = Size(32, 8, 16)  # longer prompts, which are not timed, would take most of a race
LONG_HEAT = Size(1, 2048, 1)  # since the best for a short prompt may be poor at attention
FAILURES: dict[str, str] = {}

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
            raise ValueError(f"a perplexity of {theirs:.1f}, not {ours:.1f}")
    return lambda size: build.rates(model, flags, threads, size.rows, size.prompt, size.new)


def gguf_peers(shape: str, precision: str, threads: int) -> Iterator[Peer]:
    kind = GGUF_KINDS[precision]
    for build, flags in [
        (llama_cpp.ORIGINAL, "-fa on"),
        (llama_cpp.ORIGINAL, "-fa off"),
        (llama_cpp.FORK, "" if kind == "F16" else "-rtr"),
    ]:
        if build:
            opener = partial(open_build, build, flags, shape, precision, threads)
            yield Peer(f"{build.name} {kind} {flags}".strip(), precision, opener)


def heat(peer: Peer, shape: str, work: Work, threads: int) -> float:
    """0 if it fails."""
    is_long = work.size.prompt > LONG_HEAT.prompt
    sizes = [LONG_HEAT] if is_long else HEATS if shape == "135M" else LARGE_HEATS

    def write(path: Path) -> None:
        try:
            measure = peer.open()
            found: object = {size.rows: measure(size) for size in sizes}
        except FileNotFoundError:  # a program that was not built is no failure of the peer's
            raise
        except (Exception, SystemExit) as failure:  # each peer has its own way to fail
            print(failure, file=sys.stderr)
            found = common.failure_of(failure)
        print(f"  heat, {shape}: {peer.name} {found}", file=sys.stderr, flush=True)
        path.write_text(json.dumps(found))

    key = f"{'long ' * is_long}heat {common.machine(threads)} {shape} {peer.name}"
    rates = json.loads(common.cached(re.sub(r"\W+", "-", key) + ".json", write).read_text())
    if isinstance(rates, dict):
        return float(rates[str(work.size.rows)][work.phase])
    FAILURES[f"{peer.name} on {shape}"] = rates
    return 0


def finalists(
    peers: list[Peer], shape: str, precision: str, work: Work, threads: int
) -> list[Peer]:
    # One row is bound by memory, so either 16-bit format is a like peer to both of ours.
    sixteen = {"exact", "bf16"}
    like = sixteen if precision in sixteen and work.bound_by_memory() else {precision}
    peers = [peer for peer in peers if peer.precision in like]
    if work.size.prompt > LONG_HEAT.prompt:  # where a heat is slow, the slowest are spared it
        short = {peer: heat(peer, shape, WORKS[0], threads) for peer in peers}
        peers = [peer for peer in peers if short[peer] > max(short.values()) / 2]
    rates = {peer: heat(peer, shape, work, threads) for peer in peers}
    best = sorted(rates, key=lambda peer: -rates[peer])[:2]
    return [peer for peer in best if rates[peer] > CLOSE * rates[best[0]]]


def our_rates(
    model: Path, precision: str, threads: int, size: Size, *more: object
) -> dict[str, float]:
    (figures,) = common.loquo_json(
        *[
            "bench",
            model,
            "--precision",
            precision,
            "--threads",
            threads,
            "--no-limits",
            "--runs",
            1,
        ],
        *[
            "--batch-size",
            size.rows,
            "--prompt-tokens",
            size.prompt,
            "--new-tokens",
            size.new,
            *more,
        ],
    )
    return {phase: figures[f"{phase}_tokens_per_second"] for phase in ["prefill", "decode"]}


def race(
    peers: list[Peer], shape: str, precision: str, work: Work, options: Namespace
) -> common.Cell:
    name = f"{shape}, {work.name}"
    # Every peer has warmed up too, which only the shortest work would notice.
    runs = 3 if shape == "135M" and work is WORKS[0] else 1

    def ours(size: Size) -> dict[str, float]:
        return our_rates(shapes.folder_of(shape), precision, options.threads, size, "--runs", runs)

    def rate(measure: Measure) -> common.Rates:
        size = LARGE_ROWS if shape != "135M" and work is WORKS[1] else work.size
        return {name: measure(size)[work.phase]}

    contenders: dict[str, Callable[[], common.Rates]] = {"loquo": partial(rate, ours)}
    for peer in finalists(peers, shape, precision, work, options.threads):
        contenders[peer.name] = partial(rate, peer.open())
    rates = common.race(contenders, options.rounds)[name]
    return common.Cell(name, precision, rates.pop("loquo"), rates)


def caption(options: Namespace) -> str:
    return f"Tokens a second on {common.machine(options.threads)}.{common.not_counted(FAILURES)}"
