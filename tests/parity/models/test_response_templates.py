"""A checkpoint's response_template and continue_final_message, beside transformers."""

import pytest
from transformers.cli.serving.utils import _RESPONSE_TEMPLATE_FALLBACKS
from transformers.utils.chat_parsing import parse_response
from transformers.utils.chat_template_utils import render_jinja_template

from harness import data, rows
from structure import CALL, TOOLS, drive

PUBLISHED = {types[0]: template for types, template in _RESPONSE_TEMPLATE_FALLBACKS.items()}
NAMED = {"type": "function", "function": {"name": "{tool}", "arguments": "{content}"}}
LISTED = {"type": "function", "function": {"name": "{tool}", "arguments": "{with.these}"}}


def own(**call):
    thinking = {"open": ["(", "(("], "close": ")", "repeats": True, "join": " + "}
    fields = {"thinking": thinking, "tool_calls": call, "content": {"close_pattern": r"\.?$"}}
    return {"start_anchor_pattern": r"bot\d:", "fields": fields}


TAGS = {
    "tag_pattern": r"(?P<key>\w+)=(?P<value>[^ ]+)",
    "merge_duplicates": True,
    "value_parser": {"name": "json", "args": {"allow_non_json": True}},
}
OPENS = {"open_pattern": r"@(?P<tool>\w+)\b", "close": ";", "repeats": True, "transform": NAMED}
XML = (
    "<function=weather>\n<parameter=city>\nKöln\n</parameter>\n<parameter=days>\n3\n</parameter>\n"
)
CASES = [
    (
        PUBLISHED["qwen2"],
        "<|im_start|>assistant\n",
        f"<think> a </think>\n\nSo:\n{CALL}\n{CALL}<|im_end|>",
    ),
    (PUBLISHED["qwen2"], "<|im_start|>assistant\n<think>\n", "never closed"),
    (
        PUBLISHED["qwen3_5"],
        "<|im_start|>assistant\n<think>\n",
        f"a</think><tool_call>\n{XML}</function>\n</tool_call>",
    ),
    (
        PUBLISHED["gemma4"],
        "<|turn>model\n",
        '<|tool_call>call:weather{city:<|"|>a,"b:<|"|>,days:2}<tool_call|>',
    ),
    (
        own(**OPENS, content="kv-lines"),
        "bot1: (old) bot2:",
        "(a)(( b )@weather days: 4\ncity: Oslo;Fine.",
    ),
    (
        own(**OPENS, content="xml-inline", content_args=TAGS),
        "bot1:",
        "@time x=1 x=[2] x=z utc=True;",
    ),
    (
        own(open="!", content="json", transform=LISTED, transform_each=True),
        "bot1:",
        'Well ![{"tool": "time", "with": {"these": {"utc": "1"}}}]',
    ),
]


@pytest.mark.parametrize(("template", "prompt", "text"), CASES)
def test_parsing(template, prompt, text):
    wanted = parse_response(text, template, prefix=prompt, tools=TOOLS)
    order = {"template": "unknown", "tools": TOOLS, "prompt": prompt, "texts": [text]}
    (reply,) = drive([order], response_template=template)[0]["replies"]
    assert reply["calls"] == [call["function"] for call in wanted.get("tool_calls", [])]
    assert (reply["content"], reply["reasoning"]) == (
        wanted.get("content", ""),
        wanted.get("thinking", ""),
    )


@pytest.mark.parametrize("name", ["Qwen-Qwen3-0.6B", "google-gemma-2-2b-it", "GLM-4.6"])
def test_continuing(name):
    path = data("chat-templates", f"{name}.jinja")
    chats = [
        [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": text}]
        for text in ("Once ", "")
    ]
    wanted, _ = render_jinja_template(
        chats, chat_template=path.read_text(), continue_final_message=True
    )
    given = [{"messages": messages} for messages in chats]
    assert [
        row["text"]
        for row in rows(
            "template", "--chat-template", path, "--continue-final-message", stdin=given
        )
    ] == wanted
