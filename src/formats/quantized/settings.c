/* Reads a quantization_config. */
#include "base/size.h"
#include "formats/quantized/saved.h"

#include <strings.h>

static lq_status refuse(const char *key, const json *value, lq_error *error) {
    buffer text = {0};
    json_write(&text, value);
    error_set(error, LQ_ERROR_UNSUPPORTED,
              "%s is %.*s, which loquo does not read: use the original model with `precision` "
              "int8 or int4",
              key, SPAN_ARGS(buffer_span(&text)));
    buffer_free(&text);
    return LQ_ERROR_UNSUPPORTED;
}

static bool is_word(const json *value, const char *word) {
    return json_is(value, JSON_STRING) && value->string.size == strlen(word) &&
           strcasecmp(value->string.data, word) == 0;
}

static lq_status only_among(const json *object, const char *key, const char *const *words,
                            lq_error *error) {
    const json *value = json_get(object, key);
    for (; value && *words; words++)
        if (is_word(value, *words)) return LQ_OK;
    return value ? refuse(key, value, error) : LQ_OK;
}

/* The key is absent, or one of these words in either case. */
#define only(object, key, error, ...) \
    only_among(object, key, (const char *[]){__VA_ARGS__, NULL}, error)

static lq_status only_off(const json *object, const char *key, lq_error *error) {
    const json *value = json_get(object, key);
    bool off = !value || (value->type == JSON_BOOL && !value->boolean) ||
               (value->type == JSON_OBJECT && !value->count);
    return off ? LQ_OK : refuse(key, value, error);
}

#define WIDTH(bits) (1U << (bits))

static lq_status add_width(quantization *settings, const json *object, const char *key,
                           unsigned known, lq_error *error) {
    const json *bits = json_get(object, key);
    if (!bits) return LQ_OK;
    TRY(json_expect(bits, JSON_INTEGER, key, error));
    if (bits->integer < 1 || bits->integer > 8 || !(known & WIDTH(bits->integer)))
        return refuse(key, bits, error);
    settings->widths |= WIDTH(bits->integer);
    return LQ_OK;
}

static lq_status add_block(quantization *settings, block_shape block, lq_error *error) {
    for (size_t i = 0; i < settings->block_count; i++)
        if (memcmp(&settings->blocks[i], &block, sizeof block) == 0) return LQ_OK;
    if (settings->block_count == QUANTIZED_MOST_BLOCK_SHAPES)
        return fail(error, LQ_ERROR_FORMAT, "past the limit of %d sizes of group or block",
                    QUANTIZED_MOST_BLOCK_SHAPES);
    settings->blocks[settings->block_count++] = block;
    return LQ_OK;
}

static lq_status add_group(quantization *settings, const json *object, int64_t size,
                           lq_error *error) {
    TRY(json_read_integer(object, "group_size", &size, error));
    if (size == -1) return LQ_OK;
    if (size < 1) return fail(error, LQ_ERROR_FORMAT, "group_size must be positive, or -1");
    return add_block(settings, (block_shape){1, (size_t)size}, error);
}

static lq_status add_listed_block(quantization *settings, const json *object, const char *key,
                                  lq_error *error) {
    const json *pair = json_get(object, key);
    if (!pair) return LQ_OK;
    bool valid = pair->type == JSON_ARRAY && pair->count == 2;
    for (size_t i = 0; valid && i < 2; i++)
        valid = pair->items[i].type == JSON_INTEGER && pair->items[i].integer > 0;
    if (!valid) return fail(error, LQ_ERROR_FORMAT, "%s must be two positive integers", key);
    block_shape block = {(size_t)pair->items[0].integer, (size_t)pair->items[1].integer};
    return add_block(settings, block, error);
}

typedef lq_status settings_reader(const json *given, quantization *settings, lq_error *error);

