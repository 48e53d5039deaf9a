"""Speculation, adapters, the time to the first token, and peak memory."""

import json
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from bench import common, llama_cpp, shapes
from bench.decoder_race import WORKS, our_rates

LARGEST = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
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


def speculation_row(model: str, task: str, how: Sequence[str], options: Namespace) -> list[str]:
    texts = set()

    def generate(*switches: str) -> common.Rates:
        with NamedTemporaryFile("r") as stats:
            text = common.run(
                *[common.LOQUO, "generate", model, "--chat", TASKS[task], "--greedy"],
                *["--max-new-tokens", 128, "--threads", options.threads, "--json"],
                *["--stats", stats.name, *switches],
            )
            texts.add(text)
            return {task: json.loads(Path(stats.name).read_text())["tokens_per_second"]}

    both = {"without": partial(generate, "--no-speculation"), "with": partial(generate, *how)}
    plain, drafted = common.race(both, options.rounds)[task].values()
    if len(texts) != 1:
        raise SystemExit(f"{task}: speculation changed the output")
    source = f"`{' '.join(word.split('/')[-1] for word in how)}`" if how else "The context"
    figures = [common.figure(plain), common.figure(drafted), common.ratio(drafted, plain)]
    return [model.partition("/")[2], task, source, *figures]


def speculation(options: Namespace) -> str:
    rows = [speculation_row(shapes.SMALL, task, [], options) for task in TASKS]
    rows += [
        speculation_row(model, "Free prose", ["--draft-precision", "int4"], options)
        for model in [shapes.SMALL, LARGEST]
    ]
    smaller = ["--draft-model", shapes.SMALL, "--draft-precision", "int8"]
    rows.append(speculation_row(LARGEST, "Free prose", smaller, options))
    return common.table(["Model", "Task", "Drafts from", "Tokens/s without", "With", "Ratio"], rows)


def write_adapter(seed: int, folder: Path) -> None:
    import peft
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(shapes.folder_of("1B"))
    with torch.device("meta"):
        base = transformers.AutoModelForCausalLM.from_config(config)
        model = peft.get_peft_model(base, peft.LoraConfig(r=16, target_modules="all-linear"))
    torch.manual_seed(seed)
    drawn = {
        name: torch.randn(value.shape) / 100
        for name, value in model.state_dict().items()
        if "lora_" in name
    }
    model.save_pretrained(folder, state_dict=drawn, save_embedding_layers=False)


def adapters(options: Namespace) -> str:
    folders = [common.cached(f"1B-adapter-{i}", partial(write_adapter, i)) for i in range(8)]
    chosen = [word for folder in folders for word in ("--row-adapter", folder)]
    rows = []
    for precision in ["exact", "int8"]:
        rates = partial(
            our_rates, shapes.folder_of("1B"), precision, options.threads, WORKS[1].size
        )
        both = {"base": rates, "adapted": partial(rates, *chosen)}
        base, adapted = common.race(both, options.rounds)["decode"].values()
        rows.append(
            [f"`{precision}`", *map(common.figure, [base, adapted]), common.ratio(adapted, base)]
        )
    return common.table(["Precision", "Tokens/s without", "With adapters", "Ratio"], rows)


def start_up(options: Namespace) -> str:
    def seconds(command: Callable[[], object]) -> common.Rates:
        start = time.perf_counter()
        command()
        return {"seconds": time.perf_counter() - start}

    def ours(model: Path, precision: str) -> Callable[[], object]:
        words = ["generate", model, "Hello", "--max-new-tokens", 1, "--precision", precision]
        return partial(common.run, common.LOQUO, *words, "--threads", options.threads)

    folder, rows = shapes.folder_of("1B"), []
    sizes = ["-t", options.threads, "-c", 256, "-npp", 1, "-ntg", 1, "-npl", 1]
    for precision, kind in {"exact": "BF16", "int8": "Q8_0", "int4": "Q4_0"}.items():
        with TemporaryDirectory() as saved:
            common.run(
                common.LOQUO, "quantize", folder, "--precision", precision, "--output", saved
            )
            commands = {"published": ours(folder, precision), "saved": ours(Path(saved), precision)}
            if build := llama_cpp.ORIGINAL:
                model = ["-m", llama_cpp.gguf(folder, "1B", kind), "--no-repack"]
                commands[kind] = partial(build.log_of, "llama-batched-bench", *model, *sizes)
            timed = {name: partial(seconds, command) for name, command in commands.items()}
            common.race(timed, 1)  # which brings the files into the page cache
            times = [
                f"{each:.2f}" for each in common.race(timed, options.rounds)["seconds"].values()
            ]
        rows.append([f"`{precision}`", *times[:2], f"{times[2]} for {kind}" if times[2:] else ""])
    return common.table(["Precision", "As published", "From `quantize`", "llama.cpp, mapped"], rows)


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
    def captioned(measure: Callable[[Namespace], str], options: Namespace) -> str:
        return f"{measure(options)}\n\n{common.machine(options.threads)}."

    tables = {"speculation": speculation, "start": start_up, "memory": memory, "adapters": adapters}
    pages = {"adapters": common.ROOT / "docs" / "adapters.md"}
    parts = {
        name: (pages.get(name, common.PERFORMANCE_PAGE), partial(captioned, measure))
        for name, measure in tables.items()
    }
    common.publish_parts(common.parser(__doc__).parse_args(), parts)


if __name__ == "__main__":
    main()
