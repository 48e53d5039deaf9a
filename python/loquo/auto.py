"""transformers' model classes: `from_pretrained`, a forward call and `generate`."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from loquo import generation
from loquo._batches import Batch, ModelOutput
from loquo._loading import take_model_options
from loquo._native import Array, Options, StrPath
from loquo._pretrained import Module
from loquo._requests import Task, make_request
from loquo._tensors import log_softmax, to_numpy
from loquo.configs import GenerationConfig, PretrainedConfig, settings_of
from loquo.errors import ArgumentError, UnsupportedError
from loquo.model import Model, Run

P = TypeVar("P", bound="PreTrainedModel")

NO_LABEL = -100
OPEN_LAYERS = 4
# The keys of a config that may be changed, since the library has no use for them.
FREE_KEYS = {
    *("id2label", "label2id", "pad_token_id", "use_cache", "return_dict", "output_hidden_states"),
    *("dtype", "torch_dtype", "attn_implementation", "_attn_implementation", "pretraining_tp"),
}


def _request(task: Task, ids: Array, types: Array | None, **fields: Any) -> Options:
    """No limit of a tokenizer's or a folder's applies to a forward call."""
    request = make_request(task, ids, seq_length=len(ids), overflow="error", **fields)
    request.set(type_ids=types)
    return request


def _values(model: Model, requests: Iterable[Options]) -> list[Array]:
    return [result.values for result in Run(model, requests, None).results()]


def _read(model: Model, task: Task, batch: Batch, types: Any, **fields: Any) -> list[Array]:
    type_rows: Iterable[Array | None] = [None] * len(batch.ids)
    if types is not None:
        type_rows = batch.rows(batch.checked("token_type_ids", types))
    rows = zip(batch.rows(), type_rows, strict=True)
    return _values(model, (_request(task, *row, **fields) for row in rows))


def _cross_entropy(logits: Array, labels: Array, computed: Array) -> Array:
    counted = labels != NO_LABEL
    if (counted & ~computed).any():
        raise UnsupportedError(f"padding has no logits, so its labels must be {NO_LABEL}")
    logprobs = np.take_along_axis(log_softmax(logits[counted]), labels[counted][:, None], -1)
    return np.array(-logprobs.mean(), np.float32)


class _HiddenStates(Sequence[Any]):
    """Each entry is computed when it is asked for, by a model that ends at its layer."""

    def __init__(self, count: int, compute: Callable[[int], Any]) -> None:
        self._layers, self._compute = range(count), functools.cache(compute)

    def __len__(self) -> int:
        return len(self._layers)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._layers[index]
        return (
            tuple(map(self._compute, chosen)) if isinstance(index, slice) else self._compute(chosen)
        )


class PreTrainedModel(Module):
    """Safe to share between threads, while none of them moves it."""

    task: ClassVar[Task]

    def __init__(self, name: StrPath, **options: Any) -> None:
        """Use from_pretrained."""
        super().__init__(name, [self.task], **options)
        self._model._require(self.task)
        configs = copy.deepcopy(self._model._configs)
        known = {"is_encoder_decoder": "translate" in self._model.tasks}
        labels = {"id2label": dict(enumerate(self._model.labels))} if self._model.labels else {}
        self.config = PretrainedConfig(**(known | configs["config"] | labels))
        self.generation_config = GenerationConfig(**configs["generation_config"])
        self._published = copy.deepcopy(self.config)
        self._layers: dict[tuple[Model, int], Model] = {}

    @classmethod
    def from_pretrained(
        cls: type[P],
        pretrained_model_name_or_path: StrPath,
        *,
        config: Any = None,
        **arguments: Any,
    ) -> P:
        """Takes the keywords of Model, transformers' own, and keys of the config."""
        model = cls(pretrained_model_name_or_path, **take_model_options(arguments))
        vars(model.config).update(config.to_dict() if config else {}, **arguments)
        if "pad_token_id" in arguments:
            model.generation_config.pad_token_id = arguments["pad_token_id"]
        model._check_config()
        return model

    def _check_config(self) -> None:
        for key, value in vars(self.config).items():
            published = getattr(self._published, key, None)
            is_free = key in FREE_KEYS or "dropout" in key or key.endswith("pdrop")
            if not is_free and value != published and (value or published):
                raise UnsupportedError(
                    f"{key}={value!r} is not supported: loquo runs the config as it is published"
                )

    def __call__(self, *inputs: Any, **arguments: Any) -> Any:
        return self.forward(*inputs, **arguments)

    def forward(
        self,
        input_ids: Any,
        attention_mask: Any = None,
        token_type_ids: Any = None,
        *,
        labels: Any = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        return_dict: bool | None = None,
        use_cache: bool | None = None,
        **more: Any,
    ) -> Any:
        self._check_config()
        if output_attentions:
            raise UnsupportedError("output_attentions is not supported: no weights are kept")
        batch = Batch(input_ids, attention_mask)
        targets = None if labels is None else to_numpy(labels)
        arrays = self._forward(batch, token_type_ids, targets, **more)
        if labels is not None and "loss" not in arrays:
            raise UnsupportedError(f"{type(self).__name__} gives no loss for these labels")
        output = ModelOutput({key: batch.returned(array) for key, array in arrays.items()})
        if output_hidden_states is None:
            output_hidden_states = getattr(self.config, "output_hidden_states", False)
        if output_hidden_states:
            output["hidden_states"] = self._hidden_states(batch, token_type_ids)
        if return_dict is None:
            return_dict = getattr(self.config, "return_dict", True)
        return output if return_dict else output.to_tuple()

    def _forward(self, batch: Batch, types: Any, labels: Array | None) -> dict[str, Array]:
        raise NotImplementedError

    def _hidden_states(self, batch: Batch, types: Any) -> _HiddenStates:
        if self.config.is_encoder_decoder and self.task != "embed":
            raise UnsupportedError("output_hidden_states is not supported for an encoder-decoder")

        def compute(layer: int) -> Any:
            key = self._model, layer
            model = self._layers.get(key) or self._opened(layer=layer, tasks=["embed"])
            self._layers = dict([*(self._layers | {key: model}).items()][-OPEN_LAYERS:])
            return batch.returned(batch.spread(_read(model, "embed", batch, types, pooling="none")))

        return _HiddenStates(self.config.num_hidden_layers + 1, compute)


