#include "bulk/translations.h"
#include "io/metrics.h"
#include "io/reference.h"

static reference_file references;
static lq_meter *meter;

static lq_status attach_reference(void *context, const lq_row *row, buffer *out, lq_error *error) {
    (void)context, (void)row;
    return reference_next(&references, out, error);
}

static lq_status print_row(model_run *run, row_item *item, const lq_result *result, size_t streamed,
                           buffer *out, lq_error *error) {
    if (reference_path) {
        buffer_append(item->note, BYTES_OF(result->text.size));
        buffer_append(item->note, result->text);
        buffer_append(item->note, item->attachment);
    }
    return print_translation(run, item, result, streamed, out, error);
}

static lq_status tally(span note, lq_error *error) {
    size_t size = 0;
    span texts = bytes_take(note, &size, sizeof size);
    size = min_size(size, texts.size);
    return lq_meter_add_translation(meter, span_slice(texts, 0, size), span_after(texts, size),
                                    error);
}

static lq_status end(lq_error *error) {
    TRY(reference_end(&references, error));
    return jobs_report_metrics(meter, error);
}

static lq_status translate_rows(invocation *call, model_run *run, lq_error *error) {
    TRY(jobs_open(call, run, error));
    const lq_tokenizer *tokenizer = lq_model_get_tokenizer(run->model);
    if (reference_path && !tokenizer)
        return fail(
            error, LQ_ERROR_UNSUPPORTED,
            "--reference needs text, and the model has no tokenizer: give --tokenizer-path");
    TRY(metrics_open(NULL, tokenizer, &meter, error));
    TRY(reference_open(&references, run->rows, error));
    run->hooks.attach = attach_reference;
    return rows_run(call, run->rows, &run->hooks, error);
}

static lq_status translate(invocation *call, lq_error *error) {
    model_run run = {.task = LQ_TASK_TRANSLATE,
                     .keys = "text|ids",
                     .print = print_row,
                     .tally = tally,
                     .end = end};
    lq_status status = translate_rows(call, &run, error);
    lq_meter_close(meter);
    reference_close(&references);
    return jobs_close(&run, status);
}

const command translate_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Translate with an encoder-decoder, such as Marian, NLLB or T5",
    .example = "google-t5/t5-small \"Two dogs play in the snow.\" --to French",
    .common = "from|to|beams|input|output|json|keep-columns|device",
    .unlisted = OF_CLASSIFIERS "|pair-column|echo",
    .takes_text = true,
    .groups = {&language_options, &generation_options, JOB_OPTIONS, &reference_options,
               &bleu_options},
    .run = translate,
};
