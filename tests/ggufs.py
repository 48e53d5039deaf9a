"""Writes GGUF files of a tiny Llama whose matrices are random blocks of any type.

tests/generate/gguf_files.py records what llama.cpp's own package decodes them to. This needs only
the standard library, since the fuzzer's seeds use it too.
"""

import math
import random
import struct
from typing import NamedTuple


class Type(NamedTuple):
    id: int
    weights: int  # in a block
    size: int
    scales: dict  # the typical value of the f16 at each of these offsets


TYPES = {
    "F32": Type(0, 1, 4, {}),
    "F16": Type(1, 1, 2, {}),
    "BF16": Type(30, 1, 2, {}),
    "Q4_0": Type(2, 32, 18, {0: 0.02}),
    "Q4_1": Type(3, 32, 20, {0: 0.01, 2: -0.075}),
    "Q5_0": Type(6, 32, 22, {0: 0.01}),
    "Q5_1": Type(7, 32, 24, {0: 0.005, 2: -0.08}),
    "Q8_0": Type(8, 32, 34, {0: 0.001}),
    "Q2_K": Type(10, 256, 84, {80: 0.005, 82: 0.0075}),
    "Q3_K": Type(11, 256, 110, {108: 0.002}),
    "Q4_K": Type(12, 256, 144, {0: 0.0002, 2: 0.0015}),
    "Q5_K": Type(13, 256, 176, {0: 0.0001, 2: 0.0015}),
    "Q6_K": Type(14, 256, 210, {208: 0.00006}),
    "IQ4_NL": Type(20, 32, 18, {0: 0.001}),
    "IQ4_XS": Type(23, 256, 136, {0: 0.00006}),
    "MXFP4": Type(39, 32, 17, {}),
}
WIDTH, WORDS, HEADS, KEY_HEADS, INNER = 256, 70, 4, 2, 512
IDS = [3, 60, 17, 17, 42, 8, 69, 0, 25]
# Each tensor's name in transformers, and its shape.
LAYER = "model.layers.0."
TENSORS = {
    "token_embd": ("model.embed_tokens", WORDS, WIDTH),
    "blk.0.attn_norm": (LAYER + "input_layernorm", WIDTH),
    "blk.0.attn_q": (LAYER + "self_attn.q_proj", WIDTH, WIDTH),
    "blk.0.attn_k": (LAYER + "self_attn.k_proj", WIDTH // 2, WIDTH),
    "blk.0.attn_v": (LAYER + "self_attn.v_proj", WIDTH // 2, WIDTH),
    "blk.0.attn_output": (LAYER + "self_attn.o_proj", WIDTH, WIDTH),
    "blk.0.ffn_norm": (LAYER + "post_attention_layernorm", WIDTH),
    "blk.0.ffn_gate": (LAYER + "mlp.gate_proj", INNER, WIDTH),
    "blk.0.ffn_up": (LAYER + "mlp.up_proj", INNER, WIDTH),
    "blk.0.ffn_down": (LAYER + "mlp.down_proj", WIDTH, INNER),
    "output_norm": ("model.norm", WIDTH),
}
METADATA = {
    "general.architecture": "llama",
    "llama.block_count": 1,
    "llama.context_length": 64,
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": INNER,
    "llama.attention.head_count": HEADS,
    "llama.attention.head_count_kv": KEY_HEADS,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
}


class Tensor(NamedTuple):
    type: int
    shape: list
    content: bytes


def draw_tensor(draw, kind, shape, mean=0):
    stored = TYPES[kind]
    count = math.prod(shape) // stored.weights
    if stored.weights == 1:
        values = [mean + 0.3 * (draw.random() - 0.5) for _ in range(count)]
        content = struct.pack(f"<{count}{'e' if kind == 'F16' else 'f'}", *values)
        halves = memoryview(content).cast("H")
        return Tensor(stored.id, shape, bytes(halves[1::2]) if kind == "BF16" else content)
    blocks = bytearray(draw.randbytes(count * stored.size))
    for start in range(0, len(blocks), stored.size):
        for offset, typical in stored.scales.items():
            struct.pack_into("<e", blocks, start + offset, typical * (0.5 + draw.random()))
        if kind == "MXFP4":
            blocks[start] = 120 + blocks[start] % 3
    return Tensor(stored.id, shape, bytes(blocks))


def tensors(kind):
    draw = random.Random(kind)
    return {
        f"{name}.weight": draw_tensor(draw, kind, shape)
        if len(shape) == 2
        else draw_tensor(draw, "F32", shape, 1)
        for name, (_, *shape) in TENSORS.items()
    }


def typed(value):
    """Its type's number, and its bytes."""
    if isinstance(value, list):
        items = [typed(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(b for _, b in items)
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    number, code = {bool: (7, "?"), int: (4, "I"), float: (6, "f")}[type(value)]
    return number, struct.pack(f"<{code}", value)


def encoded(stored, changes=None):
    """`changes` replace keys of the metadata, or if None remove them."""
    metadata = {k: v for k, v in (METADATA | (changes or {})).items() if v is not None}
    head, data = b"GGUF" + struct.pack("<IQQ", 3, len(stored), len(metadata)), b""
    for key, value in metadata.items():
        number, content = typed(value)
        head += typed(key)[1] + struct.pack("<I", number) + content
    for name, (number, shape, content) in stored.items():
        data += bytes(-len(data) % 32)
        sizes = struct.pack(f"<I{len(shape)}Q", len(shape), *reversed(shape))
        head += typed(name)[1] + sizes + struct.pack("<IQ", number, len(data))
        data += content
    return head + bytes(-len(head) % 32) + data


def parts(stored, stem, count):
    """The files of a split model, by their names."""
    items = list(stored.items())
    return {
        f"{stem}-{part + 1:05}-of-{count:05}.gguf": encoded(
            dict(items[part::count]),
            {"split.no": part, "split.count": count, "split.tensors.count": len(items)},
        )
        for part in range(count)
    }


def write(folder, kind, changes=None):
    path = folder / f"tiny-{kind}.gguf"
    path.write_bytes(encoded(tensors(kind), changes))
    return path
