"""Runs the loquo command for the end-to-end and parity tests.

LOQUO_COMMAND is the command line that starts it, such as `qemu-aarch64 build/cross/loquo`.
LOQUO_TEST_DATA is the folder of third-party test data.
"""

import json
import os
import platform
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
COMMAND = shlex.split(os.environ.get("LOQUO_COMMAND", "")) or [str(ROOT / "build" / "loquo")]
EMULATED = len(COMMAND) > 1
NATIVE = [ROOT / "build" / "loquo"] if EMULATED else COMMAND
TEST_DATA = Path(os.environ.get("LOQUO_TEST_DATA") or ROOT.parent / "shared" / "data").resolve()


def data(*parts):
    """A path in the third-party test data. Skips the test if it is absent."""
    path = TEST_DATA.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"LOQUO_TEST_DATA has no {Path(*parts)}", allow_module_level=True)
    return path


def kernel_sets():
    """The values of LOQUO_KERNELS that the command can run."""
    if (platform.machine() == "aarch64") != EMULATED:
        has_i8mm = EMULATED or "i8mm" in Path("/proc/cpuinfo").read_text().split()
        return ["portable", "neon", *["i8mm"] * has_i8mm]
    flags = ["avx2"] if EMULATED else Path("/proc/cpuinfo").read_text().split()
    needs = {"avx2": "avx2", "avxvnni": "avx_vnni", "avx512bw": "avx512vl", "avx512": "avx512vl"}
    needs["amx"] = "amx_int8"
    return ["portable", *(name for name, flag in needs.items() if flag in flags)]


def jsonl(objects):
    """The text of a JSON Lines file."""
    return "".join(json.dumps(item) + "\n" for item in objects)


def run(*args, stdin="", status=0, env=None, command=None, timeout=600, **options):
    """Runs loquo, checks its exit status and returns the CompletedProcess.

    `stdin` is text, bytes, or a list of objects to be read as JSON Lines. `status` None accepts
    any status but a crash. `env` adds variables, and removes those whose value is None. Output is
    decoded as strict UTF-8, with its line ends as they are. `options` go to subprocess.run.
    """
    __tracebackhide__ = True
    if isinstance(stdin, list):
        args = (*args, "--input", "-", "--input-format", "jsonl")
        stdin = jsonl(stdin)
    variables = {**os.environ, **(env or {})}
    result = subprocess.run(
        [*(command or COMMAND), *(arg if isinstance(arg, bytes) else str(arg) for arg in args)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        env={name: str(value) for name, value in variables.items() if value is not None},
        capture_output=True,
        timeout=timeout,
        **options,
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    allowed = range(4) if status is None else [status]
    assert result.returncode in allowed, f"status {result.returncode}: {result.stderr}"
    return result


def rows(command, /, *args, **options):
    """Runs a loquo command with --json and returns its rows."""
    __tracebackhide__ = True
    output = run(command, "--json", *args, **options).stdout
    # Not splitlines, which also splits at the U+2028 and U+0085 that a JSON string may hold.
    return [json.loads(line) for line in output.split("\n")[:-1]]


def fails(*args, saying=(), status=1, **options):
    """Checks that loquo ends with a one-line error that holds `saying`, a text or several.

    Returns the line.
    """
    __tracebackhide__ = True
    message = run(*args, status=status, **options).stderr
    assert message.endswith("\n") and message.count("\n") == 1, f"not one line: {message!r}"
    for words in [saying] if isinstance(saying, str) else saying:
        assert str(words) in message
    return message


def checksums(model):
    """The CRC-32 of each encoded tensor's values, by its name."""
    driver = Path(NATIVE[0]).with_name("tensor_driver")
    lines = subprocess.run([driver, model], capture_output=True, text=True, check=True).stdout
    return {name: int(checksum) for name, checksum in map(str.split, lines.splitlines())}


def shell(*command, env=None, **options):
    """Runs a command, or one line of shell, that must succeed. Returns its output."""
    __tracebackhide__ = True
    words = ["sh", "-ec", command[0]] if len(command) == 1 else list(map(str, command))
    variables = os.environ | {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(
        words, env=variables, stdin=subprocess.DEVNULL, capture_output=True, **options
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()
