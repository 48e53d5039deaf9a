/* loquo: runs text models from their published checkpoints.
 *
 * Conventions
 * - A call that can fail returns a status and, if `error` is not NULL, fills it. The library never
 *   prints, exits or aborts on bad input or a failed allocation.
 * - Text is UTF-8, given as pointer and size. Paths are NUL-terminated.
 * - An options struct begins with its own size, so that later releases can add fields. Start from
 *   its LQ_..._INIT initializer. A NULL options pointer means the defaults.
 * - Structs that the library hands out by pointer may gain fields at their end.
 * - A call keeps none of its arguments unless it says so. Every close or free call accepts NULL;
 *   no other handle, and no pointer to a result, may be NULL. A failed open leaves its handle NULL.
 * - Models and tokenizers survive a fork. Schedulers and encoders own threads, and do not. */
#ifndef LOQUO_H
#define LOQUO_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LQ_API __attribute__((visibility("default")))
#define LQ_VERSION "0.1.0"

/* ---- Basics ---------------------------------------------------------------------------------- */

typedef enum lq_status {
    LQ_OK = 0,
    LQ_ERROR_ARGUMENT,    /* an option is out of range, or the call does not apply */
    LQ_ERROR_INPUT,       /* one row or text is bad; others may be fine */
    LQ_ERROR_IO,          /* a file is missing, or can't be read or written */
    LQ_ERROR_FORMAT,      /* a file is malformed */
    LQ_ERROR_UNSUPPORTED, /* a format or setting that loquo refuses rather than ignores */
    LQ_ERROR_MEMORY,
    LQ_CANCELLED /* a callback asked to stop */
} lq_status;

typedef struct lq_error {
    lq_status status;
    char message[1020]; /* one line of UTF-8 that names the file or field and the cause */
} lq_error;

typedef struct lq_text {
    const char *data;
    size_t size;
} lq_text;

/* The version of the library in use, which may be later than LQ_VERSION. */
LQ_API const char *lq_version(void);

/* Views a NUL-terminated string as text. */
LQ_API lq_text lq_text_from(const char *string);

/* Frees memory that a call handed over as the caller's own. */
LQ_API void lq_free(void *memory);

/* What becomes of a row that is longer than its limit. */
typedef enum lq_overflow {
    LQ_OVERFLOW_DEFAULT, /* the task's own choice */
    LQ_OVERFLOW_ERROR,
    LQ_OVERFLOW_TRUNCATE,
    LQ_OVERFLOW_DROP
} lq_overflow;

#include "loquo_tokenizer.h"

#include "loquo_chat.h"
#include "loquo_data.h"
#include "loquo_export.h"
#include "loquo_rotary.h"

/* ---- Models ---------------------------------------------------------------------------------- */

/* Immutable once open, and safe to share between threads. */
typedef struct lq_model lq_model;

typedef enum lq_task {
    LQ_TASK_GENERATE,
    LQ_TASK_SCORE,
    LQ_TASK_CLASSIFY,
    LQ_TASK_EMBED,
    LQ_TASK_TRANSLATE
} lq_task;

typedef enum lq_precision {
    LQ_PRECISION_EXACT, /* weights as stored, float32 arithmetic */
    LQ_PRECISION_BF16,
    LQ_PRECISION_INT8,
    LQ_PRECISION_INT4
} lq_precision;

typedef struct lq_model_options {
    size_t size;
    const char *tokenizer_path; /* NULL: the model's own, if it has one */
    lq_precision precision;
    size_t load_threads;    /* 0: every CPU that affinity and cgroups allow */
    bool random_weights;    /* for timing: needs only config.json */
    const char *prefix_dir; /* as in lq_tokenizer_options */

    /* For an export, which runs on ONNX Runtime with `load_threads` threads. */
    const char *device; /* "cpu", "cuda:N" or "cann:N"; NULL: "cpu" */
    size_t seq_length;  /* of a folder's shapes, the one that suits these best is opened */
    size_t batch_size;
} lq_model_options;
#define LQ_MODEL_OPTIONS_INIT \
    { sizeof(lq_model_options), NULL, LQ_PRECISION_EXACT, 0, false, NULL, NULL, 0, 0 }

