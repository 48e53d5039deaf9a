"""Runs text models from their published checkpoints, with transformers' habits."""

from typing import Any

from loquo import util
from loquo._native import VERSION
from loquo.auto import (
    CLASSES_BY_ENDING,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForQuestionAnswering,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoModelForTextEncoding,
    AutoModelForTokenClassification,
    PreTrainedModel,
)
from loquo.configs import AutoConfig, GenerationConfig, PretrainedConfig
from loquo.data import prepare
from loquo.errors import (
    ArgumentError,
    DeviceError,
    Error,
    FileError,
    FormatError,
    InputError,
    OutOfMemoryError,
    UnsupportedError,
)
from loquo.exporting import export, quantize
from loquo.factory import Tokenizer
from loquo.generation import StoppingCriteria, StoppingCriteriaList
from loquo.machine import architectures, devices, selftest
from loquo.model import Adapter, Beam, Candidate, Model, Result, Span, set_seed
from loquo.pipelines import pipeline
from loquo.rotary import RotaryEmbedding
from loquo.sentences import CrossEncoder, SentenceTransformer
from loquo.streamers import TextIteratorStreamer, TextStreamer
from loquo.tokenizer import AddedToken, AutoTokenizer, BatchEncoding, PreTrainedTokenizer

__version__ = VERSION
__all__ = [
    "Adapter",
    "AddedToken",
    "ArgumentError",
    "AutoConfig",
    "AutoModel",
    "AutoModelForCausalLM",
    "AutoModelForMaskedLM",
    "AutoModelForQuestionAnswering",
    "AutoModelForSeq2SeqLM",
    "AutoModelForSequenceClassification",
    "AutoModelForTextEncoding",
    "AutoModelForTokenClassification",
    "AutoTokenizer",
    "BatchEncoding",
    "Beam",
    "Candidate",
    "CrossEncoder",
    "DeviceError",
    "Error",
    "FileError",
    "FormatError",
    "GenerationConfig",
    "InputError",
    "Model",
    "OutOfMemoryError",
    "PreTrainedModel",
    "PreTrainedTokenizer",
    "PretrainedConfig",
    "Result",
    "RotaryEmbedding",
    "SentenceTransformer",
    "Span",
    "StoppingCriteria",
    "StoppingCriteriaList",
    "TextIteratorStreamer",
    "TextStreamer",
    "Tokenizer",
    "UnsupportedError",
    "architectures",
    "devices",
    "export",
    "pipeline",
    "prepare",
    "quantize",
    "selftest",
    "set_seed",
    "util",
]


def __getattr__(name: str) -> Any:
    """Each family's own classes, such as BertTokenizer and GPT2LMHeadModel."""
    if name[0].isupper() and (plain := name.removesuffix("Fast")).endswith("Tokenizer"):
        return type(name, (AutoTokenizer,), {"class_name": plain})
    for ending, kind in CLASSES_BY_ENDING.items():
        if name[0].isupper() and name.endswith(ending):
            return kind
    raise AttributeError(f"module 'loquo' has no attribute {name!r}")
