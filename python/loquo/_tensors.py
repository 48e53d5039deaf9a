"""Arrays in and out, as NumPy's or PyTorch's. PyTorch is imported only for a caller who asks."""

import importlib.util
import sys
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


class HostArray(Array):
    """Stands in for a tensor where there is no PyTorch. It has the calls that only move one."""

    def __repr__(self) -> str:
        return repr(self.numpy())

    def __array_wrap__(self, array: Any, *_: Any, **__: Any) -> Any:
        return array.view(HostArray) if array.ndim else array[()]

    def to(self, device: Any) -> "HostArray":
        if not isinstance(device, str | int):
            raise TypeError(f"without PyTorch, to() takes only a device, not {device!r}")
        return self

    def cpu(self) -> "HostArray":
        return self

    cuda = detach = cpu

    def numpy(self) -> Array:
        return self.view(np.ndarray)


def is_torch(value: Any) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)


def to_numpy(value: Any) -> Array:
    if not is_torch(value):
        return np.asarray(value)
    value = value.detach().cpu()
    return np.asarray(value.float() if value.is_floating_point() else value)  # NumPy has no bf16


def as_tensor(array: Array, kind: str = "pt") -> Any:
    """As `return_tensors` asks: "np" or "pt"."""
    if kind == "np":
        return array
    if not importlib.util.find_spec("torch"):
        return array.view(HostArray)
    import torch

    return torch.from_numpy(array)


def like(given: Any, array: Array) -> Any:
    """A result of the caller's own kind, and on its device."""
    if is_torch(given):
        return as_tensor(array).to(given.device)
    return array.view(HostArray) if isinstance(given, HostArray) else array


def as_usual(array: Array) -> Any:
    """For what the reference always gives as a tensor: one if the program has imported PyTorch."""
    return as_tensor(array) if sys.modules.get("torch") else array.view(HostArray)


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def to_unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))
