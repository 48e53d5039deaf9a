/* A mask is defined by its tokens one at a time: each is allowed if its bytes leave something to
 * read. The tries, the ready-made slices and the kept masks must all come to that. */
#include "unit.h"

#include "base/file.h"
#include "base/size.h"
#include "constraint/matcher.h"

#include <stdio.h>

static const struct {
    lq_constraint_kind kind;
    const char *source, *text;
} cases[] = {
    {LQ_CONSTRAINT_JSON_SCHEMA, "{\"properties\": {\"name\": {\"type\": \"string\"}}}",
     "{\"name\": \"é\\n\", \"nam\": [1]}"},
    {LQ_CONSTRAINT_JSON_SCHEMA, "{\"minLength\": 2, \"maxLength\": 35}",
     "\"the雪 other things of that kind are\""},
    {LQ_CONSTRAINT_JSON_SCHEMA, "{\"pattern\": \"the\", \"maxLength\": 6}", "\"a the\""},
    {LQ_CONSTRAINT_JSON_SCHEMA, "{\"pattern\": \"in$\"}", "\"a in\""},
    {LQ_CONSTRAINT_REGEX, ".{3}[a-z]+|[^\"]{1,4}\"", "ab the"},
    {LQ_CONSTRAINT_REGEX, "(?!.*[a-m]é).*", "in"},
    {LQ_CONSTRAINT_REGEX, "[^a]{0,3}|.{2}a.{4}", "iiatten"},
    {LQ_CONSTRAINT_REGEX, "(?!the).*", "tha"},
    {LQ_CONSTRAINT_CHOICES, "[\"the\", \"then\", \"雪\"]", "雪"},
    {LQ_CONSTRAINT_GRAMMAR, "root ::= \"(\" root* \")\" | [^()]", "((a) )"},
};

static void check_mask(matcher *reader, const lq_tokenizer *tokenizer, expr state) {
    const token_trie *tokens = reader->tokens;
    const uint32_t *mask = matcher_mask(reader, state);
    size_t allowed = 0;
    assert_non_null(mask);
    for (int32_t id = 0; (size_t)id < tokens->vocabulary; id++) {
        span bytes = token_trie_bytes(tokens, id);
        bool wanted = bytes.size && matcher_after(reader, state, bytes);
        for (size_t i = 0; wanted && i < lq_tokenizer_get_info(tokenizer)->special_count; i++)
            wanted = lq_tokenizer_get_info(tokenizer)->special_ids[i] != id;
        if (mask_has(mask, id) != wanted) fail_msg("token %d, '%.*s'", id, SPAN_ARGS(bytes));
        allowed += wanted;
    }
    bool only = false;
    int32_t forced = matcher_forced_token(reader, state, &only);
    assert_true(forced < 0 || mask_has(mask, forced));
    assert_true(!only || allowed == 1);
}

static void check_tokenizer(const char *path) {
    lq_error error;
    lq_tokenizer *tokenizer = NULL;
    token_trie *tokens = NULL;
    assert_ok(lq_tokenizer_open(path, NULL, &tokenizer, &error));
    assert_ok(token_trie_open(tokenizer, lq_tokenizer_get_info(tokenizer)->vocabulary + 3, &tokens,
                              &error));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        grammar *rules = NULL;
        matcher reader;
        assert_ok(grammar_compile(cases[i].kind, span_from(cases[i].source), &rules, &error));
        matcher_open(&reader, rules, tokens);
        expr state = rules->root;
        for (const char *byte = cases[i].text; *byte; byte++) {
            check_mask(&reader, tokenizer, state);
            state = matcher_after(&reader, state, (span){byte, 1});
        }
        assert_true(expr_has_empty(&reader.table, state));
        matcher_close(&reader);
        grammar_release(rules);
    }
    token_trie_close(tokens);
    lq_tokenizer_close(tokenizer);
}

TEST(masks_of_tiny_vocabularies) {
    check_tokenizer(FIXTURES "/models/gpt2");
    check_tokenizer(FIXTURES "/models/llama");
}

/* It has long tokens, and two for each of many bytes. */
TEST(masks_of_a_real_vocabulary) {
    char path[4096];
    const char *data = getenv("LOQUO_TEST_DATA");
    snprintf(path, sizeof path, "%s/tokenizers/llama2", data ? data : TEST_DATA);
    if (!path_exists(path)) skip();
    check_tokenizer(path);
}

static void forget(cached *self) {
    self->bytes = SIZE_MAX;
}

TEST(the_cache_keeps_what_was_used_last) {
    static compile_cache cache;
    static cached things[CACHE_ENTRIES + 1];
    for (size_t i = 0; i < COUNT_OF(things); i++) {
        cached_init(&things[i], forget);
        compile_cache_put(&cache, (span){(const char *)&i, sizeof i}, &things[i]);
        cached_release(&things[i]);
        const cached *first =
            compile_cache_get(&cache, (span){(const char *)&(size_t){0}, sizeof i});
        assert_ptr_equal(first, things);
        cached_release(first);
    }
    for (size_t i = 0; i < COUNT_OF(things); i++)
        assert_int_equal(things[i].bytes == SIZE_MAX, i == 1);
    compile_cache_free(&cache);
    assert_int_equal(things->bytes, SIZE_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_of_tiny_vocabularies),
        cmocka_unit_test(masks_of_a_real_vocabulary),
        cmocka_unit_test(the_cache_keeps_what_was_used_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
