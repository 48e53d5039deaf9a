/* Whole linear layers, of several panels and groups: near double precision, and with the same bits
 * however the work is divided. */
#include "numbers.h"

#include "backends/cpu/linear.h"
#include "backends/cpu/region.h"

enum { MOST_THREADS = 64, MATRICES = 4 };

/* Three parts read one input. The first has a bias, an activation, a second matrix as its factor,
 * and an addend. */
typedef struct layer_shape {
    size_t rows;
    size_t depth;
    size_t outputs[LINEAR_MAX_PARTS];
} layer_shape;

/* Between them they stream, pause, expand, slice rows, and take more rows than a task holds. */
static const layer_shape SHAPES[] = {
    {.rows = 1, .depth = 1100, .outputs = {200, 64, 129}},
    {.rows = 2, .depth = 130, .outputs = {65, 4100, 1}},
    {.rows = 13, .depth = 1100, .outputs = {70, 17, 64}},
    {.rows = 67, .depth = 1030, .outputs = {33, 1, 65}},
    {.rows = 261, .depth = 129, .outputs = {65, 16, 3}},
};

typedef struct problem {
    arena memory;
    kernels set;
    layer_shape shape;
    weight views[MATRICES];
    matrix matrices[MATRICES]; /* the last is the factor */
    region packed;
    size_t packed_bytes; /* with the spills, which follow the panels */
    size_t spilled;
    float *input;
    float *bias;
    float *addend;
    size_t stride; /* of the outputs, in which the parts lie side by side */
    linear_job job;
} problem;

static float *drawn(problem *p, size_t count, float size) {
    float *values = arena_new(&p->memory, float, count + LANES);
    fill(values, count, size);
    return values;
}

/* Some panels are pruned, so that blocks of bf16 spill. */
static void draw_matrix(problem *p, size_t index, panel_format format) {
    size_t outputs = p->shape.outputs[index % LINEAR_MAX_PARTS], depth = p->shape.depth;
    float *values = drawn(p, outputs * depth, 0.05F);
    for (size_t i = 0; i < outputs * depth; i += 3)
        if (i / depth / PANEL % 2 == index % 2) values[i] = 0;
    p->views[index] = (weight){.data = (const char *)values,
                               .type = DTYPE_F32,
                               .rows = outputs,
                               .columns = depth,
                               .row_stride = depth,
                               .column_stride = 1,
                               .run = outputs};
    p->matrices[index] = (matrix){.source = &p->views[index], .format = format};
}

static void pack_into(problem *p, region *memory, size_t threads) {
    size_t bytes = 0;
    for (size_t i = 0; i < MATRICES; i++)
        bytes += matrix_bytes(&p->matrices[i]) + matrix_most_spill(&p->matrices[i]);
    assert_true(region_reserve(memory, bytes));
    char *place = memory->data;
    for (size_t i = 0; i < MATRICES; i++) {
        p->matrices[i].data = place;
        place += matrix_bytes(&p->matrices[i]);
    }
    lq_error error;
    pool *workers = NULL;
    assert_ok(pool_open(threads, &workers, &error));
    assert_ok(matrices_pack(&p->set, workers, p->matrices, MATRICES, place, &p->spilled, &error));
    pool_close(workers);
    p->packed_bytes = (size_t)(place - memory->data) + p->spilled;
}

static void prepare_input(problem *p) {
    size_t stride = linear_prepared_stride(&p->set, p->matrices);
    p->job.input = (const char *)p->input;
    p->job.input_stride = p->shape.depth * sizeof(float);
    if (!stride) return;
    char *prepared = arena_new(&p->memory, char, p->shape.rows *stride);
    for (size_t row = 0; row < p->shape.rows; row++)
        linear_prepare(&p->set, p->matrices, p->input + row * p->shape.depth,
                       prepared + row * stride);
    p->job.input = prepared;
    p->job.input_stride = stride;
}

