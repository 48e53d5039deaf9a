"""The tiny checkpoints that tests/generate/models.py wrote, and ways to alter a copy of one."""

import json
import math
import random
import shutil
import struct

import numpy as np

from harness import FIXTURES

MODELS = FIXTURES / "models"
CASES = sorted(path.stem for path in MODELS.glob("*.json"))
RUNNING_STATES = ("qwen3_5", "qwen3_next", "lfm2", "nemotron_h", "granitemoehybrid")  # by prefix
LOUD = 200  # a token whose keys or values pass half's range


def expected(case):
    """A case's `checkpoint`, changes to its `config` and `generation_config`, and its `runs`."""
    return json.loads((MODELS / f"{case}.json").read_text())


def update_json(path, changes):
    old = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(old | changes))


def update_text_config(folder, changes):
    """Changes the config, or that of the text part if the checkpoint has other towers."""
    config = json.loads((folder / "config.json").read_text())
    config.get("text_config", config).update(changes)
    (folder / "config.json").write_text(json.dumps(config))


def checkpoint(case, scratch, **config):
    """A copy of a case's checkpoint under `scratch`, with these keys of config.json changed."""
    fixture = expected(case)
    folder = shutil.copytree(MODELS / fixture["checkpoint"], scratch / case)
    if changes := fixture.get("config", {}) | config:
        update_json(folder / "config.json", changes)
    if changes := fixture.get("generation_config"):
        update_json(folder / "generation_config.json", changes)
    return folder


def widened(content, entry):
    if entry["dtype"] == "BF16":
        content = (np.frombuffer(content, "<u2").astype("<u4") << 16).tobytes()
    types = {"F16": "<f2", "I64": "<i8", "BOOL": "?"}
    stored = np.frombuffer(content, types.get(entry["dtype"], "<f4"))
    return stored.astype("<f4").reshape(entry["shape"])


def read_tensors(path):
    """A safetensors file, as a dict of float32 arrays."""
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    return {
        name: widened(content[start:][slice(*entry["data_offsets"])], entry)
        for name, entry in header.items()
    }


def write_tensors(path, tensors, holes=None):
    """Writes a dict of arrays as float32 safetensors. `holes` are shapes of tensors left sparse."""
    header, end = {}, 0
    for name, shape in ({name: t.shape for name, t in tensors.items()} | (holes or {})).items():
        start, end = end, end + 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.writelines(array.astype("<f4").tobytes() for array in tensors.values())
        file.truncate(8 + len(text) + end)


def with_many_words(scratch):
    """A Llama of 290 MB. Its file is sparse, so it takes no room on the disk."""
    words = 4_000_000
    folder = checkpoint("llama", scratch, vocab_size=words, tie_word_embeddings=True)
    tensors = read_tensors(folder / "model.safetensors")
    del tensors["lm_head.weight"], tensors["model.embed_tokens.weight"]
    write_tensors(folder / "model.safetensors", tensors, {"model.embed_tokens.weight": (words, 18)})
    return folder


def assert_alike(value, wanted, tolerance, where):
    first = wanted
    while isinstance(first, list) and first:
        first = first[0]
    if isinstance(wanted, dict):
        for key, member in wanted.items():
            assert_alike(value[key], member, tolerance, f"{key} of {where}")
    elif isinstance(first, dict):
        assert len(value) == len(wanted), f"{where}: {value} is not {wanted}"
        for item, other in zip(value, wanted, strict=True):
            assert_alike(item, other, tolerance, where)
    elif np.asarray(wanted).dtype.kind == "f":
        assert np.shape(value) == np.shape(wanted), where
        np.testing.assert_allclose(value, wanted, 0, tolerance, err_msg=where)
    else:
        assert value == wanted, f"{where}: {value} is not {wanted}"


def assert_matches(results, wanted, tolerance=1e-4):
    """Checks each key of the wanted rows: floats to a tolerance, the rest exactly."""
    assert len(results) == len(wanted)
    for number, (result, row) in enumerate(zip(results, wanted, strict=True)):
        assert_alike(result, row, tolerance, f"row {number}")


def repetitive_rows(count, length):
    """They begin alike, so prefixes are reused, and repeat themselves, so tokens are guessed."""
    draw = random.Random(0)
    shared = draw.choices(range(3, 9), k=length)
    return [
        {"input_ids": shared[: draw.randint(1, length)] + draw.choices(range(3, 9), k=9)}
        for _ in range(count - 1)
    ] + [{"input_ids": shared}]


def with_a_loud_token(scratch, projection):
    """The first channel is that token's alone, and the first layer magnifies it."""
    folder = checkpoint("llama", scratch)
    tensors = read_tensors(folder / "model.safetensors")
    tensors["model.embed_tokens.weight"][:, 0] = 0
    tensors["model.embed_tokens.weight"][LOUD, 0] = 1
    tensors[f"model.layers.0.self_attn.{projection}.weight"][:, 0] = 2.0**17
    write_tensors(folder / "model.safetensors", tensors)
    update_json(folder / "generation_config.json", {"suppress_tokens": [LOUD]})
    return folder
