"""Files that were joined or typed, keys that look like settings, and slips on the command line."""

import json
import shutil

import pytest

import letters
from harness import fails, rows, run
from serving import Server
from tiny import MODELS, update_json

GPT2 = MODELS / "gpt2"
MARK = "\ufeff"


def read(tmp_path, name, content, *options, encoding="utf-8", **how):
    """The texts of a file's rows, and the notices."""
    (tmp_path / name).write_bytes(content.encode(encoding))
    (tmp_path / "echo.jinja").write_text("{{ messages[0].content }}")
    words = ["template", "--chat-template", tmp_path / "echo.jinja", "--input", tmp_path / name]
    done = run(*words, "--json", *options, **how)
    return [json.loads(line).get("text") for line in done.stdout.splitlines()], done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("a.txt", "a\n", "b\n"),
        ("a.txt", f"a\n{MARK}", f"b\n{MARK}"),
        ("a.csv", "text\na\n", "text\nb\n"),
        ("a.csv", "text,label\na,1\n", "b,0\n"),
        ("a.csv", '"text","label"\n"a",1\n', '"text","label"\n"b",0\n'),
        ("a.tsv", "text\tid\na\t1\n", "text\nb\n"),
    ],
)
def test_files_with_byte_order_marks_may_be_joined(tmp_path, name, first, second, encoding):
    assert read(tmp_path, name, MARK + first + MARK + second, encoding=encoding)[0] == ["a", "b"]


@pytest.mark.parametrize(
    "second", ["label,text\n0,b", "Text, Label\nb,0", "id,label,note,text\n7,0,x,b"]
)
def test_a_joined_table_may_spell_and_order_its_header_otherwise(tmp_path, second):
    assert read(tmp_path, "a.csv", f"text,label\na,1\n{second}\n")[0] == ["a", "b"]


def test_one_cell_that_is_a_heading_makes_no_header(tmp_path):
    assert read(tmp_path, "a.csv", "text,label\ntext,1\nb,label\n")[0] == ["text", "b"]


@pytest.mark.parametrize(
    ("content", "saying"),
    [
        ("text\na\ntext\nb\n", "line 3: this may be the header again"),
        (
            "id,text,label\n1,a,1\nid,text\n2,b\n",
            "line 3 is another header, which has no column",
        ),
        (f"text,label\na,1\n{MARK}review,label\nb,0\n", "line 3 is another header"),
    ],
)
def test_a_doubtful_second_header_is_named(tmp_path, content, saying):
    found, notices = read(tmp_path, "a.csv", content, status=1)
    assert found == ["a"] and saying in notices


@pytest.mark.parametrize(("header", "lead"), [("label,text", " "), ('label, "text"', "")])
def test_spaces_are_not_text_outside_quotes_or_where_the_header_has_them(tmp_path, header, lead):
    content = f'{header}\n1, "Hello"\n0,  " a, ""b""\nc" \n1, "Hi" she said\n0, plain\n'
    wanted = ["Hello", ' a, "b"\nc', f'{lead}"Hi" she said', f"{lead}plain"]
    assert read(tmp_path, "a.csv", content)[0] == wanted


def test_a_row_of_totals_gets_a_notice(tmp_path):
    found, notices = read(tmp_path, "a.csv", "id,text,stars\n1,a,4\n2,b,5\nTotal,,9\n")
    assert found == ["a", "b", ""] and "line 4 is the first row with no text" in notices


def test_a_named_encoding_overrules_a_byte_order_mark(tmp_path):
    found, _ = read(tmp_path, "a.txt", "ÿþé\n", "--encoding", "latin1", encoding="latin-1")
    assert found == ["ÿþé"]


