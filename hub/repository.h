/* One model on the hub and in the cache, which is laid out as huggingface_hub's:
 *
 *   models--OWNER--NAME/refs/REVISION           a commit's hash
 *                       blobs/HASH              a file
 *                       blobs/HASH*.incomplete  the start of one: see incomplete.c
 *                       snapshots/COMMIT/PATH   a link to a blob
 *                       .loquo/COMMIT.json      the commit's list of files; ours alone
 *   .locks/models--OWNER--NAME/HASH.lock
 */
#pragma once

#include "hub/http.h"

#include "base/model_files.h"

enum { COMMIT_DIGITS = 40, SHA256_DIGITS = 64 };

typedef struct repository {
    arena *memory;
    const hub_request *request;
    const char *name;
    const char *variant; /* of its GGUF files; NULL if none was named */
    const char *revision;
    hub_settings settings;
    http_client client;
    const char *folder;
    const char *locks;
} repository;

typedef struct snapshot {
    const char *commit; /* NULL if there is none */
    const char *folder;
    file_list list;
    bool listed; /* otherwise only what happens to be in the folder is known */
} snapshot;

bool is_hash(span text, size_t digits);

/* ---- listing.c ---- */

/* Asks the hub which commit the revision is, and what it holds. */
lq_status snapshot_fetch(repository *model, snapshot *found, lq_error *error);
/* Asks only what a commit that is known holds. */
lq_status snapshot_fetch_list(repository *model, snapshot *found, lq_error *error);
/* Both from the cache. */
lq_status snapshot_recall(repository *model, snapshot *found, lq_error *error);
/* Records the list. */
lq_status snapshot_remember(repository *model, const snapshot *found, lq_error *error);
/* Makes the revision name this commit. */
lq_status snapshot_set_ref(repository *model, const snapshot *found, lq_error *error);

/* ---- incomplete.c ---- */

/* Gives this thread's own name for the unfinished blob, and moves there any start of it that was
 * abandoned. */
lq_status incomplete_claim(arena *memory, const char *blob, const char **path, lq_error *error);
/* Leaves what was fetched for anyone to go on with. */
void incomplete_abandon(arena *memory, const char *blob, const char *path);

/* ---- download.c ---- */

/* Whether it exists, and has the size that the hub gave, if it gave one. */
bool file_is_whole(const char *path, const model_file *file);
/* Makes the file appear in the snapshot's folder, whole and checked against its hash. */
lq_status snapshot_download(repository *model, const snapshot *found, const model_file *file,
                            lq_error *error);
