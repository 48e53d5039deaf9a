"""transformers 4's pipelines: the same tasks, argument names and result keys."""

import contextlib
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from loquo._native import (
    Array,
    Options,
    StrPath,
    call,
    choice,
    copied,
    ffi,
    keywords_of,
    lib,
    refuse_unknown,
    respelled,
)
from loquo._requests import FIELDS, Task, is_chat, make_request
from loquo._structure import CONSTRAINTS, STRUCTURE_KEYWORDS
from loquo.errors import ArgumentError, Error, UnsupportedError
from loquo.model import Adapter, Model, Result, Run, seeds, with_adapters
from loquo.tokenizer import AutoTokenizer, Files, PreTrainedTokenizer

GENERATION = {"add_special_tokens", *(name for name, field in FIELDS.items() if field.decoding)}
SEARCH = frozenset({*GENERATION, *STRUCTURE_KEYWORDS, "adapter", "suffix", "truncation"})
# The fields that the library's messages name, where a pipeline's keyword has another name.
KEYWORDS = {"overflow": "truncation", "seq_length": "max_length"}


@contextlib.contextmanager
def _naming_keywords() -> Iterator[None]:
    try:
        yield
    except Error as error:
        error.args = (respelled(str(error), KEYWORDS),)
        raise


def _overflow(truncation: bool) -> str:
    return choice("truncation", truncation, {False: "error", True: "truncate"})


class Pipeline:
    """Safe to share between threads. `generate_length` and `seconds` are those of the last call."""

    task: ClassVar[Task]

    def __init__(
        self,
        model: Model,
        tokenizer: PreTrainedTokenizer | None = None,
        *,
        infer_seq_length: int | None = None,
        **defaults: Any,
    ) -> None:
        refuse_unknown("pipeline()", defaults, self._keywords())
        if self.task not in model.tasks:
            raise ArgumentError(f"{model.path} can't {self.task}: it can {', '.join(model.tasks)}")
        self.model = model
        if tokenizer is not None:
            self.tokenizer = tokenizer
        self._defaults = defaults
        self._seq_length = infer_seq_length
        self.generate_length = 0  # new tokens in all rows, end tokens included
        self.seconds = 0.0  # without tokenizing or loading
        self._check(**defaults)

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizer:
        return AutoTokenizer.from_pretrained(self.model.tokenizer_path)

    def __call__(self, inputs: Any, **arguments: Any) -> Any:
        refuse_unknown(f"{type(self).__name__}()", arguments, self._keywords())
        return self._call(inputs, **(self._defaults | arguments))

    def _keywords(self) -> frozenset[str]:
        """Those that a call takes."""
        return keywords_of(type(self)._call)

    def _call(self, inputs: Any, **arguments: Any) -> Any:
        raise NotImplementedError

    def _check(self, **arguments: Any) -> None:
        """A call on no rows refuses unsupported arguments at once."""
        self._call([], **arguments)

    def _record(self, run: Run, results: Sequence[Result]) -> None:
        self.generate_length = sum(len(result.ids) for result in results)
        self.seconds = run.seconds

    def _run(self, requests: Iterable[Options], batch_size: int | None, watch: Any = None) -> Any:
        run = Run(self.model, requests, batch_size)
        with _naming_keywords():
            results = run.results(watch)
        self._record(run, results)
        return results


