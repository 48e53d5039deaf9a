/* The rotary settings of config.json, with transformers' defaults and order of precedence. */
#include "graph/rotary.h"

#include "base/json_merge.h"
#include "base/size.h"

static const struct {
    const char *name;
    rotary_kind kind;
} kinds[] = {
    {"default", ROTARY_PLAIN},   {"linear", ROTARY_LINEAR},
    {"dynamic", ROTARY_DYNAMIC}, {"llama3", ROTARY_LLAMA3},
    {"yarn", ROTARY_YARN},       {"longrope", ROTARY_LONGROPE},
    {"su", ROTARY_LONGROPE},     {"proportional", ROTARY_PROPORTIONAL},
};

static lq_status read_kind(const json *scaling, bool takes_mrope, rotary_kind *kind,
                           lq_error *error) {
    span name = SPAN("default");
    TRY(json_read_string(scaling, "type", &name, error));
    TRY(json_read_string(scaling, "rope_type", &name, error));
    if (takes_mrope && span_is(name, "mrope")) name = SPAN("default");
    /* The first Phi-3 checkpoints call LongRoPE "su" or "yarn". */
    if (span_is(name, "yarn") && json_get(scaling, "long_factor")) name = SPAN("longrope");
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!span_is(name, kinds[i].name)) continue;
        *kind = kinds[i].kind;
        return LQ_OK;
    }
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "rope_type \"%.*s\" is not supported: the kinds are default, linear, dynamic, "
                "llama3, yarn, longrope and proportional",
                SPAN_ARGS(name));
}

/* Keys that change the result in other implementations, and so must not be passed over. */
static lq_status refuse_foreign_keys(const json *scaling, lq_error *error) {
    for (size_t i = 0; scaling && i < scaling->count; i++) {
        const json *member = &scaling->items[i];
        if (member->type == JSON_OBJECT)
            return fail(error, LQ_ERROR_UNSUPPORTED,
                        "settings for each layer type (\"%.*s\") are not supported",
                        SPAN_ARGS(member->key));
    }
    static const char *const foreign[] = {"long_mscale", "short_mscale", "alpha"};
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        if (json_get(scaling, foreign[i]))
            return fail(error, LQ_ERROR_UNSUPPORTED, "%s is not supported", foreign[i]);
    return LQ_OK;
}

static lq_status require_number(const json *scaling, const char *key, double *value,
                                lq_error *error) {
    if (!json_get(scaling, key)) return fail(error, LQ_ERROR_FORMAT, "%s is missing", key);
    return json_read_number(scaling, key, value, error);
}

static lq_status read_width(const json *config, const json *scaling, rotary_defaults defaults,
                            rotary_settings *settings, lq_error *error) {
    double partial = defaults.partial;
    TRY(json_read_number(config,
                         defaults.partial_key ? defaults.partial_key : "partial_rotary_factor",
                         &partial, error));
    TRY(json_read_number(scaling, "partial_rotary_factor", &partial, error));
    if (!(partial >= 0 && partial <= 1))
        return fail(error, LQ_ERROR_FORMAT, "partial_rotary_factor must be from 0 to 1, not %g",
                    partial);
    size_t width = (size_t)((double)defaults.head_size * partial);
    settings->turning_pairs = width / 2;
    settings->width = settings->kind == ROTARY_PROPORTIONAL ? defaults.head_size : width;
    return LQ_OK;
}

static lq_status read_original_context(const json *config, const json *scaling,
                                       rotary_defaults defaults, size_t *context, lq_error *error) {
    static const char key[] = "original_max_position_embeddings";
    int64_t value = (int64_t)defaults.context;
    TRY(json_read_integer(scaling, key, &value, error));
    if (defaults.original_context) value = (int64_t)defaults.original_context;
    TRY(json_read_integer(config, key, &value, error));
    if (value < 2)
        return fail(error, LQ_ERROR_FORMAT, "%s must be at least 2, not %lld", key,
                    (long long)value);
    *context = (size_t)value;
    return LQ_OK;
}

