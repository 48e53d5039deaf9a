/* Objects laid over one another, as configs inherit settings. */
#pragma once

#include "base/json.h"

/* The members of `over`, and those of `under` that it lacks or has as null. Either may be NULL. The
 * result shares their values, and is NULL if memory ran out. */
const json *json_merged(arena *memory, const json *under, const json *over);
