"""What every command shares: options, exit statuses, and where rows and results go."""

import json
import os
import pty
import re
import subprocess

import pytest

from harness import COMMAND, ROOT, fails, rows, run
from tiny import MODELS

GPT2 = MODELS / "gpt2"
COMMANDS = sorted(path.stem for path in (ROOT / "cli" / "commands").glob("*.c"))
BRIEF = ["--max-new-tokens", 3]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_and_each_option_is_in_the_manual(command):
    assert re.search(rf"^  {command} ", run("--help").stdout, re.MULTILINE)
    text = run(command, "--help").stdout
    assert f"loquo {command} " in text
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    options = re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)
    assert len(options) == len(set(options))
    assert [option for option in options if not re.search(rf"{option}(?![\w-])", manual)] == []


@pytest.mark.parametrize("command", sorted(set(COMMANDS) - {"devices", "models", "selftest"}))
def test_a_help_begins_with_a_few_options(command):
    sections = run(command, "--help").stdout.split("\n\n")[2:]
    assert sections[0].startswith("Most used:\n") and 2 <= sections[0].count("\n  --") <= 9
    assert all("\n  --" in section for section in sections)


def test_an_option_that_does_not_apply_is_not_listed_but_still_accepted():
    assert "--label-column" in run("classify", "--help").stdout
    assert "--label-column" not in run("score", "--help").stdout
    assert "--no-speculation" not in run("score", "--help").stdout
    assert run("score", GPT2, "Tea", "--no-speculation").stdout == run("score", GPT2, "Tea").stdout


def test_version():
    assert re.fullmatch(r"loquo \d+\.\d+\.\d+\n", run("--version").stdout)


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        (["generat"], "did you mean 'generate'"),
        (["generate"], "MODEL is missing"),
        (["pull", GPT2, "extra"], "unexpected argument 'extra'"),
    ],
)
def test_wrong_commands(words, saying):
    fails(*words, saying=saying, status=2)


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        (["--temprature", 1], "did you mean --temperature"),
        (["-json"], "did you mean --json"),
        (["--zzz"], "unknown option --zzz"),
        (["--seed"], "--seed needs a value"),
        (["--output", "--json"], "--output needs a value"),
        (["--json=1"], "takes no value"),
        (["--threads", 0], "--threads: 0 is not between"),
        (["--top-k", "1.5"], "not a whole number"),
        (["--top-p", "1.5"], "between 0 and 1"),
        (["--temperature", "nan"], "--temperature"),
        (["--temperature", "-1"], "less than 0"),
        (["--seed", "9" * 30], "--seed"),
        (["--eos-token-id", "1,x"], "'x' is not a token id"),
        (["--precision", "fp8"], "exact|bf16|int8|int4"),
        (["--cache-size", "2X"], "512M"),
        (["--greedy", "--top-k", 5], "greedy can't go with"),
        (["--input", "rows.txt"], "only one of"),
        (["--resume"], "--output"),
        (["--top-logprobs", 2], "needs --json"),
    ],
)
def test_wrong_options(options, saying):
    fails("generate", GPT2, "Tea", *options, saying=saying, status=2)


def test_spellings_of_the_same_command():
    wanted = rows("generate", GPT2, "-3 degrees", *BRIEF)
    assert rows("generate", "--max_new_tokens=3", GPT2, "-3 degrees") == wanted
    assert rows("generate", "-3 degrees", "--pth_dir", GPT2, *BRIEF) == wanted
    assert rows("generate", "--model", GPT2, *BRIEF, stdin="-3 degrees\n") == wanted
    dashes = rows("generate", GPT2, *BRIEF, "--", "--json")
    assert dashes == rows("generate", GPT2, *BRIEF, stdin="--json")


def test_options_that_change_no_result_are_accepted_everywhere():
    bounds = ["--threads", 1, "--batch-size", 4, "--cache-size", "1G"]
    for words in (["tokenize", GPT2, "Tea"], ["detokenize", GPT2, "5"], ["inspect", GPT2]):
        assert run(*words, *bounds).stdout == run(*words).stdout


