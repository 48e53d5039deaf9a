"""What clients really send is taken, and what they rely on comes back."""

import json

import pytest

import tiny
from harness import rows
from serving import Server

LLAMA = tiny.MODELS / "llama"
COMPLETIONS, CHAT, EMBEDDINGS = "/v1/completions", "/v1/chat/completions", "/v1/embeddings"
ASKS = {"role": "user", "content": "Time?"}
SAYS = {"role": "assistant", "content": "Noon."}
TOOLS = [{"type": "function", "function": {"name": "now"}}]

# As strict as the templates of Llama 3.1 and SmolLM2.
TEMPLATE = """
{{- tools[0].function.name if tools -}}
{%- for message in messages -%}
    {{- message.role + ': ' + message.content -}}
    {%- if 'tool_calls' in message -%}
        {{- raise_exception('Only one call') if message.tool_calls | length != 1 -}}
        {{- message.tool_calls[0].function.arguments | items | list -}}
    {%- endif -%}
{%- endfor -%}
"""


def calls(arguments, **more):
    call = {"id": "c1", "type": "function", "function": {"name": "now", "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]} | more


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


# As it is sent, and as it is meant.
HISTORIES = {
    "no content": (calls("{}"), calls({}, content="")),
    "null content": (calls('{"a": 1}', content=None), calls({"a": 1}, content="")),
    "no arguments": (calls("", content=""), calls({}, content="")),
    "nothing at all": ({"role": "assistant"}, SAYS | {"content": ""}),
    "null calls": (SAYS | {"tool_calls": None}, SAYS),
    "no calls": (SAYS | {"tool_calls": []}, SAYS),
    "parts": (SAYS | {"content": parts("No", "on.")}, SAYS | {"content": "No\non."}),
    "parts of a result": (
        {"role": "tool", "content": parts("12")},
        {"role": "tool", "content": "12"},
    ),
}


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    model = tiny.checkpoint("llama", tmp_path_factory.mktemp("strict"))
    (model / "chat_template.jinja").write_text(TEMPLATE)
    return model


@pytest.fixture(scope="module")
def server(strict):
    with Server(strict) as running:
        yield running


@pytest.mark.parametrize("command", ["template", "tokenize", "score"])
def test_a_file_may_hold_histories_as_clients_send_them(strict, command):
    sent, meant = (
        [{"messages": [ASKS, pair[side], ASKS]} for pair in HISTORIES.values()] for side in (0, 1)
    )
    sent.append({"messages": [ASKS], "tools": json.dumps(TOOLS)})
    meant.append({"messages": [ASKS], "tools": TOOLS})
    assert rows(command, strict, stdin=sent) == rows(command, strict, stdin=meant)


@pytest.mark.parametrize("name", HISTORIES)
def test_and_so_may_a_request(server, strict, name):
    sent, meant = ({"messages": [ASKS, message, ASKS]} for message in HISTORIES[name])
    (choice,) = server.json(CHAT, sent | {"max_tokens": 5, "return_token_ids": True})["choices"]
    (wanted,) = rows("generate", strict, "--max-new-tokens", 5, stdin=[meant])
    assert choice["token_ids"] == wanted["ids"]


OFF = {
    "OpenAI": {"prompt_cache_options": {"ttl": "30m"}, "stop": "", "functions": []},
    "vLLM": {"top_k": -1, "stop_token_ids": [], "continue_final_message": False, "bad_words": []}
    | {"use_beam_search": False, "include_stop_str_in_output": False, "priority": 0, "best_of": 1}
    | {"spaces_between_special_tokens": True, "echo": False, "min_tokens": 0, "stop": [""]},
    "llama.cpp": {"mirostat": 0, "mirostat_tau": 5.0, "typical_p": 1.0, "repeat_penalty": 1.0}
    | {"logit_bias": [], "grammar": "", "cache_prompt": True, "n_predict": -1, "n_probs": 0}
    | {"dry_multiplier": 0.0, "xtc_probability": 0, "id_slot": -1, "lora": []},
}


@pytest.mark.parametrize("path", [COMPLETIONS, CHAT])
@pytest.mark.parametrize("client", OFF)
def test_each_way_to_say_off_changes_nothing(server, path, client):
    body = {"max_tokens": 9} | ({"messages": [ASKS]} if path == CHAT else {"prompt": "Tea"})
    assert server.json(path, body | OFF[client])["choices"] == server.json(path, body)["choices"]


@pytest.mark.parametrize(
    "on", [{"bad_words": ["a"]}, {"typical_p": 0.5}, {"n_predict": 3}, {"grammar": "root ::= ("}]
)
def test_and_each_way_to_say_on_is_refused_by_name(server, on):
    assert [server.refuses(COMPLETIONS, {"prompt": "Tea"} | on)["param"]] == list(on)


def test_minus_one_lifts_a_limit(server, strict):
    def ids(**settings):
        settings |= {"ignore_eos": True, "seed": 1}
        (row,) = rows("generate", strict, stdin=[{"text": "Tea", "stop": ""} | settings])
        body = {"prompt": "Tea", "return_token_ids": True} | settings
        assert server.json(COMPLETIONS, body)["choices"][0]["token_ids"] == row["ids"]
        return row["ids"]

    hot = {"temperature": 9, "max_new_tokens": 20}
    assert ids(top_k=-1, **hot) == ids(top_k=0, **hot) != ids(**hot)
    assert ids(top_k=-1, max_new_tokens=-1) == ids(max_new_tokens=1000)


def test_a_chats_answer_has_its_refusal_fields(server):
    body = {"messages": [ASKS], "max_tokens": 3, "logprobs": True}
    (whole,) = server.json(CHAT, body)["choices"]
    first = server.events(CHAT, body)[0]["choices"][0]
    for part in (whole["message"], whole["logprobs"], first["delta"], first["logprobs"]):
        assert part["refusal"] is None


def test_an_unknown_path_is_told_the_routes(server):
    message = server.refuses("/v1/chat/completion", {}, 404)["message"]
    for route in (f"POST {CHAT}", "POST /classify", "GET /v1/models", "GET /health"):
        assert route in message


def test_another_tokenizers_ids():
    advice, model = "check_embedding_ctx_length=False", tiny.MODELS / "bert"
    own = rows("tokenize", model, "Two dogs")[0]["input_ids"]
    with Server(model) as server:
        server.json(EMBEDDINGS, {"input": [own, "Two dogs"]})
        server.json(EMBEDDINGS, {"input": [own[1:-1]], "add_special_tokens": False})
        assert advice in server.refuses(EMBEDDINGS, {"input": [own, [8221]]})["message"]
        assert advice not in server.log()
        for ids in (own[1:-1], own[1:], own[:1]):
            server.json(EMBEDDINGS, {"input": [ids]})
        assert server.log().count(advice) == 1
