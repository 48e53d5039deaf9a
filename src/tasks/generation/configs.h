/* A request's own keys of generation_config.json. */
#pragma once

#include "tasks/scheduler/job.h"

/* The request's object, in the job's arena, or NULL. A key that loquo does not know is refused. */
lq_status configs_read_own(lq_job *job, const lq_request *request, const json **own,
                           lq_error *error);
/* Replaces `*file` with an object that lacks the keys of `own`. Either may be NULL. */
lq_status configs_remove(arena *memory, const json **file, const json *own, lq_error *error);
