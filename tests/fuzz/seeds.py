"""The inputs that each fuzz target starts from, by its name."""

import gzip
import json
import runpy
import struct
import zipfile
from pathlib import Path

import tokenizer_seeds as tokenizers

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
SEEDS = {}


def seeds(function):
    SEEDS[function.__name__.removesuffix("_seeds")] = function
    return function


def contents(pattern):
    return [path.read_bytes() for path in sorted(FIXTURES.glob(pattern))]


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False).encode()


def folder(files):
    """As write_folder reads it."""
    return b"".join(b"\n==> %s\n%s" % (name.encode(), encoded(files[name])) for name in files)


def safetensors_files():
    header = {
        "__metadata__": {"format": "pt"},
        "a": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]},
        "b": {"dtype": "F32", "shape": [], "data_offsets": [8, 12]},
        "c": {"dtype": "I64", "shape": [0, 4294967296], "data_offsets": [12, 12]},
    }
    text = json.dumps(header).encode()
    yield struct.pack("<Q", len(text)) + text + bytes(12)


def pytorch_files():
    for path in sorted(FIXTURES.glob("torch/*.pt")):
        data = path.read_bytes()
        if data.startswith(b"PK"):  # without checksums, so that a changed pickle is still read
            for entry in zipfile.ZipFile(path).infolist():
                data = data.replace(struct.pack("<I", entry.CRC), bytes(4))
        yield data
    yield b"\x80\x02(cm\nC\no}U\x01xI5000000000\nsb\x8f(K\x01\x90C\x01a\x87."


def npy_files():
    for version, size in ((1, "<H"), (2, "<I")):
        header = b"{'descr': '<f2', 'fortran_order': %r, 'shape': (2, 3), }\n" % (version == 2)
        yield b"\x93NUMPY%c\0" % version + struct.pack(size, len(header)) + header + bytes(12)


@seeds
def tensors_seeds():
    return [*safetensors_files(), *pytorch_files(), *npy_files()]


@seeds
def quantized_seeds():
    formats = runpy.run_path(str(FIXTURES.parent / "quantized.py"))
    for name, case in formats["CASES"].items():
        shape = (2, 288, 3) if name == "mxfp4" else (32, 128)
        entries, content = {}, b""
        for part, tensor in case.layer(formats["Draw"](0), *shape).items():
            entry = {"dtype": tensor.dtype, "shape": tensor.shape, "start": len(content)}
            entries[f"a.{part}"] = entry
            content += tensor.content[:512]
        yield encoded({"quantization_config": case.settings, "tensors": entries}) + b"\0" + content


@seeds
def rows_seeds():
    files = [
        (0, 'Title\r\n\r\ntext;text_pair;label\r\n"a\r\n""b""";é;1,0\r\n;;\r\n'),
        (1, 'text\tlabel\n"a\tgood\n"b, c"\t0\n'),
        (1, "gj04\t0\t*\ta\n"),
        (9, "Quality\t#1 ID\t#2 ID\t#1 String\t#2 String\n1\t5\t6\ta\tb\n"),
        (2, '{"text": "a", "label": [1]}\n{"input_ids": [1], "token_type_ids": [0]}\n'),
        (2, r'{"text": "\ud83d\ude00\u0000", "a": [NaN, -Infinity, 1e400, 123456789012345678901]}'),
        (1, "text\ttext_pair\n„Σ 3.5-a“ &amp; <skipped> b c d, 2014.\t„σ 3.5-a“ & b c d €"),
        (3, "a\r\n\nb"),
        (48, "y,x\n1,a\n"),
    ]
    for choice, text in files:
        for data in (text.encode(), text.encode("utf-16"), gzip.compress(text.encode(), mtime=0)):
            yield bytes([choice]) + data


