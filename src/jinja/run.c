#include "jinja/run.h"

#include <stdarg.h>
#include <stdio.h>

enum { BYTES_PER_STEP = 32, FIRST_CAPACITY = 4 };

lq_status jinja_attempt(jinja *run, void (*work)(jinja *, void *), void *context) {
    if (setjmp(run->escape)) return run->status;
    work(run, context);
    return buffer_status(run->text, run->error);
}

void jinja_stop(jinja *run, lq_status status, const char *format, ...) {
    char cause[sizeof run->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    run->status = fail(run->error, status, "line %zu: %s", run->line, cause);
    longjmp(run->escape, 1);
}

static _Noreturn void out_of_memory(jinja *run) {
    run->status = fail_memory(run->error);
    longjmp(run->escape, 1);
}

static void reserve(jinja *run, size_t bytes) {
    run->allocated = checked_add(run->allocated, bytes);
    if (run->allocated > JINJA_MAX_MEMORY)
        jinja_fail(run, "needs more than %d MiB of memory", JINJA_MAX_MEMORY >> 20);
}

void *jinja_allocate(jinja *run, size_t count, size_t size) {
    reserve(run, checked_multiply(count, size));
    void *items = arena_alloc(run->memory, count, size);
    if (!items) out_of_memory(run);
    return items;
}

void *jinja_grow(jinja *run, void *items, size_t count, size_t size) {
    if (!items) return jinja_allocate(run, FIRST_CAPACITY, size);
    bool full = count >= FIRST_CAPACITY && (count & (count - 1)) == 0;
    return full ? memcpy(jinja_allocate(run, 2 * count, size), items, count * size) : items;
}

void jinja_spend(jinja *run, size_t steps) {
    run->steps = checked_add(run->steps, steps);
    if (run->steps > JINJA_MAX_STEPS) jinja_fail(run, "takes more than %d steps", JINJA_MAX_STEPS);
}

void jinja_spend_bytes(jinja *run, size_t bytes) {
    jinja_spend(run, bytes / BYTES_PER_STEP);
}

void jinja_descend(jinja *run) {
    jinja_spend(run, 1);
    if (++run->depth > run->max_depth) jinja_fail(run, "nests more than %zu deep", run->max_depth);
}

void jinja_ascend(jinja *run) {
    run->depth--;
}

static void check_room(jinja *run, size_t extra) {
    if (run->text->failed) out_of_memory(run);
    if (checked_add(run->text->size, extra) > JINJA_MAX_OUTPUT)
        jinja_fail(run, "writes more than %d MiB of text", JINJA_MAX_OUTPUT >> 20);
}

void jinja_put(jinja *run, span text) {
    check_room(run, text.size);
    buffer_append(run->text, text);
}

void jinja_put_string(jinja *run, const char *text) {
    jinja_put(run, span_from(text));
}

void jinja_put_repeated(jinja *run, span text, int64_t times) {
    if (times <= 0 || !text.size) return;
    check_room(run, checked_multiply(text.size, (size_t)times));
    while (times--) buffer_append(run->text, text);
}

size_t jinja_mark(const jinja *run) {
    return run->text->size;
}

span jinja_take(jinja *run, size_t mark) {
    check_room(run, 0);
    span built = span_after(buffer_span(run->text), mark);
    reserve(run, built.size + 1);
    built.data = arena_string(run->memory, built);
    if (!built.data) out_of_memory(run);
    run->text->size = mark;
    return built;
}
