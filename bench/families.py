"""Models with a running state, with windows and with experts, beside llama.cpp and its fork."""

import re
import sys

from bench import common, llama_cpp
from bench.decoder_race import WORKS, caption, gguf_peers, race

SHAPES = ["Qwen3.5-0.8B", "Gemma-3-1B", "granite-3.1-1b-a400m"]


def main() -> None:
    options = common.parser(__doc__).parse_args()
    if not llama_cpp.ORIGINAL:
        sys.exit("LLAMA_CPP must name the folder of llama.cpp's programs")
    cells = [
        race(list(gguf_peers(shape, "int8", options.threads)), shape, "int8", work, options)
        for shape in SHAPES
        for work in WORKS[:3]
        if re.search(options.only, f"{shape}, {work.name}")
    ]
    common.publish(options, "families", f"{common.cell_table(cells)}\n\n{caption(options)}")


if __name__ == "__main__":
    main()
