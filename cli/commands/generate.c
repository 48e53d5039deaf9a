#include "bulk/jobs.h"
#include "options/structure.h"

static bool chat;
static size_t repeat;

static const option_group prompt_options = {
    .title = "Input",
    .options =
        (const option[]){
            {"chat", NULL, "each text is a user's message, put through the chat template",
             .sets = &chat},
            {"suffix", "TEXT", "write what lies between each prompt and this; for code models",
             .field = "suffix"},
            {"repeat", "N", "give each row N times", .size = &repeat, .min = 1, .max = INT32_MAX},
            {0},
        },
};

static lq_status print_row(model_run *run, row_item *item, const lq_result *result, size_t streamed,
                           buffer *out, lq_error *error) {
    (void)error;
    if (output_settings.json) {
        jobs_write_tokens(result, out);
        jobs_write_logprobs(run, result, out);
        json_write_key(out, "finish_reason");
        json_write_string(out, span_from(result->finish == LQ_FINISH_STOP ? "stop" : "length"));
        jobs_write_parts(result, structure_is_asked(&run->prompts.defaults, item->object), out);
    } else if (result->text.data) {
        buffer_append(out, span_after(result->text, streamed));
    } else {
        json_write_ids(out, result->ids, result->id_count);
    }
    return LQ_OK;
}

static lq_status generate_rows(invocation *call, model_run *run, lq_error *error) {
    TRY(jobs_open(call, run, error));
    run->hooks.repeat = repeat;
    return rows_run(call, run->rows, &run->hooks, error);
}

static lq_status generate(invocation *call, lq_error *error) {
    model_run run = {.task = LQ_TASK_GENERATE,
                     .keys =
                         "text|ids|logprobs|top_ids|top_logprobs|finish_reason|content|reasoning|"
                         "tool_calls",
                     .chat = chat || template_options_given(),
                     .print = print_row};
    return jobs_close(&run, generate_rows(call, &run, error));
}

const command generate_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Continue each prompt",
    .example = "openai-community/gpt2 \"Once upon a time\" --max-new-tokens 40",
    .common = "chat|max-new-tokens|temperature|json-schema|input|output|json|precision|device",
    .unlisted = OF_CLASSIFIERS "|pair-column",
    .takes_text = true,
    .groups = {&generation_options, &prompt_options, &template_options, &structure_options,
               JOB_OPTIONS, &draft_options, &alternative_options},
    .run = generate,
};
