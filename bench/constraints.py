"""Constrained decoding beside llguidance: which schemas pass, and the time to compile and to mask.

A schema passes if it compiles, and each of its instances is accepted exactly if it is valid. The
two sets of schemas are not part of the project: give the folders of your own copies.
"""

import functools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import llguidance
import llguidance.numpy
import numpy as np

from bench import common

PAGE = common.ROOT / "docs" / "structured.md"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS, NEW_TOKENS = 32, 128


@dataclass(frozen=True)
class Case:
    name: str
    schema: str
    texts: list[str]
    rows: list[list[int]]
    valid: list[bool]
    is_timed: bool  # its instances are read mask by mask, and not all at once


@dataclass
class Outcome:
    accepts: list[bool] | None = None  # None if it was refused
    compile_seconds: float = 0
    mask_seconds: list[float] = field(default_factory=list)

    def verdict(self, case: Case) -> str:
        if self.accepts is None:
            return "refused"
        if any(taken and not valid for taken, valid in zip(self.accepts, case.valid, strict=True)):
            return "accepts invalid"
        return "passes" if self.accepts == case.valid else "rejects valid"


class Loquo:
    def __init__(self, tokenizer: Path) -> None:
        command = [common.ROOT / "build" / "structure_driver", tokenizer]
        self.driver: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run(self, case: Case) -> Outcome:
        instances: Any = {"rows": case.rows} if case.is_timed else {"texts": case.texts}
        order = {"kind": 0, "source": case.schema, **instances}
        self.driver.stdin.write(json.dumps(order).encode() + b"\n")
        self.driver.stdin.flush()
        answer = json.loads(self.driver.stdout.readline())
        if "error" in answer:
            return Outcome()
        if not case.is_timed:
            return Outcome(answer["matches"])
        return Outcome(answer["accepts"], answer["compile_seconds"], answer["mask_seconds"])


