"""What was written for the first release, or by it, still works."""

import errno
import json
import os
import shutil
import subprocess
import tarfile

import pytest

import exports
import tiny
from harness import FIXTURES, ROOT, rows, run
from release import abi, cases, stored

OLD, NEW = ROOT / "tests" / "release" / "include", ROOT / "include"
RECORD = stored.record()
FIXTURE_NAMES = sorted({name.split("/")[0] for name in RECORD["exact"]})
# Callers hold these by value or in arrays, with no size to tell which fields they have.
FIXED = {"lq_error", "lq_text", "lq_offsets", "lq_factory_entry", "lq_op_time", "lq_row"}


@pytest.fixture
def samples(tmp_path):
    with tarfile.open(stored.SAMPLES) as archive:
        for entry in archive:
            path = tmp_path / entry.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(entry).read())
    return tmp_path


def header_breaks(folder, scratch):
    return list(abi.breaks(abi.interface(OLD, scratch), abi.interface(folder, scratch), FIXED))


@pytest.mark.native
def test_old_fields_defaults_and_constants_stay_and_new_fields_avoid_old_padding(tmp_path):
    assert header_breaks(NEW, tmp_path) == []


@pytest.mark.native
@pytest.mark.parametrize(
    ("edits", "saying"),
    [
        ({"} lq_chat;": "bool x;} lq_chat;", "NULL, true, false }": "NULL, 1, 0, 0 }"}, "padding"),
        ({"} lq_row;": "size_t x;} lq_row;"}, "can't grow"),
        ({"    bool sampled;": "size_t x; bool sampled;"}, "lq_result.ids differs"),
        ({"false, false, true, ": "false, true, false, "}, "lq_request.echo differs"),
        ({"    LQ_TASK_EMBED,": "LQ_TASK_X, LQ_TASK_EMBED,"}, "LQ_TASK_EMBED differs"),
    ],
)
def test_a_slip_in_the_header_would_be_noticed(edits, saying, tmp_path):
    text = (OLD / "loquo.h").read_text()
    for old, new in edits.items():
        text = text.replace(old, new)
    (tmp_path / "loquo.h").write_text(text)
    assert any(saying in line for line in header_breaks(tmp_path, tmp_path))


@pytest.mark.native
def test_old_calls_keep_their_types():
    """Declaring a name again is an error only if its type differs."""
    declarations = abi.prototypes(OLD)
    assert len(declarations) > 60
    abi.compile_c("\n".join(["#include <loquo.h>", *declarations]), NEW, "-fsyntax-only")


@pytest.mark.native
@pytest.mark.parametrize("header", [OLD, NEW], ids=["as-built-then", "rebuilt"])
def test_an_old_program_prints_the_same(header, tmp_path):
    source, library = (OLD.parent / "program.c").read_text(), ROOT / "build"
    linking = [f"-L{library}", "-lloquo", f"-Wl,-rpath,{library}", "-o", tmp_path / "program"]
    abi.compile_c(source, header, "-Wall", "-Werror", *linking)
    printed = subprocess.check_output([tmp_path / "program", tmp_path / "out"], cwd=FIXTURES)
    assert printed.decode() == RECORD["program"]


@pytest.mark.parametrize("fixture", FIXTURE_NAMES)
@pytest.mark.sweep
def test_exact_gives_the_same_bytes(fixture, tmp_path):
    today = {case.name: case for case in cases.cases([fixture])}
    for name, wanted in RECORD["exact"].items():
        if name.startswith(f"{fixture}/"):
            assert today[name].output(tmp_path) == wanted, name


@pytest.mark.parametrize("key", RECORD["lossy"])
@pytest.mark.sweep
def test_other_precisions_give_the_bytes_that_their_journals_rely_on(key, tmp_path):
    """They may change. Raise KERNEL_RESULTS_SINCE in cli/bulk/identity.c then, so that whoever
    resumes a job is told, and run tests/generate/lossy_results.py."""
    recorded = json.loads(stored.LOSSY_RESULTS.read_text())
    assert recorded["since"] == stored.kernel_results_since()
    assert cases.lossy_digest(key, tmp_path) == recorded["digests"][key]


def test_a_job_that_was_begun_with_other_rounding_resumes_and_says_so(tmp_path):
    folder = shutil.copytree(stored.LOSSY_JOB, tmp_path / "job")
    done_then = (folder / "out.partial").read_text()
    how = {"cwd": folder, "status": 3, "env": stored.PORTABLE}
    notices = run(*stored.LOSSY_WORDS, "--resume", "--on-error", "skip", **how).stderr
    assert "resuming after" in notices and "rounds a little differently" in notices
    whole = (folder / "out").read_text()
    assert whole.startswith(done_then[:1000]) and whole.count("\n") == 132


@pytest.mark.cross
@pytest.mark.parametrize("name", stored.JOBS)
def test_an_interrupted_job_resumes(name, samples):
    wanted = RECORD["jobs"][name]
    notices, files, stats = stored.finish_job(name, samples / "interrupted" / name)
    assert wanted["notice"] in notices
    assert files == wanted["files"]
    for key, value in wanted["stats"].items():
        assert stats[key] > 0 if "second" in key else stats[key] == value, key


@pytest.mark.parametrize("name", ["score", "prepare"])
def test_a_finished_job_is_known_as_finished(name, samples):
    folder = samples / "finished" / name
    try:
        os.setxattr(folder / "out", stored.SEAL, (folder / "seal").read_bytes())
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        shutil.copy(
            folder / "seal", folder / ("out.resume" if name == "score" else "out/.loquo-resume")
        )
    notices, files, stats = stored.finish_job(name, folder)
    assert "finished already" in notices
    assert (files, stats) == (RECORD["jobs"][name]["files"], RECORD["jobs"][name]["stats"])


def test_a_prepared_data_set_is_read(samples):
    packed = samples / "finished" / "prepare" / "out"
    assert rows("score", tiny.MODELS / "gpt2", "--input", packed)[:20] == RECORD["packed"]


@pytest.mark.native
@pytest.mark.parametrize("name", stored.EXPORTS)
def test_an_export_takes_another_shape_beside_it(name, samples):
    fixture = stored.EXPORTS[name][0]
    folder = samples / "exports" / name
    run("export", cases.model(fixture, samples), "--onnx-dir", folder, "--seq-length", 4)
    assert len(exports.manifest(folder)["exports"]) == 2


@pytest.mark.native
@pytest.mark.parametrize("name", stored.EXPORTS)
def test_an_export_runs(name, samples):
    command, *options = stored.EXPORTS[name][2]
    found = rows(command, samples / "exports" / name, *options, stdin=stored.EXPORT_ROWS)
    tiny.assert_matches(found, RECORD["exports"][name])


def test_a_saved_gnmt_tokenizer_is_the_checkpoints(samples):
    text = "The cat doesn't sit, on a mat."
    saved = rows("tokenize", samples / "exports" / "gnmt", text)
    assert saved == rows("tokenize", stored.GNMT, text)
