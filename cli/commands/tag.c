#include "bulk/jobs.h"

#include "base/result_json.h"

static const option_group tag_options = {
    .title = "Output",
    .options =
        (const option[]){
            {"aggregation|aggregation-strategy", NULL,
             "how tokens become entities, as in transformers (default: simple)",
             .field = "aggregation"},
            {0},
        },
};

static lq_status print_row(model_run *run, row_item *item, const lq_result *result, size_t streamed,
                           buffer *out, lq_error *error) {
    (void)run, (void)item, (void)streamed, (void)error;
    if (output_settings.json) result_write_entities(out, result);
    for (size_t i = 0; !output_settings.json && i < result->span_count; i++) {
        if (i) buffer_append_byte(out, '\t');
        append_one_line(out, result->spans[i].text);
        buffer_append_string(out, " (");
        append_one_line(out, result->spans[i].label);
        buffer_append_byte(out, ')');
    }
    return LQ_OK;
}

static lq_status tag(invocation *call, lq_error *error) {
    return jobs_run(call, &(model_run){.task = LQ_TASK_TAG, .keys = "entities", .print = print_row},
                    error);
}

const command tag_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Find entities, such as names and places",
    .example = "dslim/bert-base-NER \"The ferry from Oslo reached Kiel.\"",
    .common = "aggregation|input|output|json|keep-columns",
    .unlisted = OF_CLASSIFIERS "|pair-column|no-speculation",
    .takes_text = true,
    .groups = {JOB_OPTIONS, &window_options, &tag_options},
    .run = tag,
};
