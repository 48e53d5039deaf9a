#include "tokenizer/gguf/gguf.h"

#include "base/file.h"
#include "base/gguf_names.h"
#include "base/model_files.h"
#include "base/output.h"
#include "base/size.h"
#include "base/utf8.h"
#include "tokenizer/gguf/models.h"

static lq_status find_numbers(const stored_tokenizer *self, const char *key,
                              const gguf_value **found, lq_error *error) {
    *found = gguf_find(self->file, key);
    if (!*found || (!(*found)->is_text && (*found)->count == self->count)) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s must have a number for each token", key);
}

static lq_status read_pieces(stored_tokenizer *self, lq_error *error) {
    const gguf_value *tokens = gguf_find(self->file, "tokenizer.ggml.tokens");
    if (!tokens) return fail(error, LQ_ERROR_IO, "this GGUF file has no tokenizer");
    if (!tokens->is_text || !tokens->count)
        return fail(error, LQ_ERROR_FORMAT, "tokenizer.ggml.tokens must list texts");
    self->count = tokens->count;
    const gguf_value *types = NULL, *scores = NULL;
    TRY(find_numbers(self, "tokenizer.ggml.token_type", &types, error));
    TRY(find_numbers(self, "tokenizer.ggml.scores", &scores, error));
    self->pieces = arena_new(&self->memory, scored_piece, self->count);
    if (!self->pieces) return fail_memory(error);
    cursor texts = {tokens->items, false};
    for (size_t id = 0; id < self->count; id++) {
        span text = gguf_take_text(&texts);
        double type = types ? gguf_number(types, id) : PIECE_NORMAL;
        double score = scores ? gguf_number(scores, id) : 0;
        if (utf8_valid_prefix(text) < text.size)
            return fail(error, LQ_ERROR_FORMAT, "token %zu is not UTF-8", id);
        if (!(type >= PIECE_NORMAL && type <= PIECE_BYTE) || !isfinite((float)score))
            return fail(error, LQ_ERROR_FORMAT, "token %zu has an unknown type, or no score", id);
        self->pieces[id] = (scored_piece){text, (float)score, (piece_type)(int)type};
    }
    return LQ_OK;
}

/* ---- Special tokens ---- */

static lq_status read_id(const stored_tokenizer *self, const char *key, int32_t *id,
                         lq_error *error) {
    int64_t given = *id;
    TRY(json_read_integer(self->settings, key, &given, error));
    // Some writers store -1 for none, without its sign.
    if (given == UINT32_MAX) given = NO_TOKEN;
    if (given < NO_TOKEN || given >= (int64_t)self->count)
        return fail(error, LQ_ERROR_FORMAT, "tokenizer.ggml.%s is not among the %zu tokens", key,
                    self->count);
    *id = (int32_t)given;
    return LQ_OK;
}

static void assume_roles(lq_tokenizer *tokenizer) {
    lq_tokenizer_info *info = &tokenizer->info;
    info->unknown_id = tokenizer->model.unknown_id;
    if (tokenizer->model.kind != MODEL_WORD_PIECE) return;
    info->cls_id = lq_token_to_id(tokenizer, SPAN("[CLS]"));
    info->sep_id = lq_token_to_id(tokenizer, SPAN("[SEP]"));
    info->pad_id = lq_token_to_id(tokenizer, SPAN("[PAD]"));
}

static lq_status read_roles(stored_tokenizer *self, lq_error *error) {
    lq_tokenizer *tokenizer = self->tokenizer;
    lq_tokenizer_info *info = &tokenizer->info;
    const struct {
        const char *key, *role;
        int32_t *id;
    } roles[] = {{"bos_token_id", "bos_token", &info->bos_id},
                 {"eos_token_id", "eos_token", &info->eos_id},
                 {"unknown_token_id", "unk_token", &info->unknown_id},
                 {"seperator_token_id", "sep_token", &info->sep_id},
                 {"padding_token_id", "pad_token", &info->pad_id},
                 {"cls_token_id", "cls_token", &info->cls_id},
                 {"mask_token_id", "mask_token", &info->mask_id}};
    json *object = arena_new(&tokenizer->memory, json, COUNT_OF(roles) + 1);
    if (!object) return fail_memory(error);
    *object = (json){.type = JSON_OBJECT, .items = object + 1};
    tokenizer->roles = object;
    assume_roles(tokenizer);
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        TRY(read_id(self, roles[i].key, roles[i].id, error));
        if (*roles[i].id == NO_TOKEN) continue;
        span text = self->pieces[*roles[i].id].text;
        text.data = arena_string(&tokenizer->memory, text);
        if (!text.data) return fail_memory(error);
        object[++object->count] =
            (json){.type = JSON_STRING, .key = span_from(roles[i].role), .string = text};
    }
    return LQ_OK;
}

