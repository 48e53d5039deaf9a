"""The pipelines that only read a text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from loquo._native import Array, choice, keywords_of
from loquo._requests import make_request
from loquo._tensors import log_softmax
from loquo.errors import ArgumentError, UnsupportedError
from loquo.model import Candidate, Result, Span
from loquo.pipelines.base import Pipeline, overflow_of


class _Encoding(Pipeline):
    def _keywords(self) -> frozenset[str]:
        return super()._keywords() | keywords_of(_Encoding._results)

    def _results(
        self,
        inputs: Any,
        fields: Mapping[str, Any],
        *,
        truncation: bool = False,
        max_length: int | None = None,
        add_special_tokens: bool | None = None,
        batch_size: int | None = None,
    ) -> list[Result]:
        rows = [inputs] if isinstance(inputs, str | Mapping) else inputs
        length = self._seq_length if max_length is None else max_length
        limits: dict[str, Any] = {"overflow": overflow_of(truncation), "seq_length": length}
        requests = (
            make_request(
                self.task, _texts(row), add_special_tokens=add_special_tokens, **limits, **fields
            )
            for row in rows
        )
        return list(self._run(requests, batch_size))


def _texts(row: Any) -> Any:
    if isinstance(row, Mapping) and {"text"} <= row.keys() <= {"text", "text_pair"}:
        return row["text"], row.get("text_pair")
    if not isinstance(row, str):
        raise TypeError('a row must be a text, or a dict of "text" and "text_pair"')
    return row


def _softmax(result: Result) -> Array:
    exponentials = np.exp(result.values[0] - result.values.max())
    return np.asarray(exponentials / exponentials.sum())


class TextClassificationPipeline(_Encoding):
    task = "classify"
    SCORES: ClassVar[dict[str | None, Any]] = {
        None: lambda result: result.probabilities
        if result.probabilities.size
        else result.values[0],
        "softmax": _softmax,
        "sigmoid": lambda result: np.exp(-np.logaddexp(0, -result.values[0])),
        "none": lambda result: result.values[0],
    }

    def _call(
        self,
        inputs: Any,
        *,
        top_k: int | Literal[""] | None = "",
        function_to_apply: str | None = None,
        return_all_scores: bool = False,
        **arguments: Any,
    ) -> Any:
        """As in transformers, `top_k` changes the result's shape, and None keeps every label."""
        score = choice("function_to_apply", function_to_apply, self.SCORES)
        outputs: list[Any] = []
        for result in self._results(inputs, {}, **arguments):
            scores = score(result)
            every = [
                {"label": label, "score": float(value)}
                for label, value in zip(self.model.labels, scores, strict=True)
            ]
            ranked = [every[index] for index in np.argsort(-result.values[0], kind="stable")]
            outputs.append(
                ranked[:top_k] if top_k != "" else every if return_all_scores else ranked[0]
            )
        is_bare = isinstance(inputs, Mapping) or (isinstance(inputs, str) and top_k != "")
        return outputs[0] if is_bare else outputs


class FeatureExtractionPipeline(_Encoding):
    task = "embed"

    def _call(
        self, inputs: Any, *, return_tensors: bool = False, pooling: str = "none", **arguments: Any
    ) -> Any:
        """Each text gives [1, tokens, width], or under another `pooling` [1, width]."""
        results = self._results(inputs, {"pooling": pooling}, **arguments)
        arrays = [result.values[None] if pooling == "none" else result.values for result in results]
        outputs = arrays if return_tensors else [array.tolist() for array in arrays]
        return outputs[0] if isinstance(inputs, str | Mapping) else outputs


def _listed(inputs: Any) -> list[Any]:
    return [inputs] if isinstance(inputs, str | Mapping) else list(inputs)


class ZeroShotClassificationPipeline(_Encoding):
    task = "classify"

    def __call__(  # type: ignore[override]
        self, sequences: Any, candidate_labels: Any = None, **arguments: Any
    ) -> Any:
        given = {} if candidate_labels is None else {"candidate_labels": candidate_labels}
        return super().__call__(sequences, **given, **arguments)

    def _call(
        self,
        inputs: Any,
        *,
        candidate_labels: str | Iterable[str] = (),
        hypothesis_template: str | None = None,
        multi_label: bool = False,
        truncation: bool = True,
        **arguments: Any,
    ) -> Any:
        texts, labels = _listed(inputs), list(candidate_labels)
        if isinstance(candidate_labels, str):
            labels = [label.strip() for label in candidate_labels.split(",") if label.strip()]
        if texts and not labels:
            raise ArgumentError("give at least one of candidate_labels")
        fields = {"labels": labels, "hypothesis_template": hypothesis_template}
        results = self._results(
            texts, fields | {"multi_label": multi_label}, truncation=truncation, **arguments
        )

        def shown(text: str, scores: Array) -> dict[str, Any]:
            order = np.argsort(scores, kind="stable")[::-1]
            ranked = {
                "labels": [labels[index] for index in order],
                "scores": scores[order].tolist(),
            }
            return {"sequence": text, **ranked}

        outputs = [shown(t, result.probabilities) for t, result in zip(texts, results, strict=True)]
        return outputs[0] if isinstance(inputs, str) else outputs


