/* Text, JSON Lines and tables, with their encodings, gzip and labels. A pair is scored by BLEU. */
#include "fuzz.h"

#include "base/json.h"

static void check_json_round_trip(span text, arena *memory) {
    const json *value = NULL;
    buffer first = {0}, second = {0};
    require(json_parse(memory, text, &value, NULL) == LQ_OK);
    json_write(&first, value);
    require(json_parse(memory, buffer_span(&first), &value, NULL) == LQ_OK);
    json_write(&second, value);
    require(span_equal(buffer_span(&first), buffer_span(&second)));
    buffer_free(&first);
    buffer_free(&second);
}

static void check_bleu(const lq_row *row) {
    size_t choice = row->text.size;
    lq_meter_options options = {sizeof options, NULL, choice & 1 ? "intl" : "13a", choice & 2};
    lq_meter *meter = NULL;
    const lq_metrics *metrics = NULL;
    require(lq_meter_open(&options, &meter, NULL) == LQ_OK);
    require(lq_meter_add_translation(meter, row->text, row->text_pair, NULL) == LQ_OK);
    require(lq_meter_read(meter, &metrics, NULL) == LQ_OK);
    require(metrics->bleu >= 0 && metrics->bleu <= 100);
    lq_meter_close(meter);
}

static void check_row(lq_rows *rows, const lq_row *row, arena *memory) {
    const span classes[] = {SPAN("bad"), SPAN("good")};
    require(row->error || row->text.data || row->ids || row->json.data);
    require_utf8(row->text);
    require_utf8(row->text_pair);
    require_utf8(row->label);
    double label = 0;
    lq_rows_label(rows, row, NULL, 0, &label, NULL);
    if (lq_rows_label(rows, row, classes, 2, &label, NULL) == LQ_OK)
        require(isnan(label) || label == 0 || label == 1);
    if (row->json.data) check_json_round_trip(row->json, memory);
    span kept = lq_rows_kept(rows, row);
    if (kept.data) check_json_round_trip(kept, memory);
    if (row->text.data && row->text_pair.data) check_bleu(row);
}

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    static const char *const names[] = {"a.csv", "a.tsv", "a.jsonl", "a.txt"};
    unsigned choice = take_choice(&input);
    lq_rows_options options = LQ_ROWS_OPTIONS_INIT;
    options.no_header = choice & 4;
    options.task = choice & 8 ? "mrpc" : NULL;
    options.text_column = choice & 16 ? "1" : NULL;
    options.label_column = choice & 32 ? "y" : NULL;
    options.quotes = choice & 64 ? "plain" : NULL;
    options.encoding = choice & 128 ? "GBK" : NULL;
    // The byte has no bit left, and a wider choice would spoil the saved findings.
    options.keep_columns = (const char *[]){NULL, "all", "text,1"}[input.size % 3];
    if (input.size % 4 == 0 && !options.text_column) options.text_template = "{{ text }}{{ row }}";
    lq_rows *rows = NULL;
    lq_status status = lq_rows_open(write_file(names[choice % 4], input), &options, &rows, error);
    for (size_t count = 1, line = 0; status == LQ_OK && count;) {
        const lq_row *batch = NULL;
        status = lq_rows_read(rows, 3, &batch, &count, error);
        for (size_t i = 0; i < count; line = batch[i++].line) {
            require(batch[i].line > line);
            check_row(rows, &batch[i], memory);
        }
    }
    lq_rows_close(rows);
    return status;
}
