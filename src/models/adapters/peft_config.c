/* Reads adapter_config.json. The tensors say which modules are adapted, and the config by how much.
 */
#include "base/size.h"
#include "models/adapters/peft.h"
#include "tokenizer/pattern.h"

#include <math.h>

enum { DEFAULT_RANK = 8, DEFAULT_ALPHA = 8 };

static bool is_among(span name, const char *const *names) {
    for (; *names; names++)
        if (span_is(name, *names)) return true;
    return false;
}

/* These are read here, or concern only training, or choose tensors that the file then holds. */
static const char *const known_settings[] = {"peft_type",
                                             "task_type",
                                             "r",
                                             "lora_alpha",
                                             "use_rslora",
                                             "rank_pattern",
                                             "alpha_pattern",
                                             "init_lora_weights",
                                             "ensure_weight_tying",
                                             "base_model_name_or_path",
                                             "revision",
                                             "auto_mapping",
                                             "peft_version",
                                             "inference_mode",
                                             "lora_dropout",
                                             "runtime_config",
                                             "eva_config",
                                             "loftq_config",
                                             "corda_config",
                                             "astra_config",
                                             "lora_ga_config",
                                             "megatron_core",
                                             "qalora_group_size",
                                             "lorap_lr_ratio",
                                             "lorap_emb_lr",
                                             "target_modules",
                                             "exclude_modules",
                                             "layers_to_transform",
                                             "layers_pattern",
                                             "modules_to_save",
                                             "bias",
                                             "fan_in_fan_out",
                                             NULL};

/* Each of PEFT's variants is switched on by a setting of its own. */
static bool is_off(const json *value) {
    bool is_container = value->type == JSON_ARRAY || value->type == JSON_OBJECT;
    return value->type == JSON_NULL || (value->type == JSON_BOOL && !value->boolean) ||
           (is_container && !value->count);
}

static lq_status check_initialization(const json *config, lq_error *error) {
    static const char *const harmless[] = {"gaussian", "eva", "orthogonal", NULL};
    const json *method = json_get(config, "init_lora_weights");
    if (!json_is(method, JSON_STRING) || is_among(method->string, harmless)) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "init_lora_weights \"%.*s\" is not supported, since such an adapter is for changed "
                "weights: save it with PEFT's path_initial_model_for_weight_conversion, or merged",
                SPAN_ARGS(method->string));
}

static lq_status read_task(const json *config, peft_adapter *adapter, lq_error *error) {
    static const char *const tasks[][2] = {{"CAUSAL_LM"},
                                           {"SEQ_2_SEQ_LM"},
                                           {"FEATURE_EXTRACTION"},
                                           {"SEQ_CLS", "ForSequenceClassification"},
                                           {"TOKEN_CLS", "ForTokenClassification"},
                                           {"QUESTION_ANS", "ForQuestionAnswering"}};
    span task = {0};
    TRY(json_read_string(config, "task_type", &task, error));
    // Without a task, PEFT records the class.
    const json *recorded = json_get(json_get(config, "auto_mapping"), "base_model_class");
    span class_name = !task.data && json_is(recorded, JSON_STRING) ? recorded->string : SPAN("");
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        if (!span_is(task, tasks[i][0]) &&
            !(tasks[i][1] && span_ends_with(class_name, span_from(tasks[i][1]))))
            continue;
        adapter->class_name = tasks[i][1];
        return LQ_OK;
    }
    if (!task.data) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED, "task_type \"%.*s\" is not supported",
                SPAN_ARGS(task));
}

lq_status peft_read_settings(const json *config, peft_adapter *adapter, lq_error *error) {
    span type = {0};
    TRY(json_read_string(config, "peft_type", &type, error));
    if (!type.data) return fail(error, LQ_ERROR_FORMAT, "peft_type is missing");
    if (!span_is(type, "LORA"))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "peft_type \"%.*s\" is not supported: only LORA is", SPAN_ARGS(type));
    for (size_t i = 0; i < config->count; i++)
        if (!is_among(config->items[i].key, known_settings) && !is_off(&config->items[i]))
            return fail(error, LQ_ERROR_UNSUPPORTED,
                        "%.*s is not supported: merge this adapter into its base with PEFT",
                        SPAN_ARGS(config->items[i].key));
    TRY(check_initialization(config, error));
    TRY(json_read_bool(config, "ensure_weight_tying", &adapter->keeps_ties, error));
    return read_task(config, adapter, error);
}

