#include "server/reading_routes.h"

#include "base/size.h"
#include "server/fields.h"
#include "server/inputs.h"

enum { MOST_PAIRS = 8192, MOST_READ_BYTES = 32 << 20 };

#define TAKE_FIELDS(self, body, ...) \
    take_named_fields(self, body, (const char *const[]){__VA_ARGS__, NULL})

/* A text that is read again for each label, question or document counts each time. */
static lq_status check_cost(const api_request *self, const char *name, problem *why) {
    const lq_request *settings = &self->settings;
    size_t passes = max_size(settings->label_count, 1), bytes = 0;
    for (const api_input *input = self->inputs; input < self->inputs + self->input_count; input++)
        bytes += input->text.size + input->pair.size + settings->prompt.size +
                 settings->hypothesis_template.size;
    bytes *= passes;
    for (size_t i = 0; i < settings->label_count; i++)
        bytes += settings->labels[i].size * self->input_count;
    if (passes * self->input_count <= MOST_PAIRS && bytes <= MOST_READ_BYTES) return LQ_OK;
    return refuse(why, name, "a request may make up to %d pairs of texts, with %d MiB in all",
                  MOST_PAIRS, MOST_READ_BYTES >> 20);
}

lq_status read_embedding(api_request *self, parameters *body, const service *served) {
    span format = SPAN("float");
    TRY(parameters_take_string(body, "encoding_format", &format));
    self->base64 = span_is(format, "base64");
    if (!self->base64 && !span_is(format, "float"))
        return refuse(body->why, "encoding_format", "encoding_format must be float or base64");
    TRY(TAKE_FIELDS(self, body, "dimensions", "prompt_name", "prompt"));
    size_t width = lq_model_get_info(served->model)->width;
    if (self->settings.dimensions > width)
        return refuse(body->why, "dimensions", "dimensions must be at most the model's own %zu",
                      width);
    TRY(inputs_take(self, body, "input"));
    return self->settings.prompt.size ? check_cost(self, "prompt", body->why) : LQ_OK;
}

lq_status read_classification(api_request *self, parameters *body, const service *served) {
    (void)served;
    TRY(TAKE_FIELDS(self, body, "labels", "candidate_labels", "multi_label", "hypothesis_template",
                    "prompt_name"));
    TRY(inputs_take(self, body, "input"));
    TRY(inputs_take_pairs(self, body, "text_pair"));
    return self->settings.label_count ? check_cost(self, "labels", body->why) : LQ_OK;
}

lq_status read_tagging(api_request *self, parameters *body, const service *served) {
    (void)served;
    TRY(TAKE_FIELDS(self, body, "aggregation", "aggregation_strategy", "stride"));
    return inputs_take(self, body, "input");
}

lq_status read_questions(api_request *self, parameters *body, const service *served) {
    (void)served;
    TRY(TAKE_FIELDS(self, body, "top_k", "stride"));
    TRY(inputs_take(self, body, "question"));
    if (!json_get(body->object, "context"))
        return refuse(body->why, "context", "the parameter 'context' is missing");
    TRY(inputs_take_pairs(self, body, "context"));
    return check_cost(self, "context", body->why);
}

lq_status read_filling(api_request *self, parameters *body, const service *served) {
    (void)served;
    TRY(take_named_field(self, body, "top_k"));
    return inputs_take(self, body, "input");
}

lq_status read_reranking(api_request *self, parameters *body, const service *served) {
    (void)served;
    int64_t top_n = 0;
    self->returns_documents = true;
    TRY(parameters_take_integer(body, "top_n", 0, INT32_MAX, &top_n));
    TRY(parameters_take_bool(body, "return_documents", &self->returns_documents));
    TRY(TAKE_FIELDS(self, body, "prompt_name", "prompt"));
    self->top_n = (size_t)top_n;
    TRY(inputs_take_documents(self, body));
    return check_cost(self, "query", body->why);
}
