/* cmocka, the headers that it needs first, and two assertions for calls that can fail. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "loquo.h"

#undef fail // cmocka's; the library has a macro of that name
#undef fail_msg
#define fail_msg(...) (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__))

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Both expect an lq_error named `error` in scope. */
#define assert_ok(call)                                     \
    do {                                                    \
        if ((call) != LQ_OK) fail_msg("%s", error.message); \
    } while (0)

#define assert_fails(call, words)                                                              \
    do {                                                                                       \
        assert_int_not_equal((call), LQ_OK);                                                   \
        if (!strstr(error.message, words)) fail_msg("no \"%s\" in: %s", words, error.message); \
    } while (0)
