"""The manual's recipe for lm-evaluation-harness, with a smaller model."""

import os
import re
import sys
from pathlib import Path

from manual import printed, recipe
from serving import Server

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_both_capitals_are_known(tmp_path):
    script = re.sub(r"ibm-granite/[\w.-]+", SMOL, recipe("lm-evaluation-harness", "sh"))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with Server(SMOL, "--served-name", "local") as server:
        table = printed(script, "sh", tmp_path, server, PATH=path, HF_DATASETS_CACHE="cache")
    assert re.search(r"\|capitals *\|.*\|acc *\|[^|]*\| *1\|", table), table
