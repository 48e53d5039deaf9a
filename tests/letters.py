"""A tokenizer whose ids can be told at a glance: each lower-case letter is a word."""

import json
import string

PAD, UNKNOWN, CLS, SEP = range(4)
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]


def ids(text):
    return [len(SPECIAL) + string.ascii_lowercase.index(word) for word in text.split()]


def write(folder, **config):
    """Writes it as a BERT tokenizer, with these keys in its tokenizer_config.json."""
    folder.mkdir()
    (folder / "vocab.txt").write_text("\n".join([*SPECIAL, *string.ascii_lowercase, "[MASK]"]))
    config = {"tokenizer_class": "BertTokenizer", **config}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder
