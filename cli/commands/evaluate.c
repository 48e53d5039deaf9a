#include "io/input.h"
#include "io/metrics.h"
#include "io/output.h"
#include "io/reads.h"
#include "io/reference.h"
#include "options/source.h"
#include "options/tokenizers.h"

#include "base/file.h"

static lq_evaluate_options settings = LQ_EVALUATE_OPTIONS_INIT;
static const char *result_dir;
static const char *task;
static const char *prepared_dir = "pre_data";
static const char *translation_dir = "res_data";

static const option_group evaluate_options = {
    .title = "Input",
    .options =
        (const option[]){
            {"result-dir|bin-file-path", "DIR", "a result file for each row, such as 7_0.npy",
             .string = &result_dir},
            {"dtype", "TYPE", "of raw .bin files (default: float32 logits, or int32 ids)",
             .string = &settings.dtype},
            {"label-path", "FILE", "the label.npy to score logits against",
             .string = &settings.label_path},
            {"task", "NAME", "a GLUE task, such as mrpc, for its further measures",
             .string = &task},
            {"encoding", "NAME", "of the references, such as windows-1252 (default: UTF-8)",
             .string = &input_settings.reader.encoding},
            {"pre-data-save-path", "DIR", "for GNMT: where prepare left them (default: pre_data)",
             .string = &prepared_dir},
            {"res-file-path", "DIR", "where to write pred_sentences.txt (default: res_data)",
             .string = &translation_dir},
            {0},
        },
};

typedef struct evaluating {
    tokenizers opened;
    reference_file reference;
    lq_meter *meter;
} evaluating;

static lq_status open_translations(invocation *call, evaluating *job, lq_error *error) {
    settings.translation_path = path_join(&call->memory, translation_dir, "pred_sentences.txt");
    reads_note_output("writing", settings.translation_path);
    TRY(tokenizers_open(call, &job->opened, error));
    const char *language = lq_tokenizer_get_info(job->opened.single)->target_language;
    if (!reference_path && !language)
        return fail(error, LQ_ERROR_ARGUMENT, "give --label-path or --reference");
    if (!reference_path)
        reference_path = arena_printf(&call->memory, "%s/test_%s.txt", prepared_dir, language);
    if (!reference_path || !settings.translation_path) return fail_memory(error);
    TRY(reference_open(&job->reference, NULL, error));
    settings.tokenizer = job->opened.single;
    settings.references = job->reference.rows;
    return reads_check(error);
}

static lq_status check_usage(const invocation *call, lq_error *error) {
    if (!result_dir) return fail(error, LQ_ERROR_ARGUMENT, "--result-dir is missing");
    if (settings.label_path && reference_path)
        return fail(error, LQ_ERROR_ARGUMENT, "give either --label-path or --reference, not both");
    if (settings.label_path || call->model || source_settings.tokenizer) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT,
                "give --label-path to score logits, or MODEL to turn ids into translations");
}

static lq_status score(invocation *call, evaluating *job, lq_error *error) {
    TRY(check_usage(call, error));
    if (!settings.label_path) TRY(open_translations(call, job, error));
    TRY(metrics_open(task, settings.tokenizer, &job->meter, error));
    TRY(lq_evaluate(result_dir, &settings, job->meter, error));
    buffer text = {0};
    lq_status status = metrics_append(job->meter, output_settings.json, &text, error);
    if (status == LQ_OK) return output_and_free(&text, error);
    buffer_free(&text);
    return status;
}

static lq_status evaluate(invocation *call, lq_error *error) {
    evaluating job = {0};
    lq_status status = score(call, &job, error);
    lq_meter_close(job.meter);
    reference_close(&job.reference);
    tokenizers_close(&job.opened);
    return status;
}

const command evaluate_command = {
    .usage = "[MODEL] --result-dir DIR",
    .summary = "Score an accelerator's result files: accuracy or BLEU",
    .example = "--result-dir results --label-path out/label.npy",
    .common = "result-dir|label-path|reference|json",
    .model_optional = true,
    .groups = {&evaluate_options, &reference_options, &bleu_options, &output_options},
    .run = evaluate,
};
