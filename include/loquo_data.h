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
    bool no_header;     /* a table's first line is a row */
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

/* ---- Metrics --------------------------------------------------------------------------------- */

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
    size_t count; /* of predictions */
    double accuracy;
    double f1; /* of class 1 */
    double matthews;
    double pearson;
    double spearman;
    double bleu; /* from 0 to 100 */
} lq_metrics;

LQ_API lq_status lq_meter_open(const lq_meter_options *options, lq_meter **meter, lq_error *error);
LQ_API void lq_meter_close(lq_meter *meter);
/* A `width` of 1 is regression. A tie for the best logit counts as wrong. */
LQ_API lq_status lq_meter_add_logits(lq_meter *meter, const float *logits, size_t width,
                                     double label, lq_error *error);
LQ_API lq_status lq_meter_add_translation(lq_meter *meter, lq_text translation, lq_text reference,
                                          lq_error *error);
/* The metrics are valid until the next call. */
LQ_API lq_status lq_meter_read(lq_meter *meter, const lq_metrics **metrics, lq_error *error);

typedef struct lq_evaluate_options {
    size_t size;
    const char *dtype; /* of raw files, as NumPy names it; NULL: float32 logits or int32 ids */
    /* For logits. */
    const char *label_path; /* a label.npy; rows with no label are passed over */
    /* For translations. */
    const lq_tokenizer *tokenizer;
    lq_rows *references;
    const char *translation_path; /* where to write the text; or NULL */
} lq_evaluate_options;
#define LQ_EVALUATE_OPTIONS_INIT \
    { sizeof(lq_evaluate_options), NULL, NULL, NULL, NULL, NULL }

/* Adds the result files that an accelerator wrote into `folder`, one for each row, to the meter. */
LQ_API lq_status lq_evaluate(const char *folder, const lq_evaluate_options *options,
                             lq_meter *meter, lq_error *error);

/* ---- Preparing arrays ------------------------------------------------------------------------ */

/* Makes the header of a NumPy file of float32. Its size is fixed, so that it can be written after
 * the values have been counted. False if the shape does not fit in it. */
#define LQ_NPY_HEADER_SIZE 128
LQ_API bool lq_npy_header(const size_t *shape, size_t rank, char header[LQ_NPY_HEADER_SIZE]);

typedef enum lq_layout {
    LQ_LAYOUT_ROWS,    /* a file for each row of each input */
    LQ_LAYOUT_STACKED, /* one array for each input */
    LQ_LAYOUT_PACKED   /* the same, with each row filled with whole documents */
} lq_layout;

typedef struct lq_prepare_options {
    size_t size;
    const lq_tokenizer *tokenizer; /* give one of these two, which must outlive the job */
    const lq_factory *factory;
    lq_layout layout;
    size_t seq_length; /* 0: 128, 30 for GNMT, or a factory config's model_max_length */
    lq_overflow overflow;
    const char *dtype; /* of the arrays, such as "int32"; NULL: "int64", or for GNMT "int32" */
    bool add_special_tokens;
    bool plain_text;
    bool regression; /* labels are float32 even if all are whole */
    bool overwrite;  /* replace the folder's earlier output */
    size_t threads;  /* 0: every CPU that affinity and cgroups allow */
} lq_prepare_options;
#define LQ_PREPARE_OPTIONS_INIT                                                               \
    {                                                                                         \
        sizeof(lq_prepare_options), NULL, NULL, LQ_LAYOUT_ROWS, 0, LQ_OVERFLOW_DEFAULT, NULL, \
            true, false, false, false, 0                                                      \
    }

/* Tokenizes rows into fixed-width arrays under `folder`, in constant memory. The output appears
 * whole or not at all, and a bad row ends the job. `written` counts its rows, and may be NULL. */
LQ_API lq_status lq_prepare(lq_rows *rows, const char *folder, const lq_prepare_options *options,
                            size_t *written, lq_error *error);

/* The same job in two halves, for skipping rows, resuming or spreading it over machines. One half
 * turns rows into records. The other, which may run on another thread at the same time, or in
 * another preparer with the same options, writes records into a folder. */
typedef struct lq_preparer lq_preparer;

typedef struct lq_record {
    lq_text bytes;
    bool truncated;
    bool dropped; /* too long, or an empty document to pack; writing it only counts it */
} lq_record;

typedef struct lq_prepare_totals {
    size_t rows;      /* written */
    size_t documents; /* that they hold: more than `rows` only when packed */
    size_t truncated;
    size_t dropped;
    size_t width; /* of a row */
} lq_prepare_totals;

LQ_API lq_status lq_preparer_open(const lq_prepare_options *options, lq_preparer **preparer,
                                  lq_error *error);
/* Removes unfinished output, unless it was saved. */
LQ_API void lq_preparer_close(lq_preparer *preparer);

/* Tokenizes some rows, which must last while their records are taken. */
LQ_API lq_status lq_preparer_encode(lq_preparer *preparer, const lq_row *rows, size_t count,
                                    lq_error *error);
/* The record of one of them, valid until the next. `label` may be NAN, and `reference`, GNMT's
 * right translation, may have NULL data. LQ_ERROR_INPUT concerns this row alone. */
LQ_API lq_status lq_preparer_record(lq_preparer *preparer, size_t index, double label,
                                    lq_text reference, const lq_record **record, lq_error *error);

/* Begins the output. If `state` is not empty, goes on from where it was saved. */
LQ_API lq_status lq_preparer_start(lq_preparer *preparer, const char *folder, lq_text state,
                                   lq_error *error);
LQ_API lq_status lq_preparer_write(lq_preparer *preparer, lq_text record, lq_error *error);
/* Makes what was written durable. The state is valid until the next save. */
LQ_API lq_status lq_preparer_save(lq_preparer *preparer, lq_text *state, lq_error *error);
/* Puts the output in place. `totals` may be NULL; they last as long as the preparer. */
LQ_API lq_status lq_preparer_finish(lq_preparer *preparer, const lq_prepare_totals **totals,
                                    lq_error *error);
