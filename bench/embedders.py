"""MiniLM and mpnet on sentences, and ModernBERT on one text of 8,192 tokens."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bench import common, peers

# isort: split
import numpy as np
import torch
import transformers

BATCH = 16
LONG = 8192
LEAST_COSINES = {"exact": 0.9999, "bf16": 0.9, "int8": 0.9}
SENTENCE_MODELS = {"MiniLM-L6": "all-MiniLM-L6-v2", "mpnet-base": "all-mpnet-base-v2"}


def vectors(model: Any, ids: torch.Tensor, mask: torch.Tensor) -> list[torch.Tensor]:
    """The mean of the states, at length 1."""
    given = mask
    if model.config.model_type == "bert":  # whose masking, as transformers has it, does not trace
        given = (1 - mask[:, None, None].to(model.dtype)) * -10000
    states = model(ids, attention_mask=given).last_hidden_state.float()
    return [torch.nn.functional.normalize((states * mask[..., None]).sum(1), dim=-1)]


def least_cosine(answers: Sequence[Any], exact: Sequence[Any]) -> float:
    first, second = (np.array([np.asarray(row) for row in rows]) for rows in (answers, exact))
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return float(((first * second).sum(1) / lengths).min())


def pytorch(folder: Path, precision: str) -> peers.Network:
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    if precision == "int8":
        model = peers.quantized(model)
    return partial(vectors, model.bfloat16() if precision == "bf16" else model)


def sentences(name: str, threads: int, every: int) -> peers.Work:
    folder = common.pulled(f"sentence-transformers/{SENTENCE_MODELS[name]}")
    encoded = common.loquo_json("tokenize", folder, "--data-dir", common.test_data("glue", "sst2"))
    ids = [row["input_ids"][: sum(row["attention_mask"])] for row in encoded]
    batches = peers.sorted_batches(ids, BATCH, every)
    inputs = [peers.padded(batch) for batch in batches]
    model = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager")
    graph = peers.export(name, model, partial(vectors, model), lambda: inputs[0], [[0, 1], [0, 1]])
    rows = [row for batch in batches for row in batch]
    return peers.Work(
        name=f"{name}, SST-2",
        model=folder,
        rows=rows,
        command="embed",
        key="embedding",
        settings={},
        runs=3,
        agreement=least_cosine,
        least_agreement=LEAST_COSINES,
        peers=peers.encoder_loaders(graph, model.config, partial(pytorch, folder), inputs, threads),
    )


def long_text(threads: int) -> peers.Work:
    folder = common.pulled("answerdotai/ModernBERT-base")
    text = common.test_data("text", "wikitext2-test.txt").read_text()[: 8 * LONG]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    row = tokenizer(text, truncation=True, max_length=LONG).input_ids

    def eager(precision: str) -> Callable[[], list[Any]]:
        network = pytorch(folder, precision)
        inputs = [peers.padded([row])]
        return partial(peers.each_batch, lambda given: network(*given)[0], inputs, 1, threads)

    return peers.Work(
        name="ModernBERT-base, 8,192 tokens",
        model=folder,
        rows=[row],
        command="embed",
        key="embedding",
        settings={},
        runs=1,
        agreement=least_cosine,
        least_agreement=LEAST_COSINES,
        peers={"exact": {"PyTorch": eager}},
    )


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--every", type=int, default=4, help="take one batch in this many")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    works = [sentences(name, options.threads, options.every) for name in SENTENCE_MODELS]
    peers.publish("embedders", [*works, long_text(options.threads)], options)


if __name__ == "__main__":
    main()
