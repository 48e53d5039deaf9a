/* The op harness passes every kernel set, and catches back ends that are wrong on purpose. */
#include "unit.h"

#include "backends/selftest/harness.h"
#include "backends/selftest/self_check.h"
#include "base/half.h"
#include "kernels/kernels.h"
#include "tools/selftest.h"

#include <math.h>
#include <stdlib.h>

static lq_error error;
static pool *workers;
static device_choice cpu;

static harness *open_case(size_t index) {
    harness *opened = NULL;
    assert_ok(harness_open(index, workers, &opened, &error));
    return opened;
}

static size_t case_named(const char *name) {
    for (size_t i = 0; i < case_count(); i++)
        if (strcmp(case_name(i), name) == 0) return i;
    fail_msg("no case is named %s", name);
    return 0;
}

static lq_status check_case(const char *name, engine_opener subject, lq_precision precision) {
    harness *trial = open_case(case_named(name));
    lq_status status = harness_check(trial, subject, precision, &error);
    harness_close(trial);
    return status;
}

TEST(every_op_and_head_has_a_case) {
    unsigned ops = 0, heads = 0;
    for (size_t i = 0; i < case_count(); i++) {
        assert_int_equal(case_named(case_name(i)), i);
        specimen made;
        assert_ok(case_build(i, &made, &error));
        for (value_id x = 1; x < made.network.nodes.count; x++)
            ops |= 1U << made.network.nodes.items[x].kind;
        heads |= graph_heads(&made.network);
        specimen_free(&made);
    }
    for (op_kind kind = OP_NONE + 1; kind < OPS; kind++)
        if (!(ops >> kind & 1)) fail_msg("no case has the op %s", op_name(kind));
    // To a back end, each other head is like one of these.
    assert_int_equal(heads, 1U << HEAD_HIDDEN | 1U << HEAD_CLASSES | 1U << HEAD_CROSS_CACHE |
                                1U << HEAD_LOGITS);
}

TEST(every_kernel_set_passes_in_every_precision) {
    for (size_t i = 0; i < case_count(); i++) {
        harness *trial = open_case(i);
        for (isa set = 0; set < ISA_COUNT; set++) {
            device_choice chosen = {.kernels = &set};
            for (lq_precision precision = 0; isa_available(set) && precision <= LQ_PRECISION_INT4;
                 precision++) {
                if (harness_check(trial, device_opener(&chosen), precision, &error) != LQ_OK)
                    fail_msg("%s, %s, precision %d: %s", case_name(i), isa_name(set), precision,
                             error.message);
                assert_string_equal(chosen.opened, isa_name(set));
            }
        }
        harness_close(trial);
    }
}

/* ---- Back ends that misread an option ---- */

typedef enum misreading {
    DROPS_BIAS,
    SWAPS_ACTIVATION,
    SWAPS_NORM,
    DROPS_EPSILON,
    DROPS_OFFSET,
    ROTATES_FIRST_CHANNELS,
    USES_FIRST_ROTARY,
    NARROWS_WINDOW,
    WIDENS_BAND,
    DROPS_CAP,
    DROPS_SINKS,
    DROPS_BUCKETS,
    DROPS_REVERSE,
    READS_IDS,
    MISREADINGS
} misreading;

/* Returns whether that changed anything. */
static bool misread(misreading fault, graph_node *node) {
    graph_node before;
    memcpy(&before, node, sizeof before);
    attention *options = node->kind == OP_ATTEND ? &node->attend : &(attention){0};
    switch (fault) {
    case DROPS_BIAS:
        if (node->kind != OP_ATTEND) node->weights[1] = 0;
        break;
    case SWAPS_ACTIVATION:
        // The two forms of GELU are closer than bf16 can tell. Only `exact` tells them apart.
        if (node->kind == OP_ACTIVATE)
            node->activate = node->activate == ACTIVATION_SILU ? ACTIVATION_GELU : ACTIVATION_SILU;
        break;
    case SWAPS_NORM:
        if (node->kind == OP_NORM) node->norm.centered ^= true;
        break;
    case DROPS_EPSILON:
        if (node->kind == OP_NORM) node->norm.epsilon = 0;
        break;
    case DROPS_OFFSET:
        if (node->kind == OP_AFFINE && node->affine.scale != 1) node->affine.offset = 0;
        break;
    case ROTATES_FIRST_CHANNELS:
        if (node->kind == OP_ROTATE) node->rotate.first_channel = 0;
        break;
    case USES_FIRST_ROTARY:
        if (node->kind == OP_ROTATE && node->rotate.rotary > 1) {
            node->rotate.rotary = 1;
            node->rotate.head_size = 20;
        }
        break;
    case NARROWS_WINDOW: options->mask.before -= options->mask.before != 0; break;
    case WIDENS_BAND: options->mask.after += options->mask.after != 0; break;
    case DROPS_CAP: options->softcap = 0; break;
    case DROPS_SINKS:
        if (node->kind == OP_ATTEND) node->weights[1] = 0;
        break;
    case DROPS_BUCKETS:
        if (options->buckets) node->weights[0] = node->inputs[3] = node->inputs[4] = 0;
        options->buckets = NULL;
        break;
    case DROPS_REVERSE:
        if (node->kind == OP_LSTM) node->reverse = false;
        break;
    case READS_IDS:
        if (node->kind == OP_EMBED) node->index = INPUT_IDS;
        break;
    case MISREADINGS: break;
    }
    return memcmp((const char *)&before, (const char *)node, sizeof before) != 0;
}

