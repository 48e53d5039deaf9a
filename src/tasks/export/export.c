/* Exporting: a checkpoint becomes graphs, with all else that it takes to run them. */
#include "backends/onnx/onnx.h"
#include "backends/onnxruntime/onnxruntime.h"
#include "base/names.h"
#include "tasks/export/companions.h"
#include "tasks/export/destination.h"
#include "tasks/export/exported.h"
#include "tasks/export/verify.h"
#include "tasks/model.h"
#include "tasks/saved.h"

typedef struct export_job {
    const char *path;
    lq_export_options options;
    model_spec spec;
    onnx_subject subject;
    manifest contents; /* with one set */
    destination place;
    name_list files;
    lq_export_result outcome;
    bool leaves_words;
} export_job;

static void mix(uint64_t *hash, const void *bytes, size_t size) {
    const uint64_t pair[] = {*hash, span_hash((span){bytes, size})};
    *hash = span_hash((span){(const char *)pair, sizeof pair});
}

/* Release 0.1.0 had no heads for tokens, and its exports must still be known as the same model's.
 * Such a head's weights come last. */
static size_t fingerprinted_weights(const graph *network) {
    value_id head = network->heads[HEAD_TOKEN_CLASSES].value | network->heads[HEAD_SPANS].value;
    return head ? network->nodes.items[head].weights[0] : network->weights.count;
}

/* The config, and a few rows of every weight, which any training changes. */
static const char *fingerprint_of(model_spec *spec) {
    enum { SAMPLED_ROWS = 4 };
    uint64_t hash = 0;
    buffer scratch = {0};
    if (spec->source.config) json_write(&scratch, spec->source.config);
    mix(&hash, buffer_span(&scratch).data, scratch.size);
    scratch.size = 0;
    for (size_t i = 1; i < fingerprinted_weights(&spec->network); i++) {
        const weight *view = &spec->network.weights.items[i];
        size_t size = view->columns * sizeof(float);
        float *row = (float *)buffer_reserve(&scratch, size);
        for (size_t sample = 0; row && sample < SAMPLED_ROWS; sample++) {
            weight_read_row(view, (view->rows - 1) * sample / (SAMPLED_ROWS - 1), row);
            mix(&hash, row, size);
        }
        weight_release_rows(view, 0, view->rows);
    }
    bool failed = scratch.failed;
    buffer_free(&scratch);
    return failed ? NULL : arena_printf(&spec->network.memory, "%016llx", (unsigned long long)hash);
}

static unsigned published_heads(unsigned heads, const recipe_book *book) {
    if (!(heads >> HEAD_TARGET_HIDDEN & 1)) return heads & ~(1U << HEAD_WORDS);
    if (book->embedding.has_modules) return HIDDEN_HEADS;
    unsigned scoring = heads & heads_for(1U << LQ_TASK_CLASSIFY, &book->classifying);
    return scoring ? scoring : heads & -heads;
}

static lq_status find_wanted_heads(export_job *self, unsigned *wanted, lq_error *error) {
    unsigned heads = graph_heads(&self->spec.network);
    uint64_t tasks = self->options.tasks;
    recipe_book book = {0};
    recipes_read(&self->spec, heads, NULL, &book, NULL); // its faults show when the export is run
    *wanted = heads & (tasks ? heads_for(tasks, &book.classifying) : published_heads(heads, &book));
    unsigned possible = tasks_of(heads, &book.classifying);
    recipes_free(&book);
    for (size_t task = 0; task < TASK_COUNT; task++)
        if (tasks >> task & 1)
            TRY(task_check(self->spec.traits.architecture, possible, (lq_task)task, error));
    if (__builtin_popcount(*wanted & TARGET_HEADS) < 2 && *wanted) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT,
                "a decoder is exported for one use: to generate, to embed or to classify");
}

/* A decoder that only reads becomes an encoder's graph. */
static lq_status choose_heads(export_job *self, lq_error *error) {
    graph *network = &self->spec.network;
    if (self->options.layer != LQ_NO_LAYER)
        TRY(model_spec_choose_layer(&self->spec, self->options.layer, error));
    unsigned wanted = 0;
    TRY(find_wanted_heads(self, &wanted, error));
    self->leaves_words = graph_has(network, HEAD_WORDS) && !(wanted >> HEAD_WORDS & 1);
    TRY(graph_keep_heads(network, wanted | 1U << HEAD_HIDDEN, error));
    if (!(wanted & TARGET_HEADS) || wanted >> HEAD_LOGITS & 1) return LQ_OK;
    TRY(graph_check_nodes(network, onnx_supports, error));
    return graph_drop_caches(network, error);
}

