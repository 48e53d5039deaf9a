"""A checkpoint or a prompt that can't be run ends in one line that names the cause."""

import json
import resource

import numpy as np
import pytest

import tiny
from harness import fails, rows, run

ROW = [{"input_ids": [5, 6, 7]}]
UP = "model.layers.1.mlp.up_proj.weight"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 548105171\n"


def refused(folder, *saying, stdin=ROW):
    return fails("generate", folder, "--max-new-tokens", 2, stdin=stdin, saying=saying)


def edit_tensors(folder, edit):
    path = folder / "model.safetensors"
    tiny.write_tensors(path, edit(tiny.read_tensors(path)))


@pytest.mark.parametrize(
    ("case", "name", "saying"),
    [
        ("llama", "config.json", "config.json"),
        ("llama", "model.safetensors", "model.safetensors"),
        ("llama-sharded", "model-00002-of-00003.safetensors", "00002"),
    ],
)
def test_a_missing_file(case, name, saying, tmp_path):
    folder = tiny.checkpoint(case, tmp_path)
    (folder / name).unlink()
    refused(folder, saying)


@pytest.mark.parametrize(
    "name", ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json"]
)
def test_a_cut_file_or_a_git_lfs_pointer(name, tmp_path):
    folder = tiny.checkpoint("llama", tmp_path)
    content = (folder / name).read_bytes()
    for size in [0, 5, 40, len(content) - 2][name == "generation_config.json" :]:
        (folder / name).write_bytes(content[:size])
        refused(folder, name)
    (folder / name).write_text(LFS_POINTER)
    refused(folder, name, "LFS")


@pytest.mark.parametrize(
    ("edit", "saying"),
    [
        (lambda tensors: {name: t for name, t in tensors.items() if name != UP}, [UP]),
        (lambda tensors: tensors | {UP: tensors[UP].T}, [UP, "37", "18"]),
        (lambda tensors: tensors | {UP: tensors[UP].ravel()}, [UP, "666"]),
        (lambda tensors: tensors | {"model.layers.0.extra": np.ones(3)}, ["layers.0.extra"]),
    ],
    ids=["missing", "transposed", "flat", "unused"],
)
def test_a_wrong_tensor(edit, saying, tmp_path):
    folder = tiny.checkpoint("llama", tmp_path)
    edit_tensors(folder, edit)
    refused(folder, *saying)


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("gpt2", "h.1.attn.masked_bias"),
        ("llama", "model.layers.0.self_attn.rotary_emb.inv_freq"),
        ("bart", "model.decoder.version"),
    ],
)
def test_a_saved_buffer_is_passed_over(case, name, tmp_path):
    folder = tiny.checkpoint(case, tmp_path)
    job = ["generate", folder, "--max-new-tokens", 3]
    wanted = rows(*job, stdin=ROW)
    edit_tensors(folder, lambda tensors: tensors | {name: np.ones(5)})
    assert rows(*job, stdin=ROW) == wanted


def test_weights_that_are_not_numbers(tmp_path):
    folder = tiny.checkpoint("llama", tmp_path)
    edit_tensors(folder, lambda tensors: tensors | {UP: tensors[UP] * np.nan})
    refused(folder, "NaN")


