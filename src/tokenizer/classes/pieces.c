/* The classes that wrap a SentencePiece model: Llama, Gemma, T5, ALBERT, XLNet and DeBERTa. */
#include "tokenizer/classes/classes.h"

#include "base/size.h"

#include <math.h>

enum { MAX_EXTRA_IDS = 1 << 16, FIRST_PIECES = 3, XLNET_PAD_TYPE = 3, DIGIT_COMMA_PENALTY = 100 };

#define REPLACE(kind, sought, content)                                                             \
    "{\"type\": \"Replace\", \"pattern\": {\"" kind "\": \"" sought "\"}, \"content\": \"" content \
    "\"}"
#define NORMALIZERS(list) "{\"normalizer\": {\"type\": \"Sequence\", \"normalizers\": [" list "]}}"
#define BYTE_DECODERS \
    REPLACE("String", SPACE_MARKER, " ") ", {\"type\": \"ByteFallback\"}, {\"type\": \"Fuse\"}"
#define DECODERS(list) "{\"decoder\": {\"type\": \"Sequence\", \"decoders\": [" list "]}}"
#define METASPACE \
    "{\"type\": \"Metaspace\", \"replacement\": \"" SPACE_MARKER "\", \"prepend_scheme\": \"%s\""

lq_status read_pieces(folder *source, size_t extra, piece_file *file, scored_piece **pieces,
                      lq_error *error) {
    const char *path = NULL;
    TRY(folder_file(source, source->class->file, &path, error));
    TRY(piece_file_load(&source->memory, path, file, error));
    if (file->count < FIRST_PIECES) return fail(error, LQ_ERROR_FORMAT, "%s: too few pieces", path);
    *pieces = arena_new(&source->memory, scored_piece, file->count + extra);
    if (!*pieces) return fail_memory(error);
    file->pieces = memcpy(*pieces, file->pieces, file->count * sizeof **pieces);
    return LQ_OK;
}

lq_status use_pieces(folder *source, const piece_file *file, lq_error *error) {
    lq_status status = source->is_slow
                           ? run_as_sentencepiece(source->tokenizer, file, &source->memory, error)
                           : convert_pieces(source, file, error);
    return in_context(error, status, "%s/%s", source->tokenizer->folder, source->class->file);
}

static bool is_legacy(const folder *source) {
    return !json_get(source->settings, "legacy") || setting_is_on(source, "legacy");
}

static bool adds_prefix(const folder *source) {
    return !json_member(source->written, SPAN("add_prefix_space")) ||
           setting_is_on(source, "add_prefix_space");
}

static const char *prefix_scheme(const folder *source) {
    return !adds_prefix(source) ? "never" : is_legacy(source) ? "always" : "first";
}

static lq_status add_charsmap(folder *source, const piece_file *file, lq_error *error) {
    if (file->charsmap.size == 0) return LQ_OK;
    charsmap *table = NULL;
    TRY(charsmap_parse(&source->tokenizer->memory, file->charsmap, true, &table, error));
    return push_normalizer(&source->tokenizer->normalizers,
                           (normalizer){.kind = NORMALIZE_CHARSMAP, .map = table}, error);
}

static lq_status add_metaspace(folder *source, const char *scheme, lq_error *error) {
    return tokenizer_add_stages(source->tokenizer, error,
                                "{\"pre_tokenizer\": " METASPACE "}, \"decoder\": " METASPACE "}}",
                                scheme, scheme);
}

lq_status add_usual_stages(folder *source, const piece_file *file, const char *scheme,
                           lq_error *error) {
    TRY(add_charsmap(source, file, error));
    TRY(tokenizer_add_stages(source->tokenizer, error,
                             NORMALIZERS("{\"type\": \"Strip\", \"strip_left\": false}, " REPLACE(
                                 "Regex", " {2,}", SPACE_MARKER))));
    return add_metaspace(source, scheme, error);
}

/* To keep a first space, the slow classes encode the unknown token's text before it. That moves
 * every sum, and so the rounding that settles ties. */
