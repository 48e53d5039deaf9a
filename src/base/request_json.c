#include "base/request_json.h"

#include "base/number.h"

static void store(lq_request *request, size_t offset, const void *value, size_t size) {
    memcpy((char *)request + offset, value, size);
}

static bool in_range(field_rule rule, const json *number) {
    return json_number(number) >= rule.min && json_number(number) <= rule.max;
}

static lq_status expect(field_rule rule, const json *value, json_type type, lq_error *error) {
    if (value->type == type) return LQ_OK;
    return fail(error, LQ_ERROR_INPUT, "%s must be %s, not %s", rule.name, json_type_name(type),
                json_type_name(value->type));
}

static lq_status expect_integer(field_rule rule, const json *value, lq_error *error) {
    if (value->type == JSON_INTEGER && in_range(rule, value)) return LQ_OK;
    if (rule.max >= 0x1p63)
        return fail(error, LQ_ERROR_INPUT, "%s must be a 64-bit integer%s", rule.name,
                    rule.min < 0 ? "" : " that is not negative");
    return fail(error, LQ_ERROR_INPUT, "%s must be an integer from %.0f to %.0f", rule.name,
                rule.min, rule.max);
}

static lq_status set_integer(field_rule rule, const json *value, lq_request *request,
                             lq_error *error) {
    bool unlimited = rule.field->unlimited && value->type == JSON_INTEGER && value->integer == -1;
    if (!unlimited) TRY(expect_integer(rule, value, error));
    store(request, rule.field->offset, &(int64_t){unlimited ? LQ_UNLIMITED : value->integer},
          sizeof(int64_t));
    return LQ_OK;
}

static lq_status set_float(field_rule rule, const json *value, lq_request *request,
                           lq_error *error) {
    if (!json_is_number(value) || !in_range(rule, value))
        return fail(error, LQ_ERROR_INPUT, "%s must be a number from %g to %g", rule.name, rule.min,
                    rule.max);
    store(request, rule.field->offset, &(float){(float)json_number(value)}, sizeof(float));
    return LQ_OK;
}

static lq_status set_choice(field_rule rule, const json *value, lq_request *request,
                            lq_error *error) {
    span word = value->type == JSON_STRING ? value->string : SPAN("");
    if (value->type == JSON_BOOL) word = span_from(value->boolean ? "true" : "false");
    const char *const *choices = rule.field->choices;
    for (unsigned i = 0; choices[i]; i++) {
        if (!span_is(word, choices[i])) continue;
        store(request, rule.field->offset, &(unsigned){i + 1}, sizeof(unsigned));
        return LQ_OK;
    }
    buffer known = {0};
    for (size_t i = 0; choices[i]; i++) buffer_printf(&known, "%s%s", i ? ", " : "", choices[i]);
    error_set(error, LQ_ERROR_INPUT, "%s must be one of %s", rule.name, buffer_string(&known));
    buffer_free(&known);
    return LQ_ERROR_INPUT;
}

static lq_status set_string(field_rule rule, const json *value, lq_request *request, arena *memory,
                            lq_error *error) {
    TRY(expect(rule, value, JSON_STRING, error));
    if (memchr(value->string.data, 0, value->string.size))
        return fail(error, LQ_ERROR_INPUT, "%s holds a NUL", rule.name);
    const char *copy = arena_string(memory, value->string);
    if (!copy) return fail_memory(error);
    store(request, rule.field->offset, &copy, sizeof copy);
    return LQ_OK;
}

static lq_status read_bias(field_rule rule, const json *member, lq_logit_bias *read,
                           lq_error *error) {
    int64_t id = 0;
    if (!parse_integer(member->key, &id) || id < 0 || id > INT32_MAX)
        return fail(error, LQ_ERROR_INPUT, "%s: '%.*s' is not a token id", rule.name,
                    SPAN_ARGS(member->key));
    if (!json_is_number(member) || !in_range(rule, member))
        return fail(error, LQ_ERROR_INPUT, "%s must give each id a number from %g to %g", rule.name,
                    rule.min, rule.max);
    *read = (lq_logit_bias){.id = (int32_t)id, .bias = (float)json_number(member)};
    return LQ_OK;
}

static lq_status read_item(field_rule rule, const json *item, arena *memory, void *place,
                           lq_error *error) {
    if (rule.field->type == FIELD_BIASES) return read_bias(rule, item, place, error);
    if (rule.field->type == FIELD_IDS) {
        TRY(expect_integer((field_rule){.name = rule.name, .max = INT32_MAX}, item, error));
        *(int32_t *)place = (int32_t)item->integer;
        return LQ_OK;
    }
    TRY(expect(rule, item, JSON_STRING, error));
    span copy = {arena_string(memory, item->string), item->string.size};
    *(span *)place = copy;
    return copy.data ? LQ_OK : fail_memory(error);
}

