"""The pipelines that write text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from loquo._native import Options, call, choice, copied, ffi, lib, refuse_unknown
from loquo._requests import FIELDS, GENERATION_KEYS, Task, is_chat, make_request
from loquo._structure import CONSTRAINTS, STRUCTURE_KEYWORDS
from loquo.configs import settings_of
from loquo.errors import UnsupportedError
from loquo.model import Result, Run, seeds, with_adapters
from loquo.pipelines.base import Pipeline, naming_keywords, overflow_of
from loquo.streamers import feed

GENERATION = {"add_special_tokens", *(name for name, field in FIELDS.items() if field.decoding)}
SEARCH = frozenset(
    {
        *GENERATION,
        *STRUCTURE_KEYWORDS,
        *GENERATION_KEYS,
        "adapter",
        "generation_config",
        "suffix",
        "truncation",
    }
    - {"num_return_sequences"}
)


class _Generating(Pipeline):
    # The keywords that replace keys of the generation config. The others are fields of a request,
    # where a wish to sample or not to is also one for a single beam.
    CONFIG_KEYWORDS: ClassVar[frozenset[str]] = GENERATION_KEYS.difference(FIELDS)

    def _keywords(self) -> frozenset[str]:
        return super()._keywords() | SEARCH

    def _requests(
        self,
        rows: Sequence[Any],
        fields: Mapping[str, Any],
        *,
        seed: int | None = None,
        truncation: bool = False,
        generation_config: Any = None,
        adapter: Any = None,
        **settings: Any,
    ) -> Iterator[Options]:
        keys = {name: settings.pop(name) for name in self.CONFIG_KEYWORDS & settings.keys()}
        config = {**self._changes, **settings_of(generation_config), **keys}
        settings["generation_config"] = config or None
        continues = settings.get("continue_final_message") is not None
        fields = (
            self.model._with_structure(settings) | dict(fields) | {"seq_length": self._seq_length}
        )
        overflow = overflow_of(truncation)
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
            with naming_keywords():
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
        clean_up_tokenization_spaces: Literal[False] | None = None,
        **settings: Any,
    ) -> Any:
        choice("clean_up_tokenization_spaces", clean_up_tokenization_spaces, {None: 0, False: 0})
        is_single = isinstance(inputs, str) or is_chat(inputs)
        rows = [inputs] if is_single else list(inputs)
        copies = num_return_sequences
        if copies < 1 or (copies > 1 and (settings.get("num_beams") or 1) > 1):
            raise UnsupportedError("num_return_sequences must be 1, or more without beams")
        if copies > 1 and not settings.setdefault("do_sample", True):
            raise UnsupportedError("num_return_sequences must be 1, or more with do_sample=True")
        repeated = [row for row in rows for _ in range(copies)]
        requests = self._requests(repeated, {}, **settings)
        if streamer is None or not rows:
            results = self._run(requests, batch_size)
        else:
            put_new = feed(
                streamer, np.array([self._prompt_ids(rows[0], settings)] * len(repeated), np.int64)
            )
            try:
                results = self._run(requests, 1, lambda r: put_new(r.ids, r.id_count))
            finally:
                streamer.end()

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

    def stream(self, prompt: Any, **settings: Any) -> Iterator[str]:
        """Yields the new text of one prompt or conversation as it comes. Closing it cancels."""
        return self._stream(prompt, {}, **(self._search_defaults() | settings))


class Text2TextGenerationPipeline(_Generating):
    task: ClassVar[Task] = "generate"
    KEY = "generated_text"
    CONFIG_KEYWORDS = GENERATION_KEYS
    CLEANS_UP: ClassVar[bool | None] = False  # None: as the tokenizer does

    def _call(
        self,
        inputs: Any,
        *,
        src_lang: str | None = None,
        tgt_lang: str | None = None,
        num_return_sequences: int = 1,
        clean_up_tokenization_spaces: bool | None = None,
        batch_size: int | None = None,
        **settings: Any,
    ) -> Any:
        self.model._require("translate")
        rows, count = [inputs] if isinstance(inputs, str) else list(inputs), num_return_sequences
        copies = count if settings.get("do_sample") else 1
        languages = {"source_language": src_lang, "target_language": tgt_lang}
        requests = self._requests(
            [row for row in rows for _ in range(copies)], languages, **settings
        )
        cleans_up = clean_up_tokenization_spaces
        cleans_up = self.CLEANS_UP if cleans_up is None else cleans_up

        def texts(result: Result) -> list[Any]:
            if count == copies and cleans_up is None:
                return [result.text]
            answers = [result.ids] if count == copies else [b.ids for b in result.beams[:count]]
            if len(answers) * copies != count:
                raise UnsupportedError(
                    "num_return_sequences needs do_sample=True, or as many beams"
                )
            skips = settings.get("skip_special_tokens", True)
            return self.tokenizer.batch_decode(answers, skips, cleans_up)

        found = [
            {self.KEY: text} for each in self._run(requests, batch_size) for text in texts(each)
        ]
        if count == 1 or isinstance(inputs, str):
            return found
        return [found[start : start + count] for start in range(0, len(found), count)]


class SummarizationPipeline(Text2TextGenerationPipeline):
    task = "summarize"
    KEY = "summary_text"


class TranslationPipeline(Text2TextGenerationPipeline):
    task = "translate"
    KEY = "translation_text"
    CONFIG_KEYWORDS = _Generating.CONFIG_KEYWORDS
    CLEANS_UP = None

    def stream(self, text: str, **arguments: Any) -> Iterator[str]:
        """Yields one translation as it comes. Closing it cancels."""
        settings = self._search_defaults() | arguments
        languages = {
            "source_language": settings.pop("src_lang", None),
            "target_language": settings.pop("tgt_lang", None),
        }
        return self._stream(text, languages, **settings)