def _with_loss(logits: Array, labels: Array | None, computed: Array) -> dict[str, Array]:
    loss = {} if labels is None else {"loss": _cross_entropy(logits, labels, computed)}
    return loss | {"logits": logits}


class AutoModelForTextEncoding(PreTrainedModel):
    """The states of an encoder or a decoder, or those of an encoder-decoder's encoder."""

    task = "embed"

    def _forward(self, batch: Batch, types: Any, labels: Array | None) -> dict[str, Array]:
        states = _read(self._model, self.task, batch, types, pooling="none")
        return {"last_hidden_state": batch.spread(states)}


class AutoModel(AutoModelForTextEncoding):
    def _forward(self, batch: Batch, types: Any, labels: Array | None) -> dict[str, Array]:
        if self.config.is_encoder_decoder:
            raise UnsupportedError(
                "an encoder-decoder gives only its encoder's states: use AutoModelForTextEncoding"
            )
        return super()._forward(batch, types, labels)


class AutoModelForSequenceClassification(PreTrainedModel):
    task = "classify"

    def _forward(self, batch: Batch, types: Any, labels: Array | None) -> dict[str, Array]:
        logits = np.concatenate(_read(self._model, self.task, batch, types))
        is_one_of_many = self.config.problem_type in (None, "single_label_classification")
        if labels is None or labels.dtype.kind != "i" or logits.shape[1] < 2 or not is_one_of_many:
            return {"logits": logits}
        return _with_loss(logits, labels.ravel(), np.array(True))


class AutoModelForTokenClassification(PreTrainedModel):
    task = "tag"

    def _forward(self, batch: Batch, types: Any, labels: Array | None) -> dict[str, Array]:
        logits = batch.spread(_read(self._model, self.task, batch, types))
        return _with_loss(logits, labels, batch.mask)


class AutoModelForQuestionAnswering(PreTrainedModel):
    task = "answer"

    def _forward(self, batch: Batch, types: Any, labels: Array | None) -> dict[str, Array]:
        # No answer may begin or end in the padding.
        logits = batch.spread(_read(self._model, self.task, batch, types), -1e4)
        return {"start_logits": logits[..., 0].copy(), "end_logits": logits[..., 1].copy()}


