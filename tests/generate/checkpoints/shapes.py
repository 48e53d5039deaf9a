"""What the cases of today's decoders share. Their rows pass every window, and one page."""

from checkpoints import Case
from checkpoints.families import SHAPE, VOCABULARY
from checkpoints.runs import greedy_to, random_rows, score

RUNS = [
    score(random_rows([3, 100], VOCABULARY)),
    greedy_to(80, random_rows([1, 55], VOCABULARY)),
]
BRIEF = [score(random_rows([70], VOCABULARY))]
TEXT = SHAPE | {"bos_token_id": 1}


def without(config, *keys):
    return {key: value for key, value in config.items() if key not in keys}


def decoder(model_type, name, config, case=None, **options):
    """`name` is that of the class, up to ForCausalLM."""
    names = {"model_type": model_type, "architectures": [f"{name}ForCausalLM"]}
    return Case(case or model_type, names | config, RUNS, **options)


def nested(model_type, name, config, case=None, **options):
    """A checkpoint with other towers. `name` is the class's, up to ForConditionalGeneration."""
    names = {"model_type": model_type, "architectures": [f"{name}ForConditionalGeneration"]}
    return Case(case or model_type, names | config, RUNS, **options)
