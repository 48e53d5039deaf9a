/* ---- Data sets ------------------------------------------------------------------------------- */

/* Streams rows in bounded memory. Use it from one thread at a time. */
typedef struct lq_rows lq_rows;

typedef struct lq_rows_options {
    size_t size;
    const char *format;   /* "txt", "jsonl", "tsv" or "csv"; NULL: by the extension, else "txt" */
    const char *encoding; /* as iconv names it; NULL: UTF-8, or UTF-16 by its byte order mark */
    const char *split;    /* the file to read when the path is a folder; NULL: "dev" */
    const char *task;     /* a GLUE layout such as "sst-2"; NULL: by the header */
    /* A table's columns: each a name in the header, or a number from 0. NULL: by the header. */
    const char *text_column;
    const char *pair_column;
    const char *label_column;
    bool no_header; /* a table's first line is a row */
    const char *quotes; /* in a table, "csv" or "plain" (ordinary text); NULL: by the file */
} lq_rows_options;
#define LQ_ROWS_OPTIONS_INIT \
    { sizeof(lq_rows_options), NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL }

/* Every text is valid UTF-8. What a row lacks is NULL, or has NULL data. Rows come in arrays, so
 * this struct never grows. */
typedef struct lq_row {
    size_t line;           /* where the row begins, from 1 */
    const lq_error *error; /* of a bad row, which has nothing else; it names the file and line */
    lq_text text;
    lq_text text_pair;
    const int32_t *ids; /* `input_ids` */
    const int32_t *type_ids;
    size_t id_count;
    lq_text label; /* as written; see lq_rows_label */
    lq_text json;  /* a JSON Lines row whole, for its `id`, `messages`, `tools` and options */
} lq_row;

typedef struct lq_rows_info {
    const char *name; /* for messages: the file's path, or "standard input" */
    const char *task; /* the GLUE task, given or recognised; otherwise NULL */
    double progress;  /* the part read so far, from 0 to 1; NAN if the size is unknown */
} lq_rows_info;

/* `path` is a file or a pipe, gzipped or not; "-" for standard input; a folder that holds the
 * split; or a folder that lq_prepare packed, whose documents are then the rows. */
LQ_API lq_status lq_rows_open(const char *path, const lq_rows_options *options, lq_rows **rows,
                              lq_error *error);
/* One row for each text, numbered from 1. The texts must outlive the reader. */
LQ_API lq_status lq_rows_open_texts(const lq_text *texts, size_t count, lq_rows **rows,
                                    lq_error *error);
LQ_API void lq_rows_close(lq_rows *rows);
/* Gives up to `most` rows, valid until the next read, and none after the last. It gives fewer
 * rather than wait for a pipe or hold many megabytes. A bad row is no failure: see its `error`. */
LQ_API lq_status lq_rows_read(lq_rows *rows, size_t most, const lq_row **batch, size_t *count,
                              lq_error *error);
/* Valid until the next call on this reader. */
LQ_API const lq_rows_info *lq_rows_get_info(lq_rows *rows);
/* A row's label as a class index or a regression target; NAN if it has none. `names` are a
 * model's labels, if known, and just one means regression. An unknown label is LQ_ERROR_INPUT. */
LQ_API lq_status lq_rows_label(const lq_rows *rows, const lq_row *row, const lq_text *names,
                               size_t name_count, double *value, lq_error *error);

/* Gathers predictions and their right answers, and measures how well they agree. */
typedef struct lq_meter lq_meter;

typedef struct lq_meter_options {
    size_t size;
    const char *task;           /* a GLUE task, which may add F1 or Matthews to accuracy; or NULL */
    const char *bleu_tokenizer; /* sacreBLEU's "13a" or "intl"; NULL: "13a" */
    bool lowercase;             /* for BLEU */
} lq_meter_options;
#define LQ_METER_OPTIONS_INIT \
    { sizeof(lq_meter_options), NULL, NULL, false }

/* A measure that does not apply is NAN. */
typedef struct lq_metrics {
    size_t size;
    size_t count; /* of predictions */
    double accuracy;
    double f1; /* of class 1 */
    double matthews;
    double pearson;
    double spearman;
    double bleu; /* from 0 to 100 */
} lq_metrics;
#define LQ_METRICS_INIT \
    { sizeof(lq_metrics), 0, NAN, NAN, NAN, NAN, NAN, NAN }

