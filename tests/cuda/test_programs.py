"""Runs the tests that are written in C."""

import pytest

from cards import TESTS, run_program

PROGRAMS = sorted(str(path.relative_to(TESTS))[:-2] for path in TESTS.rglob("test_*.c"))


@pytest.mark.parametrize("program", PROGRAMS)
def test_program(program):
    assert "were never freed" not in run_program(program, timeout=1800).stderr
