"""WizardCoder's published benchmark, word for word, on a small random model of its vocabulary."""

import re
import shutil

import torch
from tokenizers import Tokenizer

import checkpoints
from checkpoints.decoders import BIGCODE
from harness import data, rows, run

PROMPT = "使用python编写快速排序代码"
PAD = 49152
CONFIG = BIGCODE | {"vocab_size": PAD + 1, "n_positions": 2048, "n_embd": 24, "multi_query": True}
OPTIONS = [
    "--repeat",
    "4",
    "--batch_size",
    "4",
    "--seq_length",
    "2048",
    "--greedy",
    "--max_length",
    "2048",
    "--eos_token_id",
    "0",
    "--pad_token_id",
    "49152",
    "--skip_special_tokens",
    "--echo",
]


def test_the_benchmark_gives_transformers_tokens(tmp_path):
    starcoder, words = data("tokenizers", "starcoder"), tmp_path / "tokenizer"
    words.mkdir()
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(starcoder / name, words)
    tokenizer = Tokenizer.from_file(str(starcoder / "tokenizer.json"))
    prompt = tokenizer.encode(PROMPT).ids

    # The pad, which the tokenizer lacks, is made the likeliest first token.
    model = checkpoints.lively(CONFIG)
    with torch.no_grad():
        best = model(torch.tensor([prompt])).logits[0, -1].argmax()
        model.lm_head.weight[PAD] = model.lm_head.weight[best] * 1.05
    model.save_pretrained(tmp_path / "model")

    words = [tmp_path / "model", PROMPT, "--tokenizer_path", words, *OPTIONS]
    results = rows("generate", *words)
    assert results == [results[0]] * 4
    ids = results[0]["ids"]
    assert PAD in ids and (ids[-1] == 0 or len(prompt) + len(ids) == 2048)

    # One pass over the whole text gives what greedy decoding would choose at each place.
    with torch.no_grad():
        reference = checkpoints.load(tmp_path / "model")
        logits = reference(torch.tensor([prompt + ids[:-1]])).logits[0, len(prompt) - 1 :]
    chosen = logits[range(len(ids)), ids]
    assert (logits.max(-1).values - chosen).max() <= 1e-4

    # Without tokenizer.json, only <|endoftext|> is special.
    kept = [token for token in prompt + ids if token not in (0, PAD)]
    text = tokenizer.decode(kept, skip_special_tokens=False)
    result = run("generate", *words)
    assert result.stdout == f"{text}\n" * 4
    assert re.search(rf"{4 * len(ids)} new tokens in [\d.]+ s: [\d.]+ tokens/s", result.stderr)
