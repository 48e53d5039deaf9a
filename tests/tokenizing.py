"""What the tokenizer's end-to-end and parity tests share."""

import json

import harness


def encode(path, texts, *options, key="input_ids", **settings):
    """A member of each row's result. A text may be a pair."""
    rows = [
        {"text": text} if isinstance(text, str) else {"text": text[0], "text_pair": text[1]}
        for text in texts
    ]
    source = path if isinstance(path, list) else [path]
    results = harness.rows("tokenize", *source, *options, stdin=rows, **settings)
    return [result[key] for result in results] if key else results


def decode(path, rows, *options):
    source = path if isinstance(path, list) else [path]
    stdin = [{"text": " ".join(map(str, ids))} for ids in rows]
    return [row["text"] for row in harness.rows("detokenize", *source, *options, stdin=stdin)]


def factory(folder, path, name="AutoTokenizer", **overrides):
    """The arguments that open a tokenizer as a named class, or with other settings."""
    config = folder / "factory.json"
    own = {"hub_backend": "hf", "autotokenizer_name": name, "from_pretrained": str(path)}
    config.write_text(json.dumps(own | overrides))
    return ["--config", config]


def same(inputs, ours, theirs):
    """Fails with the shortest input that differs, from the place where its results part."""
    __tracebackhide__ = True
    wrong = [case for case in zip(inputs, ours, theirs, strict=True) if case[1] != case[2]]
    if not wrong:
        return
    given, got, wanted = min(wrong, key=lambda case: len(str(case[0])))
    at = next((i for i, (a, b) in enumerate(zip(got, wanted, strict=False)) if a != b), 0)
    part = slice(max(at - 3, 0), at + 12)
    raise AssertionError(
        f"{len(wrong)} of {len(ours)} differ, such as {given!a:.300} at {at}: "
        f"{got[part]!a} for {wanted[part]!a}"
    )


def check_pipeline(folder, case, **settings):
    """Checks a case of tests/generate/pipelines.py."""
    __tracebackhide__ = True
    path = folder / f"{case['seed']}.json"
    path.write_text(json.dumps(case["file"]))
    rows = case["rows"]
    texts = [(row["text"], row["text_pair"]) if "text_pair" in row else row["text"] for row in rows]
    ids = [row["ids"] for row in rows]
    same(texts, encode(path, texts, **settings), ids)
    traced = encode(path, texts, "--offsets", key=None, **settings)
    same(texts, [row["input_ids"] for row in traced], ids)
    if case["check_offsets"]:
        same(texts, [row["offsets"] for row in traced], [row["offsets"] for row in rows])
    same(ids, decode(path, ids), [row["decoded"] for row in rows])
    same(ids, decode(path, ids, "--skip-special-tokens"), [row["skipped"] for row in rows])
