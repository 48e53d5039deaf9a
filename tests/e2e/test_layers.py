"""The check of includes that `make lint` runs."""

import subprocess
import sys

import pytest

from harness import ROOT


@pytest.mark.native
@pytest.mark.parametrize(
    ("file", "included", "saying"),
    [
        ("src/backends/cpu/a.c", "backends/common/plan.h", ""),
        ("src/backends/cpu/a.c", "kernels/kernels.h", ""),
        ("src/backends/cuda/kernels/a.cu", "kernels/generic/math.h", ""),
        ("src/backends/registry.c", "backends/cuda/cuda.h", ""),
        ("src/graph/a.c", "base/half.h", ""),
        ("src/backends/cuda/a.c", "backends/cpu/matrix.h", "another back end"),
        ("src/backends/onnx/a.c", "backends/onnxruntime/device.h", "another back end"),
        ("src/backends/common/a.c", "backends/cpu/cache.h", "another back end"),
        ("src/backends/backend.h", "backends/cpu/cpu.h", "another back end"),
        ("src/backends/cuda/a.c", "kernels/panel.h", "the CPU's kernels"),
        ("src/graph/a.h", "kernels/kernels.h", "the CPU's kernels"),
        ("src/backends/cuda/a.c", "backends/cuda/../cpu/cpu.h", "down the layers"),
        ("src/models/a.c", "backends/backend.h", "down the layers"),
        ("cli/a.c", "tasks/model.h", "down the layers"),
    ],
)
def test_an_include_is_allowed_or_refused_with_the_reason(file, included, saying, tmp_path):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f'#include "{included}"\n')
    command = [sys.executable, ROOT / "scripts" / "layers.py", file]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == bool(saying) and saying in done.stderr
