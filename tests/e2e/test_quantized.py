"""Quantized checkpoints give their formats' own values, and those that lie are refused."""

import json
import math
import struct

import pytest

import tiny
from exports import export
from harness import FIXTURES, checksums, fails, rows
from quantized import CASES, LAYER, Tensor, numbers, packed, zeroed

ANSWERS = json.loads((FIXTURES / "quantized.json").read_text())
DOWN = f"{LAYER}mlp.down_proj."
ROW = [{"input_ids": ANSWERS["awq"]["scores"][0]["ids"]}]


@pytest.mark.parametrize("name", CASES)
def test_the_references_weights_and_scores(name, tmp_path):
    folder = CASES[name].write(tmp_path)
    assert checksums(folder) == ANSWERS[name]["checksums"]
    tiny.assert_matches(rows("score", folder, stdin=ROW), ANSWERS[name]["scores"])


def test_a_tensor_is_listed_as_it_decodes(tmp_path):
    (described,) = rows("inspect", CASES["mxfp4"].write(tmp_path))
    name = f"{LAYER}mlp.experts.down_proj"
    assert {"name": name, "type": "mxfp4", "shape": [3, 288, 64]} in described["tensors"]


def test_the_weights_may_be_named_and_their_layers_spread_over_shards(tmp_path):
    case = CASES["gptq-desc-act"]
    tensors = list(case.tensors().items())
    wanted = rows("score", case.write(tmp_path) / "model.safetensors", stdin=ROW)
    places = {}
    for shard in range(2):
        case.write(tmp_path, dict(tensors[shard::2]))
        (tmp_path / "model.safetensors").rename(tmp_path / f"{shard}.safetensors")
        places |= {name: f"{shard}.safetensors" for name, _ in tensors[shard::2]}
    tiny.update_json(tmp_path / "model.safetensors.index.json", {"weight_map": places})
    assert rows("score", tmp_path, stdin=ROW) == wanted


