"""The four generations of Gemma."""

from checkpoints import Variant
from checkpoints.shapes import BRIEF, TEXT, VOCABULARY, decoder

LATER = TEXT | {"sliding_window": 13, "query_pre_attn_scalar": 7}
GEMMA3 = LATER | {
    "num_hidden_layers": 3,
    "sliding_window_pattern": 2,
    "rope_theta": 900.0,
    "rope_local_base_freq": 50.0,
    "rope_scaling": {"rope_type": "linear", "factor": 2.0},
    "attn_logit_softcapping": 1.0,
}
KINDS = ["sliding_attention", "full_attention"]
GEMMA4 = TEXT | {
    "sliding_window": 13,
    "layer_types": KINDS,
    "head_dim": 6,
    "global_head_dim": 16,
    "final_logit_softcapping": 4.0,
    "hidden_size_per_layer_input": 0,
}
# As E2B has them.
SMALL = GEMMA4 | {
    "num_hidden_layers": 5,
    "layer_types": [KINDS[0], KINDS[1], KINDS[0], KINDS[0], KINDS[1]],
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 7,
    "vocab_size_per_layer_input": VOCABULARY,
}
# As 26B-A4B has them.
LARGE = GEMMA4 | {
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "enable_moe_block": True,
    "num_experts": 5,
    "top_k_experts": 2,
    "moe_intermediate_size": 9,
}


def with_unused_keys(tensors):
    """The published files have keys and values for the layers that share another's."""
    own = {
        name: tensor
        for name, tensor in tensors.items()
        if ".0.self_attn.k_" in name or ".0.self_attn.v_" in name
    }
    return tensors | {name.replace(".0.", ".3."): tensor.clone() for name, tensor in own.items()}


gemma3 = decoder("gemma3_text", "Gemma3", GEMMA3)

CASES = [
    decoder("gemma", "Gemma", TEXT),
    decoder(
        "gemma2", "Gemma2", LATER | {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 4.0}
    ),
    gemma3,
    Variant("gemma3_text-capped", gemma3, {"final_logit_softcapping": 2.0}, BRIEF),
    decoder("gemma4_text", "Gemma4", SMALL, edit=with_unused_keys),
]
