"""What `loquo export` writes, what it refuses, and what it leaves alone."""

import resource
import shutil

import pytest

import tiny
from exports import GNMT, export, fixed, manifest
from harness import NATIVE, fails, rows, run
from tiny import MODELS

GPT2 = MODELS / "gpt2"


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


@pytest.mark.parametrize(
    ("model", "options", "names"),
    [
        (GNMT, [], "gnmt_msl30"),
        (GNMT, ["--max_seq_len", 9, "--batch-size", 2], "gnmt_msl9_bs2"),
        (MODELS / "albert", [], "model"),
        (MODELS / "albert", ["--max_seq_length", 64], "albert_seq64_bs16"),
        (MODELS / "albert-fork", ["--batch_size", 4], "albert_seq70_bs4"),
        (GPT2, [], "model"),
        (GPT2, ["--seq-length", 20], "prefill_seq20_bs1 decode_seq20_bs1"),
        (MODELS / "t5", [], "encoder_model decoder_model"),
        (MODELS / "t5", ["--batch-size", 2], "encoder_seq128_bs2 decode_seq128_bs2"),
    ],
)
def test_names(model, options, names, tmp_path):
    folder = tmp_path / "new" / "out"
    printed = run("export", "--model", model, "--onnx_dir", folder, *options).stdout
    assert printed.split() == [f"{folder}/{name}.onnx" for name in names.split()]


def test_json_lists_every_file(tmp_path):
    (result,) = rows("export", MODELS / "sentences", "--onnx-dir", tmp_path)
    assert sorted(result["files"]) == sorted(str(tmp_path / name) for name in contents(tmp_path))
    assert str(tmp_path / "1_Pooling" / "config.json") in result["files"]


@pytest.mark.cross
@pytest.mark.parametrize("shapes", [fixed(6, 2), []], ids=["fixed", "default"])
@pytest.mark.parametrize("model", [MODELS / "glm4", MODELS / "t5", MODELS / "roberta", GNMT])
def test_the_bytes_are_the_same_each_time_and_on_either_cpu_family(model, shapes, tmp_path):
    options = ["--math", "fp16", *shapes]
    export(model, tmp_path / "first", *options)
    run("export", model, "--onnx-dir", tmp_path / "second", *options, command=NATIVE)
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


@pytest.mark.parametrize(("math", "width"), [("fp32", "<f4"), ("fp16", "<f2")])
def test_tied_weights_are_stored_once_for_all_shapes(math, width, tmp_path):
    for shape in [fixed(8, 1), fixed(16, 4)]:
        export(GPT2, tmp_path, *shape, "--math", math)
    embeddings = tiny.read_tensors(GPT2 / "model.safetensors")["wte.weight"].astype(width)
    assert b"".join(contents(tmp_path).values()).count(embeddings.tobytes()) == 1
    assert [each["seq_length"] for each in manifest(tmp_path)["exports"]] == [8, 16]


def test_earlier_output_is_replaced_only_with_overwrite(tmp_path):
    export(GPT2, tmp_path, *fixed(8, 1))
    export(GPT2, tmp_path, *fixed(9, 1))
    before = contents(tmp_path)
    again = ["export", GPT2, "--onnx-dir", tmp_path, "--math", "fp16"]
    fails(*again, *fixed(8, 1), saying=["this shape", "--overwrite"])
    assert contents(tmp_path) == before
    run(*again, *fixed(8, 1), "--overwrite")
    assert set(contents(tmp_path)) == {*before, "weights_fp16.onnx_data"}
    run(*again, *fixed(9, 1), "--overwrite")
    assert "weights_fp32.onnx_data" not in contents(tmp_path)


def test_another_model_replaces_all_that_is_ours_and_nothing_else(tmp_path):
    out, alone = tmp_path / "out", tmp_path / "alone"
    export(MODELS / "sentences", out, *fixed(8, 1))
    theirs = {"notes.txt": b"a", "1_Pooling/notes.txt": b"b", "other.onnx": b"c"}
    for name, text in theirs.items():
        (out / name).write_bytes(text)
    fails("export", GPT2, "--onnx-dir", out, saying=["another model", "--overwrite"])
    export(GPT2, out, "--overwrite")
    export(GPT2, alone)
    assert contents(out) == contents(alone) | theirs