/* Gives a value to each pair that has none yet, and whose module's name ends in a match. */
static lq_status apply_pattern(peft_adapter *adapter, const json *entry, double *values,
                               lq_error *error) {
    if (!json_is_number(entry) || !isfinite(json_number(entry)))
        return fail(error, LQ_ERROR_FORMAT, "its value must be a number");
    const char *whole = arena_printf(&adapter->memory, "\\A(?:.*\\.)?(?:%s)\\z", entry->key.data);
    pattern sought;
    TRY(whole ? pattern_from_regex(&sought, span_from(whole), error) : fail_memory(error));
    lq_status status = LQ_OK;
    for (size_t i = 0; i < adapter->pairs.count && status == LQ_OK; i++) {
        if (!isnan(values[i])) continue;
        search matches = {.sought = &sought, .text = span_from(adapter->pairs.items[i].module)};
        if (search_next(&matches)) values[i] = json_number(entry);
        status = search_end(&matches, error);
    }
    pattern_free(&sought);
    return status;
}

/* A number for each pair: that of the first pattern that matches, or else the general one. */
static lq_status read_for_pairs(const json *config, const char *const keys[2], double general,
                                peft_adapter *adapter, double **found, lq_error *error) {
    TRY(json_read_number(config, keys[0], &general, error));
    const json *patterns = json_get(config, keys[1]);
    if (patterns) TRY(json_expect(patterns, JSON_OBJECT, keys[1], error));
    if (patterns && patterns->count > PEFT_MOST_PATTERNS)
        return fail(error, LQ_ERROR_FORMAT, "%s is past the limit of %d patterns", keys[1],
                    PEFT_MOST_PATTERNS);
    double *values = *found = arena_new(&adapter->memory, double, adapter->pairs.count);
    if (!values) return fail_memory(error);
    for (size_t i = 0; i < adapter->pairs.count; i++) values[i] = NAN;
    for (size_t i = 0; patterns && i < patterns->count; i++)
        TRY(in_context(error, apply_pattern(adapter, &patterns->items[i], values, error),
                       "%s: \"%.*s\"", keys[1], SPAN_ARGS(patterns->items[i].key)));
    for (size_t i = 0; i < adapter->pairs.count; i++)
        if (isnan(values[i])) values[i] = general;
    return LQ_OK;
}

lq_status peft_scale_pairs(const json *config, peft_adapter *adapter, lq_error *error) {
    double *ranks = NULL, *alphas = NULL;
    bool stabilized = false;
    TRY(json_read_bool(config, "use_rslora", &stabilized, error));
    TRY(read_for_pairs(config, (const char *[]){"r", "rank_pattern"}, DEFAULT_RANK, adapter, &ranks,
                       error));
    TRY(read_for_pairs(config, (const char *[]){"lora_alpha", "alpha_pattern"}, DEFAULT_ALPHA,
                       adapter, &alphas, error));
    for (size_t i = 0; i < adapter->pairs.count; i++) {
        lora_pair *pair = &adapter->pairs.items[i];
        size_t rank = pair->a->shape[0];
        if (ranks[i] != (double)rank)
            return fail(error, LQ_ERROR_FORMAT,
                        "r and rank_pattern give %s a rank of %g, but its tensors have %zu",
                        pair->module, ranks[i], rank);
        if (rank > PEFT_MOST_RANK)
            return fail(error, LQ_ERROR_UNSUPPORTED, "a rank of %zu is past the limit of %d", rank,
                        PEFT_MOST_RANK);
        double scale = alphas[i] / (stabilized ? sqrt(ranks[i]) : ranks[i]);
        if (!(fabs(scale) <= 0x1p64))
            return fail(error, LQ_ERROR_FORMAT, "lora_alpha or alpha_pattern is out of range");
        pair->scale = (float)scale;
    }
    return LQ_OK;
}
