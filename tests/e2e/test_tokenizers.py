"""The tokenize and detokenize commands."""

import functools
import gzip
import json
import shutil

import pytest

import awkward
import harness
from tokenizing import check_pipeline, decode, encode, factory, same

VECTORS = {
    "bert-bge": "bert-base-uncased", "falcon": "falcon", "gpt-2": "gpt2", "llama-spm": "llama2",
    "llama-bpe": "llava-llama3", "mpt": "mpt", "phi-3": "phi-3", "qwen2": "qwen2.5",
    "refact": "starcoder", "starcoder": "starcoder2",
}  # fmt: skip
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "ripe", "plum", "##s", "."]


@functools.cache
def pipelines():
    return json.loads(gzip.decompress((harness.FIXTURES / "pipelines.json.gz").read_bytes()))


@pytest.fixture
def bert(tmp_path):
    folder = tmp_path / "bert"
    folder.mkdir()
    (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    configure(folder)
    return folder


def configure(folder, **settings):
    config = {"tokenizer_class": "BertTokenizer"} | settings
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    "index", [pytest.param(i, marks=[pytest.mark.cross] * (i % 6 == 0)) for i in range(60)]
)
def test_components_agree_with_the_tokenizers_library(index, tmp_path):
    check_pipeline(tmp_path, pipelines()[index])


@pytest.mark.parametrize(("vectors", "name"), VECTORS.items())
def test_public_vectors(vectors, name):
    def read(ending):
        return harness.data("tokenizer-vectors", f"ggml-vocab-{vectors}.gguf.{ending}").read_bytes()

    texts = read("inp").decode().split("\n__ggml_vocab_test__\n")[:-1]
    ids = [[int(word) for word in line.split()] for line in read("out").splitlines()]
    assert len(texts) == 46
    same(texts, encode(harness.data("tokenizers", name), texts, "--no-special-tokens"), ids)


@pytest.mark.parametrize("name", ["gpt2", "llama2", "bert-base-uncased", "t5"])
def test_a_long_text_gives_the_same_on_any_threads_and_kernels(name):
    path = harness.data("tokenizers", name)
    texts = ["ripe plum 你。好".join(awkward.strings(3000))]
    # With offsets, no word comes from a cache.
    wanted = encode(path, texts, "--offsets", "--threads", 1)
    same(texts, encode(path, texts, "--threads", 3), wanted)
    same(texts, encode(path, texts, env={"LOQUO_KERNELS": "portable"}), wanted)


def test_more_words_than_the_caches_hold(bert):
    words = ["plum" + "s" * (n % 7) + " " + f"x{n}" * (1 + n % 5) for n in range(120_000)]
    wanted = [i for n in range(120_000) for i in [6, *[7] * (n % 7), 1]]
    assert encode(bert, [" ".join(words)], "--no-special-tokens", "--threads", 1) == [wanted]


def test_pairs_masks_offsets_and_tokens(bert):
    options = ["--padding", "max_length", "--max-length", 7, "--offsets", "--tokens"]
    assert encode(bert, [("Rípe", "plums")], *options, key=None) == [
        {
            "input_ids": [2, 5, 3, 6, 7, 3, 0],
            "token_type_ids": [0, 0, 0, 1, 1, 1, 0],
            "attention_mask": [1, 1, 1, 1, 1, 1, 0],
            "offsets": [[0, 0], [0, 4], [0, 0], [0, 4], [4, 5], [0, 0], [0, 0]],
            "tokens": ["[CLS]", "ripe", "[SEP]", "plum", "##s", "[SEP]", "[PAD]"],
        }
    ]


def test_sides(bert):
    options = ["--max-length", 4, "--padding", "longest"]
    options += ["--truncation-side", "left", "--padding-side", "left"]
    assert encode(bert, ["ripe plums", "."], *options) == [[2, 6, 7, 3], [0, 2, 8, 3]]


def test_longest_is_of_the_whole_input(bert):
    lines = harness.run(
        "tokenize", bert, "--padding", "longest", stdin="\n" * 20000 + "plum"
    ).stdout
    assert lines == "2 3 0\n" * 20000 + "2 6 3\n"


def test_overflow(bert):
    command = ["tokenize", bert, "ripe plums", "plum", "--seq-length", 3]
    done = harness.run(*command)
    assert (done.stdout, done.stderr) == ("2 5 3\n2 6 3\n", "truncated 1 of 2 rows\n")
    assert harness.run(*command, "--overflow", "drop").stdout == "2 6 3\n"
    harness.fails(*command, "--overflow", "error", saying=["text 1", "5 tokens", "limit of 3"])


