/* Speculation and prefix reuse really happen, and change no bit, with each kind of state: every key
 * kept, a sliding window, and a recurrent state. The models are specimens on the real scheduler,
 * since no architecture has all of these. */
#include "numbers.h"

#include "backends/selftest/opener.h"
#include "backends/selftest/specimen.h"
#include "tasks/model.h"

enum { WIDTH = 16, HEAD = 8, WINDOW = 64, MOST_TOKENS = 1500, NEW_TOKENS = 60 };

typedef enum layer_kind {
    LAYER_NONE,
    LAYER_GLOBAL,
    LAYER_SLIDING,
    LAYER_MASKED, /* it sees what a sliding one sees, but its cache keeps every key */
    LAYER_RECURRENT
} layer_kind;

enum { MOST_LAYERS = 3 };

static const layer_kind KINDS[][MOST_LAYERS] = {
    {LAYER_GLOBAL},
    {LAYER_SLIDING, LAYER_SLIDING},
    {LAYER_RECURRENT},
    {LAYER_SLIDING, LAYER_RECURRENT, LAYER_GLOBAL},
};

static value_id project(specimen *self, value_id x, size_t width) {
    return specimen_linear(self, x, width, (weight_form){.type = DTYPE_F32}, false);
}

static value_id add_layer(specimen *self, value_id x, layer_kind kind) {
    if (kind == LAYER_RECURRENT)
        return specimen_lstm(self, project(self, x, 4 * (size_t)WIDTH),
                             (weight_form){.type = DTYPE_F32}, true, false);
    attention options = {.head_size = HEAD,
                         .value_size = HEAD,
                         .mask = {.causal = true, .before = kind == LAYER_GLOBAL ? 0 : WINDOW}};
    value_id queries = project(self, x, WIDTH), keys = project(self, x, WIDTH);
    size_t first_state = self->network.states.count;
    value_id result = specimen_attend(self, queries, keys, project(self, x, WIDTH), options, 0);
    for (size_t i = first_state; kind == LAYER_MASKED && i < self->network.states.count; i++)
        self->network.states.items[i].window = 0;
    return result;
}

static lq_model *open_model(const layer_kind layers[MOST_LAYERS]) {
    lq_error error;
    specimen made;
    specimen_start(&made, 0, 0);
    value_id x = specimen_rows(&made, SIDE_TARGET, WIDTH);
    for (size_t i = 0; i < MOST_LAYERS && layers[i]; i++)
        x = specimen_pair(&made, OP_ADD, x, add_layer(&made, x, layers[i]));
    assert_ok(specimen_finish(&made, HEAD_LOGITS, project(&made, x, SPECIMEN_WORDS), &error));

    lq_model *model = calloc(1, sizeof *model);
    assert_non_null(model);
    model->spec.network = made.network;
    model->spec.traits.vocabulary = SPECIMEN_WORDS;
    model->set = kernels_for(ISA_PORTABLE);
    engine_opener opener = device_opener(&(device_choice){.device = "cpu"});
    assert_ok(opener.open(opener.context, &model->spec.network, LQ_PRECISION_EXACT, &model->engine,
                          &error));
    model->info =
        (lq_model_info){.architecture = "specimen",
                        .tasks = tasks_of(model->engine->heads, &model->recipes.classifying),
                        .vocabulary = SPECIMEN_WORDS,
                        .context = MOST_TOKENS};
    return model;
}

/* ---- Running prompts ---- */

typedef struct prompt {
    int32_t ids[MOST_TOKENS];
    size_t count;
} prompt;

/* The first `kept` tokens of another prompt, and then random ones. */
static prompt continued(const prompt *other, size_t kept, size_t added) {
    prompt made = *other;
    for (made.count = kept; made.count < kept + added; made.count++)
        made.ids[made.count] = (int32_t)((uniform() + 1) / 2 * SPECIMEN_WORDS);
    return made;
}

static prompt random_prompt(size_t count) {
    return continued(&(prompt){0}, 0, count);
}

typedef struct answer {
    int32_t ids[NEW_TOKENS];
    float logprobs[NEW_TOKENS];
} answer;

/* Both optimisations are off unless the options name them. */
static lq_scheduler *open_scheduler(const lq_model *model, lq_scheduler_options options) {
    lq_error error;
    lq_scheduler *opened = NULL;
    options.size = sizeof options;
    options.threads = 1;
    if (!options.cache_size) options.cache_size = 64 << 20;
    assert_ok(lq_scheduler_open(model, &options, &opened, &error));
    return opened;
}

static lq_job *submit(lq_scheduler *scheduler, const prompt *given) {
    lq_error error;
    lq_request request = LQ_REQUEST_INIT;
    request.ids = given->ids;
    request.id_count = given->count;
    request.max_new_tokens = NEW_TOKENS;
    lq_job *job = NULL;
    assert_ok(lq_scheduler_submit(scheduler, &request, &job, &error));
    return job;
}

