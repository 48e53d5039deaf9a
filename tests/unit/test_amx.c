/* AMX's kernels, over a model of its instructions that follows Intel's manual. */
#define PLAIN_LOOPS
#include "kernels/vector/portable.h"

#include "numbers.h"

#include "backends/cpu/matrix.h"
#include "kernels/extensions/tile_config.h"
#include "kernels/generic/paired_inputs.h"

static struct {
    tile_config config; /* its palette is 0 while the tiles are released */
    char tiles[TILES][16][64];
    bool is_faulty; /* it then takes weights for signed */
} cpu;

static void tile_configure(const tile_config *config) {
    assert_true(config->palette == 1 && !config->first_row);
    for (size_t i = 0; i < COUNT_OF(config->rows); i++) {
        assert_true(config->rows[i] <= (i < TILES ? 16 : 0) &&
                    config->bytes[i] <= (i < TILES ? 64 : 0));
        assert_true(!config->rows[i] == !config->bytes[i]);
    }
    cpu.config = *config;
    memset(cpu.tiles, 0, sizeof cpu.tiles);
}

static void tile_release(void) {
    cpu.config = (tile_config){0};
}

static void tile_zero(int to) {
    assert_true(cpu.config.rows[to]);
    memset(cpu.tiles[to], 0, sizeof cpu.tiles[to]);
}

static void tile_load(int to, const char *memory, size_t stride) {
    tile_zero(to);
    for (size_t row = 0; row < cpu.config.rows[to]; row++)
        memcpy(cpu.tiles[to][row], memory + row * stride, cpu.config.bytes[to]);
}

static void tile_store(int from, char *memory, size_t stride) {
    assert_true(cpu.config.rows[from]);
    for (size_t row = 0; row < cpu.config.rows[from]; row++)
        memcpy(memory + row * stride, cpu.tiles[from][row], cpu.config.bytes[from]);
}

/* The CPU faults unless the three tiles differ, and their shapes fit. */
static void check_shapes(int sums, int a, int b) {
    const tile_config *config = &cpu.config;
    assert_true(sums != a && sums != b && a != b && config->rows[sums]);
    assert_true(config->rows[sums] == config->rows[a] && config->bytes[sums] == config->bytes[b]);
    assert_int_equal(config->bytes[a] / 4, config->rows[b]);
}

static void tile_dot_bytes(int sums, int a, int b) {
    check_shapes(sums, a, b);
    for (size_t row = 0; row < cpu.config.rows[sums]; row++) {
        for (size_t at = 0; at < cpu.config.bytes[sums]; at += 4) {
            int32_t sum = 0;
            memcpy(&sum, &cpu.tiles[sums][row][at], sizeof sum);
            for (size_t k = 0; k < cpu.config.bytes[a]; k++) {
                char byte = cpu.tiles[b][k / 4][at + k % 4];
                sum +=
                    (int8_t)cpu.tiles[a][row][k] * (cpu.is_faulty ? (int8_t)byte : (uint8_t)byte);
            }
            memcpy(&cpu.tiles[sums][row][at], &sum, sizeof sum);
        }
    }
}

/* The even and the odd products are summed apart. */
static void tile_dot_pairs(int sums, int a, int b) {
    check_shapes(sums, a, b);
    for (size_t row = 0; row < cpu.config.rows[sums]; row++) {
        for (size_t at = 0; at < cpu.config.bytes[sums]; at += 4) {
            float halves[2] = {0}, sum = 0;
            for (int k = 0; k < cpu.config.bytes[a] / 2; k++)
                halves[k % 2] =
                    fmaf(widen_bf16(half_at(cpu.tiles[a][row], k)),
                         widen_bf16(half_at(&cpu.tiles[b][k / 2][at], k % 2)), halves[k % 2]);
            memcpy(&sum, &cpu.tiles[sums][row][at], sizeof sum);
            sum += halves[0] + halves[1];
            memcpy(&cpu.tiles[sums][row][at], &sum, sizeof sum);
        }
    }
}

#include "kernels/extensions/amx.h"

static kernels twin;

static kernels modelled(void) {
    kernels set = twin;
    set.formats[PANEL_BF16_ROUNDED].prepare = pair_as_bf16;
    set.formats[PANEL_BF16_ROUNDED].input_bytes = paired_input_bytes;
    use_amx(&set);
    return set;
}

enum { ROWS = 50, MOST_DEPTH = 333 };

typedef float outputs[ROWS][PANEL];

static float inputs[ROWS][MOST_DEPTH];
static _Alignas(CACHE_LINE) char packed[sizeof(float) * PANEL * MOST_DEPTH];

