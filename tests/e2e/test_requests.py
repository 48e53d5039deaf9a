"""A request means the same to the command and the server, and each names its own options."""

import json
import re

import pytest

import tiny
from harness import ROOT, fails, rows, run
from serving import Server

LLAMA = tiny.MODELS / "llama"
COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
LIMIT = 96
CUT = ["--seq-length", LIMIT, "--overflow", "truncate"]
SYSTEM = {"role": "system", "content": "Be brief."}

# For each decoding field, a value, and the settings without which it would mean nothing.
SAMPLED = {"temperature": 1.0}
DECODING = {
    "max_new_tokens": (3, {}),
    "max_length": (9, {"max_new_tokens": None}),
    "min_new_tokens": (5, {"eos_token_id": list(range(16))}),
    "min_length": (12, {"eos_token_id": list(range(16))}),
    "sample": (True, {}),
    "temperature": (0.7, {}),
    "top_k": (2, SAMPLED),
    "top_p": (0.3, SAMPLED),
    "min_p": (0.6, SAMPLED),
    "presence_penalty": (-2, {}),
    "frequency_penalty": (-2, {}),
    "repetition_penalty": (0.2, {}),
    "no_repeat_ngram_size": (1, {"repetition_penalty": 0.2}),
    "seed": (9, SAMPLED),
    "beams": (3, {}),
    "length_penalty": (-3, {"beams": 3, "eos_token_id": list(range(16))}),
    "early_stopping": ("never", {"beams": 3, "eos_token_id": list(range(16))}),
    "stop": (["K", "t"], {}),
    "eos_ids": (list(range(16)), {}),
    "stop_ids": (list(range(16)), {}),
    "logit_bias": ({"70": 9}, {}),
    "pad_id": (5, {}),
    "ignore_eos": (True, {"eos_token_id": list(range(16))}),
    "skip_special_tokens": (False, {}),
}
OPTIONS = {"eos_ids": "eos_token_id", "stop_ids": "stop_token_ids", "pad_id": "pad_token_id"}


def strings(path):
    """The string literals of a C file."""
    pieces = re.findall(
        r"""/\*.*?\*/|//[^\n]*|'(?:\\.|[^'\\])+'|"(?:\\.|[^"\\])*\"""", path.read_text(), re.DOTALL
    )
    return [piece for piece in pieces if piece.startswith('"')]


def library_strings():
    sources = [path for path in (ROOT / "src").rglob("*") if path.suffix in (".c", ".h")]
    return [(path.name, text) for path in sources for text in strings(path)]


def decoding_fields():
    """The names and aliases in the library's table."""
    table = (ROOT / "src" / "base" / "request_fields.c").read_text()
    found = re.findall(r"FIELD\((\w+), \w+, ([^)]*)\),\s+\.decoding = true", table)
    return {name: re.findall(r'"(\w+)"', aliases) for name, aliases in found}


@pytest.fixture(scope="module")
def server():
    with Server(LLAMA) as running:
        yield running


@pytest.fixture(scope="module")
def cutting():
    with Server(LLAMA, *CUT) as running:
        yield running


def user(content):
    return {"role": "user", "content": content}


def history(turns):
    pairs = [[user(f"Tea {i}?"), {"role": "assistant", "content": "Yes."}] for i in range(turns)]
    return [message for pair in pairs for message in pair]


def test_the_librarys_messages_name_no_flag():
    assert [found for found in library_strings() if re.search(r"(?<!\w)--[a-z]", found[1])] == []


def test_each_name_that_a_message_marks_is_in_the_header_and_has_a_flag():
    marked = {name for _, text in library_strings() for name in re.findall(r"`(\w+)`", text)}
    table = (ROOT / "cli" / "options" / "spelling.c").read_text()
    flags = dict(re.findall(r'{"(\w+)", "(--[a-z-]+)"}', table))
    assert {"cache_size", "overflow"} <= marked <= flags.keys()
    header = (ROOT / "include" / "loquo.h").read_text() + (ROOT / "hub" / "hub.h").read_text()
    assert [name for name in flags if not re.search(rf"[ *]{name}[;,]", header)] == []
    commands = ["generate", "classify", "embed", "tag", "prepare", "export", "selftest"]
    helps = "".join(run("help", name).stdout for name in commands)
    assert [flag for flag in flags.values() if f"  {flag} " not in helps] == []


