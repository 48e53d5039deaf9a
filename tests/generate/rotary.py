"""Writes tests/fixtures/rotary.json: transformers' frequencies for the shapes of real models.

Usage: $(scripts/python-env models) tests/generate/rotary.py
"""

import copy
import json
from pathlib import Path

import torch
from transformers import Phi3Config, Qwen2Config
from transformers.models.phi3.modeling_phi3 import Phi3RotaryEmbedding

PATH = Path(__file__).resolve().parent.parent / "fixtures" / "rotary.json"
ORIGINAL = "original_max_position_embeddings"
LONG = 131073


def config(head, context, **keys):
    return {"head_dim": head, "max_position_embeddings": context, **keys}


def llama3(head, factor):
    bands = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, ORIGINAL: 8192}
    scaling = {"rope_type": "llama3", "factor": factor, **bands}
    return config(head, 131072, rope_theta=500000.0, rope_scaling=scaling)


DYNAMIC = config(128, 32768, rope_theta=1e6, rope_scaling={"type": "dynamic", "factor": 4.0})
YARN = {"rope_type": "yarn", "factor": 4.0, "rope_theta": 1e6, ORIGINAL: 32768}
LONGROPE = {
    "type": "longrope",
    "short_factor": [round(1 + pair / 30, 3) for pair in range(48)],
    "long_factor": [round(1.09**pair, 3) for pair in range(48)],
}
PHI = config(128, 131072, partial_rotary_factor=0.75, rope_scaling=LONGROPE, **{ORIGINAL: 4096})
PROPORTIONAL = {"rope_type": "proportional", "partial_rotary_factor": 0.25, "factor": 8.0}

CASES = [
    (config(128, 131072), LONG),
    (config(80, 131072, rope_theta=5e6, partial_rotary_factor=0.4), LONG),
    (config(128, 16384, rope_theta=1e5, rope_scaling={"type": "linear", "factor": 3.0}), LONG),
    (DYNAMIC, 32768),
    (DYNAMIC, 32769),
    (DYNAMIC, LONG),
    (llama3(128, 8.0), LONG),
    (llama3(64, 32.0), LONG),
    (config(128, 32768, rope_parameters=YARN), LONG),
    (config(64, 131072, rope_parameters=YARN | {"truncate": False, "factor": 32.0}), LONG),
    (config(64, 131072, rope_scaling=YARN | {"mscale": 1.0, "mscale_all_dim": 0.707}), LONG),
    (PHI, 4096),
    (PHI, 4097),
    (config(64, 131072, rope_parameters=PROPORTIONAL), LONG),
]


def expected(keys, live_length):
    # Phi-3's module serves every kind, but its config class lets only LongRoPE through.
    config_class = Phi3Config if keys is PHI else Qwen2Config
    shape = {"hidden_size": keys["head_dim"] * 32}
    module = Phi3RotaryEmbedding(config_class.from_dict(copy.deepcopy(keys) | shape))
    module(torch.zeros(1), torch.tensor([[live_length - 1]]))
    return {
        "config": json.dumps(keys),
        "live_length": live_length,
        "magnitude": module.attention_scaling,
        "frequencies": [float(str(frequency)) for frequency in module.inv_freq.numpy()],
    }


if __name__ == "__main__":
    lines = [json.dumps(expected(*case), separators=(",", ":")) for case in CASES]
    PATH.write_text("[\n" + ",\n".join(lines) + "\n]\n")
