"""A tokenizer as its files and the changes made to it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from loquo._native import Options, c_string, lib, opened

ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
# The keys of tokenizer_config.json that from_pretrained can replace.
SETTINGS = {
    *ROLES,
    *("additional_special_tokens", "add_bos_token", "add_eos_token", "add_prefix_space"),
    *("model_max_length", "padding_side", "truncation_side", "chat_template", "use_fast"),
    *("do_lower_case", "strip_accents", "tokenize_chinese_chars", "legacy", "extra_ids"),
    *("clean_up_tokenization_spaces", "split_special_tokens", "src_lang", "tgt_lang"),
}


@dataclass(frozen=True)
class AddedToken:
    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool | None = None  # None: unless it is special
    special: bool = False

    def __str__(self) -> str:
        return self.content


def token_entry(token: str | AddedToken, special: bool) -> dict[str, Any]:
    """As tokenizer.json lists an added token."""
    entry = asdict(AddedToken(token) if isinstance(token, str) else token)
    return entry | {"special": True} if special else entry


@dataclass(frozen=True)
class Files:
    """All that it takes to open a tokenizer again, in this process or another."""

    path: Path
    # Keys of tokenizer_config.json, and the options `added_tokens` and `for_targets`.
    settings: Mapping[str, Any] = field(default_factory=dict)

    def open(self) -> Any:
        overrides = dict(self.settings)
        added, for_targets = overrides.pop("added_tokens", None), overrides.pop("for_targets", None)
        options = Options(
            "lq_tokenizer_options",
            overrides=json.dumps(overrides),
            added_tokens=json.dumps(added) if added else None,
            for_targets=for_targets,
        )
        return opened("lq_tokenizer", lib.lq_tokenizer_open, c_string(self.path), options.pointer)

    def changed(self, key: str, value: Any) -> "Files":
        return replace(self, settings={**self.settings, key: value})

    def setting(self, key: str) -> Any:
        config = self.path / "tokenizer_config.json"
        if key in self.settings or not config.exists():
            return self.settings.get(key)
        return json.loads(config.read_bytes()).get(key)
