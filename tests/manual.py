"""Reads the examples out of the manual, and runs them."""

import os
import re
import shlex
import subprocess

from harness import COMMAND, ROOT

# No client may report to its maker, or reach this machine through a proxy.
QUIET = {"LANGSMITH_TRACING": "false", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
QUIET |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}


def blocks(page, language, heading=None):
    """Those of a page, or of one of its sections."""
    text = (ROOT / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
    assert found, f"{page} has no {language} example"
    return found


def recipe(heading, language):
    (block,) = blocks("docs/recipes.md", language, heading)
    return block


def printed(command, folder, server=None, **variables):
    """What a command that must succeed prints, as a client of the server."""
    __tracebackhide__ = True
    if server:
        variables |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "unused"}
    environment = os.environ | QUIET | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def in_shell(script):
    """The command for a script in which `loquo` is the one under test."""
    return ["sh", "-ec", f'loquo() {{ {shlex.join(COMMAND)} "$@"; }}\n{script}']
