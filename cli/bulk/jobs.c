#include "bulk/jobs.h"

#include "bulk/ranks.h"
#include "bulk/row_settings.h"
#include "io/metrics.h"
#include "io/report.h"
#include "io/stats.h"
#include "options/structure.h"

#include "base/machine.h"
#include "base/names.h"
#include "base/request_json.h"
#include "base/size.h"

enum {
    BATCHES_IN_A_WINDOW = 4,
    SMALLEST_WINDOW = 32 /* so that a small batch has few hand-overs */
};

typedef struct row_work {
    lq_job *job;
    lq_error *refusal; /* in place of a job */
    size_t streamed;
} row_work;

/* What every row's note begins with. */
typedef struct row_cost {
    float seconds;
    uint32_t input_tokens;
    uint32_t new_tokens;
    uint32_t sampled;
} row_cost;

static bool generates(const model_run *run) {
    return task_generates(run->task);
}

static lq_status attach_chat(model_run *run, const row_item *item, arena *memory,
                             lq_request *request, lq_error *error) {
    lq_chat *chat = arena_new(memory, lq_chat, 1);
    if (!chat) return fail_memory(error);
    lq_status status =
        prompter_describe(&run->prompts, memory, item->row->text, item->object, chat, error);
    // The lack of a template is no fault of the rows that need none.
    if (status == LQ_ERROR_UNSUPPORTED && !run->prompts.chat_template)
        status = error->status = LQ_ERROR_INPUT;
    request->chat = chat;
    request->chat_template = run->prompts.chat_template;
    return status;
}

static lq_status submit_row(model_run *run, const row_item *item, arena *memory, lq_job **job,
                            lq_error *error) {
    const lq_row *row = item->row;
    lq_request request = run->request;
    request.text = row->text;
    request.text_pair = row->text_pair;
    request.ids = row->ids;
    request.type_ids = row->type_ids;
    request.id_count = row->id_count;
    request.seed += item->index;
    if (run->adjust) run->adjust(&request);
    bool own_options = false;
    request_target target = {.request = &request, .memory = memory};
    if (generates(run)) TRY(request_apply_row(item->object, target, &own_options, error));
    if (!row->ids && (run->chat || json_get(item->object, "messages")))
        TRY(attach_chat(run, item, memory, &request, error));
    lq_constraint *own = NULL;
    lq_status status = run->task == LQ_TASK_GENERATE
                           ? structure_open_row(item->object, run->model, memory, &own, error)
                           : LQ_OK;
    request.constraint = own ? own : run->constraint;
    if (status == LQ_OK) status = lq_scheduler_submit(run->scheduler, &request, job, error);
    lq_constraint_close(own);
    if (own_options && (status == LQ_ERROR_ARGUMENT || status == LQ_ERROR_UNSUPPORTED))
        status = error->status = LQ_ERROR_INPUT;
    return status;
}

lq_status jobs_submit(model_run *run, const row_item *item, lq_job **job, lq_error *error) {
    arena memory = {0};
    lq_status status = submit_row(run, item, &memory, job, error);
    arena_free(&memory);
    return status;
}

static lq_status start_row(model_run *run, row_item *item, lq_error *error) {
    if (item->row->error) return LQ_OK;
    row_work *work = item->work = calloc(1, sizeof *work);
    if (!work) return fail_memory(error);
    lq_status status = jobs_submit(run, item, &work->job, error);
    if (status != LQ_ERROR_INPUT) return status;
    work->refusal = malloc(sizeof *error);
    if (!work->refusal) return fail_memory(error);
    *work->refusal = *error;
    return LQ_OK;
}

static size_t row_length(const lq_row *row) {
    return row->ids         ? row->id_count
           : row->text.data ? row->text.size + row->text_pair.size
                            : row->json.size;
}

static int longest_first(const void *a, const void *b) {
    const row_item *first = *(row_item *const *)a, *second = *(row_item *const *)b;
    size_t lengths[] = {row_length(first->row), row_length(second->row)};
    if (lengths[0] != lengths[1]) return lengths[0] > lengths[1] ? -1 : 1;
    return first->place < second->place ? -1 : 1;
}

/* Rows of like length finish together, and need least padding in an exported graph. */
static lq_status begin(void *context, row_item *items, size_t count, lq_error *error) {
    model_run *run = context;
    row_item **order = calloc(count, sizeof *order);
    if (!order) return fail_memory(error);
    for (size_t i = 0; i < count; i++) order[i] = &items[i];
    if (count > run->batch_size) qsort(order, count, sizeof *order, longest_first);
    lq_status status = LQ_OK;
    for (size_t i = 0; i < count && status == LQ_OK; i++) status = start_row(run, order[i], error);
    free(order);
    return status;
}

