#include "server/service.h"

lq_status catalog_find(const catalog *self, span name, const service **found, problem *why) {
    for (*found = self->items; *found < self->items + self->count; ++*found)
        if (span_is(name, (*found)->name) || ((*found)->alias && span_is(name, (*found)->alias)))
            return LQ_OK;
    *found = self->items;
    buffer known = {0};
    for (size_t i = 0; i < self->count; i++)
        buffer_printf(&known, "%s'%s'", i ? ", " : "", self->items[i].name);
    why->param = SPAN("model");
    lq_status status =
        refuse_with(why, 404, "model_not_found", "there is no model '%.*s': this server has %s",
                    SPAN_ARGS(name), buffer_string(&known));
    buffer_free(&known);
    return status;
}

size_t service_context(const service *served) {
    size_t chosen = served->defaults.seq_length;
    return chosen ? chosen : lq_model_get_info(served->model)->context;
}
