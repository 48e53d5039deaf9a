/* ONNX Runtime, loaded when first needed. Its C interface is one table of functions that releases
 * only append to, so those used here are declared by their place in it. Building loquo then takes
 * no header, and any build can use whichever release is installed. */
#pragma once

#include "base/error.h"

typedef struct ort_allocator ort_allocator;
typedef struct ort_binding ort_binding;
typedef struct ort_environment ort_environment;
typedef struct ort_memory ort_memory;
typedef struct ort_options ort_options;
typedef struct ort_provider ort_provider; /* one provider's options */
typedef struct ort_session ort_session;
typedef struct ort_shape ort_shape;
typedef struct ort_status ort_status;
typedef struct ort_type ort_type;
typedef struct ort_value ort_value;

enum { ORT_LOG_FATAL = 4, ORT_DEVICE_ALLOCATOR = 0, ORT_DEFAULT_MEMORY = 0 };

// clang-format off
#define ORT_FUNCTIONS(X) \
    X(2, const char *, GetErrorMessage, const ort_status *) \
    X(3, ort_status *, CreateEnv, int, const char *, ort_environment **) \
    X(6, ort_status *, DisableTelemetryEvents, const ort_environment *) \
    X(7, ort_status *, CreateSession, const ort_environment *, const char *, const ort_options *, \
      ort_session **) \
    X(8, ort_status *, CreateSessionFromArray, const ort_environment *, const void *, size_t, \
      const ort_options *, ort_session **) \
    X(10, ort_status *, CreateSessionOptions, ort_options **) \
    X(17, ort_status *, DisableMemPattern, ort_options *) \
    X(22, ort_status *, SetSessionLogSeverityLevel, ort_options *, int) \
    X(24, ort_status *, SetIntraOpNumThreads, ort_options *, int) \
    X(30, ort_status *, SessionGetInputCount, const ort_session *, size_t *) \
    X(31, ort_status *, SessionGetOutputCount, const ort_session *, size_t *) \
    X(33, ort_status *, SessionGetInputTypeInfo, const ort_session *, size_t, ort_type **) \
    X(34, ort_status *, SessionGetOutputTypeInfo, const ort_session *, size_t, ort_type **) \
    X(36, ort_status *, SessionGetInputName, const ort_session *, size_t, ort_allocator *, \
      char **) \
    X(37, ort_status *, SessionGetOutputName, const ort_session *, size_t, ort_allocator *, \
      char **) \
    X(48, ort_status *, CreateTensorAsOrtValue, ort_allocator *, const int64_t *, size_t, int, \
      ort_value **) \
    X(51, ort_status *, GetTensorMutableData, ort_value *, void **) \
    X(55, ort_status *, CastTypeInfoToTensorInfo, const ort_type *, const ort_shape **) \
    X(60, ort_status *, GetTensorElementType, const ort_shape *, int *) \
    X(61, ort_status *, GetDimensionsCount, const ort_shape *, size_t *) \
    X(62, ort_status *, GetDimensions, const ort_shape *, int64_t *, size_t) \
    X(65, ort_status *, GetTensorTypeAndShape, const ort_value *, ort_shape **) \
    X(68, ort_status *, CreateMemoryInfo, const char *, int, int, int, ort_memory **) \
    X(76, ort_status *, AllocatorFree, ort_allocator *, void *) \
    X(78, ort_status *, GetAllocatorWithDefaultOptions, ort_allocator **) \
    X(93, void, ReleaseStatus, ort_status *) \
    X(94, void, ReleaseMemoryInfo, ort_memory *) \
    X(95, void, ReleaseSession, ort_session *) \
    X(96, void, ReleaseValue, ort_value *) \
    X(98, void, ReleaseTypeInfo, ort_type *) \
    X(99, void, ReleaseTensorTypeAndShapeInfo, ort_shape *) \
    X(100, void, ReleaseSessionOptions, ort_options *) \
    X(125, ort_status *, GetAvailableProviders, char ***, int *) \
    X(126, ort_status *, ReleaseAvailableProviders, char **, int) \
    X(130, ort_status *, AddSessionConfigEntry, ort_options *, const char *, const char *) \
    X(133, ort_status *, RunWithBinding, ort_session *, const void *, const ort_binding *) \
    X(134, ort_status *, CreateIoBinding, ort_session *, ort_binding **) \
    X(135, void, ReleaseIoBinding, ort_binding *) \
    X(136, ort_status *, BindInput, ort_binding *, const char *, const ort_value *) \
    X(138, ort_status *, BindOutputToDevice, ort_binding *, const char *, const ort_memory *) \
    X(140, ort_status *, GetBoundOutputValues, const ort_binding *, ort_allocator *, \
      ort_value ***, size_t *) \
    X(204, ort_status *, SessionOptionsAppendExecutionProvider_CUDA_V2, ort_options *, \
      const ort_provider *) \
    X(205, ort_status *, CreateCUDAProviderOptions, ort_provider **) \
    X(206, ort_status *, UpdateCUDAProviderOptions, ort_provider *, const char *const *, \
      const char *const *, size_t) \
    X(208, void, ReleaseCUDAProviderOptions, ort_provider *) \
    X(220, ort_status *, SessionOptionsAppendExecutionProvider_CANN, ort_options *, \
      const ort_provider *) \
    X(221, ort_status *, CreateCANNProviderOptions, ort_provider **) \
    X(222, ort_status *, UpdateCANNProviderOptions, ort_provider *, const char *const *, \
      const char *const *, size_t) \
    X(224, void, ReleaseCANNProviderOptions, ort_provider *)
// clang-format on

/* Filled in by ort_load, and never changed after. */
extern struct ort_library {
#define DECLARE(place, result, name, ...) result (*(name))(__VA_ARGS__);
    ORT_FUNCTIONS(DECLARE)
#undef DECLARE
    const char *version;
    ort_environment *environment;
    ort_allocator *allocator; /* of the host's memory */
} ort;

/* Any thread may call it. If there is no library, the error says how to get one. */
lq_status ort_load(lq_error *error);

/* Turns a call's outcome into ours, and frees it. */
lq_status ort_check(ort_status *outcome, lq_error *error);
#define ORT(function, ...) ort_check(ort.function(__VA_ARGS__), error)
