"""Published classifiers, rerankers and embedding models."""

import json

import numpy as np
import pytest
import torch
from reference import pulled
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoModel, AutoTokenizer

import checkpoints
from harness import data, rows

TEXTS = [
    "The ferry stayed in port, since the harbour had frozen.",
    "",
    "  Zwei Hunde spielen im Schnee. 今天的雪很大 🫐 ",
    "pear " * 300,
]


def assert_close(results, key, wanted):
    np.testing.assert_allclose([row[key] for row in results], wanted, 0, 1e-4)


@pytest.mark.parametrize("count", [24, pytest.param(872, marks=pytest.mark.exhaustive)])
def test_distilbert_on_sst2(count, tmp_path):
    folder = pulled("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    lines = data("glue", "sst2", "dev.tsv").read_text().splitlines()[: count + 1]
    (tmp_path / "dev.tsv").write_text("\n".join(lines))
    results = rows("classify", folder, "--data-dir", tmp_path, "--stats", tmp_path / "stats")

    texts, labels = zip(*(line.split("\t") for line in lines[1:]), strict=True)
    model, tokenizer = checkpoints.load(folder), AutoTokenizer.from_pretrained(folder)
    logits = torch.cat([model(**tokenizer(text, return_tensors="pt")).logits for text in texts])
    best = logits.argmax(1).numpy()
    assert_close(results, "logits", logits)
    assert [row["label"] for row in results] == [model.config.id2label[each] for each in best]
    accuracy = json.loads((tmp_path / "stats").read_text())["accuracy"]
    assert accuracy == pytest.approx(np.mean(best == np.array(labels, int)))


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        pytest.param("intfloat/e5-small-v2", marks=pytest.mark.exhaustive),
        pytest.param(
            "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
            marks=pytest.mark.exhaustive,
        ),
    ],
)
def test_sentence_embeddings(name):
    folder = pulled(name)
    wanted = SentenceTransformer(str(folder), device="cpu").encode(TEXTS, batch_size=1)
    assert_close(rows("embed", folder, *TEXTS), "embedding", wanted)


def test_a_reranker():
    folder = pulled("cross-encoder/ms-marco-MiniLM-L6-v2")
    pairs = [("Why did the ferry not sail?", text) for text in [TEXTS[0], TEXTS[2], "ice " * 600]]
    results = rows("classify", folder, stdin=[{"text": a, "text_pair": b} for a, b in pairs])
    wanted = CrossEncoder(str(folder), device="cpu").predict(pairs, batch_size=1)
    assert_close(results, "logits", wanted[:, None])


@pytest.mark.parametrize(
    "name",
    [
        "albert/albert-base-v2",
        pytest.param("google-bert/bert-base-cased", marks=pytest.mark.exhaustive),
        pytest.param("FacebookAI/roberta-base", marks=pytest.mark.exhaustive),
        pytest.param("FacebookAI/xlm-roberta-base", marks=pytest.mark.exhaustive),
        "google-t5/t5-small",
    ],
)
def test_the_states_of_a_pretrained_model(name):
    folder = pulled(name)
    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    encoder = model.encoder if model.config.is_encoder_decoder else model
    (result,) = rows("embed", folder, TEXTS[0], "--pooling", "none")
    wanted = encoder(**tokenizer(TEXTS[0], return_tensors="pt")).last_hidden_state
    assert_close([result], "embedding", wanted)
