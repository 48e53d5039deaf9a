/* A vector for a text, by the folder's recipe, or the model's state at each of its tokens. */
#include "tasks/encoders/pooling.h"
#include "tasks/encoders/prompts.h"

typedef struct embedding {
    reading base;
    pooling pools;
    bool rescales; /* a unit vector that has been shortened */
    /* For a row at each token: how many tokens have none, and the row of the next. */
    size_t cropped, first_row;
} embedding;

size_t lq_embedding_width(const lq_model *model, lq_pooling kind) {
    const recipe *steps = &model->recipes.embedding;
    const model_traits *traits = &model->spec.traits;
    size_t width = model->engine->heads & HIDDEN_HEADS || traits->label_count ? traits->width : 0;
    if (kind == LQ_POOLING_NONE || !width) return width;
    if (kind == LQ_POOLING_DEFAULT)
        width = steps->pooler_count ? width * steps->pooler_count : traits->pooled_width;
    return min_size(width_after_layers(steps, width), steps->kept);
}

static lq_status choose_pooling(const recipe *steps, lq_pooling wanted, pooling *chosen,
                                lq_error *error) {
    static const pooler alone[] = {[LQ_POOLING_MEAN] = POOL_MEAN,
                                   [LQ_POOLING_CLS] = POOL_FIRST,
                                   [LQ_POOLING_LAST] = POOL_LAST};
    if (wanted > LQ_POOLING_LAST)
        return fail(error, LQ_ERROR_ARGUMENT, "unknown pooling %d", (int)wanted);
    *chosen = (pooling){.steps = steps, .poolers = steps->poolers, .count = steps->pooler_count};
    if (wanted == LQ_POOLING_DEFAULT || wanted == LQ_POOLING_NONE) return LQ_OK;
    *chosen = (pooling){.steps = steps, .poolers = &alone[wanted], .count = 1};
    if (steps->pooler_count < 2 || !width_after_layers(steps, 0)) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT,
                "the folder's Dense module needs all of its %zu pooling modes",
                steps->pooler_count);
}

/* The model sees only the tokens that the factory's mask keeps. */
static lq_status take_padded(const lq_encoding *row, size_t limit, lq_input *input,
                             lq_error *error) {
    input->padded = row->count;
    input->truncated = row->truncated > 0;
    while (input->leading_pads < row->count && !row->attention_mask[input->leading_pads])
        input->leading_pads++;
    size_t count = 0;
    for (size_t i = 0; i < row->count; i++) count += row->attention_mask[i];
    if (count > limit)
        return fail(error, LQ_ERROR_INPUT,
                    "the factory's tokenizer gives %zu tokens, more than the model's limit of %zu",
                    count, limit);
    return id_list_append(&input->ids, row->ids + input->leading_pads, count) ? LQ_OK
                                                                              : fail_memory(error);
}

static lq_status read_by_factory(const lq_request *request, lq_encoder *unused, input_rules rules,
                                 size_t limit, lq_input *input, lq_error *error) {
    (void)unused, (void)rules;
    if (request->ids || request->prompt.data || request->prompt_name)
        return fail(error, LQ_ERROR_INPUT, "a factory's tokenizer takes a text, and no prompt");
    lq_encode_options options = LQ_ENCODE_OPTIONS_INIT;
    options.with = LQ_WITH_ATTENTION_MASK;
    options.plain_text = request->plain_text;
    options.add_special_tokens = request->add_special_tokens;
    options.padding = LQ_PADDING_MAX_LENGTH;
    options.max_length = request->seq_length
                             ? request->seq_length
                             : lq_tokenizer_get_info(request->factory_tokenizer)->max_length;
    span text = request->text.data ? request->text : SPAN("");
    lq_encoder *encoder = NULL;
    TRY(lq_encoder_open(request->factory_tokenizer, 1, &encoder, error));
    lq_status status = lq_encode(encoder, &text, NULL, 1, &options, error);
    size_t context = input->model->info.context;
    if (status == LQ_OK)
        status = take_padded(lq_encoder_row(encoder, 0), context ? context : limit, input, error);
    lq_encoder_close(encoder);
    return status;
}

