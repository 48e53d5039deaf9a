"""Writes the tiny checkpoints of tests/fixtures/models, and what transformers makes of them.

Usage: $(scripts/python-env models) tests/generate/models.py [NAME...]

The cases are the CASES of every module in checkpoints/. Each gives NAME.json, its expected runs,
and unless it borrows another's weights, the folder NAME.
"""

import importlib
import json
import pkgutil
import sys
from pathlib import Path

import torch
import transformers

import checkpoints

FOLDER = Path(__file__).resolve().parent.parent / "fixtures" / "models"


def all_cases():
    for module in pkgutil.iter_modules(checkpoints.__path__):
        yield from getattr(importlib.import_module(f"checkpoints.{module.name}"), "CASES", [])


def main(names):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    cases = {case.name: case for case in all_cases()}
    owners_first = sorted(cases, key=lambda name: isinstance(cases[name], checkpoints.Variant))
    for name in names or owners_first:
        print(name, file=sys.stderr)
        expected = cases[name].write(FOLDER)
        text = json.dumps(expected, ensure_ascii=False, separators=(",", ":"))
        (FOLDER / f"{name}.json").write_text(text.replace('{"command"', '\n{"command"') + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
