"""Each key that transformers knows is honoured, is without effect there, or is refused by name."""

import copy
import dataclasses
import json
import random

import pytest
import reference  # noqa: F401 (it quietens transformers)
import torch
import transformers

import checkpoints
import tiny
from checkpoints import encoders, runs
from harness import fails, rows, run

exhaustive = pytest.mark.exhaustive

# ---- GenerationConfig ----

PROMPTS = runs.random_rows([1, 3, 12], 60)
ENDS = list(range(1, 60, 9))
GREEDY, BEAMS = {}, {"num_beams": 3}
OFTEN = list(range(3, 60, 2))

# Values that change some row of both tiny models, in the search that is given.
HONOURED = {
    "max_length": (14, GREEDY | {"max_new_tokens": None}),
    "max_new_tokens": (2, GREEDY),
    "min_length": (14, GREEDY),
    "min_new_tokens": (9, GREEDY),
    "early_stopping": (
        True,
        BEAMS | {"length_penalty": 2.0, "eos_token_id": list(range(1, 60, 2))},
    ),
    "max_time": (0, GREEDY),
    "num_beams": (3, GREEDY),
    "repetition_penalty": (0.3, GREEDY),
    "encoder_repetition_penalty": (4.0, GREEDY),
    "length_penalty": (-1.0, BEAMS | {"eos_token_id": list(range(1, 60, 2))}),
    "no_repeat_ngram_size": (1, GREEDY | {"repetition_penalty": 0.3}),
    "encoder_no_repeat_ngram_size": (1, GREEDY | {"encoder_repetition_penalty": 4.0}),
    "bad_words_ids": ([[i] for i in OFTEN] + [[i, i] for i in range(60)], GREEDY),
    "renormalize_logits": (True, BEAMS | {"repetition_penalty": 3.0}),
    "forced_bos_token_id": (8, GREEDY),
    "forced_eos_token_id": (8, GREEDY | {"eos_token_id": 0}),
    "exponential_decay_length_penalty": ([1, 1.6], GREEDY | {"eos_token_id": 2}),
    "suppress_tokens": (OFTEN, GREEDY),
    "begin_suppress_tokens": ([*range(2, 8), *range(9, 58)], GREEDY),
    "sequence_bias": ([[[5], 1.0], [[5], 6.0], [[5, 5], -9.0], [[5, 8], 9.0]], GREEDY),
    "eos_token_id": (list(range(60)), GREEDY),
}
# Other tests have these, since they need draws, a tokenizer or another kind of row.
TESTED_ELSEWHERE = {
    *["do_sample", "temperature", "top_k", "top_p", "min_p", "top_h", "typical_p"],
    *["epsilon_cutoff", "eta_cutoff", "stop_strings", "bos_token_id", "decoder_start_token_id"],
}
REFUSED = {
    "token_healing": (True, GREEDY),
    "guidance_scale": (1.5, GREEDY),
    "watermarking_config": ({"bias": 2.0}, GREEDY),
    "num_return_sequences": (2, BEAMS),
    "penalty_alpha": (0.6, GREEDY),
    "dola_layers": ("high", GREEDY),
    "num_beam_groups": (3, BEAMS),
    "constraints": ([{}], BEAMS),
    "force_words_ids": ([[5]], BEAMS),
}
WITHOUT_EFFECT = {
    "use_cache": False,
    "cache_implementation": "static",
    "cache_config": {},
    "max_cache_len": 64,
    "remove_invalid_values": True,
    "pad_token_id": 3,
    "diversity_penalty": 1.0,
    "disable_compile": True,
    "prefill_chunk_size": 64,
    "prompt_lookup_num_tokens": 3,
    "max_matching_ngram_size": 3,
    "low_memory": False,
    "_from_model_config": True,
    "_commit_hash": "0",
    "transformers_version": "5.0.0",
    **dict.fromkeys(["output_attentions", "output_hidden_states", "output_scores"], True),
    **dict.fromkeys(["output_logits", "return_dict_in_generate"], True),
}
# These are for a second model, or can't be written in a file.
NOT_FOR_ONE_MODEL = {
    *["is_assistant", "num_assistant_tokens", "num_assistant_tokens_schedule", "use_mtp"],
    *["assistant_confidence_threshold", "assistant_early_exit", "assistant_lookbehind"],
    *["target_lookbehind", "assistant_ensemble_weight", "speculation_type"],
    *["compile_config", "continuous_batching_config"],
}


def test_every_generation_key_is_listed():
    listed = [*HONOURED, *TESTED_ELSEWHERE, *REFUSED, *WITHOUT_EFFECT, *NOT_FOR_ONE_MODEL]
    assert sorted(listed) == sorted(vars(transformers.GenerationConfig()))


