"""The jobs and exports of which the first release left samples, and how to read their results."""

import hashlib
import json
import lzma
import re

from harness import FIXTURES, ROOT, run
from tiny import MODELS

RECORD = FIXTURES / "release" / "record.json.xz"
SAMPLES = FIXTURES / "release" / "samples.tar.xz"
GNMT = FIXTURES / "gnmt" / "gnmt.pth"
SEAL = "user.loquo.finished"

# Each runs in its own folder, on rows.txt, which has one bad row.
JOBS = {
    "tokenize": ["tokenize", MODELS / "gpt2", "--json", "--no-special-tokens"],
    "prepare": ["prepare", MODELS / "gpt2", "--pack", "--seq-length", 32],
    "generate": ["generate", MODELS / "llama", "--json", "--max-new-tokens", 2, "--top-k", 9],
    "score": ["score", MODELS / "llama-sharded", "--tokenizer-path", MODELS / "llama"],
    "classify": ["classify", MODELS / "bert", "--input-format", "csv"],
    "embed": ["embed", MODELS / "sentences-t5"],
    "translate": ["translate", GNMT, "--max-length", 4, "--beams", 2, "--reference", "right.txt"],
}
# A file's rows would all fit in one of their windows. A pipe's end one whenever it pauses.
PIPED = ["tokenize", "prepare"]

# The fixture, the options of its export, and a command for it.
EXPORTS = {
    "dynamic": ("rope-longrope", [], ["generate", "--max-new-tokens", 30, "--ignore-eos"]),
    "encoder": ("bert", ["--seq-length", 16, "--batch-size", 2], ["classify"]),
    "two-sided": ("t5", ["--seq-length", 16], ["generate", "--max-new-tokens", 5]),
    "gnmt": ("gnmt", ["--seq-length", 12], ["translate"]),
}
EXPORT_ROWS = [{"input_ids": [5, 6, 7, 8, 9, 10]}, {"input_ids": [9, 4]}]

# These depend on the kernel set, so they are recorded for the portable one.
LOSSY = ["bf16", "int8", "int4"]
LOSSY_CASES = ["gpt2/greedy", "llama/greedy", "t5/greedy", "gnmt/greedy", "bert/0-classify"]
PORTABLE = {"LOQUO_KERNELS": "portable"}
LOSSY_RESULTS = FIXTURES / "release" / "lossy.json"
LOSSY_JOB = FIXTURES / "release" / "lossy-job"
LOSSY_WORDS = [*JOBS["score"], "--precision", "int8", "--input", "rows.txt", "--output", "out"]


def kernel_results_since():
    source = (ROOT / "cli" / "bulk" / "identity.c").read_text()
    return re.search(r'KERNEL_RESULTS_SINCE\[\] = "(.*?)"', source)[1]


def record():
    return json.loads(lzma.decompress(RECORD.read_bytes()))


def job_words(name):
    place = {"prepare": ["--save-dir", "out"], "embed": ["--output", "out.npy"]}
    source = "-" if name in PIPED else "rows.txt"
    words = [*JOBS[name], "--input", source, *place.get(name, ["--output", "out"])]
    return [str(word) for word in words]


def finish_job(name, folder, **how):
    """Resumes a job past its bad row. Returns its notices, its files' hashes and its --stats."""
    words = [*job_words(name), "--resume", "--on-error", "skip", "--stats", "stats.json"]
    done = run(*words, stdin=(folder / "rows.txt").read_bytes(), cwd=folder, status=3, **how)
    paths = [*folder.glob("out"), *folder.glob("out.npy"), *folder.glob("out/*.npy")]
    files = {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in paths if p.is_file()}
    return done.stderr, files, json.loads((folder / "stats.json").read_text())
