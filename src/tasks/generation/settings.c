#include "tasks/generation/settings.h"

#include "base/map.h"
#include "tasks/generation/configs.h"
#include "tasks/generation/languages.h"

static lq_status read_float(const json *file, const char *key, float *setting, lq_error *error) {
    double number = *setting;
    TRY(json_read_number(file, key, &number, error));
    *setting = (float)number;
    return LQ_OK;
}

/* One id, or a list of them. */
static lq_status copy_ids(arena *memory, const json *given, const char *key, id_set *set,
                          lq_error *error) {
    size_t count = given->type == JSON_ARRAY ? given->count : 1;
    const json *items = given->type == JSON_ARRAY ? given->items : given;
    int32_t *ids = arena_new(memory, int32_t, count + 1);
    if (!ids) return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        TRY(json_expect(&items[i], JSON_INTEGER, key, error));
        ids[i] =
            items[i].integer >= 0 && items[i].integer <= INT32_MAX ? (int32_t)items[i].integer : -1;
    }
    *set = (id_set){ids, count};
    return LQ_OK;
}

static lq_status read_ids(arena *memory, const json *file, const char *key, id_set *set,
                          lq_error *error) {
    return json_get(file, key) ? copy_ids(memory, json_get(file, key), key, set, error) : LQ_OK;
}

static bool is_pair_with_number(const json *given) {
    return json_is(given, JSON_ARRAY) && given->count == 2 && json_is_number(&given->items[1]);
}

static lq_status read_sequence(arena *memory, const json *given, const char *key, bool biased,
                               token_sequence *read, lq_error *error) {
    if (biased && !(is_pair_with_number(given) && (float)json_number(&given->items[1]) < INFINITY))
        return fail(error, LQ_ERROR_FORMAT, "%s must list pairs of ids and a bias", key);
    const json *ids = biased ? given->items : given;
    if (ids->type != JSON_ARRAY || !ids->count)
        return fail(error, LQ_ERROR_FORMAT, "%s must hold lists of at least one id", key);
    read->bias = biased ? (float)json_number(&given->items[1]) : -INFINITY;
    return copy_ids(memory, ids, key, &read->words, error);
}

/* Of two with the same ids, the later counts. */
static lq_status keep_distinct(token_sequence *all, size_t *count, lq_error *error) {
    map places = {0};
    if (!map_reserve(&places, *count)) return fail_memory(error);
    size_t distinct = 0;
    for (size_t i = 0; i < *count; i++) {
        span ids = {(const char *)all[i].words.ids, all[i].words.count * sizeof(int32_t)};
        if (map_get(&places, ids) == NOT_FOUND) map_put(&places, ids, distinct++);
        all[map_get(&places, ids)] = all[i];
    }
    map_free(&places);
    *count = distinct;
    return LQ_OK;
}

static lq_status read_sequences(arena *memory, const json *file, const char *key, bool biased,
                                sequence_list *list, lq_error *error) {
    const json *given = json_get(file, key);
    if (!given || (given->type == JSON_OBJECT && !given->count)) return LQ_OK;
    TRY(json_expect(given, JSON_ARRAY, key, error));
    token_sequence *all = arena_new(memory, token_sequence, given->count + 1);
    if (!all) return fail_memory(error);
    for (size_t i = 0; i < given->count; i++)
        TRY(read_sequence(memory, &given->items[i], key, biased, &all[i], error));
    *list = (sequence_list){.items = all, .count = given->count};
    return biased ? keep_distinct(all, &list->count, error) : LQ_OK;
}

static lq_status read_decay(const json *file, generation_settings *s, lq_error *error) {
    const json *given = json_get(file, "exponential_decay_length_penalty");
    if (!given || (given->type == JSON_ARRAY && !given->count)) return LQ_OK;
    if (!is_pair_with_number(given) || given->items->type != JSON_INTEGER ||
        !(json_number(&given->items[1]) > 0))
        return fail(error, LQ_ERROR_FORMAT,
                    "exponential_decay_length_penalty must be a start and a factor above 0");
    s->decay_start = given->items->integer;
    s->decay_factor = json_number(&given->items[1]);
    return LQ_OK;
}

