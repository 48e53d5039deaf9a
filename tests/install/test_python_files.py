"""The Python package's prepare and export write the command's files."""

import itertools

import pytest
from installed import BERT, GNMT, LLAMA, T5, interrupted

import loquo
import tiny
from harness import jsonl, rows, run

TEXTS = ["The kettle is", "Two dogs play in the snow. " * 9, "Tea"]


def files_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.fixture
def assert_same_files(tmp_path):
    def check():
        assert files_in(tmp_path / "python") == files_in(tmp_path / "command") != {}

    return check


@pytest.mark.parametrize("layout", ["rows", "stacked"])
def test_prepare_with_labels_and_a_bad_row(layout, tmp_path, assert_same_files):
    source = tmp_path / "rows.jsonl"
    source.write_text(jsonl([{"text": "tea", "label": "b"}, {"text": 3}, {"text": "", "label": 0}]))
    options = ["--input", source, "--seq-length", 8, "--layout", layout, "--labels", "a,b"]
    run("prepare", BERT, *options, "--on-error=skip", "--save-dir", tmp_path / "command", status=3)
    arguments = {"seq_length": 8, "layout": layout, "labels": ["a", "b"]}

    with pytest.raises(loquo.InputError, match=r"rows\.jsonl: line 2"):
        loquo.prepare(BERT, source, tmp_path / "python", **arguments)
    assert files_in(tmp_path / "python") == {}
    totals = loquo.prepare(BERT, source, tmp_path / "python", on_error="skip", **arguments)
    assert (totals["rows"], len(totals["errors"])) == (2, 1)
    assert_same_files()


def test_prepare_for_gnmt(tmp_path, assert_same_files):
    (tmp_path / "de").write_text("Eins\nZwei\nDrei\n")
    options = ["--reference", tmp_path / "de", "--save-dir", tmp_path / "command"]
    run("prepare", GNMT, *TEXTS, *options)
    for texts, saying in [(TEXTS[:2], "fewer"), (TEXTS * 2, "more")]:
        with pytest.raises(loquo.InputError, match=saying):
            loquo.prepare(GNMT, texts, tmp_path / "python", reference=tmp_path / "de")
    totals = loquo.prepare(GNMT, TEXTS, tmp_path / "python", reference=tmp_path / "de")
    assert (totals["rows"], totals["dropped"]) == (2, 1)
    assert_same_files()


def test_prepare_pads_on_the_tokenizers_side(tmp_path, assert_same_files):
    folder = tiny.checkpoint("bert", tmp_path)
    tiny.update_json(folder / "tokenizer_config.json", {"padding_side": "left"})
    run("prepare", folder, *TEXTS, "--save-dir", tmp_path / "command")
    tokenizer = loquo.AutoTokenizer.from_pretrained(BERT)
    tokenizer.padding_side = "left"
    loquo.prepare(tokenizer, TEXTS, tmp_path / "python")
    assert_same_files()


def test_ctrl_c_leaves_no_arrays(tmp_path):
    source = tmp_path / "rows.txt"
    source.write_text("tea\n" * 10**7)
    with interrupted(0.1):
        loquo.prepare(BERT, source, tmp_path / "out", layout="stacked", seq_length=4)
    assert files_in(tmp_path / "out") == {}


@pytest.mark.parametrize(
    ("model", "arguments"),
    [(LLAMA, {}), (T5, {"math": "fp16"}), (BERT, {"seq_length": 16, "batch_size": 2}), (GNMT, {})],
    ids=["llama", "t5", "bert", "gnmt"],
)
def test_export(model, arguments, tmp_path, assert_same_files):
    options = itertools.chain(*((f"--{name}", value) for name, value in arguments.items()))
    run("export", model, "--onnx-dir", tmp_path / "command", *options)
    files = loquo.export(model, tmp_path / "python", **arguments)
    assert files[0].suffix == ".onnx"
    assert all(path.is_file() for path in files)
    assert_same_files()


def test_a_pipeline_runs_an_export(tmp_path):
    loquo.export(LLAMA, tmp_path, verify=True)
    (wanted,) = rows("generate", tmp_path, TEXTS[0], "--max-new-tokens", 8, "--echo")
    generator = loquo.pipeline("text-generation", model=tmp_path, device="cpu")
    assert generator(TEXTS[0], max_new_tokens=8) == [{"generated_text": wanted["text"]}]


def test_ctrl_c_leaves_no_graphs(tmp_path):
    folder = tiny.with_many_words(tmp_path)
    with interrupted(0.02):
        loquo.export(folder, tmp_path / "out")
    assert files_in(tmp_path / "out") == {}


def test_heads_that_are_passed_over_give_a_warning(tmp_path):
    folder = tiny.checkpoint("llama", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    tiny.write_tensors(folder / "model.safetensors", tensors, {"v_head.weight": (1, 18)})
    with pytest.warns(UserWarning, match="v_head"):
        loquo.Model(folder)
    with pytest.warns(UserWarning, match="v_head"):
        loquo.export(folder, tmp_path / "out")


def test_a_saved_folder_and_a_draft_model_change_no_token(tmp_path):
    def ids(name, **options):
        model = loquo.Model(name, precision="int8", **options)
        return model.run("generate", [[5, 6, 7]], max_new_tokens=12)[0].ids.tolist()

    saved = loquo.quantize(LLAMA, tmp_path / "saved", precision="int8")
    job = ["generate", LLAMA, "--precision", "int8", "--max-new-tokens", 12]
    (wanted,) = rows(*job, stdin=[{"input_ids": [5, 6, 7]}])
    assert ids(saved) == ids(LLAMA, draft_model=saved) == wanted["ids"]
