"""A model, and the loop that runs requests through a scheduler."""

import itertools
import json
import random
import secrets
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from loquo import hub
from loquo._native import (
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
    refuse_unknown,
    string_of,
    taken_string,
    warn_of,
)
from loquo._requests import (
    FIELDS,
    TASKS,
    Conversation,
    Task,
    constants,
    is_chat,
    make_request,
    task_bits,
)
from loquo._structure import STRUCTURE_KEYWORDS, take_chat_fields, take_constraint, tool_calls_of
from loquo.errors import ArgumentError, InputError, UnsupportedError

Precision = Literal["exact", "bf16", "int8", "int4"]

PRECISIONS = constants("LQ_PRECISION_")
FINISHES = {number: str(name) for name, number in constants("LQ_FINISH_").items()}

_draw_bits: Callable[[int], int] = secrets.randbits


@dataclass(frozen=True)
class Span:
    """An entity or an answer, which is `start:end` of the text or the context."""

    label: str | None
    text: str
    start: int
    end: int
    score: float
    ids: tuple[int, ...] = ()  # an entity's tokens
    place: int = 0  # of the first of those in its window


@dataclass(frozen=True)
class Beam:
    ids: Array
    score: float


@dataclass(frozen=True)
class Candidate:
    id: int
    token: str
    score: float


def _spans_of(result: Any) -> list[Span]:
    return [
        Span(
            string_of(span.label),
            string_of(span.text) or "",
            span.start,
            span.end,
            span.score,
            tuple(copied(span.ids, span.id_count, np.int32).tolist()),
            span.place,
        )
        for span in (result.spans[index] for index in range(result.span_count))
    ]


def _candidates_of(result: Any) -> list[list[Candidate]]:
    width = result.top_count
    return [
        [
            Candidate(found.id, string_of(found.token) or "", found.score)
            for found in result.candidates[mask * width : (mask + 1) * width]
        ]
        for mask in range(result.rows if result.candidates else 0)
    ]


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
    # Under `top_logprobs`, a row of the likeliest tokens for each of `logprobs`.
    top_ids: Array = field(default_factory=lambda: np.empty((0, 0), np.int32))
    top_logprobs: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))
    # The parts of a chat's answer.
    content: str | None = None
    reasoning: str | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    candidates: list[list[Candidate]] = field(default_factory=list)  # for each mask
    score: float = 0.0  # a reranker's
    # Under `factory_tokenizer`, which rows of `values` are no padding.
    attention_mask: Array = field(default_factory=lambda: np.empty(0, np.uint8))
    beams: list[Beam] = field(default_factory=list)  # that a beam search finished, best first

    @staticmethod
    def _copy(result: Any) -> "Result":
        if result.error:
            raise exception(result.error)
        values = copied(result.values, result.rows * result.width, np.float32)
        classes = result.width if result.probabilities else 0
        places, width = result.logprob_count, result.top_count
        return Result(
            FINISHES[result.finish],
            string_of(result.text),
            copied(result.ids, result.id_count, np.int32),
            copied(result.logprobs, result.logprob_count, np.float32),
            values.reshape(result.rows, result.width),
            copied(result.probabilities, classes, np.float32),
            result.input_tokens,
            result.truncated,
            copied(result.top_ids, places * width, np.int32).reshape(places, width),
            copied(result.top_logprobs, places * width, np.float32).reshape(places, width),
            string_of(result.content),
            string_of(result.reasoning) or None,
            tool_calls_of(result),
            _spans_of(result),
            _candidates_of(result),
            result.score,
            copied(result.mask, result.rows if result.mask else 0, np.uint8),
            [
                Beam(copied(beam.ids, beam.id_count, np.int32), beam.score)
                for beam in (result.beams[index] for index in range(result.beam_count))
            ],
        )