static void pack_drawn(panel_format format, size_t depth, size_t columns) {
    static float values[PANEL * MOST_DEPTH];
    fill(values, depth * columns, 0.05F);
    fill(inputs[0], (size_t)ROWS * MOST_DEPTH, 1);
    for (size_t i = 0; depth == 192 && i < depth * columns; i += 3)
        values[i] = 0; // so that bf16 spills
    tensor whole = {
        .type = DTYPE_F32, .rank = 2, .shape = {columns, depth}, .data = (char *)values};
    tensor_pack(&whole);
    weight view = weight_of(&whole);
    view.mapped = false;
    matrix one = {.source = &view, .format = format, .data = packed};
    lq_error error;
    pool *workers = NULL;
    assert_ok(pool_open(1, &workers, &error));
    assert_ok(
        matrices_pack(&twin, workers, &one, 1, packed + matrix_bytes(&one), &(size_t){0}, &error));
    pool_close(workers);
}

/* The rows have no room to spare, so a sanitizer sees a tile that reaches past them. */
static void multiply_rows(const kernels *set, panel_format format, product work, size_t pause,
                          outputs out) {
    static float expanded[PANEL * (MOST_DEPTH + DEPTH_STEP)];
    const multiplier *kernel = &set->formats[format];
    size_t depth = work.depth, stride = kernel->input_bytes(depth) + sizeof(float);
    char *prepared = malloc(work.rows * stride);
    for (size_t row = 0; row < work.rows; row++) {
        kernel->prepare(&(preparation){
            .row = inputs[row], .depth = depth, .prepared = prepared + row * stride});
        memcpy(prepared + (row + 1) * stride - sizeof(float), inputs[row], sizeof(float));
    }
    memset(out, 0x55, sizeof(outputs));
    work.input_stride = stride;
    work.start = prepared + stride - sizeof(float);
    work.output = out[0];
    work.output_stride = PANEL;
    for (size_t k = 0; k < depth; k += work.depth) {
        work.input = prepared + kernel->input_bytes(k);
        work.panel = packed + panel_bytes(format, k);
        work.depth = min_size(pause, depth - k);
        work.resume = k > 0;
        multiply_panel_with(kernel, true, work, expanded);
    }
    free(prepared);
}

TEST(tiles_give_the_portable_products_and_the_same_bits_however_they_are_cut) {
    static const size_t depths[] = {1, 33, 64, 129, 192, MOST_DEPTH}, counts[] = {1, 16, 17, 35};
    static outputs wanted, whole, part;
    const kernels set = modelled();
    for (panel_format format = PANEL_BF16_ROUNDED; format <= PANEL_INT4; format++) {
        for (size_t i = 0; i < COUNT_OF(depths); i++) {
            product work = {.rows = ROWS,
                            .depth = depths[i],
                            .columns = i % 2 ? PANEL : 40,
                            .first_vector = i % 3};
            pack_drawn(format, work.depth, work.columns);
            multiply_rows(&twin, format, work, SIZE_MAX, wanted);
            multiply_rows(&set, format, work, SIZE_MAX, whole);
            for (size_t row = 0; row < ROWS; row++)
                for (size_t k = 0; k < PANEL; k++)
                    assert_close(whole[row][k], wanted[row][k], panel_is_bf16(format) ? 1e-5 : 0);
            work.rows = counts[(i + format) % COUNT_OF(counts)];
            multiply_rows(&set, format, work, DEPTH_STEP, part);
            assert_memory_equal(part, whole, work.rows * sizeof *part);
            assert_int_equal(cpu.config.palette, 0);
        }
    }
}

TEST(the_check_at_start_up_passes_sound_tiles_and_no_others) {
    const kernels set = modelled();
    assert_true(kernels_agree(&set, &twin));
    cpu.is_faulty = true;
    assert_false(kernels_agree(&set, &twin));
    cpu.is_faulty = false;
}

TEST(the_probes_use_tiles_that_fit) {
    const kernels set = modelled();
    assert_close(set.formats[PANEL_INT8].spin(4), 4 * 2.0 * 16 * 16 * 64, 0);
    assert_close(set.formats[PANEL_BF16_ROUNDED].spin(4), 4 * 2.0 * 16 * 16 * 32, 0);
}

int main(void) {
    twin = kernels_for(ISA_PORTABLE);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_give_the_portable_products_and_the_same_bits_however_they_are_cut),
        cmocka_unit_test(the_check_at_start_up_passes_sound_tiles_and_no_others),
        cmocka_unit_test(the_probes_use_tiles_that_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