@pytest.mark.parametrize(
    ("case", "config", "saying"),
    [
        ("llama", {"model_type": "mamba"}, ["mamba", "`loquo models`"]),
        ("llama", {"model_type": None}, ["model_type"]),
        ("llama", {"hidden_act": "xielu"}, ["hidden_act", "xielu"]),
        ("llama", {"rope_scaling": {"rope_type": "mrope"}}, ["rope_scaling", "mrope"]),
        ("llama", {"num_key_value_heads": 4}, ["num_key_value_heads"]),
        ("llama", {"num_hidden_layers": 1}, ["layers.1."]),
        ("llama", {"num_hidden_layers": 3}, ["layers.2."]),
        ("llama", {"rms_norm_eps": -1}, ["rms_norm_eps"]),
        ("llama", {"is_causal": False}, ["is_causal"]),
        ("gpt2", {"is_causal": False}, ["is_causal"]),
        ("t5", {"is_causal": False}, ["is_causal"]),
        ("llama", {"transformers_weights": "other.safetensors"}, ["other.safetensors"]),
        ("llama", {"transformers_weights": "../model.safetensors"}, ["transformers_weights"]),
        ("llama", {"partial_rotary_factor": 0.4}, ["partial_rotary_factor"]),
        ("gpt2", {"add_cross_attention": True}, ["add_cross_attention"]),
        ("gpt2", {"n_head": 4}, ["n_head"]),
        ("gpt_bigcode", {"multi_query": False}, ["c_attn"]),
        ("mistral", {"sliding_window": 0}, ["sliding_window"]),
        ("qwen3", {"layer_types": ["full_attention"]}, ["layer_types"]),
        ("qwen3", {"layer_types": ["full_attention", "linear_attention"]}, ["linear_attention"]),
        ("qwen3", {"layer_types": ["full_attention", "sliding_attention"]}, ["sliding_window"]),
    ],
    ids=str,
)
def test_a_config_that_cannot_be_honoured(case, config, saying, tmp_path):
    refused(tiny.checkpoint(case, tmp_path, **config), *saying)


@pytest.mark.parametrize(
    "settings",
    [
        {"bad_words_ids": [5]},
        {"bad_words_ids": [[]]},
        {"sequence_bias": {"(5,)": 1.0}},
        {"sequence_bias": [[[5], "much"]]},
        {"sequence_bias": [[[5], 1e300]]},
        {"exponential_decay_length_penalty": [3]},
        {"encoder_repetition_penalty": 0},
        {"encoder_no_repeat_ngram_size": -1},
        {"top_h": 2, "do_sample": True},
        {"typical_p": 0, "do_sample": True},
        {"stop_strings": [1]},
        {"stop_strings": "a", "num_beams": 2},
    ],
    ids=str,
)
def test_a_bad_generation_setting(settings, tmp_path):
    folder = tiny.checkpoint("llama", tmp_path)
    tiny.update_json(folder / "generation_config.json", settings)
    result = run("generate", folder, stdin=ROW, status=None)
    assert result.returncode
    assert next(iter(settings)) in result.stderr


@pytest.mark.parametrize("case", ["gpt2", "gpt_bigcode", "llama", "glm4", "phi3", "t5"])
def test_every_size_is_checked(case, tmp_path):
    folder = tiny.checkpoint(case, tmp_path)
    config = json.loads((folder / "config.json").read_text())
    sizes = [key for key, value in config.items() if type(value) is int and "token_id" not in key]
    for key in sizes:
        for value in [-1, 2**62, "12"]:
            (folder / "config.json").write_text(json.dumps(config | {key: value}))
            refused(folder, key)


@pytest.mark.parametrize(
    ("name", "content", "saying"),
    [
        ("model-q4_0.gguf", b"GGUF\3\0\0\0", "GGUF"),
        ("model.mindir", b"\n\x050.1.0", "MindIR"),
    ],
)
def test_another_format_is_named(name, content, saying, tmp_path):
    (tmp_path / name).write_bytes(content)
    refused(tmp_path, saying)


@pytest.mark.parametrize(
    ("ids", "saying"),
    [([5, 301], ["301", "vocabulary"]), ([-1], ["input_ids[0]"]), ([5] * 142, ["142", "141"])],
    ids=["past the vocabulary", "negative", "too long"],
)
def test_a_bad_prompt(ids, saying):
    refused(tiny.MODELS / "gpt2", *saying, stdin=[{"input_ids": ids}])


def test_an_empty_prompt_needs_a_start_token(tmp_path):
    def begun_with(ids):
        return rows("generate", tiny.MODELS / "gpt2", "--max-length", 9, stdin=[{"input_ids": ids}])

    assert begun_with([]) == begun_with([0])
    folder = tiny.checkpoint("gpt2", tmp_path, bos_token_id=None)
    refused(folder, "empty", "bos_token_id", stdin=[{"input_ids": []}])


@pytest.mark.native
def test_a_model_too_large_for_memory(tmp_path):
    folder = tiny.with_many_words(tmp_path)

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (500 << 20, 500 << 20))

    fails("score", folder, stdin=ROW, saying=["memory", "0.29 GB"], preexec_fn=limit_memory)
