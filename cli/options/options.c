#include "options/options.h"

#include "base/number.h"
#include "base/request_json.h"
#include "base/size.h"

#include <assert.h>
#include <float.h>
#include <stdio.h>
#include <strings.h>

enum { LONGEST_NAME = 64, HELP_INDENT = 30, HELP_WIDTH = 100 };

/* Takes the text before the next separator off the front of a list. */
static bool next_word(span *list, char separator, span *word) {
    if (!list->data) return false;
    const char *end = memchr(list->data, separator, list->size);
    *word = end ? span_slice(*list, 0, (size_t)(end - list->data)) : *list;
    *list = end ? span_after(*list, word->size + 1) : (span){0};
    return true;
}

static span first_name(const option *entry) {
    return (span){entry->names, strcspn(entry->names, "|")};
}

static const request_field *field_of(const option *entry) {
    return entry->field ? request_field_find(span_from(entry->field)) : NULL;
}

static const char *const *choices_of(const option *entry) {
    return entry->field ? field_of(entry)->choices : entry->choices;
}

static bool is_switch(const option *entry) {
    return !entry->value && !choices_of(entry);
}

typedef struct value_name {
    char text[HELP_WIDTH];
} value_name;

/* "N" or "a|b|c"; empty for a switch. */
static value_name name_value(const option *entry) {
    value_name name = {0};
    if (entry->value) snprintf(name.text, sizeof name.text, "%s", entry->value);
    for (const char *const *word = choices_of(entry); word && *word; word++) {
        size_t size = strlen(name.text);
        snprintf(name.text + size, sizeof name.text - size, "%s%s", size ? "|" : "", *word);
    }
    return name;
}

static bool same_letter(char typed, char letter) {
    return typed == letter || (typed == '_' && letter == '-');
}

static bool same_name(span typed, span name) {
    if (typed.size != name.size) return false;
    for (size_t i = 0; i < name.size; i++)
        if (!same_letter(typed.data[i], name.data[i])) return false;
    return true;
}

static size_t edit_distance(span typed, span name) {
    size_t row[LONGEST_NAME + 1];
    for (size_t j = 0; j <= typed.size; j++) row[j] = j;
    for (size_t i = 0; i < name.size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= typed.size; j++) {
            size_t replaced = diagonal + !same_letter(typed.data[j - 1], name.data[i]);
            diagonal = row[j];
            row[j] = min_size(replaced, min_size(row[j], row[j - 1]) + 1);
        }
    }
    return row[typed.size];
}

void suggestion_consider(suggestion *search, span name) {
    if (search->word.size > LONGEST_NAME) return;
    size_t distance = edit_distance(search->word, name);
    // With another first letter and a second slip, it is another word: precision, revision.
    bool close = distance <= max_size(2, search->word.size / 3) && distance < search->word.size &&
                 (distance == 1 || search->word.data[0] == name.data[0]);
    bool abbreviates = search->word.size >= 3 && span_find(name, search->word) != NOT_FOUND;
    if ((!close && !abbreviates) || (search->best.size && distance >= search->distance)) return;
    search->best = name;
    search->distance = distance;
}

/* The option of that name, or NULL. The names that it passes over go to `search`, if given. */
static const option *find_option(const option_group *const *groups, span word, suggestion *search) {
    for (; *groups; groups++)
        for (const option *entry = (*groups)->options; entry->names; entry++)
            for (span names = span_from(entry->names), name; next_word(&names, '|', &name);) {
                if (same_name(word, name)) return entry;
                if (search) suggestion_consider(search, name);
            }
    return NULL;
}

static lq_status check_range(const option *entry, double number, span text, lq_error *error) {
    if (number >= entry->min && number <= (entry->max ? entry->max : FLT_MAX)) return LQ_OK;
    if (entry->max)
        return fail(error, LQ_ERROR_ARGUMENT, "%.*s is not between %.15g and %.15g",
                    SPAN_ARGS(text), entry->min, entry->max);
    if (number < entry->min)
        return fail(error, LQ_ERROR_ARGUMENT, "%.*s is less than %.15g", SPAN_ARGS(text),
                    entry->min);
    return fail(error, LQ_ERROR_ARGUMENT, "%.*s is out of range", SPAN_ARGS(text));
}

static lq_status fail_value(lq_error *error, span text, const char *expected) {
    return fail(error, LQ_ERROR_ARGUMENT, "'%.*s' is not %s", SPAN_ARGS(text), expected);
}

