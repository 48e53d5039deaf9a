"""Real checkpoints, and transformers as their reference."""

from pathlib import Path

import numpy as np
import torch
import transformers

from harness import run

TIE = 1e-4
ROUTER_TIE = 1e-5

torch.set_grad_enabled(False)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def pulled(name):
    """The folder of a hub model, which both sides then read."""
    return Path(run("pull", name).stdout.strip())


def run_with_ties(model, row, **options):
    """Also gives the place of the first token whose experts rounding could change, or the end."""
    ties = [row.shape[1]]

    def note(router, inputs, _):
        best = (inputs[0] @ router.weight.T).topk(router.top_k + 1).values
        ties.extend((best[:, -2] - best[:, -1] < ROUTER_TIE).nonzero()[:, 0].tolist())

    routers = [module for module in model.modules() if type(module).__name__.endswith("TopKRouter")]
    hooks = [router.register_forward_hook(note) for router in routers]
    logits = model(row, **options).logits[0]
    for hook in hooks:
        hook.remove()
    return logits, min(ties)


def assert_greedy(model, prompt, result, tolerance):
    """Checks that each new token is the reference's best after those before it, or ties with it.

    One pass over the finished row shows that as surely as generating again, and much sooner.
    """
    ids = torch.tensor(result["ids"])
    row = torch.tensor([prompt + result["ids"][:-1]])
    logits, tie = run_with_ties(model, row, logits_to_keep=len(ids))
    logprobs = logits.log_softmax(-1)
    chosen = logprobs.gather(-1, ids[:, None])[:, 0]
    assert (logprobs.max(-1).values - chosen).max() <= TIE
    sure = max(0, tie + 1 - len(prompt))
    print(f"{sure} of {len(ids)} tokens come before any tie between experts")
    np.testing.assert_allclose(result["logprobs"][:sure], chosen[:sure], 0, tolerance)
