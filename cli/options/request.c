#include "options/request.h"

#include "options/bounds.h"

#include "base/size.h"

#include <sys/random.h>
#include <time.h>

const option_group text_options = {
    .title = "Input",
    .options =
        (const option[]){
            {"no-special-tokens", NULL, "add no token such as BOS", .field = "add_special_tokens",
             .negated = true},
            {"plain-text", NULL, "special-token strings in the input stay text",
             .field = "plain_text"},
            {0},
        },
};

const option_group recipe_options = {
    .title = "Input",
    .options =
        (const option[]){
            {"prompt-name", "NAME", "put the model's prompt of this name, such as query, first",
             .field = "prompt_name"},
            {"prompt", "TEXT", "put this first, in place of the model's default prompt",
             .field = "prompt"},
            {0},
        },
};

const option_group window_options = {
    .title = "Input",
    .options =
        (const option[]){
            {"stride", "N", "the tokens that a long text's windows share (default: 128)",
             .field = "stride", .min = 1, .max = INT32_MAX},
            {0},
        },
};

const option_group generation_options = {
    .title = "Generation (defaults come from generation_config.json)",
    .options =
        (const option[]){
            {"max-new-tokens", "N", "the most tokens to add", .field = "max_new_tokens",
             .max = INT32_MAX},
            {"max-length", "N",
             "the most tokens, counting the prompt or a translation's start token",
             .field = "max_length", .min = 1, .max = INT32_MAX},
            {"min-new-tokens", "N", "hold back the end tokens until N have been added",
             .field = "min_new_tokens", .max = INT32_MAX},
            {"min-length", "N", "the same, counted like --max-length", .field = "min_length",
             .max = INT32_MAX},
            {"greedy", NULL, "always take the likeliest token", .field = "sample", .negated = true},
            {"sample|do-sample", NULL,
             "draw tokens at random; a temperature or a top- or min- option implies it",
             .field = "sample"},
            {"temperature", "X", "the higher, the more random; 0 is greedy",
             .field = "temperature"},
            {"top-k", "N", "keep the N likeliest tokens; 0 keeps all", .field = "top_k",
             .max = INT32_MAX},
            {"top-p", "X", "keep the fewest tokens whose probabilities reach X", .field = "top_p",
             .max = 1},
            {"min-p", "X", "keep tokens at least X times as likely as the best", .field = "min_p",
             .max = 1},
            {"repetition-penalty", "X", "above 1, discourage tokens that have appeared",
             .field = "repetition_penalty", .min = 1e-6},
            {"presence-penalty", "X", "taken from the logit of each token that has been generated",
             .field = "presence_penalty", .min = -100, .max = 100},
            {"frequency-penalty", "X", "the same, for each time", .field = "frequency_penalty",
             .min = -100, .max = 100},
            {"no-repeat-ngram-size", "N", "let no run of N tokens appear twice",
             .field = "no_repeat_ngram_size", .max = INT32_MAX},
            {"seed", "N", "row i has seed N + i (default: drawn, and printed)", .field = "seed"},
            {"beams|num-beams", "N", "search with N beams", .field = "beams", .min = 1,
             .max = LQ_MAX_BEAMS},
            {"length-penalty", "X", "the higher, the more beam search favours long results",
             .field = "length_penalty", .min = -100, .max = 100},
            {"early-stopping", NULL, "when beam search ends, as in transformers",
             .field = "early_stopping"},
            {"stop", "TEXT", "end before this text; may be given several times", .field = "stop"},
            {"eos-token-id", "ID,...", "the end tokens", .field = "eos_ids"},
            {"stop-token-ids", "ID,...", "further end tokens", .field = "stop_ids"},
            {"logit-bias", "ID=X,...", "add X to that token's logit", .field = "logit_bias"},
            {"pad-token-id", "ID", "a token that decodes as a special one", .field = "pad_id",
             .max = INT32_MAX},
            {"ignore-eos", NULL, "go on past end tokens", .field = "ignore_eos"},
            {"echo", NULL, "begin the text with the prompt", .field = "echo"},
            {"keep-special-tokens", NULL, "show special tokens in the text",
             .field = "skip_special_tokens", .negated = true},
            {"skip-special-tokens", NULL, "leave them out (the default)",
             .field = "skip_special_tokens"},
            {0},
        },
};