/* One text, or a list of them. */
static lq_status read_stops(arena *memory, const json *file, generation_settings *s,
                            lq_error *error) {
    const json *given = json_get(file, "stop_strings");
    if (!given) return LQ_OK;
    s->stop_count = given->type == JSON_ARRAY ? given->count : 1;
    const json *items = given->type == JSON_ARRAY ? given->items : given;
    lq_text *texts = arena_new(memory, lq_text, s->stop_count + 1);
    if (!texts) return fail_memory(error);
    for (size_t i = 0; i < s->stop_count; i++) {
        TRY(json_expect(&items[i], JSON_STRING, "stop_strings", error));
        texts[i] = items[i].string;
    }
    s->stop = texts;
    return LQ_OK;
}

static lq_status read_processors(arena *memory, const json *file, generation_settings *s,
                                 lq_error *error) {
    TRY(read_sequences(memory, file, "sequence_bias", true, &s->biased, error));
    TRY(read_sequences(memory, file, "bad_words_ids", false, &s->banned, error));
    TRY(read_ids(memory, file, "begin_suppress_tokens", &s->first_suppressed_ids, error));
    TRY(read_float(file, "encoder_repetition_penalty", &s->source_penalty, error));
    TRY(json_read_integer(file, "encoder_no_repeat_ngram_size", &s->source_ngram_size, error));
    TRY(read_decay(file, s, error));
    TRY(json_read_bool(file, "renormalize_logits", &s->renormalize, error));
    TRY(read_float(file, "top_h", &s->top_h, error));
    TRY(read_float(file, "typical_p", &s->typical_p, error));
    TRY(read_float(file, "epsilon_cutoff", &s->epsilon_cutoff, error));
    TRY(read_float(file, "eta_cutoff", &s->eta_cutoff, error));
    TRY(json_read_number(file, "max_time", &s->max_time, error));
    return read_stops(memory, file, s, error);
}

static lq_status read_early_stopping(const json *file, lq_early_stopping *setting,
                                     lq_error *error) {
    const json *given = json_get(file, "early_stopping");
    if (json_is(given, JSON_STRING) && span_is(given->string, "never"))
        *setting = LQ_EARLY_STOPPING_NEVER;
    else if (json_is(given, JSON_BOOL))
        *setting = given->boolean ? LQ_EARLY_STOPPING_TRUE : LQ_EARLY_STOPPING_FALSE;
    else if (given)
        return fail(error, LQ_ERROR_FORMAT, "early_stopping must be true, false or \"never\"");
    return LQ_OK;
}

static lq_status read_file(lq_job *job, const json *file, generation_settings *s, lq_error *error) {
    const struct {
        const char *key;
        int64_t *setting;
    } integers[] = {
        {"max_new_tokens", &s->max_new_tokens},
        {"max_length", &s->max_length},
        {"min_new_tokens", &s->min_new_tokens},
        {"min_length", &s->min_length},
        {"bos_token_id", &s->bos_id},
        {"decoder_start_token_id", &s->start_id},
        {"forced_bos_token_id", &s->forced_bos_id},
        {"top_k", &s->top_k},
        {"no_repeat_ngram_size", &s->no_repeat_ngram_size},
        {"num_beams", &s->beams},
    };
    for (size_t i = 0; i < COUNT_OF(integers); i++)
        TRY(json_read_integer(file, integers[i].key, integers[i].setting, error));
    TRY(json_read_bool(file, "do_sample", &s->sample, error));
    TRY(read_float(file, "temperature", &s->temperature, error));
    TRY(read_float(file, "top_p", &s->top_p, error));
    TRY(read_float(file, "min_p", &s->min_p, error));
    TRY(read_float(file, "repetition_penalty", &s->repetition_penalty, error));
    TRY(read_float(file, "length_penalty", &s->length_penalty, error));
    TRY(read_ids(&job->memory, file, "eos_token_id", &s->end_ids, error));
    TRY(read_ids(&job->memory, file, "forced_eos_token_id", &s->forced_end_ids, error));
    TRY(read_ids(&job->memory, file, "suppress_tokens", &s->suppressed_ids, error));
    TRY(read_processors(&job->memory, file, s, error));
    return read_early_stopping(file, &s->early_stopping, error);
}

