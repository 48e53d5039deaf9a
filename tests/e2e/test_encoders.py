"""Classifying and embedding, beyond the fixtures that test_architectures.py checks."""

import json
import random
import shutil

import numpy as np
import pytest

import tiny
from harness import EMULATED, NATIVE, data, fails, kernel_sets, rows, run

ROW = [{"input_ids": [5, 6, 7]}]
CONTEXT = 70
JOBS = [
    *((case, ["classify"]) for case in ["albert", "albert-fork", "bert", "distilbert", "roberta"]),
    ("xlm-roberta", ["embed", "--pooling", "cls"]),
    ("sentences-prompted", ["embed"]),
    ("t5", ["embed", "--pooling", "none"]),
]
each_job = pytest.mark.parametrize(("case", "job"), JOBS, ids=[case for case, _ in JOBS])


def ragged_rows(count):
    draw = random.Random(0)
    return [
        {"input_ids": draw.choices(range(60), k=draw.randint(1, CONTEXT))} for _ in range(count)
    ]


def output(case, job, *options, count=40, **how):
    command, *own = job
    folder = tiny.MODELS / case
    return run(command, folder, "--json", *own, *options, stdin=ragged_rows(count), **how).stdout


@each_job
@pytest.mark.parametrize("precision", ["exact", "bf16", "int8", "int4"])
@pytest.mark.sweep
def test_batch_threads_and_chunks_change_nothing(case, job, precision):
    job = [*job, "--precision", precision]
    wanted = output(case, job, "--batch-size", 1, "--threads", 1)
    assert output(case, job, "--batch-size", 40, "--threads", 2, "--chunk-size", 4000) == wanted
    assert output(case, job, "--batch-size", 5, "--threads", 3, "--chunk-size", 90) == wanted


@pytest.mark.cross
@each_job
@pytest.mark.sweep
def test_kernel_sets_and_cpu_families_change_nothing(case, job):
    count = 3 if EMULATED else 12
    wanted = output(case, job, count=count, command=NATIVE)
    for kernels in kernel_sets():
        assert output(case, job, count=count, env={"LOQUO_KERNELS": kernels}) == wanted, kernels


@pytest.mark.parametrize(("task", "length"), [("sst2", 128), ("mrpc", 48)])
@pytest.mark.sweep
def test_the_forks_own_logits(task, length):
    wanted = np.load(data("albert-fork", "expected", f"{task}-seq{length}.npz"))["logits"]
    options = ["--data-dir", data("glue", task), "--task", task, "--max_seq_length", length]
    results = rows("classify", data("albert-fork", "outputs", "SST-2"), *options)
    np.testing.assert_allclose([row["logits"] for row in results], wanted, 0, 1e-4)


def test_a_moved_fork_checkpoint_takes_a_prefix_folder(tmp_path):
    original = data("albert-fork", "outputs", "SST-2")
    moved = shutil.copytree(original, tmp_path / "moved")
    fails("classify", moved, "Fine.", saying="--prefix-dir")
    found = rows("classify", moved, "Fine.", "--prefix-dir", data("albert-fork"))
    assert found == rows("classify", original, "Fine.")


@pytest.mark.parametrize(
    ("case", "change"),
    [
        ("bert", {"hidden_act": "gelu_new"}),
        ("albert", {"hidden_act": "gelu"}),
        ("distilbert", {"activation": "gelu_new"}),
        ("roberta", {"pad_token_id": 0}),
    ],
)
def test_a_small_mistake_would_be_noticed(case, change, tmp_path):
    fixture = tiny.expected(case)["runs"][1]
    results = rows("embed", tiny.checkpoint(case, tmp_path, **change), stdin=fixture["rows"])
    with pytest.raises(AssertionError, match="embedding of row"):
        tiny.assert_matches(results, fixture["expected"])


def inspected(*arguments):
    return rows("inspect", *arguments)[0]


@pytest.mark.parametrize("options", [[], ["--config-only"]])
def test_shared_layers_are_held_once(options, tmp_path):
    deep = inspected(tiny.checkpoint("albert", tmp_path, num_hidden_layers=50), *options)
    shallow = inspected(tiny.MODELS / "albert", *options)
    assert (deep["memory"], deep["parameters"]) == (shallow["memory"], shallow["parameters"])


