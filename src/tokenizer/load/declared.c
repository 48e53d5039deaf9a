/* The added and special tokens that a folder's settings name, merged as transformers 4.57 does. */
#include "tokenizer/load/folder.h"

#include "base/number.h"
#include "base/size.h"

static const char *const roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                    "pad_token", "cls_token", "mask_token"};

static lq_status read_token(const json *value, bool special, declared_token *token,
                            lq_error *error) {
    token->has_flags = json_is(value, JSON_OBJECT);
    if (token->has_flags) return read_added_token(value, special, &token->text, &token->is, error);
    TRY(json_expect(value, JSON_STRING, "a token", error));
    token->text = value->string;
    token->is = (added_flags){.special = special, .normalized = !special};
    return LQ_OK;
}

static lq_status number_token(folder *source, const json *value, int64_t id, lq_error *error) {
    declared_token token = {.id = id};
    TRY(read_token(value, false, &token, error));
    if (id < 0 || id >= MAX_TOKEN_IDS)
        return fail(error, LQ_ERROR_FORMAT, "the id of \"%.*s\" is not from 0 to %d",
                    SPAN_ARGS(token.text), MAX_TOKEN_IDS - 1);
    return array_push(&source->numbered, token) ? LQ_OK : fail_memory(error);
}

static int64_t id_in(const json *number) {
    return json_is(number, JSON_INTEGER) ? number->integer : NO_TOKEN;
}

static lq_status read_decoder(folder *source, const json *tokens, lq_error *error) {
    TRY(json_expect(tokens, JSON_OBJECT, "it", error));
    for (const json *token = tokens->items; token < tokens->items + tokens->count; token++) {
        int64_t id = 0;
        TRY(number_token(source, token, parse_integer(token->key, &id) ? id : NO_TOKEN, error));
    }
    return LQ_OK;
}

/* Before added_tokens_decoder, the tokens were in two files. */
static lq_status read_older_lists(folder *source, const json *file, lq_error *error) {
    const json *ids = NULL;
    TRY(json_load_optional(&source->memory, source->tokenizer->folder, "added_tokens.json", &ids,
                           error));
    for (size_t i = 0; ids && i < ids->count; i++) {
        json text = {.type = JSON_STRING, .string = ids->items[i].key};
        TRY(in_context(error, number_token(source, &text, id_in(&ids->items[i]), error),
                       "added_tokens.json"));
    }
    const json *added = json_get(file, "added_tokens");
    for (size_t i = 0; json_is(added, JSON_ARRAY) && i < added->count; i++) {
        const json *token = &added->items[i];
        TRY(in_context(error, number_token(source, token, id_in(json_get(token, "id")), error),
                       "tokenizer.json: added_tokens[%zu]", i));
    }
    return LQ_OK;
}

/* Of two with one id, the later counts. */
static lq_status order_by_id(folder *source, lq_error *error) {
    declared_list *list = &source->numbered;
    size_t limit = 0;
    for (size_t i = 0; i < list->count; i++) limit = max_size(limit, (size_t)list->items[i].id + 1);
    uint32_t *places = arena_new(&source->memory, uint32_t, limit);
    declared_token *tokens = arena_copy(&source->memory, list->items, list->count, sizeof *tokens);
    if (!places || !tokens) return fail_memory(error);
    for (size_t i = 0; i < list->count; i++) places[tokens[i].id] = (uint32_t)i + 1;
    list->count = 0;
    for (size_t id = 0; id < limit; id++) {
        if (!places[id]) continue;
        list->items[list->count] = tokens[places[id] - 1];
        if (!map_put(&source->by_text, list->items[list->count].text, list->count))
            return fail_memory(error);
        list->count++;
    }
    return LQ_OK;
}

static bool any_flag(added_flags is) {
    return is.special || is.normalized || is.lstrip || is.rstrip;
}

