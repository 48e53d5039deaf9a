"""Speculation, the time to the first token, peak memory, and WizardCoder-15B's shape."""

import json
import re
import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from bench import common, llama_cpp, shapes

PASSAGE = (
    "The harbour town wakes early in winter. Before sunrise the boats are already past the outer "
    "wall, and the market is hosing down its tables. By eight the first crates of cod and haddock "
    "are on the quay, where buyers from the city argue over prices with their hands in their "
    "pockets. Anything that is left at noon goes to the smokehouse behind the church, which has "
    "belonged to one family for four generations and still burns nothing but oak."
)
CODE = """def read_scores(path):
    scores = {}
    with open(path) as file:
        for line in file:
            name, value = line.strip().split(",")
            scores[name] = scores.get(name, 0) + int(value)
    best = max(scores, key=scores.get)
    print("The winner is", best, "with", scores[best], "points")
    return scores
"""
TASKS = {
    "Quoting a passage": f"Repeat this text exactly.\n\n{PASSAGE}",
    "Editing a function": f"Add a docstring to this function.\n\n```python\n{CODE}```",
    "Free prose": "Write a story about a lighthouse keeper who finds a map.",
}
WIZARD_CODER = {
    "model_type": "gpt_bigcode",
    "n_embd": 6144,
    "n_head": 48,
    "n_inner": 24576,
    "n_layer": 40,
    "n_positions": 8192,
    "vocab_size": 49153,
    "torch_dtype": "float16",
}


def speculation(options: Namespace) -> str:
    texts: dict[str, set[str]] = {task: set() for task in TASKS}

    def generate(task: str, *switches: str) -> common.Rates:
        with NamedTemporaryFile("r") as stats:
            text = common.run(
                *[common.LOQUO, "generate", shapes.SMALL, "--chat", TASKS[task], "--greedy"],
                *["--max-new-tokens", 128, "--threads", options.threads, "--json"],
                *["--stats", stats.name, *switches],
            )
            texts[task].add(text)
            return {task: json.loads(Path(stats.name).read_text())["tokens_per_second"]}

    rows = []
    for task in TASKS:
        both: dict[str, Callable[[], common.Rates]] = {
            "without": partial(generate, task, "--no-speculation"),
            "with": partial(generate, task),
        }
        rates = common.race(both, 5 * options.rounds)[task]
        if len(texts[task]) != 1:
            raise SystemExit(f"{task}: speculation changed the output")
        ratio = f"{rates['with'] / rates['without']:.2f}"
        rows.append([task, *map(common.figure, rates.values()), ratio])
    return common.table(["Task", "Tokens/s without", "With", "Ratio"], rows)


def start_up(options: Namespace) -> str:
    def seconds(command: Callable[[], object]) -> float:
        start = time.perf_counter()
        command()
        return time.perf_counter() - start

    folder = shapes.folder_of("1B")
    ours = [common.LOQUO, "generate", folder, "Hello", "--max-new-tokens", 1]
    ours += ["--threads", options.threads]
    commands = {
        f"loquo `{precision}`": partial(common.run, *ours, "--precision", precision)
        for precision in ["exact", "bf16", "int8", "int4"]
    }
    sizes = ["-t", options.threads, "-c", 256, "-npp", 1, "-ntg", 1, "-npl", 1]
    for build, flags in [(llama_cpp.FORK, ["-rtr"]), (llama_cpp.ORIGINAL, [])]:
        if build:
            model = llama_cpp.gguf(folder, "1B", "BF16")
            name = " ".join([build.name, "BF16", *flags])
            commands[name] = partial(
                build.log_of, "llama-batched-bench", "-m", model, *sizes, *flags
            )
    runs = [[seconds(each) for each in commands.values()] for _ in range(options.rounds + 1)]
    medians = (f"{statistics.median(times):.2f}" for times in zip(*runs[1:], strict=True))
    return common.table(["Runtime", "Seconds"], zip(commands, medians, strict=True))


def memory(options: Namespace) -> str:
    def row(name: str, folder: Path, precision: str, batch: int, *more: object) -> list[str]:
        (found,) = common.loquo_json(
            *["bench", folder, "--precision", precision, "--batch-size", batch, "--runs", 1],
            *["--threads", options.threads, "--no-limits", "--new-tokens", 8, *more],
        )
        sizes = (f"{found[f'{part}_bytes'] / 1e9:.2f}" for part in ["weight", "cache", "peak"])
        rate = common.figure(found["decode_tokens_per_second"])
        return [name, f"`{precision}`", str(batch), rate, *sizes]

    rows = [row("1B", shapes.folder_of("1B"), "exact", 1)]
    with TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(WIZARD_CODER))
        unpublished = ["--random-weights", "--prompt-tokens", 4]
        rows += [
            row("WizardCoder-15B", Path(folder), precision, batch, *unpublished)
            for precision in ["int8", "int4"]
            for batch in [1, 32]
        ]
    columns = ["Shape", "Precision", "Rows", "Tokens/s", "Weights, GB", "Cache, GB", "Peak, GB"]
    return common.table(columns, rows)


def main() -> None:
    options = common.parser(__doc__).parse_args()
    for name, part in {"speculation": speculation, "start": start_up, "memory": memory}.items():
        if re.search(options.only, name):
            common.publish(options, name, f"{part(options)}\n\n{common.machine(options.threads)}.")


if __name__ == "__main__":
    main()