@pytest.mark.parametrize(
    ("class_name", "tasks"),
    [
        (None, ["classify", "embed"]),
        ("BertForMaskedLM", ["classify", "embed"]),
        ("BertForTokenClassification", ["embed", "tag"]),
        ("BertForMultipleChoice", ["embed"]),
    ],
)
def test_only_a_head_for_whole_texts_classifies(class_name, tasks, tmp_path):
    folder = tiny.checkpoint("bert", tmp_path, architectures=class_name and [class_name])
    assert inspected(folder)["tasks"] == tasks


def test_a_model_without_a_head():
    fails(
        "classify", tiny.MODELS / "bert-pretrained", stdin=ROW, saying=["can't classify", "embed"]
    )


@pytest.mark.parametrize(
    ("case", "key", "value"),
    [
        ("bert", "position_embedding_type", "relative_key"),
        ("bert", "is_decoder", True),
        ("bert", "add_cross_attention", True),
        ("bert", "pruned_heads", {"0": [1]}),
        ("bert", "hidden_act", "mish"),
        ("bert", "num_attention_heads", 4),
        ("bert", "problem_type", "ranking"),
        ("bert", "id2label", {}),
        ("bert", "id2label", ["a", "b", "c"]),
        ("bert", "id2label", {"0": "a", "1": "b", "3": "c"}),
        ("bert", "id2label", {"0": "a", "1": "b", "01": "c"}),
        ("bert", "id2label", {"0": "a", "1": "b", "2": None}),
        ("roberta", "pad_token_id", CONTEXT + 1),
        ("roberta", "pad_token_id", -1),
        ("albert", "inner_group_num", 1 << 24),
        ("distilbert", "n_heads", 0),
    ],
)
def test_a_setting_is_refused_by_name(case, key, value, tmp_path):
    folder = tiny.checkpoint(case, tmp_path, **{key: value})
    fails("classify", folder, stdin=ROW, saying=["config.json", key])


def test_labels_that_do_not_fit_the_head(tmp_path):
    folder = tiny.checkpoint("bert", tmp_path, id2label={"0": "a", "1": "b"})
    fails("classify", folder, stdin=ROW, saying="classifier.weight")


def test_labels_that_are_numbers(tmp_path):
    folder = tiny.checkpoint("bert", tmp_path, id2label={"0": 10, "1": 20, "2": 30})
    assert inspected(folder)["labels"] == ["10", "20", "30"]


@pytest.mark.parametrize(
    ("row", "saying"),
    [
        ({"input_ids": []}, "no tokens"),
        ({"input_ids": [103]}, "vocabulary"),
        ({"input_ids": [5], "token_type_ids": [2]}, "type_vocab_size"),
    ],
)
@pytest.mark.parametrize("command", ["classify", "embed"])
def test_a_bad_row(command, row, saying):
    fails(command, tiny.MODELS / "bert", stdin=[row], saying=saying)


@pytest.mark.parametrize("command", ["classify", "embed"])
def test_weights_that_are_not_finite(command, tmp_path):
    path = tiny.checkpoint("bert", tmp_path) / "model.safetensors"
    tensors = tiny.read_tensors(path)
    tensors["bert.encoder.layer.0.output.dense.bias"][3] = np.nan
    tiny.write_tensors(path, tensors)
    fails(command, path.parent, stdin=ROW, saying="not finite")


@pytest.mark.parametrize("case", ["bert", "roberta"])
def test_a_long_row_is_cut_to_the_context(case):
    folder, ids = tiny.MODELS / case, list(range(4, 100))
    cut = run("classify", folder, stdin=[{"input_ids": ids}])
    assert "truncated" in cut.stderr
    assert cut.stdout == run("classify", folder, stdin=[{"input_ids": ids[:CONTEXT]}]).stdout
    fails(
        "classify", folder, "--overflow", "error", stdin=[{"input_ids": ids}], saying=[96, CONTEXT]
    )
    fails("classify", folder, "--seq-length", CONTEXT + 1, stdin=ROW, saying=[CONTEXT], status=2)


def token_count(folder, *options):
    return len(rows("embed", folder, "a " * 100, "--pooling", "none", *options)[0]["embedding"])


