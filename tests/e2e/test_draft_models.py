"""A draft model saves steps, and changes no bit."""

import pytest

import tiny
from harness import FIXTURES, fails, rows, run

LLAMA = tiny.MODELS / "llama"
ROWS = [{"input_ids": [5, 17, 42, *range(9, 9 + 35 * i)]} for i in range(3)]
LENGTH = ["--max-new-tokens", 40, "--ignore-eos"]
CHOICES = [["--greedy"], ["--temperature", 0.7, "--seed", 3, "--repetition-penalty", 1.3]]


def generated(model, *options, given=ROWS):
    return run("generate", model, "--json", *LENGTH, *options, stdin=given).stdout


@pytest.mark.parametrize("choice", CHOICES, ids=["greedy", "sampled"])
@pytest.mark.parametrize(
    "case", ["llama", "gemma3_text", "qwen3_5_text", "mixtral", "phi3-longrope"]
)
def test_a_copy_of_the_model_changes_no_bit(case, choice, tmp_path):
    model, given = tiny.checkpoint(case, tmp_path), ROWS[:2]
    wanted = generated(model, *choice, "--no-speculation", given=given)
    for options in [["--batch-size", 1], ["--chunk-size", 7]]:
        assert (
            generated(model, *choice, "--draft-precision", "int8", *options, given=given) == wanted
        )


def without_tokenizer(case, scratch):
    folder = tiny.checkpoint(case, scratch)
    for path in folder.glob("*token*"):
        path.unlink()
    return folder


@pytest.mark.parametrize("case", ["gpt2", "qwen3_5_text", "gemma3_text"])
def test_a_stranger_with_another_vocabulary_and_context_changes_none(case, tmp_path):
    other = without_tokenizer(case, tmp_path)
    for model, draft in [(LLAMA, other), (other, LLAMA)]:
        given = ROWS if model == LLAMA else ROWS[:1]
        assert generated(model, "--draft-model", draft, given=given) == generated(
            model, given=given
        )


def test_a_small_cache_an_adapter_and_a_constraint_change_none():
    adapter = ["--adapter", FIXTURES / "adapters" / "trained"]
    for options in [["--cache-size", "60K"], adapter, ["--regex", "[a-z ]{30}"], ["--beams", 2]]:
        assert generated(LLAMA, *options, "--draft-precision", "int4") == generated(LLAMA, *options)


@pytest.mark.parametrize("case", ["llama", "gemma3_text", "qwen3_5_text"])
def test_right_drafts_save_steps(case, tmp_path):
    model = tiny.checkpoint(case, tmp_path)

    def steps(*options):
        words = ["bench", model, "--runs", 1, "--no-limits", "--profile", "--new-tokens", 60]
        return rows(*words, *options, stdin=ROWS[:1])[0]["steps"]

    assert steps("--draft-model", model, "--draft-precision", "int8") < steps("--no-speculation")


@pytest.mark.parametrize(
    ("model", "options", "saying"),
    [
        ("t5", ["--draft-precision", "int4"], "--draft-precision"),
        ("llama", ["--draft-model", tiny.MODELS / "bert"], "--draft-model"),
        ("llama", ["--draft-model", tiny.MODELS / "gpt2"], "other tokens"),
        ("llama", ["--draft-model", tiny.MODELS], "the draft model"),
        ("llama", ["--precision", "int4", "--draft-precision", "int4"], "no smaller"),
    ],
)
def test_what_cannot_draft_is_refused(model, options, saying):
    fails("generate", tiny.MODELS / model, *options, stdin=ROWS, status=None, saying=saying)
