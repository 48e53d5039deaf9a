"""Each precision's perplexity on wikitext-2, beside llama.cpp's formats of four bits."""

import re
from collections.abc import Iterator
from pathlib import Path

from bench import common, llama_cpp, shapes

MODELS = shapes.REAL | {"gpt2": "openai-community/gpt2"}
GGUF_KINDS = ["Q8_0", "Q4_K_M", "IQ4_XS", "Q4_0"]  # the first shows that the tokens are the same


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


def gguf_perplexity(folder: Path, key: str, kind: str, windows: int) -> float:
    """It is slow and never changes, so it is kept."""

    def write(path: Path) -> None:
        assert llama_cpp.ORIGINAL
        model = llama_cpp.gguf(folder, key, kind)
        path.write_text(str(llama_cpp.ORIGINAL.perplexity(model, shapes.wikitext(), windows)))

    return float(common.cached(f"{key}-{kind}-perplexity-{windows}.txt", write).read_text())


def rows_for(key: str, name: str, windows: int) -> Iterator[list[str]]:
    folder = common.pulled(name)
    exact = shapes.perplexity(folder, "exact", windows)
    (described,) = common.loquo_json("inspect", folder)

    def row(label: str, bits: float, value: float) -> list[str]:
        change = f"{value / exact - 1:+.2%}"
        return [name.partition("/")[2], label, f"{bits:.2f}", f"{value:.3f}", change]

    for size in described["memory"]:
        precision = size["precision"]
        value = exact if precision == "exact" else shapes.perplexity(folder, precision, windows)
        yield row(f"`{precision}`", 8 * size["weight_bytes"] / described["parameters"], value)
    if llama_cpp.ORIGINAL:
        folder = resaved(folder, key)
        for kind in GGUF_KINDS:
            value = gguf_perplexity(folder, key, kind, windows)
            yield row(f"llama.cpp {kind}", gguf_bits(folder, key, kind), value)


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
    table = common.table(["Model", "Precision", "Bits a weight", "Perplexity", "Change"], rows)
    note = (
        f"On the first {options.windows} windows of {shapes.WINDOW} tokens of wikitext-2's test "
        "set, scoring the second half of each, as llama-perplexity does."
    )
    common.publish(options, "quality", f"{table}\n\n{note}", common.ROOT / "docs" / "precisions.md")


if __name__ == "__main__":
    main()