def test_count(bert):
    assert harness.run("tokenize", bert, "--count", stdin="ripe plums\n\n").stdout == "7\n"
    assert harness.rows("tokenize", bert, "plum", "--count") == [{"tokens": 3}]


def test_plain_text(bert):
    assert encode(bert, ["[MASK]"]) == [[2, 4, 3]]
    assert encode(bert, ["[MASK]"], "--plain-text") == [[2, 1, 1, 1, 3]]


def test_messages_go_through_the_chat_template(bert):
    configure(bert, chat_template="{{ cls_token }}{{ messages[0].content }}.")
    rows = [{"messages": [{"role": "user", "content": "ripe plum"}]}, {"text": "plum"}]
    results = harness.rows("tokenize", bert, "--padding", "longest", stdin=rows)
    assert [row["input_ids"] for row in results] == [[2, 5, 6, 8], [2, 6, 3, 0]]


def test_detokenize_reads_what_tokenize_writes(bert):
    for options, reading in ([], []), (["--json"], ["--input-format", "jsonl"]):
        ids = harness.run("tokenize", bert, "Ripe plums.", *options).stdout
        text = harness.run("detokenize", bert, *reading, stdin=ids).stdout
        assert text == "[CLS] ripe plums. [SEP]\n"
    assert harness.run("detokenize", bert, "[2, 6]", "--skip-special-tokens").stdout == "plum\n"
    assert decode(bert, [[]]) == [""]


def test_bad_rows(bert):
    harness.fails("tokenize", bert, stdin=b"plum\nri\xffpe\n", saying=["line 2", "UTF-8", "2"])
    harness.fails("detokenize", bert, "6 plum", saying='"plum" is not a token id')
    harness.fails("detokenize", bert, "6", "9", saying=["text 2", "id 9"])
    done = harness.run("detokenize", bert, "6 9", "5", "--on-error", "skip", status=3)
    assert done.stdout == "\nripe\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(bert, encoding):
    (bert / "vocab.txt").write_text("\n".join(WORDS), encoding, newline="\r\n")
    assert encode(bert, ["ripe plums."]) == [[2, 5, 6, 7, 8, 3]]


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ({"tokenizer_class": "MarianTokenizer"}, "MarianTokenizer"),
        ({"tokenizer_class": "T5Tokenizer"}, "spiece.model"),
        ({"tokenizer_class": None}, "tokenizer_class"),
        ({"do_lower_case": "yes"}, "do_lower_case"),
        ({"padding_side": "top"}, "padding_side"),
        ({"cls_token": None}, "cls_token"),
        ({"mask_token": 4}, "mask_token"),
        ({"sp_model_kwargs": {"enable_sampling": True}}, "sp_model_kwargs"),
        ({"added_tokens_decoder": {"x": {"content": "a"}}}, "added_tokens_decoder"),
    ],
)
def test_bad_settings_are_named(bert, settings, saying):
    configure(bert, **settings)
    harness.fails("tokenize", bert, "plum", saying=saying)


def test_overrides_win(bert, tmp_path):
    assert encode(factory(tmp_path, bert, do_lower_case=False), ["Plum"]) == [[2, 1, 3]]


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"normalizer": {"type": "Sequence", "normalizers": [{"type": "X"}]}}, "normalizers[0]"),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}}}, "pattern"),
        ({"post_processor": {"type": "BertProcessing"}}, "cls"),
        ({"decoder": {"type": "Metaspace", "replacement": "ab"}}, "replacement"),
        ({"added_tokens": [{"id": 1}]}, "content"),
        ({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": ["a b"]}}, "merges[0]"),
        ({"model": {"type": "BPE", "vocab": {}, "merges": [], "dropout": 0.1}}, "dropout"),
        ({"model": {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1}}, "unk_id"),
        ({"model": {"type": "WordLevel", "vocab": {"a": 2**40}}}, "vocab"),
    ],
)
def test_a_bad_file_names_the_field(change, saying, tmp_path):
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps({"model": {"type": "WordLevel", "vocab": {"a": 0}}} | change))
    harness.fails("tokenize", path, "a", saying=[path, saying])


@pytest.mark.parametrize("size", [0, 1000, 499_000])
def test_a_cut_sentencepiece_model_is_refused(size, tmp_path):
    path = tmp_path / "tokenizer.model"
    path.write_bytes(harness.data("tokenizers", "llama2", path.name).read_bytes()[:size])
    harness.fails("tokenize", path, "a", saying=[path, "cut short"])


def test_vocabulary_and_merges_alone_are_gpt2s(tmp_path):
    source = harness.data("tokenizers", "gpt2")
    for name in "vocab.json", "merges.txt":
        shutil.copy(source / name, tmp_path)
    texts = awkward.strings(200)
    same(texts, encode(tmp_path, texts), encode(source, texts))
