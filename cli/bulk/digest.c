#include "bulk/digest.h"

#include "base/file.h"
#include "base/gguf_names.h"
#include "base/model_files.h"
#include "base/prepared_files.h"
#include "base/size.h"
#include "base/staging.h"

#include <zlib.h>

enum { BLOCK = 1 << 20, END_BYTES = 8 << 20 };

void digest_add(uint64_t *digest, span bytes) {
    const uint64_t pair[] = {*digest, span_hash(bytes)};
    *digest = span_hash((span){(const char *)pair, sizeof pair});
}

void digest_running(uint64_t *digest, span bytes) {
    if (bytes.size) *digest = crc32_z(*digest, (const Bytef *)bytes.data, bytes.size);
}

void digest_running_mapped(uint64_t *digest, span part) {
    for (size_t at = 0; at < part.size; at += BLOCK) {
        span block = span_slice(part, at, min_size(at + BLOCK, part.size));
        digest_running(digest, block);
        file_release(block);
    }
}

static lq_status digest_ends(uint64_t *digest, const char *path, size_t end_bytes,
                             lq_error *error) {
    span contents;
    TRY(file_map(path, &contents, error));
    digest_add(digest, (span){(const char *)&contents.size, sizeof contents.size});
    for (size_t at = 0; at < contents.size; at += BLOCK) {
        if (at >= end_bytes && contents.size - at > end_bytes) continue;
        span block = span_slice(contents, at, min_size(at + BLOCK, contents.size));
        digest_add(digest, block);
        file_release(block);
    }
    file_unmap(contents);
    return LQ_OK;
}

lq_status digest_file(uint64_t *digest, const char *path, lq_error *error) {
    return digest_ends(digest, path, SIZE_MAX, error);
}

lq_status digest_file_ends(uint64_t *digest, const char *path, lq_error *error) {
    return digest_ends(digest, path, END_BYTES, error);
}

static lq_status digest_parts(model_digest *model, arena *memory, const char *folder,
                              unsigned parts, lq_error *error) {
    file_list list;
    TRY(model_files_list(memory, folder, &list, error));
    if (parts & PART_TOKENIZER) parts |= PART_SLOW_TOKENIZER;
    TRY(model_files_choose(list, parts, folder, error));
    for (size_t i = 0; i < list.count; i++) {
        if (!list.files[i].needed) continue;
        const char *path = path_join(memory, folder, list.files[i].name);
        if (!path) return fail_memory(error);
        uint64_t *digest = list.files[i].unknown_to_0_1 ? &model->other_files : &model->files;
        digest_add(digest, span_from(list.files[i].name));
        TRY(digest_file(digest, path, error));
    }
    return LQ_OK;
}

/* One file, or all that a GGUF model is split into. Its tokenizer is in the first. */
static lq_status digest_files(model_digest *model, arena *memory, const char *path, unsigned parts,
                              lq_error *error) {
    size_t count = parts & PART_WEIGHTS ? gguf_part_of(path, &(size_t){0}) : 1;
    for (size_t i = 0; i < count; i++) {
        const char *file = gguf_part_path(memory, path, i);
        TRY(file ? digest_file(&model->files, file, error) : fail_memory(error));
    }
    return LQ_OK;
}

lq_status digest_model(model_digest *model, const char *path, unsigned parts, lq_error *error) {
    arena memory = {0};
    lq_status status =
        (path_is_folder(path) ? digest_parts : digest_files)(model, &memory, path, parts, error);
    arena_free(&memory);
    return status;
}

static bool is_prepared(const void *with_texts, const char *name, bool is_folder) {
    return is_prepared_file(name, is_folder, *(const bool *)with_texts);
}

lq_status digest_prepared(uint64_t *digest, const char *folder, lq_error *error) {
    bool with_texts = folder_has(folder, "input_encoder");
    staging_rules rules = {.owns = is_prepared, .context = &with_texts};
    return staging_fingerprint(folder, &rules, digest, error);
}

lq_status digest_names(uint64_t *digest, const char *folder, lq_error *error) {
    arena memory = {0};
    const char **names = NULL;
    size_t count = 0;
    lq_status status = folder_list(&memory, folder, &names, &count, error);
    for (size_t i = 0; status == LQ_OK && i < count; i++)
        if (names[i][0] != '.') digest_add(digest, span_from(names[i]));
    arena_free(&memory);
    return status;
}
