"""The Python package's tokenizers give the command's results, in transformers' shapes."""

import json
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from installed import BERT, LLAMA

import loquo
from harness import data, rows

TEXTS = ["The kettle is", "", "使用python 🫐\0 <s>", "Two dogs play in the snow. " * 9]
TOO_NARROW = {"padding": "max_length", "max_length": 2}
CHAT = [{"role": "user", "content": "Is there tea?"}]


@pytest.fixture
def tokenizer():
    return loquo.AutoTokenizer.from_pretrained(LLAMA)


def as_rows(encoding):
    return [dict(zip(encoding, row, strict=True)) for row in zip(*encoding.values(), strict=True)]


def by_command(folder, *options, texts=TEXTS):
    return rows("tokenize", folder, *options, stdin=[{"text": text} for text in texts])


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ({}, []),
        ({"add_special_tokens": False}, ["--no-special-tokens"]),
        ({"split_special_tokens": True}, ["--plain-text"]),
        ({"truncation": True, "max_length": 7}, ["--max-length", 7]),
        ({"truncation": False, "max_length": 7}, []),
        ({"max_length": 7}, ["--max-length", 7]),
        ({"padding": True}, ["--padding", "longest"]),
        ({"padding": True, "max_length": 7}, ["--padding", "longest"]),
        (
            {"padding": "max_length", "truncation": True, "max_length": 9},
            ["--padding", "max_length", "--max-length", 9],
        ),
    ],
    ids=str,
)
def test_a_call_gives_the_commands_rows(arguments, options):
    tokenizer = loquo.AutoTokenizer.from_pretrained(BERT)
    assert as_rows(tokenizer(TEXTS, **arguments)) == by_command(BERT, *options)


def test_pairs_and_offsets():
    tokenizer = loquo.AutoTokenizer.from_pretrained(BERT)
    (wanted,) = rows("tokenize", BERT, "--offsets", stdin=[{"text": "é tea", "text_pair": "rain"}])
    encoding = tokenizer("é tea", "rain", return_offsets_mapping=True)
    assert encoding.token_type_ids == wanted["token_type_ids"]
    assert encoding.offset_mapping == list(map(tuple, wanted["offsets"]))
    assert tokenizer([("é tea", "rain")]).input_ids == [wanted["input_ids"]]


def test_padding_as_generation_scripts_set_it_up(tokenizer):
    with pytest.raises(ValueError, match="pad"):
        tokenizer(TEXTS, padding=True)
    with pytest.raises(ValueError, match="padding=True"):
        tokenizer(TEXTS, return_tensors="np")
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.padding_side = "left"
    for copy in [tokenizer, pickle.loads(pickle.dumps(tokenizer))]:
        batch = copy(TEXTS, padding=True, return_tensors="np")
        assert batch.input_ids.dtype == np.int64
        assert batch.input_ids[1, -2:].tolist() == [copy.pad_token_id, copy.bos_token_id] == [0, 1]
        assert batch.attention_mask[1].sum() == 1
        assert copy.batch_decode(batch.input_ids[:2], skip_special_tokens=True) == TEXTS[:2]


def test_decoding_and_the_vocabulary(tokenizer):
    ids = tokenizer.encode(TEXTS[2])
    assert tokenizer.decode(ids) == "<s>" + TEXTS[2]
    assert tokenizer.decode(1) == "<s>"
    assert tokenizer.decode([]) == ""
    assert tokenizer.decode(tokenizer.encode("a , b"), True, True) == "a, b"
    assert tokenizer.convert_tokens_to_string(tokenizer.tokenize("a , b")) == "a , b"
    assert tokenizer.convert_tokens_to_ids(tokenizer.tokenize(TEXTS[2])) == ids[1:]
    vocabulary = json.loads((LLAMA / "tokenizer.json").read_text())["model"]["vocab"]
    assert tokenizer.get_vocab() == vocabulary
    assert len(tokenizer) == len(vocabulary)
    assert tokenizer([]).input_ids == []
    assert tokenizer.bos_token in tokenizer.all_special_tokens
    assert loquo.AutoTokenizer.from_pretrained(BERT).sep_token == "[SEP]"


