"""The same GGUF files in loquo, llama.cpp and ik_llama.cpp: speed, memory and perplexity."""

import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cache, partial

from bench import common, llama_cpp, shapes
from bench.decoder_race import CLOSE, HEATS, WORKS, Size, Work, our_rates

KINDS = ["Q4_K_M", "Q8_0"]
PAGE = common.ROOT / "docs" / "gguf.md"
# The fork's -rtr repacks the weights at load, as llama.cpp does by itself.
PEERS = [
    (llama_cpp.ORIGINAL, "-fa on"),
    (llama_cpp.ORIGINAL, "-fa off"),
    (llama_cpp.FORK, ""),
    (llama_cpp.FORK, "-rtr"),
]


def peer_measures(kind: str, threads: int, size: Size) -> dict[str, Callable[[], common.Rates]]:
    model = llama_cpp.gguf(shapes.folder_of("1B"), "1B", kind)
    return {
        f"{build.name} {flags}".strip(): partial(
            build.rates, model, flags, threads, size.rows, size.prompt, size.new
        )
        for build, flags in PEERS
        if build
    }


@cache
def heat(kind: str, threads: int, rows: int) -> dict[str, common.Rates]:
    (size,) = (size for size in HEATS if size.rows == rows)
    return {name: measure() for name, measure in peer_measures(kind, threads, size).items()}


def speed_row(kind: str, work: Work, options: Namespace) -> list[str]:
    """Every peer runs a heat, and the fastest goes on, with the second if it is close."""
    model, size = llama_cpp.gguf(shapes.folder_of("1B"), "1B", kind), work.size
    measures = peer_measures(kind, options.threads, size)
    heats = {
        name: rates[work.phase] for name, rates in heat(kind, options.threads, size.rows).items()
    }
    ranked = sorted(heats, key=lambda name: -heats[name])
    peers = [name for name in ranked[:2] if heats[name] > CLOSE * heats[ranked[0]]]
    measures["int8"] = partial(our_rates, model, "int8", options.threads, size)
    contenders = {name: measures[name] for name in ["int8", *peers]}
    rates = common.race(contenders, options.rounds)[work.phase]
    best = max(peers, key=lambda name: rates[name])
    exact = our_rates(model, "exact", options.threads, size)[work.phase]
    ours = [common.figure(exact), common.figure(rates["int8"])]
    theirs = [best, common.figure(rates[best]), common.ratio(rates["int8"], rates[best])]
    return [kind, work.name, *ours, *theirs]


def memory_share(kind: str) -> float:
    model = llama_cpp.gguf(shapes.folder_of("1B"), "1B", kind)
    (described,) = common.loquo_json("inspect", model)
    return float(max(size["weight_bytes"] for size in described["memory"]) / model.stat().st_size)


def speed(options: Namespace) -> str:
    rows = [
        speed_row(kind, work, options)
        for kind in KINDS
        for work in WORKS[:3]
        if re.search(options.only, f"{kind}, {work.name}")
    ]
    columns = ["File", "Work", "`exact`", "`int8`", "Best peer", "Its rate", "Ratio of `int8`"]
    shares = " and ".join(f"{memory_share(kind):.2f} times the {kind} file" for kind in KINDS)
    return (
        f"{common.table(columns, rows)}\n\nTokens a second on {common.machine(options.threads)}: "
        f"the median of {options.rounds} alternating runs, and one run of `exact`. In memory, the "
        f"weights take {shares}."
    )


def perplexity_rows(options: Namespace) -> Iterator[list[str]]:
    assert llama_cpp.ORIGINAL
    for shape, name in shapes.REAL.items():
        for kind in KINDS:
            if not re.search(options.only, f"{shape}, {kind} perplexity"):
                continue
            model = llama_cpp.gguf(shapes.folder_of(shape), shape, kind)
            values = [shapes.perplexity(model, each, options.windows) for each in ["exact", "int8"]]
            values.append(llama_cpp.ORIGINAL.perplexity(model, shapes.wikitext(), options.windows))
            yield [name.partition("/")[2], kind, *(f"{value:.3f}" for value in values)]


def quality(options: Namespace) -> str:
    columns = ["Model", "File", "`exact`", "`int8`", "llama.cpp"]
    return (
        f"{common.table(columns, perplexity_rows(options))}\n\nPerplexity on the first "
        f"{options.windows} windows of {shapes.WINDOW} tokens of wikitext-2's test set, scoring "
        "the second half of each."
    )


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--windows", type=int, default=shapes.WINDOWS)
    options = parser.parse_args()
    if not llama_cpp.ORIGINAL:
        sys.exit("LLAMA_CPP must name the folder of llama.cpp's programs")
    common.publish_parts(options, {"gguf-quality": (PAGE, quality), "gguf-speed": (PAGE, speed)})


if __name__ == "__main__":
    main()
