"""The tasks that only read, from Python, beside the command."""

import json
from dataclasses import asdict

import numpy as np
import pytest

import loquo
from harness import rows
from tiny import MODELS, assert_matches

TEXT = "Thé dögs 🐕 play in the snow. " * 9


def test_entities_and_answers_are_the_commands():
    tagger, answerer = MODELS / "bert-tagger", MODELS / "roberta-answerer"
    (result,) = loquo.Model(tagger).run("tag", [TEXT], aggregation="max", stride=5)
    (wanted,) = rows("tag", tagger, TEXT, "--aggregation", "max", "--stride", 5)
    assert_matches([asdict(span) for span in result.spans], wanted["entities"], 1e-7)
    (result,) = loquo.Model(answerer).run("answer", [("Who?", TEXT)])
    (wanted,) = rows("answer", answerer, "Who?", "--context", TEXT)
    assert [(span.text, span.start) for span in result.spans] == [
        (wanted["answer"], wanted["start"])
    ]


def test_candidates_and_labels_are_the_commands():
    filler, entailer = MODELS / "bert-filler", MODELS / "deberta-v2"
    (result,) = loquo.Model(filler).run("fill", ["[MASK] is [MASK]"], top_k=2)
    (wanted,) = rows("fill", filler, "[MASK] is [MASK]", "--top-k", 2)
    for found, mask in zip(result.candidates, wanted["masks"], strict=True):
        assert_matches(list(map(asdict, found)), mask, 1e-7)
    (result,) = loquo.Model(entailer).run("classify", ["Tea."], labels=["tea", "tin"])
    (wanted,) = rows("classify", entailer, "Tea.", "--labels", "tea,tin")
    assert result.probabilities.tolist() == np.float32(wanted["probabilities"]).tolist()


def test_a_ranking_is_the_commands():
    model, documents = MODELS / "sentences-judge", ["Tea is hot.", "Dogs play.", "Rain."]
    wanted = rows("rerank", model, "--query", "tea", *documents, "--top-n", 2)
    found = loquo.Model(model).rerank("tea", documents, top_n=2)
    assert found == [(row["index"], np.float32(row["score"])) for row in wanted]


def test_a_model_can_be_opened_for_some_tasks():
    assert loquo.Model(MODELS / "bert-filler").tasks == ["embed", "fill"]
    assert loquo.Model(MODELS / "bert-filler", tasks=["embed"]).tasks == ["embed"]
    with pytest.raises(loquo.UnsupportedError, match="task"):
        loquo.Model(MODELS / "bert-filler", tasks=["paint"])


def test_conditioning_is_the_commands(tmp_path):
    config = {
        "hub_backend": "hf",
        "autotokenizer_name": "AutoTokenizer",
        "from_pretrained": str(MODELS / "t5-gated"),
        "model_max_length": 20,
    }
    (tmp_path / "factory.json").write_text(json.dumps(config))
    options = ["--config", tmp_path / "factory.json", "--layer", 1, "--pooling", "none"]
    (wanted,) = rows("embed", MODELS / "t5-gated", "A dog.", *options)
    tokenizer = loquo.Tokenizer(config).get_tokenizer()
    model = loquo.Model(MODELS / "t5-gated", layer=1)
    (result,) = model.run("embed", ["A dog."], pooling="none", factory_tokenizer=tokenizer)
    assert result.attention_mask.tolist() == wanted["attention_mask"] and len(result.values) == 20
    assert result.values.tolist() == np.float32(wanted["embedding"]).tolist()
