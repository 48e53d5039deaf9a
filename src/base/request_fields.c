#include "base/request_fields.h"

#include "base/size.h"
#include "base/span.h"

/* A member of lq_request and its type, then its aliases. */
#define FIELD(member, kind, ...) \
    .names = {#member, __VA_ARGS__}, .type = FIELD_##kind, .offset = offsetof(lq_request, member)

static const request_field fields[] = {
    {FIELD(add_special_tokens, BOOL, NULL)},
    {FIELD(plain_text, BOOL, NULL)},
    {FIELD(seq_length, SIZE, NULL)},
    {FIELD(overflow, CHOICE, NULL), .choices = (const char *[]){"error", "truncate", "drop", NULL}},

    {FIELD(max_new_tokens, INTEGER, "max_tokens", "max_completion_tokens"), .decoding = true,
     .unlimited = true},
    {FIELD(max_length, INTEGER, NULL), .decoding = true},
    {FIELD(min_new_tokens, INTEGER, "min_tokens"), .decoding = true},
    {FIELD(min_length, INTEGER, NULL), .decoding = true},
    {FIELD(sample, SWITCH, "do_sample"), .decoding = true},
    {FIELD(temperature, FLOAT, NULL), .decoding = true},
    {FIELD(top_k, INTEGER, NULL), .decoding = true, .unlimited = true},
    {FIELD(top_p, FLOAT, NULL), .decoding = true},
    {FIELD(min_p, FLOAT, NULL), .decoding = true},
    {FIELD(presence_penalty, FLOAT, NULL), .decoding = true},
    {FIELD(frequency_penalty, FLOAT, NULL), .decoding = true},
    {FIELD(repetition_penalty, FLOAT, NULL), .decoding = true},
    {FIELD(no_repeat_ngram_size, INTEGER, NULL), .decoding = true},
    {FIELD(seed, INTEGER, NULL), .decoding = true},
    {FIELD(beams, INTEGER, "num_beams"), .decoding = true},
    {FIELD(length_penalty, FLOAT, NULL), .decoding = true},
    {FIELD(early_stopping, CHOICE, NULL), .decoding = true,
     .choices = (const char *[]){"false", "true", "never", NULL}},
    {FIELD(stop, TEXTS, NULL), .decoding = true, .count_offset = offsetof(lq_request, stop_count)},
    {FIELD(eos_ids, IDS, "eos_token_id"), .decoding = true,
     .count_offset = offsetof(lq_request, eos_count)},
    {FIELD(stop_ids, IDS, "stop_token_ids"), .decoding = true,
     .count_offset = offsetof(lq_request, stop_id_count)},
    {FIELD(logit_bias, BIASES, NULL), .decoding = true,
     .count_offset = offsetof(lq_request, logit_bias_count)},
    {FIELD(pad_id, INTEGER, "pad_token_id"), .decoding = true},
    {FIELD(ignore_eos, BOOL, NULL), .decoding = true},
    {FIELD(skip_special_tokens, BOOL, NULL), .decoding = true},

    {FIELD(echo, BOOL, NULL)},
    {FIELD(suffix, TEXT, NULL)},
    {FIELD(source_language, STRING, "from", "src_lang")},
    {FIELD(target_language, STRING, "to", "tgt_lang")},
    {FIELD(top_logprobs, SIZE, NULL)},
    {FIELD(stride, SIZE, NULL)},
    {FIELD(pooling, CHOICE, NULL), .choices = (const char *[]){"mean", "cls", "none", NULL}},
};

const request_field *request_field_at(size_t index) {
    return index < COUNT_OF(fields) ? &fields[index] : NULL;
}

const request_field *request_field_find(span name) {
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        for (const char *const *each = fields[i].names; *each; each++)
            if (span_is(name, *each)) return &fields[i];
    return NULL;
}
