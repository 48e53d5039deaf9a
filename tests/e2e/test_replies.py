"""A chat's answer in its parts. The driver parses each text whole, and cut at every byte."""

import json

import pytest

import tiny
from harness import data, fails, rows
from structure import (
    AUTO,
    CALL,
    FAMILIES,
    NONE,
    REGEX,
    REQUIRED,
    TOOLS,
    chat_model,
    closed,
    drive,
    is_place,
    tool,
)

TEXT, COUNT = {"type": "string"}, {"type": "integer"}
RICH = closed(
    body=TEXT,
    count=COUNT,
    digits=TEXT,
    flag={"type": "boolean"},
    inner={"$ref": "#/$defs/inner"},
    items={"type": "array", "items": TEXT},
    ratio={"anyOf": [{"type": "number"}, {"type": "null"}]},
) | {"$defs": {"inner": closed(deep=COUNT)}}
ARGUMENTS = {
    "body": ' Größe, "雪" \\ {a: [1]}\n  <b>next</b> ',
    "count": -3,
    "digits": "007",
    "flag": False,
    "inner": {"deep": 1},
    "items": ["a", ""],
    "ratio": 0.5,
}
CALLS = [{"name": "write", "arguments": ARGUMENTS}, {"name": "time", "arguments": {"utc": True}}]
OFFERED = [tool("write", RICH), *TOOLS]
ASKS = [{"role": "user", "content": "Write it."}]

# Each template that writes calls: what begins and ends its answer, and what else it can hold.
WRITERS = {
    "GLM-4.6": ("<|assistant|>", "<|user|>", {"reasoning", "content", "several"}),
    "Qwen-Qwen2.5-7B-Instruct": ("<|im_start|>assistant\n", "<|im_end|>", {"content", "several"}),
    "Qwen-Qwen3-0.6B": (
        "<|im_start|>assistant\n",
        "<|im_end|>",
        {"reasoning", "content", "several"},
    ),
    "Qwen3-Coder": ("<|im_start|>assistant\n", "<|im_end|>", {"content", "several"}),
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": (
        "<\uff5cAssistant\uff5c>",
        "<\uff5cend",
        {"several"},
    ),
    "google-gemma-4-31B-it": ("<|turn>model\n", "<|tool_response>", {"reasoning", "several"}),
    "meta-llama-Llama-3.1-8B-Instruct": ("assistant<|end_header_id|>\n\n", "<|eot_id|>", set()),
    "meta-llama-Llama-3.2-3B-Instruct": ("assistant<|end_header_id|>\n\n", "<|eot_id|>", set()),
    "mistralai-Mistral-Nemo-Instruct-2407": ("[/INST]", "<END>", {"several"}),
    "openai-gpt-oss-120b": ("<|start|>assistant", "<|call|>", {"reasoning"}),
}


def parse(family, texts, tools=TOOLS, **more):
    (answer,) = drive([{"template": FAMILIES[family], "tools": tools, "texts": texts, **more}])
    assert "error" not in answer, answer
    return [(reply["content"], reply["reasoning"], reply["calls"]) for reply in answer["replies"]]


def test_those_are_all_the_templates_that_write_calls():
    paths = data("chat-templates").glob("*.jinja")
    assert {path.stem for path in paths if "tool_calls" in path.read_text()} == set(WRITERS)


@pytest.mark.parametrize("name", WRITERS)
def test_a_rendered_turn_parses_back(name):
    template = data("chat-templates", f"{name}.jinja")
    begins, ends, holds = WRITERS[name]
    wanted = {
        "content": "Let me see." if "content" in holds else "",
        "reasoning": "First 雪,\nthen <b>." if "reasoning" in holds else "",
        "calls": CALLS if "several" in holds else CALLS[:1],
    }
    calls = [{"id": "abcdefghi", "type": "function", "function": call} for call in wanted["calls"]]
    turn = {"role": "assistant", "content": wanted["content"], "tool_calls": calls}
    turn |= dict.fromkeys(["reasoning_content", "thinking"], wanted["reasoning"])
    options = [
        "--chat-template",
        template,
        "--no-generation-prompt",
        "--template-var",
        'eos_token="<END>"',
    ]
    (row,) = rows("template", *options, stdin=[{"messages": [*ASKS, turn], "tools": OFFERED}])
    start = row["text"].index(begins, row["text"].index("Write it.")) + len(begins)
    prompt, text = row["text"][:start], row["text"][start:].partition(ends)[0]
    order = {"template": template.read_text(), "tools": OFFERED, "prompt": prompt, "texts": [text]}
    assert drive([order])[0].get("replies") == [wanted | {"allowed": True}], text


