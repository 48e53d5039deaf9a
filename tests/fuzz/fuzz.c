#include "fuzz.h"

#include "base/file.h"
#include "base/output.h"
#include "base/size.h"
#include "base/utf8.h"
#include "formats/bytes.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_FILES = 8, LONGEST_NAME = 63 };

static char written[MOST_FILES][LONGEST_NAME + 1];
static size_t written_count;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    arena memory = {0};
    lq_error error = {0};
    lq_status status = fuzz_one((span){(const char *)data, size}, &memory, &error);
    if (status != LQ_OK) {
        require(error.status == status && error.message[0] && !strchr(error.message, '\n'));
        require_utf8(span_from(error.message));
    }
    arena_free(&memory);
    return 0;
}

void fuzz_fail(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    abort();
}

// NOLINTBEGIN(bugprone-reserved-identifier)
void __ubsan_on_report(void);
void __ubsan_get_current_report_data(const char **kind, const char **message, const char **file,
                                     unsigned *line, unsigned *column, char **address);

/* Clang before version 20 reports NULL + 0, as in the end of an empty array, though both compilers
 * define it. So the pointer check is built to go on, and every other report of it ends here. */
__attribute__((visibility("default"))) void __ubsan_on_report(void) {
    const char *kind = NULL, *message = NULL, *file = NULL;
    unsigned line = 0, column = 0;
    __ubsan_get_current_report_data(&kind, &message, &file, &line, &column, &(char *){NULL});
    if (strcmp(kind, "nullptr-with-offset") != 0) fuzz_fail(message, file, (int)line);
}
// NOLINTEND(bugprone-reserved-identifier)

void require_utf8(span text) {
    require(utf8_valid_prefix(text) == text.size);
}

unsigned take_choice(span *input) {
    cursor in = {.rest = *input};
    unsigned choice = (unsigned)take_number(&in, 1);
    *input = in.rest;
    return choice;
}

static void add_file(span name, span contents) {
    if (written_count == MOST_FILES || name.size == 0 || name.size > LONGEST_NAME) return;
    char *path = written[written_count];
    snprintf(path, sizeof written[0], "%.*s", SPAN_ARGS(name));
    if (strchr(path, '/') || path[0] == '.' || path[0] == '\0') return;
    require(file_write(path, contents, NULL) == LQ_OK);
    written_count++;
}

static void remove_files(void) {
    static bool checked;
    if (!checked) { // so that a target run by hand replaces nobody's files
        arena memory = {0};
        const char **names = NULL;
        size_t files_in_working_directory = 0;
        require(folder_list(&memory, ".", &names, &files_in_working_directory, NULL) == LQ_OK);
        require(files_in_working_directory == 0);
        arena_free(&memory);
        checked = true;
    }
    while (written_count) unlink(written[--written_count]);
}

const char *write_file(const char *name, span contents) {
    remove_files();
    add_file(span_from(name), contents);
    return name;
}

span write_folder(span input) {
    const span mark = SPAN("\n==> ");
    span lead = span_slice(input, 0, min_size(span_find(input, mark), input.size));
    remove_files();
    for (size_t at = 0; (at = span_find(input, mark)) != NOT_FOUND;) {
        input = span_after(input, at + mark.size);
        size_t name_end = span_find(input, SPAN("\n"));
        if (name_end == NOT_FOUND) break;
        span rest = span_after(input, name_end + 1);
        add_file(span_slice(input, 0, name_end),
                 span_slice(rest, 0, min_size(span_find(rest, mark), rest.size)));
        input = rest;
    }
    return lead;
}

lq_status run_request(const lq_model *model, const lq_request *request, lq_error *error) {
    lq_scheduler_options options = {.size = sizeof options,
                                    .threads = 1,
                                    .batch_size = 4,
                                    .chunk_size = 8,
                                    .cache_size = 16 << 20};
    lq_scheduler *scheduler = NULL;
    lq_job *job = NULL;
    TRY(lq_scheduler_open(model, &options, &scheduler, error));
    lq_status status = lq_scheduler_submit(scheduler, request, &job, error);
    while (status == LQ_OK && lq_job_result(job)->finish == LQ_FINISH_NONE)
        status = lq_scheduler_step(scheduler, error);
    lq_job_close(job);
    lq_scheduler_close(scheduler);
    return status;
}
