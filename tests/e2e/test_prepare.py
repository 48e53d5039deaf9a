"""`prepare`, with its arrays as NumPy loads them."""

import json
import random
import shutil
import string

import numpy as np
import pytest

import letters
import tiny
from harness import data, fails, rows, run
from letters import CLS, PAD, SEP, ids

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
PAIRS = [{"text": "a b", "text_pair": "c", "label": 1}, {"text": "d"}]


@pytest.fixture
def model(tmp_path):
    return letters.write(tmp_path / "model")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "resume" not in path.name)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def stacked(model, out, *args, **options):
    run("prepare", model, "--save-dir", out, "--layout", "stacked", "--overwrite", *args, **options)
    return {path.stem: np.load(path) for path in out.glob("*.npy")}


def assert_array(array, wanted, dtype="int64"):
    np.testing.assert_array_equal(array, np.array(wanted, dtype), strict=True)


def row_arrays(folder, count):
    assert len(list(folder.iterdir())) == count
    arrays = [np.load(folder / f"{i}.npy") for i in range(count)]
    assert all(len(array) == 1 for array in arrays)
    return np.concatenate(arrays)


@pytest.mark.cross
def test_both_layouts(model, out):
    wanted = {
        "input_ids": [[CLS, 4, 5, SEP, 6, SEP, PAD], [CLS, 7, SEP, PAD, PAD, PAD, PAD]],
        "attention_mask": [[1, 1, 1, 1, 1, 1, 0], [1, 1, 1, 0, 0, 0, 0]],
        "token_type_ids": [[0, 0, 0, 0, 1, 1, 0], [0] * 7],
    }
    result = run("prepare", model, "--save-dir", out, "--seq-length", 7, stdin=PAIRS)
    assert (result.stdout, result.stderr) == ("data num: 2\n", "")
    for name in INPUTS:
        assert_array(row_arrays(out / name, 2), wanted[name])
    assert_array(np.load(out / "label.npy"), [[1], [-1]])

    arrays = stacked(model, out, "--seq-length", 7, stdin=PAIRS)
    assert sorted(tree(out)) == sorted(f"{name}.npy" for name in [*INPUTS, "label"])
    for name in INPUTS:
        assert_array(arrays[name], wanted[name])


def test_no_rows_and_no_labels(model, out):
    arrays = stacked(model, out, stdin="")
    assert {name: array.shape for name, array in arrays.items()} == dict.fromkeys(INPUTS, (0, 128))
    assert "label" not in stacked(model, out, "a")


def test_padding_and_truncation_follow_the_tokenizers_sides(tmp_path, out):
    model = letters.write(tmp_path / "left", padding_side="left", truncation_side="left")
    arrays = stacked(model, out, "a", "a b c", "--seq-length", 4)
    assert_array(arrays["input_ids"], [[PAD, CLS, 4, SEP], [CLS, 5, 6, SEP]])
    assert_array(arrays["attention_mask"], [[0, 1, 1, 1], [1, 1, 1, 1]])


def test_what_becomes_of_a_long_row(model, out):
    words = ["prepare", model, "a b c", "d", "--seq-length", 4, "--save-dir", out, "--overwrite"]
    fails(*words, "--overflow", "error", saying=["text 1", "5 tokens", "--seq-length"])
    assert not out.exists()
    assert run(*words).stderr == "truncated 1 of 2 rows\n"
    assert_array(row_arrays(out / "input_ids", 2), [[CLS, 4, 5, SEP], [CLS, 7, SEP, PAD]])
    result = run(*words, "--overflow", "drop", "--json")
    assert result.stderr == "dropped 1 of 2 rows\n"
    totals = {"data_num": 1, "width": 4, "documents": 1, "truncated": 0, "dropped": 1}
    assert json.loads(result.stdout) == totals
    assert_array(row_arrays(out / "input_ids", 1), [[CLS, 7, SEP, PAD]])


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
def test_other_integer_types(model, out, dtype):
    arrays = stacked(model, out, "z", "--seq-length", 3, "--dtype", dtype)
    assert_array(arrays["input_ids"], [[CLS, *ids("z"), SEP]], dtype)


def test_an_id_never_wraps(out):
    qwen = data("tokenizers", "qwen2.5")
    arrays = stacked(qwen, out, "plum<|im_end|>", "--seq-length", 3)
    assert_array(arrays["input_ids"], [[500, 372, 151645]])
    fails("prepare", qwen, "a", "--dtype", "uint16", status=2, saying=["uint16", "int32"], cwd=out)


