"""What a PyTorch module's users call on any model, as far as it means something here."""

from collections.abc import Iterable
from typing import Any, TypeVar

from loquo._loading import device_of, is_dtype, precision_of
from loquo._native import StrPath
from loquo._requests import Task
from loquo.errors import UnsupportedError
from loquo.model import Model

M = TypeVar("M", bound="Module")


class Module:
    """Holds a Model, and opens it again when it is moved to another device or precision."""

    training = False

    def __init__(self, name: StrPath, tasks: Iterable[Task], **options: Any) -> None:
        self.name_or_path = str(name)
        self._options = {"device": "cpu", "precision": "exact", "tasks": [*tasks]} | options
        self._model = Model(name, **self._options)

    def __repr__(self) -> str:
        return f"<loquo {type(self).__name__}: {self._model.architecture}, from {self._model.path}>"

    def _opened(self, **changes: Any) -> Model:
        """The same files, which a name on the hub may no longer stand for."""
        options = self._options | {"subfolder": None, "revision": None} | changes
        return Model(self._model.path, **options)

    @property
    def device(self) -> str:
        """Where inputs are best kept. loquo takes them from there to the model's own device."""
        return "cpu"

    def to(self: M, *places: Any, device: Any = None, dtype: Any = None) -> M:
        """Takes a device, a dtype or both."""
        changes = {}
        for given in (each for each in (*places, device, dtype) if each is not None):
            if given is dtype or is_dtype(given):
                changes["precision"] = precision_of(given)
            else:
                changes["device"] = device_of(given)
        if self._options | changes != self._options:
            self._model = self._opened(**changes)
            self._options |= changes
        return self

    def cuda(self: M, device: Any = None) -> M:
        return self.to(device="cuda" if device is None else device)

    def cpu(self: M) -> M:
        return self.to("cpu")

    def half(self: M) -> M:
        return self.to("float16")

    def bfloat16(self: M) -> M:
        return self.to("bfloat16")

    def float(self: M) -> M:
        return self.to("float32")

    def train(self: M, mode: bool = True) -> M:
        if mode:
            raise UnsupportedError("loquo runs models, and does not train them")
        return self

    def eval(self: M) -> M:
        return self
