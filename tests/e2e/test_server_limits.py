"""How the server behaves under load, with bad clients, and when it is told to stop."""

import gzip
import json
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tiny
from harness import fails
from serving import PATIENCE, Server, parse_events, wait_until

LLAMA = tiny.MODELS / "llama"
COMPLETIONS = "/v1/completions"
SHORT = {"prompt": "Two dogs", "max_tokens": 4}
ENDLESS = {"prompt": "Two dogs", "max_tokens": 10**6, "ignore_eos": True}


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    """A model whose context never ends a test's request."""
    return tiny.checkpoint("llama", tmp_path_factory.mktemp("roomy"), max_position_embeddings=2**20)


@pytest.fixture(scope="module")
def server(roomy):
    with Server(roomy, "--max-body", "64KiB", "--threads", 1) as running:
        yield running


def wait_for_requests(server, count):
    wait_until(lambda: server.metric("requests_active") == count)


def head(length, path=COMPLETIONS):
    return f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n".encode()


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"prompt": "\xff"}', b"[" * 9999, b"{} {}"])
def test_a_malformed_body(server, body):
    assert "the body" in server.refuses(COMPLETIONS, body)["message"]


def test_wrong_paths_methods_and_encodings(server):
    server.refuses("/completions", SHORT, 404)
    server.refuses("/v1/../../config.json", status=404)
    assert server.request(COMPLETIONS).headers["Allow"] == "POST"
    server.refuses("/health", b"", 405, method="DELETE")
    server.refuses(COMPLETIONS, gzip.compress(b"{}"), 415, headers={"Content-Encoding": "gzip"})
    server.refuses(COMPLETIONS, SHORT, 403, headers={"Origin": "null"})


def test_the_limit_on_a_body(server):
    body = json.dumps(SHORT).encode().ljust(64 << 10)
    server.json(COMPLETIONS, body)
    for too_large in (body + b" ", body * 200, iter([body, b" "])):
        assert "65536 bytes" in server.refuses(COMPLETIONS, too_large, 413)["message"]
    with server.open_socket() as client:  # and at once, before any of it is sent
        client.sendall(head(10**12))
        assert client.recv(12) == b"HTTP/1.1 413"


def test_unfinished_bodies_share_a_limit(server):
    clients = [server.open_socket() for _ in range(32)]
    for client in clients:
        client.sendall(head(65536) + b" " * 65535)
    for _ in range(20):  # each takes a turn of the server's loop, as does each piece of a body
        server.json("/health")
    server.refuses(COMPLETIONS, SHORT, 429)
    for client in clients:
        client.close()
    wait_until(lambda: server.request(COMPLETIONS, SHORT).status == 200)


def test_one_connection_carries_many_requests(server):
    connection = server.connect()
    connection.connect()
    first = connection.sock
    for body in (SHORT, SHORT | {"stream": True}, {"prompt": 1}, SHORT) * 2:
        connection.request("POST", COMPLETIONS, json.dumps(body))
        assert connection.getresponse().read() and connection.sock is first


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_frees_its_place_whether_running_or_waiting(roomy, stream):
    with Server(roomy, "--batch-size", 1, "--threads", 1) as server:
        clients = []
        for count in (1, 2):
            clients.append(server.send(COMPLETIONS, ENDLESS | {"stream": stream}))
            wait_for_requests(server, count)
        for count in (1, 0):
            clients.pop().close()
            wait_for_requests(server, count)
        wait_until(lambda: server.metric("cache_used_bytes") == 0)
        assert server.metric(f'requests_total{{route="{COMPLETIONS}",code="499"}}') == 2


def test_past_the_queue_a_request_gets_429(roomy):
    with Server(roomy, "--batch-size", 1, "--max-queue", 2, "--threads", 1) as server:
        running = server.send(COMPLETIONS, ENDLESS)
        wait_for_requests(server, 1)
        waiting = [server.send(COMPLETIONS, SHORT) for _ in range(2)]
        wait_for_requests(server, 3)
        assert server.refuses(COMPLETIONS, SHORT, 429)["type"] == "rate_limit_error"
        assert server.request(COMPLETIONS, SHORT).headers["Retry-After"] == "1"
        assert server.json("/health") == {"status": "ok"}
        running.close()
        assert [client.getresponse().status for client in waiting] == [200, 200]


