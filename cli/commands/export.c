#include "io/input.h"
#include "io/output.h"
#include "io/progress.h"
#include "io/report.h"
#include "io/stats.h"
#include "options/bounds.h"
#include "options/model.h"

#include "base/file.h"
#include "base/machine.h"
#include "base/names.h"

static lq_export_options settings = LQ_EXPORT_OPTIONS_INIT;
static const char *folder = ".";
static bool use_cuda;
static unsigned task = TASK_COUNT;

static const option_group export_options = {
    .title = "Export",
    .options =
        (const option[]){
            {"onnx-dir", "DIR", "where to write it (default: .)",
             .mistaken_for = "save-dir|output-dir", .string = &folder},
            {"for", NULL, "the task (default: what the checkpoint was published for)",
             .choices = task_names, .choice = &task},
            {"math", "fp32|fp16", "of weights and products (default: fp32)",
             .mistaken_for = "precision|fp16|half|dtype", .choice = &settings.math},
            {"seq-length|max-seq-length|max-seq-len", "N",
             "fix the shapes at this many tokens (default: dynamic; 30 for GNMT)",
             .size = &settings.seq_length, .min = 2, .max = INT32_MAX},
            {"batch-size", "N", "fix the shapes at this many rows", .size = &settings.batch_size,
             .min = 1, .max = 1 << 16},
            {"opset", "N", "13 to 21 (default: 13 for fixed shapes, otherwise 17)",
             .size = &settings.opset, .min = 1},
            {"overwrite", NULL, "replace an earlier export of this shape, or of another model",
             .sets = &settings.overwrite},
            {"verify", NULL, "compare it with the native engine first, on any rows that are given",
             .sets = &settings.verify},
            {"use-cuda", NULL, "changes nothing: exporting needs no GPU", .sets = &use_cuda},
            {0},
        },
};

static bool show_progress(void *user, double part) {
    progress_show(user, (size_t)(100 * part), part);
    return true;
}

static lq_status print_result(const lq_export_result *result, lq_error *error) {
    arena memory = {0};
    buffer out = {0};
    if (output_settings.json) buffer_append_string(&out, "{\"files\": [");
    for (size_t i = 0; i < (output_settings.json ? result->file_count : result->graph_count); i++) {
        const char *path = path_join(&memory, folder, result->files[i]);
        out.failed |= !path;
        if (output_settings.json) {
            buffer_append_string(&out, i ? ", " : "");
            json_write_string(&out, span_from(path));
        } else {
            append_one_line(&out, span_from(path));
            buffer_append_byte(&out, '\n');
        }
    }
    arena_free(&memory);
    if (output_settings.json) {
        buffer_append_byte(&out, ']');
        if (settings.verify) {
            json_write_key(&out, "difference");
            json_write_float(&out, (float)result->difference);
            json_write_key(&out, "tolerance");
            json_write_float(&out, (float)result->tolerance);
        }
        buffer_append_string(&out, "}\n");
    }
    return output_and_free(&out, error);
}

static void report_totals(const lq_export_result *result, double seconds) {
    stats_count("files", result->file_count);
    stats_number("seconds", seconds);
    if (!settings.verify) return;
    stats_count("rows", result->verified_rows);
    stats_number("difference", result->difference);
    stats_number("tolerance", result->tolerance);
    report("verified on %zu row%s: the largest difference is %.3g (tolerance %.3g)",
           result->verified_rows, plural(result->verified_rows), result->difference,
           result->tolerance);
}

static lq_status export_model(invocation *call, lq_error *error) {
    const char *path = NULL;
    lq_model_options model;
    TRY(model_locate(call, &path, &model, error));
    if (!settings.verify && model_settings.model.device)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "--device is for --verify: the graphs are the same for every device");
    if (model.device && !model_settings.model.device) {
        report("loquo: running on the CPU: to verify on a GPU, give --device too");
        model.device = NULL;
    }
    if (use_cuda) report("--use-cuda changes nothing: exporting needs no GPU");
    progress bar = {.label = "exporting", .unit = "%"};
    settings.tokenizer_path = model.tokenizer_path;
    settings.prefix_dir = model.prefix_dir;
    settings.tasks = task < TASK_COUNT ? 1U << task : 0;
    settings.layer = model.layer;
    settings.adapter_path = model.adapter_path;
    settings.device = model.device;
    settings.threads = bounds.threads;
    settings.progress = show_progress;
    settings.user = &bar;
    double started = machine_seconds();
    lq_export_result *result = NULL;
    lq_status status = lq_export(path, folder, &settings, &result, error);
    progress_clear();
    TRY(status);
    if (result->notice) report("loquo: %s", result->notice);
    report_totals(result, machine_seconds() - started);
    status = print_result(result, error);
    lq_free(result);
    return status;
}

static lq_status run(invocation *call, lq_error *error) {
    if (!*folder) return fail(error, LQ_ERROR_ARGUMENT, "--onnx-dir is empty");
    if (input_named(call) && !settings.verify)
        return fail(error, LQ_ERROR_ARGUMENT, "rows are for --verify, which was not given");
    if (input_named(call)) TRY(input_open(call, &settings.verify_rows, error));
    lq_status status = export_model(call, error);
    lq_rows_close(settings.verify_rows);
    return status;
}

const command export_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Write a model as ONNX graphs",
    .example = "openai-community/gpt2 --onnx-dir out --seq-length 128 --batch-size 4 --verify",
    .common = "onnx-dir|for|math|seq-length|verify",
    .unlisted = "label-column",
    .takes_text = true,
    .groups = {&export_options, &adapter_options, &layer_options, &row_options, &output_options,
               &device_options, &thread_options},
    .run = run,
};
