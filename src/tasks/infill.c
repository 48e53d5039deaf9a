#include "tasks/infill.h"

#include "base/size.h"
#include "tasks/scheduler/job.h"

enum { MARKS = 3 };

/* The tokens before the first text, between the two, and after the second. */
static const struct infill_format {
    const char *marks[MARKS];
    bool suffix_first;
} formats[] = {
    {.marks = {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"}},    // Qwen, CodeGemma
    {.marks = {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"}},          // StarCoder, Granite
    {.marks = {"<fim-prefix>", "<fim-suffix>", "<fim-middle>"}},          // SantaCoder
    {.marks = {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"}},    // DeepSeek
    {.marks = {"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"}}, // GLM
    {.marks = {"▁<PRE>", "▁<SUF>", "▁<MID>"}},                            // Code Llama
    {.marks = {"[SUFFIX]", "[PREFIX]"}, .suffix_first = true},            // Codestral
};

static const struct infill_format *find_format(const lq_tokenizer *tokenizer, int32_t ids[MARKS]) {
    for (size_t i = 0; tokenizer && i < COUNT_OF(formats); i++) {
        bool found = true;
        for (size_t k = 0; k < MARKS; k++) {
            span mark = span_from(formats[i].marks[k]);
            ids[k] = mark.data ? lq_token_to_id(tokenizer, mark) : -1;
            found &=
                !mark.data || (ids[k] >= 0 && span_equal(lq_id_to_token(tokenizer, ids[k]), mark));
        }
        if (found) return &formats[i];
    }
    return NULL;
}

static lq_status tokenize(const lq_model *model, const lq_request *request, span text, bool framed,
                          id_list *ids, lq_error *error) {
    lq_encode_options options = LQ_ENCODE_OPTIONS_INIT;
    options.add_special_tokens = framed;
    options.plain_text = request->plain_text;
    options.padding = LQ_PADDING_NONE;
    return lq_tokenize(model->tokenizer, text.data ? text : SPAN(""), &options, &ids->items,
                       &ids->count, error);
}

static lq_status arrange(const lq_model *model, const lq_request *request, id_list parts[2],
                         id_list *prompt, lq_error *error) {
    int32_t marks[MARKS];
    const struct infill_format *format = find_format(model->tokenizer, marks);
    if (!format)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "`suffix` needs fill-in-the-middle tokens, and the tokenizer has none");
    if (!request->ids)
        TRY(tokenize(model, request, request->text, request->add_special_tokens, &parts[0], error));
    else if (!id_list_append(&parts[0], request->ids, request->id_count))
        return fail_memory(error);
    TRY(tokenize(model, request, request->suffix, false, &parts[1], error));
    size_t bos =
        parts[0].count && *parts[0].items == lq_tokenizer_get_info(model->tokenizer)->bos_id;
    bool fits = id_list_append(prompt, parts[0].items, bos);
    for (size_t i = 0; i < MARKS; i++) {
        if (marks[i] >= 0) fits &= array_push(prompt, marks[i]);
        const id_list *part = i < 2 ? &parts[i != format->suffix_first] : NULL;
        size_t skipped = part == parts ? bos : 0;
        if (part && part->count)
            fits &= id_list_append(prompt, part->items + skipped, part->count - skipped);
    }
    return fits ? LQ_OK : fail_memory(error);
}

lq_status request_resolve_suffix(const lq_model *model, lq_request *request, arena *memory,
                                 lq_error *error) {
    if (!request->suffix.data || request->input) return LQ_OK;
    if (request->task != LQ_TASK_GENERATE || request->chat || request->echo)
        return fail(error, LQ_ERROR_ARGUMENT, "`suffix` is for generating, without a chat or echo");
    id_list parts[2] = {0}, prompt = {0};
    lq_status status = arrange(model, request, parts, &prompt, error);
    request->ids = arena_copy(memory, prompt.items, prompt.count, sizeof *prompt.items);
    request->id_count = prompt.count;
    request->type_ids = NULL;
    // Cutting the prompt would lose the token that asks for the middle.
    if (request->overflow == LQ_OVERFLOW_TRUNCATE) request->overflow = LQ_OVERFLOW_ERROR;
    array_free(&parts[0]);
    array_free(&parts[1]);
    array_free(&prompt);
    return status == LQ_OK && !request->ids ? fail_memory(error) : status;
}
