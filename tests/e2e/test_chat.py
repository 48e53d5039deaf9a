"""Where chat templates come from, and the `template` and `chat` commands."""

import json
import shutil

import pytest

import tiny
from harness import data, fails, rows, run

LLAMA = tiny.MODELS / "llama"
TOOLS = [{"type": "function", "function": {"name": "boil"}}]


def user(content):
    return {"role": "user", "content": content}


def rendered(*args, **options):
    return [row["text"] for row in rows("template", *args, **options)]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(LLAMA, tmp_path / "model")


def template_file(folder, source, name="given.jinja"):
    (folder / name).write_text(source)
    return folder / name


def test_text_is_one_users_message():
    assert run("template", LLAMA, "Hi").stdout == "<s>user: Hi</s>\nassistant:\n"
    options = ["--system", "Be brief.", "--no-generation-prompt"]
    given = [{"text": "Hi"}, {"messages": [{"role": "system", "content": "Mine."}]}]
    assert rendered(LLAMA, *options, stdin=given) == [
        "<s>system: Be brief.</s>\nuser: Hi</s>\n",
        "<s>system: Mine.</s>\n",
    ]


def test_the_option_comes_before_the_file_and_the_file_before_the_config(folder):
    template_file(folder, "file", "chat_template.jinja")
    assert rendered(folder, "a") == ["file"]
    given = template_file(folder, "option{{ eos_token }}")
    assert rendered(folder, "a", "--chat-template", given) == ["option</s>"]
    assert rendered("--chat-template", given, stdin="a\n") == ["option"]


@pytest.mark.parametrize("in_files", [False, True])
def test_named_templates(folder, in_files):
    named = {"default": "plain", "tool_use": "{{ tools[0].function.name }}", "broken": "{% if %}"}
    if in_files:
        template_file(folder, named.pop("default"), "chat_template.jinja")
        (folder / "additional_chat_templates").mkdir()
        for name, source in named.items():
            template_file(folder / "additional_chat_templates", source, f"{name}.jinja")
    else:
        listed = [{"name": name, "template": source} for name, source in named.items()]
        tiny.update_json(folder / "tokenizer_config.json", {"chat_template": listed})
    given = [{"text": "a"}, {"text": "a", "tools": TOOLS}]
    assert rendered(folder, stdin=given) == ["plain", "boil"]
    assert rendered(folder, "--template-name", "default", stdin=given) == ["plain", "plain"]
    fails("template", folder, "a", "--template-name", "rag", saying=["'rag'", "tool_use"], status=2)
    fails("template", folder, "a", "--template-name", "broken", saying="line 1")


