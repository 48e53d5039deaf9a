#include "io/output.h"
#include "options/source.h"

static bool tokenizer_only;

static const option_group pull_options = {
    .title = "Download",
    .options =
        (const option[]){
            {"tokenizer-only", NULL, "fetch no weights", .sets = &tokenizer_only},
            {0},
        },
};

static lq_status run(invocation *call, lq_error *error) {
    const char *path = NULL;
    source_settings.refresh = source_settings.any_architecture = true;
    TRY(locate_model(call, PART_TOKENIZER | (tokenizer_only ? 0 : PART_WEIGHTS), &path, error));
    if (source_settings.tokenizer) TRY(locate_tokenizer(call, &(const char *){NULL}, error));
    buffer result = {0};
    if (output_settings.json) {
        buffer_append_string(&result, "{\"path\": ");
        json_write_string(&result, span_from(path));
        buffer_append_string(&result, "}\n");
    } else {
        buffer_printf(&result, "%s\n", path);
    }
    return output_and_free(&result, error);
}

const command pull_command = {
    .usage = "MODEL",
    .summary = "Download a hub model and print its folder",
    .example = "openai-community/gpt2",
    .common = "revision|tokenizer-only",
    .unlisted = "tokenizer-path|prefix-dir",
    .groups = {&pull_options, &output_options},
    .run = run,
};
