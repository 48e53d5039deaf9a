#include "tasks/model.h"

#include "backends/registry.h"
#include "base/file.h"
#include "base/names.h"
#include "tasks/adapter.h"
#include "tasks/constraints.h"
#include "tasks/export/exported.h"
#include "tasks/saved.h"
#include "tokenizer/tokenizer.h"

lq_status model_open_tokenizer(const model_source *model, const lq_model_options *options,
                               lq_tokenizer **tokenizer, lq_error *error) {
    const tokenizer_source *source = NULL;
    const char *path = options->tokenizer_path ? options->tokenizer_path : model->tokenizer_path;
    if (path && !options->tokenizer_path) TRY(tokenizer_source_of(path, &source, error));
    if (!options->tokenizer_path && !source) return LQ_OK;
    lq_tokenizer_options settings = LQ_TOKENIZER_OPTIONS_INIT;
    settings.prefix_dir = options->prefix_dir;
    return lq_tokenizer_open(path, &settings, tokenizer, error);
}

static lq_status read_generation_defaults(lq_model *model, lq_error *error) {
    model_spec *spec = &model->spec;
    if (!spec->traits.generation)
        return model_source_generation(&spec->source, &model->generation, &model->generation_origin,
                                       error);
    model->generation_origin = spec->traits.architecture;
    return json_parse(&spec->network.memory, span_from(spec->traits.generation), &model->generation,
                      error);
}

static void describe(lq_model *model) {
    const model_traits *traits = &model->spec.traits;
    lq_model_info *info = &model->info;
    info->architecture = traits->architecture;
    info->tasks = tasks_of(model->engine->heads, &model->recipes.classifying);
    info->batch_size = model->engine->fixed_rows;
    info->precision = model->precision;
    info->vocabulary = traits->vocabulary;
    info->context = traits->context;
    info->parameters = model->spec.parameters;
    info->labels = traits->labels;
    info->label_count = traits->label_count;
    info->takes_labels =
        info->tasks >> LQ_TASK_CLASSIFY & 1 && entailment_class(traits) != NOT_FOUND;
    info->width = lq_embedding_width(model, LQ_POOLING_DEFAULT);
    info->embedding_limit = info->width ? model->recipes.embedding.limit : 0;
    const json *samples = json_get(model->generation, "do_sample");
    info->samples = json_is(samples, JSON_BOOL) && samples->boolean;
}

/* Reads what is quick to read, so that its faults show before the weights are loaded. */
static lq_status read_settings(lq_model *model, unsigned heads, const lq_model_options *options,
                               lq_error *error) {
    if (heads >> HEAD_LOGITS & 1) TRY(read_generation_defaults(model, error));
    TRY(model_open_tokenizer(&model->spec.source, options, &model->tokenizer, error));
    return recipes_read(&model->spec, heads, model->tokenizer, &model->recipes, error);
}

/* A model that can do none of the tasks keeps its heads, so that it can say what it does do. */
static lq_status keep_wanted_heads(lq_model *model, uint64_t tasks, lq_error *error) {
    graph *network = &model->spec.network;
    const recipe *classifying = &model->recipes.classifying;
    if (!(tasks & tasks_of(graph_heads(network), classifying))) return LQ_OK;
    return graph_keep_heads(network, heads_for(tasks, classifying), error);
}

/* Back ends copy all the weights but the embeddings. A saved folder has them all in that file. */
static lq_status watch_embeddings(lq_model *model, lq_error *error) {
    const graph *network = &model->spec.network;
    const checkpoint *weights = model->spec.source.weights;
    for (value_id x = 1; weights && x < network->nodes.count; x++) {
        const graph_node *subject = &network->nodes.items[x];
        if (subject->kind != OP_EMBED) continue;
        size_t index = checkpoint_find(weights, network->weights.items[subject->weights[0]].name);
        if (index == NOT_FOUND) continue; // the architecture computed it
        const file_watch *watch = checkpoint_watch(weights, index);
        size_t count = model->watched.count;
        if (count && model->watched.items[count - 1].path == watch->path) continue;
        if (!array_push(&model->watched, *watch)) return fail_memory(error);
    }
    return LQ_OK;
}

/* ONNX Runtime maps external weights. */
static lq_status watch_external_weights(lq_model *model, const char *name, lq_error *error) {
    arena *memory = &model->spec.network.memory;
    const char *path = path_join(memory, model->spec.source.folder, name);
    file_watch watch;
    TRY(path ? file_watch_start(memory, path, &watch, error) : fail_memory(error));
    return array_push(&model->watched, watch) ? LQ_OK : fail_memory(error);
}

