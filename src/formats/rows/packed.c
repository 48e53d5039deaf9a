/* A folder of packed rows, read back one document at a time. */
#include "base/file.h"
#include "base/file_watch.h"
#include "formats/npy.h"
#include "formats/rows/reader.h"
#include "formats/rows/stream.h"

enum { IDS, POSITIONS, MASK, ARRAY_COUNT, RELEASE_EVERY = 1 << 18 };

static const char *const names[ARRAY_COUNT] = {"input_ids.npy", "position_ids.npy",
                                               "attention_mask.npy"};

typedef struct packed {
    file_watch watches[ARRAY_COUNT];
    span files[ARRAY_COUNT];
    tensor arrays[ARRAY_COUNT];
    size_t next; // element
    size_t released;
    size_t documents;
} packed;

bool packed_is_folder(const char *path) {
    return folder_has(path, names[IDS]);
}

static lq_status read_document(lq_rows *rows, size_t begin, lq_row *row, lq_error *error) {
    const packed *p = rows->state;
    int32_t *ids = arena_new(&rows->batch_memory, int32_t, row->id_count);
    if (!ids) return fail_memory(error);
    for (size_t i = 0; i < row->id_count; i++) {
        double id = tensor_read(&p->arrays[IDS], begin + i);
        if (!(id >= 0 && id <= INT32_MAX)) return fail(error, LQ_ERROR_INPUT, "%g is no id", id);
        if (tensor_read(&p->arrays[POSITIONS], begin + i) != (double)i)
            return fail(error, LQ_ERROR_INPUT, "its position_ids do not count up from 0");
        ids[i] = (int32_t)id;
    }
    row->ids = ids;
    return LQ_OK;
}

static lq_status check_unchanged(const packed *p, lq_error *error) {
    for (size_t i = 0; i < ARRAY_COUNT; i++)
        if (file_watch_changed(&p->watches[i]))
            return in_context(error, fail_changed(error), "%s", names[i]);
    return LQ_OK;
}

static lq_status packed_read(lq_rows *rows, lq_row *row, lq_error *error) {
    packed *p = rows->state;
    if (rows->batch.count == 0) TRY(check_unchanged(p, error));
    if (p->next - p->released > RELEASE_EVERY) {
        for (size_t i = 0; i < ARRAY_COUNT; i++) file_release(p->files[i]);
        p->released = p->next;
    }
    const tensor *mask = &p->arrays[MASK];
    size_t total = tensor_elements(mask);
    while (p->next < total && tensor_read(mask, p->next) == 0) p->next++;
    if (p->next == total) return LQ_OK;
    size_t begin = p->next;
    double document = tensor_read(mask, begin);
    do p->next++;
    while (p->next % mask->shape[1] && tensor_read(mask, p->next) == document);
    rows->info.progress = (double)p->next / (double)total;
    row->line = ++p->documents;
    row->id_count = p->next - begin;
    return read_document(rows, begin, row, error);
}

static void packed_close(void *state) {
    packed *p = state;
    for (size_t i = 0; i < ARRAY_COUNT; i++) file_unmap(p->files[i]);
}

lq_status packed_start(lq_rows *rows, const char *folder, lq_error *error) {
    packed *p = arena_new(&rows->memory, packed, 1);
    if (!p) return fail_memory(error);
    rows->state = p;
    rows->read = packed_read;
    rows->close = packed_close;
    rows->info.unit = "document";
    for (size_t i = 0; i < ARRAY_COUNT; i++) {
        const char *path = path_join(&rows->memory, folder, names[i]);
        if (!path) return fail_memory(error);
        if (!path_exists(path))
            return fail(error, LQ_ERROR_IO,
                        "%s: there is no %s: only the packed `layout` writes one", folder,
                        names[i]);
        TRY(file_watch_start(&rows->memory, path, &p->watches[i], error));
        TRY(file_map(path, &p->files[i], error));
        const tensor *array = &p->arrays[i];
        TRY(npy_parse(path, p->files[i], &p->arrays[i], error));
        if (array->rank != 2 || dtype_is_float(array->type) ||
            memcmp(array->shape, p->arrays[IDS].shape, sizeof array->shape) != 0)
            return fail(error, LQ_ERROR_FORMAT,
                        "%s: packed arrays must be integer matrices of one shape", path);
    }
    return LQ_OK;
}
