/* The post-processors of tokenizer.json, as the layout of a row. */
#include "tokenizer/load/load.h"

#include "base/size.h"

static lq_status add_items(template *items, const template_item *more, size_t count,
                           lq_error *error) {
    if (items->count + count > MAX_TOKEN_SIZE)
        return fail(error, LQ_ERROR_UNSUPPORTED, "a template of over %d tokens", MAX_TOKEN_SIZE);
    for (size_t i = 0; i < count; i++)
        if (!array_push(items, more[i])) return fail_memory(error);
    return LQ_OK;
}

static lq_status check_first_template(const row_layout *layout, lq_error *error) {
    if (layout->single.count == 0) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED, "a second post-processor that adds special tokens");
}

static lq_status read_id(const json *number, const char *what, int32_t *id, lq_error *error) {
    TRY(json_expect(number, JSON_INTEGER, what, error));
    if (number->integer < 0 || number->integer >= MAX_TOKEN_IDS)
        return fail(error, LQ_ERROR_FORMAT, "%s is outside 0 to %d", what, MAX_TOKEN_IDS - 1);
    *id = (int32_t)number->integer;
    return LQ_OK;
}

/* A member of the form ["[CLS]", 101]. */
static lq_status read_named_id(const json *settings, const char *key, int32_t *id,
                               lq_error *error) {
    const json *both = json_get(settings, key);
    if (!json_is(both, JSON_ARRAY) || both->count != 2)
        return fail(error, LQ_ERROR_FORMAT, "%s must be a token and its id", key);
    return read_id(&both->items[1], key, id, error);
}

static lq_status read_trimming(lq_tokenizer *tokenizer, const json *settings, lq_error *error) {
    bool trims = true;
    bool keeps_prefix = true;
    TRY(json_read_bool(settings, "trim_offsets", &trims, error));
    TRY(json_read_bool(settings, "add_prefix_space", &keeps_prefix, error));
    if (trims) tokenizer->layout.trim_keeps_prefix = keeps_prefix;
    tokenizer->layout.trims += trims;
    return LQ_OK;
}

static lq_status read_framing(lq_tokenizer *tokenizer, const json *settings, lq_error *error) {
    row_layout *layout = &tokenizer->layout;
    bool is_roberta = span_is(json_get(settings, "type")->string, "RobertaProcessing");
    template_item cls = {0};
    template_item sep = {0};
    TRY(check_first_template(layout, error));
    TRY(read_named_id(settings, "cls", &cls.id, error));
    TRY(read_named_id(settings, "sep", &sep.id, error));
    const template_item first[] = {cls, {FIRST_TEXT, 0}, sep, sep};
    const template_item second[] = {{SECOND_TEXT, !is_roberta}, {sep.id, !is_roberta}};
    TRY(add_items(&layout->single, first, 3, error));
    TRY(add_items(&layout->pair, first, 3 + is_roberta, error));
    TRY(add_items(&layout->pair, second, 2, error));
    return is_roberta ? read_trimming(tokenizer, settings, error) : LQ_OK;
}

static lq_status read_piece(const json *piece, const json *specials, bool in_pair, template *items,
                            lq_error *error) {
    const json *text = json_get(piece, "Sequence");
    const json *fields = text ? text : json_get(piece, "SpecialToken");
    if (!fields) return fail(error, LQ_ERROR_FORMAT, "not a Sequence or a SpecialToken");
    const json *name = json_get(fields, "id");
    template_item item = {.id = FIRST_TEXT};
    TRY(json_expect(name, JSON_STRING, "id", error));
    TRY(read_id(json_get(fields, "type_id"), "type_id", &item.type_id, error));
    if (text) {
        if (in_pair && span_is(name->string, "B"))
            item.id = SECOND_TEXT;
        else if (!span_is(name->string, "A"))
            return fail(error, LQ_ERROR_FORMAT, "no text is called \"%.*s\"",
                        SPAN_ARGS(name->string));
        return add_items(items, &item, 1, error);
    }
    const json *ids = json_get(json_member(specials, name->string), "ids");
    if (!json_is(ids, JSON_ARRAY))
        return fail(error, LQ_ERROR_FORMAT, "special_tokens has no ids for \"%.*s\"",
                    SPAN_ARGS(name->string));
    for (size_t i = 0; i < ids->count; i++) {
        TRY(read_id(&ids->items[i], "a special token's id", &item.id, error));
        TRY(add_items(items, &item, 1, error));
    }
    return LQ_OK;
}

static lq_status read_template(lq_tokenizer *tokenizer, const json *settings, lq_error *error) {
    TRY(check_first_template(&tokenizer->layout, error));
    const json *specials = json_get(settings, "special_tokens");
    for (int in_pair = 0; in_pair < 2; in_pair++) {
        const char *key = in_pair ? "pair" : "single";
        template *items = in_pair ? &tokenizer->layout.pair : &tokenizer->layout.single;
        const json *pieces = json_get(settings, key);
        TRY(json_expect(pieces, JSON_ARRAY, key, error));
        for (size_t i = 0; i < pieces->count; i++)
            TRY(in_context(error, read_piece(&pieces->items[i], specials, in_pair, items, error),
                           "%s[%zu]", key, i));
    }
    return LQ_OK;
}

lq_status tokenizer_frame(lq_tokenizer *tokenizer, int32_t first, int32_t last, lq_error *error) {
    row_layout *layout = &tokenizer->layout;
    const template_item items[] = {
        {first, 0}, {FIRST_TEXT, 0}, {last, 0}, {SECOND_TEXT, 0}, {last, 0}};
    layout->single.count = layout->pair.count = 0;
    size_t skipped = first == NO_TOKEN;
    TRY(add_items(&layout->single, items + skipped, 3 - skipped, error));
    return add_items(&layout->pair, items + skipped, COUNT_OF(items) - skipped, error);
}

static const component post_processors[] = {
    {"BertProcessing", read_framing},
    {"ByteLevel", read_trimming},
    {"RobertaProcessing", read_framing},
    {"TemplateProcessing", read_template},
};

const component_family post_processor_family = {"processors", post_processors,
                                                COUNT_OF(post_processors)};
