"""Writes tests/fixtures/gguf: tiny models as llama.cpp's converter writes them, and what
transformers makes of the originals.

Usage: LLAMA_CPP=FOLDER $(scripts/python-env models) tests/generate/gguf_files.py [NAME...]

LLAMA_CPP names the folder of llama.cpp's programs, which lies in its source tree.
"""

import importlib
import json
import logging
import os
import sys
import tempfile
from pathlib import Path

import torch
import transformers

from convertible import CASES

FOLDER = Path(__file__).resolve().parent.parent / "fixtures" / "gguf"
PROGRAMS = Path(os.environ["LLAMA_CPP"]).resolve()
SOURCE = next(parent for parent in PROGRAMS.parents if (parent / "gguf-py").exists())
sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py")]
gguf = importlib.import_module("gguf")
conversion = importlib.import_module("conversion")


def whole_config(case, folder):
    """The converter knows none of transformers' defaults, and not all of its newer names."""
    whole = transformers.AutoConfig.from_pretrained(folder).to_dict()
    given = {key: value for key, value in case.config.items() if not key.endswith("_config")}
    # By these it would take a dense Nemotron-H for one with experts.
    misleading = {"num_experts_per_tok", "n_routed_experts"}
    return {key: value for key, value in whole.items() if key not in misleading} | given


def convert(case, folder, path):
    converter = conversion.get_model_class(case.config["architectures"][0])
    converter.no_mtp = (
        converter.supports_mtp_export and "num_nextn_predict_layers" not in case.config
    )
    model = converter(
        folder,
        gguf.LlamaFileType.MOSTLY_F16,
        path,
        eager=True,
        model_name=case.name,
        hparams=whole_config(case, folder),
    )
    inner = getattr(model, "impl", model)
    inner.get_vocab_base_pre = lambda _: "gpt-2"  # it knows only published tokenizers
    if not case.tokenizer:
        inner.set_vocab = inner._set_vocab_none
    model.write()


def write_case(case):
    with tempfile.TemporaryDirectory() as scratch:
        runs = case.write(Path(scratch))["runs"]
        convert(case, Path(scratch, case.name), FOLDER / f"{case.name}.gguf")
    return runs


def main(names):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.disable(logging.WARNING)
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    FOLDER.mkdir(exist_ok=True)
    cases = {case.name: case for case in CASES}
    for name in names or cases:
        print(name, file=sys.stderr)
        text = json.dumps(write_case(cases[name]), ensure_ascii=False, separators=(",", ":"))
        (FOLDER / f"{name}.json").write_text(text.replace('{"command"', '\n{"command"') + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
