"""OpenAI's, Anthropic's and LangChain's clients, unchanged, on a real model and a scripted one.

LOQUO_OPENAPI names a copy of OpenAI's openapi.json, against which answers are then validated.
"""

import json
import os
from pathlib import Path
from typing import Literal

import anthropic
import openai
import pydantic
import pytest
from jsonschema import Draft202012Validator
from langchain_openai import ChatOpenAI

from harness import rows
from serving import Server, parse_events, parse_named_events
from structure import CALL, TOOLS, chat_model

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ASKS = [{"role": "user", "content": "What is the capital of France?"}]
SCRIPT = ["<think>Hm.</think>", "One ", "moment.\n", CALL]
TEMPLATE = (
    "{% if tools %}<|im_start|>system\nCall one of {{ tools | tojson }} as <tool_call>, with its "
    "name and arguments.<|im_end|>\n{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")


class Capital(pydantic.BaseModel):
    """Records a capital."""

    model_config = pydantic.ConfigDict(extra="forbid")
    city: str = pydantic.Field(max_length=12)
    continent: Literal["Europe", "Asia"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("models")
    (real := scratch / "real").mkdir()
    for path in Path(rows("pull", SMOL)[0]["path"]).iterdir():
        (real / path.name).symlink_to(path)
    (real / "chat_template.jinja").write_text(TEMPLATE)
    with Server(real, chat_model(scratch, script=SCRIPT), "--api-key", "sesame") as running:
        yield running


def settings(module, url):
    # Whatever proxy the environment names, requests stay on this machine.
    transport = module.DefaultHttpxClient(trust_env=False)
    return {"base_url": url, "api_key": "sesame", "max_retries": 0, "http_client": transport}


@pytest.fixture
def client(server):
    return openai.OpenAI(**settings(openai, f"{server.url}/v1"))


def test_parsing(client):
    answer = client.chat.completions.parse(model="real", messages=ASKS, response_format=Capital)
    assert answer.choices[0].message.parsed.city == "Paris"
    response = client.responses.parse(model="real", input=ASKS, text_format=Capital)
    assert response.output_parsed == answer.choices[0].message.parsed


def test_streamed_tool_calls(client):
    tools = [openai.pydantic_function_tool(Capital)]
    asked = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False}
    with client.chat.completions.stream(model="real", messages=ASKS, **asked) as stream:
        (choice,) = stream.get_final_completion().choices
    assert choice.finish_reason == "tool_calls"
    assert isinstance(choice.message.tool_calls[0].function.parsed_arguments, Capital)


def test_a_round_of_responses(client):
    tools = [{"type": "function", **each["function"]} for each in TOOLS]
    with client.responses.stream(model="llama", input=ASKS, tools=tools) as stream:
        text = "".join(
            event.delta for event in stream if event.type == "response.output_text.delta"
        )
        first = stream.get_final_response()
    assert text == first.output_text == "One moment."
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "noon"}
    second = client.responses.create(
        model="llama", input=[*ASKS, *first.output, result], tools=tools
    )
    assert [item.type for item in second.output] == ["reasoning", "message", "function_call"]


def test_anthropics_client(server):
    messages = anthropic.Anthropic(**settings(anthropic, server.url)).messages
    plain = messages.create(model="real", max_tokens=20, messages=ASKS)
    assert "Paris" in plain.content[0].text
    assert (
        messages.count_tokens(model="real", messages=ASKS).input_tokens == plain.usage.input_tokens
    )
    parsed = messages.parse(model="real", max_tokens=60, messages=ASKS, output_format=Capital)
    assert parsed.parsed_output.city == "Paris"
    tools = [{"name": "time", "input_schema": TOOLS[1]["function"]["parameters"]}]
    with messages.stream(model="llama", max_tokens=20, messages=ASKS, tools=tools) as stream:
        first = stream.get_final_message()
    assert (first.stop_reason, first.content[-1].input) == ("tool_use", {"utc": True})
    result = {"type": "tool_result", "tool_use_id": first.content[-1].id, "content": "noon"}
    turns = [
        *ASKS,
        {"role": "assistant", "content": first.content},
        {"role": "user", "content": [result]},
    ]
    assert (
        messages.create(model="llama", max_tokens=20, messages=turns).content[0].thinking == "Hm."
    )
    with pytest.raises(anthropic.NotFoundError, match="there is no model"):
        messages.create(model="other", max_tokens=1, messages=ASKS)


@pytest.mark.parametrize("use_responses_api", [False, True])
def test_langchain(server, use_responses_api):
    common = settings(openai, f"{server.url}/v1") | {"use_responses_api": use_responses_api}
    for method in ("json_schema", "function_calling"):
        structured = ChatOpenAI(model="real", **common).with_structured_output(
            Capital, method=method
        )
        assert isinstance(structured.invoke(ASKS), Capital)
    bound = ChatOpenAI(model="llama", **common).bind_tools(TOOLS)
    first, *rest = bound.stream(ASKS)
    for answer in (bound.invoke(ASKS), sum(rest, first)):
        assert [(call["name"], call["args"]) for call in answer.tool_calls] == [
            ("time", {"utc": True})
        ]


def with_nulls(schema):
    """The file still has OpenAPI 3.0's `nullable`."""
    if isinstance(schema, list):
        return list(map(with_nulls, schema))
    if not isinstance(schema, dict):
        return schema
    made = {key: with_nulls(value) for key, value in schema.items()}
    return {"anyOf": [made, {"type": "null"}]} if schema.get("nullable") is True else made


@pytest.mark.skipif("LOQUO_OPENAPI" not in os.environ, reason="LOQUO_OPENAPI is not set")
@pytest.mark.parametrize("more", [{}, {"max_tokens": 2}, {"guided_choice": ["yes"]}])
def test_answers_fit_openais_description(server, more):
    components = with_nulls(json.loads(Path(os.environ["LOQUO_OPENAPI"]).read_text())["components"])

    def check(name, *values):
        root = {"$ref": f"#/components/schemas/{name}", "components": components}
        for value in values:
            Draft202012Validator(root).validate(value)

    def ask(path, body):
        return server.request(
            path, body | more | {"model": "llama"}, headers={"x-api-key": "sesame"}
        ).content

    chat = {"messages": ASKS, "tools": TOOLS}
    check("CreateChatCompletionResponse", json.loads(ask("/v1/chat/completions", chat)))
    streamed = chat | {"stream": True, "stream_options": {"include_usage": True}}
    check(
        "CreateChatCompletionStreamResponse", *parse_events(ask("/v1/chat/completions", streamed))
    )
    check("CreateCompletionResponse", json.loads(ask("/v1/completions", {"prompt": "a"})))
    body = {"input": "Hi", "tools": [{"type": "function", **each["function"]} for each in TOOLS]}
    check("Response", json.loads(ask("/v1/responses", body)))
    check("ResponseStreamEvent", *parse_named_events(ask("/v1/responses", body | {"stream": True})))
    check("ErrorResponse", json.loads(ask("/v1/responses", {})))
