/* Finds the quantized layers among a checkpoint's tensors. */
#include "base/size.h"
#include "formats/quantized/layer.h"

#include <stdio.h>

#define METHOD(name) (1U << METHOD_##name)

/* A layer is known by the ending of one tensor's name. The first row that fits applies. */
static const struct marker {
    const char *ending;
    unsigned methods;
    layer_reader *read;
    const char *decoded; /* the ending of the tensor that it becomes */
    const char *beside;  /* that of another, which must be there too; or NULL */
    const char *formats; /* for a config that does not say so; NULL if the name proves nothing */
} markers[] = {
    {".qweight", METHOD(AWQ), read_awq_layer, ".weight", .formats = "AWQ or GPTQ"},
    {".qweight", METHOD(GPTQ), read_gptq_layer, ".weight", .formats = "AWQ or GPTQ"},
    {"_packed", METHOD(COMPRESSED_TENSORS), read_packed_layer, "", "_scale", "compressed-tensors"},
    {"_packed", METHOD(COMPRESSED_TENSORS), read_packed_layer, .decoded = ""},
    {"_blocks", METHOD(MXFP4), read_mxfp4_layer, "", "_scales", "MXFP4"},
    {"_blocks", METHOD(MXFP4), read_mxfp4_layer, .decoded = ""},
    {"_scale_inv", METHOD(FP8), read_scaled_layer, "", "", "FP8"},
    {"_scale", METHOD(FP8) | METHOD(COMPRESSED_TENSORS) | METHOD(MODELOPT), read_scaled_layer, "",
     .beside = ""},
    {".quant_state.bitsandbytes__nf4", METHOD(BITSANDBYTES), read_bitsandbytes_layer, "",
     .formats = "bitsandbytes"},
    {".quant_state.bitsandbytes__fp4", METHOD(BITSANDBYTES), read_bitsandbytes_layer, "",
     .formats = "bitsandbytes"},
};

/* With these, other programs round activations, or keys and values. */
static bool is_for_activations(span name) {
    static const char *const endings[] = {
        "activation_scale", "input_scale",        "input_zero_point", "input_global_scale",
        ".output_scale",    ".output_zero_point", ".kv_scale",        ".prob_scale",
        ".q_scale",         ".k_scale",           ".v_scale",         ".q_zero_point",
        ".k_zero_point",    ".v_zero_point",      ".k_proj.k_bias",   ".v_proj.v_bias"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (span_ends_with(name, span_from(endings[i]))) return true;
    return false;
}

/* Sets the layer's stem, and leaves `*found` NULL if the tensor marks no layer. */
static lq_status find_marker(layer *self, span name, const struct marker **found, lq_error *error) {
    const char *formats = NULL;
    for (const struct marker *row = markers; row < markers + COUNT_OF(markers); row++) {
        if (!span_ends_with(name, span_from(row->ending))) continue;
        self->stem = span_slice(name, 0, name.size - strlen(row->ending));
        if (row->beside && !layer_find(self, row->beside)) continue;
        if (row->methods >> self->settings->method & 1) {
            *found = row;
            return LQ_OK;
        }
        if (row->formats) formats = row->formats;
    }
    if (!formats) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "tensor %.*s is quantized with %s, but the config has no quantization_config that "
                "says so",
                SPAN_ARGS(name), formats);
}

static bool is_conv1d(const layer *self) {
    return self->settings->has_conv1d && (span_find(self->stem, SPAN(".c_")) != NOT_FOUND);
}

static lq_status add_layer(layer *self, const struct marker *marker, tensor_list *decoded,
                           lq_error *error) {
    TRY(marker->read(self, error));
    // The formats that store a matrix as it is leave a Conv1D so too.
    if (is_conv1d(self) && marker->read != read_scaled_layer) self->stored->transposed = true;
    tensor view = {.file = self->codes->file};
    tensor_encode(&view, self->stored, self->stacked);
    char name[2 * TENSOR_MAX_NAME];
    snprintf(name, sizeof name, "%.*s%s", (int)self->stem.size, self->stem.data, marker->decoded);
    return tensor_list_add(decoded, self->memory, span_from(name), &view, error);
}

static lq_status add_if_marked(layer one, const tensor *view, tensor_list *decoded,
                               lq_error *error) {
    const struct marker *marker = NULL;
    TRY(find_marker(&one, span_from(view->name), &marker, error));
    return marker ? add_layer(&one, marker, decoded, error) : LQ_OK;
}

static lq_status add_plain(arena *memory, const tensor *view, tensor_list *decoded,
                           lq_error *error) {
    span name = span_from(view->name);
    if (is_for_activations(name)) return LQ_OK;
    if (!view->encoding && dtype_is_float(view->type) && dtype_size(view->type) == 1)
        return fail(error, LQ_ERROR_FORMAT, "tensor %s is of type %s, but its scale is missing",
                    view->name, dtype_name(view->type));
    return tensor_list_add(decoded, memory, name, view, error);
}

static lq_status decode_all(layer blank, tensor_list *decoded, lq_error *error) {
    const tensor *views = blank.tensors->views.items;
    size_t count = blank.tensors->views.count;
    for (size_t i = 0; i < count; i++)
        TRY(in_context(error, add_if_marked(blank, &views[i], decoded, error), "%s",
                       views[i].file));
    for (size_t i = 0; i < count && blank.settings->method != METHOD_NONE; i++)
        if (!blank.taken[i])
            TRY(in_context(error, add_plain(blank.memory, &views[i], decoded, error), "%s",
                           views[i].file));
    return LQ_OK;
}

lq_status quantization_apply(const quantization *settings, tensor_list *tensors, arena *memory,
                             lq_error *error) {
    bool *taken = calloc(tensors->views.count + 1, sizeof *taken);
    if (!taken) return fail_memory(error);
    tensor_list other = {0};
    layer blank = {.settings = settings, .tensors = tensors, .taken = taken, .memory = memory};
    lq_status status = decode_all(blank, &other, error);
    if (status == LQ_OK && settings->method != METHOD_NONE) {
        tensor_list stored = *tensors;
        *tensors = other;
        other = stored;
    }
    tensor_list_free(&other);
    free(taken);
    return status;
}