def test_the_command_and_the_server_name_the_flag():
    small = ["--cache-size", 1]
    fails("generate", LLAMA, "a", *small, saying="raise --cache-size")
    skipped = run("generate", LLAMA, "a", *small, "--on-error", "skip", "--json", status=3)
    assert "raise --cache-size" in json.loads(skipped.stdout)["error"]
    assert "raise --cache-size" in skipped.stderr
    with Server(LLAMA, *small) as server:
        assert "raise --cache-size" in server.refuses(COMPLETIONS, {"prompt": "a"})["message"]


def test_a_templates_own_backticks_stay(tmp_path):
    (tmp_path / "t.jinja").write_text("{{ raise_exception('give `tools` or `system`') }}")
    options = ["--chat-template", tmp_path / "t.jinja"]
    fails("generate", LLAMA, "a", *options, saying="give `tools` or `system`")


def test_every_decoding_field_has_a_case():
    assert DECODING.keys() == decoding_fields().keys()


def as_flags(settings):
    for name, value in settings.items():
        flag = f"--{name}"
        if name == "stop":
            yield from (f"{flag}={text}" for text in value)
        elif isinstance(value, dict):
            yield from (f"{flag}={key}={each}" for key, each in value.items())
        elif isinstance(value, list):
            yield f"{flag}={','.join(map(str, value))}"
        elif isinstance(value, bool):
            yield flag if value else "--keep-special-tokens"
        elif value is not None:
            yield f"{flag}={value}"


@pytest.mark.parametrize("field", DECODING)
def test_a_field_is_the_same_as_a_flag_a_rows_key_and_a_parameter(server, field):
    value, others = DECODING[field]
    common = {"max_new_tokens": 24, "seed": 1} | others
    given = common | {OPTIONS.get(field, field): value}
    (wanted,) = rows("generate", LLAMA, "Two dogs", *as_flags(given))
    assert rows("generate", LLAMA, stdin=[{"text": "Two dogs"} | given]) == [wanted]
    common.pop(field, None)
    for name in [field, *decoding_fields()[field]]:
        body = common | {"prompt": "Two dogs", "return_token_ids": True, name: value}
        (choice,) = server.json(COMPLETIONS, body)["choices"]
        assert (choice["token_ids"], choice["text"]) == (wanted["ids"], wanted["text"])
        assert server.refuses(COMPLETIONS, body | {name: {"a": {}}})["param"] == name


def test_a_rows_list_replaces_the_command_lines_for_that_row_alone():
    common = ["generate", LLAMA, "--max-new-tokens", 24]
    many = {"text": "Two dogs", "stop": [f"<{i}>" for i in range(20000)]}
    found = rows(*common, "--stop", "K", "--stop", "t", stdin=[many, {"text": "Two dogs"}])
    assert found[0] == rows(*common, "Two dogs")[0] != found[1]
    assert found[1] == rows(*common, "Two dogs", "--stop", "K", "--stop", "t")[0]


def test_a_row_that_is_not_greedy_asks_for_nothing():
    common = ["generate", LLAMA, "--max-new-tokens", 12, "--seed", 1]
    assert rows(*common, stdin=[{"text": "a", "greedy": False}]) == rows(*common, "a")


def test_a_clients_messages_are_normalised_for_the_command_too(server):
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    sent = [
        {"role": "developer", "content": parts},
        {"role": "assistant", "content": None, "tool_calls": [{"function": {"arguments": "{}"}}]},
        user("Tea?"),
    ]
    text = "<s>system: one\ntwo</s>\nassistant: </s>\nuser: Tea?</s>\nassistant:"
    (wanted,) = rows("tokenize", LLAMA, text, "--no-special-tokens")
    assert rows("score", LLAMA, stdin=[{"messages": sent}])[0]["ids"] == wanted["input_ids"]
    assert server.json("/tokenize", {"messages": sent})["tokens"] == wanted["input_ids"]


