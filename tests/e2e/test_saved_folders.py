"""Folders as training scripts and later libraries leave them give the clean folder's result."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest

import tiny
from exports import export, fixed
from harness import FIXTURES, fails, rows, run
from tokenizing import encode

WORDS = "embeddings.word_embeddings.weight"


def assert_as_published(case, folder):
    """Returns what the last run said on standard error."""
    for check in tiny.expected(case)["runs"][:2]:
        result = run(check["command"], folder, "--json", *check["options"], stdin=check["rows"])
        tiny.assert_matches(list(map(json.loads, result.stdout.splitlines())), check["expected"])
    return result.stderr


def edited(case, scratch, edit, **config):
    """A copy in one file, whose dict of tensors `edit` has changed."""
    folder = tiny.checkpoint(case, scratch, **config)
    tensors = {}
    for path in sorted(folder.glob("model*.safetensors")):
        tensors |= tiny.read_tensors(path)
    for path in folder.glob("model*"):
        path.unlink()
    edit(tensors)
    tiny.write_tensors(folder / "model.safetensors", tensors)
    return folder


def renaming(old, new):
    return lambda tensors: tensors.update({new: tensors.pop(old)})


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("llama-sharded", "model.embed_tokens.weight", "lm_head.weight"),
        ("gpt2", "wte.weight", "lm_head.weight"),
        ("gpt_bigcode", "transformer.wte.weight", "lm_head.weight"),
        ("t5", "shared.weight", "decoder.embed_tokens.weight"),
        ("t5", "shared.weight", "lm_head.weight"),
        ("mt5", "shared.weight", "decoder.embed_tokens.weight"),
        ("bert-pretrained", f"bert.{WORDS}", "cls.predictions.decoder.weight"),
        ("albert-pretrained", f"albert.{WORDS}", "predictions.decoder.weight"),
        ("distilbert-pretrained", f"distilbert.{WORDS}", "vocab_projector.weight"),
        ("xlm-roberta-pretrained", f"roberta.{WORDS}", "lm_head.decoder.weight"),
    ],
)
def test_any_name_of_a_tied_tensor_is_enough(case, old, new, tmp_path):
    assert_as_published(case, edited(case, tmp_path, renaming(old, new)))


def test_an_untied_head_does_not_stand_in_for_the_embeddings(tmp_path):
    folder = edited("llama", tmp_path, lambda tensors: tensors.pop("model.embed_tokens.weight"))
    fails("generate", folder, "Tea", saying="embed_tokens.weight is missing")


@pytest.mark.parametrize("case", ["llama", "gpt2", "t5", "bert", "sentences"])
def test_extra_heads_are_passed_over_with_a_notice(case, tmp_path):
    heads = dict.fromkeys(["v_head.summary.weight", "v_head.summary.bias", "score"], np.ones(3))
    folder = edited(case, tmp_path, lambda tensors: tensors.update(heads))
    assert assert_as_published(case, folder).count("v_head, score,") == 1
    assert "v_head, score," in run("export", folder, "--onnx-dir", tmp_path / "out").stderr


def test_a_bias_of_the_head_is_no_extra_head(tmp_path):
    folder = edited("llama", tmp_path, lambda tensors: tensors.update({"lm_head.bias": np.ones(3)}))
    fails("generate", folder, "Tea", saying="lm_head.bias")


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("llama", "model.safetensors", "tuned.safetensors"),
        ("llama-sharded", "model.safetensors.index.json", "tuned.safetensors.index.json"),
    ],
)
def test_the_config_names_the_weights(case, old, new, tmp_path):
    folder = tiny.checkpoint(case, tmp_path, transformers_weights=new)
    (folder / old).rename(folder / new)
    shutil.copy(tiny.MODELS / "mistral" / "model.safetensors", folder)
    assert_as_published(case, folder)


@pytest.mark.parametrize(
    ("case", "config"),
    [
        ("distilbert", {"n_heads": 7, "num_attention_heads": 3}),
        ("t5", {"num_heads": 7, "d_kv": 3, "num_attention_heads": 3, "head_dim": 7}),
    ],
)
def test_sizes_under_their_common_names(case, config, tmp_path):
    assert_as_published(case, tiny.checkpoint(case, tmp_path, **config))


@pytest.mark.parametrize("content", ["", "\n"])
def test_an_empty_generation_config_is_none(content, tmp_path):
    folder = tiny.checkpoint("t5", tmp_path)
    (folder / "generation_config.json").write_text(content)
    assert_as_published("t5", folder)


def test_a_torch_file_from_xla():
    def tensors(name):
        return rows("inspect", FIXTURES / "torch" / name)[0]["tensors"]

    assert tensors("xla.pt") == tensors("zip.pt")


@pytest.mark.parametrize("name", ["LlamaTokenizer", "GemmaTokenizer", "TokenizersBackend"])
def test_a_tokenizer_from_transformers_5_runs_as_its_file_is_written(name, tmp_path):
    folder = tiny.checkpoint("gpt2", tmp_path)
    file = json.loads((folder / "tokenizer.json").read_text())
    stages = {"pre_tokenizer": file["pre_tokenizer"] | {"add_prefix_space": True}}
    tiny.update_json(folder / "tokenizer.json", stages)
    config = {"backend": "tokenizers", "tokenizer_class": name, "add_bos_token": True}
    tiny.update_json(folder / "tokenizer_config.json", config)
    (result,) = encode(folder, ["The kettle"], key=None)
    assert [result["input_ids"]] == encode(folder / "tokenizer.json", ["The kettle"])
    assert "token_type_ids" not in result


@pytest.mark.parametrize(
    "modalities",
    [
        {"text": {"method": "forward", "method_output_name": "pooler_output"}},
        {"text": {"method": "forward", "method_output_name": ["hidden_states", -2]}},
        {"text": {"method": "get_text_features"}},
        {"text": {"method": "forward"}, "message": {"method": "forward"}},
        {"image": {"method": "forward"}},
    ],
)
def test_a_modality_that_changes_the_vector_is_refused(modalities, tmp_path):
    folder = tiny.checkpoint("sentences", tmp_path)
    tiny.update_json(folder / "sentence_bert_config.json", {"modality_config": modalities})
    fails("embed", folder, "Tea", saying="modality_config")


@pytest.mark.parametrize("shapes", [[], fixed(9, 1)], ids=["dynamic", "fixed"])
@pytest.mark.parametrize(
    ("task", "head", "classes"),
    [("TokenClassification", "classifier", 5), ("QuestionAnswering", "qa_outputs", 2)],
)
def test_an_export_has_the_logits_of_each_token(task, head, classes, shapes, tmp_path):
    matrix, bias = np.split(np.random.default_rng(0).normal(size=(classes, 22)), [21], axis=1)

    def replace_head(tensors):
        del tensors["classifier.weight"], tensors["classifier.bias"]
        tensors.update({f"{head}.weight": matrix, f"{head}.bias": bias[:, 0]})

    config = {"architectures": [f"BertFor{task}"], "id2label": dict(enumerate("abcde"[:classes]))}
    folder = edited("bert", tmp_path, replace_head, **config)
    (check,) = (check for check in tiny.expected("bert")["runs"] if "none" in check["options"])
    ids, states = np.array([check["rows"][0]["input_ids"]]), check["expected"][0]["embedding"]

    (graph,) = export(folder, tmp_path / "out", *shapes, "--verify")
    given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    session = onnxruntime.InferenceSession(graph)
    assert session.get_outputs()[1].name == "logits"
    hidden, logits = session.run(None, given)
    np.testing.assert_allclose(hidden[0], states, 0, 1e-4)
    np.testing.assert_allclose(logits[0], states @ matrix.T + bias.T, 0, 1e-3)


def test_an_export_names_the_heads_that_it_leaves_out(tmp_path):
    folder = tiny.MODELS / "bert-pretrained"
    assert (
        "leaves out the checkpoint's cls," in run("export", folder, "--onnx-dir", tmp_path).stderr
    )
    assert "cls" not in run("embed", folder, stdin=[{"input_ids": [5]}]).stderr
