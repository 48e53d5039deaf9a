"""The chat in a terminal: tmux, which is sent keys and asked what its screen shows."""

import json
import shlex
import subprocess
import time

import pytest

import tiny
from harness import COMMAND, rows
from structure import chat_model

LLAMA = tiny.MODELS / "llama"
BRIEFLY = ["--greedy", "--max-new-tokens", 6]


class Terminal:
    def __init__(self, folder):
        self.socket, self.answers = folder / "tmux", folder / "answers"

    def tmux(self, *words, text=None):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *words]
        return subprocess.run(
            command, input=text, capture_output=True, check=True, text=True
        ).stdout

    def start(self, *options, record=True):
        chat = shlex.join(map(str, ["env", "LC_ALL=C", *COMMAND, "chat", *options]))
        script = f"trap : INT; {chat} {f'> {self.answers}' * record}; echo status $?; read line"
        self.tmux("new-session", "-d", "-x", "100", "-y", "200", "sh", "-c", script)
        self.wait_for("Ctrl-D leaves.\n>")

    def screen(self, *options):
        shown = self.tmux("capture-pane", "-p", *options)
        return "\n".join(line.rstrip() for line in shown.rstrip().splitlines())

    def wait_for(self, ending):
        deadline = time.monotonic() + 60
        while not self.screen().endswith(ending):
            assert time.monotonic() < deadline, self.screen()
            time.sleep(0.01)

    def send(self, *keys, shown):
        """Types a turn, sees how it looks, sends it and waits for the next prompt."""
        self.tmux("send-keys", *keys)
        self.wait_for(shown)
        self.tmux("send-keys", "Enter")
        self.wait_for("\n>")

    def leave(self):
        self.tmux("send-keys", "C-d")
        self.wait_for("status 0")
        return [json.loads(line) for line in self.answers.read_text().splitlines()]


@pytest.fixture
def terminal(tmp_path_factory):
    opened = Terminal(tmp_path_factory.mktemp("t"))  # a socket's path must be short
    yield opened
    opened.tmux("kill-server")


def test_lines_are_edited_and_recalled(terminal):
    terminal.start(LLAMA, *BRIEFLY, "--json")
    terminal.send("ea雪é", "BSpace", "BSpace", "?", "C-a", "T", shown="> Tea?")
    terminal.send("Up", "Left", " für dich", shown="> Tea für dich?")
    terminal.tmux("send-keys", "never mind")
    terminal.wait_for("never mind")
    terminal.tmux("send-keys", "C-c")
    terminal.wait_for("\n>")
    terminal.send("/help", shown="> /help")
    assert "/clear" in terminal.screen()
    assert terminal.leave() == rows("chat", LLAMA, *BRIEFLY, stdin="Tea?\nTea für dich?\n")


def test_a_paste_is_one_turn(terminal):
    terminal.start(LLAMA, *BRIEFLY, "--json")
    terminal.tmux("load-buffer", "-", text="One\n\n/exit\n\tthé")
    terminal.tmux("paste-buffer", "-p")
    terminal.send("!", shown="thé!")
    message = {"role": "user", "content": "One\n\n/exit\n\tthé!"}
    (wanted,) = rows("generate", LLAMA, *BRIEFLY, stdin=[{"messages": [message]}])
    assert [answer["ids"] for answer in terminal.leave()] == [wanted["ids"]]


def test_reasoning_is_shown_faint_and_apart(terminal, tmp_path):
    model = chat_model(tmp_path, script=["<think>", "Boil it.", "</think>", "Tea."])
    terminal.start(model, "--greedy", record=False)
    terminal.send("Well?", shown="> Well?")
    assert terminal.screen().endswith("> Well?\nThinking: Boil it.\n\nTea.\n\n>")
    assert "\x1b[2mThinking: Boil it." in terminal.screen("-e")


def test_a_turn_that_is_too_long_ends_nothing(terminal):
    terminal.start(LLAMA, *BRIEFLY, "--json")
    terminal.send("9" * 300 + "!", shown="!")
    assert "/clear starts over)" in terminal.screen("-J")
    terminal.send("Tea?", shown="> Tea?")
    assert terminal.leave() == rows("chat", LLAMA, *BRIEFLY, stdin="Tea?\n")
