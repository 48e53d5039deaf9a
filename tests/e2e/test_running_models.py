"""What goes wrong only once a model is running ends in an error, and never in other tokens."""

import json
import shutil

import pytest

import tiny
from harness import rows
from serving import Server

SCALE = 2.0**17


@pytest.mark.parametrize(
    ("projection", "precision", "job"),
    [
        ("v_proj", "bf16", ["score"]),
        ("k_proj", "int8", ["generate", "--max-new-tokens", 3]),
        ("v_proj", "int4", ["generate", "--max-new-tokens", 3, "--beams", 2]),
    ],
)
def test_a_key_or_value_may_be_past_the_range_of_f16(projection, precision, job, tmp_path):
    folder = tiny.with_a_loud_token(tmp_path, projection)
    given = [{"input_ids": [*range(3, 73), token, 5, 6]} for token in [tiny.LOUD, 4]]
    command, *options = job
    assert len(rows(command, folder, *options, "--precision", precision, stdin=given)) == 2
    wanted = [{"logprobs": row["logprobs"]} for row in rows("score", folder, stdin=given)]
    tiny.assert_matches(rows("score", folder, "--precision", "bf16", stdin=given), wanted, 0.1)


def test_so_may_a_sources(tmp_path):
    folder = tiny.checkpoint("t5", tmp_path)
    words = ["generate", folder, "--precision", "bf16", "--max-new-tokens", 3]
    wanted = rows(*words, stdin=[{"input_ids": [5, 6]}])
    tensors = tiny.read_tensors(folder / "model.safetensors")
    tensors["decoder.block.1.layer.1.EncDecAttention.v.weight"] *= SCALE
    tensors["decoder.block.1.layer.1.EncDecAttention.o.weight"] /= SCALE
    tiny.write_tensors(folder / "model.safetensors", tensors)
    tiny.assert_matches(rows(*words, stdin=[{"input_ids": [5, 6]}]), wanted, 0.01)


def complete(server):
    response = server.request("/v1/completions", {"prompt": "Tea", "temperature": 0})
    return response.status, json.loads(response.content)


@pytest.mark.parametrize("change", ["overwritten", "emptied", "renamed over", "deleted"])
def test_weights_that_change_under_a_served_model(change, tmp_path):
    folder = tiny.checkpoint("gpt2", tmp_path)
    weights, other = folder / "model.safetensors", tmp_path / "other"
    other.write_bytes(weights.read_bytes()[:-30_000] + bytes(30_000))
    changes = {
        "overwritten": lambda: shutil.copyfile(other, weights),
        "emptied": lambda: weights.write_bytes(b""),
        "renamed over": lambda: other.rename(weights),
        "deleted": weights.unlink,
    }
    with Server(folder) as server:
        before = complete(server)[1]
        changes[change]()
        status, after = complete(server)
    if change in ["renamed over", "deleted"]:
        assert after["choices"] == before["choices"]
    else:
        assert status >= 500
        assert "model.safetensors has changed" in after["error"]["message"]
