"""Tokenizers from a JSON config."""

import json
import shutil

import pytest

import tiny
from harness import TEST_DATA, data, fails, rows

LLAMA = tiny.MODELS / "llama"
CASES = ["glyph", "hunyuan", "hunyuan15", "lumina", "lumina-implicit", "pair", "stepchat"]

# For each example file, the tokenizers that stand in for those that it names.
EXAMPLES = {
    "cogvideox.data": ["t5"],
    "hunyuanvideo.i2v.data": ["llava-llama3", "clip"],
    "hunyuanvideo.t2v.inference_model": ["llava-llama3", "clip"],
    "hunyuanvideo15.t2v.data": ["qwen2.5", "byt5"],
    "hunyuanvideo15.t2v.inference_model": ["qwen2.5", "byt5"],
    "internvl35.data": ["qwen2.5"],
    "llava15.data": ["llama2"],
    "lumina-mgpt2.data": ["qwen2.5"],
    "opensora2.data": ["t5", "clip"],
    "opensoraplan15.data": ["t5", "clip"],
    "stepvideo.data": ["../factory/step-standin.model", "bert-chinese"],
    "wan22.data": ["t5"],
}


def write(folder, content, name="config.json"):
    (folder / name).write_text(json.dumps(content))
    return folder / name


def config(name="AutoTokenizer", path=LLAMA, **keys):
    return {"hub_backend": "hf", "autotokenizer_name": name, "from_pretrained": str(path)} | keys


def templated(folder, template, name="hunyuanMLLmTokenizer", **keys):
    path = write(folder, {"mine": {"template": template, "crop_start": 3}}, "prompts.json")
    keys = {"template_file_path": path.name, "template_id": "mine", "pad_token": "</s>"} | keys
    return config(name, **keys)


def ids(*args, **options):
    return [row["input_ids"] for row in rows("tokenize", *args, **options)]


@pytest.mark.parametrize("case", CASES)
def test_upstreams_outputs(case):
    cases = data("factory", "cases")
    wanted = list(map(json.loads, (cases / f"{case}.expected.jsonl").read_text().splitlines()))
    given = [{"text": row.pop("text")} for row in wanted]
    results = rows(
        "tokenize", "--config", cases / f"{case}.config.json", stdin=given, cwd=TEST_DATA
    )
    assert [{key: row[key] for key in wanted[0]} for row in results] == wanted


@pytest.mark.parametrize("example", EXAMPLES)
def test_whole_example_files(example, tmp_path):
    path = data("factory", f"{example}.json")
    document = json.loads(path.read_text())
    found = document.get("tokenizer") or document["dataset_param"]["tokenizer_config"]
    configs = found if isinstance(found, list) else [found]
    fails("tokenize", "--config", path, "A cat", saying=configs[0]["from_pretrained"])

    stand_ins = {
        "template_file_path": f"{example.partition('.')[0]}.template.json",
        "color_ann_path": "color_idx.json",
        "font_ann_path": "font-standin.json",
    }
    for entry, name in zip(configs, EXAMPLES[example], strict=True):
        entry["from_pretrained"] = str(data("tokenizers", name))
        entry |= {
            key: str(data("factory", file)) for key, file in stand_ins.items() if key in entry
        }
    (row,) = rows("tokenize", "--config", write(tmp_path, document), 'A "cat"')
    outputs = row["outputs"] if configs is found else [row]
    assert len(outputs) == len(configs) and all(any(output["input_ids"]) for output in outputs)


def test_paths_are_tried_here_then_beside_the_file_then_in_the_hubs_cache(tmp_path):
    cache = tmp_path / "cache" / "models--owner--name"
    shutil.copytree(LLAMA, cache / "snapshots" / "abc" / "inner")
    (cache / "refs").mkdir()
    (cache / "refs" / "main").write_text("abc")
    (tmp_path / "here").mkdir()
    path = write(tmp_path, config(path="owner/name", subfolder="inner"))
    options = {"cwd": tmp_path / "here", "env": {"HF_HUB_CACHE": cache.parent}}
    assert ids("--config", path, "tea", **options) == ids(LLAMA, "tea")
    for folder, model in ((tmp_path, "gpt2"), (tmp_path / "here", "t5-gated")):
        shutil.copytree(tiny.MODELS / model, folder / "owner" / "name" / "inner")
        assert ids("--config", path, "tea", **options) == ids(tiny.MODELS / model, "tea")


