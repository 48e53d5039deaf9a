#include "bulk/translations.h"
#include "io/report.h"
#include "io/stats.h"

#include "base/number.h"

typedef struct likelihood {
    double log_sum;
    size_t tokens;
} likelihood;

static likelihood overall;

static const option_group score_options = {
    .title = "Lengths",
    .options =
        (const option[]){
            {"stride", "N", "score a longer row in windows that move by N tokens",
             .field = "stride", .min = 1, .max = INT32_MAX},
            {0},
        },
};

static double perplexity(likelihood text) {
    return text.tokens ? exp(-text.log_sum / (double)text.tokens) : NAN;
}

static lq_status print_row(model_run *run, row_item *item, const lq_result *result, size_t streamed,
                           buffer *out, lq_error *error) {
    (void)streamed, (void)error;
    likelihood row = {.tokens = result->logprob_count};
    for (size_t i = 0; i < row.tokens; i++) row.log_sum += result->logprobs[i];
    buffer_append(item->note, BYTES_OF(row));
    if (!output_settings.json) {
        append_float(out, (float)perplexity(row));
        return LQ_OK;
    }
    if (results_are_table()) {
        json_write_key(out, "perplexity");
        json_write_float(out, (float)perplexity(row));
    }
    json_write_key(out, "ids");
    json_write_ids(out, result->ids, result->id_count);
    jobs_write_logprobs(run, result, out);
    return LQ_OK;
}

static lq_status tally(span note, lq_error *error) {
    (void)error;
    likelihood row;
    bytes_take(note, &row, sizeof row);
    overall.log_sum += row.log_sum;
    overall.tokens += row.tokens;
    return LQ_OK;
}

static lq_status end(lq_error *error) {
    (void)error;
    stats_number("perplexity", perplexity(overall));
    stats_count("scored_tokens", overall.tokens);
    if (overall.tokens)
        report("perplexity = %.4f over %zu token%s", perplexity(overall), overall.tokens,
               plural(overall.tokens));
    return LQ_OK;
}

static lq_status score_rows(invocation *call, model_run *run, lq_error *error) {
    TRY(jobs_open(call, run, error));
    return rows_run(call, run->rows, &run->hooks, error);
}

static lq_status score(invocation *call, lq_error *error) {
    model_run run = {.task = LQ_TASK_SCORE,
                     .keys = "perplexity|ids|logprobs|top_ids|top_logprobs",
                     .print = print_row,
                     .tally = tally,
                     .end = end};
    return jobs_close(&run, score_rows(call, &run, error));
}

const command score_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Give each token's log-probability, and the perplexity",
    .example = "openai-community/gpt2 --input texts.txt",
    .common = "stride|input|output|json|keep-columns",
    .unlisted = OF_CLASSIFIERS "|no-speculation",
    .takes_text = true,
    .groups = {JOB_OPTIONS, &score_options, &language_options, &alternative_options},
    .run = score,
};