static void problem_open(problem *p, layer_shape shape, panel_format format) {
    lq_error error;
    isa chosen = ISA_PORTABLE;
    assert_ok(isa_select(&chosen, &error));
    *p = (problem){.set = kernels_for(chosen), .shape = shape};
    for (size_t i = 0; i < MATRICES; i++) draw_matrix(p, i, format);
    pack_into(p, &p->packed, 1);
    p->input = drawn(p, shape.rows * shape.depth, 1);
    p->bias = drawn(p, shape.outputs[0], 1);
    p->addend = drawn(p, shape.rows * shape.outputs[0], 1);
    p->job = (linear_job){.rows = shape.rows, .part_count = LINEAR_MAX_PARTS};
    for (size_t i = 0; i < LINEAR_MAX_PARTS; i++) {
        p->job.parts[i].main.weights = &p->matrices[i];
        p->stride += round_up(shape.outputs[i], LANES);
    }
    linear_part *gated = &p->job.parts[0];
    gated->main.bias = p->bias;
    gated->activate = ACTIVATION_RELU;
    gated->factor = (layer){.weights = &p->matrices[LINEAR_MAX_PARTS], .bias = p->bias};
    gated->addend = (operand){.data = p->addend, .stride = shape.outputs[0]};
    prepare_input(p);
}

static void problem_close(problem *p) {
    region_free(&p->packed);
    arena_free(&p->memory);
}

static float *new_outputs(problem *p) {
    return arena_new(&p->memory, float, p->shape.rows * p->stride);
}

/* An output that no task writes stays NaN. */
static void run(problem *p, linear_job job, pool *workers, float *outputs) {
    static region scratch;
    assert_true(region_reserve(&scratch, MOST_THREADS * linear_scratch_bytes()));
    char *each[MOST_THREADS];
    for (size_t i = 0; i < MOST_THREADS; i++) each[i] = scratch.data + i * linear_scratch_bytes();
    memset(outputs, 0xFF, job.rows * p->stride * sizeof *outputs);
    for (size_t i = 0; i < LINEAR_MAX_PARTS; i++) {
        job.parts[i].output = outputs;
        job.parts[i].output_stride = p->stride;
        outputs += round_up(p->shape.outputs[i], LANES);
    }
    linear_run(&p->set, workers, each, &job);
}

static pool *open_pool(size_t threads) {
    lq_error error;
    pool *workers = NULL;
    assert_ok(pool_open(threads, &workers, &error));
    return workers;
}

static double dot(const problem *p, size_t index, size_t row, size_t output) {
    const float *weights = (const float *)weight_row(&p->views[index], output);
    double sum = 0;
    for (size_t k = 0; k < p->shape.depth; k++)
        sum += (double)p->input[row * p->shape.depth + k] * weights[k];
    return sum;
}

static double expected(const problem *p, size_t part, size_t row, size_t output) {
    double main = dot(p, part, row, output);
    if (part) return main;
    double bias = p->bias[output];
    return fmax(main + bias, 0) * (dot(p, LINEAR_MAX_PARTS, row, output) + bias) +
           p->addend[row * p->shape.outputs[0] + output];
}

/* The root mean square of the errors, over that of the results. */
static double relative_error(const problem *p, const float *outputs) {
    double errors = 0, results = 0;
    for (size_t row = 0; row < p->shape.rows; row++) {
        for (size_t part = 0; part < LINEAR_MAX_PARTS; part++) {
            for (size_t i = 0; i < p->shape.outputs[part]; i++) {
                double wanted = expected(p, part, row, i);
                errors += pow(outputs[i] - wanted, 2);
                results += wanted * wanted;
            }
            outputs += round_up(p->shape.outputs[part], LANES);
        }
    }
    return sqrt(errors / results);
}

