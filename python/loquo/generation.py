"""transformers' `generate`, on ids."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from loquo._batches import Batch, ModelOutput
from loquo._native import Array, copied, lib, refuse_unknown
from loquo._requests import FIELDS, GENERATION_KEYS, make_request
from loquo._structure import CONSTRAINTS
from loquo._tensors import to_numpy
from loquo.configs import IDLE_GENERATION_KEYS, OUTPUT_KEYS
from loquo.errors import ArgumentError, UnsupportedError
from loquo.model import Model, Result, Run, seeds
from loquo.streamers import feed

USUAL_NEW_TOKENS = 20
OWN_KEYWORDS = {*CONSTRAINTS, *(name for name, field in FIELDS.items() if field.decoding)}


class StoppingCriteria:
    """A subclass is called with one row's ids after each token, and with None for the scores."""

    def __call__(self, input_ids: Any, scores: None, **kwargs: Any) -> Any:
        raise NotImplementedError


class StoppingCriteriaList(list[Callable[..., Any]]):
    pass


def changes(model: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
    """What a request must say to have these settings in place of the checkpoint's."""
    own = model._configs["generation_config"]
    return {
        key: settings.get(key) for key in {*own, *settings} if settings.get(key) != own.get(key)
    }


def _count_new_tokens(settings: dict[str, Any], width: int) -> None:
    """transformers' lengths count the padding too, so here they become numbers of new tokens."""
    longest, shortest = settings.pop("max_length", None), settings.pop("min_length", None)
    if settings.get("max_new_tokens") is None:
        if longest is not None and longest <= width:
            raise ArgumentError(
                f"the input has {width} tokens, which leave no room in a max_length of {longest}"
            )
        settings["max_new_tokens"] = USUAL_NEW_TOKENS if longest is None else longest - width
    if settings.get("min_new_tokens") is None and shortest:
        settings["min_new_tokens"] = max(0, shortest - width)


class _Stopper:
    """Ends each row at the first token that meets a criterion. A step may bring several."""

    def __init__(self, criteria: Sequence[Any], batch: Batch, starts: Array) -> None:
        self._criteria, self._batch, self._starts = criteria, batch, starts
        self.lengths: list[int] = []  # of the rows that have ended
        self._accepted, self._is_met = 0, False

    def watch(self, result: Any) -> int:
        """Gives how many of the row's tokens count."""
        while self._accepted < result.id_count and not self._is_met:
            self._accepted += 1
            if self._criteria:
                ids = copied(result.ids, self._accepted, np.int32)
                row = self._batch.returned(np.append(self._starts[len(self.lengths)], ids)[None])
                self._is_met = any(to_numpy(each(row, None)).all() for each in self._criteria)
        count = self._accepted
        if self._is_met or result.finish != lib.LQ_FINISH_NONE:
            self.lengths.append(count)
            self._accepted, self._is_met = 0, False
        return count


def _run(
    model: Model,
    batch: Batch,
    starts: Array,
    fields: Mapping[str, Any],
    criteria: Sequence[Any],
    streamer: Any,
) -> list[tuple[Result, int]]:
    """Each row's result, and how many of its tokens count."""
    copies = len(starts) // len(batch.ids)
    rest = model._with_structure(fields)
    rows = (row for row in batch.rows() for _ in range(copies))
    requests = (
        make_request("generate", row, seed=seed, **rest)
        for row, seed in zip(rows, seeds(rest.pop("seed", None)), strict=False)
    )
    stopper = _Stopper(criteria, batch, starts)
    stream = feed(streamer, starts, batch.returned) if streamer is not None else None

    def watch(result: Any) -> bool:
        ended = len(stopper.lengths)
        count = stopper.watch(result)
        if stream:
            stream(result.ids, count)
        return len(stopper.lengths) > ended

    try:
        return list(zip(Run(model, requests, None).results(watch), stopper.lengths, strict=True))
    finally:
        if streamer is not None:
            streamer.end()  # even after a failure, since another thread may be waiting


def _ids(value: Any) -> list[int]:
    return [] if value is None else to_numpy(value).ravel().tolist()


def generate(
    model: Model,
    defaults: Mapping[str, Any],
    input_ids: Any,
    attention_mask: Any,
    criteria: Sequence[Any],
    streamer: Any,
    arguments: Mapping[str, Any],
) -> Any:
    known = GENERATION_KEYS | OUTPUT_KEYS
    refuse_unknown("generate()", arguments, known | IDLE_GENERATION_KEYS | OWN_KEYWORDS)
    settings = {**defaults, **{key: arguments[key] for key in arguments.keys() & known}}
    fields = {key: arguments[key] for key in arguments.keys() - known - IDLE_GENERATION_KEYS}
    as_dict, with_scores = (
        settings.pop("return_dict_in_generate", 0),
        settings.pop("output_scores", 0),
    )
    copies, beams = settings.pop("num_return_sequences", None) or 1, settings.get("num_beams") or 1
    if copies > beams and not settings.get("do_sample"):
        raise ArgumentError("num_return_sequences needs do_sample=True, or as many beams")
    if beams > 1 and (criteria or streamer is not None):
        raise UnsupportedError("a beam search takes no stopping_criteria and no streamer")
    if as_dict and with_scores and beams == 1:
        raise UnsupportedError("output_scores gives only a beam search's sequences_scores")

    pads, ends = _ids(settings.get("pad_token_id")), _ids(settings.get("eos_token_id"))
    if attention_mask is None and pads and pads[0] not in ends:
        attention_mask = to_numpy(input_ids) != pads[0]
    batch = Batch(input_ids, attention_mask)
    starts = batch.ids.astype(np.int64)
    if "translate" in model.tasks:
        start = _ids(settings.get("decoder_start_token_id")) or _ids(settings.get("bos_token_id"))
        starts = np.tile(np.array(start, np.int64), (len(starts), 1))
    _count_new_tokens(settings, starts.shape[1])
    starts = starts.repeat(copies, axis=0)

    fields["generation_config"] = changes(model, settings)
    runs = _run(model, batch, starts[:: copies if beams > 1 else 1], fields, criteria, streamer)
    found = [beam for result, _ in runs for beam in result.beams[:copies]]
    answers = [beam.ids for beam in found] or [result.ids[:count] for result, count in runs]
    # In a beam search, transformers takes a pad_token_id of 0 for none.
    filler = [*(ends if found and pads == [0] else pads), *ends, 0][0]
    new = np.full((len(starts), max(map(len, answers), default=0)), filler, np.int64)
    for row, ids in zip(new, answers, strict=True):
        row[: len(ids)] = ids
    output = ModelOutput(sequences=batch.returned(np.hstack([starts, new])))
    if with_scores and found:
        output["sequences_scores"] = batch.returned(np.array([b.score for b in found], np.float32))
    return output if as_dict else output.sequences
