#include "models/common/random_weights.h"

#include "base/half.h"

static dtype configured_type(builder *b) {
    span given = SPAN("float32");
    json_read_string(b->spec->source.config, "torch_dtype", &given, NULL);
    json_read_string(b->spec->source.config, "dtype", &given, NULL);
    const char *name = given.data;
    return strcmp(name, "bfloat16") == 0  ? DTYPE_BF16
           : strcmp(name, "float16") == 0 ? DTYPE_F16
                                          : DTYPE_F32;
}

/* Each row is a window on one short list of numbers, so any size of model takes little memory until
 * it is packed. */
weight random_weight(builder *b, const char *name, const tensor *wanted, bool gain) {
    tensor made = *wanted;
    made.type = configured_type(b);
    made.strides[0] = made.strides[1] = made.strides[2] = 1;
    size_t count = made.shape[0] + made.shape[1] + made.shape[2];
    char *data = builder_alloc(b, count, dtype_size(made.type));
    char *kept_name = builder_alloc(b, strlen(name) + 1, 1);
    if (!kept_name) return NO_WEIGHT;
    uint64_t state = span_hash(span_from(name));
    for (size_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        int bell = (int)(state >> 48) + (int)(state >> 32 & 0xFFFF) - 0xFFFF;
        float number = (float)gain + ((float)bell + 0.5F) * 0x1p-20F;
        uint16_t half = made.type == DTYPE_F16 ? narrow_f16(number) : float_bits(number) >> 16;
        size_t size = dtype_size(made.type);
        memcpy(data + i * size, made.type == DTYPE_F32 ? (const void *)&number : &half, size);
    }
    made.name = memcpy(kept_name, name, strlen(name) + 1);
    made.data = data;
    weight view = weight_of(&made);
    view.mapped = false;
    return view;
}
