/* Text, JSON Lines and tables, with their encodings, gzip and labels. */
#include "fuzz.h"

static void check_row(lq_rows *rows, const lq_row *row) {
    const span classes[] = {SPAN("bad"), SPAN("good")};
    require(row->error || row->text.data || row->ids || row->json.data);
    require_utf8(row->text);
    require_utf8(row->text_pair);
    require_utf8(row->label);
    double label = 0;
    lq_rows_label(rows, row, NULL, 0, &label, NULL);
    if (lq_rows_label(rows, row, classes, 2, &label, NULL) == LQ_OK)
        require(isnan(label) || label == 0 || label == 1);
}

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    (void)memory;
    static const char *const names[] = {"a.csv", "a.tsv", "a.jsonl", "a.txt"};
    unsigned choice = take_choice(&input);
    lq_rows_options options = LQ_ROWS_OPTIONS_INIT;
    options.no_header = choice & 4;
    options.task = choice & 8 ? "mrpc" : NULL;
    options.text_column = choice & 16 ? "1" : NULL;
    options.label_column = choice & 32 ? "y" : NULL;
    options.quotes = choice & 64 ? "plain" : NULL;
    options.encoding = choice & 128 ? "GBK" : NULL;
    lq_rows *rows = NULL;
    lq_status status = lq_rows_open(write_file(names[choice % 4], input), &options, &rows, error);
    for (size_t count = 1, line = 0; status == LQ_OK && count;) {
        const lq_row *batch = NULL;
        status = lq_rows_read(rows, 3, &batch, &count, error);
        for (size_t i = 0; i < count; line = batch[i++].line) {
            require(batch[i].line > line);
            check_row(rows, &batch[i]);
        }
    }
    lq_rows_close(rows);
    return status;
}
