/* Reading a Hugging Face folder: its class, its settings and the files that they call for. */
#include "tokenizer/load/folder.h"

#include "base/file.h"
#include "base/size.h"

#define CLEANS_UP_BPE "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"

static const json null = {.type = JSON_NULL};

lq_status folder_file(folder *source, const char *name, const char **path, lq_error *error) {
    *path = path_join(&source->memory, source->tokenizer->folder, name);
    if (!*path) return fail_memory(error);
    if (path_exists(*path)) return LQ_OK;
    return fail(error, LQ_ERROR_IO, "%s: no such file, which %s needs%s", *path,
                source->class->name, source->is_slow ? "" : " when there is no tokenizer.json");
}

bool setting_is_on(const folder *source, const char *key) {
    const json *value = json_get(source->settings, key);
    return value && value->boolean;
}

/* The members of both, where those of `upper` win. NULL if memory ran out. */
static const json *overlay(arena *memory, const json *lower, const json *upper) {
    const json *both[] = {lower, upper};
    json *object =
        arena_new(memory, json, 1 + (lower ? lower->count : 0) + (upper ? upper->count : 0));
    if (!object) return NULL;
    *object = (json){.type = JSON_OBJECT, .items = object + 1};
    for (size_t side = 0; side < 2; side++)
        for (size_t i = 0; both[side] && i < both[side]->count; i++)
            object[++object->count] = both[side]->items[i];
    return object;
}

lq_status set_member(folder *source, const json **object, const char *key, const json *value,
                     lq_error *error) {
    json member = value ? *value : null;
    member.key = span_from(key);
    *object = overlay(&source->memory, *object,
                      &(json){.type = JSON_OBJECT, .items = &member, .count = 1});
    return *object ? LQ_OK : fail_memory(error);
}

lq_status copy_setting(folder *source, const json **file, const char *stage, const char *member,
                       const char *key, lq_error *error) {
    const json *changed = json_get(*file, stage);
    if (!json_member(changed, span_from(member))) return LQ_OK;
    TRY(set_member(source, &changed, member, json_get(source->settings, key), error));
    return set_member(source, file, stage, changed, error);
}

/* The name that the options, tokenizer_config.json or config.json give, or the model's type. */
static lq_status find_class_name(folder *source, span *name, lq_error *error) {
    if (!name->data) TRY(json_read_string(source->written, "tokenizer_class", name, error));
    if (name->data) return LQ_OK;
    const json *config = NULL;
    span type = {0};
    TRY(json_load_optional(&source->memory, source->tokenizer->folder, "config.json", &config,
                           error));
    TRY(json_read_string(config, "tokenizer_class", name, error));
    TRY(json_read_string(config, "model_type", &type, error));
    if (!name->data && class_for_model_type(type))
        *name = span_from(class_for_model_type(type)->name);
    return LQ_OK;
}

/* Leaves the class NULL if nothing names one and the files don't tell. */
static lq_status choose_class(folder *source, const char *requested, lq_error *error) {
    const char *path = source->tokenizer->folder;
    span name = span_from(requested);
    bool fast = !requested || span_ends_with(name, SPAN("Fast"));
    if (!requested) TRY(json_read_bool(source->overrides, "use_fast", &fast, error));
    TRY(find_class_name(source, &name, error));
    source->class_name = name;
    source->class = class_named(name);
    // A class that has no fast form can't run from a tokenizer.json that stands in for its files.
    const tokenizer_class *named = source->class;
    bool lacks_files =
        named && named->is_always_slow && named->file && !folder_has(path, named->file);
    if ((!named || lacks_files) && !requested && folder_has(path, "tokenizer.json"))
        source->class = class_named(SPAN("PreTrainedTokenizer"));
    if (!name.data && !source->class && folder_has(path, "merges.txt"))
        source->class = class_named(SPAN("GPT2Tokenizer"));
    if (name.data && !source->class)
        return fail(error, LQ_ERROR_UNSUPPORTED, "%s: the tokenizer class %.*s is not supported%s",
                    path, SPAN_ARGS(name), requested ? "" : " without a tokenizer.json");
    if (!source->class) return LQ_OK;
    bool only_fast = source->saved_by_5 || !source->class->load ||
                     (!requested && span_ends_with(name, SPAN("Fast")));
    source->is_slow = source->class->is_always_slow || (!fast && !only_fast);
    return LQ_OK;
}

