"""Small tokenizers that between them use every file format and every kind of stage."""

import base64
import itertools
import struct

TEXT = "<s>Ab it's  ÁÉ 12.5, 雪🫐\n«a-b» </s>".encode()
WORDS = ["<unk>", "<s>", "</s>", "<pad>", "a", "b", "ab", "▁", "▁a", "Ġ", "Ġa", "##b", "<0xC3>"]
IDS = {word: number for number, word in enumerate(WORDS)}
ROLES = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
# A trie in which "A" leads to the first replacement.
CHARSMAP = struct.pack("<4I", 12, 0x40 << 10, 3 << 10 | 0x141, 1 << 31) + b"a\0"


def stage(kind, **settings):
    return {"type": kind, **settings}


BYTE_LEVEL = stage("ByteLevel", add_prefix_space=True, trim_offsets=True, use_regex=True)
METASPACE = stage("Metaspace", replacement="▁", prepend_scheme="first", split=True)
REPLACE = stage("Replace", pattern={"String": " "}, content="▁")
MODELS = [
    stage("BPE", vocab=IDS, merges=["a b", "▁ a"], unk_token="<unk>", byte_fallback=True),
    stage("BPE", vocab=IDS, merges=[["Ġ", "a"]], ignore_merges=True, end_of_word_suffix=""),
    stage("Unigram", vocab=[[word, -len(word)] for word in WORDS], unk_id=0, byte_fallback=False),
    stage("WordLevel", vocab=IDS, unk_token="<unk>"),
    stage("WordPiece", vocab=IDS, unk_token="<unk>", continuing_subword_prefix="##"),
]
NORMALIZERS = [
    stage("Sequence", normalizers=[stage("Prepend", prepend="▁"), REPLACE]),
    stage("BertNormalizer", clean_text=True, handle_chinese_chars=True, lowercase=True),
    stage("Precompiled", precompiled_charsmap=base64.b64encode(CHARSMAP).decode()),
    stage("Replace", pattern={"Regex": r" {2,}|\d"}, content=""),
    stage("Strip", strip_left=True, strip_right=True),
    *map(stage, ["NFC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]),
]
PRE_TOKENIZERS = [
    METASPACE,
    BYTE_LEVEL,
    stage("Split", pattern={"Regex": r"\p{L}+|\s+(?!\S)"}, behavior="Isolated", invert=False),
    stage("Sequence", pretokenizers=[stage("Digits", individual_digits=True), METASPACE]),
    stage("Punctuation", behavior="MergedWithNext"),
    stage("CharDelimiterSplit", delimiter="-"),
    stage("FixedLength", length=2),
    *map(stage, ["BertPreTokenizer", "Whitespace", "WhitespaceSplit", "UnicodeScripts"]),
]
FRAME = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
POST_PROCESSORS = [
    stage(
        "TemplateProcessing",
        single=FRAME,
        pair=[*FRAME, {"Sequence": {"id": "B", "type_id": 1}}],
        special_tokens={"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
    ),
    stage("Sequence", processors=[BYTE_LEVEL]),
    stage("BertProcessing", sep=["</s>", 2], cls=["<s>", 1]),
    stage("RobertaProcessing", sep=["</s>", 2], cls=["<s>", 1], trim_offsets=True),
]
STRIP = stage("Strip", content=" ", start=1, stop=1)
DECODERS = [
    stage("Sequence", decoders=[REPLACE, stage("ByteFallback"), stage("Fuse"), STRIP]),
    BYTE_LEVEL,
    METASPACE,
    stage("WordPiece", prefix="##", cleanup=True),
    stage("BPEDecoder", suffix="b"),
    stage("CTC", pad_token="<pad>", word_delimiter_token="▁", cleanup=True),
]
ADDED = {"content": "</s>", "lstrip": True, "rstrip": True, "normalized": False, "special": True}


def tokenizer_files():
    parts = {
        "model": MODELS,
        "normalizer": NORMALIZERS,
        "pre_tokenizer": PRE_TOKENIZERS,
        "post_processor": POST_PROCESSORS,
        "decoder": DECODERS,
    }
    for number in range(len(NORMALIZERS)):
        chosen = {key: choices[number % len(choices)] for key, choices in parts.items()}
        yield chosen | {"added_tokens": [ADDED | {"id": 2, "single_word": False}]}


def field(number, value):
    """A field of a protobuf message. An integer or a length must be under 128."""
    key = number << 3 | {int: 0, bytes: 2, float: 5}[type(value)]
    head = bytes([key] if key < 128 else [key & 127 | 128, key >> 7])
    if isinstance(value, float):
        return head + struct.pack("<f", value)
    return head + (bytes([value]) if isinstance(value, int) else bytes([len(value)]) + value)


def sentencepiece(algorithm):
    kinds = itertools.chain([2, 3, 3, 4], itertools.repeat(1))
    pieces = (
        field(1, field(1, word.encode()) + field(2, -1.0 * len(word)) + field(3, kind))
        for word, kind in zip(WORDS, kinds, strict=False)
    )
    trainer = field(3, algorithm) + field(35, 0) + field(44, b" ? ")
    return b"".join(pieces) + field(2, trainer) + field(3, field(2, CHARSMAP) + field(3, 1))


def config(name, **settings):
    usual = {"model_max_length": 32, "clean_up_tokenization_spaces": True, "legacy": False}
    return {"tokenizer_config.json": {"tokenizer_class": name, **ROLES, **usual, **settings}}


def factory(name, **settings):
    usual = {"hub_backend": "hf", "from_pretrained": ".", "model_max_length": 32}
    return {"factory.json": [{"autotokenizer_name": name, **usual, **settings}]}


def folders():
    """Pairs of the target's choice of path, and the files."""
    for described in tokenizer_files():
        yield 0, {"tokenizer.json": described}
    plain = {"tokenizer.json": next(tokenizer_files())}
    older = {"special_tokens_map.json": {"eos_token": ADDED}, "added_tokens.json": {"it": 13}}
    yield 0, plain | config("LlamaTokenizerFast", added_tokens_decoder={"2": ADDED})
    yield 0, {"vocab.txt": "\n".join(WORDS).encode()} | config("BertTokenizer") | older
    for name in ("GPT2Tokenizer", "RobertaTokenizer", "CLIPTokenizer"):
        yield 0, {"vocab.json": IDS, "merges.txt": b"#version: 0.2\na b\n"} | config(name)
    yield 0, config("ByT5Tokenizer", extra_ids=2)
    yield 0, {"tokenizer.model": sentencepiece(2)} | config("LlamaTokenizer")
    for name in ("T5Tokenizer", "AlbertTokenizer"):
        yield 0, {"spiece.model": sentencepiece(1)} | config(name, extra_ids=2)
    for language in ("en", "de"):
        saved = {
            "version": 1,
            "lang": {"src": language, "tgt": language},
            "separator": "@@",
            "idx2tok": dict(enumerate([*WORDS, "a@@", "&apos;s", ".", "&quot;", "("])),
            "bpe": {"version": [0, 2], "bpe_codes": [[["a", "b</w>"], 0]]},
        }
        yield 0, {"gnmt_tokenizer.json": saved}
    for algorithm in (1, 2):
        yield 1, {"spiece.model": sentencepiece(algorithm)}
    ranks = [*(bytes([byte]) for byte in range(256)), b"ab", b" ab"]
    lines = (b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(ranks))
    yield 2, {"r50k_base.tiktoken": b"".join(lines)}

    plain |= config("PreTrainedTokenizerFast")
    template = {"t.json": {"t": {"template": "<s>b {} a", "crop_start": 2}}}
    styles = {"c.json": {"white": 0}, "f.json": {"en-Alpha": 0}}
    chosen = {"template_id": "t", "template_file_path": "t.json"}
    yield 3, plain | factory("AutoTokenizer", padding_side="left")
    yield 3, plain | template | factory("hunyuanMLLmTokenizer", **chosen)
    glyph = factory("hunyuan15GlyphTokenizer", color_ann_path="c.json", font_ann_path="f.json")
    yield 3, config("ByT5Tokenizer", extra_ids=2) | styles | glyph
    yield 3, {"s": sentencepiece(2)} | factory("stepchat", from_pretrained="s")
