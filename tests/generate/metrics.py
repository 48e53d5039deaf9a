"""Writes tests/fixtures/metrics.json: what sacreBLEU, scikit-learn and SciPy measure.

Usage: $(scripts/python-env metrics) tests/generate/metrics.py
"""

import json
import random
from pathlib import Path

import sacrebleu
from scipy import stats
from sklearn import metrics

PATH = Path(__file__).resolve().parent.parent / "fixtures" / "metrics.json"
PIECES = [
    *["the", "The", "dog", "Straße", "ΟΔΟΣ", "雪", "2014", "3", "٣", "½", "it's", "<skipped>"],
    *[".", "..", ",", "-", "„", "“", "€", "(", "%", "&amp;", "&quot;", "/", "。", "\u00a0"],
]


def sentence_pair(draw):
    pieces = [draw.choice(PIECES) + draw.choice(["", " "]) for _ in range(draw.randrange(24))]
    altered = [draw.choice([piece] * 6 + [piece.lower(), piece + " ", ""]) for piece in pieces]
    return "".join(altered), "".join(pieces)


def corpus(pairs):
    translations, references = zip(*pairs, strict=True)
    scores = [
        sacrebleu.corpus_bleu(translations, [references], tokenize=name, lowercase=lower).score
        for name in ("13a", "intl")
        for lower in (False, True)
    ]
    return {"pairs": pairs, "bleu": scores}


def classes(draw, task, count):
    logits = [[draw.randrange(999) for _ in range(count)] for _ in range(30)]
    predicted = [row.index(max(row)) for row in logits]
    labels = [draw.choice([best, draw.randrange(count)]) for best in predicted]
    case = {"task": task, "logits": logits, "labels": labels}
    case["accuracy"] = metrics.accuracy_score(labels, predicted)
    if task == "mrpc":
        case["f1"] = metrics.f1_score(labels, predicted)
    if task == "cola":
        case["matthews"] = metrics.matthews_corrcoef(labels, predicted)
    return case


def scores(draw):
    labels = [draw.randrange(11) / 2 for _ in range(30)]
    predicted = [label + draw.randrange(4) for label in labels]
    return {
        "task": "sts-b",
        "logits": [[value] for value in predicted],
        "labels": labels,
        "pearson": stats.pearsonr(predicted, labels).statistic,
        "spearman": stats.spearmanr(predicted, labels).statistic,
    }


def main():
    draw = random.Random(0)
    corpora = [[sentence_pair(draw) for _ in range(size)] for size in (1, 1, 2, 40)]
    corpora += [[("a b c d e", "a x c y")], [("a b", "a b")], [("", "a")]]
    tasks = [("sst-2", 2), ("mrpc", 2), ("cola", 2), ("mnli", 3)]
    fixture = {
        "translations": [corpus(pairs) for pairs in corpora],
        "predictions": [*(classes(draw, *task) for task in tasks), scores(draw)],
    }
    PATH.write_text(json.dumps(fixture, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
