/* lq_prepare, the whole job in one call. The command's tests cover the layouts. */
#include "scratch.h"

#include "base/size.h"
#include "formats/npy.h"

static lq_status prepare(const char *table, size_t *written, lq_error *error) {
    const char *words = "{\"model\": {\"type\": \"WordLevel\", \"unk_token\": \"?\", "
                        "\"vocab\": {\"?\": 0, \"a\": 1, \"b\": 2}}}";
    lq_tokenizer *tokenizer = NULL;
    lq_rows *rows = NULL;
    TRY(lq_tokenizer_open(scratch_write("words.json", span_from(words)), NULL, &tokenizer, error));
    TRY(lq_rows_open(scratch_write("dev.jsonl", span_from(table)), NULL, &rows, error));
    lq_prepare_options options = LQ_PREPARE_OPTIONS_INIT;
    options.tokenizer = tokenizer;
    options.layout = LQ_LAYOUT_STACKED;
    options.seq_length = 2;
    lq_status status = lq_prepare(rows, scratch_path("out"), &options, written, error);
    lq_rows_close(rows);
    lq_tokenizer_close(tokenizer);
    return status;
}

static void assert_saved(const char *name, const int *wanted, size_t count) {
    lq_error error;
    tensor array;
    assert_ok(npy_parse(name, read_whole(scratch_path(name)), &array, &error));
    assert_int_equal(tensor_elements(&array), count);
    for (size_t i = 0; i < count; i++) assert_int_equal((int)tensor_read(&array, i), wanted[i]);
}

TEST(rows_become_arrays) {
    lq_error error;
    size_t written = 0;
    assert_ok(prepare("{\"text\": \"b\", \"label\": 1}\n{\"text\": \"a\"}\n", &written, &error));
    assert_int_equal(written, 2);
    assert_saved("out/input_ids.npy", (const int[]){2, 0, 1, 0}, 4);
    assert_saved("out/label.npy", (const int[]){1, -1}, 2);
}

TEST(a_bad_row_ends_the_job_and_leaves_nothing) {
    const char *const tables[] = {"{\"text\": \"a\"}\n{\"input_ids\": [3]}", "{\"text\": \"a\"}\n[",
                                  "\n{\"text\": \"a\", \"label\": \"good\"}"};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        lq_error error;
        assert_fails(prepare(tables[i], NULL, &error), "dev.jsonl: line 2");
        assert_false(path_exists(scratch_path("out")));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(rows_become_arrays),
        scratch_test(a_bad_row_ends_the_job_and_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
