#include "server/fields.h"

#include "base/request_json.h"
#include "base/size.h"
#include "server/structure.h"

enum { LONGEST_STOP = 1024, LONGEST_LIST = 16, MOST_BIASES = 1024, MOST_LABELS = 256 };

/* The range that a client may ask for, narrower than the library's where a value adds cost. */
static field_rule rule_for(const request_field *field, const char *name) {
    static const struct {
        const char *field;
        double min, max;
    } ranges[] = {
        {"temperature", 0, 100},
        {"top_p", 0, 1},
        {"min_p", 0, 1},
        {"presence_penalty", -2, 2},
        {"frequency_penalty", -2, 2},
        {"repetition_penalty", 1e-6, 100},
        {"length_penalty", -100, 100},
        {"logit_bias", -100, 100},
        {"seed", -INFINITY, INFINITY},
        {"beams", 1, 16},
        {"dimensions", 1, INT32_MAX},
    };
    field_rule rule = {.field = field, .name = name, .min = 0, .max = INT32_MAX};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        if (strcmp(ranges[i].field, field->names[0]) != 0) continue;
        rule.min = ranges[i].min;
        rule.max = ranges[i].max;
    }
    return rule;
}

static lq_status take_field(api_request *self, parameters *body, const request_field *field,
                            const char *name) {
    const json *given = parameters_take(body, name);
    if (!given) return LQ_OK;
    int longest = field->decoding ? LONGEST_LIST : MOST_LABELS;
    bool is_list = field->type == FIELD_TEXTS || field->type == FIELD_IDS;
    if (is_list && given->type == JSON_ARRAY && given->count > (size_t)longest)
        return refuse(body->why, name, "%s takes up to %d items", name, longest);
    lq_status status = request_field_set(rule_for(field, name), given, &self->settings,
                                         &self->memory, &body->why->error);
    if (status == LQ_ERROR_INPUT) body->why->param = span_from(name);
    return status;
}

lq_status take_named_field(api_request *self, parameters *body, const char *name) {
    return take_field(self, body, request_field_find(span_from(name)), name);
}

lq_status take_named_fields(api_request *self, parameters *body, const char *const *names) {
    for (; *names; names++) TRY(take_named_field(self, body, *names));
    return LQ_OK;
}

lq_status take_decoding(api_request *self, parameters *body) {
    const request_field *field = NULL;
    for (size_t i = 0; (field = request_field_at(i)); i++)
        for (const char *const *name = field->names; field->decoding && *name; name++)
            TRY(take_field(self, body, field, *name));
    for (size_t i = 0; i < self->settings.stop_count; i++) {
        size_t size = self->settings.stop[i].size;
        if (size > LONGEST_STOP)
            return refuse(body->why, "stop", "stop takes up to %d strings of up to %d bytes",
                          LONGEST_LIST, LONGEST_STOP);
    }
    if (self->settings.logit_bias_count > MOST_BIASES)
        return refuse(body->why, "logit_bias", "logit_bias takes up to %d tokens", MOST_BIASES);
    return structure_take(self, body);
}
