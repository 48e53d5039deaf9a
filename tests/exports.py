"""Exports, and the ONNX Runtime that runs them: the one in this Python environment."""

import importlib.util
import json
import os
from pathlib import Path

import pytest

import tiny
from harness import FIXTURES, rows

GNMT = FIXTURES / "gnmt" / "gnmt.pth"
LIBRARY = Path(importlib.util.find_spec("onnxruntime").origin).with_name("capi")
os.environ.setdefault("LOQUO_ONNXRUNTIME", str(LIBRARY))

# Their frequencies change past this length, which only a dynamic graph can follow.
LONGEST_FIXED = {"phi3-longrope": 32, "rope-longrope": 32, "rope-dynamic": 32}


def export(model, folder, *options):
    """Returns the paths of the graphs."""
    (result,) = rows("export", model, "--onnx-dir", folder, *options)
    return [Path(name) for name in result["files"] if name.endswith(".onnx")]


def fixed(length, batch):
    return ["--seq-length", length, "--batch-size", batch]


def manifest(folder):
    return json.loads((folder / "loquo_export.json").read_text())


def cases(quick):
    """Every tiny checkpoint that exports. All but those that `quick` names are exhaustive."""
    quick = quick.split()
    assert set(quick) <= set(tiny.CASES)
    slow = [pytest.mark.exhaustive]
    stateless = [case for case in tiny.CASES if not case.startswith(tiny.RUNNING_STATES)]
    return [pytest.param(case, marks=[] if case in quick else slow) for case in stateless]
