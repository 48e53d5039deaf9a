#include "tasks/export/exported.h"

#include "backends/onnxruntime/onnxruntime.h"
#include "base/file.h"

static bool names_graph(const char *path) {
    return span_ends_with(span_from(path), SPAN(".onnx")) && path_is_file(path);
}

bool exported_at(const char *path, const lq_model_options *options) {
    arena memory = {0};
    const char *folder = names_graph(path) ? path_parent(&memory, path) : path;
    bool found = !folder || folder_has(folder, MANIFEST_NAME); // if in doubt, loading tells
    arena_free(&memory);
    if (!found || options->device || names_graph(path)) return found;
    checkpoint *weights = NULL;
    found = checkpoint_open(path, &weights, NULL) != LQ_OK;
    checkpoint_close(weights);
    return found;
}

/* How ill a size suits the one that is wanted, or 0 for none. An exact one is best, and then a
 * dynamic one. Otherwise the least that will do, or else the largest. */
static size_t misfit(size_t size, size_t wanted) {
    if (!size) return 1;
    if (wanted && size >= wanted) return 2 * (size - wanted);
    return SIZE_MAX - size;
}

static bool suits_better(const graph_set *set, const graph_set *other,
                         const lq_model_options *options) {
    if (set->seq_length != other->seq_length)
        return misfit(set->seq_length, options->seq_length) <
               misfit(other->seq_length, options->seq_length);
    return misfit(set->batch_size, options->batch_size) <
           misfit(other->batch_size, options->batch_size);
}

static bool has_graph(const graph_set *set, const char *name) {
    for (graph_role role = 0; role < ROLES; role++)
        if (set->graphs[role] && strcmp(set->graphs[role], name) == 0) return true;
    return false;
}

static lq_status choose_set(const manifest *found, const char *path,
                            const lq_model_options *options, graph_set *chosen, lq_error *error) {
    const graph_set *best = NULL;
    for (const graph_set *set = found->sets.items; set < found->sets.items + found->sets.count;
         set++) {
        if (names_graph(path) && !has_graph(set, path_name(path))) continue;
        if (!best || suits_better(set, best, options)) best = set;
    }
    if (!best)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "%s is not among the exports in " MANIFEST_NAME
                    ", and loquo runs no other graphs",
                    path);
    *chosen = *best;
    return LQ_OK;
}

static lq_status adopt(const manifest *found, model_spec *spec, graph_set *chosen,
                       lq_error *error) {
    arena *memory = &spec->network.memory;
    spec->traits = found->traits;
    if (chosen->seq_length) spec->traits.context = chosen->seq_length;
    if (!chosen->graphs[ROLE_ENCODE] && !chosen->graphs[ROLE_CLASSIFY]) spec->traits.width = 0;
    spec->parameters = found->parameters;
    // An export has no nodes. Its graph holds only what the tasks read.
    TRY(graph_start(&spec->network, error));
    TRY(graph_add_rotary(&spec->network, &found->rope, &(rotary_id){0}, error));
    // Its graphs find the one row themselves.
    spec->network.heads[HEAD_CLASSES].rows.rule = ROWS_FIRST;
    spec->network.heads[HEAD_POOLED].rows.rule = ROWS_FIRST;
    if (chosen->further_head == HEAD_POOLED) spec->traits.pooled_width = chosen->further_width;
    if (found->tokenizer) {
        bool whole = strcmp(found->tokenizer, ".") == 0;
        spec->source.tokenizer_path =
            whole ? spec->source.folder : path_join(memory, spec->source.folder, found->tokenizer);
        if (!spec->source.tokenizer_path) return fail_memory(error);
    }
    if (spec->traits.generation) return LQ_OK;
    return model_source_read_config(&spec->source, error);
}

lq_status exported_describe(const char *path, const lq_model_options *options, model_spec *spec,
                            graph_set *chosen, lq_error *error) {
    if (options->precision != LQ_PRECISION_EXACT || options->random_weights)
        return fail(error, LQ_ERROR_ARGUMENT, "%s is an export, which runs as it was written: %s",
                    path,
                    options->random_weights ? "it has no random weights"
                                            : "`precision` is for a checkpoint");
    if (options->layer != LQ_NO_LAYER)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "%s is an export: choose its `layer` as it is written", path);
    arena *memory = &spec->network.memory;
    TRY(model_source_locate(&spec->source, path, error));
    manifest found = {0};
    lq_status status = manifest_load(memory, spec->source.folder, &found, error);
    if (status == LQ_OK) status = choose_set(&found, path, options, chosen, error);
    if (status == LQ_OK) status = adopt(&found, spec, chosen, error);
    manifest_free(&found);
    return status;
}

lq_status unrolled_start_id(model_spec *spec, int32_t *id, lq_error *error) {
    const json *settings = NULL;
    int64_t number = 0;
    if (spec->traits.generation)
        TRY(json_parse(&spec->network.memory, span_from(spec->traits.generation), &settings,
                       error));
    TRY(json_read_integer(settings, "decoder_start_token_id", &number, error));
    *id = (int32_t)number;
    return LQ_OK;
}

lq_status exported_load(const graph_set *chosen, model_spec *spec, const lq_model_options *options,
                        lq_model_info *info, engine **opened, lq_error *error) {
    const model_traits *traits = &spec->traits;
    runtime_options settings = {
        .folder = spec->source.folder,
        .set = *chosen,
        .vocabulary = traits->vocabulary,
        .width = chosen->graphs[ROLE_CLASSIFY] ? traits->label_count : traits->width,
        .network = &spec->network,
        .device = options->device,
        .threads = options->threads,
    };
    TRY(unrolled_start_id(spec, &settings.start_id, error));
    return onnxruntime_open(&settings, info, opened, error);
}
