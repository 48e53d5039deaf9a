"""What each precision loses on wikitext-2, beside llama.cpp's formats of four bits."""

import re
import statistics
from collections.abc import Iterator
from pathlib import Path

from bench import common, llama_cpp, shapes

MODELS = shapes.REAL | {"gpt2": "openai-community/gpt2"}
GGUF_KINDS = ["Q4_K_M", "IQ4_XS"]


def resaved(folder: Path, key: str) -> Path:
    """The converter refuses the masks that GPT-2's published file holds."""
    import transformers

    def write(path: Path) -> None:
        transformers.AutoModelForCausalLM.from_pretrained(folder).save_pretrained(path)
        transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(path)

    return common.cached(f"{key}-resaved", write) if key == "gpt2" else folder


def gguf_bits(folder: Path, key: str, kind: str) -> float:
    assert llama_cpp.ORIGINAL
    quantize = llama_cpp.ORIGINAL.programs / "llama-quantize"
    log = common.log_of(quantize, "--dry-run", llama_cpp.gguf(folder, key, "F16"), kind)
    return float(re.findall(r"quant size.*\(([\d.]+) BPW\)", log)[-1])


def rows_for(key: str, name: str, windows: int) -> Iterator[list[str]]:
    folder = common.pulled(name)
    exact = shapes.logprobs(folder, "exact", windows)
    (described,) = common.loquo_json("inspect", folder)

    def row(label: str, bits: float, found: list[float]) -> list[str]:
        value = shapes.perplexity_of(found)
        change = f"{value / shapes.perplexity_of(exact) - 1:+.2%}"
        distance = statistics.mean(abs(a - b) for a, b in zip(found, exact, strict=True))
        figures = [f"{bits:.2f}", f"{value:.3f}", change, f"{distance:.3f}"]
        return [name.partition("/")[2], label, *figures]

    for size in described["memory"]:
        precision = size["precision"]
        found = exact if precision == "exact" else shapes.logprobs(folder, precision, windows)
        yield row(f"`{precision}`", 8 * size["weight_bytes"] / described["parameters"], found)
    for kind in GGUF_KINDS if llama_cpp.ORIGINAL else []:
        source = resaved(folder, key)
        found = shapes.logprobs(llama_cpp.gguf(source, key, kind), "int8", windows)
        yield row(kind, gguf_bits(source, key, kind), found)


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--windows", type=int, default=shapes.WINDOWS)
    options = parser.parse_args()
    rows = [
        row
        for key, name in MODELS.items()
        if re.search(options.only, name)
        for row in rows_for(key, name, options.windows)
    ]
    columns = ["Model", "Precision", "Bits a weight", "Perplexity", "Change", "Distance"]
    table = common.table(columns, rows)
    note = (
        f"On the first {options.windows} windows of {shapes.WINDOW} tokens of wikitext-2's test "
        "set, scoring the second half of each, as llama-perplexity does. "
        f"{common.machine(options.threads)}."
    )
    common.publish(options, "quality", f"{table}\n\n{note}", common.ROOT / "docs" / "precisions.md")


if __name__ == "__main__":
    main()
