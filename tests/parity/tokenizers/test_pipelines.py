"""Random combinations of components, beside the tokenizers library."""

import json

import pytest
from tokenizers import Tokenizer

import awkward
import pipelines
from tokenizing import check_pipeline, encode, same


def seeds(quick, count):
    slow = (pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(quick, count))
    return [*range(quick), *slow]


@pytest.mark.parametrize("seed", seeds(10, 600))
def test_rows(seed, tmp_path):
    for case in pipelines.cases([1000 + seed], 120):
        check_pipeline(tmp_path, case)


@pytest.mark.parametrize("seed", seeds(3, 150))
def test_a_text_long_enough_to_be_cut(seed, tmp_path):
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps(pipelines.pipeline(seed)))
    text = "the 你。好 plum".join(awkward.strings(2000, seed))
    ids = Tokenizer.from_file(str(path)).encode(text).ids
    for threads in 1, 2:
        same([seed], encode(path, [text], "--threads", threads), [ids])
