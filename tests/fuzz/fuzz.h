/* What the fuzz targets share. A target defines fuzz_one, and its seeds are listed in seeds.py. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* The arena is freed afterwards. Bad input must give an error, and the error is checked. */
lq_status fuzz_one(span input, arena *memory, lq_error *error);

/* A property that holds for every input. */
#define require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

void require_utf8(span text);

/* Runs it to its end, on one thread and with a small cache. */
lq_status run_request(const lq_model *model, const lq_request *request, lq_error *error);

/* Takes the input's first byte, to choose among options. */
unsigned take_choice(span *input);
/* Each of these first empties the working directory, which run.py made for this purpose. */
const char *write_file(const char *name, span contents);
/* The input is files end to end, each after a line such as "==> config.json". Gives what comes
 * before the first. */
span write_folder(span input);
