"""Random tokenizer.json files that between them use every component of the tokenizers library.

As a script, it writes tests/fixtures/pipelines.json.gz: some of them, with that library's results.
Usage: PYTHONPATH=tests $(scripts/python-env tokenizers) tests/generate/pipelines.py
"""

import base64
import collections
import functools
import gzip
import io
import json
import random
from pathlib import Path

import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Tokenizer

import awkward

CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
KNOWN_PATTERNS = [
    CONTRACTIONS + r"| ?\p{L}+| ?\p{N}+|" + SYMBOLS + r"|\s+(?!\S)|\s+",
    CONTRACTIONS + r"|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
    *(
        rf"(?i:{CONTRACTIONS})|{LEAD}\p{{L}}+|\p{{N}}{digits}|{SYMBOLS}[\r\n]*|{SPACES}"
        for digits in ("", "{1,3}")
    ),
    *(
        rf"{LEAD}{UPPER}*{LOWER}+{end}|{LEAD}{UPPER}+{LOWER}*{end}|\p{{N}}{digits}|"
        rf"{SYMBOLS}[\r\n/]*|{SPACES}"
        for end, digits in ((f"(?i:{CONTRACTIONS})?", "{1,3}"), ("", ""))
    ),
]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


@functools.cache
def charsmap():
    """A small precompiled table, with keys of several characters and empty replacements."""
    rules = Path(__file__).with_name("charsmap.tsv")
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a b c"]), model_writer=model, model_type="char", vocab_size=7,
        normalization_rule_tsv=str(rules), minloglevel=2,
    )  # fmt: skip
    proto = sentencepiece_model_pb2.ModelProto.FromString(model.getvalue())
    return base64.b64encode(proto.normalizer_spec.precompiled_charsmap).decode()


def switches(rng, *names):
    return {name: rng.random() < 0.5 for name in names}


def pattern(rng):
    strings = [{"String": text} for text in (" ", "▁", "e", "''", "the", "。")]
    regexes = [{"Regex": text} for text in (" {2,}", r"\s+", r"\d{2}", r"[aeiou]+", r"\p{P}")]
    return rng.choice(strings + regexes)


def metaspace(rng):
    scheme = rng.choice(["always", "first", "never"])
    marker = rng.choice("▁▁▁_")
    return {"type": "Metaspace", "replacement": marker, "prepend_scheme": scheme} | switches(
        rng, "split"
    )


def byte_level(rng):
    return {"type": "ByteLevel"} | switches(rng, "add_prefix_space", "trim_offsets", "use_regex")


def normalizer(rng):
    plain = ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]
    bert = switches(rng, "clean_text", "handle_chinese_chars", "strip_accents", "lowercase")
    return rng.choice(
        [{"type": name} for name in plain]
        + [{"type": "BertNormalizer"} | bert] * 2
        + [{"type": "Precompiled", "precompiled_charsmap": charsmap()}] * 2
        + [
            {"type": "Strip"} | switches(rng, "strip_left", "strip_right"),
            {"type": "Prepend", "prepend": rng.choice("▁ ")},
            {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
            {
                "type": "Replace",
                "pattern": pattern(rng),
                "content": rng.choice(["", " ", "▁", "ab"]),
            },
        ]
    )


def pre_tokenizer(rng):
    plain = ["BertPreTokenizer", "Whitespace", "WhitespaceSplit", "UnicodeScripts"]
    known = {"Regex": rng.choice(KNOWN_PATTERNS)}
    behavior = {"behavior": rng.choice(BEHAVIORS)}
    return rng.choice(
        [{"type": name} for name in plain]
        + [metaspace(rng), byte_level(rng)] * 3
        + [{"type": "Split", "pattern": known, "behavior": "Isolated", "invert": False}] * 2
        + [
            {"type": "Split", "pattern": known, "behavior": "Removed", "invert": True},
            {"type": "Split", "pattern": pattern(rng)} | behavior | switches(rng, "invert"),
            {"type": "Punctuation"} | behavior,
            {"type": "Digits"} | switches(rng, "individual_digits"),
            {"type": "CharDelimiterSplit", "delimiter": rng.choice(" e，")},
            {"type": "FixedLength", "length": rng.randint(1, 6)},
        ]
    )


def decoder(rng):
    return rng.choice(
        [
            byte_level(rng),
            metaspace(rng),
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "BPEDecoder", "suffix": "</w>"},
            {"type": "WordPiece", "prefix": "##"} | switches(rng, "cleanup"),
            {"type": "CTC", "pad_token": "<pad>", "word_delimiter_token": "▁"}
            | switches(rng, "cleanup"),
            {"type": "Replace", "pattern": pattern(rng), "content": " "},
            {"type": "Strip", "content": rng.choice(" ▁"), "start": rng.randint(0, 2), "stop": 0},
        ]
    )


