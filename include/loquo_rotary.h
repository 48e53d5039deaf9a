/* ---- Rotary tables --------------------------------------------------------------------------- */

/* A reference for checking rotary kernels. Models need none of these calls.
 * Immutable once open, and safe to share between threads. */
typedef struct lq_rotary lq_rotary;

/* What a table's row holds, and which channels form pair i. */
typedef enum lq_rotary_layout {
    LQ_ROTARY_PLAIN,       /* the list of angles, twice; channels i and i + width / 2 */
    LQ_ROTARY_INTERLEAVED, /* each angle twice; channels 2i and 2i + 1 */
    LQ_ROTARY_GLM          /* each angle's cosine and sine; channels 2i and 2i + 1 */
} lq_rotary_layout;

/* Megatron's parameters. Its frequencies depend on `seq_length` and never on a call's length. */
typedef struct lq_rotary_options {
    size_t size;
    lq_rotary_layout layout;
    size_t seq_length;
    /* The text of a transformers config.json. If its data is not NULL, it replaces every field
     * below, and `seq_length` is the live length. */
    lq_text config;

    size_t kv_channels; /* in each head */
    double partial_rotary_factor;
    double rotary_percent;
    double rotary_base;
    double seq_len_interpolation_factor; /* divides positions */
    double dynamic_factor;
    size_t max_position_embeddings;

    const char *scaling_type; /* "llama3", "yarn", "longrope", or NULL */
    size_t original_max_position_embeddings;
    double scaling_factor; /* llama3, like the next two */
    double low_freq_factor;
    double high_freq_factor;
    double beta_fast; /* yarn, like the next three */
    double beta_slow;
    double mscale;
    double mscale_all_dim;
    const float *short_factor; /* longrope, like the rest: one for each pair */
    const float *long_factor;
    size_t factor_count;
    double short_mscale; /* both 0: derived from the two contexts */
    double long_mscale;
} lq_rotary_options;
#define LQ_ROTARY_OPTIONS_INIT                                                                   \
    {                                                                                            \
        sizeof(lq_rotary_options), LQ_ROTARY_PLAIN, 0, {NULL, 0}, 0, 1, 1, 10000, 1, 1, 0, NULL, \
            0, 1, 1, 4, 32, 1, 1, 0, NULL, NULL, 0, 0, 0                                         \
    }

typedef struct lq_rotary_info {
    size_t kv_channels;
    size_t width;             /* the channels that rotate, and the floats in a table's row */
    const float *frequencies; /* width / 2 of them, in radians for each position */
    float magnitude;          /* multiplies the rotated channels */
} lq_rotary_info;

LQ_API lq_status lq_rotary_open(const lq_rotary_options *options, lq_rotary **rotary,
                                lq_error *error);
LQ_API void lq_rotary_close(lq_rotary *rotary);
/* Lives as long as the rotary. */
LQ_API const lq_rotary_info *lq_rotary_get_info(const lq_rotary *rotary);

/* Writes `rows` x width floats. Row t is for position `offset` + positions[t], or if `positions`
 * is NULL, `offset` + t. */
LQ_API void lq_rotary_table(const lq_rotary *rotary, const int64_t *positions, size_t rows,
                            int64_t offset, float *table);

/* Rotates queries or keys in place. They are `rows` x `heads` x kv_channels floats, and all the
 * heads of a row take that row of the table. */
LQ_API void lq_rotary_apply(const lq_rotary *rotary, const float *table, size_t rows, size_t heads,
                            float *values);

/* Writes the length / (ring_size * ulysses_size) positions that a context-parallel rank holds.
 * Of 2 * ring_size equal chunks, ring rank j has chunk j and chunk j from the end. Its
 * `ulysses_size` consecutive ranks split those in order. Either size may be 1. */
LQ_API lq_status lq_rotary_slice(size_t length, size_t ring_size, size_t ulysses_size, size_t rank,
                                 int64_t *positions, lq_error *error);
