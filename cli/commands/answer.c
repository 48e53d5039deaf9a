#include "bulk/jobs.h"

#include "base/result_json.h"

static const char *context;

static const option_group answer_options = {
    .title = "Answers",
    .options =
        (const option[]){
            {"context", "TEXT", "where to look, for rows that bring no context",
             .string = &context},
            {"top-k", "N", "give the N best answers (default: 1)", .field = "top_k", .min = 1,
             .max = INT32_MAX},
            {0},
        },
};

static void adjust(lq_request *request) {
    if (!request->text_pair.data) request->text_pair = span_from(context);
}

static lq_status print_row(model_run *run, row_item *item, const lq_result *result, size_t streamed,
                           buffer *out, lq_error *error) {
    (void)item, (void)streamed, (void)error;
    if (output_settings.json) result_write_answers(out, result, run->request.top_k > 1);
    for (size_t i = 0; !output_settings.json && i < result->span_count; i++) {
        if (i) buffer_append_byte(out, '\t');
        append_one_line(out, result->spans[i].text);
        buffer_printf(out, "\t%.4f", result->spans[i].score);
    }
    return LQ_OK;
}

static lq_status answer(invocation *call, lq_error *error) {
    if (!input_settings.reader.task) input_settings.reader.task = "squad";
    model_run run = {.task = LQ_TASK_ANSWER,
                     .keys = "answer|score|start|end|answers",
                     .print = print_row,
                     .adjust = adjust};
    return jobs_run(call, &run, error);
}

const command answer_command = {
    .usage = "MODEL [QUESTION...]",
    .summary = "Find the answer to a question in a text",
    .example = "distilbert/distilbert-base-cased-distilled-squad \"Why?\" --context \"It froze.\"",
    .common = "context|input|output|json|keep-columns",
    .unlisted = OF_CLASSIFIERS "|" OF_DECODERS,
    .takes_text = true,
    .groups = {JOB_OPTIONS, &window_options, &answer_options},
    .run = answer,
};
