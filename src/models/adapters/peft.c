#include "models/adapters/peft.h"

#include "base/adapter_folder.h"
#include "base/file.h"
#include "base/size.h"

static bool remove_suffix(span *name, const char *suffix) {
    if (!span_ends_with(*name, span_from(suffix))) return false;
    name->size -= strlen(suffix);
    return true;
}

static lq_status add_factor(peft_adapter *self, map *modules, span module, const tensor *stored,
                            size_t kind, lq_error *error) {
    bool is_b = kind % 2, of_table = kind / 2;
    if (stored->rank != 2)
        return fail(error, LQ_ERROR_UNSUPPORTED, "it is no matrix, so its module is not linear");
    if (map_get(modules, module) == NOT_FOUND) {
        lora_pair added = {.module = arena_string(&self->memory, module), .of_table = of_table};
        if (!added.module || !map_put(modules, module, self->pairs.count) ||
            !array_push(&self->pairs, added))
            return fail_memory(error);
    }
    lora_pair *pair = &self->pairs.items[map_get(modules, module)];
    const tensor **place = is_b ? &pair->b : &pair->a;
    if (*place || pair->of_table != of_table)
        return fail(error, LQ_ERROR_FORMAT, "its module has another such matrix");
    *place = stored;
    return LQ_OK;
}

static lq_status add_saved(peft_adapter *self, span name, const tensor *stored, lq_error *error) {
    const span wrapped = SPAN(".base_layer.");
    size_t at = span_find(name, wrapped);
    saved_tensor added = {.name = name.data, .stored = stored, .in_place = at != NOT_FOUND};
    if (at != NOT_FOUND)
        added.name = arena_printf(&self->memory, "%.*s.%s", (int)at, name.data,
                                  name.data + at + wrapped.size);
    return added.name && array_push(&self->saved, added) ? LQ_OK : fail_memory(error);
}

static lq_status add_tensor(peft_adapter *self, map *modules, const tensor *stored,
                            lq_error *error) {
    static const char *const factors[] = {".lora_A.weight", ".lora_B.weight", ".lora_embedding_A",
                                          ".lora_embedding_B"};
    const span prefix = SPAN("base_model.model.");
    span name = span_from(stored->name);
    if (span_starts_with(name, prefix)) name = span_after(name, prefix.size);
    if (!tensor_elements(stored))
        return fail(error, LQ_ERROR_FORMAT,
                    "it is empty, as when a sharded model is saved without being gathered");
    if (!dtype_is_float(stored->type))
        return fail(error, LQ_ERROR_UNSUPPORTED, "it is of type %s, not a float",
                    dtype_name(stored->type));
    for (size_t kind = 0; kind < COUNT_OF(factors); kind++)
        if (remove_suffix(&name, factors[kind]))
            return add_factor(self, modules, name, stored, kind, error);
    if (span_find(name, SPAN(".lora_")) != NOT_FOUND)
        return fail(error, LQ_ERROR_UNSUPPORTED, "it is no part of a plain LoRA adapter");
    // Some releases of PEFT also saved the module that a saved one stands in for, and a second
    // copy.
    if (span_find(name, SPAN(".original_module.")) != NOT_FOUND ||
        span_find(name, SPAN(".modules_to_save.")) != NOT_FOUND)
        return LQ_OK;
    return add_saved(self, name, stored, error);
}

static lq_status check_pair(const lora_pair *pair, lq_error *error) {
    if (!pair->a || !pair->b)
        return fail(error, LQ_ERROR_FORMAT, "%s has no matrix %s", pair->module,
                    pair->a ? "B" : "A");
    if (pair->a->shape[0] == pair->b->shape[1]) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s has a rank of %zu in A, and of %zu in B", pair->module,
                pair->a->shape[0], pair->b->shape[1]);
}

static lq_status sort_tensors(peft_adapter *self, lq_error *error) {
    size_t count = checkpoint_count(self->weights);
    if (count > PEFT_MOST_TENSORS)
        return fail(error, LQ_ERROR_FORMAT, "past the limit of %d tensors", PEFT_MOST_TENSORS);
    map modules = {0};
    lq_status status = LQ_OK;
    for (size_t i = 0; i < count && status == LQ_OK; i++) {
        const tensor *stored = checkpoint_tensor(self->weights, i);
        status =
            in_context(error, add_tensor(self, &modules, stored, error), "tensor %s", stored->name);
    }
    map_free(&modules);
    TRY(status);
    for (size_t i = 0; i < self->pairs.count; i++) TRY(check_pair(&self->pairs.items[i], error));
    return self->pairs.count ? LQ_OK : fail(error, LQ_ERROR_FORMAT, "it holds no LoRA matrices");
}

static lq_status open_weights(peft_adapter *self, lq_error *error) {
    const char *name = "adapter_model.safetensors";
    if (!folder_has(self->folder, name) && folder_has(self->folder, "adapter_model.bin"))
        name = "adapter_model.bin";
    const char *path = path_join(&self->memory, self->folder, name);
    TRY(path ? checkpoint_open_file(path, &self->weights, error) : fail_memory(error));
    return in_context(error, sort_tensors(self, error), "%s", path);
}

static lq_status load(peft_adapter *self, const char *path, lq_error *error) {
    if (!path_exists(path)) return fail_errno(error, path);
    path = arena_string(&self->memory, span_from(path));
    TRY(path ? adapter_folder_of(&self->memory, path, &self->folder, error) : fail_memory(error));
    if (!self->folder)
        return fail(error, LQ_ERROR_IO, "%s is no PEFT adapter: it has no " ADAPTER_CONFIG, path);
    const char *config_path = path_join(&self->memory, self->folder, ADAPTER_CONFIG);
    const json *config = NULL;
    TRY(config_path ? json_load(&self->memory, config_path, &config, error) : fail_memory(error));
    TRY(json_expect(config, JSON_OBJECT, config_path, error));
    TRY(in_context(error, peft_read_settings(config, self, error), "%s", config_path));
    TRY(open_weights(self, error));
    return in_context(error, peft_scale_pairs(config, self, error), "%s", config_path);
}

lq_status peft_open(const char *path, peft_adapter **opened, lq_error *error) {
    *opened = calloc(1, sizeof **opened);
    if (!*opened) return fail_memory(error);
    lq_status status = load(*opened, path, error);
    if (status == LQ_OK) return LQ_OK;
    peft_close(*opened);
    *opened = NULL;
    return status;
}

void peft_close(peft_adapter *adapter) {
    if (!adapter) return;
    checkpoint_close(adapter->weights);
    array_free(&adapter->pairs);
    array_free(&adapter->saved);
    arena_free(&adapter->memory);
    free(adapter);
}
