"""Jobs spread over Open MPI ranks on this machine."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from bulk import JOBS, Job, texts, wait_until
from harness import COMMAND, ROOT, run
from tiny import MODELS, checkpoint

if not shutil.which("mpirun"):
    pytest.skip("Open MPI is not installed", allow_module_level=True)

GPT2 = MODELS / "gpt2"
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "odls_base_sigkill_timeout", "0"]
ON_THIS_HOST = [*MPIRUN, "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]


@pytest.fixture(autouse=True)
def open_mpi_leaks(monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", os.environ["ASAN_OPTIONS"] + ":detect_leaks=0")


def ranks(count):
    return [*ON_THIS_HOST, "-n", str(count), *COMMAND]


def two_different_ranks(first, second, **options):
    return run(*first, ":", "-n", 1, *second, command=ranks(1), **options)


def last_rank(launcher):
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    return max(map(int, children))


@pytest.mark.parametrize(
    ("command", "counts"),
    [
        *((command, [3 if command == "generate" else 2]) for command in JOBS),
        *(pytest.param(command, [1, 2, 3], marks=pytest.mark.exhaustive) for command in JOBS),
    ],
)
@pytest.mark.sweep
def test_any_number_of_ranks_gives_the_same_bytes(tmp_path, command, counts):
    job = Job(command, tmp_path, 20_000 if command in ("tokenize", "prepare") else 600)
    job.run()
    wanted = job.outcome()
    for count in counts:
        job.place(f"ranks-{count}")
        job.run(command=ranks(count))
        assert job.outcome() == wanted


def test_ranks_share_standard_input_a_drawn_seed_and_bad_rows():
    words = ["generate", GPT2, "--sample", "--max-new-tokens", 5, "--json", "--on-error", "skip"]
    given = texts(200) + "Tea " * 200 + "\n" + texts(200)
    result = run(*words, stdin=given, command=ranks(2), status=3)
    assert result.stderr.count("line 201") == 1
    seed = result.stderr.split("seed: ")[1].split()[0]
    assert result.stdout == run(*words, "--seed", seed, stdin=given, status=3).stdout


def test_ranks_refuse_different_models(tmp_path):
    other = checkpoint("gpt2", tmp_path, layer_norm_epsilon=0.1)
    result = two_different_ranks(["score", GPT2, "a"], [*COMMAND, "score", other, "a"], status=1)
    assert "ranks 0 and 1 differ in the model" in result.stderr and not result.stdout


@pytest.mark.parametrize(("precision", "status"), [("exact", 0), ("int8", 1)])
def test_ranks_may_have_different_kernel_sets_only_in_exact(precision, status):
    words = ["score", GPT2, "--json", "--precision", precision, "--input", "-"]
    portable = ["env", "LOQUO_KERNELS=portable", *COMMAND, *words]
    result = two_different_ranks(words, portable, stdin=texts(200), status=status)
    if status:
        assert "differ in the kernel set" in result.stderr
    else:
        assert result.stdout == run(*words, stdin=texts(200)).stdout


@pytest.mark.exhaustive
def test_a_stalled_rank_holds_nobody_up_until_the_end(tmp_path):
    job = Job("score", tmp_path, 30_000)
    job.run()
    wanted = job.outcome()
    size = len(wanted[0]["out"])
    job.place("second")
    with job.start(command=ranks(2)) as launcher:
        assert wait_until(lambda: job.written() > size / 50, launcher)
        stalled = last_rank(launcher)
        os.kill(stalled, signal.SIGSTOP)
        try:
            assert wait_until(lambda: job.written() > size / 3, launcher)
        finally:
            os.kill(stalled, signal.SIGCONT)
    assert job.outcome() == wanted


def test_a_job_that_loses_a_rank_resumes_with_any_number(tmp_path):
    job = Job("generate", tmp_path, 3000)
    job.run()
    wanted = job.outcome()
    job.place("second")
    with job.start(command=ranks(2)) as launcher:
        assert wait_until(lambda: job.written() > len(wanted[0]["out"]) / 5, launcher)
        os.kill(last_rank(launcher), signal.SIGKILL)
    assert launcher.returncode != 0 and not job.output.exists()
    job.run("--resume", command=ranks(3))
    assert job.outcome() == wanted


@pytest.mark.native
def test_ranks_in_separate_network_namespaces(tmp_path):
    isolated = ["unshare", "--map-root-user", "--net", "--uts"]
    probe = [*isolated, "ip", "link", "add", "near", "type", "veth", "peer", "far"]
    if subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("this machine can't make network namespaces")
    job = Job("generate", tmp_path, 600)
    job.run()
    wanted = job.outcome()
    job.place("second")
    job.run(command=[*isolated, ROOT / "tests" / "two-hosts", *MPIRUN, "-n", "2", *COMMAND])
    assert job.outcome() == wanted


def test_a_launcher_that_open_mpi_does_not_know_is_refused():
    slurm = {"SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 0, "OMPI_MCA_ess_singleton_isolated": 1}
    slurm |= {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}
    assert "--mpi=pmix" in run("score", GPT2, "Tea", env=slurm, status=1).stderr
    assert run("score", GPT2, "Tea", env=slurm | {"LOQUO_MPI": 0}).stdout
