#include "bulk/jobs.h"
#include "io/metrics.h"

#include "base/number.h"
#include "base/result_json.h"

static struct {
    const lq_text *names;
    size_t count;
    float *logits; /* room for one row's, since a note may be unaligned */
    lq_meter *meter;
    bool could_rename; /* the names are as many as the model's classes */
} classes;

static const option_group zero_shot_options = {
    .title = "Choosing among any labels, with a model of entailment",
    .options =
        (const option[]){
            {"labels", "A,B,...", "to choose among; for other models, their classes' names",
             .string = &input_settings.labels},
            {"multi-label", NULL, "judge each label alone", .field = "multi_label"},
            {"hypothesis-template", "TEXT", "default: \"This example is {}.\"",
             .field = "hypothesis_template"},
            {0},
        },
};

/* A pair is a premise and a hypothesis already, so for it the labels only name the classes. */
static void adjust(lq_request *request) {
    if (classes.could_rename && (request->text_pair.data || request->ids)) request->label_count = 0;
}

static lq_status attach_label(void *context, const lq_row *row, buffer *out, lq_error *error) {
    const model_run *run = context;
    if (!row->label.data) return LQ_OK;
    double label = NAN;
    TRY(lq_rows_label(run->rows, row, classes.names, classes.count, &label, error));
    if (!isnan(label)) buffer_append(out, BYTES_OF(label));
    return LQ_OK;
}

static lq_status print_row(model_run *run, row_item *item, const lq_result *result, size_t streamed,
                           buffer *out, lq_error *error) {
    (void)streamed, (void)error;
    if (item->attachment.size) {
        buffer_append(item->note, item->attachment);
        buffer_append(item->note, float_bytes(result->values, result->width));
    }
    span name = classes.names[result->label];
    bool is_number = result->width == 1 && !run->request.label_count;
    if (results_are_table()) { // a spreadsheet can't pick it out of a list
        json_write_key(out, is_number ? "prediction" : "probability");
        json_write_float(out, is_number ? result->values[0] : result->probabilities[result->label]);
    }
    if (output_settings.json) {
        result_write_classes(out, result, classes.names);
    } else if (is_number) {
        append_float(out, result->values[0]);
    } else {
        append_one_line(out, name);
        buffer_printf(out, "\t%.4f", result->probabilities[result->label]);
    }
    return LQ_OK;
}

static lq_status tally(span note, lq_error *error) {
    double label = NAN;
    bytes_take(bytes_take(note, &label, sizeof label), classes.logits,
               classes.count * sizeof(float));
    return lq_meter_add_logits(classes.meter, classes.logits, classes.count, label, error);
}

static lq_status end(lq_error *error) {
    return jobs_report_metrics(classes.meter, error);
}

static lq_status name_classes(invocation *call, const lq_model_info *info, lq_request *request,
                              lq_error *error) {
    classes.names = info->labels;
    classes.count = info->label_count;
    TRY(input_labels(call, &classes.names, &classes.count, error));
    bool insists = request->multi_label || request->hypothesis_template.data;
    classes.could_rename = classes.count == info->label_count && !insists;
    if (input_settings.labels && (info->takes_labels || insists)) {
        request->labels = classes.names;
        request->label_count = classes.count;
    } else if (classes.count != info->label_count) {
        return fail(error, LQ_ERROR_ARGUMENT,
                    "--labels gives %zu names, and the model has %zu; only a model of entailment "
                    "chooses among any labels",
                    classes.count, info->label_count);
    }
    classes.logits = arena_new(&call->memory, float, classes.count);
    return classes.logits ? LQ_OK : fail_memory(error);
}

static lq_status classify_rows(invocation *call, model_run *run, lq_error *error) {
    TRY(jobs_open(call, run, error));
    TRY(name_classes(call, run->info, &run->request, error));
    TRY(metrics_open(lq_rows_get_info(run->rows)->task, NULL, &classes.meter, error));
    run->hooks.attach = attach_label;
    return rows_run(call, run->rows, &run->hooks, error);
}

static lq_status classify(invocation *call, lq_error *error) {
    model_run run = {.task = LQ_TASK_CLASSIFY,
                     .keys = "label|probability|prediction|logits|probabilities",
                     .print = print_row,
                     .adjust = adjust,
                     .tally = tally,
                     .end = end};
    lq_status status = classify_rows(call, &run, error);
    lq_meter_close(classes.meter);
    return jobs_close(&run, status);
}

const command classify_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Label or score texts and pairs",
    .example = "distilbert/distilbert-base-uncased-finetuned-sst-2-english \"A fine film.\"",
    .common = "labels|text-column|input|output|json|keep-columns|device",
    .unlisted = "no-speculation",
    .takes_text = true,
    .groups = {JOB_OPTIONS, &recipe_options, &zero_shot_options},
    .run = classify,
};
