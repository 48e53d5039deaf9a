"""Finds a model on this machine. The command does the downloading, so both share one cache."""

import json
import os
import subprocess
import sys
from pathlib import Path

from loquo._native import StrPath
from loquo.errors import FileError

COMMAND = Path(__file__).with_name("loquo")


def locate(
    name: StrPath,
    *,
    weights: bool,
    revision: str | None = None,
    cache_dir: StrPath | None = None,
    local_files_only: bool = False,
    token: str | None = None,
) -> Path:
    """The absolute path of a folder or a file, or else of a hub model, downloaded if need be."""
    if os.fspath(name) and Path(name).exists():
        return Path(name).absolute()
    command = [os.fspath(COMMAND), "pull", "--json", f"--model={os.fspath(name)}"]
    command += [f"--revision={revision}"] if revision else []
    command += [] if weights else ["--tokenizer-only"]
    settings = {"HF_HUB_CACHE": cache_dir, "HF_HUB_OFFLINE": local_files_only, "HF_TOKEN": token}
    environment = os.environ | {key: str(value) for key, value in settings.items() if value}
    shows_progress = sys.stderr is not None and sys.stderr.isatty()
    done = subprocess.run(
        command,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=None if shows_progress else subprocess.PIPE,
        encoding="utf-8",
        check=False,
    )
    if done.returncode != 0:
        last_line = (done.stderr or "").strip().rpartition("\n")[2].removeprefix("loquo: ")
        raise FileError(last_line or f"{name} is not a path, and could not be downloaded")
    return Path(json.loads(done.stdout)["path"]).absolute()