static lq_status score_unknown_prefix(folder *source, lq_error *error) {
    model *words = &source->tokenizer->model;
    span text = role_text(source, "unk_token");
    if (words->kind != MODEL_UNIGRAM || text.size == 0) return LQ_OK;
    TRY(model_prepare(words, ALPHABET_SPACES, SPAN(SPACE_MARKER), error));
    model_scratch scratch = {0};
    lq_status status = model_encode(words, text, &scratch, error);
    if (status == LQ_OK) words->score_before_space = unigram_score(&scratch, text);
    model_scratch_free(&scratch);
    return status;
}

/* Unless they are legacy, the slow Llama and T5 mark the start of the text, and not of each stretch
 * between special tokens. */
static lq_status run_slow(folder *source, piece_file *file, slow_join join, lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    file->add_dummy_prefix &= is_legacy(source);
    TRY(use_pieces(source, file, error));
    slow_decoding decoding = {
        .join = join, .drops_first_marker = adds_prefix(source), .is_legacy = is_legacy(source)};
    TRY(use_slow_decoding(source, decoding, error));
    if (is_legacy(source)) return LQ_OK;
    for (size_t i = 0; i < tokenizer->normalizers.count; i++)
        tokenizer->normalizers.items[i].keeps_first_space = true;
    TRY(score_unknown_prefix(source, error));
    tokenizer->layout.drops_lone_marker = true;
    normalizer unmark = {.kind = NORMALIZE_REPLACE, .content = SPAN(" ")};
    pattern_from_string(&unmark.sought, SPAN(SPACE_MARKER));
    TRY(push_normalizer(&tokenizer->preparers, unmark, error));
    normalizer mark = {.kind = NORMALIZE_PREPEND, .content = SPAN(SPACE_MARKER)};
    return adds_prefix(source) ? push_normalizer(&tokenizer->preparers, mark, error) : LQ_OK;
}

static void frame_by_settings(folder *source) {
    static const char *const singles[] = {"$A", "bos $A", "$A eos", "bos $A eos"};
    static const char *const pairs[] = {"$A $B:1", "bos $A bos:1 $B:1", "$A eos $B:1 eos:1",
                                        "bos $A eos bos:1 $B:1 eos:1"};
    size_t choice = (setting_is_on(source, "add_bos_token") ? 1 : 0) +
                    (setting_is_on(source, "add_eos_token") ? 2 : 0);
    source->single = singles[choice];
    source->pair = pairs[choice];
}

lq_status llama_amend(folder *source, const json **file, lq_error *error) {
    static const char *const keys[] = {"add_bos_token", "add_eos_token"};
    // Version 5 keeps the file's template, and takes these two only from the caller.
    bool reframes = !source->saved_by_5;
    for (size_t i = 0; i < COUNT_OF(keys) && source->saved_by_5; i++) {
        const json *given = json_get(source->overrides, keys[i]);
        reframes |= given != NULL;
        TRY(set_member(source, &source->settings, keys[i], given, error));
    }
    if (!reframes) return LQ_OK;
    frame_by_settings(source);
    return set_member(source, file, "post_processor", NULL, error);
}

/* Only the fast Llama and Gemma pad on the left by default. */
static lq_status forget_default_side(folder *source, lq_error *error) {
    const json *side = json_get(source->written, "padding_side");
    return set_member(source, &source->settings, "padding_side", side, error);
}

lq_status llama_load(folder *source, lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    piece_file file;
    scored_piece *pieces = NULL;
    TRY(read_pieces(source, 0, &file, &pieces, error));
    frame_by_settings(source);
    if (source->is_slow) {
        TRY(forget_default_side(source, error));
        return run_slow(source, &file, JOIN_LLAMA, error);
    }
    for (size_t i = 0; i < source->numbered.count && source->numbered.items[i].id < FIRST_PIECES;
         i++)
        pieces[source->numbered.items[i].id].text = source->numbered.items[i].text;
    tokenizer->model.byte_fallback = true;
    TRY(use_pieces(source, &file, error));
    if (is_legacy(source))
        TRY(tokenizer_add_stages(
            tokenizer, error, NORMALIZERS("%s" REPLACE("String", " ", SPACE_MARKER)),
            adds_prefix(source) ? "{\"type\": \"Prepend\", \"prepend\": \"" SPACE_MARKER "\"}, "
                                : ""));
    else
        TRY(tokenizer_add_stages(tokenizer, error,
                                 "{\"pre_tokenizer\": " METASPACE ", \"split\": false}}",
                                 prefix_scheme(source)));
    return tokenizer_add_stages(
        tokenizer, error,
        DECODERS(BYTE_DECODERS
                 ", {\"type\": \"Strip\", \"content\": \" \", \"start\": %d, \"stop\": 0}"),
        adds_prefix(source));
}