@pytest.mark.parametrize(
    ("words", "key", "value", "saying"),
    [
        ("generate", "max_tokens", 2, 'passed over: to set it in a row, call it "max_new_tokens"'),
        ("generate", "logit_bias", {"5": 1}, "sets --logit-bias"),
        ("generate", "regex", "a", "constrains the answer"),
        ("generate", "response_format", {}, "passed over"),
        ("generate --greedy", "temperature", 21.5, "overrules --greedy"),
        ("generate --seed 3", "seed", 4, "overrules --seed"),
        ("generate", "stop", "Mill Road", "sets --stop"),
        ("score", "seq_length", 2, "passed over"),
    ],
)
def test_a_key_that_looks_like_a_setting_gets_one_notice(words, key, value, saying):
    more = [] if words == "score" else ["--max-new-tokens", 1]
    given = [{"text": "a b", key: value, "to": "Ann", "note": 1}] * 70
    notices = run(*words.split(), GPT2, *more, stdin=given).stderr
    (notice,) = (line for line in notices.splitlines() if "key" in line)
    assert f'"{key}"' in notice and saying in notice


def test_a_template_in_a_file_needs_no_model_before_its_texts(tmp_path):
    (tmp_path / "chat.jinja").write_text("{{ bos_token }}[{{ messages[0].content }}]")
    words = ["template", "--chat-template", tmp_path / "chat.jinja"]
    offline = {"HF_HUB_OFFLINE": 1}
    assert run(*words, "Hi", env=offline).stdout == "[Hi]\n"
    assert run(*words, "Hi there", "1/2", env=offline).stdout == "[Hi there]\n[1/2]\n"
    assert run(*words, MODELS / "llama", "Hi").stdout == "<s>[Hi]\n"
    fails(*words, "./absent", "Hi", saying="No such file")


def test_ids_that_only_pad_a_models_vocabulary_have_no_text(tmp_path):
    folder = letters.write(tmp_path / "letters")
    update_json(folder / "config.json", {"vocab_size": 64})
    assert run("detokenize", folder, "4 63 5").stdout == "a b\n"
    fails("detokenize", folder, "4 64", saying="no token has the id 64")


@pytest.mark.parametrize("options", [[], ["--offsets", "--tokens"]])
def test_tokenize_keeps_a_messages_special_tokens_as_text_as_generate_does(tmp_path, options):
    model = shutil.copytree(MODELS / "llama", tmp_path / "model")
    (model / "chat_template.jinja").write_text("<s>{{ messages[0].content }}</s>")
    given = [{"messages": [{"role": "user", "content": "the</s>"}]}]
    (found,) = rows("tokenize", model, "--plain-text", *options, stdin=given)
    (scored,) = rows("score", model, "--plain-text", stdin=given)
    (special,) = rows("tokenize", model, stdin=given)
    end = special["input_ids"][-1]
    assert found["input_ids"] == scored["ids"]
    assert (found["input_ids"].count(end), special["input_ids"].count(end)) == (1, 2)
    (cut,) = rows("tokenize", model, "--plain-text", "--max-length", 3, *options, stdin=given)
    assert cut["input_ids"] == found["input_ids"][:3]


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        ("export --precision int8", "did you mean --math?"),
        ("generate --max-tokens 3", "did you mean --max-new-tokens?"),
        ("translate --src_lang de", "did you mean --from?"),
        ("embed --dtype bf16", "did you mean --precision?"),
        ("tokenize --precision int8", "see --help"),
    ],
)
def test_an_option_from_elsewhere_leads_to_this_commands_own(words, saying):
    fails(*words.split(), GPT2, saying=saying, status=2)


def test_a_files_name_as_text_gets_a_notice(tmp_path):
    (tmp_path / "reviews.csv").write_text("text\na\nb\n")
    done = run("classify", MODELS / "bert", "reviews.csv", cwd=tmp_path)
    assert done.stdout.count("\n") == 1 and "--input reviews.csv" in done.stderr
    assert "--input" not in run("classify", MODELS / "bert", "other.csv", cwd=tmp_path).stderr


def test_an_export_takes_a_device_id_alone(tmp_path):
    done = run("export", GPT2, "--onnx-dir", tmp_path, "--device_id", 0)
    assert "running on the CPU" in done.stderr


def test_a_client_whose_text_is_too_long_is_told_of_an_option_that_it_has():
    body = {"input": "the kettle is on " * 9}
    with Server(MODELS / "bert", "--seq-length", 8, "--overflow", "error") as server:
        assert "see `overflow`" in server.refuses("/classify", body)["message"]
        assert server.json("/classify", body | {"overflow": "truncate"})["data"][0]["truncated"]
        assert server.refuses("/classify", body | {"overflow": "drop"})["param"] == "overflow"
