/* The back end's entry in the registry: which devices it names, and which nodes it refuses. */
#include "backends/cuda/cuda.h"

#include "backends/cuda/cards.h"
#include "backends/cuda/kernels/flash.h"

enum {
    WIDEST_NORM = 16384,    /* it is held in shared memory */
    MOST_OUTPUTS = 1000000, /* a grid has at most 65,535 tiles of columns */
};

static lq_status index_of(const char *device, size_t *index, lq_error *error) {
    const char *number = strchr(device, ':');
    *index = 0;
    if (!number++) return LQ_OK;
    size_t digits = strspn(number, "0123456789");
    if (!digits || number[digits])
        return fail(error, LQ_ERROR_ARGUMENT, "the device %s is not cuda:N, with a GPU's number",
                    device);
    *index = strtoul(number, NULL, 10);
    return LQ_OK;
}

static lq_status probe(const char *device, lq_error *error) {
    size_t index = 0;
    gpu_info info;
    TRY(index_of(device, &index, error));
    TRY(gpu_describe(index, &info, error));
    return gpu_check_support(&info, error);
}

static lq_status fail_size(lq_error *error, const char *what, size_t size, size_t limit) {
    if (size <= limit) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED, "on a GPU, %s is at most %zu, not %zu", what, limit,
                size);
}

static lq_status supports(const graph *network, value_id x, lq_error *error) {
    const graph_node *subject = &network->nodes.items[x];
    if (subject->kind == OP_ATTEND) {
        TRY(fail_size(error, "the size of a key head", subject->attend.head_size, LARGEST_KEY));
        TRY(fail_size(error, "the size of a value head", subject->attend.value_size,
                      LARGEST_VALUE));
        if (subject->inputs[3])
            TRY(fail_size(error, "the size of a head of disentangled attention",
                          subject->attend.head_size, FLASH_MOST_PRODUCT_HEAD));
    }
    if (subject->kind == OP_ATTEND_LINEAR)
        TRY(fail_size(error, "the size of a key head", subject->attend_linear.key_size,
                      SCAN_LARGEST_KEY));
    if (subject->kind == OP_NORM)
        TRY(fail_size(error, "the width of a norm", graph_norm_size(network, subject),
                      WIDEST_NORM));
    return fail_size(error, "the width of a value", subject->width, MOST_OUTPUTS);
}

static lq_status open_engine(const graph *network, const engine_options *options,
                             lq_model_info *info, engine **opened, lq_error *error) {
    size_t index = 0;
    const gpu *card = NULL;
    unsigned tricks = 0;
    TRY(index_of(options->device, &index, error));
    TRY(card_acquire(index, options->precision, &card, &tricks, error));
    return cuda_engine_open(card, tricks, network, options, info, opened, error);
}

const backend_entry cuda_entry = {.device = "cuda",
                                  .probe = probe,
                                  .supports = supports,
                                  .measure = cuda_engine_measure,
                                  .open = open_engine};
