"""The tokenizer factory of video and image models."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loquo._native import StrPath, c_string, c_text, ffi, lib, opened
from loquo.errors import UnsupportedError
from loquo.tokenizer import PreTrainedTokenizer

Config = Mapping[str, Any] | Sequence[Mapping[str, Any]] | StrPath


def _open_factory(config: str | Path) -> Any:
    if isinstance(config, Path):
        return opened("lq_factory", lib.lq_factory_open, c_string(config), ffi.NULL)
    return opened("lq_factory", lib.lq_factory_parse, c_text(config), ffi.NULL)


def _member(factory: Any, index: int) -> Any:
    """A factory's tokenizer, as a handle that keeps the factory open."""
    return ffi.gc(lib.lq_factory_get_info(factory).tokenizers[index], lambda _: factory)


@dataclass(frozen=True)
class _Entry:
    """All that it takes to open one of a config's tokenizers again."""

    config: str | Path  # JSON text, or its file
    index: int

    def open(self) -> Any:
        return _member(_open_factory(self.config), self.index)

    def changed(self, key: str, value: Any) -> "_Entry":
        raise UnsupportedError(f"set {key} to {value!r} in the factory's config instead")

    def setting(self, key: str) -> None:
        """A config's own keys are not those of tokenizer_config.json."""


class LuminaTokenizer(PreTrainedTokenizer):
    """luminaMGPT2Tokenizer, with the two calls that are its own."""

    def encode(self, text: str, bos: bool, eos: bool) -> list[int]:  # type: ignore[override]
        without = (not bos) * lib.LQ_WITHOUT_BOS | (not eos) * lib.LQ_WITHOUT_EOS
        return self._encode_without(text, without)

    def encode_wo_prefix_space(self, text: str) -> list[int]:
        ends = lib.LQ_WITHOUT_BOS | lib.LQ_WITHOUT_EOS
        return self._encode_without(text, ends | lib.LQ_WITHOUT_PREFIX_SPACE)

    def _encode_without(self, text: str, without: int) -> list[int]:
        return self._encoding([text], None, without=without)(["input_ids"]).lists("input_ids")[0]


class Tokenizer:
    """Builds the tokenizers of a config: a dict, a list of them, or the path of a JSON file."""

    def __init__(self, config: Config) -> None:
        source: str | Path
        if isinstance(config, str | os.PathLike):
            source = Path(config).absolute()
        else:
            source = json.dumps(config, default=os.fspath)
        factory = _open_factory(source)
        info = lib.lq_factory_get_info(factory)
        self._is_list = bool(info.is_list)
        self._tokenizers = []
        for index in range(info.count):
            handle = _member(factory, index)
            is_lumina = lib.lq_tokenizer_get_info(handle).has_switches
            kind = LuminaTokenizer if is_lumina else PreTrainedTokenizer
            self._tokenizers.append(kind(_Entry(source, index), handle))

    def get_tokenizer(self) -> Any:
        """The tokenizer, or for a list config, a list of them."""
        return list(self._tokenizers) if self._is_list else self._tokenizers[0]
