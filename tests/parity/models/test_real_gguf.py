"""Files from llama.cpp's own tools. LLAMA_CPP names their folder, which lies in its source tree."""

import os
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from reference import pulled

from harness import data, rows

if not os.environ.get("LLAMA_CPP"):
    pytest.skip("LLAMA_CPP is not set", allow_module_level=True)
PROGRAMS = Path(os.environ["LLAMA_CPP"]).resolve()
SOURCE = next(parent for parent in PROGRAMS.parents if (parent / "gguf-py").exists())
VOCABULARIES = sorted(path.with_suffix("") for path in SOURCE.glob("models/*.gguf.out"))
# The originals that are at hand. Where llama.cpp departs from one, the original counts.
ORIGINALS = {
    "llama-spm": "llama2",
    "llama-bpe": "llava-llama3",
    "gpt-2": "gpt2",
    "qwen2": "qwen2.5",
}
ORIGINALS |= {name: name for name in ["falcon", "mpt", "phi-3"]}
ORIGINALS |= {"bert-bge": "bert-base-uncased", "starcoder": "starcoder2"}


def ids_of(tokenizer, texts):
    given = [{"text": text} for text in texts]
    found = rows("tokenize", tokenizer, "--no-special-tokens", stdin=given)
    return [row["input_ids"] for row in found]


@pytest.mark.parametrize("path", VOCABULARIES, ids=lambda path: path.stem)
def test_a_vocabulary_gives_its_expected_ids_or_the_originals(path):
    texts = re.split("\n__ggml_vocab_test__\n?", Path(f"{path}.inp").read_bytes().decode())
    wanted = [list(map(int, line.split())) for line in Path(f"{path}.out").read_text().splitlines()]
    del texts[len(wanted) :]
    name = path.stem.removeprefix("ggml-vocab-")
    if name in ORIGINALS:
        prose = data("text", "wikitext2-test.txt").read_text()
        # LLaVA's copy of Llama 3's tokenizer has this token added.
        texts += (prose.replace("<unk>", "") if name == "llama-bpe" else prose).splitlines()[:500]
        wanted = ids_of(data("tokenizers", ORIGINALS[name]), texts)
    if name == "qwen35":  # its original composes accents, and llama.cpp does not
        composed = [unicodedata.normalize("NFC", text) for text in texts]
        pairs = zip(texts, composed, wanted, ids_of(path, composed), strict=True)
        wanted = [theirs if text == same else ours for text, same, theirs, ours in pairs]
    assert ids_of(path, texts) == wanted


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-3.1-1b-a400m-instruct"]
)
def test_a_converted_model_agrees_with_its_folder(name, tmp_path):
    folder, whole = pulled(name), tmp_path / "F16.gguf"
    converter = [sys.executable, SOURCE / "convert_hf_to_gguf.py", folder, "--outtype=f16"]
    subprocess.run([*converter, "--outfile", whole], check=True, capture_output=True)
    question = ["--chat", "--greedy", "What is the capital of France? Answer in one sentence."]
    (wanted,), (answer,) = (rows("generate", model, *question) for model in [folder, whole])
    assert answer["ids"] == wanted["ids"] and answer["text"] == wanted["text"]
    np.testing.assert_allclose(answer["logprobs"], wanted["logprobs"], 0, 1e-3)
    for kind in ["Q8_0", "Q4_K_M"]:
        path = tmp_path / f"{kind}.gguf"
        subprocess.run(
            [PROGRAMS / "llama-quantize", whole, path, kind], check=True, capture_output=True
        )
        (answer,) = rows("generate", path, *question, "--precision", "int8")
        assert "Paris" in answer["text"] and len(answer["ids"]) < 30
