"""Whole models on the GPU: the CPU's bytes in `exact`, and the same bits in any batch."""

import json
from dataclasses import replace

import numpy as np
import pytest

import tiny
from cards import SANITIZED
from harness import fails, rows, run
from release.cases import cases, model

CUDA = ["--device", "cuda"]
PRECISIONS = ["exact", "bf16", "int8", "int4"]
ALONE = ["--batch-size", 1, "--no-speculation", "--no-prefix-reuse"]
IN_COMPANY = [
    ["--batch-size", 3, "--chunk-size", 37],
    ["--batch-size", 32, "--cache-size", "200KB"],
]
FIXTURES = [*tiny.CASES, "gnmt"]
CHECKPOINTS = [name for name in tiny.CASES if tiny.expected(name)["checkpoint"] == name] + ["gnmt"]


@pytest.mark.native
@pytest.mark.sweep
@pytest.mark.parametrize("fixture", FIXTURES)
def test_exact_gives_the_bytes_of_the_cpu(fixture, tmp_path):
    for case in cases([fixture]):
        assert case.output(tmp_path, *CUDA) == case.output(tmp_path), case.name


def numbers(output_rows):
    """What a run computed from the given tokens alone."""
    keys = ["logprobs", "logits", "embedding"]
    return np.concatenate([np.ravel(row[key]) for row in output_rows for key in keys if key in row])


@pytest.mark.native
@pytest.mark.sweep
@pytest.mark.parametrize("precision", PRECISIONS[1:])
@pytest.mark.parametrize("fixture", CHECKPOINTS)
def test_each_architecture_is_near_exact_and_keeps_its_bits(fixture, precision, tmp_path, request):
    """The error is a share of the spread of the results. Unrelated ones would give 1.4."""
    runs = cases([fixture])
    if request.config.getoption("thin"):  # a long generation takes most of the time
        runs.sort(key=lambda case: not case.name.endswith("/greedy"))
    firsts = {c.command: replace(c, rows=c.rows[:3]) for c in reversed(runs)}
    for case in firsts.values():
        flags = [*CUDA, "--precision", precision]
        output = case.output(tmp_path, *flags)
        assert case.output(tmp_path, *flags, "--batch-size", 1, "--chunk-size", 5) == output
        if case.command not in ("score", "classify", "embed"):
            continue
        got, exact = (
            numbers(map(json.loads, text.splitlines())) for text in (output, case.output(tmp_path))
        )
        bound = {"bf16": 0.05, "int8": 0.1, "int4": 0.7}[precision]
        assert np.sqrt(np.mean((got - exact) ** 2)) < bound * exact.std(), case.name


@pytest.mark.native
@pytest.mark.sweep
@pytest.mark.parametrize("precision", PRECISIONS[1:])
@pytest.mark.parametrize("fixture", ["t5", "umt5", "gnmt"])
def test_a_translator_s_first_step_is_near_exact(fixture, precision, tmp_path):
    folder = model(fixture, tmp_path)
    given = [{"input_ids": list(range(4, 4 + length))} for length in range(1, 9)]
    job = ["--greedy", "--beams", 1, "--max-new-tokens", 1, "--top-logprobs", 8]

    def best_logprobs(*flags):
        found = rows("generate", folder, *job, *flags, stdin=given)
        return np.array([row["top_logprobs"][0] for row in found])

    bound = {"bf16": 0.02, "int8": 0.05, "int4": 0.4}[precision]
    error = best_logprobs(*CUDA, "--precision", precision) - best_logprobs()
    assert 0 < np.sqrt(np.mean(error**2)) < bound


def assert_same_bits(folder, given, *job):
    wanted = run("generate", folder, "--json", *CUDA, *job, *ALONE, stdin=given).stdout
    for options in IN_COMPANY:
        got = run("generate", folder, "--json", *CUDA, *job, *options, stdin=given).stdout
        assert got == wanted, options
    return wanted


@pytest.mark.sweep
@pytest.mark.parametrize("choice", [["--greedy"], ["--temperature", 0.3, "--seed", 1]])
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("case", ["gpt_bigcode", "qwen3", "t5", "qwen3_5_moe"])
def test_batches_reuse_eviction_and_drafts_change_nothing(case, precision, choice, tmp_path):
    job = ["--precision", precision, "--max-new-tokens", 12, "--ignore-eos", *choice]
    assert_same_bits(tiny.checkpoint(case, tmp_path), tiny.repetitive_rows(8, 70), *job)