def post_processor(rng):
    ends = {"cls": ["<s>", 1], "sep": ["</s>", 2]}

    def items(*names):
        return [
            {"Sequence" if name in "AB" else "SpecialToken": {"id": name, "type_id": index // 2}}
            for index, name in enumerate(names)
        ]

    template = {
        "type": "TemplateProcessing",
        "single": items(*rng.sample(["A", "ends", "ends"], 3)),
        "pair": items(*rng.sample(["A", "B", "ends"], 3)),
        "special_tokens": {"ends": {"id": "ends", "ids": [1, 2], "tokens": ["<s>", "</s>"]}},
    }
    return rng.choice(
        [
            None,
            byte_level(rng),
            template,
            {"type": "Sequence", "processors": [byte_level(rng), template]},
            {"type": "BertProcessing"} | ends,
            {"type": "RobertaProcessing"}
            | ends
            | switches(rng, "trim_offsets", "add_prefix_space"),
        ]
    )


def sequence(rng, make, key):
    stages = [make(rng) for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))]
    return {"type": "Sequence", key: stages} if len(stages) > 1 else next(iter(stages), None)


def sample_words(file, seed):
    """The words that the file's stages hand to its model."""
    stages = Tokenizer.from_str(
        json.dumps(file | {"model": {"type": "WordLevel", "vocab": {}, "unk_token": ""}})
    )
    for text in awkward.strings(60, seed, any_character=False):
        text = stages.normalizer.normalize_str(text) if stages.normalizer else text
        splits = stages.pre_tokenizer.pre_tokenize_str(text) if stages.pre_tokenizer else [[text]]
        yield from (split[0] for split in splits if split[0])


def bpe(rng, words, tokens):
    prefix, suffix = rng.choice([("", "")] * 4 + [("##", ""), ("", "</w>")])
    spelt = [
        [prefix * (at > 0) + c + suffix * (at == len(word) - 1) for at, c in enumerate(word)]
        for word in words
    ]
    tokens += [symbol for word in spelt for symbol in word]
    merges = {}
    for word in rng.choices(spelt, k=250):
        if len(word) > 1:
            at = rng.randrange(len(word) - 1)
            merges[word[at], word[at + 1]] = None
            word[at : at + 2] = [word[at] + word[at + 1][len(prefix) :]]
            tokens.append(word[at])
    return {
        "type": "BPE",
        "vocab": numbered(tokens),
        "merges": list(merges),
        "unk_token": rng.choice(["<unk>", "<unk>", None]),
        "continuing_subword_prefix": prefix or None,
        "end_of_word_suffix": suffix or None,
    } | switches(rng, "fuse_unk", "byte_fallback", "ignore_merges")


def numbered(tokens):
    return {token: index for index, token in enumerate(dict.fromkeys(tokens))}


