#include "server/job.h"

#include "base/machine.h"
#include "base/size.h"

#include <sys/random.h>
#include <time.h>

static void close_row(running_row *row) {
    lq_job_close(row->job);
    lq_job_close(row->scoring);
    array_free(&row->written.blocks);
}

/* Once a stream has begun, an error can only be its last event. */
static void end_with_error(api_job *self, problem *why) {
    bool streaming = self->status != 0;
    if (!streaming || self->output.failed) buffer_free(&self->output);
    error_respell(&why->error, self->models->spell_option);
    if (streaming) {
        self->writer->stream_problem(&self->response, why, &self->output);
    } else {
        self->writer->write_problem(why, &self->output);
        self->status = problem_http_status(why);
    }
    self->done = true;
}

void api_job_fail(api_job *self, const lq_error *error) {
    end_with_error(self, &(problem){.error = *error});
}

static void draw(void *bytes, size_t size) {
    double now = machine_seconds();
    if (getrandom(bytes, size, 0) < 0) memcpy(bytes, &now, min_size(size, sizeof now));
}

job_stamp job_stamp_draw(void) {
    uint32_t seed = 0; // small enough for a client whose numbers are doubles
    draw(&seed, sizeof seed);
    job_stamp stamp = {.seed = seed, .created = time(NULL)};
    draw(stamp.id, sizeof stamp.id);
    return stamp;
}

void api_job_read(api_job *self, const catalog *models, route kind, span body, job_stamp stamp) {
    self->models = models;
    self->writer = response_writer_for(kind);
    self->response = (api_response){
        .request = &self->request, .id = {stamp.id[0], stamp.id[1]}, .created = stamp.created};
    problem why = {0};
    arena scratch = {0};
    if (api_request_read(&self->request, models, kind, body, stamp.seed, &scratch, &why) != LQ_OK) {
        end_with_error(self, &why);
    } else if (!route_runs_model(kind)) {
        response_write_tokens(&self->request, &self->output);
        self->status = 200;
        self->done = true;
    }
    self->request.settings.group = self->response.id[0];
    arena_free(&scratch);
}

static lq_status name_input(const api_job *self, size_t row, lq_status status, lq_error *error) {
    return api_request_name_input(&self->request, row / self->request.choices, status, error);
}

static lq_status submit(const api_request *request, lq_scheduler *scheduler, running_row *row,
                        lq_error *error) {
    lq_request settings = api_request_row(request, row->written.index);
    TRY(lq_scheduler_submit(scheduler, &settings, &row->job, error));
    row->written.result = lq_job_result(row->job);
    if (!settings.echo || !request->logprobs) return LQ_OK;
    settings.task = LQ_TASK_SCORE;
    settings.seq_length = row->written.result->truncated ? row->written.result->input_tokens : 0;
    TRY(lq_scheduler_submit(scheduler, &settings, &row->scoring, error));
    row->written.prompt = lq_job_result(row->scoring);
    return LQ_OK;
}

static lq_status feed(api_job *self, lq_scheduler *scheduler, size_t most, lq_error *error) {
    size_t rows = api_request_row_count(&self->request);
    if (!self->finished) self->finished = calloc(rows, sizeof *self->finished);
    if (!self->finished) return fail_memory(error);
    while (self->submitted < rows && self->running.count < most) {
        size_t index = self->submitted++;
        if (!array_push(&self->running, (running_row){.written.index = index}))
            return fail_memory(error);
        running_row *row = &self->running.items[self->running.count - 1];
        TRY(name_input(self, index, submit(&self->request, scheduler, row, error), error));
        self->response.sampled |= row->written.result->sampled;
    }
    if (self->request.stream) self->status = 200;
    return LQ_OK;
}

void api_job_feed(api_job *self, lq_scheduler *scheduler, size_t most) {
    if (self->submitted == api_request_row_count(&self->request) || self->running.count >= most)
        return;
    problem why = {0};
    if (feed(self, scheduler, most, &why.error) != LQ_OK) end_with_error(self, &why);
}

