"""Every architecture's graphs are valid ONNX, and other runtimes get transformers' results."""

import random

import numpy as np
import pytest
import reference  # noqa: F401 (it quietens transformers)
import torch
from graphs import (
    DynamicDecoder,
    FixedDecoder,
    Literal,
    OpenVino,
    Runtime,
    as_past,
    check,
    padded,
    positions_of,
)

import checkpoints
import exports
import tiny
from exports import export, fixed
from models import all_cases

LOADERS = {case.name: case.load for case in all_cases() if isinstance(case, checkpoints.Case)}
QUICK = (
    "albert albert-fork bert bert-pretrained distilbert glm glm4 gpt2 gpt_bigcode "
    "gpt_bigcode-multi-head llama mistral mt5 phi3 phi3-longrope qwen2 qwen3 roberta rope-dynamic "
    "rope-yarn t5 umt5 xlm-roberta bart mbart marian m2m_100 bert-tagger distilbert-answerer "
    "bert-filler clip_text_model llama-classifier"
)
STEPS = 3
FURTHER_HEADS = ("TokenClassification", "Answering", "MaskedLM", "WithProjection", "CLIPModel")


def cases(quick):
    """Modules and search settings are no part of any graph. transformers can't read the last."""
    others = ("sentences", "beams", "nomic_bert-older")
    return [case for case in exports.cases(quick) if not case.values[0].startswith(others)]


def draw_rows(lengths):
    draw = random.Random(0)
    return [draw.choices(range(3, 60), k=length) for length in lengths]


def further_output(model, given):
    """What an encoder gives beside its states: CLIP's vector, or the logits of each token."""
    if hasattr(model, "get_text_features"):
        return model.get_text_features(**given).pooler_output[0]
    output = model(**given)
    if "start_logits" in output:
        return torch.stack([output.start_logits[0], output.end_logits[0]], -1)
    return output["text_embeds" if "text_embeds" in output else "logits"][0]


def encoder_pairs(model, graphs, width, is_fixed):
    # BART and CLIP are read at their end tokens.
    ends = getattr(model.config.get_text_config(), "eos_token_id", None)
    is_read_at_end = model.config.model_type.startswith(("bart", "mbart", "clip"))
    rows = [[*row[1:], ends] if is_read_at_end else row for row in draw_rows([1, 9, width])]
    ids, mask = padded(rows, width)
    types = (np.arange(width) % 3 == 2) * mask * ("token_type_ids" in graphs[0].inputs)
    outputs = graphs[0](input_ids=ids, attention_mask=mask, token_type_ids=types)
    (name, found), *further = outputs.items()
    classifies = found.ndim == 2
    assert name == ("output" if is_fixed else "logits" if classifies else "last_hidden_state")
    assert len(further) == type(model).__name__.endswith(FURTHER_HEADS)
    for i, row in enumerate(rows):
        given = {"input_ids": torch.tensor([row])}
        if types.any():
            given["token_type_ids"] = torch.tensor(types[i : i + 1, : len(row)])
        if classifies:
            yield found[i], model(**given).logits[0]
        else:
            stack = getattr(model, "text_model", model.base_model)
            yield found[i, : len(row)], stack(**given).last_hidden_state[0]
        for _, more in further:
            yield more[i, : len(row)] if more.ndim == 3 else more[i], further_output(model, given)


def decoder_pairs(model, graphs, width, is_fixed):
    """The rows are padded on the right, on the left, and on both sides."""
    rows = draw_rows([1, 9, width - STEPS])
    following = np.array(draw_rows([STEPS] * len(rows)))
    if is_fixed:
        ids, mask = padded(rows, width, [0, 5, 0])
        outputs = graphs[0](input_ids=ids, position_ids=positions_of(mask), attention_mask=mask)
        first = outputs["logits"][:, None]
        decoder = FixedDecoder(graphs[1], mask, **as_past(outputs))
    else:
        decoder = DynamicDecoder(graphs[0], len(rows))
        starts = [width - len(row) for row in rows]
        every = decoder.feed_many(*padded(rows, width, starts))
        first = [every[i, start:] for i, start in enumerate(starts)]
    later = [decoder.feed(tokens) for tokens in following.T]
    for i, row in enumerate(rows):  # shortest first, since a dynamic NTK table only grows
        wanted = model(torch.tensor([row]), use_cache=True)
        yield first[i], wanted.logits[0, -len(first[i]) :]
        for step, token in enumerate(following[i]):
            wanted = model(torch.tensor([[token]]), past_key_values=wanted.past_key_values)
            yield later[step][i], wanted.logits[0, 0]


