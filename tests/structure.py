"""For tests of constraints and tools: the driver of tests/driver, and models that call tools."""

import json
import subprocess
from pathlib import Path

import tiny
from harness import NATIVE, jsonl

SCHEMA, REGEX, CHOICES, GRAMMAR = range(4)
NONE, AUTO, REQUIRED = range(1, 4)

# What a template of each family has in it.
FAMILIES = {
    "hermes": "<tool_call> arguments </think>",
    "qwen xml": "<tool_call> <parameter=",
    "glm 4.6": "<tool_call> <arg_key> </think>",
    "glm 4.7": "<tool_call> </arg_key><arg_value>",
    "llama 3": '<|start_header_id|> "parameters": ',
    "mistral": "[TOOL_CALLS]",
    "mistral 11": "[TOOL_CALLS] [ARGS] [THINK]",
    "granite 3": "<|start_of_role|> tools",
    "deepseek": "<\uff5ctool\u2581sep\uff5c> ```json </think>",
    "deepseek 3.1": "<\uff5ctool\u2581sep\uff5c>",
    "gemma 4": "<|tool_call>call: <|channel>thought",
    "gpt-oss": "<|channel|>analysis <|channel|>commentary",
}
# It shows all that it is given. Under the variable `opens` it begins the reasoning.
TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}{{ m.tool_call_id }}>{{ m.reasoning_content }}"
    "{% for c in m.tool_calls %}{{ c.id }}{{ c.function | tojson }}{% endfor %}{{ m.content }}."
    "{% endfor %}{% for t in tools or [] %}{{ t.function.name }}{% endfor %}{{ reasoning_effort }}"
    "{% if add_generation_prompt %}<|assistant|>{{ opens }}{% endif %}"
)


def closed(**properties):
    required = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **required}


def tool(name, parameters, **more):
    function = {"name": name, "description": f"Gives {name}.", "parameters": parameters}
    return {"type": "function", "function": function | more}


PLACE = closed(
    city={"enum": ["Oslo", "Köln"]}, days={"type": "integer", "minimum": 1, "maximum": 9}
)
TOOLS = [tool("weather", PLACE), tool("time", closed(utc={"type": "boolean"}))]
CALL = '<tool_call>\n{"name": "time", "arguments": {"utc": true}}\n</tool_call>'


def is_place(value):
    return (
        list(value) == ["city", "days"]
        and value["city"] in ("Oslo", "Köln")
        and 0 < value["days"] < 10
    )


def drive(orders, tokenizer=tiny.MODELS / "gpt2", **overrides):
    """The driver's answer to each order."""
    command = [Path(NATIVE[0]).with_name("structure_driver"), tokenizer, json.dumps(overrides)]
    done = subprocess.run(command, input=jsonl(orders).encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return [json.loads(line) for line in done.stdout.split(b"\n")[:-1]]


def chat_model(scratch, family="hermes", script=(), special=()):
    """A tiny model with a template of the family.

    With a `script` of texts, each becomes one token, and the model says them in order after the
    last token of any prompt that ends in "|>", and then ends. Some may be `special`.
    """
    folder = tiny.checkpoint("llama", scratch, max_position_embeddings=4096)
    (folder / "chat_template.jinja").write_text(f"{TEMPLATE}{{# {FAMILIES.get(family, '')} #}}")
    if script:
        _recite(folder, script, special)
    return folder


def _recite(folder, script, special):
    """Silences the layers, and makes the head a table of which token follows which."""
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tensors = tiny.read_tensors(folder / "model.safetensors")
    first, width = tensors["lm_head.weight"].shape
    texts = ["<|assistant|>", *script]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    known = len(tokenizer["model"]["vocab"])
    fillers = [f"<unused{id}>" for id in range(known, first)]
    tokenizer["added_tokens"] += [
        {"id": known + index, "content": text, "special": text in special, **flags}
        for index, text in enumerate(fillers + texts)
    ]
    tensors = {name: 0 * values for name, values in tensors.items()}
    tensors["model.norm.weight"] += 1
    for name in ("lm_head.weight", "model.embed_tokens.weight"):
        tensors[name] = tensors[name][:1].repeat(first + len(texts), axis=0)
    assert len(texts) <= width
    for index in range(len(texts)):
        tensors["model.embed_tokens.weight"][first + index, index] = 1
        tensors["lm_head.weight"][first + index + 1 if index < len(script) else 0, index] = 20
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    tiny.write_tensors(folder / "model.safetensors", tensors)
    tiny.update_json(folder / "config.json", {"vocab_size": first + len(texts)})
    (folder / "generation_config.json").write_text('{"eos_token_id": 0}')