static lq_status read_pair_factors(arena *memory, const json *scaling, const char *key,
                                   size_t pairs, const float **result, lq_error *error) {
    const json *list = json_get(scaling, key);
    TRY(json_expect(list, JSON_ARRAY, key, error));
    if (list->count != pairs)
        return fail(error, LQ_ERROR_FORMAT, "%s has %zu numbers, but %zu pairs of channels rotate",
                    key, list->count, pairs);
    float *factors = arena_new(memory, float, pairs);
    if (!factors) return fail_memory(error);
    for (size_t i = 0; i < pairs; i++) {
        if (!json_is_number(&list->items[i]))
            return fail(error, LQ_ERROR_FORMAT, "%s must hold only numbers", key);
        factors[i] = (float)json_number(&list->items[i]);
    }
    *result = factors;
    return LQ_OK;
}

static lq_status read_yarn(const json *scaling, rotary_settings *settings, double *magnitude,
                           lq_error *error) {
    double mscale = 0, mscale_all_dim = 0;
    settings->truncate = true;
    TRY(json_read_bool(scaling, "truncate", &settings->truncate, error));
    TRY(json_read_number(scaling, "beta_fast", &settings->beta_fast, error));
    TRY(json_read_number(scaling, "beta_slow", &settings->beta_slow, error));
    TRY(json_read_number(scaling, "mscale", &mscale, error));
    TRY(json_read_number(scaling, "mscale_all_dim", &mscale_all_dim, error));
    if (settings->beta_fast == 0) settings->beta_fast = 32;
    if (settings->beta_slow == 0) settings->beta_slow = 1;
    *magnitude = rotary_yarn_magnitude(settings->factor, 1);
    if (mscale != 0 && mscale_all_dim != 0)
        *magnitude = rotary_yarn_magnitude(settings->factor, mscale) /
                     rotary_yarn_magnitude(settings->factor, mscale_all_dim);
    return LQ_OK;
}

/* YaRN and LongRoPE stretch an original context, and sharpen attention to make up for it. */
static lq_status read_stretch(arena *memory, const json *scaling, size_t context, rotary *self,
                              lq_error *error) {
    rotary_settings *settings = &self->settings;
    settings->factor = (double)context / (double)settings->original_context;
    TRY(json_read_number(scaling, "factor", &settings->factor, error));
    double magnitude = 1;
    if (settings->kind == ROTARY_YARN) {
        TRY(read_yarn(scaling, settings, &magnitude, error));
    } else {
        size_t pairs = settings->width / 2;
        TRY(read_pair_factors(memory, scaling, "short_factor", pairs, &settings->short_factors,
                              error));
        TRY(read_pair_factors(memory, scaling, "long_factor", pairs, &settings->long_factors,
                              error));
        magnitude = rotary_longrope_magnitude(settings->factor, settings->original_context);
    }
    TRY(json_read_number(scaling, "attention_factor", &magnitude, error));
    self->attention_factor = (float)magnitude;
    return LQ_OK;
}

static lq_status read_settings(arena *memory, const json *config, const json *scaling,
                               rotary_defaults defaults, rotary *self, lq_error *error) {
    rotary_settings *settings = &self->settings;
    *settings =
        (rotary_settings){.base = defaults.base, .factor = 1, .original_context = defaults.context};
    TRY(refuse_foreign_keys(scaling, error));
    TRY(read_kind(scaling, defaults.takes_mrope, &settings->kind, error));
    TRY(json_read_number(config, defaults.base_key ? defaults.base_key : "rope_theta",
                         &settings->base, error));
    TRY(json_read_number(scaling, "rope_theta", &settings->base, error));
    TRY(read_width(config, scaling, defaults, settings, error));

    switch (settings->kind) {
    case ROTARY_PLAIN: break;
    case ROTARY_PROPORTIONAL:
        TRY(json_read_number(scaling, "factor", &settings->factor, error));
        break;
    case ROTARY_LINEAR:
    case ROTARY_DYNAMIC: TRY(require_number(scaling, "factor", &settings->factor, error)); break;
    case ROTARY_LLAMA3:
        TRY(read_original_context(config, scaling, defaults, &settings->original_context, error));
        TRY(require_number(scaling, "factor", &settings->factor, error));
        TRY(require_number(scaling, "low_freq_factor", &settings->low_frequency_factor, error));
        TRY(require_number(scaling, "high_freq_factor", &settings->high_frequency_factor, error));
        break;
    case ROTARY_YARN:
    case ROTARY_LONGROPE:
        TRY(read_original_context(config, scaling, defaults, &settings->original_context, error));
        TRY(read_stretch(memory, scaling, defaults.context, self, error));
        break;
    }
    TRY(rotary_check(settings, LQ_ERROR_FORMAT, error));
    if (!isfinite(self->attention_factor) || self->attention_factor <= 0)
        return fail(error, LQ_ERROR_FORMAT, "attention_factor must be above 0, not %g",
                    (double)self->attention_factor);
    return LQ_OK;
}

