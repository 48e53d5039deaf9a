#include "tasks/export/verify.h"

#include "tasks/scheduler/job.h"

enum { ROWS_AT_ONCE = 16, NEW_TOKENS = 8, NATIVE = 0, EXPORTED = 1 };

/* Each is a share of the largest value, or of 1 if that is more. */
static const double TOLERANCES[] = {[LQ_MATH_FP32] = 1e-4, [LQ_MATH_FP16] = 1e-2};

static const char *const SENTENCES[] = {
    "Two dogs are playing in the snow.",
    "Hello!",
    "The film is slow at first, but its last hour is as good as anything that came out this year.",
    "A woman in a red coat waits for the bus.",
    "On 3 May 1912, 48 ships left the harbour; only 45 returned.",
};

/* A job that generates, and keeps each step's logits. */
typedef struct trial {
    task hooks; /* first, so that the job leads here */
    lq_job *job;
    buffer logits;
} trial;

typedef struct comparison {
    const lq_export_options *options;
    lq_model *models[2];
    lq_scheduler *schedulers[2];
    trial trials[2][ROWS_AT_ONCE];
    lq_request request;
    size_t rows;
    double difference, largest;
} comparison;

static logit_request request_all(const lq_job *job, size_t lane_index, size_t token) {
    (void)job, (void)lane_index, (void)token;
    return (logit_request){.all = true, .target = NO_TARGET};
}

/* With one beam and no drafts, a job has one prediction at a time. */
static void record(lq_job *job, const prediction *output) {
    span row = {.data = (const char *)output->logits.values,
                .size = output->logits.count * sizeof(float)};
    if (row.data) buffer_append(&((trial *)job->hooks)->logits, row);
    generate_task.on_logits(job, output);
}

static void note(comparison *self, float native, float exported) {
    double difference = fabs((double)native - exported);
    self->difference = fmax(self->difference, isnan(difference) ? INFINITY : difference);
    self->largest = fmax(self->largest, fabsf(native));
}

/* The steps are alike up to the first choice that differs, which a near tie may turn. A graph that
 * gives only its choice is as wrong as that token's native logit is below the best. */
static void compare_steps(comparison *self, const trial *native, const trial *exported) {
    const lq_result *wanted = &native->job->result, *given = &exported->job->result;
    size_t width = self->models[NATIVE]->info.vocabulary;
    for (size_t step = 0; step < min_size(wanted->id_count, given->id_count); step++) {
        const float *logits = (const float *)native->logits.data + step * width;
        for (size_t i = 0; exported->logits.size && i < width; i++)
            note(self, logits[i], ((const float *)exported->logits.data)[step * width + i]);
        if (!exported->logits.size) note(self, logits[wanted->ids[step]], logits[given->ids[step]]);
        if (wanted->ids[step] != given->ids[step]) break;
    }
}

static lq_status compare_row(comparison *self, size_t row, lq_error *error) {
    const trial *native = &self->trials[NATIVE][row], *exported = &self->trials[EXPORTED][row];
    const lq_result *wanted = &native->job->result, *given = &exported->job->result;
    if (native->logits.failed || exported->logits.failed) return fail_memory(error);
    if (wanted->error) return fail(error, wanted->error->status, "%s", wanted->error->message);
    if (given->error) self->difference = INFINITY; // only its numbers can be at fault
    for (size_t i = 0; given->values && i < wanted->rows * wanted->width; i++)
        note(self, wanted->values[i], given->values[i]);
    compare_steps(self, native, exported);
    self->rows++;
    return LQ_OK;
}

static lq_status submit(comparison *self, const lq_row *row, size_t engine_index, trial *attempt,
                        lq_error *error) {
    if (row->error) return fail(error, row->error->status, "%s", row->error->message);
    if (!row->text.data && !row->ids)
        return fail(error, LQ_ERROR_INPUT, "the row to verify on line %zu has no text or input_ids",
                    row->line);
    lq_request request = self->request;
    request.text = row->text;
    request.text_pair = row->text_pair;
    // Any text will do as a context, or beside a mask.
    const lq_tokenizer *tokenizer = self->models[engine_index]->tokenizer;
    if (request.task == LQ_TASK_ANSWER && !row->text_pair.data) {
        request.text = SPAN("What?");
        request.text_pair = row->text;
    }
    if (request.task == LQ_TASK_FILL && !row->text_pair.data)
        request.text_pair = tokenizer_special(tokenizer, "mask_token");
    request.ids = row->ids;
    request.type_ids = row->type_ids;
    request.id_count = row->id_count;
    lq_status status =
        lq_scheduler_submit(self->schedulers[engine_index], &request, &attempt->job, error);
    TRY(in_context(error, status, "verifying the row on line %zu", row->line));
    if (attempt->job->hooks != &generate_task) return LQ_OK;
    attempt->hooks = generate_task;
    attempt->hooks.request = request_all;
    attempt->hooks.on_logits = record;
    attempt->job->hooks = &attempt->hooks;
    return LQ_OK;
}

static lq_status run_rows(comparison *self, const lq_row *rows, size_t count, lq_error *error) {
    for (size_t i = 0; i < COUNT_OF(self->schedulers); i++) {
        for (size_t row = 0; row < count; row++)
            TRY(submit(self, &rows[row], i, &self->trials[i][row], error));
        for (size_t row = 0; row < count; row++)
            while (!job_finished(self->trials[i][row].job))
                TRY(lq_scheduler_step(self->schedulers[i], error));
    }
    for (size_t row = 0; row < count; row++) TRY(compare_row(self, row, error));
    const lq_export_options *options = self->options;
    if (!options->progress || options->progress(options->user, 1)) return LQ_OK;
    return fail(error, LQ_CANCELLED, "the export was cancelled");
}

