#include "tasks/model.h"

static lq_status check_decoder(const lq_model *model, const char *path, lq_error *error) {
    if (model_has(model, HEAD_LOGITS) && !model_has(model, HEAD_CROSS_CACHE) &&
        model->engine->rewinds)
        return LQ_OK;
    return fail(
        error, LQ_ERROR_UNSUPPORTED,
        "%s: `draft_path` and `draft_precision` are only for checkpoints that generate with no "
        "encoder",
        path);
}

/* Other tokens would change no result, but no draft would be right. Relatives differ in the tokens
 * that they add at the end, and so only a sample of the rest is compared. */
static lq_status check_tokens(const lq_model *model, const char *path, lq_error *error) {
    enum { SAMPLES = 64 };
    const lq_tokenizer *own = model->tokenizer, *other = model->draft->tokenizer;
    size_t differing = 0;
    for (size_t i = 0; own && other && i < SAMPLES; i++) {
        int32_t id = (int32_t)(lq_tokenizer_get_info(own)->vocabulary * i / SAMPLES);
        differing += !span_equal(lq_id_to_token(own, id), lq_id_to_token(other, id));
    }
    if (differing <= SAMPLES / 8) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "%s has other tokens than the model, so it can't draft for it", path);
}

lq_status model_open_draft(lq_model *model, const char *path, const lq_model_options *options,
                           lq_error *error) {
    if (!options->draft_path && options->draft_precision == LQ_PRECISION_EXACT) return LQ_OK;
    TRY(check_decoder(model, path, error));
    lq_model_options own = *options;
    own.precision = options->draft_precision;
    own.tasks = 1U << LQ_TASK_GENERATE;
    own.draft_path = NULL;
    own.draft_precision = LQ_PRECISION_EXACT;
    if (options->draft_path) {
        path = options->draft_path;
        own.tokenizer_path = own.adapter_path = NULL;
    }
    TRY(in_context(error, lq_model_open(path, &own, &model->draft, error), "the draft model"));
    TRY(check_decoder(model->draft, path, error));
    if (!options->draft_path && model->draft->info.weight_bytes == model->info.weight_bytes)
        return fail(
            error, LQ_ERROR_ARGUMENT,
            "%s is no smaller in that `draft_precision`: give a smaller model as `draft_path`",
            path);
    return check_tokens(model, path, error);
}
