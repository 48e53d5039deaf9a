"""Writes tests/fixtures/quantized.json: what each format's own package decodes the checkpoints of
tests/quantized.py to, and what transformers makes of the decoded weights.

Usage:
    python=$(scripts/python-env models)
    $python -m pip install --no-deps --target build/quantizers -r tests/requirements/quantizers.txt
    PYTHONPATH=build/quantizers:tests $python tests/generate/quantized_answers.py

Every package is given its scales as float32, so that it does not round its result to 16 bits.
"""

import importlib.metadata
import json
import runpy
import sys
import tempfile
import zlib
from pathlib import Path

import bitsandbytes.functional
import safetensors.torch
import torch
import transformers
from compressed_tensors.compressors import NaiveQuantizationCompressor, PackedQuantizationCompressor
from compressed_tensors.compressors.mx_utils import decompress_mx_scale
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32, unpack_from_int32
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme, dequantize
from modelopt.torch.quantization.qtensor import FP8QTensor, NVFP4QTensor
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

import checkpoints
import quantized
from checkpoints import runs

ANSWERS = Path(__file__).resolve().parent.parent / "fixtures" / "quantized.json"


def module_alone(package, path):
    """These two packages no longer import as a whole beside today's transformers."""
    return runpy.run_path(str(importlib.metadata.distribution(package).locate_file(path)))


AWQ = module_alone("autoawq", "awq/utils/packing_utils.py")
GPTQ = module_alone("auto-gptq", "auto_gptq/nn_modules/qlinear/qlinear_cuda.py")


def fp8(parts, settings):
    codes, scales = parts["weight"], parts["weight_scale_inv"]
    if scales.dim() == 2 and codes.numel() % scales.numel():  # transformers has no partial blocks
        blocks = QuantizationArgs(type="float", strategy="block", block_structure=[128, 128])
        return dequantize(codes, scales, args=blocks)
    return Fp8Dequantize(None)._dequantize_one(codes, scales, torch.float32)


def awq(parts, settings):
    tensors = parts["qweight"], parts["qzeros"], parts["scales"].float()
    return AWQ["dequantize_gemm"](*tensors, 4, settings["group_size"]).T


def gptq(parts, settings):
    inputs, outputs = len(parts["g_idx"]), parts["scales"].shape[1]
    bits = len(parts["qweight"]) * 32 // inputs
    layer = GPTQ["QuantLinear"](bits, -1, inputs, outputs, False)
    layer.qweight, layer.qzeros, layer.g_idx = parts["qweight"], parts["qzeros"], parts["g_idx"]
    layer.scales = parts["scales"].float()
    if settings.get("checkpoint_format") == "gptq_v2":  # AutoGPTQ reads only the first format
        layer.qzeros = layer.qzeros - (2**32 - 1) // (2**bits - 1)
    return layer(torch.eye(inputs)).T


def compressed_tensors(parts, settings):
    groups = [group["weights"] for group in settings["config_groups"].values()]
    weights = QuantizationArgs(**groups[-("weight" in parts)])
    scheme = QuantizationScheme(targets=["Linear"], weights=weights)
    scales = parts["weight_scale"]
    scales = (decompress_mx_scale(scales) if scales.dtype == torch.uint8 else scales).float()
    parts = parts | {"weight_scale": scales}
    if "weight" in parts:
        return NaiveQuantizationCompressor.decompress(parts, scheme)["weight"]
    codes = parts["weight_packed"]
    if codes.dtype == torch.uint8:
        levels = unpack_fp4_from_uint8(codes, len(codes), 2 * codes.shape[1], torch.float32)
        overall = parts.get("weight_global_scale")
        return dequantize(levels, scales, args=weights, global_scale=overall)
    if "weight_g_idx" not in parts:
        return PackedQuantizationCompressor.decompress(parts, scheme)["weight"]
    # Its earlier releases sorted the inputs by group around the same steps.
    order = parts["weight_g_idx"].argsort()
    codes = unpack_from_int32(codes, weights.num_bits, parts["weight_shape"])[:, order]
    parts["weight_packed"] = pack_to_int32(codes, weights.num_bits)
    return PackedQuantizationCompressor.decompress(parts, scheme)["weight"][:, order.argsort()]


def mxfp4(parts, settings):
    tensors = parts["weight_blocks"], parts["weight_scales"]
    return convert_moe_packed_tensors(*tensors, dtype=torch.float32)


def modelopt(parts, settings):
    codes, scales = parts["weight"], parts["weight_scale"]
    if codes.dtype != torch.uint8:
        return FP8QTensor(codes.shape, torch.float32, codes).dequantize(scale=scales)
    return NVFP4QTensor((len(codes), 2 * codes.shape[1]), torch.float32, codes).dequantize(
        scale=scales, double_scale=parts["weight_scale_2"], block_sizes={-1: 16}
    )


def four_bits(parts, settings):
    others = {name: part for name, part in parts.items() if name != "weight"}
    state = bitsandbytes.functional.QuantState.from_dict(others, "cpu")
    return bitsandbytes.functional.dequantize_4bit(parts["weight"], state)


DECODERS = {
    "fp8": fp8,
    "awq": awq,
    "gptq": gptq,
    "compressed-tensors": compressed_tensors,
    "mxfp4": mxfp4,
    "modelopt": modelopt,
    "bitsandbytes": four_bits,
}


def as_torch(tensors):
    return safetensors.torch.load(quantized.safetensors(tensors))


def answer(case, folder):
    config, plain, layers = case.draw()
    decode = DECODERS[case.settings.get("quant_method", "modelopt")]
    decoded = {name: decode(as_torch(parts), case.settings) for name, parts in layers.items()}
    if config["model_type"] == "gpt2":
        decoded = {name: matrix.T for name, matrix in decoded.items()}
    decoded = {name: matrix.contiguous() for name, matrix in decoded.items()}
    assert all(matrix.dtype == torch.float32 for matrix in decoded.values())
    checkpoints.write_json(folder / "config.json", config)
    safetensors.torch.save_file(as_torch(plain) | decoded, folder / "model.safetensors")
    run = runs.score(runs.random_rows([12], config["vocab_size"]))
    return {
        "checksums": {name: zlib.crc32(m.numpy().tobytes()) for name, m in decoded.items()},
        "scores": [run.expect(checkpoints.load(folder), None, row) for row in run.rows],
    }


def main():
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    lines = []
    for name, case in quantized.CASES.items():
        print(name, file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            lines.append(f'"{name}": {json.dumps(answer(case, Path(folder)))}')
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
