"""Decoders that embed, classify and rerank, and the modules of sentence-transformers 6."""

import torch
from sentence_transformers import CrossEncoder
from sentence_transformers.cross_encoder.modules import LogitScore
from sentence_transformers.sentence_transformer import modules

from checkpoints import Case, Run, encoders, readers, sentences, vocabularies
from checkpoints.encoders import named
from checkpoints.runs import random_rows, rounded, text_rows
from checkpoints.sentences import WithModules, encode

DECODER = {
    "vocab_size": vocabularies.SIZE,
    "hidden_size": 20,
    "intermediate_size": 23,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 12,
    "num_hidden_layers": 2,
    "max_position_embeddings": 256,
}
WIDTH = DECODER["hidden_size"]
IDS = random_rows([1, 9, 70], vocabularies.SIZE)
PADDED = [*IDS, {"input_ids": [7, 0, 8, 0, 0]}, {"input_ids": [0, 0]}]
QUERY = "Is there tea in the tin?"
DOCUMENTS = text_rows("The tea is in the tin.", "", encoders.LONG, "Two dogs play. " * 30)
JUDGE = (
    "{% for message in messages %}<{{ message.role }}>: {{ message.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}Yes or no? {{ tone }}{% endif %}"
)
PROMPTS = {"prompts": {"query": "Find the tin: ", "rain": "In the rain, "}}


def padded(folder, **config):
    tokenizer = vocabularies.llama(folder)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "</s>"} | config
    return vocabularies.save(tokenizer, folder, **settings)


def load_cross_encoder(folder):
    return CrossEncoder(str(folder), device="cpu", model_kwargs={"dtype": torch.float32})


def rerank(*options, **settings):
    """The nth result is that of the nth best document."""

    def expect(model, _, row):
        texts = [each["text"] for each in DOCUMENTS]
        found = model.rank(QUERY, texts, batch_size=1, **settings)[DOCUMENTS.index(row)]
        return {"index": found["corpus_id"], "score": round(float(found["score"]), 6)}

    return Run("rerank", ["--query", QUERY, *options], DOCUMENTS, expect)


def last_state(rows):
    def expect(model, _, row):
        states = model.base_model(torch.tensor([row["input_ids"]])).last_hidden_state
        return {"embedding": rounded(states[0, -1])}

    return Run("embed", [], rows, expect)


def as_message(output):
    how = {"method": "forward", "method_output_name": output}
    return {"text": how, "message": how | {"format": "flat"}}


CASES = [
    WithModules(
        "sentences-qwen3",
        named("qwen3", "Qwen3Model") | DECODER,
        [
            encode(),
            encode("--prompt-name", "query", prompt_name="query"),
            encode("--prompt", "Tea: ", prompt="Tea: "),
            encode("--dimensions", 7, truncate_dim=7, normalize_embeddings=True),
        ],
        tokenizer=padded,
        files={"config_sentence_transformers.json": PROMPTS},
        load=sentences.load,
        later=(modules.Pooling(WIDTH, "lasttoken"), modules.Normalize()),
    ),
    WithModules(
        "sentences-gemma",
        named("gemma3_text", "Gemma3TextModel")
        | DECODER
        | {"use_bidirectional_attention": True, "sliding_window": 9, "sliding_window_pattern": 2},
        [encode(), encode("--prompt-name", "rain", prompt_name="rain")],
        tokenizer=padded,
        files={"config_sentence_transformers.json": PROMPTS},
        load=sentences.load,
        later=(
            modules.Pooling(WIDTH, include_prompt=False),
            modules.Dense(WIDTH, 33, bias=False, activation_function=None, use_residual=True),
            modules.Dense(33, 33, use_residual=True),
            modules.Normalize(),
        ),
    ),
    WithModules(
        "sentences-judge",
        named("qwen3", "Qwen3ForCausalLM") | DECODER,
        [rerank(), rerank("--prompt-name", "rain", prompt_name="rain")],
        tokenizer=lambda folder: padded(
            folder, chat_template=JUDGE, padding_side="left", model_max_length=200
        ),
        files={
            "config_sentence_transformers.json": PROMPTS
            | {"model_type": "CrossEncoder", "default_prompt_name": "query"},
            "sentence_bert_config.json": {
                "transformer_task": "text-generation",
                "modality_config": as_message("logits"),
                "module_output_name": "causal_logits",
                "processing_kwargs": {
                    "chat_template": {"add_generation_prompt": True, "tone": "Be brief:"}
                },
            },
        },
        load=load_cross_encoder,
        later=(LogitScore(9, 5),),
    ),
    WithModules(
        "sentences-modular",
        sentences.BERT,
        [rerank()],
        tokenizer=readers.WORD_PIECES,
        files={
            "config_sentence_transformers.json": {
                "model_type": "CrossEncoder",
                "activation_fn": "torch.nn.modules.linear.Identity",
            }
        },
        load=load_cross_encoder,
        later=(
            modules.Pooling(sentences.WIDTH, "cls"),
            modules.Dense(sentences.WIDTH, 9, bias=False, activation_function=torch.nn.GELU()),
            modules.LayerNorm(9),
            modules.Dense(9, 1, activation_function=None, module_output_name="scores"),
        ),
    ),
    Case(
        "sentences-reranker",
        named("bert", "BertForSequenceClassification") | encoders.SHAPE | encoders.labels("score"),
        [rerank()],
        tokenizer=readers.WORD_PIECES,
        load=load_cross_encoder,
    ),
    Case(
        "llama-classifier",
        named("llama", "LlamaForSequenceClassification") | DECODER | {"pad_token_id": 0},
        [encoders.classify(PADDED), last_state(IDS), *readers.layers(IDS[1:2], 0, 1, -1)],
    ),
    Case(
        "gpt2-classifier",
        named("gpt2", "GPT2ForSequenceClassification")
        | {"vocab_size": vocabularies.SIZE, "n_embd": 20, "n_head": 2, "n_layer": 2}
        | {"n_positions": 70, "bos_token_id": 0, "eos_token_id": 0}
        | encoders.labels("no", "maybe", "yes"),
        [encoders.classify(PADDED)],
    ),
]
