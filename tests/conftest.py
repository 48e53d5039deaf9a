import os

import pytest

pytest.register_assert_rewrite("harness")

# A sanitizer's report must not pass for the status 1 of bad input.
os.environ.setdefault("ASAN_OPTIONS", "exitcode=99:allocator_may_return_null=1")
os.environ.setdefault("UBSAN_OPTIONS", "exitcode=99:print_stacktrace=1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
