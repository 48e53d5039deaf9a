"""The server at 8 bits: with many clients, beside llama-server; and with a few that ask too much.

LLAMA_CPP names the peer, as bench/llama_cpp.py describes.
"""

import argparse
import http.client
import json
import random
import re
import shlex
import socket
import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count, pairwise
from pathlib import Path
from threading import Event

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


def throughput(options: argparse.Namespace) -> str:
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
            "" if name == "loquo" else common.ratio(rates["loquo"], rates[name]),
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
    return f"{common.table(columns, rows)}\n\n{setting}"


LAYERS, PREFILL, CHUNK = 2, 16_000, 512
# Like Gemma 4's, it looks back from each message, so its cost is the square of their number.
SEARCHING_TEMPLATE = """
{%- for message in messages -%}
    {%- set before = namespace(role=none) -%}
    {%- for i in range(loop.index0 - 1, -1, -1) -%}
        {%- if not before.role -%}{%- set before.role = messages[i].role -%}{%- endif -%}
    {%- endfor -%}
    {{- '<|im_start|>' + message.role + '\\n' if message.role != before.role -}}
    {{- message.content + '<|im_end|>\\n' -}}
{%- endfor -%}
{{- '<|im_start|>assistant\\n' -}}
"""


def write_shallow_model(folder: Path) -> None:
    """The small model's first layers, with a longer context, where a long prefill is quick."""
    source = common.pulled(shapes.SMALL)
    folder.mkdir()
    for file in source.glob("tokenizer*.json"):
        (folder / file.name).write_bytes(file.read_bytes())
    (folder / "chat_template.jinja").write_text(SEARCHING_TEMPLATE)
    config = json.loads((source / "config.json").read_text())
    config |= {"num_hidden_layers": LAYERS, "max_position_embeddings": 16_384}
    (folder / "config.json").write_text(json.dumps(config))
    content = (source / "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header, kept = {}, bytearray()
    for name, entry in json.loads(content[8:start]).items():
        layer = re.search(r"layers\.(\d+)", name)
        if name != "__metadata__" and (not layer or int(layer[1]) < LAYERS):
            begin, end = entry["data_offsets"]
            header[name] = entry | {"data_offsets": [len(kept), len(kept) + end - begin]}
            kept += content[start + begin : start + end]
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + kept)


def ask(port: int, path: str, body: str | None = None, status: int = 200) -> str:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST" if body else "GET", path, body)
    response = connection.getresponse()
    content = response.read().decode()
    connection.close()
    if response.status != status:
        sys.exit(f"{path} answered {response.status}: {content}")
    return content


def busy_seconds(port: int) -> float:
    return float(ask(port, "/metrics").split("\nloquo_busy_seconds_total ")[1].split()[0])


def longest_gap(port: int, begun: Event, done: Event) -> float:
    body = {"prompt": "Once", "max_tokens": 16_000, "ignore_eos": True, "return_token_ids": True}
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/completions", json.dumps(body | {"stream": True}))
    times = []
    for line in connection.getresponse():
        if line.startswith(b"data: {"):
            times.append(time.perf_counter())
            begun.set()
            if done.is_set():
                connection.close()
                return max(later - earlier for earlier, later in pairwise(times))
    sys.exit("the stream ended before the others")


def longest_wait(request: Callable[[], object], done: Event) -> float:
    chance, waits = random.Random(0), [0.0]
    while not done.wait(chance.uniform(0.01, 0.1)):
        begun = time.perf_counter()
        request()
        waits.append(time.perf_counter() - begun)
    return max(waits)


def heavy_requests(chance: random.Random) -> list[tuple[str, str, int]]:
    """The path, body and status of each. The first runs, and the others turn out too long."""
    ids = chance.choices(range(100, 40_000), k=PREFILL)
    roles = ["user", "assistant"]
    messages = [{"role": roles[i % 2], "content": f"Message {i}."} for i in range(3001)]
    return [
        ("/v1/completions", json.dumps({"prompt": ids, "max_tokens": 1}), 200),
        ("/v1/completions", json.dumps({"prompt": chance.randbytes(4_000_000).hex()}), 400),
        ("/v1/chat/completions", json.dumps({"messages": messages}), 400),
    ]


STEP = "A step of the prefill, on average"


def disturb(port: int, chance: random.Random) -> common.Rates:
    prefill, *others = heavy_requests(chance)
    begun, done = Event(), Event()

    def ask_briefly() -> None:
        prompt = " ".join(chance.choices(WORDS, k=10))
        ask(port, "/v1/completions", json.dumps({"prompt": prompt, "max_tokens": 1}))

    with ThreadPoolExecutor(6) as threads:
        try:
            found = {"A stream's longest gap": threads.submit(longest_gap, port, begun, done)}
            begun.wait()
            found["A short prompt's first token"] = threads.submit(longest_wait, ask_briefly, done)
            found["`/health`"] = threads.submit(longest_wait, lambda: is_healthy(port), done)
            before = busy_seconds(port)
            refusals = [threads.submit(ask, port, *request) for request in others]
            ask(port, *prefill)
            step = (busy_seconds(port) - before) / -(-PREFILL // CHUNK)
            for refusal in refusals:
                refusal.result()
        finally:
            done.set()
    return {STEP: step} | {name: seconds.result() for name, seconds in found.items()}


def neighbours(options: argparse.Namespace) -> str:
    model = common.cached(f"smol-{LAYERS}-layers", write_shallow_model)
    flags = ["--precision", "int8", "--threads", options.threads, "--chunk-size", CHUNK]
    chance = random.Random(0)
    with serving([common.LOQUO, "serve", model, *flags, "--no-speculation"]) as port:
        results = common.race({"loquo": lambda: disturb(port, chance)}, options.rounds)
    seconds = {name: by_server["loquo"] for name, by_server in results.items()}
    rows = [
        [name, common.figure(1000 * x), common.ratio(x, seconds[STEP])]
        for name, x in seconds.items()
    ]
    table = common.table(["Wait", "ms", "In steps"], rows)
    return f"{table}\n\n{common.machine(options.threads)}."


def main() -> None:
    parts = {"server": throughput, "neighbours": neighbours}
    parser = common.parser(__doc__)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--requests", type=int, default=3, help="from each client in a round")
    parser.add_argument("--peer-flags", action="append", help="a way to start llama-server")
    options = parser.parse_args()
    page = common.ROOT / "docs" / "server.md"
    common.publish_parts(options, {name: (page, part) for name, part in parts.items()})


if __name__ == "__main__":
    main()
