"""gpt2, gpt_bigcode and llama. No width is a multiple of a vector's."""

import torch

from checkpoints import Case, Variant, vocabularies
from checkpoints.runs import greedy, greedy_to, random_rows, score, text_rows

VOCABULARY = vocabularies.SIZE
TEXTS = text_rows("The kettle is", "def total(items):\n", "使用python编写快速排序代码")
SCORE = score(random_rows([1, 2, 37, 141], VOCABULARY))
BRIEF = [score(random_rows([70], VOCABULARY))]
ON_IDS = [SCORE, greedy_to(90, random_rows([1, 50], VOCABULARY))]
ON_TEXT = [*ON_IDS, greedy(TEXTS, "--max-new-tokens", 20, max_new_tokens=20)]

GPT = {
    "vocab_size": VOCABULARY,
    "n_positions": 141,
    "n_embd": 21,
    "n_head": 3,
    "n_layer": 2,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
GPT2 = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], **GPT}
BIGCODE = {"model_type": "gpt_bigcode", "architectures": ["GPTBigCodeForCausalLM"], **GPT}
LLAMA = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 256,
    "hidden_size": 18,
    "intermediate_size": 37,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 10,
    "bos_token_id": 1,
    "eos_token_id": 0,
}


def as_openai_saved_it(tensors):
    """No prefix, and each layer's causal mask among the weights."""
    masks = {f"h.{layer}.attn.bias": torch.ones(1, 1, 5, 5).tril() for layer in range(2)}
    return {name.removeprefix("transformer."): tensor for name, tensor in tensors.items()} | masks


gpt2 = Case("gpt2", GPT2, ON_TEXT, torch.float32, vocabularies.gpt2, edit=as_openai_saved_it)
llama = Case(
    "llama",
    LLAMA | {"rope_theta": 500.0, "rms_norm_eps": 1e-3},
    ON_TEXT,
    tokenizer=vocabularies.llama,
    files={"generation_config.json": {"bos_token_id": 1, "eos_token_id": [0, 2]}},
)

CASES = [
    gpt2,
    Variant("gpt2-relu", gpt2, {"activation_function": "relu", "layer_norm_epsilon": 0.01}, BRIEF),
    Variant("gpt2-unscaled", gpt2, {"scale_attn_weights": False}, BRIEF),
    Variant("gpt2-scaled-by-layer", gpt2, {"scale_attn_by_inverse_layer_idx": True}, BRIEF),
    Case(
        "gpt_bigcode",
        BIGCODE | {"n_inner": 53, "multi_query": True, "activation_function": "gelu_pytorch_tanh"},
        ON_TEXT,
        torch.float16,
        vocabularies.gpt2_without_json,
    ),
    Case(
        "gpt_bigcode-multi-head",
        BIGCODE | {"multi_query": False, "activation_function": "gelu"},
        ON_IDS,
    ),
    llama,
    Case(
        "llama-sharded",
        LLAMA
        | {"num_attention_heads": 3, "num_key_value_heads": None, "head_dim": None}
        | {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True},
        ON_IDS,
        torch.float32,
        shard_size="25KB",
    ),
]