static scored_piece *find_piece(scored_piece *pieces, size_t count, span text) {
    for (size_t id = 0; id < count; id++)
        if (span_equal(pieces[id].text, text)) return &pieces[id];
    return NULL;
}

/* Converting makes the turn markers special, and a tab of its byte if the file has no tab. */
static void adjust_gemma_pieces(scored_piece *pieces, size_t count) {
    const span turns[] = {SPAN("<start_of_turn>"), SPAN("<end_of_turn>")};
    for (size_t i = 0; i < COUNT_OF(turns); i++) {
        scored_piece *turn = find_piece(pieces, count, turns[i]);
        if (turn && turn->type == PIECE_USER_DEFINED) turn->type = PIECE_CONTROL;
    }
    scored_piece *byte = find_piece(pieces, count, SPAN("<0x09>"));
    if (byte && !find_piece(pieces, count, SPAN("\t")))
        *byte = (scored_piece){SPAN("\t"), 0, PIECE_NORMAL};
}

lq_status gemma_load(folder *source, lq_error *error) {
    piece_file file;
    scored_piece *pieces = NULL;
    TRY(read_pieces(source, 0, &file, &pieces, error));
    frame_by_settings(source);
    if (source->is_slow) {
        TRY(forget_default_side(source, error));
        TRY(set_member(source, &source->settings, "clean_up_tokenization_spaces", NULL, error));
        TRY(use_pieces(source, &file, error));
        slow_decoding decoding = {.join = JOIN_LLAMA,
                                  .packs_runs = true,
                                  .parts_at_specials = true,
                                  .unmarks_added = true};
        return use_slow_decoding(source, decoding, error);
    }
    adjust_gemma_pieces(pieces, file.count);
    source->tokenizer->model.byte_fallback = true;
    TRY(use_pieces(source, &file, error));
    TRY(tokenizer_add_stages(source->tokenizer, error,
                             NORMALIZERS(REPLACE("String", " ", SPACE_MARKER))));
    return tokenizer_add_stages(source->tokenizer, error, DECODERS(BYTE_DECODERS));
}

static span extra_id(folder *source, size_t index) {
    return span_from(arena_printf(&source->memory, "<extra_id_%zu>", index));
}

lq_status name_extra_ids(folder *source, size_t *count, lq_error *error) {
    TRY(need_count(source->settings, "extra_ids", count, error));
    if (*count > MAX_EXTRA_IDS)
        return fail(error, LQ_ERROR_UNSUPPORTED, "extra_ids is over %d", MAX_EXTRA_IDS);
    for (size_t i = 0; i < source->named.count; i++)
        if (span_starts_with(source->named.items[i].text, SPAN("<extra_id_"))) return LQ_OK;
    for (size_t i = 0; i < *count; i++) TRY(name_special(source, extra_id(source, i), error));
    return LQ_OK;
}

lq_status t5_amend(folder *source, const json **file, lq_error *error) {
    (void)file;
    size_t extra_ids = 0;
    return name_extra_ids(source, &extra_ids, error);
}

lq_status t5_load(folder *source, lq_error *error) {
    piece_file file;
    scored_piece *pieces = NULL;
    size_t extra_ids = 0;
    TRY(name_extra_ids(source, &extra_ids, error));
    TRY(read_pieces(source, extra_ids, &file, &pieces, error));
    source->single = "$A eos";
    source->pair = "$A eos $B eos";
    source->tokenizer->layout.ends_once = source->is_slow;
    if (source->is_slow) TRY(run_slow(source, &file, JOIN_PIECES, error));
    for (size_t i = 0; i < extra_ids; i++) {
        span text = extra_id(source, extra_ids - 1 - i);
        added_flags is = {.special = true, .lstrip = true, .rstrip = true};
        if (!text.data) return fail_memory(error);
        if (source->is_slow)
            TRY(add_token(source->tokenizer, text, (int64_t)file.count, is, error));
        pieces[file.count++] = (scored_piece){text, 0, PIECE_NORMAL};
    }
    if (source->is_slow) return LQ_OK;
    TRY(use_pieces(source, &file, error));
    return add_usual_stages(source, &file, prefix_scheme(source), error);
}

