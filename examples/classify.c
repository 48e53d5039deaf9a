/* Labels several texts, which a scheduler runs as one batch.
 *
 *   cc classify.c $(pkg-config --cflags --libs loquo) -o classify
 *   model=$(loquo pull distilbert/distilbert-base-uncased-finetuned-sst-2-english)
 *   ./classify "$model" "A quiet triumph." "Two hours too long." */
#include <loquo.h>
#include <stdio.h>

enum { MOST_TEXTS = 64 };

static lq_status print_label(const lq_model *model, lq_scheduler *scheduler, const lq_job *job,
                             lq_error *error) {
    const lq_result *result = lq_job_result(job);
    while (result->finish == LQ_FINISH_NONE) {
        lq_status status = lq_scheduler_step(scheduler, error);
        if (status != LQ_OK) return status;
    }
    if (result->error) {
        *error = *result->error;
        return error->status;
    }
    lq_text name = lq_model_get_info(model)->labels[result->label];
    printf("%.*s %.4f\n", (int)name.size, name.data, result->probabilities[result->label]);
    return LQ_OK;
}

int main(int argc, char **argv) {
    int count = argc - 2;
    if (count < 1 || count > MOST_TEXTS) {
        fprintf(stderr, "usage: %s MODEL_FOLDER TEXT... (at most %d)\n", argv[0], MOST_TEXTS);
        return 2;
    }
    lq_error error;
    lq_model *model = NULL;
    lq_scheduler *scheduler = NULL;
    lq_job *jobs[MOST_TEXTS] = {NULL};
    lq_status status = lq_model_open(argv[1], NULL, &model, &error);
    if (status == LQ_OK) status = lq_scheduler_open(model, NULL, &scheduler, &error);

    lq_request request = LQ_REQUEST_INIT;
    request.task = LQ_TASK_CLASSIFY;
    for (int i = 0; i < count && status == LQ_OK; i++) {
        request.text = lq_text_from(argv[i + 2]);
        status = lq_scheduler_submit(scheduler, &request, &jobs[i], &error);
    }
    for (int i = 0; i < count && status == LQ_OK; i++)
        status = print_label(model, scheduler, jobs[i], &error);

    if (status != LQ_OK) fprintf(stderr, "%s\n", error.message);
    for (int i = 0; i < count; i++) lq_job_close(jobs[i]);
    lq_scheduler_close(scheduler);
    lq_model_close(model);
    return status != LQ_OK;
}