def test_other_keys_override_the_tokenizers_own(tmp_path):
    path = write(tmp_path, config(model_max_length=12, pad_token="</s>", padding_side="left"))
    (plain,) = ids(LLAMA, "tea")
    assert ids("--config", path, "tea", "--padding", "max_length") == [([0] * 12 + plain)[-12:]]


def test_a_prompt_template_and_its_crop_start(tmp_path):
    path = write(tmp_path, templated(tmp_path, "{{a}} {0}</s>{0}"))
    (row,) = rows("tokenize", "--config", path, "{b}", "--max-length", 30)
    (wanted,) = ids(LLAMA, "{a} {b}</s>{b}")
    assert row["input_ids"] == (wanted + [0] * 33)[:33] and row["crop_start"] == 3
    assert sum(row["attention_mask"]) == len(wanted)


def test_no_quoted_text_gives_integer_zeros_of_the_configured_width(tmp_path):
    given = json.loads(data("factory", "cases", "glyph.config.json").read_text())
    path = write(tmp_path, given | {"byt5_max_length": 7})
    nothing, cut = ids("--config", path, 'a 5" nail', 'say "Hi"', cwd=TEST_DATA)
    assert json.dumps(nothing) == "[0, 0, 0, 0, 0, 0, 0]"
    assert cut == [*(byte + 3 for byte in b'Text "'), 1]


def test_luminas_special_tokens_can_be_left_out(tmp_path):
    path = write(tmp_path, config("luminaMGPT2Tokenizer"))
    (bare,) = ids(LLAMA, "the tea is", "--no-special-tokens")
    assert ids("--config", path, "the tea is") == [[1, *bare, 0]]
    assert ids("--config", path, "the tea is", "--max-length", 4) == [[1, *bare[:2], 0]]
    assert ids("--config", path, "the tea is", "--no-special-tokens") == [bare]


@pytest.mark.parametrize("key", ["hub_backend", "autotokenizer_name", "from_pretrained"])
def test_a_missing_key_is_named(key, tmp_path):
    path = write(tmp_path, {"tokenizer": [config(), config() | {key: None}]})
    fails("tokenize", "--config", path, "a", saying=[path, "tokenizer[1]", key])


def test_bad_configs_are_refused_by_name(tmp_path):
    def refused(content, *saying):
        fails("tokenize", "--config", write(tmp_path, content), "a", saying=saying)

    refused(config("Nope"), "'Nope'", "AutoTokenizer", "stepchat", "T5Tokenizer")
    refused([], "from 1 to 64")
    refused(config(subfolder="gone"), "subfolder", "gone")
    refused(config("hunyuanMLLmTokenizer"), "template_file_path")
    refused(config("hunyuan15GlyphTokenizer"), "color_ann_path")
    refused(config("stepchat"), "takes a SentencePiece file")
    refused(templated(tmp_path, "{}", template_id="other"), "'other'", "mine")
    refused(templated(tmp_path, "{name}"), "only field")
    refused(templated(tmp_path, [{"role": "user"}], "hunyuan15MLLmTokenizer"), "template's text")


def test_stepchat_needs_its_control_pieces_and_room_for_its_ends(tmp_path):
    path = write(tmp_path, config("stepchat", data("tokenizers", "llama2", "tokenizer.model")))
    fails("tokenize", "--config", path, "a", saying="control piece <|BOT|>")
    path = write(tmp_path, config("stepchat", data("factory", "step-standin.model")))
    assert ids("--config", path, "", "--max-length", 4) == [[1, 2, 2, 2]]
    fails("tokenize", "--config", path, "a", "--max-length", 1, saying="at least 2", status=2)
