"""A tiny model of each family in llama.cpp's converter, with only settings that GGUF can hold."""

import io
import json

import sentencepiece
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from checkpoints import Case, Run, encoders, t5, vocabularies, write_json
from checkpoints.runs import greedy, greedy_to, random_rows, score, text_rows
from checkpoints.shapes import without

VOCABULARY = 24
SHAPE = {
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 64,
    "hidden_size": 12,
    "intermediate_size": 7,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 6,
    "bos_token_id": 1,
    "eos_token_id": 0,
    "pad_token_id": None,
    "rms_norm_eps": 0.01,
}
# Some converters leave the size of a head to be worked out.
SQUARE = without(SHAPE, "head_dim") | {"hidden_size": 16}
RUNS = [score(random_rows([40], VOCABULARY))]
TEXTS = text_rows("The kettle is on the stove.", " Küche  12\n使用 ☃", "")
WIDE_RAMP = {"beta_slow": 0.1}  # or else no frequency of so small a head depends on `truncate`
SLIDING, FULL = "sliding_attention", "full_attention"


def rope(rope_type="default", **settings):
    return {"rope_parameters": {"rope_type": rope_type, "rope_theta": 300.0, **settings}}


def yarn(**settings):
    return rope("yarn", factor=4.0, original_max_position_embeddings=16, **settings)


def case(name, model_type, class_name, config, runs=RUNS, **options):
    names = {"model_type": model_type, "architectures": [class_name]}
    return Case(name, names | config, runs, **options)


def decoder(model_type, name, config, variant="", **options):
    return case(model_type + variant, model_type, f"{name}ForCausalLM", config, **options)


def nested(model_type, name, text, vision, **options):
    config = {"text_config": text, "vision_config": vision}
    return case(model_type, model_type, f"{name}ForConditionalGeneration", config, **options)


def train_pieces(path, **options):
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(vocabularies.CORPUS[:5]),
        model_writer=written,
        minloglevel=2,
        **options,
    )
    path.write_bytes(written.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())


def llama_pieces(folder):
    config = {
        "tokenizer_class": "LlamaTokenizer",
        "added_tokens_decoder": {3: {"content": "<tool>"}},
    }
    write_json(folder / "tokenizer_config.json", config)
    return train_pieces(
        folder / "tokenizer.model",
        model_type="bpe",
        vocab_size=336,
        byte_fallback=True,
        user_defined_symbols=["<tool>"],
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
    )


