"""Today's decoders, with the sizes and settings of their tiny checkpoints drawn at random."""

import random

import pytest
import reference  # noqa: F401 (it quietens transformers)

import tiny
from checkpoints import Case, experts, gemma, hybrids, nested, relatives, runs
from harness import rows

BASES = [
    case
    for module in [hybrids, experts, gemma, nested, relatives]
    for case in module.CASES
    if isinstance(case, Case)
]
IN_CI = ["qwen3_next", "nemotron_h-experts", "gpt_oss", "deepseek_v3", "gemma4_text"]
# Each is redrawn where the tiny checkpoint sets it.
SIZES = {
    "intermediate_size": (5, 140),
    "ffn_dim": (5, 140),
    "block_ff_dim": (9, 140),
    "moe_intermediate_size": (3, 70),
    "shared_intermediate_size": (3, 70),
    "shared_expert_intermediate_size": (3, 70),
    "moe_shared_expert_intermediate_size": (3, 70),
    "moe_latent_size": (3, 40),
    "num_experts": (3, 20),
    "num_local_experts": (3, 20),
    "num_experts_per_tok": (1, 3),
    "top_k_experts": (1, 3),
    "sliding_window": (2, 70),
    "query_pre_attn_scalar": (8, 40),
    "hidden_size_per_layer_input": (2, 20),
    "kv_lora_rank": (4, 70),
    "q_lora_rank": (4, 70),
    "qk_nope_head_dim": (1, 20),
    "v_head_dim": (1, 20),
    "linear_key_head_dim": (3, 40),
    "linear_value_head_dim": (3, 70),
    "mamba_head_dim": (3, 50),
    "ssm_state_size": (2, 40),
    "mamba_d_state": (2, 40),
}
TAPS = {
    "qwen3_": "linear_conv_kernel_dim",
    "lfm2": "conv_L_cache",
    "nemotron_h": "conv_kernel",
    "granitemoehybrid": "mamba_d_conv",
}
FLAGS = [
    "attention_bias",
    "norm_topk_prob",
    "use_qk_norm",
    "rope_interleave",
    "conv_bias",
    "mlp_bias",
    "use_bias",
    "use_conv_bias",
    "mamba_proj_bias",
    "enable_bias",
    "use_parallel_residual",
]


def redrawn(base, draw):
    config = dict(base.config)
    text = config
    if "text_config" in config:
        text = config["text_config"] = dict(config["text_config"])
    text |= {key: draw.randint(*bounds) for key, bounds in SIZES.items() if text.get(key)}
    text |= {key: draw.random() < 0.5 for key in FLAGS}
    config["tie_word_embeddings"] = draw.random() < 0.5
    text |= {key: draw.randint(2, 5) for start, key in TAPS.items() if base.name.startswith(start)}
    if "num_key_value_heads" in text and "kv_lora_rank" not in text:
        text["num_key_value_heads"] = draw.choice([1, 2, 4])
    if "linear_num_key_heads" in text:
        text["linear_num_key_heads"] = draw.choice([1, 2, 4])
    if "n_group" in text:
        groups = draw.randint(1, 4)
        sizes = {"n_group": groups, "topk_group": draw.randint(1, groups)}
        text |= sizes | {"n_routed_experts": groups * draw.randint(3, 5)}
    return config


@pytest.mark.parametrize(
    ("base", "seed"),
    [
        pytest.param(
            base,
            seed,
            id=f"{base.name}-{seed}",
            marks=[pytest.mark.exhaustive] * (seed > 0 or base.name not in IN_CI),
        )
        for seed in range(5)
        for base in BASES
    ],
)
def test_scores_and_tokens_match_transformers(base, seed, tmp_path):
    draw = random.Random(f"{base.name} {seed}")
    prompts = runs.random_rows([draw.randint(1, 20), draw.randint(60, 110)], 67)
    checks = [runs.score(prompts), runs.beams(prompts, "--max-new-tokens", 6, max_new_tokens=6)]
    case = Case(
        "model", redrawn(base, draw), checks, seed=seed, original_format=draw.random() < 0.5
    )
    for run in case.write(tmp_path)["runs"]:
        results = rows(run["command"], tmp_path / case.name, *run["options"], stdin=run["rows"])
        tiny.assert_matches(results, run["expected"], 1e-3)
