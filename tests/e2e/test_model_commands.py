"""The options and output of the commands that run a model. Others check the numbers."""

import json
import math
import re

import numpy as np
import pytest

from harness import fails, rows, run
from mock_hub import NAME, MockHub
from tiny import MODELS, expected, write_tensors

GPT2, LLAMA, T5 = MODELS / "gpt2", MODELS / "llama", MODELS / "t5-gated"
BERT = MODELS / "bert"
TEXTS = ["The kettle is", "Two dogs play in the snow.", "Tea"]
BRIEF = ["--max-new-tokens", 12]


@pytest.fixture
def stats(tmp_path):
    def run_for_stats(*args, **options):
        result = run(*args, "--stats", tmp_path / "stats.json", **options)
        return result, json.loads((tmp_path / "stats.json").read_text())

    return run_for_stats


@pytest.mark.parametrize("options", [[], ["--echo"], ["--stop", "e"], ["--beams", 2]])
def test_streamed_text_is_the_text_of_the_rows(options):
    words = [GPT2, *TEXTS, *BRIEF, *options]
    texts = [row["text"] for row in rows("generate", *words)]
    assert run("generate", *words).stdout == "".join(text + "\n" for text in texts)


def test_the_summary_counts_new_tokens_over_the_batch(stats):
    result, totals = stats("generate", GPT2, *TEXTS, *BRIEF, "--ignore-eos", "--repeat", 2)
    assert re.fullmatch(r"6 rows, 72 new tokens in [\d.]+ s: [\d.]+ tokens/s\n", result.stderr)
    assert totals["new_tokens"] == 72
    assert totals["tokens_per_second"] == pytest.approx(72 / totals["seconds"])


def test_a_model_with_no_tokenizer_runs_on_ids():
    words = ["generate", MODELS / "mistral", *BRIEF]
    (row,) = rows(*words, stdin=[{"input_ids": [5, 6]}])
    assert list(row) == ["ids", "logprobs", "finish_reason"]
    assert json.loads(run(*words, stdin=[{"input_ids": [5, 6]}]).stdout) == row["ids"]
    fails(*words, "Tea", saying="tokenizer")


def test_row_i_has_the_seed_plus_i():
    words = ["generate", GPT2, *BRIEF, "--temperature", 1.5]
    together = rows(*words, "Tea", "--repeat", 3, "--seed", 7)
    assert together == [rows(*words, "Tea", "--seed", seed)[0] for seed in (7, 8, 9)]
    assert together[0] != together[1]
    assert rows(*words, "--seed", 0, stdin=[{"text": "Tea", "seed": 9}]) == together[2:]


def test_a_drawn_seed_is_printed_and_repeats_the_run():
    words = ["generate", GPT2, "Tea", *BRIEF]
    first = run(*words, "--sample")
    seed = re.search(r"^seed: (\d+)$", first.stderr, re.MULTILINE)[1]
    assert run(*words, "--sample", "--seed", seed).stdout == first.stdout
    assert "seed" not in run(*words).stderr


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ({"max_new_tokens": 2}, ["--max-new-tokens", 2]),
        ({"temperature": 2, "top_k": 9}, ["--temperature", 2, "--top-k", 9]),
        ({"do_sample": True}, ["--sample"]),
        ({"stop": ["e", "t"], "echo": True}, ["--stop", "e", "--stop", "t", "--echo"]),
        ({"eos_token_id": list(range(150))}, ["--eos-token-id", ",".join(map(str, range(150)))]),
        ({"num_beams": 3, "early_stopping": True}, ["--beams", 3, "--early-stopping", "true"]),
        ({"no_repeat_ngram_size": 1}, ["--no-repeat-ngram-size", 1]),
        ({"temperature": None, "source": "web"}, []),
    ],
)
def test_a_row_key_applies_to_that_row_alone(keys, options):
    words = ["generate", GPT2, *BRIEF, "--seed", 1]
    own, plain = rows(*words, "--greedy", stdin=[{"text": "Tea", **keys}, {"text": "Tea"}])
    assert [own, plain] == rows(*words, "Tea", *options) + rows(*words, "Tea")


def test_a_row_keeps_the_sampling_options_that_it_does_not_name():
    words = ["generate", GPT2, *BRIEF, "--seed", 1]
    given = [{"text": "Tea", "top_k": 9}, {"text": "Tea", "greedy": True}]
    wanted = rows(*words, "Tea", "--temperature", 3, "--top-k", 9) + rows(*words, "Tea")
    assert rows(*words, "--temperature", 3, stdin=given) == wanted


def test_greedy_tokens_head_their_alternatives():
    (row,) = rows("generate", GPT2, "Tea", *BRIEF, "--top-logprobs", 3)
    assert np.shape(row["top_ids"]) == np.shape(row["top_logprobs"]) == (len(row["ids"]), 3)
    assert [ids[0] for ids in row["top_ids"]] == row["ids"]
    assert [values[0] for values in row["top_logprobs"]] == row["logprobs"]