static bool changes_nothing(const json *given, double neutral) {
    if (json_is_number(given)) return json_number(given) == neutral;
    if (json_is(given, JSON_BOOL)) return !given->boolean;
    return !given ||
           ((given->type == JSON_ARRAY || given->type == JSON_OBJECT) && given->count == 0);
}

/* Each is refused only in a search that transformers would apply it to. */
static lq_status refuse_unsupported(const json *file, const generation_settings *s,
                                    lq_error *error) {
    const struct {
        const char *key;
        double neutral;
        bool applies;
    } unsupported[] = {
        {"constraints", NAN, true},
        {"dola_layers", NAN, s->beams == 1},
        {"force_words_ids", NAN, true},
        {"guidance_scale", 1, true},
        {"num_beam_groups", 1, s->beams > 1},
        {"num_return_sequences", 1, true},
        {"penalty_alpha", 0, s->beams == 1 && !s->sample && s->top_k > 1},
        {"token_healing", NAN, true},
        {"watermarking_config", NAN, true},
    };
    for (size_t i = 0; i < COUNT_OF(unsupported); i++) {
        if (unsupported[i].applies &&
            !changes_nothing(json_get(file, unsupported[i].key), unsupported[i].neutral))
            return fail(error, LQ_ERROR_UNSUPPORTED, "%s is not supported", unsupported[i].key);
    }
    return LQ_OK;
}

static void override_integer(int64_t *setting, int64_t given) {
    if (given != LQ_UNSET) *setting = given;
}

static void override_float(float *setting, float given) {
    if (!isnan(given)) *setting = given;
}

static lq_status apply_request(arena *memory, const lq_request *request, generation_settings *s,
                               lq_error *error) {
    if (request->max_new_tokens != LQ_UNSET || request->max_length != LQ_UNSET) {
        s->max_new_tokens = request->max_new_tokens;
        s->max_length = request->max_length;
    } else if (s->max_new_tokens != LQ_UNSET) {
        s->max_length = LQ_UNSET;
    }
    if (request->min_new_tokens != LQ_UNSET || request->min_length != LQ_UNSET) {
        s->min_new_tokens = request->min_new_tokens;
        s->min_length = request->min_length;
    }
    bool shapes_sampling = !isnan(request->temperature) || request->top_k != LQ_UNSET ||
                           !isnan(request->top_p) || !isnan(request->min_p);
    if (request->sample != LQ_UNSET)
        s->sample = request->sample != 0;
    else if (shapes_sampling || request->beams > 1)
        s->sample = shapes_sampling;
    override_float(&s->temperature, request->temperature);
    override_integer(&s->top_k, request->top_k);
    override_float(&s->top_p, request->top_p);
    override_float(&s->min_p, request->min_p);
    override_float(&s->repetition_penalty, request->repetition_penalty);
    override_integer(&s->no_repeat_ngram_size, request->no_repeat_ngram_size);
    override_float(&s->length_penalty, request->length_penalty);
    if (s->temperature == 0) s->sample = false;
    // A request to sample, or to be greedy, is one for a single beam.
    if (request->sample != LQ_UNSET || shapes_sampling) s->beams = 1;
    override_integer(&s->beams, request->beams);
    if (request->early_stopping) s->early_stopping = request->early_stopping;
    s->presence_penalty = request->presence_penalty;
    s->frequency_penalty = request->frequency_penalty;
    s->seed = request->seed;
    if (request->stop_count) {
        s->stop = request->stop;
        s->stop_count = request->stop_count;
    }
    if (request->eos_ids) {
        s->end_ids =
            (id_set){arena_copy(memory, request->eos_ids, request->eos_count, sizeof(int32_t)),
                     request->eos_count};
        if (!s->end_ids.ids) return fail_memory(error);
    }
    if (request->ignore_eos) s->end_ids.count = 0;
    return LQ_OK;
}

lq_status id_set_add(arena *memory, id_set *set, id_set added, lq_error *error) {
    int32_t *ids = arena_new(memory, int32_t, set->count + added.count);
    if (!ids) return fail_memory(error);
    for (size_t i = 0; i < set->count; i++) ids[i] = set->ids[i];
    set->ids = ids;
    for (size_t i = 0; i < added.count; i++)
        if (!id_set_has(*set, added.ids[i])) ids[set->count++] = added.ids[i];
    return LQ_OK;
}

