"""Moses in both languages and both directions, against sacremoses, on seeded awkward text."""

import json
import random
import warnings

import pytest

from harness import rows

with warnings.catch_warnings(action="ignore"):  # of its old escape sequences
    from sacremoses import MosesDetokenizer, MosesTokenizer

PARTS = [
    *["a", "s", "The", "dogs", "Dr", "No", "Nos", "Art", "pp", "z.B", "U.S", "usw", "II", "Mio"],
    *["ß", "Ärger", "été", "1", "3.5", "99", "²", "٣", "雪", "한", "は", "Жук"],
    *".,'`\"-&|<>[](){}$€¿¡?!:;\\%„“”’…_/#\u0301\u00ad🦊",
    *[".", ",", "'", "...", "'s", "&amp;", "&quot;", "\t", "\x01", "\u00a0", "\u3000"],
    *" " * 30,
]
LETTERS = sorted(set("".join(PARTS)) | set("&amp;lt;gt;apos;quot;#0123456789"))
# With no merges, every piece is one character.
PIECES = ["<pad>", "<unk>", "<s>", "<\\s>", *LETTERS, *(f"{letter}@@" for letter in LETTERS)]


@pytest.fixture(params=["en", "de"])
def language(request, tmp_path):
    saved = {
        "version": 1,
        "lang": {"src": request.param, "tgt": request.param},
        "idx2tok": dict(enumerate(PIECES)),
        "bpe": {"version": [0, 2], "bpe_codes": []},
    }
    (tmp_path / "gnmt_tokenizer.json").write_text(json.dumps(saved))
    return request.param


@pytest.mark.parametrize("count", [3000, pytest.param(100000, marks=pytest.mark.exhaustive)])
def test_both_ways(language, tmp_path, count):
    chance = random.Random(0)
    texts = ["".join(chance.choices(PARTS, k=chance.randrange(14))) for _ in range(count)]
    encoded = rows("tokenize", tmp_path, stdin=[{"text": text} for text in texts])
    decoded = rows("detokenize", tmp_path, stdin=encoded)
    tokenizer, detokenizer = MosesTokenizer(language), MosesDetokenizer(language)
    for text, there, back in zip(texts, encoded, decoded, strict=True):
        words = tokenizer.tokenize(text)
        ours = " ".join(PIECES[index] for index in there["input_ids"][1:-1]).replace("@@ ", "")
        assert ours.split() == words, text
        assert back["text"] == detokenizer.detokenize(words), words
