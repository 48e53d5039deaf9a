"""What today's decoders promise beside their answers: the same bits, and little memory."""

import json
import random

import numpy as np
import pytest

import tiny
from harness import EMULATED, NATIVE, fails, kernel_sets, rows, run
from serving import Server
from tiny import MODELS

ARCHITECTURES = {row["architecture"]: row["tasks"] for row in rows("models")}
CHECKPOINTS = [case for case in tiny.CASES if tiny.expected(case)["checkpoint"] == case]
DECODERS = [case for case in CHECKPOINTS if tiny.expected(case)["runs"][0]["command"] == "score"]
# Between them, these have every op.
MECHANISMS = ["qwen3_next", "nemotron_h-experts", "lfm2", "gemma4_text", "gpt_oss", "deepseek_v3"]
PLAINEST = ["--batch-size", 1, "--threads", 1, "--no-speculation", "--no-prefix-reuse"]
ROWS = tiny.repetitive_rows(12, 90)
# A reward for repeating gives drafts something to go by.
GREEDY = ["--greedy", "--ignore-eos", "--max-new-tokens", 24, "--repetition-penalty", 0.1]


def test_the_list_has_each_checkpoints_architecture_and_tasks():
    found = {case: rows("inspect", MODELS / case)[0] for case in CHECKPOINTS}
    for case, facts in found.items():
        assert set(facts["tasks"]) <= set(ARCHITECTURES[facts["architecture"]]), case
    unchecked = ARCHITECTURES.keys() - {facts["architecture"] for facts in found.values()}
    assert unchecked == {"gnmt", "gemma4_unified_text"}
    assert run("models").stdout.split()[:3] == ["albert", "classify,", "embed,"]


# ---- The same bits ----


def cache_peak(folder, length, *options):
    sizes = ["--prompt-tokens", length, "--new-tokens", 1, "--runs", 1, "--no-limits"]
    return rows("bench", folder, *sizes, *options)[0]["cache_bytes"]


def assert_same_bits(case, precision, *job):
    def output(*options):
        words = ["generate", MODELS / case, "--json", "--precision", precision, *job, *options]
        return run(*words, stdin=ROWS).stdout

    wanted = output(*PLAINEST)
    # Twelve rows in the cache of three make each other give up their states.
    cramped = 3 * cache_peak(MODELS / case, 126, "--precision", precision)
    for options in [
        ["--batch-size", 1, "--threads", 2],
        ["--batch-size", 3, "--threads", 5, "--chunk-size", 7],
        ["--batch-size", 32, "--threads", 2, "--cache-size", cramped],
    ]:
        assert output(*options) == wanted, options


@pytest.mark.parametrize("case", DECODERS)
@pytest.mark.sweep
def test_batches_threads_chunks_eviction_reuse_and_drafts_change_nothing(case):
    assert_same_bits(case, "exact", *GREEDY)


@pytest.mark.parametrize("precision", ["bf16", "int8", "int4"])
@pytest.mark.parametrize("case", MECHANISMS)
@pytest.mark.sweep
def test_nor_do_they_in_other_precisions(case, precision):
    assert_same_bits(case, precision, *GREEDY)


@pytest.mark.parametrize("case", ["qwen3_next", "granitemoehybrid"])
def test_nor_do_they_for_beams_with_a_running_state(case):
    assert_same_bits(case, "exact", "--beams", 2, "--max-new-tokens", 8)


@pytest.mark.cross
@pytest.mark.parametrize("case", MECHANISMS if EMULATED else DECODERS)
@pytest.mark.sweep
def test_kernel_sets_and_cpu_families_change_nothing(case):
    words, given = ["score", MODELS / case, "--json"], ROWS[-1:]
    wanted = run(*words, stdin=given, command=NATIVE).stdout
    for kernels in kernel_sets():
        assert run(*words, stdin=given, env={"LOQUO_KERNELS": kernels}).stdout == wanted, kernels


@pytest.mark.parametrize("case", ["qwen3_5", "granitemoehybrid", "lfm2"])
def test_a_running_state_drafts_and_reuses(case):
    """So the tests above compare something."""
    with Server(MODELS / case) as server:
        for row in ROWS[-1:] + ROWS:
            body = {"prompt": row["input_ids"], "max_tokens": 24, "temperature": 0}
            server.json("/v1/completions", body | {"ignore_eos": True, "repetition_penalty": 0.1})
        assert server.metric("reused_tokens_total") > 0
        assert 0 < server.metric("steps_total") < 24 * (1 + len(ROWS))


