"""Every precision keeps the arithmetic contract, and stays near the exact result."""

import numpy as np
import pytest

import tiny
from harness import fails, rows, run

PRECISIONS = ["exact", "bf16", "int8", "int4"]
PLAINEST = ["--batch-size", 1, "--threads", 1, "--no-speculation", "--no-prefix-reuse"]
OTHERS = [
    ["--batch-size", 1, "--threads", 2],
    ["--batch-size", 3, "--threads", 3, "--chunk-size", 37],
    ["--batch-size", 32, "--threads", 2, "--cache-size", "4MB"],
]


def assert_same_bits(folder, given, *job):
    wanted = run("generate", folder, "--json", *job, *PLAINEST, stdin=given).stdout
    for options in OTHERS:
        got = run("generate", folder, "--json", *job, *options, stdin=given).stdout
        assert got == wanted, options


@pytest.mark.parametrize("choice", [["--greedy"], ["--temperature", 0.3, "--seed", 1]])
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("case", ["gpt2", "gpt_bigcode", "llama", "t5"])
@pytest.mark.sweep
def test_batches_threads_reuse_and_guesses_change_nothing(case, precision, choice, tmp_path):
    job = ["--precision", precision, "--max-new-tokens", 30, "--ignore-eos", *choice]
    assert_same_bits(tiny.checkpoint(case, tmp_path), tiny.repetitive_rows(30, 70), *job)


@pytest.mark.parametrize("precision", ["exact", "int8"])
@pytest.mark.parametrize("window", [None, 5, 600])
@pytest.mark.sweep
def test_attention_over_several_spans_of_keys(window, precision, tmp_path):
    """The longest row crosses from its second span of 512 keys to its third while it decodes."""
    folder = tiny.checkpoint(
        "mistral", tmp_path, max_position_embeddings=2048, sliding_window=window
    )
    job = ["--precision", precision, "--max-new-tokens", 16, "--ignore-eos", "--greedy"]
    assert_same_bits(folder, tiny.repetitive_rows(2, 1016), *job)


@pytest.mark.cross
@pytest.mark.parametrize("case", ["gpt2", "gpt_bigcode", "llama", "qwen3", "glm4", "phi3"])
def test_errors_are_those_of_rounding(case, tmp_path):
    """As a share of the spread of the log-probabilities. Unrelated results would give 1.4."""
    folder, given = tiny.checkpoint(case, tmp_path), [{"input_ids": list(range(3, 60))}]
    exact, *others = (
        np.array(rows("score", folder, "--precision", precision, stdin=given)[0]["logprobs"])
        for precision in PRECISIONS
    )
    for got, bound in zip(others, [0.05, 0.1, 0.7], strict=True):
        assert 0 < np.sqrt(np.mean((got - exact) ** 2)) < bound * exact.std()


@pytest.mark.parametrize(
    ("writer", "reader"), [("up_proj", "down_proj"), ("v_proj", "o_proj")], ids=["mlp", "attention"]
)
def test_large_channels_between_two_matrices_cost_int4_little(writer, reader, tmp_path):
    """What one matrix makes larger, the next makes smaller, so the exact result stays as it was."""
    folder = tiny.checkpoint("llama", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    given = [{"input_ids": list(range(first, first + 50))} for first in range(3, 19)]

    def error(factor):
        changed = {name: array.copy() for name, array in tensors.items()}
        for name, array in changed.items():
            if writer in name:
                array[::10] *= factor  # a channel of each head
            elif f"{reader}.weight" in name:
                array[:, ::10] /= factor
        tiny.write_tensors(folder / "model.safetensors", changed)
        exact, rounded = (
            [row["logprobs"] for row in rows("score", folder, "--precision", each, stdin=given)]
            for each in ["exact", "int4"]
        )
        return np.std(np.subtract(rounded, exact))

    assert error(16) < 1.15 * error(1)


@pytest.mark.parametrize("precision", PRECISIONS[1:])
def test_an_offset_that_all_words_share_costs_no_accuracy(precision, tmp_path):
    """It shifts all logits alike, so the exact log-probabilities stay as they were."""
    folder = tiny.checkpoint("gpt2", tmp_path, tie_word_embeddings=False)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    head = next(array for name, array in tensors.items() if name.endswith("wte.weight"))
    head = np.round(head * 256) / 256  # so that adding the offset rounds no weight

    def logprobs(offset):
        changed = tensors | {"lm_head.weight": head + offset}
        tiny.write_tensors(folder / "model.safetensors", changed)
        given = [{"input_ids": list(range(3, 60))}]
        return rows("score", folder, "--precision", precision, stdin=given)[0]["logprobs"]

    for offset in (16, -64):
        np.testing.assert_allclose(logprobs(offset), logprobs(0), atol=0.02)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", ["mlp.down_proj", "self_attn.v_proj", "input_layernorm"])
def test_one_nan_gives_an_error(name, precision, tmp_path):
    folder = tiny.checkpoint("llama", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    tensors[f"model.layers.0.{name}.weight"].flat[5] = np.nan
    tiny.write_tensors(folder / "model.safetensors", tensors)
    options = ["--precision", precision, "--max-new-tokens", 2]
    fails("generate", folder, *options, stdin=[{"input_ids": [3, 4, 5]}], saying="NaN")


def test_the_size_of_the_weights_includes_blocks_that_stay_at_16_bits(tmp_path):
    """A pruned matrix has too wide a range to be kept in 12 bits. One of zeros has none."""
    folder = tiny.checkpoint("llama", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    brief = ["--prompt-tokens", 2, "--new-tokens", 1, "--runs", 1, "--no-limits"]

    def weight_bytes(zero_every):
        tensors["model.layers.0.mlp.up_proj.weight"].flat[::zero_every] = 0
        tiny.write_tensors(folder / "model.safetensors", tensors)
        return rows("bench", folder, "--precision", "bf16", *brief)[0]["weight_bytes"]

    pruned, blank = weight_bytes(2), weight_bytes(1)
    assert pruned - blank >= tensors["model.layers.0.mlp.up_proj.weight"].size * 4 / 8
