"""Rows long enough that attention merges several spans of keys."""

import random

import numpy as np
import pytest
import reference  # noqa: F401 (it quietens transformers)
import torch
import transformers

import tiny
from harness import rows

IDS = random.Random(0).choices(range(3, 60), k=1100)


@pytest.mark.parametrize("window", [None, 5, 600])
def test_a_decoder_matches_transformers(window, tmp_path):
    folder = tiny.checkpoint(
        "mistral", tmp_path, max_position_embeddings=2048, sliding_window=window
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    logprobs = model(torch.tensor([IDS])).logits[0].log_softmax(-1)
    (result,) = rows("score", folder, stdin=[{"input_ids": IDS}])
    np.testing.assert_allclose(result["logprobs"], logprobs[range(len(IDS) - 1), IDS[1:]], 0, 1e-4)


def test_relative_bias_and_cross_attention_match_transformers(tmp_path):
    folder = tiny.checkpoint("t5", tmp_path)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype="float32")
    options = ["--greedy", "--ignore-eos", "--max-new-tokens", 520, "--seq-length", len(IDS)]
    (result,) = rows("generate", folder, *options, stdin=[{"input_ids": IDS}])
    ids = torch.tensor(result["ids"])
    logprobs = model(torch.tensor([IDS]), labels=ids[None]).logits[0].log_softmax(-1)
    np.testing.assert_allclose(result["logprobs"], logprobs[range(len(ids)), ids], 0, 1e-4)