static lq_status load_like_albert(folder *source, slow_decoding decoding, lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    piece_file file;
    scored_piece *pieces = NULL;
    TRY(read_pieces(source, 0, &file, &pieces, error));
    if (source->is_slow) {
        TRY(add_albert_cleaning(source, error));
        TRY(use_pieces(source, &file, error));
        TRY(split_digit_commas(tokenizer, error));
        return use_slow_decoding(source, decoding, error);
    }
    TRY(use_pieces(source, &file, error));
    model *words = &tokenizer->model;
    for (size_t id = 0; id < file.count; id++) {
        if (ends_in_digit_comma(pieces[id].text)) words->scores.items[id] -= DIGIT_COMMA_PENALTY;
        words->unknown_score =
            fmin(words->unknown_score, words->scores.items[id] - UNKNOWN_PENALTY);
    }
    TRY(tokenizer_add_stages(
        tokenizer, error,
        NORMALIZERS(REPLACE("String", "``", "\\\"") ", " REPLACE("String", "''", "\\\"") "%s%s"),
        setting_is_on(source, "keep_accents")
            ? ""
            : ", {\"type\": \"NFKD\"}, {\"type\": \"StripAccents\"}",
        setting_is_on(source, "do_lower_case") ? ", {\"type\": \"Lowercase\"}" : ""));
    TRY(add_charsmap(source, &file, error));
    TRY(tokenizer_add_stages(tokenizer, error, NORMALIZERS(REPLACE("Regex", " {2,}", " "))));
    return add_metaspace(source, "always", error);
}

lq_status albert_load(folder *source, lq_error *error) {
    source->single = "cls $A sep";
    source->pair = "cls $A sep $B:1 sep:1";
    return load_like_albert(source, (slow_decoding){.join = JOIN_PIECES}, error);
}

lq_status xlnet_amend(folder *source, const json **file, lq_error *error) {
    (void)file;
    (void)error;
    if (!source->saved_by_5) source->tokenizer->layout.pad_type_id = XLNET_PAD_TYPE;
    return LQ_OK;
}

lq_status xlnet_load(folder *source, lq_error *error) {
    source->single = "$A sep cls:2";
    source->pair = "$A sep $B:1 sep:1 cls:2";
    source->tokenizer->layout.pad_type_id = XLNET_PAD_TYPE;
    slow_decoding decoding = {.join = JOIN_MARKERS, .packs_runs = true, .parts_at_specials = true};
    return load_like_albert(source, decoding, error);
}

lq_status deberta_v2_load(folder *source, lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    bool lowers = setting_is_on(source, "do_lower_case");
    bool splits = setting_is_on(source, "split_by_punct");
    if (source->is_slow && (lowers || splits))
        return fail(error, LQ_ERROR_UNSUPPORTED, "%s is supported only with use_fast",
                    lowers ? "do_lower_case" : "split_by_punct");
    piece_file file;
    scored_piece *pieces = NULL;
    TRY(read_pieces(source, 0, &file, &pieces, error));
    source->single = "cls $A sep";
    source->pair = "cls $A sep $B:1 sep:1";
    TRY(use_pieces(source, &file, error));
    if (source->is_slow)
        return use_slow_decoding(source, (slow_decoding){.join = JOIN_PIECES}, error);
    TRY(tokenizer_add_stages(tokenizer, error, NORMALIZERS("%s{\"type\": \"Strip\"}"),
                             lowers ? "{\"type\": \"Lowercase\"}, " : ""));
    TRY(add_charsmap(source, &file, error));
    TRY(tokenizer_add_stages(tokenizer, error, NORMALIZERS(REPLACE("Regex", " {2,}", " "))));
    if (splits)
        TRY(tokenizer_add_stages(tokenizer, error,
                                 "{\"pre_tokenizer\": {\"type\": \"Punctuation\"}}"));
    return add_metaspace(source, "always", error);
}
