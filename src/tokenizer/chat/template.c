/* Finds a tokenizer's chat templates and compiles them. */
#include "tokenizer/chat/template.h"

#include "base/file.h"
#include "base/size.h"

static lq_status add_source(lq_chat_template *opened, span name, const char *origin, span source,
                            lq_error *error) {
    arena *memory = &opened->memory;
    named_template entry = {.name = arena_string(memory, name),
                            .origin = arena_string(memory, span_from(path_name(origin))),
                            .source = {arena_string(memory, source), source.size}};
    lq_error fault;
    lq_status status = jinja_compile(memory, source, &entry.compiled, &fault);
    if (status != LQ_OK) {
        in_context(&fault, status, "%s", origin);
        entry.fault = arena_copy(memory, &fault, 1, sizeof fault);
        if (!entry.fault || status == LQ_ERROR_MEMORY) return fail_memory(error);
    }
    bool kept =
        entry.name && entry.origin && entry.source.data && array_push(&opened->templates, entry);
    return kept ? LQ_OK : fail_memory(error);
}

static lq_status add_file(lq_chat_template *opened, span name, const char *path, lq_error *error) {
    if (!path) return fail_memory(error);
    span source;
    TRY(file_read_text(&opened->memory, path, JINJA_MAX_SOURCE, &source, error));
    if (!source.size) return fail(error, LQ_ERROR_FORMAT, "%s is empty", path);
    return add_source(opened, name, path, source, error);
}

static lq_status add_folder(lq_chat_template *opened, const char *folder, lq_error *error) {
    const char *file = path_join(&opened->memory, folder, "chat_template.jinja");
    const char *others = path_join(&opened->memory, folder, "additional_chat_templates");
    if (!file || !others) return fail_memory(error);
    if (path_exists(file)) TRY(add_file(opened, SPAN("default"), file, error));
    if (!path_is_folder(others)) return LQ_OK;
    const char **names = NULL;
    size_t count = 0;
    TRY(folder_list(&opened->memory, others, &names, &count, error));
    for (size_t i = 0; i < count; i++) {
        span name = span_from(names[i]), suffix = SPAN(".jinja");
        if (!span_ends_with(name, suffix)) continue;
        TRY(add_file(opened, span_slice(name, 0, name.size - suffix.size),
                     path_join(&opened->memory, others, names[i]), error));
    }
    return LQ_OK;
}

/* One template, an array of {"name", "template"} or an object from name to template. */
static lq_status add_setting(lq_chat_template *opened, const json *setting, lq_error *error) {
    static const char origin[] = "tokenizer_config.json: chat_template";
    if (setting->type == JSON_STRING)
        return add_source(opened, SPAN("default"), origin, setting->string, error);
    bool listed = setting->type == JSON_ARRAY;
    bool valid = listed || setting->type == JSON_OBJECT;
    for (size_t i = 0; valid && i < setting->count; i++) {
        const json *item = &setting->items[i], *name = json_get(item, "name");
        const json *source = listed ? json_get(item, "template") : item;
        valid = json_is(source, JSON_STRING) && (!listed || json_is(name, JSON_STRING));
        if (valid)
            TRY(add_source(opened, listed ? name->string : item->key, origin, source->string,
                           error));
    }
    if (valid) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s must be a string, or a list of names and templates",
                origin);
}

static lq_status add_templates(lq_chat_template *opened, const lq_chat_template_options *options,
                               lq_error *error) {
    if (options->source.data)
        return add_source(opened, SPAN("default"), "chat template", options->source, error);
    if (options->path) return add_file(opened, SPAN("default"), options->path, error);
    if (!opened->tokenizer) return LQ_OK;
    const char *folder = tokenizer_folder(opened->tokenizer);
    if (folder) TRY(add_folder(opened, folder, error));
    const json *setting = json_get(tokenizer_config(opened->tokenizer), "chat_template");
    if (opened->templates.count) return LQ_OK;
    if (!setting && folder) { // a model that also takes images may keep it only for its processor
        TRY(json_load_optional(&opened->memory, folder, "chat_template.json", &setting, error));
        setting = json_get(setting, "chat_template");
    }
    return setting ? add_setting(opened, setting, error) : LQ_OK;
}

