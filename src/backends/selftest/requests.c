#include "backends/selftest/requests.h"

#include "base/half.h"
#include "kernels/kernels.h"

#include <math.h>

typedef struct request_pattern {
    bool all;
    size_t top;
    bool targeted;
    size_t allowed_every; /* one token in this many is allowed; 0 for no mask */
} request_pattern;

static const request_pattern patterns[] = {
    {.top = 1},
    {.top = 5, .targeted = true},
    {.targeted = true},
    {.top = 3, .allowed_every = 7},
    {.all = true},
    {.top = 50},
    {.top = 1, .targeted = true, .allowed_every = 2},
    {.top = 1000000},
    {.top = 20, .allowed_every = 1000},
};

bool request_for_row(size_t row, size_t vocabulary, arena *memory, logit_request *made) {
    request_pattern pattern = patterns[row % COUNT_OF(patterns)];
    size_t last = vocabulary - 1;
    int32_t target = (int32_t)(last - (row - 1) * 11 % vocabulary);
    *made = (logit_request){
        .all = pattern.all, .top = pattern.top, .target = pattern.targeted ? target : NO_TARGET};
    if (!pattern.allowed_every) return true;
    uint32_t *mask = arena_new(memory, uint32_t, divide_up(vocabulary, 32));
    if (!mask) return false;
    for (size_t id = last % pattern.allowed_every; id <= last; id += pattern.allowed_every)
        mask[id / 32] |= 1U << id % 32;
    made->allowed = mask;
    return true;
}

static bool is_allowed(const logit_request *asked, size_t id) {
    return !asked->allowed || asked->allowed[id / 32] >> id % 32 & 1;
}

static lq_status check_listed(const logit_row *got, const float *whole, size_t vocabulary,
                              lq_error *error) {
    if (!got->ids && got->count != vocabulary)
        return fail(error, LQ_ERROR_DEVICE, "a whole row has %zu logits, not %zu", got->count,
                    vocabulary);
    for (size_t i = 0; i < got->count; i++) {
        size_t id = got->ids ? (size_t)got->ids[i] : i;
        if (id >= vocabulary || (got->ids && i && got->ids[i] <= got->ids[i - 1]))
            return fail(error, LQ_ERROR_DEVICE, "its ids do not ascend within the vocabulary");
        if (float_bits(got->values[i]) != float_bits(whole[id]))
            return fail(error, LQ_ERROR_DEVICE, "logit %zu is %.9g, and in the whole row %.9g", id,
                        got->values[i], whole[id]);
    }
    return LQ_OK;
}

/* If the best allowed token that was left out was rightly left out, so were the others. */
static lq_status check_complete(const logit_request *asked, const logit_row *got,
                                const float *whole, size_t vocabulary, lq_error *error) {
    size_t best = NOT_FOUND;
    for (size_t id = 0, next = 0; id < vocabulary; id++) {
        if (next < got->count && (size_t)got->ids[next] == id)
            next++;
        else if (asked->all || (int32_t)id == asked->target)
            return fail(error, LQ_ERROR_DEVICE, "it lacks logit %zu, which was asked for", id);
        else if (is_allowed(asked, id) && (best == NOT_FOUND || whole[id] > whole[best]))
            best = id;
    }
    if (best == NOT_FOUND) return LQ_OK;
    size_t better = 0;
    for (size_t id = 0; id < vocabulary; id++)
        better += is_allowed(asked, id) && whole[id] > whole[best];
    if (better >= asked->top) return LQ_OK;
    return fail(error, LQ_ERROR_DEVICE, "it lacks logit %zu, which is among the best %zu", best,
                asked->top);
}

static lq_status check_sums(const logit_row *got, const float *whole, size_t vocabulary,
                            lq_precision precision, lq_error *error) {
    kernels portable = kernels_for(ISA_PORTABLE);
    float max = portable.maximum(whole, vocabulary);
    float total = portable.exponentiate(whole, vocabulary, max, 1, NULL);
    // A lossy precision may add in another order.
    float slack = precision == LQ_PRECISION_EXACT ? 0 : 1e-4F * total;
    if (got->max == max && fabsf(got->total - total) <= slack) return LQ_OK;
    return fail(error, LQ_ERROR_DEVICE,
                "its maximum and total are %.9g and %.9g, and the whole row's %.9g and %.9g",
                got->max, got->total, max, total);
}

lq_status request_check(const logit_request *asked, const logit_row *got, const float *whole,
                        size_t vocabulary, lq_precision precision, lq_error *error) {
    TRY(check_listed(got, whole, vocabulary, error));
    if (got->ids) TRY(check_complete(asked, got, whole, vocabulary, error));
    if (got->summed) return check_sums(got, whole, vocabulary, precision, error);
    return got->ids ? fail(error, LQ_ERROR_DEVICE, "a reduced row lacks its total") : LQ_OK;
}