def test_requests_wait_for_a_full_cache_and_get_the_same_answers(server, roomy):
    bodies = [ENDLESS | {"prompt": f"{number} dogs", "max_tokens": 150} for number in range(12)]
    wanted = [server.json(COMPLETIONS, body)["choices"] for body in bodies]
    with Server(roomy, "--cache-size", "192KiB") as cramped, ThreadPoolExecutor(12) as clients:
        answers = clients.map(lambda body: cramped.json(COMPLETIONS, body)["choices"], bodies)
        assert list(answers) == wanted
        assert "cache" in cramped.refuses(COMPLETIONS, ENDLESS)["message"]


def test_a_long_prompt_runs_in_chunks_and_is_reused(roomy):
    body = {"prompt": list(range(3, 203)), "max_tokens": 1}
    with Server(roomy, "--chunk-size", 10) as server:
        first = server.json(COMPLETIONS, body)
        assert server.metric("steps_total") == 20
        again = server.json(COMPLETIONS, body)
        assert server.metric("reused_tokens_total") == 199
        assert server.metric("time_to_first_token_seconds_count") == 2
    assert (again["choices"], again["usage"]) == (first["choices"], first["usage"])


def test_a_reader_that_stalls_holds_no_place(roomy):
    wordy = ENDLESS | {"max_tokens": 200, "n": 40, "logprobs": 20, "stream": True}
    with Server(roomy, "--batch-size", 4, "--threads", 1) as server:
        stalled = server.send(COMPLETIONS, wordy).getresponse()
        wait_for_requests(server, 0)
        server.json(COMPLETIONS, SHORT)
        assert len(parse_events(stalled.read())) > 1000


def test_idle_connections_are_closed_and_others_wait_their_turn(roomy):
    with Server(roomy, "--idle-timeout", 1, "--max-connections", 3, "--threads", 1) as server:
        busy = server.send(COMPLETIONS, ENDLESS)
        idle = [server.open_socket(), server.open_socket()]
        idle[1].sendall(head(100) + b"{")
        assert server.metric("requests_active") == 1  # which had to wait for one of them to go
        assert [client.recv(1) for client in idle] == [b"", b""]
        assert server.metric("requests_active") == 1
        busy.close()


def test_sigterm_lets_requests_finish_and_takes_no_more(roomy):
    with Server(roomy, "--batch-size", 1, "--threads", 1) as server:
        blocker = server.send(COMPLETIONS, ENDLESS)
        wait_for_requests(server, 1)
        queued = server.send(COMPLETIONS, SHORT | {"stream": True}).getresponse()
        kept = server.send("/health")
        kept.getresponse().read()
        server.process.terminate()

        def is_refused():
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", server.port)) != 0

        wait_until(is_refused)
        kept.request("GET", "/health")
        assert kept.getresponse().status == 503
        blocker.close()
        assert parse_events(queued.read())[-1]["choices"][0]["finish_reason"] == "length"
        server.process.wait(PATIENCE)


def test_a_second_signal_abandons_requests(roomy):
    with Server(roomy, "--threads", 1) as server:
        clients = [server.send(COMPLETIONS, ENDLESS | {"stream": kind}) for kind in (False, True)]
        wait_for_requests(server, len(clients))
        server.process.send_signal(2)


@pytest.mark.parametrize("by_option", [False, True])
def test_the_api_key_and_the_log(by_option):
    options = ["--api-key", "sesame"] if by_option else []
    variables = {"LOQUO_API_KEY": "other" if by_option else "sesame"}
    with Server(LLAMA, "--log-requests", *options, env=variables) as server:
        assert server.url.startswith("http://127.0.0.1:")
        for given in ("Bearer sesam", "Bearer sesame1", "Bearer other", "Bearer", "sesame"):
            server.refuses(COMPLETIONS, SHORT, 401, headers={"Authorization": given})
        for path in ("/v1/models", "/metrics", "/dogs"):
            server.refuses(path, status=401)
        server.json("/health")
        server.json(COMPLETIONS + "?dogs", SHORT, headers={"Authorization": "bearer sesame"})
        wait_until(lambda: "200 /v1/completions" in server.log())
        assert "dogs" not in server.log() and "sesam" not in server.log()


