"""Runs the question-answering pipeline, which transformers 5 dropped, in transformers 4.

It reads {"folder", "rows", "settings", "torch"} and writes each row's answers. `torch` is the
folder of packages that it takes PyTorch from.
"""

import json
import sys

if __name__ == "__main__":
    job = json.load(sys.stdin)
    sys.path[0] = "."  # not this folder, whose modules would hide others
    sys.path.append(job["torch"])
    import torch
    from transformers import pipeline

    answer = pipeline("question-answering", job["folder"], device="cpu", dtype=torch.float32)
    found = [answer(**row, **job["settings"]) for row in job["rows"]]
    json.dump([each if isinstance(each, list) else [each] for each in found], sys.stdout)
