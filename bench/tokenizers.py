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


@dataclass(frozen=True)
class Result:
    """A contender's rounds."""

    load_seconds: common.Median
    first: common.Median
    again: common.Median


@dataclass(frozen=True)
class Race:
    results: dict[str, Result]
    wrong: list[str]  # the peers that gave other ids
    failed: list[str]


def measure(
    loaders: dict[str, Loader], files: Files, text: str, options: argparse.Namespace
) -> Race:
    """Only the contenders that give the reference's ids count. They take turns."""
    entries = [(name, load, 1) for name, load in loaders.items() if name != "loquo"]
    entries += [("loquo", loaders["loquo"], 1), ("threads", loaders["loquo"], options.threads)]
    runs: dict[str, list[Run]] = {name: [] for name, _, _ in entries}
    race = Race({}, [], [])
    for _ in range(options.rounds):
        for name, load, threads in entries:
            run = run_apart(load, files, documents(text), threads) if name in runs else None
            if run and (name == "tokenizers" or run.digest == runs["tokenizers"][0].digest):
                runs[name].append(run)
            elif name in ("tokenizers", "loquo", "threads"):
                sys.exit(f"{name} failed, or gave the wrong ids, on {text} with {files.json}")
            elif runs.pop(name, None) is not None:
                (race.wrong if run else race.failed).append(name)
    for name, each in runs.items():
        columns = zip(*((run.load_seconds, run.first, run.again) for run in each), strict=True)
        race.results[name] = Result(*map(common.Median, columns))
    figures = (f"{name} {run.first:.1f}/{run.again:.1f}" for name, run in race.results.items())
    print(f"  {text}: {', '.join(figures)}", file=sys.stderr, flush=True)
    return race


def speed_table(races: dict[str, dict[str, Race]], rate: Callable[[Result], common.Median]) -> str:
    rows = []
    for subject, by_text in races.items():
        for place, (text, race) in enumerate(by_text.items()):
            peers = {name: rate(result) for name, result in race.results.items()}
            ours, threaded = peers.pop("loquo"), peers.pop("threads")
            best = max(peers, key=lambda name: peers[name])
            figures = map(common.figure, [ours, threaded, peers["tokenizers"]])
            theirs = [best, common.figure(peers[best]), common.ratio(ours, peers[best])]
            rows.append(["" if place else subject, text, *figures, *theirs])
    columns = [
        "Tokenizer",
        "Text",
        "loquo",
        "On all threads",
        "`tokenizers`",
        "Best peer",
        "Its rate",
    ]
    return common.table([*columns, "Ratio"], rows)


def left_out_table(races: dict[str, dict[str, Race]]) -> str:
    def listed(by_text: dict[str, list[str]]) -> str:
        texts = {
            peer: [text for text in by_text if peer in by_text[text]]
            for peers in by_text.values()
            for peer in peers
        }
        return "; ".join(
            peer if len(on) == len(by_text) else f"{peer}, on {', '.join(on)}"
            for peer, on in texts.items()
        )

    rows = (
        [
            subject,
            listed({text: race.failed for text, race in by_text.items()}),
            listed({text: race.wrong for text, race in by_text.items()}),
        ]
        for subject, by_text in races.items()
    )
    return common.table(["Tokenizer", "Can't run it", "Gives other ids"], rows)


def loading_table(results: dict[str, dict[str, Race]]) -> str:
    names = ["loquo", "tokenizers", "gigatoken", "snaptokens", "tokie"]

    def cell(by_text: dict[str, Race], name: str) -> str:
        times = [
            race.results[name].load_seconds for race in by_text.values() if name in race.results
        ]
        return common.figure(1000 * statistics.median(times)) if times else ""

    rows = ([subject, *(cell(runs, name) for name in names)] for subject, runs in results.items())
    return common.table(["Tokenizer", *names], rows)


def main() -> None:
    options = common.parser(__doc__).parse_args()
    loaders = {contender.__name__: contender() for contender in CONTENDERS}
    results: dict[str, dict[str, Race]] = {}
    for subject, files in subjects().items():
        print(subject, file=sys.stderr)
        for text in TEXTS:
            if re.search(options.only, f"{subject} {text}"):
                results.setdefault(subject, {})[text] = measure(loaders, files, text, options)
    sections = {
        "first": speed_table(results, lambda run: run.first),
        "again": speed_table(results, lambda run: run.again),
        "loading": loading_table(results),
        "left-out": left_out_table(results),
        "machine": f"{common.machine(options.threads)} where a column says so, otherwise one.",
    }
    for name, section in sections.items():
        common.publish(options, name, section, PAGE)


if __name__ == "__main__":
    main()
