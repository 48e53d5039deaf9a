/* The public rotary API, against transformers' frequencies and MindSpeed-LLM's tables. */
#include "base/file.h"
#include "base/json.h"
#include "base/size.h"
#include "unit.h"

#include <stdlib.h>

enum { WIDEST = 128 };

static arena memory;
static lq_error error;

static int free_memory(__attribute__((unused)) void **state) {
    arena_free(&memory);
    return 0;
}

static void assert_near(double got, double wanted, double relative) {
    if (!(fabs(got - wanted) <= 1e-8 + relative * fabs(wanted)))
        fail_msg("got %.9g, wanted %.9g", got, wanted);
}

static lq_rotary *opened(const lq_rotary_options *options) {
    lq_rotary *rotary = NULL;
    assert_ok(lq_rotary_open(options, &rotary, &error));
    return rotary;
}

static lq_rotary_options from_config(const char *config, size_t live_length) {
    lq_rotary_options options = LQ_ROTARY_OPTIONS_INIT;
    options.config = span_from(config);
    options.seq_length = live_length;
    return options;
}

static lq_rotary_options megatron(size_t channels) {
    lq_rotary_options options = LQ_ROTARY_OPTIONS_INIT;
    options.kv_channels = channels;
    return options;
}

TEST(angles_match_transformers_out_to_position_131072) {
    static const int64_t positions[] = {1, 4097, 100003, 131072};
    const json *cases = NULL;
    assert_ok(json_load(&memory, FIXTURES "/rotary.json", &cases, &error));
    for (const json *item = cases->items; item < cases->items + cases->count; item++) {
        lq_rotary_options options = from_config(json_get(item, "config")->string.data,
                                                (size_t)json_get(item, "live_length")->integer);
        lq_rotary *rotary = opened(&options);
        const lq_rotary_info *info = lq_rotary_get_info(rotary);
        const json *frequencies = json_get(item, "frequencies");
        assert_int_equal(info->width, 2 * frequencies->count);
        assert_near(info->magnitude, json_number(json_get(item, "magnitude")), 1e-7);
        float table[COUNT_OF(positions) * WIDEST];
        lq_rotary_table(rotary, positions, COUNT_OF(positions), 0, table);
        for (size_t i = 0; i < COUNT_OF(positions) * info->width; i++) {
            float frequency = (float)json_number(&frequencies->items[i % frequencies->count]);
            size_t row = i / info->width;
            assert_near(table[i], (float)positions[row] * frequency, 1e-6);
        }
        lq_rotary_close(rotary);
    }
}

/* Compares nested arrays with consecutive floats, and returns the float after them. */
static const float *assert_nested(const json *wanted, const float *got) {
    if (wanted->type != JSON_ARRAY) {
        assert_near(*got, json_number(wanted), 1e-5);
        return got + 1;
    }
    for (size_t i = 0; i < wanted->count; i++) got = assert_nested(&wanted->items[i], got);
    return got;
}

TEST(tables_match_mindspeed) {
    const char *folder = getenv("LOQUO_TEST_DATA");
    const char *path =
        path_join(&memory, folder ? folder : TEST_DATA, "rope/test_rotary_pos_embedding.json");
    if (!path_exists(path)) skip();
    const json *cases = NULL;
    assert_ok(json_load(&memory, path, &cases, &error));
    cases = json_get(cases, "test_rotary_pos_embedding");
    assert_int_equal(cases->count, 4);
    for (const json *item = cases->items; item < cases->items + cases->count; item++) {
        const json *shape = json_get(item, "rotary_param");
        lq_rotary_options options = megatron((size_t)json_get(shape, "kv_channels")->integer);
        options.layout = json_get(item, "chatglm")->boolean ? LQ_ROTARY_GLM : LQ_ROTARY_PLAIN;
        assert_ok(json_read_number(shape, "rotary_percent", &options.rotary_percent, &error));
        assert_ok(json_read_number(item, "rotary_base", &options.rotary_base, &error));
        lq_rotary *rotary = opened(&options);
        size_t rows = (size_t)json_get(item, "seq")->integer;
        size_t floats = rows * lq_rotary_get_info(rotary)->width;
        float *table = arena_new(&memory, float, floats);
        lq_rotary_table(rotary, NULL, rows, json_get(item, "position_ids")->integer, table);
        assert_ptr_equal(assert_nested(json_get(item, "expected"), table), table + floats);
        lq_rotary_close(rotary);
    }
}

