#include "fuzz.h"

#include "base/size.h"

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    (void)memory;
    unsigned choice = take_choice(&input);
    lq_meter_options options = {sizeof options, NULL, choice & 1 ? "intl" : "13a", choice & 2};
    size_t middle = min_size(span_find(input, SPAN("\t")), input.size);
    lq_meter *meter = NULL;
    const lq_metrics *metrics = NULL;
    TRY(lq_meter_open(&options, &meter, error));
    require(lq_meter_add_translation(meter, span_slice(input, 0, middle), span_after(input, middle),
                                     error) == LQ_OK);
    require(lq_meter_read(meter, &metrics, error) == LQ_OK);
    require(metrics->bleu >= 0 && metrics->bleu <= 100);
    lq_meter_close(meter);
    return LQ_OK;
}
