"""Greedy generation and scoring on real weights."""

import numpy as np
import pytest
import torch
from reference import assert_greedy, pulled
from tokenizers import Tokenizer
from transformers import AutoTokenizer

import checkpoints
from checkpoints.decoders import BIGCODE
from harness import data, rows, run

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


@pytest.fixture(scope="module", params=["openai-community/gpt2", SMOL])
def real(request):
    folder = pulled(request.param)
    return folder, checkpoints.load(folder), tokenizer_file(folder)


def test_64_greedy_tokens_of_20_prompts(real):
    folder, model, tokenizer = real
    options = ["--greedy", "--ignore-eos", "--max-new-tokens", 64]
    results = rows("generate", folder, *options, stdin=[{"text": text} for text in PROMPTS])
    for text, result in zip(PROMPTS, results, strict=True):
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
def test_a_chat_answer(beams):
    folder = pulled(SMOL)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    output = checkpoints.load(folder).generate(**inputs, max_new_tokens=12, num_beams=beams)
    options = ["--beams", beams, "--max-new-tokens", 12]
    (result,) = rows("generate", folder, *options, stdin=[{"messages": messages}])
    assert result["ids"] == output[0, inputs["input_ids"].shape[1] :].tolist()


def test_the_wizardcoder_benchmark(tmp_path):
    """A random model of its vocabulary, whose last id is a pad that the tokenizer lacks."""
    starcoder = data("tokenizers", "starcoder")
    words = tmp_path / "tokenizer"
    words.mkdir()
    for name in ["vocab.json", "merges.txt"]:
        (words / name).write_bytes((starcoder / name).read_bytes())
    folder = tmp_path / "model"
    checkpoints.lively(BIGCODE | {"vocab_size": 49153, "n_positions": 2048}).save_pretrained(folder)

    text = "使用python编写快速排序代码"
    options = [folder, text, "--tokenizer_path", words, "--repeat", 4, "--batch_size", 4]
    options += ["--seq_length", 2048, "--greedy", "--max_length", 2048, "--eos_token_id", 0]
    options += ["--pad_token_id", 49152, "--skip_special_tokens", "--echo"]
    first, *others = rows("generate", *options)
    prompt = AutoTokenizer.from_pretrained(starcoder).encode(text)
    assert others == [first] * 3
    assert len(prompt) + len(first["ids"]) == 2048
    assert first["text"].startswith(text)
    assert_greedy(checkpoints.load(folder), prompt, first, 1e-4)
    assert "tokens/s" in run("generate", *options).stderr