static lq_status read_role(folder *source, span role, const json *value, bool converts,
                           lq_error *error) {
    if (!value || value->type == JSON_NULL) return LQ_OK;
    declared_token token = {.id = NO_TOKEN, .role = role};
    TRY(in_context(error, read_token(value, true, &token, error), "%.*s", SPAN_ARGS(role)));
    const tokenizer_class *class = source->class;
    size_t place = map_get(&source->by_text, token.text);
    bool is_bare = !token.has_flags;
    if (is_bare && converts && class->normalized_role && span_is(role, class->normalized_role))
        token.is.normalized = true;
    if (place != NOT_FOUND && source->numbered.items[place].has_flags &&
        json_member(source->written, role)) {
        token.is = source->numbered.items[place].is;
        token.has_flags = true;
    } else if (is_bare && class->mask_strips && span_is(role, "mask_token")) {
        token.is.lstrip = token.has_flags = true;
    } else if (is_bare && converts && any_flag(class->role_flags)) {
        token.is = class->role_flags;
        token.has_flags = true;
    }
    token.is.special = true;
    return array_push(&source->named, token) ? LQ_OK : fail_memory(error);
}

/* An array holds additional special tokens, and an object holds roles of the model's own. */
static lq_status read_specials(folder *source, const json *settings, const char *key,
                               lq_error *error) {
    const json *list = json_get(settings, key);
    if (!list) return LQ_OK;
    if (list->type != JSON_OBJECT) TRY(json_expect(list, JSON_ARRAY, key, error));
    for (size_t i = 0; i < list->count; i++) {
        declared_token token = {.id = NO_TOKEN, .role = list->items[i].key};
        TRY(in_context(error, read_token(&list->items[i], true, &token, error), "%s[%zu]", key, i));
        if (!array_push(&source->named, token)) return fail_memory(error);
    }
    return LQ_OK;
}

static lq_status read_named(folder *source, const json *older, bool converts, lq_error *error) {
    static const char additional[] = "additional_special_tokens";
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        span role = span_from(roles[i]);
        const json *value = json_member(source->settings, role);
        if (json_member(older, role) && !json_get(source->overrides, roles[i])) {
            value = json_member(older, role);
            TRY(set_member(source, &source->written, roles[i], value, error));
        }
        TRY(read_role(source, role, value, converts, error));
    }
    bool replaced =
        json_get(older, additional) && !json_member(source->written, span_from(additional));
    if (!replaced) TRY(read_specials(source, source->settings, additional, error));
    if (!json_get(source->overrides, additional))
        TRY(in_context(error, read_specials(source, older, additional, error),
                       "special_tokens_map.json"));
    TRY(read_specials(source, source->settings, "extra_special_tokens", error));
    if (!source->saved_by_5) return LQ_OK;
    return read_specials(source, source->settings, "model_specific_special_tokens", error);
}

lq_status read_declared_tokens(folder *source, const json *file, bool converts, lq_error *error) {
    const json *decoder = json_get(source->settings, "added_tokens_decoder");
    const json *older = NULL;
    if (decoder) {
        TRY(in_context(error, read_decoder(source, decoder, error),
                       "tokenizer_config.json: added_tokens_decoder"));
    } else {
        TRY(read_older_lists(source, file, error));
        TRY(json_load_optional(&source->memory, source->tokenizer->folder,
                               "special_tokens_map.json", &older, error));
    }
    TRY(order_by_id(source, error));
    return read_named(source, older, converts, error);
}

span role_text(const folder *source, const char *role) {
    for (size_t i = 0; i < source->named.count; i++)
        if (span_is(source->named.items[i].role, role)) return source->named.items[i].text;
    return (span){0};
}

lq_status name_special(folder *source, span text, lq_error *error) {
    declared_token token = {.text = text, .id = NO_TOKEN, .is = {.special = true}};
    return text.data && array_push(&source->named, token) ? LQ_OK : fail_memory(error);
}