@pytest.mark.parametrize(
    "keys", [{"top_p": 2}, {"seed": "x"}, {"stop": 1}, {"echo": "yes"}, {"top_k": [1]}]
)
def test_a_bad_row_key_is_named(keys):
    fails("generate", GPT2, stdin=[{"text": "Tea", **keys}], saying=["line 1", *keys])


def test_chat_goes_through_the_template():
    wanted = rows("generate", LLAMA, *BRIEF, "<s>user: Hi</s>\nassistant:", "--no-special-tokens")
    assert rows("generate", LLAMA, *BRIEF, "Hi", "--chat") == wanted
    conversation = {"messages": [{"role": "user", "content": "Hi"}]}
    assert rows("generate", LLAMA, *BRIEF, stdin=[conversation]) == wanted
    fails("generate", GPT2, "Hi", "--chat", saying="no chat template")
    mixed = [conversation, {"text": "Hi"}]
    bad, good = rows("score", GPT2, "--on-error", "skip", stdin=mixed, status=3)
    assert "no chat template" in bad["error"] and good["ids"]


def test_a_model_that_can_not_do_the_task_names_a_command_that_works():
    fails("classify", GPT2, "Tea", saying=["gpt2", "loquo generate"])


def test_perplexity_is_over_all_tokens(stats):
    reference = expected("gpt2")["runs"][0]
    logprobs = [row["logprobs"] for row in reference["expected"]]
    result, totals = stats("score", GPT2, stdin=reference["rows"])
    wanted = [math.exp(-np.mean(row)) if row else math.nan for row in logprobs]
    np.testing.assert_allclose(np.array(result.stdout.split(), float), wanted, rtol=1e-4)
    overall = math.exp(-np.concatenate(logprobs).mean())
    assert totals["perplexity"] == pytest.approx(overall, rel=1e-4)
    assert f"perplexity = {totals['perplexity']:.4f}" in result.stderr


def test_a_packed_document_scores_as_it_does_alone(tmp_path):
    run("prepare", GPT2, *TEXTS, "--pack", "--seq-length", 32, "--save-dir", tmp_path)
    assert rows("score", GPT2, "--input", tmp_path) == rows("score", GPT2, *TEXTS)


def test_classify_prints_the_best_label_and_the_accuracy(stats):
    results = rows("classify", BERT, *TEXTS)
    lines = [f"{row['label']}\t{max(row['probabilities']):.4f}" for row in results]
    assert run("classify", BERT, *TEXTS).stdout.splitlines() == lines

    right = [row["label"] for row in results]
    labels = [right[0], "no" if right[1] == "yes" else "yes", None]
    given = [{"text": text, "label": label} for text, label in zip(TEXTS, labels, strict=True)]
    result, totals = stats("classify", BERT, stdin=given)
    assert "acc = 0.500" in result.stderr and totals["accuracy"] == 0.5
    fails("classify", BERT, stdin=[{"text": "Tea", "label": "never"}], saying=["line 1", "never"])


def test_classes_may_be_renamed():
    (row,) = rows("classify", BERT, "Tea", "--labels", "a,b,c")
    assert row["label"] == "abc"[np.argmax(row["logits"])]
    fails("classify", BERT, "Tea", "--labels", "a,b", saying="has 3", status=2)


def embeddings(*options):
    return [np.float32(row["embedding"]) for row in rows("embed", T5, *TEXTS, *options)]


def embed_to_array(tmp_path, *words, **options):
    run("embed", T5, *words, "--output", tmp_path / "out.npy", **options)
    return np.load(tmp_path / "out.npy")


def test_embeddings_are_the_same_in_every_form(tmp_path):
    array = embed_to_array(tmp_path, *TEXTS)
    assert array.dtype == np.float32
    np.testing.assert_array_equal(array, embeddings())
    lines = run("embed", T5, *TEXTS).stdout.splitlines()
    np.testing.assert_array_equal(array, np.loadtxt(lines, np.float32))
    assert embed_to_array(tmp_path).shape == (0, 19)


def test_token_vectors_are_joined_or_padded(tmp_path):
    states = embeddings("--pooling", "none")
    joined = embed_to_array(tmp_path, *TEXTS, "--pooling", "none")
    np.testing.assert_array_equal(joined, np.concatenate(states))
    padded = embed_to_array(tmp_path, *TEXTS, "--pooling", "none", "--seq-length", 40)
    np.testing.assert_array_equal(padded, [np.pad(s, ((0, 40 - len(s)), (0, 0))) for s in states])


