"""The scheduler's and the sampler's own costs, on models so small that little else is left."""

import json
import random
import re
import resource
import struct
from argparse import Namespace
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bench import common

WIDTH, ROWS, MANY_WORDS = 32, 3200, 150_000


def write_model(folder: Path, words: int, spread: float = 1, **config: object) -> Path:
    """A Mistral of two layers, whose logits have about this standard deviation."""
    folder.mkdir()
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "vocab_size": words}
    counts = {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
    rest = {"model_type": "mistral", "max_position_embeddings": 2**20, "sliding_window": None}
    (folder / "config.json").write_text(json.dumps(sizes | counts | rest | config))
    draw = partial(np.random.default_rng(0).normal, 0, WIDTH**-0.5)
    tensors: dict[str, Any] = {
        "model.embed_tokens": draw((words, WIDTH)),
        "model.norm": np.ones(WIDTH),
        "lm_head": spread * draw((words, WIDTH)),
    }
    matrices = [f"self_attn.{x}_proj" for x in "qkvo"]
    matrices += [f"mlp.{x}_proj" for x in ["gate", "up", "down"]]
    for layer in ("model.layers.0", "model.layers.1"):
        tensors |= {f"{layer}.{name}": draw((WIDTH, WIDTH)) for name in matrices}
        tensors |= {f"{layer}.{x}_layernorm": np.ones(WIDTH) for x in ["input", "post_attention"]}
    header, end = {}, 0
    for name, array in tensors.items():
        start, end = end, end + 4 * array.size
        header[f"{name}.weight"] = {
            "dtype": "F32",
            "shape": array.shape,
            "data_offsets": [start, end],
        }
    text = json.dumps(header).encode()
    content = (array.astype("<f4").tobytes() for array in tensors.values())
    (folder / "model.safetensors").write_bytes(
        b"".join([struct.pack("<Q", len(text)), text, *content])
    )
    return folder


def write_rows(path: Path, prompts: Sequence[Sequence[int]]) -> Path:
    path.write_text("".join(json.dumps({"input_ids": ids}) + "\n" for ids in prompts))
    return path


def processor_seconds(*arguments: object) -> common.Rates:
    """Of one run on one thread, the kernel's share included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    common.run(common.LOQUO, *arguments, "--threads", 1)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {"s": after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime}


def compare(
    options: Namespace, command: Sequence[object], ways: Mapping[str, Sequence[object]]
) -> dict[str, common.Median]:
    runs = {name: partial(processor_seconds, *command, *more) for name, more in ways.items()}
    return common.race(runs, options.rounds)["s"]


def batches(options: Namespace, scratch: Path) -> str:
    model, chance = write_model(scratch / "small", 256), random.Random(0)

    def words(count: int) -> list[int]:
        return chance.choices(range(256), k=count)

    opening = words(200)
    generate = ["generate", model, "--greedy", "--ignore-eos", "--max-new-tokens"]
    works = {
        "100 tokens in, 8 out": ([*generate, 8], [words(100) for _ in range(ROWS)]),
        "8 tokens in, 50 out": ([*generate, 50], [words(8) for _ in range(ROWS)]),
        "200 shared and 20 own in, 8 out": (
            [*generate, 8],
            [opening + words(20) for _ in range(ROWS)],
        ),
        "Scoring 10 to 100 tokens": (
            ["score", model],
            [words(chance.randint(10, 100)) for _ in range(ROWS)],
        ),
    }
    rows = []
    for name, (command, prompts) in works.items():
        given = ["--input", write_rows(scratch / "rows.jsonl", prompts)]
        ways = {str(size): ["--batch-size", size] for size in (32, ROWS)}
        small, large = compare(options, [*command, *given], ways).values()
        rows.append([name, f"{small:.2f}", f"{large:.2f}", common.ratio(large, small)])
    return common.table([f"{ROWS:,} rows", "Batch of 32, s", f"Of {ROWS:,}, s", "Ratio"], rows)


def added_costs(
    options: Namespace, model: Path, tokens: int, ways: Mapping[str, Sequence[object]]
) -> list[str]:
    """The milliseconds that each way but the first adds to a token."""
    given = write_rows(model / "rows.jsonl", [[1]])
    command = ["generate", model, "--input", given, "--max-new-tokens", tokens, "--ignore-eos"]
    plain, *others = compare(options, [*command, "--seed", 1], ways).values()
    return [f"{1000 * (seconds - plain) / tokens:.3f}" for seconds in others]


def sampling(options: Namespace, scratch: Path) -> str:
    flags = ["--greedy", "--top-k 0 --top-p 0.95", "--top-k 0", "--top-k 50 --top-p 0.95"]
    ways = {each: [*each.split(), "--no-speculation"] for each in flags}
    rows = []
    for name, spread in {"Nearly flat": 0.1, "Broad": 1.5, "Peaked": 5}.items():
        model = write_model(scratch / name, MANY_WORDS, spread)
        rows.append([name, *added_costs(options, model, 500, ways)])
    columns = [f"Odds of {MANY_WORDS:,} words", *(f"`{each}`, ms" for each in flags[1:])]
    return common.table(columns, rows)


def history(options: Namespace, scratch: Path) -> str:
    model = write_model(scratch / "windowed", 256, sliding_window=64)
    plain = ["--top-k", 0, "--no-speculation"]
    ways: dict[str, Sequence[object]] = {
        "": plain,
        "Speculation": ["--top-k", 0],
        "`--repetition-penalty 1.1`": [*plain, "--repetition-penalty", 1.1],
        "`--no-repeat-ngram-size 3`": [*plain, "--no-repeat-ngram-size", 3],
    }
    rows = [
        [f"{count:,}", *added_costs(options, model, count, ways)] for count in (10_000, 100_000)
    ]
    return common.table(["Tokens in the row", *(f"{name}, ms" for name in ways if name)], rows)


def main() -> None:
    options = common.parser(__doc__).parse_args()
    for part in (batches, sampling, history):
        if re.search(options.only, part.__name__):
            with TemporaryDirectory() as scratch:
                text = part(options, Path(scratch))
            common.publish(options, part.__name__, f"{text}\n\n{common.machine(1)}.")


if __name__ == "__main__":
    main()