class _Generating(Pipeline):
    def _keywords(self) -> frozenset[str]:
        return super()._keywords() | SEARCH

    def _requests(
        self,
        rows: Sequence[Any],
        fields: Mapping[str, Any],
        *,
        seed: int | None = None,
        truncation: bool = False,
        adapter: Any = None,
        **settings: Any,
    ) -> Iterator[Options]:
        continues = settings.get("continue_final_message") is not None
        fields = (
            self.model._with_structure(settings) | dict(fields) | {"seq_length": self._seq_length}
        )
        overflow = _overflow(truncation)
        return (
            make_request(
                self.task,
                self._prompt(row, continues),
                seed=row_seed,
                overflow=overflow,
                adapter=chosen,
                **fields,
            )
            for (row, chosen), row_seed in zip(
                with_adapters(rows, adapter), seeds(seed), strict=False
            )
        )

    def _prompt(self, row: Any, may_end_with_answer: bool) -> Any:
        if isinstance(row, str):
            return row
        if not is_chat(row):
            raise TypeError(f"a row must be a text or a list of messages, not {type(row).__name__}")
        if row[-1].get("role") == "assistant" and not may_end_with_answer:
            raise UnsupportedError(
                "a conversation can't end with the assistant's message, unless "
                "continue_final_message says whether to go on from it"
            )
        return self.tokenizer._conversation(row)

    def _stream(self, row: Any, fields: Mapping[str, Any], **settings: Any) -> Iterator[str]:
        refuse_unknown("stream()", settings, SEARCH)
        run = Run(self.model, self._requests([row], fields, **settings), 1)

        def pieces() -> Iterator[str]:
            with _naming_keywords():
                yield from run.pieces(lambda result: self._record(run, [result]))

        return pieces()

    def _search_defaults(self) -> dict[str, Any]:
        names = {*SEARCH, "src_lang", "tgt_lang"}
        return {name: value for name, value in self._defaults.items() if name in names}


def _answered(messages: Sequence[Any], result: Result, settings: Mapping[str, Any]) -> list[Any]:
    """The answer comes in its parts only if tools or a constraint were given."""
    *earlier, last = messages
    if not settings.get("continue_final_message"):
        earlier, last = [*messages], {"role": "assistant", "content": ""}
    if all(settings.get(name) is None for name in ("tools", *CONSTRAINTS)):
        return [*earlier, {**last, "content": last["content"] + result.text}]
    parts = {"reasoning_content": result.reasoning, "tool_calls": result.tool_calls}
    answer = {**last, "content": last["content"] + result.content}
    return [*earlier, answer | {name: part for name, part in parts.items() if part}]


class TextGenerationPipeline(_Generating):
    task = "generate"

    def _call(
        self,
        inputs: Any,
        *,
        return_full_text: bool = True,
        num_return_sequences: int = 1,
        streamer: Any = None,
        batch_size: int | None = None,
        **settings: Any,
    ) -> Any:
        is_single = isinstance(inputs, str) or is_chat(inputs)
        rows = [inputs] if is_single else list(inputs)
        copies = num_return_sequences
        if copies != 1 and not (copies > 1 and settings.get("do_sample")):
            raise UnsupportedError("num_return_sequences must be 1, or more with do_sample=True")
        repeated = [row for row in rows for _ in range(copies)]
        requests = self._requests(repeated, {}, **settings)
        watch = self._feed(streamer, repeated, settings) if streamer and rows else None
        results = self._run(requests, batch_size, watch)

        def shown(row: Any, result: Result) -> Any:
            if not return_full_text:
                return result.text
            return _answered(row, result, settings) if is_chat(row) else row + result.text

        outputs = [
            {"generated_text": shown(row, result)}
            for row, result in zip(repeated, results, strict=True)
        ]
        groups = [outputs[start : start + copies] for start in range(0, len(outputs), copies)]
        return groups[0] if is_single else groups

    def _prompt_ids(self, row: Any, settings: Mapping[str, Any]) -> Any:
        if isinstance(row, str):
            adds = settings.get("add_special_tokens") is not False
            return self.tokenizer.encode(row, add_special_tokens=adds)
        request = next(self._requests([row], {}, **settings))
        ids, count, truncated = ffi.new("int32_t **"), ffi.new("size_t *"), ffi.new("bool *")
        call(lib.lq_request_encode_chat, self.model._handle, request.pointer, ids, count, truncated)
        return copied(ffi.gc(ids[0], lib.lq_free), count[0], np.int32)

    def _feed(self, streamer: Any, rows: Sequence[Any], settings: Mapping[str, Any]) -> Any:
        """Gives a transformers streamer the prompt, and returns what gives it each new token."""
        if len(rows) > 1:
            raise UnsupportedError("a streamer takes one row")
        streamer.put(np.array([self._prompt_ids(rows[0], settings)], np.int64))
        sent = 0

        def watch(result: Any) -> None:
            nonlocal sent
            if result.id_count > sent:
                streamer.put(copied(result.ids + sent, result.id_count - sent, np.int32))
                sent = result.id_count
            if result.finish != lib.LQ_FINISH_NONE:
                streamer.end()

        return watch

    def stream(self, prompt: Any, **settings: Any) -> Iterator[str]:
        """Yields the new text of one prompt or conversation as it comes. Closing it cancels."""
        return self._stream(prompt, {}, **(self._search_defaults() | settings))


