"""GGUF files give their originals' answers, and those that are cut or that lie are refused."""

import json
import struct

import numpy as np
import pytest

import ggufs
import tiny
from exports import export
from harness import FIXTURES, checksums, fails, rows, run
from mock_hub import NAME, only_hub

FILES = FIXTURES / "gguf"
CASES = sorted(path.stem for path in FILES.glob("*.json"))
BLOCKS = json.loads((FIXTURES / "gguf_blocks.json").read_text())
ROW = [{"input_ids": ggufs.IDS}]
DOWN = "blk.0.ffn_down.weight"


def logprobs(model, *options):
    return rows("score", model, *options, stdin=ROW)[0]["logprobs"]


@pytest.mark.sweep
@pytest.mark.parametrize("case", CASES)
def test_a_converted_model_matches_transformers_on_the_original(case):
    for each in json.loads((FILES / f"{case}.json").read_text()):
        results = rows(
            each["command"], FILES / f"{case}.gguf", *each["options"], stdin=each["rows"]
        )
        tiny.assert_matches(results, each["expected"])


@pytest.mark.parametrize("kind", ggufs.TYPES)
def test_each_type_has_the_references_weights_and_scores(kind, tmp_path):
    path, wanted = ggufs.write(tmp_path, kind), BLOCKS[kind]
    found = checksums(path)
    assert found.items() <= wanted["checksums"].items()
    assert len(found) == (8 if ggufs.TYPES[kind].weights > 1 else 2)
    np.testing.assert_allclose(logprobs(path), wanted["logprobs"], 0, 1e-4)
    rounded = logprobs(path, "--precision", "int8")
    np.testing.assert_allclose(rounded, wanted["logprobs"], 0, 0.2)
    is_quantized = ggufs.TYPES[kind].weights > 1
    assert (logprobs(path, "--precision", "int4") == rounded) == is_quantized, "never a second time"


def write_parts(folder):
    files = ggufs.parts(ggufs.tensors("Q4_K"), "tiny", 3)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return [folder / name for name in files]


def test_any_part_of_a_split_model_stands_for_all(tmp_path):
    whole = logprobs(ggufs.write(tmp_path, "Q4_K"))
    assert [logprobs(path) for path in write_parts(tmp_path)] == [whole] * 3


def test_a_missing_or_misnamed_part_is_named(tmp_path):
    first, second, third = write_parts(tmp_path)
    third.unlink()
    fails("score", first, stdin=ROW, saying=third.name)
    fails("score", second.rename(tmp_path / "alone.gguf"), stdin=ROW, saying="part 2 of 3")