typedef struct outcome {
    answer found;
    size_t steps;
    size_t reused;
} outcome;

/* Steps until the job ends, and closes it. */
static outcome finish(lq_scheduler *scheduler, lq_job *job) {
    lq_error error;
    outcome made = {0};
    const lq_result *result = lq_job_result(job);
    for (; result->finish == LQ_FINISH_NONE; made.steps++) {
        assert_ok(lq_scheduler_step(scheduler, &error));
        const lq_scheduler_state *now = lq_scheduler_get_state(scheduler);
        assert_true(now->cache_used <= now->cache_peak && now->cache_peak <= now->cache_size);
    }
    if (result->error) fail_msg("%s", result->error->message);
    assert_int_equal(result->id_count, NEW_TOKENS);
    memcpy(made.found.ids, result->ids, sizeof made.found.ids);
    memcpy(made.found.logprobs, result->logprobs, sizeof made.found.logprobs);
    made.reused = result->reused_tokens;
    lq_job_close(job);
    return made;
}

static answer plain_answer(const lq_model *model, const prompt *given) {
    lq_scheduler *scheduler = open_scheduler(model, (lq_scheduler_options){0});
    answer found = finish(scheduler, submit(scheduler, given)).found;
    const lq_scheduler_state *totals = lq_scheduler_get_state(scheduler);
    assert_int_equal(totals->drafted_tokens + totals->reused_tokens, 0);
    lq_scheduler_close(scheduler);
    return found;
}

static outcome finish_as_plain(const lq_model *model, lq_scheduler *scheduler, lq_job *job,
                               const prompt *given) {
    outcome made = finish(scheduler, job);
    answer wanted = plain_answer(model, given);
    assert_memory_equal(&made.found, &wanted, sizeof wanted);
    return made;
}

static outcome run_as_plain(const lq_model *model, lq_scheduler *scheduler, const prompt *given) {
    return finish_as_plain(model, scheduler, submit(scheduler, given), given);
}

/* ---- Tests ---- */

/* A small model's greedy text soon repeats itself, but not so well that every draft is right. */
TEST(speculation_saves_steps_and_takes_back_wrong_drafts) {
    // With chunks this small, going back further than the drafts would cost many steps.
    enum { PROMPTS = 8, CHUNK = 10 };
    for (size_t kind = 0; kind < COUNT_OF(KINDS); kind++) {
        lq_model *model = open_model(KINDS[kind]);
        lq_scheduler *scheduler =
            open_scheduler(model, (lq_scheduler_options){.chunk_size = CHUNK, .speculate = true});
        size_t steps = 0, plain_steps = 0;
        for (size_t i = 0; i < PROMPTS; i++) {
            prompt given = random_prompt(90 + 9 * i);
            steps += run_as_plain(model, scheduler, &given).steps;
            plain_steps += divide_up(given.count, CHUNK) + NEW_TOKENS - 1;
        }
        const lq_scheduler_state *totals = lq_scheduler_get_state(scheduler);
        assert_in_range(totals->accepted_tokens, 5 * PROMPTS, totals->drafted_tokens - 1);
        assert_in_range(steps + totals->accepted_tokens, plain_steps, plain_steps + PROMPTS);
        lq_scheduler_close(scheduler);
        lq_model_close(model);
    }
}

static const lq_scheduler_options BOTH = {.reuse_prefixes = true, .speculate = true};

/* A template may give the model its earlier answer back, or a changed one. */
TEST(a_conversation_reads_only_what_is_new) {
    for (size_t kind = 0; kind < COUNT_OF(KINDS); kind++) {
        lq_model *model = open_model(KINDS[kind]);
        lq_scheduler *scheduler = open_scheduler(model, BOTH);
        prompt turn = random_prompt(200);
        outcome last = run_as_plain(model, scheduler, &turn);
        size_t reused = last.reused;
        assert_int_equal(reused, 0);
        for (size_t i = 0; i < 4; i++) {
            bool repeats_answer = i % 2;
            size_t known = turn.count + (repeats_answer ? NEW_TOKENS : 0);
            memcpy(turn.ids + turn.count, last.found.ids, sizeof last.found.ids);
            turn = continued(&turn, known, 70);
            last = run_as_plain(model, scheduler, &turn);
            // The last token was never fed, and a recurrent state may lie before the last drafts.
            size_t unfed = repeats_answer ? model->engine->defaults.free_rows : 0;
            assert_in_range(last.reused, known - unfed, known + 1);
            reused += last.reused;
        }
        assert_int_equal(lq_scheduler_get_state(scheduler)->reused_tokens, reused);
        lq_scheduler_close(scheduler);
        lq_model_close(model);
    }
}

