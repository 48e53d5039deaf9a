/* Rotary position embedding: the frequency of each pair of channels under every kind of scaling.
 *
 * Frequencies and angles are rounded to float32 at the steps where PyTorch rounds them. That is not
 * the most accurate way, but it is how the models were trained, and far out the difference shows.
 * A rotary is immutable, and its arrays live in the arena that built it. */
#pragma once

#include "base/json.h"

/* Past this, float32 no longer tells positions apart. */
enum { ROTARY_MAX_CONTEXT = 1 << 24 };

typedef enum rotary_kind {
    ROTARY_PLAIN,
    ROTARY_LINEAR,
    ROTARY_DYNAMIC,
    ROTARY_LLAMA3,
    ROTARY_YARN,
    ROTARY_LONGROPE,
    ROTARY_PROPORTIONAL
} rotary_kind;

typedef struct rotary_settings {
    rotary_kind kind;
    size_t width; /* channels that rotate */
    double base;
    double factor;
    size_t original_context;
    double low_frequency_factor, high_frequency_factor; /* llama3 */
    double beta_fast, beta_slow;                        /* YaRN */
    bool truncate;                                      /* YaRN: the ramp's ends are integers */
    const float *short_factors, *long_factors;          /* LongRoPE: one for each pair */
    size_t turning_pairs;                               /* proportional: later pairs stand still */
} rotary_settings;

typedef struct rotary {
    size_t width;     /* the first channels of each head; 0 if nothing rotates */
    bool interleaved; /* pairs are (2i, 2i + 1), not (i, i + width / 2) */
    size_t context;   /* the model's context under this scaling */
    bool restarts;    /* a row whose regime changes is prefilled again */

    float attention_factor;        /* multiplies every cosine and sine */
    const float *frequencies;      /* width / 2 of them, for regime 0 */
    const float *long_frequencies; /* LongRoPE's, for regime 1; otherwise NULL */
    rotary_settings settings;
    const json *parameters; /* the object that they were read from, or NULL */
} rotary;

/* What an architecture knows, and what it assumes where its config is silent. */
typedef struct rotary_defaults {
    size_t head_size;
    size_t context; /* max_position_embeddings */
    double base;
    double partial; /* the share of each head that rotates */
    bool interleaved;
    size_t original_context; /* 0: `context` */
    bool takes_mrope;        /* as no scaling, since Qwen-VL's three axes are equal for text */
    const char *parameters;  /* JSON that stands in for absent rope_parameters, or NULL */
    const char *base_key;    /* if not NULL, the config's name for rope_theta */
    const char *partial_key; /* likewise for partial_rotary_factor */
    /* If not NULL, rope_parameters has a member for each layer type, of which this one is read.
     * rope_scaling then applies to "full_attention" alone. */
    const char *layer_type;
} rotary_defaults;

/* Reads the rotary settings of a transformers config, in their old or their new form. */
lq_status rotary_from_config(arena *memory, const json *config, rotary_defaults defaults,
                             rotary *result, lq_error *error);

/* A row's live length is that of its whole prompt while the prompt is read, and then grows by one
 * with each new token. Live lengths with equal regimes have identical frequencies. The regime is 0
 * within the original context, and always unless the scaling is dynamic NTK or LongRoPE. */
size_t rotary_regime(const rotary *self, size_t live_length);

/* Writes width / 2 cosines and as many sines, each times the attention factor. */
void rotary_row(const rotary *self, size_t position, size_t live_length, float *cosines,
                float *sines);

/* The parts, for other conventions than transformers'. */

/* Fails with `status`, naming the setting, unless the settings give finite frequencies. */
lq_status rotary_check(const rotary_settings *settings, lq_status status, lq_error *error);
/* Writes width / 2 frequencies, in radians for each position. */
void rotary_frequencies(const rotary_settings *settings, size_t live_length, float *frequencies);
/* 1 + 0.1 * strength * ln(factor), or 1 if the context is not stretched. */
double rotary_yarn_magnitude(double factor, double strength);
/* sqrt(1 + ln(factor) / ln(original context)), or 1 if the context is not stretched. */
double rotary_longrope_magnitude(double factor, size_t original_context);
