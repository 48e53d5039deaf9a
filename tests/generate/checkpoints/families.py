"""Llama's relatives, and each kind of rotary scaling, in and past an original context of 32."""

from checkpoints import Case, Variant
from checkpoints.runs import greedy_to, random_rows, score

VOCABULARY = 67


def runs(**settings):
    return [
        score(random_rows([32, 33, 128], VOCABULARY)),
        greedy_to(128, random_rows([5, 100], VOCABULARY), **settings),
    ]


RUNS = runs()
# transformers' cache keeps keys of the short frequencies, or for Phi-3 loses them altogether.
UNCACHED = runs(use_cache=False)
BRIEF = [score(random_rows([70], VOCABULARY))]

SHAPE = {
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 128,
    "hidden_size": 20,
    "intermediate_size": 23,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 12,
    "eos_token_id": 0,
    "pad_token_id": None,
}
ORIGINAL = {"original_max_position_embeddings": 32}
FACTORS = {"short_factor": [1, 1.1, 1.2, 1.5, 1.7, 2], "long_factor": [1.2, 1.5, 2, 3, 5, 8.5]}


def family(name, runs=RUNS, **config):
    names = {"model_type": name.lower(), "architectures": [f"{name}ForCausalLM"]}
    return Case(name.lower(), names | SHAPE | config, runs)


def scaled(name, runs=RUNS, context=128, **scaling):
    changes = {"max_position_embeddings": context, "rope_scaling": scaling, "sliding_window": None}
    return Variant(f"rope-{name}", mistral, changes, runs)


mistral = family("Mistral", sliding_window=21)
qwen2 = family("Qwen2", sliding_window=9, rope_theta=1e6, tie_word_embeddings=True)
qwen3 = family("Qwen3", rope_parameters={"rope_type": "default", "rope_theta": 300.0})
phi3 = family("Phi3", hidden_size=48, sliding_window=50)

CASES = [
    mistral,
    qwen2,
    Variant("qwen2-sliding", qwen2, {"use_sliding_window": True, "max_window_layers": 1}, BRIEF),
    qwen3,
    Variant(
        "qwen3-layer-types",
        qwen3,
        {"use_sliding_window": True, "sliding_window": 17}
        | {"layer_types": ["sliding_attention", "full_attention"]},
        BRIEF,
    ),
    family("Glm"),
    family("Glm4"),
    phi3,
    Variant(
        "phi3-longrope",
        phi3,
        ORIGINAL | {"rope_scaling": {"type": "longrope", **FACTORS}},
        UNCACHED,
    ),
    Variant("phi3-partial", phi3, {"partial_rotary_factor": 0.5}, BRIEF),
    scaled("linear", context=32, type="linear", factor=4.0),
    scaled("dynamic", context=32, rope_type="dynamic", factor=4.0),
    scaled(
        "llama3",
        rope_type="llama3",
        factor=4.0,
        low_freq_factor=1.0,
        high_freq_factor=4.0,
        **ORIGINAL,
    ),
    scaled("yarn", context=32, rope_type="yarn", factor=4.0),
    scaled(
        "yarn-tuned",
        BRIEF,
        rope_type="yarn",
        factor=None,
        beta_fast=4.0,
        beta_slow=0.5,
        truncate=False,
        mscale=1.5,
        mscale_all_dim=0.5,
        **ORIGINAL,
    ),
    scaled("longrope", UNCACHED, rope_type="longrope", attention_factor=1.3, **FACTORS, **ORIGINAL),
    scaled("proportional", rope_type="proportional", factor=2.0, partial_rotary_factor=0.5),
]