/* Reads each member of an object, such as the settings for some of the layers. */
static lq_status read_each(const json *given, const char *key, settings_reader *read,
                           quantization *settings, lq_error *error) {
    const json *all = json_get(given, key);
    if (all) TRY(json_expect(all, JSON_OBJECT, key, error));
    for (size_t i = 0; all && i < all->count; i++)
        TRY(in_context(error, read(&all->items[i], settings, error), "%s: %.*s", key,
                       SPAN_ARGS(all->items[i].key)));
    return LQ_OK;
}

static lq_status read_fp8(const json *given, quantization *settings, lq_error *error) {
    TRY(only(given, "fmt", error, "e4m3"));
    if (json_get(given, "weight_block_size"))
        return add_listed_block(settings, given, "weight_block_size", error);
    settings->any_even_blocks = true;
    return add_block(settings, (block_shape){128, 128}, error);
}

static lq_status read_awq(const json *given, quantization *settings, lq_error *error) {
    settings->widths = WIDTH(4);
    TRY(add_width(settings, given, "bits", WIDTH(4), error));
    TRY(only(given, "version", error, "gemm"));
    TRY(only(given, "format", error, "gemm"));
    TRY(only(given, "checkpoint_format", error, "gemm"));
    const json *backend = json_get(given, "backend");
    if (is_word(backend, "llm-awq")) return refuse("backend", backend, error);
    const json *zeros = json_get(given, "zero_point");
    if (json_is(zeros, JSON_BOOL) && !zeros->boolean) return refuse("zero_point", zeros, error);
    return add_group(settings, given, 128, error);
}

static lq_status read_gptq_layers(const json *given, quantization *settings, lq_error *error) {
    TRY(add_width(settings, given, "bits", WIDTH(2) | WIDTH(3) | WIDTH(4) | WIDTH(8), error));
    TRY(only_off(given, "adapter", error));
    return json_get(given, "group_size") ? add_group(settings, given, -1, error) : LQ_OK;
}

static lq_status read_gptq(const json *given, quantization *settings, lq_error *error) {
    const char *key = json_get(given, "checkpoint_format") ? "checkpoint_format" : "format";
    TRY(only(given, key, error, "gptq", "gptq_v2"));
    settings->zeros_less_one = !is_word(json_get(given, key), "gptq_v2");
    TRY(only(given, "pack_dtype", error, "int32"));
    TRY(only_off(given, "is_marlin_format", error));
    TRY(only_off(given, "rotation", error));
    TRY(json_expect(json_get(given, "bits"), JSON_INTEGER, "bits", error));
    TRY(add_group(settings, given, 128, error));
    TRY(read_gptq_layers(given, settings, error));
    return read_each(given, "dynamic", read_gptq_layers, settings, error);
}

static lq_status check_compression(const json *given, lq_error *error) {
    return only(given, "format", error, "pack-quantized", "int-quantized", "float-quantized",
                "naive-quantized", "nvfp4-pack-quantized", "mxfp4-pack-quantized",
                "mxfp8-quantized", "mixed-precision");
}

static lq_status read_config_group(const json *given, quantization *settings, lq_error *error) {
    const json *weights = json_get(given, "weights");
    if (!weights) return LQ_OK;
    TRY(check_compression(given, error));
    TRY(only(weights, "type", error, "int", "float"));
    TRY(only(weights, "strategy", error, "tensor", "channel", "group", "tensor_group", "block"));
    unsigned known = WIDTH(4) | WIDTH(8);
    if (!is_word(json_get(weights, "type"), "float"))
        known |= WIDTH(2) | WIDTH(3) | WIDTH(5) | WIDTH(6);
    if (!json_get(weights, "num_bits")) settings->widths |= WIDTH(8);
    TRY(add_width(settings, weights, "num_bits", known, error));
    TRY(add_group(settings, weights, -1, error));
    return add_listed_block(settings, weights, "block_structure", error);
}

static lq_status read_compressed_tensors(const json *given, quantization *settings,
                                         lq_error *error) {
    TRY(only_off(given, "transform_config", error));
    // Weights that are sparse but stored dense need nothing of us.
    TRY(in_context(error, only(json_get(given, "sparsity_config"), "format", error, "dense"),
                   "sparsity_config"));
    TRY(read_each(given, "config_groups", read_config_group, settings, error));
    return settings->widths ? check_compression(given, error) : LQ_OK;
}