def model(rng, words):
    tokens = ["<unk>", "<s>", "</s>", "<pad>"]
    tokens += [f"<0x{byte:02X}>" for byte in range(rng.choice([0, 200, 256, 256]))]
    kind = rng.choice(["BPE"] * 3 + ["Unigram"] * 2 + ["WordPiece", "WordLevel"])
    if kind == "BPE":
        return bpe(rng, words, tokens)
    pieces = [
        word[rng.randrange(len(word)) :][: rng.randint(1, 5)] for word in rng.choices(words, k=200)
    ]
    pieces += [c for c, _ in collections.Counter("".join(words)).most_common(90)]
    if kind == "Unigram":
        scores = [[token, -rng.randint(4, 40) / 4] for token in numbered(tokens + pieces)]
        return {"type": kind, "vocab": scores, "unk_id": 0} | switches(rng, "byte_fallback")
    if kind == "WordLevel":
        return {"type": kind, "vocab": numbered(tokens + words[::2]), "unk_token": "<unk>"}
    return {
        "type": kind,
        "vocab": numbered(tokens + pieces + ["##" + piece for piece in pieces]),
        "unk_token": "<unk>",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": rng.choice([8, 100]),
    }


def pipeline(seed):
    rng = random.Random(seed)
    file = {
        "normalizer": sequence(rng, normalizer, "normalizers"),
        "pre_tokenizer": sequence(rng, pre_tokenizer, "pretokenizers"),
        "post_processor": post_processor(rng),
        "decoder": sequence(rng, decoder, "decoders"),
    }
    file["model"] = model(rng, list(sample_words(file, seed)) or ["a"])
    added = rng.sample(["<s>", "</s>", "<mask>", "[MASK]", "plum", "Plum", "pl", "42", "你好"], 4)
    flags = ["single_word", "lstrip", "rstrip", "normalized", "special"]
    file["added_tokens"] = [{"id": 0, "content": text} | switches(rng, *flags) for text in added]
    return file


def has_sound_offsets(file):
    """Where text is dropped or respelt, the library goes by the tokens and loses its place."""
    model, stages = file["model"], json.dumps([file["normalizer"], file["pre_tokenizer"]])
    if model["type"] == "BPE" and not (model["unk_token"] or model["byte_fallback"]):
        return False
    if model["type"] == "BPE" and model["byte_fallback"]:
        affixed = model["continuing_subword_prefix"] or model["end_of_word_suffix"]
        if affixed or "ByteLevel" in stages or "<0xFF>" not in model["vocab"]:
            return False
    trims = '"trim_offsets": true' in json.dumps(file["post_processor"])
    return not (trims and (file["normalizer"] or model["type"] == "Unigram"))


def case(seed, count):
    """A file, some rows, and what the library makes of them."""
    file = pipeline(seed)
    tokenizer = Tokenizer.from_str(json.dumps(file))
    texts = awkward.strings(2 * count, seed)
    rows = []
    for index, text in enumerate(texts[:count]):
        pair = texts[count + index] if index % 4 == 3 else None
        encoding = tokenizer.encode(text, pair)
        rows.append(
            {"text": text}
            | ({"text_pair": pair} if pair is not None else {})
            | {
                "ids": encoding.ids,
                "offsets": [list(offsets) for offsets in encoding.offsets],
                "decoded": tokenizer.decode(encoding.ids, skip_special_tokens=False),
                "skipped": tokenizer.decode(encoding.ids, skip_special_tokens=True),
            }
        )
    return {"seed": seed, "file": file, "check_offsets": has_sound_offsets(file), "rows": rows}


def cases(seeds, count):
    """Leaves out those where the library panics, as it does for a few odd pipelines."""
    for seed in seeds:
        try:
            yield case(seed, count)
        except BaseException as fault:
            if type(fault).__name__ != "PanicException":
                raise


if __name__ == "__main__":
    text = json.dumps(list(cases(range(60), 16)), ensure_ascii=False, separators=(",", ":"))
    target = Path(__file__).parent.parent / "fixtures" / "pipelines.json.gz"
    target.write_bytes(gzip.compress(text.encode(), mtime=0))
