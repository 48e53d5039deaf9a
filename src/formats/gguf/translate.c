/* Finds a file's family, and applies its tables and what all families share. */
#include "formats/gguf/gguf.h"

#include "formats/gguf/translation.h"
#include "formats/model_source.h"

#include <ctype.h>
#include <stdio.h>

static const setting_rule shared_settings[] = {
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"feed_forward_length", "intermediate_size"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.head_count_kv", "num_key_value_heads"},
    {"attention.causal", "is_causal"},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
    // The tensors' shapes say these.
    {"attention.value_length", NULL},
    {"vocab_size", NULL},
    {0},
};

static lq_status find_family(const gguf_file *file, arena *memory, const gguf_family **found,
                             lq_error *error) {
    static const gguf_family *const lists[] = {gguf_llamas,   gguf_qwens,   gguf_gemmas,
                                               gguf_mixtures, gguf_hybrids, gguf_gpts,
                                               gguf_encoders};
    const json *general = NULL;
    TRY(gguf_section(file, "general.", memory, &general, error));
    const json *name = json_get(general, "architecture"), *type = json_get(general, "type");
    if (json_is(type, JSON_STRING) && !span_is(type->string, "model"))
        return fail(error, LQ_ERROR_UNSUPPORTED, "general.type is \"%.*s\": this is not a model",
                    SPAN_ARGS(type->string));
    TRY(json_expect(name, JSON_STRING, "general.architecture", error));
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (*found = lists[i]; (*found)->name; ++*found)
            if (span_is(name->string, (*found)->name)) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "general.architecture \"%.*s\" is not one that loquo reads from GGUF",
                SPAN_ARGS(name->string));
}

/* ---- The config ---- */

static void apply_settings(translation *t, const setting_rule *rules, member_list *object) {
    for (const setting_rule *rule = rules; rule && rule->stored; rule++) {
        const json *value = stored_value(t, rule->stored);
        if (!value || !rule->key) continue;
        put(t, object, rule->key,
            value->type == JSON_ARRAY ? as_size(stored_size(t, rule->stored, 0)) : *value);
    }
}

static size_t required_size(translation *t, const char *key) {
    size_t size = stored_size(t, key, 0);
    if (!size && t->status == LQ_OK)
        t->status = fail(t->error, LQ_ERROR_FORMAT, "%s.%s is missing or 0", t->family, key);
    return max_size(size, 1);
}

static void read_shape(translation *t) {
    size_t blocks = required_size(t, "block_count");
    size_t drafting = stored_size(t, "nextn_predict_layers", 0);
    if (drafting >= blocks || blocks > checkpoint_count(t->weights))
        refuse(t, "%s.block_count does not agree with the tensors", t->family);
    t->layers = t->status == LQ_OK ? blocks - drafting : 0;
    t->width = required_size(t, "embedding_length");
    t->heads = required_size(t, "attention.head_count");
    t->head_size = stored_size(t, "attention.key_length", t->width / t->heads);
    set(t, "num_hidden_layers", as_size(t->layers));
    set(t, "head_dim", as_size(t->head_size));
    const tensor *words = peek_tensor(t, "token_embd.weight", 0);
    if (words) set(t, "vocab_size", as_size(words->shape[0]));
    set(t, "tie_word_embeddings", as_flag(!peek_tensor(t, "output.weight", 0)));
    set(t, "attention_bias", as_flag(any_layer_has(t, "blk.#.attn_q.bias")));
}

static json listed_values(translation *t, const tensor *stored) {
    enum { MOST_PAIRS = 1 << 16 };
    size_t count = tensor_elements(stored);
    if (count > MOST_PAIRS) refuse(t, "tensor %s is too long for a rotary", stored->name);
    json *items = translation_alloc(t, count, sizeof *items);
    for (size_t i = 0; items && i < count; i++) items[i] = as_real(tensor_read(stored, i));
    return (json){.type = JSON_ARRAY, .items = items, .count = items ? count : 0};
}

/* LongRoPE divides each frequency by a factor. Llama 3's scaling is stored as such factors too,
 * which are then the same at every length. */
