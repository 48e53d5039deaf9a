"""The Python runtimes that generate text, each greedily and through its own fastest route."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import common, llama_cpp

# isort: split
import ctranslate2
import numpy as np
import onnxruntime_genai
import openvino
import openvino_genai
import torch
import transformers


@dataclass(frozen=True)
class Generation:
    ids: list[int]  # of the first row
    prefill_seconds: float  # until every row has its first token
    decode_seconds: float


Prompts = Sequence[Sequence[int]]
Generate = Callable[[Prompts, int], Generation]


def stepped(step: Callable[[], int], count: int) -> Generation:
    start = time.perf_counter()
    ids = [step()]
    middle = time.perf_counter()
    ids += [step() for _ in range(count - 1)]
    return Generation(ids, middle - start, time.perf_counter() - middle)


def with_pytorch(folder: Path, name: str, kind: str, threads: int) -> Generate:
    torch.set_num_threads(threads)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=kind)

    def generate(prompts: Prompts, count: int) -> Generation:
        ids, past = torch.tensor(prompts), None

        def step() -> int:
            nonlocal ids, past
            output = model(ids, past_key_values=past, logits_to_keep=1)
            ids, past = output.logits.argmax(-1), output.past_key_values
            return int(ids[0])

        with torch.inference_mode():
            return stepped(step, count)

    return generate


def with_ctranslate2(folder: Path, name: str, kind: str, threads: int) -> Generate:
    converter = ctranslate2.converters.TransformersConverter(str(folder))
    converted = common.cached(
        f"{name}-ctranslate2", lambda made: converter.convert(str(made), quantization="bfloat16")
    )
    generator = ctranslate2.Generator(str(converted), compute_type=kind, intra_threads=threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def generate(prompts: Prompts, count: int) -> Generation:
        moments: dict[int, float] = {}
        tokens = [tokenizer.convert_ids_to_tokens(prompt) for prompt in prompts]
        start = time.perf_counter()
        results = generator.generate_batch(
            tokens,
            max_length=count,
            min_length=count,
            include_prompt_in_result=False,
            callback=lambda made: moments.update({made.step: time.perf_counter()}),
        )
        first, last = min(moments.values()), max(moments.values())
        return Generation(results[0].sequences_ids[0], first - start, last - first)

    return generate


def with_openvino(folder: Path, name: str, kind: str, threads: int) -> Generate:
    """`kind` is that of a GGUF file, and then that of the arithmetic."""
    weights, arithmetic = kind.split()
    pipeline = openvino_genai.LLMPipeline(
        str(llama_cpp.gguf(folder, name, weights)),
        "CPU",
        INFERENCE_NUM_THREADS=threads,
        INFERENCE_PRECISION_HINT=arithmetic,
        ATTENTION_BACKEND="SDPA",  # which reuses no earlier run's prompt
    )

    def generate(prompts: Prompts, count: int) -> Generation:
        ids = openvino.Tensor(np.array(prompts, np.int64))
        result = pipeline.generate(ids, max_new_tokens=count, ignore_eos=True, do_sample=False)
        times = result.perf_metrics.raw_metrics.m_new_token_times
        steps = result.perf_metrics.raw_metrics.token_infer_durations
        return Generation(result.tokens[0], steps[0] / 1e6, (times[-1] - times[0]) / 1e3)

    return generate


def with_onnx_runtime(folder: Path, name: str, kind: str, threads: int) -> Generate:
    def build(made: Path) -> None:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        places = ["-i", folder, "-o", made, "-c", made.with_name(f"{made.name}-scratch")]
        extras = ["--extra_options", "prune_lm_head=true", "hf_token=false"]
        common.run(*builder, *places, "-p", kind, *extras)

    config = onnxruntime_genai.Config(str(common.cached(f"{name}-onnx-{kind}", build)))
    config.overlay(
        f'{{"model": {{"decoder": {{"session_options": {{"intra_op_num_threads": {threads}}}}}}}}}'
    )
    model = onnxruntime_genai.Model(config)

    def generate(prompts: Prompts, count: int) -> Generation:
        length = len(prompts[0]) + count
        settings = onnxruntime_genai.GeneratorParams(model)
        settings.set_search_options(
            batch_size=len(prompts), max_length=length, min_length=length, do_sample=False
        )
        generator = onnxruntime_genai.Generator(model, settings)
        waiting: list[Any] = [np.array(prompts, np.int32)]

        def step() -> int:
            if waiting:
                generator.append_tokens(waiting.pop())
            generator.generate_next_token()
            return int(generator.get_next_tokens()[0])

        return stepped(step, count)

    return generate


# For each runtime, how it opens a model and the kinds that it has for each of our precisions.
RUNTIMES = {
    "PyTorch": (with_pytorch, {"exact": "float32", "bf16": "bfloat16"}),
    "CTranslate2": (with_ctranslate2, {"exact": "float32", "int8": "int8"}),
    "OpenVINO": (
        with_openvino,
        {"exact": "F16 f32", "bf16": "F16 bf16", "int8": "Q8_0 bf16", "int4": "Q4_0 bf16"},
    ),
    "ONNX Runtime": (with_onnx_runtime, {"exact": "fp32", "int4": "int4"}),
}
