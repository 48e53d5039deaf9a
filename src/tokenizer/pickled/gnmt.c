/* GNMT's tokenizer: Moses, then subword-nmt's BPE, between <s> and <\s>. */
#include "tokenizer/pickled/pickled.h"

#include "base/file.h"
#include "base/number.h"
#include "base/output.h"
#include "base/size.h"
#include "tokenizer/languages.h"
#include "tokenizer/moses/moses.h"
#include "tokenizer/vocabulary.h"

#include <fcntl.h>
#include <unistd.h>

enum { SAVED_VERSION = 1 };
enum { PAD, UNKNOWN, BOS, EOS };

typedef struct gnmt_text {
    moses_language source;
    moses_language target;
    span separator;       /* "@@" */
    span separator_space; /* "@@ " */
} gnmt_text;

static lq_status split_text(const void *state, span text, buffer *out, lq_error *error) {
    return moses_tokenize(*(const moses_language *)state, text, out, error);
}

static lq_status join_text(const void *state, span tokens, buffer *out, lq_error *error) {
    const gnmt_text *self = state;
    const span removed[] = {self->separator_space, self->separator, SPAN("<s>"), SPAN("<\\s>"),
                            SPAN("<pad>")};
    buffer words = {0};
    buffer_append(&words, tokens);
    for (size_t i = 0; i < COUNT_OF(removed); i++) pickled_replace(&words, removed[i], SPAN(""));
    lq_status status = buffer_status(&words, error);
    if (status == LQ_OK) status = moses_detokenize(self->target, buffer_span(&words), out, error);
    buffer_free(&words);
    return status;
}

static lq_status read_language(const json *saved, const char *key, moses_language *rules,
                               const char **name, lq_error *error) {
    const json *code = json_get(json_get(saved, "lang"), key);
    TRY(in_context(error, json_expect(code, JSON_STRING, key, error), "lang"));
    TRY(moses_language_of(code->string, rules, error));
    *name = *rules == MOSES_ENGLISH ? "en" : "de";
    return LQ_OK;
}

static lq_status read_text_settings(lq_tokenizer *tokenizer, const json *saved, gnmt_text *self,
                                    lq_error *error) {
    lq_tokenizer_info *info = tokenizer_edit_info(tokenizer);
    TRY(read_language(saved, "src", &self->source, &info->source_language, error));
    TRY(read_language(saved, "tgt", &self->target, &info->target_language, error));
    span separator = SPAN("@@");
    TRY(json_read_string(saved, "separator", &separator, error));
    self->separator_space =
        span_from(arena_printf(tokenizer_memory(tokenizer), "%s ", separator.data));
    if (!self->separator_space.data) return fail_memory(error);
    self->separator = span_slice(self->separator_space, 0, self->separator_space.size - 1);
    return LQ_OK;
}

static lq_status define_vocabulary(lq_tokenizer *tokenizer, const json *tokens, lq_error *error) {
    TRY(json_expect(tokens, JSON_OBJECT, "idx2tok", error));
    if (tokens->count <= EOS)
        return fail(error, LQ_ERROR_FORMAT, "idx2tok lacks the special tokens");
    for (size_t i = 0; i < tokens->count; i++) {
        const json *token = &tokens->items[i];
        int64_t id = 0;
        if (!parse_integer(token->key, &id) || id < 0 || (size_t)id >= tokens->count ||
            token->type != JSON_STRING)
            return fail(error, LQ_ERROR_FORMAT, "idx2tok[%.*s] is not an id and its token",
                        SPAN_ARGS(token->key));
        TRY(tokenizer_define(tokenizer, token->string, (int32_t)id, error));
    }
    return LQ_OK;
}

static bool is_pair_of(const json *value, json_type first, json_type second) {
    return json_is(value, JSON_ARRAY) && value->count == 2 && value->items[0].type == first &&
           value->items[1].type == second;
}

