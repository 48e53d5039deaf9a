"""What opened before a library loaded and saved it opens afterwards, with that library's answer."""

import json
import shutil

import pytest
import reference  # noqa: F401 (it quietens transformers)
import safetensors.torch
import sentence_transformers
import tokenizers
import torch
import transformers
from sentence_transformers.sentence_transformer import modules

import awkward
import checkpoints
import tiny
from checkpoints import encoders, vocabularies
from harness import data, rows
from tokenizing import decode, encode, factory, same

exhaustive = pytest.mark.exhaustive


def name_of(case):
    if isinstance(case, dict):
        return "+".join(case) or "defaults"
    return getattr(case, "__name__", case)


def quick(cases, *chosen):
    return [
        pytest.param(case, marks=[] if case in chosen else exhaustive, id=name_of(case))
        for case in cases
    ]


# ---- Models ----


def by_transformers(model, folder):
    model.save_pretrained(folder)


def in_shards(model, folder):
    model.save_pretrained(folder, max_shard_size="10KB", save_original_format=False)


def by_safetensors(model, folder):
    """It keeps the first in alphabetical order of the names that a tensor has."""
    model.save_pretrained(folder)
    safetensors.torch.save_model(model, folder / "model.safetensors")


def by_torch(model, folder):
    model.save_pretrained(folder)
    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")


# Saving leaves out Marian's positions, which in one checkpoint are no sinusoids.
LEFT_OUT = ("sentences", "beams", "albert-fork", "nomic_bert-older", "marian-positions")
ARCHITECTURES = [case for case in tiny.CASES if not case.startswith(LEFT_OUT)]
IN_CI = ["llama-sharded", "gpt2", "t5", "t5-gated", "phi3-longrope", "bert"]


@pytest.mark.parametrize(
    "save",
    [by_transformers, by_safetensors, *quick([in_shards, by_torch])],
    ids=lambda save: save.__name__,
)
@pytest.mark.parametrize("case", quick(ARCHITECTURES, *IN_CI))
def test_models(case, save, tmp_path):
    before, after = tiny.checkpoint(case, tmp_path), tmp_path / "after"
    save(checkpoints.load(before), after)
    tokenizer = ["--tokenizer-path", before] * any(
        (before / name).exists()
        for name in ["tokenizer.json", "vocab.json", "tokenizer_config.json"]
    )
    for run in tiny.expected(case)["runs"]:
        results = rows(run["command"], after, *tokenizer, *run["options"], stdin=run["rows"])
        tiny.assert_matches(results, run["expected"])


@pytest.mark.parametrize("family", ["Bert", "Albert", "Roberta", "XLMRoberta", "DistilBert"])
def test_an_encoder_whose_embeddings_are_tied_to_its_head(family, tmp_path):
    shapes = {"Albert": encoders.ALBERT, "DistilBert": encoders.DISTILBERT}
    model = checkpoints.lively(
        shapes.get(family, encoders.SHAPE) | {"architectures": [f"{family}ForMaskedLM"]}
    )
    model.save_pretrained(tmp_path)
    tensors = {k: t.clone() for k, t in model.state_dict().items() if "word_embeddings" not in k}
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors", {"format": "pt"})
    run = encoders.embed(encoders.IDS[:2])
    wanted = [run.expect(checkpoints.load(tmp_path), None, row) for row in run.rows]
    tiny.assert_matches(rows("embed", tmp_path, stdin=run.rows), wanted)


# ---- Tokenizers ----

PUBLISHED = [
    "albert", "bert-base-cased", "bert-base-uncased", "bert-chinese", "byt5", "clip", "falcon",
    "gpt2", "llama2", "llava-llama3", "mistral-v0.1", "mistral-v0.3", "mpt", "phi-3", "qwen2.5",
    "roberta", "starcoder", "starcoder2", "t5", "xlnet",
]  # fmt: skip
OPTIONS = [
    {},
    {"add_bos_token": True, "add_eos_token": True},
    {"add_bos_token": False},
    {"add_prefix_space": True},
    {"add_prefix_space": False, "legacy": False},
    {"do_lower_case": False, "strip_accents": True, "tokenize_chinese_chars": False},
    {"clean_up_tokenization_spaces": True, "padding_side": "left", "truncation_side": "left"},
    {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]},
    {"extra_special_tokens": ["plum"], "split_special_tokens": True},
    {"extra_special_tokens": {"image_token": "<image>"}, "pad_token": "[a pad]"},
]


