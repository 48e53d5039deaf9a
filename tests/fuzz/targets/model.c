/* A model's configs, shard index and export manifest, and then a run of whatever they describe.
 * The input is a byte of choices and the files. */
#include "fuzz.h"

#include "base/file.h"
#include "models/common/spec.h"

enum { MOST_PARAMETERS = 200000 };

/* Random weights let every size in the config take effect, so a large model is only described. */
static bool is_large(void) {
    model_spec spec = {0};
    bool large =
        model_spec_open(".", true, &spec, NULL) == LQ_OK && spec.parameters > MOST_PARAMETERS;
    model_spec_close(&spec);
    return large;
}

static lq_status run(const lq_model *model, lq_task first, lq_error *error) {
    lq_request request = LQ_REQUEST_INIT;
    request.task = first;
    while (!(lq_model_get_info(model)->tasks >> request.task & 1))
        request.task = (request.task + 1) % (LQ_TASK_TRANSLATE + 1);
    request.ids = (const int32_t[]){2, 0, 1};
    request.id_count = 3;
    request.max_new_tokens = 2;
    return run_request(model, &request, error);
}

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    (void)memory;
    unsigned choice = take_choice(&input);
    write_folder(input);
    lq_model_options options = LQ_MODEL_OPTIONS_INIT;
    options.precision = choice / 8 % 4;
    options.threads = 1;
    options.random_weights =
        !path_exists("model.safetensors.index.json") && !path_exists("loquo_export.json");
    if (is_large()) return LQ_OK;
    lq_model *model = NULL;
    TRY(lq_model_open(".", &options, &model, error));
    lq_status status = run(model, choice % 8, error);
    lq_model_close(model);
    return status;
}
