/* What only the C API offers of the factory, and the saving of pickled tokenizers. */
#include "scratch.h"

#include "tokenizer/pickled/pickled.h"

#define LLAMA FIXTURES "/models/llama"
#define CONFIG(name)                                                        \
    SPAN("{\"hub_backend\": \"hf\", \"autotokenizer_name\": \"" name "\", " \
         "\"from_pretrained\": \"" LLAMA "\", \"flavour\": 7}")

static lq_error error;

static lq_status open_mine(void *user, const char *path, lq_text config, lq_tokenizer **tokenizer,
                           lq_error *fault) {
    assert_string_equal(path, LLAMA);
    assert_int_not_equal(span_find(config, SPAN("\"flavour\": 7")), NOT_FOUND);
    return lq_tokenizer_open(user, NULL, tokenizer, fault);
}

TEST(a_program_adds_names_of_its_own) {
    const lq_factory_entry entries[] = {{"mine", open_mine, FIXTURES "/models/t5-gated"},
                                        {"AutoTokenizer", open_mine, "no-such-folder"}};
    const lq_factory_options options = {sizeof options, entries, 2};
    lq_factory *factory = NULL;
    assert_ok(lq_factory_parse(CONFIG("mine"), &options, &factory, &error));
    const lq_factory_info *info = lq_factory_get_info(factory);
    assert_true(info->count == 1 && !info->is_list);
    assert_string_equal(lq_tokenizer_get_info(info->tokenizers[0])->algorithm, "Unigram");
    lq_factory_close(factory);
    assert_fails(lq_factory_parse(CONFIG("AutoTokenizer"), &options, &factory, &error),
                 "AutoTokenizer: no-such-folder");
    assert_fails(lq_factory_parse(CONFIG("yours"), &options, &factory, &error), ", mine, ");
    assert_null(factory);
}

TEST(lumina_has_a_switch_for_each_end) {
    enum { BOS = 1, EOS = 0 };
    lq_factory *factory = NULL;
    assert_ok(lq_factory_parse(CONFIG("luminaMGPT2Tokenizer"), NULL, &factory, &error));
    lq_encode_options options = LQ_ENCODE_OPTIONS_INIT;
    for (; options.without <= (LQ_WITHOUT_BOS | LQ_WITHOUT_EOS); options.without++) {
        bool bos = !(options.without & LQ_WITHOUT_BOS), eos = !(options.without & LQ_WITHOUT_EOS);
        int32_t *ids = NULL;
        size_t count = 0;
        assert_ok(lq_tokenize(lq_factory_get_info(factory)->tokenizers[0], SPAN("a"), &options,
                              &ids, &count, &error));
        assert_int_equal(count, 1 + bos + eos);
        assert_true((ids[0] == BOS) == bos && (ids[count - 1] == EOS) == eos);
        lq_free(ids);
    }
    lq_factory_close(factory);
}

static void assert_saves(const char *path) {
    if (!path_exists(path)) skip();
    bool saved = false;
    assert_ok(pickled_save(path, NULL, scratch.folder, &saved, &error));
    assert_true(saved);
    int32_t *ids[2];
    size_t counts[2];
    for (size_t i = 0; i < 2; i++) {
        lq_tokenizer *tokenizer = NULL;
        assert_ok(lq_tokenizer_open(i ? scratch.folder : path, NULL, &tokenizer, &error));
        assert_ok(lq_tokenize(tokenizer, SPAN("Dr. Müller's ``snowploughs'' cost 1,000, & more."),
                              NULL, &ids[i], &counts[i], &error));
        lq_tokenizer_close(tokenizer);
    }
    assert_int_equal(counts[0], counts[1]);
    assert_memory_equal(ids[0], ids[1], counts[0] * sizeof **ids);
    lq_free(ids[0]);
    lq_free(ids[1]);
}

static const char *test_data(const char *name) {
    const char *folder = getenv("LOQUO_TEST_DATA");
    return path_join(&scratch.memory, folder ? folder : TEST_DATA, name);
}

TEST(gnmts_tokenizer_is_the_same_once_saved) {
    assert_saves(test_data("gnmt/gnmt.pth"));
}

TEST(the_forks_tokenizer_is_the_same_once_saved) {
    assert_saves(test_data("albert-fork/outputs/SST-2"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_adds_names_of_its_own),
        cmocka_unit_test(lumina_has_a_switch_for_each_end),
        scratch_test(gnmts_tokenizer_is_the_same_once_saved),
        scratch_test(the_forks_tokenizer_is_the_same_once_saved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
