/* Adapters that requests choose. tests/e2e/test_adapters.py compares a model's own with PEFT. */
#include "unit.h"

#include "base/size.h"

#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 32, LONGEST = 70 };

static lq_error error;

static const char *fixture(const char *kind, const char *name) {
    static char paths[2][1024];
    char *path = paths[*kind == 'm'];
    snprintf(path, sizeof *paths, FIXTURES "/%s/%s", kind, name);
    return path;
}

static lq_model *open_model(const char *path, lq_precision precision) {
    lq_model_options options = LQ_MODEL_OPTIONS_INIT;
    options.precision = precision;
    options.threads = 1;
    lq_model *model = NULL;
    assert_ok(lq_model_open(path, &options, &model, &error));
    return model;
}

static lq_adapter *open_adapter(const lq_model *model, const char *name) {
    lq_adapter *adapter = NULL;
    assert_ok(lq_adapter_open(model, fixture("adapters", name), &adapter, &error));
    return adapter;
}

static lq_scheduler *open_scheduler(const lq_model *model, size_t threads, bool shares) {
    lq_scheduler_options options = LQ_SCHEDULER_OPTIONS_INIT;
    options.threads = threads;
    options.chunk_size = shares ? 100 : 0;
    options.reuse_prefixes = options.speculate = shares;
    lq_scheduler *scheduler = NULL;
    assert_ok(lq_scheduler_open(model, &options, &scheduler, &error));
    return scheduler;
}

/* All rows begin alike. */
static lq_job *submit(lq_scheduler *scheduler, lq_task task, size_t row,
                      const lq_adapter *adapter) {
    int32_t ids[LONGEST];
    for (size_t i = 0; i < LONGEST; i++) ids[i] = (int32_t)(3 + i * i % 11);
    lq_request request = LQ_REQUEST_INIT;
    request.task = task;
    request.ids = ids;
    request.id_count = task == LQ_TASK_GENERATE ? LONGEST - row * 13 % 67 : 2 + row;
    request.max_new_tokens = 4;
    request.beams = task == LQ_TASK_GENERATE && row % 7 == 6 ? 2 : LQ_UNSET;
    request.adapter = adapter;
    lq_job *job = NULL;
    assert_ok(lq_scheduler_submit(scheduler, &request, &job, &error));
    return job;
}

static const lq_result *finish(lq_scheduler *scheduler, const lq_job *job) {
    const lq_result *result = lq_job_result(job);
    while (result->finish == LQ_FINISH_NONE) assert_ok(lq_scheduler_step(scheduler, &error));
    if (result->error) fail_msg("%s", result->error->message);
    return result;
}

static bool same_bytes(const void *a, const void *b, size_t size) {
    return !size || memcmp(a, b, size) == 0;
}

static bool same_bits(const lq_result *a, const lq_result *b) {
    return a->id_count == b->id_count && a->logprob_count == b->logprob_count &&
           same_bytes(a->ids, b->ids, a->id_count * sizeof *a->ids) &&
           same_bytes(a->logprobs, b->logprobs, a->logprob_count * sizeof *a->logprobs) &&
           same_bytes(a->values, b->values, a->rows * a->width * sizeof *a->values);
}

typedef struct family {
    const char *base;
    lq_task task;
    const char *adapters[4]; /* the last is none */
} family;

static const family families[] = {
    {"llama", LQ_TASK_GENERATE, {"trained", "patterns", "saved"}},
    {"gpt2", LQ_TASK_GENERATE, {"conv1d", "tied-table", "tied-saved"}},
    {"phi3", LQ_TASK_SCORE, {"fused"}},
    {"gpt_neox", LQ_TASK_SCORE, {"fused-by-head"}},
    {"gemma3", LQ_TASK_SCORE, {"towers"}},
    {"qwen3_next", LQ_TASK_GENERATE, {"hybrid"}},
    {"t5", LQ_TASK_GENERATE, {"translator"}},
    {"bert", LQ_TASK_CLASSIFY, {"classifier", "inner-model"}},
    {"albert", LQ_TASK_CLASSIFY, {"shared-layers"}},
};

TEST(a_chosen_adapter_has_the_bits_of_a_models_own) {
    for (const family *each = families; each < families + COUNT_OF(families); each++) {
        lq_model *base = open_model(fixture("models", each->base), LQ_PRECISION_EXACT);
        lq_scheduler *shared = open_scheduler(base, 1, false);
        for (const char *const *name = each->adapters; *name; name++) {
            lq_model *owner = open_model(fixture("adapters", *name), LQ_PRECISION_EXACT);
            lq_scheduler *own = open_scheduler(owner, 1, false);
            lq_adapter *adapter = open_adapter(base, *name);
            lq_job *jobs[] = {submit(own, each->task, 5, NULL),
                              submit(shared, each->task, 5, adapter),
                              submit(shared, each->task, 5, NULL)};
            if (!same_bits(finish(own, jobs[0]), finish(shared, jobs[1]))) fail_msg("%s", *name);
            assert_false(same_bits(finish(shared, jobs[1]), finish(shared, jobs[2])));
            for (size_t i = 0; i < COUNT_OF(jobs); i++) lq_job_close(jobs[i]);
            lq_adapter_close(adapter);
            lq_scheduler_close(own);
            lq_model_close(owner);
        }
        lq_scheduler_close(shared);
        lq_model_close(base);
    }
}