/* Where the two conventions coincide, Megatron's parameters must give what a config gives. */
static void assert_equivalent(const lq_rotary_options *options, const char *keys) {
    char *config =
        arena_printf(&memory, "{\"head_dim\": 8, \"max_position_embeddings\": 512, %s}", keys);
    lq_rotary_options other = from_config(config, options->seq_length);
    lq_rotary *ours = opened(options), *theirs = opened(&other);
    assert_int_equal(lq_rotary_get_info(ours)->width, lq_rotary_get_info(theirs)->width);
    assert_near(lq_rotary_get_info(ours)->magnitude, lq_rotary_get_info(theirs)->magnitude, 1e-7);
    float got[8] = {0}, wanted[8] = {0};
    lq_rotary_table(ours, NULL, 1, 300, got);
    lq_rotary_table(theirs, (int64_t[]){100}, 1, 200, wanted);
    for (size_t i = 0; i < 8; i++) assert_near(got[i], wanted[i], 1e-6);
    lq_rotary_close(ours);
    lq_rotary_close(theirs);
}

#define SCALING(keys) "\"rope_scaling\": {\"original_max_position_embeddings\": 128, " keys "}"

TEST(megatron_scales_as_transformers_does) {
    lq_rotary_options plain = megatron(8);
    plain.max_position_embeddings = 512;
    plain.original_max_position_embeddings = 128;
    plain.seq_length = 1000;

    lq_rotary_options options = plain;
    options.partial_rotary_factor = 0.75;
    options.rotary_percent = 0.7;
    assert_equivalent(&options, "\"partial_rotary_factor\": 0.5");
    options = plain;
    options.seq_len_interpolation_factor = 3;
    assert_equivalent(&options, SCALING("\"type\": \"linear\", \"factor\": 3"));
    options = plain;
    options.dynamic_factor = 2;
    assert_equivalent(&options, SCALING("\"type\": \"dynamic\", \"factor\": 2"));
    options.scaling_type = "yarn";
    options.rotary_percent = 0.5;
    assert_equivalent(&options, SCALING("\"type\": \"yarn\""));
    options = plain;
    options.scaling_type = "llama3";
    options.scaling_factor = 8;
    assert_equivalent(&options, SCALING("\"type\": \"llama3\", \"factor\": 8, "
                                        "\"low_freq_factor\": 1, \"high_freq_factor\": 4"));
    options = plain;
    options.scaling_type = "longrope";
    options.short_factor = (float[]){1, 2, 3, 4};
    options.long_factor = (float[]){5, 6, 7, 8};
    options.factor_count = 4;
    for (options.seq_length = 128; options.seq_length <= 129; options.seq_length++)
        assert_equivalent(&options, SCALING("\"type\": \"su\", \"short_factor\": [1, 2, 3, 4], "
                                            "\"long_factor\": [5, 6, 7, 8]"));
}

TEST(applying_a_table_turns_each_pair_and_leaves_the_rest) {
    for (lq_rotary_layout layout = LQ_ROTARY_PLAIN; layout <= LQ_ROTARY_GLM; layout++) {
        lq_rotary_options options = megatron(5);
        options.layout = layout;
        options.rotary_percent = 0.8;
        options.scaling_type = "longrope";
        options.max_position_embeddings = options.original_max_position_embeddings = 64;
        options.short_factor = options.long_factor = (float[]){1, 1};
        options.factor_count = 2;
        options.short_mscale = options.long_mscale = 1.5;
        lq_rotary *rotary = opened(&options);

        float table[2][4], values[2][3][5];
        for (size_t i = 0; i < 30; i++) values[i / 15][i / 5 % 3][i % 5] = (float)(i % 5 + 1);
        lq_rotary_table(rotary, NULL, 2, 7, table[0]);
        lq_rotary_apply(rotary, table[0], 2, 3, values[0][0]);

        const float *last = values[1][2];
        double magnitude = layout == LQ_ROTARY_GLM ? 1 : 1.5, angle = 8 * 0.01;
        size_t first = layout == LQ_ROTARY_PLAIN ? 1 : 2;
        double x = (double)first + 1, y = 4;
        assert_near(last[first], magnitude * (x * cos(angle) - y * sin(angle)), 1e-6);
        assert_near(last[3], magnitude * (y * cos(angle) + x * sin(angle)), 1e-6);
        assert_true(last[4] == 5);
        lq_rotary_close(rotary);
    }
}

