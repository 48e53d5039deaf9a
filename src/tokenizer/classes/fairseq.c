/* The classes that put fairseq's tokens around a SentencePiece model's: XLM-RoBERTa, CamemBERT,
 * mBART and NLLB. */
#include "tokenizer/classes/classes.h"

#include "base/size.h"

enum { FAIRSEQ_UNKNOWN = 3, MBART_LANGUAGES = 25, UNUSED_UNKNOWN_SCORE = -100 };

/* In the order of their ids. mBART has the first few, and mBART-50 all. */
static const char *const mbart_codes[] = {
    "ar_AR", "cs_CZ", "de_DE", "en_XX", "es_XX", "et_EE", "fi_FI", "fr_XX", "gu_IN",
    "hi_IN", "it_IT", "ja_XX", "kk_KZ", "ko_KR", "lt_LT", "lv_LV", "my_MM", "ne_NP",
    "nl_XX", "ro_RO", "ru_RU", "si_LK", "tr_TR", "vi_VN", "zh_CN", "af_ZA", "az_AZ",
    "bn_IN", "fa_IR", "he_IL", "hr_HR", "id_ID", "ka_GE", "km_KH", "mk_MK", "ml_IN",
    "mn_MN", "mr_IN", "pl_PL", "ps_AF", "pt_XX", "sv_SE", "sw_KE", "ta_IN", "te_IN",
    "th_TH", "tl_XX", "uk_UA", "ur_PK", "xh_ZA", "gl_ES", "sl_SI"};

static lq_status run_pieces(folder *source, piece_file *file, slow_join join, lq_error *error) {
    file->unknown_id = FAIRSEQ_UNKNOWN;
    TRY(use_pieces(source, file, error));
    return source->is_slow ? use_slow_decoding(source, (slow_decoding){.join = join}, error)
                           : add_usual_stages(source, file, "always", error);
}

/* fairseq's four tokens replace SentencePiece's three, which moves every other piece up by one.
 * Some of mBART's codes may follow them, and then <mask>. */
static lq_status load_shifted(folder *source, size_t codes, bool has_mask, slow_join join,
                              lq_error *error) {
    const scored_piece firsts[] = {{SPAN("<s>"), 0, PIECE_CONTROL},
                                   {SPAN("<pad>"), 0, PIECE_UNUSED},
                                   {SPAN("</s>"), 0, PIECE_CONTROL},
                                   {SPAN("<unk>"), 0, PIECE_UNKNOWN}};
    piece_file file;
    scored_piece *pieces = NULL;
    TRY(read_pieces(source, codes + 2, &file, &pieces, error));
    memmove(pieces + 1, pieces, file.count++ * sizeof *pieces);
    memcpy(pieces, firsts, sizeof firsts);
    for (size_t i = 0; i < codes; i++)
        pieces[file.count++] = (scored_piece){span_from(mbart_codes[i]), 0, PIECE_UNUSED};
    if (has_mask) pieces[file.count++] = (scored_piece){SPAN("<mask>"), 0, PIECE_UNUSED};
    return run_pieces(source, &file, join, error);
}

static void frame_as_roberta(folder *source) {
    source->single = "cls $A sep";
    source->pair = "cls $A sep sep $B sep";
}

lq_status xlm_roberta_load(folder *source, lq_error *error) {
    frame_as_roberta(source);
    return load_shifted(source, 0, true, JOIN_MARKERS, error);
}

/* Its four tokens come before SentencePiece's three, whose <s> and </s> are the ones in use. */
lq_status camembert_load(folder *source, lq_error *error) {
    const scored_piece firsts[] = {{SPAN("<s>NOTUSED"), 0, PIECE_UNUSED},
                                   {SPAN("<pad>"), 0, PIECE_UNUSED},
                                   {SPAN("</s>NOTUSED"), 0, PIECE_UNUSED},
                                   {SPAN("<unk>"), 0, PIECE_UNKNOWN},
                                   {SPAN("<unk>NOTUSED"), UNUSED_UNKNOWN_SCORE, PIECE_UNUSED}};
    const size_t shift = COUNT_OF(firsts) - 1;
    piece_file file;
    scored_piece *pieces = NULL;
    TRY(read_pieces(source, shift + 1, &file, &pieces, error));
    memmove(pieces + shift, pieces, file.count * sizeof *pieces);
    memcpy(pieces, firsts, sizeof firsts);
    file.count += shift;
    pieces[file.count++] = (scored_piece){SPAN("<mask>"), 0, PIECE_UNUSED};
    frame_as_roberta(source);
    return run_pieces(source, &file, JOIN_PIECES, error);
}

