"""Encoding and loading speed, beside other tokenizers. Every run's ids are checked."""

import argparse
import functools
import gc
import multiprocessing
import os
import re
import statistics
import sys
import sysconfig
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import common
from bench.tokenizer_contenders import CONTENDERS, Files, Loaded

PAGE = common.ROOT / "docs" / "tokenizer-performance.md"
TEXTS = {
    "English": "en-pride-and-prejudice.txt",
    "Wikitext": "wikitext2-test.txt",
    "Chinese": "zh-three-kingdoms.txt",
    "Many scripts": "udhr-multiscript.txt",
    "Code": None,
}
DOCUMENT_SIZE = 4096
OUR_TURNS = 4  # in a round: a pass on two threads is so short that three runs have no steady median
SPACES = r"\s+(?!\S)|\s+"
CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d"
GPT2_PATTERN = CONTRACTIONS + r"| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|" + SPACES
QWEN_PATTERN = (
    rf"(?i:{CONTRACTIONS})|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}|"
    rf" ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|{SPACES}"
)
Loader = Callable[[Files, int], Loaded]


def write_missing_files(folder: Path) -> None:
    """The test data has these two only as older files, which most peers can't read."""
    import tokenizers as hf

    folder.mkdir(parents=True, exist_ok=True)
    source = common.test_data("tokenizers")
    bert = hf.BertWordPieceTokenizer(str(source / "bert-base-uncased" / "vocab.txt"))
    bert.save(str(folder / "bert.json"))
    files = (str(source / "qwen2.5" / name) for name in ("vocab.json", "merges.txt"))
    qwen = hf.Tokenizer(hf.models.BPE.from_file(*files))
    qwen.normalizer = hf.normalizers.NFC()
    qwen.pre_tokenizer = hf.pre_tokenizers.Sequence(
        [
            hf.pre_tokenizers.Split(hf.Regex(QWEN_PATTERN), "isolated"),
            hf.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    qwen.decoder = hf.decoders.ByteLevel()
    qwen.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    qwen.save(str(folder / "qwen.json"))


def subjects() -> dict[str, Files]:
    made, source = common.CACHE / "tokenizers", common.test_data("tokenizers")
    if not (made / "qwen.json").exists():
        write_missing_files(made)
    return {
        "GPT-2 (byte-level BPE)": Files(source / "gpt2/tokenizer.json", pattern=GPT2_PATTERN),
        "Qwen2.5 (byte-level BPE)": Files(made / "qwen.json", pattern=QWEN_PATTERN),
        "Llama 2 (SentencePiece BPE)": Files(
            source / "llama2/tokenizer.json", source / "llama2/tokenizer.model"
        ),
        "BERT uncased (WordPiece)": Files(made / "bert.json"),
        "T5 (Unigram)": Files(source / "t5/tokenizer.json", source / "t5/spiece.model"),
    }


@functools.cache
def documents(name: str) -> list[str]:
    """The text in documents of about 4 KB, cut at line ends."""
    if file := TEXTS[name]:
        data = common.test_data("text", file).read_bytes()
    else:
        sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        data = b"".join(path.read_bytes() for path in sources)[:1_500_000]
    parts = re.findall(rb"(?s).{%d}[^\n]*\n|.+" % DOCUMENT_SIZE, data)
    return [part.decode() for part in parts]


@dataclass(frozen=True)
class Run:
    load_seconds: float
    first: float  # MB/s
    again: float
    digest: int


def run_here(load: Loader, files: Files, texts: Sequence[str], threads: int) -> Run:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    gc.disable()
    began = time.perf_counter()
    loaded = load(files, threads)
    # Whatever a contender puts off until its first call, such as starting threads, is loading.
    loaded.encode(loaded.prepare(["warm " * 2000] * 8))
    load_seconds = time.perf_counter() - began
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    prepared = loaded.prepare(texts)
    rates: list[float] = []
    while len(rates) < (4 if rates and rates[0] > 30 else 2):
        result = None
        began = time.perf_counter()
        result = loaded.encode(prepared)
        rates.append(megabytes / (time.perf_counter() - began))
    digest = zlib.crc32(np.fromiter(loaded.ids(result), np.int32).tobytes())
    return Run(load_seconds, rates[0], max(rates[1:]), digest)


def run_apart(load: Loader, files: Files, texts: Sequence[str], threads: int) -> Run | None:
    """In a process of its own, so that no cache outlives it. None if the contender refuses."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work() -> None:
        try:
            sender.send(run_here(load, files, texts, threads))
        except Exception:  # each peer has its own way to refuse a tokenizer
            sender.send(None)

    process = context.Process(target=work)
    process.start()
    sender.close()
    try:
        result: Run | None = receiver.recv()
    except EOFError:
        result = None
    process.join()
    return result


def measure(
    loaders: dict[str, Loader], files: Files, text: str, options: argparse.Namespace
) -> dict[str, Run]:
    """The medians of the contenders that give the reference's ids. They take turns."""
    entries = [(name, load, 1) for name, load in loaders.items() if name != "loquo"]
    ours = [("loquo", loaders["loquo"], 1), ("threads", loaders["loquo"], options.threads)]
    entries += ours * OUR_TURNS
    runs: dict[str, list[Run]] = {name: [] for name, _, _ in entries}
    for _ in range(options.rounds):
        for name, load, threads in entries:
            run = run_apart(load, files, documents(text), threads) if name in runs else None
            if run and (name == "tokenizers" or run.digest == runs["tokenizers"][0].digest):
                runs[name].append(run)
            elif name in ("tokenizers", "loquo", "threads"):
                sys.exit(f"{name} failed, or gave the wrong ids, on {text} with {files.json}")
            elif runs.pop(name, None) is not None and run:
                print(f"  {text}: {name} gives other ids", file=sys.stderr)
    medians = {
        name: Run(
            statistics.median(run.load_seconds for run in each),
            statistics.median(run.first for run in each),
            statistics.median(run.again for run in each),
            each[0].digest,
        )
        for name, each in runs.items()
    }
    figures = (f"{name} {run.first:.1f}/{run.again:.1f}" for name, run in medians.items())
    print(f"  {text}: {', '.join(figures)}", file=sys.stderr, flush=True)
    return medians


def best_peer(runs: dict[str, Run], rate: Callable[[Run], float]) -> tuple[str, float]:
    peers = {name: rate(run) for name, run in runs.items() if name not in ("loquo", "threads")}
    return max(peers.items(), key=lambda peer: peer[1])


def speed_table(results: dict[str, dict[str, dict[str, Run]]], rate: Callable[[Run], float]) -> str:
    rows = []
    for subject, by_text in results.items():
        ratios = []
        for text, runs in by_text.items():
            ours, (peer, theirs) = rate(runs["loquo"]), best_peer(runs, rate)
            ratios.append(ours / theirs)
            rows.append(
                [
                    subject if len(ratios) == 1 else "",
                    text,
                    common.figure(ours),
                    common.figure(ours / rate(runs["tokenizers"])),
                    peer,
                    common.figure(theirs),
                    f"{ratios[-1]:.2f}",
                    f"{rate(runs['threads']) / ours:.2f}",
                ]
            )
        mean = f"**{statistics.geometric_mean(ratios):.2f}**"
        rows.append(["", "Geometric mean", "", "", "", "", mean, ""])
    columns = ["Tokenizer", "Text", "loquo", "× `tokenizers`", "Best peer", "Its rate", "Ratio"]
    return common.table([*columns, "Gain from threads"], rows)


def loading_table(results: dict[str, dict[str, dict[str, Run]]]) -> str:
    names = ["loquo", "tokenizers", "gigatoken", "snaptokens", "tokie"]

    def cell(by_text: dict[str, dict[str, Run]], name: str) -> str:
        times = [runs[name].load_seconds for runs in by_text.values() if name in runs]
        return common.figure(1000 * statistics.median(times)) if times else ""

    rows = ([subject, *(cell(runs, name) for name in names)] for subject, runs in results.items())
    return common.table(["Tokenizer", *names], rows)


def main() -> None:
    options = common.parser(__doc__).parse_args()
    loaders = {contender.__name__: contender() for contender in CONTENDERS}
    results: dict[str, dict[str, dict[str, Run]]] = {}
    for subject, files in subjects().items():
        print(subject, file=sys.stderr)
        for text in TEXTS:
            if re.search(options.only, f"{subject} {text}"):
                results.setdefault(subject, {})[text] = measure(loaders, files, text, options)
    sections = {
        "first": speed_table(results, lambda run: run.first),
        "again": speed_table(results, lambda run: run.again),
        "loading": loading_table(results),
        "machine": f"{common.machine(options.threads)} for the gain from threads, otherwise one. "
        f"Runs of each peer: {options.rounds}; of loquo: {options.rounds * OUR_TURNS}.",
    }
    for name, section in sections.items():
        common.publish(options, name, section, PAGE)


if __name__ == "__main__":
    main()
