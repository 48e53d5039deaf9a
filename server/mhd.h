/* libmicrohttpd, loaded only to serve: it brings a TLS library that other commands shouldn't wait
 * for. Its MHD_name is mhd.name. */
#pragma once

#include "base/error.h"

#include <microhttpd.h>

// clang-format off
#define MHD_CALLS(X)                                                                            \
    X(start_daemon) X(quiesce_daemon) X(stop_daemon) X(get_daemon_info) X(get_timeout)          \
    X(get_connection_info) X(lookup_connection_value) X(suspend_connection)                     \
    X(resume_connection) X(create_response_from_buffer) X(create_response_from_callback)        \
    X(add_response_header) X(queue_response) X(destroy_response) X(get_fdset2)             \
    X(run_from_select)
// clang-format on

extern struct mhd_calls {
#define DECLARE(name) __typeof__(MHD_##name) *name; // NOLINT(bugprone-macro-parentheses)
    MHD_CALLS(DECLARE)
#undef DECLARE
} mhd;

lq_status mhd_load(lq_error *error);