def assert_tokenizes_alike(source, theirs):
    texts = awkward.strings(120, 4, list(theirs.get_added_vocab()), any_character=False)[1:]
    ids = theirs(texts)["input_ids"]
    same(texts, encode(source, texts), ids)
    same(ids, decode(source, ids), theirs.decode(ids))
    skipped = theirs.decode(ids, skip_special_tokens=True)
    same(ids, decode(source, ids, "--skip-special-tokens"), skipped)
    pairs = list(zip(texts[:20], texts[20:40], strict=True))
    padding = ["--padding", "max_length"] if theirs.pad_token else []
    wanted = theirs(pairs, padding=bool(padding) and "max_length", truncation=True, max_length=17)
    results = encode(source, pairs, *padding, "--max-length", 17, key=None)
    assert results[0].keys() == wanted.keys()
    for key in wanted:
        same(pairs, [row[key] for row in results], wanted[key])


def check_saved(tokenizer, folder):
    tokenizer.save_pretrained(folder)
    # On loading, GPT-NeoX's class throws away the template that it saved. loquo follows the file.
    if not isinstance(tokenizer, transformers.GPTNeoXTokenizer):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert_tokenizes_alike(folder, tokenizer)


@pytest.mark.parametrize("options", quick(OPTIONS, {}))
@pytest.mark.parametrize("name", quick(PUBLISHED, "phi-3", "albert"))
def test_published_tokenizers(name, options, tmp_path):
    path = data("tokenizers", name)
    check_saved(transformers.AutoTokenizer.from_pretrained(path, **options), tmp_path)


@pytest.mark.parametrize("options", quick(OPTIONS, *OPTIONS[:4], OPTIONS[6]))
@pytest.mark.parametrize("case", ["llama", "gpt2", "bert", "t5-gated"])
def test_tiny_tokenizers(case, options, tmp_path):
    theirs = transformers.LlamaTokenizer if case == "llama" else transformers.AutoTokenizer
    check_saved(theirs.from_pretrained(tiny.MODELS / case, **options), tmp_path)


@pytest.mark.parametrize("options", quick(OPTIONS, *OPTIONS[:2]))
def test_a_generic_tokenizer(options, tmp_path):
    inner = vocabularies.byte_level(["<s>", "</s>"])
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)
    roles = {"bos_token": "<s>", "eos_token": "</s>"}
    check_saved(
        transformers.TokenizersBackend(tokenizer_object=inner, **roles, **options), tmp_path
    )


@pytest.mark.parametrize(
    ("case", "name", "overrides"),
    [
        ("llama", "LlamaTokenizer", {"add_eos_token": True}),
        ("t5-gated", "T5Tokenizer", {}),
        ("bert", "AutoTokenizer", {"use_fast": False, "do_lower_case": True}),
        ("gpt2", "TokenizersBackend", {}),
    ],
)
def test_a_named_class_and_the_callers_settings(case, name, overrides, tmp_path):
    getattr(transformers, name).from_pretrained(tiny.MODELS / case).save_pretrained(tmp_path)
    theirs = getattr(transformers, name).from_pretrained(tmp_path, **overrides)
    assert_tokenizes_alike(factory(tmp_path, tmp_path, name, **overrides), theirs)


def test_a_models_own_special_tokens_reach_its_template(tmp_path):
    transformers.AutoTokenizer.from_pretrained(
        tiny.MODELS / "gpt2",
        extra_special_tokens={"image_token": "<image>"},
        chat_template="{{ image_token }}{{ messages[0].content }}",
    ).save_pretrained(tmp_path)
    messages = [{"role": "user", "content": "Tea"}]
    wanted = transformers.AutoTokenizer.from_pretrained(tmp_path).apply_chat_template(messages)
    (result,) = rows("tokenize", tmp_path, stdin=[{"messages": messages}])
    assert result["input_ids"] == wanted["input_ids"]


SPLITTERS = {
    "sequence": lambda stages: stages.Sequence(
        [stages.Split(" ", "isolated"), stages.ByteLevel(add_prefix_space=False, use_regex=False)]
    ),
    "bytes": lambda stages: stages.ByteLevel(add_prefix_space=False, use_regex=False),
    "metaspace": lambda stages: stages.Metaspace(),
}
OLD_MISTRAL = {"model_type": "mistral", "transformers_version": "4.50.0"}


