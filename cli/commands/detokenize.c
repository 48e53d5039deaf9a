#include "bulk/runner.h"
#include "io/input.h"
#include "io/results.h"
#include "options/tokenizers.h"

#include "base/number.h"

typedef ARRAY(int32_t) id_list;

static lq_decode_options settings = {.size = sizeof settings};

static const option_group detokenize_options = {
    .title = "Text",
    .options =
        (const option[]){
            {"skip-special-tokens", NULL, "leave out tokens such as BOS",
             .sets = &settings.skip_special_tokens},
            {"keep-special-tokens", NULL, "spell them out (the default)",
             .clears = &settings.skip_special_tokens},
            {"keep-spaces", NULL, "don't apply the tokenizer's clean_up_tokenization_spaces",
             .sets = &settings.keep_spaces},
            {0},
        },
};

typedef struct detokenizing {
    lq_decoder *decoder;
    id_list ids;
    buffer text;
} detokenizing;

static bool is_separator(char byte) {
    return byte && strchr(" \t,[]", byte);
}

/* Takes ids as `tokenize` or Python prints them. */
static lq_status parse_ids(span text, id_list *ids, lq_error *error) {
    ids->count = 0;
    for (size_t begin = 0, end = 0; begin < text.size; begin = ++end) {
        while (end < text.size && !is_separator(text.data[end])) end++;
        span word = span_slice(text, begin, end);
        int64_t id = 0;
        if (word.size == 0) continue;
        if (!parse_integer(word, &id) || id < 0 || id > INT32_MAX)
            return fail(error, LQ_ERROR_INPUT, "\"%.*s\" is not a token id", SPAN_ARGS(word));
        if (!array_push(ids, (int32_t)id)) return fail_memory(error);
    }
    return LQ_OK;
}

static lq_status decode(detokenizing *job, const int32_t *ids, size_t count, lq_error *error) {
    span piece = {0};
    job->text.size = 0;
    lq_status status = lq_decoder_push(job->decoder, ids, count, &piece, error);
    buffer_append(&job->text, piece);
    // A failed row is finished too, so that the next starts afresh.
    lq_status finished = lq_decoder_finish(job->decoder, &piece, status == LQ_OK ? error : NULL);
    buffer_append(&job->text, piece);
    TRY(status);
    TRY(finished);
    return buffer_status(&job->text, error);
}

static lq_status result(void *context, row_item *item, buffer *out, lq_error *error) {
    detokenizing *job = context;
    const lq_row *row = item->row;
    if (row->ids) {
        TRY(decode(job, row->ids, row->id_count, error));
    } else {
        if (!row->text.data) return fail(error, LQ_ERROR_INPUT, "the row has no input_ids");
        TRY(parse_ids(row->text, &job->ids, error));
        TRY(decode(job, job->ids.items, job->ids.count, error));
    }
    if (output_settings.json) {
        json_write_key(out, "text");
        json_write_string(out, buffer_span(&job->text));
    } else {
        append_one_line(out, buffer_span(&job->text));
    }
    return LQ_OK;
}

static lq_status decode_rows(invocation *call, lq_rows *rows, const lq_factory_info *list,
                             lq_error *error) {
    if (list->count > 1)
        return fail(error, LQ_ERROR_ARGUMENT, "--config lists several tokenizers: give one");
    detokenizing job = {0};
    TRY(lq_decoder_open(list->tokenizers[0], &settings, &job.decoder, error));
    lq_status status =
        rows_run(call, rows, &(row_task){.context = &job, .keys = "text", .result = result}, error);
    lq_decoder_close(job.decoder);
    array_free(&job.ids);
    buffer_free(&job.text);
    return status;
}

static lq_status run(invocation *call, lq_error *error) {
    lq_rows *rows = NULL;
    tokenizers opened = {0};
    lq_status status = input_open(call, &rows, error);
    if (status == LQ_OK) status = tokenizers_open(call, &opened, error);
    if (status == LQ_OK) status = decode_rows(call, rows, &opened.list, error);
    tokenizers_close(&opened);
    lq_rows_close(rows);
    return status;
}

const command detokenize_command = {
    .usage = "MODEL [IDS...]",
    .summary = "Turn token ids into text",
    .example = "openai-community/gpt2 \"7571 29036 458 5700\"",
    .common = "skip-special-tokens|input|output|json",
    .unlisted = "task|pair-column|label-column",
    .takes_text = true,
    .groups = {&detokenize_options, &config_options, &input_options, &result_options},
    .run = run,
};
