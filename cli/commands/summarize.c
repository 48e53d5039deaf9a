#include "bulk/translations.h"

static lq_status summarize_rows(invocation *call, model_run *run, lq_error *error) {
    TRY(jobs_open(call, run, error));
    return rows_run(call, run->rows, &run->hooks, error);
}

static lq_status summarize(invocation *call, lq_error *error) {
    model_run run = {.task = LQ_TASK_SUMMARIZE, .keys = "text|ids", .print = print_translation};
    return jobs_close(&run, summarize_rows(call, &run, error));
}

const command summarize_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Summarize with an encoder-decoder, such as BART or T5",
    .example = "facebook/bart-large-cnn --input articles.jsonl --overflow truncate",
    .common = "max-new-tokens|overflow|input|output|json|keep-columns|device",
    .unlisted = OF_CLASSIFIERS "|pair-column|echo",
    .takes_text = true,
    .groups = {&generation_options, JOB_OPTIONS},
    .run = summarize,
};
