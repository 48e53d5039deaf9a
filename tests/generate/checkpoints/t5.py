"""T5 and its descendants. Sources are longer than the relative bias's greatest distance."""

import torch

from checkpoints import DEVIATION, Case, Variant, load, vocabularies
from checkpoints.runs import encoder_states, greedy_to, random_rows, text_rows, translation

VOCABULARY = vocabularies.T5_SIZE
TEXTS = text_rows("The shop shuts at noon.", "Two dogs play in the snow.", "Is there tea?")
GERMAN = "translate English to German: "
FRENCH = "translate English to French: "
SOURCES = random_rows([1, 9, 70], VOCABULARY)
ON_IDS = [
    # Without a penalty, a random T5 says one token over and over.
    greedy_to(40, SOURCES, "--repetition-penalty", 4, repetition_penalty=4.0),
    encoder_states(random_rows([1, 27], VOCABULARY)),
]
TOKENS = {"decoder_start_token_id": 0, "pad_token_id": 0, "eos_token_id": 1}
SHAPE = {
    "vocab_size": VOCABULARY,
    "d_model": 19,
    "d_kv": 7,
    "d_ff": 29,
    "num_heads": 3,
    "num_layers": 2,
    "relative_attention_num_buckets": 12,
    "relative_attention_max_distance": 20,
    "is_encoder_decoder": True,
    **TOKENS,
}
UNTIED = SHAPE | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
T5 = {"model_type": "t5", "architectures": ["T5ForConditionalGeneration"]}
MT5 = {"model_type": "mt5", "architectures": ["MT5ForConditionalGeneration"]}
UMT5 = {"model_type": "umt5", "architectures": ["UMT5ForConditionalGeneration"]}
PREFIXES = {"translation_en_to_de": {"prefix": GERMAN}, "translation_en_to_fr": {"prefix": FRENCH}}


def with_own_head(tensors):
    """transformers 5 ties every new T5, so the published files' separate head is added here."""
    head = torch.empty_like(tensors["shared.weight"])
    head.normal_(0, DEVIATION, generator=torch.Generator().manual_seed(1))
    return tensors | {"lm_head.weight": head}


def as_google_saved_it(tensors):
    """With copies of the embedding under the names of both stacks."""
    names = ["encoder.embed_tokens.weight", "decoder.embed_tokens.weight"]
    return with_own_head(tensors) | {name: tensors["shared.weight"].clone() for name in names}


def load_unscaled(folder):
    """transformers 5.17 scales an untied umT5's logits, which 4.57 and the original do not."""
    model = load(folder)
    assert not torch.equal(model.lm_head.weight, model.shared.weight)
    model.config.tie_word_embeddings = False
    return model


flan = Case(
    "t5-gated",
    T5 | UNTIED | {"num_layers": 3, "num_decoder_layers": 2, "task_specific_params": PREFIXES},
    [
        *ON_IDS,
        translation(GERMAN, TEXTS, "--max-length", 20, max_length=20),
        translation(FRENCH, TEXTS, "--to", "fr", "--max-length", 20, max_length=20),
    ],
    tokenizer=vocabularies.t5,
    files={"generation_config.json": TOKENS},
    edit=as_google_saved_it,
)

CASES = [
    Case("t5", T5 | SHAPE, ON_IDS),
    flan,
    Variant(
        "t5-saved-by-transformers-5",
        flan,
        {"tie_word_embeddings": True, "scale_decoder_outputs": False},
        ON_IDS[:1],
    ),
    Case("mt5", MT5 | UNTIED, ON_IDS, edit=with_own_head, seed=1),
    Case("umt5", UMT5 | UNTIED, ON_IDS, edit=with_own_head, load=load_unscaled, seed=2),
]
