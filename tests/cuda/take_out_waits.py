"""Takes each barrier and wait out of the kernels in turn, and lists those that no test misses.

`make test-cuda-waits` runs this on the simulator, which leaves a line out at run time. A first run
of the tests finds which of them reach each line. Only those are run again, the quickest first.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cards import KERNELS, TESTS, waits_in
from harness import ROOT

SEEDS = [2, 1, 0]
TESTS_FAILED = 1


def pytest(*arguments, **settings):
    variables = {f"LOQUO_SIM_{name.upper()}": str(value) for name, value in settings.items()}
    command = [sys.executable, "-m", "pytest", "--quiet", "--exitfirst", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True)
    if done.returncode > TESTS_FAILED or (done.returncode and "skip" not in settings):
        sys.exit(f"The tests did not run well:\n{done.stdout.decode()}{done.stderr.decode()}")
    return done.returncode


def tests_by_wait(options):
    """The tests that reach each wait, the quickest first."""
    reaching = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        chosen = ["-k", options.tests, "--numprocesses", options.jobs]
        pytest(TESTS, f"--traces={folder}", *chosen, seed=SEEDS[0])
        for path in Path(folder).iterdir():
            *waits, seconds, test = path.read_text().splitlines()
            for wait in set(waits):
                reaching[wait.split("/")[-1]].append((float(seconds), test))
    return {wait: [test for _, test in sorted(tests)] for wait, tests in reaching.items()}


def verdict(wait, tests):
    if not tests:
        return "no test reaches it"
    if any(pytest(*tests, skip=wait, seed=seed) for seed in SEEDS):
        return "needed"
    return "no test fails without it"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="names in the kernels' folder (default: all)")
    parser.add_argument("--tests", default="", help="pytest's -k")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    every = sorted(path.name for path in KERNELS.glob("*.cu*") if not path.name.startswith("ptx"))
    waits = [wait for name in options.files or every for wait in waits_in(KERNELS / name)]
    reaching = tests_by_wait(options)
    missed = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = pool.map(lambda wait: verdict(wait, reaching.get(wait.split("/")[-1])), waits)
        for wait, found in zip(waits, verdicts, strict=True):
            print(f"{wait}: {found}", flush=True)
            missed += found != "needed"
    sys.exit(f"{missed} of {len(waits)} were not missed." if missed else None)


if __name__ == "__main__":
    main()
