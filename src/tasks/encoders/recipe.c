/* A folder's settings: those of its Transformer module, and those of the whole. */
#include "base/file.h"
#include "base/size.h"
#include "tasks/encoders/modules.h"
#include "tokenizer/tokenizer.h"

enum { FALLBACK_LIMIT = 1024 }; /* tokens, if neither the model nor its tokenizer has a limit */

/* What the Transformer must hand on. */
typedef struct module_output {
    const char *task, *name, *model_output;
} module_output;

static module_output wanted_output(const recipe_reader *self) {
    if (self->steps->scored_by == SCORED_BY_LOGITS)
        return (module_output){"text-generation", "causal_logits", "logits"};
    if (self->is_cross_encoder && !self->steps->has_modules && self->steps->classes)
        return (module_output){"sequence-classification", "scores", "logits"};
    return (module_output){"feature-extraction", "token_embeddings", "last_hidden_state"};
}

/* A text goes through the model's forward method, as a message if that is listed. */
static lq_status read_modalities(recipe_reader *self, const json *modalities, const char *output,
                                 lq_error *error) {
    if (!modalities) return LQ_OK;
    const json *message = json_get(modalities, "message");
    const json *used = message ? message : json_get(modalities, "text");
    TRY(json_expect(used, JSON_OBJECT, message ? "message" : "text", error));
    TRY(only_text(used, "method", "forward", error));
    TRY(only_text(used, "method_output_name", output, error));
    if (!message || !self->tokenizer) return LQ_OK;
    message_rules *rules = &self->steps->messages;
    span format = {0};
    TRY(json_read_string(message, "format", &format, error));
    rules->structured = span_is(format, "structured");
    if (!rules->structured) TRY(only_text(message, "format", "flat", error));
    lq_status status = lq_chat_template_open(self->tokenizer, NULL, &rules->layout, error);
    if (status != LQ_ERROR_ARGUMENT) return status;
    // A missing template is the folder's fault here, and not the caller's.
    return fail(error, LQ_ERROR_FORMAT, "message needs a chat template, and the model has none");
}

/* The template's arguments. Those that transformers does not take itself are its variables. */
static lq_status read_template_settings(recipe_reader *self, const json *given, lq_error *error) {
    static const char *const refused[] = {
        "continue_final_message", "documents", "max_length", "padding", "tools", "truncation"};
    message_rules *rules = &self->steps->messages;
    rules->chat = (lq_chat)LQ_CHAT_INIT;
    rules->chat.add_generation_prompt = false;
    rules->keeps_end = true;
    if (!given) return LQ_OK;
    TRY(json_expect(given, JSON_OBJECT, "it", error));
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (json_get(given, refused[i]))
            return fail(error, LQ_ERROR_UNSUPPORTED, "%s is not supported", refused[i]);
    span name = {0};
    TRY(json_read_string(given, "chat_template", &name, error));
    rules->chat.template_name = name.data;
    TRY(json_read_bool(given, "add_generation_prompt", &rules->chat.add_generation_prompt, error));
    TRY(json_read_bool(given, "restore_suffix", &rules->keeps_end, error));
    json *variables = arena_new(self->memory, json, given->count + 1);
    if (!variables) return fail_memory(error);
    json object = {.type = JSON_OBJECT, .items = variables};
    for (const json *member = given->items; member < given->items + given->count; member++)
        if (!span_is(member->key, "chat_template") &&
            !span_is(member->key, "add_generation_prompt"))
            variables[object.count++] = *member;
    return json_to_text(self->memory, &object, &rules->chat.variables, error);
}

static lq_status refuse_overrides(const json *config, lq_error *error) {
    static const char *const overrides[] = {
        "config_args",    "config_kwargs",         "model_args", "model_kwargs", "processor_kwargs",
        "tokenizer_args", "tokenizer_name_or_path"};
    for (size_t i = 0; i < COUNT_OF(overrides); i++) {
        const json *given = json_get(config, overrides[i]);
        if (given && (given->type != JSON_OBJECT || given->count))
            return fail(error, LQ_ERROR_UNSUPPORTED, "%s is not supported", overrides[i]);
    }
    const json *processing = json_get(config, "processing_kwargs");
    if (processing && (processing->type != JSON_OBJECT ||
                       processing->count > (json_get(processing, "chat_template") != NULL)))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "processing_kwargs is not supported, but for its chat_template");
    return LQ_OK;
}

static lq_status read_transformer(recipe_reader *self, const json *config, const char *folder,
                                  lq_error *error) {
    (void)folder;
    TRY(refuse_overrides(config, error));
    module_output wanted = wanted_output(self);
    TRY(only_text(config, "transformer_task", wanted.task, error));
    TRY(only_text(config, "module_output_name", wanted.name, error));
    TRY(in_context(
        error,
        read_modalities(self, json_get(config, "modality_config"), wanted.model_output, error),
        "modality_config"));
    const json *given = json_get(json_get(config, "processing_kwargs"), "chat_template");
    TRY(in_context(error, read_template_settings(self, given, error),
                   "processing_kwargs: chat_template"));
    TRY(read_count(config, "max_seq_length", &self->steps->limit, error));
    bool lower = false;
    TRY(json_read_bool(config, "do_lower_case", &lower, error));
    if (!lower || !self->tokenizer) return LQ_OK;
    TRY(tokenizer_lower_first(self->tokenizer, error));
    return tokenizer_finish(self->tokenizer, error);
}

