/* The classes that cut a text with SentencePiece, and take the pieces' ids from vocab.json: Marian
 * and M2M-100. Neither has a fast form. */
#include "tokenizer/classes/classes.h"

#include "base/size.h"

#define M2M_100_CODES                                                                            \
    "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl "  \
    "gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml "   \
    "mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl " \
    "tn tr uk ur uz vi wo xh yi yo zh zu"
#define WMT21_CODES "en ha is ja cs ru zh de"

enum { MOST_CODES = 100 };

static lq_status load_pieces(folder *source, const char *name, piece_file *file, lq_error *error) {
    const char *path = NULL;
    TRY(folder_file(source, name, &path, error));
    return piece_file_load(&source->memory, path, file, error);
}

/* The model so far becomes the cutter of one that looks up its pieces in vocab.json. */
static lq_status renumber(folder *source, lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    if (tokenizer->added.list.count)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "%s does not support BPE with user-defined symbols", source->class->name);
    model *words = &tokenizer->model;
    model *cutter = arena_copy(&tokenizer->memory, words, 1, sizeof *words);
    if (!cutter) return fail_memory(error);
    *words = (model){.kind = MODEL_WORD_LEVEL, .cutter = cutter};
    const char *path = NULL;
    const json *ids = NULL;
    TRY(folder_file(source, "vocab.json", &path, error));
    TRY(json_load(&source->memory, path, &ids, error));
    TRY(in_context(error, read_vocabulary(tokenizer, ids, error), "%s", path));
    words->unknown_id = vocabulary_find(&words->tokens, role_text(source, "unk_token"));
    if (words->unknown_id != NO_TOKEN) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s lacks the unk_token", path);
}

/* Decoding follows a file too, which may not be the one that cuts. */
static lq_status decode_as(folder *source, const piece_file *file, slow_join join,
                           lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    const vocabulary *tokens = &tokenizer->model.tokens;
    if (!array_reserve(&tokenizer->piece_types, tokens->by_id.count)) return fail_memory(error);
    tokenizer->piece_types.count = tokens->by_id.count;
    memset(tokenizer->piece_types.items, PIECE_ABSENT, tokens->by_id.count);
    for (const scored_piece *next = file->pieces; next < file->pieces + file->count; next++) {
        int32_t id = vocabulary_find(tokens, next->text);
        if (id != NO_TOKEN) tokenizer->piece_types.items[id] = (uint8_t)next->type;
    }
    tokenizer->decoders.count = 0;
    TRY(add_piece_decoder(tokenizer, file, error));
    return use_slow_decoding(source, (slow_decoding){.join = join}, error);
}

/* ---- Marian ---------------------------------------------------------------------------------- */

lq_status marian_load(folder *source, lq_error *error) {
    if (setting_is_on(source, "separate_vocabs"))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "%s/tokenizer_config.json: separate_vocabs is not supported",
                    source->tokenizer->folder);
    piece_file sides[2];
    TRY(load_pieces(source, "target.spm", &sides[0], error));
    if (!source->of_targets) TRY(load_pieces(source, "source.spm", &sides[1], error));
    TRY(use_pieces(source, &sides[!source->of_targets], error));
    TRY(renumber(source, error));
    source->tokenizer->finds_codes = true;
    source->single = "$A eos";
    source->pair = "$A $B eos";
    return decode_as(source, &sides[0], JOIN_MARIAN, error);
}

/* The code between >> and <<, or nothing. */
static span marian_code(span token) {
    bool marked = token.size > strlen(">><<") && span_starts_with(token, SPAN(">>")) &&
                  span_ends_with(token, SPAN("<<"));
    return marked ? span_slice(token, strlen(">>"), token.size - strlen("<<")) : (span){0};
}

lq_status marian_complete(folder *source, lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    language_set *set = &tokenizer->languages;
    int32_t ids =
        (int32_t)max_size(tokenizer->model.tokens.by_id.count, tokenizer->added.ids.by_id.count);
    size_t count = 0;
    for (int32_t id = 0; id < ids; id++)
        count += marian_code(lq_id_to_token(tokenizer, id)).size > 0;
    language *all = arena_new(&tokenizer->memory, language, count + 1);
    if (!all) return fail_memory(error);
    *set = (language_set){.items = all, .place = LANGUAGE_IN_TEXT};
    for (int32_t id = 0; id < ids; id++) {
        span code = marian_code(lq_id_to_token(tokenizer, id));
        if (!code.size) continue;
        code.data = arena_string(&tokenizer->memory, code);
        if (!code.data) return fail_memory(error);
        all[set->count++] = (language){code, id};
    }
    TRY(read_kept_string(tokenizer, source->written, "source_lang", &set->source, error));
    return read_kept_string(tokenizer, source->written, "target_lang", &set->target, error);
}

/* ---- M2M-100 --------------------------------------------------------------------------------- */

static bool is_declared(const folder *source, span text) {
    for (size_t i = 0; i < source->named.count; i++)
        if (span_equal(source->named.items[i].text, text)) return true;
    return map_get(&source->by_text, text) != NOT_FOUND;
}

/* Their ids follow the vocabulary's. Only those that the settings list are sought in a text. */
static lq_status add_m2m_100_languages(folder *source, const char *codes, lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    language *all = arena_new(&tokenizer->memory, language, MOST_CODES);
    if (!all) return fail_memory(error);
    int32_t id = (int32_t)tokenizer->model.tokens.entries.count;
    size_t count = 0;
    for (const char *at = codes; *at; at += strspn(at, " "), id++) {
        span code = {at, strcspn(at, " ")};
        span token = span_from(arena_printf(&source->memory, "__%.*s__", SPAN_ARGS(code)));
        if (!token.data) return fail_memory(error);
        TRY(is_declared(source, token) ? add_token(tokenizer, token, id, (added_flags){0}, error)
                                       : tokenizer_define(tokenizer, token, id, error));
        all[count++] = (language){code, id};
        at += code.size;
    }
    tokenizer->languages = (language_set){.items = all, .count = count};
    return LQ_OK;
}

lq_status m2m_100_load(folder *source, lq_error *error) {
    span kind = SPAN("m2m100");
    TRY(json_read_string(source->settings, "language_codes", &kind, error));
    if (!span_is(kind, "m2m100") && !span_is(kind, "wmt21"))
        return fail(error, LQ_ERROR_UNSUPPORTED, "language_codes must be \"m2m100\" or \"wmt21\"");
    piece_file file;
    TRY(load_pieces(source, source->class->file, &file, error));
    TRY(use_pieces(source, &file, error));
    TRY(renumber(source, error));
    TRY(add_m2m_100_languages(source, span_is(kind, "wmt21") ? WMT21_CODES : M2M_100_CODES, error));
    return decode_as(source, &file, JOIN_M2M_100, error);
}

lq_status m2m_100_complete(folder *source, lq_error *error) {
    const language_set *found = &source->tokenizer->languages;
    return use_languages(source, found->items, found->count, LANGUAGE_FIRST, error);
}
