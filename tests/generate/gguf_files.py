"""Writes tests/fixtures/gguf: tiny models as llama.cpp's converter writes them, and what
transformers makes of the originals. With the name "blocks", it writes gguf_blocks.json: what
llama.cpp's package decodes the files of tests/ggufs.py to.

Usage: LLAMA_CPP=FOLDER $(scripts/python-env models) tests/generate/gguf_files.py [NAME...]

LLAMA_CPP names the folder of llama.cpp's programs, which lies in its source tree.
"""

import importlib
import json
import logging
import os
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import torch
import transformers

from convertible import CASES

FOLDER = Path(__file__).resolve().parent.parent / "fixtures" / "gguf"
PROGRAMS = Path(os.environ["LLAMA_CPP"]).resolve()
SOURCE = next(parent for parent in PROGRAMS.parents if (parent / "gguf-py").exists())
sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py"), str(FOLDER.parent.parent)]
ggufs = importlib.import_module("ggufs")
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


def decoded_weights(kind):
    for name, (number, shape, content) in ggufs.tensors(kind).items():
        stored = np.frombuffer(content, np.uint8).reshape(*shape[:-1], -1)
        values = gguf.quants.dequantize(stored, gguf.GGMLQuantizationType(number)).reshape(shape)
        if heads := {"attn_q": ggufs.HEADS, "attn_k": ggufs.KEY_HEADS}.get(name.split(".")[-2]):
            values = values.reshape(heads, -1, 2, shape[1]).swapaxes(1, 2).reshape(shape)
        yield ggufs.TENSORS[name.removesuffix(".weight")][0] + ".weight", values.copy()


def block_answers(kind):
    weights = dict(decoded_weights(kind))
    sizes = {"hidden_size": ggufs.WIDTH, "intermediate_size": ggufs.INNER, "num_hidden_layers": 1}
    heads = {"num_attention_heads": ggufs.HEADS, "num_key_value_heads": ggufs.KEY_HEADS}
    config = transformers.LlamaConfig(vocab_size=ggufs.WORDS, rms_norm_eps=1e-5, **sizes, **heads)
    model = transformers.LlamaForCausalLM(config)
    state = weights | {"lm_head.weight": weights["model.embed_tokens.weight"]}
    model.load_state_dict({name: torch.from_numpy(values) for name, values in state.items()})
    ids = torch.tensor(ggufs.IDS)
    logprobs = model(ids[None]).logits[0, :-1].log_softmax(-1).gather(-1, ids[1:, None])[:, 0]
    checksums = {name: zlib.crc32(values.tobytes()) for name, values in weights.items()}
    return {"checksums": checksums, "logprobs": logprobs.tolist()}


def main(names):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.disable(logging.WARNING)
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    if names == ["blocks"]:
        lines = (f'"{kind}":{json.dumps(block_answers(kind))}' for kind in ggufs.TYPES)
        FOLDER.with_name("gguf_blocks.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return
    FOLDER.mkdir(exist_ok=True)
    cases = {case.name: case for case in CASES}
    for name in names or cases:
        print(name, file=sys.stderr)
        text = json.dumps(write_case(cases[name]), ensure_ascii=False, separators=(",", ":"))
        (FOLDER / f"{name}.json").write_text(text.replace('{"command"', '\n{"command"') + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