static bool ready(void *context, const row_item *item) {
    (void)context;
    const row_work *work = item->work;
    return !work->job || lq_job_result(work->job)->finish != LQ_FINISH_NONE;
}

static bool wants_rows(void *context) {
    const model_run *run = context;
    const lq_scheduler_state *state = lq_scheduler_get_state(run->scheduler);
    return state->waiting + state->running < run->batch_size;
}

static lq_status step(void *context, row_item *item, buffer *out, lq_error *error) {
    model_run *run = context;
    double started = machine_seconds();
    TRY(lq_scheduler_step(run->scheduler, error));
    run->unreported_seconds += machine_seconds() - started;
    row_work *work = item->work;
    span text = lq_job_result(work->job)->text;
    if (run->task != LQ_TASK_GENERATE || output_settings.json) return LQ_OK;
    buffer_append(out, span_after(text, work->streamed));
    work->streamed = text.size;
    return LQ_OK;
}

static lq_status append_result(void *context, row_item *item, buffer *out, lq_error *error) {
    model_run *run = context;
    const row_work *work = item->work;
    const lq_result *result = work->job ? lq_job_result(work->job) : NULL;
    if (!result || result->finish == LQ_FINISH_ERROR) {
        *error = result ? *result->error : *work->refusal;
        // What ends one job alone, such as output that is not finite, spoils no other row.
        if (error->status != LQ_ERROR_MEMORY && error->status != LQ_ERROR_DEVICE)
            error->status = LQ_ERROR_INPUT;
        return error->status;
    }
    row_settings_notify(item, run->task, run->given);
    item->truncated = result->truncated;
    item->dropped = result->finish == LQ_FINISH_DROPPED;
    if (item->dropped) return LQ_OK;
    row_cost cost = {.seconds = (float)(run->unreported_seconds / (double)ranks_count()),
                     .input_tokens = (uint32_t)result->input_tokens,
                     .new_tokens = generates(run) ? (uint32_t)result->id_count : 0,
                     .sampled = result->sampled};
    run->unreported_seconds = 0;
    buffer_append(item->note, BYTES_OF(cost));
    return run->print(run, item, result, work->streamed, out, error);
}

void jobs_begin_skipped_note(row_item *item) {
    buffer_append(item->note, BYTES_OF((row_cost){0}));
}

static void release(void *context, row_item *item) {
    (void)context;
    row_work *work = item->work;
    if (!work) return;
    lq_job_close(work->job);
    free(work->refusal);
    free(work);
}

static lq_status tally(void *context, span note, lq_error *error) {
    model_run *run = context;
    row_cost cost;
    note = bytes_take(note, &cost, sizeof cost);
    run->totals.seconds += cost.seconds;
    run->totals.rows++;
    run->totals.input_tokens += cost.input_tokens;
    run->totals.new_tokens += cost.new_tokens;
    run->totals.sampled_rows += cost.sampled;
    return run->tally && note.size ? run->tally(note, error) : LQ_OK;
}

static void report_speed(const model_run *run) {
    const struct job_totals *totals = &run->totals;
    size_t tokens = generates(run) ? totals->new_tokens : totals->input_tokens;
    double seconds = totals->seconds ? totals->seconds : INFINITY;
    stats_count("input_tokens", totals->input_tokens);
    if (generates(run)) stats_count("new_tokens", tokens);
    stats_number("seconds", totals->seconds);
    stats_number("tokens_per_second", (double)tokens / seconds);
    stats_number("rows_per_second", (double)totals->rows / seconds);
    report("%zu row%s, %zu %stoken%s in %.3f s: %.1f tokens/s", totals->rows, plural(totals->rows),
           tokens, generates(run) ? "new " : "", plural(tokens), totals->seconds,
           (double)tokens / seconds);
}

static lq_status end(void *context, lq_error *error) {
    const model_run *run = context;
    if (run->end) TRY(run->end(error));
    report_speed(run);
    if (!run->totals.sampled_rows) return LQ_OK;
    stats_count("seed", run->request.seed);
    if (!run->seed_given) report("seed: %zu", (size_t)run->request.seed);
    return LQ_OK;
}

