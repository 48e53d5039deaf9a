/* A constraint of each kind, and a walk through it that must meet no dead end. */
#include "fuzz.h"

#include "base/json.h"
#include "constraint/matcher.h"

enum { MOST_STEPS = 48 };

static const token_trie *tiny_tokens(void) {
    static token_trie *tokens;
    lq_tokenizer *tokenizer = NULL;
    if (tokens) return tokens;
    require(lq_tokenizer_open(FIXTURES "/models/gpt2", NULL, &tokenizer, NULL) == LQ_OK);
    require(token_trie_open(tokenizer, lq_tokenizer_get_info(tokenizer)->vocabulary, &tokens,
                            NULL) == LQ_OK);
    lq_tokenizer_close(tokenizer);
    return tokens;
}

/* Gives whether the text is whole. */
static bool walk(matcher *reader, expr state, uint64_t luck, buffer *text) {
    const token_trie *tokens = reader->tokens;
    for (size_t step = 0; step < MOST_STEPS; step++) {
        const uint32_t *mask = matcher_mask(reader, state);
        if (!mask) return false;
        luck = luck * 6364136223846793005U + 1442695040888963407U;
        size_t id = (luck >> 33) % tokens->vocabulary, tried = 0;
        for (; tried < tokens->vocabulary && !mask_has(mask, id); tried++)
            id = (id + 1) % tokens->vocabulary;
        bool may_end = expr_has_empty(&reader->table, state);
        require(may_end || tried < tokens->vocabulary);
        if (may_end && (tried == tokens->vocabulary || luck >> 62 == 0)) return true;
        buffer_append(text, token_trie_bytes(tokens, (int32_t)id));
        state = matcher_after(reader, state, token_trie_bytes(tokens, (int32_t)id));
        require(state || reader->table.failure);
    }
    return false;
}

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    lq_constraint_kind kind = take_choice(&input) % (LQ_CONSTRAINT_GRAMMAR + 1);
    grammar *rules = NULL;
    TRY(grammar_compile(kind, input, &rules, error));
    matcher reader;
    buffer text = {0};
    const json *value = NULL;
    matcher_open(&reader, rules, tiny_tokens());
    if (walk(&reader, rules->root, span_hash(input), &text)) {
        require_utf8(buffer_span(&text));
        require(kind != LQ_CONSTRAINT_JSON_SCHEMA ||
                json_parse(memory, buffer_span(&text), &value, NULL) == LQ_OK);
    }
    buffer_free(&text);
    matcher_close(&reader);
    grammar_release(rules);
    return LQ_OK;
}
