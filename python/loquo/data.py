"""Jobs that write files for an accelerator's toolchain."""

import os
from collections.abc import Sequence
from typing import Any, Literal

from loquo._native import (
    OVERFLOWS,
    Options,
    StrPath,
    Texts,
    c_string,
    call,
    choice,
    exception,
    ffi,
    lib,
    opened,
)
from loquo.errors import Error
from loquo.tokenizer import AutoTokenizer, PreTrainedTokenizer

LAYOUTS = {
    "rows": lib.LQ_LAYOUT_ROWS,
    "stacked": lib.LQ_LAYOUT_STACKED,
    "packed": lib.LQ_LAYOUT_PACKED,
}
TOTALS = ["rows", "documents", "truncated", "dropped", "skipped", "seq_length"]


class _Watch:
    """What the callback of one lq_prepare call has met."""

    def __init__(self, skips_bad_rows: bool) -> None:
        self.skips_bad_rows = skips_bad_rows
        self.bad_rows: list[str] = []
        self.stopped_by: BaseException | None = None


def _on_failure(_kind: Any, error: BaseException, traceback: Any) -> None:
    """Keeps an exception, such as that of Ctrl-C, which can't pass through C."""
    ffi.from_handle(traceback.tb_frame.f_locals["user"]).stopped_by = error


@ffi.def_extern(onerror=_on_failure)  # type: ignore[misc]
def on_prepare(user: Any, _totals: Any, bad_row: Any) -> bool:
    watch = ffi.from_handle(user)
    if bad_row and not watch.skips_bad_rows:
        raise exception(bad_row)
    if bad_row:
        watch.bad_rows.append(str(exception(bad_row)))
    return True


def _open_rows(source: StrPath | Sequence[str], **settings: Any) -> Any:
    options = Options("lq_rows_options", **settings)
    if isinstance(source, str | os.PathLike):
        return opened("lq_rows", lib.lq_rows_open, c_string(source), options.pointer)
    if settings:
        raise TypeError(f"{', '.join(settings)} can't apply to a list of texts")
    texts = Texts(source)
    return opened("lq_rows", lib.lq_rows_open_texts, texts.pointer, len(source), parent=texts)


def prepare(
    tokenizer: StrPath | PreTrainedTokenizer,
    input: StrPath | Sequence[str],
    save_dir: StrPath = ".",
    *,
    layout: Literal["rows", "stacked", "packed"] = "rows",
    seq_length: int | None = None,
    overflow: Literal["error", "truncate", "drop"] | None = None,
    dtype: str | None = None,
    add_special_tokens: bool = True,
    plain_text: bool = False,
    reference: StrPath | Sequence[str] | None = None,
    on_error: Literal["stop", "skip"] = "stop",
    overwrite: bool = False,
    threads: int | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Tokenizes a file, a data folder or a list of texts into arrays, as `loquo prepare` does.

    `reading` are the fields of lq_rows_options, such as `task` and `text_column`. Returns the
    totals, and as `errors` the messages of the rows that were skipped.
    """
    if not isinstance(tokenizer, PreTrainedTokenizer):
        tokenizer = AutoTokenizer.from_pretrained(tokenizer)
    if tokenizer._info.task and isinstance(input, str | os.PathLike):
        reading.setdefault("task", ffi.string(tokenizer._info.task))
    watch = _Watch(choice("on_error", on_error, {"stop": False, "skip": True}))
    options = Options(
        "lq_prepare_options",
        layout=choice("layout", layout, LAYOUTS),
        seq_length=seq_length,
        overflow=choice("overflow", overflow, OVERFLOWS),
        dtype=dtype,
        add_special_tokens=add_special_tokens,
        plain_text=plain_text,
        overwrite=overwrite,
        threads=threads,
        references=None if reference is None else _open_rows(reference),
        callback=lib.on_prepare,
        user=ffi.new_handle(watch),
    )
    rows, totals = _open_rows(input, **reading), Options("lq_prepare_totals").pointer
    try:
        call(lib.lq_prepare, tokenizer._handle, rows, c_string(save_dir), options.pointer, totals)
    except Error as error:
        raise watch.stopped_by or error from None
    return {name: getattr(totals, name) for name in TOTALS} | {"errors": watch.bad_rows}
