"""What transformers' pipelines give for rows, as the keys of loquo's --json results."""

import json
import subprocess
from pathlib import Path

import torch
import transformers

from checkpoints import Run

HERE = Path(__file__).resolve().parent


def opened(task, model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.name_or_path)
    return transformers.pipeline(task, model, tokenizer=tokenizer, device="cpu")


def entities(tagger, text, aggregation, stride):
    found = tagger(text, aggregation_strategy=aggregation, stride=stride) if text else []
    return {
        "entities": [
            {
                "label": each.get("entity_group", each.get("entity")),
                "score": round(float(each["score"]), 6),
                "text": text[each["start"] : each["end"]],
                "start": each["start"],
                "end": each["end"],
            }
            for each in found
        ]
    }


def tag(rows, aggregation, stride=None):
    """Without a stride, the pipeline cuts a long text."""

    def expect(model, _, row):
        return entities(opened("token-classification", model), row["text"], aggregation, stride)

    options = ["--stride", stride] if stride else ["--overflow", "truncate"]
    return Run("tag", ["--aggregation", aggregation, *options], rows, expect)


def candidates(filler, text, top_k=5):
    found = filler(text, top_k=top_k)
    masks = [
        [
            {"id": each["token"], "token": each["token_str"], "score": round(each["score"], 6)}
            for each in mask
        ]
        for mask in (found if isinstance(found[0], list) else [found])
    ]
    return {"masks": masks} if len(masks) > 1 else {"candidates": masks[0]}


def fill(rows):
    def expect(model, _, row):
        return candidates(opened("fill-mask", model), row["text"], 3)

    return Run("fill", ["--top-k", 3], rows, expect)


def chosen(classifier, text, labels, **settings):
    (found,) = classifier([text], labels, **settings)
    scores = dict(zip(found["labels"], found["scores"], strict=True))
    return {
        "label": found["labels"][0],
        "probabilities": [round(scores[label], 6) for label in labels],
    }


def zero_shot(rows, labels, *options, **settings):
    def expect(model, _, row):
        return chosen(opened("zero-shot-classification", model), row["text"], labels, **settings)

    return Run("classify", ["--labels", ",".join(labels), *options], rows, expect)


def answers(folder, rows, **settings):
    python = subprocess.check_output([HERE.parents[2] / "scripts" / "python-env", "tokenizers"])
    packages = Path(torch.__file__).parent.parent
    job = {"folder": str(folder), "rows": rows, "settings": settings, "torch": str(packages)}
    command = [python.strip(), HERE / "older_answers.py"]
    found = json.loads(subprocess.check_output(command, input=json.dumps(job).encode()))
    # Where it has too few, it adds the empty answer with the score 0.
    found = [[each for each in row if each["score"]] for row in found]
    return [each[0] | ({"answers": each} if "top_k" in settings else {}) for each in found]


def answer(rows, *options, **settings):
    known = []

    def expect(model, _, row):
        if not known:
            known.extend(answers(model.name_or_path, rows, **settings))
        return known[rows.index(row)]

    return Run("answer", options, rows, expect)
