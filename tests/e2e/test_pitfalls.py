"""Faults that users have met in other tokenizers. The ids are the reference libraries'."""

import json
import shutil

import pytest

import tiny
from harness import data, fails, rows


def ids(model, text, *options):
    (row,) = rows("tokenize", model, "--no-special-tokens", *options, stdin=[{"text": text}])
    return row["input_ids"]


def altered(name, tmp_path, *files, **config):
    for file in (*files, "tokenizer_config.json"):
        shutil.copyfile(data("tokenizers", name, file), tmp_path / file)
    tiny.update_json(tmp_path / "tokenizer_config.json", config)
    return tmp_path


@pytest.mark.parametrize(("legacy", "first"), [(True, 390), (False, 29934)])
def test_the_space_after_a_special_token(legacy, first, tmp_path):
    model = altered("llama2", tmp_path, "tokenizer.model", legacy=legacy)
    assert ids(model, "<s>Ripe") == [1, first, 15705]


def test_rstrip_swallows_line_breaks():
    """The file as written puts a space before the word, which transformers 5 does not."""
    assert ids(data("tokenizers", "phi-3"), "<|user|>\n\nplum<|end|>\n") == [32010, 715, 398, 32007]


def test_a_cased_wordpiece_keeps_case_and_accents():
    assert ids(data("tokenizers", "bert-base-cased"), "Plum Café") == [153, 7776, 21036]


def test_a_class_name_does_not_override_the_file(tmp_path):
    model = altered("gpt2", tmp_path, "tokenizer.json", tokenizer_class="LlamaTokenizerFast")
    given = [{"input_ids": ids(model, "two plums")}]
    assert rows("detokenize", model, stdin=given) == [{"text": "two plums"}]


def test_nfc_is_that_of_the_references_unicode_version():
    assert ids(data("tokenizers", "qwen2.5"), "a\u1df8\u0323") == [64, 157, 32926, 136, 96]


@pytest.mark.parametrize("merge", [["p", "l"], "p l"])
def test_a_merge_is_a_pair_or_a_string(merge, tmp_path):
    model = {"type": "BPE", "vocab": {"p": 0, "l": 1, "pl": 2}, "merges": [merge]}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": model}))
    assert ids(tmp_path / "tokenizer.json", "lplp") == [1, 2, 0]


def test_an_unknown_model_is_an_error_that_names_it(tmp_path):
    (tmp_path / "tokenizer.json").write_text('{"model":{"type":"Nope"}}')
    fails("tokenize", tmp_path / "tokenizer.json", "a", saying=["model", "Nope"])


@pytest.mark.parametrize(
    ("model", "wanted"),
    [
        (
            "o200k_base/o200k_base.tiktoken",
            [[87878] * 50_000, [74358] * 3125, [72056] * 1562 + [9344]],
        ),
        ("qwen2.5", [[19196] * 100_000, [42269] * 3125, [56940] * 1562 + [5238]]),
    ],
    ids=["o200k_base", "qwen2.5"],
)
def test_a_long_run_of_one_character(model, wanted):
    """The references are too slow for this: these extend their ids for a run of 1,344."""
    given = [{"text": character * 200_000} for character in "k. "]
    results = rows("tokenize", data("tokenizers", model), stdin=given)
    assert [row["input_ids"] for row in results] == wanted


def test_merging_a_long_word_is_not_quadratic():
    """If it were, this would take hours."""
    model = data("tokenizers", "cl100k_base", "cl100k_base.tiktoken")
    assert ids(model, "qz" * 500_000) == [80, 89] * 500_000
