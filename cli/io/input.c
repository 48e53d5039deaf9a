#include "io/input.h"

#include "bulk/ranks.h"
#include "io/report.h"

#include "base/file.h"

#include <stdio.h>
#include <unistd.h>

struct input_settings input_settings = {.reader = LQ_ROWS_OPTIONS_INIT};

const option_group row_options = {
    .title = "Input",
    .options =
        (const option[]){
            {"input", "FILE", "read rows from this file, or folder of Parquet; - is standard input",
             .string = &input_settings.path, .incidental = true},
            {"input-format", "txt|jsonl|tsv|csv|parquet",
             "default: by the extension, otherwise txt", .string = &input_settings.reader.format},
            {"encoding", "NAME", "the input's encoding, such as windows-1252 (default: UTF-8)",
             .string = &input_settings.reader.encoding},
            {"data-dir", "DIR", "read rows from a data set's folder",
             .string = &input_settings.data_dir, .incidental = true},
            {"split", "NAME", "the file to read in that folder (default: dev)",
             .string = &input_settings.reader.split},
            {"task", "NAME", "a GLUE layout, such as sst-2 (default: by the header)",
             .string = &input_settings.reader.task},
            {"text-column", "COLUMN", "a name in the table's header, or a number from 0",
             .string = &input_settings.reader.text_column},
            {"text-template", "TEXT", "make the text from columns, in Jinja: Review: {{ review }}",
             .string = &input_settings.reader.text_template},
            {"pair-column", "COLUMN", "the column of the second text",
             .string = &input_settings.reader.pair_column},
            {"label-column", "COLUMN", "the column of the label",
             .string = &input_settings.reader.label_column},
            {"no-header", NULL, "the table's first line is a row",
             .sets = &input_settings.reader.no_header},
            {"quotes", "csv|plain",
             "whether a table's quotes enclose cells or are text (default: by the file)",
             .string = &input_settings.reader.quotes},
            {0},
        },
};

const option_group input_options = {
    .title = "Long jobs",
    .options =
        (const option[]){
            {"resume", NULL, "go on from where an interrupted run stopped",
             .sets = &input_settings.resume, .incidental = true},
            {"on-error", "stop|skip", "what a bad row does (default: stop)",
             .choice = &input_settings.on_error, .incidental = true},
            {0},
        },
    .brings = &row_options,
};

const option_group label_options = {
    .title = "Input",
    .options =
        (const option[]){
            {"labels", "A,B,...", "the names of the classes, in order",
             .string = &input_settings.labels},
            {0},
        },
};

lq_status input_labels(invocation *call, const lq_text **names, size_t *count, lq_error *error) {
    const char *rest = input_settings.labels;
    if (!rest) return LQ_OK;
    *count = 1;
    for (const char *at = rest; *at; at++) *count += *at == ',';
    lq_text *given = arena_new(&call->memory, lq_text, *count);
    if (!given) return fail_memory(error);
    for (size_t i = 0; i < *count; i++) {
        size_t size = strcspn(rest, ",");
        given[i] = span_trim((span){rest, size});
        if (!given[i].size) return fail(error, LQ_ERROR_ARGUMENT, "--labels: a name is empty");
        rest += size + 1;
    }
    *names = given;
    return LQ_OK;
}

bool input_named(const invocation *call) {
    return call->text_count || input_settings.path || input_settings.data_dir;
}

/* A bare word such as "notes" is too likely to be meant as text. */
static void warn_of_file_names(const invocation *call) {
    for (size_t i = 0; i < call->text_count; i++) {
        const char *text = call->texts[i];
        if (!strpbrk(text, "./") || !path_is_file(text)) continue;
        report("loquo: taking \"%s\" for TEXT: to read the file of that name, give --input %s",
               text, text);
        return;
    }
}

static lq_status open_texts(invocation *call, lq_rows **rows, lq_error *error) {
    lq_text *texts = arena_new(&call->memory, lq_text, call->text_count);
    if (!texts) return fail_memory(error);
    for (size_t i = 0; i < call->text_count; i++) texts[i] = span_from(call->texts[i]);
    return lq_rows_open_texts(texts, call->text_count, rows, error);
}

lq_status input_open(invocation *call, lq_rows **rows, lq_error *error) {
    const char *file = input_settings.path, *folder = input_settings.data_dir;
    *rows = NULL;
    if (!!call->text_count + !!file + !!folder > 1)
        return fail(error, LQ_ERROR_ARGUMENT, "give only one of TEXT, --input and --data-dir");
    if (call->text_count &&
        (input_settings.reader.keep_columns || input_settings.reader.text_template))
        return fail(error, LQ_ERROR_ARGUMENT,
                    "TEXT has no columns for --keep-columns or --text-template: give --input FILE");
    if (!ranks_is_first()) return lq_rows_open_texts(NULL, 0, rows, error);
    if (!input_named(call) && isatty(STDIN_FILENO))
        return fail(error, LQ_ERROR_ARGUMENT, "no rows: give TEXT, --input FILE or --data-dir DIR");
    warn_of_file_names(call);
    if (call->text_count) return open_texts(call, rows, error);
    return lq_rows_open(file ? file : folder ? folder : "-", &input_settings.reader, rows, error);
}

lq_status input_spool(const invocation *call, lq_error *error) {
    const char *path = input_settings.path;
    bool is_stdin = path ? strcmp(path, "-") == 0 : !input_named(call) && !isatty(STDIN_FILENO);
    if (!is_stdin && (!path || !path_exists(path) || path_is_file(path) || path_is_folder(path)))
        return LQ_OK;
    if (is_stdin) file_announce_read("-");
    FILE *in = is_stdin ? stdin : fopen(path, "rb");
    if (!in) return fail_errno(error, path);
    FILE *copy = tmpfile();
    char block[1 << 16];
    for (size_t size = 0; copy && (size = fread(block, 1, sizeof block, in)) > 0;)
        if (fwrite(block, 1, size, copy) < size) break;
    bool copied = copy && feof(in) && fflush(copy) == 0 && dup2(fileno(copy), STDIN_FILENO) >= 0 &&
                  lseek(STDIN_FILENO, 0, SEEK_SET) == 0;
    lq_status status = copied ? LQ_OK : fail_errno(error, "copying the input to read it twice");
    if (copy) fclose(copy);
    if (!is_stdin) fclose(in);
    input_settings.path = "-";
    return status;
}

lq_status input_reopen(invocation *call, lq_rows **rows, lq_error *error) {
    lq_rows_close(*rows);
    if (input_settings.path && strcmp(input_settings.path, "-") == 0)
        lseek(STDIN_FILENO, 0, SEEK_SET);
    return input_open(call, rows, error);
}
