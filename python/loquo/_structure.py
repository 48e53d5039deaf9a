"""The keywords that give an answer its structure: a constraint, and a chat's tools."""

import json
from collections.abc import Mapping
from typing import Any

from loquo._native import c_text, lib, opened, string_of
from loquo.errors import ArgumentError, UnsupportedError

CONSTRAINTS = {
    "json_schema": lib.LQ_CONSTRAINT_JSON_SCHEMA,
    "regex": lib.LQ_CONSTRAINT_REGEX,
    "choices": lib.LQ_CONSTRAINT_CHOICES,
    "grammar": lib.LQ_CONSTRAINT_GRAMMAR,
}
TOOL_CHOICES = {
    "none": lib.LQ_TOOL_CHOICE_NONE,
    "auto": lib.LQ_TOOL_CHOICE_AUTO,
    "required": lib.LQ_TOOL_CHOICE_REQUIRED,
}
CHAT_KEYWORDS = frozenset(
    [
        "tools",
        "tool_choice",
        "parallel_tool_calls",
        "continue_final_message",
        "chat_template_kwargs",
    ]
)
STRUCTURE_KEYWORDS = CHAT_KEYWORDS | set(CONSTRAINTS)


def take_constraint(model: Any, settings: dict[str, Any]) -> Any:
    """Takes a constraint's keywords out of `settings`, and gives its handle or None."""
    popped = {name: settings.pop(name, None) for name in CONSTRAINTS}
    given = [(name, value) for name, value in popped.items() if value is not None]
    if len(given) > 1:
        raise ArgumentError(f"give only one of {', '.join(CONSTRAINTS)}")
    if not given:
        return None
    name, value = given[0]
    if hasattr(value, "model_json_schema"):  # a Pydantic class
        value = value.model_json_schema()
    if isinstance(value, str) == (name == "choices") and name != "json_schema":
        raise TypeError(f"{name} must be {'a list of texts' if name == 'choices' else 'a text'}")
    source = c_text(value if isinstance(value, str) else json.dumps(value))
    function = lib.lq_constraint_open
    return opened("lq_constraint", function, model, CONSTRAINTS[name], source, parent=model)


def take_chat_fields(settings: dict[str, Any]) -> dict[str, Any]:
    """Takes a chat's keywords out of `settings`, and gives the fields of lq_chat that they set."""
    fields = {name: settings.pop(name, None) for name in CHAT_KEYWORDS}
    if any(map(callable, fields["tools"] or [])):
        raise UnsupportedError("tools must be JSON schemas, not functions")
    fields["variables"] = fields.pop("chat_template_kwargs")
    for name in ("tools", "variables"):
        fields[name] = None if fields[name] is None else json.dumps(fields[name])
    wanted = fields.pop("tool_choice")
    if isinstance(wanted, Mapping):
        fields["tool_name"] = wanted.get("function", wanted)["name"]
    elif wanted in TOOL_CHOICES:
        fields["tool_choice"] = TOOL_CHOICES[wanted]
    else:
        fields["tool_name"] = wanted
    return {name: value for name, value in fields.items() if value is not None}


def tool_calls_of(result: Any) -> list[dict[str, Any]]:
    """As chat templates take them, so with their arguments parsed."""
    return [
        {
            "id": string_of(call.id),
            "type": "function",
            "function": {
                "name": string_of(call.name),
                "arguments": json.loads(string_of(call.arguments) or ""),
            },
        }
        for call in (result.tool_calls[index] for index in range(result.tool_call_count))
    ]