@pytest.mark.parametrize("family", FAMILIES)
def test_whatever_a_forced_call_may_be_parses_as_a_valid_one(family):
    order = {"template": FAMILIES[family], "tools": OFFERED, "tool_choice": REQUIRED}
    walks = drive([order | {"walks": 12}])[0]["walks"]
    assert len(walks) > 3
    for content, _, calls in parse(family, walks, OFFERED, tool_choice=REQUIRED):
        assert calls and not content
        for call in calls:
            value = call["arguments"]
            if call["name"] == "write":
                kinds = [type(member) for member in value.values()]
                assert kinds[:6] == [str, int, str, bool, dict, list], value
            else:
                assert is_place(value) or value in ({"utc": True}, {"utc": False})


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "time", "arguments": {"utc": tru}}</tool_call>',
        '<tool_call>{"name": "time", "arguments": {"utc": NaN}}</tool_call>',
        '<tool_call>{"name": "time", "arguments": [1]}</tool_call>',
        '<tool_call>{"name": "other", "arguments": {}}</tool_call>',
        'See <tool_call>{"name": "time", "argum',
        "<tool_call>[]</tool_call>",
        "a <tool_cal",
    ],
)
def test_a_malformed_call_comes_back_as_text(text):
    assert parse("hermes", [text]) == [(text, "", [])]


@pytest.mark.parametrize("reference", ["#", "#/nowhere", "other.json", "x" * 3000, 5], ids=range(5))
def test_a_schema_that_leads_nowhere_spoils_no_call(reference):
    call = {"name": "f", "arguments": {"a": "1"}}
    tools = [tool("f", {"properties": {"a": {"$ref": reference}}})]
    assert parse("hermes", [f"<tool_call>{json.dumps(call)}</tool_call>"], tools) == [
        ("", "", [call])
    ]


def test_a_delimiter_inside_a_string_ends_nothing():
    call = {"name": "time", "arguments": {"utc": 'a"</tool_call>'}}
    assert parse("hermes", [f"<tool_call>{json.dumps(call)}</tool_call>"]) == [("", "", [call])]


def test_the_prompt_may_have_begun_the_answer():
    text = " a\n</think>\n\nb "
    assert parse("hermes", [text], prompt="<think><|assistant|><think>\n") == [("b", "a", [])]
    assert parse("hermes", [text], prompt="Unknown: <think>\n") == [("b", "a", [])]
    assert parse("hermes", [" b"], prompt="<|assistant|>So far <") == [(" b", "", [])]
    assert parse("hermes", [CALL], tool_choice=NONE) == [(CALL, "", [])]


def test_a_constraint_starts_after_the_reasoning_and_its_content_stays_whole():
    order = {"template": FAMILIES["hermes"], "tools": TOOLS, "kind": REGEX, "source": " x.*"}
    texts = ["<think>any</think>\n\n x<think> ", " x", "<think>any</think>y", "<think> x", CALL]
    replies = drive([order | {"texts": texts}])[0]["replies"]
    assert [reply["allowed"] for reply in replies] == [True, True, False, False, True]
    assert (replies[0]["reasoning"], replies[0]["content"]) == ("any", " x<think> ")


def test_a_strict_tool_binds_a_call_that_the_model_chooses():
    tools = [tool("time", closed(utc={"type": "boolean"}), strict=True), tool("free", closed())]
    texts = ["Just text.", f"So: {CALL}", CALL.replace("true", "1"), CALL.replace("time", "free")]
    order = {"template": FAMILIES["hermes"], "tools": tools, "tool_choice": AUTO, "texts": texts}
    assert [reply["allowed"] for reply in drive([order])[0]["replies"]] == [True, True, False, True]


