"""What each precision costs DistilBERT in accuracy, and GNMT in BLEU."""

import json
import re
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from bench import common

PRECISIONS = ["exact", "bf16", "int8", "int4"]
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def rows(metric: str, scale: float, answer: str, *command: object) -> Iterator[list[str]]:
    """For each precision, the metric and the number of answers that differ from `exact`'s."""
    exact: list[object] = []
    for precision in PRECISIONS:
        with tempfile.NamedTemporaryFile("r") as stats:
            results = common.loquo_json(*command, "--precision", precision, "--stats", stats.name)
            value = json.loads(Path(stats.name).read_text())[metric]
        answers = [result[answer] for result in results]
        exact = exact or answers
        changed = sum(ours != theirs for ours, theirs in zip(answers, exact, strict=True))
        yield [f"`{precision}`", f"{scale * value:.2f}", f"{changed} of {len(answers):,}"]


def distilbert(options: Namespace) -> None:
    given = ["--data-dir", common.test_data("glue", "sst2"), "--threads", options.threads]
    found = rows("accuracy", 100, "label", "classify", DISTILBERT, *given)
    table = common.table(["Precision", "Accuracy, %", "Labels changed"], found)
    common.publish(options, "accuracy", table, common.ROOT / "docs" / "encoders.md")


def gnmt(options: Namespace) -> None:
    source, reference = (
        common.test_data("multi30k", f"test_2016_flickr.{end}") for end in ("en", "de")
    )
    given = ["--input", source, "--reference", reference, "--threads", options.threads]
    found = rows("bleu", 1, "ids", "translate", common.test_data("gnmt", "gnmt.pth"), *given)
    table = common.table(["Precision", "BLEU", "Translations changed"], found)
    common.publish(options, "accuracy", table, common.ROOT / "docs" / "translation.md")


def main() -> None:
    options = common.parser(__doc__).parse_args()
    for measure in (distilbert, gnmt):
        if re.search(options.only, measure.__name__):
            measure(options)


if __name__ == "__main__":
    main()
