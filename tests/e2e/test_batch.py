"""`loquo batch`, on files in OpenAI's Batch format."""

import json
import shutil

import pytest

from harness import COMMAND, fails, jsonl, run
from serving import Server
from structure import PLACE, TOOLS, chat_model

ASKS = [{"role": "user", "content": "Hi"}]
BODIES = [
    ("/v1/chat/completions", {"messages": ASKS, "guided_json": PLACE, "max_tokens": 40, "seed": 1}),
    (
        "/v1/chat/completions",
        {"messages": ASKS, "tools": TOOLS, "max_tokens": 5, "n": 2, "seed": 1},
    ),
    ("/v1/completions", {"prompt": ["a", "b"], "temperature": 0}),
    ("/v1/messages", {"messages": ASKS, "max_tokens": 5, "seed": 1}),
    ("/v1/completions", {"prompt": ["a", [999]]}),
    ("/v1/completions", {"prompt": "a", "model": "other"}),
    ("/tokenize", {"prompt": "a"}),
]


def line(number, url, body):
    return {"custom_id": f"request-{number}", "method": "POST", "url": url, "body": body}


def batch(model, lines, *options, **more):
    given = lines if isinstance(lines, str) else jsonl(lines)
    return run("batch", model, "--input", "-", *options, stdin=given, **more)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return chat_model(tmp_path_factory.mktemp("batch"))


def test_each_result_is_the_servers(model):
    done = batch(model, [line(number, *request) for number, request in enumerate(BODIES)])
    results = [json.loads(text) for text in done.stdout.split("\n")[:-1]]
    assert "7 requests: 5 answered, 2 refused" in done.stderr
    assert len({result["id"] for result in results}) == len(BODIES)
    unstamped = {"id": None, "created": None}
    with Server(model) as server:
        for number, (request, result) in enumerate(zip(BODIES, results, strict=True)):
            answer = server.request(*request)
            assert (result["custom_id"], result["error"]) == (f"request-{number}", None)
            assert result["response"]["status_code"] == answer.status
            assert result["response"]["body"] | unstamped == json.loads(answer.content) | unstamped


@pytest.mark.parametrize(
    ("bad", "saying"),
    [
        ({"custom_id": "x", "url": "/v1/completions"}, "needs a custom_id, a url and a body"),
        (line(1, "/v1/models", {}), "no route that takes a body"),
        (line(1, "/tokenize", {}) | {"method": "GET"}, "must be POST"),
    ],
)
def test_a_line_that_is_no_request(model, bad, saying):
    lines = [line(0, *BODIES[-1]), bad]
    fails("batch", model, "--input", "-", stdin=jsonl(lines), saying=["line 2", saying])
    skipped = json.loads(batch(model, lines, "--on-error", "skip", status=3).stdout.split("\n")[1])
    assert (skipped["custom_id"], skipped["response"]) == (bad["custom_id"], None)


def sampled_lines():
    body = {"messages": ASKS, "temperature": 1, "guided_regex": "[a-z]{6}"}
    return [line(number, "/v1/chat/completions", body) for number in range(80)]


def test_a_job_that_stopped_resumes_to_the_same_bytes(model, tmp_path):
    lines, given, out = sampled_lines(), tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    options = ["batch", model, "--input", given, "--output", out, "--seed", 5]
    given.write_text(jsonl([*lines[:70], {"custom_id": "broken"}, *lines[71:]]))
    run(*options, status=1)
    assert not out.exists()
    given.write_text(jsonl(lines))
    assert "resum" in run(*options, "--resume", "--batch-size", 3).stderr
    assert out.read_text() == batch(model, lines, "--seed", 5).stdout


@pytest.mark.native
@pytest.mark.skipif(not shutil.which("mpirun"), reason="there is no mpirun")
def test_ranks_write_what_one_process_does(model, tmp_path):
    given, out = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    given.write_text(jsonl(sampled_lines()))
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2", *COMMAND]
    run(
        "batch",
        model,
        "--input",
        given,
        "--output",
        out,
        "--seed",
        5,
        "--threads",
        1,
        command=launcher,
    )
    assert out.read_text() == batch(model, sampled_lines(), "--seed", 5).stdout
