"""How much of the command's speed the Python package keeps."""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import loquo
from bench import common

COLUMNS = ["Work", "The command", "Python", "Ratio"]
GENERATOR = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENIZER = "openai-community/gpt2"
NEW_TOKENS = 32


def run_command(lines: list[str], *arguments: object) -> tuple[float, dict[str, float]]:
    """The seconds of a whole run of the command, and its --stats."""
    with tempfile.TemporaryDirectory() as scratch:
        source, stats = Path(scratch, "rows.jsonl"), Path(scratch, "stats")
        source.write_text("".join(json.dumps({"text": row}) + "\n" for row in lines))
        files = ["--input", source, "--output", "/dev/null", "--json", "--stats", stats]
        seconds = timed(lambda: common.run(common.LOQUO, *arguments, *files))
        return seconds, json.loads(stats.read_text())


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    _kept = work()  # freeing the result is the caller's time
    return time.perf_counter() - started


def tokenizing(lines: list[str], threads: int) -> tuple[float, float]:
    tokenizer = loquo.AutoTokenizer.from_pretrained(TOKENIZER)
    tokenizer.threads = threads
    python = timed(lambda: tokenizer(lines))
    job = ["tokenize", TOKENIZER, "--threads", threads]
    command = run_command(lines, *job)[0] - run_command(lines[:1], *job)[0]
    megabytes = sum(len(line.encode()) for line in lines) / 1e6
    return megabytes / command, megabytes / python


def generating(lines: list[str], threads: int) -> tuple[float, float]:
    generator = loquo.pipeline("text-generation", GENERATOR, threads=threads, ignore_eos=True)
    python = timed(lambda: generator(lines, max_new_tokens=NEW_TOKENS))
    options = ["--threads", threads, "--max-new-tokens", NEW_TOKENS, "--ignore-eos"]
    _, stats = run_command(lines, "generate", GENERATOR, *options)
    return stats["tokens_per_second"], len(lines) * NEW_TOKENS / python


def main() -> None:
    options = common.parser(__doc__).parse_args()
    text = common.test_data("text", "wikitext2-test.txt").read_text()
    lines = [line for line in text.split("\n") if line.strip()]
    prompts = [line[:60] for line in lines if len(line) > 60][:32]
    works = {
        "Tokenizing 25 MB in one call, MB/s": (tokenizing, lines * 20),
        "Generating one row, tokens/s": (generating, prompts[:1]),
        "Generating 32 rows, tokens/s": (generating, prompts),
    }
    table = []
    for name, (measure, rows) in works.items():
        if options.only in name:
            runs = [measure(rows, options.threads) for _ in range(options.rounds)]
            command, python = map(common.Median, zip(*runs, strict=True))
            table.append(
                [name, *map(common.figure, [command, python]), common.ratio(python, command)]
            )
    text = f"{common.table(COLUMNS, table)}\n\n{common.machine(options.threads)}."
    common.publish(options, "binding", text, common.ROOT / "docs" / "python.md")


if __name__ == "__main__":
    main()
