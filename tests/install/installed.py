"""Helpers for the tests of what gets installed."""

import contextlib
import signal

import pytest

import tiny
from harness import FIXTURES, ROOT

BUILD = ROOT / "build"
LLAMA = tiny.MODELS / "llama"
T5 = tiny.MODELS / "t5-gated"
BERT = tiny.MODELS / "bert"
GNMT = FIXTURES / "gnmt" / "gnmt.pth"


def check_kernels(binary):
    """It must hold the very CUDA kernels that were tested, if the build has any."""
    if "\nLOQUO_CUDA:BOOL=ON" not in (BUILD / "CMakeCache.txt").read_text():
        return
    content = binary.read_bytes()
    for source in (ROOT / "src" / "backends" / "cuda" / "kernels").glob("*.cu"):
        is_embedded = (BUILD / "cuda" / f"{source.stem}.fatbin").read_bytes() in content
        assert is_embedded, f"{binary} lacks the kernels of {source.name}"


@contextlib.contextmanager
def interrupted(seconds):
    """Does what Ctrl-C does after a while, and checks that the block ends by it."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
