"""Real tokenizers beside their references."""

import random

import pytest
from references import FOLDERS, HUB, Transformers, documents, locate, reference, without_json

import awkward
from tokenizing import decode, encode, factory, same

exhaustive = pytest.mark.exhaustive
MODELS = ["albert/spiece.model", "llama2/tokenizer.model", "mistral-v0.3/tokenizer.model"]
MODELS += ["t5/spiece.model", "xlnet/spiece.model"]
FAMILIES = ["gpt2", "qwen2.5", "o200k_base", "llama2", "bert-base-uncased", "t5"]
BOTH_KINDS = ["bert-base-cased", "clip", "gpt2", "llama2", "mistral-v0.1", "starcoder"]
BOTH_KINDS += ["starcoder2", "t5", *HUB]
SLOW = ["albert", "bert-base-cased", "bert-base-uncased", "clip", "gpt2", "llama2", "mistral-v0.3"]
SLOW += ["qwen2.5", "t5", "xlnet", "FacebookAI/xlm-roberta-base", "FacebookAI/roberta-base"]


def quick(names, *chosen):
    return [name if name in chosen else pytest.param(name, marks=exhaustive) for name in names]


def compare(source, theirs, texts):
    ids = theirs.encode(texts)
    same(texts, encode(source, texts), ids)
    if theirs.has_offsets:
        same(texts, encode(source, texts, "--offsets", key="offsets"), theirs.offsets(texts))
    same(ids, decode(source, ids), theirs.decode(ids))
    return ids


