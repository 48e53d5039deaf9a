"""An export folder, run through ONNX Runtime, gives what the reference gave for the checkpoint."""

import json
import random
import shutil
import sys
from pathlib import Path

import pytest

import exports
import tiny
from exports import GNMT, export, fixed
from harness import FIXTURES, data, fails, rows, run
from tiny import MODELS

# Between them, these have every op and every kind of graph.
CASES = exports.cases(
    "albert-fork beams-llama beams-t5 glm4 gpt2 mistral phi3-longrope roberta rope-dynamic "
    "sentences umt5 deepseek_v3 gemma2 gemma4 gemma4_text gpt_oss marian "
    "bert-tagger bert-filler distilbert-answerer deberta-v2 modernbert-mean clip_text_model "
    "mbart-classifier llama-classifier sentences-gemma sentences-judge "
    "sentences-modular sentences-qwen3"
)
GREEDY = ["--greedy", "--ignore-eos"]


def export_options(each):
    """What a run needs chosen as the export is written."""
    if "--layer" in each["options"]:
        return tuple(each["options"][-2:])
    return ("--for", "fill") * (each["command"] == "fill")


def check(case, folder, longest=None, chosen=()):
    """Makes the case's runs, on those rows that have at most `longest` tokens."""
    classifies = "classify" in exports.manifest(folder)["exports"][0]["graphs"]
    for each in tiny.expected(case)["runs"]:
        if export_options(each) != chosen:
            continue
        options = [word for word in each["options"] if word not in chosen]
        pairs = [
            (row, wanted)
            for row, wanted in zip(each["rows"], each["expected"], strict=True)
            if not longest or (each["command"] == "score" and len(wanted["ids"]) <= longest)
        ]
        if pairs and not (classifies and each["command"] == "embed"):
            given, wanted = map(list, zip(*pairs, strict=True))
            results = rows(each["command"], folder, *options, stdin=given)
            tiny.assert_matches(results, wanted)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("shapes", ["dynamic", "fixed"])
@pytest.mark.sweep
def test_matches_transformers_without_the_checkpoint(case, shapes, tmp_path):
    checkpoint = tiny.checkpoint(case, tmp_path)
    longest = exports.LONGEST_FIXED.get(case) if shapes == "fixed" else None
    length = longest or rows("inspect", checkpoint)[0].get("context", 300)
    wanted = dict.fromkeys(map(export_options, tiny.expected(case)["runs"]))
    folders = {chosen: tmp_path / f"out{i}" for i, chosen in enumerate(wanted)}
    for chosen, out in folders.items():
        export(checkpoint, out, *chosen, *(fixed(length, 3) if shapes == "fixed" else []))
    shutil.rmtree(checkpoint)
    for chosen, out in folders.items():
        check(case, out, longest, chosen)


def ragged(count, longest, seed=0):
    """Rows that begin, and end, at different steps."""
    draw = random.Random(seed)
    return [
        {
            "input_ids": draw.choices(range(3, 60), k=draw.randint(1, longest)),
            "max_new_tokens": draw.randint(1, 12),
        }
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("case", "shape", "cache"),
    [
        ("mistral", [], "40KB"),
        ("rope-dynamic", [], "60KB"),
        ("phi3-longrope", [], "80KB"),
        ("mistral", fixed(52, 4), "60KB"),
        ("gemma4", [], "60KB"),  # its layers' caches differ in shape
        ("t5", [], "100KB"),
        ("t5", fixed(52, 4), "200KB"),
    ],
)
@pytest.mark.sweep
def test_rows_may_join_leave_be_chunked_and_be_evicted(case, shape, cache, tmp_path):
    checkpoint, out = tiny.checkpoint(case, tmp_path), tmp_path / "out"
    export(checkpoint, out, *shape)
    given = ragged(24, 40)
    wanted = rows("generate", checkpoint, *GREEDY, stdin=given)
    for options in [["--batch-size", 7, "--chunk-size", 9], ["--cache-size", cache]]:
        tiny.assert_matches(rows("generate", out, *GREEDY, *options, stdin=given), wanted)


