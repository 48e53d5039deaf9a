/* A temporary folder, which a group of tests makes with scratch_open and removes with
 * scratch_close. The paths that these give last as long as it does. */
#pragma once

#include "unit.h"

#include "base/file.h"
#include "base/output.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static struct {
    arena memory;
    char *folder;
} scratch;

static inline int scratch_open(__attribute__((unused)) void **state) {
    const char *root = getenv("TMPDIR");
    scratch.folder = path_join(&scratch.memory, root ? root : "/tmp", "loquo-test-XXXXXX");
    return mkdtemp(scratch.folder) ? 0 : -1;
}

static inline int scratch_remove(const char *path, const struct stat *facts, int kind,
                                 struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static inline int scratch_close(__attribute__((unused)) void **state) {
    int result = nftw(scratch.folder, scratch_remove, 8, FTW_DEPTH | FTW_PHYS);
    arena_free(&scratch.memory);
    return result;
}

/* A test with a folder of its own. */
#define scratch_test(name) cmocka_unit_test_setup_teardown(name, scratch_open, scratch_close)

static inline const char *scratch_path(const char *name) {
    return path_join(&scratch.memory, scratch.folder, name);
}

/* Creates the folders in `name` too. */
static inline const char *scratch_write(const char *name, span contents) {
    lq_error error;
    const char *path = scratch_path(name);
    assert_ok(folder_create(path_parent(&scratch.memory, path), &error));
    assert_ok(file_write(path, contents, &error));
    return path;
}

static inline span read_whole(const char *path) {
    lq_error error;
    span contents = {0};
    assert_ok(file_read(&scratch.memory, path, SIZE_MAX, &contents, &error));
    return contents;
}