typedef struct misreader {
    misreading fault;
    graph altered;
    graph_node nodes[64];
    bool changed;
} misreader;

static lq_status open_misreader(void *context, const graph *network, lq_precision precision,
                                engine **opened, lq_error *failure) {
    misreader *self = context;
    assert_true(network->nodes.count <= COUNT_OF(self->nodes));
    self->altered = *network;
    self->altered.nodes.items =
        memcpy(self->nodes, network->nodes.items, network->nodes.count * sizeof *self->nodes);
    for (value_id x = 1; x < network->nodes.count; x++)
        self->changed |= misread(self->fault, &self->nodes[x]);
    if (!self->changed) return LQ_CANCELLED;
    return device_opener(&cpu).open(&cpu, &self->altered, precision, opened, failure);
}

TEST(bf16_is_too_tight_for_a_misread_option) {
    size_t caught[MISREADINGS] = {0};
    for (size_t i = 0; i < case_count(); i++) {
        harness *trial = open_case(i);
        for (misreading fault = 0; fault < MISREADINGS; fault++) {
            // A residual stream grows, until an epsilon no longer shows.
            if (fault == DROPS_EPSILON && strstr(case_name(i), "layer/")) continue;
            misreader subject = {.fault = fault};
            engine_opener opener = {.open = open_misreader, .context = &subject};
            // A route's ids dwarf its weights, so only `exact` can tell those.
            bool routes = strstr(case_name(i), "route/");
            lq_status status = harness_check(
                trial, opener, routes ? LQ_PRECISION_EXACT : LQ_PRECISION_BF16, &error);
            if (subject.changed && status != LQ_ERROR_DEVICE)
                fail_msg("%s passes with misreading %d", case_name(i), fault);
            caught[fault] += subject.changed;
        }
        harness_close(trial);
    }
    for (misreading fault = 0; fault < MISREADINGS; fault++)
        if (!caught[fault]) fail_msg("no case has the option of misreading %d", fault);
}

TEST(a_dropped_bias_fails_in_every_precision) {
    for (lq_precision precision = 0; precision <= LQ_PRECISION_INT4; precision++) {
        engine_opener opener = {.open = open_misreader,
                                .context = &(misreader){.fault = DROPS_BIAS}};
        assert_fails(check_case("linear/bias", opener, precision), "the portable kernels");
    }
}

/* ---- Back ends that tamper with what the CPU gives ---- */

typedef enum tampering {
    FLIPS_ALWAYS,
    FLIPS_ALONE,
    FLIPS_NARROWED,
    FLIPS_DECODING,
    FLIPS_AFTER_REWIND,
    FLIPS_ALIGNMENT,
    GIVES_NAN,
    REDUCES_RIGHTLY,
    REDUCES_WITHOUT_TIES,
    REDUCES_WITHOUT_TARGET,
    REDUCES_WITHOUT_MASK,
    REDUCES_WITH_WRONG_TOTAL,
} tampering;

static struct tamperer {
    tampering fault;
    const backend *real;
    backend methods;
    sequence_methods sequences;
    bool rewound;
    arena memory;
} tamperer;

static void flip_last_bit(const float *value) {
    *(float *)value = float_from_bits(float_bits(*value) ^ 1);
}

