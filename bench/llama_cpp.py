"""llama.cpp and its fork ik_llama.cpp, which have to be built for the CPU at hand.

LLAMA_CPP and IK_LLAMA_CPP name the folders of their programs. The first lies in a source tree,
whose converter writes the GGUF files for both.
"""

import contextlib
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench import common


@dataclass(frozen=True)
class Build:
    name: str
    programs: Path

    def log_of(self, program: str, *options: object) -> str:
        """The fork leaves a log file wherever it runs."""
        path = self.programs.resolve() / program
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            return common.log_of(path, *options)

    def perplexity(self, model: Path, text: Path, windows: int, flags: str = "") -> float:
        """Over the second half of each of the first windows of 512 tokens."""
        options = ["-m", model, "-f", text, "-c", 512, "--chunks", windows, *flags.split()]
        log = self.log_of("llama-perplexity", *options)
        return float(re.findall(r"Final estimate:.* = ([\d.]+) \+/-", log)[-1])

    def rates(
        self, model: Path, flags: str, threads: int, rows: int, prompt: int, new: int
    ) -> dict[str, float]:
        """Tokens a second, in prefill and in decode."""
        sizes = ["-npl", rows, "-npp", prompt, "-ntg", new, "-c", rows * (prompt + new) + 256]
        options = ["-m", model, "-t", threads, "-tb", threads, *sizes, *flags.split()]
        log = self.log_of("llama-batched-bench", *options)
        cells = re.findall(r"^\| +\d.*", log, re.MULTILINE)[-1].split("|")
        return {"prefill": float(cells[6]), "decode": float(cells[8])}


def find(name: str, variable: str) -> Build | None:
    folder = os.environ.get(variable)
    return Build(name, Path(folder)) if folder else None


ORIGINAL = find("llama.cpp", "LLAMA_CPP")
FORK = find("ik_llama.cpp", "IK_LLAMA_CPP")


def gguf(folder: Path, name: str, kind: str) -> Path:
    """A checkpoint in one of llama-quantize's kinds, such as Q4_0."""
    if not ORIGINAL:
        sys.exit("LLAMA_CPP must name the folder of llama.cpp's programs")
    programs = ORIGINAL.programs

    def write(path: Path) -> None:
        if kind == "F16":
            script = "convert_hf_to_gguf.py"
            source = next(parent for parent in programs.parents if (parent / script).exists())
            # It would look for Qwen3.5's drafting layers, which transformers does not save.
            options = ["--no-mtp"] * ("qwen3_5" in (folder / "config.json").read_text())
            common.run(
                sys.executable,
                source / script,
                folder,
                *options,
                "--outtype=f16",
                "--outfile",
                path,
            )
        else:
            common.run(programs / "llama-quantize", gguf(folder, name, "F16"), path, kind)

    return common.cached(f"{name}-{kind}.gguf", write)