def with_settings(case, scratch, settings):
    """The model's words are cut to 60, so that random lists of them matter."""
    folder = tiny.checkpoint(case, scratch, vocab_size=60)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    words = ("embed_tokens.weight", "lm_head.weight", "shared.weight")
    cut = {name: t[:60] if name.endswith(words) else t for name, t in tensors.items()}
    tiny.write_tensors(folder / "model.safetensors", cut)
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").unlink()
    defaults = {"max_new_tokens": 12, "eos_token_id": ENDS, "decoder_start_token_id": 0}
    (folder / "generation_config.json").write_text(json.dumps(defaults | settings))
    return folder


def generated(folder):
    """transformers' ids, once they are known to be loquo's."""
    model = checkpoints.load(folder)
    wanted = [runs.search(model, None, row)[1] for row in PROMPTS]
    tiny.assert_matches(rows("generate", folder, stdin=PROMPTS), wanted)
    return wanted


@pytest.mark.parametrize("case", ["llama", pytest.param("t5-gated", marks=exhaustive)])
@pytest.mark.parametrize("key", HONOURED)
def test_an_honoured_generation_key(key, case, tmp_path):
    value, search = HONOURED[key]
    wanted = generated(with_settings(case, tmp_path / "with", search | {key: value}))
    if case == "llama":
        plain = with_settings(case, tmp_path / "without", search)
        assert [{"ids": row["ids"]} for row in rows("generate", plain, stdin=PROMPTS)] != wanted


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[exhaustive] * (seed >= 4)) for seed in range(80)]
)
def test_generation_keys_together(seed, tmp_path):
    draw = random.Random(seed)
    keys = set(HONOURED) - {"max_length", "max_time", "eos_token_id", "num_beams"}
    settings = {key: HONOURED[key][0] for key in draw.sample(sorted(keys), 6)}
    if seed % 4 > 1:
        settings |= BEAMS
        settings.pop("encoder_repetition_penalty", None)  # transformers applies it to one beam
    if "exponential_decay_length_penalty" in settings:
        # transformers makes NaN of an end token that is banned.
        settings = {"eos_token_id": 2} | {
            key: value
            for key, value in settings.items()
            if not key.startswith(("min_", "forced_")) and "ngram" not in key
        }
    generated(with_settings(["llama", "t5-gated"][seed % 2], tmp_path, settings))


@pytest.mark.parametrize("key", REFUSED)
def test_a_refused_generation_key(key, tmp_path):
    value, search = REFUSED[key]
    folder = with_settings("llama", tmp_path, search | {key: value})
    fails("generate", folder, stdin=PROMPTS, saying=key)


@pytest.mark.parametrize("key", [pytest.param(key, marks=exhaustive) for key in WITHOUT_EFFECT])
def test_a_generation_key_without_effect(key, tmp_path):
    generated(with_settings("llama", tmp_path, {key: WITHOUT_EFFECT[key]}))


