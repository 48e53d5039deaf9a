"""What every section of the benchmark shares: racing contenders, and publishing the results."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LOQUO = ROOT / "build" / "loquo"
PERFORMANCE_PAGE = ROOT / "docs" / "performance.md"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "loquo-dev" / "bench"
LEAST_ROUNDS = 5  # for a figure in the manual

# No peer may report to its maker. Set on import, so that it precedes the peers' own imports.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1", ORT_DISABLE_TELEMETRY="1")
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1")

Rates = Mapping[str, float]
"""How fast one run did each piece of work, by the work's name. Higher is better."""


class Median(float):
    """A figure that remembers its runs."""

    runs: Sequence[float]

    def __new__(cls, runs: Sequence[float]) -> "Median":
        made = super().__new__(cls, statistics.median(runs))
        made.runs = runs
        return made


def ratios(ours: Median, theirs: Median) -> Median:
    """Each run is compared with the other's of the same round."""
    return Median([a / b for a, b in zip(ours.runs, theirs.runs, strict=True)])


def spread(value: Median) -> str:
    return f"{value:.2f} ({min(value.runs):.2f}–{max(value.runs):.2f})"


def ratio(ours: Median, theirs: Median) -> str:
    return spread(ratios(ours, theirs))


def failure_of(failure: BaseException) -> str:
    """In a few words, and with no path."""
    first = (str(failure).strip() or type(failure).__name__).splitlines()[0]
    return "it failed" if "/" in first or len(first) > 80 else first


def not_counted(reasons: Mapping[str, str]) -> str:
    """A sentence to put below a table, or nothing."""
    listed = "; ".join(f"{name} ({reason})" for name, reason in reasons.items())
    return f" Not counted: {listed}." if reasons else ""


def parser(description: str | None) -> argparse.ArgumentParser:
    """The options of every section, to which a section adds its own."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--threads", type=int, default=2)
    options.add_argument("--rounds", type=int, default=LEAST_ROUNDS, help="runs of each contender")
    options.add_argument("--only", default="", help="a pattern for the cells to measure")
    options.add_argument("--part", default="", help="a pattern for the tables to measure and write")
    options.add_argument("--no-write", action="store_true", help="leave the docs as they are")
    return options


def finish(command: Iterable[object], stdin: str | None) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin, capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return done


def run(*command: object, stdin: str | None = None) -> str:
    """Returns a command's standard output, or exits with its standard error."""
    return finish(command, stdin).stdout


def log_of(*command: object) -> str:
    """All that a command prints."""
    done = finish(command, None)
    return done.stdout + done.stderr


def test_data(*parts: str) -> Path:
    path = Path(
        os.environ.get("LOQUO_TEST_DATA") or ROOT.parent / "shared" / "data", *parts
    ).resolve()
    if not path.exists():
        sys.exit(f"LOQUO_TEST_DATA has no {Path(*parts)}")
    return path


def pulled(name: str) -> Path:
    return Path(run(LOQUO, "pull", name).strip())


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """A file or folder in the cache. `write` makes it if it is not there yet."""
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            write(Path(scratch) / name)
            for made in sorted(Path(scratch).iterdir(), key=lambda made: made.name == name):
                made.rename(CACHE / made.name)
    return path


def loquo_json(*arguments: object) -> list[dict[str, Any]]:
    """The rows that the command prints under --json."""
    return [json.loads(line) for line in run(LOQUO, *arguments, "--json").split("\n") if line]


def race(
    contenders: Mapping[str, Callable[[], Rates]], rounds: int
) -> dict[str, dict[str, Median]]:
    """Runs the contenders in turn, so that a shared machine's moods fall on all of them alike.

    Returns each contender's median rate, by work and then by contender.
    """
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for name, measure in contenders.items():
            for work, rate in measure().items():
                samples[work][name].append(rate)
                print(f"  {work}: {name} {figure(rate)}", file=sys.stderr, flush=True)
    return {
        work: {name: Median(rates) for name, rates in by_name.items()}
        for work, by_name in samples.items()
    }


@dataclass(frozen=True)
class Cell:
    """One piece of work at one precision, beside the peers that did the same."""

    work: str
    precision: str
    rate: Median
    peers: Mapping[str, Median]

    def row(self) -> list[str]:
        ours = [self.work, f"`{self.precision}`", figure(self.rate)]
        if not self.peers:
            return [*ours, "none ran", "", ""]
        best = max(self.peers, key=lambda name: self.peers[name])
        return [*ours, best, figure(self.peers[best]), ratio(self.rate, self.peers[best])]


CELL_COLUMNS = ["Work", "Precision", "loquo", "Best peer", "Its rate", "Ratio"]


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in (columns, *rows)]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])


def cell_table(cells: Iterable[Cell]) -> str:
    """A table of the kind that bench/chart.py draws."""
    return table(CELL_COLUMNS, (cell.row() for cell in cells))


def machine(threads: int) -> str:
    """Names the hardware, for the line under a table."""
    described = run("lscpu")
    name = re.search(r"Model name:\s*(.+)", described)
    family = re.search(r"CPU family:\s*(\d+)", described)
    cpu = name.group(1) if name else os.uname().machine
    vectors = {"avx512": "AVX-512", "avx2": "AVX2"}
    notes = [f"family {family.group(1)}"] if family else []
    notes += [shown for flag, shown in vectors.items() if flag in described][:1]
    counted = "1 thread" if threads == 1 else f"{threads} threads"
    return f"{cpu} ({', '.join(notes) or os.uname().machine}), {counted}"


def publish(
    options: argparse.Namespace, name: str, text: str, page: Path = PERFORMANCE_PAGE
) -> None:
    """Prints results, and puts a whole run's between the page's `<!-- NAME -->` markers."""
    print(text)
    if options.no_write or options.only or options.rounds < LEAST_ROUNDS:
        return
    begin, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, found, rest = page.read_text().partition(begin)
    _, closed, after = rest.partition(end)
    if not (found and closed):
        sys.exit(f"{page} has no {begin} and {end}")
    page.write_text(f"{before}{begin}\n{text}\n{end}{after}")


def publish_parts(
    options: argparse.Namespace,
    parts: Mapping[str, tuple[Path, Callable[[argparse.Namespace], str]]],
) -> None:
    """Measures and publishes the tables that --part chooses. Each has a page and a function."""
    for name, (page, measure) in parts.items():
        if re.search(options.part, name):
            publish(options, name, measure(options), page)
