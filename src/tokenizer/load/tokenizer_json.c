/* The whole of a tokenizer.json. */
#include "tokenizer/load/folder.h"

static lq_status read_added(lq_tokenizer *tokenizer, const json *token, lq_error *error) {
    span text;
    added_flags is;
    TRY(read_added_token(token, false, &text, &is, error));
    return add_token(tokenizer, text, NO_TOKEN, is, error); // the reference renumbers them too
}

static bool is_left(const json *settings) {
    const json *side = json_get(settings, "direction");
    return json_is(side, JSON_STRING) && span_is(side->string, "Left");
}

lq_status read_tokenizer_json(lq_tokenizer *tokenizer, const json *file, lq_error *error) {
    TRY(json_expect(json_get(file, "model"), JSON_OBJECT, "model", error));
    TRY(in_context(error, read_model(tokenizer, json_get(file, "model"), error), "model"));
    TRY(read_stages(tokenizer, file, error));
    const json *added = json_get(file, "added_tokens");
    if (added) TRY(json_expect(added, JSON_ARRAY, "added_tokens", error));
    for (size_t i = 0; added && i < added->count; i++)
        TRY(in_context(error, read_added(tokenizer, &added->items[i], error), "added_tokens[%zu]",
                       i));

    // Whether to pad or truncate is the caller's choice, so only the sides and the token count.
    const json *padding = json_get(file, "padding");
    span pad = {0};
    TRY(in_context(error, json_read_string(padding, "pad_token", &pad, error), "padding"));
    if (pad.data) tokenizer->info.pad_id = lq_token_to_id(tokenizer, pad);
    tokenizer->info.unknown_id = tokenizer->model.unknown_id;
    tokenizer->info.pads_left = is_left(padding);
    tokenizer->info.truncates_left = is_left(json_get(file, "truncation"));
    return LQ_OK;
}