class TokenClassificationPipeline(Pipeline):
    task = "tag"

    def _call(
        self,
        inputs: Any,
        *,
        aggregation_strategy: str | None = None,
        grouped_entities: bool = False,
        ignore_labels: Sequence[str] = ("O",),
        stride: int | None = None,
        batch_size: int | None = None,
    ) -> Any:
        """As in transformers, a long text is cut unless there is a `stride`."""
        if "O" not in ignore_labels:
            raise UnsupportedError('ignore_labels must hold "O", which marks no entity')
        aggregation = aggregation_strategy or ("simple" if grouped_entities else "none")
        fields: dict[str, Any] = {"stride": stride, "overflow": None if stride else "truncate"}
        requests = (
            make_request(
                self.task, text, aggregation=aggregation, seq_length=self._seq_length, **fields
            )
            for text in _listed(inputs)
        )
        outputs = [
            [self._shown(s, aggregation) for s in result.spans if s.label not in ignore_labels]
            for result in self._run(requests, batch_size)
        ]
        return outputs[0] if isinstance(inputs, str) else outputs

    def _shown(self, span: Span, aggregation: str) -> dict[str, Any]:
        if self.tokenizer.unk_token_id in span.ids:
            word = span.text
        elif aggregation == "none":
            word = self.tokenizer.convert_ids_to_tokens(span.ids[0])
        else:
            word = self.tokenizer.decode(span.ids, clean_up_tokenization_spaces=False)
        place = {"word": word, "start": span.start, "end": span.end}
        if aggregation == "none":
            return {"entity": span.label, "score": span.score, "index": span.place, **place}
        return {"entity_group": span.label, "score": span.score, **place}


class QuestionAnsweringPipeline(Pipeline):
    task = "answer"

    def __call__(
        self, inputs: Any = None, context: Any = None, *, question: Any = None, **arguments: Any
    ) -> Any:
        """Takes a question and a context, lists of them, or dicts with those two keys."""
        if context is not None:
            questions = _listed(inputs if question is None else question)
            contexts = [context] * len(questions) if isinstance(context, str) else context
            pairs = zip(questions, contexts, strict=True)
            inputs = [{"question": asked, "context": text} for asked, text in pairs]
        if inputs is None or isinstance(inputs, str):
            raise TypeError("a question needs a context")
        return super().__call__(inputs, **arguments)

    def _call(
        self,
        inputs: Any,
        *,
        top_k: int = 1,
        doc_stride: int | None = None,
        max_seq_len: int | None = None,
        max_answer_len: int = 15,
        handle_impossible_answer: bool = False,
        batch_size: int | None = None,
    ) -> Any:
        choice("max_answer_len", max_answer_len, {15: None})
        choice("handle_impossible_answer", handle_impossible_answer, {False: None})
        fields: dict[str, Any] = {
            "top_k": top_k,
            "stride": doc_stride,
            "seq_length": max_seq_len or self._seq_length,
        }
        requests = (
            make_request(self.task, (row["question"], row["context"]), **fields)
            for row in _listed(inputs)
        )
        outputs: list[Any] = []
        for result in self._run(requests, batch_size):
            answers = [
                {"score": span.score, "start": span.start, "end": span.end, "answer": span.text}
                for span in result.spans or [Span(None, "", 0, 0, 0.0)]
            ]
            outputs.append(answers[0] if len(answers) == 1 else answers)
        return outputs[0] if len(outputs) == 1 else outputs


class FillMaskPipeline(Pipeline):
    task = "fill"

    def _call(
        self, inputs: Any, *, top_k: int = 5, targets: Any = None, batch_size: int | None = None
    ) -> Any:
        rows = [self.tokenizer.encode(text) for text in _listed(inputs)]
        requests = (make_request(self.task, ids, top_k=top_k) for ids in rows)
        allowed = None if targets is None else self._target_ids(_listed(targets))
        outputs = []
        for ids, result in zip(rows, self._run(requests, batch_size), strict=True):
            masks = result.candidates
            if allowed is not None:
                masks = [self._among(allowed, logits)[:top_k] for logits in result.values]
            outputs.append(self._shown(ids, masks))
        return outputs[0] if len(outputs) == 1 else outputs

    def _target_ids(self, targets: Sequence[str]) -> list[int]:
        """A word that is no token stands for its first."""
        vocabulary, encode = self.tokenizer.get_vocab(), self.tokenizer.encode
        rows = (
            [vocabulary[t]] if t in vocabulary else encode(t, add_special_tokens=False)
            for t in targets
        )
        if not (ids := sorted({row[0] for row in rows if row})):
            raise ArgumentError("give at least one of targets")
        return ids

    def _among(self, ids: Sequence[int], logits: Array) -> list[Candidate]:
        scores = np.exp(log_softmax(logits))
        ranked = sorted(ids, key=lambda number: -scores[number])
        return [Candidate(n, self.tokenizer.decode([n]), float(scores[n])) for n in ranked]

    def _shown(self, ids: list[int], masks: Sequence[Sequence[Candidate]]) -> Any:
        places = [place for place, n in enumerate(ids) if n == self.tokenizer.mask_token_id]

        def filled(place: int, found: Candidate) -> dict[str, Any]:
            # Where there are other masks, they must show.
            text = self.tokenizer.decode(
                [*ids[:place], found.id, *ids[place + 1 :]], len(masks) == 1
            )
            return {
                "score": found.score,
                "token": found.id,
                "token_str": found.token,
                "sequence": text,
            }

        lists = [
            [filled(place, c) for c in mask] for place, mask in zip(places, masks, strict=True)
        ]
        return lists[0] if len(lists) == 1 else lists
