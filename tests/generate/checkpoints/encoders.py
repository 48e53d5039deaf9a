"""BERT and its descendants, with each kind of head and without one."""

import json
import re

import torch
import transformers
from safetensors.torch import load_file

from checkpoints import Case, Run, Variant, vocabularies
from checkpoints.runs import random_rows, rounded, text_rows

VOCABULARY = vocabularies.BERT_SIZE
CONTEXT = 70
IDS = random_rows([1, 9, CONTEXT], VOCABULARY)
TYPED = [*IDS, IDS[1] | {"token_type_ids": [0] * 4 + [1] * 5}]
LONG = " ".join(vocabularies.CORPUS[:4])
TEXTS = [
    *text_rows("Two dogs play in the snow.", "", LONG),
    {"text": "Is there tea?", "text_pair": "The kettle is on."},
    {"text": "Is there tea?", "text_pair": LONG},
]
# RoBERTa gives its padding token no position of its own, wherever it stands.
PADDED = [*IDS, {"input_ids": [0, 7, 1, 8, 1, 1, 9, 2]}]


def inputs(tokenizer, row):
    if "text" in row:
        tokenizer.enable_truncation(CONTEXT)
        encoding = tokenizer.encode(row["text"], row.get("text_pair"))
        row = {"input_ids": encoding.ids, "token_type_ids": encoding.type_ids}
    return {name: torch.tensor([values]) for name, values in row.items()}


def classify(rows, scores=lambda logits: logits.softmax(-1)):
    def expect(model, tokenizer, row):
        logits = model(**inputs(tokenizer, row)).logits[0]
        return {
            "label": model.config.id2label[int(logits.argmax())],
            "logits": rounded(logits),
            "probabilities": rounded(scores(logits)),
        }

    return Run("classify", [], rows, expect)


def embed(rows, pooling=None):
    def expect(model, tokenizer, row):
        states = model.base_model(**inputs(tokenizer, row)).last_hidden_state[0]
        pooled = {None: states.mean(0), "cls": states[0], "none": states}
        return {"embedding": rounded(pooled[pooling])}

    return Run("embed", ["--pooling", pooling] if pooling else [], rows, expect)


def states(rows):
    return [embed(rows), embed(rows, "cls"), embed(rows[1:2], "none")]


def named(model_type, class_name):
    return {"model_type": model_type, "architectures": [class_name]}


def labels(*names):
    """Last first, since the order of the keys means nothing."""
    return {"id2label": {str(number): name for number, name in reversed(list(enumerate(names)))}}


SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 21,
    "intermediate_size": 29,
    "num_attention_heads": 3,
    "num_hidden_layers": 2,
    "max_position_embeddings": CONTEXT,
}
ROBERTA = SHAPE | {
    "max_position_embeddings": CONTEXT + 2,
    "type_vocab_size": 1,
    "layer_norm_eps": 1e-5,
}
ALBERT = SHAPE | {
    "embedding_size": 10,
    "num_hidden_layers": 5,
    "num_hidden_groups": 2,
    "inner_group_num": 2,
}
DISTILBERT = {
    "vocab_size": VOCABULARY,
    "dim": 21,
    "hidden_dim": 29,
    "n_heads": 3,
    "n_layers": 2,
    "max_position_embeddings": CONTEXT,
}


def as_tensorflow_named_it(tensors):
    """With gamma and beta, and the buffer of positions that older releases stored."""
    older = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in tensors.items()
    }
    return older | {"bert.embeddings.position_ids": torch.arange(CONTEXT)[None]}


def with_unused_pooler(tensors):
    return tensors | {"roberta.pooler.dense.weight": torch.ones(21, 21)}


FORK_NAMES = {
    r"^albert\.": "bert.",
    "albert_layer_groups": "transformer.group",
    "albert_layers": "inner_group",
    r"attention\.(query|key|value)": r"attention.self.\1",
    r"attention\.dense": "attention.output.dense",
    r"attention\.LayerNorm": "LayerNorm",
    r"\.ffn\.": ".ffn.intermediate.dense.",
    "ffn_output": "ffn.intermediate.output.dense",
    "full_layer_layer_norm": "LayerNorm_1",
    "pooler": "pooler.dense",
}


def fork_name(name):
    for pattern, replacement in FORK_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def load_fork(folder):
    """transformers' ALBERT, with the fork's two differences."""
    config = transformers.AlbertConfig.from_dict(json.loads((folder / "config.json").read_text()))
    model = transformers.AlbertForSequenceClassification(config).eval()
    stored = load_file(folder / "model.safetensors")
    model.load_state_dict({name: stored[fork_name(name)] for name in model.state_dict()})
    model.classifier.register_forward_pre_hook(lambda _, pooled: pooled[0] + 0.1)
    if config.embedding_size == config.hidden_size:
        model.albert.encoder.embedding_hidden_mapping_in = torch.nn.Identity()
    return model


def fork(name, **config):
    return Case(
        name,
        {"architectures": ["AlbertForSequenceClassification"]} | ALBERT | config,
        [classify(TYPED)],
        edit=lambda tensors: {fork_name(name): tensor for name, tensor in tensors.items()},
        load=load_fork,
    )


bert = Case(
    "bert",
    named("bert", "BertForSequenceClassification") | SHAPE | labels("no", "maybe", "yes"),
    [classify(TYPED + TEXTS), *states(TYPED + TEXTS)],
    tokenizer=vocabularies.bert,
)

CASES = [
    bert,
    Variant(
        "bert-multi-label",
        bert,
        {"problem_type": "multi_label_classification", "hidden_act": "gelu_new"},
        [classify(IDS, torch.sigmoid)],
    ),
    Variant(
        "bert-regression",
        bert,
        {"problem_type": "regression", "layer_norm_eps": 0.01},
        [classify(IDS, torch.clone)],
    ),
    Case(
        "bert-pretrained",
        named("bert", "BertForPreTraining") | SHAPE,
        [embed(TYPED)],
        edit=as_tensorflow_named_it,
    ),
    Case(
        "distilbert",
        named("distilbert", "DistilBertForSequenceClassification") | DISTILBERT,
        [classify(IDS), *states(IDS)],
        dtype=torch.float16,
    ),
    Case(
        "distilbert-pretrained",
        named("distilbert", "DistilBertForMaskedLM") | DISTILBERT | {"activation": "relu"},
        [embed(IDS)],
    ),
    Case(
        "roberta",
        named("roberta", "RobertaForSequenceClassification") | ROBERTA | labels("score"),
        [classify(PADDED, torch.sigmoid), *states(PADDED)],
        edit=with_unused_pooler,
    ),
    Case(
        "xlm-roberta",
        named("xlm-roberta", "XLMRobertaForSequenceClassification") | ROBERTA,
        [classify(PADDED)],
        seed=1,
    ),
    Case(
        "xlm-roberta-pretrained",
        named("xlm-roberta", "XLMRobertaForMaskedLM") | ROBERTA,
        [embed(PADDED)],
    ),
    Case(
        "albert",
        named("albert", "AlbertForSequenceClassification") | ALBERT,
        [classify(TYPED), *states(TYPED)],
    ),
    Case(
        "albert-pretrained",
        named("albert", "AlbertForPreTraining") | SHAPE | {"embedding_size": 21},
        [embed(TYPED)],
    ),
    fork("albert-fork", num_labels=3),
    fork("albert-fork-unprojected", embedding_size=21, inner_group_num=1, hidden_act="gelu"),
]
