"""Calling the C API: errors, options, text and the lifetime of handles. Calls release the GIL."""

import contextlib
import functools
import importlib.util
import inspect
import os
import re
import warnings
import weakref
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from loquo import errors
from loquo._capi import ffi, lib
from loquo._tensors import to_numpy

__all__ = ["ffi", "lib"]

T = TypeVar("T")
Array = npt.NDArray[Any]
StrPath = str | os.PathLike[str]

VERSION: str = ffi.string(lib.lq_version()).decode()
EXCEPTIONS = {
    lib.LQ_ERROR_ARGUMENT: errors.ArgumentError,
    lib.LQ_ERROR_INPUT: errors.InputError,
    lib.LQ_ERROR_IO: errors.FileError,
    lib.LQ_ERROR_FORMAT: errors.FormatError,
    lib.LQ_ERROR_UNSUPPORTED: errors.UnsupportedError,
    lib.LQ_ERROR_MEMORY: errors.OutOfMemoryError,
    lib.LQ_ERROR_DEVICE: errors.DeviceError,
}
# The fields that the library's messages name, where a keyword here has another name.
KEYWORDS = {"tokenizer_path": "tokenizer", "adapter_path": "adapter"}

# The library looks for ONNX Runtime by the PATH, which need not lead to this environment.
if (_runtime := importlib.util.find_spec("onnxruntime")) and _runtime.origin:
    os.environ.setdefault("LOQUO_ONNXRUNTIME", str(Path(_runtime.origin).with_name("capi")))


def respelled(message: str, keywords: Mapping[str, str]) -> str:
    """Renames the fields that a message of the library has between backticks."""
    return re.sub(r"(?<=`)\w+(?=`)", lambda name: keywords.get(name[0], name[0]), message)


def exception(error: Any) -> errors.Error:
    message = respelled(ffi.string(error.message).decode(), KEYWORDS)
    return EXCEPTIONS.get(error.status, errors.Error)(message)


def call(function: Any, *arguments: Any) -> None:
    """Calls a function whose last parameter is an lq_error, and raises its failure."""
    error = ffi.new("lq_error *")
    if function(*arguments, error) != lib.LQ_OK:
        raise exception(error)


def warn_of(notice: Any) -> None:
    """Passes on the library's notice, which may be NULL, to whoever called the caller."""
    if notice:
        warnings.warn(ffi.string(notice).decode(errors="replace"), stacklevel=3)


def opened(kind: str, function: Any, *arguments: Any, parent: object = None) -> Any:
    """A new handle, which is closed once nothing refers to it, and before its parent."""
    result = ffi.new(f"{kind} **")
    call(function, *arguments, result)
    handle = ffi.cast(f"{kind} *", result[0])
    close = getattr(lib, f"{kind}_close")
    closer: Any = weakref.finalize(handle, _close, close, result[0], os.getpid(), parent)
    closer.atexit = False  # a daemon thread may still be using it
    return handle


def _close(close: Any, pointer: Any, process: int, _parent: object) -> None:
    if os.getpid() == process:  # a forked child lacks the threads that closing waits for
        close(pointer)


class Spares:
    """Lends handles that serve one thread at a time. It keeps idle ones, whose caches are warm."""

    def __init__(self) -> None:
        self._idle: dict[object, list[Any]] = {}

    @contextlib.contextmanager
    def lend(self, open_new: Callable[[], Any], key: object = None) -> Iterator[Any]:
        idle = self._idle.setdefault((os.getpid(), key), [])
        try:
            handle = idle.pop()
        except IndexError:
            handle = None
        handle = handle or open_new()
        try:
            yield handle
        finally:
            idle.append(handle)


@functools.cache
def _field_types(kind: str) -> dict[str, str]:
    fields = ffi.typeof(kind).fields[1:]  # after the size
    return {name: field.type.cname.removeprefix("struct ") for name, field in fields}


