"""transformers' text pipelines: the same tasks, argument names and result keys."""

import re
import tempfile
import warnings
from collections.abc import Mapping
from typing import Any

from loquo._loading import take_model_options
from loquo._native import StrPath, choice
from loquo.auto import PreTrainedModel
from loquo.configs import settings_of
from loquo.errors import UnsupportedError
from loquo.generation import changes
from loquo.model import Adapter, Model
from loquo.pipelines.base import Pipeline
from loquo.pipelines.generating import (
    SummarizationPipeline,
    Text2TextGenerationPipeline,
    TextGenerationPipeline,
    TranslationPipeline,
)
from loquo.pipelines.reading import (
    FeatureExtractionPipeline,
    FillMaskPipeline,
    QuestionAnsweringPipeline,
    TextClassificationPipeline,
    TokenClassificationPipeline,
    ZeroShotClassificationPipeline,
)
from loquo.tokenizer import Files, PreTrainedTokenizer

__all__ = [
    "FeatureExtractionPipeline",
    "FillMaskPipeline",
    "Pipeline",
    "QuestionAnsweringPipeline",
    "SummarizationPipeline",
    "Text2TextGenerationPipeline",
    "TextClassificationPipeline",
    "TextGenerationPipeline",
    "TokenClassificationPipeline",
    "TranslationPipeline",
    "ZeroShotClassificationPipeline",
    "pipeline",
]

PIPELINES: dict[str, type[Pipeline]] = {
    "text-generation": TextGenerationPipeline,
    "text_generation": TextGenerationPipeline,
    "text2text-generation": Text2TextGenerationPipeline,
    "summarization": SummarizationPipeline,
    "translation": TranslationPipeline,
    "text-classification": TextClassificationPipeline,
    "sentiment-analysis": TextClassificationPipeline,
    "zero-shot-classification": ZeroShotClassificationPipeline,
    "token-classification": TokenClassificationPipeline,
    "ner": TokenClassificationPipeline,
    "question-answering": QuestionAnsweringPipeline,
    "fill-mask": FillMaskPipeline,
    "feature-extraction": FeatureExtractionPipeline,
}
# transformers' own choices, for a call that names no model.
USUAL_MODELS: dict[type[Pipeline], str] = {
    TextClassificationPipeline: "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    ZeroShotClassificationPipeline: "facebook/bart-large-mnli",
    TokenClassificationPipeline: "dbmdz/bert-large-cased-finetuned-conll03-english",
    QuestionAnsweringPipeline: "distilbert/distilbert-base-cased-distilled-squad",
    FillMaskPipeline: "distilbert/distilroberta-base",
    FeatureExtractionPipeline: "distilbert/distilbert-base-cased",
}
# For a call that names no task: the first of these that the model can do.
USUAL_TASKS: dict[str, type[Pipeline]] = {
    "tag": TokenClassificationPipeline,
    "answer": QuestionAnsweringPipeline,
    "classify": TextClassificationPipeline,
    "translate": Text2TextGenerationPipeline,
    "generate": TextGenerationPipeline,
    "fill": FillMaskPipeline,
    "embed": FeatureExtractionPipeline,
}
# The settings of a tokenizer that a model has no use for, or is given with each request.
HARMLESS = {"pad_token", "padding_side", "chat_template", "use_fast", "src_lang", "tgt_lang"}


def _tokenizer_path(tokenizer: StrPath | PreTrainedTokenizer | None, scratch: str) -> Any:
    """The model opens a tokenizer's files itself, so one that was changed is saved for it."""
    if not isinstance(tokenizer, PreTrainedTokenizer):
        return tokenizer
    source = tokenizer._source_with_sides()
    if not isinstance(source, Files) or source.settings.get("use_fast") is False:
        raise UnsupportedError(
            "a pipeline's tokenizer can't be a factory's, or have use_fast=False"
        )
    if source.settings.keys() <= HARMLESS:
        return source.path
    tokenizer.save_pretrained(scratch)
    return scratch


def _open(model: Any, tokenizer: Any, options: Mapping[str, Any]) -> Model:
    if isinstance(model, Model):
        if options or tokenizer is not None:
            names = ", ".join(options) or "tokenizer"
            raise TypeError(f"pass {names} to Model, which is already open")
        return model
    with tempfile.TemporaryDirectory() as scratch:
        path = _tokenizer_path(tokenizer, scratch)
        if not isinstance(model, PreTrainedModel):
            return Model(model, tokenizer=path, **options)
        model._check_config()
        if model.config.id2label != model._published.id2label:
            raise UnsupportedError("a pipeline names its labels as the checkpoint does")
        is_same = model._options | dict(options) == model._options
        if is_same and path in (None, model.name_or_path, model._model.tokenizer_path):
            return model._model
        return model._opened(**options, tokenizer=path)


def pipeline(
    task: str | None = None,
    model: StrPath | Model | PreTrainedModel | None = None,
    *,
    tokenizer: StrPath | PreTrainedTokenizer | None = None,
    device_id: int | None = None,
    model_kwargs: Mapping[str, Any] | None = None,
    framework: str | None = None,
    **arguments: Any,
) -> Any:
    """Opens a model for a task. `arguments` are for loading it, and defaults for every call."""
    arguments |= model_kwargs or {}
    if isinstance(model, Model) and arguments.get("device") in ("cpu", -1):
        del arguments["device"]
    options = take_model_options(arguments)
    if isinstance(options.get("adapter"), Adapter):
        arguments["adapter"] = options.pop("adapter")
    if device_id is not None:
        if "device" in options:
            raise TypeError("pipeline() takes device or device_id, not both")
        options["device"] = f"auto:{device_id}"
    if languages := re.fullmatch(r"translation_(\w+?)_to_(\w+)", task or ""):
        task = "translation"
        arguments = {"src_lang": languages[1], "tgt_lang": languages[2]} | arguments
    kind = None if task is None else choice("task", task, PIPELINES)
    if model is None and kind not in USUAL_MODELS:
        raise TypeError("pipeline() needs a model")
    opened = _open(USUAL_MODELS[kind] if model is None and kind else model, tokenizer, options)
    if device_id is not None and opened.device == "cpu":
        warnings.warn(
            f"running on the CPU: to insist on the GPU, pass device={device_id}", stacklevel=2
        )
    kind = kind or next(usual for name, usual in USUAL_TASKS.items() if name in opened.tasks)
    own = tokenizer if isinstance(tokenizer, PreTrainedTokenizer) else None
    if own is not None and kind is TranslationPipeline:
        chosen = {key: own._source.settings.get(key) for key in ("src_lang", "tgt_lang")}
        arguments = chosen | arguments
    made = kind(opened, own, **arguments)
    if isinstance(model, PreTrainedModel):
        made._changes = changes(opened, settings_of(model.generation_config))
    return made
