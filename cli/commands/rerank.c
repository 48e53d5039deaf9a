/* No row can be written before the last is scored, so each leaves its line in a note. */
#include "bulk/jobs.h"

#include "base/number.h"

static const char *query;
static size_t top_n;

static const option_group rerank_options = {
    .title = "Ranking",
    .options =
        (const option[]){
            {"query", "TEXT", "the rows are documents; without it, each is a query and a document",
             .string = &query},
            {"top-n", "N", "give only the N best", .mistaken_for = "top-k", .size = &top_n,
             .min = 1},
            {0},
        },
};

static struct {
    arena memory;
    ARRAY(span) lines;
    ARRAY(float) scores;
} ranked;

static void adjust(lq_request *request) {
    if (!query || request->ids) return;
    if (!request->text_pair.data) request->text_pair = request->text;
    request->text = span_from(query);
}

static void write_line(const row_item *item, const lq_result *result, buffer *out) {
    if (!output_settings.json) {
        buffer_printf(out, "%zu\t", item->index);
        append_float(out, result->score);
        buffer_append_byte(out, '\t');
        append_one_line(out, item->row->text_pair.data ? item->row->text_pair : item->row->text);
        return;
    }
    buffer_printf(out, "{\"index\": %zu, \"score\": ", item->index);
    json_write_float(out, result->score);
    results_write_input(item->object, item->kept, out);
    buffer_append_byte(out, '}');
}

static lq_status note_row(model_run *run, row_item *item, const lq_result *result, size_t streamed,
                          buffer *out, lq_error *error) {
    (void)run, (void)streamed, (void)out, (void)error;
    buffer_append(item->note, BYTES_OF(result->score));
    write_line(item, result, item->note);
    return LQ_OK;
}

static lq_status tally(span note, lq_error *error) {
    float score = 0;
    span line = bytes_take(note, &score, sizeof score);
    line.data = arena_string(&ranked.memory, line);
    bool kept = line.data && array_push(&ranked.lines, line) && array_push(&ranked.scores, score);
    return kept ? LQ_OK : fail_memory(error);
}

static lq_status end(lq_error *error) {
    size_t count = ranked.scores.count;
    size_t *order = arena_new(&ranked.memory, size_t, count + 1);
    if (!order) return fail_memory(error);
    lq_rank(ranked.scores.items, count, order);
    buffer out = {0};
    for (size_t i = 0; i < (top_n ? min_size(top_n, count) : count); i++) {
        buffer_append(&out, ranked.lines.items[order[i]]);
        buffer_append_byte(&out, '\n');
    }
    return results_and_free(&out, error);
}

static lq_status rerank_rows(invocation *call, model_run *run, lq_error *error) {
    if (call->text_count && !query)
        return fail(error, LQ_ERROR_ARGUMENT, "give the --query to rank these documents for");
    TRY(jobs_open(call, run, error));
    run->hooks.own_output = true;
    return rows_run(call, run->rows, &run->hooks, error);
}

static lq_status rerank(invocation *call, lq_error *error) {
    model_run run = {.task = LQ_TASK_RERANK,
                     .keys = "index|score",
                     .print = note_row,
                     .adjust = adjust,
                     .tally = tally,
                     .end = end};
    lq_status status = rerank_rows(call, &run, error);
    arena_free(&ranked.memory);
    array_free(&ranked.lines);
    array_free(&ranked.scores);
    return jobs_close(&run, status);
}

const command rerank_command = {
    .usage = "MODEL [DOCUMENT...]",
    .summary = "Order documents by how well they suit a query",
    .example = "cross-encoder/ms-marco-MiniLM-L6-v2 --query \"ferry times\" --input pages.txt",
    .common = "query|top-n|input|output|json|keep-columns",
    .unlisted = OF_CLASSIFIERS "|resume|no-speculation",
    .takes_text = true,
    .groups = {JOB_OPTIONS, &recipe_options, &rerank_options},
    .run = rerank,
};
