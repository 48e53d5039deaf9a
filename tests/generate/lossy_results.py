"""Records the bits of the lossy precisions, which resuming a job relies on.

Usage: PYTHONPATH=tests lossy_results.py

Run it in the test environment, after raising KERNEL_RESULTS_SINCE. The record only shows that the
bits have not changed. Other tests show that they are right.
"""

import json
import tempfile
from pathlib import Path

from release import cases, stored


def digest(key):
    with tempfile.TemporaryDirectory() as scratch:
        return cases.lossy_digest(key, Path(scratch))


digests = {key: digest(key) for key in stored.record()["lossy"]}
record = {"since": stored.kernel_results_since(), "digests": digests}
stored.LOSSY_RESULTS.write_text(json.dumps(record, indent=1) + "\n")
