/* Runs an export beside the native engine, through the scheduler that users' rows go through. */
#pragma once

#include "base/error.h"

/* Fills in the result's figures, and fails if the difference is past the tolerance. */
lq_status verify_export(const char *checkpoint_path, const char *folder,
                        const lq_export_options *options, lq_export_result *result,
                        lq_error *error);
