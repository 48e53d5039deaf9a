#include "options/service.h"

#include "io/report.h"
#include "options/bounds.h"
#include "options/model.h"
#include "options/request.h"
#include "options/spelling.h"

#include "base/file.h"
#include "base/size.h"

#include <stdatomic.h>

static text_list served_names;
static bool separates_reasoning;

const option_group service_options = {
    .title = "Requests",
    .options =
        (const option[]){
            {"served-name", "NAME",
             "a model's name in requests, once for each (default: MODEL's last part)",
             .texts = &served_names},
            {"separate-reasoning", NULL, "keep reasoning out of every chat completion's content",
             .sets = &separates_reasoning},
            {0},
        },
};

static void note_once(const char *notice) {
    static atomic_flag noted = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&noted)) report("loquo: %s", notice);
}

/* A client has no command line, but a request may have these too. */
static bool spell_for_client(span name, buffer *out) {
    static const char *const shared[] = {"overflow", "suffix", "tool_choice",
                                         "continue_final_message"};
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        if (span_is(name, shared[i])) return false;
    return spell_as_option(name, out);
}

static lq_status choose_name(invocation *call, const char *model, service *served,
                             lq_error *error) {
    span typed = span_from(model);
    while (typed.size > 1 && span_ends_with(typed, SPAN("/"))) typed.size--;
    const char *trimmed = arena_string(&call->memory, typed);
    if (!trimmed) return fail_memory(error);
    served->name = path_name(trimmed);
    if (!path_exists(model)) served->alias = model; // a hub name
    return LQ_OK;
}

static const char *model_at(const invocation *call, size_t index) {
    return index ? call->texts[index - 1] : call->model;
}

lq_status catalog_prepare(invocation *call, open_catalog *self, lq_error *error) {
    size_t count = 1 + call->text_count;
    service common = {.separates_reasoning = separates_reasoning};
    TRY(request_from_options(call, LQ_TASK_GENERATE, &common.defaults, error));
    if (common.defaults.overflow == LQ_OVERFLOW_DROP)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "a server answers every row: it can't --overflow drop");
    if (served_names.count && count > 1 && served_names.count != count)
        return fail(error, LQ_ERROR_ARGUMENT, "give --served-name once for each of the %zu models",
                    count);
    self->services = arena_new(&call->memory, service, count);
    self->prompts = arena_new(&call->memory, prompter, count);
    if (!self->services || !self->prompts) return fail_memory(error);
    self->models = (catalog){.items = self->services,
                             .count = count,
                             .spell_option = spell_for_client,
                             .note_foreign_ids = note_once};
    for (size_t i = 0; i < count; i++) {
        service *served = &self->services[i];
        *served = common;
        if (served_names.count)
            served->name = served_names.items[served_names.count - count + i].data;
        else
            TRY(choose_name(call, model_at(call, i), served, error));
        for (const service *other = self->services; other < served; other++)
            if (strcmp(other->name, served->name) == 0)
                return fail(error, LQ_ERROR_ARGUMENT,
                            "two models are named '%s': see --served-name", served->name);
    }
    return LQ_OK;
}

/* A template that is missing or unusable costs only the chat routes, unless it was asked for. */
static lq_status load_template(prompter *prompts, service *served, lq_error *error) {
    *prompts = (prompter){.tokenizer = lq_model_get_tokenizer(served->model),
                          .plain_text = served->defaults.plain_text};
    lq_status status = prompter_start(prompts, error);
    served->chat_template = prompts->chat_template;
    served->chat = prompts->defaults;
    bool generates = lq_model_get_info(served->model)->tasks >> LQ_TASK_GENERATE & 1;
    if (prompts->has_no_template && !generates) return LQ_OK;
    if (status == LQ_OK || status == LQ_ERROR_MEMORY || template_options_given()) return status;
    if (!prompts->has_no_template) report("loquo: serving no chats: %s", error->message);
    return LQ_OK;
}

static lq_status open_service(invocation *call, service *served, prompter *prompts,
                              lq_error *error) {
    lq_model *model = NULL;
    TRY(model_open(call, &model, error));
    served->model = model;
    size_t context = lq_model_get_info(model)->context;
    if (context && bounds.seq_length > context)
        return fail(error, LQ_ERROR_ARGUMENT, "--seq-length %zu is past the model's limit of %zu",
                    bounds.seq_length, context);
    return load_template(prompts, served, error);
}

lq_status catalog_open(invocation *call, open_catalog *self, lq_error *error) {
    for (size_t i = 0; i < self->models.count; i++) {
        call->model = model_at(call, i);
        TRY(open_service(call, &self->services[i], &self->prompts[i], error));
    }
    return LQ_OK;
}

void catalog_close(open_catalog *self) {
    for (size_t i = 0; i < self->models.count; i++) {
        prompter_free(&self->prompts[i]);
        lq_model_close((lq_model *)self->services[i].model);
    }
    array_free(&served_names);
}
