"""LoRA adapters, beside what PEFT gave: see tests/generate/adapters.py."""

import json
import shutil

import numpy as np
import pytest

import exports
import tiny
from harness import FIXTURES, fails, jsonl, rows, run
from mock_hub import NAME, files_of, only_hub
from serving import Server

ADAPTERS = FIXTURES / "adapters"
CASES = sorted(path.name for path in ADAPTERS.iterdir())
LLAMA, TRAINED = tiny.MODELS / "llama", ADAPTERS / "trained"
WEIGHTS, CONFIG = "adapter_model.safetensors", "adapter_config.json"
Q = "base_model.model.model.layers.0.self_attn.q_proj"


def runs_of(case):
    return json.loads((ADAPTERS / case / "expected.json").read_text())


def check(case, model, *options, tolerance=1e-4, **more):
    for each in runs_of(case):
        results = rows(
            each["command"], model, *each["options"], *options, stdin=each["rows"], **more
        )
        tiny.assert_matches(results, each["expected"], tolerance)


def scores(model, *options):
    return rows("score", model, *options, stdin=runs_of("trained")[0]["rows"])[-1]["logprobs"]


@pytest.fixture
def copy(tmp_path):
    folder = shutil.copytree(TRAINED, tmp_path / "copy")
    tiny.update_json(folder / CONFIG, {"base_model_name_or_path": str(LLAMA)})
    return folder


def edit_tensors(folder, edit):
    tensors = tiny.read_tensors(folder / WEIGHTS)
    edit(tensors)
    tiny.write_tensors(folder / WEIGHTS, tensors)


@pytest.mark.parametrize("case", CASES)
def test_matches_peft(case):
    check(case, ADAPTERS / case)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(
            case, marks=[] if case in ("conv1d", "new-classifier") else [pytest.mark.exhaustive]
        )
        for case in CASES
        if case != "hybrid"
    ],
)
def test_an_export_merges_it(case, tmp_path):
    purpose = ["--for", "embed"] if case == "inner-model" else []
    exports.export(ADAPTERS / case, tmp_path, "--verify", *purpose)
    check(case, tmp_path, tolerance=2e-4)
    fails("score", tmp_path, "a", "--adapter", TRAINED, saying="an export takes no adapter")


@pytest.mark.parametrize("precision", ["bf16", "int8", "int4"])
@pytest.mark.parametrize("case", ["trained", "patterns"])
def test_a_lossy_precision_loses_no_more_than_without_it(case, precision):
    def loss(model):
        return np.abs(np.subtract(scores(model, "--precision", precision), scores(model))).mean()

    assert loss(ADAPTERS / case) < 4 * loss(LLAMA)


def test_tiny_pairs_keep_their_precision_in_half_floats(copy):
    def rebalance(tensors):
        for name in tensors:
            tensors[name] = tensors[name] * 2.0 ** (20 if "lora_A" in name else -20)

    edit_tensors(copy, rebalance)
    assert scores(copy, "--precision", "int8") == scores(TRAINED, "--precision", "int8")


def test_each_way_of_naming_it(copy, tmp_path):
    wanted = scores(TRAINED)
    assert scores(LLAMA) != wanted
    assert scores(LLAMA, "--adapter", TRAINED) == wanted
    assert scores(copy / WEIGHTS) == wanted
    for name in ("rng_state.pth", "optimizer.pt", "training_args.bin"):  # as a trainer leaves them
        (copy / name).write_bytes(b"")
    assert scores(copy) == wanted
    assert rows("tokenize", copy, "Tea") == rows("tokenize", LLAMA, "Tea")
    fails("score", copy, "a", "--adapter", TRAINED, status=2, saying="an adapter already")
    fails("score", LLAMA, "a", "--adapter", tmp_path, saying="no PEFT adapter")

    tiny.update_json(copy / CONFIG, {"base_model_name_or_path": "/content/base"})
    fails("score", copy, "a", saying=["/content/base", "--adapter"])
    assert scores(LLAMA, "--adapter", copy) == wanted
    shutil.copytree(LLAMA, copy, dirs_exist_ok=True)
    assert scores(copy) == wanted


