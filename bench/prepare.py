"""`prepare --layout stacked` beside the same job written with transformers and NumPy."""

import csv
import itertools
import os
import random
import re
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench import common

MODEL = "google-bert/bert-base-uncased"
LENGTH = 128
BATCH = 1000
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
COLUMNS = ["Rows", "loquo, rows/s", "Its peak MB", "transformers, rows/s", "Its peak MB", "Ratio"]


def prepare_with_transformers(table: Path, out: Path, count: int) -> None:
    """In batches, into arrays on the disk."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    out.mkdir()
    create: Callable[..., Any] = np.lib.format.open_memmap
    arrays = {name: create(out / f"{name}.npy", "w+", np.int64, (count, LENGTH)) for name in INPUTS}
    labels: list[int] = []
    with table.open() as lines:
        rows = itertools.islice(csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE), 1, None)
        while batch := list(itertools.islice(rows, BATCH)):
            texts = [text for text, _ in batch]
            encoded = tokenizer(texts, padding="max_length", truncation=True, max_length=LENGTH)
            for name, array in arrays.items():
                array[len(labels) : len(labels) + len(batch)] = encoded[name]
            labels += (int(label) for _, label in batch)
    np.save(out / "label.npy", np.array(labels)[:, None])


def write_table(path: Path, count: int) -> None:
    """SST-2's sentences, each with its words shuffled so that no row repeats."""
    source = common.test_data("glue", "sst2", "dev.tsv").read_text().splitlines()
    rows = [(text.split(), label) for text, label in (line.split("\t") for line in source[1:])]
    draw = random.Random(0)
    with path.open("w") as table:
        print(source[0], file=table)
        for words, label in itertools.islice(itertools.cycle(rows), count):
            draw.shuffle(words)
            print(" ".join(words), label, sep="\t", file=table)


def timed(count: int, scratch: Path, *command: object) -> common.Rates:
    """Rows a second, and peak memory in MB."""
    started = time.monotonic()
    common.run("time", "--format=%M", f"--output={scratch / 'peak'}", *command)
    rate = count / (time.monotonic() - started)
    return {"rate": rate, "peak": int((scratch / "peak").read_text()) * 1024 / 1e6}


def measure(count: int, threads: int, rounds: int) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        table = scratch / "dev.tsv"
        write_table(table, count)
        digests = set()

        def contender(*words: object) -> common.Rates:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                rates = timed(count, scratch, *words, Path(folder, "out"))
                files = sorted(Path(folder, "out").glob("*.npy"))
                digests.add(tuple(zlib.crc32(np.load(file, "r")) for file in files))
            return rates

        ours = [common.LOQUO, "prepare", MODEL, "--input", table, "--layout", "stacked"]
        theirs = [sys.executable, "-m", "bench.prepare", "--peer", table, count]
        contenders = {
            "loquo": lambda: contender(*ours, "--threads", threads, "--save-dir"),
            "transformers": lambda: contender(*theirs),
        }
        medians = common.race(contenders, rounds)
    if len(digests) > 1:
        sys.exit("the arrays differ")
    figures = (medians[kind][name] for name in contenders for kind in ("rate", "peak"))
    ratio = common.ratio(medians["rate"]["loquo"], medians["rate"]["transformers"])
    return [f"{count:,}", *map(common.figure, figures), ratio]


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--peer", nargs=3, help="only run the peer: TABLE COUNT OUT")
    options = parser.parse_args()
    if options.peer:
        table, count, out = options.peer
        return prepare_with_transformers(Path(table), Path(out), int(count))
    os.environ["RAYON_NUM_THREADS"] = str(options.threads)
    common.run(common.LOQUO, "pull", MODEL, "--tokenizer-only")
    counts = [count for count in (100_000, 1_000_000) if re.search(options.only, str(count))]
    rows = [measure(count, options.threads, options.rounds) for count in counts]
    text = f"{common.table(COLUMNS, rows)}\n\n{common.machine(options.threads)}."
    return common.publish(options, "prepare", text, common.ROOT / "docs" / "data.md")


if __name__ == "__main__":
    main()
