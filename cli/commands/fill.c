#include "bulk/jobs.h"

#include "base/result_json.h"

static const option_group fill_options = {
    .title = "Output",
    .options =
        (const option[]){
            {"top-k", "N", "give the N likeliest tokens for each mask (default: 5)",
             .field = "top_k", .min = 1, .max = INT32_MAX},
            {0},
        },
};

static lq_status print_row(model_run *run, row_item *item, const lq_result *result, size_t streamed,
                           buffer *out, lq_error *error) {
    (void)run, (void)item, (void)streamed, (void)error;
    if (output_settings.json) result_write_candidates(out, result);
    for (size_t i = 0; !output_settings.json && i < result->rows * result->top_count; i++) {
        if (i) buffer_append_string(out, i % result->top_count ? ", " : "\t");
        append_one_line(out, span_trim(result->candidates[i].token));
        buffer_printf(out, " %.4f", result->candidates[i].score);
    }
    return LQ_OK;
}

static lq_status fill(invocation *call, lq_error *error) {
    return jobs_run(
        call, &(model_run){.task = LQ_TASK_FILL, .keys = "candidates|masks", .print = print_row},
        error);
}

const command fill_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Predict the words behind masks",
    .example = "answerdotai/ModernBERT-base \"Plums grow on [MASK].\"",
    .common = "top-k|input|output|json|keep-columns",
    .unlisted = OF_CLASSIFIERS "|pair-column|" OF_DECODERS,
    .takes_text = true,
    .groups = {JOB_OPTIONS, &fill_options},
    .run = fill,
};
