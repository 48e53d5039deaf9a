/* Each product of a grouped layer has the bits of a plain layer with its member, in every tiling.
 * No row chooses the last member, and it has no memory, so reading it would fault. */
#include "twins.h"

#include "backends/cuda/exact_linear.h"
#include "backends/cuda/experts.h"
#include "backends/cuda/fused_rows.h"
#include "backends/cuda/matmul.h"

enum { MEMBERS = 4, STORED = MEMBERS - 1, CHOSEN = 2, OUTPUTS = MATMUL_COLUMNS };

typedef struct mixture_case {
    size_t rows, depth;
    size_t height; /* of the tiling that it is meant for */
    bool parted;
} mixture_case;

static product_list list_of(mixture_case shape) {
    product_list list = {.members = MEMBERS,
                         .per_row = CHOSEN,
                         .input_part = shape.parted ? (int)shape.depth : 0,
                         .output_part = OUTPUTS};
    products_place(&list, card_bytes(shape.rows * products_row_bytes(CHOSEN)), shape.rows);
    return list;
}

/* Leaves the sort as the last launch, and gives the route on the card. */
static float_rows route_and_sort(mixture_case shape, product_list list) {
    host_rows logits = random_rows(shape.rows, MEMBERS, 1);
    for (size_t row = 0; row < shape.rows; row++) row_at(logits, row)[STORED] = -9;
    route_arguments job = {.route = card_room(logits),
                           .rows = (int)shape.rows,
                           .experts = MEMBERS,
                           .chosen = CHOSEN,
                           .scale = 1};
    job.logits = just_written(logits);
    launch_route(stream, &job);
    launch_sort(stream, job.route, list, shape.rows, shape.height);
    return job.route;
}

/* `plain` has each member's products with each part of the input. */
static void assert_chosen(float_rows got, float_rows route, host_rows plain[STORED][CHOSEN]) {
    host_rows expected = blank_rows(plain[0][0].rows, (size_t)CHOSEN * OUTPUTS);
    const float *ids = downloaded(route.data, expected.rows * (size_t)route.stride * sizeof *ids);
    for (size_t row = 0; row < expected.rows; row++, ids += route.stride) {
        for (size_t part = 0; part < CHOSEN; part++) {
            assert_true(ids[part] >= 0 && ids[part] < STORED);
            memcpy(row_at(expected, row) + part * OUTPUTS,
                   row_at(plain[(size_t)ids[part]][part], row), OUTPUTS * sizeof(float));
        }
    }
    assert_same_rows("products", got, expected);
}

static void check_exact(mixture_case shape, float_format format) {
    host_rows input = random_rows(shape.rows, shape.depth * (shape.parted ? CHOSEN : 1), 1);
    host_rows biases = random_rows(STORED, OUTPUTS, 1);
    size_t bytes =
        exact_packed_bytes(&(weight_view){.rows = OUTPUTS, .columns = (int)shape.depth}, format);
    char *packed = card_bytes(STORED * bytes);
    product_list list = list_of(shape);
    host_rows plain[STORED][CHOSEN];
    for (size_t member = 0; member < STORED; member++) {
        host_rows weights = random_rows(OUTPUTS, shape.depth, 1);
        weight_view view = card_matrix(weights, format);
        exact_pack(stream, &view, format, packed + member * bytes);
        host_rows part = input;
        for (size_t i = 0; i < CHOSEN; i++, part.data += list.input_part) {
            plain[member][i] = twin_product(part, weights);
            twin_combine(plain[member][i], (combination){.bias = row_at(biases, member)});
        }
    }
    assert_ok(gpu_wait(stream, &error));
    exact_linear_job job = {
        .input = card_rows(input),
        .rows = (int)shape.rows,
        .depth = (int)shape.depth,
        .part_count = 1,
        .parts = {{.main = {.weights = packed, .bias = card_rows(biases).data},
                   .format = format,
                   .columns = OUTPUTS,
                   .output = card_room(blank_rows(shape.rows, (size_t)CHOSEN * OUTPUTS))}},
        .products = list};
    assert_int_equal(exact_grouped_height(&list, shape.rows), shape.height);
    float_rows route = route_and_sort(shape, list);
    exact_grouped(stream, &job);
    assert_chosen(job.parts[0].output, route, plain);
}

static uint16_t *random_operand(size_t rows, size_t width) {
    float_rows given = card_rows(random_rows(rows, width, 1));
    finish_arguments job = {.terms = {.data = given.data, .stride = given.stride, .slices = 1},
                            .rows = (int)rows,
                            .width = (int)width};
    job.operand =
        card_bytes(round_up(rows, OCTET) * round_up(width, TILE_DEPTH) * sizeof(uint16_t));
    launch_finish(stream, &job);
    return job.operand;
}

