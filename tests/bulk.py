"""Jobs of many rows on the tiny checkpoints, for the tests of resuming and of ranks."""

import itertools
import json
import random
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from harness import COMMAND, run
from tiny import MODELS

WORDS = ["the", "kettle", "is", "on", "two", "dogs", "play", "in", "snow", "Hunde"]

# The command and its options, and the name of what it makes.
JOBS = {
    "tokenize": (["gpt2", "--json"], "out"),
    "prepare": (["gpt2", "--pack", "--seq-length", 64], "folder"),
    "generate": (["llama", "--json", "--max-new-tokens", 9, "--sample", "--seed", 5], "out"),
    "score": (["gpt2", "--json"], "out"),
    "classify": (["bert", "--input-format", "csv"], "out"),
    "embed": (["t5-gated"], "out.npy"),
    "translate": (["t5-gated", "--max-length", 6, "--beams", 2, "--reference"], "out"),
}


def texts(count):
    draw = random.Random(0)
    lines = (" ".join(draw.choices(WORDS, k=draw.randint(1, 9))) + "\n" for _ in range(10_007))
    return "".join(itertools.islice(itertools.cycle(lines), count))


@dataclass
class Job:
    command: str
    folder: Path
    rows: int

    def __post_init__(self):
        self.input = self.folder / "rows.txt"
        content = texts(self.rows)
        if self.command == "classify":
            content = "text,label\n" + content.replace("\n", ",yes\n").replace("s,yes", "s,no")
        self.input.write_text(content)
        self.place("first")

    def place(self, name):
        """Sends the results of the next runs to a new folder."""
        self.results = self.folder / name
        self.results.mkdir()
        self.output = self.results / JOBS[self.command][1]

    def words(self, *more):
        model, *options = JOBS[self.command][0]
        options += [self.input] * (options[-1:] == ["--reference"])
        options += ["--save-dir" if self.command == "prepare" else "--output", self.output]
        options += ["--input", self.input, "--stats", self.folder / "stats", "--threads", 1]
        return [str(word) for word in (self.command, MODELS / model, *options, *more)]

    def run(self, *more, **options):
        return run(*self.words(*more), **options)

    def start(self, *more, command=COMMAND, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([*command, *self.words(*more)], **quiet, **options)

    def outcome(self):
        """Every file that the job made, and its totals but for the timings."""
        paths = [path for path in self.results.rglob("*") if path.is_file()]
        # A file system with no extended attributes keeps the journal.
        files = {
            str(path.relative_to(self.results)): path.read_bytes()
            for path in paths
            if not path.name.endswith("resume")
        }
        totals = json.loads((self.folder / "stats").read_text())
        return files, {key: value for key, value in totals.items() if "second" not in key}

    def written(self):
        """How many bytes the running job has made so far."""
        try:
            return sum(path.stat().st_size for path in self.results.rglob("*") if path.is_file())
        except FileNotFoundError:
            return 0


def wait_until(condition, process):
    """Returns whether the condition came true before the process ended."""
    while process.poll() is None:
        if condition():
            return True
        time.sleep(0.001)
    return False


def peak_bytes(process):
    """Waits for the process. Its own rusage would count the Python that it was forked from."""
    peak = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        if "VmHWM:" in status:
            peak = int(status.split("VmHWM:")[1].split()[0]) * 1024
        time.sleep(0.001)
    assert process.returncode == 0
    return peak
