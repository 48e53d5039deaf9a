"""Greedy generation and scoring on real weights."""

import numpy as np
import pytest
import torch
from reference import assert_greedy, pulled
from tokenizers import Tokenizer
from transformers import AutoTokenizer

import checkpoints
from harness import rows

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "The kettle is",
    "A",
    "Once upon a time, in a village at the edge of the marsh,",
    "def quicksort(items):\n    ",
    "SELECT name, COUNT(*) FROM orders",
    '{"city": "Lyon", "population":',
    "Q: Why does ice float?\nA:",
    "12 + 35 = 47\n8 + 9 = 17\n21 + 40 =",
    "Dear Ms. Okafor,\n\nThank you for your letter of",
    "Der schnellste Weg zum Bahnhof führt",
    "Il était une fois un phare",
    "使用python编写快速排序代码",
    "Вчера вечером мы",
    "Blueberries 🫐 and lemons 🍋 make",
    "   leading spaces\tand tabs  ",
    "THE COMMITTEE HEREBY RESOLVES",
    "# Installation\n\n1. Clone the repository.\n2.",
    '<html>\n<head><meta charset="utf-8">',
    "ha ha ha ha ha ha ha ha",
    "The harbour froze in the second week of January, and the ferry stayed where it was. " * 6,
]


def tokenizer_file(folder):
    """transformers 5 rebuilds SmolLM2's tokenizer from its class, and splits text otherwise."""
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


GRANITE = pytest.param("ibm-granite/granite-3.1-1b-a400m-instruct", marks=pytest.mark.exhaustive)


@pytest.fixture(scope="module", params=["openai-community/gpt2", SMOL, GRANITE])
def real(request):
    folder = pulled(request.param)
    return folder, checkpoints.load(folder), tokenizer_file(folder)


@pytest.mark.parametrize("count", [5, pytest.param(20, marks=pytest.mark.exhaustive)])
def test_64_greedy_tokens_of_each_prompt(real, count):
    folder, model, tokenizer = real
    prompts = PROMPTS[:: -len(PROMPTS) // count]
    options = ["--greedy", "--ignore-eos", "--max-new-tokens", 64]
    results = rows("generate", folder, *options, stdin=[{"text": text} for text in prompts])
    for text, result in zip(prompts, results, strict=True):
        assert len(result["ids"]) == 64
        assert_greedy(model, tokenizer.encode(text).ids, result, 1e-3)
        assert result["text"] == tokenizer.decode(result["ids"], skip_special_tokens=True)


def test_scores_of_a_long_row(real):
    folder, model, tokenizer = real
    ids = tokenizer.encode(" ".join(PROMPTS * 3)).ids[:700]
    (result,) = rows("score", folder, stdin=[{"input_ids": ids}])
    logits = model(torch.tensor([ids])).logits[0, :-1]
    wanted = -torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:]), reduction="none")
    np.testing.assert_allclose(result["logprobs"], wanted, 0, 1e-3)


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("name", [SMOL, GRANITE])
def test_a_chat_answer(name, beams):
    folder = pulled(name)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    output = checkpoints.load(folder).generate(**inputs, max_new_tokens=12, num_beams=beams)
    options = ["--beams", beams, "--max-new-tokens", 12]
    (result,) = rows("generate", folder, *options, stdin=[{"messages": messages}])
    assert result["ids"] == output[0, inputs["input_ids"].shape[1] :].tolist()