typedef struct lq_model_info {
    const char *architecture; /* "llama" */
    const char *kernels;      /* "avx512" */
    unsigned tasks;           /* bit (1 << task) for each task that the model can do */
    size_t vocabulary;
    size_t context; /* the most tokens in one row; 0 if there is no limit */
    size_t parameters;
    size_t weight_bytes;          /* in memory */
    size_t cache_bytes_per_token; /* 0 for a model without a key/value cache */
    size_t step_bytes;            /* of weights that one step of one row reads */
    size_t body_flops;            /* in the linear layers for each input token */
    size_t head_flops;            /* and for each token whose logits are wanted */
    const lq_text *labels;        /* a classifier's label names */
    size_t label_count;
    size_t width;      /* of an embedding; 0 if the model gives none */
    bool samples;      /* whether generation samples unless told otherwise */
    size_t batch_size; /* of an export with fixed shapes; otherwise 0 */
} lq_model_info;

/* Opens a checkpoint folder, a checkpoint that is a single file, or what lq_export wrote. Uses no
 * network. Embeddings are read from the files as needed, so while the model is open, replace them
 * only by renaming. An export owns threads, and does not survive a fork. */
LQ_API lq_status lq_model_open(const char *path, const lq_model_options *options, lq_model **model,
                               lq_error *error);
/* Close the model's schedulers first. */
LQ_API void lq_model_close(lq_model *model);
/* Both live as long as the model. A model with no tokenizer gives NULL, and runs on ids. */
LQ_API const lq_model_info *lq_model_get_info(const lq_model *model);
LQ_API const lq_tokenizer *lq_model_get_tokenizer(const lq_model *model);

/* Describes a checkpoint as one JSON object, without loading its weights: see `loquo inspect`.
 * The caller frees the NUL-terminated `*description` with lq_free. */
LQ_API lq_status lq_inspect(const char *path, const lq_model_options *options, char **description,
                            lq_error *error);

/* ---- Requests and results -------------------------------------------------------------------- */

/* Leave a setting to the checkpoint: LQ_UNSET for an integer, NAN for a float. */
#define LQ_UNSET (-1)

typedef enum lq_pooling {
    LQ_POOLING_DEFAULT, /* as the sentence-transformers folder says, otherwise the mean */
    LQ_POOLING_MEAN,
    LQ_POOLING_CLS,
    LQ_POOLING_NONE /* a vector for each token */
} lq_pooling;

/* The width of an embedding under a pooling. The model's info has it for the default. */
LQ_API size_t lq_embedding_width(const lq_model *model, lq_pooling pooling);

/* When a beam search that has enough finished answers ends, as in transformers. */
typedef enum lq_early_stopping {
    LQ_EARLY_STOPPING_DEFAULT,
    LQ_EARLY_STOPPING_FALSE, /* once a better one is unlikely */
    LQ_EARLY_STOPPING_TRUE,  /* at once */
    LQ_EARLY_STOPPING_NEVER  /* once a better one is impossible */
} lq_early_stopping;

enum { LQ_MAX_BEAMS = 256, LQ_MAX_TOP_LOGPROBS = 20 };