def translator_pairs(model, graphs, width, is_fixed):
    rows = draw_rows([1, 9, width])
    targets = np.array(draw_rows([width] * len(rows)))
    ids, mask = padded(rows, width)
    encoded = graphs[0](input_ids=ids, attention_mask=mask)
    source = as_past(encoded) | {"encoder_attention_mask": mask}
    if is_fixed:
        decoder, first = FixedDecoder(graphs[1], np.zeros_like(mask), **source), 0
        found = []
    else:
        decoder, first = DynamicDecoder(graphs[1], len(rows), **source), width - STEPS
        found = [decoder.feed_many(*padded(targets[:, :first], first))]
    found = np.hstack(found + [decoder.feed(tokens)[:, None] for tokens in targets.T[first:]])
    for i, row in enumerate(rows):
        wanted = model(torch.tensor([row]), decoder_input_ids=torch.tensor(targets[i : i + 1]))
        yield found[i], wanted.logits[0]
        yield encoded["last_hidden_state"][i, : len(row)], wanted.encoder_last_hidden_state[0]


def compare(case, is_fixed, tmp_path, *options, consumer=Runtime):
    """Returns the largest difference and the largest value."""
    folder = tiny.checkpoint(case, tmp_path)
    model = LOADERS[tiny.expected(case)["checkpoint"]](folder)
    width = exports.LONGEST_FIXED.get(case, 48) if is_fixed else 48
    options += ("--for", "fill") * type(model).__name__.endswith("MaskedLM")
    paths = export(folder, tmp_path / "out", *(fixed(width, 3) if is_fixed else []), *options)
    for path in paths:
        check(path, is_fixed)
    graphs = [consumer(path) for path in paths]
    decodes = any(name.startswith("past_key_values") for name in graphs[-1].inputs)
    pairs_of = decoder_pairs if decodes else encoder_pairs
    if decodes and model.config.is_encoder_decoder:
        pairs_of = translator_pairs
    pairs = [(found, wanted.numpy()) for found, wanted in pairs_of(model, graphs, width, is_fixed)]
    assert all(found.shape == wanted.shape and found.dtype == "f4" for found, wanted in pairs)
    return np.max([[np.abs(a - b).max(), np.abs(b).max()] for a, b in pairs], axis=0)


SHAPES = pytest.mark.parametrize("is_fixed", [False, True], ids=["dynamic", "fixed"])


@SHAPES
@pytest.mark.parametrize("case", cases(QUICK))
def test_float32(case, is_fixed, tmp_path, record_property):
    difference, _ = compare(case, is_fixed, tmp_path)
    record_property("difference", difference)
    assert difference <= 1e-4


@SHAPES
@pytest.mark.parametrize("case", cases("albert gpt2 mt5 qwen3"))
def test_float16(case, is_fixed, tmp_path, record_property):
    difference, largest = compare(case, is_fixed, tmp_path, "--math", "fp16")
    record_property("share", difference / largest)
    assert difference <= largest / 100


def test_float16_holds_a_feed_forward_output_past_its_range(tmp_path):
    """Flan-T5-small's reaches 84,000."""
    folder = tiny.checkpoint("t5-gated", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    tensors["encoder.block.0.layer.1.DenseReluDense.wo.weight"] *= 2**15
    tiny.write_tensors(folder / "model.safetensors", tensors)
    ids, mask = padded(draw_rows([20]), 20)
    wanted = checkpoints.load(folder).encoder(torch.tensor(ids), output_hidden_states=True)
    assert wanted.hidden_states[1].abs().max() > np.finfo(np.float16).max
    encoder = Literal(export(folder, tmp_path / "out", "--math", "fp16")[0])
    found = encoder(input_ids=ids, attention_mask=mask)["last_hidden_state"]
    wanted = wanted.last_hidden_state.numpy()
    np.testing.assert_allclose(found, wanted, 0, np.abs(wanted).max() / 100)


@pytest.mark.exhaustive
@pytest.mark.parametrize("opset", range(13, 22))
@pytest.mark.parametrize("case", ["bert", "gpt2", "qwen3"])
def test_every_opset(case, opset, tmp_path):
    assert compare(case, opset % 2 == 0, tmp_path, "--opset", opset)[0] <= 1e-4


@SHAPES
@pytest.mark.parametrize("case", ["albert", "gpt2", "mistral", "t5"])
def test_openvino(case, is_fixed, tmp_path):
    assert compare(case, is_fixed, tmp_path, consumer=OpenVino)[0] <= 1e-4
