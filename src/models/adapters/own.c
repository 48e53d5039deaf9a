/* A model's own adapter, which may change what the model is: its head, its vocabulary and its
 * tokenizer. */
#include "base/adapter_folder.h"
#include "base/file.h"
#include "base/hub_cache.h"
#include "models/adapters/adapters.h"
#include "models/adapters/pairs.h"
#include "models/common/builder.h"

static lq_status find_base(peft_adapter *adapter, const char **path, lq_error *error) {
    adapter_base base;
    TRY(adapter_folder_base(&adapter->memory, adapter->folder, &base, error));
    *path = base.name;
    if (path_exists(base.name)) return LQ_OK;
    TRY(hub_cache_find(&adapter->memory, NULL, base.name, base.revision ? base.revision : "main",
                       path, error));
    if (*path) return LQ_OK;
    return fail(
        error, LQ_ERROR_IO,
        "%s: its base, %.200s, is no folder and is not in the hub's cache: open that model, "
        "with this as its `adapter_path`",
        adapter->folder, base.name);
}

lq_status adapter_open_own(model_spec *spec, const char **path, const char *adapter_path,
                           lq_error *error) {
    const char *folder = NULL;
    TRY(adapter_folder_of(&spec->source.memory, *path, &folder, error));
    if (folder && adapter_path && strcmp(folder, adapter_path) != 0)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "%s is an adapter already, and takes no other `adapter_path`", folder);
    if (!folder && !adapter_path) return LQ_OK;
    TRY(peft_open(folder ? folder : adapter_path, &spec->adapter, error));
    return folder ? find_base(spec->adapter, path, error) : LQ_OK;
}

/* Replaces `*object` with a copy that has this member, or that lacks it if `value` is NULL. */
static lq_status set_member(arena *memory, const json **object, const char *key, const json *value,
                            lq_error *error) {
    json *copy = arena_new(memory, json, (*object)->count + 2);
    if (!copy) return fail_memory(error);
    *copy = (json){.type = JSON_OBJECT, .items = copy + 1};
    for (size_t i = 0; i < (*object)->count; i++)
        if (!span_is((*object)->items[i].key, key)) copy[++copy->count] = (*object)->items[i];
    if (value) {
        copy[++copy->count] = *value;
        copy[copy->count].key = span_from(key);
    }
    *object = copy;
    return LQ_OK;
}

/* resize_token_embeddings leaves no trace but the size of the table. */
static lq_status follow_vocabulary(model_source *source, const saved_tensor *saved,
                                   lq_error *error) {
    const json *size = json_get(source->config, "vocab_size");
    const tensor *before = &saved->original, *after = saved->stored;
    if (!json_is(size, JSON_INTEGER) || before->rank != 2 || after->rank != 2 ||
        before->shape[0] != (size_t)size->integer || before->shape[0] == after->shape[0])
        return LQ_OK;
    json resized = {.type = JSON_INTEGER, .integer = (int64_t)after->shape[0]};
    const json *text = json_get(source->config, "text_config");
    if (json_is(text, JSON_OBJECT)) {
        TRY(set_member(&source->memory, &text, "vocab_size", &resized, error));
        TRY(set_member(&source->memory, &source->config, "text_config", text, error));
    }
    return set_member(&source->memory, &source->config, "vocab_size", &resized, error);
}

/* PEFT saves no labels, but some people put the model's config.json beside the adapter. */
static lq_status follow_task(model_source *source, const peft_adapter *adapter, bool has_new_head,
                             lq_error *error) {
    static const char *const keys[] = {"id2label", "label2id", "num_labels", "problem_type"};
    arena *memory = &source->memory;
    const json *beside = NULL;
    TRY(json_load_optional(memory, adapter->folder, "config.json", &beside, error));
    for (size_t i = 0; (beside || has_new_head) && i < COUNT_OF(keys); i++)
        TRY(set_member(memory, &source->config, keys[i], json_get(beside, keys[i]), error));
    json *name = arena_new(memory, json, 1);
    if (!name) return fail_memory(error);
    *name = (json){.type = JSON_STRING, .string = span_from(adapter->class_name)};
    return set_member(memory, &source->config, "architectures",
                      &(json){.type = JSON_ARRAY, .items = name, .count = 1}, error);
}

static lq_status put_saved(model_spec *spec, tensor_index *index, bool *reshapes, lq_error *error) {
    const peft_adapter *adapter = spec->adapter;
    for (size_t i = 0; i < adapter->saved.count; i++) {
        saved_tensor *saved = &adapter->saved.items[i];
        const char *key = tensor_key(&index->memory, saved->name, "");
        if (!key) return fail_memory(error);
        base_tensor target = tensor_index_find(index, key);
        tensor view = *saved->stored;
        view.name = target.name ? target.name : saved->name;
        if (target.stored) saved->original = *target.stored;
        TRY(checkpoint_put(spec->source.weights, &view, adapter->weights, error));
        const json *before = spec->source.config;
        TRY(follow_vocabulary(&spec->source, saved, error));
        *reshapes |= before == spec->source.config && saved->original.shape[0] != view.shape[0];
    }
    return LQ_OK;
}

