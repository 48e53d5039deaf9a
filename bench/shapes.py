"""The decoders that are timed, and the text that they are given."""

import json
import math
import shutil
import statistics
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from bench import common

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
REAL = {"135M": SMALL, "granite-3.1-1b-a400m": GRANITE}
# The sizes of published models, where they differ from transformers' defaults.
RANDOM: dict[str, dict[str, Any]] = {
    "1B": {
        "model_type": "llama",
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "max_position_embeddings": 16384,
        "num_attention_heads": 32,
        "num_hidden_layers": 16,
        "num_key_value_heads": 8,
        "rope_theta": 100000,
        "vocab_size": 128256,
    },
    "Qwen3.5-0.8B": {
        "model_type": "qwen3_5_text",
        "hidden_size": 1024,
        "intermediate_size": 3584,
        "linear_num_value_heads": 16,
        "num_attention_heads": 8,
        "num_hidden_layers": 24,
        "num_key_value_heads": 2,
        "rope_parameters": {"rope_theta": 1e7, "mrope_section": [11, 11, 10]},
    },
    "Gemma-3-1B": {
        "model_type": "gemma3_text",
        "hidden_size": 1152,
        "intermediate_size": 6912,
        "num_attention_heads": 4,
        "num_key_value_heads": 1,
        "sliding_window": 512,
        "vocab_size": 262144,
    },
}
WINDOW, WINDOWS = 512, 20


def write_tokenizer(folder: Path, words: int) -> None:
    """SmolLM2's, filled up, since a converter may cut the embeddings to the tokenizer's size."""
    small = common.pulled(SMALL)
    shutil.copyfile(small / "tokenizer_config.json", folder / "tokenizer_config.json")
    tokenizer = json.loads((small / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {f"[unused{i}]": i for i in range(len(vocabulary), words)}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def write_random(shape: str, folder: Path) -> None:
    """Random bf16 weights. The tokenizer is there for the peers that insist on one."""
    import torch
    import transformers

    tokens = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
    config = transformers.AutoConfig.for_model(**RANDOM[shape], **tokens, tie_word_embeddings=True)
    torch.manual_seed(0)
    # Drawn in bf16, one weight in a few hundred would be exactly 0, unlike a trained model's.
    model = transformers.AutoModelForCausalLM.from_config(config, dtype="float32")
    model.bfloat16().save_pretrained(folder)
    write_tokenizer(folder, config.vocab_size)


def folder_of(shape: str) -> Path:
    if shape in REAL:
        return common.pulled(REAL[shape])
    return common.cached(shape, partial(write_random, shape))


def wikitext() -> Path:
    return common.test_data("text", "wikitext2-test.txt")


def on_rows(rows: Sequence[dict[str, Any]], *arguments: object) -> list[dict[str, Any]]:
    """What a command gives for these JSON Lines rows."""
    with NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
        file.flush()
        return common.loquo_json(*arguments, "--input", file.name)


@cache
def wikitext_ids(model: Path) -> list[int]:
    (row,) = on_rows([{"text": wikitext().read_text()}], "tokenize", model, "--no-special-tokens")
    return list(row["input_ids"])


def logprobs(model: Path, precision: str, windows: int) -> list[float]:
    """Of the tokens that llama-perplexity scores: the second half of each window."""
    ids = wikitext_ids(model)
    rows = [{"input_ids": ids[i * WINDOW : (i + 1) * WINDOW]} for i in range(windows)]
    scored = on_rows(rows, "score", model, "--precision", precision)
    return [x for row in scored for x in row["logprobs"][WINDOW // 2 :]]


def perplexity_of(found: Sequence[float]) -> float:
    return math.exp(-statistics.mean(found))


def perplexity(model: Path, precision: str, windows: int) -> float:
    return perplexity_of(logprobs(model, precision, windows))
