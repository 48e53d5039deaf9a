#include "bulk/runner.h"
#include "io/input.h"
#include "io/output.h"
#include "io/reads.h"
#include "io/reference.h"
#include "io/stats.h"
#include "options/bounds.h"
#include "options/prompter.h"
#include "options/request.h"
#include "options/tokenizers.h"

#include "base/file.h"
#include "base/number.h"

enum { WINDOW = 4096 };

static lq_prepare_options settings = LQ_PREPARE_OPTIONS_INIT;
static const char *save_dir;
static const char *newstest_dir;
static bool pack;

static const option_group prepare_options = {
    .title = "Arrays",
    .options =
        (const option[]){
            {"save-dir|pre-data-save-path", "DIR", "where to write them (default: .)",
             .string = &save_dir, .incidental = true},
            {"layout", "rows|stacked", "a file for each row, or one for each input (default: rows)",
             .choice = &settings.layout},
            {"pack", NULL, "fill stacked rows with whole documents", .sets = &pack},
            {"dtype", "TYPE", "an integer type such as int32 (default: int64; for GNMT, int32)",
             .string = &settings.dtype},
            {"overwrite", NULL, "replace earlier output", .sets = &settings.overwrite,
             .incidental = true},
            {"data-path", "DIR",
             "for GNMT: read newstest2014.en and .de here, and save in pre_data",
             .string = &newstest_dir, .incidental = true},
            {0},
        },
};

typedef struct preparing {
    tokenizers opened;
    lq_rows *rows;
    reference_file reference;
    const lq_text *classes;
    size_t class_count;
    lq_preparer *preparer;
    prompter prompts;
    arena window_memory;
    const lq_prepare_totals *totals; // once finished
} preparing;

static lq_status attach(void *context, const lq_row *row, buffer *out, lq_error *error) {
    preparing *job = context;
    double label = NAN;
    TRY(reference_next(&job->reference, out, error));
    TRY(lq_rows_label(job->rows, row, job->classes, job->class_count, &label, error));
    buffer_append(out, BYTES_OF(label));
    return LQ_OK;
}

static lq_status apply_template(preparing *job, const json *object, lq_row *row, lq_error *error) {
    if (job->opened.list.count > 1)
        return fail(error, LQ_ERROR_INPUT, "a conversation needs a config of one tokenizer");
    int32_t *ids = NULL;
    TRY(prompter_encode(&job->prompts, row->text, object, &ids, &row->id_count, error));
    row->ids = arena_copy(&job->window_memory, ids, row->id_count, sizeof *ids);
    lq_free(ids);
    return row->ids ? LQ_OK : fail_memory(error);
}

/* An item's `work` is the error of a conversation that the template refused. */
static lq_status begin(void *context, row_item *items, size_t count, lq_error *error) {
    preparing *job = context;
    arena_clear(&job->window_memory);
    lq_row *rows = arena_new(&job->window_memory, lq_row, count);
    if (!rows) return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        rows[i] = *items[i].row;
        if (rows[i].error || rows[i].ids || !json_get(items[i].object, "messages")) continue;
        lq_status status = apply_template(job, items[i].object, &rows[i], error);
        if (status == LQ_OK) continue;
        if (status != LQ_ERROR_INPUT && !job->prompts.has_no_template) return status;
        items[i].work = arena_copy(&job->window_memory, error, 1, sizeof *error);
        if (!items[i].work) return fail_memory(error);
    }
    return lq_preparer_encode(job->preparer, rows, count, error);
}

static lq_status make_record(void *context, row_item *item, buffer *out, lq_error *error) {
    (void)out;
    preparing *job = context;
    const lq_error *refusal = item->work;
    if (refusal) return fail(error, LQ_ERROR_INPUT, "%s", refusal->message);
    double label = NAN;
    span reference = span_slice(item->attachment, 0, item->attachment.size - sizeof label);
    bytes_take(span_after(item->attachment, reference.size), &label, sizeof label);
    const lq_record *record = NULL;
    TRY(lq_preparer_record(job->preparer, item->place, label,
                           reference_path ? reference : (span){0}, &record, error));
    item->truncated = record->truncated;
    item->dropped = record->dropped;
    buffer_append(item->note, record->bytes);
    return LQ_OK;
}

static lq_status start_writing(void *context, span state, lq_error *error) {
    return lq_preparer_start(((preparing *)context)->preparer, save_dir, state, error);
}

static lq_status write_record(void *context, span record, lq_error *error) {
    return lq_preparer_write(((preparing *)context)->preparer, record, error);
}

static lq_status save(void *context, buffer *out, lq_error *error) {
    span state;
    TRY(lq_preparer_save(((preparing *)context)->preparer, &state, error));
    buffer_append(out, state);
    return LQ_OK;
}

static lq_status finish(void *context, lq_error *error) {
    preparing *job = context;
    TRY(reference_end(&job->reference, error));
    return lq_preparer_finish(job->preparer, &job->totals, error);
}

static lq_status print_totals(const lq_prepare_totals *totals, lq_error *error) {
    stats_count("data_num", totals->rows);
    buffer text = {0};
    if (output_settings.json)
        buffer_printf(&text,
                      "{\"data_num\": %zu, \"width\": %zu, \"documents\": %zu, \"truncated\": %zu, "
                      "\"dropped\": %zu}\n",
                      totals->rows, totals->width, totals->documents, totals->truncated,
                      totals->dropped);
    else
        buffer_printf(&text, "data num: %zu\n", totals->rows);
    return output_and_free(&text, error);
}

