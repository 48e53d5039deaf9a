#include "io/output.h"
#include "io/stats.h"
#include "options/bounds.h"
#include "options/model.h"

#include "base/json.h"
#include "base/machine.h"
#include "base/names.h"

static lq_quantize_options settings = LQ_QUANTIZE_OPTIONS_INIT;
static const char *folder;

static const option_group quantize_options = {
    .title = "Saving",
    .options =
        (const option[]){
            {"output", "DIR", "the folder to write", .mistaken_for = "output-dir|save-dir",
             .string = &folder},
            {"precision", NULL, "of weights and products (default: int8)",
             .mistaken_for = "dtype|bits", .choices = precision_names,
             .choice = &settings.precision},
            {"overwrite", NULL, "replace what quantize saved there before",
             .sets = &settings.overwrite},
            {"json", NULL, "print the folder and its precision as JSON",
             .sets = &output_settings.json},
            {0},
        },
};

static lq_status quantize(invocation *call, lq_error *error) {
    if (!folder || !*folder)
        return fail(error, LQ_ERROR_ARGUMENT, "give the folder to write with --output");
    const char *path = NULL;
    lq_model_options model;
    TRY(model_locate(call, &path, &model, error));
    settings.tokenizer_path = model.tokenizer_path;
    settings.prefix_dir = model.prefix_dir;
    settings.threads = model.threads;
    double started = machine_seconds();
    TRY(lq_quantize(path, folder, &settings, error));
    stats_number("seconds", machine_seconds() - started);
    buffer out = {0};
    if (output_settings.json) {
        buffer_append_byte(&out, '{');
        json_write_member(&out, "folder", span_from(folder));
        json_write_member(&out, "precision", span_from(precision_names[settings.precision]));
        buffer_append_byte(&out, '}');
    } else {
        append_one_line(&out, span_from(folder));
    }
    buffer_append_byte(&out, '\n');
    return print_and_free(&out, error);
}

const command quantize_command = {
    .usage = "MODEL --output DIR",
    .summary = "Save a model's packed weights, so that it starts at once",
    .example = "openai-community/gpt2 --precision int8 --output gpt2-int8",
    .common = "output|precision|overwrite",
    .groups = {&quantize_options, &thread_options},
    .run = quantize,
};
