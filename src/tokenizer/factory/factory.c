/* Finds the configs in a JSON document, and opens a tokenizer for each. */
#include "tokenizer/factory/config.h"

#include "base/file.h"
#include "base/size.h"

enum { MAX_TOKENIZERS = 64 };

struct lq_factory {
    lq_factory_info info;
    lq_tokenizer *tokenizers[MAX_TOKENIZERS];
};

static const struct {
    const char *name;
    factory_recipe *open;
} recipes[] = {
    {"stepchat", stepchat_open},
    {"hunyuanMLLmTokenizer", hunyuan_open},
    {"hunyuan15MLLmTokenizer", hunyuan15_open},
    {"hunyuan15GlyphTokenizer", glyph_open},
    {"luminaMGPT2Tokenizer", lumina_open},
};

static bool is_class(span name) {
    if (span_ends_with(name, SPAN("Fast"))) name.size -= strlen("Fast");
    for (size_t i = 0; tokenizer_class_name(i); i++)
        if (span_is(name, tokenizer_class_name(i))) return true;
    return false;
}

static lq_status fail_unknown(span name, const lq_factory_options *options, lq_error *error) {
    buffer known = {0};
    for (size_t i = 0; i < options->entry_count; i++)
        buffer_printf(&known, ", %s", options->entries[i].name);
    for (size_t i = 0; i < COUNT_OF(recipes); i++) buffer_printf(&known, ", %s", recipes[i].name);
    for (size_t i = 0; tokenizer_class_name(i); i++)
        buffer_printf(&known, ", %s", tokenizer_class_name(i));
    error_set(error, LQ_ERROR_UNSUPPORTED,
              "unknown autotokenizer_name '%.*s': the known ones are AutoTokenizer%s",
              SPAN_ARGS(name), buffer_string(&known));
    buffer_free(&known);
    return LQ_ERROR_UNSUPPORTED;
}

static lq_status open_entry(const lq_factory_entry *entry, const factory_config *config,
                            lq_tokenizer **tokenizer, lq_error *error) {
    buffer text = {0};
    json_write(&text, config->object);
    lq_error fault = {LQ_OK, "it gave no tokenizer"};
    lq_status status = buffer_status(&text, &fault);
    if (status == LQ_OK)
        status = entry->open(entry->user, config->path, buffer_span(&text), tokenizer, &fault);
    buffer_free(&text);
    if (status == LQ_OK && *tokenizer) return LQ_OK;
    *tokenizer = NULL;
    return fail(error, status ? status : LQ_ERROR_ARGUMENT, "%s: %s", entry->name, fault.message);
}

static lq_status open_one(factory_config *config, const lq_factory_options *options,
                          lq_tokenizer **tokenizer, lq_error *error) {
    span backend, name;
    TRY(json_expect(config->object, JSON_OBJECT, "a tokenizer config", error));
    TRY(factory_require(config, "hub_backend", &backend, error));
    TRY(factory_require(config, "autotokenizer_name", &name, error));
    for (size_t i = 0; i < options->entry_count; i++) {
        if (!span_is(name, options->entries[i].name)) continue;
        TRY(factory_locate(config, error));
        return open_entry(&options->entries[i], config, tokenizer, error);
    }
    for (size_t i = 0; i < COUNT_OF(recipes); i++) {
        if (!span_is(name, recipes[i].name)) continue;
        TRY(factory_locate(config, error));
        TRY(recipes[i].open(config, tokenizer, error));
        return tokenizer_finish(*tokenizer, error);
    }
    bool automatic = span_is(name, "AutoTokenizer");
    if (!automatic && !is_class(name)) return fail_unknown(name, options, error);
    TRY(factory_locate(config, error));
    return factory_open_base(config, automatic ? NULL : name.data, tokenizer, error);
}

/* The config in a training file, in an inference file, or the document itself. */
static const json *find_configs(const json *root, const char **place) {
    const json *training = json_get(json_get(root, "dataset_param"), "tokenizer_config");
    const json *inference = json_get(root, "tokenizer");
    *place = training ? "dataset_param.tokenizer_config" : inference ? "tokenizer" : "config";
    return training ? training : inference ? inference : root;
}

static lq_status fill(lq_factory *factory, const json *root, factory_config config,
                      const lq_factory_options *given, lq_error *error) {
    lq_factory_options options = LQ_FACTORY_OPTIONS_INIT;
    TRY(options_merge(&options, given, error));
    const char *place = NULL;
    const json *found = find_configs(root, &place);
    bool is_list = found->type == JSON_ARRAY;
    size_t count = is_list ? found->count : 1;
    if (count == 0 || count > MAX_TOKENIZERS)
        return fail(error, LQ_ERROR_FORMAT, "%s must list from 1 to %d tokenizers, not %zu", place,
                    MAX_TOKENIZERS, count);
    factory->info = (lq_factory_info){(const lq_tokenizer **)factory->tokenizers, count, is_list};
    for (size_t i = 0; i < count; i++) {
        config.object = is_list ? &found->items[i] : found;
        lq_status status = open_one(&config, &options, &factory->tokenizers[i], error);
        if (is_list) TRY(in_context(error, status, "%s[%zu]", place, i));
        TRY(found == root ? status : in_context(error, status, "%s", place));
    }
    return LQ_OK;
}

/* The document is the file at `path`, or if that is NULL the text. */
static lq_status read_and_fill(lq_factory *factory, arena *memory, const char *path, span text,
                               const lq_factory_options *options, lq_error *error) {
    const json *root = NULL;
    factory_config config = {.memory = memory};
    if (!path) {
        TRY(json_parse(memory, text, &root, error));
        return fill(factory, root, config, options, error);
    }
    TRY(json_load(memory, path, &root, error));
    config.folder = path_parent(memory, path);
    if (!config.folder) return fail_memory(error);
    return in_context(error, fill(factory, root, config, options, error), "%s", path);
}

static lq_status open_factory(const char *path, span text, const lq_factory_options *options,
                              lq_factory **factory, lq_error *error) {
    *factory = calloc(1, sizeof **factory);
    if (!*factory) return fail_memory(error);
    arena memory = {0};
    lq_status status = read_and_fill(*factory, &memory, path, text, options, error);
    arena_free(&memory);
    if (status == LQ_OK) return LQ_OK;
    lq_factory_close(*factory);
    *factory = NULL;
    return status;
}

lq_status lq_factory_open(const char *path, const lq_factory_options *options, lq_factory **factory,
                          lq_error *error) {
    return open_factory(path, SPAN(""), options, factory, error);
}

lq_status lq_factory_parse(lq_text config, const lq_factory_options *options, lq_factory **factory,
                           lq_error *error) {
    return open_factory(NULL, config, options, factory, error);
}

void lq_factory_close(lq_factory *factory) {
    if (!factory) return;
    for (size_t i = 0; i < factory->info.count; i++) lq_tokenizer_close(factory->tokenizers[i]);
    free(factory);
}

const lq_factory_info *lq_factory_get_info(const lq_factory *factory) {
    return &factory->info;
}
