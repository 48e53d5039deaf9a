#include "bulk/jobs.h"
#include "options/tokenizers.h"

#include "base/number.h"

/* Of a NumPy file. */
static size_t padded_length; /* the vectors that every row takes, if they have an axis */
static size_t vectors;

static const char *config_path;
static int64_t config_index = LQ_UNSET;

static const option_group factory_options = {
    .title = "Conditioning an image or video model",
    .options =
        (const option[]){
            {"config", "FILE", "a tokenizer factory's config, which encodes and pads the text",
             .string = &config_path},
            {"config-index", "N", "which of its tokenizers, from 0, if it has several",
             .integer = &config_index, .max = INT32_MAX},
            {0},
        },
};

static const option_group embed_options = {
    .title = "Output",
    .options =
        (const option[]){
            {"pooling", NULL, "none gives a vector for each token (default: the model's)",
             .field = "pooling"},
            {"dimensions", "N", "keep only the first N numbers; a unit vector stays one",
             .field = "dimensions", .min = 1, .max = INT32_MAX},
            {0},
        },
};

static void write_json(const lq_result *result, lq_pooling pooling, buffer *out) {
    json_write_key(out, "embedding");
    if (pooling == LQ_POOLING_NONE)
        append_json_matrix(out, result->values, result->rows, result->width);
    else
        json_write_floats(out, result->values, result->width);
    if (!result->mask) return;
    json_write_key(out, "attention_mask");
    buffer_append_byte(out, '[');
    for (size_t i = 0; i < result->rows; i++)
        buffer_printf(out, "%s%d", i ? ", " : "", result->mask[i]);
    buffer_append_byte(out, ']');
}

static size_t vector_width(const model_run *run) {
    const lq_request *request = &run->request;
    return request->dimensions ? request->dimensions
                               : lq_embedding_width(run->model, request->pooling);
}

static void write_text(const lq_result *result, buffer *out) {
    for (size_t i = 0; i < result->rows * result->width; i++) {
        if (i) buffer_append_byte(out, i % result->width ? ' ' : '\t');
        append_float(out, result->values[i]);
    }
}

/* Fills up a row of the array that has `written` vectors so far. */
static void end_array_row(const model_run *run, row_item *item, size_t written, size_t least,
                          float filler, buffer *out) {
    size_t count = max_size(written, least);
    size_t width = vector_width(run);
    for (size_t i = written * width; i < count * width; i++) buffer_append(out, BYTES_OF(filler));
    buffer_append(item->note, BYTES_OF(count));
}

static lq_status print_row(model_run *run, row_item *item, const lq_result *result, size_t streamed,
                           buffer *out, lq_error *error) {
    (void)streamed;
    if (padded_length && result->rows > padded_length)
        return fail(error, LQ_ERROR_INPUT,
                    "the row has %zu vectors, and the array has room for %zu", result->rows,
                    padded_length);
    if (run->hooks.header_size) {
        buffer_append(out, float_bytes(result->values, result->rows * result->width));
        end_array_row(run, item, result->rows, padded_length, 0, out);
    } else if (output_settings.json) {
        write_json(result, run->request.pooling, out);
    } else {
        write_text(result, out);
    }
    return LQ_OK;
}

static void write_placeholder(void *context, row_item *item, buffer *out) {
    jobs_begin_skipped_note(item);
    end_array_row(context, item, 0, max_size(padded_length, 1), NAN, out);
}

static lq_status tally(span note, lq_error *error) {
    (void)error;
    size_t count = 0;
    bytes_take(note, &count, sizeof count);
    vectors += count;
    return LQ_OK;
}

static void write_header(void *context, buffer *out) {
    const model_run *run = context;
    size_t width = vector_width(run);
    char header[LQ_NPY_HEADER_SIZE];
    if (padded_length)
        lq_npy_header((size_t[]){vectors / padded_length, padded_length, width}, 3, header);
    else
        lq_npy_header((size_t[]){vectors, width}, 2, header);
    buffer_append(out, BYTES_OF(header));
}

static lq_status choose_tokenizer(invocation *call, lq_factory **factory, lq_error *error) {
    if (!config_path)
        return config_index == LQ_UNSET
                   ? LQ_OK
                   : fail(error, LQ_ERROR_ARGUMENT, "--config-index needs --config");
    TRY(factory_open(call, config_path, factory, error));
    const lq_factory_info *info = lq_factory_get_info(*factory);
    size_t index = config_index == LQ_UNSET && info->count == 1 ? 0 : (size_t)config_index;
    if (index >= info->count)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "give a --config-index below the config's %zu tokenizers", info->count);
    call->request.factory_tokenizer = info->tokenizers[index];
    return LQ_OK;
}

static size_t array_length(const lq_request *request) {
    if (request->pooling != LQ_POOLING_NONE) return 0;
    if (bounds.seq_length || !request->factory_tokenizer) return bounds.seq_length;
    return lq_tokenizer_get_info(request->factory_tokenizer)->max_length;
}

static lq_status embed_rows(invocation *call, model_run *run, lq_error *error) {
    bool to_array = span_ends_with(span_from(output_settings.path), SPAN(".npy"));
    if (to_array && output_settings.json)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "--json, --output-format and --keep-columns can't go with an --output that "
                    "ends in .npy");
    TRY(jobs_open(call, run, error));
    if (to_array) {
        padded_length = array_length(&run->request);
        run->hooks.header_size = LQ_NPY_HEADER_SIZE;
        run->hooks.header = write_header;
        run->hooks.placeholder = write_placeholder;
    }
    return rows_run(call, run->rows, &run->hooks, error);
}

static lq_status embed(invocation *call, lq_error *error) {
    model_run run = {.task = LQ_TASK_EMBED,
                     .keys = "embedding|attention_mask",
                     .print = print_row,
                     .tally = tally};
    lq_factory *factory = NULL;
    lq_status status = choose_tokenizer(call, &factory, error);
    if (status == LQ_OK) status = jobs_close(&run, embed_rows(call, &run, error));
    lq_factory_close(factory);
    return status;
}

const command embed_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Turn texts into vectors",
    .example = "sentence-transformers/all-MiniLM-L6-v2 --input texts.txt --output vectors.npy",
    .common = "prompt-name|text-column|input|output|json|keep-columns|device",
    .unlisted = "label-column|no-speculation",
    .takes_text = true,
    .groups = {JOB_OPTIONS, &recipe_options, &layer_options, &embed_options, &factory_options},
    .run = embed,
};
