/* Spans, buffers, UTF-8, Unicode and numbers. Expected texts are Python's. */
#include "base/number.h"
#include "base/unicode.h"
#include "base/utf8.h"
#include "unit.h"

#include <stdlib.h>

static void assert_holds(buffer *text, const char *wanted) {
    assert_string_equal(buffer_string(text), wanted);
    buffer_free(text);
}

TEST(spans_are_searched_trimmed_and_ordered) {
    assert_int_equal(span_find(SPAN("aab\0aac"), SPAN("aac")), 4);
    assert_int_equal(span_find(SPAN("aa"), SPAN("aac")), NOT_FOUND);
    assert_int_equal(span_find((span){NULL, 0}, SPAN("")), 0);
    assert_true(span_is(span_trim(SPAN(" \t a b\r\n")), "a b"));
    assert_int_equal(span_trim(SPAN("  ")).size, 0);
    assert_true(span_compare(SPAN("a"), SPAN("ab")) < 0);
    assert_true(span_compare(SPAN("\xff"), SPAN("ab")) > 0);
    assert_int_equal(span_compare((span){NULL, 0}, SPAN("")), 0);
}

TEST(a_buffer_remembers_that_it_failed) {
    buffer text = {0};
    buffer_printf(&text, "%01000d", 7);
    assert_int_equal(text.size, 1000);
    assert_int_equal(buffer_status(&text, NULL), LQ_OK);
    assert_null(buffer_reserve(&text, SIZE_MAX - 10));
    buffer_append_byte(&text, 'x');
    assert_int_equal(buffer_status(&text, NULL), LQ_ERROR_MEMORY);
    assert_holds(&text, "");
}

TEST(every_character_round_trips) {
    for (uint32_t code = 0; code <= 0x10FFFF; code = code == 0xD7FF ? 0xE000 : code + 1) {
        char bytes[UTF8_MAX];
        size_t size = utf8_encode(code, bytes);
        uint32_t decoded = 0;
        assert_int_equal(utf8_decode((span){bytes, size}, &decoded), size);
        assert_int_equal(decoded, code);
        assert_int_equal(utf8_unfinished_tail((span){bytes, size - 1}), size - 1);
    }
}

TEST(invalid_bytes_are_found_and_replaced) {
    static const char *const cases[][2] = {
        {"a\xC0\x80", "a��"},           {"a\xE0\x9F\xBF", "a���"}, {"a\xED\xA0\x80", "a���"},
        {"a\xF4\x90\x80\x80", "a����"}, {"a\xF0\x9F\xABz", "a�z"}, {"a\xFFé", "a�é"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        span bytes = span_from(cases[i][0]);
        assert_int_equal(utf8_valid_prefix(bytes), 1);
        assert_int_equal(utf8_unfinished_tail(bytes), 0);
        assert_int_equal(utf8_check(bytes, LQ_ERROR_INPUT, NULL), LQ_ERROR_INPUT);
        buffer text = {0};
        utf8_append_lossy(&text, bytes);
        assert_holds(&text, cases[i][1]);
    }
}

TEST(case_and_white_space_follow_python) {
    buffer text = {0};
    unicode_append_lower(&text, SPAN("ΟΔΟΣ Σ İ"));
    assert_holds(&text, "οδος σ i̇");
    unicode_append_upper(&text, SPAN("straße ﬁn"));
    assert_holds(&text, "STRASSE FIN");

    span rest = SPAN("\u3000one\x1c\u00a0t\u200bwo ");
    assert_true(span_is(unicode_strip(rest), "one\x1c\u00a0t\u200bwo"));
    assert_true(span_is(unicode_next_word(&rest), "one"));
    assert_true(span_is(unicode_next_word(&rest), "t\u200bwo"));
    assert_int_equal(unicode_next_word(&rest).size, 0);
}

TEST(only_whole_numbers_in_range_are_parsed) {
    int64_t integer = 0;
    double real = 0;
    assert_true(parse_integer(SPAN("-9223372036854775808"), &integer) && integer == INT64_MIN);
    assert_false(parse_integer(SPAN("9223372036854775808"), &integer));
    assert_false(parse_integer(SPAN("1.0"), &integer));
    assert_true(parse_double(SPAN("-2.5e-3"), &real) && real == -0.0025);
    static const char *const bad[] = {"", "-", "1x", "0x10", "1,5"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        assert_false(parse_integer(span_from(bad[i]), &integer));
        assert_false(parse_double(span_from(bad[i]), &real));
    }
}

TEST(numbers_are_spelt_as_python_does) {
    static const double values[] = {1, -0.0, 0.1, 1e-4, 1e-5, 1e15, 1e16, 5e-324, -INFINITY, NAN};
    buffer text = {0};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        append_double(&text, values[i]);
        buffer_append_byte(&text, ' ');
    }
    assert_holds(&text, "1.0 -0.0 0.1 0.0001 1e-05 1000000000000000.0 1e+16 5e-324 -inf nan ");
    append_integer(&text, INT64_MIN);
    assert_holds(&text, "-9223372036854775808");
}

TEST(floats_read_back_to_the_same_bits) {
    unsigned short seed[3] = {1, 2, 3};
    for (int i = 0; i < 5000; i++) {
        uint32_t bits = (uint32_t)jrand48(seed);
        float value = 0;
        memcpy(&value, &bits, sizeof value);
        if (isnan(value)) continue;
        buffer text = {0};
        append_float(&text, value);
        float read = (float)strtod(buffer_string(&text), NULL);
        assert_memory_equal(&read, &value, sizeof value);
        buffer_free(&text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_are_searched_trimmed_and_ordered),
        cmocka_unit_test(a_buffer_remembers_that_it_failed),
        cmocka_unit_test(every_character_round_trips),
        cmocka_unit_test(invalid_bytes_are_found_and_replaced),
        cmocka_unit_test(case_and_white_space_follow_python),
        cmocka_unit_test(only_whole_numbers_in_range_are_parsed),
        cmocka_unit_test(numbers_are_spelt_as_python_does),
        cmocka_unit_test(floats_read_back_to_the_same_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