static lq_status check_id(const char *name, int32_t id, size_t vocabulary, lq_error *error) {
    if (id >= 0 && (size_t)id < vocabulary) return LQ_OK;
    return fail(error, LQ_ERROR_INPUT, "%s %d is outside the model's vocabulary of %zu", name, id,
                vocabulary);
}

/* Each is a sequence_bias of one token. */
static lq_status add_biases(lq_job *job, const lq_request *request, sequence_list *biased,
                            lq_error *error) {
    size_t count = request->logit_bias_count;
    token_sequence *all = arena_new(&job->memory, token_sequence, biased->count + count);
    lq_logit_bias *given = arena_copy(&job->memory, request->logit_bias, count, sizeof *given);
    if (!all || !given) return fail_memory(error);
    for (size_t i = 0; i < biased->count; i++) all[i] = biased->items[i];
    biased->items = all;
    for (size_t i = 0; i < count; i++) {
        TRY(check_id("logit_bias: the id", given[i].id, job->model->info.vocabulary, error));
        if (!(given[i].bias < INFINITY))
            return fail(error, LQ_ERROR_ARGUMENT, "logit_bias must be finite, or -infinity");
        all[biased->count++] =
            (token_sequence){.words = {.ids = &given[i].id, .count = 1}, .bias = given[i].bias};
    }
    return LQ_OK;
}

/* The first rule that the settings break, or NULL. */
static const char *broken_rule(const generation_settings *s, size_t vocabulary) {
    if (s->max_new_tokens < LQ_UNSET || s->max_length < LQ_UNSET)
        return "max_new_tokens and max_length must not be negative";
    if (s->min_new_tokens < LQ_UNSET || s->min_length < LQ_UNSET)
        return "min_new_tokens and min_length must not be negative";
    if (!(s->temperature >= 0 && isfinite(s->temperature)))
        return "temperature must be finite and not negative";
    if (s->top_k < 0) return "top_k must not be negative";
    if (!(s->top_p >= 0 && s->top_p <= 1)) return "top_p must be from 0 to 1";
    if (!(s->min_p >= 0 && s->min_p <= 1)) return "min_p must be from 0 to 1";
    if (!(s->repetition_penalty > 0 && isfinite(s->repetition_penalty)))
        return "repetition_penalty must be finite and above 0";
    if (!isfinite(s->presence_penalty) || !isfinite(s->frequency_penalty))
        return "presence_penalty and frequency_penalty must be finite";
    if (s->no_repeat_ngram_size < 0) return "no_repeat_ngram_size must not be negative";
    if (s->beams < 1 || s->beams > LQ_MAX_BEAMS) return "the number of beams must be from 1 to 256";
    if (!isfinite(s->length_penalty)) return "length_penalty must be finite";
    if (s->early_stopping > LQ_EARLY_STOPPING_NEVER) return "early_stopping is unknown";
    if (!(s->source_penalty > 0 && isfinite(s->source_penalty)))
        return "encoder_repetition_penalty must be finite and above 0";
    if (s->source_ngram_size < 0) return "encoder_no_repeat_ngram_size must not be negative";
    if (s->sample && (s->top_h <= 0 || s->top_h > 1)) return "top_h must be above 0 and at most 1";
    if (s->sample && !(s->typical_p > 0)) return "typical_p must be above 0";
    if (s->forced_bos_id < LQ_UNSET || s->forced_bos_id >= (int64_t)vocabulary)
        return "forced_bos_token_id is outside the vocabulary";
    return NULL;
}

static lq_status check_request(const lq_request *request, const generation_settings *s,
                               size_t vocabulary, lq_error *error) {
    const char *rule = broken_rule(s, vocabulary);
    if (rule) return fail(error, LQ_ERROR_ARGUMENT, "%s", rule);
    for (size_t i = 0; request->eos_ids && i < request->eos_count; i++)
        TRY(check_id("eos_token_id", request->eos_ids[i], vocabulary, error));
    for (size_t i = 0; i < request->stop_id_count; i++)
        TRY(check_id("stop_token_ids:", request->stop_ids[i], vocabulary, error));
    const char *with = s->sample               ? "sampling"
                       : request->stop_count   ? "stop texts"
                       : s->stop_count         ? "the checkpoint's stop_strings"
                       : request->top_logprobs ? "top_logprobs"
                                               : NULL;
    if (s->beams > 1 && with)
        return fail(error, LQ_ERROR_ARGUMENT, "beam search does not work with %s", with);
    return LQ_OK;
}

