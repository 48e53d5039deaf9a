"""Mixtures of experts, each stored as it is published."""

from checkpoints import Variant
from checkpoints.relatives import GRANITE, YARN
from checkpoints.shapes import BRIEF, TEXT, decoder, without

LOCAL = {"num_local_experts": 5, "num_experts_per_tok": 2, "intermediate_size": 11}
QWEN = {"num_experts": 5, "num_experts_per_tok": 3, "moe_intermediate_size": 9}
SIGMOID = {
    "n_routed_experts": 6,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 7,
    "n_group": 3,
    "topk_group": 2,
    "routed_scaling_factor": 1.7,
}
LATENT = without(TEXT, "head_dim") | {
    "num_key_value_heads": 4,
    "kv_lora_rank": 18,
    "q_lora_rank": 13,
    "qk_nope_head_dim": 5,
    "qk_rope_head_dim": 6,
    "v_head_dim": 7,
    "rms_norm_eps": 0.01,
}


def with_drafting_layer(tensors):
    last = {name: tensor for name, tensor in tensors.items() if ".layers.1.self_attn." in name}
    return tensors | {name.replace(".1.", ".2."): tensor.clone() for name, tensor in last.items()}


def past_the_clamps(tensors):
    """A few of each expert's gates and ups get large biases, and count for less in its result."""
    for name, tensor in tensors.items():
        if name.endswith("gate_up_proj_bias"):
            tensor[:, :4] += tensor.new_tensor([6.5, 0, 1, -6.5])
            tensor[:, 5] += 6.5
            tensors[name.replace("gate_up_proj_bias", "down_proj")][:, :3] /= 8
    return tensors


qwen3_moe = decoder(
    "qwen3_moe",
    "Qwen3Moe",
    TEXT | QWEN | {"num_hidden_layers": 4, "decoder_sparse_step": 2, "mlp_only_layers": [3]},
)
deepseek = decoder(
    "deepseek_v3",
    "DeepseekV3",
    LATENT
    | SIGMOID
    | {"first_k_dense_replace": 1, "rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}},
    edit=with_drafting_layer,
)

CASES = [
    qwen3_moe,
    Variant("qwen3_moe-normalized", qwen3_moe, {"norm_topk_prob": True}, BRIEF),
    decoder("mixtral", "Mixtral", TEXT | LOCAL),
    decoder("mixtral", "Mixtral", TEXT | LOCAL, "mixtral-fused", original_format=False),
    decoder("granitemoe", "GraniteMoe", GRANITE | LOCAL),
    decoder(
        "gpt_oss",
        "GptOss",
        TEXT | LOCAL | {"sliding_window": 13, "rope_scaling": YARN | {"truncate": False}},
        edit=past_the_clamps,
    ),
    deepseek,
    Variant(
        "deepseek_v3-halves", deepseek, {"rope_interleave": False, "norm_topk_prob": False}, BRIEF
    ),
    decoder(
        "glm4_moe",
        "Glm4Moe",
        TEXT | SIGMOID | {"use_qk_norm": True, "attention_bias": True, "n_shared_experts": 2},
        edit=with_drafting_layer,
    ),
    decoder(
        "glm4_moe_lite",
        "Glm4MoeLite",
        LATENT | SIGMOID | {"q_lora_rank": None, "n_group": 1, "topk_group": 1},
    ),
]