static void check_mixed_batch(const family *each, lq_precision precision) {
    lq_model *model = open_model(fixture("models", each->base), precision);
    lq_scheduler *together = open_scheduler(model, 3, true),
                 *alone = open_scheduler(model, 1, false);
    lq_adapter *adapters[COUNT_OF(each->adapters)] = {0};
    size_t count = 1;
    for (; each->adapters[count - 1]; count++)
        adapters[count] = open_adapter(model, each->adapters[count - 1]);
    lq_job *jobs[ROWS];
    for (size_t row = 0; row < ROWS; row++)
        jobs[row] = submit(together, each->task, row, adapters[row % count]);
    for (size_t row = 0; row < ROWS; row++) {
        lq_job *solo = submit(alone, each->task, row, adapters[row % count]);
        if (!same_bits(finish(together, jobs[row]), finish(alone, solo)))
            fail_msg("%s, precision %d, row %zu", each->base, (int)precision, row);
        lq_job_close(solo);
        lq_job_close(jobs[row]);
    }
    while (count--) lq_adapter_close(adapters[count]);
    lq_scheduler_close(together);
    lq_scheduler_close(alone);
    lq_model_close(model);
}

TEST(rows_of_a_mixed_batch_have_their_solo_bits) {
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        check_mixed_batch(&families[i], LQ_PRECISION_EXACT);
        check_mixed_batch(&families[i], (lq_precision)(LQ_PRECISION_BF16 + i % 3));
    }
}

static size_t reused_tokens(lq_scheduler *scheduler, const lq_adapter *adapter) {
    lq_job *job = submit(scheduler, LQ_TASK_GENERATE, 0, adapter);
    size_t reused = finish(scheduler, job)->reused_tokens;
    lq_job_close(job);
    return reused;
}

TEST(a_prefix_is_reused_only_under_the_same_adapter) {
    lq_model *model = open_model(fixture("models", "llama"), LQ_PRECISION_EXACT);
    lq_scheduler *scheduler = open_scheduler(model, 1, true);
    assert_int_equal(reused_tokens(scheduler, NULL), 0);
    // Each may well get the address of the one before.
    for (size_t i = 0; i < 3; i++) {
        lq_adapter *adapter = open_adapter(model, families->adapters[i]);
        assert_int_equal(reused_tokens(scheduler, adapter), 0);
        assert_int_equal(reused_tokens(scheduler, adapter), LONGEST - 1);
        lq_adapter_close(adapter);
    }
    assert_int_equal(reused_tokens(scheduler, NULL), LONGEST - 1);
    lq_scheduler_close(scheduler);
    lq_model_close(model);
}

TEST(a_job_outlives_its_adapters_handle) {
    lq_model *model = open_model(fixture("models", "llama"), LQ_PRECISION_EXACT);
    lq_scheduler *scheduler = open_scheduler(model, 1, false);
    lq_adapter *adapter = open_adapter(model, "saved");
    lq_job *first = submit(scheduler, LQ_TASK_GENERATE, 0, adapter);
    finish(scheduler, first);
    lq_job *second = submit(scheduler, LQ_TASK_GENERATE, 0, adapter);
    lq_adapter_close(adapter);
    assert_true(same_bits(finish(scheduler, second), lq_job_result(first)));
    lq_job_close(first);
    lq_job_close(second);
    lq_scheduler_close(scheduler);
    lq_model_close(model);
}

TEST(what_only_a_models_own_adapter_can_do_is_refused) {
    static const char *const cases[][3] = {{"llama", "resized", "another shape"},
                                           {"llama", "new-score", "score.weight"},
                                           {"bert-pretrained", "new-classifier", "classifier"},
                                           {"deepseek_v3", "latent", "kv_b_proj"},
                                           {"deberta-v2", "disentangled", "query_proj"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        lq_model *model = open_model(fixture("models", cases[i][0]), LQ_PRECISION_EXACT);
        lq_adapter *adapter = NULL;
        assert_fails(lq_adapter_open(model, fixture("adapters", cases[i][1]), &adapter, &error),
                     cases[i][2]);
        assert_non_null(strstr(error.message, "`adapter_path`"));
        assert_null(adapter);
        lq_model_close(model);
    }
}

TEST(an_adapter_serves_only_its_model) {
    lq_model *first = open_model(fixture("models", "llama"), LQ_PRECISION_EXACT);
    lq_model *second = open_model(fixture("models", "llama"), LQ_PRECISION_INT8);
    lq_adapter *adapter = open_adapter(first, "trained");
    lq_request request = LQ_REQUEST_INIT;
    request.text = (lq_text){"Tea", 3};
    request.adapter = adapter;
    lq_job *job = NULL;
    assert_fails(lq_run(second, &request, NULL, NULL, &job, &error), "another model");
    lq_adapter_close(adapter);
    lq_model_close(first);
    lq_model_close(second);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chosen_adapter_has_the_bits_of_a_models_own),
        cmocka_unit_test(rows_of_a_mixed_batch_have_their_solo_bits),
        cmocka_unit_test(a_prefix_is_reused_only_under_the_same_adapter),
        cmocka_unit_test(a_job_outlives_its_adapters_handle),
        cmocka_unit_test(what_only_a_models_own_adapter_can_do_is_refused),
        cmocka_unit_test(an_adapter_serves_only_its_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