class TranslationPipeline(_Generating):
    task = "translate"

    def _call(
        self,
        inputs: Any,
        *,
        src_lang: str | None = None,
        tgt_lang: str | None = None,
        batch_size: int | None = None,
        **settings: Any,
    ) -> Any:
        rows = [inputs] if isinstance(inputs, str) else list(inputs)
        languages = {"source_language": src_lang, "target_language": tgt_lang}
        results = self._run(self._requests(rows, languages, **settings), batch_size)
        return [{"translation_text": result.text} for result in results]

    def stream(self, text: str, **arguments: Any) -> Iterator[str]:
        """Yields one translation as it comes. Closing it cancels."""
        settings = self._search_defaults() | arguments
        languages = {
            "source_language": settings.pop("src_lang", None),
            "target_language": settings.pop("tgt_lang", None),
        }
        return self._stream(text, languages, **settings)


class _Encoding(Pipeline):
    def _keywords(self) -> frozenset[str]:
        return super()._keywords() | keywords_of(_Encoding._results)

    def _results(
        self,
        inputs: Any,
        fields: Mapping[str, Any],
        *,
        truncation: bool = False,
        max_length: int | None = None,
        add_special_tokens: bool | None = None,
        batch_size: int | None = None,
    ) -> list[Result]:
        rows = [inputs] if isinstance(inputs, str | Mapping) else inputs
        length = self._seq_length if max_length is None else max_length
        limits: dict[str, Any] = {"overflow": _overflow(truncation), "seq_length": length}
        requests = (
            make_request(
                self.task, _texts(row), add_special_tokens=add_special_tokens, **limits, **fields
            )
            for row in rows
        )
        return list(self._run(requests, batch_size))


def _texts(row: Any) -> Any:
    if isinstance(row, Mapping) and {"text"} <= row.keys() <= {"text", "text_pair"}:
        return row["text"], row.get("text_pair")
    if not isinstance(row, str):
        raise TypeError('a row must be a text, or a dict of "text" and "text_pair"')
    return row


def _softmax(result: Result) -> Array:
    exponentials = np.exp(result.values[0] - result.values.max())
    return np.asarray(exponentials / exponentials.sum())


class TextClassificationPipeline(_Encoding):
    task = "classify"
    SCORES: ClassVar[dict[str | None, Any]] = {
        None: lambda result: result.probabilities
        if result.probabilities.size
        else result.values[0],
        "softmax": _softmax,
        "sigmoid": lambda result: np.exp(-np.logaddexp(0, -result.values[0])),
        "none": lambda result: result.values[0],
    }

    def _call(
        self,
        inputs: Any,
        *,
        top_k: int | Literal[""] | None = "",
        function_to_apply: str | None = None,
        **arguments: Any,
    ) -> Any:
        """As in transformers, `top_k` changes the result's shape, and None keeps every label."""
        score = choice("function_to_apply", function_to_apply, self.SCORES)
        outputs: list[Any] = []
        for result in self._results(inputs, {}, **arguments):
            scores = score(result)
            ranked = [
                {"label": self.model.labels[index], "score": float(scores[index])}
                for index in np.argsort(-result.values[0], kind="stable")
            ]
            outputs.append(ranked[0] if top_k == "" else ranked[:top_k])
        is_bare = isinstance(inputs, Mapping) or (isinstance(inputs, str) and top_k != "")
        return outputs[0] if is_bare else outputs


