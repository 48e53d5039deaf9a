/* A character that Llama 2 spells as several byte tokens, decoded one id at a time. */
#include "unit.h"

#include "base/buffer.h"
#include "base/file.h"
#include "base/utf8.h"

#include <stdlib.h>

#define UNKNOWN "\uFFFD"

static void assert_streams(size_t count, const char *wanted) {
    static const int32_t ids[] = {3431, 29871, 243, 162, 174, 147, 243};
    const char *folder = getenv("LOQUO_TEST_DATA");
    arena memory = {0};
    const char *path = path_join(&memory, folder ? folder : TEST_DATA, "tokenizers/llama2");
    lq_error error;
    lq_tokenizer *tokenizer = NULL;
    if (path_exists(path)) assert_ok(lq_tokenizer_open(path, NULL, &tokenizer, &error));
    arena_free(&memory);
    if (!tokenizer) skip();

    lq_decoder *decoder = NULL;
    assert_ok(lq_decoder_open(tokenizer, NULL, &decoder, &error));
    buffer text = {0};
    for (size_t i = 0; i <= count; i++) {
        span piece;
        assert_ok(i < count ? lq_decoder_push(decoder, &ids[i], 1, &piece, &error)
                            : lq_decoder_finish(decoder, &piece, &error));
        assert_int_equal(utf8_valid_prefix(piece), piece.size);
        buffer_append(&text, piece);
    }
    assert_string_equal(buffer_string(&text), wanted);
    buffer_free(&text);
    lq_decoder_close(decoder);
    lq_tokenizer_close(tokenizer);
}

TEST(no_piece_holds_half_a_character) {
    assert_streams(6, "ok 🫐");
    assert_streams(4, "ok " UNKNOWN UNKNOWN);
}

TEST(a_later_byte_may_spoil_the_whole_run) {
    assert_streams(7, "ok " UNKNOWN UNKNOWN UNKNOWN UNKNOWN UNKNOWN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_piece_holds_half_a_character),
        cmocka_unit_test(a_later_byte_may_spoil_the_whole_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
