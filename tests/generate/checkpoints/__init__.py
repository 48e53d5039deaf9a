"""Tiny random checkpoints, laid out as published ones are."""

import json
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file

# With transformers' own initialisation, biases are 0, gains are 1 and activations stay so small
# that even the wrong GELU passes at 1e-4.
DEVIATION = 0.25
# Means other than 0, by the end of a name. Small steps give a running state a long memory.
MEANS = {"scale": 1.0, "per_expert_scale": 1.0, "layer_scalar": 1.0, "D": 1.0, "dt_bias": -2.5}
STORED_BUFFERS = ("layer_scalar", "e_score_correction_bias")


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def lively(config, seed=0):
    """The model that a config.json describes, with every parameter drawn at random."""
    model_class = getattr(transformers, config["architectures"][0])
    model = model_class(model_class.config_class.from_dict(json.loads(json.dumps(config))))
    generator = torch.Generator().manual_seed(seed)
    buffers = [pair for pair in model.named_buffers() if pair[0].endswith(STORED_BUFFERS)]
    for name, parameter in [*model.named_parameters(), *buffers]:
        # A gain that starts at 0 is one that the model adds 1 to.
        is_gain = parameter.dim() == 1 and name.endswith("weight") and parameter.any()
        mean = MEANS.get(name.rpartition(".")[2], float(is_gain))
        parameter.data.normal_(mean, DEVIATION, generator=generator)
    return model.eval()


def load(folder):
    """The reference: float32, with eager attention and eager experts."""
    name = json.loads((folder / "config.json").read_text())["architectures"][0]
    return getattr(transformers, name).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", experts_implementation="eager"
    )


@dataclass
class Run:
    """`loquo COMMAND MODEL OPTIONS` on `rows`. `expect(model, tokenizer, row)` gives a result."""

    command: str
    options: Sequence
    rows: Sequence[dict]
    expect: Callable


@dataclass
class Case:
    """A checkpoint, and the runs to check on it."""

    name: str
    config: dict  # config.json, exactly; its `architectures` names the class
    runs: Sequence[Run]
    dtype: torch.dtype = torch.bfloat16
    tokenizer: Callable | None = None  # writes its files to a folder; returns a Tokenizer
    files: dict = field(default_factory=dict)  # other JSON files, by path
    shard_size: str = "1GB"
    edit: Callable | None = None  # changes the dict of tensors before it is stored
    load: Callable = load
    seed: int = 0
    original_format: bool = True  # or else the names that transformers has inside

    def write(self, root):
        folder = root / self.name
        shutil.rmtree(folder, ignore_errors=True)
        model = lively(self.config, self.seed).to(self.dtype)
        model.save_pretrained(
            folder, max_shard_size=self.shard_size, save_original_format=self.original_format
        )
        if self.edit:
            path = folder / "model.safetensors"
            save_file(self.edit(load_file(path)), path, {"format": "pt"})
        (folder / "generation_config.json").unlink(missing_ok=True)
        for name, value in {"config.json": self.config, **self.files}.items():
            write_json(folder / name, value)
        return {"checkpoint": self.name, "runs": self.results(folder, self.runs)}

    def results(self, folder, runs):
        tokenizer = self.tokenizer(folder) if self.tokenizer else None
        return [
            {
                "command": run.command,
                "options": run.options,
                "rows": run.rows,
                # A fresh model for each row: a dynamic NTK table outlives the call that grew it.
                "expected": [run.expect(self.load(folder), tokenizer, row) for row in run.rows],
            }
            for run in runs
        ]


@dataclass
class Variant:
    """Another case's weights, with some keys of config.json or generation_config.json changed."""

    name: str
    base: Case
    changes: dict
    runs: Sequence[Run]
    generation: dict = field(default_factory=dict)

    def write(self, root):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(shutil.copytree(root / self.base.name, Path(scratch) / self.name))
            write_json(folder / "config.json", self.base.config | self.changes)
            if self.generation:
                defaults = self.base.files["generation_config.json"]
                write_json(folder / "generation_config.json", defaults | self.generation)
            runs = self.base.results(folder, self.runs)
        changes = {"config": self.changes, "generation_config": self.generation}
        return {"checkpoint": self.base.name, **changes, "runs": runs}
