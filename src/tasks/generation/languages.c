#include "tasks/generation/languages.h"

#include "base/size.h"
#include "tokenizer/languages.h"

#include <ctype.h>
#include <strings.h>

enum { MOST_LISTED = 60 };

/* The code of a language that T5's prefixes name. Anything else is its own code. */
static span code_of(const char *wanted) {
    static const char *const names[][2] = {
        {"en", "English"}, {"de", "German"}, {"fr", "French"}, {"ro", "Romanian"}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(wanted, names[i][1]) == 0) return span_from(names[i][0]);
    return span_from(wanted);
}

/* NULL stands for any. */
static bool is_language(const char *wanted, span code) {
    if (!wanted) return true;
    span own = code_of(wanted);
    return own.size == code.size && (!own.size || strncasecmp(own.data, code.data, own.size) == 0);
}

static const json *task_settings(const lq_model *model) {
    return json_get(model->spec.traits.generation ? model->generation : model->spec.source.config,
                    "task_specific_params");
}

const json *summary_settings(const lq_model *model) {
    return json_get(task_settings(model), "summarization");
}

static lq_status refuse_pair(const char *from, const char *to, span offered, lq_error *error) {
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "the model does not translate from %.40s to %.40s; its config offers %.*s",
                from ? from : "any language", to ? to : "any language",
                SPAN_ARGS(offered.size ? offered : SPAN("no languages")));
}

/* T5's way. */
static lq_status choose_prefix(const lq_model *model, const char *from, const char *to,
                               span *prefix, lq_error *error) {
    const json *offered = task_settings(model);
    const json *chosen = NULL;
    buffer pairs = {0};
    for (size_t i = 0; json_is(offered, JSON_OBJECT) && i < offered->count; i++) {
        span name = offered->items[i].key;
        if (!span_starts_with(name, SPAN("translation_"))) continue;
        name = span_after(name, SPAN("translation_").size);
        size_t middle = span_find(name, SPAN("_to_"));
        if (middle == NOT_FOUND) continue;
        span source = span_slice(name, 0, middle);
        span target = span_after(name, middle + SPAN("_to_").size);
        buffer_printf(&pairs, "%s%.*s to %.*s", pairs.size ? ", " : "", SPAN_ARGS(source),
                      SPAN_ARGS(target));
        if (!is_language(from, source) || !is_language(to, target)) continue;
        if (!chosen || span_is(name, "en_to_de")) chosen = &offered->items[i];
    }
    lq_status status = json_read_string(chosen, "prefix", prefix, error);
    if (!chosen && (from || to)) status = refuse_pair(from, to, buffer_span(&pairs), error);
    buffer_free(&pairs);
    return status;
}

static size_t count_with_initial(const language_set *set, span name) {
    size_t count = 0;
    for (size_t i = 0; name.size && i < set->count; i++)
        count += set->items[i].code.data[0] == tolower((unsigned char)name.data[0]);
    return count;
}

/* Of too many to list, it names those that begin as `wanted` does. That is empty for none. */
static lq_status refuse_language(const language_set *set, span wanted, lq_error *error) {
    bool narrows = set->count > MOST_LISTED && count_with_initial(set, wanted);
    buffer codes = {0};
    size_t listed = 0;
    for (size_t i = 0; i < set->count && listed < MOST_LISTED; i++) {
        span code = set->items[i].code;
        if (narrows && code.data[0] != tolower((unsigned char)wanted.data[0])) continue;
        buffer_printf(&codes, "%s%.*s", listed++ ? ", " : "", SPAN_ARGS(code));
    }
    const char *verb = listed < set->count ? "include" : "are";
    if (wanted.size)
        error_set(error, LQ_ERROR_UNSUPPORTED,
                  "the model has no language \"%.*s\"; its %zu languages %s %s", SPAN_ARGS(wanted),
                  set->count, verb, buffer_string(&codes));
    else
        error_set(error, LQ_ERROR_ARGUMENT,
                  "the model needs a target language; its %zu languages %s %s", set->count, verb,
                  buffer_string(&codes));
    buffer_free(&codes);
    return wanted.size ? LQ_ERROR_UNSUPPORTED : LQ_ERROR_ARGUMENT;
}

static lq_status find_language(const lq_tokenizer *tokenizer, span name, int32_t *id,
                               lq_error *error) {
    const language *found = language_named(tokenizer, name);
    if (!found) return refuse_language(tokenizer_languages(tokenizer), name, error);
    *id = found->id;
    return LQ_OK;
}

/* Marian's settings may give several, as "fr+es". */
static bool is_among(const char *wanted, span codes) {
    for (size_t end; (end = span_find(codes, SPAN("+"))) != NOT_FOUND;
         codes = span_after(codes, end + 1))
        if (is_language(wanted, span_slice(codes, 0, end))) return true;
    return is_language(wanted, codes);
}

