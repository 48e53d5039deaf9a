#include "bench/figures.h"
#include "bulk/window.h"
#include "options/source.h"

#include "base/machine.h"

#include <stdio.h>

enum { DEFAULT_PROMPT = 512, ROWS_AT_ONCE = 1024 };

static struct {
    size_t prompt_tokens;
    size_t new_tokens;
    size_t runs;
    bool no_limits;
    text_list row_adapters;
} settings = {.new_tokens = 64, .runs = 3};

static const option_group bench_options = {
    .title = "Work",
    .options =
        (const option[]){
            {"prompt-tokens", "N", "the length of each random prompt (default: 512, or what fits)",
             .size = &settings.prompt_tokens, .min = 1, .max = 1 << 24},
            {"new-tokens", "N", "to decode for each row (default: 64)",
             .size = &settings.new_tokens, .max = 1 << 24},
            {"beams|num-beams", "N", "for translations (default: the model's)", .field = "beams",
             .min = 1, .max = LQ_MAX_BEAMS},
            {"runs", "N", "report the median of N runs (default: 3)", .size = &settings.runs,
             .min = 1, .max = 10000},
            {"random-weights", NULL, "need only config.json",
             .sets = &model_settings.model.random_weights},
            {"row-adapter", "PATH", "rows take these adapters in turn; may be repeated",
             .texts = &settings.row_adapters},
            {"profile", NULL, "time each kind of op", .sets = &model_settings.scheduler.profile},
            {"no-limits", NULL, "don't measure the machine's limits", .sets = &settings.no_limits},
            {0},
        },
};

/* The task that a model of this kind is for. */
static lq_task main_task(const lq_model_info *info) {
    const lq_task order[] = {LQ_TASK_TRANSLATE, LQ_TASK_GENERATE, LQ_TASK_CLASSIFY};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        if (info->tasks >> order[i] & 1) return order[i];
    return LQ_TASK_EMBED;
}

static lq_status read_rows(lq_rows *rows, window *work, lq_error *error) {
    for (size_t count = 1; count;) {
        const lq_row *batch = NULL;
        TRY(lq_rows_read(rows, ROWS_AT_ONCE, &batch, &count, error));
        for (size_t i = 0; i < count; i++) {
            if (batch[i].error) return fail(error, LQ_ERROR_INPUT, "%s", batch[i].error->message);
            window_append_row(work, &batch[i], (span){0}, (span){0});
        }
    }
    if (work->count) return LQ_OK;
    return fail(error, LQ_ERROR_INPUT, "%s has no rows", lq_rows_get_info(rows)->name);
}

static lq_status choose_prompt_length(const model_run *run, size_t *length, lq_error *error) {
    size_t context = run->info->context ? run->info->context : SIZE_MAX;
    size_t after = run->task == LQ_TASK_GENERATE ? settings.new_tokens + 1 : 0;
    size_t room = context - min_size(after, context);
    *length = settings.prompt_tokens ? settings.prompt_tokens
                                     : max_size(min_size(DEFAULT_PROMPT, room), 1);
    if (*length <= room) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT,
                "a row of %zu tokens does not fit the model's context of %zu: lower "
                "--prompt-tokens or --new-tokens",
                *length + after, context);
}

static lq_status draw_rows(invocation *call, model_run *run, window *work, lq_error *error) {
    size_t length = 0;
    TRY(choose_prompt_length(run, &length, error));
    int32_t *ids = arena_new(&call->memory, int32_t, length);
    if (!ids) return fail_memory(error);
    unsigned short state[3] = {0};
    for (size_t row = 0; row < run->batch_size; row++) {
        for (size_t i = 0; i < length; i++)
            ids[i] = (int32_t)((size_t)nrand48(state) % run->info->vocabulary);
        window_append_row(work, &(lq_row){row + 1, .ids = ids, .id_count = length}, (span){0},
                          (span){0});
    }
    run->request.ignore_eos = true;
    if (!run->request.seq_length && !run->info->context) run->request.seq_length = INT32_MAX;
    if (run->task == LQ_TASK_TRANSLATE) run->request.max_new_tokens = (int64_t)settings.new_tokens;
    // The first rows decode while the last are prefilled, and must outlast them.
    if (run->task == LQ_TASK_GENERATE && settings.new_tokens && run->batch_size > 1)
        run->request.max_new_tokens += (int64_t)min_size(run->batch_size * length, 1 << 30);
    return LQ_OK;
}

static lq_status make_request(const invocation *call, model_run *run, lq_error *error) {
    TRY(request_from_options(call, run->task, &run->request, error));
    if (run->task != LQ_TASK_TRANSLATE && run->request.beams != LQ_UNSET)
        return fail(error, LQ_ERROR_ARGUMENT, "--beams is for a model that translates");
    if (run->task == LQ_TASK_TRANSLATE && !settings.new_tokens)
        return fail(error, LQ_ERROR_ARGUMENT, "a translation needs --new-tokens of 1 or more");
    if (run->task == LQ_TASK_GENERATE) {
        run->request.sample = 0;
        run->request.max_new_tokens = (int64_t)settings.new_tokens + 1;
    }
    return LQ_OK;
}

