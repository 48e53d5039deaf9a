"""A model, and the loop that runs requests through a scheduler."""

import itertools
import secrets
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from loquo import hub
from loquo._native import (
    OVERFLOWS,
    Array,
    Options,
    Spares,
    StrPath,
    c_string,
    call,
    choice,
    copied,
    exception,
    ffi,
    lib,
    opened,
    string_of,
)
from loquo.errors import ArgumentError, InputError

Task = Literal["generate", "score", "classify", "embed", "translate"]
Precision = Literal["exact", "bf16", "int8", "int4"]

DEFAULT_BATCH_SIZE = 32


def _constants(prefix: str) -> dict[str | None, int]:
    """An enum of loquo.h, by the lower-case ends of its names."""
    names = [name for name in dir(lib) if name.startswith(prefix)]
    return {name.removeprefix(prefix).lower(): getattr(lib, name) for name in names}


TASKS = _constants("LQ_TASK_")
PRECISIONS = _constants("LQ_PRECISION_")
POOLINGS = _constants("LQ_POOLING_")
STOPPINGS = {
    None: lib.LQ_EARLY_STOPPING_DEFAULT,
    False: lib.LQ_EARLY_STOPPING_FALSE,
    True: lib.LQ_EARLY_STOPPING_TRUE,
    "never": lib.LQ_EARLY_STOPPING_NEVER,
}
FINISHES = {number: str(name) for name, number in _constants("LQ_FINISH_").items()}


@dataclass(frozen=True)
class Result:
    """One row's outcome. The arrays that its task doesn't give are empty."""

    finish_reason: str
    text: str | None
    ids: Array
    logprobs: Array
    values: Array  # logits or embeddings, as rows
    probabilities: Array
    input_tokens: int
    truncated: bool

    @staticmethod
    def _copy(result: Any) -> "Result":
        if result.error:
            raise exception(result.error)
        values = copied(result.values, result.rows * result.width, np.float32)
        classes = result.width if result.probabilities else 0
        return Result(
            FINISHES[result.finish],
            string_of(result.text),
            copied(result.ids, result.id_count, np.int32),
            copied(result.logprobs, result.logprob_count, np.float32),
            values.reshape(result.rows, result.width),
            copied(result.probabilities, classes, np.float32),
            result.input_tokens,
            result.truncated,
        )


def make_request(task: Task, row: Any, **fields: Any) -> Options:
    """An lq_request for a row, which is a text, a tuple of two texts, or ids."""
    request = Options("lq_request", task=choice("task", task, TASKS))
    if isinstance(row, str):
        request.set(text=row)
    elif isinstance(row, tuple) and len(row) == 2 and isinstance(row[0], str):
        request.set(text=row[0], text_pair=row[1])
    else:
        request.set(ids=row, id_count=len(row))
    for name, count in [("stop", "stop_count"), ("eos_ids", "eos_count")]:
        if (items := fields.pop(name, None)) is not None:
            items = [items] if np.isscalar(items) else items
            request.set(**{name: items, count: len(items)})
    for name in ["stop_count", "eos_count", "ids", "id_count", "type_ids", "top_logprobs"]:
        if name in fields:
            raise TypeError(f"{name} is not a supported argument")
    request.set(
        overflow=choice("overflow", fields.pop("overflow", None), OVERFLOWS),
        early_stopping=choice("early_stopping", fields.pop("early_stopping", None), STOPPINGS),
        pooling=choice("pooling", fields.pop("pooling", None) or "default", POOLINGS),
    )
    request.set(**fields)
    return request


