"""Writes tests/fixtures/gnmt: a tiny checkpoint, and its translations.

Usage: $(scripts/python-env models) tests/generate/gnmt.py
"""

import itertools
import json
import random
import string
from pathlib import Path

import torch

import gnmt_model
from gnmt_model import END, START

FOLDER = Path(__file__).resolve().parent.parent / "fixtures" / "gnmt"
WORDS = [".", "th@@", "the", *string.ascii_lowercase, *(f"{c}@@" for c in string.ascii_lowercase)]
MERGES = [("t", "h"), ("th", "e</w>")]
VOCABULARY = len(gnmt_model.SPECIAL) + len(WORDS)
WIDTH, LAYERS = 19, 4
ROWS = 32  # in a step of training
SEARCHES = [(1, 80), (2, 80), (5, 80), (5, 7)]  # beams, and the maximum length


def source(draw, length):
    return [START, *draw.choices(range(4, VOCABULARY), k=length), END]


def loss(model, draw):
    """The task is to copy a source, each word of which may be dropped or doubled."""
    length = draw.randint(1, 7)
    sources = [source(draw, length) for _ in range(ROWS)]
    copies = [[w for w in row[1:-1] for _ in range(draw.choice([0, 1, 1, 2]))] for row in sources]
    targets = torch.nn.utils.rnn.pad_sequence([torch.tensor([START, *c, END]) for c in copies])
    memory, keys = model.encode(torch.tensor(sources), torch.full([ROWS], length + 2))
    state, total = torch.zeros(2 * LAYERS, ROWS, WIDTH), 0
    for given, wanted in itertools.pairwise(targets):
        logprobs, _, state = model.decoder(given[:, None], state, memory, keys, torch.zeros(1, 1))
        total += torch.nn.functional.nll_loss(logprobs[:, 0], wanted, ignore_index=0)
    return total / len(targets)


def trained(draw):
    """A random model ends at once or never. This one leaves the penalties something to decide."""
    torch.manual_seed(0)
    model = gnmt_model.GNMT(VOCABULARY, WIDTH, LAYERS)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(500):
        optimizer.zero_grad()
        loss(model, draw).backward()
        optimizer.step()
    return model.half()


def main():
    torch.set_num_threads(1)
    draw = random.Random(0)
    model = trained(draw)
    torch.set_grad_enabled(False)
    FOLDER.mkdir(exist_ok=True)
    gnmt_model.save(model, FOLDER / "gnmt.pth", WORDS, MERGES)
    sources = [source(draw, length) for length in [0, 70, *draw.choices(range(1, 12), k=78)]]
    searches = []
    for beams, max_length in SEARCHES:
        found = gnmt_model.translate(model.float(), sources, beams, max_length)
        precise = gnmt_model.translate(model.double(), sources, beams, max_length)
        assert found == precise, "a near tie: change the seed"
        searches.append({"beams": beams, "max_length": max_length, "ids": found})
    text = json.dumps({"sources": sources, "searches": searches}, separators=(",", ":"))
    (FOLDER / "expected.json").write_text(text.replace('{"beams"', '\n{"beams"') + "\n")


if __name__ == "__main__":
    main()
