#include "formats/torch/rebuild.h"

#include "base/size.h"

/* A stride of 0 lets a few bytes pass for any number of elements. */
enum { MOST_REPEATED_ELEMENTS = 1 << 24, MOST_WRAPPERS = 4 };

static const struct {
    const char *element; /* in the torch module */
    const char *storage;
} type_names[DTYPE_COUNT] = {
    [DTYPE_F32] = {"float32", "FloatStorage"},
    [DTYPE_F16] = {"float16", "HalfStorage"},
    [DTYPE_BF16] = {"bfloat16", "BFloat16Storage"},
    [DTYPE_F64] = {"float64", "DoubleStorage"},
    [DTYPE_F8_E4M3] = {.element = "float8_e4m3fn"},
    [DTYPE_F8_E5M2] = {.element = "float8_e5m2"},
    [DTYPE_F8_E8M0] = {.element = "float8_e8m0fnu"},
    [DTYPE_I64] = {"int64", "LongStorage"},
    [DTYPE_I32] = {"int32", "IntStorage"},
    [DTYPE_I16] = {"int16", "ShortStorage"},
    [DTYPE_I8] = {"int8", "CharStorage"},
    [DTYPE_U64] = {.element = "uint64"},
    [DTYPE_U32] = {.element = "uint32"},
    [DTYPE_U16] = {.element = "uint16"},
    [DTYPE_U8] = {"uint8", "ByteStorage"},
    [DTYPE_BOOL] = {"bool", "BoolStorage"},
};

static const struct {
    const char *storage;
    size_t element_size;
} other_storages[] = {
    {"ComplexFloatStorage", 8}, {"ComplexDoubleStorage", 16}, {"QInt8Storage", 1},
    {"QUInt8Storage", 1},       {"QInt32Storage", 4},
};

/* "torch.cuda.FloatStorage" gives "FloatStorage". */
static span last_part(const pickle *name) {
    span text = pickle_text(name, PICKLE_NAME);
    const char *dot = memrchr(text.data, '.', text.size);
    return dot ? span_after(text, (size_t)(dot + 1 - text.data)) : text;
}

static bool find_type(span name, dtype *type) {
    if (span_is(name, "UntypedStorage")) name = SPAN("ByteStorage");
    for (*type = 0; name.size && *type < DTYPE_COUNT; ++*type)
        if (span_is(name, type_names[*type].element) || span_is(name, type_names[*type].storage))
            return true;
    return false;
}

static lq_status refuse_type(span name, lq_error *error) {
    return fail(error, LQ_ERROR_UNSUPPORTED, "the type torch.%.*s is not supported",
                SPAN_ARGS(name));
}

static bool read_size(const pickle *value, size_t *size) {
    if (!pickle_is(value, PICKLE_INTEGER) || value->integer < 0) return false;
    *size = (size_t)value->integer;
    return true;
}

/* A reference is ("storage", type, key, device, size), and in old files (key, offset, size) of a
 * view or None after that. */
lq_status torch_read_storage(const pickle *reference, torch_storage *storage, lq_error *error) {
    *storage = (torch_storage){0};
    const pickle *fields = pickle_is(reference, PICKLE_REFERENCE) ? reference->arguments : NULL;
    if (!span_is(pickle_text(pickle_item(fields, 0), PICKLE_STRING), "storage")) return LQ_OK;
    storage->key = pickle_text(pickle_item(fields, 2), PICKLE_STRING);
    span type = last_part(pickle_item(fields, 1));
    if (find_type(type, &storage->type)) storage->element_size = dtype_size(storage->type);
    for (size_t i = 0; i < COUNT_OF(other_storages); i++) {
        if (!span_is(type, other_storages[i].storage)) continue;
        storage->element_size = other_storages[i].element_size;
        storage->unsupported = type;
    }
    if (storage->element_size == 0) return refuse_type(type, error);
    const pickle *offset = pickle_item(pickle_item(fields, 5), 1);
    if (offset && !read_size(offset, &storage->offset))
        return fail(error, LQ_ERROR_FORMAT, "a view of a storage has no offset");
    storage->offset = checked_multiply(storage->offset, storage->element_size);
    return LQ_OK;
}

