"""Finds a model on this machine, with the command's downloader and in its cache."""

import os
import sys
import time
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from loquo._native import StrPath, c_string, exception, ffi, lib
from loquo.errors import FileError, UnsupportedError

KEYWORDS = {"subfolder", "revision", "cache_dir", "local_files_only", "token"}
LOGINS = {True: lib.HUB_LOGIN_REQUIRED, False: lib.HUB_LOGIN_NEVER}
BAR_INTERVAL = 0.2


class UnsupportedModelError(FileError, UnsupportedError):
    """A hub model that loquo can't use, and so has not downloaded."""


@dataclass
class _Listener:
    """Shows progress, and keeps exceptions, such as that of Ctrl-C, which can't pass through C."""

    interrupts: list[BaseException] = field(default_factory=list)
    drawn: float = 0.0

    def show(self, file: str, part: float) -> None:
        if time.monotonic() - self.drawn > BAR_INTERVAL and sys.stderr and sys.stderr.isatty():
            self.drawn = time.monotonic()
            print(f"\r{file} {part:.0%}\033[K", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.drawn:
            print("\r\033[K", end="", file=sys.stderr, flush=True)


def _on_interrupt(_kind: Any, error: BaseException, traceback: Any) -> None:
    ffi.from_handle(traceback.tb_frame.f_locals["user"]).interrupts.append(error)


@ffi.def_extern(onerror=_on_interrupt)  # type: ignore[misc]
def on_download(user: Any, file: Any, done: int, size: int) -> bool:
    """Entering Python is what lets its signal handlers run."""
    listener = ffi.from_handle(user)
    if file and size:
        listener.show(ffi.string(file).decode(errors="replace"), done / size)
    return not listener.interrupts


@ffi.def_extern(onerror=_on_interrupt)  # type: ignore[misc]
def on_notice(user: Any, text: Any) -> None:
    ffi.from_handle(user).clear()
    warnings.warn(ffi.string(text).decode(errors="replace"), stacklevel=1)


def _download(function: Any, fields: dict[str, Any], *arguments: Any) -> Path | None:
    listener = _Listener()
    user = ffi.new_handle(listener)
    calls = {"user": user, "progress": lib.on_download, "notice": lib.on_notice}
    request = ffi.new("hub_request *", fields | {"listener": calls})
    found, error = ffi.new("char **"), ffi.new("lq_error *")
    status = function(request, *arguments, found, error)
    path = ffi.gc(found[0], lib.lq_free)
    listener.clear()
    if listener.interrupts:
        raise listener.interrupts[0]
    if status != lib.LQ_OK:
        kind = UnsupportedModelError if status == lib.LQ_ERROR_UNSUPPORTED else FileError
        raise kind(*exception(error).args)
    return Path(os.fsdecode(ffi.string(path))).absolute() if path else None


def _request(
    *,
    name: StrPath | None = None,
    weights: bool = False,
    adapter: bool = False,
    subfolder: StrPath | None = None,
    revision: str | None = None,
    cache_dir: StrPath | None = None,
    local_files_only: bool = False,
    token: str | bool | None = None,
) -> dict[str, Any]:
    texts = {
        "name": name,
        "subfolder": subfolder,
        "revision": revision,
        "cache": cache_dir and Path(cache_dir).expanduser(),
        "token": token if isinstance(token, str) else None,
    }
    return {key: c_string(text) for key, text in texts.items() if text} | {
        "tokenizer": True,
        "weights": weights,
        "adapter": adapter,
        "runs": weights,
        "login": LOGINS[token] if isinstance(token, bool) else lib.HUB_LOGIN_IF_ALLOWED,
        "offline": bool(local_files_only),
    }


def _find(name: StrPath, subfolder: StrPath | None = None, **settings: Any) -> Path:
    if os.fspath(name) and Path(name).exists():
        return Path(name, subfolder or "").absolute()
    if not lib.hub_is_name(c_string(name)):
        raise FileError(f"{os.fspath(name)}: No such file or directory")
    return cast(
        Path, _download(lib.hub_locate, _request(name=name, subfolder=subfolder, **settings))
    )


def _find_base(path: Path, **settings: Any) -> Path | None:
    return _download(lib.hub_locate_base, _request(**settings), c_string(path))


def locate(name: StrPath, *, weights: bool, **settings: Any) -> Path:
    """The absolute path of a folder or a file, or else of a hub model, downloaded if need be.

    For an adapter that lacks what is wanted, it is that of the base. `settings` are the KEYWORDS.
    """
    path = _find(name, weights=weights, **settings)
    return _find_base(path, weights=weights, **settings) or path


def locate_adapter(name: StrPath, **settings: Any) -> Path:
    return _find(name, adapter=True, **settings)


def locate_model(
    name: StrPath, adapter: StrPath | None, subfolder: str | None, revision: str | None, **rest: Any
) -> tuple[Path, Path | None]:
    """The paths of a model and of its own adapter, which `name` may be."""
    path = _find(name, subfolder, weights=True, revision=revision, **rest)
    if adapter is not None:
        return path, locate_adapter(adapter, **rest)
    base = _find_base(path, weights=True, **rest)
    return (base, path) if base else (path, None)
