"""Models of random shapes and settings, which the fixed tiny checkpoints may miss."""

import random

import pytest
import reference  # noqa: F401 (it quietens transformers)

import checkpoints
import tiny
from checkpoints import Case, runs
from checkpoints.t5 import TOKENS, load_unscaled, with_own_head
from harness import rows

VOCABULARY = 83
CONTEXT = 150
RELATIVES = ["Llama", "Mistral", "Qwen2", "Qwen3", "Glm", "Glm4", "Phi3"]
FAMILIES = [*RELATIVES, "GPT2", "GPTBigCode", "T5", "MT5", "UMT5"]


def rope_scaling(draw, family, pairs):
    original = {"original_max_position_embeddings": draw.choice([16, 40, 64])}
    factor = {"factor": draw.choice([1.5, 4.0])}
    lists = {key: [draw.uniform(1, 5) for _ in range(pairs)] for key in ["short", "long"]}
    kinds = {
        "default": {},
        "longrope": original | {f"{key}_factor": value for key, value in lists.items()},
        "linear": factor,
        "dynamic": factor,
        "llama3": original | factor | {"low_freq_factor": 1.0, "high_freq_factor": 3.0},
        "yarn": original | factor | {"truncate": draw.random() < 0.5},
    }
    kind = draw.choice(list(kinds)[: 2 if family == "Phi3" else None])
    context = {"max_position_embeddings": 100} if kind == "dynamic" else {}
    at_the_top = original if family == "Phi3" else {}
    return {"rope_scaling": {"rope_type": kind, **kinds[kind]}} | context | at_the_top


def relative(draw, family):
    head_sizes = [8, 12] if family == "Phi3" else [8, 12, 20, 64, 68]
    key_heads, head_size = draw.randint(1, 3), draw.choice(head_sizes)
    heads = key_heads * draw.choice([1, 2, 3, 7])
    config = {
        "model_type": family.lower(),
        "architectures": [f"{family}ForCausalLM"],
        "max_position_embeddings": CONTEXT,
        "hidden_size": heads * (head_size if family == "Phi3" else draw.randint(2, 7)),
        "intermediate_size": draw.randint(5, 140),
        "num_hidden_layers": draw.randint(1, 3),
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
        "head_dim": head_size,
        "hidden_act": draw.choice(["silu", "gelu", "gelu_new", "relu"]),
        "rope_theta": draw.choice([100.0, 1e4, 1e6]),
        "tie_word_embeddings": draw.random() < 0.5,
        "pad_token_id": None,
    }
    if family in ["Llama", "Qwen3", "Glm", "Glm4"]:
        config["attention_bias"] = draw.random() < 0.5
    if family in ["Mistral", "Qwen2", "Qwen3", "Phi3"]:
        config["sliding_window"] = draw.choice([None, 2, 16, 17, 64, 65])
    if family in ["Qwen2", "Qwen3"]:
        config |= {"use_sliding_window": True, "max_window_layers": draw.randint(0, 2)}
    pairs = head_size // (4 if family.startswith("Glm") else 2)
    return config | rope_scaling(draw, family, pairs)


def gpt(draw, family):
    heads = draw.randint(1, 5)
    config = {
        "n_positions": CONTEXT,
        "n_head": heads,
        "n_embd": heads * draw.randint(3, 17),
        "n_layer": draw.randint(1, 3),
        "n_inner": draw.choice([None, 31, 129]),
        "activation_function": draw.choice(["gelu", "gelu_new", "gelu_pytorch_tanh", "relu"]),
        "tie_word_embeddings": draw.random() < 0.5,
        "bos_token_id": 0,
    }
    if family == "GPT2":
        return config | {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}
    names = {"model_type": "gpt_bigcode", "architectures": ["GPTBigCodeForCausalLM"]}
    return config | names | {"multi_query": draw.random() < 0.5}


def t5(draw, family):
    return TOKENS | {
        "model_type": family.lower(),
        "architectures": [f"{family}ForConditionalGeneration"],
        "d_model": draw.randint(8, 30),
        "d_kv": draw.randint(3, 9),
        "d_ff": draw.randint(5, 140),
        "num_heads": draw.randint(1, 5),
        "num_layers": draw.randint(1, 3),
        "num_decoder_layers": draw.randint(1, 3),
        "relative_attention_num_buckets": draw.choice([8, 14, 32]),
        "relative_attention_max_distance": draw.choice([24, 50, 128]),
        "feed_forward_proj": draw.choice(["relu", "gated-gelu", "gated-silu"]),
        "tie_word_embeddings": False,
        "is_encoder_decoder": True,
    }


def search_rules(draw):
    choices = {
        "length_penalty": [-1.0, 0.0, 0.6, 2.0],
        "early_stopping": [True, "never"],
        "no_repeat_ngram_size": [1, 2, 3],
        "repetition_penalty": [0.8, 1.5],
        "min_new_tokens": [1, 6],
        "forced_eos_token_id": [1],
        "suppress_tokens": [list(range(5, VOCABULARY, 4))],
    }
    rules = {key: draw.choice(values) for key, values in choices.items() if draw.random() < 0.3}
    ends = draw.sample(range(1, VOCABULARY), draw.choice([1, 3, 9]))
    return rules | {"eos_token_id": ends, "num_beams": draw.randint(2, 5)}


def random_case(seed):
    draw = random.Random(seed)
    family = FAMILIES[seed % len(FAMILIES)]
    is_t5 = family.endswith("T5")
    config = (t5 if is_t5 else relative if family in RELATIVES else gpt)(draw, family)
    config |= {"vocab_size": VOCABULARY, "eos_token_id": 1}
    # transformers' cache fails a long Phi-3 row, and a T5 whose decoder is the deeper stack. Only
    # under dynamic scaling does the answer depend on there being one.
    cache = {"use_cache": config.get("rope_scaling", {}).get("rope_type") == "dynamic"}
    prompts = runs.random_rows([draw.randint(1, 20), draw.randint(20, 130)], VOCABULARY)
    searched = runs.beams(prompts, "--max-new-tokens", 12, max_new_tokens=12, **cache)
    return Case(
        "model",
        config,
        [runs.encoder_states(prompts) if is_t5 else runs.score(prompts), searched],
        files={"generation_config.json": (TOKENS if is_t5 else {}) | search_rules(draw)},
        edit=with_own_head if is_t5 else None,
        load=load_unscaled if family == "UMT5" else checkpoints.load,
        seed=seed,
    )


SEEDS = [
    pytest.param(seed, marks=[pytest.mark.exhaustive] * (seed >= len(FAMILIES)))
    for seed in range(20 * len(FAMILIES))
]


@pytest.mark.parametrize("seed", SEEDS)
def test_scores_and_beams_match_transformers(seed, tmp_path):
    case = random_case(seed)
    for run in case.write(tmp_path)["runs"]:
        results = rows(run["command"], tmp_path / case.name, *run["options"], stdin=run["rows"])
        # Wide heads with lively weights make rounding errors of their own beyond 1e-4.
        tiny.assert_matches(results, run["expected"], 1e-3)
