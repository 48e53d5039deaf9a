#include "command.h"
#include "io/output.h"
#include "io/report.h"

#include "base/json.h"

static void write_text(buffer *out, const char *key, const char *text) {
    if (!*text) return;
    json_write_key(out, key);
    json_write_string(out, span_from(text));
}

static void write_count(buffer *out, const char *key, size_t count) {
    if (!count) return;
    json_write_key(out, key);
    buffer_printf(out, "%zu", count);
}

static void append_json(buffer *out, const lq_device *found) {
    buffer_append_byte(out, '{');
    write_text(out, "device", found->device);
    write_text(out, "name", found->name);
    write_count(out, "cores", found->cores);
    write_count(out, "nodes", found->nodes);
    write_count(out, "memory", found->memory);
    write_text(out, "kernels", found->kernels);
    write_text(out, "capability", found->capability);
    write_text(out, "driver", found->driver);
    write_text(out, "problem", found->problem);
    buffer_append_string(out, "}\n");
}

static void append_line(buffer *out, const lq_device *found) {
    buffer_printf(out, "%-8s", found->device);
    if (*found->problem) {
        buffer_append_string(out, found->problem);
    } else if (found->nodes) {
        buffer_printf(out, "%zu core%s, %zu node%s, %s kernels, ", found->cores,
                      plural(found->cores), found->nodes, plural(found->nodes), found->kernels);
        append_bytes(out, (double)found->memory);
        buffer_append_string(out, " free");
    } else {
        buffer_printf(out, "%s, ", found->name);
        append_bytes(out, (double)found->memory);
        buffer_printf(out, ", %zu multiprocessors, compute capability %s, driver for CUDA %s",
                      found->cores, found->capability, found->driver);
    }
    buffer_append_byte(out, '\n');
}

static lq_status append_devices(buffer *out, lq_error *error) {
    for (size_t i = 0, count = lq_count_devices(); i < count; i++) {
        lq_device found = LQ_DEVICE_INIT;
        TRY(lq_describe_device(i, &found, error));
        (output_settings.json ? append_json : append_line)(out, &found);
    }
    return LQ_OK;
}

static lq_status run(invocation *call, lq_error *error) {
    (void)call;
    buffer result = {0};
    lq_status status = append_devices(&result, error);
    if (status == LQ_OK) return output_and_free(&result, error);
    buffer_free(&result);
    return status;
}

const command devices_command = {
    .usage = "[--json]",
    .summary = "List the CPU and the GPUs, or say why there is no GPU",
    .example = "--json",
    .unlisted = "stats",
    .takes_no_model = true,
    .groups = {&output_options},
    .run = run,
};