lq_status jobs_open_scheduler(model_run *run, lq_scheduler_options options, lq_error *error) {
    TRY(model_check_task(run->model, run->task, error));
    run->info = lq_model_get_info(run->model);
    run->prompts = (prompter){.tokenizer = lq_model_get_tokenizer(run->model),
                              .plain_text = run->request.plain_text};
    if (run->chat) TRY(prompter_start(&run->prompts, error));
    TRY(lq_scheduler_open(run->model, &options, &run->scheduler, error));
    run->batch_size = lq_scheduler_get_state(run->scheduler)->batch_size;
    return LQ_OK;
}

lq_status jobs_open(invocation *call, model_run *run, lq_error *error) {
    TRY(request_from_options(call, run->task, &run->request, error));
    run->given = call->given;
    run->seed_given = request_seed_given(call);
    if (run->request.top_logprobs && !output_settings.json)
        return fail(error, LQ_ERROR_ARGUMENT, "--top-logprobs needs --json");
    TRY(input_open(call, &run->rows, error));
    model_settings.model.tasks = 1U << run->task;
    TRY(model_open(call, &run->model, error));
    TRY(structure_open(call, run->model, &run->constraint, error));
    TRY(jobs_open_scheduler(run, model_scheduler_options(), error));
    // A prompt's length says little of how long its row will run, so there is nothing to group.
    size_t batches = run->task == LQ_TASK_GENERATE ? 1 : BATCHES_IN_A_WINDOW;
    bool exact = model_settings.model.precision == LQ_PRECISION_EXACT;
    run->hooks = (row_task){
        .context = run,
        .keys = run->keys,
        .window = batches * max_size(run->batch_size, SMALLEST_WINDOW),
        .kernels = exact ? NULL : run->info->kernels,
        .seed = &run->request.seed,
        .begin = begin,
        .ready = ready,
        .step = step,
        .wants_rows = wants_rows,
        .result = append_result,
        .release = release,
        .tally = tally,
        .end = end,
    };
    return LQ_OK;
}

lq_status jobs_close(model_run *run, lq_status status) {
    lq_constraint_close(run->constraint);
    prompter_free(&run->prompts);
    lq_scheduler_close(run->scheduler);
    lq_model_close(run->model);
    lq_rows_close(run->rows);
    return status;
}

lq_status jobs_run(invocation *call, model_run *run, lq_error *error) {
    lq_status status = jobs_open(call, run, error);
    if (status == LQ_OK) status = rows_run(call, run->rows, &run->hooks, error);
    return jobs_close(run, status);
}

lq_status jobs_report_metrics(lq_meter *meter, lq_error *error) {
    buffer lines = {0};
    lq_status status = metrics_append(meter, false, &lines, error);
    if (status == LQ_OK && lines.size) report("%.*s", (int)lines.size - 1, lines.data);
    buffer_free(&lines);
    return status;
}

void jobs_write_tokens(const lq_result *result, buffer *out) {
    if (result->text.data) {
        json_write_key(out, "text");
        json_write_string(out, result->text);
    }
    json_write_key(out, "ids");
    json_write_ids(out, result->ids, result->id_count);
}

void jobs_write_parts(const lq_result *result, bool is_structured, buffer *out) {
    if (!result->content.data || !(is_structured || result->reasoning.size)) return;
    json_write_member(out, "content", result->content);
    json_write_member(out, "reasoning", result->reasoning.size ? result->reasoning : (span){0});
    buffer_append_string(out, ", \"tool_calls\": [");
    for (size_t i = 0; i < result->tool_call_count; i++) {
        buffer_append_string(out, i ? ", {" : "{");
        tool_call_write(out, &result->tool_calls[i]);
        buffer_append_byte(out, '}');
    }
    buffer_append_byte(out, ']');
}

void jobs_write_logprobs(const model_run *run, const lq_result *result, buffer *out) {
    json_write_key(out, "logprobs");
    json_write_floats(out, result->logprobs, result->logprob_count);
    if (!run->request.top_logprobs) return;
    size_t width = result->top_count;
    json_write_key(out, "top_ids");
    buffer_append_byte(out, '[');
    for (size_t i = 0; i < result->logprob_count; i++) {
        if (i) buffer_append_string(out, ", ");
        json_write_ids(out, result->top_ids + i * width, width);
    }
    buffer_append_byte(out, ']');
    json_write_key(out, "top_logprobs");
    append_json_matrix(out, result->top_logprobs, result->logprob_count, width);
}
