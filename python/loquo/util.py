"""sentence-transformers' measures of how alike vectors are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loquo._native import Array
from loquo._tensors import as_usual, is_torch, like, to_numpy, to_unit


def _matrix(vectors: Any) -> Array:
    rows = [*map(to_numpy, vectors)] if isinstance(vectors, list) else to_numpy(vectors)
    return np.atleast_2d(np.asarray(rows, np.float32))


def _measured(measure: Callable[[Array, Array], Array], a: Any, b: Any) -> Any:
    scores = measure(_matrix(a), _matrix(b))
    return like(a, scores) if is_torch(a) else as_usual(scores)


def _distances(a: Array, b: Array, order: int) -> Array:
    return np.array([np.linalg.norm(b - row, order, axis=1) for row in a])


def cos_sim(a: Any, b: Any) -> Any:
    """The cosine of each vector of `a` with each of `b`."""
    return _measured(lambda x, y: to_unit(x) @ to_unit(y).T, a, b)


def dot_score(a: Any, b: Any) -> Any:
    return _measured(lambda x, y: x @ y.T, a, b)


def euclidean_sim(a: Any, b: Any) -> Any:
    return _measured(lambda x, y: -_distances(x, y, 2), a, b)


def manhattan_sim(a: Any, b: Any) -> Any:
    return _measured(lambda x, y: -_distances(x, y, 1), a, b)


pytorch_cos_sim = cos_sim
SIMILARITIES = {
    "cosine": cos_sim,
    "dot": dot_score,
    "euclidean": euclidean_sim,
    "manhattan": manhattan_sim,
}


def semantic_search(
    query_embeddings: Any,
    corpus_embeddings: Any,
    query_chunk_size: int = 100,
    *,
    top_k: int = 10,
    score_function: Callable[[Any, Any], Any] = cos_sim,
) -> list[list[dict[str, Any]]]:
    """For each query, the `corpus_id` and `score` of its best matches."""
    queries, corpus = _matrix(query_embeddings), as_usual(_matrix(corpus_embeddings))
    chunks = np.split(queries, range(query_chunk_size, len(queries), query_chunk_size))
    return [
        [
            {"corpus_id": int(index), "score": float(scores[index])}
            for index in np.argsort(-scores, kind="stable")[:top_k]
        ]
        for chunk in chunks
        for scores in to_numpy(score_function(as_usual(chunk), corpus))
    ]
