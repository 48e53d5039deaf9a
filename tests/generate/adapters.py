"""Writes the adapters of tests/fixtures/adapters, and what PEFT makes of them.

Usage: $(scripts/python-env models) tests/generate/adapters.py [NAME...]

Each is for one of the tiny checkpoints. Its folder is as PEFT saved it, and expected.json beside
its files has the runs to check.
"""

import json
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

import peft
import torch
import transformers

import checkpoints
from checkpoints import Run, runs

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
ROWS = runs.random_rows([2, 29], 50)
DECODING = (runs.score(ROWS), runs.greedy_to(14, ROWS[:1]))
LESSON = [5, 17, 42, 99, 23, 7, 64, 31, 88, 12]


def logits_of(model, tokenizer, row):
    return {"logits": runs.rounded(model(torch.tensor([row["input_ids"]])).logits[0])}


def states_of(model, tokenizer, row):
    states = model(torch.tensor([row["input_ids"]])).last_hidden_state
    return {"embedding": runs.rounded(states[0])}


CLASSIFYING = (Run("classify", [], ROWS, logits_of),)
EMBEDDING = (Run("embed", ["--pooling", "none"], runs.random_rows([3], 50), states_of),)


@dataclass
class Case:
    base: str
    settings: dict
    runs: tuple = DECODING
    auto: str = "AutoModelForCausalLM"
    loading: dict = field(default_factory=dict)
    new_words: int = 0
    trained: bool = False
    pickled: bool = False

    def load_base(self):
        model = getattr(transformers, self.auto).from_pretrained(
            FIXTURES / "models" / self.base,
            dtype=torch.float32,
            attn_implementation="eager",
            experts_implementation="eager",
            **self.loading,
        )
        if self.new_words:
            model.resize_token_embeddings(model.config.vocab_size + self.new_words)
        return model

    def write(self, folder):
        torch.manual_seed(0)
        model = peft.get_peft_model(self.load_base(), peft.LoraConfig(**{"r": 3} | self.settings))
        (train if self.trained else disturb)(model)
        shutil.rmtree(folder, ignore_errors=True)
        # Saved modules are large, and a base's weights are bf16 anyway.
        model.to(torch.float32 if self.trained else torch.bfloat16).save_pretrained(
            folder, safe_serialization=not self.pickled
        )
        (folder / "README.md").unlink()
        path = folder / "adapter_config.json"
        config = json.loads(path.read_text())
        config["base_model_name_or_path"] = f"../../models/{self.base}"
        if isinstance(config["target_modules"], list):
            config["target_modules"].sort()
        path.write_text(json.dumps(config) + "\n")
        reference = peft.PeftModel.from_pretrained(self.load_base(), folder).eval()
        return [
            {"command": run.command, "options": run.options, "rows": run.rows}
            | {"expected": [run.expect(Called(reference), None, row) for row in run.rows]}
            for run in self.runs
        ]


class Called:
    """PEFT's models take their ids only by name."""

    def __init__(self, model):
        self.model = model

    def __call__(self, ids):
        return self.model(input_ids=ids)

    def generate(self, ids, **settings):
        return self.model.generate(input_ids=ids, **settings)

    def __getattr__(self, name):
        return getattr(self.model, name)


def disturb(model):
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += torch.randn_like(parameter) * checkpoints.DEVIATION / 2


def train(model):
    ids = torch.tensor([LESSON])
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 0.01)
    with torch.enable_grad():
        for _ in range(100):
            optimizer.zero_grad()
            model(input_ids=ids, labels=ids).loss.backward()
            optimizer.step()
    assert model(input_ids=ids).logits[0, :-1].argmax(-1).tolist() == LESSON[1:]


def causal(targets, **settings):
    return {"task_type": "CAUSAL_LM", "target_modules": targets, **settings}


def classifier(base, targets, **loading):
    settings = {"task_type": "SEQ_CLS", "target_modules": targets}
    return Case(base, settings, CLASSIFYING, "AutoModelForSequenceClassification", loading)


CASES = {
    "trained": Case(
        "llama",
        causal("all-linear", r=4, lora_alpha=16),
        (*DECODING, runs.greedy_to(len(LESSON), [{"input_ids": LESSON[:2]}])),
        trained=True,
    ),
    "patterns": Case(
        "llama",
        causal(
            ["q_proj", "v_proj", "down_proj", "up_proj", "lm_head"],
            use_rslora=True,
            lora_alpha=2.5,
            rank_pattern={"0.self_attn.q_proj": 70, r"^model\.layers\.1\.mlp\..*": 17, "q_proj": 1},
            alpha_pattern={"proj": 100, "v_proj|lm_head": 5},
        ),
    ),
    "saved": Case(
        "llama",
        causal(["o_proj"], modules_to_save=["embed_tokens", "lm_head", "norm", "gate_proj"]),
        pickled=True,
    ),
    "resized": Case(
        "llama",
        causal(["k_proj"], modules_to_save=["embed_tokens", "lm_head"]),
        (runs.score([{"input_ids": [5, 303, 301, 9]}]),),
        new_words=3,
    ),
    "new-score": classifier("llama", ["q_proj", "v_proj"], num_labels=3),
    "conv1d": Case(
        "gpt2", causal(["c_attn", "c_proj", "c_fc", "lm_head"], fan_in_fan_out=True, bias="all")
    ),
    "tied-table": Case("gpt2", causal(["wte", "wpe"])),
    "tied-saved": Case("gpt2", causal(["c_attn"], fan_in_fan_out=True, modules_to_save=["wte"])),
    "fused": Case("phi3", causal("all-linear")),
    "fused-by-head": Case("gpt_neox", causal(["query_key_value"], bias="lora_only")),
    "towers": Case("gemma3", causal(["q_proj", "v_proj"])),
    "latent": Case("deepseek_v3", causal(["q_a_proj", "kv_a_proj_with_mqa", "kv_b_proj"])),
    "hybrid": Case("qwen3_next", causal(["in_proj_qkvz", "in_proj_ba", "out_proj", "q_proj"])),
    "translator": Case(
        "t5",
        {"task_type": "SEQ_2_SEQ_LM", "target_modules": ["q", "k", "v", "wi"]},
        (runs.greedy(ROWS, "--max-new-tokens", 6, max_new_tokens=6),),
        "AutoModelForSeq2SeqLM",
    ),
    "classifier": classifier("bert", ["query", "value"]),
    "new-classifier": classifier("bert-pretrained", ["query", "value"], num_labels=5),
    "shared-layers": classifier("albert", ["query", "ffn"]),
    "disentangled": classifier("deberta-v2", ["query_proj", "value_proj"]),
    "inner-model": Case("bert", {"target_modules": ["key", "dense"]}, EMBEDDING, "AutoModel"),
}


def main(names):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    for name in names or CASES:
        print(name, file=sys.stderr)
        folder = FIXTURES / "adapters" / name
        text = json.dumps(CASES[name].write(folder), separators=(",", ":"))
        (folder / "expected.json").write_text(text.replace('{"command"', '\n{"command"') + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
