#include "command.h"
#include "io/output.h"
#include "io/reads.h"
#include "io/report.h"
#include "io/stats.h"
#include "options/source.h"
#include "options/spelling.h"

#include "base/size.h"

#include <signal.h>

enum { EXIT_USAGE = 2, EXIT_SKIPPED = 3 };

#define ENTRY(name) extern const command name##_command;
#include "commands.inc"
#undef ENTRY

static const struct {
    const char *name;
    const command *definition;
} commands[] = {
#define ENTRY(name) {#name, &name##_command},
#include "commands.inc"
#undef ENTRY
};

/* These change no result, so a command that has no use for one accepts it, and does not list it. */
static size_t unused;
static const option_group needless_options = {
    .title = "",
    .options =
        (const option[]){
            {"threads", "N", .size = &unused, .min = 1, .incidental = true},
            {"batch-size", "N", .size = &unused, .min = 1, .incidental = true},
            {"cache-size", "BYTES", .bytes = &unused, .incidental = true},
            {0},
        },
};

static lq_status print_overview(lq_error *error) {
    buffer help = {0};
    buffer_append_string(&help, "Runs text models from their published checkpoints.\n\n"
                                "Usage: loquo COMMAND MODEL [TEXT...] [options]\n\nCommands:\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        buffer_printf(&help, "  %-12s%s\n", commands[i].name, commands[i].definition->summary);
    buffer_append_string(&help, "\nMODEL is a folder, a single file, or a Hugging Face Hub name "
                                "such as openai-community/gpt2.\n"
                                "`loquo COMMAND --help` lists a command's options.\n");
    return print_and_free(&help, error);
}

static lq_status print_help(const char *name, const command *chosen,
                            const option_group *const *groups, lq_error *error) {
    buffer help = {0};
    buffer_printf(&help, "%s.\n\nUsage:   loquo %s %s [options]\nExample: loquo %s %s\n",
                  chosen->summary, name, chosen->usage, name, chosen->example);
    options_describe(groups, chosen->common, chosen->unlisted, &help);
    return print_and_free(&help, error);
}

static lq_status find_command(const char *name, const command **found, lq_error *error) {
    suggestion search = {.word = span_from(name)};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        *found = commands[i].definition;
        if (strcmp(name, commands[i].name) == 0) return LQ_OK;
        suggestion_consider(&search, span_from(commands[i].name));
    }
    if (!search.best.size)
        return fail(error, LQ_ERROR_ARGUMENT, "unknown command '%s': see `loquo --help`", name);
    return fail(error, LQ_ERROR_ARGUMENT, "unknown command '%s': did you mean '%s'?", name,
                search.best.data);
}

static lq_status assign_positionals(const char *name, const command *chosen, arguments parsed,
                                    invocation *call, lq_error *error) {
    bool seeks_model = !parsed.model_named && !chosen->takes_no_model;
    size_t first_text = seeks_model && parsed.count;
    call->model = first_text ? parsed.positionals[0] : source_settings.model;
    call->texts = parsed.positionals + first_text;
    call->text_count = parsed.count - first_text;
    if (seeks_model && !first_text && !chosen->model_optional)
        return fail(error, LQ_ERROR_ARGUMENT, "MODEL is missing: try `loquo %s %s`", name,
                    chosen->example);
    if (call->text_count && !chosen->takes_text)
        return fail(error, LQ_ERROR_ARGUMENT, "unexpected argument '%s': usage is `loquo %s %s`",
                    call->texts[0], name, chosen->usage);
    return LQ_OK;
}

static lq_status run_command(const char *name, char **words, size_t count, invocation *call,
                             lq_error *error) {
    const command *chosen = NULL;
    TRY(find_command(name, &chosen, error));
    const option_group *groups[2 * COMMAND_MAX_GROUPS + 4] = {0};
    size_t own = 0;
    for (size_t i = 0; i < COMMAND_MAX_GROUPS && chosen->groups[i]; i++) {
        if (chosen->groups[i]->brings) groups[own++] = chosen->groups[i]->brings;
        groups[own++] = chosen->groups[i];
    }
    if (!chosen->takes_no_model) groups[own++] = &source_options;
    groups[own++] = &stats_options;
    groups[own] = &needless_options;

    arguments parsed;
    request_target target = {.request = &call->request, .memory = &call->memory};
    lq_status status = options_parse(groups, words, count, target, &parsed, error);
    call->name = name;
    call->given = parsed.given;
    TRY(status);
    groups[own] = NULL;
    if (parsed.help) return print_help(name, chosen, groups, error);
    TRY(assign_positionals(name, chosen, parsed, call, error));
    for (size_t i = 0; i < own; i++)
        if (groups[i]->settle) TRY(groups[i]->settle(call, error));
    reads_watch();
    reads_note_standard_output();
    reads_note_output("--output", output_settings.path);
    TRY(stats_open(error));
    return stats_close(chosen->run(call, error), error);
}

static lq_status dispatch(char **words, size_t count, invocation *call, lq_error *error) {
    if (count == 0) {
        TRY(print_overview(error));
        return fail(error, LQ_ERROR_ARGUMENT, "COMMAND is missing");
    }
    span first = span_from(words[0]);
    if (span_is(first, "--version") || span_is(first, "version"))
        return print(error, "loquo %s\n", lq_version());
    if (span_is(first, "help") && count > 1)
        return run_command(words[1], (char *[]){"--help"}, 1, call, error);
    if (span_is(first, "help") || span_is(first, "--help") || span_is(first, "-h"))
        return print_overview(error);
    return run_command(words[0], words + 1, count - 1, call, error);
}

int main(int argc, char **argv) {
    // A file size limit and a closed pipe are then reported like a full disk.
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    invocation call = {.request = LQ_REQUEST_INIT};
    lq_error error;
    lq_status status = dispatch(argv + 1, argc > 0 ? (size_t)argc - 1 : 0, &call, &error);
    array_free(&call.given);
    array_free(&call.sources);
    buffer_free(&call.factory_files);
    arena_free(&call.memory);
    if (status == LQ_OK) return call.skipped ? EXIT_SKIPPED : EXIT_SUCCESS;
    error_respell(&error, spell_as_option);
    report("loquo: %s", error.message);
    return status == LQ_ERROR_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE;
}
