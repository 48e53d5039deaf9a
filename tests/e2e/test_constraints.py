"""Answers under a schema, a pattern, a list of choices or a grammar."""

import json
import re
import shutil

import pytest

import tiny
from harness import data, fails, rows, run
from structure import GRAMMAR, PLACE, REGEX, SCHEMA, chat_model, closed, drive, is_place

LLAMA, GPT2 = tiny.MODELS / "llama", tiny.MODELS / "gpt2"
PATTERN = r"(yes|no|größer), [a-z]{2,5} \d{3}"
SEARCHES = {
    "greedy": ["--greedy"],
    "sampled": ["--temperature", 2, "--seed", 1],
    "beams": ["--beams", 3],
}
PROMPTS = ["a", "the dog", "Tea, and", ""]


def saved(folder, name, content):
    path = folder / name
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("model", [LLAMA, GPT2])
def test_each_kind_holds_in_each_search(model, search, tmp_path):
    grammar = 'root ::= "(" item ")"\nitem ::= [a-c]{1,3} | "é" # a comment\n'
    kinds = [
        (["--regex", PATTERN], lambda text: re.fullmatch(PATTERN, text, re.ASCII)),
        (["--choice", "a", "--choice", "ab", "--choice", "雪"], {"a", "ab", "雪"}.__contains__),
        (["--grammar", saved(tmp_path, "g", grammar)], re.compile(r"\(([a-c]{1,3}|é)\)").fullmatch),
        (["--json-schema", saved(tmp_path, "s", PLACE)], lambda text: is_place(json.loads(text))),
    ]
    for options, holds in kinds:
        for row in rows(
            "generate", model, *PROMPTS[:3], *options, *SEARCHES[search], "--max-new-tokens", 130
        ):
            assert row["finish_reason"] == "stop" and holds(row["text"]), row


@pytest.mark.parametrize("search", SEARCHES)
def test_a_model_with_an_encoder(search):
    options = ["generate", tiny.MODELS / "t5", "--tokenizer-path", GPT2, *SEARCHES[search]]
    given = [{"input_ids": [5, 6 + index]} for index in range(4)]
    for row in rows(*options, "--regex", "[A-Z]{2}[0-9]+;", "--max-new-tokens", 400, stdin=given):
        assert re.fullmatch("[A-Z]{2}[0-9]+" + ";" * (row["finish_reason"] == "stop"), row["text"])
    fails(*options, "--choice", "雪", stdin=given, saying="allows no token that the vocabulary has")


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize("name", ["llama2", "bert-base-cased", "t5", "byt5", "clip", "gpt2"])
def test_every_kind_of_tokenizer(name, slow, tmp_path):
    tokenizer = shutil.copytree(data("tokenizers", name), tmp_path / "tokenizer")
    if slow:
        (tokenizer / "tokenizer.json").unlink(missing_ok=True)
        tiny.update_json(tokenizer / "tokenizer_config.json", {"use_fast": False})
    model = tiny.checkpoint("llama", tmp_path, vocab_size=32128)
    tensors = tiny.read_tensors(model / "model.safetensors")
    for key in ("lm_head.weight", "model.embed_tokens.weight"):
        tensors[key] = tensors[key].repeat(107, axis=0)[:32128]
    tiny.write_tensors(model / "model.safetensors", tensors)
    pattern = r" ?[a-z]{2,6} [a-z]{2,6} [1-9] "[: None if name == "clip" else -1]
    options = ["--tokenizer-path", tokenizer, "--regex", pattern, "--top-k", 0]
    given = [{"input_ids": [70 + index, 90]} for index in range(2)]
    for row in rows("generate", model, *options, "--seed", 1, "--max-new-tokens", 40, stdin=given):
        assert row["finish_reason"] == "stop" and re.fullmatch(pattern, row["text"]), row
        decoded = rows("detokenize", tokenizer, stdin=[{"input_ids": row["ids"]}])[0]["text"]
        assert decoded.replace("##", "").split() == row["text"].split()


@pytest.mark.parametrize("search", SEARCHES)
def test_no_bit_depends_on_the_company_or_on_speculation(search):
    kinds = [
        {"json_schema": PLACE},
        {"regex": "(雪の日, ){4}[a-z]+"},
        {"choices": ["x y", "z"]},
        {},
    ]
    given = [{"text": prompt, **kind} for prompt in PROMPTS for kind in kinds]
    options = ["generate", LLAMA, *SEARCHES[search], "--max-new-tokens", 70, "--json"]
    alone = run(*options, "--batch-size", 1, "--no-speculation", "--threads", 1, stdin=given).stdout
    for others in (
        ["--batch-size", 1],
        ["--threads", 3],
        ["--cache-size", "200K", "--chunk-size", 2],
    ):
        assert run(*options, *others, stdin=given).stdout == alone


def test_a_constraint_that_the_answer_meets_anyway_changes_nothing():
    options = ["generate", LLAMA, "the", "--greedy", "--top-logprobs", 3, "--max-new-tokens", 9]
    banned = ",".join(f"{id}=-100" for id in range(301) if not 70 <= id < 90)
    (free,) = rows(*options, "--logit-bias", banned)
    assert set(free["ids"]) <= set(range(70, 90))
    assert rows(*options, "--logit-bias", banned, "--regex", "(?s).*") == [free]


def test_running_out_of_tokens_or_into_a_stop_text_is_length():
    options = ["generate", LLAMA, "a", "--regex", "x{5}y{50}"]
    (short,) = rows(*options, "--max-new-tokens", 4)
    (stopped,) = rows(*options, "--stop", "y")
    assert (short["text"], short["finish_reason"]) == ("xxxx", "length")
    assert (stopped["text"], stopped["finish_reason"]) == ("xxxxx", "length")


