"""Throughput and time to first token with many clients, beside llama-server, at 8 bits.

LLAMA_CPP names the peer, as bench/llama_cpp.py describes.
"""

import argparse
import http.client
import json
import random
import shlex
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count

from bench import common, llama_cpp, shapes

WORDS = (  # noqa: SIM905
    "the a river town morning engine letter winter market child window paper road light house "
    "opened carried found built crossed watched before under across with and then old small green"
).split()
PROMPT_WORDS = (32, 192)
NEW_TOKENS = (32, 96)
PEER_FLAGS = ["-fa on --cache-ram 0"]
THROUGHPUT, MEDIAN_WAIT, LONG_WAIT = "tokens/s", "median first token", "95th percentile"


@dataclass(frozen=True)
class Outcome:
    first_token_seconds: float
    prompt_tokens: int
    new_tokens: int


def chat(port: int, prompt: str, tokens: int) -> Outcome:
    body = {
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": tokens,
        "temperature": 0,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    connection = http.client.HTTPConnection("127.0.0.1", port)
    begun, waited, last = time.perf_counter(), 0.0, b""
    connection.request(
        "POST", "/v1/chat/completions", json.dumps(body), {"Content-Type": "application/json"}
    )
    for line in connection.getresponse():
        if not line.startswith(b"data: {"):
            continue
        last = line.removeprefix(b"data: ")
        if not waited and any(each["delta"].get("content") for each in json.loads(last)["choices"]):
            waited = time.perf_counter() - begun
    connection.close()
    usage = json.loads(last)["usage"]
    if usage["completion_tokens"] != tokens or not waited:
        sys.exit(f"the server on port {port} gave {usage} for {tokens} tokens")
    return Outcome(waited, usage["prompt_tokens"], tokens)


@dataclass
class Load:
    """Clients that each send requests one after another. No prompt comes twice."""

    port: int
    clients: int
    requests: int
    rounds: Iterator[int] = field(default_factory=count)
    prompt_tokens: int = 0

    def client(self, seed: str) -> list[Outcome]:
        chance = random.Random(seed)
        return [
            chat(
                self.port,
                " ".join(chance.choices(WORDS, k=chance.randint(*PROMPT_WORDS))),
                chance.randint(*NEW_TOKENS),
            )
            for _ in range(self.requests)
        ]

    def __call__(self) -> common.Rates:
        turn, begun = next(self.rounds), time.perf_counter()
        with ThreadPoolExecutor(self.clients) as threads:
            lists = threads.map(self.client, (f"{turn} {each}" for each in range(self.clients)))
            outcomes = [outcome for outcomes in lists for outcome in outcomes]
        seconds = time.perf_counter() - begun
        self.prompt_tokens += sum(outcome.prompt_tokens for outcome in outcomes)
        waits = [1000 * outcome.first_token_seconds for outcome in outcomes]
        return {
            THROUGHPUT: sum(outcome.new_tokens for outcome in outcomes) / seconds,
            MEDIAN_WAIT: statistics.median(waits),
            LONG_WAIT: statistics.quantiles(waits, n=20, method="inclusive")[-1],
        }


def is_healthy(port: int) -> bool:
    with suppress(ConnectionError):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@contextmanager
def serving(command: Sequence[object]) -> Iterator[int]:
    """Starts a server on loopback, warms it up and gives its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not is_healthy(port):
                if process.poll() is not None:
                    sys.exit(f"{shlex.join(words)} failed")
                time.sleep(0.05)
            chat(port, "Hello", 8)
            yield port
        finally:
            process.terminate()


def commands(options: argparse.Namespace) -> dict[str, list[object]]:
    folder = common.pulled(shapes.SMALL)
    threads = ["--threads", options.threads]
    servers = {"loquo": [common.LOQUO, "serve", folder, "--precision", "int8", *threads]}
    if not llama_cpp.ORIGINAL:
        print("LLAMA_CPP is not set, so loquo runs alone", file=sys.stderr)
        return servers
    model = llama_cpp.gguf(folder, "135M", "Q8_0")
    peer = [llama_cpp.ORIGINAL.programs / "llama-server", "--model", model, "--offline", *threads]
    slots = ["--parallel", options.clients, "--ctx-size", 512 * options.clients]
    for flags in options.peer_flags or PEER_FLAGS:
        servers[f"llama-server `{flags}`"] = [*peer, *slots, *flags.split()]
    return servers


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--requests", type=int, default=3, help="from each client in a round")
    parser.add_argument("--peer-flags", action="append", help="a way to start llama-server")
    options = parser.parse_args()
    with ExitStack() as servers:
        loads = {
            name: Load(servers.enter_context(serving(command)), options.clients, options.requests)
            for name, command in commands(options).items()
        }
        results = common.race(loads, options.rounds)
    if len({load.prompt_tokens for load in loads.values()}) > 1:
        sys.exit("the servers made different prompts of the same requests")
    rates = results[THROUGHPUT]
    rows = [
        [
            name,
            *(common.figure(results[work][name]) for work in (THROUGHPUT, MEDIAN_WAIT, LONG_WAIT)),
            "" if name == "loquo" else f"{rates['loquo'] / rates[name]:.2f}",
        ]
        for name in loads
    ]
    columns = [
        "Server",
        "New tokens/s",
        "First token, median ms",
        "95th percentile",
        "loquo's lead",
    ]
    setting = f"{shapes.SMALL}, {options.clients} clients. {common.machine(options.threads)}."
    text = f"{common.table(columns, rows)}\n\n{setting}"
    common.publish(options, "server", text, common.ROOT / "docs" / "server.md")


if __name__ == "__main__":
    main()