class Options:
    """An options struct, which owns what its fields point to. None leaves a field's default."""

    def __init__(self, kind: str, **fields: Any) -> None:
        self.pointer = ffi.new(f"{kind} *", getattr(lib, f"{kind}_defaults"))
        self._types = _field_types(kind)
        self._kept: dict[str, Any] = {}
        self.set(**fields)

    def set(self, **fields: Any) -> None:
        for name, value in fields.items():
            if name not in self._types:
                raise TypeError(f"{name} is not a supported argument")
            if value is None:
                continue
            try:
                setattr(self.pointer, name, self._converted(name, value))
            except OverflowError:
                raise errors.ArgumentError(f"{name} is out of range: {value!r}") from None
            except TypeError as error:
                raise TypeError(f"{name}: {error}") from None

    def _converted(self, name: str, value: Any) -> Any:
        kind = self._types[name]
        if kind == "lq_text *" or isinstance(value, Options):
            self._kept[name] = value if isinstance(value, Options) else Texts(value)
            return self._kept[name].pointer
        if kind == "lq_text":
            value = c_text(value)
        elif kind == "char *":
            value = c_string(value)
        elif kind == "int32_t *":
            value = view("int32_t", ids_array(value))
        elif kind == "lq_logit_bias *":
            value = ffi.new(
                "lq_logit_bias[]", [(int(id), bias) for id, bias in dict(value).items()]
            )
        elif kind == "float *":
            value = view("float", np.array(value, np.float32))
        self._kept[name] = value
        return value


def c_text(string: str) -> tuple[Any, int]:
    """The fields of an lq_text, whose bytes last as long as the tuple."""
    content = str.encode(string)
    return ffi.from_buffer(content), len(content)


class Texts:
    """Strings as an array of lq_text, which lasts as long as this object."""

    def __init__(self, strings: Any, encode: Callable[[Any], bytes] = str.encode) -> None:
        contents = list(map(encode, strings))
        sizes = np.fromiter(map(len, contents), np.uintp, len(contents))
        self._buffer = ffi.from_buffer(b"".join(contents))
        starts = sizes.cumsum() - sizes + int(ffi.cast("uintptr_t", self._buffer))
        self.pointer = view("lq_text", np.stack([starts, sizes], axis=1))


def c_string(string: StrPath) -> Any:
    content = os.fsencode(string)
    if b"\0" in content:
        raise errors.ArgumentError(f"{string!r} holds a NUL")
    return ffi.new("char[]", content)


def view(item: str, array: Array) -> Any:
    """A C array over a contiguous NumPy array, which it keeps alive."""
    return ffi.from_buffer(f"{item}[]", array)


def ids_array(ids: Any) -> Array:
    """A list, array or tensor of ids as int32, refusing what would not survive the conversion."""
    given = np.atleast_1d(to_numpy(ids))
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise TypeError(
            f"ids must be one row of integers, not {given.dtype} of shape {given.shape}"
        )
    narrow = given.astype(np.int32)
    if (narrow != given).any():
        raise errors.InputError(f"id {given[narrow != given][0]} is outside the vocabulary")
    return narrow


def copied(pointer: Any, count: int, dtype: npt.DTypeLike) -> Array:
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer(ffi.buffer(pointer, size) if size else b"", dtype).copy()


def string_of(value: Any) -> str | None:
    """The string in an lq_text, or None if its data is NULL."""
    return ffi.unpack(value.data, value.size).decode(errors="replace") if value.data else None


def taken_text(function: Any, *arguments: Any) -> str:
    """Calls a function that hands over text and its size."""
    data, size = ffi.new("char **"), ffi.new("size_t *")
    call(function, *arguments, data, size)
    return str(ffi.unpack(ffi.gc(data[0], lib.lq_free), size[0]), "utf-8")


def taken_string(function: Any, *arguments: Any) -> str:
    """Calls a function that hands over NUL-terminated text."""
    data = ffi.new("char **")
    call(function, *arguments, data)
    return str(ffi.string(ffi.gc(data[0], lib.lq_free)), "utf-8")


def refuse_unknown(call: str, given: Iterable[str], known: Container[str]) -> None:
    """Python's own message would name the private function that the keywords are passed on to."""
    for name in given:
        if name not in known:
            raise TypeError(f"{call} got an unexpected keyword argument {name!r}")


@functools.cache
def keywords_of(*functions: Callable[..., Any]) -> frozenset[str]:
    """Their keyword-only parameters."""
    parameters = (p for f in functions for p in inspect.signature(f).parameters.values())
    return frozenset(p.name for p in parameters if p.kind == p.KEYWORD_ONLY)


def choice(name: str, value: object, choices: Mapping[Any, T]) -> T:
    if value not in choices:
        allowed = ", ".join(repr(key) for key in choices)
        raise errors.UnsupportedError(f"{name}={value!r} is not supported: use one of {allowed}")
    return choices[value]
