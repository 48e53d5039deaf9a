#include "server/neutral.h"

#include "base/size.h"

typedef struct neutral_parameter {
    const char *name;
    const char *values[3]; /* as json_write spells them; with none, no value changes an answer */
} neutral_parameter;

static const neutral_parameter known[] = {
    /* OpenAI's */
    {.name = "user"},
    {.name = "metadata"},
    {.name = "store"},
    {.name = "service_tier"},
    {.name = "safety_identifier"},
    {.name = "parallel_tool_calls"},
    {.name = "prompt_cache_key"},
    {.name = "prompt_cache_retention"},
    {.name = "prompt_cache_options"},
    {.name = "prediction"},
    {"logit_bias", {"{}", "[]"}},
    {"background", {"false"}},
    {"suffix", {"\"\""}},
    {"best_of", {"1"}},
    {"echo", {"false"}},
    {"stream", {"false"}},
    {"response_format", {"{\"type\": \"text\"}"}},
    {"modalities", {"[\"text\"]"}},
    {"functions", {"[]"}},
    {"function_call", {"\"none\"", "\"auto\""}},
    {"verbosity", {"\"medium\""}},

    /* vLLM's */
    {.name = "request_id"},
    {"stop_token_ids", {"[]"}},
    {"bad_words", {"[]"}},
    {"documents", {"[]"}},
    {"use_beam_search", {"false"}},
    {"include_stop_str_in_output", {"false"}},
    {"spaces_between_special_tokens", {"true"}},
    {"continue_final_message", {"false"}},
    {"add_special_tokens", {"false"}},
    {"include_reasoning", {"true"}},
    {"return_tokens_as_token_ids", {"false"}},
    {"priority", {"0"}},

    /* llama.cpp's. The first tune samplers that others in this list keep off. */
    {.name = "dynatemp_exponent"},
    {.name = "dry_base"},
    {.name = "dry_allowed_length"},
    {.name = "dry_penalty_last_n"},
    {.name = "dry_sequence_breakers"},
    {.name = "xtc_threshold"},
    {.name = "mirostat_tau"},
    {.name = "mirostat_eta"},
    {.name = "repeat_last_n"},
    {.name = "cache_prompt"},
    {.name = "id_slot"},
    {"dynatemp_range", {"0"}},
    {"dry_multiplier", {"0"}},
    {"xtc_probability", {"0"}},
    {"mirostat", {"0"}},
    {"repeat_penalty", {"1"}},
    {"typical_p", {"1"}},
    {"tfs_z", {"1"}},
    {"top_n_sigma", {"-1", "0"}},
    {"min_keep", {"0", "1"}},
    {"n_predict", {"-1"}},
    {"n_keep", {"0"}},
    {"n_probs", {"0"}},
    {"n_indent", {"0"}},
    {"t_max_predict_ms", {"0", "-1"}},
    {"grammar", {"\"\""}},
    {"lora", {"[]"}},
    {"return_tokens", {"false"}},
    {"return_progress", {"false"}},
    {"timings_per_token", {"false"}},
    {"post_sampling_probs", {"false"}},
};

static const neutral_parameter *find(span name) {
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (span_is(name, known[i].name)) return &known[i];
    return NULL;
}

static lq_status check_value(const neutral_parameter *parameter, json given, problem *why) {
    if (given.type == JSON_REAL && fabs(given.real) <= 1 && given.real == trunc(given.real))
        given = (json){.type = JSON_INTEGER, .integer = (int64_t)given.real};
    buffer text = {0};
    json_write(&text, &given);
    bool neutral = !*parameter->values;
    for (const char *const *value = parameter->values; *value; value++)
        neutral |= span_is(buffer_span(&text), *value);
    lq_status status = buffer_status(&text, &why->error);
    buffer_free(&text);
    if (neutral || status != LQ_OK) return status;
    why->code = "unsupported_parameter";
    return refuse(why, parameter->name, "%s is not supported, except as %s", parameter->name,
                  *parameter->values);
}

lq_status neutral_take(parameters *body) {
    for (size_t i = 0; i < body->object->count; i++) {
        const json *member = &body->object->items[i];
        const neutral_parameter *parameter = body->taken[i] ? NULL : find(member->key);
        if (!parameter || member->type == JSON_NULL) continue;
        TRY(check_value(parameter, *member, body->why));
        body->taken[i] = true;
    }
    return LQ_OK;
}
