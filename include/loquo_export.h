/* ---- Export to ONNX -------------------------------------------------------------------------- */

typedef enum lq_math {
    LQ_MATH_FP32,
    LQ_MATH_FP16 /* weights, products and the cache; norms, softmax and residuals stay float32 */
} lq_math;

/* Hears the part of the work that is done, from 0 to 1. Returns false to cancel. */
typedef bool (*lq_progress_callback)(void *user, double part);

typedef struct lq_export_options {
    size_t size;
    const char *tokenizer_path; /* NULL: the model's own, if it has one */
    const char *prefix_dir;     /* as in lq_tokenizer_options */
    lq_math math;
    /* Either makes every shape fixed, as a recurrent model's always are. One left at 0 is then 128
     * or 16 for an encoder, 30 or 1 for a recurrent model, and otherwise 128 or 1. */
    size_t seq_length;
    size_t batch_size;
    size_t opset;   /* 13 to 21; 0: 13 for fixed shapes, otherwise 17 */
    bool overwrite; /* replace the folder's export of this shape, or its exports of another model */

    /* Runs the graphs beside the native engine first, and writes nothing unless they agree. */
    bool verify;
    lq_rows *verify_rows; /* NULL: built-in ones */
    const char *device;   /* as in lq_model_options */
    size_t threads;       /* 0: every CPU that affinity and cgroups allow */

    lq_progress_callback progress; /* may be NULL */
    void *user;
} lq_export_options;
#define LQ_EXPORT_OPTIONS_INIT                                                                     \
    {                                                                                              \
        sizeof(lq_export_options), NULL, NULL, LQ_MATH_FP32, 0, 0, 0, false, false, NULL, NULL, 0, \
            NULL, NULL                                                                             \
    }

typedef struct lq_export_result {
    const char *const *files; /* that the export consists of, relative to the folder */
    size_t file_count;
    size_t graph_count; /* the first of the files */
    size_t verified_rows;
    double difference; /* the largest, in any logit or hidden state; NAN unless verified */
    double tolerance;
} lq_export_result;

/* Writes a checkpoint's graphs, tokenizer and configs into `folder`, which lq_model_open can then
 * open. They appear whole or not at all, and other files there are left alone. `result` may be
 * NULL; otherwise the caller frees `*result` with lq_free. */
LQ_API lq_status lq_export(const char *path, const char *folder, const lq_export_options *options,
                           lq_export_result **result, lq_error *error);
