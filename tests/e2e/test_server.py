"""What the server answers: the command's results, in OpenAI's shapes."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tiny
from harness import rows
from serving import Server, strict_json

LLAMA = tiny.MODELS / "llama"
T5 = tiny.MODELS / "t5-gated"
COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Is the kettle on?"}]


@pytest.fixture(scope="module")
def server():
    with Server(LLAMA, "--batch-size", 12, "--chunk-size", 16) as running:
        yield running


def alone(row, model=LLAMA):
    """What the command gives for a request's body."""
    names = {"prompt": "text", "max_tokens": "max_new_tokens", "min_tokens": "min_new_tokens"}
    return rows("generate", model, stdin=[{names.get(key, key): row[key] for key in row}])[0]


def outcome(choice):
    """A choice, as a row of the command."""
    listed = choice["logprobs"]
    chat = "message" in choice
    return {
        "text": choice["message"]["content"] if chat else choice["text"],
        "ids": choice["token_ids"],
        "logprobs": [t["logprob"] for t in listed["content"]] if chat else listed["token_logprobs"],
        "finish_reason": choice["finish_reason"],
    }


def merge(whole, part):
    for key, value in part.items():
        if key == "index" or whole.get(key) is None:
            whole[key] = value
        elif isinstance(value, dict):
            merge(whole[key], value)
        elif value is not None:
            whole[key] += value


def gathered(events):
    """A stream's choices, as a whole answer has them."""
    choices = {}
    for choice in (choice for event in events for choice in event["choices"]):
        whole = choices.setdefault(choice["index"], {})
        assert not whole.get("finish_reason")
        merge(whole, {"message" if key == "delta" else key: choice[key] for key in choice})
    return [choices[index] for index in sorted(choices)]


def varied_request(number):
    prompt = "The shop shuts at noon. " * (number % 5) + f"Zwei Hunde {number // 2}"
    settings = [
        {"temperature": 0},
        {"temperature": 0.9, "top_p": 0.9},
        {"top_k": 7, "repetition_penalty": 1.3, "stop": ["e", " t"]},
        {"min_p": 0.02, "presence_penalty": 0.5, "frequency_penalty": -0.2, "min_tokens": 9},
    ][number % 4]
    given = (
        {"messages": [{"role": "user", "content": prompt}]} if number % 3 else {"prompt": prompt}
    )
    return given | settings | {"max_tokens": 20 + 3 * number, "seed": number}


@pytest.mark.cross
def test_each_of_32_clients_gets_the_commands_bits(server):
    def ask(number):
        body = varied_request(number) | {"return_token_ids": True}
        path, logprobs = (CHAT, True) if "messages" in body else (COMPLETIONS, 0)
        body["logprobs"] = logprobs
        if number % 8 < 4:
            return outcome(gathered(server.events(path, body))[0])
        return outcome(server.json(path, body)["choices"][0])

    with ThreadPoolExecutor(32) as clients:
        answers = list(clients.map(ask, range(32)))
    assert answers == [alone(varied_request(number)) for number in range(32)]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (COMPLETIONS, {"prompt": ["Two", "使用"], "n": 9, "logprobs": 3, "stop": "th"}),
        (COMPLETIONS, {"prompt": "Two dogs", "echo": True, "logprobs": 1}),
        (COMPLETIONS, {"prompt": "Two dogs", "echo": True, "logprobs": 1, "max_tokens": 0}),
        (COMPLETIONS, {"prompt": "", "max_tokens": 0}),
        (CHAT, {"messages": HELLO, "n": 3, "logprobs": True, "top_logprobs": 20}),
        (CHAT, {"messages": HELLO, "max_tokens": 0}),
    ],
)
def test_a_stream_adds_up_to_the_whole_answer(server, path, body):
    body = {"max_tokens": 30, "temperature": 1.0, "seed": 5} | body
    whole = server.json(path, body)
    events = server.events(path, body | {"stream_options": {"include_usage": True}})
    assert gathered(events) == whole["choices"]
    assert [event["usage"] for event in events] == [None] * (len(events) - 1) + [whole["usage"]]
    assert len({event["id"] for event in events} | {whole["id"]}) == 2


def test_choices_are_the_commands_repeated_rows(server):
    texts = ["Two dogs", "The kettle"]
    body = {"prompt": texts, "n": 3, "temperature": 1, "return_token_ids": True}
    answer = server.json(COMPLETIONS, body)
    options = ["--repeat", 3, "--temperature", 1, "--max-new-tokens", 16, "--seed", answer["seed"]]
    wanted = [row["ids"] for row in rows("generate", LLAMA, *texts, *options)]
    assert [choice["token_ids"] for choice in answer["choices"]] == wanted
    inputs = sum(len(row["input_ids"]) for row in rows("tokenize", LLAMA, *texts))
    new = sum(map(len, wanted))
    assert list(answer["usage"].values()) == [inputs, new, inputs + new]
    assert server.json(COMPLETIONS, body)["seed"] != answer["seed"]