static logit_row reduce(logit_request asked, const float *whole, size_t count) {
    if (tamperer.fault == REDUCES_WITHOUT_MASK) asked.allowed = NULL;
    if (tamperer.fault == REDUCES_WITHOUT_TARGET) asked.target = NO_TARGET;
    float *values = arena_new(&tamperer.memory, float, count);
    int32_t *ids = arena_new(&tamperer.memory, int32_t, count);
    kernels set = kernels_for(ISA_PORTABLE);
    logit_row row = {.values = values, .ids = ids, .summed = true};
    row.max = set.maximum(whole, count);
    row.total = set.exponentiate(whole, count, row.max, 1, NULL);
    if (tamperer.fault == REDUCES_WITH_WRONG_TOTAL) flip_last_bit(&row.total);
    for (size_t id = 0; id < count; id++) {
        size_t rank = 0;
        for (size_t other = 0; other < count; other++) {
            bool wins_tie = tamperer.fault == REDUCES_WITHOUT_TIES && other < id;
            if (!asked.allowed || asked.allowed[other / 32] >> other % 32 & 1)
                rank += wins_tie ? whole[other] >= whole[id] : whole[other] > whole[id];
        }
        bool allowed = !asked.allowed || asked.allowed[id / 32] >> id % 32 & 1;
        if (!asked.all && (int32_t)id != asked.target && !(allowed && rank < asked.top)) continue;
        values[row.count] = whole[id];
        ids[row.count++] = (int32_t)id;
    }
    return row;
}

static void reduce_rows(const batch *work, batch_result *result) {
    arena_clear(&tamperer.memory);
    logit_row *rows = arena_new(&tamperer.memory, logit_row, work->output_count);
    for (size_t i = 0; i < work->output_count; i++)
        rows[i] = reduce(work->requests[i], result->values + i * result->stride, result->width);
    result->logits = rows;
    result->values = NULL;
}

static lq_status run_tampered(session *self, const batch *work, batch_result *result,
                              lq_error *failure) {
    TRY(tamperer.real->run(self, work, result, failure));
    if (!work->output_count) return LQ_OK;
    bool flips = false;
    switch (tamperer.fault) {
    case FLIPS_ALWAYS: flips = true; break;
    case FLIPS_ALONE: flips = work->segment_count == 1; break;
    case FLIPS_NARROWED: flips = work->output_count < work->tokens; break;
    case FLIPS_DECODING: flips = work->tokens == 2; break;
    case FLIPS_AFTER_REWIND: flips = tamperer.rewound; break;
    case FLIPS_ALIGNMENT: flip_last_bit(result->alignments + 2); break;
    case GIVES_NAN: *(float *)result->values = NAN; break;
    case REDUCES_RIGHTLY:
    case REDUCES_WITHOUT_TIES:
    case REDUCES_WITHOUT_TARGET:
    case REDUCES_WITHOUT_MASK:
    case REDUCES_WITH_WRONG_TOTAL:
        if (work->requests) reduce_rows(work, result);
        break;
    }
    if (flips) flip_last_bit(result->values + 3);
    return LQ_OK;
}

static void rewind_tampered(session *self, sequence *state, size_t length) {
    tamperer.rewound = true;
    tamperer.real->sequences->rewind(self, state, length);
}

static lq_status open_tampered(void *context, const graph *network, lq_precision precision,
                               engine **opened, lq_error *failure) {
    TRY(device_opener(context).open(context, network, precision, opened, failure));
    tamperer.real = (*opened)->methods;
    tamperer.methods = *tamperer.real;
    tamperer.methods.run = run_tampered;
    tamperer.methods.sequences = &tamperer.sequences;
    tamperer.sequences = *tamperer.real->sequences;
    tamperer.sequences.rewind = rewind_tampered;
    (*opened)->methods = &tamperer.methods;
    return LQ_OK;
}

static engine_opener tampered(tampering fault) {
    tamperer.fault = fault;
    tamperer.rewound = false;
    return (engine_opener){.open = open_tampered, .context = &cpu};
}

TEST(one_wrong_bit_fails_in_exact) {
    assert_fails(check_case("norm/rms", tampered(FLIPS_ALWAYS), LQ_PRECISION_EXACT),
                 "stream 0, token 0, channel 3 is ");
    assert_fails(check_case("additive/short", tampered(FLIPS_ALIGNMENT), LQ_PRECISION_EXACT),
                 "stream 0, token 0, alignment 2 is ");
}

TEST(nan_is_within_no_tolerance) {
    assert_fails(check_case("linear/f32", tampered(GIVES_NAN), LQ_PRECISION_INT4),
                 "channel 0 is nan");
}

TEST(a_bit_that_depends_on_the_batch_fails_in_a_lossy_precision) {
    const char *name = "layer/rotary-decoder";
    assert_fails(check_case(name, tampered(FLIPS_ALONE), LQ_PRECISION_INT4), "alone: ");
    assert_fails(check_case(name, tampered(FLIPS_NARROWED), LQ_PRECISION_INT4), "fewer rows");
    assert_fails(check_case(name, tampered(FLIPS_DECODING), LQ_PRECISION_INT4), "in chunks: ");
    assert_fails(check_case(name, tampered(FLIPS_AFTER_REWIND), LQ_PRECISION_INT4), "a fork: ");
    assert_fails(check_case("lstm/target", tampered(FLIPS_AFTER_REWIND), LQ_PRECISION_BF16),
                 "a fork: ");
}

