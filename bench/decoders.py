"""Prefill and decoding on the Llama-3.2-1B and SmolLM2-135M shapes, beside six peers."""

import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import partial

from bench import common, decoder_peers, shapes
from bench.decoder_race import (
    FAILURES,
    GGUF_KINDS,
    WORKS,
    Measure,
    Peer,
    Size,
    Work,
    caption,
    gguf_peers,
    race,
)


def open_runtime(name: str, shape: str, precision: str, threads: int) -> Measure:
    folder = shapes.folder_of(shape)
    opener, kinds = decoder_peers.RUNTIMES[name]
    generate = opener(folder, shape, kinds[precision], threads)
    ids = shapes.wikitext_ids(folder)
    theirs = generate([ids[:64]], 8).ids  # which also warms it
    if shape in shapes.REAL and precision == "exact":
        options = ["--greedy", "--max-new-tokens", 8]
        (ours,) = shapes.on_rows([{"input_ids": ids[:64]}], "generate", folder, *options)
        if list(theirs) != ours["ids"]:
            raise ValueError("it generates other tokens")

    def measure(size: Size) -> dict[str, float]:
        prompts = [ids[i * size.prompt : (i + 1) * size.prompt] for i in range(size.rows)]
        made = generate(prompts, size.new + 1)
        return {
            "prefill": size.rows * size.prompt / made.prefill_seconds,
            "decode": size.rows * size.new / made.decode_seconds,
        }

    return measure


def list_peers(shape: str, threads: int) -> Iterator[Peer]:
    for precision in GGUF_KINDS:
        yield from gguf_peers(shape, precision, threads)
        for name, (_, kinds) in decoder_peers.RUNTIMES.items():
            if precision in kinds:
                opener = partial(open_runtime, name, shape, precision, threads)
                yield Peer(f"{name} {kinds[precision]}", precision, opener)


def measure_table(shape: str, works: Sequence[Work], options: Namespace) -> str:
    FAILURES.clear()
    cells = [
        race(list(list_peers(shape, options.threads)), shape, precision, work, options)
        for work in works
        for precision in GGUF_KINDS
        if re.search(options.only, f"{shape}, {work.name} {precision}")
    ]
    return f"{common.cell_table(cells)}\n\n{caption(options)}"


def main() -> None:
    parts = {
        f"{kind}-{shape}": (common.PERFORMANCE_PAGE, partial(measure_table, shape, works))
        for kind, works in {"decoders": WORKS[:3], "long": WORKS[3:]}.items()
        for shape in ["1B", "135M"]
    }
    common.publish_parts(common.parser(__doc__).parse_args(), parts)


if __name__ == "__main__":
    main()