def test_an_echoed_prompt_has_its_scores(server):
    prompt = "The tea is in the tin"
    body = {"prompt": prompt, "echo": True, "logprobs": 2, "max_tokens": 0}
    (choice,) = server.json(COMPLETIONS, body)["choices"]
    listed = choice["logprobs"]
    assert choice["text"] == prompt
    assert listed["token_logprobs"] == [None, *rows("score", LLAMA, prompt)[0]["logprobs"]]
    assert "".join(listed["tokens"]) == "<s>" + prompt
    for token, logprob, top, offset in list(zip(*listed.values(), strict=True))[1:]:
        assert prompt[offset:].startswith(token)
        assert top[token] == logprob and len(top) in (2, 3)


def test_the_bytes_of_tokens_spell_the_text(server):
    body = {"messages": HELLO, "logprobs": True, "temperature": 50, "top_k": 0, "seed": 1, "n": 12}
    seen = set()
    for choice in server.json(CHAT, body | {"skip_special_tokens": False})["choices"]:
        spelt = b"".join(bytes(token["bytes"]) for token in choice["logprobs"]["content"])
        assert spelt.decode(errors="replace") == choice["message"]["content"]
        seen.update(spelt)
    assert len(seen) > 240


def test_ids_and_beams(server):
    ids = server.json("/tokenize", {"prompt": "Two dogs"})["tokens"]
    assert ids == rows("tokenize", LLAMA, "Two dogs")[0]["input_ids"]
    wanted = alone({"prompt": "Two dogs", "beams": 3, "max_tokens": 16})["text"]
    for prompt in (ids, [ids]):
        answer = server.json(COMPLETIONS, {"prompt": prompt, "beams": 3})
        assert answer["choices"][0]["text"] == wanted


def test_messages_reach_the_template_as_transformers_has_them(tmp_path):
    (tmp_path / "dump.jinja").write_text("{{ [messages, tools, a, b] | tojson }}")
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    tools = [{"type": "function", "function": {"name": "f"}}]
    messages = [
        {"role": "developer", "content": parts},
        {"role": "assistant", "content": None, "tool_calls": [{"function": {"arguments": "{}"}}]},
    ]
    adapted = [
        {"role": "system", "content": "one\ntwo"},
        {"role": "assistant", "content": "", "tool_calls": [{"function": {"arguments": {}}}]},
    ]
    options = ["--template-var", "a=1", "--template-var", "b=2"]
    with Server(LLAMA, "--chat-template", tmp_path / "dump.jinja", *options) as server:
        body = {"messages": messages, "tools": tools, "chat_template_kwargs": {"b": 3}}
        ids = server.json("/tokenize", body)["tokens"]
    (row,) = rows("detokenize", LLAMA, stdin=[{"input_ids": ids}])
    assert json.loads(row["text"]) == [adapted, tools, 1, 3]


def test_a_templates_refusal_names_no_folder(tmp_path):
    (tmp_path / "strict.jinja").write_text("{{ raise_exception('Roles must alternate') }}")
    with Server(LLAMA, "--chat-template", tmp_path / "strict.jinja") as server:
        message = server.refuses(CHAT, {"messages": HELLO})["message"]
    assert "Roles must alternate" in message and "/" not in message


