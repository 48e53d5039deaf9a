"""English to German with t5-small, and a prompt for Flan."""

import pytest
from reference import pulled
from transformers import AutoTokenizer

import checkpoints
from harness import data, rows

BATCH = 20


def generated(folder, texts, **settings):
    model, tokenizer = checkpoints.load(folder), AutoTokenizer.from_pretrained(folder)
    for start in range(0, len(texts), BATCH):
        inputs = tokenizer(texts[start : start + BATCH], padding=True, return_tensors="pt")
        for ids in model.generate(**inputs, **settings)[:, 1:].tolist():
            ended = ids[: ids.index(1) + 1] if 1 in ids else ids
            yield {"ids": ended, "text": tokenizer.decode(ended, skip_special_tokens=True)}


def assert_same(results, wanted):
    assert [{"ids": row["ids"], "text": row["text"]} for row in results] == list(wanted)


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("count", [6, pytest.param(100, marks=pytest.mark.exhaustive)])
def test_newstest(count, beams):
    folder = pulled("google-t5/t5-small")
    lines = data("newstest2014", "newstest2014.en").read_text().split("\n")[:count]
    options = ["--beams", beams, "--max-length", 200]
    results = rows("translate", folder, *options, stdin=[{"text": line} for line in lines])
    prompts = [f"translate English to German: {line}" for line in lines]
    assert_same(results, generated(folder, prompts, num_beams=beams, max_length=200))


@pytest.mark.exhaustive
def test_flan():
    folder = pulled("google/flan-t5-small")
    prompts = [
        "Why does ice float?",
        "Summarize: The ferry stayed in port since the harbour froze.",
    ]
    results = rows("generate", folder, *prompts, "--max-new-tokens", 30)
    assert_same(results, generated(folder, prompts, max_new_tokens=30))