@pytest.fixture
def tools_file(tmp_path):
    path = tmp_path / "tools.json"
    path.write_text(json.dumps(TOOLS))
    return path


def test_markers_count_though_they_are_special_tokens(tmp_path, tools_file):
    marks = ["<|channel|>", "<|message|>", "<|end|>"]
    script = [marks[0], "analysis", marks[1], "Hm.", marks[2], " to=functions.time<|message|>{}"]
    model = chat_model(tmp_path, "gpt-oss", script, special=marks)
    (row,) = rows("generate", model, "Hi", "--tools", tools_file)
    assert row["text"] == "analysisHm. to=functions.time<|message|>{}"
    assert (row["content"], row["reasoning"]) == ("", "Hm.")
    assert [call["function"] for call in row["tool_calls"]] == [{"name": "time", "arguments": "{}"}]
    (row,) = rows("generate", model, "Hi", "--chat", "--choice", "yes", "--max-new-tokens", 99)
    assert (row["content"], row["reasoning"], row["finish_reason"]) == ("yes", "Hm.", "stop")


@pytest.mark.parametrize("search", [["--temperature", 1, "--seed", 2], ["--beams", 2]])
def test_a_named_tool_is_called_once(search, tmp_path, tools_file):
    options = ["--tools", tools_file, "--tool-choice", "weather", "--max-new-tokens", 300, *search]
    for row in rows("generate", chat_model(tmp_path, "qwen xml"), "a", "b", *options):
        (call,) = row["tool_calls"]
        assert is_place(json.loads(call["function"]["arguments"]))
        assert call["id"].isalnum() and len(call["id"]) == 9


def test_a_chat_may_stop_at_its_first_call(tmp_path, tools_file):
    model = chat_model(tmp_path, script=[CALL, "\n" + CALL, " Done."])
    for options, count in (([], 2), (["--no-parallel-tool-calls"], 1)):
        (row,) = rows("chat", model, "--tools", tools_file, *options, stdin="Hi\n")
        assert len({call["id"] for call in row["tool_calls"]}) == count
        assert row["content"] == ("Done." if count == 2 else "")


def test_an_unknown_format_is_refused_only_if_calls_are_asked_for(tmp_path, tools_file):
    options = ["generate", chat_model(tmp_path, None, [" " + CALL]), "Hi", "--tools", tools_file]
    assert rows(*options)[0]["content"] == " " + CALL
    fails(*options, "--tool-choice", "auto", saying="format for tool calls is unknown")
    fails(*options, "--tool-choice", "nap", saying="--tool-choice names 'nap'")


def test_a_checkpoints_response_template_is_honoured(tmp_path, tools_file):
    model = chat_model(tmp_path, None, ["(why) Well, ", "@time utc: True;"])
    call = {"open_pattern": r"@(?P<tool>\w+)", "close": ";", "content": "kv-lines"}
    call["transform"] = {"function": {"name": "{tool}", "arguments": "{content}"}}
    fields = {"thinking": {"open": "(", "close": ")"}, "tool_calls": call, "content": {}}
    template = {"start_anchor": "<|assistant|>", "fields": fields}
    tiny.update_json(model / "tokenizer_config.json", {"response_template": template})
    options = ["generate", model, "Hi", "--tools", tools_file, "--tool-choice"]
    (row,) = rows(*options, "auto")
    assert (row["content"], row["reasoning"]) == ("Well,", "why")
    assert row["tool_calls"][0]["function"] == {"name": "time", "arguments": '{"utc": true}'}
    fails(*options, "required", saying="can be read but not constrained")
    tiny.update_json(
        model / "tokenizer_config.json", {"response_template": template | {"version": 2}}
    )
    fails(*options, "auto", saying="response_template: version 2 is not supported")


def test_continuing_the_final_message(tmp_path):
    given = [{"messages": [*ASKS, {"role": "assistant", "content": "Once "}]}]
    (row,) = rows("template", chat_model(tmp_path), "--continue-final-message", stdin=given)
    assert row["text"] == "<user>Write it..<assistant>Once "