def test_the_empty_text_and_an_echo():
    assert rows("generate", LLAMA, "a", "--choice", "")[0]["ids"] == []
    assert rows("generate", LLAMA, "Say", "--choice", " no", "--echo")[0]["text"] == "Say no"


def test_a_rows_constraint_replaces_the_commands_and_a_bad_one_spoils_one_row():
    given = [{"text": "a"}, {"text": "a", "regex": "z"}, {"text": "a", "regex": "("}]
    given.append({"text": "a", "choices": {"label": ["A"]}})
    results = rows("generate", LLAMA, "--choice", "y", "--on-error", "skip", stdin=given, status=3)
    assert [row.get("text") for row in results] == ["y", "z", None, "y"]
    assert "a '(' is not closed" in results[2]["error"]


@pytest.mark.parametrize(
    ("option", "content", "saying"),
    [
        (
            "--json-schema",
            {"items": {"uniqueItems": True}},
            "in 'items': 'uniqueItems' is not supported",
        ),
        ("--json-schema", {"contains": {}}, "'contains' is not supported"),
        ("--json-schema", {"format": "colour"}, "'format' 'colour' is not supported"),
        ("--json-schema", {"pattern": r"(a)\1"}, "backreference"),
        ("--json-schema", {"$ref": "other.json"}, "'other.json' leads to nothing"),
        ("--json-schema", {"$ref": "#"}, "refers to itself"),
        ("--json-schema", {"type": "text"}, "unknown type 'text'"),
        ("--json-schema", {"minLength": "3"}, "'minLength' must be a whole number"),
        ("--json-schema", {"not": {"items": False}}, "'items' is not supported under 'not'"),
        ("--json-schema", closed(a={"$ref": "#"}), "nothing satisfies it"),
        ("--json-schema", "{'type': 'string'}", "bad JSON at column 3"),
        ("--grammar", 'root ::= root "a" | "a"', "the rule 'root': left recursion"),
        ("--grammar", 'root ::= "a"\n  b', "line 2, column 3: the rule 'b' is not defined"),
        ("--grammar", 'start ::= "a"', "no rule named 'root'"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_name(option, content, saying, tmp_path):
    path = saved(tmp_path, "given", content)
    fails("generate", LLAMA, "a", option, path, saying=[path, saying])


def test_a_command_line_has_one_sound_constraint():
    fails("generate", LLAMA, "a", "--regex", "a", "--choice", "b", status=2, saying="only one of")
    fails("generate", LLAMA, "a", "--regex", "a{2,1}", status=2, saying="least count")
    fails("generate", tiny.MODELS / "qwen3", "--regex", "a", stdin=[], saying="needs a tokenizer")


@pytest.mark.native
def test_hostile_sources_are_refused():
    either = {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}
    doubled = {f"d{i}": {"allOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(60)}
    schemas = [
        {"allOf": [either] * 60},
        {"$ref": "#/$defs/d0", "$defs": doubled | {"d60": {}}},
        {"type": "string", "pattern": "^[ab]*a[ab]{40}$", "not": {"pattern": "a[ab]{40}$"}},
        {"properties": {f"p{i}": {} for i in range(3000)}, "maxProperties": 2999},
        {"const": "x" * (5 << 20)},
        {"const": {str(i): 0 for i in range(100_000)}},
        {
            "$id": "x" * 2000 + "/",
            "$ref": "a",
            "$defs": {str(i): {"$id": "a"} for i in range(9999)},
        },
    ]
    orders = [{"kind": SCHEMA, "source": json.dumps(schema)} for schema in schemas]
    orders += [{"kind": REGEX, "source": "(" * 9999}, {"kind": REGEX, "source": r"\p{L}" * 999}]
    orders += [{"kind": GRAMMAR, "source": 'root ::= "a"' + "*" * 9999}]
    for answer in drive(orders):
        assert re.search("too complex|past the limit|nested more than", answer["error"]), answer


def test_white_space_is_bounded():
    texts = ['{"a": [1, 2]}', '{"a":[1,2]}', json.dumps({"a": [1, 2]}, indent=4)]
    texts += ['{"a":  [1]}', '{\n\n"a": [1]}', "{\n" + " " * 33 + '"a": 1}', " {}", "{} "]
    (answer,) = drive([{"kind": SCHEMA, "source": "{}", "texts": texts}])
    assert answer["matches"] == [True] * 3 + [False] * 5


def test_stop_token_ids_add_to_the_end_tokens():
    options = ["generate", LLAMA, "the", "--greedy", "--max-new-tokens", 9, "--ignore-eos"]
    ids = rows(*options)[0]["ids"]
    (row,) = rows(*options, "--stop-token-ids", ids[3])
    assert (row["ids"], row["finish_reason"]) == (ids[: ids.index(ids[3]) + 1], "stop")
    fails(*options, "--logit-bias", "301=1", saying="logit_bias: the id 301 is outside")


def test_a_suffix_is_framed_by_the_tokenizers_own_tokens(tmp_path):
    marks = ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"]
    model = chat_model(tmp_path, script=[*marks, "body"], special=marks)
    stats = tmp_path / "stats"
    (row,) = rows("generate", model, "def f(", "--suffix", "):", "--stats", stats)
    (framed,) = rows("tokenize", model, "<fim_prefix>def f(<fim_suffix>):<fim_middle>")
    assert row["text"] == "body"
    assert json.loads(stats.read_text())["input_tokens"] == len(framed["input_ids"])
    fails("generate", LLAMA, "a", "--suffix", "b", saying="--suffix needs fill-in-the-middle")