/* These kinds are switched on in a config without raising its max_position_embeddings. */
static size_t scaled_context(const rotary_settings *settings, size_t configured) {
    double context = (double)configured;
    if (settings->kind == ROTARY_LINEAR || settings->kind == ROTARY_DYNAMIC ||
        settings->kind == ROTARY_YARN)
        context = fmax(context, settings->factor * (double)settings->original_context);
    return (size_t)fmin(context, ROTARY_MAX_CONTEXT);
}

static const float *new_frequencies(arena *memory, const rotary_settings *settings,
                                    size_t live_length) {
    float *frequencies = arena_new(memory, float, settings->width / 2);
    if (frequencies) rotary_frequencies(settings, live_length, frequencies);
    return frequencies;
}

static lq_status find_layer_parameters(arena *memory, const json *config, const char *layer_type,
                                       const json *all, const json **found, lq_error *error) {
    for (size_t i = 0; all && i < all->count; i++)
        if (all->items[i].type != JSON_OBJECT && all->items[i].type != JSON_NULL)
            return fail(error, LQ_ERROR_FORMAT,
                        "rope_parameters must have an object for each layer type");
    *found = json_get(all, layer_type);
    const json *older = json_get(config, "rope_scaling");
    if (!older || strcmp(layer_type, "full_attention") != 0) return LQ_OK;
    TRY(json_expect(older, JSON_OBJECT, "rope_scaling", error));
    *found = json_merged(memory, *found, older);
    return *found ? LQ_OK : fail_memory(error);
}

static lq_status find_parameters(arena *memory, const json *config, rotary_defaults defaults,
                                 const json **found, const char **key, lq_error *error) {
    *found = json_get(config, *key = "rope_scaling");
    if (defaults.layer_type || !*found || ((*found)->type == JSON_OBJECT && (*found)->count == 0))
        *found = json_get(config, *key = "rope_parameters");
    if (!*found && defaults.parameters)
        TRY(json_parse(memory, span_from(defaults.parameters), found, error));
    if (*found) TRY(json_expect(*found, JSON_OBJECT, *key, error));
    if (!defaults.layer_type) return LQ_OK;
    *key = defaults.layer_type;
    return find_layer_parameters(memory, config, defaults.layer_type, *found, found, error);
}

lq_status rotary_from_config(arena *memory, const json *config, rotary_defaults defaults,
                             rotary *result, lq_error *error) {
    const char *key = NULL;
    const json *scaling = NULL;
    TRY(find_parameters(memory, config, defaults, &scaling, &key, error));
    rotary self = {
        .interleaved = defaults.interleaved, .attention_factor = 1, .parameters = scaling};
    lq_status status = read_settings(memory, config, scaling, defaults, &self, error);
    TRY(scaling ? in_context(error, status, "%s", key) : status);

    const rotary_settings *settings = &self.settings;
    self.width = settings->width;
    self.context = scaled_context(settings, defaults.context);
    self.restarts = settings->kind == ROTARY_LONGROPE;
    self.frequencies = new_frequencies(memory, settings, 0);
    if (self.restarts) self.long_frequencies = new_frequencies(memory, settings, SIZE_MAX);
    if (!self.frequencies || (self.restarts && !self.long_frequencies)) return fail_memory(error);
    *result = self;
    return LQ_OK;
}