/* ---- Languages ------------------------------------------------------------------------------- */

lq_status use_languages(folder *source, const language *all, size_t count, language_place place,
                        lq_error *error) {
    language_set *set = &source->tokenizer->languages;
    *set = (language_set){.items = all, .count = count, .place = place};
    TRY(read_kept_string(source->tokenizer, source->defaults, "src_lang", &set->source, error));
    TRY(read_kept_string(source->tokenizer, source->written, "src_lang", &set->source, error));
    TRY(read_kept_string(source->tokenizer, source->written, "tgt_lang", &set->target, error));
    if (source->of_targets && !set->target.size)
        return fail(error, LQ_ERROR_ARGUMENT, "a target's text needs tgt_lang");
    if (source->of_targets) set->source = set->target;
    if (!language_named(source->tokenizer, set->source))
        return fail(error, LQ_ERROR_FORMAT, "%s is \"%.*s\", which no special token stands for",
                    source->of_targets ? "tgt_lang" : "src_lang", SPAN_ARGS(set->source));
    return place == LANGUAGE_FIRST ? frame_rows(source, "lang $A eos", "lang $A $B eos", error)
                                   : frame_rows(source, "$A eos lang", "$A $B eos lang", error);
}

static bool has_role(const lq_tokenizer *tokenizer, span text) {
    for (size_t i = 0; i < tokenizer->roles->count; i++)
        if (span_equal(tokenizer->roles->items[i].string, text)) return true;
    return false;
}

/* Any special token may be a language, since that is how a fine-tuned model gains one. */
static lq_status use_specials_as_languages(folder *source, language_place place, lq_error *error) {
    lq_tokenizer *tokenizer = source->tokenizer;
    language *all = arena_new(&tokenizer->memory, language, tokenizer->added.list.count + 1);
    if (!all) return fail_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < tokenizer->added.list.count; i++) {
        const added_token *token = &tokenizer->added.list.items[i];
        if (token->is.special && !span_is(token->text, "<s>") && !has_role(tokenizer, token->text))
            all[count++] = (language){token->text, token->id};
    }
    return use_languages(source, all, count, place, error);
}

static lq_status name_mbart_codes(folder *source, size_t count, lq_error *error) {
    for (size_t i = 0; i < count; i++) TRY(name_special(source, span_from(mbart_codes[i]), error));
    return LQ_OK;
}

lq_status mbart_load(folder *source, lq_error *error) {
    TRY(name_mbart_codes(source, MBART_LANGUAGES, error));
    return load_shifted(source, MBART_LANGUAGES, true, JOIN_MARKERS, error);
}

lq_status mbart_amend(folder *source, const json **file, lq_error *error) {
    (void)file;
    return name_mbart_codes(source, MBART_LANGUAGES, error);
}

lq_status mbart_complete(folder *source, lq_error *error) {
    return use_specials_as_languages(source, LANGUAGE_LAST, error);
}

lq_status mbart50_load(folder *source, lq_error *error) {
    TRY(name_mbart_codes(source, COUNT_OF(mbart_codes), error));
    return load_shifted(source, COUNT_OF(mbart_codes), true, JOIN_PIECES, error);
}

lq_status mbart50_amend(folder *source, const json **file, lq_error *error) {
    (void)file;
    return name_mbart_codes(source, COUNT_OF(mbart_codes), error);
}

lq_status mbart50_complete(folder *source, lq_error *error) {
    return use_specials_as_languages(source, LANGUAGE_FIRST, error);
}

/* Its codes and <mask> are added tokens, which the settings list. */
lq_status nllb_load(folder *source, lq_error *error) {
    return load_shifted(source, 0, false, JOIN_MARKERS, error);
}

lq_status nllb_complete(folder *source, lq_error *error) {
    bool legacy = setting_is_on(source, "legacy_behaviour");
    return use_specials_as_languages(source, legacy ? LANGUAGE_LAST : LANGUAGE_FIRST, error);
}
