/* ---- Tokenizers ------------------------------------------------------------------------------ */

/* Immutable once open, and safe to share between threads. */
typedef struct lq_tokenizer lq_tokenizer;

typedef struct lq_tokenizer_options {
    size_t size;
    const char *class_name; /* a transformers class, such as "T5Tokenizer"; NULL: AutoTokenizer */
    lq_text overrides;      /* a JSON object, whose keys replace those of tokenizer_config.json */
    const char *prefix_dir; /* the root of the relative paths in a training_args.bin, or NULL */
} lq_tokenizer_options;
#define LQ_TOKENIZER_OPTIONS_INIT \
    { sizeof(lq_tokenizer_options), NULL, {NULL, 0}, NULL }

typedef struct lq_tokenizer_info {
    const char *algorithm; /* "BPE", "WordPiece", "WordLevel" or "Unigram" */
    size_t vocabulary;     /* one more than the highest id */
    size_t max_length;     /* model_max_length; 0 if there is none */
    size_t crop_start;     /* leading tokens of a prompt template, which max_length leaves out */
    int32_t bos_id;        /* each of these ids is -1 if there is none */
    int32_t eos_id;
    int32_t pad_id;
    int32_t unknown_id;
    int32_t sep_id;
    int32_t cls_id;
    int32_t mask_id;
    const int32_t *special_ids; /* those that decoding can skip, ascending */
    size_t special_count;
    bool pads_left; /* what LQ_SIDE_DEFAULT means */
    bool truncates_left;
    bool has_type_ids; /* whether its models take token_type_ids */
    bool has_crop_start;
    bool has_switches; /* whether it takes LQ_WITHOUT_... */

    /* What a training checkpoint says of its data; otherwise NULL. */
    const char *source_language; /* GNMT's, such as "en" */
    const char *target_language;
    const char *task;     /* the ALBERT fork's GLUE task, such as "sst-2" */
    const char *data_dir; /* and its data folder, if that exists here */
} lq_tokenizer_info;

/* Opens a folder, or one file: tokenizer.json, a SentencePiece model or a tiktoken rank file. */
LQ_API lq_status lq_tokenizer_open(const char *path, const lq_tokenizer_options *options,
                                   lq_tokenizer **tokenizer, lq_error *error);
/* Close the tokenizer's encoders and decoders first. */
LQ_API void lq_tokenizer_close(lq_tokenizer *tokenizer);
/* Lives as long as the tokenizer. */
LQ_API const lq_tokenizer_info *lq_tokenizer_get_info(const lq_tokenizer *tokenizer);
/* A token as the vocabulary spells it. Its data is NULL if no token has this id. */
LQ_API lq_text lq_id_to_token(const lq_tokenizer *tokenizer, int32_t id);
/* The id of a token so spelt, or -1. */
LQ_API int32_t lq_token_to_id(const lq_tokenizer *tokenizer, lq_text token);
/* The bytes that a token adds in the middle of a text, which may be part of a character. The caller
 * frees `*bytes` with lq_free. An id with no token gives none. */
LQ_API lq_status lq_token_bytes(const lq_tokenizer *tokenizer, int32_t id, char **bytes,
                                size_t *size, lq_error *error);

/* ---- Text to ids ----------------------------------------------------------------------------- */

typedef enum lq_side { LQ_SIDE_DEFAULT, LQ_SIDE_RIGHT, LQ_SIDE_LEFT } lq_side;

typedef enum lq_padding {
    LQ_PADDING_DEFAULT, /* none, unless a factory tokenizer has a fixed width */
    LQ_PADDING_NONE,
    LQ_PADDING_LONGEST,   /* to the longest row of the call */
    LQ_PADDING_MAX_LENGTH /* to `max_length`, or if that is 0 to the tokenizer's own */
} lq_padding;

/* The arrays that an encoding holds beside its ids. Those not asked for cost nothing. */
enum {
    LQ_WITH_TYPE_IDS = 1,
    LQ_WITH_ATTENTION_MASK = 2,
    LQ_WITH_SPECIAL_MASK = 4,
    LQ_WITH_BYTE_OFFSETS = 8,
    LQ_WITH_CHARACTER_OFFSETS = 16 /* in code points, as Python counts; not with the above */
};

/* Switches that only a luminaMGPT2Tokenizer has. Others refuse them. */
enum { LQ_WITHOUT_BOS = 1, LQ_WITHOUT_EOS = 2, LQ_WITHOUT_PREFIX_SPACE = 4 };