/* A slow class keeps the ids that it is given, and seeks every token in the text as it came. */
static lq_status add_one(folder *source, const declared_token *token, bool is_named,
                         lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    if (!source->is_slow) return add_token(tokenizer, token->text, NO_TOKEN, token->is, error);
    TRY(add_token(tokenizer, token->text, token->id, (added_flags){0}, error));
    added_token *added = added_find(&tokenizer->added, token->text);
    if (added) added->is = token->is;
    if (added) added->skippable = is_named;
    return LQ_OK;
}

static bool is_addition(const folder *source, span text) {
    for (size_t i = 0; source->additions && i < source->additions->count; i++) {
        const json *given = &source->additions->items[i];
        if (given->type == JSON_OBJECT) given = json_get(given, "content");
        if (json_is(given, JSON_STRING) && span_equal(given->string, text)) return true;
    }
    return false;
}

/* They come last and in order, even those that have a role, so that each keeps the id that it had
 * when it was the last. */
static lq_status add_additions(folder *source, const map *named, lq_error *error) {
    for (size_t i = 0; source->additions && i < source->additions->count; i++) {
        declared_token token = {.id = NO_TOKEN};
        TRY(in_context(error, read_token(&source->additions->items[i], false, &token, error),
                       "added_tokens[%zu]", i));
        token.is.special |= map_get(named, token.text) != NOT_FOUND;
        TRY(add_one(source, &token, token.is.special, error));
    }
    return LQ_OK;
}

static lq_status add_all(folder *source, map *firsts, lq_error *error) {
    const declared_token *named = source->named.items;
    for (size_t i = source->named.count; i-- > 0;)
        if (!map_put(firsts, named[i].text, i)) return fail_memory(error);
    for (size_t i = 0; i < source->numbered.count; i++) {
        declared_token token = source->numbered.items[i];
        // Version 5 leaves a token as the file has it, even if the settings list it as special.
        bool is_named = !source->saved_by_5 && map_get(firsts, token.text) != NOT_FOUND;
        token.is.special |= is_named;
        token.is.normalized &= token.has_flags || !is_named;
        TRY(add_one(source, &token, is_named, error));
    }
    for (size_t i = 0; i < source->named.count; i++) {
        if (map_get(firsts, named[i].text) != i || is_addition(source, named[i].text)) continue;
        added_token *there = added_find(&source->tokenizer->added, named[i].text);
        if (named[i].has_flags || !there || there->is_symbol)
            TRY(add_one(source, &named[i], true, error));
        else if (source->is_slow)
            there->skippable = true;
    }
    return add_additions(source, firsts, error);
}

static lq_status keep_roles(folder *source, lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    arena *memory = &tokenizer->memory;
    json *members = arena_new(memory, json, source->named.count + 1);
    if (!members) return fail_memory(error);
    json *object = members++;
    *object = (json){.type = JSON_OBJECT, .items = members};
    for (size_t i = 0; i < source->named.count; i++) {
        const declared_token *token = &source->named.items[i];
        if (token->role.size == 0) continue;
        json role = {.type = JSON_STRING,
                     .key = {arena_string(memory, token->role), token->role.size},
                     .string = {arena_string(memory, token->text), token->text.size}};
        if (!role.key.data || !role.string.data) return fail_memory(error);
        members[object->count++] = role;
    }
    tokenizer->roles = object;

    lq_tokenizer_info *info = &tokenizer->info;
    int32_t *ids[] = {&info->bos_id, &info->eos_id, &info->unknown_id, &info->sep_id,
                      &info->pad_id, &info->cls_id, &info->mask_id};
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        span text = tokenizer_special(tokenizer, roles[i]);
        if (text.data || source->is_slow) *ids[i] = lq_token_to_id(tokenizer, text);
    }
    return LQ_OK;
}

lq_status add_declared_tokens(folder *source, lq_error *error) {
    map firsts = {0};
    lq_status status = add_all(source, &firsts, error);
    map_free(&firsts);
    TRY(status);
    return keep_roles(source, error);
}
