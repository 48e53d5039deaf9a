"""Runs of the tiny checkpoints that between them use every task and every way to choose tokens."""

import hashlib
import json
from dataclasses import dataclass

import tiny
from harness import FIXTURES, run
from release.stored import PORTABLE

GNMT = FIXTURES / "gnmt"
IDS = [{"input_ids": [5]}, {"input_ids": [7, 3, 9, 7, 3, 9, 7, 3]}]
SEARCHES = {
    "greedy": ["--greedy", "--top-logprobs", 2, "--repetition-penalty", 1.2],
    "sampled": ["--temperature", 0.9, "--top-k", 40, "--top-p", 0.9, "--seed", 3],
    "unfiltered": ["--temperature", 1.3, "--top-k", 0, "--presence-penalty", 0.5, "--seed", 4],
    "beams": ["--beams", 3],
}


def model(fixture, scratch):
    """A fixture's checkpoint, with its changes to the configs. It is copied to `scratch` once."""
    if fixture == "gnmt":
        return GNMT / "gnmt.pth"
    copy = scratch / fixture
    return copy if copy.exists() else tiny.checkpoint(fixture, scratch)


@dataclass(frozen=True)
class Case:
    name: str
    fixture: str
    command: str
    options: list
    rows: list

    def output(self, scratch, *flags, **how):
        """What --json prints, given more `flags` such as a precision. `how` is for harness.run."""
        words = [self.command, model(self.fixture, scratch), "--json", *self.options, *flags]
        return run(*words, stdin=self.rows, **how).stdout


def searches(fixture, rows):
    return [
        Case(f"{fixture}/{name}", fixture, "generate", [*options, "--max-new-tokens", 8], rows)
        for name, options in SEARCHES.items()
    ]


def tiny_cases(fixture):
    """The runs that transformers was asked for, and the options that those leave out."""
    stored = tiny.expected(fixture)
    found = [
        Case(
            f"{fixture}/{i}-{one['command']}", fixture, one["command"], one["options"], one["rows"]
        )
        for i, one in enumerate(stored["runs"])
    ]
    commands = {case.command for case in found}
    if stored["checkpoint"] != fixture:
        return found
    if commands & {"generate", "score", "translate"}:
        found += searches(fixture, IDS)
    is_decoder = not json.loads((tiny.MODELS / fixture / "config.json").read_text()).get(
        "is_encoder_decoder"
    )
    if "score" in commands and is_decoder:
        found.append(Case(f"{fixture}/top-scores", fixture, "score", ["--top-logprobs", 2], IDS))
    return found


def gnmt_cases():
    sources = json.loads((GNMT / "expected.json").read_text())["sources"]
    rows = [{"input_ids": ids} for ids in sources]
    texts = [{"text": "the cat"}, {"text": "Two dogs play, don't they?"}]
    return [
        Case("gnmt/translate", "gnmt", "translate", [], rows),
        Case("gnmt/texts", "gnmt", "translate", ["--beams", 1, "--max-length", 12], texts),
        *searches("gnmt", rows[:3]),
    ]


def cases(fixtures=(*tiny.CASES, "gnmt")):
    """The cases of these fixtures; by default, of all that there are today."""
    return [
        case
        for fixture in fixtures
        for case in (gnmt_cases() if fixture == "gnmt" else tiny_cases(fixture))
    ]


def lossy_digest(key, scratch):
    """Of today's output for a case's name and a precision, on the portable kernels."""
    name, precision = key.split()
    (case,) = (case for case in cases([name.split("/")[0]]) if case.name == name)
    found = case.output(scratch, "--precision", precision, env=PORTABLE)
    return hashlib.sha256(json.dumps(found).encode()).hexdigest()[:16]
