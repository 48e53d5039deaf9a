"""The decoders that are timed, and the text that they are given."""

import json
import math
import shutil
import statistics
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from bench import common

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA_1B = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_hidden_layers": 16,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}
WINDOW = 512


def write_llama_1b(folder: Path) -> None:
    """Random bf16 weights. The tokenizer is there for the peers that insist on one."""
    import torch
    import transformers

    small = common.pulled(SMALL)
    config = transformers.AutoConfig.from_pretrained(
        small, head_dim=64, initializer_range=0.02, **LLAMA_1B
    )
    torch.manual_seed(0)
    # Drawn in bf16, one weight in a few hundred would be exactly 0, unlike a trained model's.
    model = transformers.AutoModelForCausalLM.from_config(config, dtype="float32")
    model.bfloat16().save_pretrained(folder)
    for file in small.glob("tokenizer*.json"):
        shutil.copyfile(file, folder / file.name)


def folder_of(shape: str) -> Path:
    return common.cached("llama-1b", write_llama_1b) if shape == "1B" else common.pulled(SMALL)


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


def perplexity(model: Path, precision: str, windows: int) -> float:
    """On the tokens that llama-perplexity scores: the second half of each window."""
    ids = wikitext_ids(model)
    rows = [{"input_ids": ids[i * WINDOW : (i + 1) * WINDOW]} for i in range(windows)]
    scored = on_rows(rows, "score", model, "--precision", precision)
    return math.exp(-statistics.mean(x for row in scored for x in row["logprobs"][WINDOW // 2 :]))