lq_status model_check_unchanged(const lq_model *model, lq_error *error) {
    for (size_t i = 0; i < model->watched.count; i++)
        TRY(file_watch_check(&model->watched.items[i], error));
    return LQ_OK;
}

static lq_status note_unknown_heads(lq_model *model, lq_error *error) {
    model_spec *spec = &model->spec;
    if (!spec->unknown_heads) return LQ_OK;
    model->info.notice =
        arena_printf(&spec->network.memory, "passing over the checkpoint's %s, which %s lacks",
                     spec->unknown_heads, spec->traits.architecture);
    return model->info.notice ? LQ_OK : fail_memory(error);
}

static lq_status load_checkpoint(lq_model *model, const char *path, const lq_model_options *options,
                                 lq_error *error) {
    const graph *network = &model->spec.network;
    spec_options wanted = {.random_weights = options->random_weights,
                           .adapter_path = options->adapter_path,
                           .runs_pairs = true};
    TRY(model_spec_open_with(path, wanted, &model->spec, error));
    if (options->layer != LQ_NO_LAYER)
        TRY(model_spec_choose_layer(&model->spec, options->layer, error));
    const backend_entry *entry = NULL;
    engine_options settings;
    TRY(engine_choose(&model->spec, options, &settings, &entry, error));
    model->precision = settings.precision;
    model->info.device = entry->device;
    TRY(read_settings(model, graph_heads(network), options, error));
    TRY(keep_wanted_heads(model, options->tasks, error));
    lq_status status = entry->open(network, &settings, &model->info, &model->engine, error);
    TRY(checkpoint_check_unchanged(model->spec.source.weights, error));
    TRY(in_context(error, status, "%s", path));
    if (model->spec.adapter) TRY(model_load_adapter(model, error));
    TRY(watch_embeddings(model, error));
    return note_unknown_heads(model, error);
}

static lq_status load_export(lq_model *model, const char *path, const lq_model_options *options,
                             lq_error *error) {
    graph_set chosen = {0};
    if (options->adapter_path) return refuse_adapter_on_export(error);
    TRY(exported_describe(path, options, &model->spec, &chosen, error));
    TRY(read_settings(model, graph_set_heads(&chosen), options, error));
    const char *device = options->device ? options->device : "cpu";
    model->info.device =
        arena_string(&model->spec.network.memory, (span){device, strcspn(device, ":")});
    if (!model->info.device) return fail_memory(error);
    TRY(exported_load(&chosen, &model->spec, options, &model->info, &model->engine, error));
    return chosen.weights ? watch_external_weights(model, chosen.weights, error) : LQ_OK;
}

static lq_status load(lq_model *model, const char *path, const lq_model_options *options,
                      lq_error *error) {
    isa chosen = ISA_PORTABLE;
    TRY(kernels_select(&chosen, error));
    model->set = kernels_for(chosen);
    model->precision = options->precision;
    // ONNX Runtime's devices are used only when they are named.
    lq_model_options as_export = *options;
    if (device_is_auto(options->device)) as_export.device = NULL;
    if (exported_at(path, &as_export))
        TRY(load_export(model, path, &as_export, error));
    else
        TRY(load_checkpoint(model, path, options, error));
    describe(model);
    return model_open_draft(model, path, options, error);
}

lq_status lq_model_open(const char *path, const lq_model_options *options, lq_model **model,
                        lq_error *error) {
    *model = NULL;
    lq_model_options settings = LQ_MODEL_OPTIONS_INIT;
    TRY(options_merge(&settings, options, error));
    if ((size_t)settings.precision >= PRECISION_COUNT)
        return fail(error, LQ_ERROR_ARGUMENT, "unknown precision %d", (int)settings.precision);
    lq_model *opened = calloc(1, sizeof *opened);
    if (!opened) return fail_memory(error);
    lq_status status = load(opened, path, &settings, error);
    if (status == LQ_OK)
        *model = opened;
    else
        lq_model_close(opened);
    return status;
}

void lq_model_close(lq_model *model) {
    if (!model) return;
    lq_model_close(model->draft);
    lq_adapter_close(model->adapter);
    if (model->engine) model->engine->methods->close_engine(model->engine);
    model_free_constraints(model);
    recipes_free(&model->recipes);
    lq_tokenizer_close(model->tokenizer);
    array_free(&model->watched);
    model_spec_close(&model->spec);
    free(model);
}

const lq_model_info *lq_model_get_info(const lq_model *model) {
    return &model->info;
}

const lq_tokenizer *lq_model_get_tokenizer(const lq_model *model) {
    return model->tokenizer;
}
