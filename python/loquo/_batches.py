"""transformers' padded batches, and the unpadded rows that loquo runs."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from loquo._native import Array
from loquo._tensors import like, to_numpy
from loquo.errors import InputError, UnsupportedError


class Batch:
    def __init__(self, input_ids: Any, attention_mask: Any = None) -> None:
        self._given = input_ids
        self.ids = to_numpy(input_ids)
        if self.ids.ndim != 2:
            raise InputError(
                f"input_ids must be rows × tokens, not of shape {self.ids.shape}: "
                "give the tokenizer return_tensors"
            )
        self.mask = np.ones(self.ids.shape, bool)
        if attention_mask is not None:
            self.mask = self.checked("attention_mask", attention_mask) != 0
        if (np.count_nonzero(np.diff(self.mask, prepend=False, append=False), axis=1) > 2).any():
            raise UnsupportedError("attention_mask can hide only the ends of a row")

    def checked(self, name: str, given: Any) -> Array:
        if (array := to_numpy(given)).shape != self.ids.shape:
            raise InputError(f"{name} has the shape {array.shape}, not {self.ids.shape}")
        return array

    def rows(self, values: Array | None = None) -> Iterator[Array]:
        """The ids, or values beside them, without the padding."""
        chosen = self.ids if values is None else values
        return (row[kept] for row, kept in zip(chosen, self.mask, strict=True))

    def spread(self, rows: Iterable[Array], filler: float = 0) -> Array:
        """Puts a vector for each token in its place among the padding."""
        joined = np.concatenate(list(rows))
        if self.mask.all():
            return joined.reshape(*self.ids.shape, -1)
        whole = np.full((*self.ids.shape, joined.shape[1]), filler, np.float32)
        whole[self.mask] = joined
        return whole

    def returned(self, array: Array) -> Any:
        return like(self._given, array)


class ModelOutput(dict[str, Any]):
    """Its keys are also attributes, and a number or a slice picks among its values."""

    def __getattr__(self, key: str) -> Any:
        if key in self or key in ("loss", "hidden_states", "attentions", "past_key_values"):
            return self.get(key)
        raise AttributeError(f"loquo gives {' and '.join(self)} here, and no {key}")

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else self.to_tuple()[key]

    def to_tuple(self) -> tuple[Any, ...]:
        return tuple(self.values())