/* The first row has no snapshot where the second parts from it, so the second takes one. */
TEST(rows_that_begin_alike_share_that_from_the_third_on) {
    enum { SHARED = 300, ROWS = 5 };
    for (size_t kind = 0; kind < 2 * COUNT_OF(KINDS); kind++) {
        bool together = kind % 2;
        lq_model *model = open_model(KINDS[kind / 2]);
        lq_scheduler *scheduler = open_scheduler(model, BOTH);
        prompt system = random_prompt(SHARED), rows[ROWS];
        lq_job *jobs[ROWS] = {0};
        for (size_t i = 0; i < ROWS; i++) {
            rows[i] = continued(&system, SHARED, 200);
            rows[i].ids[SHARED] = (int32_t)i;
            if (together) jobs[i] = submit(scheduler, &rows[i]);
        }
        for (size_t i = 0; i < ROWS; i++) {
            if (!together) jobs[i] = submit(scheduler, &rows[i]);
            size_t reused = finish_as_plain(model, scheduler, jobs[i], &rows[i]).reused;
            if (i >= 2 || (i == 1 && *KINDS[kind / 2] == LAYER_GLOBAL))
                assert_int_equal(reused, SHARED);
        }
        lq_scheduler_close(scheduler);
        lq_model_close(model);
    }
}

static size_t cache_for(const lq_model *model, size_t tokens, size_t chunk_size) {
    lq_error error;
    pool *workers = NULL;
    session *opened = NULL;
    const backend *methods = model->engine->methods;
    assert_ok(pool_open(1, &workers, &error));
    assert_ok(methods->open_session(model->engine, (session_options){.workers = workers}, &opened,
                                    &error));
    size_t bytes = methods->sequences->bytes_needed(
        opened, (sequence_size){.target = tokens, .step = chunk_size});
    methods->close_session(opened);
    pool_close(workers);
    return bytes;
}

/* From the least cache that takes the longest row, so that snapshots and rows are thrown out. */
TEST(a_tight_cache_changes_no_answer) {
    enum { ROWS = 8, LONGEST = 330 };
    for (size_t kind = 0; kind < COUNT_OF(KINDS); kind++) {
        lq_model *model = open_model(KINDS[kind]);
        prompt rows[ROWS] = {random_prompt(LONGEST)};
        answer wanted[ROWS];
        for (size_t i = 0; i < ROWS; i++) {
            if (i) rows[i] = continued(&rows[0], 37 * i, i % 3 * 20);
            wanted[i] = plain_answer(model, &rows[i]);
        }
        for (size_t round = 0; round < 6; round++) {
            lq_scheduler_options options = BOTH;
            options.chunk_size = round % 2 ? 23 : 100;
            options.batch_size = 1 + round % 3;
            options.cache_size =
                cache_for(model, LONGEST + NEW_TOKENS, options.chunk_size) * (2 + round) / 2;
            lq_scheduler *scheduler = open_scheduler(model, options);
            lq_job *jobs[ROWS];
            for (size_t i = 0; i < ROWS; i++) jobs[i] = submit(scheduler, &rows[i]);
            for (size_t i = 0; i < ROWS; i++) {
                answer found = finish(scheduler, jobs[i]).found;
                assert_memory_equal(&found, &wanted[i], sizeof found);
            }
            assert_int_equal(lq_scheduler_get_state(scheduler)->cache_used, 0);
            lq_scheduler_close(scheduler);
        }
        lq_model_close(model);
    }
}

TEST(pages_behind_a_window_are_freed_and_were_not_needed) {
    static const layer_kind twins[2][MOST_LAYERS] = {{LAYER_SLIDING, LAYER_SLIDING},
                                                     {LAYER_MASKED, LAYER_MASKED}};
    prompt given = random_prompt(MOST_TOKENS - NEW_TOKENS);
    answer found[2];
    size_t peak[2];
    for (size_t i = 0; i < 2; i++) {
        lq_model *model = open_model(twins[i]);
        lq_scheduler *scheduler = open_scheduler(model, (lq_scheduler_options){.chunk_size = 50});
        found[i] = finish(scheduler, submit(scheduler, &given)).found;
        peak[i] = lq_scheduler_get_state(scheduler)->cache_peak;
        lq_scheduler_close(scheduler);
        lq_model_close(model);
    }
    assert_memory_equal(&found[0], &found[1], sizeof *found);
    assert_true(peak[0] <= peak[1] / 8); // 3 pages, against 24
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(speculation_saves_steps_and_takes_back_wrong_drafts),
        cmocka_unit_test(a_conversation_reads_only_what_is_new),
        cmocka_unit_test(rows_that_begin_alike_share_that_from_the_third_on),
        cmocka_unit_test(a_tight_cache_changes_no_answer),
        cmocka_unit_test(pages_behind_a_window_are_freed_and_were_not_needed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
