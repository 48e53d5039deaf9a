"""Each allocation and each write fails in turn: see tests/faults/inject.c.

The command must then end with one line of error, leak nothing, and leave nothing that looks whole.
Where it can do without what failed, its results must be the usual ones.
"""

import collections
import gzip
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import letters
from harness import COMMAND, FIXTURES, fails, jsonl, run
from serving import Server
from tiny import MODELS

FAULTY = Path(COMMAND[-1]).with_name("loquo_faulty")
SAMPLE = 12
ESSENTIAL = re.compile(r"out/(input_ids|0/|loquo_export.json)")
CHAT = "{% for m in messages %}{{ m.content | upper ~ [loop.index] | tojson }}{% endfor %}"

# Each runs in a folder beside `given`. An earlier output is in its way, where it has `out`.
JOBS = {
    "tokenize": "tokenize MODELS/llama --input ../given/rows.csv.gz --json --offsets --output out",
    "table": "tokenize MODELS/gpt2 --input ../given/rows.csv.gz --keep-columns label,text "
    "--text-template {{text}} --output out.csv",
    "detokenize": "detokenize MODELS/gpt2 --input ../given/ids.jsonl",
    "template": "template MODELS/gpt2 hi --chat-template ../given/chat.jinja",
    "generate": "generate MODELS/llama-sharded --input ../given/ids.jsonl --max-length 5 --json",
    "sample": "generate MODELS/gpt2 the --top-p 0.9 --seed 1 --stop xy --max-new-tokens 3",
    "schema": "generate MODELS/gpt2 a --json-schema ../given/schema.json --max-new-tokens 6",
    "tools": "generate MODELS/gpt2 a --chat-template ../given/calls.jinja --tool-choice f --json "
    "--tools ../given/tools.json --logit-bias 5=1",
    "batch": "batch MODELS/gpt2 --input ../given/batch.jsonl --chat-template ../given/calls.jinja",
    "score": "score MODELS/phi3 --input ../given/ids.jsonl --precision int8 --json --threads 2",
    "translate": "translate MODELS/t5-gated dogs --beams 2 --max-length 4 --reference ../given/one",
    "classify": "classify MODELS/bert --input ../given/ids.jsonl --json",
    "embed": "embed MODELS/t5-gated dogs --output out.npy",
    "adapter": "score FIXTURES/adapters/patterns --input ../given/ids.jsonl --json",
    "gguf": "score FIXTURES/gguf/llama.gguf --input ../given/ids.jsonl --json",
    "quantize": "quantize MODELS/gpt2 --output out --overwrite",
    "saved": "score FIXTURES/saved/int8 --input ../given/ids.jsonl --json",
    "inspect": "inspect FIXTURES/torch/zip.pt --json",
    "selftest": "selftest --filter layer/translator --precision int8 --threads 1",
    "prepare": "prepare ../given/letters --input ../given/rows.csv.gz --save-dir out --overwrite",
    "pack": "prepare --config ../given/factory.json a b --pack --save-dir out --overwrite",
    "export": "export MODELS/bert --onnx-dir out",
    "accuracy": "evaluate --result-dir ../given/results --label-path ../given/label.npy",
    "bleu": "evaluate ../given/letters --result-dir ../given/results --reference ../given/one",
}


@pytest.fixture
def given(tmp_path):
    folder = tmp_path / "given"
    (folder / "results").mkdir(parents=True)
    np.save(folder / "results" / "0_0.npy", np.int32([4, 5]))
    np.save(folder / "label.npy", np.int64([1]))
    letters.write(folder / "letters")
    factory = {"autotokenizer_name": "BertTokenizer", "hub_backend": "hf"}
    table = 'text,text_pair,label\n"a\nb",é,1\nc,d,0\n'
    (folder / "rows.csv.gz").write_bytes(gzip.compress(table.encode("utf-16")))
    (folder / "factory.json").write_text(jsonl([[factory | {"from_pretrained": "letters"}]]))
    (folder / "ids.jsonl").write_text(jsonl([{"input_ids": [5, 6], "id": 1}, {"input_ids": [7]}]))
    (folder / "chat.jinja").write_text(CHAT)
    (folder / "calls.jinja").write_text("{{ messages[0].content }}{# <tool_call> <parameter= #}")
    value = {"oneOf": [{"enum": [1, "b"]}, {"type": "string", "pattern": "^[ab]$"}]}
    schema = {"properties": {"a": {"$ref": "#/$defs/a"}}, "required": ["a"], "$defs": {"a": value}}
    schema |= {"type": "object", "additionalProperties": False}
    tools = [{"name": "f", "parameters": schema}]
    body = {"input": "a", "tools": tools, "tool_choice": "required", "max_output_tokens": 99}
    (folder / "schema.json").write_text(jsonl([schema]))
    (folder / "tools.json").write_text(jsonl([tools]))
    request = {"custom_id": "a", "url": "/v1/responses", "body": body}
    (folder / "batch.jsonl").write_text(jsonl([request]))
    (folder / "one").write_text("a b\n")
    return folder


def words_of(job):
    places = {"MODELS": MODELS, "FIXTURES": FIXTURES}
    words = [word.partition("/") for word in JOBS[job].split()]
    return [f"{places.get(first, first)}{slash}{rest}" for first, slash, rest in words]