/* Names such as LABEL_0 are a default that says nothing about the task. */
static lq_status read_model_classes(invocation *call, preparing *job, lq_error *error) {
    const json *config = NULL;
    if (call->sources.count && path_is_folder(call->sources.items[0].path))
        TRY(json_load_optional(&call->memory, call->sources.items[0].path, "config.json", &config,
                               error));
    const json *names = json_get(config, "id2label");
    if (!json_is(names, JSON_OBJECT)) return LQ_OK;
    lq_text *classes = arena_new(&call->memory, lq_text, names->count);
    if (!classes) return fail_memory(error);
    for (const json *name = names->items; name < names->items + names->count; name++) {
        int64_t index = 0;
        if (!parse_integer(name->key, &index) || (size_t)index >= names->count ||
            classes[index].data || name->type != JSON_STRING)
            return fail(error, LQ_ERROR_FORMAT,
                        "config.json: id2label must give a string for each number from 0 to %zu",
                        names->count - 1);
        if (span_starts_with(name->string, SPAN("LABEL_"))) return LQ_OK;
        classes[index] = name->string;
    }
    job->classes = classes;
    job->class_count = names->count;
    return LQ_OK;
}

static lq_status use_newstest(invocation *call, const lq_tokenizer_info *info, lq_error *error) {
    if (!info->source_language || input_named(call) || reference_path)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "--data-path is for GNMT, in place of --input and --reference");
    const char *form = "%s/newstest2014.%s";
    input_settings.path = arena_printf(&call->memory, form, newstest_dir, info->source_language);
    reference_path = arena_printf(&call->memory, form, newstest_dir, info->target_language);
    return input_settings.path && reference_path ? LQ_OK : fail_memory(error);
}

/* A training checkpoint may know its own task and data. */
static lq_status open_rows(invocation *call, preparing *job, lq_error *error) {
    const lq_tokenizer_info *info = lq_tokenizer_get_info(job->opened.list.tokenizers[0]);
    if (newstest_dir) TRY(use_newstest(call, info, error));
    if (!input_named(call)) input_settings.data_dir = info->data_dir;
    if (!input_settings.reader.task && !input_settings.reader.text_column)
        input_settings.reader.task = info->task;
    TRY(input_open(call, &job->rows, error));
    TRY(reference_open(&job->reference, job->rows, error));
    TRY(input_labels(call, &job->classes, &job->class_count, error));
    return job->classes ? LQ_OK : read_model_classes(call, job, error);
}

static lq_status open_preparer(const invocation *call, preparing *job, lq_error *error) {
    lq_request request;
    TRY(request_from_options(call, LQ_TASK_EMBED, &request, error));
    const char *task = lq_rows_get_info(job->rows)->task;
    settings.tokenizer = job->opened.single;
    settings.factory = job->opened.factory;
    if (pack) settings.layout = LQ_LAYOUT_PACKED;
    settings.seq_length = bounds.seq_length;
    settings.overflow = bounds.overflow;
    settings.threads = bounds.threads;
    settings.add_special_tokens = request.add_special_tokens;
    settings.plain_text = request.plain_text;
    settings.regression = job->class_count == 1 || span_is(span_from(task), "sts-b");
    job->prompts =
        (prompter){.tokenizer = job->opened.list.tokenizers[0], .plain_text = request.plain_text};
    if (template_options_given()) TRY(prompter_start(&job->prompts, error));
    return lq_preparer_open(&settings, &job->preparer, error);
}

/* Of earlier output, only packed arrays and GNMT's kept lines can be read as rows. */
static lq_status note_replaced_files(invocation *call, lq_error *error) {
    const char *const names[] = {"input_ids.npy", "test_en.txt", "test_de.txt"};
    size_t count = folder_has(save_dir, "input_encoder") ? COUNT_OF(names) : 1;
    for (size_t i = 0; i < count; i++) {
        const char *path = path_join(&call->memory, save_dir, names[i]);
        if (!path) return fail_memory(error);
        reads_note_output("writing", path);
    }
    return LQ_OK;
}

static lq_status prepare_rows(invocation *call, preparing *job, lq_error *error) {
    if (!save_dir) save_dir = newstest_dir ? "pre_data" : ".";
    TRY(note_replaced_files(call, error));
    TRY(tokenizers_open(call, &job->opened, error));
    TRY(open_rows(call, job, error));
    TRY(open_preparer(call, job, error));
    const row_task task = {
        .context = job,
        .window = WINDOW,
        .own_output = true,
        .folder = save_dir,
        .attach = attach,
        .begin = begin,
        .result = make_record,
        .open = start_writing,
        .tally = write_record,
        .save = save,
        .end = finish,
    };
    TRY(rows_run(call, job->rows, &task, error));
    return job->totals ? print_totals(job->totals, error) : LQ_OK;
}

static lq_status prepare(invocation *call, lq_error *error) {
    preparing job = {0};
    lq_status status = prepare_rows(call, &job, error);
    lq_preparer_close(job.preparer);
    prompter_free(&job.prompts);
    arena_free(&job.window_memory);
    reference_close(&job.reference);
    lq_rows_close(job.rows);
    tokenizers_close(&job.opened);
    return status;
}

const command prepare_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Write a data set as arrays of token ids",
    .example = "google-bert/bert-base-uncased --data-dir SST-2 --save-dir out",
    .common = "input|data-dir|save-dir|seq-length|layout",
    .model_optional = true,
    .takes_text = true,
    .groups = {&prepare_options, &length_options, &input_options, &label_options,
               &reference_options, &text_options, &template_options, &output_options,
               &thread_options, &config_options},
    .run = prepare,
};
