"""The scripts of tests/model_cards, which are written for transformers and sentence-transformers
in the styles of model cards. Each runs in a folder of tiny checkpoints."""

import contextlib
import io
import json
import re
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
SCRIPTS = {path.stem: path.read_text() for path in sorted((TESTS / "model_cards").glob("*.py"))}
RECORD = TESTS / "fixtures" / "cards.json"
FLOAT = r"(?:np\.float32\()?(-?\d+(?:\.\d+)?e-\d+|-?\d+\.\d+)(?:\)(?=[,}]))?"


def printed(source, folder):
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as output:
        exec(source, {"__name__": "__main__"})
    return output.getvalue()


def check(name):
    """With loquo in its import, the script prints the reference's text, and its floats to 1e-4."""
    source = re.sub(r"^from (sentence_)?transformers ", "from loquo ", SCRIPTS[name], flags=re.M)
    found = re.split(FLOAT, printed(source, TESTS / "fixtures" / "models"))
    wanted = re.split(FLOAT, json.loads(RECORD.read_text())[name])
    assert found[::2] == wanted[::2]
    assert [*map(float, found[1::2])] == pytest.approx([*map(float, wanted[1::2])], abs=1e-4)