static lq_status on_states(lq_job *job, size_t part, operand rows, size_t width, lq_error *error) {
    (void)width;
    const embedding *self = job->progress;
    size_t tokens = reading_part(job, part).count;
    if (!job->result.values && !reading_make_values(job, tokens, job->result.width))
        return fail_memory(error);
    rows.data += self->cropped * rows.stride;
    reading_keep_rows(job, rows, self->first_row, tokens - self->cropped);
    return LQ_OK;
}

static lq_status on_pooled(lq_job *job, size_t part, operand rows, size_t width, lq_error *error) {
    const embedding *self = job->progress;
    float *vector = pooling_apply(job, &self->pools, rows, reading_part(job, part).count, width);
    if (!vector) return fail_memory(error);
    if (self->rescales) scale_to_unit(vector, job->result.width);
    job->result.values = vector;
    job->result.rows = 1;
    return LQ_OK;
}

/* The rows that an image or a video model is conditioned on. */
static lq_status lay_out_padded(lq_job *job, const lq_input *input, size_t crop_start,
                                lq_error *error) {
    embedding *self = job->progress;
    size_t rows = input->padded - min_size(crop_start, input->padded), tokens = input->ids.count;
    self->cropped = min_size(crop_start - min_size(crop_start, input->leading_pads), tokens);
    self->first_row = input->leading_pads - min_size(crop_start, input->leading_pads);
    uint8_t *mask = arena_new(&job->memory, uint8_t, rows + 1);
    if (!mask || !reading_make_values(job, rows, job->result.width)) return fail_memory(error);
    memset(mask + self->first_row, 1, tokens - self->cropped);
    job->result.mask = mask;
    if (tokens == self->cropped) job_finish(job, LQ_FINISH_STOP);
    return LQ_OK;
}

static lq_status choose_width(lq_job *job, const lq_request *request, lq_error *error) {
    embedding *self = job->progress;
    const recipe *steps = self->pools.steps;
    size_t whole = job->result.width = lq_embedding_width(job->model, request->pooling);
    if (!request->dimensions || request->dimensions == whole) return LQ_OK;
    if (request->dimensions > whole)
        return fail(error, LQ_ERROR_ARGUMENT, "`dimensions` %zu is more than the model's %zu",
                    request->dimensions, whole);
    job->result.width = request->dimensions;
    self->rescales =
        steps->layer_count && steps->layers[steps->layer_count - 1].op == VECTOR_TO_UNIT;
    return LQ_OK;
}

static lq_status start(lq_job *job, const lq_request *request, lq_encoder *encoder,
                       lq_error *error) {
    const lq_model *model = job->model;
    const recipe *steps = &model->recipes.embedding;
    const lq_tokenizer *factory = request->factory_tokenizer;
    embedding *self = job->progress = arena_new(&job->memory, embedding, 1);
    if (!self) return fail_memory(error);
    TRY(choose_pooling(steps, request->pooling, &self->pools, error));
    TRY(choose_width(job, request, error));
    input_rules rules = {.read = read_by_factory, .windowed = true, .soft_limit = true};
    if (!factory) TRY(prompted_rules(model, steps, request, &rules, error));
    TRY(count_unpooled(model, steps, request, rules.prefix, &self->pools.unpooled, error));
    TRY(reading_take_input(job, request, encoder, rules, error));
    size_t crop_start = factory ? lq_tokenizer_get_info(factory)->crop_start : 0;

    if (request->pooling == LQ_POOLING_NONE) {
        self->base.on_rows = on_states;
        self->base.rows.rule = ROWS_ALL;
        if (factory) TRY(lay_out_padded(job, job_input(job, request), crop_start, error));
        return reading_start(job, HIDDEN_HEADS, error);
    }
    unsigned heads = self->pools.count ? HIDDEN_HEADS : 1 << HEAD_POOLED;
    self->pools.unpooled += crop_start;
    self->base.on_rows = on_pooled;
    self->base.rows = self->pools.count ? pooling_rows(&self->pools) : rows_of_head(model, heads);
    return reading_start(job, heads, error);
}

const task embed_task = READING_TASK(start);
