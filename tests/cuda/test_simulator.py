"""The simulator gives an H100's answers, and catches the bugs that it is meant to."""

import re
import signal
import subprocess

import pytest

from cards import (
    BUILD,
    SANITIZED,
    TESTS,
    is_simulated,
    need_hopper,
    need_simulator,
    run_program,
    waits_in,
)

PROBES = TESTS / "probes"
BUGS = re.findall(r"^    (\w+),$", (PROBES / "probe.h").read_text(), re.MULTILINE)
SANITIZERS_ALONE = {"READ_PAST_SHARED", "WRITE_PAST_ARRAY", "MISALIGNED_LOAD"}


@pytest.mark.native
@pytest.mark.parametrize("probe", sorted(path.stem for path in PROBES.glob("*.txt")))
def test_a_probe_prints_what_an_h100_printed(probe):
    need_hopper()

    def compared(text):
        """Real Hoppers differ in their sizes and their drivers' versions."""
        lines = text.splitlines()
        own = () if is_simulated() else ("attribute", "  version")
        return [line for line in lines if not line.startswith(own)]

    printed = run_program(f"probes/{probe}").stdout
    assert compared(printed) == compared((PROBES / f"{probe}.txt").read_text())


def test_wgmma_has_the_bits_of_mma_sync():
    need_hopper()
    assert run_program("probes/hopper", 5).stdout.count(", 0 unlike") == 5


def test_a_kernel_without_bugs_passes():
    assert run_program("probes/bugs").stdout == "0 sums are wrong\n"


@pytest.mark.parametrize("bug", BUGS[1:])
def test_a_bug_is_caught(bug):
    need_simulator()
    if bug in SANITIZERS_ALONE and not SANITIZED:
        pytest.skip("only a sanitizer is sure to catch it")
    program = BUILD / "tests" / "cuda" / "probes" / "bugs"
    done = subprocess.run([program, str(BUGS.index(bug))], capture_output=True, text=True)
    assert done.returncode in (1, 99, -signal.SIGSEGV, -signal.SIGBUS)
    assert done.returncode == 99 or bug not in SANITIZERS_ALONE


def fails_without(wait, *program):
    """In ascending or in descending order."""
    need_simulator()
    need_hopper()
    settings = ({"LOQUO_SIM_SKIP": wait, "LOQUO_SIM_SEED": seed} for seed in [0, 1])
    return any(run_program(*program, env=env, status=None).returncode for env in settings)


@pytest.mark.parametrize("wait", waits_in(PROBES / "probe_bugs.cu"))
def test_a_missing_wait_is_caught(wait):
    assert fails_without(wait, "probes/bugs")


@pytest.mark.parametrize("wait", waits_in(PROBES / "probe_hopper.cu"))
def test_a_missing_wait_of_hoppers_is_caught(wait):
    assert fails_without(wait, "probes/hopper", 1)
