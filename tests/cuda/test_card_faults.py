"""What goes wrong with a GPU gets one clear line, and a trick that fails is switched off."""

import json

import pytest

import tiny
from cards import need_hopper, need_simulator
from harness import fails, rows, run
from serving import Server

CUDA = ["--device", "cuda"]
LLAMA = tiny.MODELS / "llama"
JOB = ["generate", LLAMA, "The kettle", "--greedy", "--max-new-tokens", 6, "--json"]
BRIEF = ["--prompt-tokens", 2, "--new-tokens", 1, "--runs", 1]


def simulated(**settings):
    need_simulator()
    return {f"LOQUO_SIM_{name.upper()}": str(value) for name, value in settings.items()}


def wide_llama(scratch, **changes):
    """A config for random weights, with matrices that are large enough to be tuned."""
    config = {"model_type": "llama", "vocab_size": 64, "num_hidden_layers": 1, "dtype": "bfloat16"}
    config |= {"hidden_size": 64, "intermediate_size": 512, "num_attention_heads": 1}
    (scratch / "config.json").write_text(json.dumps(config | changes))
    return [scratch, "--random-weights", *BRIEF]


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ({"devices": 0}, "finds no GPU"),
        ({"driver": 11.8}, "the NVIDIA driver is too old"),
        ({"capability": 7.5}, "needs 8.0 (Ampere) or later"),
    ],
)
def test_an_unusable_card_is_refused_and_auto_takes_the_cpu(settings, saying):
    env = simulated(**settings)
    fails(*JOB, *CUDA, env=env, saying=saying)
    assert run(*JOB, "--device", "auto", env=env).stdout == run(*JOB).stdout


@pytest.mark.parametrize(("device", "saying"), [("cuda:99", "no GPU 99"), ("cuda:x", "cuda:N")])
def test_a_card_that_is_not_there(device, saying):
    fails(*JOB, "--device", device, saying=saying, status=2)


def test_auto_takes_the_card():
    assert rows("bench", LLAMA, *BRIEF, "--device", "auto")[0]["kernels"].startswith("cuda-sm")


def test_a_head_that_is_too_wide_is_refused_by_name(tmp_path):
    model = wide_llama(tmp_path, head_dim=514)
    fails("bench", *model, *CUDA, saying=["attention at layers.0", "at most 512, not 514"])


@pytest.mark.parametrize(
    ("changes", "saying"),
    [
        ({"model_type": "deepseek_v3", "qk_rope_head_dim": 66}, "at most 576, not 578"),
        ({"model_type": "qwen3_5_text", "linear_key_head_dim": 513}, "at most 512, not 513"),
    ],
)
def test_a_key_that_is_too_wide_is_refused_by_name(changes, saying, tmp_path):
    model = wide_llama(tmp_path, num_key_value_heads=1, **changes)
    fails("bench", *model, *CUDA, saying=["attention at", saying])


@pytest.mark.parametrize(
    ("megabytes", "saying"),
    [(20, "--precision int8 would fit"), (10, "--precision int4 would fit"), (4, "no precision")],
)
def test_a_model_too_large_for_the_card(megabytes, saying, tmp_path):
    model = wide_llama(tmp_path, intermediate_size=8192, num_hidden_layers=8)
    fails("bench", *model, *CUDA, env=simulated(memory=megabytes << 20), saying=saying)


@pytest.mark.parametrize(
    ("heads", "saying"),
    [(1, "for a step; lower --chunk-size"), (8, "for the cache; lower --cache-size")],
)
def test_running_out_of_memory(heads, saying, tmp_path):
    model = wide_llama(tmp_path, num_attention_heads=heads, head_dim=64)
    flags = ["--prompt-tokens", 2000, "--cache-size", "1GB"]
    fails("bench", *model, *flags, *CUDA, env=simulated(memory=3 << 20), saying=saying)


def test_a_fault_in_the_self_check_refuses_the_model():
    fails(*JOB, *CUDA, env=simulated(fault=12), saying="GPU")


def test_a_kernel_s_fault_fails_its_jobs_and_shows_on_health():
    body = {"prompt": "The kettle", "max_tokens": 100, "ignore_eos": True}
    with Server(LLAMA, *CUDA, env=simulated(fault=600)) as server:
        assert server.request("/health").status == 200
        assert server.request("/v1/completions", body).status >= 500
        health = server.request("/health")
        assert health.status == 503
        assert b"GPU" in health.content


@pytest.mark.parametrize("trick", ["overlap", "graphs"])
def test_a_trick_that_fails_switches_itself_off(trick):
    need_hopper()
    env = simulated(**{"break": trick})
    assert run(*JOB, *CUDA, env=env).stdout == run(*JOB).stdout
    assert rows("bench", LLAMA, *BRIEF, *CUDA, env=env)[0]["kernels"].endswith(f"without {trick}")


@pytest.mark.parametrize("precision", ["exact", "bf16", "int8", "int4"])
def test_no_trick_fails_and_none_changes_a_bit(precision):
    flags = [*CUDA, "--precision", precision]
    assert "without" not in rows("bench", LLAMA, *BRIEF, *flags)[0]["kernels"]
    plain = {"LOQUO_CUDA_OFF": "graphs,overlap,tuning"}
    assert run(*JOB, *flags, env=plain).stdout == run(*JOB, *flags).stdout


def test_an_unknown_trick():
    fails(*JOB, *CUDA, env={"LOQUO_CUDA_OFF": "graph"}, saying='"graph"', status=2)


@pytest.mark.parametrize("precision", ["exact", "bf16"])
def test_tilings_are_timed_once_and_remembered(precision, tmp_path):
    model = wide_llama(tmp_path)
    env = {"XDG_CACHE_HOME": tmp_path / "caches"}

    def remembered():
        run("bench", *model, *CUDA, "--precision", precision, env=env)
        [path] = (tmp_path / "caches" / "loquo").iterdir()
        return path, path.stat().st_ino

    path, written = remembered()
    record = json.loads(path.read_text())
    assert record["version"] == 1 and record["tilings"]
    assert remembered() == (path, written)
    unknown = dict.fromkeys(record["tilings"], "no such tiling")
    for damage in ["{", json.dumps(record | {"tilings": unknown}), '{"version": 2}']:
        path.write_text(damage)
        remembered()
        tilings = json.loads(path.read_text())["tilings"]
        assert tilings.keys() == unknown.keys() and tilings != unknown


def test_timing_tilings_leaves_running_states_alone(tmp_path):
    """Timing runs a step's launches many times. Only the head is large enough to cause it."""
    folder = tiny.checkpoint("qwen3_5_moe", tmp_path)
    config = json.loads((folder / "config.json").read_text())["text_config"]
    config["vocab_size"] *= 30
    tiny.update_json(folder / "config.json", {"text_config": config})
    tensors = tiny.read_tensors(folder / "model.safetensors")
    for name in ["lm_head.weight", "model.language_model.embed_tokens.weight"]:
        tensors[name] = tensors[name].repeat(30, axis=0)
    tiny.write_tensors(folder / "model.safetensors", tensors)
    job, given = ["score", folder, "--json"], [{"input_ids": [300, 900, 1500]}]
    env = {"XDG_CACHE_HOME": tmp_path / "caches"}
    assert run(*job, *CUDA, stdin=given, env=env).stdout == run(*job, stdin=given).stdout
    assert list((tmp_path / "caches" / "loquo").iterdir())
