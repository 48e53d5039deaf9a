#include "io/reads.h"

#include "base/file.h"
#include "base/size.h"

#include <assert.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_OUTPUTS = 32 };

typedef struct output_file {
    const char *option; /* NULL for standard output */
    const char *path;
    dev_t device;
    ino_t inode;
} output_file;

static struct {
    pthread_mutex_t lock;
    output_file outputs[MOST_OUTPUTS];
    size_t count;
    bool ignoring;
    buffer *collected;
    lq_error collision;
} reads = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void compare_with_outputs(const char *path) {
    bool standard = strcmp(path, "-") == 0;
    struct stat facts;
    if (!reads.count || (standard ? fstat(STDIN_FILENO, &facts) : stat(path, &facts)) != 0) return;
    for (const output_file *out = reads.outputs; out < reads.outputs + reads.count; out++) {
        if (out->device != facts.st_dev || out->inode != facts.st_ino) continue;
        const char *input = standard ? "on standard input" : path;
        if (out->option)
            error_set(&reads.collision, LQ_ERROR_ARGUMENT, "%s %s would replace the input %s",
                      out->option, out->path, input);
        else
            error_set(&reads.collision, LQ_ERROR_ARGUMENT,
                      "standard output would be written into the input %s", input);
    }
}

static void observe(const char *path) {
    pthread_mutex_lock(&reads.lock);
    if (!reads.ignoring) compare_with_outputs(path);
    if (reads.collected) buffer_append(reads.collected, (span){path, strlen(path) + 1});
    pthread_mutex_unlock(&reads.lock);
}

void reads_watch(void) {
    file_observer = observe;
}

static void add_output(const char *option, const char *path, const struct stat *facts) {
    assert(reads.count < MOST_OUTPUTS);
    if (S_ISREG(facts->st_mode))
        reads.outputs[reads.count++] = (output_file){
            .option = option, .path = path, .device = facts->st_dev, .inode = facts->st_ino};
}

void reads_note_output(const char *option, const char *path) {
    static const char *const endings[] = {"", ".partial", ".partial.new", ".resume"};
    if (!path || strcmp(path, "-") == 0) return;
    char target[PATH_MAX], name[PATH_MAX + 16];
    const char *stem = realpath(path, target) ? target : path;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct stat facts;
        snprintf(name, sizeof name, "%s%s", stem, endings[i]);
        if (stat(name, &facts) == 0) add_output(option, path, &facts);
    }
}

void reads_note_standard_output(void) {
    struct stat facts;
    if (fstat(STDOUT_FILENO, &facts) == 0) add_output(NULL, NULL, &facts);
}

lq_status reads_check(lq_error *error) {
    pthread_mutex_lock(&reads.lock);
    lq_status status = reads.collision.status;
    if (status != LQ_OK && error) *error = reads.collision;
    pthread_mutex_unlock(&reads.lock);
    return status;
}

void reads_ignore(bool on) {
    pthread_mutex_lock(&reads.lock);
    reads.ignoring = on;
    pthread_mutex_unlock(&reads.lock);
}

void reads_collect(buffer *paths) {
    pthread_mutex_lock(&reads.lock);
    reads.collected = paths;
    pthread_mutex_unlock(&reads.lock);
}