class Peer:
    def __init__(self, tokenizer: Path) -> None:
        self.tokenizer = llguidance.LLTokenizer((tokenizer / "tokenizer.json").read_text())
        self.mask = llguidance.numpy.allocate_token_bitmask(1, self.tokenizer.vocab_size)

    def accepts(self, matcher: Any, ids: list[int], times: list[float]) -> bool:
        address, size = self.mask.ctypes.data, self.mask.nbytes
        for token in ids:
            start = time.thread_time()
            matcher.unsafe_compute_mask_ptr(address, size)
            times.append(time.thread_time() - start)
            if not int(self.mask[0, token // 32]) >> token % 32 & 1:
                return False
            matcher.consume_token(token)
        return bool(matcher.is_accepting())

    def run(self, case: Case) -> Outcome:
        grammar = '{"grammars": [{"json_schema": ' + case.schema + "}]}"
        start = time.thread_time()
        compiled = llguidance.LLMatcher(self.tokenizer, grammar, log_level=0)
        outcome = Outcome([], time.thread_time() - start)
        accepts = []
        for ids in case.rows:
            matcher = compiled.deep_copy()
            if case.is_timed:
                accepts.append(self.accepts(matcher, ids, outcome.mask_seconds))
            else:
                taken = matcher.try_consume_tokens(ids)
                accepts.append(taken == len(ids) and matcher.is_accepting())
            if matcher.is_error():
                return Outcome()
        outcome.accepts = None if compiled.is_error() else accepts
        return outcome


def cases(folder: Path, peer: Peer, every: int) -> Iterator[Case]:
    """A file holds a schema with its tests, or a list of those."""
    for place, path in enumerate(sorted(folder.glob("*.json"))):
        groups = json.loads(path.read_text())
        for index, group in enumerate(groups if isinstance(groups, list) else [groups]):
            tests = group.get("tests", [])
            texts = [json.dumps(test["data"], ensure_ascii=False) for test in tests]
            texts = [text.encode(errors="replace").decode() for text in texts]
            rows = [peer.tokenizer.tokenize_str(text) for text in texts]
            valid = [test["valid"] for test in tests]
            name, schema = f"{path.name} {index}", json.dumps(group["schema"])
            yield Case(name, schema, texts, rows, valid, place % every == 0)


def race_schemas(name: str, folder: Path, every: int) -> tuple[list[list[str]], bool]:
    """The table's rows, and whether loquo accepted nothing invalid."""
    tokenizer = common.test_data("tokenizers", "llava-llama3")
    peer = Peer(tokenizer)
    engines: dict[str, Loquo | Peer] = {"loquo": Loquo(tokenizer), "llguidance": peer}
    verdicts = {engine: Counter[str]() for engine in engines}
    timed: dict[str, list[Outcome]] = {engine: [] for engine in engines}
    for case in cases(folder, peer, every):
        outcomes = {engine: each.run(case) for engine, each in engines.items()}
        found = {engine: outcome.verdict(case) for engine, outcome in outcomes.items()}
        for engine, outcome in outcomes.items():
            verdicts[engine][found[engine]] += 1
            if case.is_timed and set(found.values()) == {"passes"}:  # the same masks for both
                timed[engine].append(outcome)
        if found["loquo"] == "accepts invalid" or found["loquo"] != "passes" == found["llguidance"]:
            print(f"  {case.name}: loquo {found['loquo']}", file=sys.stderr)
    rows = []
    for engine, counts in verdicts.items():
        masks = np.concatenate([outcome.mask_seconds for outcome in timed[engine]])
        compiling = statistics.median(outcome.compile_seconds for outcome in timed[engine])
        times = (masks.mean(), np.percentile(masks, 99), compiling)
        kinds = ("passes", "refused", "rejects valid", "accepts invalid")
        rows.append(
            [name, engine, *(f"{counts[kind]:,}" for kind in kinds)]
            + [common.figure(1e6 * float(seconds)) for seconds in times]
        )
    return rows, not verdicts["loquo"]["accepts invalid"]


def race_generation(threads: int, rounds: int) -> str:
    """The schema asks for more items than fit, so that every row is equally long either way."""
    item = {
        "type": "object",
        "properties": {
            "name": {"type": "string", "maxLength": 40},
            "age": {"type": "integer", "minimum": 0, "maximum": 120},
            "role": {"enum": ["author", "editor", "reader"]},
            "biography": {"type": "string"},
        },
        "required": ["name", "age", "role", "biography"],
        "additionalProperties": False,
    }
    prompts = "".join(f"List {50 + row} people of a town, as JSON.\n" for row in range(ROWS))
    with tempfile.TemporaryDirectory() as scratch:
        schema, stats = Path(scratch, "schema.json"), Path(scratch, "stats.json")
        schema.write_text(json.dumps({"type": "array", "items": item, "minItems": 50}))
        command = [common.LOQUO, "generate", common.pulled(MODEL), "--chat", "--precision", "int8"]
        options = ["--ignore-eos", "--max-new-tokens", NEW_TOKENS, "--threads", threads]

        def rate(*more: object) -> common.Rates:
            common.run(*command, *options, "--input", "-", "--stats", stats, *more, stdin=prompts)
            return {"tokens": json.loads(stats.read_text())["tokens_per_second"]}

        bound = functools.partial(rate, "--json-schema", schema)
        rates = common.race({"free": rate, "bound": bound}, rounds)["tokens"]
    row = [*map(common.figure, rates.values()), common.ratio(rates["bound"], rates["free"])]
    table = common.table(["New tokens/s without a schema", "With one", "Ratio"], [row])
    return f"{table}\n\n{MODEL} at `int8`, {ROWS} rows. {common.machine(threads)}."


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--test-suite", type=Path, help="its folder tests/draft2020-12")
    parser.add_argument("--schema-bench", type=Path, help="its folder maskbench/data")
    parser.add_argument("--every", type=int, default=20, help="time one in so many of its files")
    options = parser.parse_args()
    sets = [
        ("JSON-Schema-Test-Suite", options.test_suite, 1),
        ("JSONSchemaBench", options.schema_bench, options.every),
    ]
    results = [race_schemas(*each) for each in sets if each[1]]
    if not results:
        speed = race_generation(options.threads, options.rounds)
        common.publish(options, "guided", speed, PAGE)
        return
    columns = ["Schemas", "Engine", "Pass", "Refused", "Reject a valid instance"]
    columns += ["Accept an invalid one", "Mask, mean µs", "99th percentile", "Compile, median µs"]
    table = common.table(columns, [row for rows, _ in results for row in rows])
    options.no_write |= len(results) < len(sets)
    part = f" Of JSONSchemaBench, one file in {options.every} is timed."
    common.publish(options, "schemas", f"{table}\n\n{common.machine(1)}.{part}", PAGE)
    if not all(sound for _, sound in results):
        sys.exit("loquo accepted an invalid instance")


if __name__ == "__main__":
    main()
