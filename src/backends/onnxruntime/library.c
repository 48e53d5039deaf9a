#include "backends/onnxruntime/library.h"

#include "base/buffer.h"
#include "base/file.h"
#include "base/size.h"

#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <stdlib.h>

#define VARIABLE "LOQUO_ONNXRUNTIME"

enum { INTERFACE_VERSION = 18 }; /* that of release 1.18 */

struct ort_library ort;

typedef struct entry_points {
    void *const *(*table_of)(uint32_t version);
    const char *(*version)(void);
} entry_points;

lq_status ort_check(ort_status *outcome, lq_error *error) {
    if (!outcome) return LQ_OK;
    span message = span_trim(span_from(ort.GetErrorMessage(outcome)));
    bool memory = span_find(message, SPAN("bad_alloc")) != NOT_FOUND ||
                  span_find(message, SPAN("Failed to allocate")) != NOT_FOUND;
    lq_status status = memory ? LQ_ERROR_MEMORY : LQ_ERROR_FORMAT;
    error_set(error, status, "ONNX Runtime: %.*s", (int)min_size(message.size, 800), message.data);
    ort.ReleaseStatus(outcome);
    return status;
}

/* The first file that matches `pattern` under `folder`, or NULL. */
static const char *find_under(arena *memory, span folder, const char *pattern) {
    buffer whole = {0};
    for (size_t i = 0; i < folder.size; i++)
        buffer_printf(&whole, "%s%c", strchr("*?[\\", folder.data[i]) ? "\\" : "", folder.data[i]);
    buffer_printf(&whole, "/%s", pattern);
    glob_t matches = {0};
    bool any = glob(buffer_string(&whole), 0, NULL, &matches) == 0;
    const char *found = any ? arena_string(memory, span_from(matches.gl_pathv[0])) : NULL;
    globfree(&matches);
    buffer_free(&whole);
    return found;
}

/* The library in pip's package, for the first Python on the PATH that has one. */
static const char *find_in_python(arena *memory) {
    const char *found = NULL;
    for (const char *rest = secure_getenv("PATH"); rest && *rest && !found;) {
        span folder = {rest, strcspn(rest, ":")};
        rest += folder.size + (rest[folder.size] == ':');
        if (span_starts_with(folder, SPAN("/")))
            found = find_under(memory, folder,
                               "../lib*/python3*/*-packages/onnxruntime/capi/libonnxruntime.so*");
    }
    return found;
}

static lq_status open_library(arena *memory, void **handle, lq_error *error) {
    const char *named = secure_getenv(VARIABLE), *path = NULL;
    if (named && *named) {
        path = path_is_folder(named) ? find_under(memory, span_from(named), "libonnxruntime.so*")
                                     : named;
        if (!path) return fail(error, LQ_ERROR_IO, VARIABLE ": %s has no libonnxruntime.so", named);
    } else {
        *handle = dlopen("libonnxruntime.so.1", RTLD_NOW);
        if (!*handle) *handle = dlopen("libonnxruntime.so", RTLD_NOW);
        if (*handle) return LQ_OK;
        path = find_in_python(memory);
    }
    if (!path)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "running an export needs ONNX Runtime: `pip install onnxruntime` (or "
                    "onnxruntime-gpu or onnxruntime-cann), or set " VARIABLE
                    " to its libonnxruntime.so");
    *handle = dlopen(path, RTLD_NOW);
    if (*handle) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED, "ONNX Runtime can't be loaded (see " VARIABLE "): %s",
                dlerror());
}

static lq_status read_table(void *handle, lq_error *error) {
    const entry_points *(*get_entry_points)(void) = NULL;
    void *address = dlsym(handle, "OrtGetApiBase");
    if (!address)
        return fail(error, LQ_ERROR_UNSUPPORTED, "this is not ONNX Runtime (see " VARIABLE "): %s",
                    dlerror());
    memcpy(&get_entry_points, &address, sizeof address);
    ort.version = get_entry_points()->version();
    // Asked for a table that it lacks, it would print.
    bool old = strverscmp(ort.version, "1.18") < 0;
    void *const *table = old ? NULL : get_entry_points()->table_of(INTERFACE_VERSION);
    if (!table)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "ONNX Runtime %s is too old: loquo needs 1.%d or later", ort.version,
                    INTERFACE_VERSION);
#define TAKE(place, result, name, ...) memcpy(&ort.name, &table[place], sizeof *table);
    ORT_FUNCTIONS(TAKE)
#undef TAKE
    return LQ_OK;
}

static lq_status start(arena *memory, lq_error *error) {
    // loquo uses no network. The call below comes too late to stop the first report to its maker.
    if (setenv("ORT_DISABLE_TELEMETRY", "1", false) != 0) return fail_memory(error);
    void *handle = NULL;
    TRY(open_library(memory, &handle, error));
    TRY(read_table(handle, error));
    TRY(ORT(GetAllocatorWithDefaultOptions, &ort.allocator));
    TRY(ORT(CreateEnv, ORT_LOG_FATAL, "loquo", &ort.environment));
    return ORT(DisableTelemetryEvents, ort.environment);
}

lq_status ort_load(lq_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    arena memory = {0};
    pthread_mutex_lock(&lock);
    lq_status status = ort.environment ? LQ_OK : start(&memory, error);
    pthread_mutex_unlock(&lock);
    arena_free(&memory);
    return status;
}