@pytest.mark.native
@pytest.mark.sweep
@pytest.mark.parametrize("precision", ["exact", "bf16"])
@pytest.mark.parametrize("window", [None, 5, 300])
def test_attention_over_several_spans_of_keys(window, precision, tmp_path):
    """The longest row crosses into a new span of keys while it decodes."""
    folder = tiny.checkpoint(
        "mistral", tmp_path, max_position_embeddings=2048, sliding_window=window
    )
    job = ["--precision", precision, "--max-new-tokens", 8, "--ignore-eos", "--greedy"]
    given = tiny.repetitive_rows(2, 508)
    alone = run("generate", folder, "--json", *CUDA, *job, *ALONE, stdin=given).stdout
    assert (
        run("generate", folder, "--json", *CUDA, *job, "--chunk-size", 99, stdin=given).stdout
        == alone
    )
    if precision == "exact":
        assert run("generate", folder, "--json", *job, stdin=given).stdout == alone


def test_pages_move_between_groups_in_a_small_cache(tmp_path):
    """Sources and targets have pages of their own, and each in turn needs most of the cache."""
    folder = tiny.checkpoint("t5", tmp_path)
    given = [
        {"input_ids": [5 + i] * (200 if i % 2 else 3), "max_new_tokens": 2 if i % 2 else 70}
        for i in range(4)
    ]
    job = ["generate", folder, "--json", "--greedy", "--ignore-eos", "--batch-size", 2]
    assert (
        run(*job, *CUDA, "--cache-size", "130KB", stdin=given).stdout
        == run(*job, stdin=given).stdout
    )


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", ["mlp.down_proj", "self_attn.v_proj", "self_attn.k_proj"])
@pytest.mark.sweep
def test_one_nan_gives_an_error(name, precision, tmp_path):
    folder = tiny.checkpoint("llama", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    tensors[f"model.layers.0.{name}.weight"].flat[5] = np.nan
    tiny.write_tensors(folder / "model.safetensors", tensors)
    options = [*CUDA, "--precision", precision, "--max-new-tokens", 2]
    fails("generate", folder, *options, stdin=[{"input_ids": [3, 4, 5]}], saying="NaN")


@pytest.mark.parametrize(
    ("projection", "job"),
    [
        ("v_proj", ["score"]),
        ("k_proj", ["generate", "--max-new-tokens", 2]),
        ("q_proj", ["generate", "--max-new-tokens", 2, "--beams", 2]),
    ],
)
def test_a_number_too_large_for_f16_fails_that_row_alone(projection, job, tmp_path):
    command, *options = job
    command = [command, tiny.with_a_loud_token(tmp_path, projection), *CUDA, *options]
    loud, quiet = ({"input_ids": [3, 4, token, 5, 6]} for token in [tiny.LOUD, 4])
    assert len(rows(*command, stdin=[loud])) == 1
    command += ["--precision", "bf16", "--chunk-size", 4]
    fails(*command, stdin=[loud], saying="not finite")
    result = run(*command, "--json", "--on-error", "skip", stdin=[loud, quiet], status=3)
    results = [json.loads(line) for line in result.stdout.splitlines()]
    assert [row for row in results if "error" not in row] == rows(*command, stdin=[quiet])


def test_an_encoder_s_value_that_is_too_large_for_f16(tmp_path):
    folder = tiny.checkpoint("bert", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    tensors["bert.encoder.layer.0.attention.self.value.bias"][0] = 1e5
    tiny.write_tensors(folder / "model.safetensors", tensors)
    command, given = ["classify", folder, *CUDA], [{"input_ids": [3, 4, 5]}]
    assert len(rows(*command, stdin=given)) == 1
    fails(*command, "--precision", "bf16", stdin=given, saying="not finite")


@pytest.mark.native
@pytest.mark.sweep
@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_op_agrees_with_the_portable_kernels(precision):
    run("selftest", *CUDA, "--precision", precision)


@pytest.mark.skipif(not SANITIZED, reason="the whole self-test has them")
@pytest.mark.parametrize(
    "ops",
    [
        "route/",
        "experts/one-chosen",
        "convolve/",
        "recur/",
        "slice/",
        "coded/nested",
        "coded/shuffled",
    ],
)
def test_ops_that_have_no_program_pass_the_sanitizers(ops):
    run("selftest", *CUDA, "--precision", "exact", "--filter", ops)


def test_the_wizardcoder_benchmark_command(tmp_path):
    folder = tiny.checkpoint("gpt_bigcode", tmp_path)
    command = ["generate", folder, "使用python编写快速排序代码", "--repeat", 4, "--batch-size", 4]
    command += [
        "--greedy",
        "--max-length",
        64,
        "--eos-token-id",
        0,
        "--pad-token-id",
        300,
        "--echo",
    ]
    on_card = run(*command, "--device_id", 0)
    assert on_card.stdout == run(*command).stdout
    assert "CPU" not in on_card.stderr