@seeds
def jinja_seeds():
    yield b"""{%- macro say(m, n=2) -%}{{ m.role | upper }}: {{ m['content'].strip()[::-1] * n }}
{%- endmacro %}{% set ns = namespace(k=0) %}{# note #}
{% for m in messages if m.role is not none %}{% set ns.k = ns.k + loop.index0 ** 2 // 1 %}
{{ say(m) if loop.first else m.content.split('e', 1) | join('%s' % ns.k) }}{% else %}{% endfor %}"""
    yield b"""{{ tools | tojson(indent=2) }}{{ messages | selectattr('role', 'eq', 'user') | list }}
{% for k, v in tools[0] | dictsort %}{% if v is none %}{% continue %}{% endif %}{{ v }}{% endfor %}
{{ '{:>5} {}'.format(1.5, range(3) | map('string') | sort | last) ~ {'a': (1, 2)}.get('a') }}
{% filter trim | replace('a', 'b') | indent(2) | title %} a {% endfilter %}{{ x | default(1) }}"""


@seeds
def tokenizer_seeds():
    for number, (path, files) in enumerate(tokenizers.folders()):
        yield bytes([path + 4 * (number % 32)]) + tokenizers.TEXT + folder(files)


@seeds
def model_seeds():
    for number, path in enumerate(sorted(FIXTURES.glob("models/*.json"))):
        case = json.loads(path.read_text())
        found = (FIXTURES / "models" / case["checkpoint"]).glob("*.json")
        files = {
            file.name: json.loads(file.read_text()) for file in found if "token" not in file.name
        }
        for name in ("config", "generation_config"):
            files[f"{name}.json"] = files.get(f"{name}.json", {}) | case.get(name, {})
        yield bytes([number % 32]) + folder(files)
    index = {"weight_map": {"a": "s", "b": "s"}}
    yield b"\0" + folder({"model.safetensors.index.json": index, "s": next(safetensors_files())})
    yield b"\0" + folder({"loquo_export.json": next(manifest_seeds())})


@seeds
def adapter_seeds():
    bases = ["llama", "gpt2", "gpt_neox", "deepseek_v3", "bert-pretrained", "deberta-v2"]
    for path in sorted(FIXTURES.glob("adapters/*/adapter_config.json")):
        base = Path(json.loads(path.read_text())["base_model_name_or_path"]).name
        files = {file.name: file.read_bytes() for file in sorted(path.parent.glob("adapter_*"))}
        if base in bases:
            yield from (bytes([8 * way + bases.index(base)]) + folder(files) for way in range(3))


@seeds
def whole_model_seeds():
    for number, content in enumerate(contents("gguf/*.gguf")):
        yield bytes([number % 4 * 2]) + content
    ggufs = runpy.run_path(str(FIXTURES.parent / "ggufs.py"))
    yield b"\4" + ggufs["encoded"](ggufs["tensors"]("Q2_K"))
    for saved in sorted(FIXTURES.glob("saved/*")):
        yield b"\1" + folder({file.name: file.read_bytes() for file in sorted(saved.iterdir())})


@seeds
def manifest_seeds():
    model = {
        "architecture": "llama",
        "fingerprint": "0",
        "vocabulary": 9,
        "context": 64,
        "labels": ["a"],
        "generation": {"num_beams": 2},
        "rope_scaling": {"type": "longrope", "original_context": 8, "restarts": True},
    }
    graphs = {"graphs": {"prefill": "p", "decode": "d"}, "weights": "w", "math": "fp16"}
    exports = [graphs | {"opset": 17, "seq_length": 8, "batch_size": 1}]
    manifest = {"format": "loquo-export", "version": 1, "model": model, "exports": exports}
    yield json.dumps(manifest | {"files": ["a"], "tokenizer": None}).encode()


SCHEMAS = [
    {
        "type": "object",
        "properties": {"a": {"type": "string", "maxLength": 3}, "b": {"$ref": "#"}},
        "patternProperties": {"^x": {"enum": [1.5, None, [1], {"k": "v"}]}},
        "required": ["a"],
        "dependentRequired": {"b": ["c"]},
        "propertyNames": {"minLength": 1},
        "maxProperties": 4,
    },
    {"oneOf": [{"minimum": -1.5, "exclusiveMaximum": 1e3}, {"multipleOf": 0.25}], "type": "number"},
    {"prefixItems": [{"format": "date"}, {"not": {"const": "a"}}], "items": False, "minItems": 1},
    {"$id": "a/b", "$defs": {"x": {"$anchor": "y", "pattern": "^a+"}}, "allOf": [{"$ref": "b#y"}]},
    {"if": {"required": ["a"]}, "then": {"properties": {"a": {"type": ["null"]}}}, "else": False},
]
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": SCHEMAS[0], "strict": True}}]
CALLED = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
USED = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}]}