static void assert_slice(size_t length, size_t ring, size_t ulysses, size_t rank,
                         const int64_t *wanted) {
    int64_t positions[16];
    assert_ok(lq_rotary_slice(length, ring, ulysses, rank, positions, &error));
    assert_memory_equal(positions, wanted, length / (ring * ulysses) * sizeof *wanted);
}

TEST(each_rank_holds_its_slice) {
    assert_slice(12, 3, 1, 0, (int64_t[]){0, 1, 10, 11});
    assert_slice(12, 3, 1, 2, (int64_t[]){4, 5, 6, 7});
    assert_slice(9, 1, 3, 1, (int64_t[]){3, 4, 5});
    assert_slice(12, 2, 3, 1, (int64_t[]){2, 9});
    assert_slice(12, 2, 3, 5, (int64_t[]){7, 8});
    assert_fails(lq_rotary_slice(9, 3, 1, 0, NULL, &error), "evenly");
    assert_fails(lq_rotary_slice(12, 3, 1, 3, NULL, &error), "rank 3");
    assert_fails(lq_rotary_slice(12, 0, 1, 0, NULL, &error), "rank 0");
}

TEST(bad_settings_are_refused_by_name) {
    static const char *const cases[][2] = {
        {"\"rope_scaling\": {\"type\": \"mrope\"}", "mrope"},
        {"\"rope_scaling\": \"linear\"", "rope_scaling"},
        {"\"rope_scaling\": {\"type\": \"linear\"}", "factor is missing"},
        {"\"rope_scaling\": {\"type\": \"linear\", \"factor\": NaN}", "factor"},
        {"\"rope_scaling\": {\"type\": \"dynamic\", \"factor\": 2, \"alpha\": 9}", "alpha"},
        {"\"rope_parameters\": {\"full_attention\": {}}", "full_attention"},
        {SCALING("\"type\": \"longrope\", \"short_factor\": [1]"), "short_factor"},
        {SCALING("\"type\": \"llama3\", \"factor\": 8"), "low_freq_factor"},
        {SCALING("\"type\": \"yarn\", \"attention_factor\": -1"), "attention_factor"},
        {"\"rope_theta\": 0", "rope_theta"},
        {"\"partial_rotary_factor\": 2", "partial_rotary_factor"},
        {"\"partial_rotary_factor\": 0.4", "odd"},
    };
    lq_rotary *rotary = NULL;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        lq_rotary_options options =
            from_config(arena_printf(&memory, "{\"head_dim\": 8, %s}", cases[i][0]), 0);
        assert_fails(lq_rotary_open(&options, &rotary, &error), cases[i][1]);
    }
    assert_fails(lq_rotary_open(NULL, &rotary, &error), "kv_channels");
    lq_rotary_options options = megatron(8);
    options.scaling_type = "ntk";
    assert_fails(lq_rotary_open(&options, &rotary, &error), "ntk");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(angles_match_transformers_out_to_position_131072),
        cmocka_unit_test(tables_match_mindspeed),
        cmocka_unit_test(megatron_scales_as_transformers_does),
        cmocka_unit_test(applying_a_table_turns_each_pair_and_leaves_the_rest),
        cmocka_unit_test(each_rank_holds_its_slice),
        cmocka_unit_test(bad_settings_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, free_memory);
}
