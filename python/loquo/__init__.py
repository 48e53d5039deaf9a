"""Runs text models from their published checkpoints, with transformers' habits."""

from loquo._native import VERSION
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
from loquo.exporting import export
from loquo.factory import Tokenizer
from loquo.machine import architectures, devices, selftest
from loquo.model import Adapter, Candidate, Model, Result, Span
from loquo.pipelines import pipeline
from loquo.rotary import RotaryEmbedding
from loquo.tokenizer import AutoTokenizer, BatchEncoding, PreTrainedTokenizer

__version__ = VERSION
__all__ = [
    "Adapter",
    "ArgumentError",
    "AutoTokenizer",
    "BatchEncoding",
    "Candidate",
    "DeviceError",
    "Error",
    "FileError",
    "FormatError",
    "InputError",
    "Model",
    "OutOfMemoryError",
    "PreTrainedTokenizer",
    "Result",
    "RotaryEmbedding",
    "Span",
    "Tokenizer",
    "UnsupportedError",
    "architectures",
    "devices",
    "export",
    "pipeline",
    "prepare",
    "selftest",
]