def retrained(tmp_path, name, rows):
    folder = tiny.checkpoint("gpt2", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    tensors[name][rows] += 1
    tiny.write_tensors(folder / "model.safetensors", tensors)
    return folder


@pytest.mark.parametrize(
    ("rows", "words"), [(slice(None), "another model"), (7, "a different weights_fp32.onnx_data")]
)
def test_shapes_never_share_weights_that_have_changed(rows, words, tmp_path):
    out, changed = tmp_path / "out", retrained(tmp_path, "wte.weight", rows)
    export(GPT2, out, *fixed(8, 1))
    fails("export", changed, "--onnx-dir", out, *fixed(9, 1), saying=words)
    export(changed, out, *fixed(9, 1), "--overwrite")
    assert [each["seq_length"] for each in manifest(out)["exports"]] == [9]
    assert not list(out.glob("*seq8*"))


@pytest.mark.parametrize(
    "name", ["config.json", "decode_seq8_bs1.onnx", "weights_fp32.onnx_data", "loquo_export.json"]
)
def test_a_strangers_file_is_never_replaced(name, tmp_path):
    (tmp_path / name).write_text("{}")
    fails(
        "export", GPT2, "--onnx-dir", "./", *fixed(8, 1), "--overwrite", cwd=tmp_path, saying=name
    )
    assert contents(tmp_path) == {name: b"{}"}


def test_a_checkpoints_own_folder_stays_that_checkpoint(tmp_path):
    folder = shutil.copytree(GPT2, tmp_path / "gpt2")
    before = contents(folder)
    run("export", ".", *fixed(8, 1), cwd=folder)
    run("export", ".", *fixed(8, 1), "--overwrite", cwd=folder)
    assert before.items() < contents(folder).items()
    assert manifest(folder)["files"] == []
    options = ["the", "--greedy", "--ignore-eos", "--max-length", 20]
    assert rows("generate", folder, *options) == rows("generate", GPT2, *options)


@pytest.mark.native
def test_a_full_disk_leaves_the_earlier_export(tmp_path):
    export(GPT2, tmp_path)
    before = contents(tmp_path)
    fails(
        *["export", GPT2, "--onnx-dir", tmp_path, "--overwrite", "--opset", 18],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        restore_signals=False,
        saying="model.onnx",
    )
    assert contents(tmp_path) == before


def test_a_tokenizer_from_elsewhere_is_taken_along(tmp_path):
    export(MODELS / "gpt_bigcode-multi-head", tmp_path, "--tokenizer-path", GPT2)
    assert rows("tokenize", tmp_path, "the dog") == rows("tokenize", GPT2, "the dog")


@pytest.mark.parametrize(
    ("case", "kind"), [("rope-dynamic", "dynamic"), ("phi3-longrope", "longrope")]
)
def test_a_fixed_graph_refuses_frequencies_that_change(case, kind, tmp_path):
    options = ["--onnx-dir", tmp_path / "out", "--seq-length", 33]
    fails("export", tiny.checkpoint(case, tmp_path), *options, saying=["rope_scaling", kind, "32"])
    assert not (tmp_path / "out").exists()


def test_a_weight_past_the_range_of_half_is_refused_by_name(tmp_path):
    folder = tiny.checkpoint("gpt2", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    tensors["h.1.mlp.c_fc.weight"][3, 4] = 1e5
    tiny.write_tensors(folder / "model.safetensors", tensors)
    options = ["--onnx-dir", tmp_path / "out", "--math", "fp16"]
    fails("export", folder, *options, saying=["h.1.mlp.c_fc.weight", "100000"])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--opset", 11], "between 13 and 21"),
        (["--seq-length", 142], "limit of 141"),
        (["some text"], "--verify"),
        (["--device", "cpu"], "--verify"),
    ],
)
def test_wrong_usage(options, words, tmp_path):
    fails("export", GPT2, *options, cwd=tmp_path, saying=words, status=2)
    assert not contents(tmp_path)


def test_inspect_describes_an_export(tmp_path):
    export(MODELS / "bert", tmp_path, *fixed(8, 2))
    (found,) = rows("inspect", tmp_path)
    assert (found["tasks"], found["context"]) == (["classify"], 8)
    assert found["labels"] == ["no", "maybe", "yes"]
    assert found["export"]["graphs"] == {"classify": "bert_seq8_bs2.onnx"}


def test_an_export_is_no_checkpoint(tmp_path):
    export(GPT2, tmp_path)
    fails("export", tmp_path, "--onnx-dir", tmp_path / "again", saying="an export already")


def test_use_cuda_is_accepted_with_a_notice(tmp_path):
    done = run("export", GNMT, "--use_cuda", "--math", "fp16", cwd=tmp_path)
    assert "needs no GPU" in done.stderr
    assert (tmp_path / "gnmt_msl30.onnx").exists()
