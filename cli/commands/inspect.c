#include "io/output.h"
#include "io/report.h"
#include "options/model.h"
#include "options/source.h"

#include "base/size.h"

enum { VALUE_COLUMN = 16, INDENT = 2, WIDEST_NAME = 100 };

static const option_group inspect_options = {
    .title = "Model",
    .options =
        (const option[]){
            {"config-only", NULL, "go by config.json, and neither fetch nor list the tensors",
             .sets = &model_settings.model.random_weights},
            {0},
        },
};

/* Ends a cell that began at `start` with a space at least. */
static void pad_cell(buffer *out, size_t start, size_t width) {
    do buffer_append_byte(out, ' ');
    while (!out->failed && out->size - start < width);
}

/* A checkpoint's own text must not steer the terminal. */
static void append_text(buffer *out, span text) {
    size_t plain = 0;
    while (plain < text.size && (unsigned char)text.data[plain] >= ' ') plain++;
    (plain == text.size ? buffer_append : json_write_string)(out, text);
}

static bool holds_only_tensors(const json *object) {
    for (const json *item = object->items; item < object->items + object->count; item++)
        if (item->type != JSON_STRING || !span_starts_with(item->string, SPAN("<tensor ")))
            return false;
    return true;
}

static void append_value(buffer *out, const json *value) {
    if (value->type == JSON_STRING)
        append_text(out, value->string);
    else if (value->type == JSON_OBJECT && value->count)
        buffer_printf(out, "%zu tensor%s", value->count, plural(value->count));
    else
        json_write(out, value);
}

static void append_member(buffer *out, const json *member, size_t indent) {
    size_t start = out->size;
    buffer_printf(out, "%*s", (int)indent, "");
    append_text(out, member->key);
    buffer_append_byte(out, ':');
    if (member->type == JSON_OBJECT && !holds_only_tensors(member)) {
        buffer_append_byte(out, '\n');
        for (size_t i = 0; i < member->count; i++)
            append_member(out, &member->items[i], indent + INDENT);
        return;
    }
    pad_cell(out, start, VALUE_COLUMN);
    append_value(out, member);
    buffer_append_byte(out, '\n');
}

static void append_memory(buffer *out, const json *precisions) {
    buffer_append_string(out, "memory:\n");
    for (const json *row = precisions->items; row < precisions->items + precisions->count; row++) {
        size_t start = out->size;
        buffer_printf(out, "  %s:", json_get(row, "precision")->string.data);
        pad_cell(out, start, VALUE_COLUMN);
        append_bytes(out, json_number(json_get(row, "weight_bytes")));
        double cache = json_number(json_get(row, "token_cache_bytes"));
        if (cache > 0) {
            buffer_append_string(out, ", and ");
            append_bytes(out, cache);
            buffer_append_string(out, " for each token in the cache");
        }
        buffer_append_byte(out, '\n');
    }
}

/* Layer 2 comes before layer 10. */
static int by_name(const void *a, const void *b) {
    return strverscmp(json_get(a, "name")->string.data, json_get(b, "name")->string.data);
}

static void append_tensors(arena *memory, buffer *out, const json *tensors) {
    json *sorted = arena_copy(memory, tensors->items, tensors->count, sizeof *sorted);
    out->failed |= !sorted;
    if (!sorted) return;
    qsort(sorted, tensors->count, sizeof *sorted, by_name);
    size_t longest = 0;
    for (size_t i = 0; i < tensors->count; i++)
        longest = max_size(longest, json_get(&tensors->items[i], "name")->string.size);
    buffer_append_string(out, "tensors:\n");
    for (const json *row = sorted; row < sorted + tensors->count; row++) {
        buffer_append_string(out, "  ");
        size_t start = out->size;
        append_value(out, json_get(row, "name"));
        pad_cell(out, start, min_size(longest, WIDEST_NAME) + INDENT);
        buffer_printf(out, "%-5s ", json_get(row, "type")->string.data);
        json_write(out, json_get(row, "shape"));
        buffer_append_byte(out, '\n');
    }
}

static lq_status append_for_person(arena *memory, span description, buffer *out, lq_error *error) {
    const json *facts = NULL;
    TRY(json_parse(memory, description, &facts, error));
    for (const json *member = facts->items; member < facts->items + facts->count; member++) {
        if (span_is(member->key, "memory"))
            append_memory(out, member);
        else if (span_is(member->key, "tensors"))
            append_tensors(memory, out, member);
        else
            append_member(out, member, 0);
    }
    return LQ_OK;
}

static lq_status inspect(invocation *call, lq_error *error) {
    const char *path = NULL;
    lq_model_options options;
    source_settings.any_architecture = true;
    TRY(model_locate(call, &path, &options, error));
    char *description = NULL;
    TRY(lq_inspect(path, &options, &description, error));
    buffer out = {0};
    lq_status status = LQ_OK;
    if (output_settings.json)
        buffer_printf(&out, "%s\n", description);
    else
        status = append_for_person(&call->memory, span_from(description), &out, error);
    lq_free(description);
    return status == LQ_OK ? output_and_free(&out, error) : status;
}

const command inspect_command = {
    .usage = "MODEL",
    .summary = "Describe a checkpoint: its architecture, tokenizer, tensors and memory",
    .example = "openai-community/gpt2",
    .common = "config-only|json",
    .groups = {&output_options, &adapter_options, &inspect_options},
    .run = inspect,
};
