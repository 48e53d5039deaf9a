"""Today's encoders, and each head that reads a text."""

import json

import torch

from checkpoints import Case, Run, Variant, pipelines, vocabularies, write_json
from checkpoints.encoders import (
    ALBERT,
    CONTEXT,
    DISTILBERT,
    IDS,
    LONG,
    PADDED,
    ROBERTA,
    SHAPE,
    TYPED,
    classify,
    embed,
    inputs,
    labels,
    named,
)
from checkpoints.runs import random_rows, rounded, text_rows

ODD = "Thé  dögs 🐕 play in the snow, rivers and 茶 gardens."
TAGGED = text_rows("Two dogs play in the snow.", "", ODD, f"{LONG} {ODD} {LONG}")
MASKED = text_rows("Two dogs [MASK] in the snow.", "[MASK] is [MASK] tea")
QUESTIONS = [
    {"question": "Who?", "context": context} for context in [ODD, "tea", f"{ODD} {LONG} {LONG}"]
]
TAGS = labels("O", "B-PET", "I-PET", "I-PLACE", "B-PLACE-NAME")
ENTAILING = labels("contradiction", "Entailment", "neutral")
ENTAILING["label2id"] = {name: int(number) for number, name in ENTAILING["id2label"].items()}


def published(vocabulary, **settings):
    """The same tokenizer, with the limit and the roles that published ones state."""

    def write(folder):
        tokenizer = vocabulary(folder)
        path = folder / "tokenizer_config.json"
        write_json(path, json.loads(path.read_text()) | {"model_max_length": CONTEXT} | settings)
        return tokenizer

    return write


ROLES = {f"{role}_token": f"[{role.upper()}]" for role in ["pad", "unk", "cls", "sep", "mask"]}
WORD_PIECES = published(vocabularies.bert, **ROLES)
UNTYPED = published(vocabularies.bert, tokenizer_class="DistilBertTokenizer")


def layers(rows, *numbers):
    def run(number):
        def expect(model, tokenizer, row):
            stack = model.get_encoder() if model.config.is_encoder_decoder else model
            output = stack(**inputs(tokenizer, row), output_hidden_states=True)
            return {"embedding": rounded(output.hidden_states[number][0])}

        return Run("embed", ["--pooling", "none", "--layer", number], rows, expect)

    return [run(number) for number in numbers]


