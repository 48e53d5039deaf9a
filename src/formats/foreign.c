#include "formats/foreign.h"

#include "base/size.h"

static lq_status refuse_format(const char *format, lq_error *error) {
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "this is %s, which loquo does not read: use the model's safetensors or PyTorch "
                "weights",
                format);
}

static lq_status refuse_adapter(lq_error *error) {
    return fail(
        error, LQ_ERROR_UNSUPPORTED,
        "these are a LoRA adapter's weights, which are read only as adapter_model.safetensors "
        "or adapter_model.bin, beside adapter_config.json");
}

lq_status refuse_foreign_file(const char *name, span contents, lq_error *error) {
    static const struct {
        const char *ending;
        const char *start;
        const char *format;
    } formats[] = {
        {".ggml", "lmgg", "a GGML model"},
        {".mindir", NULL, "a MindIR graph"},
        {".om", "IMOD", "a compiled Ascend model"},
        {".onnx", NULL, "an ONNX graph"},
        {".h5", "\x89HDF", "a TensorFlow or Keras checkpoint"},
        {".ckpt.index", NULL, "a TensorFlow checkpoint"},
        {".msgpack", NULL, "a Flax checkpoint"},
    };
    if (span_ends_with(span_from(name), SPAN(".gguf")) || span_starts_with(contents, SPAN("GGUF")))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "a GGUF file is a whole model: name the file itself");
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (span_ends_with(span_from(name), span_from(formats[i].ending)) ||
            (formats[i].start && span_starts_with(contents, span_from(formats[i].start))))
            return refuse_format(formats[i].format, error);
    return LQ_OK;
}

lq_status refuse_foreign_tensors(const tensor_list *tensors, lq_error *error) {
    for (size_t i = 0; i < tensors->views.count; i++) {
        span name = span_from(tensors->views.items[i].name);
        if (span_find(name, SPAN(".lora_A.")) != NOT_FOUND) return refuse_adapter(error);
    }
    return LQ_OK;
}
