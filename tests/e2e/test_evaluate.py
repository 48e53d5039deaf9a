"""`evaluate`, on result files as accelerators write them."""

import json

import numpy as np
import pytest

import letters
from harness import data, fails, rows, run

LOGITS = np.float32([[0, 1], [2, -1], [1, 1], [-3, 3], [5, 0], [0, 9]])
LABELS = [1, 0, 1, 0, -1, 1]  # right, right, a tie, wrong, no label, right


def write_results(folder, values, labels=None, name="{}_0.npy"):
    """Returns the options that name them."""
    (folder / "results").mkdir()
    for i, row in enumerate(values):
        path = folder / "results" / name.format(i)
        np.save(path, row[None]) if path.suffix == ".npy" else row.tofile(path)
    if labels is None:
        return ["--result-dir", folder / "results"]
    np.save(folder / "label.npy", np.array(labels)[:, None])
    return ["--result_dir", folder / "results", "--label_path", folder / "label.npy"]


@pytest.mark.cross
@pytest.mark.parametrize(
    ("name", "dtype", "options"),
    [
        ("{}_0.npy", "float32", []),
        ("{}_0.npy", "float16", []),
        ("{}.npy", "float64", []),
        ("batch_{:04}_output_0.bin", "float32", []),
        ("in_{}_0.bin", "float16", ["--dtype", "float16"]),
    ],
)
def test_accuracy(name, dtype, options, tmp_path):
    words = write_results(tmp_path, LOGITS.astype(dtype), LABELS, name)
    assert run("evaluate", *words, *options).stdout == "acc = 0.600\n"


def test_a_tasks_own_measures(tmp_path):
    draw = np.random.default_rng(0)
    logits, labels = draw.normal(size=(50, 2)).astype("float32"), draw.integers(2, size=50)
    guesses = logits.argmax(1)
    words = write_results(tmp_path, logits, labels)
    usual = {"count": 50, "accuracy": (guesses == labels).mean()}
    f1 = 2 * (guesses & labels).sum() / (guesses.sum() + labels.sum())
    matthews = np.corrcoef(guesses, labels)[0, 1]
    assert rows("evaluate", *words, "--task", "mrpc") == [pytest.approx(usual | {"f1": f1})]
    assert rows("evaluate", *words, "--task", "cola") == [
        pytest.approx(usual | {"matthews": matthews})
    ]


def test_one_logit_is_regression(tmp_path):
    scores, labels = np.random.default_rng(0).normal(size=(2, 50)).astype("float32")
    words = write_results(tmp_path, scores[:, None], labels)
    pearson = np.corrcoef(scores, labels)[0, 1]
    spearman = np.corrcoef(scores.argsort().argsort(), labels.argsort().argsort())[0, 1]
    assert run("evaluate", *words).stdout == f"{pearson = :.3f}\n{spearman = :.3f}\n"


@pytest.mark.parametrize("row", [0, 2, 5])
def test_a_missing_file_is_no_smaller_test_set(row, tmp_path):
    words = write_results(tmp_path, LOGITS, LABELS)
    (tmp_path / "results" / f"{row}_0.npy").unlink()
    fails("evaluate", *words, saying=f"{row}_0.npy is missing")


@pytest.mark.parametrize(
    ("name", "values", "saying"),
    [
        ("6_0.npy", [0, 1], "7 result files for 6 labels"),
        ("old_1_0.npy", [0, 1], "different runs"),
        ("1_0.npy", [0, np.nan], "1_0.npy"),
        ("1_0.npy", [0, 1, 2], "1_0.npy"),
        ("1_0.npy", [], "1_0.npy"),
    ],
)
def test_a_stray_or_spoilt_file(name, values, saying, tmp_path):
    words = write_results(tmp_path, LOGITS, LABELS)
    np.save(tmp_path / "results" / name, np.float32(values))
    fails("evaluate", *words, saying=saying)


def test_other_outputs_and_files_are_passed_over(tmp_path):
    words = write_results(tmp_path, LOGITS, LABELS)
    for name in ("0_1.npy", "summary.json", "._0_0.npy"):
        (tmp_path / "results" / name).write_text("?")
    assert run("evaluate", *words).stdout == "acc = 0.600\n"


def test_raw_files_of_doubtful_type(tmp_path):
    words = write_results(tmp_path, LOGITS.astype("float16"), LABELS, "{}_0.bin")
    fails("evaluate", *words, saying="--dtype float16")


def test_wrong_usage(tmp_path):
    fails("evaluate", status=2, saying="--result-dir")
    fails("evaluate", "--result-dir", tmp_path, status=2, saying=["--label-path", "MODEL"])
    model = letters.write(tmp_path / "model")
    fails("evaluate", model, "--result-dir", tmp_path, status=2, saying="--reference")


def test_translations_end_at_the_end_token(tmp_path):
    model = letters.write(tmp_path / "model", eos_token="[SEP]")
    given = [letters.CLS, *letters.ids("a b c d"), letters.SEP, *letters.ids("e")]
    words = ["evaluate", model, *write_results(tmp_path, np.int32([given]), name="{}_0.bin")]
    words += ["--reference", "reference.txt"]
    (tmp_path / "reference.txt").write_text("A b c d\n")
    assert run(*words, "--lowercase", cwd=tmp_path).stdout == "BLEU score: 100.00\n"
    (tmp_path / "reference.txt").write_text("a\nb\n")
    fails(*words, cwd=tmp_path, saying="1_0.bin is missing")
    written = {path.name: path.read_text() for path in (tmp_path / "res_data").iterdir()}
    assert written == {"pred_sentences.txt": "a b c d\n"}


def test_gnmt_from_prepare_to_bleu(tmp_path):
    gnmt, source = data("gnmt", "gnmt.pth"), data("multi30k", "test_2016_flickr.en")
    paths = ["--input", source, "--reference", source.with_suffix(".de")]
    run("prepare", gnmt, *paths, "--pre_data_save_path", "pre_data", cwd=tmp_path)
    outputs = np.loadtxt(data("gnmt", "expected", "multi30k-test.graph30.ids"), "int32")
    write_results(tmp_path, outputs, name="in_{}_0.bin")
    words = ["--model", gnmt, "--bin_file_path", "results", "--res_file_path", "texts"]
    bleu = json.loads(data("gnmt", "expected", "bleu.json").read_text())["multi30k-test.graph30"]
    assert run("evaluate", *words, cwd=tmp_path).stdout == f"BLEU score: {bleu}\n"
    assert (tmp_path / "texts" / "pred_sentences.txt").read_text().count("\n") == 969
