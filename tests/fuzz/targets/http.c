/* The body of a request, to each route, and the first steps of its answer. No socket is opened. */
#include "fuzz.h"

#include "base/json.h"
#include "base/size.h"
#include "server/job.h"

enum { MOST_STEPS = 3, MOST_RUNNING = 2 };

typedef struct stage {
    service served;
    catalog models;
    lq_scheduler *scheduler;
} stage;

static bool keep_spelling(span name, buffer *out) {
    (void)name, (void)out;
    return false;
}

static void set_up(stage *self, const char *path) {
    lq_model *model = NULL;
    lq_chat_template *chat_template = NULL;
    lq_chat_template_options chat = LQ_CHAT_TEMPLATE_OPTIONS_INIT;
    chat.source = SPAN("{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% endfor %}"
                       "{# <tool_call> arguments </think> #}");
    lq_model_options options = LQ_MODEL_OPTIONS_INIT;
    options.tokenizer_path = FIXTURES "/models/gpt2";
    lq_scheduler_options scheduling = {
        .size = sizeof scheduling, .threads = 1, .batch_size = 4, .chunk_size = 16};
    require(lq_model_open(path, &options, &model, NULL) == LQ_OK);
    require(lq_chat_template_open(lq_model_get_tokenizer(model), &chat, &chat_template, NULL) ==
            LQ_OK);
    require(lq_scheduler_open(model, &scheduling, &self->scheduler, NULL) == LQ_OK);
    self->served = (service){.model = model,
                             .name = "m",
                             .chat_template = chat_template,
                             .chat = LQ_CHAT_INIT,
                             .defaults = LQ_REQUEST_INIT};
    self->models = (catalog){.items = &self->served, .count = 1, .spell_option = keep_spelling};
}

static stage *stage_for(route kind) {
    static const char *const paths[] = {FIXTURES "/models/gpt2", FIXTURES "/models/t5",
                                        FIXTURES "/models/bert"};
    static stage stages[COUNT_OF(paths)];
    size_t index = kind == ROUTE_CLASSIFY ? 2 : kind == ROUTE_EMBEDDINGS || kind == ROUTE_TRANSLATE;
    if (!stages[index].scheduler) set_up(&stages[index], paths[index]);
    return &stages[index];
}

static void begin_response(api_job *job, lq_scheduler *scheduler) {
    batch_metrics totals = {0};
    for (size_t step = 0; step < MOST_STEPS && !job->done; step++) {
        api_job_feed(job, scheduler, MOST_RUNNING);
        if (job->done) break;
        require(lq_scheduler_step(scheduler, NULL) == LQ_OK);
        api_job_report(job, 0, &totals);
    }
}

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    (void)error;
    route kind = take_choice(&input) % (ROUTE_TOKENIZE + 1);
    stage *on = stage_for(kind);
    api_job job = {0};
    api_job_read(&job, &on->models, kind, input, (job_stamp){0});
    begin_response(&job, on->scheduler);
    span response = buffer_span(&job.output);
    const json *parsed = NULL;
    require_utf8(response);
    require(job.request.stream || !response.size ||
            json_parse(memory, response, &parsed, NULL) == LQ_OK);
    api_job_free(&job);
    buffer_free(&job.output);
    return LQ_OK;
}