@pytest.mark.parametrize("case", tiny.RUNNING_STATES)
def test_a_running_state_is_refused_by_name(case, tmp_path):
    saying = ["ONNX export does not support layers with a running state", "conv"]
    fails("export", MODELS / case, "--onnx-dir", tmp_path / "out", saying=saying)
    assert not (tmp_path / "out").exists()


def test_sampling_is_that_of_the_native_engine(tmp_path):
    export(MODELS / "llama", tmp_path)
    options = ["the", "a dog", "--repeat", 3, "--top-p", 0.9, "--seed", 7, "--max-new-tokens", 9]
    wanted = rows("generate", MODELS / "llama", *options)
    tiny.assert_matches(rows("generate", tmp_path, *options), wanted)


@pytest.mark.parametrize("opset", [13, 18, 21])
@pytest.mark.parametrize("math", ["fp32", "fp16"])
def test_verify_reports_the_largest_difference(opset, math, tmp_path):
    options = ["--onnx-dir", tmp_path, "--opset", opset, "--math", math, "--verify"]
    done = run("export", MODELS / "gpt2", *options, "--json", stdin=ragged(20, 200))
    result = json.loads(done.stdout)
    assert 0 < result["difference"] < result["tolerance"]
    assert "verified on 20 rows: the largest difference is" in done.stderr


def test_a_failed_verification_writes_nothing(tmp_path):
    """Two large rows of a matrix cancel, but only before they are rounded to half."""
    folder = tiny.checkpoint("gpt2", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    tensors["h.0.ln_2.weight"][:2], tensors["h.0.ln_2.bias"][:2] = 0, 1
    tensors["h.0.mlp.c_fc.weight"][0], tensors["h.0.mlp.c_fc.weight"][1] = 4097.5, -4096
    tiny.write_tensors(folder / "model.safetensors", tensors)
    options = ["--onnx-dir", tmp_path / "out", "--math", "fp16", "--verify"]
    fails("export", folder, *options, saying=["largest difference", "past the tolerance"])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("batch", [1, 7])
@pytest.mark.sweep
def test_gnmt_searches_greedily_in_its_graph(batch, tmp_path):
    expected = json.loads((FIXTURES / "gnmt" / "expected.json").read_text())
    export(GNMT, tmp_path, *fixed(20, batch), "--verify")
    given = [{"input_ids": ids} for ids in expected["sources"]]
    results = rows("translate", tmp_path, "--overflow", "drop", stdin=given)
    pairs = zip(expected["sources"], expected["searches"][0]["ids"], strict=True)
    assert [row["ids"] for row in results] == [ids[:19] for row, ids in pairs if len(row) <= 20]
    wanted = run("translate", GNMT, "the cat", "--beams", 1, "--max-length", 20).stdout
    assert run("translate", tmp_path, "the cat").stdout == wanted


def test_an_unrolled_search_refuses_what_needs_logits(tmp_path):
    export(GNMT, tmp_path, "--seq-length", 5)
    for option, value, name in [
        ("--beams", 2, "beams"),
        ("--temperature", 1, "sampling"),
        ("--repetition-penalty", 2, "penalties"),
    ]:
        fails("translate", tmp_path, "a", option, value, saying=["unrolled greedy search", name])


def test_the_albert_fork_takes_its_tokenizer_along(tmp_path):
    checkpoint = data("albert-fork", "outputs", "SST-2")
    export(checkpoint, tmp_path, "--seq-length", 32)
    texts = ["It 's a charming journey , in 1999, and so on .", "Bleak."]
    tiny.assert_matches(rows("classify", tmp_path, *texts), rows("classify", checkpoint, *texts))


def test_the_shape_that_suits_best_is_chosen(tmp_path):
    for length, batch in [(8, 1), (16, 1), (16, 2)]:
        export(MODELS / "gpt2", tmp_path, *fixed(length, batch))

    def length(model, *options):
        (row,) = rows("generate", model, *GREEDY, *options, stdin=[{"input_ids": [5]}])
        return 1 + len(row["ids"])

    assert length(tmp_path) == 16
    assert length(tmp_path / "decode_seq8_bs1.onnx") == 8
    fails("generate", tmp_path, "a", "--seq-length", 17, saying="limit of 16", status=2)
    (tmp_path / "decode_seq16_bs2.onnx").unlink()
    assert length(tmp_path, "--seq-length", 7) == 7
    assert length(tmp_path, "--batch-size", 1) == 16
    fails("generate", tmp_path, "a", saying="decode_seq16_bs2.onnx")
    export(MODELS / "gpt2", tmp_path)
    assert length(tmp_path, "--max-length", 20) == 20


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    export(MODELS / "gpt2", folder, *fixed(8, 1))
    return folder


def test_a_missing_provider_is_an_error_that_lists_those_present(gpt2):
    for options, name in [
        (["--device", "cuda:1"], "CUDAExecutionProvider"),
        (["--device", "cann", "--device-id", 0], "CANNExecutionProvider"),
    ]:
        fails("generate", gpt2, "a", *options, saying=[name, "has only", "CPUExecutionProvider"])
    fails("generate", MODELS / "gpt2", "a", "--device", "cann:0", saying="loquo export")


def test_under_auto_an_export_runs_on_the_cpu(gpt2):
    assert rows("generate", gpt2, "a", "--device", "auto") == rows("generate", gpt2, "a")
    assert "running on the CPU" in run("generate", gpt2, "a", "--device-id", 0).stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--device", "tpu"], "'tpu' is not cpu, cuda:N or cann:N"),
        (["--device", "cuda:-1"], "is not cpu"),
        (["--device", "cuda:0", "--device-id", 1], "disagree"),
        (["--precision", "int8"], "--precision is for a checkpoint"),
    ],
)
def test_wrong_usage(gpt2, options, words):
    fails("generate", gpt2, "a", *options, saying=words, status=2)