static lq_status read_mxfp4(const json *given, quantization *settings, lq_error *error) {
    (void)given;
    return add_block(settings, (block_shape){1, 32}, error);
}

static lq_status read_modelopt(const json *given, quantization *settings, lq_error *error) {
    // Its own file, which some configs hold whole, has the settings one level down.
    if (json_get(given, "quantization")) given = json_get(given, "quantization");
    TRY(only(given, "quant_algo", error, "NVFP4", "W4A16_NVFP4", "W4A8_NVFP4_FP8", "FP8",
             "FP8_PER_CHANNEL_PER_TOKEN", "MIXED_PRECISION"));
    TRY(add_group(settings, given, 16, error));
    return read_each(given, "quantized_layers", read_modelopt, settings, error);
}

static lq_status read_bitsandbytes(const json *given, quantization *settings, lq_error *error) {
    (void)settings;
    TRY(only_off(given, "load_in_8bit", error));
    return only(given, "bnb_4bit_quant_type", error, "nf4", "fp4");
}

static const struct {
    const char *name;
    settings_reader *read;
} methods[] = {
    [METHOD_FP8] = {"fp8", read_fp8},
    [METHOD_AWQ] = {"awq", read_awq},
    [METHOD_GPTQ] = {"gptq", read_gptq},
    [METHOD_COMPRESSED_TENSORS] = {"compressed-tensors", read_compressed_tensors},
    [METHOD_MXFP4] = {"mxfp4", read_mxfp4},
    [METHOD_MODELOPT] = {"modelopt", read_modelopt},
    [METHOD_BITSANDBYTES] = {"bitsandbytes", read_bitsandbytes},
    [METHOD_SAVED] = {SAVED_METHOD, saved_read_settings},
};

/* Older configs name no method. */
static quantization_method implied_method(const json *given) {
    if (json_get(given, "load_in_4bit") || json_get(given, "load_in_8bit"))
        return METHOD_BITSANDBYTES;
    if (json_get(given, "quant_algo") || json_get(json_get(given, "quantization"), "quant_algo"))
        return METHOD_MODELOPT;
    return METHOD_NONE;
}

static lq_status read_method(const json *given, quantization *settings, lq_error *error) {
    TRY(json_expect(given, JSON_OBJECT, "it", error));
    const json *name = json_get(given, "quant_method");
    if (!name) settings->method = implied_method(given);
    for (size_t i = METHOD_NONE + 1; i < COUNT_OF(methods); i++)
        if (is_word(name, methods[i].name)) settings->method = (quantization_method)i;
    if (settings->method != METHOD_NONE)
        return methods[settings->method].read(given, settings, error);
    return name ? refuse("quant_method", name, error)
                : fail(error, LQ_ERROR_FORMAT, "quant_method is missing");
}

static lq_status read_modelopt_file(const char *folder, quantization *settings, lq_error *error) {
    const char *name = "hf_quant_config.json";
    arena memory = {0};
    const json *given = NULL;
    lq_status status = json_load_optional(&memory, folder, name, &given, error);
    if (status == LQ_OK && given) {
        settings->method = METHOD_MODELOPT;
        status = in_context(error, read_modelopt(given, settings, error), "%s", name);
    }
    arena_free(&memory);
    return status;
}

lq_status quantization_read(const json *config, const char *folder, quantization *settings,
                            lq_error *error) {
    *settings = (quantization){.has_conv1d = is_word(json_get(config, "model_type"), "gpt2")};
    if (json_get(json_get(config, "quantization"), "bits"))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "these weights are quantized with MLX, which loquo does not read: use the "
                    "original model with `precision` int8 or int4");
    const char *key =
        json_get(config, "quantization_config") ? "quantization_config" : "compression_config";
    const json *given = json_get(config, key);
    if (!given) return read_modelopt_file(folder, settings, error);
    return in_context(error, read_method(given, settings, error), "%s", key);
}
