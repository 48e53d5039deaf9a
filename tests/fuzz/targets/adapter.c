/* An adapter's config and tensors: as a model's own, merged, and as a request's. The input is a
 * byte that chooses the base, and the files. */
#include "fuzz.h"

#include "base/size.h"
#include "models/common/spec.h"

static lq_status run(const lq_model *model, const lq_adapter *adapter, lq_error *error) {
    lq_request request = LQ_REQUEST_INIT;
    bool scores = lq_model_get_info(model)->tasks >> LQ_TASK_SCORE & 1;
    request.task = scores ? LQ_TASK_SCORE : LQ_TASK_EMBED;
    request.ids = (const int32_t[]){2, 0, 1};
    request.id_count = 3;
    request.adapter = adapter;
    return run_request(model, &request, error);
}

static lq_status merge(const char *base, arena *memory, lq_error *error) {
    model_spec spec = {0};
    lq_status status =
        model_spec_open_with(base, (spec_options){.adapter_path = "."}, &spec, error);
    for (weight_id id = 1; status == LQ_OK && id < spec.network.weights.count; id++) {
        weight view = weight_from_stack(spec.network.weights.items[id], 0);
        float *row = arena_new(memory, float, view.columns);
        if (row) weight_read_row(&view, view.rows - 1, row);
    }
    model_spec_close(&spec);
    return status;
}

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    static const char *const bases[] = {
        FIXTURES "/models/llama",           FIXTURES "/models/gpt2",
        FIXTURES "/models/gpt_neox",        FIXTURES "/models/deepseek_v3",
        FIXTURES "/models/bert-pretrained", FIXTURES "/models/deberta-v2"};
    unsigned choice = take_choice(&input), way = choice / 8 % 3;
    const char *base = bases[choice % 8 % COUNT_OF(bases)];
    write_folder(input);
    if (way == 2) return merge(base, memory, error);
    lq_model_options options = LQ_MODEL_OPTIONS_INIT;
    options.precision = choice / 32 % 4;
    options.threads = 1;
    options.adapter_path = way ? NULL : ".";
    lq_model *model = NULL;
    lq_adapter *adapter = NULL;
    TRY(lq_model_open(base, &options, &model, error));
    lq_status status = way ? lq_adapter_open(model, ".", &adapter, error) : LQ_OK;
    if (status == LQ_OK) status = run(model, adapter, error);
    lq_adapter_close(adapter);
    lq_model_close(model);
    return status;
}
