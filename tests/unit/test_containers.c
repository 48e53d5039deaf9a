/* Arenas, arrays, maps and checked sizes. */
#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"
#include "base/size.h"
#include "unit.h"

#include <stdalign.h>

TEST(sizes_saturate) {
    assert_int_equal(checked_multiply((size_t)1 << 32, (size_t)1 << 32), SIZE_MAX);
    assert_int_equal(checked_add(SIZE_MAX - 1, 2), SIZE_MAX);
    assert_int_equal(divide_up(SIZE_MAX, 2), (size_t)1 << 63);
}

TEST(an_arena_gives_aligned_zeros_even_after_reuse) {
    static char zeros[32 << 20];
    arena memory = {0};
    for (int round = 0; round < 2; round++) {
        for (size_t size = 0; size < sizeof zeros; size = 3 * size + 1) {
            assert_string_equal(arena_printf(&memory, "%s", "odd"), "odd");
            char *block = arena_new(&memory, char, size);
            assert_non_null(block);
            assert_int_equal((uintptr_t)block % alignof(max_align_t), 0);
            assert_memory_equal(block, zeros, size);
            memset(block, 0xFF, size);
        }
        arena_clear(&memory);
    }
    assert_null(arena_alloc(&memory, (size_t)1 << 32, (size_t)1 << 32));
    assert_null(arena_alloc(&memory, 1, SIZE_MAX - 8));
    arena_free(&memory);
}

TEST(an_array_that_cannot_grow_keeps_its_items) {
    ARRAY(size_t) numbers = {0};
    for (size_t i = 0; i < 1000; i++) assert_true(array_push(&numbers, i));
    assert_false(array_reserve(&numbers, SIZE_MAX / 4));
    for (size_t i = 0; i < 1000; i++) assert_int_equal(numbers.items[i], i);
    array_free(&numbers);
}

TEST(a_map_finds_the_latest_value_of_each_key) {
    arena memory = {0};
    map table = {0};
    assert_int_equal(map_get(&table, SPAN("")), NOT_FOUND);
    for (size_t i = 0; i < 3000; i++)
        assert_true(map_put(&table, span_from(arena_printf(&memory, "%zu", i % 2000)), i));
    assert_true(map_put(&table, SPAN(""), 1));
    assert_int_equal(table.count, 2001);
    for (size_t i = 1000; i < 3000; i++)
        assert_int_equal(map_get(&table, span_from(arena_printf(&memory, "%zu", i % 2000))), i);
    assert_int_equal(map_get(&table, SPAN("")), 1);
    assert_int_equal(map_get(&table, SPAN("1\0")), NOT_FOUND);
    map_free(&table);
    arena_free(&memory);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_saturate),
        cmocka_unit_test(an_arena_gives_aligned_zeros_even_after_reuse),
        cmocka_unit_test(an_array_that_cannot_grow_keeps_its_items),
        cmocka_unit_test(a_map_finds_the_latest_value_of_each_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
