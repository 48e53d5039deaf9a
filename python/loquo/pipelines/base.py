"""What every pipeline has: a model, defaults for its calls, and figures of the last."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

from loquo._native import Options, choice, keywords_of, refuse_unknown, respelled
from loquo._requests import Task
from loquo.errors import Error
from loquo.model import Model, Result, Run
from loquo.tokenizer import AutoTokenizer, PreTrainedTokenizer

# The fields that the library's messages name, where a pipeline's keyword has another name.
KEYWORDS = {"overflow": "truncation", "seq_length": "max_length"}
# Nothing is padded, and no worker feeds the model.
IDLE = frozenset(["padding", "num_workers", "use_cache"])


def _without_idle(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in IDLE}


@contextlib.contextmanager
def naming_keywords() -> Iterator[None]:
    try:
        yield
    except Error as error:
        error.args = (respelled(str(error), KEYWORDS),)
        raise


def overflow_of(truncation: bool | str) -> str:
    return choice(
        "truncation",
        truncation,
        {False: "error", "do_not_truncate": "error", True: "truncate", "longest_first": "truncate"},
    )


class Pipeline:
    """Safe to share between threads. `generate_length` and `seconds` are those of the last call."""

    task: ClassVar[Task]

    def __init__(
        self,
        model: Model,
        tokenizer: PreTrainedTokenizer | None = None,
        *,
        infer_seq_length: int | None = None,
        **defaults: Any,
    ) -> None:
        refuse_unknown("pipeline()", defaults, self._keywords() | IDLE)
        model._require(self.task)
        self.model = model
        if tokenizer is not None:
            self.tokenizer = tokenizer
        self._defaults = _without_idle(defaults)
        self._changes: dict[str, Any] = {}  # that were made to the model's generation config
        self._seq_length = infer_seq_length
        self.generate_length = 0  # new tokens in all rows, end tokens included
        self.seconds = 0.0  # without tokenizing or loading
        self._check(**self._defaults)

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizer:
        return AutoTokenizer.from_pretrained(self.model.tokenizer_path)

    def __call__(self, inputs: Any, **arguments: Any) -> Any:
        refuse_unknown(f"{type(self).__name__}()", arguments, self._keywords() | IDLE)
        return self._call(inputs, **(self._defaults | _without_idle(arguments)))

    def _keywords(self) -> frozenset[str]:
        """Those that a call takes."""
        return keywords_of(type(self)._call)

    def _call(self, *inputs: Any, **arguments: Any) -> Any:
        raise NotImplementedError

    def _check(self, **arguments: Any) -> None:
        """A call on no rows refuses unsupported arguments at once."""
        self._call([], **arguments)

    def _record(self, run: Run, results: Sequence[Result]) -> None:
        self.generate_length = sum(len(result.ids) for result in results)
        self.seconds = run.seconds

    def _run(self, requests: Iterable[Options], batch_size: int | None, watch: Any = None) -> Any:
        run = Run(self.model, requests, batch_size)
        with naming_keywords():
            results = run.results(watch)
        self._record(run, results)
        return results