@pytest.mark.parametrize(
    ("splitter", "words", "config", "changes"),
    [
        ("sequence", 100_001, OLD_MISTRAL, True),
        ("sequence", 100_001, OLD_MISTRAL | {"transformers_version": "5.1.0"}, False),
        *(
            pytest.param(*case, marks=exhaustive)
            for case in [
                ("bytes", 100_001, OLD_MISTRAL, True),
                ("metaspace", 100_001, {"model_type": "llama"}, True),
                ("sequence", 100_001, OLD_MISTRAL | {"transformers_version": "5.0.0.dev0"}, True),
                ("sequence", 100_000, OLD_MISTRAL, False),
                ("sequence", 100_001, OLD_MISTRAL | {"model_type": "llama"}, False),
                ("sequence", 100_001, None, False),
            ]
        ),
    ],
)
def test_fix_mistral_regex(splitter, words, config, changes, tmp_path):
    file = json.loads(vocabularies.byte_level([]).to_str())
    vocabulary = file["model"]["vocab"]
    vocabulary |= {f"unused{i}": i for i in range(len(vocabulary), words)}
    inner = tokenizers.Tokenizer.from_str(json.dumps(file))
    inner.pre_tokenizer = SPLITTERS[splitter](tokenizers.pre_tokenizers)
    transformers.TokenizersBackend(tokenizer_object=inner).save_pretrained(tmp_path)
    tiny.update_json(tmp_path / "tokenizer_config.json", {"fix_mistral_regex": True})
    if config:
        tiny.update_json(tmp_path / "config.json", config)
    texts = [*awkward.strings(100, 5, any_character=False), *vocabularies.CORPUS]
    wanted = transformers.AutoTokenizer.from_pretrained(tmp_path)(texts)["input_ids"]
    assert (wanted != [row.ids for row in inner.encode_batch(texts)]) == changes
    same(texts, encode(tmp_path, texts), wanted)


# ---- sentence-transformers ----

TEXTS = ["Two dogs play in the SNOW.", "Is There TEA in the Küche?", encoders.LONG]
PROMPTED = {"prompts": {"query": "Is there "}, "default_prompt_name": "query"}


def assert_embeds_alike(folder):
    model = sentence_transformers.SentenceTransformer(
        str(folder), device="cpu", model_kwargs={"dtype": torch.float32}
    )
    wanted = [{"embedding": vector.tolist()} for vector in model.encode(TEXTS)]
    tiny.assert_matches(rows("embed", folder, stdin=[{"text": text} for text in TEXTS]), wanted)


def assert_scores_alike(folder):
    model = sentence_transformers.CrossEncoder(
        str(folder), device="cpu", model_kwargs={"dtype": torch.float32}
    )
    pairs = [(TEXTS[0], text) for text in TEXTS]
    logits = model.predict(pairs, activation_fn=torch.nn.Identity())
    given = [{"text": first, "text_pair": second} for first, second in pairs]
    tiny.assert_matches(rows("classify", folder, stdin=given), [{"logits": x} for x in logits])


@pytest.mark.parametrize("options", quick([{}, PROMPTED, {"truncate_dim": 5}], PROMPTED))
@pytest.mark.parametrize(
    "case", quick(["sentences", "sentences-prompted", "sentences-t5", "bert"], "bert", "sentences")
)
def test_sentence_transformers(case, options, tmp_path):
    model = sentence_transformers.SentenceTransformer(str(tiny.MODELS / case), **options)
    model.max_seq_length = 20
    model.save(str(tmp_path), create_model_card=False)
    assert_embeds_alike(tmp_path)


@pytest.mark.parametrize("options", [{}, PROMPTED | {"max_length": 20}], ids=["plain", "prompted"])
def test_a_cross_encoders_settings_are_only_for_classifying(options, tmp_path):
    model = sentence_transformers.CrossEncoder(str(tiny.MODELS / "bert"), **options)
    model.save(str(tmp_path), create_model_card=False)
    assert_scores_alike(tmp_path)
    assert_embeds_alike(tmp_path)


def test_an_embedders_settings_are_only_for_embedding(tmp_path):
    folder = tiny.checkpoint("sentences", tmp_path)
    shutil.copytree(tiny.MODELS / "bert", folder, dirs_exist_ok=True)
    tiny.update_json(folder / "config_sentence_transformers.json", PROMPTED)
    assert_scores_alike(folder)
    assert_embeds_alike(folder)


@pytest.mark.parametrize("claimed", [False, True], ids=["unclaimed", "claimed"])
def test_lowering_comes_before_the_other_normalizers(claimed, tmp_path):
    """Whatever the tokenizer's config claims, its file may not lower."""
    folder = tiny.checkpoint("sentences-lowered", tmp_path)
    inner = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    inner.normalizer = tokenizers.normalizers.Replace("snow", "rain")
    transformers.TokenizersBackend(
        tokenizer_object=inner, pad_token="[PAD]", do_lower_case=claimed
    ).save_pretrained(folder)
    assert_embeds_alike(folder)


def test_texts_that_go_through_a_chat_template(tmp_path):
    encoder = modules.Transformer(
        str(tiny.MODELS / "bert"), processor_kwargs={"chat_template": vocabularies.CHAT_TEMPLATE}
    )
    pooling = modules.Pooling(encoders.SHAPE["hidden_size"])
    model = sentence_transformers.SentenceTransformer(modules=[encoder, pooling])
    model.save(str(tmp_path), create_model_card=False)
    assert_embeds_alike(tmp_path)
