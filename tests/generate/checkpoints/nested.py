"""Checkpoints whose text part lies beside other towers, under the published names."""

import torch

from checkpoints import vocabularies
from checkpoints.experts import QWEN
from checkpoints.gemma import GEMMA3, GEMMA4, LARGE
from checkpoints.hybrids import DELTA_NET, SHARED
from checkpoints.relatives import MINISTRAL3
from checkpoints.shapes import TEXT, nested, without

TOWER = {
    "hidden_size": 8,
    "intermediate_size": 4,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "patch_size": 2,
    "image_size": 4,
}
QWEN_TOWER = {
    "depth": 1,
    "hidden_size": 8,
    "num_heads": 1,
    "patch_size": 2,
    "intermediate_size": 4,
    "out_hidden_size": 20,
}
QWEN3_TOWER = QWEN_TOWER | {"num_position_embeddings": 4, "deepstack_visual_indexes": []}
GEMMA4_TOWER = without(TOWER, "image_size") | {
    "num_key_value_heads": 1,
    "head_dim": 8,
    "position_embedding_size": 4,
}
# These configs are flat, and their heads share the width.
QWEN2_VL = without(TEXT, "head_dim") | {
    "hidden_size": 48,
    "rope_scaling": {"type": "mrope", "mrope_section": [1, 2, 3]},
}


def three_axes(*sections, **more):
    return {
        "rope_parameters": {
            "rope_type": "default",
            "mrope_interleaved": True,
            "mrope_section": list(sections),
            **more,
        }
    }


def parts(text, tower, **outer):
    return {"text_config": text, "vision_config": tower, **outer}


def with_drafting_layer(tensors):
    return tensors | {"mtp.fc.weight": torch.ones(2, 2)}


def experts_by_columns(tensors):
    fused = ("experts.gate_up_proj", "experts.down_proj")
    return {
        name: tensor.mT.contiguous() if name.endswith(fused) else tensor
        for name, tensor in tensors.items()
    }


QWEN3_VL = TEXT | three_axes(2, 2, 2)
QWEN3_5 = DELTA_NET | three_axes(1, 1, 0, rope_theta=300.0, partial_rotary_factor=0.25)
QWEN3_5_CHAT = QWEN3_5 | {"vocab_size": vocabularies.SIZE, "max_position_embeddings": 4096}

CASES = [
    nested(
        "qwen2_vl",
        "Qwen2VL",
        QWEN2_VL
        | {
            "vision_config": {
                "depth": 1,
                "embed_dim": 8,
                "num_heads": 1,
                "patch_size": 2,
                "hidden_size": 8,
            }
        },
    ),
    nested(
        "qwen2_5_vl",
        "Qwen2_5_VL",
        QWEN2_VL | {"vision_config": QWEN_TOWER, "tie_word_embeddings": True},
    ),
    nested("qwen3_vl", "Qwen3VL", parts(QWEN3_VL, QWEN3_TOWER, tie_word_embeddings=True)),
    nested(
        "qwen3_vl_moe", "Qwen3VLMoe", parts(QWEN3_VL | QWEN, QWEN3_TOWER), edit=experts_by_columns
    ),
    nested(
        "qwen3_5",
        "Qwen3_5",
        parts(QWEN3_5_CHAT, QWEN3_TOWER, tie_word_embeddings=True),
        edit=with_drafting_layer,
        tokenizer=vocabularies.llama,
    ),
    nested(
        "qwen3_5_moe", "Qwen3_5Moe", parts(QWEN3_5 | SHARED, QWEN3_TOWER), original_format=False
    ),
    nested("gemma3", "Gemma3", parts(GEMMA3, TOWER, mm_tokens_per_image=4)),
    nested("gemma4", "Gemma4", parts(LARGE | {"pad_token_id": 0}, GEMMA4_TOWER)),
    nested(
        "gemma4_unified",
        "Gemma4Unified",
        parts(without(GEMMA4, "hidden_size_per_layer_input") | {"pad_token_id": 0}, None),
    ),
    nested(
        "mistral3",
        "Mistral3",
        parts(TEXT | {"sliding_window": None}, TOWER | {"head_dim": 8}, tie_word_embeddings=False),
    ),
    nested(
        "mistral3",
        "Mistral3",
        parts(MINISTRAL3 | {"model_type": "ministral3"}, TOWER | {"head_dim": 8}),
        "mistral3-ministral3",
    ),
]
