"""Random schemas and patterns, with `jsonschema` and `re` as the judges."""

import datetime
import json
import random
import re
import typing
import uuid

import pydantic
import pytest
from jsonschema import Draft202012Validator as Validator

from structure import REGEX, SCHEMA, drive

NAMES = ["a", "b", "ab", "x1", 'é"']
VALUES = [
    None,
    True,
    False,
    0,
    1,
    -2,
    2.5,
    10,
    "",
    "a",
    "ab",
    "é\n",
    [],
    [1],
    ["a", 1],
    {},
    {"a": 1},
]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
PATTERNS = ["^a", "b", "^[a-c]{2,4}$", "^x[0-9]+$", "^(?!a)[^b]*$", 'é|"']
BOUNDS = [-10, -1.5, 0, 0.001, 1, 2.5, 7, 100, 1e6]
FORMATS = ["date", "time", "date-time", "email", "ipv4", "ipv6", "uuid"]


def random_schema(draw, depth=0):
    def inner():
        return random_schema(draw, depth + 1)

    def several():
        return [inner() for _ in range(draw.randint(1, 3))]

    def count():
        return draw.randint(0, 3)

    scalar = {
        "type": lambda: draw.sample(TYPES, draw.randint(1, 3)),
        "enum": lambda: draw.sample(VALUES, 5),
        "const": lambda: draw.choice(VALUES),
        "pattern": lambda: draw.choice(PATTERNS),
        "format": lambda: draw.choice(FORMATS),
        "required": lambda: draw.sample(NAMES, 2),
        "dependentRequired": lambda: {draw.choice(NAMES): draw.sample(NAMES, 1)},
    }
    for side in ("min", "max"):
        scalar |= dict.fromkeys([f"{side}Length", f"{side}Items", f"{side}Properties"], count)
        names = [f"{side}imum", f"exclusive{side.title()}imum"]
        scalar |= dict.fromkeys(names, lambda: draw.choice(BOUNDS))
    nested = {
        "properties": lambda: {name: inner() for name in draw.sample(NAMES, 3)},
        "patternProperties": lambda: {draw.choice(PATTERNS): inner()},
        "items": lambda: draw.choice([inner(), {"$ref": "#"}]),
        **dict.fromkeys(["additionalProperties", "propertyNames", "not", "if", "then"], inner),
        **dict.fromkeys(["prefixItems", "anyOf", "allOf", "oneOf"], several),
    }
    if depth and draw.random() < 0.15:
        return draw.random() < 0.6
    if draw.random() < 0.05:
        return {"type": draw.choice(["integer", "number"]), "multipleOf": draw.choice([3, 10])} | (
            {"minimum": -999, "maximum": 999}  # the judge divides in doubles
        )
    makers = [*scalar.items(), *(list(nested.items()) * 2 if depth < 2 else [])]
    return {name: make() for name, make in draw.sample(makers, draw.randint(1, 4))}


@pytest.mark.parametrize("count", [1500, pytest.param(30_000, marks=pytest.mark.exhaustive)])
def test_every_walk_is_valid_and_simple_values_are_judged_alike(count):
    schemas = [random_schema(random.Random(seed)) for seed in range(count)]
    texts = [json.dumps(value, ensure_ascii=False) for value in VALUES]
    orders = [
        {"kind": SCHEMA, "source": json.dumps(each), "walks": 6, "texts": texts} for each in schemas
    ]
    walks = 0
    for schema, answer in zip(schemas, drive(orders), strict=True):
        judge = Validator(schema, format_checker=Validator.FORMAT_CHECKER)
        valid = [judge.is_valid(value) for value in VALUES]
        if "error" in answer:
            if "nothing satisfies" in answer["error"]:
                assert not any(valid), schema
            else:
                assert re.search("not supported|can't exclude", answer["error"]), (schema, answer)
            continue
        assert answer["matches"] == valid, schema
        for text in answer["walks"]:
            assert judge.is_valid(json.loads(text)), (schema, text)
        walks += len(answer["walks"])
    print(walks, "walks")
    assert walks > 3 * count


def random_pattern(draw, depth=0):
    atoms = ["a", "b", "é", ".", "[ab]", "[^a]", r"\d"]
    parts = []
    for _ in range(draw.randint(0, 3)):
        group = draw.choice(["({}|{})", "(?:{}{})", "(?={}|{})", "(?!{}{})", "^", "$"])
        if depth < 2 and draw.random() < 0.4:
            part = group.format(random_pattern(draw, depth + 1), random_pattern(draw, depth + 1))
            parts.append(part + draw.choice(["", "?", "{2}"]) * group.startswith(("({", "(?:")))
        else:
            parts.append(draw.choice(atoms) + draw.choice(["", "", "*", "+?", "{1,2}"]))
    return "".join(parts)


def test_patterns_match_what_python_matches():
    draw = random.Random(0)
    texts = ["".join(draw.choices("abé1", k=draw.randint(0, 4))) for _ in range(60)]
    quoted = [json.dumps(text, ensure_ascii=False) for text in texts]
    patterns = [random_pattern(draw) for _ in range(600)]
    whole = drive([{"kind": REGEX, "source": pattern, "texts": texts} for pattern in patterns])
    schemas = [json.dumps({"pattern": pattern}) for pattern in patterns]
    found = drive([{"kind": SCHEMA, "source": schema, "texts": quoted} for schema in schemas])
    for pattern, *answers in zip(patterns, whole, found, strict=True):
        for match, answer in zip((re.fullmatch, re.search), answers, strict=True):
            assert "nothing satisfies" in answer.get("error", "nothing satisfies"), pattern
            wanted = [bool(match(pattern, text)) for text in texts]
            assert answer.get("matches", [False] * len(texts)) == wanted, pattern


def test_pydantic_reads_what_its_schema_allows():
    class Leaf(pydantic.BaseModel):
        kind: typing.Literal["leaf"]
        day: datetime.date
        key: uuid.UUID

    class Tree(pydantic.BaseModel):
        kind: typing.Literal["tree"]
        name: str = pydantic.Field(min_length=1, max_length=4, pattern="^[a-z]+$")
        share: float = pydantic.Field(gt=0, lt=1)
        pair: tuple[int, bool]
        counts: dict[str, pydantic.PositiveInt] | None = None
        children: list[
            typing.Annotated[typing.Union["Tree", Leaf], pydantic.Field(discriminator="kind")]
        ]

    (answer,) = drive(
        [{"kind": SCHEMA, "source": json.dumps(Tree.model_json_schema()), "walks": 200}]
    )
    assert len(answer["walks"]) > 100
    for text in answer["walks"]:
        Tree.model_validate_json(text)
