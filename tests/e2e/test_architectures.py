"""Every tiny checkpoint gives what transformers gave."""

import numpy as np
import pytest

import tiny
from harness import rows


def check(folder, run):
    results = rows(run["command"], folder, *run["options"], stdin=run["rows"])
    tiny.assert_matches(results, run["expected"])


@pytest.mark.parametrize("case", tiny.CASES)
def test_matches_transformers(case, tmp_path):
    folder = tiny.checkpoint(case, tmp_path)
    for run in tiny.expected(case)["runs"]:
        check(folder, run)


def assert_scores_differ(case, folder):
    with pytest.raises(AssertionError, match="logprobs of row"):
        check(folder, tiny.expected(case)["runs"][0])


@pytest.mark.parametrize(
    ("case", "other"),
    [("gpt2", "gelu"), ("gpt_bigcode", "gelu"), ("gpt_bigcode-multi-head", "gelu_new")],
)
def test_the_other_gelu_would_be_noticed(case, other, tmp_path):
    assert_scores_differ(case, tiny.checkpoint(case, tmp_path, activation_function=other))


@pytest.mark.parametrize("layer", ["ln_1", "attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj"])
def test_a_dropped_bias_would_be_noticed(layer, tmp_path):
    folder = tiny.checkpoint("gpt2", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    tensors[f"h.1.{layer}.bias"] = np.zeros_like(tensors[f"h.1.{layer}.bias"])
    tiny.write_tensors(folder / "model.safetensors", tensors)
    assert_scores_differ("gpt2", folder)