def test_labels(model, out):
    def labels(given, *args):
        return stacked(model, out, *args, stdin=[{"text": "a", "label": x} for x in given])["label"]

    assert_array(labels([0.5, None, 2]), [[0.5], [np.nan], [2]], "float32")
    assert_array(labels([1, 2], "--labels", "score"), [[1], [2]], "float32")
    assert_array(labels([1, 2], "--task", "sts-b"), [[1], [2]], "float32")
    assert_array(labels(["Good", "bad"], "--labels", "bad,good"), [[1], [0]])
    tiny.update_json(model / "config.json", {"id2label": {"1": "neutral", "0": "ENTAILMENT"}})
    assert_array(labels(["entailment", "neutral"]), [[0], [1]])
    tiny.update_json(model / "config.json", {"id2label": {"0": "LABEL_0", "1": "LABEL_1"}})
    assert_array(labels(["neutral"], "--task", "mnli"), [[2]])


@pytest.mark.parametrize(
    ("table", "saying"),
    [
        ("sentence\tlabel\na\t1\nb\tmaybe\n", ["line 3", 'unknown label "maybe"']),
        ("text\ttext_pair\tlabel\na\tb\t1\nc\n", ["line 3", "short"]),
        ("question\tanswer\na\tb\n", ["--text-column", "question"]),
    ],
    ids=["unknown label", "short row", "missing column"],
)
def test_a_bad_table_names_its_fault_and_leaves_nothing(model, out, tmp_path, table, saying):
    (tmp_path / "dev.tsv").write_text(table)
    fails("prepare", model, "--data-dir", tmp_path, "--save-dir", out, saying=["dev.tsv", *saying])
    assert not out.exists()


def test_a_skipped_row_is_listed_and_left_out(model, out):
    given = [{"text": "a", "label": 0}, {"text": "b", "label": "x"}, {"input_ids": [99]}]
    given.append({"input_ids": [9, 8], "label": 1})
    words = ["prepare", model, "--seq-length", 3, "--save-dir", out, "--on-error", "skip"]
    result = run(*words, stdin=given, status=3)
    assert "line 2: unknown label" in result.stderr and "line 3: the id 99" in result.stderr
    assert_array(row_arrays(out / "input_ids", 2), [[CLS, 4, SEP], [9, 8, PAD]])
    assert_array(np.load(out / "label.npy"), [[0], [1]])


def test_earlier_output_goes_only_on_request_and_other_files_never(model, out):
    run("prepare", model, "--save-dir", out, stdin=PAIRS)
    mine = {"notes.txt": b"mine", "input_ids/notes.txt": b"mine too", "test_en.txt": b"and this"}
    for name, content in mine.items():
        (out / name).write_bytes(content)
    before = tree(out)
    fails("prepare", model, "a", "--save-dir", out, saying="--overwrite")
    fails("prepare", model, "--save-dir", out, "--overwrite", stdin=[{}], saying="line 1")
    assert tree(out) == before
    run("prepare", model, "a", "--save-dir", out, "--overwrite")
    after = tree(out)
    assert set(after) == {*mine, *(f"{name}/0.npy" for name in INPUTS)}
    assert mine.items() <= after.items()


def test_a_conversation_goes_through_the_chat_template(tmp_path, out):
    template = "[CLS]{% for m in messages %}{{ m.content or raise_exception('empty') }}[SEP]"
    model = letters.write(tmp_path / "chat", chat_template=template + "{% endfor %}")
    given = [{"messages": [{"role": "user", "content": text}]} for text in ("a", "")]
    given.append({"text": "c"})
    options = ["--seq-length", 5, "--system", "b", "--on-error", "skip"]
    arrays = stacked(model, out, *options, stdin=given, status=3)
    assert_array(arrays["input_ids"], [[CLS, 5, SEP, 4, SEP], [CLS, 6, SEP, PAD, PAD]])
    fails("prepare", model, "--save-dir", tmp_path / "b", stdin=given, saying=["line 2", "empty"])


def test_a_list_config_fills_a_folder_for_each_tokenizer(model, out, tmp_path):
    one = {"autotokenizer_name": "AutoTokenizer", "hub_backend": "hf", "from_pretrained": "model"}
    config = tmp_path / "config.json"
    config.write_text(json.dumps([one | {"model_max_length": length} for length in (5, 4)]))
    options = ["--save-dir", out, "--layout", "stacked", "--overflow", "drop"]
    run("prepare", "--config", config, "a b c", "d", *options)
    assert_array(np.load(out / "0" / "input_ids.npy"), [[CLS, 7, SEP, PAD, PAD]])
    assert_array(np.load(out / "1" / "input_ids.npy"), [[CLS, 7, SEP, PAD]])
    fails("prepare", "--config", config, "--model", model, "a", status=2, saying="not both")


