"""A checkpoint's config and its generation config, as objects with attributes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from loquo import hub
from loquo._native import StrPath, refuse_unknown
from loquo._requests import GENERATION_KEYS
from loquo.errors import FileError

S = TypeVar("S", bound="_Settings")

# transformers offers each family's own key under the common name too.
ALIASES = {
    "hidden_size": ("n_embd", "d_model", "dim"),
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers", "encoder_layers"),
    "num_attention_heads": ("n_head", "n_heads", "num_heads", "encoder_attention_heads"),
    "max_position_embeddings": ("n_positions",),
}
UNSET_IF_ABSENT = {"bos_token_id", "eos_token_id", "pad_token_id", "architectures", "problem_type"}
# Generation settings that only say how transformers goes about it, or what a file was saved by.
IDLE_GENERATION_KEYS = frozenset(
    [
        *("use_cache", "cache_implementation", "cache_config", "disable_compile", "low_memory"),
        *("prompt_lookup_num_tokens", "transformers_version", "_from_model_config"),
    ]
)
OUTPUT_KEYS = frozenset(["return_dict_in_generate", "output_scores"])


class _Settings:
    def __init__(self, **settings: Any) -> None:
        vars(self).update(settings)

    def __repr__(self) -> str:
        return f"{type(self).__name__} {json.dumps(vars(self), indent=2, default=str)}"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __setattr__(self, key: str, value: Any) -> None:  # any key may be set
        vars(self)[key] = value

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_dict(cls: type[S], settings: Mapping[str, Any]) -> S:
        return cls(**settings)


def _read(name: StrPath, files: list[str], arguments: dict[str, Any]) -> dict[str, Any]:
    """The first of the files that the model has. Takes the hub's keywords out of `arguments`."""
    download = {key: arguments.pop(key) for key in hub.KEYWORDS & arguments.keys()}
    arguments.pop("trust_remote_code", None)
    folder = hub.locate(name, weights=False, **download)
    for path in (Path(folder, file) for file in files):
        if path.exists():
            return dict(json.loads(path.read_bytes()))
    raise FileError(f"{folder / files[0]}: No such file or directory")


class PretrainedConfig(_Settings):
    """The keys of config.json. One that the file leaves to its class's default is absent."""

    def __init__(self, **settings: Any) -> None:
        names = settings.get("id2label") or {
            number: f"LABEL_{number}" for number in range(settings.get("num_labels", 2))
        }
        labels = {int(number): name for number, name in names.items()}
        numbers = {name: number for number, name in labels.items()}
        usual = {"is_encoder_decoder": False, "label2id": numbers, "num_labels": len(labels)}
        super().__init__(**(usual | settings | {"id2label": labels}))

    def __getattr__(self, key: str) -> Any:
        for alias in ALIASES.get(key, ()):
            if alias in vars(self):
                return vars(self)[alias]
        if key in UNSET_IF_ABSENT:
            return None
        raise AttributeError(f"the config has no {key}")

    @classmethod
    def from_pretrained(cls, name: StrPath, **arguments: Any) -> "PretrainedConfig":
        settings = _read(name, ["config.json"], arguments)
        return cls(**(settings | arguments))


AutoConfig = PretrainedConfig


class GenerationConfig(_Settings):
    """The keys of generation_config.json. One that is not set reads as None."""

    def __getattr__(self, key: str) -> Any:
        if key in GENERATION_KEYS | IDLE_GENERATION_KEYS | OUTPUT_KEYS:
            return None
        raise AttributeError(f"the generation config has no {key}")

    def update(self, **settings: Any) -> None:
        vars(self).update(settings)

    @classmethod
    def from_pretrained(cls, name: StrPath, **arguments: Any) -> "GenerationConfig":
        settings = _read(name, ["generation_config.json", "config.json"], arguments)
        return cls(**{key: settings[key] for key in settings.keys() & GENERATION_KEYS} | arguments)


def settings_of(config: Any) -> dict[str, Any]:
    """What a GenerationConfig, a dict or None sets. A key that loquo lacks is a TypeError."""
    given = config if isinstance(config, Mapping) else config.to_dict() if config else {}
    found = {key: value for key, value in given.items() if value is not None}
    refuse_unknown("GenerationConfig", found, GENERATION_KEYS | IDLE_GENERATION_KEYS | OUTPUT_KEYS)
    return {key: found[key] for key in found.keys() - IDLE_GENERATION_KEYS}
