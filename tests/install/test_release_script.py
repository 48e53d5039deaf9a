"""A script that was written for the first release prints what it printed then."""

import sys

from harness import FIXTURES, ROOT, shell
from release import stored


def test_an_old_script_prints_the_same(tmp_path):
    script = ROOT / "tests" / "release" / "script.py"
    assert shell(sys.executable, script, tmp_path, cwd=FIXTURES) == stored.record()["script"]