static lq_status read_integer(const option *entry, span text, int64_t *number, lq_error *error) {
    if (!parse_integer(text, number)) return fail_value(error, text, "a whole number");
    return check_range(entry, (double)*number, text, error);
}

static lq_status read_real(const option *entry, span text, double *number, lq_error *error) {
    if (!parse_double(text, number)) return fail_value(error, text, "a number");
    return check_range(entry, *number, text, error);
}

/* K, Ki and KiB are 1024 bytes, and KB is 1000, as in coreutils. */
static double unit_size(const char *unit) {
    if (!*unit || strcasecmp(unit, "B") == 0) return 1;
    static const char prefixes[] = "KMGT";
    const char *prefix = memchr(prefixes, *unit++ & ~0x20, sizeof prefixes - 1);
    bool binary = !*unit || strcasecmp(unit, "i") == 0 || strcasecmp(unit, "iB") == 0;
    if (!prefix || !(binary || strcasecmp(unit, "B") == 0)) return NAN;
    return pow(binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
}

static lq_status read_bytes(const option *entry, span text, lq_error *error) {
    size_t digits = strspn(text.data, "0123456789.");
    double number = 0;
    bool valid = parse_double(span_slice(text, 0, digits), &number);
    number *= unit_size(text.data + digits);
    if (!valid || !(number >= 1 && number < 0x1p63))
        return fail_value(error, text, "a size, such as 1000000, 512M or 2G");
    *entry->bytes = (size_t)number;
    return LQ_OK;
}

static lq_status read_choice(const option *entry, span text, unsigned *index, lq_error *error) {
    value_name known = name_value(entry);
    *index = 0;
    for (span words = span_from(known.text), word; next_word(&words, '|', &word); ++*index)
        if (span_equal(text, word) || same_name(text, word)) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT, "'%.*s' is not one of %s", SPAN_ARGS(text), known.text);
}

/* The value has passed the option's own checks. */
static lq_status store_field(const option *entry, json value, request_target target,
                             lq_error *error) {
    field_rule rule = {
        .field = field_of(entry), .name = entry->field, .min = -INFINITY, .max = INFINITY};
    return request_field_add(rule, &value, target.request, target.memory, error);
}

static lq_status read_ids(const option *entry, span text, request_target target, lq_error *error) {
    for (span word; next_word(&text, ',', &word);) {
        json id = {.type = JSON_INTEGER};
        if (!parse_integer(span_trim(word), &id.integer) || id.integer < 0 ||
            id.integer > INT32_MAX)
            return fail_value(error, word, "a token id");
        TRY(store_field(entry, id, target, error));
    }
    return LQ_OK;
}

static lq_status read_biases(const option *entry, span text, request_target target,
                             lq_error *error) {
    for (span word; next_word(&text, ',', &word);) {
        size_t equals = span_find(word, SPAN("="));
        json bias = {.type = JSON_REAL, .spelling = NULL};
        if (equals == NOT_FOUND ||
            !parse_double(span_trim(span_after(word, equals + 1)), &bias.real))
            return fail_value(error, word, "a token's id and its bias, such as 13=-100");
        bias.key = span_trim(span_slice(word, 0, equals));
        if (!parse_integer(bias.key, &(int64_t){0}))
            return fail_value(error, bias.key, "a token id");
        TRY(store_field(entry, (json){.type = JSON_OBJECT, .items = &bias, .count = 1}, target,
                        error));
    }
    return LQ_OK;
}

static lq_status read_field(const option *entry, span text, request_target target,
                            lq_error *error) {
    json value = {.type = JSON_STRING, .string = text};
    unsigned index = 0;
    switch (field_of(entry)->type) {
    case FIELD_INTEGER:
    case FIELD_SIZE:
        value.type = JSON_INTEGER;
        TRY(read_integer(entry, text, &value.integer, error));
        break;
    case FIELD_FLOAT:
        value.type = JSON_REAL;
        TRY(read_real(entry, text, &value.real, error));
        break;
    case FIELD_CHOICE:
        TRY(read_choice(entry, text, &index, error));
        value.string = span_from(choices_of(entry)[index]);
        break;
    case FIELD_IDS: return read_ids(entry, text, target, error);
    case FIELD_BIASES: return read_biases(entry, text, target, error);
    case FIELD_BOOL:
    case FIELD_SWITCH:
    case FIELD_STRING:
    case FIELD_TEXT:
    case FIELD_TEXTS: break;
    }
    return store_field(entry, value, target, error);
}

