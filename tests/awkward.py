"""Seeded strings of the kinds that tokenizers get wrong."""

import random

VOCABULARY = (
    "the plum Plum PLUM pluMs ripe a I x do not it's IT'S we'Re they'll 'ſ 't 'd 've 'm n't `` '' "
    "café naïve İstanbul ΟΔΟΣ straße ǅ ﬁn Ａｂ ㍿ ½ ² Ⅷ ① ™ … ４２ ٣ ४ 0 7 42 123 2024 1234567 "
    "1,000 3, 19, ▁ ▁▁ Ġ ## ##s </w> <0x41> <unk> <s> </s> <pad> <mask> [UNK] [CLS] [MASK] "
    "<|endoftext|> <extra_id_0> <extra_id_99> 你好 世界 的 三國 。 ， “ ” 、 ｶﾞ カー ひらがな "
    "한국어 \u1112\u1161\u11ab привет Ёж مرحبا שָׁלוֹם हिन्दी ไทย ພາສາ 🫐 👩\u200d👩\u200d👧 🇫🇷 "
    "❤\ufe0f 𝕏 𠀀 \U0002b820 \U0010ffff \u0301 \u0323 \u0308 \u1df8 \u0345 \u0334 \u0600 \u093c "
    "\ufffd \ufeff \u200b \u200d \u00ad \u180e \ue000 \u0378 \0 \x01 \x7f việc 天下大勢分久必合"
)
WORDS = VOCABULARY.split(" ")
SPACES = [" "] * 12 + ["  ", "   ", "\n", "\n\n", "\r\n", "\r", "\t", "\n    ", " \n"]
RARE_SPACES = "\v\f\x1c\x1f\x85\xa0\u1680\u2003\u2028\u202f\u3000"
SYMBOLS = "".join(chr(c) for c in range(33, 127) if not chr(c).isalnum()) + "''..,,//"
LETTERS = "etaoinsrhldlmvETASL0123456789"


def _character(rng):
    code = rng.randrange(rng.choice([0x250, 0x3100, 0x10000, 0x20000]))
    return chr(code) if not 0xD800 <= code < 0xE000 else "?"


def _parts(rng, extra, any_character):
    """A pool to draw from, which is far quicker than making each part afresh."""
    parts = WORDS * 4 + SPACES * 30 + list(RARE_SPACES) * 3 + list(SYMBOLS) * 6
    parts += ["".join(rng.choices(LETTERS, k=rng.randint(1, 9))) for _ in range(400)]
    parts += [rng.choice(parts) * rng.randint(2, 20) for _ in range(40)]
    parts += rng.choices(extra, k=80) if extra else []
    return parts + [_character(rng) for _ in range(200 if any_character else 0)]


def strings(count, seed=0, extra=(), any_character=True):
    """`extra` holds more words to use, such as a tokenizer's added tokens."""
    rng = random.Random(seed)
    made = [""]
    while len(made) < count:
        parts = _parts(rng, sorted(extra), any_character)
        plain = [part for part in parts if part.isascii()]
        for index in range(1000):
            # The scanners take 64 bytes of ASCII at a time, so some strings are long and plain.
            size = rng.randint(20, 70) if index % 25 == 0 else rng.randint(1, 9)
            made.append("".join(rng.choices(plain if index % 50 < 10 else parts, k=size)))
    return made[:count]
