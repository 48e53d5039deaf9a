"""The server's constraints and tool calls, its newer protocols, and several models at once."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import tiny
from harness import fails, rows
from serving import Server, parse_named_events, wait_until
from structure import CALL, PLACE, TOOLS, chat_model, closed, is_place, tool

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
ASKS = [{"role": "user", "content": "Hi"}]
SCRIPT = ["<think>", "Hm, ", "well.", "</think>\n\n", "One ", "moment.\n", CALL]
FLAT_TOOLS = [{"type": "function", **each["function"]} for each in TOOLS]
THEIR_TOOLS = [{"name": each["name"], "input_schema": each["parameters"]} for each in FLAT_TOOLS]


def schema_format(schema):
    return {
        "response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scripted = chat_model(tmp_path_factory.mktemp("scripted"), script=SCRIPT)
    lively = chat_model(tmp_path_factory.mktemp("lively"))
    unknown = chat_model(tmp_path_factory.mktemp("unknown"), None)
    names = [f"--served-name={name}" for name in ("scripted", "lively", "unknown", "bert")]
    with Server(scripted, lively, unknown, tiny.MODELS / "bert", *names) as running:
        yield running


def message(server, **body):
    return server.json(CHAT, {"messages": ASKS} | body)["choices"][0]["message"]


def test_a_request_that_asks_for_nothing_gets_the_text_as_it_is(server):
    for body in (
        {},
        {"tools": TOOLS, "tool_choice": "none"},
        {"response_format": {"type": "text"}},
    ):
        assert message(server, **body) == {
            "role": "assistant",
            "content": "".join(SCRIPT),
            "refusal": None,
        }
    for body in ({"separate_reasoning": True}, {"reasoning_effort": "low"}):
        parts = message(server, **body)
        assert (parts["reasoning"], parts["content"]) == ("Hm, well.", f"One moment.\n{CALL}")


def test_a_call_whole_and_streamed(server):
    body = {"messages": ASKS, "tools": TOOLS}
    (choice,) = server.json(CHAT, body)["choices"]
    whole = choice["message"]
    assert (whole["content"], whole["reasoning_content"]) == ("One moment.", "Hm, well.")
    assert whole["tool_calls"][0]["function"] == {"name": "time", "arguments": '{"utc": true}'}
    *parts, last = (event["choices"][0] for event in server.events(CHAT, body))
    assert choice["finish_reason"] == last["finish_reason"] == "tool_calls"
    for name in ("content", "reasoning"):
        assert "".join(part["delta"].get(name) or "" for part in parts) == whole[name]
    calls = [call for part in parts for call in part["delta"].get("tool_calls", [])]
    assert calls == [{"index": 0, **whole["tool_calls"][0]}]


@pytest.mark.parametrize(
    "body",
    [
        schema_format(PLACE),
        {"structured_outputs": {"json": PLACE}},
        {"structured_outputs": {"json": json.dumps(PLACE), "disable_any_whitespace": False}},
        {"guided_json": PLACE},
        {"json_schema": PLACE},
    ],
)
def test_each_spelling_of_a_schema(server, body):
    assert is_place(json.loads(message(server, model="lively", **body)["content"]))


def test_a_completion_is_the_commands(server, tmp_path):
    body = {"model": "lively", "prompt": "a", "seed": 3, "temperature": 1, "logit_bias": {"70": 2}}
    (choice,) = server.json(
        "/v1/completions", body | {"structured_outputs": {"regex": "[a-z]{9}"}}
    )["choices"]
    options = ["--seed", 3, "--temperature", 1, "--logit-bias", "70=2", "--regex", "[a-z]{9}"]
    assert choice["text"] == rows("generate", chat_model(tmp_path), "a", *options)[0]["text"]


@pytest.mark.parametrize(
    ("body", "saying"),
    [
        (schema_format({"uniqueItems": True}), "'uniqueItems' is not supported"),
        ({"response_format": {"type": "yaml"}}, "must have the type"),
        ({"guided_regex": "a", "guided_choice": ["b"]}, "another constraint"),
        ({"structured_outputs": {"structural_tag": "x"}}, "structured_outputs.structural_tag"),
        ({"tool_choice": "required"}, "there are no tools"),
        ({"tools": TOOLS, "tool_choice": "sometimes"}, "tool_choice must be"),
        ({"tools": [{"function": {}}]}, "must be a function with a name"),
        ({"tools": TOOLS, "model": "unknown"}, "format for tool calls is unknown"),
        ({"tools": [tool("f", closed(a={"contains": {}}), strict=True)]}, "of the tool 'f'"),
        ({"logit_bias": {"x": 1}}, "'x' is not a token id"),
        ({"logit_bias": {"1": 101}}, "from -100 to 100"),
        ({"reasoning_effort": "huge"}, "reasoning_effort must be"),
        ({"suffix": "x"}, "suffix"),
    ],
)
def test_refusals(server, body, saying):
    assert saying in server.refuses(CHAT, {"messages": ASKS} | body)["message"]


def test_forced_tokens_take_no_step_of_their_own(server):
    steps = server.metric("steps_total")
    body = {"model": "lively", "prompt": "a", "guided_regex": "\x01{60}", "max_tokens": 99}
    assert server.json("/v1/completions", body)["usage"]["completion_tokens"] == 60
    assert server.metric("steps_total") - steps <= 6


def test_responses_whole_and_streamed(server):
    body = {"input": "Hi", "tools": FLAT_TOOLS}
    whole = server.json(RESPONSES, body)
    reasoning, text, call = whole["output"]
    assert (reasoning["content"][0]["text"], text["content"][0]["text"]) == (
        "Hm, well.",
        "One moment.",
    )
    assert (call["name"], call["arguments"], whole["status"]) == (
        "time",
        '{"utc": true}',
        "completed",
    )
    assert whole["usage"]["output_tokens_details"] == {"reasoning_tokens": 3}
    events = parse_named_events(server.request(RESPONSES, body | {"stream": True}).content)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert done == events[-1]["response"]["output"]
    assert [item | {"id": 0} for item in done] == [item | {"id": 0} for item in whole["output"]]
    cut = server.json(RESPONSES, body | {"max_output_tokens": 2})
    assert (cut["status"], cut["incomplete_details"]) == (
        "incomplete",
        {"reason": "max_output_tokens"},
    )
    assert (
        "nothing is stored"
        in server.refuses(RESPONSES, body | {"previous_response_id": "x"})["message"]
    )


def test_messages_whole_and_streamed(server):
    body = {"messages": ASKS, "tools": THEIR_TOOLS, "max_tokens": 20}
    whole = server.json(MESSAGES, body)
    thinking, text, use = whole["content"]
    assert (thinking["thinking"], text["text"], use["input"]) == (
        "Hm, well.",
        "One moment.",
        {"utc": True},
    )
    events = parse_named_events(server.request(MESSAGES, body | {"stream": True}).content)
    assert [events[0]["type"], events[-1]["type"]] == ["message_start", "message_stop"]
    assert whole["stop_reason"] == events[-2]["delta"]["stop_reason"] == "tool_use"
    stopped = server.json(MESSAGES, body | {"stop_sequences": ["never", "mom"]})
    assert (stopped["stop_reason"], stopped["stop_sequence"]) == ("stop_sequence", "mom")
    refusal = server.request(MESSAGES, body | {"n": 2})
    assert (refusal.status, json.loads(refusal.content)["error"]["type"]) == (
        400,
        "invalid_request_error",
    )


def test_the_three_protocols_give_one_prompt(server):
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "time", "arguments": '{"utc": true}'},
    }
    chat = [
        {"role": "system", "content": "Be brief."},
        *ASKS,
        {"role": "assistant", "content": "So:", "reasoning": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "noon"},
    ]
    items = [
        *ASKS,
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "So:"}],
        },
        {"type": "function_call", "call_id": "c", **call["function"]},
        {"type": "function_call_output", "call_id": "c", "output": "noon"},
    ]
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": ""},
        {"type": "text", "text": "So:"},
        {"type": "tool_use", "id": "c", "name": "time", "input": {"utc": True}},
    ]
    result = {
        "type": "tool_result",
        "tool_use_id": "c",
        "content": [{"type": "text", "text": "noon"}],
    }
    turns = [*ASKS, {"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
    theirs = {"messages": turns, "system": "Be brief.", "tools": THEIR_TOOLS}
    ours = {"input": items, "instructions": "Be brief.", "tools": FLAT_TOOLS}
    common = {"model": "lively", "seed": 1, "temperature": 1, "tool_choice": "required"}
    common |= (done := {"chat_template_kwargs": {"opens": "<think></think>"}})
    first = server.json(
        CHAT, common | {"messages": chat, "tools": TOOLS, "parallel_tool_calls": False}
    )
    wanted = first["choices"][0]["message"]["tool_calls"][0]["id"]  # which follows from the prompt
    assert (
        server.json(RESPONSES, common | ours | {"parallel_tool_calls": False})["output"][-1][
            "call_id"
        ]
        == wanted
    )
    choice = {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}}
    assert server.json(MESSAGES, common | theirs | choice)["content"][-1]["id"] == wanted
    counted = server.json(f"{MESSAGES}/count_tokens", theirs | done | {"model": "lively"})
    assert counted == {"input_tokens": first["usage"]["prompt_tokens"]}


def test_several_models(server):
    names = [each["id"] for each in server.json("/v1/models")["data"]]
    assert names == ["scripted", "lively", "unknown", "bert"]
    assert server.json("/classify", {"input": [[5, 6]]})["model"] == "bert"
    assert "'unknown', 'bert'" in server.refuses(CHAT, {"model": "x"}, 404)["message"]
    fails(
        "serve", tiny.MODELS / "gpt2", tiny.MODELS / "gpt2", status=2, saying="two models are named"
    )


def test_a_busy_model_keeps_no_other_waiting(server):
    endless = {"model": "lively", "prompt": "a", "n": 64, "ignore_eos": True, "max_tokens": 4000}
    busy = server.send("/v1/completions", endless)
    wait_until(lambda: server.metric("rows_running") > 1)
    assert message(server)["content"] == "".join(SCRIPT)
    assert server.metric("requests_active") == 1
    busy.close()


def test_the_key_guards_every_route_and_pages_need_their_origin(tmp_path):
    page = {"Origin": "http://localhost:3000"}
    with Server(chat_model(tmp_path), "--api-key", "sesame", "--cors", page["Origin"]) as guarded:
        body = {"messages": ASKS, "max_tokens": 1}
        for path in (RESPONSES, MESSAGES, f"{MESSAGES}/count_tokens"):
            for headers in ({}, {"x-api-key": "sesam"}, page):
                assert guarded.request(path, body, headers=headers).status == 401
        answer = guarded.request(MESSAGES, body, headers=page | {"x-api-key": "sesame"})
        assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (
            200,
            page["Origin"],
        )
        asks = {"Access-Control-Request-Headers": "x-api-key"}
        answer = guarded.request(CHAT, method="OPTIONS", headers=page | asks)
        assert (answer.status, answer.headers["Access-Control-Allow-Headers"]) == (204, "x-api-key")
        answer = guarded.request(CHAT, method="OPTIONS", headers={"Origin": "http://localhost:1"})
        assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (401, None)
    with Server(tiny.MODELS / "gpt2", "--cors", page["Origin"]) as keyless:
        assert keyless.request("/v1/models", headers=page).status == 200
        assert keyless.request("/v1/models", headers={"Origin": "http://localhost:1"}).status == 403
    fails(
        "serve", tiny.MODELS / "gpt2", "--cors", "http://localhost/", status=2, saying="one origin"
    )


def mixed_request(number):
    """There are more schemas than the cache of grammars holds."""
    schema = closed(n={"type": "integer", "maximum": number}, s={"type": "string", "maxLength": 3})
    common = {"seed": number, "temperature": 1, "max_tokens": 24}
    kinds = [
        (CHAT, {"messages": ASKS, **schema_format(schema)}),
        (
            CHAT,
            {
                "messages": ASKS,
                "tools": [tool("f", schema)],
                "tool_choice": "required",
                "max_tokens": 70,
            },
        ),
        (CHAT, {"messages": ASKS, "tools": TOOLS, "n": 2}),
        (
            "/v1/completions",
            {"prompt": "a", "structured_outputs": {"regex": f"[a-z]{{5}}{number}"}},
        ),
        (RESPONSES, {"input": "Hi", "text": {"format": {"type": "json_schema", "schema": schema}}}),
        (
            MESSAGES,
            {"messages": ASKS, "tools": [{"name": "f", "input_schema": schema, "strict": True}]},
        ),
    ]
    path, body = kinds[number % len(kinds)]
    return path, common | body


def essence(answer):
    items = [item | {"id": None} for item in answer.get("output", [])]
    return [answer.get("choices"), answer.get("content"), items, answer["usage"]]


@pytest.mark.parametrize("count", [120, pytest.param(10_000, marks=pytest.mark.exhaustive)])
def test_mixed_requests_give_their_solo_answers_in_flat_memory(count, tmp_path):
    requests = [mixed_request(number) for number in range(min(count // 4, 300))]
    one_heap = {"MALLOC_ARENA_MAX": "1"}  # or each thread's own would swell and shrink by chance
    with Server(chat_model(tmp_path), "--threads", 2, env=one_heap) as crowded:
        solo = [essence(crowded.json(*request)) for request in requests]

        def ask(turn):
            draw = random.Random(turn)
            number = draw.randrange(len(requests))
            path, body = requests[number]
            if draw.random() > 0.15:
                assert essence(crowded.json(path, body)) == solo[number]
                return
            connection = crowded.send(path, body | {"stream": True})
            if draw.random() < 0.5:
                connection.getresponse().read(1)
            connection.close()

        sizes = []
        with ThreadPoolExecutor(16) as pool:
            for part in range(4):
                list(pool.map(ask, range(part * count // 4, (part + 1) * count // 4)))
                wait_until(lambda: crowded.metric("requests_active") == 0)
                sizes.append(crowded.status_field("VmRSS"))
        print("KB resident:", sizes)
        assert count < 10_000 or sizes[-1] < 1.1 * sizes[1]
