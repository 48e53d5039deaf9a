"""transformers' streamers: `put` takes the prompt and then new ids, and `end` follows the last."""

import queue
from collections.abc import Callable
from typing import Any

import numpy as np

from loquo._native import Array, call, copied, ffi, ids_array, lib, opened, string_of, view
from loquo._tensors import to_numpy
from loquo.errors import UnsupportedError
from loquo.tokenizer import PreTrainedTokenizer


def feed(
    streamer: Any, prompts: Array, convert: Callable[[Array], Any] = np.asarray
) -> Callable[[Any, int], None]:
    """Gives a streamer the prompt, and returns a call that gives it a result's new ids."""
    if len(prompts) > 1:
        raise UnsupportedError("a streamer takes one row")
    streamer.put(convert(prompts))
    sent = 0

    def put_new(ids: Any, count: int) -> None:
        nonlocal sent
        if count > sent:
            streamer.put(convert(copied(ids + sent, count - sent, np.int32).astype(np.int64)))
            sent = count

    return put_new


class TextStreamer:
    """Prints text as soon as no later token can change it."""

    def __init__(
        self,
        tokenizer: PreTrainedTokenizer,
        skip_prompt: bool = False,
        *,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
    ) -> None:
        self.tokenizer, self.skip_prompt = tokenizer, skip_prompt
        self.next_tokens_are_prompt = True
        handle, options = tokenizer._decoding(skip_special_tokens, clean_up_tokenization_spaces)
        function = lib.lq_decoder_open
        self._decoder = opened("lq_decoder", function, handle, options.pointer, parent=handle)

    def put(self, value: Any) -> None:
        ids = to_numpy(value)
        if ids.ndim > 1 and len(ids) > 1:
            raise UnsupportedError("a streamer takes one row")
        is_prompt, self.next_tokens_are_prompt = self.next_tokens_are_prompt, False
        if not (is_prompt and self.skip_prompt):
            given = view("int32_t", ids_array(ids.ravel()))
            self.on_finalized_text(self._piece(lib.lq_decoder_push, given, len(given)))

    def end(self) -> None:
        self.next_tokens_are_prompt = True
        self.on_finalized_text(self._piece(lib.lq_decoder_finish), stream_end=True)

    def _piece(self, function: Any, *arguments: Any) -> str:
        piece = ffi.new("lq_text *")
        call(function, self._decoder, *arguments, piece)
        return string_of(piece) or ""

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        print(text, end="\n" if stream_end else "", flush=True)


class TextIteratorStreamer(TextStreamer):
    """Yields the text to another thread than the one that generates."""

    def __init__(
        self,
        tokenizer: PreTrainedTokenizer,
        skip_prompt: bool = False,
        timeout: float | None = None,
        **decoding: Any,
    ) -> None:
        super().__init__(tokenizer, skip_prompt, **decoding)
        self.timeout = timeout
        self.text_queue: queue.Queue[str | None] = queue.Queue()

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        self.text_queue.put(text)
        if stream_end:
            self.text_queue.put(None)

    def __iter__(self) -> "TextIteratorStreamer":
        return self

    def __next__(self) -> str:
        if (text := self.text_queue.get(timeout=self.timeout)) is None:
            raise StopIteration
        return text