def hub_style(folder):
    """The byte-level tokenizer as RoBERTa has it, whose offsets leave out a leading space."""
    tokenizer = vocabularies.byte_level(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    tokenizer.post_processor = vocabularies.processors.RobertaProcessing(
        ("</s>", 2), ("<s>", 0), add_prefix_space=False
    )
    return vocabularies.save(tokenizer, folder, tokenizer_class="RobertaTokenizer")


BYTES = published(hub_style)
BYTE_ROBERTA = ROBERTA | {"vocab_size": vocabularies.SIZE}
AGGREGATIONS = ["simple", "first", "average", "max"]


def tags(*aggregations):
    return [pipelines.tag(TAGGED, aggregation, 9) for aggregation in aggregations]


def filler(name, model_type, class_name, config, **settings):
    runs = [pipelines.fill(MASKED), *settings.pop("runs", [])]
    return Case(
        name, named(model_type, class_name) | config, runs, tokenizer=WORD_PIECES, **settings
    )


# Past 128 tokens, MPNet's buckets end. DeBERTa's grow, and then end.
FAR = random_rows([150], vocabularies.BERT_SIZE)
MPNET = SHAPE | {"max_position_embeddings": 152, "layer_norm_eps": 1e-5}
MODERNBERT = SHAPE | {
    "hidden_size": 24,
    "num_hidden_layers": 4,
    "local_attention": 10,
    "global_rope_theta": 900.0,
    "local_rope_theta": 40.0,
    "position_embedding_type": "absolute",
    "pad_token_id": 0,
}
BIASED = {"norm_bias": True, "attention_bias": True, "mlp_bias": True, "classifier_bias": True}
DEBERTA = SHAPE | {
    "max_position_embeddings": 160,
    "max_relative_positions": 100,
    "position_buckets": 18,
    "relative_attention": True,
    "pos_att_type": "p2c|c2p",
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
    "position_biased_input": False,
}
PLAIN_DEBERTA = SHAPE | {
    "relative_attention": True,
    "max_relative_positions": 12,
    "pos_att_type": ["c2p", "p2c"],
    "type_vocab_size": 2,
}
NOMIC = SHAPE | {"hidden_size": 24}
OLDER_NOMIC = dict.fromkeys(NOMIC.keys() - {"vocab_size", "max_position_embeddings"}) | {
    "n_embd": 24,
    "n_inner": 29,
    "n_head": 3,
    "n_layer": 2,
    "rotary_emb_base": 1000,
    "activation_function": "swiglu",
    "prenorm": False,
}
ELECTRA = SHAPE | {"embedding_size": 10}
CLIP = SHAPE | {"projection_dim": 9, "eos_token_id": 7, "bos_token_id": 0}
ENDED = [{"input_ids": [0, 50, 7, 90, 7, 8]}, *IDS]


def clip_vector(rows):
    def expect(model, tokenizer, row):
        if hasattr(model, "get_text_features"):
            vector = model.get_text_features(**inputs(tokenizer, row)).pooler_output
        else:
            vector = model(**inputs(tokenizer, row)).text_embeds
        return {"embedding": rounded(vector[0])}

    return Run("embed", [], rows, expect)


def clip_states(rows):
    def expect(model, tokenizer, row):
        return {"embedding": rounded(model.text_model(**inputs(tokenizer, row))[0][0])}

    return Run("embed", ["--pooling", "none"], rows, expect)


class Renamed(Variant):
    """A config under other keys, which transformers can't read. So it has its base's results."""

    def write(self, root):
        runs = self.base.results(root / self.base.name, self.runs)
        return {"checkpoint": self.base.name, "config": self.changes, "runs": runs}


modernbert = Case(
    "modernbert",
    named("modernbert", "ModernBertForSequenceClassification") | MODERNBERT,
    [classify(IDS), embed(IDS), *layers(IDS[1:2], 0, 2, -1)],
)
nomic = Case(
    "nomic_bert",
    named("nomic_bert", "NomicBertForSequenceClassification") | NOMIC,
    [classify(TYPED), embed(TYPED)],
)
BART = {
    "vocab_size": vocabularies.BERT_SIZE,
    "d_model": 24,
    "max_position_embeddings": CONTEXT,
    **{
        f"{side}_{key}": size
        for side in ["encoder", "decoder"]
        for key, size in {"layers": 2, "ffn_dim": 29, "attention_heads": 3}.items()
    },
}
PAIRS = [{"input_ids": ids} for ids in [[2], [0, 7, 8, 2, 2, 9, 2], [0, *range(9, 75), 2, 5]]]
PREMISES = text_rows("Two dogs play in the snow.", ODD, f"{LONG} {LONG}")

CASES = [
    *[
        Case(
            f"{kind}-classifier",
            named(kind, f"{name}ForSequenceClassification") | BART,
            [classify(PAIRS)],
        )
        for kind, name in [("bart", "Bart"), ("mbart", "MBart")]
    ],
    Case(
        "bert-tagger",
        named("bert", "BertForTokenClassification") | SHAPE | TAGS,
        [*tags(*AGGREGATIONS), pipelines.tag(TAGGED, "none"), *layers(IDS[1:2], 0, 1, -1)],
        tokenizer=WORD_PIECES,
    ),
    Case(
        "roberta-tagger",
        named("roberta", "RobertaForTokenClassification") | BYTE_ROBERTA | TAGS,
        tags("simple", "average"),
        tokenizer=BYTES,
    ),
    Case(
        "distilbert-answerer",
        named("distilbert", "DistilBertForQuestionAnswering") | DISTILBERT,
        [pipelines.answer(QUESTIONS, "--top-k", 3, "--stride", 20, top_k=3, doc_stride=20)],
        tokenizer=UNTYPED,
    ),
    Case(
        "roberta-answerer",
        named("roberta", "RobertaForQuestionAnswering") | BYTE_ROBERTA,
        [pipelines.answer(QUESTIONS)],
        tokenizer=BYTES,
    ),
    filler("bert-filler", "bert", "BertForMaskedLM", SHAPE),
    filler("albert-filler", "albert", "AlbertForMaskedLM", ALBERT, runs=layers(IDS[1:2], 0, 3)),
    filler("distilbert-filler", "distilbert", "DistilBertForMaskedLM", DISTILBERT),
    filler("camembert", "camembert", "CamembertForMaskedLM", ROBERTA, runs=[embed(PADDED)]),
    Case(
        "mpnet",
        named("mpnet", "MPNetForSequenceClassification") | MPNET,
        [classify(PADDED + FAR), embed(PADDED + FAR)],
    ),
    modernbert,
    Variant("modernbert-mean", modernbert, {"classifier_pooling": "mean"}, [classify(IDS)]),
    filler("modernbert-filler", "modernbert", "ModernBertForMaskedLM", MODERNBERT | BIASED),
    Case(
        "modernbert-tagger",
        named("modernbert", "ModernBertForTokenClassification") | MODERNBERT | TAGS,
        tags("simple"),
        tokenizer=WORD_PIECES,
    ),
    Case(
        "deberta-v2",
        named("deberta-v2", "DebertaV2ForSequenceClassification") | DEBERTA | ENTAILING,
        [
            classify(IDS + FAR),
            embed(IDS + FAR),
            pipelines.zero_shot(PREMISES, ["tea", "dogs", "the snow", "rain"]),
            pipelines.zero_shot(PREMISES, ["tea"]),
            pipelines.zero_shot(
                PREMISES,
                ["tea", "dogs", "rain"],
                *["--multi-label", "--hypothesis-template", "Is {} in?"],
                multi_label=True,
                hypothesis_template="Is {} in?",
            ),
        ],
        tokenizer=published(vocabularies.bert, model_max_length=160),
    ),
    filler(
        "deberta-v2-filler",
        "deberta-v2",
        "DebertaV2ForMaskedLM",
        PLAIN_DEBERTA,
        runs=[embed(TYPED)],
    ),
    nomic,
    Renamed("nomic_bert-older", nomic, OLDER_NOMIC, [embed(TYPED)]),
    Case(
        "electra",
        named("electra", "ElectraForSequenceClassification") | ELECTRA,
        [classify(TYPED), embed(TYPED), *layers(IDS[1:2], 0)],
    ),
    filler("electra-filler", "electra", "ElectraForMaskedLM", ELECTRA),
    Case(
        "clip_text_model",
        named("clip_text_model", "CLIPTextModelWithProjection") | CLIP,
        [clip_vector(ENDED), clip_states(ENDED[:1]), *layers(ENDED[:1], -2, -1)],
    ),
    Case(
        "clip",
        named("clip", "CLIPModel")
        | {
            "projection_dim": 11,
            "text_config": CLIP | {"eos_token_id": 2},
            "vision_config": SHAPE | {"num_hidden_layers": 1, "image_size": 4, "patch_size": 2},
        },
        [clip_vector(ENDED)],
        dtype=torch.float16,
    ),
]
