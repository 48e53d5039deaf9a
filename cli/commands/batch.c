/* OpenAI's Batch files. Each row is a request that the server's own code reads and answers. */
#include "bulk/runner.h"
#include "io/input.h"
#include "io/report.h"
#include "io/results.h"
#include "io/stats.h"
#include "options/bounds.h"
#include "options/model.h"
#include "options/request.h"
#include "options/service.h"

#include "server/job.h"

#include <inttypes.h>

typedef struct batch_run {
    open_catalog served;
    lq_rows *rows;
    lq_scheduler *scheduler;
    size_t batch_size;
    uint64_t seed;
    bool seed_given;
    ARRAY(api_job *) unfinished;
    batch_metrics counted;
    size_t requests, refused, sampled;
} batch_run;

typedef struct request_note {
    bool refused, sampled;
} request_note;

static const option_group file_options = {
    .title = "Files",
    .options =
        (const option[]){
            {"input", "FILE", "the requests, one a line; - is standard input",
             .string = &input_settings.path, .incidental = true},
            {"encoding", "NAME", "the input's encoding (default: UTF-8)",
             .string = &input_settings.reader.encoding},
            {"output", "FILE", "write results here, not to standard output",
             .string = &output_settings.path, .incidental = true},
            {"resume", NULL, "go on from where an interrupted run stopped",
             .sets = &input_settings.resume, .incidental = true},
            {"on-error", "stop|skip", "what a line that is no request does (default: stop)",
             .choice = &input_settings.on_error, .incidental = true},
            {"seed", "N",
             "a request without a seed has N + its index (default: drawn, and printed)",
             .field = "seed"},
            {0},
        },
};

static lq_status find_route(const json *line, route *kind, lq_error *error) {
    const json *method = json_get(line, "method"), *url = json_get(line, "url");
    if (!json_is(json_get(line, "custom_id"), JSON_STRING) || !json_is(url, JSON_STRING) ||
        !json_is(json_get(line, "body"), JSON_OBJECT))
        return fail(error, LQ_ERROR_INPUT, "a request needs a custom_id, a url and a body");
    if (method && !(method->type == JSON_STRING && span_is(method->string, "POST")))
        return fail(error, LQ_ERROR_INPUT, "a request's method must be POST");
    *kind = route_find(url->string);
    if (route_takes_body(*kind)) return LQ_OK;
    return fail(error, LQ_ERROR_INPUT, "'%.*s' is no route that takes a body",
                SPAN_ARGS(url->string));
}

/* Ids follow from the custom_id and the index, and no time is given, so that a resumed job writes
 * the same bytes. */
static job_stamp stamp_of(const batch_run *run, const row_item *item) {
    return (job_stamp){.id = {span_hash(item->row->text), item->index},
                       .seed = run->seed + item->index};
}

static lq_status start_request(batch_run *run, row_item *item, route kind, lq_error *error) {
    buffer body = {0};
    api_job *job = item->work = calloc(1, sizeof *job);
    if (!job || !array_reserve(&run->unfinished, run->unfinished.count + 1))
        return fail_memory(error);
    json_write(&body, json_get(item->object, "body"));
    lq_status status = buffer_status(&body, error);
    if (status == LQ_OK)
        api_job_read(job, &run->served.models, kind, buffer_span(&body), stamp_of(run, item));
    buffer_free(&body);
    TRY(status);
    if (!job->done && job->request.stream)
        api_job_fail(job, &(lq_error){.status = LQ_ERROR_INPUT, .message = "a batch can't stream"});
    if (!job->done) api_job_feed(job, run->scheduler, run->batch_size);
    if (!job->done) run->unfinished.items[run->unfinished.count++] = job;
    return LQ_OK;
}

static lq_status begin(void *context, row_item *items, size_t count, lq_error *error) {
    route kind = ROUTE_UNKNOWN;
    for (row_item *item = items; item < items + count; item++)
        if (!item->row->error && find_route(item->object, &kind, NULL) == LQ_OK)
            TRY(start_request(context, item, kind, error));
    return LQ_OK;
}

static bool ready(void *context, const row_item *item) {
    (void)context;
    return !item->work || ((const api_job *)item->work)->done;
}

static bool wants_rows(void *context) {
    const batch_run *run = context;
    return run->unfinished.count < run->batch_size;
}

static lq_status step(void *context, row_item *item, buffer *out, lq_error *error) {
    (void)item, (void)out;
    batch_run *run = context;
    TRY(lq_scheduler_step(run->scheduler, error));
    size_t kept = 0;
    for (size_t i = 0; i < run->unfinished.count; i++) {
        api_job *job = run->unfinished.items[i];
        api_job_report(job, 0, &run->counted);
        if (!job->done) api_job_feed(job, run->scheduler, run->batch_size);
        if (job->done)
            api_job_end_rows(job);
        else
            run->unfinished.items[kept++] = job;
    }
    run->unfinished.count = kept;
    return LQ_OK;
}

