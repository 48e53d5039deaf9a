"""Whole jobs through exported graphs, as docs/onnx.md gives them."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest
from graphs import FixedDecoder, OpenVino, Runtime, as_past, check, padded, positions_of
from reference import pulled

import tiny
from exports import GNMT, export, fixed
from harness import COMMAND, FIXTURES, data, rows, run

CONSUMERS = pytest.mark.parametrize("consumer", [Runtime, OpenVino])


def interface(path):
    graph = onnx.load(path, load_external_data=False).graph
    return [
        (
            each.name,
            onnx.helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type),
            [axis.dim_value for axis in each.type.tensor_type.shape.dim],
        )
        for each in [*graph.input, *graph.output]
    ]


@CONSUMERS
def test_the_tiny_gnmt_graph(consumer, tmp_path):
    expected = json.loads((FIXTURES / "gnmt" / "expected.json").read_text())
    pairs = zip(expected["sources"], expected["searches"][0]["ids"], strict=True)
    sources, wanted = zip(*[pair for pair in pairs if len(pair[0]) <= 12], strict=True)
    (path,) = export(GNMT, tmp_path, *fixed(12, len(sources)))
    check(path, fixed=True)
    ids, mask = padded(sources, 12)
    graph, starts = consumer(path), np.full((len(sources), 1), 2, np.int32)
    given = {"input_encoder": np.int32(ids), "input_enc_len": np.int32(mask.sum(1))}
    found = graph(**given, input_decoder=starts)["translation"]
    for row, ids in zip(found.tolist(), wanted, strict=True):
        assert row[: 1 + len(ids)] == [2, *ids[:11]]
    other = graph(**given, input_decoder=starts + 5)["translation"]
    assert (other[:, 0] == 2).all() and (other != found).any()


@pytest.mark.parametrize(
    "consumer", [Runtime, pytest.param(OpenVino, marks=pytest.mark.exhaustive)]
)
def test_the_gnmt_chain(consumer, tmp_path):
    model, prepared, results = data("gnmt", "gnmt.pth"), tmp_path / "pre", tmp_path / "results"
    source, reference = (data("multi30k", f"test_2016_flickr.{end}") for end in ("en", "de"))
    run("prepare", model, "--input", source, "--reference", reference, "--save-dir", prepared)
    run("export", "--model", model, "--onnx_dir", tmp_path, "--max_seq_len", 30, "--math", "fp32")
    path = tmp_path / "gnmt_msl30.onnx"
    check(path, fixed=True)
    assert onnx.load(path).opset_import[0].version == 13
    *inputs, output = interface(path)
    assert [*inputs, output] == [
        ("input_encoder", np.int32, [1, 30]),
        ("input_enc_len", np.int32, [1]),
        ("input_decoder", np.int32, [1, 1]),
        ("translation", np.int32, [1, 30]),
    ]
    graph = consumer(path)
    results.mkdir()
    wanted = np.loadtxt(data("gnmt", "expected", "multi30k-test.graph30.ids"), np.int32)
    for i, ids in enumerate(wanted):
        given = {
            name: np.fromfile(prepared / name / f"in_{i}.bin", dtype).reshape(shape)
            for name, dtype, shape in inputs
        }
        found = graph(**given)["translation"]
        assert found[0].tolist() == ids.tolist(), i
        found.tofile(results / f"in_{i}_0.bin")
    options = ["--result-dir", results, "--reference", prepared / "test_de.txt"]
    bleu = json.loads(data("gnmt", "expected", "bleu.json").read_text())["multi30k-test.graph30"]
    printed = run("evaluate", model, *options, cwd=tmp_path).stdout
    assert printed == f"BLEU score: {round(bleu, 2)}\n"


@CONSUMERS
def test_the_albert_chain(consumer, tmp_path):
    model, prepared = data("albert-fork", "outputs", "SST-2"), tmp_path / "pre"
    run("prepare", "--pth_dir", model, "--data_dir", data("glue", "sst2"), "--save_dir", prepared)
    (path,) = export(model, tmp_path, "--max_seq_length", 128)
    check(path, fixed=True)
    names = ["input_ids", "attention_mask", "token_type_ids"]
    assert path.name == "albert_seq128_bs16.onnx"
    assert interface(path) == [
        *((name, np.int64, [16, 128]) for name in names),
        ("output", np.float32, [16, 2]),
    ]
    graph, labels = consumer(path), np.load(prepared / "label.npy")[:, 0]
    wanted = np.load(data("albert-fork", "expected", "sst2-seq128.npz"))["logits"]
    (results := tmp_path / "results").mkdir()
    for first in range(0, len(labels), 16):
        batch = [min(first + i, len(labels) - 1) for i in range(16)]
        given = {n: np.vstack([np.load(prepared / n / f"{i}.npy") for i in batch]) for n in names}
        found = graph(**given)["output"]
        np.testing.assert_allclose(found, wanted[batch], 0, 1e-4)
        for i, logits in zip(batch, found, strict=True):
            np.save(results / f"{i}_0.npy", logits[None])
    printed = run(
        "evaluate", "--result_dir", results, "--label_path", prepared / "label.npy"
    ).stdout
    assert printed == f"acc = {(wanted.argmax(1) == labels).mean():.3f}\n"


PROMPTS = ["The kettle is", "A", "Once upon a time, in a village at the edge of the marsh,"]
GREEDY = ["--greedy", "--ignore-eos", "--max-new-tokens", 16]


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    """Its export for four rows, and what the native engine makes of three."""
    checkpoint, folder = pulled("openai-community/gpt2"), tmp_path_factory.mktemp("gpt2")
    paths = export(checkpoint, folder, *fixed(32, 4))
    return folder, paths, rows("generate", checkpoint, *PROMPTS, *GREEDY)


def test_real_gpt2_generates_the_same_text_from_its_export(gpt2):
    folder, _, wanted = gpt2
    tiny.assert_matches(rows("generate", folder, *PROMPTS, *GREEDY), wanted, 1e-3)


@pytest.mark.exhaustive
@CONSUMERS
def test_real_gpt2_in_another_program(consumer, gpt2):
    folder, paths, wanted = gpt2
    prefill, decode = map(consumer, paths)
    prompts = [row["input_ids"] for row in rows("tokenize", folder, *PROMPTS)]
    ids, mask = padded([*prompts, []], 32)
    outputs = prefill(input_ids=ids, position_ids=positions_of(mask), attention_mask=mask)
    decoder, found = FixedDecoder(decode, mask, **as_past(outputs)), [outputs["logits"].argmax(1)]
    while len(found) < 16:
        found.append(decoder.feed(found[-1]).argmax(1))
    assert np.array(found).T[:3].tolist() == [row["ids"] for row in wanted]


@pytest.mark.exhaustive
def test_a_model_over_2_gb_streams_into_external_data(tmp_path):
    """Its embeddings are a hole in the file, but for the rows that are read."""
    tensors = tiny.read_tensors(tiny.MODELS / "bert" / "model.safetensors")
    small = tensors.pop(name := "bert.embeddings.word_embeddings.weight")
    positions = tensors.pop(other := "bert.embeddings.position_embeddings.weight")
    count, width = 14_000_000, small.shape[1]
    folder = tiny.checkpoint("bert", tmp_path, vocab_size=count, max_position_embeddings=count)
    path = folder / "model.safetensors"
    tiny.write_tensors(path, tensors, {name: [count, width], other: [count, width]})
    with path.open("r+b") as file:
        for back, start in [(2, small), (1, positions)]:
            file.seek(-back * count * width * 4, os.SEEK_END)
            file.write(start.tobytes())

    # The limit is on private memory, so the mapped checkpoint does not count.
    limited = ["prlimit", f"--data={100 << 20}", *COMMAND]
    subprocess.run([*limited, "export", folder, "--onnx-dir", tmp_path / "out"], check=True)
    assert (tmp_path / "out" / "weights_fp32.onnx_data").stat().st_size > 2**31
    check(tmp_path / "out" / "model.onnx", fixed=False)
    each = tiny.expected("bert")["runs"][0]
    found = rows("classify", tmp_path / "out", stdin=each["rows"][:4])
    tiny.assert_matches(found, each["expected"][:4])