bool torch_is_tensor(const pickle *value) {
    return pickle_is(value, PICKLE_INSTANCE) &&
           span_starts_with(pickle_text(value->maker, PICKLE_NAME), SPAN("torch.")) &&
           span_starts_with(last_part(value->maker), SPAN("_rebuild"));
}

/* Finds the plain tensor inside a parameter or a subclass, or the copy of one that was on a device
 * with no storage, such as XLA's. */
static void unwrap(span *function, const pickle **arguments) {
    for (size_t depth = 0; depth < MOST_WRAPPERS; depth++) {
        const pickle *first = pickle_item(*arguments, 0);
        if (span_starts_with(*function, SPAN("_rebuild_from_type"))) {
            *function = last_part(first);
            *arguments = pickle_item(*arguments, 2);
        } else if ((span_starts_with(*function, SPAN("_rebuild_parameter")) ||
                    span_is(*function, "_rebuild_device_tensor_from_cpu_tensor")) &&
                   torch_is_tensor(first)) {
            *function = last_part(first->maker);
            *arguments = first->arguments;
        }
    }
}

static lq_status read_layout(const pickle *arguments, size_t base, torch_tensor *found,
                             lq_error *error) {
    tensor *view = &found->view;
    const pickle *shape = pickle_item(arguments, 2);
    if (pickle_item(shape, TENSOR_MAX_RANK))
        return fail(error, LQ_ERROR_FORMAT, "past the limit of %d dimensions", TENSOR_MAX_RANK);
    size_t offset = 0;
    size_t reach = 1;
    bool valid = read_size(pickle_item(arguments, 1), &offset) && pickle_is(shape, PICKLE_LIST);
    for (size_t axis = 0; valid && axis < shape->count; view->rank = ++axis) {
        valid = read_size(shape->items[axis], &view->shape[axis]) &&
                read_size(pickle_item(pickle_item(arguments, 3), axis), &view->strides[axis]);
        reach = checked_add(reach, checked_multiply(view->shape[axis] - 1, view->strides[axis]));
    }
    if (!valid) return fail(error, LQ_ERROR_FORMAT, "its offset, shape or strides are not sizes");
    size_t elements = tensor_elements(view);
    if (elements == 0) return LQ_OK;
    if (elements > max_size(reach, MOST_REPEATED_ELEMENTS))
        return fail(error, LQ_ERROR_FORMAT, "it repeats its elements past the limit of %d",
                    MOST_REPEATED_ELEMENTS);
    found->begin = checked_add(base, checked_multiply(offset, dtype_size(view->type)));
    found->end = checked_add(found->begin, checked_multiply(reach, dtype_size(view->type)));
    return LQ_OK;
}

/* The arguments are the storage, offset, shape, strides, two about gradients, in version 3 the
 * type, and perhaps flags. */
lq_status torch_read_tensor(const pickle *value, torch_tensor *found, lq_error *error) {
    span function = last_part(value->maker);
    const pickle *arguments = value->arguments;
    unwrap(&function, &arguments);
    bool typed = span_is(function, "_rebuild_tensor_v3");
    if (!typed && !span_is(function, "_rebuild_tensor_v2") && !span_is(function, "_rebuild_tensor"))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "only dense, unquantized tensors are supported, and this is made by %.*s",
                    SPAN_ARGS(function));
    torch_storage storage;
    TRY(torch_read_storage(pickle_item(arguments, 0), &storage, error));
    if (storage.key.size == 0) return fail(error, LQ_ERROR_FORMAT, "it has no storage");
    if (storage.unsupported.size) return refuse_type(storage.unsupported, error);
    *found = (torch_tensor){.view = {.type = storage.type}, .key = storage.key};
    span type = last_part(pickle_item(arguments, 6));
    if (typed && !find_type(type, &found->view.type)) return refuse_type(type, error);
    if (pickle_member(pickle_item(arguments, typed ? 7 : 6), "neg"))
        return fail(error, LQ_ERROR_UNSUPPORTED, "a lazily negated tensor is not supported");
    return read_layout(arguments, storage.offset, found, error);
}
