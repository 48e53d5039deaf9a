"""A row's output depends on nothing but the model, the row and its options."""

import functools
import random

import pytest

import tiny
from harness import EMULATED, NATIVE, kernel_sets, run

# Between them: learned and rotary positions, windows, frequencies that change, and cross-attention.
CASES = ["gpt2", "gpt_bigcode", "llama", "qwen3", "glm4", "rope-dynamic", "phi3-longrope", "t5"]
JOBS = {
    "greedy": ["generate", "--greedy", "--max-new-tokens", 20],
    "sampled": ["generate", "--temperature", 0.9, "--top-p", 0.9, "--max-new-tokens", 20],
    "beams": ["generate", "--greedy", "--beams", 3, "--max-new-tokens", 8],
    "score": ["score"],
}
PLAINEST = ["--batch-size", 1, "--threads", 1]


def ragged_rows():
    """32 rows on both sides of the original context. Many share a prefix, which is then reused."""
    draw = random.Random(0)
    shared = draw.choices(range(3, 60), k=70)
    prompts = [
        shared[: draw.choice([0, 0, 20, 70])] + draw.choices(range(3, 60), k=draw.randint(1, 35))
        for _ in range(32)
    ]
    return [{"input_ids": prompt} for prompt in prompts]


ROWS = ragged_rows()


def output(folder, job, *options, rows=ROWS, seed=7, **how):
    command, *job_options = JOBS[job]
    seeding = ["--seed", seed] if job == "sampled" else []
    return run(
        command, folder, "--json", *job_options, *seeding, *options, stdin=rows, **how
    ).stdout


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return functools.cache(lambda case: tiny.checkpoint(case, tmp_path_factory.mktemp("model")))


each_job = pytest.mark.parametrize(
    ("case", "job"),
    [(case, job) for case in CASES for job in JOBS if (case, job) != ("t5", "score")],
)


@each_job
@pytest.mark.sweep
def test_batch_threads_and_chunks_change_nothing(case, job, folder_of):
    folder = folder_of(case)
    wanted = output(folder, job, *PLAINEST)
    for batch, threads, chunk in [(32, 1, 512), (32, 2, 7), (5, 3, 1), (32, 3, 64)]:
        options = ["--batch-size", batch, "--threads", threads, "--chunk-size", chunk]
        assert output(folder, job, *options) == wanted, options
    alone = output(folder, job, rows=ROWS[-1:], seed=7 + 31)
    assert wanted.endswith("\n" + alone)


@pytest.mark.cross
@each_job
@pytest.mark.sweep
def test_kernel_sets_and_cpu_families_change_nothing(case, job, folder_of):
    """Under qemu, the wanted output still comes from this machine's own build."""
    folder, rows = folder_of(case), ROWS[: 3 if EMULATED else 12]
    wanted = output(folder, job, rows=rows, command=NATIVE)
    for kernels in kernel_sets():
        assert output(folder, job, rows=rows, env={"LOQUO_KERNELS": kernels}) == wanted, kernels