@pytest.mark.parametrize("seed", range(3))
def test_packing_keeps_every_document_whole_and_in_order(model, out, seed):
    draw = random.Random(seed)
    width = draw.randint(1, 20)
    texts = [
        " ".join(draw.choices(string.ascii_lowercase, k=draw.randint(0, 21))) for _ in range(5000)
    ]
    wanted = [[]]
    for document in filter(None, (ids(text)[:width] for text in texts)):
        if sum(map(len, wanted[-1])) + len(document) > width:
            wanted.append([])
        wanted[-1].append(document)

    def array(value):
        lines = [
            [value(number, at, id) for number, each in enumerate(row) for at, id in enumerate(each)]
            for row in wanted
        ]
        return [line + [0] * (width - len(line)) for line in lines]

    options = ["--pack", "--no-special-tokens", "--seq-length", width]
    arrays = stacked(model, out, *options, stdin="".join(text + "\n" for text in texts))
    assert_array(arrays.pop("input_ids"), array(lambda number, at, id: id))
    assert_array(arrays.pop("position_ids"), array(lambda number, at, id: at))
    assert_array(arrays.pop("attention_mask"), array(lambda number, at, id: number + 1))
    assert not arrays


@pytest.mark.parametrize("case", ["gpt2", "llama", "rope-dynamic", "phi3-longrope"])
def test_a_packed_document_scores_as_it_does_alone(case, out, tmp_path):
    draw = random.Random(1)
    given = [{"input_ids": draw.choices(range(60), k=size)} for size in (50, 3, 20, 1, 90, 33, 2)]
    folder = tiny.checkpoint(case, tmp_path)
    run("prepare", tiny.MODELS / "gpt2", "--pack", "--save-dir", out, stdin=given)
    assert np.load(out / "input_ids.npy").shape == (2, 128)
    alone = [rows("score", folder, stdin=[row])[0] for row in given]
    assert rows("score", folder, "--input", out) == alone


@pytest.mark.parametrize(
    ("folder", "task", "length"),
    [
        ("sst2", [], 128),
        ("cola", ["--task", "cola"], 16),
        ("mrpc", ["--task", "mrpc"], 48),
        ("rte", ["--task", "rte"], 64),
        ("stsb", ["--task", "sts-b"], 32),
    ],
)
@pytest.mark.sweep
def test_the_albert_forks_tree(folder, task, length, out):
    wanted = np.load(data("albert-fork", "expected", f"{folder}-seq{length}.npz"))
    count = len(wanted["label"])
    paths = ["--pth_dir", data("albert-fork/outputs/SST-2"), "--data_dir", data("glue", folder)]
    result = run("prepare", *paths, "--save_dir", out, "--max_seq_length", length, *task)
    assert result.stdout == f"data num: {count}\n"
    for name in INPUTS:
        assert_array(row_arrays(out / name, count), wanted[name].reshape(count, length))
    kind = "float32" if folder == "stsb" else "int64"
    assert_array(np.load(out / "label.npy"), wanted["label"].reshape(count, 1), kind)


def test_the_fork_finds_its_own_files_under_a_prefix(tmp_path, out):
    shutil.copy(data("albert-fork/outputs/SST-2/training_args.bin"), tmp_path)
    root = tmp_path / "root"
    (root / "dataset" / "SST-2").mkdir(parents=True)
    (root / "dataset" / "SST-2" / "dev.tsv").write_text("sentence\tlabel\nfine\t1\n")
    (root / "prev_trained_model").symlink_to(data("albert-fork", "prev_trained_model"))
    assert_array(stacked(tmp_path, out, "--prefix_dir", root)["label"], [[1]])


def test_gnmts_tree(tmp_path):
    def lines(*parts):
        return data(*parts).read_text().split("\n")[:-1]

    sources = [list(map(int, line.split())) for line in lines("gnmt/expected/newstest2014.ids")]
    kept = [number for number, source in enumerate(sources) if len(source) <= 30]
    paths = ["--model", data("gnmt", "gnmt.pth"), "--data_path", data("newstest2014")]
    result = run("prepare", *paths, cwd=tmp_path)
    assert result.stdout == f"data num: {len(kept)}\n"
    assert result.stderr == f"dropped {3003 - len(kept)} of 3003 rows\n"
    wanted = {}
    for language in ("en", "de"):
        text = lines("newstest2014", f"newstest2014.{language}")
        wanted[f"test_{language}.txt"] = "".join(text[number] + "\n" for number in kept).encode()
    for i, source in enumerate(sources[number] for number in kept):
        wanted[f"input_encoder/in_{i}.bin"] = np.int32((source + [0] * 30)[:30]).tobytes()
        wanted[f"input_enc_len/in_{i}.bin"] = np.int32(len(source)).tobytes()
        wanted[f"input_decoder/in_{i}.bin"] = np.int32(2).tobytes()
    assert tree(tmp_path / "pre_data") == wanted


@pytest.mark.parametrize("source", ["A dog.\n", "A dog.\nA cat.\nA man.\n"])
def test_gnmts_files_must_be_equally_long(source, tmp_path, out):
    (tmp_path / "test.de").write_text("Ein Hund.\nEine Katze.\n")
    (tmp_path / "test.en").write_text(source)
    words = ["prepare", data("gnmt/gnmt.pth"), "--reference", tmp_path / "test.de"]
    for name in (tmp_path / "test.en", "-"):
        fails(*words, "--input", name, "--save-dir", out, stdin=source, saying="must be equal")
        assert not (out / "input_encoder").exists()
