"""What transformers' arguments for loading a model mean here."""

from collections.abc import Mapping
from typing import Any

from loquo import hub
from loquo._native import choice, keywords_of
from loquo.errors import UnsupportedError
from loquo.model import Model

# `exact` keeps weights as they are stored, so it is also what comes nearest to half.
PRECISIONS = {"bfloat16": "bf16"} | dict.fromkeys(
    ["auto", "float32", "float", "float16", "half"], "exact"
)
SPREADING = {"auto", "balanced", "balanced_low_0", "sequential"}
# None of these changes an answer. No checkpoint's code is run, whether or not it is trusted.
IDLE = {
    *("attn_implementation", "_attn_implementation", "low_cpu_mem_usage", "use_safetensors"),
    *("weights_only", "max_memory", "offload_folder", "offload_state_dict", "trust_remote_code"),
}
QUANTIZING = {"load_in_8bit": "int8", "load_in_4bit": "int4", "quantization_config": "int8"}


def device_of(given: Any) -> str:
    """From a name, a torch.device, a GPU's number or a device map."""
    if isinstance(given, Mapping):
        devices = set(map(device_of, given.values()))
        return devices.pop() if len(devices) == 1 else "auto"
    if isinstance(given, int):
        return "cpu" if given < 0 else f"cuda:{given}"
    return "auto" if given in SPREADING else str(given)


def is_dtype(given: Any) -> bool:
    return str(given).removeprefix("torch.") in PRECISIONS


def precision_of(dtype: Any) -> str:
    return choice("dtype", str(dtype).removeprefix("torch."), PRECISIONS)


def take_model_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Takes what concerns loading out of `arguments`, and gives it as the keywords of Model."""
    for name in IDLE:
        arguments.pop(name, None)
    for name, precision in QUANTIZING.items():
        if arguments.pop(name, None):
            raise UnsupportedError(
                f'{name} is not supported: loquo rounds its own way, with precision="{precision}"'
            )
    options: dict[str, Any] = {}
    for name, option, convert in [
        ("device_map", "device", device_of),
        ("device", "device", device_of),
        ("torch_dtype", "precision", precision_of),
        ("dtype", "precision", precision_of),
    ]:
        if (given := arguments.pop(name, None)) is not None:
            options[option] = convert(given)
    own = (keywords_of(Model.__init__) | hub.KEYWORDS) & arguments.keys()
    return options | {name: arguments.pop(name) for name in own}