@pytest.mark.parametrize("turns", [0, 1, 2, 3, 4, 7, 40])
@pytest.mark.parametrize("new_tokens", [4, 200])
def test_a_long_conversation_loses_its_oldest_turns(cutting, turns, new_tokens):
    shorter = [[SYSTEM, *history(turns)[2 * i :], user("More?")] for i in range(turns + 1)]
    prompts = rows("tokenize", LLAMA, stdin=[{"messages": messages} for messages in shorter])
    sizes = [len(row["input_ids"]) for row in prompts]
    room = LIMIT - min(new_tokens, LIMIT // 2)
    fitting = [i for i, size in enumerate(sizes) if size <= room]
    dropped = 0 if sizes[0] < LIMIT else min([*fitting, turns])
    brief = ["--max-new-tokens", new_tokens]
    whole = ["generate", LLAMA, *brief, "--seq-length", LIMIT]
    (wanted,) = rows(*whole, stdin=[{"messages": shorter[dropped]}])
    assert rows("generate", LLAMA, *brief, *CUT, stdin=[{"messages": shorter[0]}]) == [wanted]

    body = {"messages": shorter[0], "max_tokens": new_tokens, "return_token_ids": True}
    answer = cutting.json(CHAT, body)
    (choice,) = answer["choices"]
    assert choice["token_ids"] == wanted["ids"]
    assert choice.get("truncated", False) == (dropped > 0)
    assert answer["usage"]["prompt_tokens"] == sizes[dropped]
    assert cutting.json("/tokenize", {"messages": shorter[0]})["count"] == sizes[0]


def test_the_last_question_is_never_cut(cutting):
    messages = [*history(2), user("9" * 200)]
    fails("generate", LLAMA, *CUT, stdin=[{"messages": messages}], saying="its earlier turns")
    assert cutting.refuses(CHAT, {"messages": messages})["code"] == "context_length_exceeded"


def test_a_chat_goes_on_past_its_limit():
    questions = [f"Is there tea number {i}?" for i in range(6)]
    options = [*CUT, "--max-new-tokens", 5]
    answers = rows("chat", LLAMA, *options, stdin="\n".join(questions))
    messages = []
    for question, answer in zip(questions, answers, strict=True):
        messages += [user(question), {"role": "assistant", "content": answer["text"]}]
    (wanted,) = rows("generate", LLAMA, *options, stdin=[{"messages": messages[:-1]}])
    assert answers[-1]["ids"] == wanted["ids"]
    fails("generate", LLAMA, "--seq-length", LIMIT, stdin=[{"messages": messages[:-1]}])


def test_the_server_fills_a_large_batch():
    """In as many steps as one row takes, give or take those that read the prompts."""
    count, tokens = 256, 12
    body = {"prompt": [[1]] * count, "max_tokens": tokens, "ignore_eos": True}
    options = ["--batch-size", count, "--no-speculation"]
    with Server(LLAMA, *options) as server:
        assert len(server.json(COMPLETIONS, body)["choices"]) == count
        assert server.metric("steps_total") < 2 * tokens


@pytest.mark.parametrize("device", ["cpu", "cpu:0", "auto", "auto:999"])
def test_a_device_that_is_there_or_optional_gives_the_same_bits(device):
    common = ["generate", LLAMA, "Two dogs", "--max-new-tokens", 4]
    assert rows(*common, "--device", device) == rows(*common)


@pytest.mark.parametrize("command", ["generate", "chat", "bench", "serve"])
@pytest.mark.parametrize("device", ["tpu:3", "cpu:1", "auto:x"])
def test_the_library_is_given_the_device_as_it_was_typed(command, device):
    port = ["--port", 0] if command == "serve" else []
    fails(command, LLAMA, "--device", device, *port, saying=f"device {device}")


def test_a_device_id_alone_falls_back_to_the_cpu_with_a_notice():
    common = ["generate", LLAMA, "Two dogs", "--max-new-tokens", 4]
    done = run(*common, "--device_id", 999)
    assert done.stdout == run(*common).stdout
    assert "running on the CPU: to insist on the GPU, give --device cuda:999" in done.stderr
    fails(*common, "--device", "cpu", "--device_id", 2, saying="device cpu:2")
