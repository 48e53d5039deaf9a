"""Our PyTorch GNMT, which the tiny checkpoint and the benchmark rest on, gives NVIDIA's outputs."""

import sys

import pytest
import torch

import gnmt_model
from harness import data, rows


def load(path, monkeypatch):
    for name in ("subword_nmt", "subword_nmt.apply_bpe"):
        monkeypatch.setitem(sys.modules, name, gnmt_model)
    saved = torch.load(path, weights_only=False)
    shape = saved["state_dict"]["encoder.embedder.weight"].shape
    model = gnmt_model.GNMT(*shape, saved["model_config"]["num_layers"])
    model.load_state_dict(saved["state_dict"])
    return model


@pytest.mark.parametrize("beams", [1, 5])
@pytest.mark.parametrize("count", [30, pytest.param(1000, marks=pytest.mark.exhaustive)])
def test_multi30k(count, beams, monkeypatch):
    path, expected = data("gnmt", "gnmt.pth"), data("gnmt", "expected")
    lines = (expected / "multi30k-test.ids").read_text().splitlines()[:count]
    sources = [[int(word) for word in line.split()] for line in lines]
    with torch.no_grad():
        found = gnmt_model.translate(load(path, monkeypatch), sources, beams)
    texts = rows("detokenize", path, stdin=[{"input_ids": ids} for ids in found])
    wanted = (expected / f"multi30k-test.beam{beams}.de").read_text().splitlines()[:count]
    assert [row["text"] for row in texts] == wanted
