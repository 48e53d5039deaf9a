"""The tokenizers inside GNMT's checkpoint and the ALBERT fork's folder, against upstream's ids."""

import shutil

import numpy as np
import pytest

from harness import FIXTURES, data, fails, rows


def lines(*parts):
    return data(*parts).read_text().split("\n")[:-1]


def id_lines(name):
    return [[int(word) for word in line.split()] for line in lines("gnmt", "expected", name)]


@pytest.mark.parametrize("checkpoint", ["gnmt.pth", "legacy-f16.pth"])
@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("multi30k/test_2016_flickr.en", "multi30k-test.ids"),
        ("newstest2014/newstest2014.en", "newstest2014.ids"),
    ],
)
def test_gnmt_source_ids(checkpoint, source, wanted):
    results = rows("tokenize", data("gnmt", checkpoint), "--input", data(source))
    assert [row["input_ids"] for row in results] == id_lines(wanted)


@pytest.mark.parametrize("special", ["--skip-special-tokens", "--keep-special-tokens"])
def test_gnmt_detokenizes_the_references(special):
    given = [{"input_ids": ids} for ids in id_lines("newstest2014-de.ids")]
    results = rows("detokenize", data("gnmt", "gnmt.pth"), special, stdin=given)
    wanted = lines("gnmt", "expected", "newstest2014-de.detokenized")
    assert [row["text"] for row in results] == wanted


def test_gnmt_in_another_language_is_refused(tmp_path):
    content = data("gnmt", "legacy-f16.pth").read_bytes()
    start = content.index(b"X\x03\0\0\0src")
    changed = content[start:].replace(b"X\x02\0\0\0en", b"X\x02\0\0\0fr", 1)
    (tmp_path / "french.pth").write_bytes(content[:start] + changed)
    fails("tokenize", tmp_path / "french.pth", "a", saying=["french.pth", "'fr'"])


def test_a_pytorch_file_without_a_tokenizer():
    path = FIXTURES / "torch" / "zip.pt"
    fails("tokenize", path, "a", saying=[path, "not a .json, .model or .tiktoken file"])
    assert rows("inspect", path)[0]["tensors"]


@pytest.mark.parametrize(
    ("task", "length"), [("sst2", 128), ("cola", 16), ("mrpc", 48), ("rte", 64), ("stsb", 32)]
)
def test_the_albert_forks_arrays(task, length):
    wanted = np.load(data("albert-fork", "expected", f"{task}-seq{length}.npz"))
    options = ["--task", task, "--max-length", length, "--padding", "max_length"]
    folder = data("albert-fork", "outputs", "SST-2")
    results = rows("tokenize", folder, "--data-dir", data("glue", task), *options)
    for name in ("input_ids", "attention_mask", "token_type_ids"):
        np.testing.assert_array_equal(
            [row[name] for row in results], wanted[name].reshape(-1, length)
        )


def test_a_second_text_without_pieces_is_absent():
    given = [{"text": "a"}, {"text": "a", "text_pair": ""}, {"text": "a", "text_pair": " \u0301"}]
    first, *others = rows("tokenize", data("albert-fork", "outputs", "SST-2"), stdin=given)
    assert others == [first, first]


@pytest.mark.parametrize(
    "content",
    [b"damaged", (FIXTURES / "torch" / "zip.pt").read_bytes()],
    ids=["damaged", "foreign"],
)
def test_other_training_arguments_leave_a_folders_tokenizer_alone(content, tmp_path):
    folder = shutil.copytree(FIXTURES / "models" / "llama", tmp_path / "model")
    wanted = rows("tokenize", folder, "tea")
    (folder / "training_args.bin").write_bytes(content)
    assert rows("tokenize", folder, "tea") == wanted


def test_a_moved_fork_checkpoint_names_its_missing_model(tmp_path):
    original = data("albert-fork", "outputs", "SST-2")
    shutil.copy(original / "training_args.bin", tmp_path)
    fails("tokenize", tmp_path, "a", saying=["30k-clean.model", "--prefix-dir"])
    shutil.copy(data("albert-fork/prev_trained_model/albert_base_v2/30k-clean.model"), tmp_path)
    text = "It's ``Café'' 1,000, no?"
    assert rows("tokenize", tmp_path, text) == rows("tokenize", original, text)