static bool is_bert(const stored_tokenizer *self) {
    return span_find(self->architecture, SPAN("bert")) != NOT_FOUND;
}

/* The flags are not stored. These are the ones that the originals are known to have. */
static added_flags flags_of(const stored_tokenizer *self, size_t id) {
    const lq_tokenizer *tokenizer = self->tokenizer;
    const scored_piece *token = &self->pieces[id];
    added_flags is = {.special = token->type != PIECE_USER_DEFINED};
    // SentencePiece seeks its own symbols once the spaces are marked.
    is.normalized = !is.special && tokenizer->model.byte_fallback;
    is.lstrip = is_bert(self) && tokenizer->model.kind != MODEL_WORD_PIECE &&
                (int32_t)id == tokenizer->info.mask_id;
    if (span_is(self->architecture, "phi3") && tokenizer->model.byte_fallback) {
        is.rstrip = (int32_t)id != tokenizer->info.unknown_id &&
                    (int32_t)id != tokenizer->info.bos_id && !span_is(token->text, "<|endoftext|>");
        is.normalized = false;
    }
    return is;
}

static lq_status add_tokens(stored_tokenizer *self, lq_error *error) {
    for (size_t id = 0; id < self->count; id++) {
        const scored_piece *token = &self->pieces[id];
        if (!token->text.size || (token->type != PIECE_CONTROL && token->type != PIECE_UNKNOWN &&
                                  token->type != PIECE_USER_DEFINED))
            continue;
        added_flags is = flags_of(self, id);
        TRY(add_token(self->tokenizer, token->text, (int64_t)id, is, error));
        added_find(&self->tokenizer->added, token->text)->is_symbol = is.normalized;
    }
    return LQ_OK;
}

static lq_status add_items(template *items, const template_item *more, size_t count,
                           lq_error *error) {
    for (size_t i = 0; i < count; i++)
        if (more[i].id != INT32_MIN && !array_push(items, more[i])) return fail_memory(error);
    return LQ_OK;
}

/* `*id` is the token that goes there, or INT32_MIN. */
static lq_status choose_frame(const stored_tokenizer *self, const char *key, bool adds, int32_t *id,
                              lq_error *error) {
    TRY(json_read_bool(self->settings, key, &adds, error));
    if (!adds || *id == NO_TOKEN) *id = INT32_MIN;
    return LQ_OK;
}

static lq_status frame_rows(stored_tokenizer *self, lq_error *error) {
    const lq_tokenizer_info *info = &self->tokenizer->info;
    row_layout *layout = &self->tokenizer->layout;
    bool is_typed = self->tokenizer->model.kind == MODEL_WORD_PIECE;
    int32_t first = is_typed && info->cls_id != NO_TOKEN ? info->cls_id : info->bos_id;
    int32_t last = is_typed && info->sep_id != NO_TOKEN ? info->sep_id : info->eos_id;
    bool is_roberta = is_bert(self) && !is_typed && !span_is(self->architecture, "modern-bert");
    // BERT's are not its "bos" and "eos", so they come whatever is said of those.
    if (!is_typed || first == NO_TOKEN)
        TRY(choose_frame(self, "add_bos_token", self->adds_bos || is_roberta, &first, error));
    if (!is_typed || last == NO_TOKEN)
        TRY(choose_frame(self, "add_eos_token", self->adds_eos || is_roberta, &last, error));
    int32_t between = is_roberta ? last : is_bert(self) ? INT32_MIN : first;
    const template_item items[] = {{first, 0},   {FIRST_TEXT, 0},         {last, 0},
                                   {between, 0}, {SECOND_TEXT, is_typed}, {last, is_typed}};
    TRY(add_items(&layout->single, items, 3, error));
    return add_items(&layout->pair, items, COUNT_OF(items), error);
}