class Run:
    """Requests on their way through a scheduler. Python runs between steps, so Ctrl-C works."""

    def __init__(self, model: "Model", requests: Iterable[Options], batch_size: int | None) -> None:
        self._model = model
        self._requests = enumerate(requests)
        self._batch_size = model._batch_size if batch_size is None else batch_size
        self.seconds = 0.0  # in the model, without tokenizing

    def progress(self) -> Generator[Any, None, None]:
        """Yields the earliest unfinished row's lq_result after each step, and once it finishes."""
        jobs: deque[Any] = deque()
        with self._model._lend_scheduler(self._batch_size) as scheduler:
            try:
                while self._top_up(scheduler, jobs):
                    result = lib.lq_job_result(jobs[0])
                    if result.finish == lib.LQ_FINISH_NONE:
                        start = time.perf_counter()
                        call(lib.lq_scheduler_step, scheduler)
                        self.seconds += time.perf_counter() - start
                    yield result
                    if result.finish != lib.LQ_FINISH_NONE:
                        lib.lq_job_close(jobs.popleft())
            finally:
                while jobs:
                    lib.lq_job_close(jobs.pop())

    def _top_up(self, scheduler: Any, jobs: deque[Any]) -> bool:
        """Keeps a batch of jobs waiting. False once every job is done."""
        for _ in range(self._batch_size - lib.lq_scheduler_get_state(scheduler).waiting):
            number, request = next(self._requests, (None, None))
            if request is None:
                break
            job = ffi.new("lq_job **")
            try:
                call(lib.lq_scheduler_submit, scheduler, request.pointer, job)
            except InputError as error:
                raise InputError(f"row {number}: {error}") from None
            finally:
                jobs.extend(filter(None, [job[0]]))
        return bool(jobs)

    def results(self, watch: Callable[[Any], None] | None = None) -> list[Result]:
        finished = []
        with closing(self.progress()) as progress:
            for result in progress:
                if watch:
                    watch(result)
                if result.finish != lib.LQ_FINISH_NONE:
                    finished.append(Result._copy(result))
        return finished

    def pieces(self, on_finish: Callable[[Result], None]) -> Generator[str, None, None]:
        """The text of a single request, as it comes."""
        sent = 0
        with closing(self.progress()) as progress:
            for result in progress:
                if result.text.size > sent:
                    yield ffi.unpack(result.text.data + sent, result.text.size - sent).decode()
                    sent = result.text.size
                if result.finish != lib.LQ_FINISH_NONE:
                    on_finish(Result._copy(result))


class Model:
    """A checkpoint in memory. Threads and pipelines may share it, and it survives a fork."""

    def __init__(
        self,
        name: StrPath,
        *,
        tokenizer: StrPath | None = None,
        precision: Precision = "exact",
        threads: int | None = None,
        cache_size: int | None = None,
        device: str | None = None,
        prefix_dir: StrPath | None = None,
        revision: str | None = None,
        **download: Any,
    ) -> None:
        """`download` takes `cache_dir`, `local_files_only` and `token`."""
        self.path = hub.locate(name, weights=True, revision=revision, **download)
        self.tokenizer_path = self.path
        if tokenizer is not None:
            self.tokenizer_path = hub.locate(tokenizer, weights=False, **download)
        options = Options(
            "lq_model_options",
            tokenizer_path=None if tokenizer is None else self.tokenizer_path,
            precision=choice("precision", precision, PRECISIONS),
            threads=threads,
            device=device,
            prefix_dir=prefix_dir,
        )
        self._handle = opened("lq_model", lib.lq_model_open, c_string(self.path), options.pointer)
        self._scheduling = {"threads": threads, "cache_size": cache_size}
        self._schedulers = Spares()

        info = lib.lq_model_get_info(self._handle)
        self.architecture: str = ffi.string(info.architecture).decode()
        self.tasks = [str(task) for task, bit in TASKS.items() if info.tasks >> bit & 1]
        self._batch_size: int = info.batch_size or DEFAULT_BATCH_SIZE
        self.context: int | None = info.context or None
        self.labels = [string_of(info.labels[index]) or "" for index in range(info.label_count)]

    def __repr__(self) -> str:
        return f"<loquo model: {self.architecture}, from {self.path}>"

    def _lend_scheduler(self, batch_size: int) -> Any:
        if batch_size < 1:
            raise ArgumentError(f"batch_size must be at least 1, not {batch_size}")

        def open_new() -> Any:
            options = Options("lq_scheduler_options", batch_size=batch_size, **self._scheduling)
            function, model = lib.lq_scheduler_open, self._handle
            return opened("lq_scheduler", function, model, options.pointer, parent=model)

        return self._schedulers.lend(open_new, batch_size)

    def run(
        self,
        task: Task,
        rows: Iterable[Any],
        *,
        batch_size: int | None = None,
        seed: int | None = None,
        **fields: Any,
    ) -> list[Result]:
        """Runs each row: a text, a tuple of two texts, or ids. `fields` are those of lq_request."""
        if isinstance(rows, str):
            raise TypeError("rows must be a list of texts, not one text")
        requests = (
            make_request(task, row, seed=row_seed, **fields)
            for row, row_seed in zip(rows, seeds(seed), strict=False)
        )
        return Run(self, requests, batch_size).results()


def seeds(first: int | None) -> Iterable[int]:
    """Row i has the seed `first` + i, as in the command."""
    return itertools.count(secrets.randbits(62) if first is None else first)
