#include "options/service.h"

#include "io/report.h"
#include "options/bounds.h"
#include "options/model.h"
#include "options/request.h"
#include "options/source.h"
#include "options/spelling.h"

#include "base/adapter_folder.h"
#include "base/file.h"
#include "base/size.h"

#include <stdatomic.h>

static text_list served_names, adapters;
static bool separates_reasoning;

const option_group service_options = {
    .title = "Requests",
    .options =
        (const option[]){
            {"served-name", "NAME",
             "a model's name in requests, once for each (default: MODEL's last part)",
             .texts = &served_names},
            {"adapter", "NAME=PATH",
             "a LoRA adapter that a request may name as its model; may be repeated",
             .mistaken_for = "lora|lora-modules", .texts = &adapters},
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
    static const char *const shared[] = {"overflow",    "suffix",
                                         "tool_choice", "continue_final_message",
                                         "dimensions",  "hypothesis_template",
                                         "labels",      "multi_label",
                                         "prompt",      "prompt_name",
                                         "stride",      "top_k"};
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

static lq_status check_name(const open_catalog *self, const service *served, lq_error *error) {
    for (const service *other = self->services; other < served; other++)
        if (strcmp(other->name, served->name) == 0)
            return fail(error, LQ_ERROR_ARGUMENT, "two models are named '%s': see --served-name",
                        served->name);
    return LQ_OK;
}

/* One that has no name is the first model's own. */
static lq_status name_adapters(invocation *call, open_catalog *self, lq_error *error) {
    self->adapter_paths = arena_new(&call->memory, const char *, adapters.count + 1);
    if (!self->adapter_paths) return fail_memory(error);
    for (size_t i = 0; i < adapters.count; i++) {
        const char *given = adapters.items[i].data, *equals = strchr(given, '=');
        if (!equals || path_exists(given)) {
            if (model_settings.model.adapter_path)
                return fail(error, LQ_ERROR_ARGUMENT, "name each adapter: --adapter NAME=PATH");
            model_settings.model.adapter_path = given;
            continue;
        }
        if (equals == given || !equals[1])
            return fail(error, LQ_ERROR_ARGUMENT, "--adapter takes NAME=PATH, not '%s'", given);
        service *served = &self->services[self->models.count++];
        self->adapter_paths[self->models.adapter_count++] = equals + 1;
        served->name = arena_string(&call->memory, (span){given, (size_t)(equals - given)});
        TRY(served->name ? check_name(self, served, error) : fail_memory(error));
    }
    return LQ_OK;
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
    self->services = arena_new(&call->memory, service, count + adapters.count);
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
        TRY(check_name(self, served, error));
    }
    return name_adapters(call, self, error);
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

/* Among several models, that is the one whose name ends as its config's does. */
static lq_status choose_base(invocation *call, const open_catalog *self, const char *path,
                             const service **base, lq_error *error) {
    size_t count = catalog_model_count(&self->models);
    *base = self->services;
    if (count == 1) return LQ_OK;
    adapter_base named;
    service wanted = {0}, given = {0};
    TRY(adapter_folder_base(&call->memory, path, &named, error));
    TRY(choose_name(call, named.name, &wanted, error));
    for (size_t i = 0; i < count; i++, ++*base) {
        TRY(choose_name(call, model_at(call, i), &given, error));
        if (strcmp(given.name, wanted.name) == 0 || strcmp((*base)->name, wanted.name) == 0)
            return LQ_OK;
    }
    return fail(error, LQ_ERROR_ARGUMENT, "%s is for %s, and no model here is named '%s'", path,
                named.name, wanted.name);
}

static lq_status open_adapter(invocation *call, const open_catalog *self, const char *path,
                              service *served, lq_error *error) {
    const service *base = NULL;
    lq_adapter *adapter = NULL;
    TRY(choose_base(call, self, path, &base, error));
    TRY(lq_adapter_open(base->model, path, &adapter, error));
    const char *name = served->name;
    *served = *base;
    served->name = name;
    served->alias = NULL;
    served->base = base;
    served->defaults.adapter = adapter;
    return LQ_OK;
}

lq_status catalog_open(invocation *call, open_catalog *self, lq_error *error) {
    size_t count = catalog_model_count(&self->models);
    const char *first = call->model, **paths = self->adapter_paths;
    for (size_t i = 0; i < self->models.adapter_count; i++)
        TRY(locate_adapter(call, paths[i], 0, &paths[i], error));
    for (size_t i = 0; i < count; i++) {
        call->model = model_at(call, i);
        TRY(open_service(call, &self->services[i], &self->prompts[i], error));
        model_settings.model.adapter_path = NULL;
    }
    call->model = first;
    for (size_t i = 0; i < self->models.adapter_count; i++)
        TRY(open_adapter(call, self, paths[i], &self->services[count + i], error));
    return LQ_OK;
}

void catalog_close(open_catalog *self) {
    for (size_t i = self->models.count; i--;) {
        lq_adapter_close((lq_adapter *)self->services[i].defaults.adapter);
        if (i >= catalog_model_count(&self->models)) continue;
        prompter_free(&self->prompts[i]);
        lq_model_close((lq_model *)self->services[i].model);
    }
    array_free(&served_names);
    array_free(&adapters);
}