static host_rows plain_products(matmul_arguments job, int bits) {
    host_rows got = blank_rows((size_t)job.rows, OUTPUTS);
    job.floats = card_room(got);
    launch_matmul(stream, &job,
                  matmul_default_tiling(&(matmul_site){.card = card, .bits = bits, .job = &job}));
    got.data = downloaded(job.floats.data, bytes_of(got));
    return got;
}

static void check_tiled(mixture_case shape, int bits) {
    matmul_arguments job = {
        .bias = card_rows(random_rows(STORED, OUTPUTS, 1)).data,
        .input = random_operand(shape.rows, shape.depth * (shape.parted ? CHOSEN : 1)),
        .rows = (int)shape.rows,
        .tiles = OUTPUTS / TILE_COLUMNS,
        .groups = (int)divide_up(shape.depth, TILE_DEPTH),
        .products = list_of(shape)};
    matmul_choose_slices(bits, false, &job);
    size_t bytes = matmul_packed_bytes(bits, job.tiles, job.groups);
    char *packed = card_bytes(STORED * bytes);
    job.weights = packed;
    host_rows plain[STORED][CHOSEN];
    for (size_t member = 0; member < STORED; member++) {
        matmul_pack(stream,
                    &(pack_arguments){
                        .source = card_matrix(random_rows(OUTPUTS, shape.depth, 1), FORMAT_BF16),
                        .packed = packed + member * bytes,
                        .bits = bits,
                        .groups = job.groups,
                        .step = 1,
                        .count = OUTPUTS});
        assert_ok(gpu_wait(stream, &error));
        matmul_arguments one = job;
        one.weights += member * bytes;
        one.bias += member * OUTPUTS;
        plain[member][0] = plain_products(one, bits);
        one.input += operand_at(job.rows, 0, job.products.input_part);
        plain[member][1] = shape.parted ? plain_products(one, bits) : plain[member][0];
    }
    job.floats = card_room(blank_rows(shape.rows, (size_t)CHOSEN * OUTPUTS));
    assert_int_equal(grouped_height(&job.products, shape.rows), shape.height);
    float_rows route = route_and_sort(shape, job.products);
    launch_grouped(stream, &job, bits);
    assert_chosen(job.floats, route, plain);
}

/* In both, every ring of stages wraps around, and the most rows give a member several blocks. */
TEST(exact_products_in_each_tiling) {
    for (float_format format = FORMAT_F32; format <= FORMAT_BF16; format++) {
        check_exact((mixture_case){.rows = 1, .depth = 531, .height = 1}, format);
        check_exact((mixture_case){.rows = 7, .depth = 448, .height = 8, .parted = true}, format);
        check_exact((mixture_case){.rows = 53, .depth = 203, .height = 32}, format);
    }
}

TEST(tensor_core_products_in_each_tiling) {
    for (int bits = 16; bits >= 4; bits /= 2) {
        check_tiled((mixture_case){.rows = 5, .depth = 832, .height = 8, .parted = true}, bits);
        check_tiled((mixture_case){.rows = 19, .depth = 401, .height = 32}, bits);
        check_tiled((mixture_case){.rows = 101, .depth = 200, .height = 64}, bits);
    }
}

/* The ids index the weights, so no logit may give one that is repeated or out of range. */
TEST(logits_that_are_not_finite_still_choose_experts) {
    enum { EXPERTS = 70 };
    host_rows logits = blank_rows(3, EXPERTS); // of NaN
    row_at(logits, 1)[66] = INFINITY;
    row_at(logits, 2)[0] = -INFINITY;
    row_at(logits, 2)[41] = 0;
    const float ids[][3][CHOSEN] = {{{0, 1}, {0, 66}, {0, 41}}, {{0, 1}, {0, 1}, {0, 1}}};
    for (size_t grouped = 0; grouped < COUNT_OF(ids); grouped++) {
        host_rows expected = blank_rows(logits.rows, CHOSEN);
        for (size_t row = 0; row < logits.rows; row++)
            memcpy(row_at(expected, row), ids[grouped][row], sizeof ids[grouped][row]);
        route_arguments job = {.logits = card_rows(logits),
                               .route = card_room(expected),
                               .rows = (int)logits.rows,
                               .experts = EXPERTS,
                               .chosen = CHOSEN,
                               .groups = grouped ? 35 : 0,
                               .kept_groups = 2,
                               .sigmoid = grouped};
        launch_route(stream, &job);
        assert_same_rows("ids", job.route, expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TWIN_TEST(exact_products_in_each_tiling),
        TWIN_TEST(tensor_core_products_in_each_tiling),
        TWIN_TEST(logits_that_are_not_finite_still_choose_experts),
    };
    return cmocka_run_group_tests(tests, open_card, close_card);
}
