"""The pipelines of Gemma and Qwen3.5, over vocabularies that are at hand or trained here."""

import json

import pytest
import sentencepiece
from references import Transformers, documents, locate, without_json
from test_published import compare, compare_awkward
from tokenizers import Regex, Tokenizer, pre_tokenizers

import awkward
from tokenizing import encode, factory, same

QWEN3_5 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|"
    r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SYMBOLS = ["<start_of_turn>", "<end_of_turn>", "<b>", "\n", "\n\n", "▁▁", "▁▁▁"]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


@pytest.fixture(scope="module", params=[[], ["\t"]], ids=["no tab", "tab"])
def gemma(request, tmp_path_factory):
    """A folder with only tokenizer.model, trained with Gemma's options."""
    folder = tmp_path_factory.mktemp("gemma")
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter("\n".join(documents(10_000)).replace("\t", " ").splitlines()),
            model_writer=file,
            model_type="bpe",
            vocab_size=3000,
            character_coverage=0.98,
            byte_fallback=True,
            split_digits=True,
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            normalization_rule_name="identity",
            user_defined_symbols=SYMBOLS + request.param,
            pad_id=0,
            eos_id=1,
            bos_id=2,
            unk_id=3,
            eos_piece="<eos>",
            bos_piece="<bos>",
            minloglevel=2,
        )
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "GemmaTokenizer"}')
    return folder


@pytest.mark.parametrize("use_fast", [True, False])
@pytest.mark.parametrize("saved", [False, True])
def test_gemma(gemma, saved, use_fast, tmp_path):
    folder = gemma
    if saved:
        folder = tmp_path / "saved"
        Transformers(gemma, clean_up_tokenization_spaces=True).tokenizer.save_pretrained(folder)
    theirs = Transformers(folder, use_fast=use_fast)
    source = factory(tmp_path, folder, use_fast=use_fast)
    compare(source, theirs, documents(2000))
    compare_awkward(source, theirs, 400, any_character=use_fast)
    pairs = [("a\tb", "c"), ("Two ripe plums", " and a pear")]
    rows = encode(source, pairs, "--padding", "longest")
    assert rows == theirs.tokenizer(pairs, padding="longest")["input_ids"]


@pytest.mark.parametrize("content", ["▁", "▁ "])
def test_a_split_at_spaces_that_were_replaced(gemma, content, tmp_path):
    file = json.loads(Transformers(gemma).tokenizer.backend_tokenizer.to_str())
    file["normalizer"]["content"] = content
    texts = [*awkward.strings(100, 4), "".join(documents(20_000))]
    path = tmp_path / "tokenizer.json"
    for behavior in BEHAVIORS:
        for invert in False, True:
            file["pre_tokenizer"] |= {"behavior": behavior, "invert": invert}
            path.write_text(json.dumps(file))
            wanted = Tokenizer.from_file(str(path)).encode_batch_fast(texts)
            same(texts, encode(path, texts), [row.ids for row in wanted])


def test_marks_count_as_letters(tmp_path):
    theirs = Transformers(locate("qwen2.5")).tokenizer.backend_tokenizer
    theirs.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(QWEN3_5), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    path = tmp_path / "tokenizer.json"
    theirs.save(str(path))
    texts = [*awkward.strings(5000, 5), *documents(20_000)]
    texts += [f"{lead}{mark}{end}" for lead in "a .'1" for mark in "\u0897\u093f" for end in "s.\n"]
    same(texts, encode(path, texts), [row.ids for row in theirs.encode_batch_fast(texts)])


@pytest.mark.parametrize("model_type", ["qwen3_next", "qwen3_vl", "qwen3_vl_moe"])
def test_the_class_comes_from_the_model_type(model_type, tmp_path):
    folder = without_json(locate("qwen2.5"), tmp_path)
    for name in "tokenizer_config.json", "config.json":
        (folder / name).unlink(missing_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    compare(folder, Transformers(folder), awkward.strings(200, 6))
