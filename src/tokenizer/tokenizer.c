/* A tokenizer's life, its look-ups, and the calls that recipes build with. */
#include "tokenizer/pipeline.h"

#include "base/size.h"
#include "formats/gguf/container.h"
#include "tokenizer/characters.h"
#include "tokenizer/gguf/gguf.h"

lq_status tokenizer_create(lq_tokenizer **tokenizer, lq_error *error) {
    static const json empty = {.type = JSON_OBJECT};
    isa set = ISA_PORTABLE;
    *tokenizer = NULL;
    TRY(isa_select(&set, error));
    characters_prepare();
    *tokenizer = calloc(1, sizeof **tokenizer);
    if (!*tokenizer) return fail_memory(error);
    (*tokenizer)->scan = scanner_for(set);
    lq_tokenizer_info *info = &(*tokenizer)->info;
    info->bos_id = info->eos_id = info->pad_id = info->unknown_id = NO_TOKEN;
    info->sep_id = info->cls_id = info->mask_id = NO_TOKEN;
    (*tokenizer)->folder = ".";
    (*tokenizer)->config = (*tokenizer)->roles = &empty;
    (*tokenizer)->model.unknown_id = NO_TOKEN;
    return LQ_OK;
}

/* A tokenizer needs no config.json, so a bad one is left for the model to refuse. */
static lq_status read_model_vocabulary(lq_tokenizer *tokenizer, lq_error *error) {
    if (!tokenizer->folder) return LQ_OK;
    arena memory = {0};
    const json *config = NULL;
    lq_status status = json_load_optional(&memory, tokenizer->folder, "config.json", &config, NULL);
    int64_t size = 0;
    if (status == LQ_OK) status = json_read_integer(config, "vocab_size", &size, NULL);
    if (size > 0 && size <= INT32_MAX) tokenizer->model_vocabulary = (size_t)size;
    arena_free(&memory);
    return status == LQ_ERROR_MEMORY ? fail_memory(error) : LQ_OK;
}

lq_status lq_tokenizer_open(const char *path, const lq_tokenizer_options *options,
                            lq_tokenizer **tokenizer, lq_error *error) {
    *tokenizer = NULL;
    lq_tokenizer_options settings = LQ_TOKENIZER_OPTIONS_INIT;
    TRY(options_merge(&settings, options, error));
    const tokenizer_source *source = NULL;
    TRY(tokenizer_source_of(path, &source, error));
    if (!source)
        source = gguf_at(path) ? &gguf_source : &published_source; // it says what is missing
    TRY(tokenizer_create(tokenizer, error));
    lq_status status = source->load(*tokenizer, path, &settings, error);
    bool is_changed =
        settings.added_tokens.size || (settings.for_targets && (*tokenizer)->of_targets);
    if (status == LQ_OK && is_changed && !(*tokenizer)->class_name.data)
        status = fail(error, LQ_ERROR_UNSUPPORTED,
                      "%s: added_tokens and for_targets need a Hugging Face folder", path);
    if (status == LQ_OK) status = read_model_vocabulary(*tokenizer, error);
    if (status == LQ_OK)
        status = in_context(error, tokenizer_finish(*tokenizer, error), "%s", path);
    if (status == LQ_OK) return LQ_OK;
    lq_tokenizer_close(*tokenizer);
    *tokenizer = NULL;
    return status;
}

static void free_normalizers(normalizer_list *stages) {
    for (size_t i = 0; i < stages->count; i++) pattern_free(&stages->items[i].sought);
    array_free(stages);
}

void lq_tokenizer_close(lq_tokenizer *tokenizer) {
    if (!tokenizer) return;
    if (tokenizer->wrapper && tokenizer->wrapper->close)
        tokenizer->wrapper->close(tokenizer->wrapper_state);
    lq_tokenizer_close(tokenizer->of_targets);
    free_normalizers(&tokenizer->preparers);
    free_normalizers(&tokenizer->normalizers);
    for (size_t i = 0; i < tokenizer->splitters.count; i++)
        pattern_free(&tokenizer->splitters.items[i].sought);
    for (size_t i = 0; i < tokenizer->decoders.count; i++)
        pattern_free(&tokenizer->decoders.items[i].sought);
    array_free(&tokenizer->splitters);
    array_free(&tokenizer->decoders);
    added_free(&tokenizer->added);
    trie_free(&tokenizer->symbols);
    model_free(&tokenizer->model);
    array_free(&tokenizer->layout.single);
    array_free(&tokenizer->layout.pair);
    array_free(&tokenizer->piece_types);
    array_free(&tokenizer->compiled.normalizers);
    array_free(&tokenizer->compiled.splitters);
    trie_free(&tokenizer->compiled.raw_tokens.keys);
    trie_free(&tokenizer->compiled.normalized_tokens.keys);
    compiled_decoder_free(&tokenizer->compiled.decoding);
    arena_free(&tokenizer->memory);
    free(tokenizer);
}

