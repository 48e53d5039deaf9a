"""Checks that every include points down the layers, and that no back end includes another.

Usage: layers.py FILE...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom. A folder of src/ includes itself and the folders of earlier lines.
LAYERS = [
    {"base"},
    {"jinja"},
    {"formats"},
    {"kernels"},
    {"graph", "tokenizer"},
    {"models", "backends", "constraint"},
    {"reply"},
    {"tasks"},
    {"tools"},
]
HEIGHTS = {folder: height for height, layer in enumerate(LAYERS) for folder in layer}

# The folders of backends/ that are no back end, and that any back end may include.
SHARED = {"common", "selftest"}
# These may include nothing of the CPU's kernels.
DEVICE_NEUTRAL = {"graph", "models", "backends"}
# What a folder or file of src/ may include in spite of those two rules.
EXCEPTIONS = {
    "backends/registry.c": "backends/",  # it lists them
    "backends/cpu/": "kernels/",
    "backends/cuda/": "kernels/generic/math.h",  # so that exp and tanh have the CPU's bits
    "backends/onnxruntime/": "backends/onnx/",  # it runs what that writes
    "backends/selftest/": "kernels/kernels.h",  # the portable kernels are its reference
}


def allowed(path: Path) -> set[str]:
    if path.parts[0] == "include":
        return set()
    if path.parts[0] != "src":
        return {"base"}  # front ends reach everything else through the public header
    folder = path.parts[1]
    if folder not in HEIGHTS:
        sys.exit(f"{path}: add {folder} to the layers in scripts/layers.py")
    return {folder} | {lower for lower, height in HEIGHTS.items() if height < HEIGHTS[folder]}


def objection(path: Path, included: str) -> str | None:
    folder, *below = included.split("/")
    if ".." in (folder, *below) or folder in HEIGHTS.keys() - allowed(path):
        return "does not point down the layers"
    if path.parts[0] != "src" or any(
        path.as_posix().startswith(f"src/{user}") and included.startswith(used)
        for user, used in EXCEPTIONS.items()
    ):
        return None
    if folder == "kernels" and path.parts[1] in DEVICE_NEUTRAL:
        return "is of the CPU's kernels"
    within_backends = folder == path.parts[1] == "backends" and len(below) > 1
    if within_backends and below[0] not in {path.parts[2], *SHARED}:
        return "is of another back end"
    return None


def faults(path: Path) -> Iterator[str]:
    for number, line in enumerate(path.read_text().splitlines(), 1):
        included = re.match(r'\s*#\s*include\s*["<]([^">]+/[^">]+)', line)
        if included and (reason := objection(path, included[1])):
            yield f"{path}:{number}: this include {reason}: {line}"


if __name__ == "__main__":
    sys.exit("\n".join(fault for name in sys.argv[1:] for fault in faults(Path(name))) or None)
