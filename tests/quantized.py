"""Tiny checkpoints in each quantized format, with random codes, scales and zeros.

They are drawn anew by each test. tests/generate/quantized_answers.py records what the formats' own
packages decode them to. This needs only the standard library, since the fuzzer's seeds use it too.
"""

import json
import math
import random
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

SIZES = {"F32": 4, "F16": 2, "BF16": 2, "I64": 8, "I32": 4}  # the others are bytes
BYTES = range(256)
DEVIATION = 0.1


class Tensor(NamedTuple):
    dtype: str
    shape: list
    content: bytes


def safetensors(tensors):
    header, end = {}, 0
    for name, (dtype, shape, content) in tensors.items():
        start, end = end, end + len(content)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + b"".join(t.content for t in tensors.values())


def numbers(dtype, shape, values):
    if dtype == "BF16":
        return Tensor(dtype, shape, b"".join(struct.pack("<f", value)[2:] for value in values))
    code = {"F32": "f", "F16": "e", "I64": "q", "I32": "i"}[dtype]
    return Tensor(dtype, shape, struct.pack(f"<{len(values)}{code}", *values))


def zeroed(dtype, shape):
    return Tensor(dtype, shape, bytes(math.prod(shape) * SIZES.get(dtype, 1)))


class Draw(random.Random):
    def bits(self, dtype, *shape, among=BYTES):
        content = self.randbytes(math.prod(shape) * SIZES.get(dtype, 1))
        table = bytes(among[byte % len(among)] for byte in range(256))
        return Tensor(dtype, list(shape), content.translate(table))

    def floats(self, dtype, shape, low, high):
        values = [low + (high - low) * self.random() for _ in range(math.prod(shape))]
        return numbers(dtype, list(shape), values)

    def scales(self, dtype, shape, typical_level):
        return self.floats(dtype, shape, DEVIATION / typical_level / 2, DEVIATION / typical_level)

    def e4m3(self, *shape):
        return self.bits("F8_E4M3", *shape, among=[b for b in range(256) if b & 127 != 127])

    def scattered(self, inputs, group):
        indices = sorted((i // group for i in range(inputs)), key=lambda _: self.random())
        return numbers("I32", [inputs], indices)


def up(size, part):
    return -(-size // part)


def fp8(draw, *shape, block=None, dtype="F32", name="weight_scale_inv"):
    """Without a block, a matrix has one scale."""
    grid = [*shape[:-2], *map(up, shape[-2:], block)] if block else []
    powers = dtype in ("U8", "F8_E8M0")
    scales = draw.bits(dtype, *grid, among=range(115, 118)) if powers else None
    return {"weight": draw.e4m3(*shape), name: scales or draw.scales(dtype, grid, 100)}


def awq(draw, outputs, inputs, group=128):
    return {
        "qweight": draw.bits("I32", inputs, outputs // 8),
        "qzeros": draw.bits("I32", inputs // group, outputs // 8),
        "scales": draw.scales("F16", [inputs // group, outputs], 6),
    }


def packed(fields, bits):
    whole = sum(value << bits * index for index, value in enumerate(fields))
    return whole.to_bytes(len(fields) * bits // 8, "little")


def gptq(draw, outputs, inputs, bits=4, group=128, scattered=False, least_zero=0):
    """The zeros have one value fewer than the codes, since packages read the last differently."""
    groups = up(inputs, group)
    zeros = [least_zero + int(draw.random() * (2**bits - 1)) for _ in range(groups * outputs)]
    ascending = numbers("I32", [inputs], [i // group for i in range(inputs)])
    return {
        "qweight": draw.bits("I32", inputs * bits // 32, outputs),
        "qzeros": Tensor("I32", [groups, outputs * bits // 32], packed(zeros, bits)),
        "scales": draw.scales("F16", [groups, outputs], 2**bits / 3),
        "g_idx": draw.scattered(inputs, group) if scattered else ascending,
    }


def with_empty_bias(layer):
    return lambda draw, *shape: layer(draw, *shape) | {"bias": zeroed("F16", [shape[0]])}


def with_scalars(layer, *names):
    return lambda draw, *shape: (
        layer(draw, *shape) | {name: draw.scales("F32", [], 1) for name in names}
    )


def packed_integers(draw, outputs, inputs, bits=4, group=128, zeros=False, scattered=False):
    groups = up(inputs, group)
    tensors = {
        "weight_packed": draw.bits("I32", outputs, up(inputs * bits, 32)),
        "weight_scale": draw.scales("BF16", [outputs, groups], 2**bits / 3),
        "weight_shape": numbers("I64", [2], [outputs, inputs]),
    }
    if zeros:
        tensors["weight_zero_point"] = draw.bits("I32", up(outputs * bits, 32), groups)
    if scattered:
        tensors["weight_g_idx"] = draw.scattered(inputs, group)
    return tensors


def int8(draw, outputs, inputs):
    return {
        "weight": draw.bits("I8", outputs, inputs),
        "weight_scale": draw.scales("BF16", [outputs, 1], 100),
        "weight_zero_point": draw.bits("I8", outputs, 1),
    }


def nvfp4(draw, outputs, inputs, divided):
    codes, overall = ("weight_packed", "global_scale") if divided else ("weight", "scale_2")
    bounds = (1000, 2000) if divided else (0.0005, 0.001)
    return {
        codes: draw.bits("U8", outputs, inputs // 2),
        "weight_scale": draw.bits("F8_E4M3", outputs, inputs // 16, among=range(112)),
        f"weight_{overall}": draw.floats("F32", [1] if divided else [], *bounds),
    }


def packed_mxfp4(draw, outputs, inputs):
    return {
        "weight_packed": draw.bits("U8", outputs, inputs // 2),
        "weight_scale": draw.bits("U8", outputs, inputs // 32, among=range(119, 124)),
    }


def mxfp4(draw, experts, inputs, outputs):
    return {
        "weight_blocks": draw.bits("U8", experts, outputs, inputs // 32, 16),
        "weight_scales": draw.bits("U8", experts, outputs, inputs // 32, among=range(119, 124)),
    }


# bitsandbytes decodes by its own copy of these levels, whatever the file holds.
LEVELS = {
    "nf4": [
        *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0),
        *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
    ],
    "fp4": [sign * n / 192 for sign in (1, -1) for n in (0, 1, 128, 192, 64, 96, 32, 48)],
}


def bitsandbytes(draw, outputs, inputs, kind="nf4", block=64, nested=False, storage="U8"):
    count = outputs * inputs
    blocks = up(count, block)
    state = {"quant_type": kind, "blocksize": block, "dtype": "float32", "shape": [outputs, inputs]}
    tensors = {
        "weight": draw.bits(storage, up(count, 2 * SIZES.get(storage, 1)), 1),
        "weight.absmax": draw.bits("U8", blocks) if nested else draw.scales("F32", [blocks], 0.5),
        "weight.quant_map": numbers("F32", [16], LEVELS[kind]),
    }
    if nested:
        state |= {"nested_blocksize": 256, "nested_dtype": "float32", "nested_offset": 0.1537}
        tensors["weight.nested_absmax"] = draw.scales("F32", [up(blocks, 256)], 1)
        tensors["weight.nested_quant_map"] = draw.floats("F32", [256], -1, 1)
    text = json.dumps(state).encode()
    return tensors | {f"weight.quant_state.bitsandbytes__{kind}": Tensor("U8", [len(text)], text)}


LAYER = "model.layers.0."


def decoder(kind, name, width, inner):
    """A config, and the shapes of all but the feed-forward's tensors."""
    config = {"model_type": kind, "architectures": [f"{name}ForCausalLM"], "vocab_size": 29}
    config |= {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 4, "num_key_value_heads": 1, "head_dim": 32}
    config |= {"bos_token_id": 1, "eos_token_id": 0, "pad_token_id": None}
    shapes = {
        "model.embed_tokens.weight": [29, width],
        "model.norm.weight": [width],
        "lm_head.weight": [29, width],
        f"{LAYER}input_layernorm.weight": [width],
        f"{LAYER}post_attention_layernorm.weight": [width],
        f"{LAYER}self_attn.q_proj.weight": [128, width],
        f"{LAYER}self_attn.k_proj.weight": [32, width],
        f"{LAYER}self_attn.v_proj.weight": [32, width],
        f"{LAYER}self_attn.o_proj.weight": [width, 128],
    }
    return config, shapes


def feed_forward(module, width, inner):
    shapes = {"gate": [inner, width], "up": [inner, width], "down": [width, inner]}
    return {f"{LAYER}{module}.{name}_proj.weight": shape for name, shape in shapes.items()}


def llama(width=128, inner=384):
    """A model gives its config, its tensors' shapes, and a word in the quantized ones' names.

    The inputs of its last matrix are more than are unpacked at once.
    """
    config, shapes = decoder("llama", "Llama", width, inner)
    return config, shapes | feed_forward("mlp", width, inner), ("q_proj", "k_proj", "mlp")


def qwen3_moe(fused=False):
    config, shapes = decoder("qwen3_moe", "Qwen3Moe", 128, 128)
    config |= {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
    shapes |= {f"{LAYER}self_attn.{name}_norm.weight": [32] for name in "qk"}
    shapes[f"{LAYER}mlp.gate.weight"] = [3, 128]
    if fused:
        shapes[f"{LAYER}mlp.experts.gate_up_proj"] = [3, 256, 128]
        shapes[f"{LAYER}mlp.experts.down_proj"] = [3, 128, 128]
    for expert in range(0 if fused else 3):
        shapes |= feed_forward(f"mlp.experts.{expert}", 128, 128)
    return config, shapes, ("_proj",)


def gpt_oss():
    config, shapes = decoder("gpt_oss", "GptOss", 64, 288)
    config |= {"num_local_experts": 3, "num_experts_per_tok": 2, "attention_bias": False}
    own = {"self_attn.sinks": [4], "mlp.router.weight": [3, 64], "mlp.router.bias": [3]}
    own |= {"mlp.experts.gate_up_proj": [3, 64, 576], "mlp.experts.gate_up_proj_bias": [3, 576]}
    own |= {"mlp.experts.down_proj": [3, 288, 64], "mlp.experts.down_proj_bias": [3, 64]}
    return config, shapes | {LAYER + name: shape for name, shape in own.items()}, ("experts",)


def gpt2():
    """Its matrices have a row for each output here, as they do when they are quantized."""
    config = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "vocab_size": 29}
    config |= {"n_positions": 16, "n_embd": 64, "n_head": 2, "n_layer": 1}
    config |= {"bos_token_id": 0, "eos_token_id": 0}
    modules = {"h.0.ln_1": [64], "h.0.ln_2": [64], "ln_f": [64]}
    modules |= {"h.0.attn.c_attn": [192, 64], "h.0.attn.c_proj": [64, 64]}
    modules |= {"h.0.mlp.c_fc": [256, 64], "h.0.mlp.c_proj": [64, 256]}
    shapes = {"transformer.wte.weight": [29, 64], "transformer.wpe.weight": [16, 64]}
    for name, shape in modules.items():
        shapes |= {f"transformer.{name}.weight": shape, f"transformer.{name}.bias": shape[:1]}
    return config, shapes, (".c_",)


@dataclass
class Case:
    settings: dict  # the quantization_config
    layer: Callable  # gives a matrix's tensors, by their names in a module
    model: Callable = llama
    apart: bool = False  # the settings are in ModelOpt's own file
    others: dict = field(default_factory=dict)  # another `layer`, by a word in the matrix's name

    def draw(self):
        """The config, the tensors that stay floats, and each other matrix's tensors."""
        draw = Draw(0)
        config, shapes, words = self.model()
        plain, layers = {}, {}
        for name, shape in shapes.items():
            if len(shape) > 1 and "bias" not in name and any(word in name for word in words):
                layer = next((f for word, f in self.others.items() if word in name), self.layer)
                layers[name] = layer(draw, *shape)
            else:
                mean = len(shape) == 1 and name.endswith("weight")
                plain[name] = draw.floats("BF16", shape, mean - 0.3, mean + 0.3)
        return config, plain, layers

    def tensors(self):
        _, tensors, layers = self.draw()
        for name, parts in layers.items():
            for part, tensor in parts.items():
                fused = not name.endswith(".weight")
                stem = name if fused else name.removesuffix("weight")
                tensors[stem + (part.removeprefix("weight") if fused else part)] = tensor
        return tensors

    def write(self, folder, tensors=None, **changes):
        """`changes` are to the settings."""
        config, settings = self.model()[0], self.settings | changes
        folder.mkdir(exist_ok=True)
        if self.apart:
            (folder / "hf_quant_config.json").write_text(json.dumps({"quantization": settings}))
        else:
            config["quantization_config"] = settings
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "model.safetensors").write_bytes(safetensors(tensors or self.tensors()))
        return folder


def method(name, **settings):
    return {"quant_method": name, **settings}


def compressed(layout, *groups, **weights):
    schemes = [{"targets": ["Linear"], "weights": group} for group in groups or [weights]]
    groups = {f"group_{number}": scheme for number, scheme in enumerate(schemes)}
    return method("compressed-tensors", format=layout, config_groups=groups, ignore=["lm_head"])


def integers(bits, group=None, **more):
    strategy = {"strategy": "group", "group_size": group} if group else {"strategy": "channel"}
    return {"num_bits": bits, "type": "int", **strategy, **more}


def floats(bits, strategy, **more):
    return {"num_bits": bits, "type": "float", "strategy": strategy, **more}


def gptq_case(bits=4, group=128, scattered=False, model=llama):
    settings = method("gptq", bits=bits, group_size=group, desc_act=scattered, sym=False)
    layer = partial(gptq, bits=bits, group=group if group > 0 else 1000, scattered=scattered)
    return Case(settings, with_empty_bias(layer) if model is llama else layer, model)


def packed_case(bits, group=None, zeros=False, scattered=False, model=llama):
    weights = integers(bits, group, symmetric=not zeros)
    layer = partial(
        packed_integers, bits=bits, group=group or 1000, zeros=zeros, scattered=scattered
    )
    return Case(compressed("pack-quantized", weights), layer, model)


def bitsandbytes_case(kind, model=llama, **options):
    settings = method("bitsandbytes", load_in_4bit=True, bnb_4bit_quant_type=kind)
    return Case(settings, partial(bitsandbytes, kind=kind, **options), model)


fp8_scaled = partial(fp8, name="weight_scale")
odd_llama = partial(llama, inner=301)
CASES = {
    "fp8": Case(method("fp8", weight_block_size=[32, 128]), partial(fp8, block=(32, 128))),
    "fp8-partial-blocks": Case(method("fp8"), partial(fp8, block=(128, 128)), odd_llama),
    "fp8-one-scale": Case(
        method("fp8", activation_scheme="static"),
        with_scalars(partial(fp8, dtype="BF16"), "activation_scale"),
    ),
    "fp8-powers": Case(method("fp8"), partial(fp8, block=(1, 32), dtype="U8")),
    "fp8-fused-experts": Case(
        method("fp8", weight_block_size=[32, 64]),
        partial(fp8, block=(32, 64)),
        partial(qwen3_moe, fused=True),
    ),
    "awq": Case(method("awq", bits=4, group_size=128, version="GEMM", zero_point=True), awq),
    "awq-experts": Case(method("awq", group_size=32), partial(awq, group=32), qwen3_moe),
    "gptq": gptq_case(),
    "gptq-desc-act": gptq_case(group=32, scattered=True),
    "gptq-desc-act-experts": gptq_case(group=64, scattered=True, model=qwen3_moe),
    "gptq-2": gptq_case(bits=2, group=16),
    "gptq-3": gptq_case(bits=3, group=80, scattered=True),
    "gptq-8": gptq_case(bits=8, group=-1),
    "gptq-gpt2": gptq_case(group=32, model=gpt2),
    "gptq-v2-dynamic": Case(
        method(
            "gptq",
            bits=4,
            group_size=128,
            checkpoint_format="gptq_v2",
            dynamic={r"+:.*\.down_proj": {"bits": 8, "group_size": 32}, r"-:.*\.o_proj": {}},
        ),
        partial(gptq, least_zero=1),
        others={"down_proj": partial(gptq, bits=8, group=32, least_zero=1)},
    ),
    "packed-4": packed_case(4, 128),
    "packed-4-zeros": packed_case(4, 32, zeros=True),
    "packed-4-ordered": packed_case(4, 64, scattered=True),
    "packed-3-zeros": packed_case(3, zeros=True, model=odd_llama),
    "packed-6": packed_case(6, 64),
    "packed-8": packed_case(8),
    "compressed-int8": Case(
        compressed("int-quantized", integers(8, symmetric=False)),
        with_scalars(int8, "input_scale", "input_zero_point"),
    ),
    "compressed-fp8": Case(
        compressed("float-quantized", floats(8, "channel")),
        partial(fp8_scaled, block=(1, 1000), dtype="BF16"),
    ),
    "compressed-mxfp8": Case(
        compressed("mxfp8-quantized", floats(8, "group", group_size=32)),
        partial(fp8_scaled, block=(1, 32), dtype="U8"),
    ),
    "compressed-nvfp4": Case(
        compressed("nvfp4-pack-quantized", floats(4, "tensor_group", group_size=16)),
        with_scalars(partial(nvfp4, divided=True), "input_global_scale"),
    ),
    "compressed-mxfp4": Case(
        compressed("mxfp4-pack-quantized", floats(4, "group", group_size=32)), packed_mxfp4
    ),
    "compressed-mixed": Case(
        compressed(
            "mixed-precision", integers(4, 128), floats(8, "block", block_structure=[48, 96])
        ),
        packed_integers,
        others={"self_attn": partial(fp8_scaled, block=(48, 96))},
    ),
    "mxfp4": Case(method("mxfp4"), mxfp4, gpt_oss),
    "modelopt-nvfp4": Case(
        {"quant_algo": "NVFP4", "group_size": 16, "kv_cache_quant_algo": "FP8"},
        with_scalars(partial(nvfp4, divided=False), "input_scale", "k_scale"),
        apart=True,
    ),
    "modelopt-fp8": Case(method("modelopt", quant_algo="FP8"), fp8_scaled),
    "nf4": bitsandbytes_case("nf4"),
    "nf4-nested": bitsandbytes_case("nf4", odd_llama, nested=True),
    "fp4": bitsandbytes_case("fp4", block=128, storage="BF16"),
}