/* Marian's way. It is never told the source's language, nor the target's if it has only one. */
static lq_status choose_code(lq_job *job, const char *from, const char *to, span *prefix,
                             lq_error *error) {
    const lq_tokenizer *tokenizer = job->model->tokenizer;
    const language_set *set = tokenizer_languages(tokenizer);
    if (!is_among(from, set->source) || (!set->count && !is_among(to, set->target))) {
        const char *pair = arena_printf(&job->memory, "%.*s to %.*s", SPAN_ARGS(set->source),
                                        SPAN_ARGS(set->target));
        return refuse_pair(from, to, set->source.size ? span_from(pair) : SPAN(""), error);
    }
    if (!to || !set->count) return LQ_OK;
    int32_t id = NO_LANGUAGE;
    TRY(find_language(tokenizer, code_of(to), &id, error));
    *prefix =
        span_from(arena_printf(&job->memory, "%.*s ", SPAN_ARGS(lq_id_to_token(tokenizer, id))));
    return prefix->data ? LQ_OK : fail_memory(error);
}

static const language *configured_language(const lq_model *model, const char *key) {
    const json *id = json_get(model->generation, key);
    return json_is(id, JSON_INTEGER) ? language_of_token(model->tokenizer, id->integer) : NULL;
}

/* The way of mBART, M2M-100 and NLLB. */
static lq_status choose_tokens(const lq_model *model, const lq_request *request, direction *chosen,
                               lq_error *error) {
    const char *from = request->source_language, *to = request->target_language;
    const lq_tokenizer *tokenizer = model->tokenizer;
    if (from) TRY(find_language(tokenizer, code_of(from), &chosen->source_id, error));
    const language *usual = configured_language(model, "forced_bos_token_id");
    if (!usual) usual = configured_language(model, "decoder_start_token_id");
    span target = to ? code_of(to) : usual ? usual->code : tokenizer_languages(tokenizer)->target;
    if (!target.size && !from && request->ids) return LQ_OK; // ids may run as they are
    TRY(find_language(tokenizer, target, &chosen->target_id, error));
    int32_t highest = chosen->source_id > chosen->target_id ? chosen->source_id : chosen->target_id;
    if ((size_t)highest < model->info.vocabulary) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "the tokenizer's language %.*s is outside the model's vocabulary of %zu",
                SPAN_ARGS(lq_id_to_token(tokenizer, highest)), model->info.vocabulary);
}

static lq_status choose_summary_prefix(const lq_model *model, span *prefix, lq_error *error) {
    const json *settings = summary_settings(model);
    if (settings) TRY(json_expect(settings, JSON_OBJECT, "summarization", error));
    TRY(json_read_string(model->spec.source.config, "prefix", prefix, error));
    return json_read_string(settings, "prefix", prefix, error);
}

lq_status direction_choose(lq_job *job, const lq_request *request, direction *chosen,
                           lq_error *error) {
    const lq_model *model = job->model;
    const char *from = request->source_language, *to = request->target_language;
    *chosen = (direction){.source_id = NO_LANGUAGE, .target_id = NO_LANGUAGE};
    if (request->task == LQ_TASK_SUMMARIZE)
        return in_context(error, choose_summary_prefix(model, &chosen->prefix, error), "%s",
                          model->spec.source.config_path);
    if (request->task == LQ_TASK_GENERATE) return LQ_OK;
    // Scoring takes a row as it is, unless its target's text needs a language's token.
    bool as_it_is = request->task == LQ_TASK_SCORE && !from && !to;
    const language_set *set =
        model->tokenizer ? tokenizer_languages(model->tokenizer) : &(language_set){0};
    if (set->place != LANGUAGE_IN_TEXT)
        return as_it_is && request->ids ? LQ_OK : choose_tokens(model, request, chosen, error);
    if (as_it_is) return LQ_OK;
    return set->count || set->source.size ? choose_code(job, from, to, &chosen->prefix, error)
                                          : choose_prefix(model, from, to, &chosen->prefix, error);
}

void direction_mark(const lq_model *model, int32_t language_id, id_list *ids) {
    if (language_id == NO_LANGUAGE || !ids->count) return;
    bool first = tokenizer_languages(model->tokenizer)->place == LANGUAGE_FIRST;
    int32_t *token = &ids->items[first ? 0 : ids->count - 1];
    if (language_of_token(model->tokenizer, *token)) *token = language_id;
}

/* The first mBART was trained to start from the language, and the others to give it first. */
void direction_steer(const lq_model *model, direction chosen, generation_settings *settings) {
    if (chosen.target_id == NO_LANGUAGE) return;
    bool starts =
        settings->start_id == LQ_UNSET || language_of_token(model->tokenizer, settings->start_id);
    *(starts ? &settings->start_id : &settings->forced_bos_id) = chosen.target_id;
}