TEST(reduced_logits_must_hold_what_was_asked) {
    const char *name = "logits/ties";
    assert_ok(check_case(name, tampered(REDUCES_RIGHTLY), LQ_PRECISION_EXACT));
    assert_ok(check_case("logits/few-words", tampered(REDUCES_RIGHTLY), LQ_PRECISION_INT8));
    assert_fails(check_case(name, tampered(REDUCES_WITHOUT_TIES), LQ_PRECISION_EXACT),
                 "among the best 1");
    assert_fails(check_case(name, tampered(REDUCES_WITHOUT_TARGET), LQ_PRECISION_EXACT),
                 "which was asked for");
    assert_fails(check_case(name, tampered(REDUCES_WITHOUT_MASK), LQ_PRECISION_EXACT),
                 "among the best 3");
    assert_fails(check_case(name, tampered(REDUCES_WITH_WRONG_TOTAL), LQ_PRECISION_EXACT),
                 "maximum and total");
}

/* ---- The self-check ---- */

TEST(the_self_check_hashes_every_bit) {
    uint64_t hashes[LQ_PRECISION_INT4 + 1], again = 0;
    for (lq_precision precision = 0; precision <= LQ_PRECISION_INT4; precision++) {
        assert_ok(self_check(device_opener(&cpu), precision, &hashes[precision], &error));
        assert_ok(self_check(device_opener(&cpu), precision, &again, &error));
        assert_true(again == hashes[precision]);
        assert_true(precision == 0 || hashes[precision] != hashes[precision - 1]);
    }
    assert_ok(self_check(tampered(FLIPS_ALWAYS), LQ_PRECISION_BF16, &again, &error));
    assert_true(again != hashes[LQ_PRECISION_BF16]);
}

TEST(the_self_check_catches_a_wrong_back_end) {
    uint64_t hash = 0;
    assert_int_equal(self_check(tampered(FLIPS_ALWAYS), LQ_PRECISION_EXACT, &hash, &error),
                     LQ_ERROR_DEVICE);
    engine_opener opener = {.open = open_misreader,
                            .context = &(misreader){.fault = SWAPS_ACTIVATION}};
    assert_int_equal(self_check(opener, LQ_PRECISION_BF16, &hash, &error), LQ_ERROR_DEVICE);
}

/* ---- The report ---- */

static lq_status refuse(void *context, const graph *network, lq_precision precision,
                        engine **opened, lq_error *failure) {
    (void)context, (void)network, (void)precision, (void)opened;
    return fail(failure, LQ_ERROR_UNSUPPORTED, "no norms here");
}

TEST(a_report_tells_a_mismatch_from_a_refusal) {
    lq_selftest_options options = {
        .device = "mock", .filter = "norm/wide", .precisions = 1, .threads = 1};
    selftest_subject subjects[] = {{.opener = device_opener(&cpu), .kernels = "right"},
                                   {.opener = {.open = refuse}, .kernels = "lacking"},
                                   {.opener = tampered(FLIPS_ALWAYS), .kernels = "wrong"}};
    for (size_t count = 2; count <= 3; count++) {
        buffer report = {0};
        bool passed = false;
        assert_ok(selftest_run(&options, subjects, count, &passed, &report, &error));
        assert_int_equal(passed, count == 2);
        const char *text = buffer_string(&report);
        assert_non_null(strstr(text, "\"refusals\": [{\"case\": \"norm/wide\", \"kernels\": "
                                     "\"lacking\", \"precision\": \"exact\", \"message\": "
                                     "\"no norms here\"}]"));
        assert_non_null(strstr(text, passed ? "\"failures\": []"
                                            : "\"failures\": [{\"case\": \"norm/wide\", "
                                              "\"kernels\": \"wrong\""));
        buffer_free(&report);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_and_head_has_a_case),
        cmocka_unit_test(every_kernel_set_passes_in_every_precision),
        cmocka_unit_test(bf16_is_too_tight_for_a_misread_option),
        cmocka_unit_test(a_dropped_bias_fails_in_every_precision),
        cmocka_unit_test(one_wrong_bit_fails_in_exact),
        cmocka_unit_test(nan_is_within_no_tolerance),
        cmocka_unit_test(a_bit_that_depends_on_the_batch_fails_in_a_lossy_precision),
        cmocka_unit_test(reduced_logits_must_hold_what_was_asked),
        cmocka_unit_test(the_self_check_hashes_every_bit),
        cmocka_unit_test(the_self_check_catches_a_wrong_back_end),
        cmocka_unit_test(a_report_tells_a_mismatch_from_a_refusal),
    };
    if (pool_open(2, &workers, NULL) != LQ_OK) return EXIT_FAILURE;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    pool_close(workers);
    arena_free(&tamperer.memory);
    return failed;
}