def test_the_models_name(server):
    (listed,) = server.json("/v1/models")["data"]
    assert listed["id"] == "llama" and listed == server.json("/v1/models/llama")
    assert server.json(COMPLETIONS, {"model": "llama", "prompt": "a"})["model"] == "llama"
    assert server.refuses("/v1/models/gpt-4", status=404)["code"] == "model_not_found"
    for name in ("gpt-4", str(T5), str(LLAMA)):
        assert server.refuses(COMPLETIONS, {"model": name, "prompt": "a"}, 404)["param"] == "model"


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        (COMPLETIONS, "logit_bias", {"5": "up"}),
        (COMPLETIONS, "suffix", "x"),
        (COMPLETIONS, "best_of", 2),
        (COMPLETIONS, "mirostat", 2),
        (COMPLETIONS, "temperature", "hot"),
        (COMPLETIONS, "temperature", float("nan")),
        (COMPLETIONS, "top_p", 1.5),
        (COMPLETIONS, "max_tokens", -2),
        (COMPLETIONS, "n", 0),
        (COMPLETIONS, "logprobs", 21),
        (COMPLETIONS, "stream", "yes"),
        (COMPLETIONS, "stop", ["a" * 1025]),
        (COMPLETIONS, "stop", ["a"] * 17),
        (COMPLETIONS, "prompt", None),
        (COMPLETIONS, "prompt", []),
        (COMPLETIONS, "prompt", [1, "a"]),
        (COMPLETIONS, "prompt", [2**32 + 1]),
        (COMPLETIONS, "prompt", ["a"] * 2049),
        (COMPLETIONS, "prompt", [1] * 257),
        (CHAT, "chat_template", "{{ 1 }}"),
        (CHAT, "response_format", {"type": "json_schema"}),
        (CHAT, "tools", [{"type": "function"}]),
        (CHAT, "tool_choice", "required"),
        (CHAT, "top_logprobs", 2),
        (CHAT, "messages", []),
        (CHAT, "messages", ["hi"]),
        (CHAT, "messages", [{"role": "user", "content": 1}]),
        (CHAT, "messages", [{"role": "user", "content": [{"type": "image_url"}]}]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_or_unsupported_parameter_is_named(server, path, name, value):
    body = {"messages": HELLO} if path == CHAT else {"prompt": "a"}
    error = server.refuses(path, body | {name: value})
    assert error["param"] == name and name in error["message"]


def test_parameters_that_change_nothing_are_accepted(server):
    body = {"messages": HELLO, "max_tokens": 5}
    neutral = {"user": "u", "logit_bias": {}, "response_format": {"type": "text"}, "tools": []}
    neutral |= {"tool_choice": "auto", "stop": [], "audio": None, "n": 1, "presence_penalty": 0}
    assert server.json(CHAT, body | neutral)["choices"] == server.json(CHAT, body)["choices"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_input_among_good_ones_is_numbered(server, stream):
    error = server.refuses(COMPLETIONS, {"prompt": [[1], [1, 301]], "stream": stream})
    assert "input 1: id 301" in error["message"]


def test_an_error_after_a_stream_began_is_its_last_event(server):
    response = server.request(COMPLETIONS, {"prompt": [[1]] * 12 + [[301]], "stream": True})
    last = response.content.split(b"\n\n")[-2].removeprefix(b"data: ")
    assert "input 12" in strict_json(last)["error"]["message"]


def test_the_wrong_route_for_a_model_names_the_right_one(server):
    assert "use /v1/completions" in server.refuses("/classify", {"input": "a"})["message"]
    with Server(tiny.MODELS / "gpt2") as plain:
        assert "no chat template" in plain.refuses(CHAT, {"messages": HELLO})["message"]


def test_a_model_without_a_tokenizer_runs_on_ids():
    model = tiny.MODELS / "mistral"
    with Server(model) as server:
        (choice,) = gathered(server.events(COMPLETIONS, {"prompt": [3, 4]}))
        assert "no tokenizer" in server.refuses(COMPLETIONS, {"prompt": "a"})["message"]
    assert choice["token_ids"] == alone({"input_ids": [3, 4], "max_tokens": 16}, model)["ids"]


def test_translations_and_embeddings_are_the_commands():
    texts = [f"The shop shuts at noon{'.' * number}" for number in range(40)]
    with Server(T5, "--served-name", "mine/t5") as server:
        body = {"model": "mine/t5", "input": texts}
        translated = server.json("/translate", body | {"beams": 2, "max_tokens": 9})["data"]
        floats = server.json("/v1/embeddings", body)["data"]
        packed = server.json("/v1/embeddings", body | {"encoding_format": "base64"})["data"]
        assert server.refuses("/v1/embeddings", body | {"dimensions": 999})["param"] == "dimensions"
        assert "Elvish" in server.refuses("/translate", body | {"to": "Elvish"})["message"]
    wanted = rows("translate", T5, *texts, "--beams", 2, "--max-new-tokens", 9)
    assert [{"text": row["text"], "ids": row["ids"]} for row in translated] == wanted
    vectors = [row["embedding"] for row in rows("embed", T5, *texts)]
    assert [row["embedding"] for row in floats] == vectors
    decoded = [base64.b64decode(row["embedding"]) for row in packed]
    assert decoded == [np.array(vector, "<f4").tobytes() for vector in vectors]


def test_classifications_are_the_commands():
    model, texts = tiny.MODELS / "bert", ["The kettle is on.", "Two dogs " * 99]
    with Server(model) as server:
        for pair in (None, "snow", ["tea", "tin"]):
            results = server.json("/classify", {"input": texts, "text_pair": pair})["data"]
            pairs = pair if isinstance(pair, list) else [pair] * 2
            given = [{"text": a, "text_pair": b} for a, b in zip(texts, pairs, strict=True)]
            first, second = rows("classify", model, stdin=given)
            assert results == [first | {"index": 0}, second | {"index": 1, "truncated": True}]
        error = server.refuses("/classify", {"input": texts, "text_pair": ["a"]})
        assert error["param"] == "text_pair"