static lq_status check_settings(const json *settings, lq_error *error) {
    static const char *const switches[] = {"add_bos_token",        "add_eos_token",
                                           "add_prefix_space",     "clean_up_tokenization_spaces",
                                           CLEANS_UP_BPE,          "do_lower_case",
                                           "do_basic_tokenize",    "from_slow",
                                           "keep_accents",         "legacy",
                                           "remove_space",         "strip_accents",
                                           "split_special_tokens", "trim_offsets",
                                           "fix_mistral_regex",    "tokenize_chinese_chars",
                                           "legacy_behaviour",     "separate_vocabs",
                                           "split_by_punct"};
    bool unused = false;
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        TRY(json_read_bool(settings, switches[i], &unused, error));
    const json *options = json_get(settings, "sp_model_kwargs");
    if (!json_is(options, JSON_OBJECT) || !options->count) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED, "sp_model_kwargs is not supported");
}

static lq_status read_side(const folder *source, const char *key, bool *left, lq_error *error) {
    span side = {0};
    TRY(json_read_string(*left ? source->written : source->settings, key, &side, error));
    if (!side.data) return LQ_OK;
    *left = span_is(side, "left");
    if (*left || span_is(side, "right")) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s must be \"left\" or \"right\"", key);
}

static lq_status apply_settings(folder *source, lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    lq_tokenizer_info *info = &tokenizer->info;
    double limit = 0;
    TRY(json_read_number(source->settings, "max_len", &limit, error));
    TRY(json_read_number(source->settings, "model_max_length", &limit, error));
    info->max_length = limit >= 1 && limit < INT32_MAX ? (size_t)limit : 0; // 1e30 stands for none
    TRY(read_side(source, "padding_side", &info->pads_left, error));
    TRY(read_side(source, "truncation_side", &info->truncates_left, error));
    const json *inputs =
        json_get(source->saved_by_5 ? source->written : source->settings, "model_input_names");
    if (inputs) TRY(json_expect(inputs, JSON_ARRAY, "model_input_names", error));
    info->has_type_ids =
        !inputs && (!source->saved_by_5 || class_has_type_ids_in_5(source->class_name));
    for (size_t i = 0; inputs && i < inputs->count; i++)
        info->has_type_ids |= json_is(&inputs->items[i], JSON_STRING) &&
                              span_is(inputs->items[i].string, "token_type_ids");
    tokenizer->always_plain_text = setting_is_on(source, "split_special_tokens");
    tokenizer->cleans_up_spaces = setting_is_on(source, "clean_up_tokenization_spaces");
    if (source->saved_by_5 && tokenizer->model.kind == MODEL_BPE)
        tokenizer->cleans_up_spaces &= setting_is_on(source, CLEANS_UP_BPE);
    tokenizer->python_spaces = tokenizer->layout.truncates_as_slow = source->is_slow;
    return LQ_OK;
}

static lq_status read_template(folder *source, const char *words, template *items,
                               lq_error *error) {
    items->count = 0;
    for (const char *word = words; *word; word += strspn(word, " ")) {
        span name = {word, strcspn(word, ": ")};
        template_item item = {span_is(name, "$A") ? FIRST_TEXT : SECOND_TEXT,
                              word[name.size] == ':' ? word[name.size + 1] - '0' : 0};
        if (span_is(name, "lang")) {
            item.id = language_named(source->tokenizer, source->tokenizer->languages.source)->id;
        } else if (*word != '$') {
            const char *role = arena_printf(&source->memory, "%.*s_token", SPAN_ARGS(name));
            if (!role) return fail_memory(error);
            item.id = lq_token_to_id(source->tokenizer, role_text(source, role));
            if (item.id == NO_TOKEN)
                return fail(error, LQ_ERROR_FORMAT, "%s is null, but each row is to have it", role);
        }
        if (!array_push(items, item)) return fail_memory(error);
        word += strcspn(word, " ");
    }
    return LQ_OK;
}

lq_status frame_rows(folder *source, const char *single, const char *pair, lq_error *error) {
    TRY(read_template(source, single, &source->tokenizer->layout.single, error));
    return read_template(source, pair, &source->tokenizer->layout.pair, error);
}

/* Version 4 sets a ByteLevel's add_prefix_space even where nothing asks for it. In version 5 only a
 * class that builds its own stages does, or the caller. */
static bool sets_prefix_space(const folder *source) {
    if (!source->saved_by_5) return source->written->count || source->class->load;
    return json_get(source->class->load ? source->written : source->overrides, "add_prefix_space");
}

static lq_status run_file(folder *source, const json *file, lq_error *error) {
    TRY(json_expect(file, JSON_OBJECT, "the file", error));
    const json *type = json_get(json_get(file, "pre_tokenizer"), "type");
    if (sets_prefix_space(source) && json_is(type, JSON_STRING) &&
        span_is(type->string, "ByteLevel")) {
        const json adds = {.type = JSON_BOOL, .boolean = setting_is_on(source, "add_prefix_space")};
        TRY(set_member(source, &source->settings, "add_prefix_space", &adds, error));
        TRY(copy_setting(source, &file, "pre_tokenizer", "add_prefix_space", "add_prefix_space",
                         error));
    }
    if (source->class->amend) TRY(source->class->amend(source, &file, error));
    if (setting_is_on(source, "fix_mistral_regex")) TRY(fix_mistral_regex(source, &file, error));
    return read_tokenizer_json(source->tokenizer, file, error);
}

