#include "options/model.h"

#include "bulk/ranks.h"
#include "io/report.h"
#include "options/bounds.h"
#include "options/source.h"

#include "base/names.h"

struct model_settings model_settings = {.model = LQ_MODEL_OPTIONS_INIT,
                                        .scheduler = LQ_SCHEDULER_OPTIONS_INIT};

const option_group precision_options = {
    .title = "Speed and memory",
    .options =
        (const option[]){
            {"precision", NULL, "of weights and products (default: exact)",
             .mistaken_for = "math|dtype|torch-dtype|quantize", .choices = precision_names,
             .choice = &model_settings.model.precision},
            {0},
        },
};

const option_group adapter_options = {
    .title = "Model",
    .options =
        (const option[]){
            {"adapter", "PATH", "apply this PEFT LoRA folder or hub adapter",
             .mistaken_for = "lora|lora-path|adapter-path",
             .string = &model_settings.model.adapter_path, .incidental = true},
            {0},
        },
};

const option_group draft_options = {
    .title = "Speed and memory",
    .options =
        (const option[]){
            {"draft-model", "MODEL", "a smaller model that drafts tokens, which changes no result",
             .mistaken_for = "assistant-model|model-draft|speculative-model",
             .string = &model_settings.model.draft_path, .incidental = true},
            {"draft-precision", NULL, "of the draft model; alone, a smaller copy of MODEL drafts",
             .choices = precision_names, .choice = &model_settings.model.draft_precision,
             .incidental = true},
            {0},
        },
};

const option_group layer_options = {
    .title = "Model",
    .options =
        (const option[]){
            {"layer", "N", "embed from this one of transformers' hidden_states; -1 is the last",
             .integer = &model_settings.model.layer, .min = INT32_MIN, .max = INT32_MAX},
            {0},
        },
};

static int64_t device_id = LQ_UNSET;
static bool names_precision;

const option_group device_options = {
    .title = "Speed and memory",
    .options =
        (const option[]){
            {"device", "cpu|cuda|cuda:N|auto",
             "where it runs; an export also takes cann:N (default: cpu)",
             .string = &model_settings.model.device},
            {"device-id", "N", "the number of that device; alone, GPU N if there is one",
             .integer = &device_id, .max = 1023},
            {0},
        },
};

const option_group scheduler_options = {
    .title = "Speed and memory",
    .options =
        (const option[]){
            {"cache-size", "BYTES",
             "the most key/value cache, such as 2G (default: half of free memory)",
             .bytes = &model_settings.scheduler.cache_size, .incidental = true},
            {"chunk-size", "N", "the most input tokens in one step (default: 512)",
             .size = &model_settings.scheduler.chunk_size, .min = 1, .max = 1 << 20,
             .incidental = true},
            {"no-prefix-reuse", NULL, "compute rows that begin alike separately",
             .clears = &model_settings.scheduler.reuse_prefixes, .incidental = true},
            {"no-speculation", NULL, "draft no tokens",
             .clears = &model_settings.scheduler.speculate, .incidental = true},
            {0},
        },
};

/* Gives "cuda:1" or the like, or NULL if no device was named. */
static lq_status model_device(invocation *call, const char **device, lq_error *error) {
    const char *named = *device = model_settings.model.device;
    if (device_id == LQ_UNSET) return LQ_OK;
    if (!named) named = "auto";
    *device =
        arena_printf(&call->memory, "%.*s:%d", (int)strcspn(named, ":"), named, (int)device_id);
    if (!*device) return fail_memory(error);
    if (!strchr(named, ':') || strcmp(named, *device) == 0) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT, "--device %s and --device-id %d disagree", named,
                (int)device_id);
}

lq_status model_locate(invocation *call, const char **path, lq_model_options *options,
                       lq_error *error) {
    *options = model_settings.model;
    for (size_t i = 0; i < call->given.count; i++)
        names_precision |= call->given.items[i].entry == precision_options.options;
    options->threads = bounds.threads;
    options->prefix_dir = source_settings.prefix_dir;
    options->seq_length = bounds.seq_length;
    options->batch_size = bounds.batch_size;
    TRY(model_device(call, &options->device, error));
    unsigned parts = (options->random_weights ? 0 : PART_WEIGHTS) |
                     (source_settings.tokenizer ? 0 : PART_TOKENIZER);
    if (source_settings.tokenizer) TRY(locate_tokenizer(call, &options->tokenizer_path, error));
    TRY(locate_model(call, parts, path, error));
    if (options->draft_path)
        TRY(locate_draft(call, options->draft_path, parts, &options->draft_path, error));
    if (!options->adapter_path) return LQ_OK;
    return locate_adapter(call, options->adapter_path, parts & PART_TOKENIZER,
                          &options->adapter_path, error);
}

lq_status model_load(const char *path, const lq_model_options *options, lq_model **model,
                     lq_error *error) {
    TRY(lq_model_open(path, options, model, error));
    lq_precision precision = lq_model_get_info(*model)->precision;
    if (names_precision && precision != options->precision) {
        lq_model_close(*model);
        *model = NULL;
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "%s was saved in %s, and runs in no other --precision", path,
                    precision_names[precision]);
    }
    const char *notice = lq_model_get_info(*model)->notice;
    if (notice && ranks_is_first()) report("loquo: %s", notice);
    bool wanted_gpu = device_id != LQ_UNSET && !model_settings.model.device;
    if (wanted_gpu && strcmp(lq_model_get_info(*model)->device, "cpu") == 0 && ranks_is_first())
        report("loquo: running on the CPU: to insist on the GPU, give --device cuda:%d",
               (int)device_id);
    return LQ_OK;
}

lq_status model_open(invocation *call, lq_model **model, lq_error *error) {
    const char *path = NULL;
    lq_model_options options;
    TRY(model_locate(call, &path, &options, error));
    return model_load(path, &options, model, error);
}

lq_status model_check_task(const lq_model *model, lq_task task, lq_error *error) {
    const lq_model_info *info = lq_model_get_info(model);
    return task_check(info->architecture, info->tasks, task, error);
}

lq_scheduler_options model_scheduler_options(void) {
    lq_scheduler_options options = model_settings.scheduler;
    options.threads = bounds.threads;
    options.batch_size = bounds.batch_size;
    return options;
}