class AutoModelForMaskedLM(PreTrainedModel):
    task = "fill"

    def _forward(self, batch: Batch, types: Any, labels: Array | None) -> dict[str, Array]:
        logits = batch.spread(_read(self._model, self.task, batch, types, all_logits=True))
        return _with_loss(logits, labels, batch.mask)


class _Generator(PreTrainedModel):
    def generate(
        self,
        inputs: Any = None,
        generation_config: Any = None,
        *,
        input_ids: Any = None,
        attention_mask: Any = None,
        token_type_ids: Any = None,
        stopping_criteria: Sequence[Any] | None = None,
        streamer: Any = None,
        tokenizer: Any = None,
        assistant_model: Any = None,
        **arguments: Any,
    ) -> Any:
        """Gives each row's input or start token, and then its new tokens.

        It also takes the keywords of a constraint and of `Model.run`, such as `seed`. An assistant
        changes no answer, and goes unused.
        """
        self._check_config()
        if (inputs is None) == (input_ids is None):
            raise TypeError("generate() needs input_ids, once")
        if token_type_ids is not None and to_numpy(token_type_ids).any():
            raise UnsupportedError("generate() takes no token_type_ids but zeros")
        return generation.generate(
            self._model,
            settings_of(self.generation_config) | settings_of(generation_config),
            input_ids if inputs is None else inputs,
            attention_mask,
            stopping_criteria or [],
            streamer,
            arguments,
        )


class AutoModelForCausalLM(_Generator):
    task = "generate"

    def __init__(self, name: StrPath, **options: Any) -> None:
        super().__init__(name, **options)
        if "translate" in self._model.tasks:
            raise ArgumentError(f"{name} is an encoder-decoder: use AutoModelForSeq2SeqLM")

    def _forward(self, batch: Batch, types: Any, labels: Array | None) -> dict[str, Array]:
        logits = batch.spread(_read(self._model, "score", batch, types, all_logits=True))
        if labels is None:
            return {"logits": logits}
        loss = _cross_entropy(logits[:, :-1], labels[:, 1:], batch.mask[:, :-1])
        return {"loss": loss, "logits": logits}


class AutoModelForSeq2SeqLM(_Generator):
    task = "translate"

    def _forward(
        self,
        batch: Batch,
        types: Any,
        labels: Array | None,
        *,
        decoder_input_ids: Any = None,
        decoder_attention_mask: Any = None,
    ) -> dict[str, Array]:
        # The library is given the tokens to predict, and puts a start token before them itself.
        if decoder_input_ids is not None:
            given = Batch(decoder_input_ids, decoder_attention_mask)
            rows = [(np.roll(ids, -1), {"decoder_start_token_id": ids[0]}) for ids in given.rows()]
        elif labels is not None:
            filled = np.where(labels == NO_LABEL, self.config.pad_token_id or 0, labels)
            given = Batch(filled, decoder_attention_mask)
            rows = [(ids, {}) for ids in given.rows()]
        else:
            raise ArgumentError("an encoder-decoder needs decoder_input_ids or labels")

        def request(source: Array, target: Array, start: Mapping[str, Any]) -> Options:
            made = make_request(
                "score", np.append(source, target), all_logits=True, generation_config=start
            )
            made.set(type_ids=np.repeat([0, 1], [len(source), len(target)]))
            return made

        requests = (request(source, *row) for source, row in zip(batch.rows(), rows, strict=True))
        return _with_loss(given.spread(_values(self._model, requests)), labels, given.mask)


# What the end of a family's own class name says, as in BertForMaskedLM. The first that fits counts.
CLASSES_BY_ENDING: dict[str, type[PreTrainedModel]] = {
    "ForCausalLM": AutoModelForCausalLM,
    "LMHeadModel": AutoModelForCausalLM,
    "ForConditionalGeneration": AutoModelForSeq2SeqLM,
    "MTModel": AutoModelForSeq2SeqLM,
    "ForSequenceClassification": AutoModelForSequenceClassification,
    "ForTokenClassification": AutoModelForTokenClassification,
    "ForQuestionAnswering": AutoModelForQuestionAnswering,
    "ForMaskedLM": AutoModelForMaskedLM,
    "EncoderModel": AutoModelForTextEncoding,
    "Model": AutoModel,
}