static lq_status compare_rows(comparison *self, const lq_row *rows, size_t count, lq_error *error) {
    lq_status status = run_rows(self, rows, count, error);
    for (size_t i = 0; i < COUNT_OF(self->trials); i++) {
        for (trial *attempt = self->trials[i]; attempt < self->trials[i] + count; attempt++) {
            lq_job_close(attempt->job);
            buffer_free(&attempt->logits);
            *attempt = (trial){0};
        }
    }
    return status;
}

/* Without a tokenizer, a sentence's bytes stand in for ids. */
static lq_status compare_built_in(comparison *self, lq_error *error) {
    enum { MOST_IDS = 24 };
    lq_row rows[COUNT_OF(SENTENCES)];
    int32_t ids[COUNT_OF(SENTENCES)][MOST_IDS];
    const lq_model *model = self->models[NATIVE];
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        rows[row] = (lq_row){.line = row + 1, .text = span_from(SENTENCES[row])};
        if (model->tokenizer) continue;
        rows[row].ids = ids[row];
        rows[row].id_count = min_size(rows[row].text.size / 3, MOST_IDS);
        for (size_t i = 0; i < rows[row].id_count; i++)
            ids[row][i] = (int32_t)((size_t)SENTENCES[row][i] % model->info.vocabulary);
    }
    return compare_rows(self, rows, COUNT_OF(rows), error);
}

static lq_status compare_given(comparison *self, lq_rows *reader, lq_error *error) {
    for (size_t count = 1; count;) {
        const lq_row *rows = NULL;
        TRY(lq_rows_read(reader, ROWS_AT_ONCE, &rows, &count, error));
        TRY(compare_rows(self, rows, count, error));
    }
    if (self->rows) return LQ_OK;
    return fail(error, LQ_ERROR_INPUT, "%s has no rows to verify on",
                lq_rows_get_info(reader)->name);
}

static lq_task plain_task(const lq_model *exported) {
    static const struct {
        head_kind head;
        lq_task task;
        bool needs_text;
    } uses[] = {{HEAD_LOGITS, LQ_TASK_GENERATE, false},
                {HEAD_CLASSES, LQ_TASK_CLASSIFY, false},
                {HEAD_TOKEN_CLASSES, LQ_TASK_TAG, false},
                {HEAD_SPANS, LQ_TASK_ANSWER, false},
                {HEAD_WORDS, LQ_TASK_FILL, true}};
    for (size_t i = 0; i < COUNT_OF(uses); i++)
        if (model_has(exported, uses[i].head) && (exported->tokenizer || !uses[i].needs_text))
            return uses[i].task;
    return LQ_TASK_EMBED;
}

/* The plainest request that the export can answer. One that gives only choices is followed to its
 * end, since each says so little. */
static lq_request plain_request(const lq_model *exported) {
    lq_request request = LQ_REQUEST_INIT;
    request.task = plain_task(exported);
    request.seq_length = exported->info.context;
    request.overflow = LQ_OVERFLOW_TRUNCATE;
    request.max_new_tokens =
        exported->engine->chooses ? (int64_t)exported->info.context : NEW_TOKENS;
    request.sample = 0;
    request.ignore_eos = true;
    request.pooling = model_has(exported, HEAD_POOLED) ? LQ_POOLING_DEFAULT : LQ_POOLING_NONE;
    return request;
}

static lq_status compare(comparison *self, const char *checkpoint_path, const char *folder,
                         lq_error *error) {
    const lq_export_options *options = self->options;
    lq_model_options settings = LQ_MODEL_OPTIONS_INIT;
    settings.threads = options->threads;
    settings.device = options->device;
    TRY(lq_model_open(folder, &settings, &self->models[EXPORTED], error));
    settings.device = NULL;
    settings.layer = options->layer;
    settings.adapter_path = options->adapter_path;
    settings.tokenizer_path = options->tokenizer_path;
    settings.prefix_dir = options->prefix_dir;
    TRY(lq_model_open(checkpoint_path, &settings, &self->models[NATIVE], error));
    lq_scheduler_options plain = LQ_SCHEDULER_OPTIONS_INIT;
    plain.threads = options->threads;
    plain.speculate = plain.reuse_prefixes = false;
    for (size_t i = 0; i < COUNT_OF(self->models); i++)
        TRY(lq_scheduler_open(self->models[i], &plain, &self->schedulers[i], error));
    self->request = plain_request(self->models[EXPORTED]);
    return options->verify_rows ? compare_given(self, options->verify_rows, error)
                                : compare_built_in(self, error);
}

lq_status verify_export(const char *checkpoint_path, const char *folder,
                        const lq_export_options *options, lq_export_result *result,
                        lq_error *error) {
    comparison self = {.options = options};
    lq_status status = compare(&self, checkpoint_path, folder, error);
    for (size_t i = 0; i < COUNT_OF(self.models); i++) {
        lq_scheduler_close(self.schedulers[i]);
        lq_model_close(self.models[i]);
    }
    TRY(status);
    result->verified_rows = self.rows;
    result->difference = self.difference;
    result->tolerance = TOLERANCES[options->math] * fmax(self.largest, 1);
    if (result->difference <= result->tolerance) return LQ_OK;
    return fail(
        error, LQ_ERROR_UNSUPPORTED,
        "the export's largest difference from the native engine is %.3g, past the tolerance "
        "of %.3g, so nothing was written%s",
        result->difference, result->tolerance,
        options->math == LQ_MATH_FP16 ? ": try `math` fp32" : "");
}
