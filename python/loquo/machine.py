"""What this build opens, and the devices that it runs on."""

import itertools
import json
from typing import Any

from loquo._native import Options, call, choice, ffi, lib
from loquo._requests import TASKS
from loquo.model import PRECISIONS, Precision


def architectures() -> dict[str, list[str]]:
    """The tasks of each architecture that opens, by its model_type."""
    listed = itertools.takewhile(bool, map(lib.lq_get_architecture, itertools.count()))
    found = {ffi.string(known.name).decode(): known.tasks for known in listed}
    return {
        name: [str(task) for task, bit in TASKS.items() if found[name] >> bit & 1]
        for name in sorted(found)
    }


def devices() -> list[dict[str, str | int]]:
    """The CPU and then each GPU, with the keys of `loquo devices --json`."""
    return [_described(index) for index in range(lib.lq_count_devices())]


def _described(index: int) -> dict[str, str | int]:
    device = Options("lq_device").pointer
    call(lib.lq_describe_device, index, device)
    found: dict[str, str | int] = {}
    for name, _ in ffi.typeof("lq_device").fields[1:]:  # after the size
        value = getattr(device, name)
        found[name] = value if isinstance(value, int) else ffi.string(value).decode()
    return {name: value for name, value in found.items() if value}


def selftest(
    device: str | None = None,
    *,
    precision: Precision | None = None,
    filter: str | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Does what `loquo selftest --json` does. A mismatch does not raise: see the key "passed"."""
    options = Options(
        "lq_selftest_options",
        device=device,
        precisions=None if precision is None else 1 << choice("precision", precision, PRECISIONS),
        filter=filter,
        threads=threads,
    )
    text = ffi.new("char **")
    call(lib.lq_selftest, options.pointer, ffi.new("bool *"), text)
    report: dict[str, Any] = json.loads(ffi.string(ffi.gc(text[0], lib.lq_free)))
    return report
