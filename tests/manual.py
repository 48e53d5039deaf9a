"""Reads the examples out of the manual, and runs them."""

import re
import shlex
import sys

from harness import COMMAND, ROOT, shell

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


def printed(source, language, folder, server=None, **variables):
    """What an example prints, as a client of the server. Its `loquo` is the one under test."""
    __tracebackhide__ = True
    if server:
        variables |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "unused"}
    script = f'loquo() {{ {shlex.join(COMMAND)} "$@"; }}\n{source}'
    command = [script] if language == "sh" else [sys.executable, "-c", source]
    return shell(*command, cwd=folder, env=QUIET | variables)