static lq_status open_scheduler(model_run *run, bool real_rows, lq_error *error) {
    lq_scheduler_options options = model_scheduler_options();
    if (!options.batch_size && (!real_rows || run->task == LQ_TASK_GENERATE))
        options.batch_size = 1;
    options.speculate &= real_rows;
    options.reuse_prefixes &= real_rows && settings.runs == 1;
    return jobs_open_scheduler(run, options, error);
}

static int by_seconds(const void *a, const void *b) {
    double first = ((const phase *)a)->seconds, second = ((const phase *)b)->seconds;
    return (first > second) - (first < second);
}

static phase median(phase *phases, size_t count) {
    qsort(phases, count, sizeof *phases, by_seconds);
    return phases[count / 2];
}

static lq_status time_runs(arena *memory, model_run *run, const window *work,
                           const adapter_list *adapters, timing *typical, lq_error *error) {
    row_item *items = NULL;
    TRY(window_items(work, memory, &items, error));
    phase *prefills = arena_new(memory, phase, settings.runs);
    phase *decodes = arena_new(memory, phase, settings.runs);
    if (!prefills || !decodes) return fail_memory(error);
    for (size_t i = 0; i < settings.runs; i++) {
        TRY(time_rows(run, items, work->count, adapters, settings.new_tokens, typical, error));
        prefills[i] = typical->prefill;
        decodes[i] = typical->decode;
    }
    typical->prefill = median(prefills, settings.runs);
    typical->decode = median(decodes, settings.runs);
    return LQ_OK;
}

/* Not getrusage, whose peak includes that of the process that started this one. */
static size_t peak_bytes(void) {
    FILE *status = fopen("/proc/self/status", "re");
    if (!status) return 0;
    const span key = SPAN("VmHWM:");
    size_t kibibytes = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (span_starts_with(span_from(line), key)) kibibytes = strtoull(line + key.size, NULL, 10);
    fclose(status);
    return kibibytes << 10;
}

static lq_status load(invocation *call, model_run *run, double *seconds, lq_error *error) {
    const char *path = NULL;
    lq_model_options options;
    TRY(model_locate(call, &path, &options, error));
    double started = machine_seconds();
    TRY(model_load(path, &options, &run->model, error));
    *seconds = machine_seconds() - started;
    run->task = main_task(lq_model_get_info(run->model));
    return LQ_OK;
}

static lq_status open_adapters(invocation *call, const lq_model *model, adapter_list *adapters,
                               lq_error *error) {
    if (!array_reserve(adapters, settings.row_adapters.count)) return fail_memory(error);
    for (; adapters->count < settings.row_adapters.count; adapters->count++) {
        const char *path = settings.row_adapters.items[adapters->count].data;
        TRY(locate_adapter(call, path, 0, &path, error));
        TRY(lq_adapter_open(model, path, &adapters->items[adapters->count], error));
    }
    return LQ_OK;
}

static lq_status measure(invocation *call, model_run *run, window *work, adapter_list *adapters,
                         lq_error *error) {
    bool real_rows = input_named(call);
    if (real_rows && settings.prompt_tokens)
        return fail(error, LQ_ERROR_ARGUMENT, "give either --prompt-tokens or rows");
    if (real_rows) {
        TRY(input_open(call, &run->rows, error));
        TRY(read_rows(run->rows, work, error));
    }
    figures found = {.run = run, .runs = settings.runs, .limits = LQ_LIMITS_INIT};
    TRY(load(call, run, &found.load_seconds, error));
    TRY(open_adapters(call, run->model, adapters, error));
    TRY(make_request(call, run, error));
    TRY(open_scheduler(run, real_rows, error));
    if (!real_rows) TRY(draw_rows(call, run, work, error));
    TRY(time_runs(&call->memory, run, work, adapters, &found.median, error));
    found.peak_bytes = peak_bytes();
    found.state = lq_scheduler_get_state(run->scheduler);
    bool on_cpu = strcmp(run->info->device, "cpu") == 0; // the limits are the CPU's
    if (on_cpu && !settings.no_limits)
        TRY(lq_measure_limits(found.state->threads, &found.limits, error));
    return figures_write(&found, error);
}

static lq_status bench(invocation *call, lq_error *error) {
    model_run run = {0};
    window work = {0};
    adapter_list adapters = {0};
    lq_status status = measure(call, &run, &work, &adapters, error);
    for (size_t i = 0; i < adapters.count; i++) lq_adapter_close(adapters.items[i]);
    array_free(&adapters);
    array_free(&settings.row_adapters);
    buffer_free(&work.rows);
    return jobs_close(&run, status);
}

const command bench_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Measure a model's speed against the machine's limits",
    .example = "openai-community/gpt2 --prompt-tokens 512 --new-tokens 64",
    .common = "prompt-tokens|new-tokens|batch-size|precision|device|json",
    .unlisted = "label-column",
    .takes_text = true,
    .groups = {&bench_options, &row_options, &output_options, MODEL_OPTIONS, &draft_options},
    .run = bench,
};