def visible_files(folder):
    """All but what is marked as unfinished."""
    names = (str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    finished = (name for name in names if "partial" not in name and "resume" not in name)
    return {name: (folder / name).read_bytes() for name in finished}


def attempt(job, given, **env):
    """Returns the process, and the files from before and after it."""
    folder = given.with_name("work")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    words = words_of(job)
    if "--save-dir" in words:
        (folder / "out").mkdir()
        (folder / "out" / "label.npy").write_text("earlier")
    elif "--output" in words:
        (folder / words[-1]).write_text("earlier")
    before = visible_files(folder)
    result = run(*words, command=[FAULTY], status=None, env=env, cwd=folder, timeout=120)
    return result, before, visible_files(folder)


def check_outcome(result, before, after, clean, whole, lasts):
    if result.returncode == 0:
        assert (result.stdout, after) == (clean.stdout, whole)
        return
    last_line = result.stderr.splitlines()[-1].lower()
    assert result.returncode == 1 and result.stderr.count("loquo: ") == 1
    assert any(cause in last_line for cause in ("memory", "no space", "thread"))
    assert clean.stdout.startswith(result.stdout)
    # If renaming keeps failing, a folder can't be put back. Its essential entry is then missing.
    cut_short = lasts and all(
        name.startswith("out/") and not ESSENTIAL.match(name) for name in after
    )
    assert after in (before, whole) or cut_short


def check_faults(job, given, choose):
    log = given.with_name("calls")
    clean, _, whole = attempt(job, given, LOQUO_CALLS=log)
    assert clean.returncode == 0, clean.stderr
    stacks = collections.Counter(log.read_text().split())
    calls = [(stack, number) for stack, count in stacks.items() for number in range(count)]
    failures = 0
    for stack, number, lasts in choose(calls):
        order = {"LOQUO_FAIL": f"{stack} {number}", "LOQUO_KEEP_FAILING": "1" if lasts else None}
        result, before, after = attempt(job, given, **order)
        print(order)
        check_outcome(result, before, after, clean, whole, lasts)
        failures += result.returncode
    assert failures


needs_injection = pytest.mark.skipif(not FAULTY.exists(), reason="loquo_faulty is not built")


@needs_injection
@pytest.mark.parametrize("job", JOBS)
def test_a_sample_of_calls(job, given):
    draw = random.Random(0)
    check_faults(job, given, lambda calls: [(*draw.choice(calls), i % 2) for i in range(SAMPLE)])


@needs_injection
@pytest.mark.exhaustive
@pytest.mark.parametrize("job", JOBS)
def test_every_call(job, given):
    def all_once_and_the_first_of_each_stack_for_good(calls):
        return [(*call, False) for call in calls] + [(*call, True) for call in calls if not call[1]]

    check_faults(job, given, all_once_and_the_first_of_each_stack_for_good)


@pytest.mark.parametrize("job", ["detokenize", "sample", "inspect", "prepare", "accuracy"])
@pytest.mark.parametrize("cause", ["Broken pipe", "No space left"])
def test_a_closed_pipe_or_a_full_device(job, cause, given):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe, Path("/dev/full").open("wb") as full:
        sink = pipe if cause == "Broken pipe" else full
        words = [*COMMAND, *words_of(job)]
        result = subprocess.run(words, stdout=sink, stderr=subprocess.PIPE, cwd=given, text=True)
    assert result.returncode == 1 and f"standard output: {cause}" in result.stderr


@needs_injection
def test_a_devices_fault_ends_a_job_even_if_bad_rows_are_skipped():
    options = ["a", "b", "--on-error", "skip", "--json"]
    how = {"command": [*COMMAND[:-1], FAULTY], "env": {"LOQUO_FAIL_STEP": 1}}
    fails("generate", MODELS / "llama", *options, saying="an injected device fault", **how)


@needs_injection
def test_after_a_devices_fault_every_request_fails_and_health_gives_the_cause():
    how = {"command": [*COMMAND[:-1], FAULTY], "env": {"LOQUO_FAIL_STEP": "3"}}
    body = {"prompt": ["a", "b", "c"], "ignore_eos": True}
    with Server(MODELS / "llama", "--batch-size", 1, **how) as server:
        assert server.json("/health") == {"status": "ok"}
        stream = server.request("/v1/completions", body | {"stream": True})
        assert stream.status == 200
        assert b"an injected device fault" in stream.content.split(b"\n\n")[-2]
        for path, sent in [("/health", None), ("/v1/completions", body)]:
            assert server.refuses(path, sent, 503)["message"] == "an injected device fault"
        assert server.metric("steps_total") == 4
        assert server.json("/tokenize", {"prompt": "a"})["count"] > 0


@needs_injection
def test_a_job_fills_a_large_batch():
    """It ends before the step that would fail only if its rows ran together."""
    options = ["--batch-size", 256, "--max-new-tokens", 12, "--ignore-eos", "--no-speculation"]
    how = {"command": [*COMMAND[:-1], FAULTY], "env": {"LOQUO_FAIL_STEP": 23}}
    run("generate", MODELS / "llama", "a", "--repeat", 256, *options, **how)