def test_which_length_limit_holds(tmp_path):
    folder = tiny.checkpoint("sentences", tmp_path)
    tiny.update_json(folder / "tokenizer_config.json", {"model_max_length": 50})
    assert token_count(folder) == 24
    assert token_count(folder, "--seq-length", 60) == 60
    tiny.update_json(folder / "sentence_bert_config.json", {"max_seq_length": 5000})
    assert token_count(folder) == CONTEXT
    (folder / "sentence_bert_config.json").unlink()
    assert token_count(folder) == 50


@pytest.mark.parametrize(
    ("case", "pooling", "shape"),
    [
        ("sentences-lowered", [], (2, 42)),
        ("sentences-lowered", ["--pooling", "mean"], (2, 21)),
        ("sentences-prompted", [], (2, 65)),
        ("sentences-t5", ["--pooling", "cls"], (2, 8)),
        ("sentences-t5", ["--pooling", "none", "--seq-length", 4], (2, 4, 19)),
    ],
)
def test_an_arrays_width_follows_the_pooling(case, pooling, shape, tmp_path):
    given = [tiny.MODELS / case, "the tea in the tin", "the dogs in the snow", *pooling]
    run("embed", *given, "--output", tmp_path / "vectors.npy")
    vectors = np.load(tmp_path / "vectors.npy")
    assert vectors.shape == shape
    assert (vectors == np.float32([row["embedding"] for row in rows("embed", *given)])).all()


def test_another_pooling_keeps_the_later_modules():
    folder = tiny.MODELS / "sentences"
    first = np.array(rows("embed", folder, "tea", "--pooling", "none")[0]["embedding"][0])
    (result,) = rows("embed", folder, "tea", "--pooling", "cls")
    np.testing.assert_allclose(result["embedding"], first / np.linalg.norm(first), 0, 1e-6)
    joined = tiny.MODELS / "sentences-prompted"
    fails("embed", joined, "tea", "--pooling", "mean", saying="Dense", status=2)


@pytest.mark.parametrize(
    ("name", "key", "value", "saying"),
    [
        ("1_Pooling/config.json", "pooling_mode", "median", "median"),
        ("1_Pooling/config.json", "pooling_mode", [], "pooling_mode"),
        ("1_Pooling/config.json", "pooling_mode", ["mean"] * 7, "pooling_mode"),
        ("1_Pooling/config.json", "include_prompt", "no", "include_prompt"),
        ("2_Dense/config.json", "activation_function", "mine.Tanh", "mine.Tanh"),
        ("2_Dense/config.json", "use_residual", True, "residual.weight"),
        ("2_Dense/config.json", "module_input_name", "token_embeddings", "module_input_name"),
        ("2_Dense/config.json", "out_features", 71, "linear.weight"),
        ("2_Dense/config.json", "bias", False, "linear.bias"),
        ("4_Normalize/config.json", "module_input_name", "token_embeddings", "module_input_name"),
        ("sentence_bert_config.json", "max_seq_length", 0, "max_seq_length"),
        ("sentence_bert_config.json", "transformer_task", "fill-mask", "fill-mask"),
        ("sentence_bert_config.json", "tokenizer_args", {"use_fast": False}, "tokenizer_args"),
        ("config_sentence_transformers.json", "default_prompt_name", "title", "title"),
    ],
)
def test_a_modules_setting_is_refused_by_name(name, key, value, saying, tmp_path):
    folder = tiny.checkpoint("sentences-prompted", tmp_path)
    tiny.update_json(folder / name, {key: value})
    fails("embed", folder, "tea", saying=[name, saying])


@pytest.mark.parametrize(
    ("index", "change", "saying"),
    [
        (0, {"type": "custom.Transformer"}, "custom.Transformer"),
        (0, {"path": "0_Transformer"}, "0_Transformer"),
        (1, {"type": "sentence_transformers.models.CNN"}, "CNN"),
        (1, {"type": "sentence_transformers.models.Normalize"}, "Normalize"),
        (2, {"type": None}, "no type"),
        (1, {"path": "../sentences/1_Pooling"}, "inside the folder"),
        (1, {"path": "1_Absent"}, "1_Absent/config.json"),
    ],
)
def test_a_module_is_refused_by_name(index, change, saying, tmp_path):
    path = tiny.checkpoint("sentences", tmp_path) / "modules.json"
    modules = json.loads(path.read_text())
    modules[index] |= change
    path.write_text(json.dumps(modules))
    fails("embed", path.parent, "tea", saying=saying)