def test_no_rows_give_no_results():
    assert run("score", GPT2).stdout == ""


def test_a_terminal_is_not_waited_on_for_rows():
    leader, follower = pty.openpty()
    result = subprocess.run([*COMMAND, "score", GPT2], stdin=follower, capture_output=True)
    os.close(leader), os.close(follower)
    assert (result.returncode, b"no rows" in result.stderr) == (2, True)


@pytest.mark.native
def test_a_terminal_shows_the_rate_and_the_time_left(tmp_path):
    (tmp_path / "rows").write_text("The kettle is on\n" * 100_000)
    leader, follower = pty.openpty()
    words = [*COMMAND, "generate", GPT2, "--input", tmp_path / "rows", "--threads", "1"]
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=follower, env=env) as process:
        os.close(follower)
        shown = b""
        while b"left" not in shown:
            shown += os.read(leader, 1000)
        process.kill()
    os.close(leader)
    assert re.search(rb"\r\[[ =]+\] +\d+%  \d+ rows, [\d.]+ rows/s, \d+:\d\d left", shown)


def test_missing_files_are_named(tmp_path):
    absent = tmp_path / "absent" / "file"
    fails("score", absent, "Tea", saying=absent.name)
    for option in ("--output", "--stats", "--tokenizer-path"):
        fails("score", GPT2, "Tea", option, absent, saying=[absent, "No such file"])
    fails("score", GPT2, "--input", absent, saying=[absent, "No such file"])


def test_ids_are_echoed_as_they_are():
    ids = [7, "seven", None, {"a": [1.5]}, 10**30]
    assert [
        row["id"] for row in rows("score", GPT2, stdin=[{"id": i, "text": "Tea"} for i in ids])
    ] == ids


def test_output_replaces_a_file_only_when_whole(tmp_path):
    output, link = tmp_path / "scores", tmp_path / "link"
    output.write_text("earlier")
    output.chmod(0o600)
    link.symlink_to(output)
    fails("score", GPT2, "Tea", "Tea " * 200, "--output", link, saying="text 2")
    assert output.read_text() == "earlier"
    assert run("score", GPT2, "Tea", "--output", link).stdout == ""
    assert output.read_text() == run("score", GPT2, "Tea").stdout
    assert link.is_symlink() and output.stat().st_mode & 0o777 == 0o600
    assert not list(tmp_path.glob("*.partial"))


def test_output_may_not_be_the_input(tmp_path):
    path = tmp_path / "rows.txt"
    path.write_text("Tea\n")
    fails("score", GPT2, "--input", path, "--output", path, saying="replace the input", status=2)
    assert path.read_text() == "Tea\n"


@pytest.mark.parametrize("command", ["score", "generate"])
def test_a_full_disk_and_a_closed_pipe_are_errors(command):
    fails(command, GPT2, "Tea", "--output", "/dev/full", saying="No space left")
    reading, writing = os.pipe()
    os.close(reading)
    words = [*COMMAND, command, GPT2, "Tea"]
    result = subprocess.run(words, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (result.returncode, result.stderr) == (1, "loquo: standard output: Broken pipe\n")


@pytest.mark.parametrize(
    ("overflow", "key", "kept"), [("truncate", "truncated", 2), ("drop", "dropped", 1)]
)
def test_long_rows_are_counted(tmp_path, overflow, key, kept):
    words = ["score", GPT2, "a", "Tea " * 9, "--max_seq_length", 4, "--stats", tmp_path / "stats"]
    result = run(*words, "--overflow", overflow)
    assert result.stdout.count("\n") == kept
    assert f"{key} 1 of 2 rows" in result.stderr
    assert json.loads((tmp_path / "stats").read_text())[key] == 1
    fails(*words, saying="text 2")
