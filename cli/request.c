#include "request.h"

#include "bounds.h"

#include <sys/random.h>
#include <time.h>

/* What the command line or one row says. Whatever it leaves out stays as in UNSET. */
typedef struct generation {
    int64_t max_new_tokens, max_length, top_k, seed, pad_id, beams;
    float temperature, top_p, min_p, repetition_penalty, length_penalty;
    bool greedy, sample, ignore_eos, echo, keep_special_tokens;
    text_list stop;
    id_list eos_ids;
} generation;

#define UNSET \
    { LQ_UNSET, LQ_UNSET, LQ_UNSET, LQ_UNSET, LQ_UNSET, LQ_UNSET, NAN, NAN, NAN, NAN, NAN }

static generation said = UNSET;
static bool no_special_tokens, plain_text;

const option_group text_options = {
    "Input",
    (const option[]){
        {"no-special-tokens", NULL, "add no token such as BOS", .sets = &no_special_tokens},
        {"plain-text", NULL, "special-token strings in the input stay text", .sets = &plain_text},
        {0},
    },
};

const option_group generation_options = {
    "Generation (defaults come from generation_config.json)",
    (const option[]){
        {"max-new-tokens", "N", "the most tokens to add", .integer = &said.max_new_tokens,
         .max = INT32_MAX},
        {"max-length", "N", "the same, counting the prompt or a translation's start token",
         .integer = &said.max_length, .min = 1, .max = INT32_MAX},
        {"greedy", NULL, "always take the likeliest token", .sets = &said.greedy},
        {"sample|do-sample", NULL, "draw tokens at random; each of the next four implies it",
         .sets = &said.sample},
        {"temperature", "X", "0 is greedy", .real = &said.temperature},
        {"top-k", "N", "keep the N likeliest tokens; 0 keeps all", .integer = &said.top_k,
         .max = INT32_MAX},
        {"top-p", "X", "keep the fewest tokens whose probabilities reach X", .real = &said.top_p,
         .max = 1},
        {"min-p", "X", "keep tokens at least X times as likely as the best", .real = &said.min_p,
         .max = 1},
        {"repetition-penalty", "X", "above 1, discourage tokens that have appeared",
         .real = &said.repetition_penalty, .min = 1e-6},
        {"seed", "N", "row i has seed N + i (default: drawn, and printed)", .integer = &said.seed},
        {"beams|num-beams", "N", "search with N beams", .integer = &said.beams, .min = 1,
         .max = 1024},
        {"length-penalty", "X", "the higher, the more beam search favours long results",
         .real = &said.length_penalty, .min = -100, .max = 100},
        {"stop", "TEXT", "end before this text; may be given several times", .texts = &said.stop},
        {"eos-token-id", "ID,...", "the end tokens", .ids = &said.eos_ids},
        {"pad-token-id", "ID", "a token that decodes as a special one", .integer = &said.pad_id,
         .max = INT32_MAX},
        {"ignore-eos", NULL, "go on past end tokens", .sets = &said.ignore_eos},
        {"echo", NULL, "begin the text with the prompt", .sets = &said.echo},
        {"keep-special-tokens", NULL, "show special tokens in the text",
         .sets = &said.keep_special_tokens},
        {"skip-special-tokens", NULL, "leave them out (the default)",
         .clears = &said.keep_special_tokens},
        {0},
    },
};

static lq_status apply_sampling(const generation *given, lq_request *request, lq_error *error) {
    bool shapes_draw = given->temperature > 0 || given->top_k != LQ_UNSET || !isnan(given->top_p) ||
                       !isnan(given->min_p);
    if (given->greedy && (given->sample || shapes_draw))
        return fail(error, LQ_ERROR_ARGUMENT,
                    "greedy can't go with sample, temperature, top-k, top-p or min-p");
    if (given->greedy || given->sample || shapes_draw) request->sample = !given->greedy;
    if (!isnan(given->temperature)) request->temperature = given->temperature;
    if (given->top_k != LQ_UNSET) request->top_k = given->top_k;
    if (!isnan(given->top_p)) request->top_p = given->top_p;
    if (!isnan(given->min_p)) request->min_p = given->min_p;
    if (given->seed != LQ_UNSET) request->seed = (uint64_t)given->seed;
    return LQ_OK;
}

static lq_status apply(const generation *given, lq_request *request, lq_error *error) {
    if (given->max_new_tokens != LQ_UNSET) request->max_new_tokens = given->max_new_tokens;
    if (given->max_length != LQ_UNSET) request->max_length = given->max_length;
    if (given->pad_id != LQ_UNSET) request->pad_id = given->pad_id;
    if (given->beams != LQ_UNSET) request->beams = given->beams;
    if (!isnan(given->repetition_penalty)) request->repetition_penalty = given->repetition_penalty;
    if (!isnan(given->length_penalty)) request->length_penalty = given->length_penalty;
    if (given->stop.count) {
        request->stop = given->stop.items;
        request->stop_count = given->stop.count;
    }
    if (given->eos_ids.count) {
        request->eos_ids = given->eos_ids.items;
        request->eos_count = given->eos_ids.count;
    }
    request->ignore_eos = given->ignore_eos;
    request->echo = given->echo;
    request->skip_special_tokens = !given->keep_special_tokens;
    return apply_sampling(given, request, error);
}

/* Small enough to retype. */
static uint64_t drawn_seed(void) {
    static uint32_t seed;
    if (!seed && getrandom(&seed, sizeof seed, 0) < 0) seed = (uint32_t)time(NULL);
    return seed;
}

lq_status request_from_options(lq_task task, lq_request *request, lq_error *error) {
    *request = (lq_request)LQ_REQUEST_INIT;
    request->task = task;
    request->seq_length = bounds.seq_length;
    request->overflow = bounds.overflow;
    request->add_special_tokens = !no_special_tokens;
    request->plain_text = plain_text;
    request->seed = drawn_seed();
    return apply(&said, request, error);
}

bool request_seed_given(void) {
    return said.seed != LQ_UNSET;
}

static lq_status read_keys(const json *object, bool *applied, lq_error *error) {
    for (const json *member = object->items; member < object->items + object->count; member++) {
        const option *entry = option_find(&generation_options, member->key);
        if (!entry || member->type == JSON_NULL) continue;
        *applied = true;
        TRY(in_context(error, option_set_json(entry, member, error), "%s", member->key.data));
        if (entry->sets == &said.sample && !said.sample) said.greedy = true;
    }
    return LQ_OK;
}

lq_status request_apply_row(const json *object, lq_request *request, bool *applied,
                            lq_error *error) {
    static generation row;
    *applied = false;
    if (!json_is(object, JSON_OBJECT)) return LQ_OK;
    array_free(&row.stop);
    array_free(&row.eos_ids);

    // The option table points at `said`, so the row's keys take their turn there.
    generation command_line = said;
    said = (generation)UNSET;
    said.ignore_eos = command_line.ignore_eos;
    said.echo = command_line.echo;
    said.keep_special_tokens = command_line.keep_special_tokens;
    lq_status status = read_keys(object, applied, error);
    row = said;
    said = command_line;

    if (status == LQ_OK && *applied) status = apply(&row, request, error);
    if (status == LQ_OK || status == LQ_ERROR_MEMORY) return status;
    return error->status = LQ_ERROR_INPUT;
}
