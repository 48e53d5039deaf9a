"""The tiny checkpoints that tests/generate/models.py wrote, and ways to alter a copy of one."""

import json
import shutil
import struct

import numpy as np

from harness import FIXTURES

MODELS = FIXTURES / "models"
CASES = sorted(path.stem for path in MODELS.glob("*.json"))


def expected(case):
    """A case's `checkpoint`, changes to its `config` and `generation_config`, and its `runs`."""
    return json.loads((MODELS / f"{case}.json").read_text())


def update_json(path, changes):
    old = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(old | changes))


def checkpoint(case, scratch, **config):
    """A copy of a case's checkpoint under `scratch`, with these keys of config.json changed."""
    fixture = expected(case)
    folder = shutil.copytree(MODELS / fixture["checkpoint"], scratch / case)
    if changes := fixture.get("config", {}) | config:
        update_json(folder / "config.json", changes)
    if changes := fixture.get("generation_config"):
        update_json(folder / "generation_config.json", changes)
    return folder


def read_tensors(path):
    """A float32 safetensors file, as a dict of arrays."""
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(content[start:][slice(*entry["data_offsets"])], "<f4").reshape(
            entry["shape"]
        )
        for name, entry in header.items()
    }


def write_tensors(path, tensors):
    """Writes a dict of arrays as a float32 safetensors file."""
    header, payload = {}, b""
    for name, array in tensors.items():
        start, payload = len(payload), payload + array.astype("<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [start, len(payload)]}
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + payload)


def assert_matches(results, wanted, tolerance=1e-4):
    """Checks each key of the wanted rows: arrays of floats to a tolerance, the rest exactly."""
    assert len(results) == len(wanted)
    for number, (result, row) in enumerate(zip(results, wanted, strict=True)):
        for key, value in row.items():
            where = f"{key} of row {number}"
            if np.asarray(value).dtype.kind == "f":
                assert np.shape(result[key]) == np.shape(value), where
                np.testing.assert_allclose(result[key], value, 0, tolerance, err_msg=where)
            else:
                assert result[key] == value, where