@seeds
def constraint_seeds():
    yield from (b"\0" + encoded(schema) for schema in SCHEMAS)
    yield b"\1" + rb"^(?!\.)(?i:[a-f\d_]{2,4}|\u00e9+?)(?=.*x)[^\s]*(\.x$|,)?"
    yield b"\2" + encoded(["yes", "", "雪"])
    yield b'\3root ::= "[" (root ("," root){0,3})? "]" | n # note\nn ::= [^\\x00-/]+ .?'


@seeds
def reply_seeds():
    replies = [
        '<think>a</think>\n\nb<tool_call>{"name": "f", "arguments": {"a": "雪"}}</tool_call>',
        "<tool_call>\n<function=f>\n<parameter=b>\n{}\n</parameter>\n</function>\n</tool_call>",
        '<|channel>thought\na<channel|><|tool_call>call:f{a:<|"|>x<|"|>,b:[1]}<tool_call|>',
        "<|channel|>analysis<|message|>a<|end|> to=functions.f json<|message|>{}<|call|>",
        '{"name": "f", "parameters": {"a": "}"}}; {"name": "f", "parameters": {}}',
        '[TOOL_CALLS]f[ARGS]{}[TOOL_CALLS]f[ARGS]{"a": 1}',
    ]
    for family, reply in enumerate(replies):
        yield bytes([family, 3]) + reply.encode()
    lines = {"content": "kv-lines", "content_args": {"value_parser": {"name": "int"}}}
    call = {"open_pattern": r"@(?P<n>\w+)", "close": [";", "."], **lines}
    call["transform"] = {"function": {"name": "{n}", "arguments": "{content}"}}
    own = {"start_anchor": ">", "fields": {"tool_calls": call, "content": {"close_pattern": "$"}}}
    yield bytes([len(replies), 3]) + encoded(own) + b"\0a@f a: 1\nb: 2;"


@seeds
def http_seeds():
    decoding = {"max_tokens": 2, "temperature": 0.5, "top_k": 3, "top_p": 0.9, "stop": ["a"]}
    streamed = {"n": 2, "stream": True, "stream_options": {"include_usage": True}, "seed": 1}
    parts = [{"type": "text", "text": "雪"}]
    messages = [{"role": "system", "content": "a"}, {"role": "user", "content": parts}]
    schema = {"type": "json_schema", "schema": SCHEMAS[0]}
    anthropic = {"name": "f", "input_schema": SCHEMAS[0]}
    bodies = [
        (0, {"model": "m", "prompt": ["a", "b"], "logprobs": 2, "echo": True, **decoding}),
        (0, {"prompt": [[1, 2]], "return_token_ids": True, "logit_bias": {}, **streamed}),
        (1, {"messages": messages, "logprobs": True, "top_logprobs": 2, **decoding, **streamed}),
        (1, {"messages": messages, "tools": [{}], "tool_choice": "none", "max_tokens": 1}),
        (1, {"messages": messages, "tools": TOOLS, "tool_choice": "required", **streamed}),
        (
            1,
            {
                "messages": messages,
                "response_format": {"type": "json_object"},
                "logit_bias": {"5": 1},
            },
        ),
        (2, {"input": [*messages, CALLED], "text": {"format": schema}, "stream": True}),
        (
            3,
            {"messages": [messages[1], USED], "tools": [anthropic], "tool_choice": {"type": "any"}},
        ),
        (4, {"input": ["a", "b"], "encoding_format": "base64", "add_special_tokens": False}),
        (5, {"input": ["a", "b"], "text_pair": "c"}),
        (6, {"input": "a", "from": None, "beams": 2, "length_penalty": 1, "max_tokens": 2}),
        (8, {"messages": messages, "add_generation_prompt": True, "chat_template_kwargs": {}}),
        (8, {"prompt": "a"}),
    ]
    return [bytes([route]) + encoded(body) for route, body in bodies]
