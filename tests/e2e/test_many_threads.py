"""With far more threads than panels or heads, work is cut more finely, and no bit changes."""

import json

import pytest

import tiny
from harness import rows, run

LONG = [{"input_ids": [3 + 7 * i % 50 for i in range(700)]}, {"input_ids": [4, 5, 6]}]


@pytest.mark.parametrize("precision", ["exact", "int8"])
@pytest.mark.parametrize("case", ["llama", "mixtral"])
@pytest.mark.sweep
def test_a_long_row_has_the_bits_of_one_thread(case, precision, tmp_path):
    folder = tiny.checkpoint(case, tmp_path, max_position_embeddings=1024)
    job = ["generate", folder, "--precision", precision, "--max-new-tokens", 3, "--json"]
    wanted = run(*job, "--threads", 1, stdin=LONG).stdout
    assert run(*job, "--threads", 128, stdin=LONG).stdout == wanted


def test_the_profile_tells_how_many_threads_a_step_could_use(tmp_path):
    sizes = {"hidden_size": 2048, "intermediate_size": 2048, "num_attention_heads": 32}
    config = {"model_type": "llama", "num_hidden_layers": 1, "vocab_size": 2048, **sizes}
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_key_value_heads": 8}))
    brief = ["--prompt-tokens", 1, "--new-tokens", 3, "--runs", 1, "--no-limits", "--threads", 2]
    (found,) = rows("bench", tmp_path, "--random-weights", "--profile", *brief)
    assert (found["steps"], found["narrowest_matmul"]) == (4, 128)
    assert (found["narrowest_op"], found["narrowest_loop"]) == ("attention", 8)
    assert 0 < found["serial_share"] < 1 < found["barriers"] < 10
