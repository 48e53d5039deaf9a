#include "bulk/runner.h"
#include "io/input.h"
#include "io/results.h"
#include "options/prompter.h"
#include "options/source.h"

#include "base/file.h"
#include "base/hub_cache.h"

static lq_status render_row(void *context, row_item *item, buffer *out, lq_error *error) {
    char *prompt = NULL;
    size_t size = 0;
    TRY(prompter_render(context, item->row->text, item->object, &prompt, &size, error));
    if (output_settings.json) {
        json_write_key(out, "text");
        json_write_string(out, (span){prompt, size});
    } else {
        buffer_append(out, (span){prompt, size});
    }
    lq_free(prompt);
    return LQ_OK;
}

static lq_status open_tokenizer(invocation *call, lq_tokenizer **tokenizer, lq_error *error) {
    if (!call->model && !source_settings.tokenizer) {
        if (template_file_given()) return LQ_OK;
        return fail(error, LQ_ERROR_ARGUMENT, "give MODEL, or a template with --chat-template");
    }
    const char *path = NULL;
    TRY(locate_tokenizer(call, &path, error));
    return lq_tokenizer_open(path, NULL, tokenizer, error);
}

/* A template in a file needs no MODEL, so the first positional argument may be TEXT. */
static lq_status settle_model(invocation *call, lq_error *error) {
    const char *word = call->model;
    if (!template_file_given() || !word || source_settings.model || source_settings.revision ||
        input_settings.path || input_settings.data_dir || path_exists(word) ||
        (strchr(word, '/') && !strchr(word, ' ')))
        return LQ_OK;
    const char *cached = NULL;
    TRY(hub_cache_find(&call->memory, NULL, word, "main", &cached, error));
    if (cached) return LQ_OK;
    call->model = NULL;
    call->texts--; // the word lies just before them
    call->text_count++;
    return LQ_OK;
}

static lq_status run(invocation *call, lq_error *error) {
    TRY(settle_model(call, error));
    lq_rows *rows = NULL;
    lq_tokenizer *tokenizer = NULL;
    lq_status status = input_open(call, &rows, error);
    if (status == LQ_OK) status = open_tokenizer(call, &tokenizer, error);
    prompter prompts = {.tokenizer = tokenizer};
    if (status == LQ_OK) status = prompter_start(&prompts, error);
    if (status == LQ_OK)
        status =
            rows_run(call, rows,
                     &(row_task){.context = &prompts, .keys = "text", .result = render_row}, error);
    prompter_free(&prompts);
    lq_tokenizer_close(tokenizer);
    lq_rows_close(rows);
    return status;
}

const command template_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Show the prompt that a chat template makes of a conversation",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct --system \"Be brief.\" \"Hi\"",
    .common = "system|chat-template|tools|input|json",
    .unlisted = OF_CLASSIFIERS "|pair-column",
    .model_optional = true,
    .takes_text = true,
    .groups = {&template_options, &input_options, &result_options},
    .run = run,
};
