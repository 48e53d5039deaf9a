"""A model with a running state, one with windows and one with experts, beside llama.cpp."""

import re
import sys
from functools import partial

from bench import common, llama_cpp
from bench.decoder_race import WORKS, Peer, Work, caption, finalists, open_build, race

SHAPES = ["Qwen3.5-0.8B", "Gemma-3-1B", "granite-3.1-1b-a400m"]


def best_peer(shape: str, work: Work, threads: int) -> list[Peer]:
    """The faster of llama.cpp's two kinds of attention."""
    build = llama_cpp.ORIGINAL
    if not build:
        sys.exit("LLAMA_CPP must name the folder of llama.cpp's programs")
    opener = partial(open_build, build, shape=shape, precision="int8", threads=threads)
    peers = [
        Peer(f"{build.name} Q8_0 {flags}", "int8", partial(opener, flags))
        for flags in ["-fa on", "-fa off"]
    ]
    return finalists(peers, shape, "int8", work, threads)[:1]


def main() -> None:
    options = common.parser(__doc__).parse_args()
    cells = [
        race(best_peer(shape, work, options.threads), shape, "int8", work, options)
        for shape in SHAPES
        for work in WORKS[:3]
        if re.search(options.only, f"{shape}, {work.name}")
    ]
    common.publish(options, "families", f"{common.cell_table(cells)}\n\n{caption(options)}")


if __name__ == "__main__":
    main()