const option_group alternative_options = {
    .title = "Output",
    .options =
        (const option[]){
            {"top-logprobs", "N", "with --json, list the N likeliest tokens in each place",
             .field = "top_logprobs", .max = LQ_MAX_TOP_LOGPROBS},
            {0},
        },
};

/* What the command line, or one row, says of sampling. Each is judged by its own options alone. */
typedef struct sampling_wish {
    bool greedy;
    bool sample;
} sampling_wish;

static bool sets_field(const option *entry, const char *field) {
    return entry->field && strcmp(entry->field, field) == 0;
}

/* Notes an option that has just been stored in `request`. `on` is a switch's value. */
static void note_wish(const option *entry, bool on, const lq_request *request,
                      sampling_wish *wish) {
    if (sets_field(entry, "sample")) {
        wish->greedy |= on == entry->negated;
        wish->sample |= on && !entry->negated;
    }
    wish->sample |= (sets_field(entry, "temperature") && request->temperature > 0) ||
                    (sets_field(entry, "top_k") && request->top_k != LQ_UNLIMITED) ||
                    sets_field(entry, "top_p") || sets_field(entry, "min_p");
}

static lq_status grant_wish(sampling_wish wish, lq_request *request, lq_error *error) {
    if (wish.greedy && wish.sample)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "greedy can't go with sample, temperature, top-k, top-p or min-p");
    if (wish.greedy || wish.sample) request->sample = wish.sample;
    return LQ_OK;
}

/* Small enough to retype. */
static uint64_t draw_seed(void) {
    uint32_t seed = 0;
    return getrandom(&seed, sizeof seed, 0) < 0 ? (uint32_t)time(NULL) : seed;
}

bool request_seed_given(const invocation *call) {
    for (size_t i = 0; i < call->given.count; i++)
        if (sets_field(call->given.items[i].entry, "seed")) return true;
    return false;
}

lq_status request_from_options(const invocation *call, lq_task task, lq_request *request,
                               lq_error *error) {
    *request = call->request;
    request->task = task;
    request->seq_length = bounds.seq_length;
    request->overflow = bounds.overflow;
    if (!request_seed_given(call)) request->seed = draw_seed();
    sampling_wish wish = {0};
    for (size_t i = 0; i < call->given.count; i++)
        note_wish(call->given.items[i].entry, true, request, &wish);
    return grant_wish(wish, request, error);
}

static lq_status read_keys(const json *object, request_target target, bool *applied,
                           lq_error *error) {
    sampling_wish wish = {0};
    for (const json *member = object->items; member < object->items + object->count; member++) {
        const option *entry = option_find(&generation_options, member->key);
        if (!entry || member->type == JSON_NULL) continue;
        *applied = true;
        bool off = member->type == JSON_BOOL && !member->boolean;
        if (off && sets_field(entry, "sample") && entry->negated) continue; // not greedy: no wish
        TRY(in_context(error, option_set_json(entry, member, target, error), "%s",
                       member->key.data));
        note_wish(entry, !off, target.request, &wish);
    }
    return grant_wish(wish, target.request, error);
}

lq_status request_apply_row(const json *object, request_target target, bool *applied,
                            lq_error *error) {
    *applied = false;
    if (!json_is(object, JSON_OBJECT)) return LQ_OK;
    // A row's lists replace those of the command line, rather than adding to them.
    lq_request *request = target.request;
    size_t *counts[] = {&request->stop_count, &request->eos_count, &request->stop_id_count,
                        &request->logit_bias_count};
    size_t before[COUNT_OF(counts)];
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        before[i] = *counts[i];
        *counts[i] = 0;
    }
    lq_status status = read_keys(object, target, applied, error);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (!*counts[i]) *counts[i] = before[i];
    if (status != LQ_OK && status != LQ_ERROR_MEMORY) status = error->status = LQ_ERROR_INPUT;
    return status;
}