def gemma_merges(folder):
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    first = ["<eos>", "<bos>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=336, special_tokens=first, show_progress=False)
    trained.train_from_iterator(vocabularies.CORPUS[:5], trainer)
    words = json.loads(trained.to_str())["model"]
    merges = list(map(tuple, words["merges"]))
    tokenizer = Tokenizer(models.BPE(words["vocab"], merges, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    tokenizer.add_special_tokens(first[:2])
    return vocabularies.save(tokenizer, folder, tokenizer_class="PreTrainedTokenizerFast")


def t5_pieces(folder):
    rules = folder / "rules.tsv"
    rules.write_text("FC\t75 65\nA\t20\n")  # ü is ue, and a line's end is a space
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    return train_pieces(folder / "spiece.model", vocab_size=56, normalization_rule_tsv=rules, **ids)


def tokenize(rows, encode):
    def expect(_, tokenizer, row):
        return {"input_ids": encode(tokenizer, row["text"])}

    return Run("tokenize", [], rows, expect)


def with_transposed_experts(tensors):
    """As Qwen3-VL is published."""
    stacks = {name: tensor for name, tensor in tensors.items() if ".experts." in name}
    return tensors | {name: tensor.mT.contiguous() for name, tensor in stacks.items()}


def with_drafting_layer(tensors):
    last = {name: tensor for name, tensor in tensors.items() if "layers.1." in name}
    return tensors | {name.replace("s.1.", "s.2.", 1): last[name].clone() for name in last}


LLAMA3 = rope(
    "llama3",
    factor=8.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=48,
)
LONGROPE = rope("longrope", short_factor=[1.0, 1.5], long_factor=[2.0, 7.0]) | {
    "original_max_position_embeddings": 32
}
MIXTURE = {"num_local_experts": 3, "num_experts_per_tok": 2}
GRANITE = SQUARE | {
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.6,
    "attention_multiplier": 0.2,
    "logits_scaling": 1.5,
}
GRANITE_HYBRID = GRANITE | {
    "layer_types": ["mamba", "attention"],
    "shared_intermediate_size": 5,
    "position_embedding_type": "nope",
    "mamba_n_heads": 8,
    "mamba_d_head": 4,
    "mamba_n_groups": 2,
    "mamba_d_state": 3,
    "mamba_chunk_size": 16,
}
LLAMAS = [
    decoder(
        "llama",
        "Llama",
        SHAPE | rope() | {"vocab_size": vocabularies.SIZE},
        runs=[score(TEXTS), greedy(TEXTS[:1], "--max-new-tokens", 9, max_new_tokens=9)],
        tokenizer=vocabularies.llama,
    ),
    decoder(
        "llama",
        "Llama",
        SHAPE | LLAMA3 | {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True},
        "-scaled",
    ),
    decoder(
        "mistral",
        "Mistral",
        SHAPE | {"vocab_size": 340, "sliding_window": None, "tie_word_embeddings": True},
        runs=[
            *RUNS,
            tokenize(
                [*TEXTS, {"text": "a<tool>b"}], lambda pieces, text: [1, *pieces.encode(text)]
            ),
        ],
        tokenizer=llama_pieces,
    ),
    decoder("mixtral", "Mixtral", SHAPE | MIXTURE | rope("linear", factor=2.0)),
    decoder(
        "ministral3",
        "Ministral3",
        SHAPE | yarn(mscale=1.0, mscale_all_dim=1.0, llama_4_scaling_beta=0.3),
    ),
    decoder("smollm3", "SmolLM3", SHAPE | {"num_hidden_layers": 4, "no_rope_layers": [1, 0, 1, 1]}),
    decoder("granite", "Granite", GRANITE),
    decoder("granitemoe", "GraniteMoe", GRANITE | MIXTURE),
    decoder("granitemoehybrid", "GraniteMoeHybrid", GRANITE_HYBRID | MIXTURE),
    decoder(
        "granitemoehybrid",
        "GraniteMoeHybrid",
        GRANITE_HYBRID | {"num_local_experts": 0, "num_experts_per_tok": 0},
        "-dense",
    ),
    decoder(
        "granitemoehybrid",
        "GraniteMoeHybrid",
        GRANITE_HYBRID
        | {"num_local_experts": 0, "num_experts_per_tok": 0}
        | {"layer_types": ["attention"] * 2, "position_embedding_type": "rope"},
        "-attending",
    ),
    decoder("phi3", "Phi3", SQUARE | {"sliding_window": 9, "original_max_position_embeddings": 64}),
    decoder("phi3", "Phi3", SQUARE | LONGROPE, "-longrope"),
    decoder("olmo2", "Olmo2", SHAPE),
    decoder(
        "olmo3",
        "Olmo3",
        SHAPE
        | {"sliding_window": 9, "layer_types": [SLIDING, FULL]}
        | {
            "rope_parameters": {FULL: yarn()["rope_parameters"], SLIDING: rope()["rope_parameters"]}
        },
    ),
    decoder("glm", "Glm", SQUARE | {"head_dim": 4, "seq_length": 64, "rms_norm_eps": 1e-5}),
    decoder("glm4", "Glm4", SHAPE | {"head_dim": 8}),
]

QWEN_MIXTURE = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 5}
DELTA = SHAPE | {
    "head_dim": 8,
    "full_attention_interval": 2,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 3,
    "linear_value_head_dim": 2,
}
SHARED = QWEN_MIXTURE | {"shared_expert_intermediate_size": 6}
MROPE = rope(mrope_section=[1, 1, 1])
VISION = {"depth": 1, "hidden_size": 8, "intermediate_size": 4, "num_heads": 2, "patch_size": 2}
QWENS = [
    decoder(
        "qwen2",
        "Qwen2",
        SHAPE | yarn(beta_fast=4.0, attention_factor=1.3, truncate=False, **WIDE_RAMP),
    ),
    decoder("qwen3", "Qwen3", SHAPE | rope()),
    decoder("qwen3_moe", "Qwen3Moe", SHAPE | QWEN_MIXTURE | {"norm_topk_prob": True}),
    nested(
        "qwen2_5_vl", "Qwen2_5_VL", without(SHAPE, "head_dim") | MROPE | {"hidden_size": 24}, VISION
    ),
    nested("qwen3_vl", "Qwen3VL", SHAPE | MROPE, VISION),
    nested(
        "qwen3_vl_moe",
        "Qwen3VLMoe",
        SHAPE | MROPE | QWEN_MIXTURE,
        VISION,
        edit=with_transposed_experts,
    ),
    decoder("qwen3_next", "Qwen3Next", DELTA | SHARED),
    decoder("qwen3_5_text", "Qwen3_5", DELTA),
    decoder("qwen3_5_moe_text", "Qwen3_5Moe", DELTA | SHARED),
]

GEMMA = SHAPE | {"sliding_window": 9, "query_pre_attn_scalar": 6}
GEMMA3 = GEMMA | {
    "num_hidden_layers": 6,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rope_parameters": {
        FULL: rope("linear", factor=2.0)["rope_parameters"],
        SLIDING: {"rope_type": "default", "rope_theta": 50.0},
    },
}
GEMMA4 = SHAPE | {
    "sliding_window": 9,
    "layer_types": [SLIDING, FULL],
    "global_head_dim": 16,
    "vocab_size": 336,
    "num_attention_heads": 2,
    "final_logit_softcapping": 4.0,
    "hidden_size_per_layer_input": 0,
}
GEMMAS = [
    decoder("gemma", "Gemma", SHAPE),
    decoder(
        "gemma2", "Gemma2", GEMMA | {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 4.0}
    ),
    decoder(
        "gemma3_text",
        "Gemma3",
        GEMMA3 | {"vocab_size": 336},
        tokenizer=llama_pieces,
    ),
    case(
        "gemma3_text-encoder",
        "gemma3_text",
        "Gemma3TextModel",
        GEMMA3 | {"vocab_size": 336, "use_bidirectional_attention": True},
        [encoders.embed(random_rows([30], VOCABULARY), "cls")],
        tokenizer=llama_pieces,
    ),
    decoder(
        "gemma4_text",
        "Gemma4",
        GEMMA4
        | {"num_hidden_layers": 4, "layer_types": [SLIDING, FULL] * 2, "num_kv_shared_layers": 2}
        | {"use_double_wide_mlp": True, "hidden_size_per_layer_input": 3}
        | {"vocab_size_per_layer_input": 336, "moe_intermediate_size": None},
        runs=[*RUNS, tokenize(TEXTS, lambda words, text: [1, *words.encode(text).ids])],
        tokenizer=gemma_merges,
    ),
    decoder(
        "gemma4_text",
        "Gemma4",
        GEMMA4
        | {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "enable_moe_block": True}
        | {"num_experts": 3, "top_k_experts": 2, "moe_intermediate_size": 5},
        "-experts",
        tokenizer=gemma_merges,
    ),
]

ROUTED = {
    "n_routed_experts": 6,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 3,
    "n_group": 3,
    "topk_group": 2,
    "routed_scaling_factor": 1.7,
    "scoring_func": "sigmoid",
}
LATENT = without(SHAPE, "head_dim") | {
    "num_key_value_heads": 4,
    "kv_lora_rank": 8,
    "q_lora_rank": 5,
    "qk_nope_head_dim": 3,
    "qk_rope_head_dim": 4,
    "v_head_dim": 5,
    "first_k_dense_replace": 1,
}
NEMOTRON = without(SHAPE, "num_hidden_layers", "rms_norm_eps") | {
    "mamba_num_heads": 4,
    "mamba_head_dim": 16,
    "ssm_state_size": 3,
    "n_groups": 2,
    "chunk_size": 16,
    "time_step_min": 1e-9,
}
GPT = {"vocab_size": VOCABULARY, "n_positions": 40, "n_embd": 12, "n_head": 3, "n_layer": 2}
OTHER_DECODERS = [
    decoder(
        "gpt_oss",
        "GptOss",
        SHAPE | MIXTURE | yarn(truncate=True, **WIDE_RAMP) | {"sliding_window": 9},
    ),
    decoder("deepseek_v3", "DeepseekV3", LATENT | ROUTED | yarn(mscale=1.0, mscale_all_dim=1.0)),
    decoder(
        "glm4_moe_lite",
        "Glm4MoeLite",
        LATENT | ROUTED | {"q_lora_rank": None, "n_group": 1, "topk_group": 1},
    ),
    decoder(
        "glm4_moe",
        "Glm4Moe",
        SHAPE
        | ROUTED
        | {
            "head_dim": 8,
            "use_qk_norm": True,
            "attention_bias": True,
            "num_nextn_predict_layers": 1,
        },
        edit=with_drafting_layer,
    ),
    case("gpt2", "gpt2", "GPT2LMHeadModel", GPT | {"n_ctx": 40}),
    decoder("gpt_bigcode", "GPTBigCode", GPT),
    decoder(
        "gpt_neox",
        "GPTNeoX",
        without(SQUARE, "num_key_value_heads", "rms_norm_eps") | {"rotary_pct": 0.5},
    ),
    decoder("starcoder2", "Starcoder2", without(SHAPE, "rms_norm_eps") | rope()),
    decoder(
        "lfm2",
        "Lfm2",
        without(SHAPE, "rms_norm_eps") | {"layer_types": ["conv", FULL], "block_multiple_of": 8},
    ),
    decoder("nemotron_h", "NemotronH", NEMOTRON | {"hybrid_override_pattern": "M-*"}),
    decoder(
        "nemotron_h",
        "NemotronH",
        NEMOTRON
        | ROUTED
        | {"hybrid_override_pattern": "ME*", "n_group": 1, "topk_group": 1}
        | {"moe_shared_expert_intermediate_size": 5, "moe_latent_size": 9},
        "-experts",
    ),
]

ENCODER = {
    "vocab_size": VOCABULARY,
    "hidden_size": 12,
    "intermediate_size": 7,
    "num_attention_heads": 3,
    "num_hidden_layers": 2,
    "max_position_embeddings": encoders.CONTEXT,
}
IDS = random_rows([20], VOCABULARY)
STATES = [encoders.embed(IDS)]
POOLED_BY_FIRST = {
    "modules.json": [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}],
    "1_Pooling/config.json": {"pooling_mode_cls_token": True},
}
NOMIC = {
    "n_positions": 8192,
    "activation_function": "swiglu",
    "rotary_emb_fraction": 1.0,
    "rotary_emb_scale_base": None,
} | dict.fromkeys(
    [
        "causal",
        "qkv_proj_bias",
        "mlp_fc1_bias",
        "mlp_fc2_bias",
        "prenorm",
        "rotary_emb_interleaved",
    ],
    False,
)
first_state = encoders.embed(encoders.TEXTS, "cls")
first_state.options = []
ENCODERS = [
    case(
        "bert",
        "bert",
        "BertModel",
        ENCODER | {"vocab_size": vocabularies.BERT_SIZE},
        [first_state],
        tokenizer=vocabularies.bert,
        files=POOLED_BY_FIRST,
    ),
    case(
        "distilbert",
        "distilbert",
        "DistilBertModel",
        {"vocab_size": VOCABULARY, "dim": 12, "hidden_dim": 7, "n_heads": 3, "n_layers": 2}
        | {"max_position_embeddings": 20},
        STATES,
    ),
    case(
        "xlm-roberta",
        "xlm-roberta",
        "XLMRobertaForSequenceClassification",
        ENCODER | {"type_vocab_size": 1} | encoders.labels("no", "maybe", "yes"),
        [encoders.classify(IDS)],
    ),
    case(
        "nomic_bert",
        "nomic_bert",
        "NomicBertModel",
        without(ENCODER, "max_position_embeddings")
        | NOMIC
        | {"vocab_size": vocabularies.BERT_SIZE},
        STATES,
        tokenizer=vocabularies.bert,
    ),
    case(
        "modernbert",
        "modernbert",
        "ModernBertForSequenceClassification",
        ENCODER
        | {"local_attention": 10, "global_attn_every_n_layers": 3, "pad_token_id": 0}
        | {"classifier_pooling": "mean", "classifier_activation": "silu"}
        | encoders.labels("no", "maybe", "yes"),
        [*STATES, encoders.classify(IDS)],
    ),
]

T5 = without(t5.SHAPE, "relative_attention_max_distance") | {
    "vocab_size": VOCABULARY,
    "d_model": 12,
    "d_kv": 3,
    "d_ff": 7,
}
WRITES = [greedy_to(20, IDS, "--repetition-penalty", 4, repetition_penalty=4.0)]
GATED = T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
T5S = [
    case(
        "t5",
        "t5",
        "T5ForConditionalGeneration",
        T5 | {"vocab_size": 56},
        [*WRITES, tokenize(TEXTS, lambda pieces, text: [*pieces.encode(text), 1])],
        tokenizer=t5_pieces,
    ),
    case("t5-gated", "t5", "T5ForConditionalGeneration", GATED, WRITES, edit=t5.with_own_head),
    case(
        "umt5",
        "umt5",
        "UMT5ForConditionalGeneration",
        GATED,
        WRITES,
        edit=t5.with_own_head,
        load=t5.load_unscaled,
    ),
    case("t5-encoder", "t5", "T5EncoderModel", T5, STATES),
]

CASES = [*LLAMAS, *QWENS, *GEMMAS, *OTHER_DECODERS, *ENCODERS, *T5S]
