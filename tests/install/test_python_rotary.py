"""RotaryEmbedding's shapes and arguments. tests/unit/test_rotary.c checks the numbers further."""

import json

import numpy as np
import pytest

import loquo
from harness import data


def test_mindspeeds_cases():
    text = data("rope", "test_rotary_pos_embedding.json").read_text()
    for case in json.loads(text)["test_rotary_pos_embedding"]:
        rotary = loquo.RotaryEmbedding(
            **case["rotary_param"], rotary_base=case["rotary_base"], use_glm_rope=case["chatglm"]
        )
        table = rotary.forward(case["seq"], case["position_ids"], case["packed_seq"])
        assert table.shape == np.shape(case["expected"])
        np.testing.assert_allclose(table, case["expected"], 1e-5, 1e-8)


def test_offsets_ranks_and_position_ids_choose_rows():
    whole = loquo.RotaryEmbedding(8).forward(12)
    rank = loquo.RotaryEmbedding(8, ring_size=2, rank=0)
    assert np.array_equal(rank.forward(8, offset=3), whole[[3, 4, 9, 10]])
    assert np.array_equal(rank.forward(12, packed_seq=True), whole)
    assert np.array_equal(rank.at([[0, 1, 0], [5, 6, 7]])[:, 1], whole[5:8, 0])


def test_applying_a_table_is_a_complex_product():
    rotary = loquo.RotaryEmbedding(8, 0.5, rotary_interleaved=True)
    values = np.random.default_rng(0).normal(size=(5, 2, 3, 8)).astype(np.float32)
    table = rotary(5)
    rotated = rotary.apply(values, table)
    wanted = values[..., :4].view(np.complex64) * np.exp(1j * table[..., ::2])
    np.testing.assert_allclose(rotated[..., :4].view(np.complex64), wanted, atol=1e-6)
    assert np.array_equal(rotated[..., 4:], values[..., 4:])


def test_what_is_unsupported_or_bad_raises():
    with pytest.raises(TypeError, match="use_cpu_initialization"):
        loquo.RotaryEmbedding(8, use_cpu_initialization=True)
    with pytest.raises(loquo.UnsupportedError, match="mrope"):
        loquo.RotaryEmbedding(config={"head_dim": 8, "rope_scaling": {"type": "mrope"}})
    with pytest.raises(ValueError, match="broadcast"):
        loquo.RotaryEmbedding(8).apply(np.ones((5, 1, 1, 8)), np.ones((4, 1, 1, 8)))