/* `text` is followed by a NUL, and must outlive the option's target. */
static lq_status read_value(const option *entry, span text, request_target target,
                            lq_error *error) {
    if (entry->field) return read_field(entry, text, target, error);
    if (entry->bytes) return read_bytes(entry, text, error);
    if (entry->integer) return read_integer(entry, text, entry->integer, error);
    if (entry->texts) return array_push(entry->texts, text) ? LQ_OK : fail_memory(error);
    if (entry->size) {
        int64_t number = 0;
        TRY(read_integer(entry, text, &number, error));
        *entry->size = (size_t)number;
    } else if (entry->choice) {
        TRY(read_choice(entry, text, entry->choice, error));
        *entry->choice += (unsigned)entry->min;
    } else {
        *entry->string = text.data;
    }
    return LQ_OK;
}

static lq_status set_switch(const option *entry, bool on, request_target target, lq_error *error) {
    if (entry->sets) *entry->sets = on;
    if (entry->clears) *entry->clears = !on;
    if (!entry->field) return LQ_OK;
    return store_field(entry, (json){.type = JSON_BOOL, .boolean = on != entry->negated}, target,
                       error);
}

/* "-3 degrees" and "- item" are text; "-json" is a mistyped option. */
static bool is_option(const char *word) {
    if (word[0] != '-' || strcspn(word, " \n") < strcspn(word, "=")) return false;
    return word[1] == '-' || ((word[1] | 0x20) >= 'a' && (word[1] | 0x20) <= 'z');
}

static span typed_name(const char *word) {
    word += word[1] == '-' ? 2 : 1;
    return (span){word, strcspn(word, "=")};
}

static bool is_known(const option_group *const *groups, const char *word) {
    return span_starts_with(span_from(word), SPAN("--")) &&
           find_option(groups, typed_name(word), NULL);
}

/* Whether people call the option so elsewhere, as the server and Python may call its field. */
static bool is_called(const option *entry, span typed) {
    for (span names = span_from(entry->mistaken_for), name; next_word(&names, '|', &name);)
        if (same_name(typed, name)) return true;
    if (!entry->field || entry->negated) return false;
    for (const char *const *name = field_of(entry)->names; *name; name++)
        if (same_name(span_from(*name), typed) || span_is(typed, *name)) return true;
    return false;
}

static lq_status fail_unknown(const option_group *const *groups, const char *word,
                              lq_error *error) {
    suggestion search = {.word = typed_name(word)};
    if (find_option(groups, search.word, &search)) search.best = search.word;
    for (; *groups; groups++)
        for (const option *entry = (*groups)->options; entry->names; entry++)
            if (is_called(entry, search.word)) search.best = first_name(entry);
    int size = (int)strcspn(word, "=");
    if (!search.best.size)
        return fail(error, LQ_ERROR_ARGUMENT, "unknown option %.*s: see --help", size, word);
    return fail(error, LQ_ERROR_ARGUMENT, "unknown option %.*s: did you mean --%.*s?", size, word,
                SPAN_ARGS(search.best));
}

/* Reads the option at `*at`, and moves `*at` on to its value if that is the next word. */
static lq_status read_option(const option_group *const *groups, char **words, size_t count,
                             size_t *at, request_target target, arguments *parsed,
                             lq_error *error) {
    if (!is_known(groups, words[*at])) return fail_unknown(groups, words[*at], error);
    span name = typed_name(words[*at]);
    const option *entry = find_option(groups, name, NULL);
    const char *value = name.data[name.size] == '=' ? name.data + name.size + 1 : NULL;
    parsed->model_named |= entry->names_model;
    if (is_switch(entry)) {
        if (value) return fail(error, LQ_ERROR_ARGUMENT, "--%.*s takes no value", SPAN_ARGS(name));
        TRY(set_switch(entry, true, target, error));
        return array_push(&parsed->given, (given_option){.entry = entry}) ? LQ_OK
                                                                          : fail_memory(error);
    }
    if (!value && (*at + 1 == count || is_known(groups, words[*at + 1])))
        return fail(error, LQ_ERROR_ARGUMENT, "--%.*s needs a value: %s", SPAN_ARGS(name),
                    name_value(entry).text);
    if (!value) value = words[++*at];
    if (!array_push(&parsed->given, (given_option){.entry = entry, .value = value}))
        return fail_memory(error);
    return in_context(error, read_value(entry, span_from(value), target, error), "--%.*s",
                      SPAN_ARGS(name));
}

