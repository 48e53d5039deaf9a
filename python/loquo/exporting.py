"""Writing a checkpoint as ONNX graphs, or as packed weights."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from loquo import hub
from loquo._native import (
    Options,
    StrPath,
    c_string,
    call,
    choice,
    ffi,
    lib,
    refuse_unknown,
    warn_of,
)
from loquo._requests import Task, task_bits
from loquo.errors import Error
from loquo.model import PRECISIONS, Precision

MATHS = {"fp32": lib.LQ_MATH_FP32, "fp16": lib.LQ_MATH_FP16}


def _on_interrupt(_kind: Any, error: BaseException, traceback: Any) -> None:
    """Keeps an exception, such as that of Ctrl-C, which can't pass through C."""
    ffi.from_handle(traceback.tb_frame.f_locals["user"]).append(error)


@ffi.def_extern(onerror=_on_interrupt)  # type: ignore[misc]
def on_progress(user: Any, _part: float) -> bool:
    """Entering Python is what lets its signal handlers run."""
    return True


def export(
    model: StrPath,
    onnx_dir: StrPath = ".",
    *,
    adapter: StrPath | None = None,
    tokenizer: StrPath | None = None,
    tasks: Iterable[Task] | None = None,
    layer: int | None = None,
    math: Literal["fp32", "fp16"] = "fp32",
    seq_length: int | None = None,
    batch_size: int | None = None,
    opset: int | None = None,
    verify: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    threads: int | None = None,
    prefix_dir: StrPath | None = None,
    subfolder: str | None = None,
    revision: str | None = None,
    **download: Any,
) -> list[Path]:
    """Does what `loquo export` does, and returns the export's files, the graphs first.

    `download` takes `cache_dir`, `local_files_only` and `token`.
    """
    refuse_unknown("export()", download, hub.KEYWORDS)
    interrupts: list[BaseException] = []
    options = Options(
        "lq_export_options",
        tokenizer_path=tokenizer and hub.locate(tokenizer, weights=False, **download),
        prefix_dir=prefix_dir,
        tasks=task_bits(tasks),
        layer=layer,
        math=choice("math", math, MATHS),
        seq_length=seq_length,
        batch_size=batch_size,
        opset=opset,
        verify=verify,
        overwrite=overwrite,
        device=device,
        threads=threads,
        progress=lib.on_progress,
        user=ffi.new_handle(interrupts),
    )
    path, adapter_path = hub.locate_model(model, adapter, subfolder, revision, **download)
    options.set(adapter_path=adapter_path)
    handed = ffi.new("lq_export_result **")
    try:
        call(lib.lq_export, c_string(path), c_string(onnx_dir), options.pointer, handed)
    except Error as error:
        raise (interrupts or [error])[0] from None
    result = ffi.gc(handed[0], lib.lq_free)
    warn_of(result.notice)
    names = ffi.unpack(result.files, result.file_count)
    return [Path(onnx_dir, ffi.string(name).decode()) for name in names]


def quantize(
    model: StrPath,
    output: StrPath,
    *,
    precision: Precision = "int8",
    tokenizer: StrPath | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    prefix_dir: StrPath | None = None,
    subfolder: str | None = None,
    revision: str | None = None,
    **download: Any,
) -> Path:
    """Does what `loquo quantize` does, and returns the folder.

    `download` takes `cache_dir`, `local_files_only` and `token`.
    """
    refuse_unknown("quantize()", download, hub.KEYWORDS)
    options = Options(
        "lq_quantize_options",
        tokenizer_path=tokenizer and hub.locate(tokenizer, weights=False, **download),
        prefix_dir=prefix_dir,
        threads=threads,
        precision=choice("precision", precision, PRECISIONS),
        overwrite=overwrite,
    )
    path, _ = hub.locate_model(model, None, subfolder, revision, **download)
    call(lib.lq_quantize, c_string(path), c_string(output), options.pointer)
    return Path(output)
