"""Plants each known mistake in a copy of the sources, and lists those that no test notices.

Usage: $(scripts/python-env test) tests/plant_traps.py [CASE...]

A trap replaces some text in one file, whatever its white space, and names the tiny checkpoint that
must then stop matching transformers.
"""

# ruff: noqa: E501 (a trap is easier to read on one line)

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tiny
from harness import ROOT, rows

# fmt: off
TRAPS = {
    "models/gemma.c": [
        ("gemma2", "sqrt((double)model->width)", "1"),
        ("gemma2", "offset_gains = true", "offset_gains = false"),
        ("gemma2", 'norm(b, model, change, "post_feedforward_layernorm")', '(norm(b, model, change, "post_feedforward_layernorm"), change)'),
        ("gemma2", "1 / sqrt(scalar)", "0"),
        ("gemma2", '"attn_logit_softcapping", 50', '"none", 0'),
        ("gemma2", '"final_logit_softcapping", 30', '"none", 0'),
        ("gemma2", "i % 2 == 0", "i % 2 == 1"),
        ("gemma3_text", "window ? local : global", "global"),
        ("gemma3_text", '.base_key = "rope_local_base_freq",', ""),
        ("gemma3_text", "(i + 1) % period", "i % period"),
        ("gemma3_text", ".head_norms = true", ".head_norms = true, .softcap = 1"),
    ],
    "graph/rotary_config.c": [
        ("gemma3_text", '|| strcmp(layer_type, "full_attention") != 0', ""),
        ("olmo3", '|| strcmp(layer_type, "full_attention") != 0', ""),
        ("gemma4", "settings->kind == ROTARY_PROPORTIONAL ? defaults.head_size : width", "width"),
    ],
    "models/gemma4.c": [
        ("gemma4", "size_t sharing =", "model.shape.offset_gains = true; size_t sharing ="),
        ("gemma4", ".scale = 1,", ".scale = 1 / sqrtf((float)shape.head_size),"),
        ("gemma4", "values = plain_norm(b, shape, values, size);", ""),
        ("gemma4", "plain_norm(b, shape, values, size)", "plain_norm(b, shape, window ? values : keys, size)"),
        ("gemma4", "op_scale(b, x, *scalar)", "x"),
        ("gemma4", '"final_logit_softcapping"', '"none"'),
        ("gemma4", "(float)(1 / sqrt((double)shape->width))", "1"),
        ("gemma4", "routed(b, model, x)", "routed(b, model, y)"),
        ("gemma4", 'y = norm(b, shape, y, "post_feedforward_layernorm_1")', 'norm(b, shape, y, "post_feedforward_layernorm_1")'),
        ("gemma4_text", "kin->keys = op_cache(", "if (!kin->keys || !window || b->layer < 3) kin->keys = op_cache("),
        ("gemma4_text", "op_slice(b, embeddings, i * own, own)", "op_slice(b, embeddings, 0, own)"),
        ("gemma4_text", "M_SQRT1_2", "1"),
        ("gemma4_text", "sqrt((double)model->layer_width)", "1"),
    ],
    "models/gpt_oss.c": [
        ("gpt_oss", "options.sinks = tensor_vector(", "tensor_vector("),
        ("gpt_oss", "i % 2 == 0", "i % 2 == 1"),
        ("gpt_oss", 'dense(b, x, "mlp.router", count, true)', '(tensors_ignore(b, "*router.bias"), dense(b, x, "mlp.router", count, false))'),
        ("gpt_oss", "weight_interleaved(both.matrix, first,", "weight_interleaved(both.matrix, 1 - first,"),
        ("gpt_oss", "-INFINITY, limit", "-INFINITY, INFINITY"),
        ("gpt_oss", "-limit, limit", "-INFINITY, limit"),
        ("gpt_oss", "-limit, limit", "-limit, INFINITY"),
        ("gpt_oss", "limit), 1, 1)", "limit), 1, 0)"),
        ("gpt_oss", "ACTIVATION_QUICK_GELU", "ACTIVATION_GELU"),
    ],
    "backends/cpu/attention.c": [
        ("gpt_oss", "sinks + head, 1, peak * score_scale(job), 1,", "sinks + head, 1, peak, score_scale(job),"),
    ],
    "models/mistral.c": [
        ("ministral3", "if (beta == 0)", "if (true)"),
        ("ministral3", "floor((double)i / original)", "(double)i / original"),
        ("mixtral", '.gate = "w1", .up = "w3"', '.gate = "w3", .up = "w1"'),
    ],
    "models/deepseek.c": [
        ("deepseek_v3", "epsilon = 1e-6; //", "epsilon = model->shape.epsilon; //"),
        ("deepseek_v3", '"rope_interleave", true', '"rope_interleave", false'),
        ("deepseek_v3", "magnitude * magnitude /", "1 /"),
        ("deepseek_v3", "(double)(size->still + size->turning)", "(double)(size->rank + size->turning)"),
        ("deepseek_v3", "query, 0, size.still, head", "query, size.turning, size.still, head"),
        ("glm4_moe", ".partial = 0.5", ".partial = 0.5, .interleaved = true"),
    ],
    "backends/cpu/route.c": [
        ("deepseek_v3", "bias ? ranked[i] + bias[i] : ranked[i]", "ranked[i]"),
        ("deepseek_v3", "ranked[i] + bias[i]", "(scores[i] += bias[i])"),
        ("deepseek_v3", "best + second", "best"),
        ("deepseek_v3", "if (options->groups)", "if (false)"),
        ("deepseek_v3", "* options->scale", ""),
        ("gemma4", "share * factors[id]", "share"),
        ("qwen3_moe", "options->normalized ?", "true ?"),
        ("mixtral", "options->normalized ?", "false ?"),
        ("granitemoe", "options->normalized ?", "false ?"),
        ("qwen3_5_moe", "options->normalized ?", "false ?"),
        ("qwen3_vl_moe", "options->normalized ?", "false ?"),
    ],
    "models/common/experts.c": [
        ("granitemoe", "weight_rows(gate_and_up, 0, inner)", "weight_rows(gate_and_up, inner, inner)"),
        ("qwen3_vl_moe", 'if (has_shape(b, "experts.gate_up_proj"', 'if (false && has_shape(b, "experts.gate_up_proj"'),
        ("qwen3_moe", '"mlp_only_layers"', '"none"'),
        ("qwen3_moe", "(layer + 1) %", "layer %"),
    ],
    "models/qwen3_5.c": [
        ("qwen3_5", "offset_gains = true", "offset_gains = false"),
        ("qwen3_5", 'rms_norm(b, x, "norm", model->delta.value_size, model->shape.epsilon)', 'op_norm(b, x, affine_vector(b, tensor_vector(b, "norm", "weight", model->delta.value_size), 1, 1), NO_WEIGHT, false, model->shape.epsilon)'),
        ("qwen3_5", "size, 1 / sqrt((double)size))", "size, 1)"),
        ("qwen3_5", "1e-6 / (double)size", "1e-6"),
        ("qwen3_5", "NO_WEIGHT, model->shape.activate", "NO_WEIGHT, ACTIVATION_NONE"),
        ("qwen3_5", "delta_rule = true", "delta_rule = false"),
        ("qwen3_5", "fused_head_part(b, x, both, 0, size, 2 * size)", "fused_part(b, x, both, 0, model->heads * size)"),
        ("qwen3_5", "size, size, 2 * size), ACTIVATION_SIGMOID", "size, size, 2 * size), ACTIVATION_SILU"),
        ("qwen3_5_text", ".partial = 0.25", ".partial = 1"),
        ("qwen3_5_moe", "op_multiply(b, x, gate));\n}", "x);\n}"),
        ("qwen3_next", "weight_interleaved(both, 0, group, 2 * group)", "weight_rows(both, 0, model->value_heads)"),
        ("qwen3_next", "fused_head_part(b, x, all, 0, key, period)", "fused_part(b, x, all, 0, model->key_heads * key)"),
    ],
    "backends/cpu/recurrent.c": [
        ("qwen3_5", "own.head / (subject->width / options->value_size / key_heads)", "own.head % key_heads"),
        ("nemotron_h", "skips ? skips + own.head : NULL", "NULL"),
    ],
    "kernels/generic/recurrent.h": [("qwen3_5", "vec_multiply(recalled[v], decay)", "recalled[v]")],
    "models/common/mamba.c": [
        ("nemotron_h", "op_group_norm(b, op_multiply(b, x, gate), gain, layer->norm_groups, model->epsilon)", "op_multiply(b, op_group_norm(b, x, gain, layer->norm_groups, model->epsilon), gate)"),
        ("nemotron_h", "layer->norm_groups", "1"),
        ("granitemoehybrid", "layer->norm_groups", "layer->groups"),
        ("nemotron_h", ".value_size = layer->head_size", ".value_size = layer->head_size, .delta_rule = true"),
    ],
    "models/nemotron_h.c": [
        ("nemotron_h", "(attention_layer){0}", "(attention_layer){.rope = decoder_rotary(b, &model, (rotary_defaults){.base = 1e4})}"),
        ("nemotron_h", '"relu2"', '"relu"'),
    ],
    "models/lfm2.c": [
        ("lfm2", "ACTIVATION_NONE", "ACTIVATION_SILU"),
        ("lfm2", "all, width, width", "all, 2 * width, width"),
        ("lfm2", "2 * inner / 3", "inner"),
    ],
    "models/gpt_neox.c": [
        ("gpt_neox", "fused_head_part(b, x, all, 0, size, 3 * size)", "fused_part(b, x, all, 0, model->width)"),
        ("gpt_neox", '"rotary_pct"', '"none"'),
        ("gpt_neox", "parallel ? x : attended", "attended"),
    ],
    "models/opt.c": [
        ("opt", "weight_rows(positions, FIRST_POSITION,", "weight_rows(positions, 0,"),
        ("opt-projected", 'before && !config_flag(b, "_remove_final_layer_norm", false)', "true"),
    ],
    "models/granite.c": [
        ("granite", '"embedding_multiplier"', '"none"'),
        ("granite", '"residual_multiplier"', '"none"'),
        ("granite", '"attention_multiplier")', '"attention_multiplier") / sqrt((double)model.shape.head_size)'),
        ("granite", '1 / positive(b, "logits_scaling")', 'positive(b, "logits_scaling")'),
    ],
    "models/llama.c": [("smollm3", "integer != 0", "integer == 0")],
    "models/olmo.c": [
        ("olmo2", 'norm(b, model, in.queries, "q_norm")', 'op_group_norm(b, in.queries, tensor_vector(b, "q_norm", "weight", width_of(b, in.queries)), model->heads, model->epsilon)'),
        ("olmo3", "(i + 1) % 4", "i % 4"),
    ],
    "models/starcoder2.c": [("starcoder2", "config_window(b, 0)", "0")],
}
# fmt: on


