/* Expected texts are those of Python's json.dumps(json.loads(...), ensure_ascii=False). */
#include "base/json.h"
#include "unit.h"

static arena memory;
static lq_error error;

static int free_memory(__attribute__((unused)) void **state) {
    arena_free(&memory);
    return 0;
}

static const json *parsed(const char *text) {
    const json *root = NULL;
    assert_ok(json_parse(&memory, span_from(text), &root, &error));
    return root;
}

static void assert_rewritten(const char *text, const char *wanted) {
    buffer out = {0};
    json_write(&out, parsed(text));
    assert_string_equal(buffer_string(&out), wanted);
    buffer_free(&out);
}

TEST(values_survive_a_round_trip) {
    assert_rewritten("{\"z\":[1,2.5,true,null,{}],\"a\":[]}",
                     "{\"z\": [1, 2.5, true, null, {}], \"a\": []}");
    assert_rewritten("\"\\u00e9\\ud83e\\uded0\\u0000\\n\\\"\\/\"", "\"é🫐\\u0000\\n\\\"/\"");
    assert_rewritten("[NaN,-Infinity,\"NaN\"]", "[NaN, -Infinity, \"NaN\"]");
    assert_rewritten("1000000000000000019884624838656", "1000000000000000019884624838656");
}

TEST(the_last_of_two_equal_keys_wins) {
    assert_int_equal(json_get(parsed("{\"a\": 1, \"a\": 2}"), "a")->integer, 2);
}

TEST(bad_text_is_refused_with_its_place) {
    static const char *const bad[] = {"",       "{",        "[1,]",    "1 2",
                                      "{1: 2}", "\"\xff\"", "// x\n1", "nan"};
    const json *root = NULL;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_int_equal(json_parse(&memory, span_from(bad[i]), &root, &error), LQ_ERROR_FORMAT);
    assert_fails(json_parse(&memory, SPAN("[NaN,\n 1,\n ?]"), &root, &error), "line 3");
}

TEST(nesting_has_a_limit) {
    for (size_t depth = JSON_MAX_DEPTH; depth <= JSON_MAX_DEPTH + 1; depth++) {
        char text[2 * JSON_MAX_DEPTH + 2];
        memset(text, '[', depth);
        memset(text + depth, ']', depth);
        const json *root = NULL;
        assert_int_equal(json_parse(&memory, (span){text, 2 * depth}, &root, &error),
                         depth > JSON_MAX_DEPTH ? LQ_ERROR_FORMAT : LQ_OK);
    }
}

TEST(optional_members_keep_their_default_or_fail_by_name) {
    const json *config = parsed("{\"layers\": 2, \"window\": null, \"heads\": \"many\"}");
    int64_t value = 7;
    assert_ok(json_read_integer(config, "window", &value, &error));
    assert_ok(json_read_integer(config, "absent", &value, &error));
    assert_ok(json_read_integer(NULL, "layers", &value, &error));
    assert_int_equal(value, 7);
    assert_ok(json_read_integer(config, "layers", &value, &error));
    assert_int_equal(value, 2);
    assert_fails(json_read_integer(config, "heads", &value, &error), "heads");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_survive_a_round_trip),
        cmocka_unit_test(the_last_of_two_equal_keys_wins),
        cmocka_unit_test(bad_text_is_refused_with_its_place),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(optional_members_keep_their_default_or_fail_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, free_memory);
}
