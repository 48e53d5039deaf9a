/* What the commands that run a model on rows share: a row_task over the scheduler. */
#pragma once

#include "bulk/runner.h"
#include "io/input.h"
#include "io/results.h"
#include "options/bounds.h"
#include "options/model.h"
#include "options/prompter.h"
#include "options/request.h"

/* The option groups of every such command, and of those among them that give a result for a row. */
#define MODEL_OPTIONS                                                                      \
    &text_options, &length_options, &adapter_options, &precision_options, &device_options, \
        &thread_options, &batch_options, &scheduler_options
#define JOB_OPTIONS &input_options, &result_options, MODEL_OPTIONS

/* The context of every hook. */
typedef struct model_run {
    /* Set by the command before jobs_open. */
    lq_task task;
    const char *keys; /* as in a row_task */
    bool chat;        /* text is a user's message */
    /* Appends a finished row's result. `streamed` bytes of its text have been appended already. */
    lq_status (*print)(struct model_run *run, row_item *item, const lq_result *result,
                       size_t streamed, buffer *out, lq_error *error);
    /* If not NULL, it completes a row's request. */
    void (*adjust)(lq_request *request);
    /* These two may be NULL, and are those of a row_task. */
    lq_status (*tally)(span note, lq_error *error);
    lq_status (*end)(lq_error *error);

    /* Set by jobs_open, for the command to add to. */
    lq_request request;
    row_task hooks;

    given_options given;
    bool seed_given;
    lq_rows *rows;
    lq_model *model;
    const lq_model_info *info;
    lq_scheduler *scheduler;
    size_t batch_size;
    prompter prompts;
    lq_constraint *constraint; /* the command line's, or NULL */

    double unreported_seconds; /* that steps took on this rank, and no note holds yet */
    struct job_totals {
        double seconds;
        size_t rows;
        size_t input_tokens;
        size_t new_tokens;
        size_t sampled_rows;
    } totals;
} model_run;

/* Opens the rows, the model and its scheduler. Follow it with jobs_close in any case. */
lq_status jobs_open(invocation *call, model_run *run, lq_error *error);
/* All of a command that has nothing to add: jobs_open, rows_run and jobs_close. */
lq_status jobs_run(invocation *call, model_run *run, lq_error *error);
/* Passes `status` on. */
lq_status jobs_close(model_run *run, lq_status status);
/* The second half of jobs_open, once `request` is made and `model` is open. */
lq_status jobs_open_scheduler(model_run *run, lq_scheduler_options options, lq_error *error);
/* Makes a good row's request and submits it. */
lq_status jobs_submit(model_run *run, const row_item *item, lq_job **job, lq_error *error);

/* Prints a meter's measures on standard error, and adds them to --stats. */
lq_status jobs_report_metrics(lq_meter *meter, lq_error *error);
/* For a `placeholder` that has a note for the command's `tally`: call this first. */
void jobs_begin_skipped_note(row_item *item);
/* Appends the members "text", unless the model has no tokenizer, and "ids". */
void jobs_write_tokens(const lq_result *result, buffer *out);
/* For a chat that `is_structured` or has reasoning, appends "content", "reasoning" and
 * "tool_calls". */
void jobs_write_parts(const lq_result *result, bool is_structured, buffer *out);
/* Appends "logprobs", and under --top-logprobs "top_ids" and "top_logprobs". */
void jobs_write_logprobs(const model_run *run, const lq_result *result, buffer *out);
