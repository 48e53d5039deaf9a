/* The folder that an export goes into. It may hold other people's files, which are never touched,
 * and exports of the same model in other shapes, with which the new one shares what it can. */
#pragma once

#include "base/staging.h"
#include "tasks/export/manifest.h"

/* A zeroed one is closed. It must not move while it is open. */
typedef struct destination {
    staging stage; /* write the export in `stage.path` */
    bool overwrite;
    manifest kept;       /* the earlier exports that will stay */
    name_list replaced;  /* the earlier files that will not */
    name_list redundant; /* new files that the folder has already */
} destination;

/* `planned` has the one new set. Refuses at once if that can't go there. Close the destination even
 * after a failure. */
lq_status destination_open(destination *self, const char *folder, const manifest *planned,
                           bool overwrite, lq_error *error);
/* Checks that a companion or weights file, which has been written, can go there. */
lq_status destination_admit(destination *self, const char *name, lq_error *error);
/* Makes the staged folder whole by itself, by giving it this manifest. */
lq_status destination_describe(destination *self, const manifest *contents, lq_error *error);
lq_status destination_publish(destination *self, const manifest *added, lq_error *error);
void destination_close(destination *self);