def compare_awkward(source, theirs, count, any_character=True):
    ids = compare(source, theirs, awkward.strings(count, 1, theirs.added, any_character))
    # A model can write any ids, such as half a character.
    rng = random.Random(1)
    pool = [*range(min(theirs.size, 400)), *(i for row in ids[:200] for i in row)]
    rows = [rng.choices(pool, k=rng.randint(1, 8)) for _ in range(count // 4)]
    same(rows, decode(source, rows), theirs.decode(rows))
    same(rows, decode(source, rows, "--skip-special-tokens"), theirs.decode(rows, skip=True))


@pytest.mark.parametrize("name", quick(FOLDERS + HUB + MODELS, *FOLDERS, *MODELS[:2]))
def test_samples(name):
    path = locate(name)
    compare(path, reference(path), documents(2000))
    compare_awkward(path, reference(path), 400)


@pytest.mark.parametrize("name", quick(FOLDERS + HUB + MODELS, "qwen2.5", "llama2", "t5"))
def test_a_hundred_thousand_awkward_strings(name):
    path = locate(name)
    texts = awkward.strings(100_000, 2, reference(path).added)
    same(texts, encode(path, texts), reference(path).encode(texts))


@pytest.mark.parametrize("name", ["llama2", "mistral-v0.3"])
def test_a_special_token_inside_a_character(name):
    path = locate(f"{name}/tokenizer.model")
    pieces = reference(path)
    rows = []
    for character in "é\ufe77\U0001f9a9":
        ids = [pieces.model.piece_to_id(f"<0x{byte:02X}>") for byte in character.encode()]
        for special in filter(pieces.is_special, range(12)):
            rows += [[*ids[:at], special, *ids[at:]] for at in range(len(ids) + 1)]
    same(rows, decode(path, rows), pieces.decode(rows))
    skipped = reference(locate(name)).decode(rows, skip=True)
    same(rows, decode(path, rows, "--skip-special-tokens"), skipped)
    same(rows, pieces.decode(rows, skip=True), skipped)


@exhaustive
@pytest.mark.parametrize("name", FOLDERS + HUB + MODELS)
def test_whole_documents(name):
    path = locate(name)
    theirs = reference(path)
    for text in documents():
        size = 4000 if name == "byt5" else len(text)  # its reference decodes in quadratic time
        texts = [text[at : at + size] for at in range(0, len(text), size)]
        ids = theirs.encode(texts)
        for kernels in (None, "portable"):
            same(texts, encode(path, texts, env={"LOQUO_KERNELS": kernels}), ids)
        same(texts, decode(path, ids), theirs.decode(ids))
    compare(path, theirs, documents(70_000))
    compare_awkward(path, theirs, 4000)


@exhaustive
@pytest.mark.parametrize("name", [*FAMILIES, "albert", "bert-base-cased", "clip", *MODELS[:2]])
def test_every_code_point(name):
    path = locate(name)
    codes = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    # Planes 4 to 13 are empty and the last two private, so there one setting is enough.
    parts = [
        f"a{c}B {c}1{c}." if c < "\U00040000" or "\U000e0000" <= c < "\U000e1000" else c
        for c in codes
    ]
    texts = [" ".join(parts[at : at + 16]) for at in range(0, len(parts), 16)]
    same(texts, encode(path, texts), reference(path).encode(texts))


@pytest.mark.parametrize("name", quick(BOTH_KINDS, "bert-base-cased", "llama2"))
def test_older_files_alone(name, tmp_path):
    path = without_json(locate(name), tmp_path)
    theirs = Transformers(path)
    compare(path, theirs, documents(5000))
    compare_awkward(path, theirs, 400)


@pytest.mark.parametrize("name", quick(SLOW, "bert-base-uncased", "clip", "t5"))
def test_slow_classes(name, tmp_path):
    theirs = Transformers(locate(name), use_fast=False)
    source = factory(tmp_path, locate(name), use_fast=False)
    compare(source, theirs, documents(1000))
    compare_awkward(source, theirs, 400, any_character=False)


@pytest.mark.parametrize("name", quick(SLOW, "clip"))
def test_slow_classes_on_whatever_has_another_case(name, tmp_path):
    theirs = Transformers(locate(name), use_fast=False)
    cased = [c for c in map(chr, range(0x2000)) if len({c, c.lower(), c.upper(), c.casefold()}) > 1]
    texts = [f"a{c}b .{c}. '{c} {c}" for c in cased]
    texts += [f"a {token.upper()}. {token.replace('s', 'ſ')}" for token in sorted(theirs.added)]
    source = factory(tmp_path, locate(name), use_fast=False)
    same(texts, encode(source, texts), theirs.encode(texts))


SETTINGS = [
    ("bert-base-cased", {"do_lower_case": True, "strip_accents": False}),
    ("bert-base-uncased", {"tokenize_chinese_chars": False, "padding_side": "left"}),
    ("albert", {"keep_accents": True, "do_lower_case": False, "truncation_side": "left"}),
    ("gpt2", {"add_prefix_space": True, "pad_token": "<pad>", "add_bos_token": True}),
    ("llama2", {"add_prefix_space": False, "add_eos_token": True, "pad_token": "<unk>"}),
    ("llama2", {"legacy": False, "add_prefix_space": True, "pad_token": "[PAD]"}),
    ("t5", {"legacy": False, "add_prefix_space": True}),
    ("t5", {"split_special_tokens": True}),
    ("xlnet", {"additional_special_tokens": ["plum", "<eop>"]}),
]


@pytest.mark.parametrize("use_fast", [True, pytest.param(False, marks=exhaustive)])
@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_settings_pairs_truncation_and_padding(name, settings, use_fast, tmp_path):
    theirs = Transformers(locate(name), use_fast=use_fast, **settings)
    source = factory(tmp_path, locate(name), use_fast=use_fast, **settings)
    texts = awkward.strings(301, 3, theirs.added, any_character=False)[1:]
    compare(source, theirs, texts)
    pairs = list(zip(texts[::2], texts[1::2], strict=True))
    for padding, length in ("max_length", 17), ("longest", 40):
        wanted = theirs.tokenizer(pairs, padding=padding, truncation=True, max_length=length)
        rows = encode(source, pairs, "--padding", padding, "--max-length", length, key=None)
        assert rows[0].keys() == wanted.keys()
        for key in wanted:
            same(pairs, [row[key] for row in rows], wanted[key])
