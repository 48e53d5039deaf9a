"""A folder from `loquo quantize` has its original's bits, and one that is damaged is refused."""

import json
import shutil
import struct

import numpy as np
import pytest

import ggufs
import quantized
import tiny
from harness import FIXTURES, fails, kernel_sets, rows, run

ROW = [{"input_ids": ggufs.IDS}]
LLAMA = tiny.MODELS / "llama"
PRECISIONS = ["exact", "bf16", "int8", "int4"]


def saved(model, folder, precision, **options):
    run("quantize", model, "--precision", precision, "--output", folder, **options)
    return folder


def assert_same_bits(model, folder, precision, runs):
    for each in runs:
        words = [each["command"], "--json", *each["options"]]
        wanted = run(*words, model, "--precision", precision, stdin=each["rows"], status=None)
        assert (
            run(*words, folder, stdin=each["rows"], status=wanted.returncode).stdout
            == wanted.stdout
        )


@pytest.mark.sweep
@pytest.mark.parametrize("case", tiny.CASES)
def test_every_architecture_keeps_its_bits(case, tmp_path):
    model, precision = tiny.checkpoint(case, tmp_path), PRECISIONS[2 + len(case) % 2]
    folder = saved(model, tmp_path / "saved", precision)
    assert_same_bits(model, folder, precision, tiny.expected(case)["runs"])


@pytest.mark.parametrize("case", ["llama", "gpt_oss", "qwen3_5_text", "bert", "t5"])
def test_a_gguf_file_keeps_its_bits_and_its_tokenizer(case, tmp_path):
    model = FIXTURES / "gguf" / f"{case}.gguf"
    folder = saved(model, tmp_path / "saved", "int8")
    for each in json.loads(model.with_suffix(".json").read_text()):
        if each["command"] == "tokenize":
            tiny.assert_matches(rows("tokenize", folder, stdin=each["rows"]), each["expected"])
        else:
            assert_same_bits(model, folder, "int8", [each])


@pytest.mark.parametrize("precision", ["exact", "int8"])
@pytest.mark.parametrize("name", ["gptq-desc-act", "fp8", "mxfp4", "Q4_K", "Q6_K"])
def test_a_quantized_checkpoint_keeps_its_codes(name, precision, tmp_path):
    is_gguf = name in ggufs.TYPES
    model = ggufs.write(tmp_path, name) if is_gguf else quantized.CASES[name].write(tmp_path)
    row = [{"input_ids": [3, 9, 4]}]
    wanted = rows("score", model, "--precision", precision, stdin=row)
    assert rows("score", saved(model, tmp_path / "saved", precision), stdin=row) == wanted


@pytest.mark.cross
@pytest.mark.parametrize("precision", PRECISIONS)
def test_any_kernel_set_writes_the_same_file_and_opens_it(precision, tmp_path):
    model, files = ggufs.write(tmp_path, "BF16"), set()
    for threads, name in enumerate(kernel_sets(), 1):
        env = {"LOQUO_KERNELS": name}
        folder = tmp_path / name
        run(
            "quantize",
            model,
            "--precision",
            precision,
            "--output",
            folder,
            "--threads",
            threads,
            env=env,
        )
        files.add((folder / "model.safetensors").read_bytes())
        wanted = rows("score", model, "--precision", precision, stdin=ROW, env=env)
        assert rows("score", tmp_path / "portable", stdin=ROW, env=env) == wanted
    assert len(files) == 1


@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_first_version_of_the_format_opens(precision):
    """Its folders are never written again. They are of the tiny Llama."""
    (each, *_) = (each for each in tiny.expected("llama")["runs"] if each["command"] == "score")
    results = rows("score", FIXTURES / "saved" / precision, *each["options"], stdin=each["rows"])
    tolerance = {"exact": 1e-4, "bf16": 0.1, "int8": 0.2, "int4": 1.5}[precision]
    for result, wanted in zip(results, each["expected"], strict=True):
        np.testing.assert_allclose(result["logprobs"], wanted["logprobs"], 0, tolerance)