def test_a_file_is_known_by_its_content_and_reads_nothing_beside_it(tmp_path):
    path = ggufs.write(tmp_path, "Q8_0")
    wanted = logprobs(path)
    for name in ["config.json", "generation_config.json", "tokenizer.json", "modules.json"]:
        (tmp_path / name).write_text("not JSON")
    assert logprobs(path.rename(tmp_path / "sha256-0123")) == wanted


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    path = ggufs.write(tmp_path, "Q4_0")
    content = path.read_bytes()
    for size in [*range(0, 1200, 61), len(content) // 2, len(content) - 1]:
        path.write_bytes(content[:size])
        fails("score", path, stdin=ROW, saying=[path.name, "again"])


@pytest.mark.parametrize(
    ("changes", "saying"),
    [
        ({"general.architecture": "rwkv7"}, "rwkv7"),
        ({"general.architecture": None}, "general.architecture"),
        ({"general.type": "adapter"}, "adapter"),
        ({"general.alignment": 24}, "general.alignment"),
        ({"llama.block_count": None}, "llama.block_count"),
        ({"llama.block_count": 2}, "missing"),
        ({"llama.block_count": 2**31}, "llama.block_count"),
        ({"llama.block_count": "one"}, "llama.block_count"),
        ({"llama.feed_forward_length": 256}, "shape"),
        ({"llama.attention.head_count": 0}, "head_count"),
        ({"llama.attention.clamp_kqv": 8.0}, "llama.attention.clamp_kqv"),
        ({"llama.rope.scaling.type": "spiral"}, "spiral"),
        ({"k" * 1025: 1}, "limit of 1024"),
    ],
)
def test_metadata_that_is_unknown_or_wrong_is_named(changes, saying, tmp_path):
    fails("score", ggufs.write(tmp_path, "Q8_0", changes), stdin=ROW, saying=saying)


@pytest.mark.parametrize(
    ("name", "changes", "saying"),
    [
        (DOWN, {"type": 16}, "IQ2_XXS"),
        (DOWN, {"type": 200}, "200"),
        (DOWN, {"shape": [256, 500]}, "whole blocks"),
        (DOWN, {"shape": [2**62, 2**62]}, "past the end"),
        (DOWN, {"shape": [0, 512]}, "empty"),
        (DOWN, {"shape": [1] * 5}, "limit of 4"),
        ("blk.0.ffn_sideways.weight", {}, "no part of"),
    ],
)
def test_a_tensor_that_is_unknown_or_wrong_is_named(name, changes, saying, tmp_path):
    stored = ggufs.tensors("Q8_0")
    stored[name] = stored[DOWN]._replace(**changes)
    (tmp_path / "a.gguf").write_bytes(ggufs.encoded(stored))
    fails("score", tmp_path / "a.gguf", stdin=ROW, saying=[name, saying])


@pytest.mark.parametrize(
    ("header", "saying"),
    [
        (struct.pack("<IQQ", 1, 0, 0), "version 1"),
        (struct.pack(">IQQ", 3, 0, 0), "big-endian"),
        (struct.pack("<IQQ", 3, 2**40, 0), "limit"),
        (struct.pack("<IQQ", 3, 0, 2**40), "limit"),
    ],
)
def test_a_header_that_loquo_does_not_read_is_named(header, saying, tmp_path):
    (tmp_path / "a.gguf").write_bytes(b"GGUF" + header)
    fails("score", tmp_path / "a.gguf", stdin=ROW, saying=saying)


@pytest.mark.parametrize(("split", "saying"), [("unheard-of", "unheard-of"), (None, "missing")])
def test_a_way_to_split_text_is_never_guessed(split, saying, tmp_path):
    tokenizer = {"model": "gpt2", "tokens": ["a", "b", "ab"], "merges": ["a b"], "pre": split}
    changes = {f"tokenizer.ggml.{key}": value for key, value in tokenizer.items()}
    path = ggufs.write(tmp_path, "Q8_0", changes)
    fails("tokenize", path, "ab", saying=[saying, "--tokenizer-path"])
    run("score", path, "--tokenizer-path", tiny.MODELS / "gpt2", stdin=ROW)
    path = ggufs.write(tmp_path, "Q8_0", changes | {"tokenizer.ggml.pre": "gpt-2"})
    assert rows("tokenize", path, "aab")[0]["input_ids"] == [0, 2]


def test_an_export_has_the_decoded_weights(tmp_path):
    folder = tmp_path / "out"
    export(ggufs.write(tmp_path, "Q5_K"), folder)
    np.testing.assert_allclose(logprobs(folder), BLOCKS["Q5_K"]["logprobs"], 0, 1e-4)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    files = {f"tiny-{kind}.gguf": ggufs.encoded(ggufs.tensors(kind)) for kind in ["Q4_0", "Q8_0"]}
    files |= ggufs.parts(ggufs.tensors("Q6_K"), "Q6_K/tiny-Q6_K", 2)
    files |= {"mmproj-Q8_0.gguf": b"no", "config.json": b"{}", "README.md": b"no"}
    with only_hub(files, tmp_path / "home", monkeypatch) as server:
        yield server


@pytest.mark.parametrize(("tag", "kind"), [(":Q4_0", "Q4_0"), (":q6_k", "Q6_K"), ("", "Q8_0")])
def test_only_the_variant_that_is_named_is_fetched(hub, tag, kind, monkeypatch):
    scores = logprobs(NAME + tag)
    np.testing.assert_allclose(scores, BLOCKS[kind]["logprobs"], 0, 1e-4)
    assert sorted(hub.downloads()) == sorted(name for name in hub.files if f"tiny-{kind}" in name)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert logprobs(NAME + tag) == scores


def test_a_variant_that_is_not_there_is_answered_with_those_that_are(hub):
    fails("pull", f"{NAME}:Q2_K", saying=["Q2_K", "Q4_0", "Q6_K", "Q8_0"])
    assert hub.downloads() == []