static bool add_token(lq_chat_template *opened, span role, span token) {
    return !token.data ||
           array_push(&opened->tokens, (json){.type = JSON_STRING, .key = role, .string = token});
}

/* A model's own roles, such as image_token. */
static bool add_named_tokens(lq_chat_template *opened, const json *object) {
    for (size_t i = 0; json_is(object, JSON_OBJECT) && i < object->count; i++) {
        const json *member = &object->items[i];
        const json *token = member->type == JSON_OBJECT ? json_get(member, "content") : member;
        if (span_ends_with(member->key, SPAN("_token")) && json_is(token, JSON_STRING) &&
            !add_token(opened, member->key, token->string))
            return false;
    }
    return true;
}

static bool add_tokens(lq_chat_template *opened) {
    static const char *const roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                        "pad_token", "cls_token", "mask_token"};
    const json *config = tokenizer_config(opened->tokenizer);
    bool added = add_named_tokens(opened, config) &&
                 add_named_tokens(opened, json_get(config, "extra_special_tokens"));
    for (size_t i = 0; added && i < COUNT_OF(roles); i++)
        added =
            add_token(opened, span_from(roles[i]), tokenizer_special(opened->tokenizer, roles[i]));
    return added;
}

static const named_template *find(const lq_chat_template *chat_template, const char *name) {
    for (size_t i = chat_template->templates.count; i--;)
        if (strcmp(chat_template->templates.items[i].name, name) == 0)
            return &chat_template->templates.items[i];
    return NULL;
}

static lq_status check_compiled(const named_template *entry, lq_error *error) {
    if (!entry || !entry->fault) return LQ_OK;
    return fail(error, entry->fault->status, "%s", entry->fault->message);
}

lq_status chat_choose(const lq_chat_template *chat_template, const char *name, bool has_tools,
                      const named_template **chosen, lq_error *error) {
    if (!name) name = has_tools && find(chat_template, "tool_use") ? "tool_use" : "default";
    *chosen = find(chat_template, name);
    if (*chosen) return check_compiled(*chosen, error);
    buffer known = {0};
    for (size_t i = 0; i < chat_template->templates.count; i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", chat_template->templates.items[i].name);
    error_set(error, LQ_ERROR_ARGUMENT, "no chat template is named '%s': choose one of %s", name,
              buffer_string(&known));
    buffer_free(&known);
    return LQ_ERROR_ARGUMENT;
}

static lq_status fill(lq_chat_template *opened, const lq_chat_template_options *options,
                      lq_error *error) {
    TRY(add_templates(opened, options, error));
    if (!opened->templates.count)
        return fail(error, LQ_ERROR_ARGUMENT, "the model has no chat template");
    TRY(check_compiled(find(opened, "default"), error));
    bool ready = !opened->tokenizer || (add_tokens(opened) && guard_prepare(opened));
    return ready ? LQ_OK : fail_memory(error);
}

lq_status lq_chat_template_open(const lq_tokenizer *tokenizer,
                                const lq_chat_template_options *options,
                                lq_chat_template **chat_template, lq_error *error) {
    *chat_template = NULL;
    lq_chat_template_options settings = LQ_CHAT_TEMPLATE_OPTIONS_INIT;
    TRY(options_merge(&settings, options, error));
    lq_chat_template *opened = calloc(1, sizeof *opened);
    if (!opened) return fail_memory(error);
    opened->tokenizer = tokenizer;
    lq_status status = fill(opened, &settings, error);
    if (status == LQ_OK)
        *chat_template = opened;
    else
        lq_chat_template_close(opened);
    return status;
}

void lq_chat_template_close(lq_chat_template *chat_template) {
    if (!chat_template) return;
    array_free(&chat_template->templates);
    array_free(&chat_template->tokens);
    map_free(&chat_template->special_prefixes);
    arena_free(&chat_template->memory);
    free(chat_template);
}
