"""Real checkpoints, and transformers as their reference."""

from pathlib import Path

import numpy as np
import torch
import transformers

from harness import run

TIE = 1e-4

torch.set_grad_enabled(False)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def pulled(name):
    """The folder of a hub model, which both sides then read."""
    return Path(run("pull", name).stdout.strip())


def assert_greedy(model, prompt, result, tolerance):
    """Checks that each new token is the reference's best after those before it, or ties with it.

    One pass over the finished row shows that as surely as generating again, and much sooner.
    """
    ids = torch.tensor(result["ids"])
    row = torch.tensor([prompt + result["ids"][:-1]])
    logprobs = model(row, logits_to_keep=len(ids)).logits[0].log_softmax(-1)
    chosen = logprobs.gather(-1, ids[:, None])[:, 0]
    assert (logprobs.max(-1).values - chosen).max() <= TIE
    np.testing.assert_allclose(result["logprobs"], chosen, 0, tolerance)
