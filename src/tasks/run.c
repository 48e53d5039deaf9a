/* One request from start to end, on a scheduler of its own. */
#include "base/error.h"
#include "base/span.h"

static lq_status run_to_end(lq_scheduler *scheduler, lq_job *job, lq_stream_callback stream,
                            void *user, lq_error *error) {
    const lq_result *result = lq_job_result(job);
    size_t streamed = 0;
    do {
        TRY(lq_scheduler_step(scheduler, error));
        if (result->error) return fail(error, result->error->status, "%s", result->error->message);
        span piece = result->text.data ? span_after(result->text, streamed) : SPAN("");
        if (stream && !stream(user, piece)) return fail(error, LQ_CANCELLED, "cancelled");
        streamed += piece.size;
    } while (result->finish == LQ_FINISH_NONE);
    return LQ_OK;
}

lq_status lq_run(const lq_model *model, const lq_request *request, lq_stream_callback stream,
                 void *user, lq_job **job, lq_error *error) {
    *job = NULL;
    lq_scheduler *scheduler = NULL;
    TRY(lq_scheduler_open(model, NULL, &scheduler, error));
    lq_status status = lq_scheduler_submit(scheduler, request, job, error);
    if (status == LQ_OK) status = run_to_end(scheduler, *job, stream, user, error);
    lq_scheduler_close(scheduler);
    if (status != LQ_OK) {
        lq_job_close(*job);
        *job = NULL;
    }
    return status;
}