class Run:
    """Requests on their way through a scheduler. Python runs between steps, so Ctrl-C works."""

    def __init__(self, model: "Model", requests: Iterable[Options], batch_size: int | None) -> None:
        self._model = model
        self._requests = enumerate(requests)
        self._batch_size = batch_size
        self._jobs: deque[Any] = deque()
        self.seconds = 0.0  # in the model, without tokenizing

    def progress(self) -> Generator[Any, None, None]:
        """Yields the earliest unfinished row's lq_result after each step, and once it finishes."""
        jobs = self._jobs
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
        state = lib.lq_scheduler_get_state(scheduler)
        for _ in range(state.batch_size - state.waiting):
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

    def results(self, watch: Callable[[Any], bool | None] | None = None) -> list[Result]:
        """`watch` sees what `progress` yields, and ends that row by returning True."""
        finished = []
        with closing(self.progress()) as progress:
            for result in progress:
                if watch and watch(result):
                    lib.lq_job_cancel(self._jobs[0])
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


class Adapter:
    """A LoRA adapter for one model, which each row may choose: see Model.load_adapter."""

    def __init__(self, model: "Model", path: Path) -> None:
        self.path = path
        parent = model._handle
        self._handle = opened(
            "lq_adapter", lib.lq_adapter_open, parent, c_string(path), parent=parent
        )

    def __repr__(self) -> str:
        return f"<loquo adapter, from {self.path}>"