class FeatureExtractionPipeline(_Encoding):
    task = "embed"

    def _call(
        self, inputs: Any, *, return_tensors: bool = False, pooling: str = "none", **arguments: Any
    ) -> Any:
        """Each text gives [1, tokens, width], or under another `pooling` [1, width]."""
        results = self._results(inputs, {"pooling": pooling}, **arguments)
        arrays = [result.values[None] if pooling == "none" else result.values for result in results]
        outputs = arrays if return_tensors else [array.tolist() for array in arrays]
        return outputs[0] if isinstance(inputs, str | Mapping) else outputs


PIPELINES: dict[str, type[Pipeline]] = {
    "text-generation": TextGenerationPipeline,
    "text_generation": TextGenerationPipeline,
    "text-classification": TextClassificationPipeline,
    "sentiment-analysis": TextClassificationPipeline,
    "feature-extraction": FeatureExtractionPipeline,
    "translation": TranslationPipeline,
}
MODEL_OPTIONS = [
    "adapter",
    "precision",
    "threads",
    "cache_size",
    "device",
    "prefix_dir",
    "subfolder",
    "revision",
    "cache_dir",
    "local_files_only",
    "token",
]


def _tokenizer_path(tokenizer: StrPath | PreTrainedTokenizer | None) -> StrPath | None:
    """The model opens a tokenizer's files itself, so settings that would be lost are refused."""
    if not isinstance(tokenizer, PreTrainedTokenizer):
        return tokenizer
    source = tokenizer._source
    harmless = {"pad_token", "padding_side", "chat_template"}
    if not isinstance(source, Files) or source.settings.keys() - harmless:
        raise UnsupportedError("a pipeline's tokenizer must be as its files describe it")
    return source.path


def pipeline(
    task: str,
    model: StrPath | Model,
    *,
    tokenizer: StrPath | PreTrainedTokenizer | None = None,
    device: str | int | None = None,
    device_id: int | None = None,
    **arguments: Any,
) -> Any:
    """Opens a model for a task. `arguments` are those of Model, and defaults for every call."""
    if device_id is not None and device is not None:
        raise TypeError("pipeline() takes device or device_id, not both")
    if device_id is not None:
        arguments["device"] = f"auto:{device_id}"
    if device not in (None, "cpu", -1):
        arguments["device"] = f"cuda:{device}" if isinstance(device, int) else str(device)
    if languages := re.fullmatch(r"translation_(\w+?)_to_(\w+)", task):
        task, arguments = (
            "translation",
            {"src_lang": languages[1], "tgt_lang": languages[2]} | arguments,
        )
    kind = choice("task", task, PIPELINES)
    options = {name: arguments.pop(name) for name in MODEL_OPTIONS if name in arguments}
    if isinstance(options.get("adapter"), Adapter):
        arguments["adapter"] = options.pop("adapter")
    if not isinstance(model, Model):
        model = Model(model, tokenizer=_tokenizer_path(tokenizer), **options)
    elif options or tokenizer is not None:
        raise TypeError(f"pass {', '.join(options) or 'tokenizer'} to Model, which is already open")
    if device_id is not None and model.device == "cpu":
        warnings.warn(
            f"running on the CPU: to insist on the GPU, pass device={device_id}", stacklevel=2
        )
    return kind(
        model, tokenizer if isinstance(tokenizer, PreTrainedTokenizer) else None, **arguments
    )