/* The first releases named this file after the architecture. */
static lq_status find_transformer(recipe_reader *self, lq_error *error) {
    static const char *const names[] = {
        "sentence_bert_config.json",       "sentence_roberta_config.json",
        "sentence_distilbert_config.json", "sentence_camembert_config.json",
        "sentence_albert_config.json",     "sentence_xlm-roberta_config.json",
        "sentence_xlnet_config.json"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *path = path_join(self->memory, self->spec->source.folder, names[i]);
        if (!path) return fail_memory(error);
        if (path_exists(path))
            return read_module_config(self, self->spec->source.folder, names[i], read_transformer,
                                      error);
    }
    return LQ_OK;
}

static lq_status read_settings(recipe_reader *self, const json *config, const char *folder,
                               lq_error *error) {
    (void)folder;
    recipe *steps = self->steps;
    span name = {0};
    steps->prompts = json_get(config, "prompts");
    TRY(read_count(config, "truncate_dim", &steps->kept, error));
    TRY(json_read_string(config, "activation_fn", &steps->activation_class, error));
    TRY(json_read_string(config, "default_prompt_name", &name, error));
    if (!name.data) return LQ_OK;
    TRY(json_read_string(steps->prompts, name.data, &steps->prompt, error));
    if (steps->prompt.data) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "default_prompt_name \"%.*s\" is not among the prompts",
                SPAN_ARGS(name));
}

static lq_status read_kind(recipe_reader *self, const json *config, const char *folder,
                           lq_error *error) {
    (void)folder;
    span kind = SPAN("");
    TRY(json_read_string(config, "model_type", &kind, error));
    self->is_cross_encoder = span_is(kind, "CrossEncoder");
    return LQ_OK;
}

static lq_status read_folder(recipe_reader *self, lq_error *error) {
    static const char settings[] = "config_sentence_transformers.json";
    const char *folder = self->spec->source.folder;
    const char *list = path_join(self->memory, folder, "modules.json");
    if (!list) return fail_memory(error);
    if (!path_exists(list)) return LQ_OK;
    TRY(read_module_config(self, folder, settings, read_kind, error));
    TRY(read_modules(self, list, error));
    TRY(find_transformer(self, error));
    return read_module_config(self, folder, settings, read_settings, error);
}

/* Before it had files of its own, a CrossEncoder kept this in the model's config. */
static span configured_activation(const json *config) {
    span path = SPAN("torch.nn.Sigmoid");
    json_read_string(config, "sbert_ce_default_activation_function", &path, NULL);
    json_read_string(json_get(config, "sentence_transformers"), "activation_fn", &path, NULL);
    return path;
}

static recipe plain_recipe(const model_spec *spec, unsigned heads, const lq_tokenizer *tokenizer) {
    const model_traits *traits = &spec->traits;
    recipe plain = {.poolers = {traits->pools_last ? POOL_LAST : POOL_MEAN},
                    .pooler_count = !(heads >> HEAD_POOLED & 1),
                    .kept = SIZE_MAX,
                    .classes = traits->label_count,
                    .activation_class = configured_activation(spec->source.config)};
    if (tokenizer) plain.limit = lq_tokenizer_get_info(tokenizer)->max_length;
    if (!plain.limit) plain.limit = traits->context ? traits->context : FALLBACK_LIMIT;
    if (traits->context) plain.limit = min_size(plain.limit, traits->context);
    return plain;
}

static lq_status name_classes(model_spec *spec, size_t count, lq_error *error) {
    arena *memory = &spec->network.memory;
    lq_text *labels = arena_new(memory, lq_text, count);
    for (size_t i = 0; labels && i < count; i++) {
        labels[i] = span_from(arena_printf(memory, "LABEL_%zu", i));
        if (!labels[i].data) labels = NULL;
    }
    if (!labels) return fail_memory(error);
    spec->traits.labels = labels;
    spec->traits.label_count = count;
    spec->traits.scores = count == 1 ? SCORES_INDEPENDENT : SCORES_EXCLUSIVE;
    return LQ_OK;
}

static lq_status read_recipes(recipe_reader *self, recipe_book *book, lq_error *error) {
    recipe *own = self->steps;
    lq_status status = read_folder(self, error);
    if (status != LQ_OK) lq_chat_template_close(own->messages.layout);
    TRY(status);
    size_t context = self->spec->traits.context;
    if (context) own->limit = min_size(own->limit, context);
    if (own->scored_by != SCORED_BY_HEAD) own->classes = self->width;
    *(self->is_cross_encoder ? &book->classifying : &book->embedding) = *own;
    return own->scored_by == SCORED_BY_HEAD ? LQ_OK : name_classes(self->spec, own->classes, error);
}

lq_status recipes_read(model_spec *spec, unsigned heads, lq_tokenizer *tokenizer, recipe_book *book,
                       lq_error *error) {
    recipe own = book->embedding = book->classifying = plain_recipe(spec, heads, tokenizer);
    const json *pooling = json_get(spec->source.config, CONFIG_POOLING);
    if (pooling) TRY(read_named_poolers(&book->embedding, pooling, error));
    // These have nothing to do with the files beside them.
    if (spec->traits.generation || spec->source.gguf || pooling) return LQ_OK;
    recipe_reader self = {.spec = spec,
                          .memory = &spec->network.memory,
                          .tokenizer = tokenizer,
                          .steps = &own,
                          .width = spec->traits.width};
    if (!(heads >> HEAD_LOGITS & 1) || heads >> HEAD_CROSS_CACHE & 1)
        return read_recipes(&self, book, error);
    lq_error cause;
    if (read_recipes(&self, book, &cause) == LQ_OK) return LQ_OK;
    book->refusal = arena_copy(self.memory, &cause, 1, sizeof cause);
    return book->refusal && cause.status != LQ_ERROR_MEMORY ? LQ_OK : fail_memory(error);
}

void recipes_free(recipe_book *book) {
    lq_chat_template_close(book->embedding.messages.layout);
    lq_chat_template_close(book->classifying.messages.layout);
    *book = (recipe_book){0};
}