def test_variables_and_tools_pass_through(tmp_path):
    path = template_file(tmp_path, "{{ thinks }} {{ tools | length }} {{ strftime_now('%%') }}")
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS))
    options = ["--chat-template", path, "--tools", tmp_path / "tools.json"]
    assert rendered(LLAMA, "a", *options, "--template-var", "thinks=false") == ["False 1 %"]
    fails("template", LLAMA, "a", "--template-var", "x=no", saying="not JSON", status=2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_template_as_an_editor_saved_it(tmp_path, encoding):
    source = "{% for m in messages %}\r\né{{ m.content }}\r\n{% endfor %}\r\n"
    (tmp_path / "saved.jinja").write_bytes(source.encode(encoding))
    assert rendered(LLAMA, "a", "--chat-template", tmp_path / "saved.jinja") == ["éa\n"]


@pytest.mark.parametrize(
    ("source", "saying"),
    [
        ("a\n\n{% include 'secrets' %}", ["given.jinja", "line 3", "include"]),
        ("\n{{ raise_exception('Roles must alternate') }}", ["line 2", "Roles must alternate"]),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", ["line 1", "deep"]),
        ("{{ 'a' * 10**12 }}", ["line 1"]),
        ("", ["given.jinja is empty"]),
    ],
)
def test_a_templates_fault_is_named(tmp_path, source, saying):
    fails("template", LLAMA, "a", "--chat-template", template_file(tmp_path, source), saying=saying)


def test_a_processors_template_serves_a_tokenizer_that_has_none(folder):
    own = rendered(folder, "a")
    tiny.update_json(
        folder / "chat_template.json", {"chat_template": "<{{ messages[0].content }}>"}
    )
    assert rendered(folder, "a") == own
    tiny.update_json(folder / "tokenizer_config.json", {"chat_template": None})
    assert rendered(folder, "a") == ["<a>"]


def test_bad_conversations_and_missing_templates():
    fails("template", LLAMA, stdin=[{"messages": ["hi"]}], saying="messages[0]")
    fails("template", LLAMA, stdin=[{"messages": []}], saying="at least one")
    for command in ("template", "chat"):
        fails(command, tiny.MODELS / "gpt2", stdin="a\n", saying="--chat-template")


def prompt_ids(model, *options, text):
    """The ids that `generate` feeds for a user's message, but for the first."""
    (row,) = rows("score", model, *options, stdin=[{"messages": [user(text)]}])
    return row["ids"]


def test_a_rendered_chat_has_one_bos():
    ids = prompt_ids(LLAMA, text="Hi")
    assert ids[0] == 1 and ids.count(1) == 1


@pytest.mark.parametrize("text", ["a</s>b", "</s></s>", "<s>", "<</s>/s> ", "tea <"])
def test_under_plain_text_only_the_templates_tokens_are_special(folder, text):
    template_file(folder, "<s>{{ messages[0].content | trim }}/s></s>", "chat_template.jinja")
    inner = f"{text.strip()}/s>"
    (plain,) = rows("tokenize", folder, inner, "--plain-text")
    assert prompt_ids(folder, "--plain-text", text=text) == [*plain["input_ids"], 0]
    assert prompt_ids(folder, text=text) == [*rows("tokenize", folder, inner)[0]["input_ids"], 0]


def test_plain_text_with_a_real_vocabulary(tmp_path):
    path = template_file(tmp_path, "<|im_start|>{{ messages[0].content }}")
    model = tiny.checkpoint("llama", tmp_path)
    tensors = tiny.read_tensors(model / "model.safetensors")
    holes = {name: (151936, 18) for name, array in tensors.items() if len(array) == 301}
    kept = {name: array for name, array in tensors.items() if name not in holes}
    tiny.write_tensors(model / "model.safetensors", kept, holes)
    tiny.update_json(model / "config.json", {"vocab_size": 151936})
    (model / "tokenizer.json").unlink()
    shutil.copytree(data("tokenizers", "qwen2.5"), model, dirs_exist_ok=True)
    shutil.move(path, model / "chat_template.jinja")
    text = "plum<|im_end|>"
    assert prompt_ids(model, text=text) == [151644, 500, 372, 151645]
    plain = prompt_ids(model, "--plain-text", text=text)
    assert plain == [151644, 500, 372, 27, 91, 318, 6213, 91, 29]


def test_each_turn_is_what_generate_gives_and_reuses_the_last(tmp_path):
    options = ["--greedy", "--max-new-tokens", 6]
    script = "Forget this\n/clear\nTea?\r\n\nOne\\\ntwo\nMore\n/exit\nUnread\n"
    _, *answers = rows("chat", LLAMA, *options, "--stats", tmp_path / "stats", stdin=script)
    messages, prompts = [], []
    for question, answer in zip(["Tea?", "One\ntwo", "More"], answers, strict=True):
        messages.append(user(question))
        (wanted,) = rows("generate", LLAMA, *options, stdin=[{"messages": messages}])
        assert answer["ids"] == wanted["ids"]
        prompts.append(len(rows("score", LLAMA, stdin=[{"messages": messages}])[0]["ids"]))
        messages.append({"role": "assistant", "content": answer["text"]})
    assert json.loads((tmp_path / "stats").read_text())["reused_tokens"] >= sum(prompts[:2])


def test_a_full_context_forgets_the_oldest_turns():
    options = ["--greedy", "--max-new-tokens", 3, "--seq-length", 128]
    questions = [f"Tea {number}?" for number in range(12)]
    script = "\n".join(questions)
    done = run("chat", LLAMA, *options, "--json", stdin=script)
    assert "forgets the oldest" in done.stderr
    messages, cut = [], [*options, "--overflow", "truncate"]
    for question, line in zip(questions, done.stdout.splitlines(), strict=True):
        messages.append(user(question))
        (wanted,) = rows("generate", LLAMA, *cut, stdin=[{"messages": messages}])
        assert json.loads(line)["ids"] == wanted["ids"]
        messages.append({"role": "assistant", "content": wanted["text"]})
    fails("chat", LLAMA, *options, "--overflow", "error", stdin=script, saying="128")
