"""Every tiny model that llama.cpp converted gives what transformers gave on the original."""

import json

import pytest

import tiny
from harness import FIXTURES, rows

FILES = FIXTURES / "gguf"
CASES = sorted(path.stem for path in FILES.glob("*.json"))


@pytest.mark.parametrize("case", CASES)
def test_matches_transformers(case):
    for run in json.loads((FILES / f"{case}.json").read_text()):
        results = rows(run["command"], FILES / f"{case}.gguf", *run["options"], stdin=run["rows"])
        tiny.assert_matches(results, run["expected"])