/* The default template, and any others under their names. */
static lq_status read_chat_templates(stored_tokenizer *self, lq_error *error) {
    arena *kept = &self->tokenizer->memory;
    const gguf_value *usual = gguf_find(self->file, "tokenizer.chat_template");
    const json *named = NULL;
    TRY(gguf_section(self->file, "tokenizer.chat_template.", kept, &named, error));
    if (!usual && !named->count) return LQ_OK;
    json *config = arena_new(kept, json, named->count + 3);
    if (!config) return fail_memory(error);
    json *all = config + 1, *templates = config + 2;
    *config = (json){.type = JSON_OBJECT, .items = all, .count = 1};
    *all = (json){.type = JSON_OBJECT, .key = SPAN("chat_template"), .items = templates};
    if (usual) TRY(gguf_to_json(usual, kept, &templates[all->count++], error));
    templates->key = SPAN("default");
    for (size_t i = 0; i < named->count; i++) templates[all->count++] = named->items[i];
    self->tokenizer->config = config;
    return LQ_OK;
}

static lq_status fill(stored_tokenizer *self, lq_error *error) {
    const json *general = NULL;
    TRY(gguf_section(self->file, "general.", &self->memory, &general, error));
    TRY(json_read_string(general, "architecture", &self->architecture, error));
    TRY(gguf_section(self->file, "tokenizer.ggml.", &self->memory, &self->settings, error));
    TRY(read_pieces(self, error));
    TRY(stored_model_load(self, error));
    TRY(read_roles(self, error));
    TRY(add_tokens(self, error));
    TRY(frame_rows(self, error));
    self->tokenizer->model_vocabulary = self->count;
    return read_chat_templates(self, error);
}

/* ---- The file ---- */

typedef struct mapped_file {
    span contents;
    gguf_file metadata;
} mapped_file;

/* A split model's metadata is in its first part. Close it even after a failure. */
static lq_status mapped_open(arena *memory, const char *path, mapped_file *file, lq_error *error) {
    *file = (mapped_file){0};
    path = gguf_part_path(memory, path, 0);
    TRY(path ? file_map(path, &file->contents, error) : fail_memory(error));
    return in_context(error, gguf_read_metadata(file->contents, &file->metadata, error), "%s",
                      path);
}

static void mapped_close(mapped_file *file) {
    gguf_free(&file->metadata);
    file_unmap(file->contents);
}

static lq_status load(lq_tokenizer *tokenizer, const char *path,
                      const lq_tokenizer_options *options, lq_error *error) {
    if (options->class_name || options->overrides.size > strlen("{}"))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "%s: a class or settings can't apply to a GGUF file's tokenizer", path);
    // The files beside a GGUF file may be another model's.
    tokenizer->folder = NULL;
    if (path_is_folder(path)) {
        tokenizer->folder = arena_string(&tokenizer->memory, span_from(path));
        path = path_join(&tokenizer->memory, path, GGUF_TOKENIZER_FILE);
        if (!tokenizer->folder || !path) return fail_memory(error);
    }
    mapped_file file;
    stored_tokenizer self = {.tokenizer = tokenizer, .file = &file.metadata};
    lq_status status = mapped_open(&self.memory, path, &file, error);
    if (status == LQ_OK) status = in_context(error, fill(&self, error), "%s", path);
    arena_free(&self.memory);
    mapped_close(&file);
    return status;
}

/* A model with no tokenizer can still run on ids. A file that can't be read is left to `load`. */
static lq_status holds(const char *path, bool *found, lq_error *error) {
    *found = folder_has(path, GGUF_TOKENIZER_FILE);
    if (!gguf_at(path)) return LQ_OK;
    arena memory = {0};
    mapped_file file;
    lq_status status = mapped_open(&memory, path, &file, NULL);
    *found = status != LQ_OK || gguf_find(&file.metadata, "tokenizer.ggml.tokens");
    mapped_close(&file);
    arena_free(&memory);
    return status == LQ_ERROR_MEMORY ? fail_memory(error) : LQ_OK;
}

const tokenizer_source gguf_source = {holds, load};

lq_status gguf_save_tokenizer(arena *memory, const char *path, const char *folder,
                              lq_error *error) {
    const char *target = path_join(memory, folder, GGUF_TOKENIZER_FILE);
    if (!target) return fail_memory(error);
    mapped_file file;
    buffer contents = {0};
    lq_status status = mapped_open(memory, path, &file, error);
    if (status == LQ_OK) gguf_write_tokenizer(&file.metadata, &contents);
    if (status == LQ_OK) status = buffer_status(&contents, error);
    if (status == LQ_OK) status = file_write(target, buffer_span(&contents), error);
    buffer_free(&contents);
    mapped_close(&file);
    return status;
}
