"""Turns the rows that an encoder holds into lists or arrays."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from loquo._native import Array, ffi, lib, view
from loquo.errors import InputError

# For each key of a result: the flag that asks for it, its field in lq_encoding, and one item.
FIELDS: dict[str, tuple[int, str, np.dtype[Any]]] = {
    "input_ids": (0, "ids", np.dtype(np.int32)),
    "token_type_ids": (lib.LQ_WITH_TYPE_IDS, "type_ids", np.dtype(np.int32)),
    "attention_mask": (lib.LQ_WITH_ATTENTION_MASK, "attention_mask", np.dtype(np.uint8)),
    "special_tokens_mask": (lib.LQ_WITH_SPECIAL_MASK, "special_mask", np.dtype(np.uint8)),
    "offset_mapping": (lib.LQ_WITH_CHARACTER_OFFSETS, "offsets", np.dtype((np.uint32, 2))),
}


class BatchEncoding(dict[str, Any]):
    """A tokenizer's result. Its keys are also attributes."""

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(key) from None

    def to(self, device: Any) -> "BatchEncoding":
        """Moves PyTorch tensors to a device."""
        return BatchEncoding({key: tensor.to(device) for key, tensor in self.items()})


class Rows:
    """A copy of an encoder's rows. Each key's items are joined into one array."""

    def __init__(self, encoder: Any, count: int, keys: Iterable[str]) -> None:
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

    def tensor(self, key: str, kind: str) -> Any:
        joined, width = self.items[key], self.lengths.max(initial=0)
        if (self.lengths != width).any():
            raise InputError("rows of different lengths make no array: pass padding=True")
        return as_tensor(joined.reshape(len(self.lengths), width, *joined.shape[1:]), kind)


def as_tensor(integers: Array, kind: str) -> Any:
    """int64 for NumPy ("np") or PyTorch ("pt")."""
    array = integers.astype(np.int64)
    if kind == "np":
        return array
    import torch

    return torch.from_numpy(array)