/* One row of work. */
typedef struct lq_request {
    size_t size;
    lq_task task;

    /* The input: `ids` if not NULL, otherwise `text`. */
    lq_text text;
    lq_text text_pair; /* absent if its data is NULL */
    const int32_t *ids;
    const int32_t *type_ids; /* as many as `ids`, or NULL for zeros */
    size_t id_count;
    bool add_special_tokens;
    bool plain_text;   /* special-token strings in the text stay text */
    size_t seq_length; /* the most tokens that the model is given; 0: the model's limit */
    lq_overflow overflow;

    /* Generating and translating. Unset fields come from generation_config.json. */
    int64_t max_new_tokens;
    int64_t max_length; /* prompt and new tokens; for a translation, its start token and new ones */
    int sample;         /* 0 or 1; if unset, setting any of the next four fields means 1 */
    float temperature;  /* 0 is greedy */
    int64_t top_k;      /* 0 keeps all */
    float top_p;
    float min_p;
    float repetition_penalty;
    float presence_penalty;  /* taken from the logit of each token that has been generated */
    float frequency_penalty; /* and this, for each time */
    int64_t no_repeat_ngram_size;
    int64_t min_new_tokens;
    int64_t min_length;
    uint64_t seed;       /* 0 is a seed like any other: the same request gives the same text */
    const lq_text *stop; /* the text ends before the first of these */
    size_t stop_count;
    const int32_t *eos_ids; /* replaces the checkpoint's end tokens if not NULL */
    size_t eos_count;
    int64_t pad_id; /* nothing is padded, but decoding treats this id as special */
    bool ignore_eos;
    bool echo; /* the result's text begins with the prompt */
    bool skip_special_tokens;
    int64_t beams;
    float length_penalty;
    lq_early_stopping early_stopping;
    const char *source_language; /* choose T5's prefix; NULL: English to German */
    const char *target_language;

    /* Generating without beams, and scoring: how many of the likeliest tokens to list at each
     * place. */
    size_t top_logprobs;

    /* Scoring: if not 0, a longer row is scored in windows that move by this many tokens. */
    size_t stride;

    /* Embedding. */
    lq_pooling pooling;
} lq_request;
#define LQ_REQUEST_INIT                                                                            \
    {                                                                                              \
        sizeof(lq_request), LQ_TASK_GENERATE, {NULL, 0}, {NULL, 0}, NULL, NULL, 0, true, false, 0, \
            LQ_OVERFLOW_DEFAULT, LQ_UNSET, LQ_UNSET, LQ_UNSET, NAN, LQ_UNSET, NAN, NAN, NAN, 0, 0, \
            LQ_UNSET, LQ_UNSET, LQ_UNSET, 0, NULL, 0, NULL, 0, LQ_UNSET, false, false, true,       \
            LQ_UNSET, NAN, LQ_EARLY_STOPPING_DEFAULT, NULL, NULL, 0, 0, LQ_POOLING_DEFAULT         \
    }

typedef enum lq_finish {
    LQ_FINISH_NONE,    /* waiting or running */
    LQ_FINISH_STOP,    /* an end token or stop text; for other tasks than generating, done */
    LQ_FINISH_LENGTH,  /* the length limit */
    LQ_FINISH_DROPPED, /* too long, under LQ_OVERFLOW_DROP */
    LQ_FINISH_CANCELLED,
    LQ_FINISH_ERROR /* see `error` */
} lq_finish;

/* What a job has produced so far. Text and ids only ever grow at their end. A beam search gives
 * them all at once. */
typedef struct lq_result {
    lq_finish finish;
    const lq_error *error; /* with LQ_FINISH_ERROR, otherwise NULL */
    size_t input_tokens;
    size_t reused_tokens; /* input tokens that were found in the cache */
    bool truncated;
    bool sampled; /* whether the seed mattered */

    /* Generating and translating: the new tokens, the end token included, each with its
     * log-probability before any sampling option. Scoring: the input's tokens, with the
     * log-probability of each after the first. */
    const int32_t *ids;
    size_t id_count;
    const float *logprobs;
    size_t logprob_count;
    /* For each of `logprobs`, the `top_count` likeliest tokens in its place, best first. */
    const int32_t *top_ids;
    const float *top_logprobs;
    size_t top_count;
    /* Always valid UTF-8; its data is NULL if the model has no tokenizer. An end token shows only
     * if it is not special, or special tokens are kept. */
    lq_text text;

    /* Classifying: one row of logits. Embedding: one row, or one for each token. */
    const float *values;
    size_t rows;
    size_t width;
    /* Classifying: the softmax of the logits; their sigmoids if there is one class or the model is
     * multi-label; the logits again if its problem_type is regression. */
    const float *probabilities;
    size_t label; /* the index of the best logit */
} lq_result;

/* A submitted request and its result. It belongs to its scheduler's thread until it finishes. */
typedef struct lq_job lq_job;

