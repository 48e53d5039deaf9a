#include "options/structure.h"

#include "base/file.h"
#include "base/request_json.h"
#include "base/size.h"
#include "base/utf8.h"

enum { LARGEST_FILE = 64 << 20 /* the library's own limit is lower, and it says so */ };

static struct {
    const char *schema, *regex, *grammar, *tool_choice;
    text_list choices;
    bool single_call;
} settings;

const option_group structure_options = {
    .title = "Structured output",
    .options =
        (const option[]){
            {"json-schema", "FILE", "each answer is JSON that satisfies this schema",
             .string = &settings.schema},
            {"regex", "PATTERN", "each answer matches this, whole", .string = &settings.regex},
            {"choice", "TEXT", "each answer is one of these; give it several times",
             .texts = &settings.choices},
            {"grammar", "FILE", "each answer follows this grammar in GBNF",
             .string = &settings.grammar},
            {"tool-choice", "auto|none|required|NAME",
             "which of --tools an answer calls (default: auto)", .string = &settings.tool_choice},
            {"no-parallel-tool-calls", NULL, "end an answer at its first call",
             .sets = &settings.single_call},
            {0},
        },
};

static const char *const row_keys[] = {[LQ_CONSTRAINT_JSON_SCHEMA] = "json_schema",
                                       [LQ_CONSTRAINT_REGEX] = "regex",
                                       [LQ_CONSTRAINT_CHOICES] = "choices"};

static int constraints_given(void) {
    return !!settings.schema + !!settings.regex + !!settings.grammar + !!settings.choices.count;
}

static lq_status write_choices(arena *memory, span *source, lq_error *error) {
    size_t count = settings.choices.count;
    json *items = arena_new(memory, json, count);
    if (!items) return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        items[i] = (json){.type = JSON_STRING, .string = settings.choices.items[i]};
        TRY(in_context(error, utf8_check(items[i].string, LQ_ERROR_ARGUMENT, error), "--choice"));
    }
    return json_to_text(memory, &(json){.type = JSON_ARRAY, .items = items, .count = count}, source,
                        error);
}

lq_status structure_open(invocation *call, const lq_model *model, lq_constraint **constraint,
                         lq_error *error) {
    const char *path = settings.schema ? settings.schema : settings.grammar;
    int given = constraints_given();
    *constraint = NULL;
    if (!given) return LQ_OK;
    if (given > 1)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "give only one of --json-schema, --regex, --choice and --grammar");
    span source = span_from(settings.regex);
    if (path) TRY(file_read_text(&call->memory, path, LARGEST_FILE, &source, error));
    if (settings.choices.count) TRY(write_choices(&call->memory, &source, error));
    lq_constraint_kind kind = settings.schema    ? LQ_CONSTRAINT_JSON_SCHEMA
                              : settings.grammar ? LQ_CONSTRAINT_GRAMMAR
                              : settings.regex   ? LQ_CONSTRAINT_REGEX
                                                 : LQ_CONSTRAINT_CHOICES;
    lq_status status = lq_constraint_open(model, kind, source, constraint, error);
    if (status != LQ_ERROR_INPUT) return status;
    error->status = path ? LQ_ERROR_FORMAT : LQ_ERROR_ARGUMENT;
    return path ? in_context(error, LQ_ERROR_FORMAT, "%s", path) : LQ_ERROR_ARGUMENT;
}

/* Data sets have `choices` of other shapes too, which are no constraint. */
bool structure_is_key(const json *member) {
    if (span_is(member->key, row_keys[LQ_CONSTRAINT_CHOICES]))
        return member->type == JSON_ARRAY && member->count && member->items->type == JSON_STRING;
    return member->type != JSON_NULL &&
           (span_is(member->key, row_keys[LQ_CONSTRAINT_JSON_SCHEMA]) ||
            span_is(member->key, row_keys[LQ_CONSTRAINT_REGEX]));
}

bool structure_is_asked(const lq_chat *defaults, const json *object) {
    for (size_t i = 0; object && i < object->count; i++)
        if (structure_is_key(&object->items[i])) return true;
    return constraints_given() || structure_has_tool_choice() || defaults->tools.data ||
           json_get(object, "tools");
}

lq_status structure_open_row(const json *object, const lq_model *model, arena *memory,
                             lq_constraint **constraint, lq_error *error) {
    *constraint = NULL;
    for (lq_constraint_kind kind = 0; kind < COUNT_OF(row_keys); kind++) {
        const json *given = json_get(object, row_keys[kind]);
        if (!given || !structure_is_key(given)) continue;
        if (*constraint)
            return fail(error, LQ_ERROR_INPUT,
                        "a row may have only one of json_schema, regex and choices");
        span source;
        TRY(constraint_source(kind, given, row_keys[kind], memory, &source, error));
        TRY(lq_constraint_open(model, kind, source, constraint, error));
    }
    return LQ_OK;
}

bool structure_has_tool_choice(void) {
    return settings.tool_choice || settings.single_call;
}

void structure_apply_tool_choice(lq_chat *chat) {
    chat->parallel_tool_calls = !settings.single_call;
    if (settings.tool_choice &&
        !tool_choice_from(span_from(settings.tool_choice), &chat->tool_choice))
        chat->tool_name = settings.tool_choice;
}