def quietly(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def matches(case, command):
    with tempfile.TemporaryDirectory() as scratch:
        folder = tiny.checkpoint(case, Path(scratch))
        try:
            for run in tiny.expected(case)["runs"]:
                words = [run["command"], folder, *run["options"]]
                tiny.assert_matches(
                    rows(*words, stdin=run["rows"], command=[command]), run["expected"]
                )
        except AssertionError:
            return False
    return True


def main(chosen, copy):
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in listed.split("\0")[:-1]:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    quietly(
        "cmake",
        "-S",
        copy,
        "-B",
        copy / "build",
        "-GNinja",
        "-DLOQUO_CUDA=OFF",
        "-DCMAKE_BUILD_TYPE=Debug",
        "-DCMAKE_C_FLAGS=-w -DSANITIZED",
        "-DCMAKE_C_FLAGS_DEBUG=",
    )
    build = ["cmake", "--build", copy / "build", "--target", "loquo_command"]
    quietly(*build)
    traps = [
        (file, *trap)
        for file, some in TRAPS.items()
        for trap in some
        if trap[0] in chosen or not chosen
    ]
    assert all(matches(case, copy / "build" / "loquo") for case in {trap[1] for trap in traps})
    missed = 0
    for file, case, right, wrong in traps:
        path = copy / "src" / file
        source = path.read_text()
        pattern = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", right)))
        planted, count = re.subn(pattern, lambda _, wrong=wrong: wrong, source, count=1)
        assert count, f"{file} no longer has: {right}"
        path.write_text(planted)
        quietly(*build)
        path.write_text(source)
        if matches(case, copy / "build" / "loquo"):
            print(f"{case} does not notice {file} with: {wrong or f'no {right}'}", flush=True)
            missed += 1
    print(f"{len(traps) - missed} of {len(traps)} traps were noticed")
    return missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(sys.argv[1:], Path(folder)) > 0)
