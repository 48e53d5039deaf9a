"""Runs the fuzz targets that the `fuzz` preset built, each on its seeds and its past findings.

A new finding is saved in tests/fuzz/findings/TARGET. Commit it with the fix, and it is a test.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import SEEDS

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build" / "fuzz"
TARGETS = sorted(path.stem for path in (HERE / "targets").glob("*.c"))


def fuzz(target, seconds):
    """With no `seconds`, the run is short and the same every time."""
    findings = HERE / "findings" / target
    findings.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        seeds, work, corpus = (Path(scratch, name) for name in ("seeds", "work", "corpus"))
        if seconds:
            corpus = BUILD / "corpus" / target
        for folder in (seeds, work, corpus):
            folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(SEEDS[target]()):
            (seeds / str(number)).write_bytes(seed)
        length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=1000"]
        options = ["-timeout=60", "-report_slow_units=60", f"-artifact_prefix={findings}/"]
        program = BUILD / "tests" / "fuzz" / f"fuzz_{target}"
        result = subprocess.run(
            [program, *length, *options, corpus, seeds, findings],
            cwd=work,
            env={"ASAN_OPTIONS": "allocator_may_return_null=1", **os.environ},
            capture_output=True,
            text=True,
            errors="replace",
        )
    if not any(findings.iterdir()):
        findings.rmdir()
    lines = result.stderr.splitlines()
    if result.returncode:
        print(target, *(line for line in lines[-100:] if not re.match(r"#\d", line)), sep="\n")
    else:
        print(f"{target}: {next(line for line in lines if 'DONE' in line)}", flush=True)
    return result.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, metavar="TARGET")
    parser.add_argument("--seconds", type=int, default=0, help="for each target")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda target: fuzz(target, options.seconds), options.targets))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
