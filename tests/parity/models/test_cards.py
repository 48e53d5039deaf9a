"""Scripts for transformers run after a change of import, with PyTorch's tensors."""

import sys

import pytest
import torch  # noqa: F401 (a program that has imported it gets its tensors)

from card_scripts import SCRIPTS, check
from harness import ROOT

sys.path += map(str, ROOT.glob("build/wheel-env/lib/*/site-packages"))


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_prints_the_references_results(name):
    check(name)
