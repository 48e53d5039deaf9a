"""sentence-transformers' two models: one that embeds texts, and one that scores pairs."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from loquo import util
from loquo._loading import take_model_options
from loquo._native import Array, StrPath, choice, lib, refuse_unknown
from loquo._pretrained import Module
from loquo._requests import Task
from loquo._tensors import as_tensor, as_usual, log_softmax, to_numpy, to_unit
from loquo.errors import FileError
from loquo.model import Result
from loquo.tokenizer import AutoTokenizer, PreTrainedTokenizer


class _Folder(Module):
    def __init__(
        self,
        name: StrPath,
        task: Task,
        *,
        prompts: Mapping[str, str] | None = None,
        default_prompt_name: str | None = None,
        cache_folder: StrPath | None = None,
        model_kwargs: Mapping[str, Any] | None = None,
        tokenizer_kwargs: Mapping[str, Any] | None = None,
        processor_kwargs: Mapping[str, Any] | None = None,
        backend: str = "torch",
        **arguments: Any,
    ) -> None:
        """Nothing is padded, so `padding_side` means nothing. Nor does `backend`."""
        arguments |= {"cache_dir": cache_folder, **(model_kwargs or {})}
        options = take_model_options(arguments)
        unused = [*arguments, *(tokenizer_kwargs or {}), *(processor_kwargs or {})]
        refuse_unknown(f"{type(self).__name__}()", unused, {"padding_side"})
        super().__init__(name, [task], **options)
        self._model._require(task)
        path = self._model.path / "config_sentence_transformers.json"
        self._settings = json.loads(path.read_bytes()) if path.exists() else {}
        self.prompts: dict[str, str] = {**(self._settings.get("prompts") or {}), **(prompts or {})}
        self.default_prompt_name = default_prompt_name
        self._limit: int | None = None

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizer:
        return AutoTokenizer.from_pretrained(self._model.tokenizer_path)

    def _run(
        self, task: Task, rows: Any, prompt_name: str | None, prompt: str | None, **fields: Any
    ) -> list[Result]:
        name = prompt_name or self.default_prompt_name
        if prompt is None and name is not None:
            prompt = self.prompts.get(name)
        return self._model.run(
            task, rows, prompt=prompt, prompt_name=name, seq_length=self._limit, **fields
        )


def _returned(rows: Array, is_single: bool, wants_numpy: bool, wants_tensor: bool) -> Any:
    if wants_tensor or not wants_numpy:
        tensor = as_tensor(rows)
        return tensor[0] if is_single else tensor if wants_tensor else list(tensor)
    return rows[0] if is_single else rows


class SentenceTransformer(_Folder):
    def __init__(
        self,
        model_name_or_path: StrPath,
        *,
        truncate_dim: int | None = None,
        similarity_fn_name: str | None = None,
        **arguments: Any,
    ) -> None:
        try:
            super().__init__(model_name_or_path, "embed", **arguments)
        except FileError:
            if "/" in str(model_name_or_path):
                raise
            # Its makers' own models go by their last names.
            super().__init__(f"sentence-transformers/{model_name_or_path}", "embed", **arguments)
        self.truncate_dim = truncate_dim
        usual = self._settings.get("similarity_fn_name") or "cosine"
        self.similarity_fn_name = similarity_fn_name or usual

    @property
    def max_seq_length(self) -> int:
        return self._limit or int(lib.lq_model_get_info(self._model._handle).embedding_limit)

    @max_seq_length.setter
    def max_seq_length(self, length: int) -> None:
        self._limit = length

    def get_embedding_dimension(self) -> int:
        width: int = lib.lq_model_get_info(self._model._handle).width
        return min(width, self.truncate_dim or width)

    get_sentence_embedding_dimension = get_embedding_dimension

    def encode(
        self,
        sentences: Any,
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int | None = None,
        show_progress_bar: bool | None = None,
        output_value: str = "sentence_embedding",
        precision: str = "float32",
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
        device: Any = None,
        normalize_embeddings: bool = False,
        truncate_dim: int | None = None,
    ) -> Any:
        """loquo chooses its own batches, stays on its device and shows no progress."""
        choice("precision", precision, {"float32": None})
        poolings = {"sentence_embedding": None, "token_embeddings": "none"}
        pooling = choice("output_value", output_value, poolings)
        is_single = isinstance(sentences, str)
        texts = [sentences] if is_single else sentences
        results = self._run("embed", texts, prompt_name, prompt, pooling=pooling)
        if pooling:
            states = [as_usual(result.values) for result in results]
            return states[0] if is_single else states
        if not results:
            return _returned(np.empty(0, np.float32), False, convert_to_numpy, convert_to_tensor)
        vectors = np.concatenate([result.values for result in results])
        vectors = np.ascontiguousarray(vectors[:, : truncate_dim or self.truncate_dim])
        vectors = to_unit(vectors) if normalize_embeddings else vectors
        return _returned(vectors, is_single, convert_to_numpy, convert_to_tensor)

    def encode_query(self, sentences: Any, prompt_name: str | None = None, **arguments: Any) -> Any:
        return self.encode(sentences, prompt_name or "query", **arguments)

    def encode_document(
        self, sentences: Any, prompt_name: str | None = None, **arguments: Any
    ) -> Any:
        return self.encode(sentences, prompt_name or "document", **arguments)

    def similarity(self, first: Any, second: Any) -> Any:
        """Of each vector of `first` to each of `second`."""
        measure = choice("similarity_fn_name", self.similarity_fn_name, util.SIMILARITIES)
        return measure(first, second)

    def similarity_pairwise(self, first: Any, second: Any) -> Any:
        pairs = zip(np.atleast_2d(to_numpy(first)), np.atleast_2d(to_numpy(second)), strict=True)
        return as_usual(np.array([self.similarity(*pair).item() for pair in pairs], np.float32))


class CrossEncoder(_Folder):
    def __init__(
        self,
        model_name_or_path: StrPath,
        *,
        max_length: int | None = None,
        activation_fn: Callable[[Any], Any] | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(model_name_or_path, "classify", **arguments)
        self._limit = max_length
        self.activation_fn = activation_fn  # None: the folder's
        self.num_labels = 1 if "rerank" in self._model.tasks else len(self._model.labels)

    def predict(
        self,
        sentences: Any,
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int | None = None,
        show_progress_bar: bool | None = None,
        activation_fn: Callable[[Any], Any] | None = None,
        apply_softmax: bool = False,
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
    ) -> Any:
        """A score for each pair, or where the model has several classes, their logits."""
        is_single = len(sentences) > 0 and isinstance(sentences[0], str)
        pairs = [(first, second) for first, second in ([sentences] if is_single else sentences)]
        task: Task = "rerank" if self.num_labels == 1 else "classify"
        results = self._run(task, pairs, prompt_name, prompt)
        scores: Array = np.array([r.values[0] for r in results], np.float32)
        scores = scores.reshape(-1, self.num_labels)
        if activate := activation_fn or self.activation_fn:
            scores = to_numpy(activate(as_usual(scores)))
        elif self.num_labels == 1:
            scores[:, 0] = [result.score for result in results]
        if self.num_labels == 1:
            scores = scores[:, 0]
        elif apply_softmax:
            scores = np.exp(log_softmax(scores))
        return _returned(scores, is_single, convert_to_numpy, convert_to_tensor)

    def rank(
        self,
        query: str,
        documents: Sequence[str],
        top_k: int | None = None,
        return_documents: bool = False,
        **arguments: Any,
    ) -> list[dict[str, Any]]:
        """The `corpus_id` and `score` of each document, best first."""
        self._model._require("rerank")
        scores = self.predict([(query, document) for document in documents], **arguments)
        order = sorted(range(len(documents)), key=lambda index: -scores[index])[:top_k]
        return [
            {"corpus_id": index, "score": scores[index]}
            | ({"text": documents[index]} if return_documents else {})
            for index in order
        ]
