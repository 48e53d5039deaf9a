/* The defaults for generation. A GGUF file names one end token, where the original often lists
 * several, so the others are known by their text. */
#include "formats/gguf/gguf.h"

#include "base/size.h"
#include "formats/gguf/container.h"
#include "formats/sentencepiece.h"

/* A token ends an answer if the vocabulary has `beside` and lacks `unless`. */
static const struct {
    const char *text, *beside, *unless;
} end_tokens[] = {
    {.text = "<|endoftext|>"},
    {.text = "<|end_of_text|>"},
    {.text = "<|im_end|>"},
    {.text = "<|eot_id|>"},
    {.text = "<|eom_id|>"},
    {.text = "<|EOT|>"},
    {.text = "<|end|>", .unless = "<|return|>"}, // in gpt-oss it ends one message of several
    {.text = "<|return|>"},
    {.text = "<|call|>"},
    {.text = "<eos>"},
    {.text = "<end_of_turn>"},
    {.text = "<turn|>"},
    {.text = "<|tool_response>"},
    {.text = "<|observation|>"},
    {.text = "<|user|>", .beside = "<|observation|>"}, // GLM has no token of its own for this
};

static lq_status list_marker_tokens(const gguf_file *file, map *ids, lq_error *error) {
    const gguf_value *tokens = gguf_find(file, "tokenizer.ggml.tokens");
    const gguf_value *types = gguf_find(file, "tokenizer.ggml.token_type");
    if (!tokens || !types || !tokens->is_text || types->is_text) return LQ_OK;
    cursor texts = {tokens->items, false};
    for (size_t id = 0; id < min_size(tokens->count, types->count); id++) {
        span text = gguf_take_text(&texts);
        double type = gguf_number(types, id);
        if ((type == PIECE_CONTROL || type == PIECE_USER_DEFINED) && !map_put(ids, text, id))
            return fail_memory(error);
    }
    return LQ_OK;
}

static bool has_token(const map *ids, const char *text) {
    return text && map_get(ids, span_from(text)) != NOT_FOUND;
}

static void add_id(json *list, json *items, int64_t id) {
    for (size_t i = 0; i < list->count; i++)
        if (items[i].integer == id) return;
    if (id >= 0) items[list->count++] = (json){.type = JSON_INTEGER, .integer = id};
}

static lq_status write_end_ids(const gguf_file *file, const json *tokenizer, buffer *out,
                               lq_error *error) {
    static const char *const keys[] = {"eos_token_id", "eot_token_id", "eom_token_id"};
    json items[COUNT_OF(keys) + COUNT_OF(end_tokens)], list = {.type = JSON_ARRAY, .items = items};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        int64_t id = -1;
        TRY(json_read_integer(tokenizer, keys[i], &id, error));
        add_id(&list, items, id);
    }
    map ids = {0};
    lq_status status = list_marker_tokens(file, &ids, error);
    for (size_t i = 0; i < COUNT_OF(end_tokens); i++)
        if (has_token(&ids, end_tokens[i].text) && !has_token(&ids, end_tokens[i].unless) &&
            (!end_tokens[i].beside || has_token(&ids, end_tokens[i].beside)))
            add_id(&list, items, (int64_t)map_get(&ids, span_from(end_tokens[i].text)));
    map_free(&ids);
    if (list.count) json_write_key(out, "eos_token_id");
    if (list.count) json_write(out, &list);
    return status;
}

static void write_member(buffer *out, const char *key, const json *value) {
    if (!value) return;
    json_write_key(out, key);
    json_write(out, value);
}

static lq_status copy_value(const gguf_value *value, const char *key, arena *memory, buffer *out,
                            lq_error *error) {
    json copy;
    if (!value) return LQ_OK;
    TRY(gguf_to_json(value, memory, &copy, error));
    write_member(out, key, &copy);
    return LQ_OK;
}

/* do_sample is not stored, but a checkpoint that has these settings means them to be used. */
static lq_status write_sampling(const json *sampling, buffer *out, lq_error *error) {
    static const struct {
        const char *stored, *key;
        bool samples;
    } known[] = {{"temp", "temperature", true},
                 {"top_k", "top_k", true},
                 {"top_p", "top_p", true},
                 {"min_p", "min_p", true},
                 {"penalty_repeat", "repetition_penalty", false}};
    bool samples = false;
    for (const json *given = sampling->items; given < sampling->items + sampling->count; given++) {
        size_t i = 0;
        while (i < COUNT_OF(known) && !span_is(given->key, known[i].stored)) i++;
        if (i < COUNT_OF(known)) {
            write_member(out, known[i].key, given);
            samples |= known[i].samples;
        } else if (!json_is_number(given) || json_number(given) != 0) {
            return fail(error, LQ_ERROR_UNSUPPORTED, "general.sampling.%.*s is not supported",
                        SPAN_ARGS(given->key));
        }
    }
    double temperature = 1;
    TRY(in_context(error, json_read_number(sampling, "temp", &temperature, error),
                   "general.sampling"));
    if (samples && temperature > 0)
        write_member(out, "do_sample", &(json){.type = JSON_BOOL, .boolean = true});
    return LQ_OK;
}

static lq_status write_defaults(const gguf_file *file, arena *memory, buffer *out,
                                lq_error *error) {
    const json *tokenizer = NULL, *sampling = NULL;
    TRY(gguf_section(file, "tokenizer.ggml.", memory, &tokenizer, error));
    TRY(gguf_section(file, "general.sampling.", memory, &sampling, error));
    buffer_append_byte(out, '{');
    write_member(out, "bos_token_id", json_get(tokenizer, "bos_token_id"));
    write_member(out, "pad_token_id", json_get(tokenizer, "padding_token_id"));
    TRY(in_context(error, write_end_ids(file, tokenizer, out, error), "tokenizer.ggml"));
    TRY(copy_value(gguf_find(file, "tokenizer.ggml.suppress_tokens"), "suppress_tokens", memory,
                   out, error));
    TRY(copy_value(gguf_find(file, "t5.decoder_start_token_id"), "decoder_start_token_id", memory,
                   out, error));
    TRY(write_sampling(sampling, out, error));
    buffer_append_byte(out, '}');
    return buffer_status(out, error);
}

lq_status gguf_generation(const gguf_file *file, arena *memory, const json **defaults,
                          lq_error *error) {
    buffer text = {0};
    lq_status status = write_defaults(file, memory, &text, error);
    if (status == LQ_OK) status = json_parse(memory, buffer_span(&text), defaults, error);
    buffer_free(&text);
    return status;
}
