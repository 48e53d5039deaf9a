"""Scripts for transformers run after a change of import, where there is no PyTorch."""

import pytest

from card_scripts import SCRIPTS, check


@pytest.mark.parametrize("name", [name for name in SCRIPTS if "import torch" not in SCRIPTS[name]])
def test_a_script_prints_the_references_results(name):
    check(name)