typedef struct lq_encode_options {
    size_t size;
    bool add_special_tokens;
    bool plain_text;   /* special-token strings in the text stay text */
    size_t max_length; /* a longer row is cut, the longer text of a pair first; 0: no limit */
    lq_padding padding;
    lq_side truncation_side; /* the default of both is tokenizer_config.json's */
    lq_side padding_side;
    unsigned with;    /* LQ_WITH_... */
    unsigned without; /* LQ_WITHOUT_... */
} lq_encode_options;
#define LQ_ENCODE_OPTIONS_INIT                                                          \
    {                                                                                   \
        sizeof(lq_encode_options), true, false, 0, LQ_PADDING_DEFAULT, LQ_SIDE_DEFAULT, \
            LQ_SIDE_DEFAULT, 0, 0                                                       \
    }

typedef struct lq_offsets {
    uint32_t begin;
    uint32_t end;
} lq_offsets;

/* One encoded row. Each array has `count` items, or is NULL if it was not asked for. */
typedef struct lq_encoding {
    size_t count;
    size_t padding;   /* how many of `count` are padding */
    size_t truncated; /* how many tokens were cut */
    const int32_t *ids;
    const int32_t *type_ids;
    const uint8_t *attention_mask; /* 0 for padding, otherwise 1 */
    const uint8_t *special_mask;   /* 0 for tokens that came from the text, otherwise 1 */
    const lq_offsets *offsets;     /* in the token's own text; 0, 0 if it came from neither */
} lq_encoding;

/* The threads, word caches and results of encoding. Keep one for many calls, since its caches make
 * them faster, and use it from one thread at a time. */
typedef struct lq_encoder lq_encoder;

/* `threads` 0 means every CPU that affinity and cgroups allow. No result depends on it. */
LQ_API lq_status lq_encoder_open(const lq_tokenizer *tokenizer, size_t threads,
                                 lq_encoder **encoder, lq_error *error);
LQ_API void lq_encoder_close(lq_encoder *encoder);

/* Encodes `count` rows, each text under 2 GiB. `pairs` is NULL or holds each row's second text,
 * which is absent where its data is NULL. A bad row fails the call with LQ_ERROR_INPUT. */
LQ_API lq_status lq_encode(lq_encoder *encoder, const lq_text *texts, const lq_text *pairs,
                           size_t count, const lq_encode_options *options, lq_error *error);
/* A row of the last call, valid until the next. NULL if there is no such row. */
LQ_API const lq_encoding *lq_encoder_row(const lq_encoder *encoder, size_t row);

/* Encodes one text in one call. The caller frees `*ids` with lq_free. */
LQ_API lq_status lq_tokenize(const lq_tokenizer *tokenizer, lq_text text,
                             const lq_encode_options *options, int32_t **ids, size_t *count,
                             lq_error *error);

/* ---- Ids to text ----------------------------------------------------------------------------- */

typedef struct lq_decode_options {
    size_t size;
    bool skip_special_tokens;
    bool skip_unknown_ids; /* an id with no token gives nothing, rather than LQ_ERROR_INPUT */
    bool keep_spaces;      /* even if the config sets clean_up_tokenization_spaces */
} lq_decode_options;
#define LQ_DECODE_OPTIONS_INIT \
    { sizeof(lq_decode_options), true, false, false }

/* Turns ids into text as they arrive. Every piece is valid UTF-8, and together they are exactly
 * what lq_detokenize gives: text that a later id could change is held back. A piece is valid until
 * the next call. Use a decoder from one thread at a time. */
typedef struct lq_decoder lq_decoder;

LQ_API lq_status lq_decoder_open(const lq_tokenizer *tokenizer, const lq_decode_options *options,
                                 lq_decoder **decoder, lq_error *error);
LQ_API void lq_decoder_close(lq_decoder *decoder);
/* Takes a prompt's ids and gives none of their text, so that what is pushed next reads as their
 * continuation and keeps its leading space. */
LQ_API lq_status lq_decoder_prime(lq_decoder *decoder, const int32_t *ids, size_t count,
                                  lq_error *error);
LQ_API lq_status lq_decoder_push(lq_decoder *decoder, const int32_t *ids, size_t count,
                                 lq_text *piece, lq_error *error);
/* Gives what was held back, and makes the decoder ready for another text. */
LQ_API lq_status lq_decoder_finish(lq_decoder *decoder, lq_text *piece, lq_error *error);

/* Decodes in one call. The caller frees the NUL-terminated `*text` with lq_free. */
LQ_API lq_status lq_detokenize(const lq_tokenizer *tokenizer, const int32_t *ids, size_t count,
                               const lq_decode_options *options, char **text, size_t *size,
                               lq_error *error);