class Model:
    """A checkpoint in memory. Threads and pipelines may share it, and it survives a fork."""

    def __init__(
        self,
        name: StrPath,
        *,
        adapter: StrPath | None = None,
        tokenizer: StrPath | None = None,
        precision: Precision | None = None,
        draft_model: StrPath | None = None,
        draft_precision: Precision = "exact",
        threads: int | None = None,
        cache_size: int | None = None,
        device: str | None = None,
        tasks: Iterable[Task] | None = None,
        layer: int | None = None,
        prefix_dir: StrPath | None = None,
        subfolder: str | None = None,
        revision: str | None = None,
        **download: Any,
    ) -> None:
        """With `tasks`, it loads only what they need. `layer` is as in `loquo embed`. The
        `precision` is by default "exact", or the one that `quantize` saved.

        Every row gets the `adapter`, which `name` may also be. `download` takes `cache_dir`,
        `local_files_only` and `token`.
        """
        refuse_unknown("Model()", download, hub.KEYWORDS)
        self.path, self.adapter_path = hub.locate_model(
            name, adapter, subfolder, revision, **download
        )
        self.tokenizer_path = self.path
        if self.adapter_path and lib.adapter_folder_has_tokenizer(c_string(self.adapter_path)):
            self.tokenizer_path = self.adapter_path
        if tokenizer is not None:
            self.tokenizer_path = hub.locate(tokenizer, weights=False, **download)
        options = Options(
            "lq_model_options",
            tokenizer_path=None if tokenizer is None else self.tokenizer_path,
            precision=None if precision is None else choice("precision", precision, PRECISIONS),
            threads=threads,
            device=device,
            tasks=task_bits(tasks),
            layer=layer,
            prefix_dir=prefix_dir,
            adapter_path=self.adapter_path,
            draft_path=draft_model
            and hub.locate_model(draft_model, None, None, None, **download)[0],
            draft_precision=choice("draft_precision", draft_precision, PRECISIONS),
        )
        self._handle = opened("lq_model", lib.lq_model_open, c_string(self.path), options.pointer)
        warn_of(lib.lq_model_get_info(self._handle).notice)
        self._scheduling = {"threads": threads, "cache_size": cache_size}
        self._schedulers = Spares()

        info = lib.lq_model_get_info(self._handle)
        self.precision = next(name for name, code in PRECISIONS.items() if code == info.precision)
        if precision not in (None, self.precision):
            raise UnsupportedError(
                f"{self.path} was saved in {self.precision}, and runs in no other"
            )
        self.architecture: str = ffi.string(info.architecture).decode()
        self.device: str = ffi.string(info.device).decode()  # "cpu" or "cuda", even under "auto"
        self.tasks = [str(task) for task, bit in TASKS.items() if info.tasks >> bit & 1]
        self.context: int | None = info.context or None
        self.labels = [string_of(info.labels[index]) or "" for index in range(info.label_count)]

    def __repr__(self) -> str:
        return f"<loquo model: {self.architecture}, from {self.path}>"

    def load_adapter(self, name: StrPath, **download: Any) -> Adapter:
        """Reads a PEFT folder or hub adapter, to be given as `adapter` to `run` or to a pipeline.

        `download` takes `subfolder`, `revision`, `cache_dir`, `local_files_only` and `token`.
        """
        refuse_unknown("load_adapter()", download, hub.KEYWORDS)
        return Adapter(self, hub.locate_adapter(name, **download))

    def _require(self, task: Task) -> None:
        if task not in self.tasks:
            raise ArgumentError(f"{self.path} can't {task}: it can {', '.join(self.tasks)}")

    @cached_property
    def _configs(self) -> dict[str, Any]:
        return dict(json.loads(taken_string(lib.lq_model_get_configs, self._handle)))

    @cached_property
    def _chat_template(self) -> Any:
        function, model = lib.lq_chat_template_open, self._handle
        tokenizer = lib.lq_model_get_tokenizer(model)
        return opened("lq_chat_template", function, tokenizer, ffi.NULL, parent=model)

    def _input(self, row: Any) -> Any:
        if not is_chat(row):
            return row
        return Conversation(Options("lq_chat", messages=json.dumps(row)), self._chat_template)

    def _with_structure(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords of make_request, with any constraint compiled."""
        rest = dict(settings)
        constraint, chat_fields = take_constraint(self._handle, rest), take_chat_fields(rest)
        return rest | {"constraint": constraint, "chat_fields": chat_fields}

    def _lend_scheduler(self, batch_size: int | None) -> Any:
        if batch_size is not None and batch_size < 1:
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
        adapter: Adapter | Iterable[Adapter | None] | None = None,
        **fields: Any,
    ) -> list[Result]:
        """Runs each row: a text, a tuple of two texts, a list of messages, or ids.

        `fields` are the settings of lq_request, by its names or by transformers', and the keywords
        for a constraint and for tools. `adapter` is one for all the rows, or a list of one each.
        """
        if isinstance(rows, str):
            raise TypeError("rows must be a list of texts, not one text")
        refuse_unknown(
            "run()", fields, {"text_pair", "factory_tokenizer", *FIELDS, *STRUCTURE_KEYWORDS}
        )
        fields = self._with_structure(fields)
        requests = (
            make_request(task, self._input(row), seed=row_seed, adapter=chosen, **fields)
            for (row, chosen), row_seed in zip(
                with_adapters(rows, adapter), seeds(seed), strict=False
            )
        )
        return Run(self, requests, batch_size).results()

    def rerank(
        self, query: str, documents: Iterable[str], *, top_n: int | None = None, **fields: Any
    ) -> list[tuple[int, float]]:
        """The index and the score of each document, best first. `fields` are those of `run`."""
        if isinstance(documents, str):
            raise TypeError("documents must be a list of texts, not one text")
        results = self.run("rerank", ((query, document) for document in documents), **fields)
        scores = [result.score for result in results]
        order = ffi.new("size_t[]", len(scores))
        lib.lq_rank(scores, len(scores), order)
        return [(index, scores[index]) for index in order][:top_n]


def seeds(first: int | None) -> Iterable[int]:
    """Row i has the seed `first` + i, as in the command."""
    return itertools.count(_draw_bits(62) if first is None else first)


def set_seed(seed: int) -> None:
    """Makes the calls that follow draw the same tokens in every run. It also seeds Python, NumPy
    and any PyTorch, as transformers' does."""
    global _draw_bits
    _draw_bits = random.Random(seed).getrandbits
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def with_adapters(rows: Iterable[Any], adapter: Any) -> Iterable[tuple[Any, Adapter | None]]:
    if isinstance(adapter, Iterable) and not isinstance(adapter, str):
        return zip(rows, adapter, strict=True)
    return ((row, adapter) for row in rows)