LQ_API lq_status lq_meter_open(const lq_meter_options *options, lq_meter **meter, lq_error *error);
LQ_API void lq_meter_close(lq_meter *meter);
/* A `width` of 1 is regression. A tie for the best logit counts as wrong. */
LQ_API lq_status lq_meter_add_logits(lq_meter *meter, const float *logits, size_t width,
                                     double label, lq_error *error);
LQ_API lq_status lq_meter_add_translation(lq_meter *meter, lq_text translation, lq_text reference,
                                          lq_error *error);
LQ_API lq_status lq_meter_read(const lq_meter *meter, lq_metrics *metrics, lq_error *error);

/* Streams float32 rows into a NumPy file of shape (rows, width), which appears under its name only
 * when it is finished. */
typedef struct lq_npy lq_npy;

LQ_API lq_status lq_npy_open(const char *path, lq_npy **file, lq_error *error);
/* Every call must give the same width. */
LQ_API lq_status lq_npy_write(lq_npy *file, const float *values, size_t rows, size_t width,
                              lq_error *error);
LQ_API lq_status lq_npy_finish(lq_npy *file, lq_error *error);
/* Removes what was written, unless the file was finished. */
LQ_API void lq_npy_close(lq_npy *file);

typedef enum lq_layout {
    LQ_LAYOUT_ROWS,    /* a file for each row of each input */
    LQ_LAYOUT_STACKED, /* one array for each input */
    LQ_LAYOUT_PACKED   /* the same, with each row filled with whole documents */
} lq_layout;

typedef struct lq_prepare_totals {
    size_t size;
    size_t rows;      /* written */
    size_t documents; /* that they hold: more than `rows` only when packed */
    size_t truncated;
    size_t dropped; /* too long */
    size_t skipped; /* bad */
    size_t seq_length;
} lq_prepare_totals;
#define LQ_PREPARE_TOTALS_INIT \
    { sizeof(lq_prepare_totals), 0, 0, 0, 0, 0, 0 }

/* Hears of progress, with `bad_row` NULL, and of each bad row. Returns true to go on, leaving a
 * bad row out. */
typedef bool (*lq_prepare_callback)(void *user, const lq_prepare_totals *totals,
                                    const lq_error *bad_row);

typedef struct lq_prepare_options {
    size_t size;
    lq_layout layout;
    size_t seq_length; /* 0: the tokenizer's usual one */
    lq_overflow overflow;
    const char *dtype; /* of the arrays, such as "int32"; NULL: "int64" */
    bool add_special_tokens;
    bool plain_text;
    bool overwrite;               /* replace the folder's earlier output */
    size_t threads;               /* 0: every CPU that affinity and cgroups allow */
    lq_rows *references;          /* for GNMT: the right translation of each row; or NULL */
    lq_prepare_callback callback; /* NULL: a bad row ends the job */
    void *user;
} lq_prepare_options;
#define LQ_PREPARE_OPTIONS_INIT                                                                \
    {                                                                                          \
        sizeof(lq_prepare_options), LQ_LAYOUT_ROWS, 0, LQ_OVERFLOW_DEFAULT, NULL, true, false, \
            false, 0, NULL, NULL, NULL                                                         \
    }

/* Tokenizes rows into fixed-width arrays under `folder`, in constant memory. The output appears
 * whole or not at all. `totals` may be NULL. */
LQ_API lq_status lq_prepare(const lq_tokenizer *tokenizer, lq_rows *rows, const char *folder,
                            const lq_prepare_options *options, lq_prepare_totals *totals,
                            lq_error *error);

typedef struct lq_evaluate_options {
    size_t size;
    /* For logits. */
    const char *label_path; /* the label.npy that lq_prepare wrote */
    /* For translations. */
    const lq_tokenizer *tokenizer;
    lq_rows *references;
    const char *translation_path; /* where to write the text; or NULL */
} lq_evaluate_options;
#define LQ_EVALUATE_OPTIONS_INIT \
    { sizeof(lq_evaluate_options), NULL, NULL, NULL, NULL }

/* Adds the result files that an accelerator wrote into `folder`, one for each row, to the meter. */
LQ_API lq_status lq_evaluate(const char *folder, const lq_evaluate_options *options,
                             lq_meter *meter, lq_error *error);
