"""Decoders that need no op beyond Llama's and GPT-2's."""

import torch

from checkpoints import Variant
from checkpoints.shapes import BRIEF, TEXT, decoder, without

ONE_SIZE = without(TEXT, "head_dim", "num_key_value_heads") | {"hidden_size": 32}
GRANITE = TEXT | {
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.6,
    "attention_multiplier": 0.2,
    "logits_scaling": 1.5,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
MINISTRAL3 = TEXT | {
    "rope_parameters": YARN
    | {"rope_theta": 500.0, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.3}
}
OPT = without(ONE_SIZE, "intermediate_size") | {"ffn_dim": 23, "pad_token_id": 1}


def with_masks(tensors):
    """As Pythia was saved."""
    extras = {"bias": torch.ones(1, 1, 5, 5).tril().bool(), "masked_bias": torch.tensor(-1e9)}
    extras["rotary_emb.inv_freq"] = torch.ones(2)
    return tensors | {f"gpt_neox.layers.1.attention.{key}": value for key, value in extras.items()}


def without_prefix(tensors):
    return {name.removeprefix("model."): tensor for name, tensor in tensors.items()}


neox = decoder(
    "gpt_neox", "GPTNeoX", ONE_SIZE | {"rotary_pct": 0.5, "rotary_emb_base": 300}, edit=with_masks
)
smollm3 = decoder(
    "smollm3", "SmolLM3", TEXT | {"num_hidden_layers": 3, "no_rope_layers": [1, 0, 1]}
)

CASES = [
    neox,
    Variant("gpt_neox-in-turn", neox, {"use_parallel_residual": False}, BRIEF),
    decoder("opt", "OPT", OPT, dtype=torch.float16),
    decoder(
        "opt",
        "OPT",
        OPT | {"do_layer_norm_before": False, "word_embed_proj_dim": 11},
        "opt-projected",
        edit=without_prefix,
    ),
    decoder("granite", "Granite", GRANITE),
    smollm3,
    Variant(
        "smollm3-sliding",
        smollm3,
        {
            "no_rope_layers": None,
            "no_rope_layer_interval": 3,
            "use_sliding_window": True,
            "sliding_window": 9,
        },
        BRIEF,
    ),
    decoder("olmo2", "Olmo2", TEXT),
    decoder(
        "olmo3",
        "Olmo3",
        TEXT | {"num_hidden_layers": 4, "sliding_window": 13, "rope_scaling": YARN},
    ),
    decoder("starcoder2", "Starcoder2", TEXT | {"sliding_window": 19}),
    decoder(
        "ministral",
        "Ministral",
        TEXT | {"sliding_window": 11, "layer_types": ["full_attention", "sliding_attention"]},
    ),
    decoder("ministral3", "Ministral3", MINISTRAL3),
]