/* Each bound is twice the noise of one product in test_matmuls.c, since two are multiplied. */
TEST(layers_are_as_accurate_as_their_formats) {
    static const double bounds[PANEL_CODED] = {
        [PANEL_F32] = 2e-6,          [PANEL_F16] = 6e-4,   [PANEL_BF16] = 5e-3,
        [PANEL_BF16_ROUNDED] = 7e-3, [PANEL_INT8] = 0.028, [PANEL_INT6] = 0.064,
        [PANEL_INT4] = 0.195};
    pool *workers = open_pool(1);
    for (panel_format format = 0; format < PANEL_CODED; format++) {
        for (size_t i = 0; i < COUNT_OF(SHAPES); i++) {
            problem p;
            problem_open(&p, SHAPES[i], format);
            float *outputs = new_outputs(&p);
            run(&p, p.job, workers, outputs);
            assert_close(relative_error(&p, outputs), 0, bounds[format]);
            problem_close(&p);
        }
    }
    pool_close(workers);
}

/* The results of running each row alone. */
static float *row_by_row(problem *p, pool *workers) {
    float *outputs = new_outputs(p);
    linear_job job = p->job;
    job.rows = 1;
    for (size_t row = 0; row < p->shape.rows; row++) {
        run(p, job, workers, outputs + row * p->stride);
        job.input += job.input_stride;
        job.parts[0].addend.data += job.parts[0].addend.stride;
    }
    return outputs;
}

static bool same_outputs(const problem *p, const float *a, const float *b) {
    for (size_t row = 0, at = 0; row < p->shape.rows; row++) {
        for (size_t part = 0; part < LINEAR_MAX_PARTS; part++) {
            if (memcmp(a + at, b + at, p->shape.outputs[part] * sizeof *a) != 0) return false;
            at += round_up(p->shape.outputs[part], LANES);
        }
    }
    return true;
}

/* Threads divide the work by its shape alone. So every count meets every shape, and every format
 * meets both, but the formats take turns. */
TEST(any_number_of_threads_gives_the_bits_of_each_row_alone) {
    static problem problems[PANEL_CODED][COUNT_OF(SHAPES)];
    const float *wanted[PANEL_CODED][COUNT_OF(SHAPES)];
    pool *alone = open_pool(1);
    for (panel_format format = 0; format < PANEL_CODED; format++) {
        for (size_t i = 0; i < COUNT_OF(SHAPES); i++) {
            problem_open(&problems[format][i], SHAPES[i], format);
            wanted[format][i] = row_by_row(&problems[format][i], alone);
        }
    }
    pool_close(alone);
    for (size_t threads = 1; threads <= MOST_THREADS; threads++) {
        pool *workers = open_pool(threads);
        for (size_t i = 0; i < COUNT_OF(SHAPES); i++) {
            for (panel_format format = 0; format < PANEL_CODED; format++) {
                if (threads > 4 && (threads + i + format) % 4) continue;
                problem *p = &problems[format][i];
                float *outputs = new_outputs(p);
                run(p, p->job, workers, outputs);
                if (!same_outputs(p, outputs, wanted[format][i]))
                    fail_msg("format %d, shape %zu, %zu threads", format, i, threads);
            }
        }
        pool_close(workers);
    }
    for (panel_format format = 0; format < PANEL_CODED; format++)
        for (size_t i = 0; i < COUNT_OF(SHAPES); i++) problem_close(&problems[format][i]);
}

TEST(packed_bytes_depend_neither_on_threads_nor_on_their_address) {
    for (panel_format format = 0; format < PANEL_CODED; format++) {
        problem p;
        problem_open(&p, SHAPES[0], format);
        assert_int_equal(p.spilled > 0, panel_is_bf16(format));
        for (size_t threads = 2; threads <= MATRICES; threads++) {
            region elsewhere = {0};
            pack_into(&p, &elsewhere, threads);
            assert_memory_equal(elsewhere.data, p.packed.data, p.packed_bytes);
            region_free(&elsewhere);
        }
        problem_close(&p);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_are_as_accurate_as_their_formats),
        cmocka_unit_test(any_number_of_threads_gives_the_bits_of_each_row_alone),
        cmocka_unit_test(packed_bytes_depend_neither_on_threads_nor_on_their_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