def test_a_pruned_model_keeps_the_blocks_that_spill(tmp_path):
    model = tiny.checkpoint("llama", tmp_path)
    tensors = tiny.read_tensors(model / "model.safetensors")
    pruned = {name: values * (abs(values) > 0.2) for name, values in tensors.items()}
    tiny.write_tensors(model / "model.safetensors", pruned)
    wanted = rows("score", model, "--precision", "bf16", stdin=ROW)
    assert rows("score", saved(model, tmp_path / "saved", "bf16"), stdin=ROW) == wanted


def test_an_adapter_runs_on_a_saved_base(tmp_path):
    adapter = ["--adapter", FIXTURES / "adapters" / "trained"]
    wanted = rows("score", LLAMA, "--precision", "int8", *adapter, stdin=ROW)
    assert rows("score", saved(LLAMA, tmp_path, "int8"), *adapter, stdin=ROW) == wanted
    fails(
        "score",
        tmp_path,
        "--adapter",
        FIXTURES / "adapters" / "saved",
        stdin=ROW,
        saying="replaces",
    )


def test_what_needs_the_original_is_refused_by_name(tmp_path):
    folder = saved(LLAMA, tmp_path / "saved", "int8")
    assert [each["precision"] for each in rows("inspect", folder)[0]["memory"]] == ["int8"]
    run("score", folder, "--precision", "int8", "--device", "auto", stdin=ROW)
    for option, value in [("--precision", "exact"), ("--precision", "int4"), ("--device", "cuda")]:
        fails("score", folder, option, value, stdin=ROW, saying=["int8", option])
    fails("export", folder, "--onnx-dir", tmp_path / "out", saying="to export")
    fails("quantize", folder, "--output", tmp_path / "out", saying="to quantize")


def test_only_a_saved_folder_is_replaced_and_only_when_asked(tmp_path):
    model = tiny.checkpoint("llama", tmp_path)
    before = (model / "model.safetensors").read_bytes()
    fails("quantize", model, "--output", model, "--overwrite", status=2, saying="another model")
    assert (model / "model.safetensors").read_bytes() == before
    folder = saved(model, tmp_path / "saved", "int8")
    (folder / "notes.txt").write_text("mine")
    fails("quantize", model, "--output", folder, status=None, saying="--overwrite")
    run("quantize", model, "--output", folder, "--precision", "int4", "--overwrite")
    assert rows("inspect", folder)[0]["memory"][0]["precision"] == "int4"
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("changes", "saying"),
    [
        ({"version": 99}, "version 99"),
        ({"precision": "int3"}, "int3"),
        ({"tied": {"a": "b"}}, "tied"),
    ],
)
def test_settings_that_are_unknown_are_named(changes, saying, tmp_path):
    folder = shutil.copytree(FIXTURES / "saved" / "int8", tmp_path / "saved")
    settings = json.loads((folder / "config.json").read_text())["quantization_config"]
    tiny.update_json(folder / "config.json", {"quantization_config": settings | changes})
    fails("score", folder, stdin=ROW, saying=saying)


@pytest.mark.parametrize(
    ("old", "new", "saying"),
    [
        (b":bf16_rounded", b":bf16_unknown", "missing"),
        (b':bf16_rounded"', b':f32"' + b" " * 9, "damaged"),
        (b':bf16_rounded"', b':coded"' + b" " * 7, "damaged"),
    ],
)
def test_a_header_that_lies_is_refused(old, new, saying, tmp_path):
    path = saved(LLAMA, tmp_path, "bf16") / "model.safetensors"
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    fails("score", tmp_path, stdin=ROW, saying=saying)


@pytest.mark.parametrize(
    "header",
    [(-64, 0, 0, 0), (2**40, 0, 0, 0)]
    + [(spill, 0, *patch) for spill in (0, 64) for patch in [(13, 0), (1, 255), (1, 65534)]],
)
def test_a_block_that_points_outside_its_matrix_is_refused(header, tmp_path):
    path = saved(LLAMA, tmp_path, "bf16") / "model.safetensors"
    content = bytearray(path.read_bytes())
    struct.pack_into("<qIIH", content, 8 + struct.unpack_from("<Q", content)[0], *header)
    path.write_bytes(content)
    fails("score", tmp_path, stdin=ROW, saying="damaged")