def test_chat_templates(tokenizer):
    (wanted,) = rows("template", LLAMA, stdin=[{"messages": CHAT}])
    render = tokenizer.apply_chat_template
    assert render(CHAT, tokenize=False, add_generation_prompt=True) == wanted["text"]
    assert tokenizer.decode(render(CHAT, add_generation_prompt=True)) == wanted["text"]
    assert render([CHAT, CHAT], return_dict=True).input_ids == [render(CHAT)] * 2
    tokenizer.chat_template = "{{ mood }} {{ tools | tojson }}"
    assert render(CHAT, [{"name": "f"}], tokenize=False, mood="calm") == 'calm [{"name": "f"}]'


@pytest.mark.parametrize(
    ("attempt", "kind", "saying"),
    [
        (lambda t: t("a", colour=2), TypeError, "colour"),
        (lambda t: t("a", truncation="only_third"), loquo.UnsupportedError, "only_third"),
        (lambda t: t("a", return_tensors="tf"), loquo.UnsupportedError, "tf"),
        (lambda t: t("a", max_length=-1), loquo.ArgumentError, "max_length"),
        (lambda t: setattr(t, "pad_token_id", 0) or t("a b", **TOO_NARROW), ValueError, "trunc"),
        (lambda t: t(["a", 3]), TypeError, "int"),
        (lambda t: t("\ud800"), UnicodeError, "surrogate"),
        (lambda t: t(["a"], ["b", "c"]), loquo.ArgumentError, "2"),
        (lambda t: t.decode([999]), loquo.InputError, "999"),
        (lambda t: t.decode([2**32 + 5]), loquo.InputError, "4294967301"),
        (lambda t: t.decode([1.5]), TypeError, "float"),
        (lambda t: setattr(t, "add_bos_token", False), AttributeError, "add_bos_token"),
        (
            lambda t: t.apply_chat_template(
                CHAT, continue_final_message=True, add_generation_prompt=True
            ),
            ValueError,
            "final",
        ),
        (lambda _: loquo.AutoTokenizer.from_pretrained(LLAMA, colour=1), TypeError, "colour"),
        (lambda _: loquo.AutoTokenizer.from_pretrained("/no/such"), OSError, "/no/such"),
        (
            lambda _: loquo.AutoTokenizer.from_pretrained("a/b", local_files_only=True),
            OSError,
            "a/b",
        ),
    ],
)
def test_what_is_unsupported_or_bad_raises(attempt, kind, saying, tokenizer):
    with pytest.raises(kind, match=saying):
        attempt(tokenizer)


def test_threads_share_a_tokenizer(tokenizer):
    batches = [TEXTS * (50 + number) for number in range(16)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(tokenizer, batches)) == list(map(tokenizer, batches))


def test_a_tokenizer_in_use_survives_a_fork():
    held = [loquo.AutoTokenizer.from_pretrained(LLAMA)]
    held[0].threads = 2
    wanted = held[0](TEXTS * 500)

    def in_the_child():
        assert held[0](TEXTS * 500) == wanted
        held.clear()

    child = multiprocessing.get_context("fork").Process(target=in_the_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("case", ["glyph", "hunyuan", "hunyuan15", "stepchat", "pair", "lumina"])
def test_the_factory_gives_upstreams_ids(case, monkeypatch):
    monkeypatch.chdir(data())
    config = json.loads(data("factory", "cases", f"{case}.config.json").read_text())
    built = pickle.loads(pickle.dumps(loquo.Tokenizer(config).get_tokenizer()))
    for line in data("factory", "cases", f"{case}.expected.jsonl").read_text().split("\n")[:-1]:
        wanted = json.loads(line)
        text = wanted["text"]
        if case == "lumina":
            assert built.encode(text, bos=True, eos=True) == wanted["input_ids"]
            assert built.encode(text, bos=False, eos=True) == wanted["input_ids"][1:]
            assert built.encode_wo_prefix_space(text) == wanted["without_prefix_space"]
        elif case == "pair":
            assert [each(text) for each in built] == wanted["outputs"]
        else:
            assert built(text).input_ids == wanted["input_ids"]