static lq_status check_bpe(const json *bpe, lq_error *error) {
    const json *version = json_get(bpe, "version"), *glossaries = json_get(bpe, "glossaries");
    if (!is_pair_of(version, JSON_INTEGER, JSON_INTEGER) || version->items[0].integer != 0 ||
        version->items[1].integer < 1 || version->items[1].integer > 2)
        return fail(error, LQ_ERROR_UNSUPPORTED, "bpe.version must be (0, 1) or (0, 2)");
    bool is_bytes = false;
    TRY(json_read_bool(bpe, "is_bytes", &is_bytes, error));
    const char *refused = is_bytes                                               ? "is_bytes"
                          : json_get(bpe, "vocab")                               ? "vocab"
                          : json_is(glossaries, JSON_ARRAY) && glossaries->count ? "glossaries"
                                                                                 : NULL;
    return refused ? fail(error, LQ_ERROR_UNSUPPORTED, "bpe.%s is not supported", refused) : LQ_OK;
}

static int by_rank(const void *a, const void *b) {
    int64_t first = ((const json *)a)->items[1].integer,
            second = ((const json *)b)->items[1].integer;
    return (first > second) - (first < second);
}

static lq_status use_bpe(lq_tokenizer *tokenizer, arena *memory, const json *bpe, span separator,
                         lq_error *error) {
    TRY(json_expect(bpe, JSON_OBJECT, "bpe", error));
    TRY(check_bpe(bpe, error));
    const json *codes = json_get(bpe, "bpe_codes");
    if (!json_is(codes, JSON_OBJECT) || codes->count) // an empty dict reads as an object
        TRY(json_expect(codes, JSON_ARRAY, "bpe.bpe_codes", error));
    json *ranked = arena_copy(memory, codes->items, codes->count, sizeof *ranked);
    bpe_merge *merges = arena_new(memory, bpe_merge, codes->count);
    if (!ranked || !merges) return fail_memory(error);
    for (size_t i = 0; i < codes->count; i++)
        if (!is_pair_of(&ranked[i], JSON_ARRAY, JSON_INTEGER) ||
            !is_pair_of(&ranked[i].items[0], JSON_STRING, JSON_STRING))
            return fail(error, LQ_ERROR_FORMAT, "bpe.bpe_codes must map pairs of strings to ranks");
    qsort(ranked, codes->count, sizeof *ranked, by_rank);
    for (size_t i = 0; i < codes->count; i++) {
        const json *pair = ranked[i].items[0].items;
        merges[i] = (bpe_merge){pair[0].string, pair[1].string};
    }
    return tokenizer_use_subword_nmt(tokenizer, merges, codes->count, separator, UNKNOWN, error);
}

static lq_status add_encoding(lq_tokenizer *tokenizer, arena *memory, const json *saved,
                              const moses_language *rules, span separator, lq_error *error) {
    TRY(define_vocabulary(tokenizer, json_get(saved, "idx2tok"), error));
    TRY(tokenizer_add_normalizer(tokenizer, split_text, rules, error));
    TRY(tokenizer_add_stages(tokenizer, error,
                             "{\"pre_tokenizer\": {\"type\": \"WhitespaceSplit\"}}"));
    return use_bpe(tokenizer, memory, json_get(saved, "bpe"), separator, error);
}

/* A target has no <s>, which is the decoder's start token. */
static lq_status build_for_targets(lq_tokenizer *tokenizer, arena *memory, const json *saved,
                                   const gnmt_text *self, lq_error *error) {
    lq_tokenizer *of_targets = NULL;
    TRY(tokenizer_create_for_targets(tokenizer, &of_targets, error));
    TRY(add_encoding(of_targets, memory, saved, &self->target, self->separator, error));
    TRY(tokenizer_frame(of_targets, NO_TOKEN, EOS, error));
    return tokenizer_finish(of_targets, error);
}

