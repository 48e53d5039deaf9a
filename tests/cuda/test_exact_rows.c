/* The ops on single rows have the portable kernels' bits. */
#include "twins.h"

static void check_norm(size_t size, size_t groups, bool centered) {
    host_rows rows = random_rows(2, size * groups, 30);
    host_rows gain = random_rows(1, size, 2);
    host_rows bias = centered ? random_rows(1, size, 1) : (host_rows){0};
    norm_arguments job = {.rows = (int)rows.rows,
                          .width = (int)rows.width,
                          .size = (int)size,
                          .gain = card_rows(gain).data,
                          .bias = card_rows(bias).data,
                          .epsilon = 1e-5F,
                          .centered = centered};
    job.input = job.output = just_written(rows);
    launch_norm(stream, &job);
    normalization norm = {.width = size,
                          .centered = centered,
                          .epsilon = job.epsilon,
                          .gain = gain.data,
                          .bias = bias.data};
    for (size_t row = 0; row < rows.rows; row++)
        for (size_t i = 0; i < rows.width; i += size)
            twin.normalize(&norm, row_at(rows, row) + i, row_at(rows, row) + i);
    assert_same_rows("norm", job.output, rows);
}

TEST(norms_of_any_size) {
    const size_t sizes[] = {1, 7, 16, 130, 505, 2048, 5103};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        check_norm(sizes[i], 1, false);
        check_norm(sizes[i], 3, true);
    }
}

TEST(activations_of_floats_of_every_kind) {
    host_rows rows = random_rows(2, 8191, 8);
    const float edges[] = {0, -0.0F, INFINITY, -INFINITY, NAN, -87, 88, 0.625F, 6, -6};
    for (activation kind = 0; kind < ACTIVATIONS; kind++) {
        for (size_t i = 0; i < rows.width; i++) {
            rows.data[i] = float_from_bits((uint32_t)i * 524353U);
            row_at(rows, 1)[i] = i < COUNT_OF(edges) ? edges[i] : random_float(8);
        }
        elementwise_arguments job = {
            .output = card_room(rows), .rows = 2, .width = (int)rows.width, .activate = kind};
        job.input = just_written(rows);
        launch_elementwise(stream, &job);
        twin_combine(rows, (combination){.activate = kind});
        assert_same_rows("activation", job.output, rows);
    }
}

TEST(each_step_of_an_elementwise_op_is_rounded) {
    host_rows rows = random_rows(3, 1030, 2);
    host_rows factor = random_rows(3, 1030, 2);
    host_rows addend = random_rows(3, 1030, 2);
    elementwise_arguments job = {.input = card_rows(rows),
                                 .factor = card_rows(factor),
                                 .rows = 3,
                                 .width = 1030,
                                 .affine = true,
                                 .scale = 1.7F,
                                 .offset = -0.3F,
                                 .activate = ACTIVATION_GELU_TANH};
    job.addend = job.output = just_written(addend);
    launch_elementwise(stream, &job);
    for (size_t i = 0; i < rows.rows * rows.stride; i++)
        rows.data[i] = rows.data[i] * job.scale + job.offset;
    twin_combine(rows, (combination){.activate = job.activate,
                                     .factor = operand_of(factor),
                                     .addend = operand_of(addend)});
    assert_same_rows("elementwise", job.output, rows);
}

TEST(embeddings_of_each_format) {
    const int32_t indices[] = {10, 0, 7, 7};
    for (float_format format = FORMAT_F32; format <= FORMAT_BF16; format++) {
        host_rows table = random_rows(11, 261, 1);
        host_rows expected = blank_rows(COUNT_OF(indices), table.width);
        embed_arguments job = {.table = card_matrix(table, format),
                               .indices = uploaded(indices, sizeof indices),
                               .rows = COUNT_OF(indices)};
        job.output = just_written(expected);
        launch_embed(stream, &job);
        for (size_t i = 0; i < expected.rows; i++)
            memcpy(row_at(expected, i), row_at(table, (size_t)indices[i]),
                   table.width * sizeof(float));
        assert_same_rows("embedding", job.output, expected);
    }
}

TEST(rows_side_by_side) {
    host_rows left = random_rows(3, 13, 1);
    host_rows right = random_rows(3, 250, 1);
    host_rows expected = blank_rows(3, left.width + right.width);
    concat_arguments job = {.left = card_rows(left),
                            .output = card_room(expected),
                            .rows = 3,
                            .heads = 1,
                            .left_size = (int)left.width,
                            .right_size = (int)right.width};
    job.right = just_written(right);
    launch_concat(stream, &job);
    for (size_t i = 0; i < expected.rows; i++) {
        memcpy(row_at(expected, i), row_at(left, i), left.width * sizeof(float));
        memcpy(row_at(expected, i) + left.width, row_at(right, i), right.width * sizeof(float));
    }
    assert_same_rows("concat", job.output, expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TWIN_TEST(norms_of_any_size),
        TWIN_TEST(activations_of_floats_of_every_kind),
        TWIN_TEST(each_step_of_an_elementwise_op_is_rounded),
        TWIN_TEST(embeddings_of_each_format),
        TWIN_TEST(rows_side_by_side),
    };
    return cmocka_run_group_tests(tests, open_card, close_card);
}
