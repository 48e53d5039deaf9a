"""Constraints and tools from Python, beside the command."""

import json

import pytest

import loquo
from harness import rows
from structure import CALL, PLACE, TOOLS, chat_model

ASKS = [{"role": "user", "content": "Hi"}]


def test_a_constraint_gives_the_commands_text(tmp_path):
    folder = chat_model(tmp_path)
    generate = loquo.pipeline("text-generation", folder)
    settings = {"seed": 1, "temperature": 1.0, "logit_bias": {70: 2.0}, "max_new_tokens": 90}
    for kind in ({"json_schema": PLACE}, {"regex": "[a-z]{7}"}, {"choices": ["x", "y"]}):
        (wanted,) = rows("generate", folder, stdin=[{"text": "a", **settings, **kind}])
        assert generate("a", **settings, **kind) == [{"generated_text": "a" + wanted["text"]}]
        assert "".join(generate.stream("a", **settings, **kind)) == wanted["text"]
    assert generate.model.run("generate", ["a"], grammar='root ::= "z"')[0].text == "z"
    with pytest.raises(loquo.InputError, match="'uniqueItems' is not supported"):
        generate("a", json_schema=json.dumps({"uniqueItems": True}))
    with pytest.raises(TypeError, match="a list of texts"):
        generate("a", choices="xy")


def test_an_answer_with_tools_comes_in_its_parts(tmp_path):
    generate = loquo.pipeline(
        "text-generation", chat_model(tmp_path, script=["<think>Hm.</think>So:", CALL])
    )
    answer = generate(ASKS, tools=TOOLS)[0]["generated_text"][-1]
    assert (answer["content"], answer["reasoning_content"]) == ("So:", "Hm.")
    assert answer["tool_calls"][0]["function"] == {"name": "time", "arguments": {"utc": True}}
    (result,) = generate.model.run("generate", [ASKS], tools=TOOLS, tool_choice="none")
    assert (result.content, result.reasoning, result.tool_calls) == ("So:" + CALL, "Hm.", [])
    begun = [*ASKS, {"role": "assistant", "content": "I say "}]
    (continued,) = generate(begun, continue_final_message=True, choices=["no"])
    assert continued["generated_text"] == [*ASKS, {"role": "assistant", "content": "I say no"}]
