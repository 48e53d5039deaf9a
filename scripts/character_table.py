"""Writes src/tokenizer/characters.inc: what the tokenizers library takes each code point to be.

That library draws on several Unicode versions at once, so each property is found by asking it.
Usage: $(scripts/python-env tokenizers) scripts/character_table.py
"""

import itertools
import textwrap
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from tokenizers import Regex, normalizers, pre_tokenizers

CODES = [code for code in range(0x110000) if not 0xD800 <= code < 0xE000]
# Planes 4 to 13 are empty and the last two are private, so a sample speaks for them.
ASKED = [c for c in CODES if c < 0x34000 or 0xE0000 <= c < 0xE1000 or c & 0xFFFF in (0, 0xFFFE)]
EVERYTHING = "".join(map(chr, ASKED))

Normalize = Callable[[str], str]
Form = Literal["NFC", "NFD", "NFKC", "NFKD"]


def matching(pattern: str) -> set[int]:
    rest = normalizers.Replace(Regex(f"[^{pattern}]+"), "").normalize_str(EVERYTHING)
    return set(map(ord, rest))


def where(holds: Callable[[str], bool]) -> set[int]:
    return {code for code in ASKED if holds(chr(code))}


def changed(normalize: Normalize) -> set[int]:
    return where(lambda c: normalize(c) != c)


def splits_after(splitter: pre_tokenizers.PreTokenizer, before: str) -> set[int]:
    return where(lambda c: splitter.pre_tokenize_str(before + c)[0][0] == before)


def bert(option: str) -> Normalize:
    off = dict.fromkeys(["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"], False)
    normalize: Normalize = normalizers.BertNormalizer(**{**off, option: True}).normalize_str
    return normalize


def normal_form_properties(form: Callable[[Form], Normalize]) -> dict[str, set[int]]:
    nfd, nfkd, nfc = form("NFD"), form("NFKD"), form("NFC")
    decomposes = changed(nfd)
    excluded = {code for code in decomposes if nfc(chr(code)) != chr(code)}
    joining = {ord(nfd(chr(code))[-1]) for code in decomposes - excluded}
    # A mark with a combining class changes places with one of the lowest or the highest class.
    ordered = where(lambda c: nfd(f"\u0345{c}\u0334") != f"\u0345{nfd(c)}\u0334")
    return {
        "ORDERED": {c for c in ordered if unicodedata.combining(nfd(chr(c))[0])},
        "DECOMPOSES": decomposes,
        "COMPATIBLE": where(lambda c: nfkd(c) != nfd(c)),
        "RECOMPOSES": excluded | joining,
    }


def properties() -> dict[str, set[int]]:
    """In the order of the flags in characters.h."""
    forms = normal_form_properties(lambda name: getattr(normalizers, name)().normalize_str)
    python_forms = normal_form_properties(lambda name: lambda s: unicodedata.normalize(name, s))
    clean, strip = bert("clean_text"), bert("strip_accents")
    scripts = pre_tokenizers.UnicodeScripts()
    return {
        "UPPER": matching(r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}"),
        "LOWER": matching(r"\p{Ll}\p{Lm}\p{Lo}"),
        "MARK": matching(r"\p{M}"),
        "NUMBER": matching(r"\p{N}"),
        "SPACE": matching(r"\s"),
        "WORD": set(ASKED) - splits_after(pre_tokenizers.Whitespace(), "a"),
        "DIGIT": splits_after(pre_tokenizers.Digits(), "a"),
        "PUNCTUATION": splits_after(pre_tokenizers.Punctuation(), "a"),
        "CONTROL": where(lambda c: not clean(c)),
        "CHINESE": changed(bert("handle_chinese_chars")),
        "NONSPACING": where(lambda c: not strip(c)),
        "ACCENT": changed(normalizers.StripAccents().normalize_str),
        "LOWERS": changed(normalizers.Lowercase().normalize_str),
        "SCRIPTED": where(lambda c: bool(scripts.pre_tokenize_str(c))),
        **forms,
        "NEWER_FORM": set().union(*(python_forms[name] - forms[name] for name in forms)),
    }


def newer_lower_case() -> Iterator[str]:
    lower = normalizers.Lowercase().normalize_str
    for code in sorted(where(lambda c: lower(c) != c.lower())):
        yield f"{{0x{code:X},0x{ord(lower(chr(code))):X}}},"


def array(declaration: str, items: list[str]) -> str:
    return f"static const {declaration}[] = {{\n{textwrap.fill(' '.join(items), 100)}\n}};\n"


def main() -> None:
    flags = dict.fromkeys(ASKED, 0)
    for bit, codes in enumerate(properties().values()):
        for code in codes:
            flags[code] |= 1 << bit
    kinds = sorted(set(flags.values()))
    runs = [(next(codes), kind) for kind, codes in itertools.groupby(ASKED, flags.__getitem__)]
    target = Path(__file__).parent.parent / "src/tokenizer/characters.inc"
    target.write_text(
        "/* Written by scripts/character_table.py. */\n"
        + array("uint32_t kinds", [f"0x{kind:X}," for kind in kinds])
        + "/* A run's first code point, then a byte that indexes `kinds`. */\n"
        + array("uint32_t runs", [f"0x{code:X}{kinds.index(kind):02X}," for code, kind in runs])
        + array("case_pair newer_lower_case", list(newer_lower_case()))
    )


if __name__ == "__main__":
    main()
