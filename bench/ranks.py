"""How bulk jobs scale from one rank to two, and how many ranks the first one can feed."""

import itertools
import json
import re
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench import common

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp"]
MPIRUN += ["--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo"]
COLUMNS = [
    "Job",
    "Rows",
    "Rows/s, 1 rank",
    "Rows/s, 2 ranks",
    "Ratio",
    "First rank's µs a row",
    "One-thread ranks it can feed",
]


@dataclass(frozen=True)
class Job:
    name: str
    rows: int
    words: str  # OUT is a scratch folder


JOBS = [
    Job(
        "`embed`, MiniLM-L6",
        4000,
        "embed sentence-transformers/all-MiniLM-L6-v2 --output OUT/a.npy",
    ),
    Job(
        "`generate`, SmolLM2-135M, 16 tokens",
        192,
        "generate HuggingFaceTB/SmolLM2-135M-Instruct --max-new-tokens 16 --ignore-eos --sample "
        "--seed 0 --json --output OUT/a",
    ),
    Job("`tokenize`, GPT-2", 3_000_000, "tokenize openai-community/gpt2 --output OUT/a"),
]


@dataclass(frozen=True)
class Run:
    seconds: float
    first_rank_seconds_per_row: float


def run_ranks(job: Job, rows: Path, count: int) -> Run:
    with tempfile.TemporaryDirectory() as out:
        stats = Path(out) / "stats"
        words = [word.replace("OUT", out) for word in job.words.split()]
        words += ["--input", str(rows), "--stats", str(stats), "--threads", "1"]
        started = time.monotonic()
        common.run(*MPIRUN, "-n", count, common.LOQUO, *words, stdin="")
        seconds = time.monotonic() - started
        return Run(seconds, json.loads(stats.read_text()).get("first_rank_seconds_per_row", 0))


def measure(job: Job, sentences: list[str], rounds: int) -> list[str]:
    common.run(common.LOQUO, "pull", job.words.split()[1])
    with tempfile.NamedTemporaryFile("w") as rows:
        rows.writelines(itertools.islice(itertools.cycle(sentences), job.rows))
        rows.flush()
        runs = [[run_ranks(job, Path(rows.name), count) for count in (1, 2)] for _ in range(rounds)]
    one, two = (common.Median([job.rows / pair[i].seconds for pair in runs]) for i in (0, 1))
    cost = statistics.median(pair[1].first_rank_seconds_per_row for pair in runs)
    figures = map(common.figure, (cost * 1e6, 1 / (cost * one)))
    return [
        job.name,
        f"{job.rows:,}",
        *map(common.figure, (one, two)),
        common.ratio(two, one),
        *figures,
    ]


def main() -> None:
    options = common.parser(__doc__).parse_args()
    with common.test_data("newstest2014", "newstest2014.en").open() as lines:
        sentences = list(lines)
    jobs = [job for job in JOBS if re.search(options.only, job.name)]
    table = common.table(COLUMNS, (measure(job, sentences, options.rounds) for job in jobs))
    page = common.ROOT / "docs" / "bulk.md"
    common.publish(options, "ranks", f"{table}\n\n{common.machine(2)}.", page)


if __name__ == "__main__":
    main()
