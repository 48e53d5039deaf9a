"""Adapters from Python, beside the command."""

import pytest

import loquo
from harness import FIXTURES, rows

LLAMA = FIXTURES / "models" / "llama"
TRAINED, SAVED = FIXTURES / "adapters" / "trained", FIXTURES / "adapters" / "saved"
GREEDY = {"do_sample": False, "max_new_tokens": 8}


def text_of(model):
    return rows("generate", model, "Tea", "--greedy", "--max-new-tokens", 8)[0]["text"]


def test_a_models_own_adapter():
    wanted = [{"generated_text": "Tea" + text_of(TRAINED)}]
    for generate in (
        loquo.pipeline("text-generation", TRAINED),
        loquo.pipeline("text-generation", LLAMA, adapter=TRAINED),
    ):
        assert generate("Tea", **GREEDY) == wanted
        assert generate.tokenizer.encode("Tea") == rows("tokenize", LLAMA, "Tea")[0]["input_ids"]
    assert loquo.AutoTokenizer.from_pretrained(TRAINED).encode("Tea") == generate.tokenizer.encode(
        "Tea"
    )


def test_rows_choose_their_adapters():
    model = loquo.Model(LLAMA)
    adapters = [model.load_adapter(TRAINED), None, model.load_adapter(SAVED)]
    wanted = [text_of(each) for each in (TRAINED, LLAMA, SAVED)]
    results = model.run("generate", ["Tea"] * 3, adapter=adapters, **GREEDY)
    assert [result.text for result in results] == wanted
    for generate, keywords in (
        (loquo.pipeline("text-generation", model), {"adapter": adapters[2]}),
        (loquo.pipeline("text-generation", model, adapter=adapters[2]), {}),
    ):
        assert generate("Tea", **keywords, **GREEDY) == [{"generated_text": "Tea" + wanted[2]}]
    with pytest.raises(ValueError, match="shorter"):
        model.run("generate", ["Tea"] * 4, adapter=adapters)
    with pytest.raises(TypeError, match="load_adapter"):
        model.run("generate", ["Tea"], adapter=str(TRAINED))
    with pytest.raises(loquo.UnsupportedError, match="`adapter`"):
        model.load_adapter(FIXTURES / "adapters" / "resized")


def test_an_export_merges_one(tmp_path):
    loquo.export(LLAMA, tmp_path, adapter=TRAINED)
    assert text_of(tmp_path) == text_of(TRAINED)
