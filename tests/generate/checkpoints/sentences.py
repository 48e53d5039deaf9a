"""sentence-transformers folders, as its first releases and its latest write them."""

from dataclasses import dataclass

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from checkpoints import DEVIATION, Case, Run, encoders, t5, vocabularies, write_json
from checkpoints.runs import rounded, text_rows

TEXTS = text_rows("Two dogs play in the SNOW.", "", "Tea [SEP] tin", encoders.LONG)
BERT = encoders.named("bert", "BertModel") | encoders.SHAPE
WIDTH = BERT["hidden_size"]


def load(folder):
    return SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": torch.float32})


def encode(*options, **settings):
    def expect(model, _, row):
        return {"embedding": rounded(model.encode(row["text"], convert_to_tensor=True, **settings))}

    return Run("embed", options, TEXTS, expect)


def listed(*kinds, package="sentence_transformers.models"):
    return [
        {"idx": i, "name": str(i), "path": f"{i}_{kind}" if i else "", "type": f"{package}.{kind}"}
        for i, kind in enumerate(["Transformer", *kinds])
    ]


def switched(*modes, width=WIDTH):
    switches = {"pooling_mode_mean_tokens": False} | {f"pooling_mode_{m}": True for m in modes}
    return {"word_embedding_dimension": width} | switches


@dataclass
class WithModules(Case):
    """A checkpoint whose later modules the library itself saves."""

    later: tuple = ()

    def results(self, folder, runs):
        generator = torch.Generator().manual_seed(self.seed)
        kinds = [type(module).__name__ for module in self.later]
        entries = listed(*kinds)
        for entry, module in zip(entries[1:], self.later, strict=True):
            for parameter in module.parameters():
                parameter.data.normal_(0, DEVIATION, generator=generator)
            (folder / entry["path"]).mkdir()
            module.save(str(folder / entry["path"]))
            entry["type"] = f"{type(module).__module__}.{type(module).__name__}"
        write_json(folder / "modules.json", entries)
        return super().results(folder, runs)


def older(name, runs, *modes, **transformer):
    files = {
        "modules.json": listed("Pooling", "Normalize"),
        "1_Pooling/config.json": switched(*modes),
        "sentence_bert_config.json": transformer,
    }
    return Case(name, BERT, runs, tokenizer=vocabularies.bert, files=files, load=load)


ALL_MODES = ["lasttoken", "weightedmean", "mean_sqrt_len_tokens", "mean", "max", "cls"]
PROMPTS = {"prompts": {"query": "Is there ", "document": ""}, "default_prompt_name": "query"}

CASES = [
    older("sentences", [encode()], "mean_tokens", max_seq_length=24, do_lower_case=False),
    older(
        "sentences-lowered",
        [encode()],
        "max_tokens",
        "cls_token",
        max_seq_length=encoders.CONTEXT,
        do_lower_case=True,
    ),
    WithModules(
        "sentences-prompted",
        BERT,
        [encode()],
        tokenizer=vocabularies.bert,
        files={"config_sentence_transformers.json": PROMPTS | {"truncate_dim": 65}},
        load=load,
        later=(
            modules.Pooling(WIDTH, ALL_MODES, include_prompt=False),
            modules.Dense(len(ALL_MODES) * WIDTH, 70),
            modules.Dropout(),
            modules.Normalize(),
        ),
    ),
    WithModules(
        "sentences-t5",
        t5.T5 | t5.SHAPE | {"architectures": ["T5EncoderModel"]},
        [encode(), encode("--pooling", "none", output_value="token_embeddings")],
        tokenizer=vocabularies.t5,
        files={"sentence_bert_config.json": {"max_seq_length": 30}},
        load=load,
        later=(
            modules.Pooling(t5.SHAPE["d_model"]),
            modules.Dense(t5.SHAPE["d_model"], 8, bias=False, activation_function=None),
            modules.Normalize(),
        ),
    ),
]