@pytest.mark.parametrize(
    "saved", [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n")]
)
def test_a_config_as_editors_save_it(copy, saved):
    text = json.dumps(json.loads((copy / CONFIG).read_text()), indent=2)
    (copy / CONFIG).write_bytes(saved(text).encode())
    assert scores(copy) == scores(TRAINED)


def test_its_own_tokenizer_and_labels_are_used(copy, tmp_path):
    other = tiny.MODELS / "gpt2"
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(other / name, copy)
    (wanted,) = rows("tokenize", other, "the kettle")
    assert rows("score", LLAMA, "--adapter", copy, "the kettle")[0]["ids"] == wanted["input_ids"]

    folder = shutil.copytree(ADAPTERS / "new-score", tmp_path / "labelled")
    tiny.update_json(folder / "config.json", {"id2label": dict(enumerate("abc"))})
    assert rows("inspect", LLAMA, "--adapter", folder)[0]["labels"] == ["a", "b", "c"]


def test_an_adapter_or_its_base_comes_from_the_hub(copy, tmp_path, monkeypatch):
    with only_hub(files_of(LLAMA), tmp_path / "first", monkeypatch):
        tiny.update_json(copy / CONFIG, {"base_model_name_or_path": NAME})
        assert scores(copy) == scores(TRAINED)
    merged = files_of(LLAMA) | files_of(TRAINED)
    with only_hub(merged, tmp_path / "second", monkeypatch) as hub:
        assert scores(LLAMA, "--adapter", NAME) == scores(TRAINED)
        assert "model.safetensors" not in hub.downloads()
    tiny.update_json(copy / CONFIG, {"base_model_name_or_path": str(LLAMA)})
    with only_hub(
        files_of(copy) | {"rng_state.pth": b"no"}, tmp_path / "third", monkeypatch
    ) as hub:
        assert scores(NAME) == scores(TRAINED)
        assert sorted(hub.downloads()) == [CONFIG, WEIGHTS]


@pytest.mark.parametrize(
    ("changes", "saying"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"lora_bias": True}, "lora_bias"),
        ({"layer_replication": [[0, 2]]}, "layer_replication"),
        ({"trainable_token_indices": [1]}, "trainable_token_indices"),
        ({"alora_invocation_tokens": [1]}, "alora_invocation_tokens"),
        ({"target_parameters": ["experts.down_proj"]}, "target_parameters"),
        ({"a_later_variant": 0.5}, "a_later_variant"),
        ({"init_lora_weights": "pissa_niter_4"}, "pissa_niter_4"),
        ({"peft_type": "IA3"}, "IA3"),
        ({"peft_type": None}, "peft_type"),
        ({"task_type": "DANCING"}, "DANCING"),
        ({"r": 8}, ["a rank of 8", "have 4"]),
        ({"r": "4"}, "r must"),
        ({"lora_alpha": float("nan")}, "lora_alpha"),
        ({"rank_pattern": {"(": 4}}, ["rank_pattern", "regular expression"]),
        ({"alpha_pattern": {"q_proj": None}}, ["alpha_pattern", "q_proj"]),
        ({"rank_pattern": dict.fromkeys(map(str, range(4097)), 4)}, "4096"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_setting_is_refused_by_name(copy, changes, saying):
    tiny.update_json(copy / CONFIG, changes)
    assert CONFIG in fails("score", copy, "a", saying=saying)


def renamed(old, new):
    def edit(tensors):
        for name in [name for name in tensors if old in name]:
            tensors[name.replace(old, new)] = tensors.pop(name)

    return edit


def replaced(name, shape, value=0.0):
    return lambda tensors: tensors.update({f"{Q}.{name}": np.full(shape, value)})


LIES = {
    "no matrix B": lambda tensors: tensors.pop(f"{Q}.lora_B.weight"),
    "no LoRA matrices": dict.clear,
    "no module model.layers.7": renamed("layers.1", "layers.7"),
    "no linear layer": renamed("0.self_attn.q_proj", "0.input_layernorm"),
    "no embedding": lambda tensors: [
        renamed(f"{Q}.lora_{side}.weight", f"{Q}.lora_embedding_{side}")(tensors) for side in "AB"
    ],
    "another name too": renamed("model.model.layers.1", "model.layers.0"),
    "lora_magnitude_vector": replaced("lora_magnitude_vector", 60),
    "5 in B": replaced("lora_B.weight", (60, 5)),
    "19 inputs": replaced("lora_A.weight", (4, 19)),
    "61 outputs": replaced("lora_B.weight", (61, 4)),
    "without being gathered": replaced("lora_A.weight", 0),
    "no matrix, so": replaced("lora_A.weight", (4, 18, 1)),
    "NaN": replaced("lora_A.weight", (4, 18), np.nan),
    "q_proj.weight has shape [3, 18]": replaced("weight", (3, 18)),
}


@pytest.mark.parametrize("saying", LIES)
def test_a_lying_file_is_refused(copy, saying):
    edit_tensors(copy, LIES[saying])
    fails("score", copy, "a", saying=saying)


def test_a_cut_or_missing_file_is_named(copy):
    whole = (copy / WEIGHTS).read_bytes()
    for size in (0, 5, 100, len(whole) - 1):
        (copy / WEIGHTS).write_bytes(whole[:size])
        fails("score", copy, "a", saying=WEIGHTS)
    (copy / CONFIG).rename(copy / "aside")
    fails("score", copy, "a", saying=CONFIG)
    (copy / "aside").rename(copy / CONFIG)
    (copy / WEIGHTS).unlink()
    fails("score", copy, "a", saying=WEIGHTS)


@pytest.mark.parametrize("as_model", [False, True])
def test_a_job_resumes_only_with_the_same_adapter(copy, tmp_path, as_model):
    def job(adapter, *more, **options):
        model = [adapter] if as_model else [LLAMA, "--adapter", adapter]
        places = ["--input", tmp_path / "rows.jsonl", "--output", tmp_path / "out.jsonl"]
        return run("score", *model, *places, *more, **options)

    (tmp_path / "rows.jsonl").write_text(
        jsonl([{"input_ids": [5, 6]}] * 3 + [{"input_ids": [999]}])
    )
    job(copy, "--resume", status=1)
    moved = copy.rename(tmp_path / "moved")
    assert "999" in job(moved, "--resume", status=1).stderr
    edit_tensors(moved, replaced("lora_A.weight", (4, 18)))
    assert "the model" in job(moved, "--resume", status=None).stderr


def named(*cases):
    return [word for case in cases for word in ("--adapter", f"{case}={ADAPTERS / case}")]


def test_a_request_chooses_one_by_its_model():
    prompt = runs_of("trained")[1]["rows"][0]["input_ids"]
    body = {"prompt": prompt, "temperature": 0, "max_tokens": 12, "ignore_eos": True}
    body["return_token_ids"] = True
    with Server(tiny.MODELS / "bert", LLAMA, *named("trained", "saved", "classifier")) as server:
        listed = {each["id"]: each.get("parent") for each in server.json("/v1/models")["data"]}
        parents = {"trained": "llama", "saved": "llama", "classifier": "bert"}
        assert listed == {"bert": None, "llama": None} | parents
        for case in ("trained", "saved"):
            (choice,) = server.json("/v1/completions", body | {"model": case})["choices"]
            assert choice["token_ids"] == runs_of(case)[1]["expected"][0]["ids"]
        plain = server.json("/v1/completions", body)
        assert plain["model"] == "llama"
        assert plain["choices"][0]["token_ids"] != choice["token_ids"]
        assert "'saved'" in server.refuses("/v1/completions", body | {"model": "x"}, 404)["message"]


@pytest.mark.parametrize("case", ["conv1d", "tied-table", "tied-saved"])
def test_a_request_has_the_ties_that_peft_has(case):
    each = runs_of(case)[0]
    body = {"model": case, "prompt": each["rows"][-1]["input_ids"], "max_tokens": 0}
    line = {
        "custom_id": "a",
        "url": "/v1/completions",
        "body": body | {"echo": True, "logprobs": 0},
    }
    done = run("batch", tiny.MODELS / "gpt2", *named(case), "--input", "-", stdin=jsonl([line]))
    (choice,) = json.loads(done.stdout)["response"]["body"]["choices"]
    found = choice["logprobs"]["token_logprobs"][1:]
    np.testing.assert_allclose(found, each["expected"][-1]["logprobs"], 0, 1e-4)


def test_a_batch_file_mixes_them():
    body = {"prompt": "Tea", "temperature": 0, "max_tokens": 8}
    lines = [
        {
            "custom_id": name,
            "method": "POST",
            "url": "/v1/completions",
            "body": body | {"model": name},
        }
        for name in ("patterns", "llama", "trained")
    ]
    done = run("batch", LLAMA, *named("trained", "patterns"), "--input", "-", stdin=jsonl(lines))
    for line, model in zip(
        done.stdout.split("\n"), (ADAPTERS / "patterns", LLAMA, TRAINED), strict=False
    ):
        (wanted,) = rows("generate", model, "Tea", "--greedy", "--max-new-tokens", 8)
        assert json.loads(line)["response"]["body"]["choices"][0]["text"] == wanted["text"]


@pytest.mark.parametrize(
    ("options", "status", "saying"),
    [
        (named("trained", "trained"), 2, "two models are named 'trained'"),
        (["--adapter", "a="], 2, "NAME=PATH"),
        (["--adapter", TRAINED, "--adapter", TRAINED], 2, "NAME=PATH"),
        (["--adapter", TRAINED, *named("saved")], 2, "an adapter of its own"),
        (named("fused"), 1, "for another model"),
        (named("resized"), 1, ["another shape", "--adapter"]),
    ],
)
def test_a_server_refuses_at_once(options, status, saying):
    fails("serve", LLAMA, "--port", 0, *options, status=status, saying=saying, timeout=20)
