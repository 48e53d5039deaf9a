#include "bulk/row_settings.h"

#include "options/request.h"
#include "options/structure.h"

#include "base/request_fields.h"

#define NAME_OF(entry) (int)strcspn((entry)->names, "|"), (entry)->names

static bool is_one_of(span word, const char *const *words) {
    for (; *words; words++)
        if (span_is(word, *words)) return true;
    return false;
}

/* The option of the command line that a row's setting takes the place of, or NULL. */
static const option *find_overruled(const option *setting, given_options given) {
    static const char *const sampling[] = {"temperature", "top_k", "top_p", "min_p", NULL};
    bool samples = is_one_of(span_from(setting->field), sampling);
    for (size_t i = 0; i < given.count; i++) {
        const option *entry = given.items[i].entry;
        span field = span_from(entry->field);
        if (span_is(field, setting->field)) return entry;
        if (samples && entry->negated && span_is(field, "sample")) return entry;
    }
    return NULL;
}

static void notify_applied(const row_item *item, span key, const option *setting,
                           given_options given) {
    const option *overruled = find_overruled(setting, given);
    if (overruled)
        item_notify(item, "the key \"%.*s\" overrules --%.*s for each row that has it",
                    SPAN_ARGS(key), NAME_OF(overruled));
    else
        item_notify(item, "the key \"%.*s\" sets --%.*s for each row that has it", SPAN_ARGS(key),
                    NAME_OF(setting));
}

static void notify_passed_over(const row_item *item, span key, lq_task task, bool generates) {
    static const char *const foreign[] = {"response_format", "stop_strings", "bad_words_ids",
                                          "num_return_sequences", NULL};
    const request_field *field = request_field_find(key);
    if (!field && !(generates && is_one_of(key, foreign))) return;
    if (field && field->decoding && !generates) return;
    if (field && field->type == FIELD_STRING && task != LQ_TASK_TRANSLATE) return; // "from", "to"
    if (field && option_find(&generation_options, span_from(field->names[0])) && generates)
        item_notify(item, "the key \"%.*s\" is passed over: to set it in a row, call it \"%s\"",
                    SPAN_ARGS(key), field->names[0]);
    else
        item_notify(item, "the key \"%.*s\" is passed over: a row can't set it", SPAN_ARGS(key));
}

void row_settings_notify(const row_item *item, lq_task task, given_options given) {
    const json *object = item->object;
    bool generates = task == LQ_TASK_GENERATE || task == LQ_TASK_TRANSLATE;
    for (size_t i = 0; object && i < object->count; i++) {
        span key = object->items[i].key;
        if (object->items[i].type == JSON_NULL) continue;
        const option *setting = generates ? option_find(&generation_options, key) : NULL;
        if (setting)
            notify_applied(item, key, setting, given);
        else if (task == LQ_TASK_GENERATE && structure_is_key(&object->items[i]))
            item_notify(item, "the key \"%s\" constrains the answer of each row that has it",
                        key.data);
        else
            notify_passed_over(item, key, task, generates);
    }
}
