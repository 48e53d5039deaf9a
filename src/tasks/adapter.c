#include "tasks/adapter.h"

#include "models/adapters/adapters.h"

lq_status refuse_adapter_on_export(lq_error *error) {
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "an export takes no adapter: export its checkpoint with one, which merges it");
}

static lq_status fill(lq_adapter *self, const peft_adapter *files, lq_error *error) {
    const lq_model *model = self->model;
    change_list changes = {0};
    lq_status status = adapter_changes(&model->spec, files, false, &self->memory, &changes, error);
    if (status == LQ_OK)
        status = in_context(
            error,
            model->engine->methods->open_adapter(model->engine, &changes, &self->loaded, error),
            "%s", files->folder);
    array_free(&changes);
    TRY(checkpoint_check_unchanged(files->weights, error));
    return status;
}

static lq_status load(const lq_model *model, const peft_adapter *files, lq_adapter **adapter,
                      lq_error *error) {
    static _Atomic uint64_t last_serial;
    if (!model->spec.uses) return refuse_adapter_on_export(error);
    if (!model->engine->methods->open_adapter)
        return fail(error, LQ_ERROR_UNSUPPORTED, "adapters don't run on %s", model->info.device);
    // An adapter's saved tensors are compared with the model's, in its files.
    TRY(checkpoint_check_unchanged(files->saved.count ? model->spec.source.weights : NULL, error));
    lq_adapter *made = malloc(sizeof *made);
    if (!made) return fail_memory(error);
    *made = (lq_adapter){.model = model, .serial = ++last_serial, .references = 1};
    lq_status status = fill(made, files, error);
    if (status == LQ_OK)
        *adapter = made;
    else
        lq_adapter_close(made);
    return status;
}

lq_status model_load_adapter(lq_model *model, lq_error *error) {
    return load(model, model->spec.adapter, &model->adapter, error);
}

lq_status lq_adapter_open(const lq_model *model, const char *path, lq_adapter **adapter,
                          lq_error *error) {
    *adapter = NULL;
    if (model->spec.adapter)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "%s can't go on a model that has an adapter of its own, %s", path,
                    model->spec.adapter->folder);
    peft_adapter *files = NULL;
    TRY(peft_open(path, &files, error));
    lq_status status = load(model, files, adapter, error);
    peft_close(files);
    return status;
}

void lq_adapter_close(lq_adapter *adapter) {
    if (!adapter || --adapter->references) return;
    if (adapter->loaded) adapter->model->engine->methods->close_adapter(adapter->loaded);
    arena_free(&adapter->memory);
    free(adapter);
}

lq_status adapter_for_request(const lq_model *model, const lq_request *request,
                              lq_adapter **adapter, lq_error *error) {
    if (request->adapter && request->adapter->model != model)
        return fail(error, LQ_ERROR_ARGUMENT, "the adapter was opened for another model");
    *adapter = request->adapter ? (lq_adapter *)request->adapter : model->adapter;
    if (*adapter) ++(*adapter)->references;
    return LQ_OK;
}