const lq_tokenizer_info *lq_tokenizer_get_info(const lq_tokenizer *tokenizer) {
    return &tokenizer->info;
}

lq_text lq_id_to_token(const lq_tokenizer *tokenizer, int32_t id) {
    span token = vocabulary_token(&tokenizer->added.ids, id);
    return token.data ? token : vocabulary_token(&tokenizer->model.tokens, id);
}

int32_t lq_token_to_id(const lq_tokenizer *tokenizer, lq_text token) {
    int32_t id = vocabulary_find(&tokenizer->added.ids, token);
    return id != NO_TOKEN ? id : vocabulary_find(&tokenizer->model.tokens, token);
}

const json *tokenizer_config(const lq_tokenizer *tokenizer) {
    return tokenizer->config;
}

span tokenizer_special(const lq_tokenizer *tokenizer, const char *role) {
    const json *token = json_get(tokenizer->roles, role);
    return token ? token->string : (span){0};
}

const char *tokenizer_folder(const lq_tokenizer *tokenizer) {
    return tokenizer->folder;
}

bool tokenizer_is_special(const lq_tokenizer *tokenizer, int32_t id) {
    span text = vocabulary_token(&tokenizer->added.ids, id);
    if (text.data && added_find(&tokenizer->added, text)->skippable) return true;
    if (tokenizer->join) return false; // a slow class skips only the tokens that it names
    piece_type type = piece_type_of(tokenizer, id);
    return type == PIECE_CONTROL || type == PIECE_UNKNOWN;
}

piece_type piece_type_of(const lq_tokenizer *tokenizer, int32_t id) {
    bool typed = id >= 0 && (size_t)id < tokenizer->piece_types.count;
    return typed ? tokenizer->piece_types.items[id] : PIECE_NORMAL;
}

arena *tokenizer_memory(lq_tokenizer *tokenizer) {
    return &tokenizer->memory;
}

lq_tokenizer_info *tokenizer_edit_info(lq_tokenizer *tokenizer) {
    return &tokenizer->info;
}

static lq_status refuse_stage(size_t count, pattern *sought, lq_error *error) {
    pattern_free(sought);
    if (count < MAX_STAGES) return fail_memory(error);
    return fail(error, LQ_ERROR_UNSUPPORTED, "more than %d stages", MAX_STAGES);
}

lq_status push_normalizer(normalizer_list *stages, normalizer stage, lq_error *error) {
    normalizer_prepare(&stage);
    if (stages->count < MAX_STAGES && array_push(stages, stage)) return LQ_OK;
    return refuse_stage(stages->count, &stage.sought, error);
}

lq_status push_splitter(lq_tokenizer *tokenizer, splitter stage, lq_error *error) {
    if (tokenizer->splitters.count < MAX_STAGES && array_push(&tokenizer->splitters, stage))
        return LQ_OK;
    return refuse_stage(tokenizer->splitters.count, &stage.sought, error);
}

lq_status push_decoder(lq_tokenizer *tokenizer, decoder_stage stage, lq_error *error) {
    if (tokenizer->decoders.count < MAX_STAGES && array_push(&tokenizer->decoders, stage))
        return LQ_OK;
    return refuse_stage(tokenizer->decoders.count, &stage.sought, error);
}

lq_status tokenizer_add_normalizer(lq_tokenizer *tokenizer, text_rewrite rewrite, const void *state,
                                   lq_error *error) {
    normalizer stage = {.kind = NORMALIZE_REWRITE, .rewrite = rewrite, .state = state};
    return push_normalizer(&tokenizer->normalizers, stage, error);
}

lq_status tokenizer_lower_first(lq_tokenizer *tokenizer, lq_error *error) {
    normalizer_list *stages = &tokenizer->normalizers;
    for (size_t i = 0; i < stages->count; i++)
        if (stages->items[i].kind == NORMALIZE_LOWERCASE) return LQ_OK;
    TRY(push_normalizer(stages, (normalizer){.kind = NORMALIZE_LOWERCASE}, error));
    normalizer lower = stages->items[stages->count - 1];
    memmove(stages->items + 1, stages->items, (stages->count - 1) * sizeof lower);
    stages->items[0] = lower;
    return LQ_OK;
}