static bool converts_older_files(folder *source, const json *file) {
    const tokenizer_class *class = source->class;
    if (!file || source->is_slow) return true;
    const json *wishes = source->saved_by_5 ? source->overrides : source->written;
    bool asked = (json_get(wishes, "from_slow") && setting_is_on(source, "from_slow")) ||
                 (class->converts_for_prefix && json_get(wishes, "add_prefix_space"));
    return asked && class->load && folder_has(source->tokenizer->folder, class->file);
}

static lq_status add_tokens_and_template(folder *source, lq_error *error) {
    TRY(add_declared_tokens(source, error));
    if (source->single) TRY(frame_rows(source, source->single, source->pair, error));
    TRY(apply_settings(source, error));
    return source->class->complete ? source->class->complete(source, error) : LQ_OK;
}

static lq_status run_class(folder *source, lq_error *error) {
    const char *path = source->tokenizer->folder;
    const char *text = arena_printf(&source->memory, "{%s}", source->class->defaults);
    if (!text) return fail_memory(error);
    TRY(json_parse(&source->memory, span_from(text), &source->defaults, error));
    source->settings = overlay(&source->memory, source->defaults, source->written);
    if (!source->settings) return fail_memory(error);
    TRY(in_context(error, check_settings(source->settings, error), "%s/tokenizer_config.json",
                   path));

    const json *file = NULL;
    const char *file_path = path_join(&source->memory, path, "tokenizer.json");
    if (!file_path) return fail_memory(error);
    if (!source->class->load || path_exists(file_path))
        TRY(json_load(&source->memory, file_path, &file, error));
    bool converts = converts_older_files(source, file);
    TRY(in_context(error, read_declared_tokens(source, file, converts, error), "%s", path));
    TRY(converts ? source->class->load(source, error)
                 : in_context(error, run_file(source, file, error), "%s", file_path));
    return in_context(error, add_tokens_and_template(source, error), "%s", path);
}

static lq_status read_folder(folder *source, const lq_tokenizer_options *options, lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    arena *kept = &tokenizer->memory;
    const json *config = NULL;
    TRY(json_load_optional(kept, tokenizer->folder, "tokenizer_config.json", &config, error));
    if (options->overrides.size) {
        TRY(in_context(error, json_parse(kept, options->overrides, &source->overrides, error),
                       "overrides"));
        TRY(json_expect(source->overrides, JSON_OBJECT, "overrides", error));
    }
    if (options->added_tokens.size) {
        TRY(in_context(
            error, json_parse(&source->memory, options->added_tokens, &source->additions, error),
            "added_tokens"));
        TRY(json_expect(source->additions, JSON_ARRAY, "added_tokens", error));
    }
    source->written = overlay(kept, config, source->overrides);
    if (!source->written) return fail_memory(error);
    tokenizer->config = source->written;
    const json *backend = json_get(config, "backend");
    source->saved_by_5 = json_is(backend, JSON_STRING) && span_is(backend->string, "tokenizers") &&
                         folder_has(tokenizer->folder, "tokenizer.json");
    TRY(choose_class(source, options->class_name, error));
    if (!source->class) return LQ_OK;
    span name = source->class_name.data ? source->class_name : span_from(source->class->name);
    tokenizer->class_name = (span){arena_string(kept, name), name.size};
    return tokenizer->class_name.data ? run_class(source, error) : fail_memory(error);
}

static lq_status read_and_free(folder *source, const lq_tokenizer_options *options,
                               lq_error *error) {
    lq_status status = read_folder(source, options, error);
    array_free(&source->numbered);
    array_free(&source->named);
    map_free(&source->by_text);
    arena_free(&source->memory);
    return status;
}

lq_status load_folder(lq_tokenizer *tokenizer, const lq_tokenizer_options *options, bool *has_class,
                      lq_error *error) {
    folder source = {.tokenizer = tokenizer, .of_targets = options->for_targets};
    TRY(read_and_free(&source, options, error));
    *has_class = source.class;
    if (!source.class || !source.class->has_target_side) return LQ_OK;
    folder target = {.of_targets = true};
    TRY(tokenizer_create_for_targets(tokenizer, &target.tokenizer, error));
    TRY(read_and_free(&target, options, error));
    return tokenizer_finish(target.tokenizer, error);
}