/* The pointer lasts as long as the job. The arrays in it move with each step until the job ends. */
LQ_API const lq_result *lq_job_result(const lq_job *job);
/* Ends an unfinished job at once and frees its place. What it has produced stays readable. */
LQ_API void lq_job_cancel(lq_job *job);
/* Cancels the job if need be, and frees it. A job may outlive its scheduler, but not its model. */
LQ_API void lq_job_close(lq_job *job);

/* Receives each new piece of text, which may be empty. Returns false to cancel. */
typedef bool (*lq_stream_callback)(void *user, lq_text piece);

/* Runs one request to its end on every CPU. `stream` may be NULL. On success the caller closes
 * `*job`; otherwise, LQ_CANCELLED included, it is NULL. Each call starts threads and a cache, so
 * for many requests a scheduler is several times as fast. */
LQ_API lq_status lq_run(const lq_model *model, const lq_request *request, lq_stream_callback stream,
                        void *user, lq_job **job, lq_error *error);

/* ---- The scheduler --------------------------------------------------------------------------- */

/* Runs many jobs together; they join and leave the batch at any step. No option here changes any
 * bit of a result. Use a scheduler from one thread at a time. A model may have several. */
typedef struct lq_scheduler lq_scheduler;

typedef struct lq_scheduler_options {
    size_t size;
    size_t threads;    /* 0: every CPU that affinity and cgroups allow */
    size_t batch_size; /* the most jobs that run together; 0: the model's, or else 32 */
    size_t chunk_size; /* the most input tokens in one step; 0: 512 */
    size_t cache_size; /* the most bytes of key/value cache; 0: half of the free memory */
    bool reuse_prefixes;
    bool speculate; /* check guesses from the context along with each new token */
    bool profile;   /* time each kind of op */
} lq_scheduler_options;
#define LQ_SCHEDULER_OPTIONS_INIT \
    { sizeof(lq_scheduler_options), 0, 0, 0, 0, true, true, false }

typedef struct lq_op_time {
    const char *op;
    double seconds;
} lq_op_time;

typedef struct lq_scheduler_state {
    size_t waiting;
    size_t running;
    size_t threads;
    size_t cache_used; /* bytes held by running jobs */
    size_t cache_peak; /* the most bytes ever allocated */
    size_t cache_size;
    const lq_op_time *profile; /* totals so far, if asked for */
    size_t profile_count;
} lq_scheduler_state;

/* The model must outlive the scheduler. */
LQ_API lq_status lq_scheduler_open(const lq_model *model, const lq_scheduler_options *options,
                                   lq_scheduler **scheduler, lq_error *error);
/* Cancels unfinished jobs. Their owners still close them. */
LQ_API void lq_scheduler_close(lq_scheduler *scheduler);
/* Checks and tokenizes a request, and queues it; the queue has no limit. The caller closes `*job`,
 * which may have finished already. LQ_ERROR_INPUT concerns this row alone, such as an input that is
 * too large for the cache. A job that only lacks room for now waits. */
LQ_API lq_status lq_scheduler_submit(lq_scheduler *scheduler, const lq_request *request,
                                     lq_job **job, lq_error *error);
/* Runs the model once over the batch. Does nothing if no job is waiting or running. A fault in one
 * row ends only that job; if the step itself fails, every running job ends with its error. */
LQ_API lq_status lq_scheduler_step(lq_scheduler *scheduler, lq_error *error);
/* Valid until the next call on this scheduler or its jobs. */
LQ_API const lq_scheduler_state *lq_scheduler_get_state(lq_scheduler *scheduler);

/* ---- The machine ----------------------------------------------------------------------------- */

typedef struct lq_limits {
    size_t size;
    double read_bytes_per_second;
    double f32_flops;
    double bf16_flops; /* the same, on a CPU with no instruction for bf16 */
    double int8_ops;
} lq_limits;
#define LQ_LIMITS_INIT \
    { sizeof(lq_limits), 0, 0, 0, 0 }

/* Measures what memory and the kernel set in use can do at best, which takes a second or so and
 * 1 GiB. `threads` 0 means every CPU. */
LQ_API lq_status lq_measure_limits(size_t threads, lq_limits *limits, lq_error *error);

#ifdef __cplusplus
}
#endif
#endif