@pytest.mark.parametrize("case", MECHANISMS)
def test_errors_are_those_of_rounding(case):
    """As a share of the spread. A median, since rounding may change a token's experts."""
    given = [{"input_ids": list(range(3, 60))}]
    exact, *others = (
        np.array(rows("score", MODELS / case, "--precision", name, stdin=given)[0]["logprobs"])
        for name in ["exact", "bf16", "int8", "int4"]
    )
    for got, bound in zip(others, [0.05, 0.1, 0.7], strict=True):
        assert 0 < np.median(np.abs(got - exact)) < bound * exact.std()


# ---- Conversations over a running state ----

# Like Qwen3.5's, it opens an answer with a mark, and drops all reasoning before the last question.
FORGETFUL = (
    "{% set last = namespace(question=0) %}{% for message in messages %}"
    "{% if message.role == 'user' %}{% set last.question = loop.index0 %}{% endif %}{% endfor %}"
    "{% for message in messages %}{{ message.role }}:"
    "{% if message.role == 'assistant' and loop.index0 > last.question %}"
    "<think>{{ message.reasoning_content }}</think>{% endif %}"
    "{{ message.content }}{{ eos_token }}{% endfor %}assistant:<think>"
)


@pytest.mark.parametrize("calls", [0, 2])
@pytest.mark.parametrize("chunk", [5, 512])
def test_each_turn_computes_only_what_follows_the_last_question(calls, chunk, tmp_path):
    folder = tiny.checkpoint("qwen3_5", tmp_path)
    tiny.update_json(folder / "tokenizer_config.json", {"chat_template": FORGETFUL})
    (opening,) = rows("tokenize", folder, "assistant:<think>", "--no-special-tokens")
    messages, asked, answers = [], 0, []

    def reused_for_answer(server):
        before = server.metric("reused_tokens_total")
        body = {"messages": messages, "max_tokens": 9, "temperature": 0, "logprobs": True}
        answer = server.json("/v1/chat/completions", body)
        answers.append((body | {"messages": list(messages)}, answer["choices"]))
        thought = {"reasoning_content": "Let me see.", "content": f"It is {len(messages)}."}
        messages.append({"role": "assistant", **thought})
        return server.metric("reused_tokens_total") - before, answer["usage"]["prompt_tokens"]

    with Server(folder, "--chunk-size", chunk) as server:
        for turn in range(10):
            messages.append({"role": "user", "content": f"What was the tide on day {turn} of May?"})
            reused, length = reused_for_answer(server)
            assert reused >= asked, turn
            asked = length - len(opening["input_ids"])
            for _ in range(calls):
                messages.append({"role": "tool", "content": "High at noon."})
                assert reused_for_answer(server)[0] >= asked
    with Server(folder, "--no-prefix-reuse") as server:
        body, choices = answers[-1]
        assert server.json("/v1/chat/completions", body)["choices"] == choices


# ---- Memory ----


@pytest.mark.native
def test_at_32_000_tokens_sliding_layers_hold_only_their_windows(tmp_path):
    sizes = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 2}
    layers = {"num_hidden_layers": 6, "sliding_window_pattern": 6, "sliding_window": 512}
    folder = tiny.checkpoint(
        "gemma3_text", tmp_path, max_position_embeddings=32768, **sizes, **layers
    )
    page = cache_peak(folder, 1, "--random-weights") / 6  # of one layer
    window = (512 + 512) // 64 + 1  # pages, with a chunk's
    assert 500 * page < cache_peak(folder, 32_000, "--random-weights") <= (501 + 5 * window) * page