/* Lists double, so that adding items one at a time takes linear memory. */
static size_t capacity_for(size_t count) {
    size_t capacity = count ? 1 : 0;
    while (capacity < count) capacity *= 2;
    return capacity;
}

static lq_status set_list(field_rule rule, const json *value, bool appends, lq_request *request,
                          arena *memory, lq_error *error) {
    const request_field *field = rule.field;
    bool biases = field->type == FIELD_BIASES;
    bool several = value->type == JSON_ARRAY || (biases && value->type == JSON_OBJECT);
    const json *added = several ? value->items : value;
    size_t added_count = several ? value->count : 1;
    if (!added_count) return LQ_OK;
    if (biases) TRY(expect(rule, value, JSON_OBJECT, error));
    char *earlier = NULL;
    size_t kept = 0, size = biases                     ? sizeof(lq_logit_bias)
                            : field->type == FIELD_IDS ? sizeof(int32_t)
                                                       : sizeof(span);
    memcpy(&earlier, (char *)request + field->offset, sizeof earlier);
    if (appends) memcpy(&kept, (char *)request + field->count_offset, sizeof kept);
    size_t count = kept + added_count;
    char *items = earlier;
    if (count > capacity_for(kept)) {
        items = arena_alloc(memory, capacity_for(count), size);
        if (!items) return fail_memory(error);
        if (kept) memcpy(items, earlier, kept * size);
    }
    for (size_t i = 0; i < added_count; i++)
        TRY(read_item(rule, &added[i], memory, items + (kept + i) * size, error));
    store(request, field->offset, &items, sizeof items);
    store(request, field->count_offset, &count, sizeof count);
    return LQ_OK;
}

static lq_status set(field_rule rule, const json *value, bool appends, lq_request *request,
                     arena *memory, lq_error *error) {
    size_t offset = rule.field->offset;
    switch (rule.field->type) {
    case FIELD_BOOL:
        TRY(expect(rule, value, JSON_BOOL, error));
        store(request, offset, &value->boolean, sizeof(bool));
        break;
    case FIELD_SWITCH:
        TRY(expect(rule, value, JSON_BOOL, error));
        store(request, offset, &(int){value->boolean}, sizeof(int));
        break;
    case FIELD_INTEGER: return set_integer(rule, value, request, error);
    case FIELD_SIZE:
        TRY(expect_integer(rule, value, error));
        store(request, offset, &(size_t){(size_t)value->integer}, sizeof(size_t));
        break;
    case FIELD_FLOAT: return set_float(rule, value, request, error);
    case FIELD_CHOICE: return set_choice(rule, value, request, error);
    case FIELD_STRING: return set_string(rule, value, request, memory, error);
    case FIELD_TEXT: return read_item(rule, value, memory, (char *)request + offset, error);
    case FIELD_TEXTS:
    case FIELD_BIASES:
    case FIELD_IDS: return set_list(rule, value, appends, request, memory, error);
    }
    return LQ_OK;
}

lq_status request_field_set(field_rule rule, const json *value, lq_request *request, arena *memory,
                            lq_error *error) {
    return set(rule, value, false, request, memory, error);
}

lq_status request_field_add(field_rule rule, const json *value, lq_request *request, arena *memory,
                            lq_error *error) {
    return set(rule, value, true, request, memory, error);
}

lq_status constraint_source(lq_constraint_kind kind, const json *value, const char *name,
                            arena *memory, span *source, lq_error *error) {
    bool is_text = kind == LQ_CONSTRAINT_JSON_SCHEMA ? value->type == JSON_STRING
                                                     : kind != LQ_CONSTRAINT_CHOICES;
    if (!is_text) return json_to_text(memory, value, source, error);
    TRY(expect((field_rule){.name = name}, value, JSON_STRING, error));
    *source = value->string;
    return LQ_OK;
}

bool tool_choice_from(span word, lq_tool_choice *choice) {
    static const char *const words[] = {[LQ_TOOL_CHOICE_NONE] = "none",
                                        [LQ_TOOL_CHOICE_AUTO] = "auto",
                                        [LQ_TOOL_CHOICE_REQUIRED] = "required"};
    for (lq_tool_choice each = LQ_TOOL_CHOICE_NONE; each <= LQ_TOOL_CHOICE_REQUIRED; each++) {
        if (!span_is(word, words[each])) continue;
        *choice = each;
        return true;
    }
    return false;
}

void tool_call_write(buffer *out, const lq_tool_call *call) {
    json_write_member(out, "id", call->id);
    buffer_append_string(out, ", \"type\": \"function\", \"function\": {");
    json_write_member(out, "name", call->name);
    json_write_member(out, "arguments", call->arguments);
    buffer_append_byte(out, '}');
}