def test_the_library_is_found_or_the_error_says_how_to_get_it(gpt2, tmp_path):
    unnamed = {"LOQUO_ONNXRUNTIME": None}
    run("generate", gpt2, "a", env=unnamed | {"PATH": Path(sys.executable).parent})
    fails("generate", gpt2, "a", env={"LOQUO_ONNXRUNTIME": tmp_path}, saying="no libonnxruntime")
    fails("generate", gpt2, "a", env={"LOQUO_ONNXRUNTIME": "libm.so.6"}, saying="not ONNX Runtime")
    options = ["--onnx-dir", tmp_path / "out", "--verify"]
    done = run("export", MODELS / "gpt2", *options, env=unnamed | {"PATH": ""}, status=None)
    if done.returncode == 0:
        pytest.skip("ONNX Runtime is installed system-wide")
    assert "pip install onnxruntime" in done.stderr
    assert not (tmp_path / "out").exists()


def swap_graphs(folder):
    shutil.copy(folder / "decode_seq8_bs1.onnx", folder / "prefill_seq8_bs1.onnx")


def cut(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:300])


def edit(old, new):
    def change(folder):
        path = folder / "loquo_export.json"
        path.write_text(path.read_text().replace(old, new))

    return change


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (cut("decode_seq8_bs1.onnx"), "decode_seq8_bs1.onnx"),
        (cut("weights_fp32.onnx_data"), "prefill_seq8_bs1.onnx"),
        (cut("loquo_export.json"), "loquo_export.json"),
        (lambda folder: (folder / "weights_fp32.onnx_data").unlink(), "weights_fp32.onnx_data"),
        (swap_graphs, "prefill_seq8_bs1.onnx"),
        (edit('"version": 1', '"version": 2'), "upgrade loquo"),
        (edit('"vocabulary": 301', '"vocabulary": 3010'), "shapes that the manifest implies"),
        (edit('"batch_size": 1', '"batch_size": 2'), "prefill_seq8_bs1.onnx"),
        (edit('"prefill_', '"../prefill_'), "not a path inside the folder"),
        (edit('"prefill"', '"classify"'), "do not make up this model"),
    ],
)
def test_a_damaged_export_is_refused(gpt2, damage, words, tmp_path):
    folder = shutil.copytree(gpt2, tmp_path / "copy")
    damage(folder)
    fails("generate", folder, stdin=[{"input_ids": [5, 6]}], saying=words)
