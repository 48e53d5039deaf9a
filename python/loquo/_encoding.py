"""Turns the rows that an encoder holds into lists or arrays."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from loquo._native import Array, ffi, lib, view
from loquo._tensors import as_tensor, is_torch, to_numpy
from loquo.errors import InputError, UnsupportedError

# For each key of a result: the flag that asks for it, its field in lq_encoding, and one item.
FIELDS: dict[str, tuple[int, str, np.dtype[Any]]] = {
    "input_ids": (0, "ids", np.dtype(np.int32)),
    "token_type_ids": (lib.LQ_WITH_TYPE_IDS, "type_ids", np.dtype(np.int32)),
    "attention_mask": (lib.LQ_WITH_ATTENTION_MASK, "attention_mask", np.dtype(np.uint8)),
    "special_tokens_mask": (lib.LQ_WITH_SPECIAL_MASK, "special_mask", np.dtype(np.uint8)),
    "offset_mapping": (lib.LQ_WITH_CHARACTER_OFFSETS, "offsets", np.dtype((np.uint32, 2))),
    "words": (lib.LQ_WITH_WORDS, "words", np.dtype((np.int32, 2))),
}


class Rows:
    """A copy of an encoder's rows. Each key's items are joined into one array."""

    def __init__(self, encoder: Any, count: int, keys: Iterable[str], has_windows: bool) -> None:
        self.sources: list[int] = []  # the index of each window's text
        while has_windows and (row := lib.lq_encoder_row(encoder, len(self.sources))):
            self.sources.append(row.source)
        count = max(count, len(self.sources))
        self.lengths = np.empty(count, np.int64)
        self.truncated: int = lib.gather_counts(encoder, count, view("int64_t", self.lengths))
        self.items: dict[str, Array] = {}
        for key in keys:
            _, field, item = FIELDS[key]
            self.items[key] = joined = np.empty(self.lengths.sum(), item)
            offset = ffi.offsetof("lq_encoding", field)
            lib.gather_items(encoder, count, offset, item.itemsize, view("char", joined))

    def lists(self, key: str) -> list[list[Any]]:
        joined = self.items[key]
        if joined.ndim > 1:
            pairs = map(tuple, joined.tolist())
            return [list(itertools.islice(pairs, length)) for length in self.lengths.tolist()]
        rows: list[Any] = [None] * len(self.lengths)
        items = (view("char", joined), joined.size, joined.itemsize)
        if not lib.split_into_lists(*items, view("int64_t", self.lengths), id(rows)):
            raise MemoryError
        return rows

    def split(self, key: str) -> list[Array]:
        return np.split(self.items[key], self.lengths.cumsum())[:-1]

    def tensor(self, key: str, kind: str) -> Any:
        joined, width = self.items[key], _common_width(self.lengths)
        rows = joined.reshape(len(self.lengths), width, *joined.shape[1:])
        return as_tensor(rows.astype(np.int64), kind)


def _common_width(lengths: Array) -> int:
    if (lengths != (width := int(lengths.max(initial=0)))).any():
        raise InputError("rows of different lengths make no array: pass padding=True")
    return width


class BatchEncoding(dict[str, Any]):
    """A tokenizer's result. Its keys are also attributes."""

    # Few callers want words, and tracing them is slow, so the texts are encoded again for those.
    _trace: Callable[[], Sequence[tuple[Array, Array]]] | None = None
    _spell: Callable[[Any], Any]

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(key) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchEncoding, (dict(self),)

    def to(self, device: Any, **options: Any) -> "BatchEncoding":
        """Moves PyTorch tensors to a device."""
        self.update({key: row.to(device, **options) for key, row in self.items() if is_torch(row)})
        return self

    def _traced(self, batch_index: int) -> tuple[Array, Array]:
        if self._trace is None:
            raise UnsupportedError("only what a tokenizer's call returned knows its words")
        return self._trace()[batch_index]

    def _origins(self, batch_index: int, column: int) -> list[int | None]:
        numbers = self._traced(batch_index)[1][:, column].tolist()
        return [None if number < 0 else number for number in numbers]

    def tokens(self, batch_index: int = 0) -> Any:
        ids, _ = self._traced(batch_index)
        return self._spell(ids)

    def sequence_ids(self, batch_index: int = 0) -> list[int | None]:
        """Which text of a pair each token came from, or None."""
        return self._origins(batch_index, 0)

    def word_ids(self, batch_index: int = 0) -> list[int | None]:
        """Which word of its text each token came from, or None."""
        return self._origins(batch_index, 1)


def padded(
    columns: Mapping[str, Any], fillers: Mapping[str, Any], width: int, side: str, kind: str | None
) -> BatchEncoding:
    """Brings the rows of each key that has a filler up to `width`."""

    def pad(row: Any, filler: Any) -> list[Any]:
        items = to_numpy(row).tolist()
        padding = [filler] * (width - len(items))
        return [*padding, *items] if side == "left" else [*items, *padding]

    result = BatchEncoding(columns)
    for key in fillers.keys() & columns.keys():
        result[key] = [pad(row, fillers[key]) for row in columns[key]]
    if kind:
        _common_width(np.array([len(row) for row in result["input_ids"]]))
        result.update({key: as_tensor(np.array(rows), kind) for key, rows in result.items()})
    return result
