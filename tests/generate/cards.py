"""Records what the references print for tests/model_cards, in tests/fixtures/cards.json.

Usage: $(scripts/python-env models) tests/generate/cards.py [NAME...]

The references get float32 copies of the tiny checkpoints. A script for a pipeline that transformers
5 dropped runs in transformers 4, which borrows this environment's PyTorch.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
DROPPED = r'pipeline\("(text2text-generation|summarization|translation|question-answering)"'
OLDER = "import sys; sys.path.append(sys.argv[1]); exec(sys.stdin.read())"


def copy_as_float32(source, target):
    from safetensors.torch import load_file, save_file

    shutil.copytree(source, target, dirs_exist_ok=True)
    for path in Path(target).glob("*/model.safetensors"):
        tensors = {k: t.float() if t.is_floating_point() else t for k, t in load_file(path).items()}
        save_file(tensors, path, {"format": "pt"})


def printed_by_older(source, folder):
    import torch

    python = subprocess.check_output([TESTS.parent / "scripts" / "python-env", "tokenizers"])
    command = [python.strip(), "-c", OLDER, Path(torch.__file__).parent.parent]
    return subprocess.check_output(command, input=source, text=True, cwd=folder)


def main(names):
    sys.path[0] = str(TESTS)  # not this folder, whose modules would hide others
    from card_scripts import RECORD, SCRIPTS, printed

    record = json.loads(RECORD.read_text()) if names else {}
    with tempfile.TemporaryDirectory() as folder:
        copy_as_float32(TESTS / "fixtures" / "models", folder)
        for name in names or SCRIPTS:
            print(name, file=sys.stderr)
            run = printed_by_older if re.search(DROPPED, SCRIPTS[name]) else printed
            record[name] = run(SCRIPTS[name], folder)
            RECORD.write_text(json.dumps(record, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