@pytest.mark.parametrize("form", [str, lambda text: ["never said", text]], ids=["one", "several"])
def test_stop_strings(form, tmp_path):
    folder = tiny.checkpoint("gpt2", tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    row = {"input_ids": tokenizer.encode("The kettle is")}
    settings = {"max_new_tokens": 30, "suppress_tokens": [*range(64), *range(92, 257)]}
    tiny.update_json(folder / "generation_config.json", settings)
    whole = runs.search(checkpoints.load(folder), tokenizer, row)[1]
    stop = whole["text"][9:13]
    tiny.update_json(folder / "generation_config.json", {"stop_strings": form(stop)})
    model, prompt = checkpoints.load(folder), torch.tensor([row["input_ids"]])
    wanted = model.generate(prompt, tokenizer=tokenizer)[0, prompt.shape[1] :].tolist()
    (result,) = rows("generate", folder, stdin=[row])
    assert result["ids"] == wanted != whole["ids"]
    assert (result["text"], result["finish_reason"]) == (whole["text"].split(stop)[0], "stop")


# ---- Config classes ----

ARCHITECTURES = [
    "gpt2", "t5-gated", "distilbert", "gpt_bigcode", "llama", "mistral", "qwen2", "qwen3", "glm",
    "glm4", "phi3", "t5", "mt5", "bert", "albert", "roberta", "xlm-roberta",
    "gpt_neox", "opt", "granite", "smollm3", "olmo2", "olmo3", "starcoder2", "ministral",
    "ministral3", "gemma", "gemma2", "gemma3_text", "gemma4_text", "qwen3_moe", "mixtral",
    "granitemoe", "gpt_oss", "deepseek_v3", "glm4_moe", "glm4_moe_lite", "qwen3_next",
    "qwen3_5_text", "qwen3_5_moe_text", "lfm2", "nemotron_h-experts", "granitemoehybrid",
]  # fmt: skip
# Keys that transformers reads from any config, though no class declares them.
UNDECLARED = {"is_causal": [True, False], "head_dim": [2], "partial_rotary_factor": [0.5]}
# For those whose value doesn't suggest another.
OTHER_VALUES = {
    "architectures": [],
    "transformers_version": ["4.0.0"],
    "dtype": ["float16"],
    "id2label": [],
    "label2id": [{"a": 0}],
    "problem_type": ["regression", "multi_label_classification"],
    "rope_parameters": [
        {"rope_type": "default", "rope_theta": 33.0},
        {"rope_type": "linear", "factor": 3.0},
    ],
    "layer_types": [["sliding_attention", "full_attention"], ["full_attention"] * 2],
    "feed_forward_proj": ["gated-silu", "gated-relu", "gelu"],
    "summary_type": ["mean"],
    "summary_activation": ["tanh"],
    "sliding_window": [3, None],
    "n_inner": [7],
    "use_bidirectional_attention": [True, "all", "vision"],
    "mlp_layer_types": [["sparse", "sparse"]],
    "position_embedding_type": ["rope", None],
    "mamba_ssm_cache_dtype": ["float16"],
    "time_step_limit": [[0.05, 0.3]],
    **{key: [None, 2.0] for key in ["final_logit_softcapping", "attn_logit_softcapping"]},
    **{key: [[0], [1, 1, 0]] for key in ["mlp_only_layers", "full_attn_idxs", "no_rope_layers"]},
    **{key: [["mamba", "moe", "mlp"]] for key in ["layers_block_type", "mtp_layers_block_type"]},
    **{key: [None, 3] for key in ["q_lora_rank", "top_k_experts"]},
    "classifier_dropout": [0.5],
    **{f"{role}_token_id": [5] for role in ["bos", "eos", "pad"]},
}
IDS = runs.random_rows([19], 60)


def other_values(key, value):
    if key in OTHER_VALUES | UNDECLARED and (key != "head_dim" or value is None):
        return (OTHER_VALUES | UNDECLARED)[key]
    if isinstance(value, str) and "act" in key:
        return ["relu", "gelu_fast", "quick_gelu", "mish"]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, float):
        return [0.3]
    if value is None and key in ["num_experts", "moe_intermediate_size"]:
        return [3]
    assert isinstance(value, int), f"no other value is known for {key}"
    return sorted({1, value + 1, value * 2} - {value})


def answer(model):
    """A command, its options and the reference's result."""
    if model.config.model_type.endswith("t5"):
        check = runs.greedy_to(6, IDS)
    else:
        check = runs.score(IDS) if model.can_generate() else encoders.embed(IDS)
        if type(model).__name__.endswith("Classification"):
            check = encoders.classify(IDS)
    wanted = check.expect(model, None, IDS[0])
    wanted.pop("probabilities", None)
    return [check.command, *check.options], wanted


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[exhaustive] * (i > 2)) for i, c in enumerate(ARCHITECTURES)]
)
def test_every_config_key(case, tmp_path):
    """The weights stay, so most other sizes fit neither side. loquo may then refuse a tensor."""
    folder = tiny.checkpoint(case, tmp_path)
    written = json.loads((folder / "config.json").read_text())
    model = checkpoints.load(folder)
    (command, *options), _ = answer(model)
    config = model.config
    keys = {field.name for field in dataclasses.fields(config)}
    # Nemotron-H's reference limits the steps of prompts by a key that is only for initialisation.
    keys -= {"time_step_min", "time_step_limit"} if config.model_type == "nemotron_h" else set()
    faults = []
    for key in sorted(keys | set(config.attribute_map) | set(UNDECLARED)):
        for value in other_values(key, vars(config).get(config.attribute_map.get(key, key))):
            (folder / "config.json").write_text(json.dumps(written | {key: copy.deepcopy(value)}))
            result = run(command, folder, "--json", *options, stdin=IDS, status=None)
            if result.returncode:
                names = [
                    key,
                    config.attribute_map.get(key, key),
                    "tensor ",
                    "context",
                    "limit",
                    "would rotate",
                ]
                if not any(name in result.stderr for name in names):
                    faults.append(f"{key}={value} is refused as: {result.stderr}")
                continue
            try:
                wanted = answer(checkpoints.load(folder))[1]
            except Exception:  # a config that transformers can't run has no answer to differ from
                continue
            try:
                tiny.assert_matches([json.loads(result.stdout)], [wanted], 1e-3)
            except AssertionError:
                faults.append(f"{key}={value} gives another answer")
    assert not faults, "\n".join(faults)
