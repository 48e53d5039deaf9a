/* Every view of a tensor gives the values that lie at its places, whatever the encoding. */
#include "unit.h"

#include "backends/cpu/matrix.h"
#include "backends/selftest/random_codes.h"
#include "graph/weight.h"

enum { STACK = 3, ROWS = 24, COLUMNS = 18 };

static float values[STACK][ROWS][COLUMNS];
static arena memory;

static tensor stack_of(const void *data, dtype type, size_t rows, size_t columns) {
    tensor made = {.name = "w", .type = type, .rank = 3, .shape = {STACK, rows, columns}};
    made.data = data;
    tensor_pack(&made);
    return made;
}

static weight view_of(tensor whole) {
    weight view = weight_of(&whole);
    view.mapped = false;
    return view;
}

static tensor drawn(size_t rows, size_t columns, unsigned seed, bool shuffled) {
    lq_error error;
    tensor made = {.name = "w", .rank = 3, .shape = {STACK, rows, columns}};
    random_codes wanted = {&sample_schemes[SAMPLE_NESTED_2], shuffled, 1, seed};
    assert_ok(random_codes_tensor(&made, &memory, &wanted, &error));
    return made;
}

/* The value at a stored place of a tensor that is not gathered, by the definition of its codes. */
static float stored_value(const tensor *whole, size_t row, size_t column) {
    code_block block;
    float value = 0;
    whole->encoding->unpack(whole->encoding, row, 0, &block);
    codes_decode(&whole->encoding->scheme, &block, column, column + 1, &value);
    return value;
}

enum { AS_STORED, SHUFFLED, TURNED, GATHERED, FORMS };

/* Also fills `values`. */
static weight encoded_stack(unsigned form) {
    static uint32_t order[STACK * ROWS];
    lq_error error;
    size_t rows = form == TURNED ? COLUMNS : form == GATHERED ? ROWS / 2 : ROWS;
    size_t columns = form == TURNED ? ROWS : COLUMNS;
    tensor parts[] = {drawn(rows, columns, 1, form == SHUFFLED), drawn(rows, columns, 2, false)};
    for (size_t row = 0; row < STACK * ROWS; row++) {
        size_t m = row / ROWS, r = row % ROWS;
        order[row] = (uint32_t)(row % 2 * STACK * rows + row / 2);
        for (size_t c = 0; c < COLUMNS; c++)
            values[m][r][form == SHUFFLED ? parts->encoding->column_order[c] : c] =
                form == TURNED     ? stored_value(parts, m * rows + c, r)
                : form == GATHERED ? stored_value(&parts[row % 2], row / 2, c)
                                   : stored_value(parts, row, c);
    }
    tensor made = parts[0];
    if (form == TURNED) assert_ok(tensor_transpose(&made, &memory, &error));
    if (form == GATHERED)
        assert_ok(tensor_gather(&made, &memory, &(gathering){parts, 2, STACK, .row_order = order},
                                &error));
    for (size_t i = 0; i < STACK * ROWS * COLUMNS; i++)
        assert_true(tensor_read(&made, i) == ((const float *)values)[i]);
    return view_of(made);
}

static weight plain_stack(void) {
    return view_of(stack_of(values, DTYPE_F32, ROWS, COLUMNS));
}

enum { CUTS = 32 };

/* Each bit of `cut` is one way to slice. */
static weight cut_up(weight view, unsigned cut) {
    if (cut & 1) view = weight_rows(view, 3, 19);
    if (cut & 2) view = weight_transposed(view);
    if (cut & 4) view = weight_columns(view, 6, 11);
    if (cut & 8) view = weight_rows(view, 2, 13);
    if (cut & 16) view = weight_interleaved(view, 2, 2, 6);
    return weight_from_stack(view, cut % STACK);
}

TEST(a_slice_knows_where_it_lies_in_its_tensor) {
    for (unsigned cut = 0; cut < CUTS; cut++) {
        weight view = cut_up(plain_stack(), cut);
        for (size_t i = 0; i < view.rows * view.columns; i++) {
            size_t row = i / view.columns, column = i % view.columns;
            tensor_place at = weight_place(&view, row, column);
            assert_int_equal(at.matrix, cut % STACK);
            assert_ptr_equal((const float *)weight_row(&view, row) + column * view.column_stride,
                             &values[at.matrix][at.row][at.column]);
        }
    }
    weight last = weight_from_stack(weight_interleaved(plain_stack(), 4, 2, 6), 2);
    assert_ptr_equal(weight_row(&last, 3), values[2][11]);
}

TEST(every_slice_of_an_encoded_weight_gives_the_decoded_values) {
    for (unsigned cut = 0; cut < FORMS * CUTS; cut++) {
        weight encoded = cut_up(encoded_stack(cut / CUTS), cut);
        weight plain = cut_up(plain_stack(), cut);
        float got[ROWS * COLUMNS] = {0}, wanted[ROWS * COLUMNS] = {0};
        weight_read(&encoded, got);
        weight_read(&plain, wanted);
        assert_memory_equal(got, wanted, sizeof got);
    }
}

static void pack(const weight *view, float *panel) {
    lq_error error;
    pool *workers = NULL;
    kernels set = kernels_for(ISA_PORTABLE);
    matrix packed = {.source = view, .format = PANEL_F32, .data = (char *)panel};
    assert_ok(pool_open(1, &workers, &error));
    assert_ok(matrices_pack(&set, workers, &packed, 1, packed.data, &(size_t){0}, &error));
    pool_close(workers);
}

TEST(an_encoded_weight_is_packed_as_its_values_are) {
    for (unsigned cut = 0; cut < FORMS * CUTS; cut++) {
        weight encoded = cut_up(encoded_stack(cut / CUTS), cut);
        weight plain = cut_up(plain_stack(), cut);
        _Alignas(CACHE_LINE) float got[ROWS * PANEL] = {0}, wanted[ROWS * PANEL] = {0};
        pack(&encoded, got);
        pack(&plain, wanted);
        assert_memory_equal(got, wanted, sizeof got);
    }
}

TEST(slices_of_an_encoded_weight_are_told_apart) {
    weight stack = encoded_stack(AS_STORED);
    for (unsigned a = 0; a < CUTS; a++) {
        for (unsigned b = 0; b < CUTS; b++) {
            weight first = cut_up(stack, a), second = cut_up(stack, b);
            assert_int_equal(weight_equal(&first, &second), a == b);
        }
    }
    weight top = weight_rows(stack, 0, 2), below = weight_rows(stack, 2, 2);
    assert_false(weight_same(&top, &below));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slice_knows_where_it_lies_in_its_tensor),
        cmocka_unit_test(every_slice_of_an_encoded_weight_gives_the_decoded_values),
        cmocka_unit_test(an_encoded_weight_is_packed_as_its_values_are),
        cmocka_unit_test(slices_of_an_encoded_weight_are_told_apart),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&memory);
    return failed;
}