static lq_status build(lq_tokenizer *tokenizer, arena *memory, const json *saved, lq_error *error) {
    gnmt_text *self = arena_new(tokenizer_memory(tokenizer), gnmt_text, 1);
    if (!self) return fail_memory(error);
    TRY(read_text_settings(tokenizer, saved, self, error));
    TRY(add_encoding(tokenizer, memory, saved, &self->source, self->separator, error));
    TRY(build_for_targets(tokenizer, memory, saved, self, error));
    TRY(tokenizer_frame(tokenizer, BOS, EOS, error));
    lq_tokenizer_info *info = tokenizer_edit_info(tokenizer);
    info->pad_id = PAD;
    info->unknown_id = UNKNOWN;
    info->bos_id = BOS;
    info->eos_id = EOS;
    return tokenizer_add_decoder(tokenizer, join_text, self, error);
}

static lq_status read_saved(arena *memory, const char *path, const json **saved, lq_error *error) {
    if (!path_is_folder(path)) return pickled_entry(path, "tokenizer", memory, saved, error);
    TRY(json_load_optional(memory, path, GNMT_TOKENIZER_FILE, saved, error));
    const json *version = json_get(*saved, "version");
    if (json_is(version, JSON_INTEGER) && version->integer == SAVED_VERSION) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED, "%s/" GNMT_TOKENIZER_FILE ": version must be %d", path,
                SAVED_VERSION);
}

static lq_status load(lq_tokenizer *tokenizer, const char *path,
                      const lq_tokenizer_options *options, lq_error *error) {
    (void)options;
    arena memory = {0};
    const json *saved = NULL;
    lq_status status = read_saved(&memory, path, &saved, error);
    if (status == LQ_OK)
        status = in_context(error, build(tokenizer, &memory, saved, error), "%s: tokenizer", path);
    arena_free(&memory);
    return status;
}

static void write_members(buffer *out, const json *object, const char *const *keys) {
    for (; *keys; keys++) {
        const json *member = json_get(object, *keys);
        if (!member) continue;
        json_write_key(out, *keys);
        json_write(out, member);
    }
}

lq_status gnmt_save(arena *memory, const char *path, const char *folder, lq_error *error) {
    const json *saved = NULL;
    TRY(read_saved(memory, path, &saved, error));
    TRY(check_bpe(json_get(saved, "bpe"), error));
    const char *target = path_join(memory, folder, GNMT_TOKENIZER_FILE);
    if (!target) return fail_memory(error);
    buffer text = {0};
    buffer_printf(&text, "{\"version\": %d", SAVED_VERSION);
    write_members(&text, saved, (const char *[]){"lang", "separator", "idx2tok", NULL});
    buffer_append_string(&text, ", \"bpe\": {");
    write_members(&text, json_get(saved, "bpe"), (const char *[]){"version", "bpe_codes", NULL});
    buffer_append_string(&text, "}}\n");
    lq_status status = buffer_status(&text, error);
    if (status == LQ_OK) status = file_write(target, buffer_span(&text), error);
    buffer_free(&text);
    return status;
}

static bool is_pytorch_file(const char *path) {
    char start[4] = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool has_start = file >= 0 && read(file, start, sizeof start) > 0;
    if (file >= 0) close(file);
    return has_start && (memcmp(start, "PK\3\4", sizeof start) == 0 || start[0] == '\x80');
}

/* A PyTorch file that can't be read is claimed, so that loading reports it. */
static lq_status holds(const char *path, bool *found, lq_error *error) {
    *found = folder_has(path, GNMT_TOKENIZER_FILE);
    if (!path_is_file(path) || !is_pytorch_file(path)) return LQ_OK;
    arena memory = {0};
    const json *saved = NULL;
    lq_status status = pickled_entry(path, "tokenizer", &memory, &saved, error);
    *found = status != LQ_OK || json_get(saved, "idx2tok");
    arena_free(&memory);
    return status == LQ_ERROR_MEMORY ? status : LQ_OK;
}

const tokenizer_source gnmt_source = {holds, load};
