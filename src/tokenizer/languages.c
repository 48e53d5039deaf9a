#include "tokenizer/pipeline.h"

const language_set *tokenizer_languages(const lq_tokenizer *tokenizer) {
    return &tokenizer->languages;
}

const language *language_named(const lq_tokenizer *tokenizer, span name) {
    const language_set *all = &tokenizer->languages;
    for (size_t i = 0; i < all->count; i++)
        if (span_equal(all->items[i].code, name)) return &all->items[i];
    return language_of_token(tokenizer, lq_token_to_id(tokenizer, name));
}

const language *language_of_token(const lq_tokenizer *tokenizer, int64_t id) {
    const language_set *all = &tokenizer->languages;
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].id == id) return &all->items[i];
    return NULL;
}

const lq_tokenizer *tokenizer_of_targets(const lq_tokenizer *tokenizer) {
    return tokenizer->of_targets ? tokenizer->of_targets : tokenizer;
}

lq_status tokenizer_create_for_targets(lq_tokenizer *tokenizer, lq_tokenizer **of_targets,
                                       lq_error *error) {
    TRY(tokenizer_create(&tokenizer->of_targets, error));
    *of_targets = tokenizer->of_targets;
    (*of_targets)->folder = tokenizer->folder;
    return LQ_OK;
}
