"""Decoders with a running state."""

from checkpoints import Variant
from checkpoints.experts import LOCAL, QWEN, SIGMOID
from checkpoints.relatives import GRANITE
from checkpoints.shapes import BRIEF, TEXT, decoder, without

DELTA_NET = TEXT | {
    "num_hidden_layers": 3,
    "full_attention_interval": 2,
    "head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 7,
    "linear_value_head_dim": 5,
}
SHARED = QWEN | {"shared_expert_intermediate_size": 11}
LFM2 = without(TEXT, "intermediate_size") | {
    "num_hidden_layers": 3,
    "full_attn_idxs": [1],
    "block_ff_dim": 31,
    "block_multiple_of": 8,
    "block_ffn_dim_multiplier": 1.3,
    "conv_bias": True,
}
NEMOTRON = without(TEXT, "num_hidden_layers") | {
    "hybrid_override_pattern": "M-M*",
    "mamba_num_heads": 4,
    "mamba_head_dim": 6,
    "ssm_state_size": 5,
    "n_groups": 2,
    "chunk_size": 16,
    "time_step_min": 1e-9,  # transformers applies it to prompts alone
}
NEMOTRON_EXPERTS = SIGMOID | {
    "hybrid_override_pattern": "ME*",
    "moe_shared_expert_intermediate_size": 11,
    "moe_latent_size": 13,
    "use_bias": True,
    "mlp_bias": True,
}
HYBRID = (
    GRANITE
    | LOCAL
    | {
        "num_hidden_layers": 3,
        "layer_types": ["mamba", "attention", "mamba"],
        "shared_intermediate_size": 13,
        "position_embedding_type": "nope",
        "mamba_n_heads": 8,
        "mamba_n_groups": 2,
        "mamba_d_state": 6,
        "mamba_chunk_size": 16,
    }
)

hybrid = decoder("granitemoehybrid", "GraniteMoeHybrid", HYBRID)

CASES = [
    decoder(
        "qwen3_next",
        "Qwen3Next",
        DELTA_NET | SHARED | {"mlp_only_layers": [1], "norm_topk_prob": False},
    ),
    decoder(
        "qwen3_5_text", "Qwen3_5", DELTA_NET | {"linear_conv_kernel_dim": 3, "attention_bias": True}
    ),
    decoder("qwen3_5_moe_text", "Qwen3_5Moe", DELTA_NET | SHARED),
    decoder("lfm2", "Lfm2", LFM2),
    decoder("nemotron_h", "NemotronH", NEMOTRON),
    decoder("nemotron_h", "NemotronH", NEMOTRON | NEMOTRON_EXPERTS, "nemotron_h-experts"),
    hybrid,
    Variant(
        "granitemoehybrid-limited",
        hybrid,
        {"position_embedding_type": "rope", "time_step_limit": [0.05, 0.3]},
        BRIEF,
    ),
    decoder(
        "granitemoehybrid",
        "GraniteMoeHybrid",
        HYBRID | {"num_local_experts": 0, "mamba_conv_bias": False},
        "granitemoehybrid-dense",
    ),
]
