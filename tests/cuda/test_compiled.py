"""What nvcc made of each kernel file, for every architecture that it was compiled for."""

import re

import pytest

from cards import KERNELS
from harness import ROOT

pytestmark = [
    pytest.mark.native,
    pytest.mark.parametrize("name", sorted(path.stem for path in KERNELS.glob("*.cu"))),
]

USAGE = re.compile(
    r"Function properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores"
)
# An approximation, a flush to zero, or arithmetic that ptxas is free to fuse.
LOOSE = re.compile(r"\b[\w.]+\.(?:approx|full|ftz)\b[\w.]*|\b(?:add|sub|mul|mad)\.f(?:32|64)\b")


def output(name, suffix):
    return (ROOT / "build" / "cuda" / f"{name}.{suffix}").read_text()


def test_no_kernel_spills(name):
    """ptxas does not say where a spill is, so one outside a loop fails too."""
    usage = USAGE.findall(output(name, "log"))
    assert usage
    assert [kernel for kernel, _, spilled in usage if int(spilled)] == []


def test_ptxas_keeps_wgmma_asynchronous(name):
    assert re.findall(r".*Potential Performance Loss.*", output(name, "log")) == []


def test_every_instruction_rounds_as_the_simulator_does(name):
    ptx = output(name, "ptx")
    assert ".entry" in ptx
    assert set(LOOSE.findall(ptx)) == set()
