/* BERT, MPNet, and the classes that only rename BERT. */
#include "tokenizer/classes/classes.h"

#include "tokenizer/characters.h"

static const char *word_for(bool value) {
    return value ? "true" : "false";
}

lq_status bert_load(folder *source, lq_error *error) {
    static const json on = {.type = JSON_BOOL, .boolean = true};
    lq_tokenizer *tokenizer = source->tokenizer;
    const char *path = NULL;
    TRY(folder_file(source, "vocab.txt", &path, error));
    TRY(load_vocab_txt(tokenizer, path, error));
    span unknown = role_text(source, "unk_token");
    unknown.data = arena_string(&tokenizer->memory, unknown);
    if (!unknown.data) return fail_memory(error);
    set_unknown_token(&tokenizer->model, unknown);
    source->single = "cls $A sep";
    source->pair = "cls $A sep $B:1 sep:1";
    if (!json_member(source->settings, SPAN("clean_up_tokenization_spaces")))
        TRY(set_member(source, &source->settings, "clean_up_tokenization_spaces", &on, error));

    basic_rules rules = {.lowers = setting_is_on(source, "do_lower_case"),
                         .pads_ideographs = setting_is_on(source, "tokenize_chinese_chars"),
                         .splits_punctuation = true};
    rules.strips_accents = rules.lowers;
    TRY(json_read_bool(source->settings, "strip_accents", &rules.strips_accents, error));
    if (!source->is_slow)
        return tokenizer_add_stages(
            tokenizer, error,
            "{\"normalizer\": {\"type\": \"BertNormalizer\", \"lowercase\": %s,"
            " \"strip_accents\": %s, \"handle_chinese_chars\": %s},"
            " \"pre_tokenizer\": {\"type\": \"BertPreTokenizer\"},"
            " \"decoder\": {\"type\": \"WordPiece\"}}",
            word_for(rules.lowers), word_for(rules.strips_accents),
            word_for(rules.pads_ideographs));

    const json *unsplit = json_get(source->settings, "never_split");
    if (json_is(unsplit, JSON_ARRAY) && unsplit->count)
        return fail(error, LQ_ERROR_UNSUPPORTED, "never_split is not supported");
    if (!setting_is_on(source, "do_basic_tokenize"))
        return fail(error, LQ_ERROR_UNSUPPORTED, "do_basic_tokenize=false is not supported");
    TRY(add_basic_tokenizer(tokenizer, rules, error));
    TRY(push_splitter(tokenizer, split_at_flags(CHAR_SPACE, SPLIT_REMOVED), error));
    return use_slow_decoding(source, (slow_decoding){.join = JOIN_WORD_PIECES}, error);
}

lq_status mpnet_load(folder *source, lq_error *error) {
    TRY(bert_load(source, error));
    source->pair = source->is_slow ? "cls $A sep sep $B sep" : "cls $A sep sep $B:1 sep:1";
    return LQ_OK;
}

lq_status mpnet_amend(folder *source, const json **file, lq_error *error) {
    TRY(copy_setting(source, file, "normalizer", "lowercase", "do_lower_case", error));
    return copy_setting(source, file, "normalizer", "strip_accents", "strip_accents", error);
}

lq_status bert_amend(folder *source, const json **file, lq_error *error) {
    TRY(mpnet_amend(source, file, error));
    return copy_setting(source, file, "normalizer", "handle_chinese_chars",
                        "tokenize_chinese_chars", error);
}
