"""Tokenizers, called as transformers' are."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from loquo import hub
from loquo._encoding import FIELDS, BatchEncoding, Rows, padded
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
from loquo._tensors import as_tensor
from loquo._tokenizer_files import ROLES, SETTINGS, AddedToken, Files, token_entry
from loquo.errors import ArgumentError, InputError, UnsupportedError

__all__ = ["AddedToken", "AutoTokenizer", "BatchEncoding", "Files", "PreTrainedTokenizer"]

Message = Mapping[str, Any]
Padding = bool | Literal["longest", "max_length", "do_not_pad"] | None
Truncation = bool | Literal["longest_first", "only_first", "only_second", "do_not_truncate"] | None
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
    **dict.fromkeys([None, False, "do_not_truncate"]),
    True: lib.LQ_TRUNCATION_LONGEST_FIRST,
    "longest_first": lib.LQ_TRUNCATION_LONGEST_FIRST,
    "only_first": lib.LQ_TRUNCATION_ONLY_FIRST,
    "only_second": lib.LQ_TRUNCATION_ONLY_SECOND,
}
TENSORS = dict.fromkeys([None, "np", "pt"])
WORD_BREAK = bytes([lib.LQ_WORD_BREAK])


def _joined_words(words: Sequence[str]) -> bytes:
    if isinstance(words, str):
        raise TypeError("under is_split_into_words, a text must be a list of words")
    return WORD_BREAK.join(map(str.encode, words))


def _is_one_text(text: Any, is_split: bool) -> bool:
    return isinstance(text, str) or (is_split and (len(text) == 0 or isinstance(text[0], str)))


def _is_sequence(value: Any) -> bool:
    """A tensor of no dimensions is one number."""
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def _is_pair(row: Any, is_split: bool) -> bool:
    return isinstance(row, list | tuple) and not _is_one_text(row, is_split) and len(row) == 2


def _setting(key: str) -> property:
    def get(self: "PreTrainedTokenizer") -> Any:
        return self._source.setting(key)

    def put(self: "PreTrainedTokenizer", value: Any) -> None:
        self._open(self._source.changed(key, value))

    return property(get, put)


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
        *("_cleaning", "_encoders", "_handle", "_info", "_of_targets", "_source", "_templates"),
        *("chat_template", "padding_side", "threads", "truncation_side"),
    )

    bos_token, bos_token_id = _token("bos_token", "bos_id")
    eos_token, eos_token_id = _token("eos_token", "eos_id")
    pad_token, pad_token_id = _token("pad_token", "pad_id")
    unk_token, unk_token_id = _token("unk_token", "unknown_id")
    sep_token, sep_token_id = _token("sep_token", "sep_id")
    cls_token, cls_token_id = _token("cls_token", "cls_id")
    mask_token, mask_token_id = _token("mask_token", "mask_id")
    src_lang, tgt_lang = _setting("src_lang"), _setting("tgt_lang")
    is_fast = True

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
        self._of_targets: PreTrainedTokenizer | None = None
        self._templates: dict[str | None, Any] = {}

    def _source_with_sides(self) -> Any:
        source = self._source
        for name, is_left in [("padding", "pads_left"), ("truncation", "truncates_left")]:
            side = getattr(self, f"{name}_side")
            if (side == "left") != getattr(self._info, is_left):
                source = source.changed(f"{name}_side", side)
        return source

    def _as_set_up(self) -> Any:
        """A handle that holds the sides too, for a call that takes no options of encoding."""
        source = self._source_with_sides()
        return self._handle if source is self._source else source.open()

    def __reduce__(self) -> tuple[Any, ...]:
        public = [name for name in PreTrainedTokenizer.__slots__ if not name.startswith("_")]
        return type(self), (self._source,), (None, {name: getattr(self, name) for name in public})

    def __len__(self) -> int:
        return int(self._info.vocabulary)

    def __repr__(self) -> str:
        return f"<loquo tokenizer: {ffi.string(self._info.algorithm).decode()}, {len(self)} tokens>"

    @property
    def vocab_size(self) -> int:
        """Without the added tokens, which `len` counts too."""
        return int(self._info.base_vocabulary)

    @property
    def special_tokens_map(self) -> dict[str, str]:
        return {role: token for role in ROLES if (token := getattr(self, role)) is not None}

    @property
    def lang_code_to_id(self) -> dict[str, int]:
        """mBART's and NLLB's languages, among the other special tokens."""
        return dict(zip(self.all_special_tokens, self.all_special_ids, strict=True))

    def get_lang_id(self, lang: str) -> int:
        """M2M-100's token for a language."""
        return self.lang_code_to_id[f"__{lang}__"]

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
        text: Any = None,
        text_pair: Any = None,
        text_target: Any = None,
        text_pair_target: Any = None,
        **options: Any,
    ) -> BatchEncoding:
        """Encodes one text or a batch, on every CPU. Targets beside texts become their `labels`.

        `options` are the keywords of `_call`.
        """
        refuse_unknown("the tokenizer", options, keywords_of(PreTrainedTokenizer._call))
        if text_target is None:
            if text is None:
                raise TypeError("the tokenizer needs text or text_target")
            return self._call(text, text_pair, **options)
        writer = self._of_targets or PreTrainedTokenizer(self._source.changed("for_targets", True))
        writer.padding_side, writer.truncation_side = self.padding_side, self.truncation_side
        self._of_targets, writer.threads = writer, self.threads
        targets = writer._call(text_target, text_pair_target, **options)
        if text is None:
            return targets
        encoding = self._call(text, text_pair, **options)
        encoding["labels"] = targets["input_ids"]
        return encoding

    encode_plus = batch_encode_plus = __call__

    def _call(
        self,
        text: Any,
        text_pair: Any,
        *,
        add_special_tokens: bool = True,
        padding: Padding = None,
        truncation: Truncation = None,
        max_length: int | None = None,
        stride: int = 0,
        is_split_into_words: bool = False,
        pad_to_multiple_of: int | None = None,
        padding_side: Side = None,
        split_special_tokens: bool = False,
        return_tensors: Tensors = None,
        return_token_type_ids: bool | None = None,
        return_attention_mask: bool | None = None,
        return_overflowing_tokens: bool = False,
        return_special_tokens_mask: bool = False,
        return_offsets_mapping: bool = False,
        return_length: bool = False,
        verbose: bool = True,
    ) -> BatchEncoding:
        choice("return_tensors", return_tensors, TENSORS)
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
        if is_single := _is_one_text(text, is_split_into_words):
            text, text_pair = [text], None if text_pair is None else [text_pair]
        elif text_pair is None and len(text) > 0 and _is_pair(text[0], is_split_into_words):
            text, text_pair = zip(*text, strict=True)
        encode = self._encoding(
            text,
            [text_pair] if isinstance(text_pair, str) else text_pair,
            choice("padding", padding, PADDINGS),
            truncation,
            max_length,
            add_special_tokens=add_special_tokens,
            plain_text=split_special_tokens,
            padding_side=choice("padding_side", padding_side or self.padding_side, SIDES),
            pad_multiple=pad_to_multiple_of,
            split_into_words=is_split_into_words,
            windows=return_overflowing_tokens,
            stride=stride,
        )
        rows = encode(keys)
        encoding = BatchEncoding(
            {k: rows.tensor(k, return_tensors) if return_tensors else rows.lists(k) for k in keys}
        )
        if is_single and not return_tensors and not return_overflowing_tokens:
            encoding.update({key: encoding[key][0] for key in keys})
        for key, numbers, is_wanted in [
            ("length", rows.lengths, return_length),
            ("overflow_to_sample_mapping", rows.sources, return_overflowing_tokens),
        ]:
            if is_wanted:
                array = np.array(numbers, np.int64)
                encoding[key] = (
                    as_tensor(array, return_tensors) if return_tensors else array.tolist()
                )

        def trace() -> list[Any]:
            traced = encode(["input_ids", "words"])
            return list(zip(traced.split("input_ids"), traced.split("words"), strict=True))

        encoding._trace, encoding._spell = functools.cache(trace), self.convert_ids_to_tokens
        return encoding

    def _encoding(
        self,
        texts: Sequence[Any],
        pairs: Sequence[Any] | None,
        padding: int = lib.LQ_PADDING_DEFAULT,
        truncation: Truncation = None,
        max_length: int | None = None,
        **fields: Any,
    ) -> Callable[[Sequence[str]], Rows]:
        """What encodes these texts to some keys, as the tokenizer is set up now."""
        if pairs is not None and len(pairs) != len(texts):
            raise ArgumentError(f"there are {len(texts)} texts, but {len(pairs)} second texts")
        strategy = choice("truncation", truncation, TRUNCATIONS)
        truncates = None if truncation is None else strategy is not None
        is_padded = padding in (lib.LQ_PADDING_LONGEST, lib.LQ_PADDING_MAX_LENGTH)
        if truncates is None and is_padded and not self._info.has_crop_start:
            truncates = False  # in transformers, max_length alone truncates only without padding
        if truncates and max_length is None and not self._info.has_crop_start:
            max_length = self._info.max_length
        if truncates is False and padding != lib.LQ_PADDING_MAX_LENGTH:
            max_length = None
        fields |= {
            "padding": padding,
            "truncation": strategy,
            "max_length": None if max_length == NO_LIMIT else max_length,
            "truncation_side": choice("truncation_side", self.truncation_side, SIDES),
        }
        to_bytes = _joined_words if fields.get("split_into_words") else str.encode
        first, second = Texts(texts, to_bytes), None if pairs is None else Texts(pairs, to_bytes)
        handle, encoders, threads, count = self._handle, self._encoders, self.threads, len(texts)

        def open_encoder() -> Any:
            return opened("lq_encoder", lib.lq_encoder_open, handle, threads or 0, parent=handle)

        def encode(keys: Sequence[str]) -> Rows:
            arrays = {"with": sum(FIELDS[key][0] for key in keys)}
            options = Options("lq_encode_options", **arrays, **fields)
            with encoders.lend(open_encoder, threads) as encoder:
                second_pointer = second.pointer if second else ffi.NULL
                call(lib.lq_encode, encoder, first.pointer, second_pointer, count, options.pointer)
                rows = Rows(encoder, count, keys, options.pointer.windows)
            if rows.truncated and truncates is False:
                raise InputError(f"{rows.truncated} rows are too long to pad: pass truncation=True")
            return rows

        return encode

    def pad(
        self,
        encoded_inputs: Any,
        padding: Padding = True,
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        padding_side: Side = None,
        return_attention_mask: bool | None = None,
        return_tensors: Tensors = None,
        verbose: bool = True,
    ) -> BatchEncoding:
        """Pads what was encoded earlier: a dict of rows, a list of dicts, or one row's dict."""
        choice("return_tensors", return_tensors, TENSORS)
        strategy = choice("padding", padding or False, PADDINGS)
        if strategy != lib.LQ_PADDING_NONE and self.pad_token_id is None:
            raise ArgumentError("can't pad: the tokenizer has no pad_token")
        is_dict = isinstance(encoded_inputs, Mapping)
        ids = encoded_inputs["input_ids"] if is_dict else []
        is_single = len(ids) > 0 and not _is_sequence(ids[0])
        if is_dict and not is_single:
            columns = dict(encoded_inputs)
        else:
            rows = [encoded_inputs] if is_single else encoded_inputs
            columns = {key: [row[key] for row in rows] for key in rows[0]}
        lengths = list(map(len, columns["input_ids"]))
        if return_attention_mask is not False:
            columns.setdefault("attention_mask", [[1] * length for length in lengths])
        width = {
            lib.LQ_PADDING_LONGEST: max(lengths, default=0),
            lib.LQ_PADDING_MAX_LENGTH: max_length or self._info.max_length,
        }.get(strategy, 0)
        width += -width % (pad_to_multiple_of or 1)
        fillers = {"attention_mask": 0, "token_type_ids": 0, "special_tokens_mask": 1}
        side = padding_side or self.padding_side or "right"
        result = padded(
            columns, {"input_ids": self.pad_token_id, **fillers}, width, side, return_tensors
        )
        return BatchEncoding({key: result[key][0] for key in result}) if is_single else result

    def add_tokens(self, new_tokens: Any, special_tokens: bool = False) -> int:
        """Takes a string, an AddedToken or a list of them. Gives how many ids are new."""
        tokens = [new_tokens] if isinstance(new_tokens, str | AddedToken) else new_tokens
        return self._add([token_entry(token, special_tokens) for token in tokens], {})

    def add_special_tokens(self, special_tokens_dict: Mapping[str, Any]) -> int:
        """Takes a token for any role, such as "pad_token", and "additional_special_tokens"."""
        lists = {"additional_special_tokens", "extra_special_tokens"}
        refuse_unknown("add_special_tokens()", special_tokens_dict, {*ROLES, *lists})
        entries = [
            token_entry(token, True)
            for key, given in special_tokens_dict.items()
            for token in (given if key in lists else [given])
        ]
        roles = {key: str(token) for key, token in special_tokens_dict.items() if key in ROLES}
        return self._add(entries, roles)

    def _add(self, entries: Sequence[Any], roles: Mapping[str, str]) -> int:
        source, before = self._source, len(self)
        source = source.changed("added_tokens", [*(source.setting("added_tokens") or []), *entries])
        for role, token in roles.items():
            source = source.changed(role, token)
        self._open(source)
        return len(self) - before

    def save_pretrained(self, save_directory: StrPath) -> tuple[str, ...]:
        """Gives the path of the file that holds its settings and added tokens."""
        call(lib.lq_tokenizer_save, self._as_set_up(), c_string(save_directory))
        template = self.chat_template or self._source.settings.get("chat_template")
        if isinstance(template, str) and not template.isidentifier():
            file = Path(save_directory, "chat_template.jinja")
            file.unlink(missing_ok=True)  # it may be a link into the hub's cache
            file.write_text(template, encoding="utf-8")
        return (str(Path(save_directory, "tokenizer_config.json")),)

    def encode(self, text: Any, text_pair: Any = None, **options: Any) -> Any:
        """The ids of one text. It takes the options of a call."""
        refuse_unknown("encode()", options, keywords_of(PreTrainedTokenizer._call))
        return self._call(text, text_pair, **(options | {"return_attention_mask": False})).input_ids

    def tokenize(self, text: Any, *, add_special_tokens: bool = False, **options: Any) -> Any:
        ids = self.encode(text, add_special_tokens=add_special_tokens, **options)
        return self.convert_ids_to_tokens(ids)

    def _decoding(self, skips_special: bool, cleans_up: bool | None) -> tuple[Any, Options]:
        """The handle and the lq_decode_options that decode so."""
        if cleans_up and not self._cleaning:
            self._cleaning = self._source.changed("clean_up_tokenization_spaces", True).open()
        options = Options(
            "lq_decode_options", skip_special_tokens=skips_special, keep_spaces=cleans_up is False
        )
        return self._cleaning if cleans_up else self._handle, options

    def decode(
        self,
        token_ids: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
    ) -> Any:
        """The text of one row, or a list for a batch."""
        if _is_sequence(token_ids) and len(token_ids) > 0 and _is_sequence(token_ids[0]):
            return self.batch_decode(token_ids, skip_special_tokens, clean_up_tokenization_spaces)
        handle, options = self._decoding(skip_special_tokens, clean_up_tokenization_spaces)
        ids = view("int32_t", ids_array(token_ids))
        return taken_text(lib.lq_detokenize, handle, ids, len(ids), options.pointer)

    def batch_decode(self, sequences: Any, *flags: Any, **options: Any) -> list[str]:
        known = {"skip_special_tokens", "clean_up_tokenization_spaces"}
        refuse_unknown("batch_decode()", options, known)
        return [self.decode(ids, *flags, **options) for ids in sequences]

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        """The token of one id, or a list for several. None where no token has the id."""
        skipped = set(self.all_special_ids if skip_special_tokens and _is_sequence(ids) else ())
        kept = [number for number in ids_array(ids).tolist() if number not in skipped]
        tokens = [string_of(lib.lq_id_to_token(self._handle, number)) for number in kept]
        return tokens if _is_sequence(ids) else tokens[0]

    def convert_tokens_to_ids(self, tokens: str | Sequence[str]) -> Any:
        """The id of one token, or a list for several. An unknown token gives unk_token_id."""
        if not isinstance(tokens, str):
            return [self.convert_tokens_to_ids(token) for token in tokens]
        number = lib.lq_token_to_id(self._handle, c_text(tokens))
        return number if number >= 0 else self.unk_token_id

    def convert_tokens_to_string(self, tokens: Sequence[str]) -> Any:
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
    class_name: ClassVar[str | None] = None  # a family's own class, in place of the folder's

    @classmethod
    def from_pretrained(
        cls,
        pretrained_model_name_or_path: StrPath,
        *,
        subfolder: str = "",
        revision: str | None = None,
        cache_dir: StrPath | None = None,
        local_files_only: bool = False,
        token: str | bool | None = None,
        trust_remote_code: bool = False,
        **settings: Any,
    ) -> PreTrainedTokenizer:
        """Opens a folder, a file or a hub model. `settings` replace tokenizer_config.json's.

        No code of the folder's is run, whether or not it is trusted.
        """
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
        source = Files(path, settings)
        if cls.class_name and cls.class_name != str(source.setting("tokenizer_class")).removesuffix(
            "Fast"
        ):
            source = source.changed("tokenizer_class", cls.class_name)
        return PreTrainedTokenizer(source)