lq_status options_parse(const option_group *const *groups, char **words, size_t count,
                        request_target target, arguments *parsed, lq_error *error) {
    *parsed = (arguments){.positionals = words};
    bool ended = false;
    for (size_t at = 0; at < count && !parsed->help; at++) {
        if (ended || !is_option(words[at]))
            words[parsed->count++] = words[at];
        else if (strcmp(words[at], "--") == 0)
            ended = true;
        else if (strcmp(words[at], "--help") == 0 || strcmp(words[at], "-h") == 0)
            parsed->help = true;
        else
            TRY(read_option(groups, words, count, &at, target, parsed, error));
    }
    return LQ_OK;
}

const option *option_find(const option_group *group, span name) {
    return find_option((const option_group *[]){group, NULL}, name, NULL);
}

/* A number is read from its text, so that it meets the checks of the command line. */
static lq_status set_json_value(const option *entry, const json *value, request_target target,
                                lq_error *error) {
    field_type type = field_of(entry)->type;
    if (field_of(entry)->unlimited && value->type == JSON_INTEGER && value->integer == -1)
        return store_field(entry, *value, target, error);
    if (type == FIELD_BIASES) return store_field(entry, *value, target, error);
    span text = {0};
    if (type == FIELD_TEXTS || type == FIELD_STRING ||
        (type == FIELD_CHOICE && value->type != JSON_BOOL)) {
        TRY(json_expect(value, JSON_STRING, "its value", error));
        text = value->string;
    } else {
        TRY(json_to_text(target.memory, value, &text, error));
    }
    return read_field(entry, text, target, error);
}

lq_status option_set_json(const option *entry, const json *value, request_target target,
                          lq_error *error) {
    if (is_switch(entry)) {
        TRY(json_expect(value, JSON_BOOL, "its value", error));
        return set_switch(entry, value->boolean, target, error);
    }
    field_type type = field_of(entry)->type;
    if (value->type != JSON_ARRAY || (type != FIELD_TEXTS && type != FIELD_IDS))
        return set_json_value(entry, value, target, error);
    for (size_t i = 0; i < value->count; i++)
        TRY(set_json_value(entry, &value->items[i], target, error));
    return LQ_OK;
}

static void append_wrapped(buffer *out, span text, size_t *line_start) {
    for (span word; next_word(&text, ' ', &word);) {
        size_t column = out->size - *line_start;
        if (column + 1 + word.size > HELP_WIDTH) {
            buffer_append_byte(out, '\n');
            *line_start = out->size;
            column = 0;
        }
        int gap = column < HELP_INDENT ? (int)(HELP_INDENT - column) : 1;
        buffer_printf(out, "%*s%.*s", gap, "", SPAN_ARGS(word));
    }
}

static void describe_option(const option *entry, buffer *out) {
    size_t line_start = out->size;
    buffer_printf(out, "  --%.*s %s", SPAN_ARGS(first_name(entry)), name_value(entry).text);
    if (out->size - line_start >= HELP_INDENT - 1) {
        buffer_append_byte(out, '\n');
        line_start = out->size;
    }
    buffer help = {0};
    buffer_append_string(&help, entry->help);
    span aliases = span_from(entry->names), alias;
    next_word(&aliases, '|', &alias);
    for (const char *lead = " (also"; next_word(&aliases, '|', &alias); lead = ",")
        buffer_printf(&help, "%s --%.*s%s", lead, SPAN_ARGS(alias), aliases.data ? "" : ")");
    append_wrapped(out, buffer_span(&help), &line_start);
    buffer_append_byte(out, '\n');
    buffer_free(&help);
}

static bool is_among(const option *entry, const char *list) {
    for (span names = span_from(list), name; next_word(&names, '|', &name);)
        if (span_equal(name, first_name(entry))) return true;
    return false;
}

void options_describe(const option_group *const *groups, const char *common, const char *unlisted,
                      buffer *out) {
    if (common) buffer_append_string(out, "\nMost used:\n");
    for (span names = span_from(common), name; next_word(&names, '|', &name);) {
        const option *entry = find_option(groups, name, NULL);
        assert(entry);
        describe_option(entry, out);
    }
    for (size_t i = 0; groups[i]; i++) {
        size_t first = 0;
        while (strcmp(groups[first]->title, groups[i]->title) != 0) first++;
        bool titled = false;
        for (const option_group *const *group = groups + i; first == i && *group; group++) {
            if (strcmp((*group)->title, groups[i]->title) != 0) continue;
            for (const option *entry = (*group)->options; entry->names; entry++) {
                if (is_among(entry, common) || is_among(entry, unlisted)) continue;
                if (!titled) buffer_printf(out, "\n%s:\n", groups[i]->title);
                titled = true;
                describe_option(entry, out);
            }
        }
    }
}
