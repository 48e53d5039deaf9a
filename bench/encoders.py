"""ALBERT-base on the sentences of SST-2, beside ONNX Runtime, OpenVINO and PyTorch."""

import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bench import common, peers

# isort: split
import torch
import transformers

BATCH = 16


def write_classifier(folder: Path) -> None:
    """The published encoder under a random head."""
    source = common.pulled("albert/albert-base-v2")
    torch.manual_seed(0)
    transformers.AlbertForSequenceClassification.from_pretrained(source).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)


def load(folder: Path, attention: str) -> Any:
    """With PyTorch's own kernel for the activation, which the config would compose of eight."""
    return transformers.AlbertForSequenceClassification.from_pretrained(
        folder, attn_implementation=attention, hidden_act="gelu_pytorch_tanh"
    )


def logits(model: Any, ids: torch.Tensor, mask: torch.Tensor) -> list[torch.Tensor]:
    barred = (1 - mask[:, None, None].to(model.dtype)) * -10000
    return [model(ids, barred, torch.zeros_like(ids)).logits.float()]


def pytorch(folder: Path, precision: str) -> peers.Network:
    model = load(folder, "sdpa")
    if precision == "int8":
        model = peers.quantized(model)
    return partial(logits, model.bfloat16() if precision == "bf16" else model)


def correlation(answers: Sequence[Any], exact: Sequence[Any]) -> float:
    margins = [[float(row[1] - row[0]) for row in each] for each in (answers, exact)]
    return statistics.correlation(margins[0], margins[1])


def albert(threads: int, every: int) -> peers.Work:
    folder = common.cached("albert-classifier", write_classifier)
    encoded = common.loquo_json("tokenize", folder, "--data-dir", common.test_data("glue", "sst2"))
    batches = peers.sorted_batches([row["input_ids"] for row in encoded], BATCH, every)
    inputs = [peers.padded(batch) for batch in batches]
    model = load(folder, "eager")
    graph = peers.export(
        "albert", model, partial(logits, model), lambda: inputs[0], [[0, 1], [0, 1]]
    )
    rows = [row for batch in batches for row in batch]
    return peers.Work(
        name="ALBERT-base, SST-2",
        model=folder,
        rows=rows,
        command="classify",
        key="logits",
        settings={},
        runs=3,
        agreement=correlation,
        least_agreement={"exact": 0.9999, "bf16": 0.9, "int8": 0.9},
        peers=peers.encoder_loaders(graph, model.config, partial(pytorch, folder), inputs, threads),
    )


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--every", type=int, default=4, help="take one batch in this many")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    peers.publish("encoders", [albert(options.threads, options.every)], options)


if __name__ == "__main__":
    main()
