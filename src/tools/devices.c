/* The devices that a model could run on. */
#include "backends/cuda/gpu.h"
#include "base/machine.h"
#include "base/size.h"
#include "kernels/kernels.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

#define WRITE(field, ...) snprintf(field, sizeof(field), __VA_ARGS__)

static size_t count_nodes(void) {
    glob_t nodes = {0};
    bool listed = glob("/sys/devices/system/node/node[0-9]*", GLOB_NOSORT, NULL, &nodes) == 0;
    size_t count = listed ? nodes.gl_pathc : 1;
    globfree(&nodes);
    return count;
}

static lq_status describe_cpu(lq_device *found, lq_error *error) {
    WRITE(found->device, "cpu");
    found->cores = machine_cpus();
    found->nodes = count_nodes();
    found->memory = machine_free_memory();
    isa set = ISA_PORTABLE;
    TRY(kernels_select(&set, error));
    WRITE(found->kernels, "%s", isa_name(set));
    return LQ_OK;
}

static lq_status describe_gpu(size_t index, lq_device *found, lq_error *error) {
    WRITE(found->device, "cuda");
    gpu_info info;
    TRY(gpu_describe(index, &info, error));
    WRITE(found->device, "cuda:%zu", index);
    WRITE(found->name, "%s", info.name);
    WRITE(found->capability, "%d.%d", info.major, info.minor);
    WRITE(found->driver, "%d.%d", info.driver_version / 1000, info.driver_version % 1000 / 10);
    found->cores = info.processors;
    found->memory = info.memory;
    return gpu_check_support(&info, error);
}

size_t lq_count_devices(void) {
    size_t gpus = 0;
    return 1 + (gpu_count(&gpus, NULL) == LQ_OK ? max_size(gpus, 1) : 1);
}

lq_status lq_describe_device(size_t index, lq_device *device, lq_error *error) {
    lq_device found = LQ_DEVICE_INIT;
    TRY(options_merge(&found, device, error));
    if (index >= lq_count_devices())
        return fail(error, LQ_ERROR_ARGUMENT, "there is no device %zu", index);
    found = (lq_device){.size = device->size};
    lq_error problem;
    lq_status status =
        index == 0 ? describe_cpu(&found, &problem) : describe_gpu(index - 1, &found, &problem);
    if (status != LQ_OK) WRITE(found.problem, "%s", problem.message);
    memcpy(device, &found, found.size);
    return LQ_OK;
}