static void read_rope_factors(translation *t) {
    const tensor *always = use_tensor(t, "rope_freqs.weight", 0);
    const tensor *near = always ? always : use_tensor(t, "rope_factors_short.weight", 0);
    const tensor *far = always ? always : use_tensor(t, "rope_factors_long.weight", 0);
    if (!near && !far) return;
    json kind = member_of(&t->rope, "rope_type");
    if (kind.type == JSON_STRING && !span_is(kind.string, "default") &&
        !span_is(kind.string, "longrope"))
        refuse(t, "%s.rope.scaling.type is not supported beside tensor %s", t->family,
               (near ? near : far)->name);
    put(t, &t->rope, "rope_type", as_text("longrope"));
    if (near) put(t, &t->rope, "short_factor", listed_values(t, near));
    if (far) put(t, &t->rope, "long_factor", listed_values(t, far));
    put(t, &t->rope, "attention_factor", as_real(stored_real(t, "rope.scaling.attn_factor", 1)));
    if (always) put(t, &t->rope, "original_max_position_embeddings", AS_NULL);
}

static void read_rope(translation *t) {
    static const setting_rule rules[] = {
        {"rope.freq_base", "rope_theta"},
        {"rope.scaling.type", "rope_type"},
        {"rope.scaling.factor", "factor"},
        {"rope.scaling.original_context_length", "original_max_position_embeddings"},
        {"rope.scaling.yarn_attn_factor", "attention_factor"},
        {"rope.scaling.yarn_beta_fast", "beta_fast"},
        {"rope.scaling.yarn_beta_slow", "beta_slow"},
        {"rope.scaling.yarn_truncate", "truncate"},
        {"rope.scaling.finetuned", NULL},
        {0},
    };
    put(t, &t->rope, "rope_theta", as_real(1e4));
    apply_settings(t, rules, &t->rope);
    json kind = member_of(&t->rope, "rope_type");
    if (kind.type == JSON_NULL || (kind.type == JSON_STRING && span_is(kind.string, "none"))) {
        bool scales = kind.type == JSON_NULL && member_of(&t->rope, "factor").type != JSON_NULL;
        put(t, &t->rope, "rope_type", as_text(scales ? "linear" : "default"));
    }
    size_t turning = stored_size(t, "rope.dimension_count", t->head_size);
    double share = (double)turning / (double)max_size(t->head_size, 1);
    // The product is rounded down.
    if (share * (double)t->head_size < (double)turning) share = nextafter(share, INFINITY);
    put(t, &t->rope, "partial_rotary_factor", as_real(share));
    read_rope_factors(t);
}

static void read_pooling(translation *t) {
    // 0 is none, and the last is a classifier's.
    static const char *const modes[] = {NULL, "mean", "cls", "lasttoken", NULL};
    size_t mode = stored_size(t, "pooling_type", 0);
    if (mode >= COUNT_OF(modes))
        refuse(t, "%s.pooling_type %zu is unknown", t->family, mode);
    else if (modes[mode])
        set(t, CONFIG_POOLING, as_text(modes[mode]));
}

/* Converters write a 0 for a part that a model lacks. */
static void refuse_unused_values(translation *t) {
    for (size_t i = 0; i < t->file->values.count; i++) {
        const gguf_value *value = &t->file->values.items[i];
        size_t size = strlen(t->family);
        bool is_ours = span_starts_with(value->key, span_from(t->family)) &&
                       span_starts_with(span_after(value->key, size), SPAN("."));
        bool is_off = !value->is_list && !value->is_text && gguf_number(value, 0) == 0;
        if (is_ours && !t->values_used[i] && !is_off)
            refuse(t, "%.*s is not supported", SPAN_ARGS(value->key));
    }
}

/* ---- Tensors ---- */