lq_status adapter_overlay(model_spec *spec, lq_error *error) {
    const peft_adapter *adapter = spec->adapter;
    model_source *source = &spec->source;
    if (!source->config || (adapter->saved.count && !source->weights))
        return fail(error, LQ_ERROR_UNSUPPORTED, "%s has no %s for the adapter to change",
                    source->path, source->config ? "weights" : "config");
    if (adapter_folder_has_tokenizer(adapter->folder)) source->tokenizer_path = adapter->folder;
    if (folder_has(adapter->folder, "modules.json")) source->folder = adapter->folder;
    tensor_index index;
    bool reshapes = false;
    lq_status status = tensor_index_open(&index, spec, error);
    if (status == LQ_OK) status = put_saved(spec, &index, &reshapes, error);
    tensor_index_close(&index);
    TRY(status);
    return adapter->class_name ? follow_task(source, adapter, reshapes, error) : LQ_OK;
}

static lq_status merge_tensor(model_spec *spec, tensor_index *index, lora_pair *pair,
                              lq_error *error) {
    const char *key = tensor_key(&index->memory, pair->module, ".weight");
    base_tensor target;
    TRY(key ? pair_find_tensor(index, pair, key, &target, error) : fail_memory(error));
    if (!target.stored || pair_can_run(&spec->network, target)) return LQ_OK;
    tensor merged = *target.stored;
    TRY(pair_merge(pair, &merged, pair->of_table, &spec->source.memory, error));
    pair->merged = true;
    return checkpoint_put(spec->source.weights, &merged, spec->source.weights, error);
}

lq_status adapter_merge_tensors(model_spec *spec, bool *stale, lq_error *error) {
    tensor_index index;
    lq_status status = tensor_index_open(&index, spec, error);
    for (size_t i = 0; status == LQ_OK && i < spec->adapter->pairs.count; i++) {
        status = merge_tensor(spec, &index, &spec->adapter->pairs.items[i], error);
        *stale |= spec->adapter->pairs.items[i].merged;
    }
    tensor_index_close(&index);
    return status;
}

/* Every table that the head was tied to follows it. */
static bool follow_head(const graph *network, const saved_tensor *head, change_list *changes) {
    weight now = network->weights.items[network->nodes.items[word_head(network)].weights[0]];
    weight before = head->original.data ? weight_of(&head->original) : now;
    for (value_id x = 1; x < network->nodes.count; x++) {
        const graph_node *subject = &network->nodes.items[x];
        const weight *table = &network->weights.items[subject->weights[0]];
        if (subject->kind != OP_EMBED || subject->index != INPUT_IDS || table->rows != now.rows ||
            table->columns != now.columns || (head->original.data && !weight_equal(table, &before)))
            continue;
        if (!array_push(changes, ((node_change){.node = x, .weights = {now}}))) return false;
    }
    return true;
}

/* A saved module is a copy, so a module that was tied to it keeps the old weights. One that is
 * saved in place stays tied. */
static lq_status settle_ties(model_spec *spec, change_list *changes, lq_error *error) {
    const graph *network = &spec->network;
    const peft_adapter *adapter = spec->adapter;
    const saved_tensor *head = NULL, *table = NULL;
    value_id x = word_head(network);
    if (adapter->keeps_ties || !x) return LQ_OK;
    const weight *shared = &network->weights.items[network->nodes.items[x].weights[0]];
    for (size_t i = 0; i < adapter->saved.count; i++) {
        const saved_tensor *saved = &adapter->saved.items[i];
        const char *key = tensor_key(&spec->source.memory, saved->name, "");
        if (!key) return fail_memory(error);
        if (strcmp(key, HEAD_KEY) == 0)
            head = saved;
        else if (saved->stored->data == shared->data)
            table = saved;
    }
    bool fits = true;
    if (head && head->in_place)
        fits = follow_head(network, head, changes);
    else if (table && !head && !table->in_place && table->original.shape[0] == shared->rows &&
             table->original.shape[1] == shared->columns)
        fits = array_push(changes,
                          ((node_change){.node = x, .weights = {weight_of(&table->original)}}));
    TRY(fits ? LQ_OK : fail_memory(error));
    return changes->count ? graph_apply_changes(&spec->network, changes, error) : LQ_OK;
}

lq_status adapter_finish_graph(model_spec *spec, bool runs_pairs, lq_error *error) {
    change_list changes = {0};
    lq_status status = settle_ties(spec, &changes, error);
    changes.count = 0;
    if (status == LQ_OK)
        status = adapter_changes(spec, spec->adapter, !runs_pairs, &spec->network.memory, &changes,
                                 error);
    if (status == LQ_OK && !runs_pairs)
        status = graph_apply_changes(&spec->network, &changes, error);
    array_free(&changes);
    return status;
}
