#include "options/tokenizers.h"

#include "io/reads.h"
#include "options/source.h"

static const char *config_path;

const option_group config_options = {
    .title = "Model",
    .options =
        (const option[]){
            {"config", "FILE", "a tokenizer factory's config, in place of MODEL",
             .string = &config_path, .names_model = true},
            {0},
        },
};

static lq_status open_single(invocation *call, tokenizers *opened, lq_error *error) {
    const char *path = NULL;
    TRY(locate_tokenizer(call, &path, error));
    lq_tokenizer_options options = LQ_TOKENIZER_OPTIONS_INIT;
    options.prefix_dir = source_settings.prefix_dir;
    TRY(lq_tokenizer_open(path, &options, &opened->single, error));
    opened->list =
        (lq_factory_info){.tokenizers = (const lq_tokenizer *const *)&opened->single, .count = 1};
    return LQ_OK;
}

lq_status factory_open(invocation *call, const char *path, lq_factory **factory, lq_error *error) {
    reads_collect(&call->factory_files);
    lq_status status = lq_factory_open(path, NULL, factory, error);
    reads_collect(NULL);
    TRY(status);
    return buffer_status(&call->factory_files, error);
}

lq_status tokenizers_open(invocation *call, tokenizers *opened, lq_error *error) {
    *opened = (tokenizers){0};
    if (!config_path) return open_single(call, opened, error);
    if (call->model || source_settings.tokenizer)
        return fail(error, LQ_ERROR_ARGUMENT, "give either MODEL or --config, not both");
    TRY(factory_open(call, config_path, &opened->factory, error));
    opened->list = *lq_factory_get_info(opened->factory);
    return LQ_OK;
}

void tokenizers_close(tokenizers *opened) {
    lq_tokenizer_close(opened->single);
    lq_factory_close(opened->factory);
}
