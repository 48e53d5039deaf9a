"""Records what the first release printed and stored, as tests/fixtures/release.

Usage: PYTHONPATH=tests first_release.py RELEASE PYTHON

RELEASE is a built checkout of 09466e5, and PYTHON an interpreter that has its wheel. Run this in
the test environment, and only to add a sample: a record is never brought up to date.
"""

import io
import json
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import exports  # noqa: F401 (finds ONNX Runtime)
import tiny
from bulk import texts
from harness import FIXTURES, ROOT, rows, run
from release import cases, stored

RELEASE, PYTHON = Path(sys.argv[1]).resolve(), sys.argv[2]
OLD = {"command": [RELEASE / "build" / "loquo"]}
SOURCES = ROOT / "tests" / "release"


def interrupt(name, folder):
    """Leaves a job that stopped at its bad row, which comes after at least one window."""
    folder.mkdir(parents=True)
    good = texts(130)
    if name == "classify":
        good = "text,label\n" + good.replace("\n", ",yes\n").replace("s,yes", "s,no")
    if name == "translate":
        (folder / "right.txt").write_text(texts(132))
    first, rest = good.encode(), b"\xff\n" + good.splitlines(keepends=True)[1].encode()
    (folder / "rows.txt").write_bytes(first + rest)
    words = [*OLD["command"], *stored.job_words(name)]
    with subprocess.Popen(words, cwd=folder, stdin=subprocess.PIPE, bufsize=0) as process:
        for piece in [first[:999], first[999:1999], first[1999:], rest] * (name in stored.PIPED):
            process.stdin.write(piece)
            time.sleep(0.3)
    assert process.returncode == 1


def record_jobs(samples, scratch):
    found = {}
    for name in stored.JOBS:
        interrupt(name, samples / "interrupted" / name)
        copy = shutil.copytree(samples / "interrupted" / name, scratch / "jobs" / name)
        notices, files, stats = stored.finish_job(name, copy, **OLD)
        assert "resuming after" in notices
        found[name] = {"notice": notices.splitlines()[0], "files": files, "stats": stats}
        if name in ("score", "prepare"):
            (copy / "seal").write_bytes(os.getxattr(copy / "out", stored.SEAL))
            shutil.copytree(copy, samples / "finished" / name)
    packed = samples / "finished" / "prepare" / "out"
    return found, rows("score", tiny.MODELS / "gpt2", "--input", packed, **OLD)[:20]


def record_lossy_job():
    stored.LOSSY_JOB.mkdir(exist_ok=True)
    (stored.LOSSY_JOB / "rows.txt").write_bytes(texts(130).encode() + b"\xff\nThe end.\n")
    run(*stored.LOSSY_WORDS, cwd=stored.LOSSY_JOB, env=stored.PORTABLE, status=1, **OLD)


def record_exports(samples, scratch):
    found = {}
    for name, (fixture, options, (command, *more)) in stored.EXPORTS.items():
        folder = samples / "exports" / name
        run("export", cases.model(fixture, scratch), "--onnx-dir", folder, *options, **OLD)
        found[name] = rows(command, folder, *more, stdin=stored.EXPORT_ROWS, **OLD)
    return found


def printed(*command, scratch):
    return subprocess.check_output([*command, tempfile.mkdtemp(dir=scratch)], cwd=FIXTURES).decode()


def main(scratch):
    samples, library, every = scratch / "samples", RELEASE / "build", cases.cases()
    linking = [f"-L{library}", "-lloquo", f"-Wl,-rpath,{library}", "-o", scratch / "program"]
    subprocess.check_call(["cc", f"-I{SOURCES / 'include'}", SOURCES / "program.c", *linking])
    jobs, packed = record_jobs(samples, scratch)
    record_lossy_job()
    record = {
        "exact": {case.name: case.output(scratch, **OLD) for case in every},
        "lossy": {
            f"{case.name} {p}": case.output(scratch, "--precision", p, env=stored.PORTABLE, **OLD)
            for case in every
            for p in stored.LOSSY
            if case.name in stored.LOSSY_CASES
        },
        "jobs": jobs,
        "packed": packed,
        "exports": record_exports(samples, scratch),
        "program": printed(scratch / "program", scratch=scratch),
        "script": printed(PYTHON, SOURCES / "script.py", scratch=scratch),
    }
    stored.RECORD.write_bytes(lzma.compress(json.dumps(record, indent=0).encode()))
    with tarfile.open(stored.SAMPLES, "w:xz") as archive:
        for path in sorted(path for path in samples.rglob("*") if path.is_file()):
            entry = tarfile.TarInfo(str(path.relative_to(samples)))
            entry.size = path.stat().st_size
            archive.addfile(entry, io.BytesIO(path.read_bytes()))


with tempfile.TemporaryDirectory() as folder:
    main(Path(folder))
