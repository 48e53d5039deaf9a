#include "base/output.h"

#include "base/file.h"

#include <errno.h>
#include <unistd.h>

lq_status file_write_all(int descriptor, const char *path, span bytes, lq_error *error) {
    while (bytes.size) {
        ssize_t written = write(descriptor, bytes.data, bytes.size);
        if (written < 0 && errno != EINTR) return fail_errno(error, path);
        if (written > 0) bytes = span_after(bytes, (size_t)written);
    }
    return LQ_OK;
}