/* What can't be done with an engine that gives its own choice and no logits, or NULL. */
static const char *needs_logits(const lq_request *request, const generation_settings *s) {
    if (s->beams > 1) return "beams";
    if (s->sample) return "sampling";
    if (request->top_logprobs) return "top_logprobs";
    if (request->logit_bias_count) return "logit_bias";
    if (s->repetition_penalty != 1 || s->presence_penalty != 0 || s->frequency_penalty != 0)
        return "penalties";
    if (s->no_repeat_ngram_size) return "no_repeat_ngram_size";
    if (s->min_new_tokens > 0 || s->min_length > 0) return "a minimum length";
    bool forces =
        s->forced_bos_id != LQ_UNSET || s->forced_end_ids.count || s->suppressed_ids.count;
    return forces ? "forced or suppressed tokens" : NULL;
}

lq_status settings_resolve(lq_job *job, const lq_request *request, generation_settings *settings,
                           lq_error *error) {
    const lq_model *model = job->model;
    *settings = (generation_settings){.max_new_tokens = LQ_UNSET,
                                      .max_length = LQ_UNSET,
                                      .min_new_tokens = LQ_UNSET,
                                      .min_length = LQ_UNSET,
                                      .bos_id = LQ_UNSET,
                                      .start_id = LQ_UNSET,
                                      .forced_bos_id = LQ_UNSET,
                                      .temperature = 1,
                                      .top_p = 1,
                                      .top_k = 50,
                                      .repetition_penalty = 1,
                                      .beams = 1,
                                      .length_penalty = 1,
                                      .early_stopping = LQ_EARLY_STOPPING_FALSE,
                                      .source_penalty = 1,
                                      .decay_factor = 1,
                                      .top_h = NAN,
                                      .typical_p = 1,
                                      .max_time = INFINITY};
    const json *file = model->generation, *own = NULL;
    const json *summary = request->task == LQ_TASK_SUMMARIZE ? summary_settings(model) : NULL;
    TRY(configs_read_own(job, request, &own, error));
    TRY(configs_remove(&job->memory, &file, own, error));
    TRY(configs_remove(&job->memory, &summary, own, error));
    TRY(in_context(error, read_file(job, file, settings, error), "%s", model->generation_origin));
    // Old releases of transformers wrote their own default into every config.json.
    if (model->generation == model->spec.source.config && settings->max_length == 20)
        settings->max_length = LQ_UNSET;
    TRY(in_context(error, read_file(job, summary, settings, error), "task_specific_params"));
    if (model->engine->chooses) settings->beams = 1;
    const char *before = broken_rule(settings, model->info.vocabulary);
    TRY(read_file(job, own, settings, error));
    TRY(apply_request(&job->memory, request, settings, error));
    // A bad setting of the checkpoint's is its fault, unless the request has replaced it.
    const char *after = broken_rule(settings, model->info.vocabulary);
    if (before && after && strcmp(before, after) == 0)
        return fail(error, LQ_ERROR_FORMAT, "%s: %s", model->generation_origin, after);
    TRY(check_request(request, settings, model->info.vocabulary, error));
    if (request->logit_bias_count) TRY(add_biases(job, request, &settings->biased, error));
    id_set stop_ids = {.ids = request->stop_ids, .count = request->stop_id_count};
    if (stop_ids.count) TRY(id_set_add(&job->memory, &settings->end_ids, stop_ids, error));
    if (model->engine->chooses && needs_logits(request, settings))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "this export holds an unrolled greedy search, which can't honour %s: use the "
                    "checkpoint",
                    needs_logits(request, settings));
    TRY(refuse_unsupported(own, settings, error));
    TRY(in_context(error, refuse_unsupported(summary, settings, error), "task_specific_params"));
    return in_context(error, refuse_unsupported(file, settings, error), "%s",
                      model->generation_origin);
}
