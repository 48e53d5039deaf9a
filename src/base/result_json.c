#include "base/result_json.h"

void result_write_classes(buffer *out, const lq_result *result, const lq_text *names) {
    json_write_member(out, "label", names[result->label]);
    json_write_key(out, "logits");
    json_write_floats(out, result->values, result->width);
    json_write_key(out, "probabilities");
    json_write_floats(out, result->probabilities, result->width);
}

static void write_span(buffer *out, const char *text_key, lq_span found) {
    if (found.label.data) json_write_member(out, "label", found.label);
    json_write_member(out, text_key, found.text);
    json_write_key(out, "score");
    json_write_float(out, found.score);
    buffer_printf(out, ", \"start\": %zu, \"end\": %zu", found.start, found.end);
}

static void write_spans(buffer *out, const char *key, const char *text_key,
                        const lq_result *result) {
    json_write_key(out, key);
    buffer_append_byte(out, '[');
    for (size_t i = 0; i < result->span_count; i++) {
        buffer_append_string(out, i ? ", {" : "{");
        write_span(out, text_key, result->spans[i]);
        buffer_append_byte(out, '}');
    }
    buffer_append_byte(out, ']');
}

void result_write_entities(buffer *out, const lq_result *result) {
    write_spans(out, "entities", "text", result);
}

void result_write_answers(buffer *out, const lq_result *result, bool all) {
    write_span(out, "answer", result->span_count ? *result->spans : (lq_span){.text = SPAN("")});
    if (all) write_spans(out, "answers", "answer", result);
}

void result_write_candidates(buffer *out, const lq_result *result) {
    bool several = result->rows > 1;
    const lq_candidate *next = result->candidates;
    json_write_key(out, several ? "masks" : "candidates");
    if (several) buffer_append_byte(out, '[');
    for (size_t mask = 0; mask < result->rows; mask++) {
        buffer_append_string(out, mask ? ", [" : "[");
        for (size_t i = 0; i < result->top_count; i++, next++) {
            buffer_printf(out, "%s{\"id\": %d", i ? ", " : "", next->id);
            json_write_member(out, "token", next->token);
            json_write_key(out, "score");
            json_write_float(out, next->score);
            buffer_append_byte(out, '}');
        }
        buffer_append_byte(out, ']');
    }
    if (several) buffer_append_byte(out, ']');
}