@pytest.mark.native
def test_other_towers_cost_no_memory(tmp_path):
    folder = tiny.checkpoint("qwen3_5", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    tiny.write_tensors(folder / "model.safetensors", tensors, {"model.visual.huge": (2**14, 2**14)})
    (figures,) = rows("bench", folder, "--prompt-tokens", 8, "--runs", 1, "--no-limits")
    assert figures["peak_bytes"] < 2**27
    assert run("score", folder, "tea").stdout == run("score", MODELS / "qwen3_5", "tea").stdout


# ---- Nested checkpoints ----


@pytest.mark.parametrize("kind", ["image", "image_url", "video", "input_audio"])
def test_other_media_are_refused_by_name(kind):
    content = [{"type": "text", "text": "What is this?"}, {"type": kind, kind: "a.png"}]
    messages = [{"role": "user", "content": content}]
    fails(
        "generate", MODELS / "qwen3_5", stdin=[{"messages": messages}], saying=f"'{kind}' content"
    )


def test_the_end_token_may_be_the_text_parts(tmp_path):
    folder, given = tiny.checkpoint("gemma3", tmp_path), [{"input_ids": [5, 6]}]
    (whole,) = rows("generate", folder, *GREEDY[:4], stdin=given)
    first, last = whole["ids"][0], whole["ids"][-1]
    tiny.update_text_config(folder, {"eos_token_id": first})
    assert rows("generate", folder, stdin=given)[0]["ids"] == [first]
    tiny.update_json(folder / "config.json", {"eos_token_id": [last]})
    assert (
        rows("generate", folder, stdin=given)[0]["ids"]
        == whole["ids"][: whole["ids"].index(last) + 1]
    )


# ---- Refusals ----

REFUSED = [
    ("gemma3", {"use_bidirectional_attention": True}, "text_config: use_bidirectional_attention"),
    ("gemma3", {"rope_parameters": {"rope_theta": 5}}, "an object for each layer type"),
    ("gemma2", {"query_pre_attn_scalar": 0}, "query_pre_attn_scalar"),
    ("gemma4", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
    ("gemma4", {"per_layer_config": {"1": {"skip": ["mlp"]}}}, "per_layer_config: skip"),
    ("gemma4", {"top_k_experts": 6}, "top_k_experts (6) is above num_experts (5)"),
    ("gemma4_text", {"num_kv_shared_layers": 4}, "num_kv_shared_layers"),
    ("gemma4_text", {"vocab_size_per_layer_input": 9}, "vocab_size_per_layer_input"),
    ("mistral3", {"model_type": "llama"}, '"llama" is not supported as the text part'),
    ("mixtral", {"num_local_experts": 5000}, "past the limit of 4096"),
    ("mixtral", {"num_local_experts": 4}, "block_sparse_moe.gate.weight has shape"),
    ("qwen3_moe", {"mlp_only_layers": ["3"]}, "mlp_only_layers"),
    ("gpt_oss", {"swiglu_limit": 9.0}, "swiglu_limit"),
    ("deepseek_v3", {"scoring_func": "softmax"}, "scoring_func"),
    ("deepseek_v3", {"topk_group": 1}, "topk_group"),
    ("deepseek_v3", {"n_group": 4}, "n_group"),
    ("qwen3_5", {"layer_types": ["sliding_attention"] * 3}, '"sliding_attention" is not supported'),
    ("qwen3_5", {"linear_num_key_heads": 3}, "linear_num_key_heads"),
    ("qwen3_next", {"linear_num_key_heads": 8}, "linear_num_key_heads"),
    ("lfm2", {"conv_L_cache": 1}, "conv_L_cache is 1"),
    ("nemotron_h", {"hybrid_override_pattern": "M-M?"}, "hybrid_override_pattern"),
    ("granitemoehybrid", {"time_step_limit": [2, 1]}, "time_step_limit"),
    ("granitemoehybrid", {"mamba_d_head": 4}, "mamba_d_head"),
    ("granite", {"logits_scaling": 0}, "logits_scaling"),
    ("smollm3", {"no_rope_layers": [1]}, "no_rope_layers"),
]


@pytest.mark.parametrize(("case", "changes", "saying"), REFUSED)
def test_a_setting_is_refused_by_name(case, changes, saying, tmp_path):
    folder = tiny.checkpoint(case, tmp_path)
    tiny.update_text_config(folder, changes)
    fails("score", folder, stdin=ROWS[:1], saying=saying)


def test_a_missing_expert_is_named(tmp_path):
    folder, name = (
        tiny.checkpoint("mixtral", tmp_path),
        "model.layers.1.block_sparse_moe.experts.3.w2.weight",
    )
    tensors = tiny.read_tensors(folder / "model.safetensors")
    del tensors[name]
    tiny.write_tensors(folder / "model.safetensors", tensors)
    fails("score", folder, stdin=ROWS[:1], saying=f"{name} is missing")


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("case", ["qwen3_moe", "deepseek_v3"])
def test_a_router_that_is_not_finite_fails_its_row(case, poison, tmp_path):
    folder = tiny.checkpoint(case, tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    tensors["model.layers.1.mlp.gate.weight"][:] = poison
    tiny.write_tensors(folder / "model.safetensors", tensors)
    fails("score", folder, stdin=ROWS[:1], saying="not finite")


ODD_VALUES = [None, 0, 1, 2, 3, -1, 0.5, 2**24, 1e30, True, "x", [], [1], {}]


@pytest.mark.parametrize("case", [*MECHANISMS, "gemma4", "granitemoehybrid", "mistral3-ministral3"])
def test_no_odd_value_in_a_config_crashes(case, tmp_path):
    draw, folder = random.Random(0), tiny.checkpoint(case, tmp_path)
    written = (folder / "config.json").read_text()
    config = json.loads(written)
    for key in config.get("text_config", config):
        (folder / "config.json").write_text(written)
        tiny.update_text_config(folder, {key: draw.choice(ODD_VALUES)})
        result = run("score", folder, stdin=[{"input_ids": [1, 2]}], status=None)
        assert result.returncode == 0 or result.stderr.count("\n") == 1, key