def test_a_skipped_row_is_nan_in_an_array(tmp_path):
    array = embed_to_array(tmp_path, "--on-error", "skip", stdin=b"\xff\nTea\n", status=3)
    np.testing.assert_array_equal(array, [np.full(19, np.nan), embeddings()[2]])


def test_translations_that_equal_their_references_have_a_bleu_of_100(tmp_path, stats):
    words = ["translate", T5, "--max-length", 40, "--repetition-penalty", 4]
    source, reference = tmp_path / "source.txt", tmp_path / "reference.txt"
    source.write_text("\n".join(TEXTS))
    lines = run(*words, "--input", source).stdout.splitlines(keepends=True)
    reference.write_text("".join(lines))
    result, totals = stats(*words, "--input", source, "--reference", reference)
    assert "BLEU score: 100.00" in result.stderr and totals["bleu"] == pytest.approx(100)

    skipping = b"\xff\n" + "\n".join(TEXTS[1:]).encode()
    result = run(*words, "--reference", reference, "--on-error", "skip", stdin=skipping, status=3)
    assert "BLEU score: 100.00" in result.stderr

    for count in (2, 4):
        reference.write_text("Tee\n" * count)
        fails(
            *words, "--input", source, "--reference", reference, saying=[f"{count} lines", "has 3"]
        )
        fails(*words, *TEXTS, "--reference", reference, saying="must be equal")


def test_inspect():
    (facts,) = rows("inspect", LLAMA)
    assert facts["architecture"] == "llama"
    text = run("inspect", LLAMA).stdout
    assert re.search(r"architecture: +llama\n", text)
    assert re.search(r"lm_head\.weight +bf16 +\[301, 18\]", text)


def test_inspect_sorts_tensors_and_escapes_their_names(tmp_path):
    names = ["layer.10", "layer.2", "\x1b[2J"]
    write_tensors(tmp_path / "model.safetensors", dict.fromkeys(names, np.zeros(1)))
    (tmp_path / "config.json").write_bytes((LLAMA / "config.json").read_bytes())
    listed = run("inspect", tmp_path).stdout.split("tensors:\n")[1].splitlines()
    assert [line.split()[0] for line in listed] == ['"\\u001b[2J"', "layer.2", "layer.10"]
    (facts,) = rows("inspect", tmp_path, "--config-only")
    assert facts["memory"] and "tensors" not in facts


def bench(*args, **options):
    return rows("bench", *args, "--no-limits", "--runs", 2, **options)[0]


def test_bench_counts_the_work_that_was_asked_for(tmp_path):
    (tmp_path / "config.json").write_bytes((LLAMA / "config.json").read_bytes())
    sizes = ["--prompt-tokens", 40, "--new-tokens", 5, "--batch-size", 3, "--chunk-size", 16]
    report = bench(tmp_path, "--random-weights", "--profile", *sizes)
    assert (report["prefill_tokens"], report["decode_tokens"]) == (120, 15)
    for key in ("prefill_tokens_per_second", "decode_tokens_per_second", "load_seconds"):
        assert report[key] > 0
    assert report["peak_bytes"] > report["weight_bytes"] and report["profile"]
    fails("bench", LLAMA, "--prompt-tokens", 256, saying="context of 256", status=2)


def test_bench_on_real_rows():
    report = bench(GPT2, "--new-tokens", 0, stdin=[{"input_ids": [1, 2, 3]}] * 2)
    assert (report["prefill_tokens"], report["decode_tokens_per_second"]) == (6, None)
    assert bench(T5, *TEXTS, "--beams", 2, "--new-tokens", 8)["task"] == "translate"
    assert bench(BERT, *TEXTS)["prefill_tokens"] == sum(
        len(row["input_ids"]) for row in rows("tokenize", BERT, *TEXTS)
    )


@pytest.mark.exhaustive
def test_bench_gives_shares_of_the_limits():
    text = run("bench", GPT2, "--runs", 1, "--threads", 1).stdout
    assert re.search(r"^decode .* \d+% of the read bandwidth$", text, re.MULTILINE)


@pytest.mark.parametrize("fetched_by_loquo", [True, False])
def test_a_cached_model_opens_without_the_network(tmp_path, fetched_by_loquo):
    with MockHub({path.name: path.read_bytes() for path in GPT2.iterdir()}) as hub:
        env = {"HF_HOME": tmp_path, "HF_HUB_CACHE": None, "HF_ENDPOINT": hub.url, "no_proxy": "*"}
        wanted = rows("score", GPT2, "Tea")
        assert rows("score", NAME, "Tea", env=env) == wanted
        if not fetched_by_loquo:
            next(tmp_path.rglob(".loquo/*.json")).unlink()
        hub.requests.clear()
        hub.faults["api"] = [lambda handler: handler.connection.close()] * 9
        assert rows("score", NAME, "Tea", env=env) == wanted
        assert len(hub.requests) == (0 if fetched_by_loquo else 1)
