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
    {FIELD(pooling, CHOICE, NULL),
     .choices = (const char *[]){"mean", "cls", "none", "last", NULL}},
    {FIELD(labels, TEXTS, "candidate_labels"), .count_offset = offsetof(lq_request, label_count)},
    {FIELD(hypothesis_template, TEXT, NULL)},
    {FIELD(multi_label, BOOL, NULL)},
    {FIELD(aggregation, CHOICE, "aggregation_strategy"),
     .choices = (const char *[]){"none", "simple", "first", "average", "max", NULL}},
    {FIELD(prompt, TEXT, NULL)},
    {FIELD(prompt_name, STRING, NULL)},
    {FIELD(dimensions, SIZE, "truncate_dim")},
    {FIELD(generation_config, TEXT, NULL)},
    {FIELD(all_logits, BOOL, NULL)},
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

const char *generation_key_at(size_t index) {
    static const char *const keys[] = {
        "max_new_tokens", "max_length", "min_new_tokens", "min_length", "max_time", "stop_strings",
        "do_sample", "temperature", "top_k", "top_p", "min_p", "top_h", "typical_p",
        "epsilon_cutoff", "eta_cutoff", "num_beams", "length_penalty", "early_stopping",
        "repetition_penalty", "encoder_repetition_penalty", "no_repeat_ngram_size",
        "encoder_no_repeat_ngram_size", "bad_words_ids", "sequence_bias", "suppress_tokens",
        "begin_suppress_tokens", "exponential_decay_length_penalty", "renormalize_logits",
        "bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id",
        "forced_bos_token_id", "forced_eos_token_id",
        // These are refused wherever they would change the answer.
        "constraints", "dola_layers", "force_words_ids", "guidance_scale", "num_beam_groups",
        "num_return_sequences", "penalty_alpha", "token_healing", "watermarking_config"};
    return index < COUNT_OF(keys) ? keys[index] : NULL;
}