/* If the name follows the pattern, this sets the translation's layer and suffix. */
static bool follows(translation *t, const char *name, const char *pattern) {
    t->layer = 0;
    for (; *pattern; pattern++) {
        if (*pattern == '#' && isdigit((unsigned char)*name)) {
            char *end = NULL;
            t->layer = strtoull(name, &end, 10);
            name = end;
        } else if (*pattern == '#' || *name++ != *pattern) {
            return false;
        }
    }
    t->suffix = name;
    return !*name || strcmp(name, ".weight") == 0 || strcmp(name, ".bias") == 0;
}

static const tensor_rule *find_rule(translation *t, const gguf_family *family, const char *name) {
    for (size_t i = 0; i < MOST_TABLES && family->tensors[i]; i++)
        for (const tensor_rule *rule = family->tensors[i]; rule->stored; rule++)
            if (follows(t, name, rule->stored)) return rule;
    return NULL;
}

static bool is_of_drafting_layer(translation *t, const char *name) {
    if (!span_starts_with(span_from(name), SPAN("blk."))) return false;
    size_t layer = strtoull(name + strlen("blk."), NULL, 10);
    return layer >= t->layers && layer - t->layers < stored_size(t, "nextn_predict_layers", 0);
}

static void translate_tensor(translation *t, const gguf_family *family, size_t index) {
    tensor view = *checkpoint_tensor(t->weights, index);
    t->tensors_used[index] |= is_of_drafting_layer(t, view.name);
    const tensor_rule *rule = t->tensors_used[index] ? NULL : find_rule(t, family, view.name);
    if (!rule || !rule->name) return;
    t->tensors_used[index] = true;
    char name[TENSOR_MAX_NAME];
    snprintf(name, sizeof name, "%s%s", rule->name, t->suffix);
    if (!*t->suffix) t->suffix = strrchr(view.name, '.');
    if (rule->undo)
        rule->undo(t, &view);
    else if (family->offset_gains && span_ends_with(span_from(name), SPAN("norm.weight")))
        less_one(t, &view);
    add_tensor(t, name, t->layer, &view);
}

static void translate_tensors(translation *t, const gguf_family *family) {
    size_t count = checkpoint_count(t->weights);
    for (size_t i = 0; i < count && t->status == LQ_OK; i++) translate_tensor(t, family, i);
    for (size_t i = 0; i < count; i++)
        if (!t->tensors_used[i])
            refuse(t, "tensor %s is no part of the %s models that loquo reads",
                   checkpoint_tensor(t->weights, i)->name, t->family);
}

static void translate(translation *t, const gguf_family *family, json *config) {
    set(t, "model_type", as_text(family->model_type));
    read_shape(t);
    apply_settings(t, shared_settings, &t->config);
    for (size_t i = 0; i < MOST_TABLES; i++) apply_settings(t, family->settings[i], &t->config);
    read_rope(t);
    read_pooling(t);
    if (family->complete && t->status == LQ_OK) family->complete(t);
    if (t->rope.count) set(t, "rope_parameters", as_object(t, &t->rope));
    refuse_unused_values(t);
    translate_tensors(t, family);
    *config = as_object(t, &t->config);
}

lq_status gguf_translate(checkpoint *weights, arena *memory, const json **config, lq_error *error) {
    const gguf_file *file = checkpoint_gguf(weights);
    if (!checkpoint_count(weights))
        return fail(error, LQ_ERROR_FORMAT, "this GGUF file holds no weights");
    const gguf_family *family = NULL;
    TRY(find_family(file, memory, &family, error));
    translation t = {
        .weights = weights, .file = file, .memory = memory, .error = error, .family = family->name};
    t.values_used = translation_alloc(&t, file->values.count, sizeof(bool));
    t.tensors_used = translation_alloc(&t, checkpoint_count(weights), sizeof(bool));
    json *written = translation_alloc(&t, 1, sizeof *written);
    if (written) translate(&t, family, written);
    if (t.status == LQ_OK) {
        checkpoint_replace(weights, &t.tensors);
        *config = written;
    }
    tensor_list_free(&t.tensors);
    array_free(&t.config);
    array_free(&t.rope);
    array_free(&t.known_orders);
    map_free(&t.orders);
    return t.status;
}