@pytest.mark.parametrize(("name", "bits"), [("gptq-2", 2), ("gptq", 4), ("gptq-8", 8)])
def test_a_zero_of_0_borrows_from_its_neighbour_in_the_first_gptq_format(name, bits, tmp_path):
    """GPTQModel writes that format by taking a word of ones from each word of the second."""
    case, tensors = CASES[name], CASES[name].tensors()
    second = checksums(case.write(tmp_path, checkpoint_format="gptq_v2"))
    (ones,) = struct.unpack("<I", packed([1] * (32 // bits), bits))
    for key in (key for key in tensors if key.endswith("qzeros")):
        words = [
            (word - ones) % 2**32 for (word,) in struct.iter_unpack("<I", tensors[key].content)
        ]
        tensors[key] = tensors[key]._replace(content=packed(words, 32))
    assert checksums(case.write(tmp_path, tensors)) == second


def group(**weights):
    return {"config_groups": {"group_0": {"weights": weights}}}


@pytest.mark.parametrize(
    ("name", "changes", "saying"),
    [
        ("awq", {"quant_method": "hqq"}, "hqq"),
        ("awq", {"quant_method": None}, "quant_method"),
        ("awq", {"quant_method": "fp8"}, "AWQ or GPTQ"),
        ("awq", {"version": "gemv"}, "gemv"),
        ("awq", {"backend": "llm-awq"}, "llm-awq"),
        ("awq", {"zero_point": False}, "zero_point"),
        ("awq", {"bits": 8}, "bits"),
        ("awq", {"group_size": 64}, "down_proj.scales"),
        ("awq", {"group_size": 0}, "group_size"),
        ("gptq", {"checkpoint_format": "marlin"}, "marlin"),
        ("gptq", {"rotation": "hadamard"}, "rotation"),
        ("gptq", {"bits": 5}, "bits"),
        ("gptq", {"bits": 8}, "qzeros"),
        ("gptq", {"dynamic": {str(n): {"group_size": n} for n in range(1, 18)}}, "limit of 16"),
        ("fp8", {"fmt": "e5m2"}, "e5m2"),
        ("fp8", {"weight_block_size": [0, 128]}, "weight_block_size"),
        ("packed-4", {"format": "marlin-24"}, "marlin-24"),
        ("packed-4", {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparse-24-bitmask"),
        ("packed-4", {"transform_config": {"config_groups": {}}}, "transform_config"),
        ("packed-4", group(type="codebook"), "codebook"),
        ("packed-4", group(type="float", num_bits=6), "num_bits"),
        ("packed-4", group(num_bits=8, group_size=128), "weight_packed"),
        ("modelopt-nvfp4", {"quant_algo": "W4A8_AWQ"}, ["hf_quant_config.json", "W4A8_AWQ"]),
        ("modelopt-fp8", {"quantized_layers": {"a": {"quant_algo": "NVFP4_SVD"}}}, "NVFP4_SVD"),
        ("nf4", {"load_in_8bit": True}, "load_in_8bit"),
    ],
    ids=str,
)
def test_other_settings_are_refused_by_name(name, changes, saying, tmp_path):
    fails("score", CASES[name].write(tmp_path, **changes), stdin=ROW, saying=saying)


@pytest.mark.parametrize(
    ("changes", "saying"),
    [({"quantization_config": None}, "AWQ or GPTQ"), ({"quantization": {"bits": 4}}, "MLX")],
)
def test_a_config_that_describes_other_weights(changes, saying, tmp_path):
    tiny.update_json(CASES["awq"].write(tmp_path) / "config.json", changes)
    fails("score", tmp_path, stdin=ROW, saying=saying)


def state(**members):
    text = json.dumps({"blocksize": 64, "shape": [128, 384]} | members).encode()
    return {"weight.quant_state.bitsandbytes__nf4": Tensor("U8", [len(text)], text)}


@pytest.mark.parametrize(
    ("name", "parts", "saying"),
    [
        ("gptq", {"g_idx": numbers("I32", [384], [0] * 383 + [3])}, "group 3"),
        ("gptq", {"g_idx": numbers("I32", [384], [0] * 383 + [-1])}, "group -1"),
        ("gptq", {"bias": numbers("F16", [128], [0] * 127 + [1])}, "down_proj.bias"),
        ("gptq", {"weight": zeroed("F16", [128, 384])}, "twice"),
        ("packed-4", {"weight_shape": numbers("I64", [2], [128, 2**40])}, "weight_packed"),
        ("packed-4", {"weight_shape": numbers("I64", [2], [129, 384])}, "weight_packed"),
        ("compressed-fp8", {"weight_zero_point": numbers("F32", [1], [1])}, "weight_zero_point"),
        ("modelopt-nvfp4", {"pre_quant_scale": zeroed("F32", [384])}, "pre_quant_scale"),
        ("nf4", state(shape=[2**62, 2**62]), "down_proj.weight"),
        ("nf4", state(shape=[128, 0]), "shape"),
        ("nf4", state(blocksize=0), "blocksize"),
        ("nf4", state(blocksize=32), "absmax"),
        ("nf4", state(nested_blocksize=256), "nested_offset"),
        ("nf4", state(more=" " * 4096), "limit of 4096"),
        ("nf4", {"weight.quant_map": numbers("F32", [16], [math.nan] * 16)}, "quant_map"),
    ],
)
def test_a_tensor_that_lies(name, parts, saying, tmp_path):
    tensors = CASES[name].tensors() | {DOWN + part: tensor for part, tensor in parts.items()}
    fails("score", CASES[name].write(tmp_path, tensors), stdin=ROW, saying=saying)


def damaged(tensor):
    dtype, shape, _ = tensor
    for axis, size in enumerate(shape):
        yield zeroed(dtype, [*shape[:axis], size - 1, *shape[axis + 1 :]])
    yield zeroed(dtype, [2, 2, *shape])


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name",
    [
        *("fp8", "awq", "gptq-3", "packed-3-zeros", "packed-4-ordered", "compressed-int8"),
        *("compressed-nvfp4", "mxfp4", "modelopt-nvfp4", "nf4-nested"),
    ],
)
def test_each_part_of_a_layer_is_checked(name, tmp_path):
    case, tensors = CASES[name], CASES[name].tensors()
    unread = ("input_", "k_scale", "bias")
    for key in (key for key in tensors if "down_proj" in key and not any(w in key for w in unread)):
        copies = [tensors | {key: tensor} for tensor in damaged(tensors[key])]
        if not key.endswith(("g_idx", "zero_point")):
            copies.append({other: tensor for other, tensor in tensors.items() if other != key})
        for copy in copies:
            fails("score", case.write(tmp_path, copy), stdin=ROW, saying="down_proj")


def test_an_export_has_the_decoded_weights(tmp_path):
    export(CASES["gptq-desc-act"].write(tmp_path / "model"), tmp_path / "export")
    scores = rows("score", tmp_path / "export", stdin=ROW)
    tiny.assert_matches(scores, ANSWERS["gptq-desc-act"]["scores"])