static void count_tokens(api_job *self, running_row *row, batch_metrics *totals) {
    size_t fresh = row->written.result->id_count - row->counted_tokens;
    row->counted_tokens += fresh;
    self->response.new_tokens += fresh;
    totals->new_tokens += fresh;
    if (!fresh || self->has_token) return;
    self->has_token = true;
    histogram_add(&totals->first_token, machine_seconds() - self->admitted);
}

static lq_status report_row(api_job *self, running_row *row, batch_metrics *totals, bool *ended,
                            lq_error *error) {
    const lq_result *result = row->written.result, *prompt = row->written.prompt;
    const lq_error *fault = prompt && prompt->error ? prompt->error : result->error;
    size_t index = row->written.index;
    if (fault) {
        *error = *fault;
        return name_input(self, index, fault->status, error);
    }
    count_tokens(self, row, totals);
    if (prompt && prompt->finish == LQ_FINISH_NONE) return LQ_OK;
    if (self->request.stream)
        self->writer->stream_row(&self->response, &row->written, &self->output);
    if (result->finish == LQ_FINISH_NONE) return LQ_OK;

    if (!self->request.stream)
        self->writer->write_row(&self->response, &row->written, &self->finished[index]);
    TRY(buffer_status(&self->finished[index], error));
    self->finished_size += self->finished[index].size;
    if (index % self->request.choices == 0) self->response.input_tokens += result->input_tokens;
    totals->input_tokens += result->input_tokens;
    totals->reused_tokens += result->reused_tokens;
    *ended = true;
    return LQ_OK;
}

static void write_whole(api_job *self) {
    if (self->writer->begin) self->writer->begin(&self->response, &self->output);
    for (size_t i = 0; i < self->submitted; i++) {
        if (i) buffer_append_string(&self->output, ", ");
        buffer_append(&self->output, buffer_span(&self->finished[i]));
        buffer_free(&self->finished[i]);
    }
    if (self->writer->end) self->writer->end(&self->response, &self->output);
}

static lq_status report(api_job *self, size_t unsent, batch_metrics *totals, lq_error *error) {
    lq_status status = LQ_OK;
    size_t kept = 0;
    for (size_t i = 0; i < self->running.count; i++) {
        running_row *row = &self->running.items[i];
        bool ended = false;
        if (status == LQ_OK) status = report_row(self, row, totals, &ended, error);
        if (ended)
            close_row(row);
        else
            self->running.items[kept++] = *row;
    }
    self->running.count = kept;
    TRY(status);
    if (unsent + self->finished_size > JOB_MAX_UNSENT)
        return fail(error, LQ_ERROR_INPUT, "the unsent answer is past the limit of %d MiB",
                    JOB_MAX_UNSENT >> 20);
    self->done = !kept && self->submitted == api_request_row_count(&self->request);
    if (self->done && self->request.stream && self->writer->end_stream)
        self->writer->end_stream(&self->response, &self->output);
    if (self->done && !self->request.stream) write_whole(self);
    TRY(buffer_status(&self->output, error));
    if (self->done) self->status = 200;
    return LQ_OK;
}

void api_job_report(api_job *self, size_t unsent, batch_metrics *totals) {
    problem why = {0};
    if (report(self, unsent, totals, &why.error) != LQ_OK) end_with_error(self, &why);
}

void api_job_end_rows(api_job *self) {
    while (self->running.count) close_row(&self->running.items[--self->running.count]);
}

void api_job_free(api_job *self) {
    api_job_end_rows(self);
    for (size_t i = 0; self->finished && i < self->submitted; i++) buffer_free(&self->finished[i]);
    array_free(&self->running);
    free(self->finished);
    buffer_free(&self->output);
    api_request_free(&self->request);
}
