"""Summaries of Wikipedia's articles, and the scores of translations, on real weights."""

import re

import pytest
from reference import pulled
from transformers import AutoTokenizer

import checkpoints
import tiny
from checkpoints.bart import scores
from harness import data, rows


def articles(count):
    """The openings of WikiText-2's articles, each longer than the one before."""
    text = data("text", "wikitext2-test.txt").read_text()
    bodies = re.split(r"\n = [^=]+ = \n", text)[1 : count + 1]
    openings = [" ".join(body.split()[: 120 + 90 * i]) for i, body in enumerate(bodies)]
    return [re.sub(r" @(.)@ | (?=[,.;:)]|'s)", r"\1", opening) for opening in openings]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("google-t5/t5-small", 1),
        pytest.param("facebook/bart-large-cnn", 10, marks=pytest.mark.exhaustive),
    ],
)
def test_summaries(name, count):
    folder, texts = pulled(name), articles(count)
    results = rows(
        "summarize", folder, "--overflow", "truncate", stdin=[{"text": t} for t in texts]
    )
    model, tokenizer = checkpoints.load(folder), AutoTokenizer.from_pretrained(folder)
    settings = dict(model.config.task_specific_params["summarization"])
    prefix = settings.pop("prefix", getattr(model.config, "prefix", None))
    for text, result in zip(texts, results, strict=True):
        given = tokenizer(prefix + text, truncation=True, max_length=1024, return_tensors="pt")
        ids = model.generate(**given, **settings)[0, 1:].tolist()
        print(given["input_ids"].shape[1], "tokens give", len(ids))
        assert result == {"text": tokenizer.decode(ids, skip_special_tokens=True), "ids": ids}


def test_scores_of_newstest():
    folder = pulled("google-t5/t5-small")
    model, tokenizer = checkpoints.load(folder), AutoTokenizer.from_pretrained(folder)
    sides = [data("newstest2014", f"newstest2014.{code}").read_text() for code in ("en", "de")]
    pairs = list(zip(*(side.split("\n")[:10] for side in sides), strict=True))
    given = [{"text": source, "text_pair": target} for source, target in pairs]
    wanted = [
        scores(model, *tokenizer([f"translate English to German: {source}", target])["input_ids"])
        for source, target in pairs
    ]
    tiny.assert_matches(rows("score", folder, "--to", "de", stdin=given), wanted)