lq_status tokenizer_add_decoder(lq_tokenizer *tokenizer, text_rewrite rewrite, const void *state,
                                lq_error *error) {
    if (tokenizer->decoders.count == 0)
        TRY(push_decoder(tokenizer, (decoder_stage){.kind = DECODE_SPACED}, error));
    TRY(push_decoder(tokenizer, (decoder_stage){.kind = DECODE_FUSE}, error));
    decoder_stage stage = {.kind = DECODE_REWRITE, .rewrite = rewrite, .state = state};
    return push_decoder(tokenizer, stage, error);
}

lq_status tokenizer_define(lq_tokenizer *tokenizer, span token, int32_t id, lq_error *error) {
    tokenizer->model.prepared = false;
    return vocabulary_put(&tokenizer->model.tokens, token, id, error);
}

static lq_status add_new_token(lq_tokenizer *tokenizer, span text, int64_t id, lq_error *error) {
    added_tokens *added = &tokenizer->added;
    if (id == NO_TOKEN) id = vocabulary_find(&tokenizer->model.tokens, text);
    if (id == NO_TOKEN)
        id = (int64_t)max_size(added->ids.by_id.count, tokenizer->model.tokens.entries.count);
    added_token token = {.text = {arena_string(&tokenizer->memory, text), text.size},
                         .id = (int32_t)id};
    if (!token.text.data || !array_push(&added->list, token)) return fail_memory(error);
    TRY(vocabulary_put(&added->places, text, (int64_t)added->list.count - 1, error));
    return vocabulary_put(&added->ids, text, id, error);
}

lq_status add_token(lq_tokenizer *tokenizer, span text, int64_t id, added_flags is,
                    lq_error *error) {
    if (text.size == 0) return LQ_OK;
    if (!added_find(&tokenizer->added, text)) TRY(add_new_token(tokenizer, text, id, error));
    added_token *token = added_find(&tokenizer->added, text);
    // As in the reference, a special token stays special and is sought where it first was.
    if (!token->is.special)
        *(is.normalized ? &token->in_normalized_text : &token->in_raw_text) = true;
    is.special |= token->is.special;
    token->is = is;
    token->skippable = is.special;
    return LQ_OK;
}

lq_status tokenizer_add_special(lq_tokenizer *tokenizer, span token, int32_t *id, lq_error *error) {
    TRY(add_token(tokenizer, token, NO_TOKEN, (added_flags){.special = true}, error));
    if (id) *id = lq_token_to_id(tokenizer, token);
    return LQ_OK;
}

static lq_status symbol_id(vocabulary *symbols, span text, int32_t *id, lq_error *error) {
    *id = vocabulary_find(symbols, text);
    if (*id != NO_TOKEN) return LQ_OK;
    *id = (int32_t)symbols->entries.count;
    return vocabulary_put(symbols, text, *id, error);
}

lq_status tokenizer_use_subword_nmt(lq_tokenizer *tokenizer, const bpe_merge *merges, size_t count,
                                    span separator, int32_t unknown_id, lq_error *error) {
    model *words = &tokenizer->model;
    words->kind = MODEL_BPE;
    words->prepared = false;
    words->suffix = SPAN("</w>");
    words->separator = (span){arena_string(&tokenizer->memory, separator), separator.size};
    words->unknown_id = unknown_id;
    if (!words->separator.data) return fail_memory(error);
    for (size_t rank = count; rank-- > 0;) { // backwards, so that a pair's first merge counts
        bpe_merge pair = merges[rank];
        char *joined = arena_alloc(&tokenizer->memory, pair.left.size + pair.right.size + 1, 1);
        if (!joined) return fail_memory(error);
        memcpy(mempcpy(joined, pair.left.data, pair.left.size), pair.right.data, pair.right.size);
        merge next = {.rank = (uint32_t)rank};
        TRY(symbol_id(&words->symbols, pair.left, &next.left, error));
        TRY(symbol_id(&words->symbols, pair.right, &next.right, error));
        TRY(symbol_id(&words->symbols, (span){joined, pair.left.size + pair.right.size},
                      &next.result, error));
        if (!array_push(&words->merges, next)) return fail_memory(error);
    }
    return LQ_OK;
}

void tokenizer_truncate_as_slow(lq_tokenizer *tokenizer) {
    tokenizer->layout.truncates_as_slow = true;
}

void tokenizer_wrap(lq_tokenizer *tokenizer, const tokenizer_wrapper *wrapper, void *state) {
    tokenizer->wrapper = wrapper;
    tokenizer->wrapper_state = state;
}
