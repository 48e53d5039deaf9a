"""Makes an lq_request from a row and keywords, by the library's table of request fields."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from loquo._native import Options, choice, ffi, lib

Task = Literal[
    "generate",
    "score",
    "classify",
    "embed",
    "translate",
    "summarize",
    "tag",
    "answer",
    "fill",
    "rerank",
]


def constants(prefix: str) -> dict[str | None, int]:
    """An enum of loquo.h, by the lower-case ends of its names."""
    names = [name for name in dir(lib) if name.startswith(prefix)]
    return {name.removeprefix(prefix).lower(): getattr(lib, name) for name in names}


@dataclass(frozen=True)
class Field:
    name: str  # in lq_request
    decoding: bool
    unlimited: bool  # whether -1 means no limit
    choices: Mapping[Any, int] | None
    count: str | None  # the member that holds a list's length


def _strings(array: Any) -> list[str]:
    """Those before the first NULL."""
    pointers = itertools.takewhile(bool, (array[index] for index in itertools.count()))
    return [ffi.string(pointer).decode() for pointer in pointers]


def _read_fields() -> Iterator[tuple[str, Field]]:
    members = {member.offset: name for name, member in ffi.typeof("lq_request").fields}
    for row in itertools.takewhile(bool, map(lib.request_field_at, itertools.count())):
        names, choices = _strings(row.names), None
        if row.choices:
            words = [{"false": False, "true": True}.get(x, x) for x in _strings(row.choices)]
            choices = {word: value for value, word in enumerate([None, *words])}
        count = members[row.count_offset] if row.count_offset else None
        field = Field(names[0], row.decoding, row.unlimited, choices, count)
        yield from ((name, field) for name in names)


TASKS = constants("LQ_TASK_")
FIELDS = dict(_read_fields())  # by each name and alias
OVERFLOWS = FIELDS["overflow"].choices or {}
GENERATION_KEYS = frozenset(
    ffi.string(key).decode()
    for key in itertools.takewhile(bool, map(lib.generation_key_at, itertools.count()))
)


@dataclass(frozen=True)
class Conversation:
    """An lq_chat, and the handle of the template that renders it."""

    chat: Options
    template: Any


def task_bits(tasks: Iterable[Task] | None) -> int:
    names = [tasks] if isinstance(tasks, str) else tasks or []
    return sum({1 << choice("task", task, TASKS) for task in names})


def is_chat(row: Any) -> bool:
    return isinstance(row, list | tuple) and len(row) > 0 and isinstance(row[0], Mapping)


def _set_field(request: Options, name: str, value: Any) -> None:
    if name not in FIELDS:
        raise TypeError(f"{name} is not a supported argument")
    field = FIELDS[name]
    if value is None or (name == "pooling" and value == "default"):
        return
    if name == "generation_config" and not isinstance(value, str):
        value = json.dumps(value, default=lambda array: array.tolist())
    if field.unlimited and value == -1:
        value = lib.LQ_UNLIMITED
    if field.choices:
        value = choice(name, value, field.choices)
    if field.count:
        value = [value] if np.isscalar(value) else value
        request.set(**{field.count: len(value)})
    request.set(**{field.name: value})


def make_request(
    task: Task,
    row: Any,
    *,
    text_pair: str | None = None,
    constraint: Any = None,
    adapter: Any = None,
    factory_tokenizer: Any = None,
    chat_fields: Mapping[str, Any] | None = None,
    **fields: Any,
) -> Options:
    """An lq_request for a row, which is a text, a tuple of two texts, a Conversation, or ids."""
    request = Options("lq_request", task=choice("task", task, TASKS))
    if chat_fields and not isinstance(row, Conversation):
        raise TypeError("tools and a chat's other keywords need a list of messages")
    if isinstance(row, str):
        request.set(text=row)
    elif isinstance(row, Conversation):
        row.chat.set(**chat_fields or {})
        request.set(chat=row.chat, chat_template=row.template)
    elif isinstance(row, tuple) and len(row) == 2 and isinstance(row[0], str):
        request.set(text=row[0], text_pair=row[1])
    else:
        request.set(ids=row, id_count=len(row))
    request.set(text_pair=text_pair, constraint=constraint)
    if adapter is not None:
        if not hasattr(adapter, "_handle"):
            raise TypeError(f"adapter must come from Model.load_adapter, not {adapter!r}")
        request.set(adapter=adapter._handle)
    if factory_tokenizer is not None:
        request.set(factory_tokenizer=factory_tokenizer._handle)
    for name, value in fields.items():
        _set_field(request, name, value)
    return request