static lq_status append_result(void *context, row_item *item, buffer *out, lq_error *error) {
    (void)context;
    const api_job *job = item->work;
    if (!job) return find_route(item->object, &(route){0}, error);
    // What another run would answer must not be recorded as this request's result.
    if (job->status == 503 || job->output.failed) return fail_memory(error);
    const uint64_t *id = job->response.id;
    if (!json_member(item->object, SPAN("id")))
        buffer_printf(out, "\"id\": \"batch_req_%016" PRIx64 "%016" PRIx64 "\"", id[0], id[1]);
    json_write_member(out, "custom_id", json_get(item->object, "custom_id")->string);
    buffer_printf(out,
                  ", \"response\": {\"status_code\": %u, \"request_id\": \"%016" PRIx64
                  "%016" PRIx64 "\", \"body\": ",
                  job->status, id[0], id[1]);
    buffer_append(out, buffer_span(&job->output));
    buffer_append_string(out, "}, \"error\": null");
    request_note note = {.refused = job->status != 200, .sampled = job->response.sampled};
    buffer_append(item->note, BYTES_OF(note));
    return LQ_OK;
}

static void name_skipped(void *context, row_item *item, buffer *out) {
    (void)context;
    const json *id = json_get(item->object, "custom_id");
    json_write_member(out, "custom_id", json_is(id, JSON_STRING) ? id->string : (span){0});
    buffer_append_string(out, ", \"response\": null");
}

static void release(void *context, row_item *item) {
    (void)context;
    if (item->work) api_job_free(item->work);
    free(item->work);
}

static lq_status tally(void *context, span bytes, lq_error *error) {
    (void)error;
    batch_run *run = context;
    request_note note = {0};
    bytes_take(bytes, &note, sizeof note);
    run->requests++;
    run->refused += note.refused;
    run->sampled += note.sampled;
    return LQ_OK;
}

static lq_status end(void *context, lq_error *error) {
    (void)error;
    const batch_run *run = context;
    stats_count("refused", run->refused);
    report("%zu request%s: %zu answered, %zu refused", run->requests, plural(run->requests),
           run->requests - run->refused, run->refused);
    if (run->sampled) stats_count("seed", run->seed);
    if (run->sampled && !run->seed_given) report("seed: %" PRIu64, run->seed);
    return LQ_OK;
}

static lq_status run_requests(invocation *call, batch_run *run, lq_error *error) {
    enum { SMALLEST_WINDOW = 32 };
    output_settings.json = true;
    results_choose_compression();
    input_settings.reader.format = "jsonl";
    input_settings.reader.text_column = "custom_id";
    TRY(catalog_prepare(call, &run->served, error));
    TRY(input_open(call, &run->rows, error));
    TRY(catalog_open(call, &run->served, error));
    const service *served = run->served.services;
    lq_scheduler_options options = model_scheduler_options();
    TRY(lq_scheduler_open(served->model, &options, &run->scheduler, error));
    run->batch_size = lq_scheduler_get_state(run->scheduler)->batch_size;
    run->seed = served->defaults.seed;
    run->seed_given = request_seed_given(call);
    bool exact = model_settings.model.precision == LQ_PRECISION_EXACT;
    const row_task task = {.context = run,
                           .window = max_size(run->batch_size, SMALLEST_WINDOW),
                           .kernels = exact ? NULL : lq_model_get_info(served->model)->kernels,
                           .seed = &run->seed,
                           .begin = begin,
                           .ready = ready,
                           .step = step,
                           .wants_rows = wants_rows,
                           .result = append_result,
                           .placeholder = name_skipped,
                           .release = release,
                           .tally = tally,
                           .end = end};
    return rows_run(call, run->rows, &task, error);
}

static lq_status batch(invocation *call, lq_error *error) {
    batch_run run = {0};
    lq_status status = run_requests(call, &run, error);
    array_free(&run.unfinished);
    lq_scheduler_close(run.scheduler);
    catalog_close(&run.served);
    lq_rows_close(run.rows);
    return status;
}

const command batch_command = {
    .usage = "MODEL",
    .summary = "Answer a file of requests in OpenAI's Batch format",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct --input requests.jsonl --output results.jsonl",
    .common = "input|output|resume|precision|device",
    .unlisted = "prefix-dir",
    .groups = {&file_options, &service_options, &template_options, &text_options, &length_options,
               &precision_options, &device_options, &thread_options, &batch_options,
               &scheduler_options, &draft_options},
    .run = batch,
};