def test_faults_at_the_start(server):
    fails("serve", LLAMA, "--port", server.port, saying=["already in use", "--port"])
    fails("serve", LLAMA, env={"LOQUO_API_KEY": ""}, saying="LOQUO_API_KEY is empty", status=2)
    fails("serve", LLAMA, "--port", 0, "--seq-length", 999, saying="limit of 256", status=2)


def test_an_idle_server_never_wakes():
    with Server(LLAMA) as server:
        server.json(COMPLETIONS, SHORT)

        def sleeps():
            kinds = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
            stat = Path(f"/proc/{server.process.pid}/stat")
            before = [*map(server.status_field, kinds), stat.read_text().split()[13:15]]
            time.sleep(0.5)
            return before == [*map(server.status_field, kinds), stat.read_text().split()[13:15]]

        wait_until(sleeps)


def visit(server, valid, number):
    """One request of the soak. Each valid one must get its known answer."""
    chance = random.Random(number)
    kind = chance.randrange(10)
    path, body, wanted = chance.choice(valid)
    text = json.dumps(body).encode()
    if kind < 4:
        assert server.json(path, body)["choices"] == wanted
    elif kind < 6:
        response = server.send(path, body | {"stream": True}).getresponse()
        content = b""
        while kind == 5 and len(content) < 300:  # a slow reader
            content += response.read(100)
            time.sleep(0.002)
        parts = [event["choices"][0] for event in parse_events(content + response.read())]
        said = "".join(
            part.get("text") or part.get("delta", {}).get("content", "") for part in parts
        )
        assert said == (wanted[0].get("text") or wanted[0].get("message", {}).get("content", ""))
    elif kind == 6:
        client = server.send(path, body | {"stream": chance.random() < 0.5, "n": 40})
        time.sleep(chance.random() / 200)
        client.close()
    elif kind == 7:
        with server.open_socket() as client:
            whole = head(len(text), path) + text
            client.sendall(chance.choice([whole[: chance.randrange(len(whole))], text + whole]))
    elif kind == 8:
        server.refuses(path, text[: chance.randrange(len(text))] + b"\0")
    else:
        server.refuses(path, chance.choice([text.ljust(70000), iter([text, bytes(70000)])]), 413)


@pytest.mark.parametrize("count", [600, pytest.param(10000, marks=pytest.mark.exhaustive)])
def test_soak(count):
    # The sanitizer's quarantine of freed memory would look like growth.
    quarantine = {"ASAN_OPTIONS": "exitcode=99:quarantine_size_mb=2"}
    with Server(LLAMA, "--max-body", "64KiB", "--cache-size", "1MiB", env=quarantine) as server:
        valid = []
        for number in range(20):
            text = f"The kettle is {number} " * (1 + number % 6)
            chat = {"messages": [{"role": "user", "content": text}], "logprobs": True}
            path, body = (
                ("/v1/chat/completions", chat) if number % 2 else (COMPLETIONS, {"prompt": text})
            )
            body |= {"max_tokens": 2 + number, "temperature": number % 3, "seed": number}
            valid.append((path, body, server.json(path, body)["choices"]))

        def descriptors():
            return len(list(Path(f"/proc/{server.process.pid}/fd").iterdir()))

        idle, kilobytes = descriptors(), []
        for part in range(5):
            with ThreadPoolExecutor(24) as clients:
                list(clients.map(lambda n: visit(server, valid, n), range(part, count, 5)))
            wait_for_requests(server, 0)
            wait_until(lambda: descriptors() <= idle)
            kilobytes.append(server.status_field("VmRSS"))
        print("resident kilobytes:", kilobytes)
        assert kilobytes[-1] < kilobytes[1] * 1.1 + 2048