static lq_status prepare_export(export_job *self, lq_error *error) {
    const lq_export_options *options = &self->options;
    model_spec *spec = &self->spec;
    if (options->math > LQ_MATH_FP16)
        return fail(error, LQ_ERROR_ARGUMENT, "unknown math %d", (int)options->math);
    if (exported_at(self->path, &(lq_model_options)LQ_MODEL_OPTIONS_INIT))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "%s is an export already: give the checkpoint that it was made from",
                    self->path);
    TRY(model_spec_open_with(self->path, (spec_options){.adapter_path = options->adapter_path},
                             spec, error));
    TRY(refuse_saved(spec, "export", error));
    TRY(choose_heads(self, error));
    const model_traits *traits = &spec->traits;
    const char *name = traits->variant_of ? traits->variant_of : traits->architecture;
    self->subject = (onnx_subject){.network = &spec->network,
                                   .architecture = name,
                                   .context = traits->context,
                                   .takes_types = traits->types > 1,
                                   .positions_follow_pad = traits->positions_follow_pad,
                                   .pad_id = traits->pad_id};
    self->subject.start_id = traits->start_id;
    if (traits->generation) TRY(unrolled_start_id(spec, &self->subject.start_id, error));
    graph_set set = {.math = options->math,
                     .opset = options->opset,
                     .seq_length = options->seq_length,
                     .batch_size = options->batch_size};
    TRY(onnx_choose_graphs(&spec->network.memory, &self->subject, &set, error));
    self->contents =
        (manifest){.fingerprint = fingerprint_of(spec),
                   .traits = *traits,
                   .parameters = spec->parameters,
                   .rope = spec->network.rotaries.items[graph_varying_rotary(&spec->network, 0)]};
    return self->contents.fingerprint && array_push(&self->contents.sets, set) ? LQ_OK
                                                                               : fail_memory(error);
}

static lq_status write_files(export_job *self, lq_error *error) {
    const lq_export_options *options = &self->options;
    const char *folder = self->place.stage.path;
    TRY(companions_copy(&self->spec, options->tokenizer_path, options->prefix_dir, folder,
                        &self->contents.tokenizer, error));
    TRY(companions_list(&self->spec.network.memory, folder, &self->contents.companions, error));
    for (size_t i = 0; i < self->contents.companions.count; i++)
        TRY(destination_admit(&self->place, self->contents.companions.items[i], error));
    graph_set *set = self->contents.sets.items;
    TRY(onnx_write(&self->spec.network.memory, &self->subject, set, folder, options->progress,
                   options->user, error));
    return set->weights ? destination_admit(&self->place, set->weights, error) : LQ_OK;
}

/* Copies the outcome and the names of the files into one block. */
static lq_status hand_over(export_job *self, lq_export_result **result, lq_error *error) {
    name_list *files = &self->files;
    const graph_set *set = self->contents.sets.items;
    bool fits = name_add_set(files, set);
    self->outcome.graph_count = files->count - (set->weights != NULL);
    for (size_t i = 0; i < self->contents.companions.count; i++)
        fits &= name_add(files, self->contents.companions.items[i]);
    fits &= name_add(files, MANIFEST_NAME);
    const char *notice = "";
    if (self->spec.skipped_heads)
        notice = arena_printf(&self->spec.network.memory,
                              "the export leaves out the checkpoint's %s, which loquo does not run",
                              self->spec.skipped_heads);
    if (notice && self->leaves_words)
        notice = arena_printf(&self->spec.network.memory,
                              "%s%sthe head that fills masks is exported only with `tasks` fill",
                              notice, *notice ? "; " : "");
    if (!notice) return fail_memory(error);
    size_t size = sizeof **result + files->count * sizeof(char *) + strlen(notice) + 1;
    for (size_t i = 0; i < files->count; i++) size += strlen(files->items[i]) + 1;
    *result = fits ? malloc(size) : NULL;
    if (!*result) return fail_memory(error);
    const char **names = (const char **)(*result + 1);
    char *text = (char *)(names + files->count);
    for (size_t i = 0; i < files->count; i++) {
        names[i] = text;
        text = stpcpy(text, files->items[i]) + 1;
    }
    **result = self->outcome;
    if (*notice) (*result)->notice = memcpy(text, notice, strlen(notice) + 1);
    (*result)->files = names;
    (*result)->file_count = files->count;
    return LQ_OK;
}

static lq_status run(export_job *self, const char *folder, lq_export_result **result,
                     lq_error *error) {
    const lq_export_options *options = &self->options;
    TRY(prepare_export(self, error));
    if (options->verify) TRY(onnxruntime_probe(options->device, error));
    TRY(destination_open(&self->place, folder, &self->contents, options->overwrite, error));
    TRY(write_files(self, error));
    TRY(checkpoint_check_unchanged(self->spec.source.weights, error));
    if (options->verify) {
        TRY(destination_describe(&self->place, &self->contents, error));
        TRY(verify_export(self->path, self->place.stage.path, options, &self->outcome, error));
    }
    TRY(hand_over(self, result, error));
    return destination_publish(&self->place, &self->contents, error);
}

lq_status lq_export(const char *path, const char *folder, const lq_export_options *options,
                    lq_export_result **result, lq_error *error) {
    export_job self = {.path = path,
                       .options = LQ_EXPORT_OPTIONS_INIT,
                       .outcome = {.difference = NAN, .tolerance = NAN}};
    lq_export_result *made = NULL;
    lq_status status = options_merge(&self.options, options, error);
    if (status == LQ_OK) status = run(&self, folder, &made, error);
    if (result) *result = status == LQ_OK ? made : NULL;
    if (!result || status != LQ_OK) free(made);
    array_free(&self.files);
    destination_close(&self.place);
    manifest_free(&self.contents);
    model_spec_close(&self.spec);
    return status;
}
