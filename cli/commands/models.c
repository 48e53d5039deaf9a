#include "command.h"
#include "io/output.h"

#include "base/json.h"
#include "base/names.h"

static void append_tasks(buffer *out, unsigned tasks, const char *quote) {
    const char *separator = "";
    for (size_t task = 0; task < TASK_COUNT; task++) {
        if (!(tasks >> task & 1)) continue;
        buffer_printf(out, "%s%s%s%s", separator, quote, task_names[task], quote);
        separator = ", ";
    }
}

static void append_line(buffer *out, const lq_architecture *known) {
    bool as_json = output_settings.json;
    buffer_printf(out, as_json ? "{\"architecture\": \"%s\", \"tasks\": [" : "%-22s", known->name);
    append_tasks(out, known->tasks, as_json ? "\"" : "");
    buffer_append_string(out, as_json ? "]}\n" : "\n");
}

/* The first in the alphabet after this name, or NULL. */
static const lq_architecture *following(const char *name) {
    const lq_architecture *next = NULL, *each = NULL;
    for (size_t i = 0; (each = lq_get_architecture(i)); i++)
        if (strcmp(each->name, name) > 0 && (!next || strcmp(each->name, next->name) < 0))
            next = each;
    return next;
}

static lq_status run(invocation *call, lq_error *error) {
    (void)call;
    buffer result = {0};
    for (const lq_architecture *known = following(""); known; known = following(known->name))
        append_line(&result, known);
    return output_and_free(&result, error);
}

const command models_command = {
    .usage = "[--json]",
    .summary = "List the architectures that open, with their tasks",
    .example = "--json",
    .unlisted = "stats",
    .takes_no_model = true,
    .groups = {&output_options},
    .run = run,
};
