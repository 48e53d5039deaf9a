"""Tokenizers, called as transformers' are."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from loquo import hub
from loquo._encoding import FIELDS, BatchEncoding, Rows
from loquo._native import (
    Options,
    Spares,
    StrPath,
    Texts,
    c_string,
    c_text,
    call,
    choice,
    ffi,
    ids_array,
    keywords_of,
    lib,
    opened,
    refuse_unknown,
    string_of,
    taken_text,
    view,
)
from loquo._requests import Conversation
from loquo.errors import ArgumentError, InputError, UnsupportedError

__all__ = ["AutoTokenizer", "BatchEncoding", "PreTrainedTokenizer"]

Message = Mapping[str, Any]
Padding = bool | Literal["longest", "max_length", "do_not_pad"] | None
Truncation = bool | Literal["longest_first", "do_not_truncate"] | None
Side = Literal["left", "right"] | None
Tensors = Literal["np", "pt"] | None

NO_LIMIT = int(1e30)  # transformers' model_max_length where there is none
SIDES = {None: lib.LQ_SIDE_DEFAULT, "left": lib.LQ_SIDE_LEFT, "right": lib.LQ_SIDE_RIGHT}
PADDINGS = {
    None: lib.LQ_PADDING_DEFAULT,
    False: lib.LQ_PADDING_NONE,
    "do_not_pad": lib.LQ_PADDING_NONE,
    True: lib.LQ_PADDING_LONGEST,
    "longest": lib.LQ_PADDING_LONGEST,
    "max_length": lib.LQ_PADDING_MAX_LENGTH,
}
TRUNCATIONS = {
    None: None,
    False: False,
    "do_not_truncate": False,
    True: True,
    "longest_first": True,
}
# The keys of tokenizer_config.json that from_pretrained can replace.
SETTINGS = {
    *("bos_token", "eos_token", "pad_token", "unk_token", "sep_token", "cls_token", "mask_token"),
    *("additional_special_tokens", "add_bos_token", "add_eos_token", "add_prefix_space"),
    *("model_max_length", "padding_side", "truncation_side", "chat_template", "use_fast"),
    *("do_lower_case", "strip_accents", "tokenize_chinese_chars", "legacy", "extra_ids"),
    *("clean_up_tokenization_spaces", "split_special_tokens"),
}


@dataclass(frozen=True)
class Files:
    """All that it takes to open a tokenizer again, in this process or another."""

    path: Path
    settings: Mapping[str, Any] = field(default_factory=dict)

    def open(self) -> Any:
        options = Options("lq_tokenizer_options", overrides=json.dumps(self.settings))
        return opened("lq_tokenizer", lib.lq_tokenizer_open, c_string(self.path), options.pointer)

    def changed(self, key: str, value: Any) -> "Files":
        return replace(self, settings={**self.settings, key: value})


def _token(key: str, id_field: str) -> tuple[property, property]:
    """A special token and its id, either of which can be set."""

    def get_id(self: "PreTrainedTokenizer") -> int | None:
        number: int = getattr(self._info, id_field)
        return number if number >= 0 else None

    def get(self: "PreTrainedTokenizer") -> Any:
        return None if (number := get_id(self)) is None else self.convert_ids_to_tokens(number)

    def put(self: "PreTrainedTokenizer", token: str | None) -> None:
        self._open(self._source.changed(key, token))

    def put_id(self: "PreTrainedTokenizer", number: int) -> None:
        put(self, self.convert_ids_to_tokens(number))

    return property(get, put), property(get_id, put_id)


class PreTrainedTokenizer:
    """Safe to share between threads, to pickle, and to use after a fork."""

    # With slots, setting an attribute that loquo would not read is an error.
    __slots__ = (
        *("_cleaning", "_encoders", "_handle", "_info", "_source", "_templates"),
        *("chat_template", "padding_side", "threads", "truncation_side"),
    )

    bos_token, bos_token_id = _token("bos_token", "bos_id")
    eos_token, eos_token_id = _token("eos_token", "eos_id")
    pad_token, pad_token_id = _token("pad_token", "pad_id")
    unk_token, unk_token_id = _token("unk_token", "unknown_id")
    sep_token, sep_token_id = _token("sep_token", "sep_id")
    cls_token, cls_token_id = _token("cls_token", "cls_id")
    mask_token, mask_token_id = _token("mask_token", "mask_id")

    def __init__(self, source: Any, handle: Any = None) -> None:
        """Use AutoTokenizer.from_pretrained, or the factory."""
        self._open(source, handle)
        self.padding_side: Side = "left" if self._info.pads_left else "right"
        self.truncation_side: Side = "left" if self._info.truncates_left else "right"
        self.chat_template: str | None = None  # None: the tokenizer's own
        self.threads: int | None = None

    def _open(self, source: Any, handle: Any = None) -> None:
        self._handle = handle or source.open()
        self._source = source
        self._info = lib.lq_tokenizer_get_info(self._handle)
        self._encoders = Spares()
        self._cleaning: Any = None  # the same tokenizer, set to clean up spaces
        self._templates: dict[str | None, Any] = {}

    def _as_set_up(self) -> Any:
        """A handle that holds the sides too, for a call that takes no options of encoding."""
        source = self._source
        for name, is_left in [("padding", "pads_left"), ("truncation", "truncates_left")]:
            side = getattr(self, f"{name}_side")
            if (side == "left") != getattr(self._info, is_left):
                source = source.changed(f"{name}_side", side)
        return self._handle if source is self._source else source.open()

    def __reduce__(self) -> tuple[Any, ...]:
        public = [name for name in PreTrainedTokenizer.__slots__ if not name.startswith("_")]
        return type(self), (self._source,), (None, {name: getattr(self, name) for name in public})

    def __len__(self) -> int:
        return int(self._info.vocabulary)

    def __repr__(self) -> str:
        return f"<loquo tokenizer: {ffi.string(self._info.algorithm).decode()}, {len(self)} tokens>"

    @property
    def model_max_length(self) -> int:
        return int(self._info.max_length) or NO_LIMIT

    @model_max_length.setter
    def model_max_length(self, length: int) -> None:
        self._open(self._source.changed("model_max_length", length))

    @property
    def all_special_ids(self) -> list[int]:
        """Those that `skip_special_tokens` skips, in ascending order."""
        return [self._info.special_ids[index] for index in range(self._info.special_count)]

    @property
    def all_special_tokens(self) -> Any:
        return self.convert_ids_to_tokens(self.all_special_ids)

    @property
    def crop_start(self) -> int:
        """The leading tokens that a Hunyuan tokenizer's prompt template adds."""
        return int(self._info.crop_start)

    def __call__(
        self,
        text: str | Sequence[Any],
        text_pair: str | Sequence[str] | None = None,
        *,
        add_special_tokens: bool = True,
        padding: Padding = None,
        truncation: Truncation = None,
        max_length: int | None = None,
        padding_side: Side = None,
        split_special_tokens: bool = False,
        return_tensors: Tensors = None,
        return_token_type_ids: bool | None = None,
        return_attention_mask: bool | None = None,
        return_special_tokens_mask: bool = False,
        return_offsets_mapping: bool = False,
    ) -> BatchEncoding:
        """Encodes one text, or a batch of texts or of tuples of two, on every CPU."""
        choice("return_tensors", return_tensors, dict.fromkeys([None, "np", "pt"]))
        if return_token_type_ids is None:
            return_token_type_ids = self._info.has_type_ids
        wanted = {
            "input_ids": True,
            "token_type_ids": return_token_type_ids,
            "attention_mask": return_attention_mask is not False,
            "special_tokens_mask": return_special_tokens_mask,
            "offset_mapping": return_offsets_mapping,
        }
        keys = [key for key in wanted if wanted[key]]
        if text_pair is None and len(text) > 0 and isinstance(text[0], tuple):
            text, text_pair = zip(*text, strict=True)
        rows = self._encode(
            [text] if isinstance(text, str) else text,
            [text_pair] if isinstance(text_pair, str) else text_pair,
            keys,
            choice("padding", padding, PADDINGS),
            choice("truncation", truncation, TRUNCATIONS),
            max_length,
            add_special_tokens=add_special_tokens,
            plain_text=split_special_tokens,
            padding_side=choice("padding_side", padding_side or self.padding_side, SIDES),
        )
        if return_tensors:
            return BatchEncoding({key: rows.tensor(key, return_tensors) for key in keys})
        if isinstance(text, str):
            return BatchEncoding({key: rows.lists(key)[0] for key in keys})
        return BatchEncoding({key: rows.lists(key) for key in keys})

    def _encode(
        self,
        texts: Sequence[str],
        pairs: Sequence[str] | None,
        keys: Sequence[str],
        padding: int = lib.LQ_PADDING_DEFAULT,
        truncates: bool | None = None,
        max_length: int | None = None,
        **fields: Any,
    ) -> Rows:
        if pairs is not None and len(pairs) != len(texts):
            raise ArgumentError(f"there are {len(texts)} texts, but {len(pairs)} second texts")
        is_padded = padding in (lib.LQ_PADDING_LONGEST, lib.LQ_PADDING_MAX_LENGTH)
        if truncates is None and is_padded and not self._info.has_crop_start:
            truncates = False  # in transformers, max_length alone truncates only without padding
        if truncates and max_length is None and not self._info.has_crop_start:
            max_length = self._info.max_length
        if truncates is False and padding != lib.LQ_PADDING_MAX_LENGTH:
            max_length = None
        options = Options(
            "lq_encode_options",
            padding=padding,
            max_length=None if max_length == NO_LIMIT else max_length,
            truncation_side=choice("truncation_side", self.truncation_side, SIDES),
            **{"with": sum(FIELDS[key][0] for key in keys)},
            **fields,
        )
        first, second = Texts(texts), None if pairs is None else Texts(pairs)
        with self._encoders.lend(self._open_encoder, self.threads) as encoder:
            second_pointer = second.pointer if second else ffi.NULL
            call(lib.lq_encode, encoder, first.pointer, second_pointer, len(texts), options.pointer)
            rows = Rows(encoder, len(texts), keys)
        if rows.truncated and truncates is False:
            raise InputError(f"{rows.truncated} rows are too long to pad: pass truncation=True")
        return rows

    def _open_encoder(self) -> Any:
        handle = self._handle
        return opened("lq_encoder", lib.lq_encoder_open, handle, self.threads or 0, parent=handle)

    def encode(self, text: str, text_pair: str | None = None, **options: Any) -> Any:
        """The ids of one text. It takes the options of a call."""
        refuse_unknown("encode()", options, keywords_of(PreTrainedTokenizer.__call__))
        return self(text, text_pair, return_attention_mask=False, **options)["input_ids"]

    def tokenize(self, text: str, *, add_special_tokens: bool = False) -> Any:
        return self.convert_ids_to_tokens(self.encode(text, add_special_tokens=add_special_tokens))

    def decode(
        self,
        token_ids: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
    ) -> str:
        if clean_up_tokenization_spaces and not self._cleaning:
            self._cleaning = self._source.changed("clean_up_tokenization_spaces", True).open()
        handle = self._cleaning if clean_up_tokenization_spaces else self._handle
        options = Options(
            "lq_decode_options",
            skip_special_tokens=skip_special_tokens,
            keep_spaces=clean_up_tokenization_spaces is False,
        )
        ids = view("int32_t", ids_array(token_ids))
        return taken_text(lib.lq_detokenize, handle, ids, len(ids), options.pointer)

    def batch_decode(self, sequences: Any, *flags: Any, **options: Any) -> list[str]:
        known = {"skip_special_tokens", "clean_up_tokenization_spaces"}
        refuse_unknown("batch_decode()", options, known)
        return [self.decode(ids, *flags, **options) for ids in sequences]

    def convert_ids_to_tokens(self, ids: Any) -> Any:
        """The token of one id, or a list for several. None where no token has the id."""
        tokens = [string_of(lib.lq_id_to_token(self._handle, n)) for n in ids_array(ids).tolist()]
        return tokens if hasattr(ids, "__len__") else tokens[0]

    def convert_tokens_to_ids(self, tokens: str | Sequence[str]) -> Any:
        """The id of one token, or a list for several. An unknown token gives unk_token_id."""
        if not isinstance(tokens, str):
            return [self.convert_tokens_to_ids(token) for token in tokens]
        number = lib.lq_token_to_id(self._handle, c_text(tokens))
        return number if number >= 0 else self.unk_token_id

    def convert_tokens_to_string(self, tokens: Sequence[str]) -> str:
        return self.decode(self.convert_tokens_to_ids(tokens), clean_up_tokenization_spaces=False)

    def get_vocab(self) -> dict[str, int]:
        tokens = self.convert_ids_to_tokens(range(len(self)))
        return {token: number for number, token in enumerate(tokens) if token is not None}

    def apply_chat_template(
        self,
        conversation: Sequence[Message] | Sequence[Sequence[Message]],
        tools: Sequence[Mapping[str, Any] | Callable[..., Any]] | None = None,
        *,
        chat_template: str | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool = False,
        return_assistant_tokens_mask: Literal[False] = False,
        tokenize: bool = True,
        padding: Padding = False,
        truncation: Truncation = False,
        max_length: int | None = None,
        return_tensors: Tensors = None,
        return_dict: bool = False,
        tokenizer_kwargs: Mapping[str, Any] | None = None,
        **variables: Any,
    ) -> Any:
        """Renders one conversation or several. Further arguments are the template's variables."""
        choice("continue_final_message", continue_final_message, {False: None, True: None})
        if continue_final_message and add_generation_prompt:
            raise ArgumentError("continue_final_message can't go with add_generation_prompt")
        choice("return_assistant_tokens_mask", return_assistant_tokens_mask, {False: None})
        if any(map(callable, tools or [])):
            raise UnsupportedError("tools must be JSON schemas, not functions")

        def render(messages: Any) -> str:
            given = self._conversation(
                messages, chat_template, add_generation_prompt, tools, variables
            )
            given.chat.set(continue_final_message=continue_final_message)
            return taken_text(lib.lq_chat_render, given.template, given.chat.pointer)

        is_batch = len(conversation) > 0 and not isinstance(conversation[0], Mapping)
        text = list(map(render, conversation)) if is_batch else render(conversation)
        if not tokenize:
            return text
        encoding = self(
            text,
            add_special_tokens=False,
            padding=padding,
            truncation=truncation,
            max_length=max_length,
            return_tensors=return_tensors,
            **(tokenizer_kwargs or {}),
        )
        return encoding if return_dict else encoding["input_ids"]

    def _conversation(
        self,
        messages: Any,
        chat_template: str | None = None,
        add_generation_prompt: bool = True,
        tools: Any = None,
        variables: Mapping[str, Any] | None = None,
    ) -> Conversation:
        source = chat_template or self.chat_template
        is_name = source is not None and source.isidentifier()
        chat = Options(
            "lq_chat",
            messages=json.dumps(messages),
            tools=None if tools is None else json.dumps(tools),
            variables=json.dumps(variables or {}),
            template_name=source if is_name else None,
            add_generation_prompt=add_generation_prompt,
        )
        return Conversation(chat, self._template(None if is_name else source))

    def _template(self, source: str | None) -> Any:
        """Only the latest template stays compiled."""
        if (template := self._templates.get(source)) is None:
            options, handle = Options("lq_chat_template_options", source=source), self._handle
            function = lib.lq_chat_template_open
            template = opened("lq_chat_template", function, handle, options.pointer, parent=handle)
            self._templates = {source: template}
        return template


class AutoTokenizer:
    @staticmethod
    def from_pretrained(
        pretrained_model_name_or_path: StrPath,
        *,
        subfolder: str = "",
        revision: str | None = None,
        cache_dir: StrPath | None = None,
        local_files_only: bool = False,
        token: str | bool | None = None,
        trust_remote_code: Literal[False] = False,
        **settings: Any,
    ) -> PreTrainedTokenizer:
        """Opens a folder, a file or a hub model. `settings` replace tokenizer_config.json's."""
        choice("trust_remote_code", trust_remote_code, {False: None})
        if unknown := sorted(settings.keys() - SETTINGS):
            raise TypeError(f"from_pretrained() does not support {', '.join(unknown)}")
        path = hub.locate(
            pretrained_model_name_or_path,
            weights=False,
            subfolder=subfolder,
            revision=revision,
            cache_dir=cache_dir,
            local_files_only=local_files_only,
            token=token,
        )
        return PreTrainedTokenizer(Files(path, settings))
