/* loquo: runs text models from their published checkpoints.
 *
 * In order: basics, tokenizers, chat templates, the tokenizer factory, models, constraints,
 * requests, the scheduler, data sets, metrics, preparing arrays, ONNX export, rotary tables, the
 * machine.
 *
 * Conventions
 * - A call that can fail returns a status and, if `error` is not NULL, fills it. The library never
 *   prints, exits or aborts on bad input or a failed allocation.
 * - A message names an option as this header does, between backticks: "raise `cache_size`".
 * - Text is UTF-8, given as pointer and size. Paths are NUL-terminated.
 * - An options struct begins with its own size, so that later releases can add fields. Start from
 *   its LQ_..._INIT initializer. A NULL options pointer means the defaults.
 * - Structs that the library hands out by pointer may gain fields at their end.
 * - A call keeps none of its arguments unless it says so. Every close or free call accepts NULL;
 *   no other handle, and no pointer to a result, may be NULL. A failed open leaves its handle NULL.
 * - Any thread may make any call, beside any other, unless its handle says otherwise.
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
#define LQ_VERSION "0.2.0"

/* ---- Basics ---------------------------------------------------------------------------------- */

typedef enum lq_status {
    LQ_OK = 0,
    LQ_ERROR_ARGUMENT,    /* an option is out of range, or the call does not apply */
    LQ_ERROR_INPUT,       /* one row or text is bad; others may be fine */
    LQ_ERROR_IO,          /* a file is missing, or can't be read or written */
    LQ_ERROR_FORMAT,      /* a file is malformed */
    LQ_ERROR_UNSUPPORTED, /* a format or setting that loquo refuses rather than ignores */
    LQ_ERROR_MEMORY,
    LQ_CANCELLED,   /* a callback asked to stop */
    LQ_ERROR_DEVICE /* the GPU or its driver failed */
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

/* ---- Tokenizers ------------------------------------------------------------------------------ */

/* Immutable once open, and safe to share between threads. */
typedef struct lq_tokenizer lq_tokenizer;

typedef struct lq_tokenizer_options {
    size_t size;
    const char *class_name; /* a transformers class, such as "T5Tokenizer"; NULL: AutoTokenizer */
    lq_text overrides;      /* a JSON object, whose keys replace those of tokenizer_config.json */
    const char *prefix_dir; /* the root of the relative paths in a training_args.bin, or NULL */
    /* A JSON array of tokens, each a string or as in tokenizer.json. In this order, those that are
     * new take the ids after the folder's own. */
    lq_text added_tokens;
    bool for_targets; /* it encodes a translator's targets, in the language `tgt_lang` if any */
} lq_tokenizer_options;
#define LQ_TOKENIZER_OPTIONS_INIT \
    { sizeof(lq_tokenizer_options), NULL, {NULL, 0}, NULL, {NULL, 0}, false }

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

    size_t base_vocabulary; /* how many tokens it has without the added ones */
} lq_tokenizer_info;

/* Opens a folder, or one file: tokenizer.json, a SentencePiece model or a tiktoken rank file. */
LQ_API lq_status lq_tokenizer_open(const char *path, const lq_tokenizer_options *options,
                                   lq_tokenizer **tokenizer, lq_error *error);
/* Close the tokenizer's encoders and decoders first. */
LQ_API void lq_tokenizer_close(lq_tokenizer *tokenizer);
/* Writes a tokenizer that came from a folder, with its overrides and added tokens, so that loquo
 * and transformers can open it. It replaces files of the same names, and `folder` may be its own.
 */
LQ_API lq_status lq_tokenizer_save(const lq_tokenizer *tokenizer, const char *folder,
                                   lq_error *error);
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
    LQ_WITH_CHARACTER_OFFSETS = 16, /* in code points, as Python counts; not with the above */
    LQ_WITH_WORDS = 32
};

/* Which text of a pair loses tokens. If the one that is named would lose all, the row is bad. */
typedef enum lq_truncation {
    LQ_TRUNCATION_LONGEST_FIRST,
    LQ_TRUNCATION_ONLY_FIRST,
    LQ_TRUNCATION_ONLY_SECOND
} lq_truncation;

enum { LQ_WORD_BREAK = 0xFF }; /* a byte that UTF-8 never has */

/* Switches that only a luminaMGPT2Tokenizer has. Others refuse them. */
enum { LQ_WITHOUT_BOS = 1, LQ_WITHOUT_EOS = 2, LQ_WITHOUT_PREFIX_SPACE = 4 };

typedef struct lq_encode_options {
    size_t size;
    bool add_special_tokens;
    bool plain_text;   /* special-token strings in the text stay text */
    size_t max_length; /* a longer row is cut; 0: no limit */
    lq_padding padding;
    lq_side truncation_side; /* the default of both is tokenizer_config.json's */
    lq_side padding_side;
    unsigned with;    /* LQ_WITH_... */
    unsigned without; /* LQ_WITHOUT_... */

    size_t pad_multiple; /* if not 0, a padded row's width is rounded up to a multiple of this */
    lq_truncation truncation;
    /* Each text is words with LQ_WORD_BREAK between them. Offsets then count from their word. */
    bool split_into_words;
    /* What is cut goes into further rows, each of which shares `stride` tokens with the one before.
     * Only one text of a pair may need cutting. */
    bool windows;
    size_t stride;
} lq_encode_options;
#define LQ_ENCODE_OPTIONS_INIT                                                          \
    {                                                                                   \
        sizeof(lq_encode_options), true, false, 0, LQ_PADDING_DEFAULT, LQ_SIDE_DEFAULT, \
            LQ_SIDE_DEFAULT, 0, 0, 0, LQ_TRUNCATION_LONGEST_FIRST, false, false, 0      \
    }

typedef struct lq_offsets {
    uint32_t begin;
    uint32_t end;
} lq_offsets;

/* Where a token came from. Both are -1 for padding and for the template's tokens. */
typedef struct lq_word {
    int32_t text;   /* 0, or 1 for the second of a pair */
    int32_t number; /* of the word in that text, from 0 */
} lq_word;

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
    const lq_word *words;
    size_t source; /* the index of its text in the call, which only `windows` makes another */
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

/* ---- Chat templates -------------------------------------------------------------------------- */

/* A model's prompt format. Immutable once open, and safe to share between threads. */
typedef struct lq_chat_template lq_chat_template;

/* Either field replaces the tokenizer's own template. */
typedef struct lq_chat_template_options {
    size_t size;
    const char *path; /* a Jinja file */
    lq_text source;   /* Jinja text; absent if its data is NULL */
} lq_chat_template_options;
#define LQ_CHAT_TEMPLATE_OPTIONS_INIT             \
    {                                             \
        sizeof(lq_chat_template_options), NULL, { \
            NULL, 0                               \
        }                                         \
    }

/* Which tools an answer may call. The third and those after it are LQ_ERROR_UNSUPPORTED if there
 * are tools, and it is not known how the model writes a call. */
typedef enum lq_tool_choice {
    LQ_TOOL_CHOICE_DEFAULT, /* any or none, if that is known; otherwise a call stays text */
    LQ_TOOL_CHOICE_NONE,    /* the model sees them, but a call stays text */
    LQ_TOOL_CHOICE_AUTO,    /* any or none */
    LQ_TOOL_CHOICE_REQUIRED /* at least one */
} lq_tool_choice;

/* A conversation. Its first three texts are JSON, as in transformers' apply_chat_template. */
typedef struct lq_chat {
    size_t size;
    lq_text messages;  /* an array of objects such as {"role": "user", "content": "Hi"} */
    lq_text tools;     /* an array of schemas; absent if its data is NULL */
    lq_text variables; /* an object of further variables; absent if its data is NULL */
    lq_text system;    /* if its data is not NULL, begins a conversation with no system message */
    const char *template_name; /* among named ones; NULL: tool_use if there are tools, or default */
    bool add_generation_prompt;
    bool plain_text; /* when encoding, special-token strings in messages and tools stay text */

    /* When generating. A call that is required, or whose tool is `strict`, fits its schema. */
    const char *tool_name; /* if not NULL, the answer is one call of this tool */
    lq_tool_choice tool_choice;
    bool parallel_tool_calls; /* if false, the answer ends with its first call */

    /* The prompt ends inside the last message, in place of any generation prompt. */
    bool continue_final_message;
} lq_chat;
#define LQ_CHAT_INIT                                                                          \
    {                                                                                         \
        sizeof(lq_chat), {NULL, 0}, {NULL, 0}, {NULL, 0}, {NULL, 0}, NULL, true, false, NULL, \
            LQ_TOOL_CHOICE_DEFAULT, true, false                                               \
    }

/* Compiles a template. The tokenizer supplies variables such as bos_token, and must outlive it. It
 * may be NULL if the options give the template. With no template at all: LQ_ERROR_ARGUMENT. */
LQ_API lq_status lq_chat_template_open(const lq_tokenizer *tokenizer,
                                       const lq_chat_template_options *options,
                                       lq_chat_template **chat_template, lq_error *error);
LQ_API void lq_chat_template_close(lq_chat_template *chat_template);

/* Renders a conversation as NUL-terminated text, which the caller frees with lq_free. If the
 * template refuses the messages as they are written, it is given them as a request would. A
 * conversation that is malformed, or that it still refuses, is LQ_ERROR_INPUT. */
LQ_API lq_status lq_chat_render(const lq_chat_template *chat_template, const lq_chat *chat,
                                char **text, size_t *size, lq_error *error);
/* Renders and tokenizes it, adding no special token beyond those that the template writes. The
 * caller frees `*ids` with lq_free. */
LQ_API lq_status lq_chat_encode(const lq_chat_template *chat_template, const lq_chat *chat,
                                int32_t **ids, size_t *count, lq_error *error);
/* Renders it, and makes that text the encoder's one row as lq_encode does. What stays plain text
 * is for the chat to say, not the options. The template must be of the encoder's tokenizer. */
LQ_API lq_status lq_encode_chat(lq_encoder *encoder, const lq_chat_template *chat_template,
                                const lq_chat *chat, const lq_encode_options *options,
                                lq_error *error);

/* ---- The tokenizer factory ------------------------------------------------------------------- */

/* The tokenizers that a JSON config describes. Immutable once open. */
typedef struct lq_factory lq_factory;

/* A program's own `autotokenizer_name`. `open` receives `from_pretrained` as a path that exists,
 * and the whole config as JSON. The factory takes over the tokenizer that it gives. */
typedef struct lq_factory_entry {
    const char *name;
    lq_status (*open)(void *user, const char *path, lq_text config, lq_tokenizer **tokenizer,
                      lq_error *error);
    void *user;
} lq_factory_entry;

typedef struct lq_factory_options {
    size_t size;
    const lq_factory_entry *entries; /* these come before the built-in names */
    size_t entry_count;
} lq_factory_options;
#define LQ_FACTORY_OPTIONS_INIT \
    { sizeof(lq_factory_options), NULL, 0 }

typedef struct lq_factory_info {
    const lq_tokenizer *const *tokenizers; /* in the config's order */
    size_t count;                          /* at least 1 */
    bool is_list;                          /* whether the config is an array, even of one */
} lq_factory_info;

/* Opens a file that holds a config, an array of them, or a whole training or inference setup with
 * one inside. Its paths are tried from the working directory, then from the file's folder. */
LQ_API lq_status lq_factory_open(const char *path, const lq_factory_options *options,
                                 lq_factory **factory, lq_error *error);
/* The same for JSON text. */
LQ_API lq_status lq_factory_parse(lq_text config, const lq_factory_options *options,
                                  lq_factory **factory, lq_error *error);
/* Closes its tokenizers too. */
LQ_API void lq_factory_close(lq_factory *factory);
/* Lives as long as the factory. */
LQ_API const lq_factory_info *lq_factory_get_info(const lq_factory *factory);

/* ---- Models ---------------------------------------------------------------------------------- */

/* Immutable once open, and safe to share between threads. */
typedef struct lq_model lq_model;

typedef enum lq_task {
    LQ_TASK_GENERATE,
    LQ_TASK_SCORE,
    LQ_TASK_CLASSIFY,
    LQ_TASK_EMBED,
    LQ_TASK_TRANSLATE,
    LQ_TASK_SUMMARIZE,
    LQ_TASK_TAG,    /* finds the entities in `text` */
    LQ_TASK_ANSWER, /* finds the answer to the question `text` in the context `text_pair` */
    LQ_TASK_FILL,   /* predicts the token behind each mask token */
    LQ_TASK_RERANK  /* scores the document `text_pair` for the query `text` */
} lq_task;

typedef enum lq_precision {
    LQ_PRECISION_EXACT, /* weights as stored, float32 arithmetic */
    LQ_PRECISION_BF16,
    LQ_PRECISION_INT8,
    LQ_PRECISION_INT4
} lq_precision;

#define LQ_NO_LAYER INT64_MAX

typedef struct lq_model_options {
    size_t size;
    const char *tokenizer_path; /* NULL: the model's own, if it has one */
    lq_precision precision; /* a folder from lq_quantize has its own, which replaces the default */
    size_t threads;         /* that load it; 0: every CPU that affinity and cgroups allow */
    bool random_weights;    /* for timing: needs only config.json */
    const char *prefix_dir; /* as in lq_tokenizer_options */

    /* "cpu", "cuda" or "cuda:N", and for an export also "cann:N"; NULL: "cpu". With "auto" or
     * "auto:N", a checkpoint runs on that GPU if it can, and anything else on the CPU. */
    const char *device;

    /* For an export, which runs on ONNX Runtime with `threads` threads. */
    size_t seq_length; /* of a folder's shapes, the one that suits these best is opened */
    size_t batch_size;

    /* Bit (1 << task) for each task that it is wanted for, or 0 for all. Weights that only other
     * tasks need are not loaded. No result depends on it. */
    uint64_t tasks;
    /* Unless it is LQ_NO_LAYER, the model only embeds, from this entry of transformers'
     * hidden_states: 0 is the embeddings, and -1 the last. Later layers are not loaded. */
    int64_t layer;

    /* A PEFT LoRA folder that every request gets. Unlike an lq_adapter, it may bring a new head, a
     * larger vocabulary and a tokenizer. NULL: none, unless the model's path is such a folder. */
    const char *adapter_path;

    /* A smaller decoder with the same tokens, which drafts for this one. That changes no result.
     * With only a `draft_precision` other than exact, a second copy of the model itself drafts. */
    const char *draft_path;
    lq_precision draft_precision;
} lq_model_options;
#define LQ_MODEL_OPTIONS_INIT                                                              \
    {                                                                                      \
        sizeof(lq_model_options), NULL, LQ_PRECISION_EXACT, 0, false, NULL, NULL, 0, 0, 0, \
            LQ_NO_LAYER, NULL, NULL, LQ_PRECISION_EXACT                                    \
    }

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
    const lq_text *labels;        /* a classifier's or a tagger's label names */
    size_t label_count;
    size_t width;           /* of an embedding; 0 if the model gives none */
    bool samples;           /* whether generation samples unless told otherwise */
    size_t batch_size;      /* of an export with fixed shapes; otherwise 0 */
    const char *device;     /* the kind that it runs on: "cpu", "cuda" or "cann" */
    const char *notice;     /* for the user, of unknown heads that were passed over; or NULL */
    bool takes_labels;      /* it is a model of entailment, which can choose among a request's */
    size_t embedding_limit; /* the tokens of a text that it embeds, unless a request says */
    lq_precision precision; /* that it runs in */
} lq_model_info;

/* Opens a checkpoint folder, a checkpoint that is a single file, or what lq_export wrote. Uses no
 * network. Embeddings are read from the files as needed, so while the model is open, replace them
 * only by renaming: after any other change, every step fails. An export owns threads, and does not
 * survive a fork. */
LQ_API lq_status lq_model_open(const char *path, const lq_model_options *options, lq_model **model,
                               lq_error *error);
/* Close the model's schedulers first. */
LQ_API void lq_model_close(lq_model *model);
/* For a folder whose weights are yet to be fetched: fails with LQ_ERROR_UNSUPPORTED if its
 * config.json names an architecture or a quantization that lq_model_open would refuse. */
LQ_API lq_status lq_model_check_config(const char *path, lq_error *error);
/* Both live as long as the model. A model with no tokenizer gives NULL, and runs on ids. */
LQ_API const lq_model_info *lq_model_get_info(const lq_model *model);
LQ_API const lq_tokenizer *lq_model_get_tokenizer(const lq_model *model);

/* Gives one JSON object, with the model's `config` and the settings of its `generation_config` that
 * loquo knows. The caller frees the NUL-terminated `*configs` with lq_free. */
LQ_API lq_status lq_model_get_configs(const lq_model *model, char **configs, lq_error *error);

/* Describes a checkpoint as one JSON object, without loading its weights: see `loquo inspect`.
 * The caller frees the NUL-terminated `*description` with lq_free. */
LQ_API lq_status lq_inspect(const char *path, const lq_model_options *options, char **description,
                            lq_error *error);

/* ---- Adapters -------------------------------------------------------------------------------- */

/* A LoRA adapter that a request may choose. Requests with different adapters, or with none, run in
 * one batch over one copy of the model. Immutable once open, and safe to share between threads. */
typedef struct lq_adapter lq_adapter;

/* Reads a PEFT folder into memory, for a model that has no adapter of its own and that must outlive
 * it. Any thread may call it, even while the model runs. */
LQ_API lq_status lq_adapter_open(const lq_model *model, const char *path, lq_adapter **adapter,
                                 lq_error *error);
/* Jobs that use it may go on. */
LQ_API void lq_adapter_close(lq_adapter *adapter);

/* ---- Constraints ----------------------------------------------------------------------------- */

/* The texts that an answer may be. Immutable once open, and safe to share between threads. */
typedef struct lq_constraint lq_constraint;

typedef enum lq_constraint_kind {
    LQ_CONSTRAINT_JSON_SCHEMA,
    LQ_CONSTRAINT_REGEX,   /* which the whole answer matches */
    LQ_CONSTRAINT_CHOICES, /* a JSON array of strings */
    LQ_CONSTRAINT_GRAMMAR  /* in GBNF */
} lq_constraint_kind;

/* Compiles one for a model, which must outlive it, or finds it among the model's latest. Call it on
 * another thread than the scheduler's, so that it stalls no running job. A source that is
 * malformed or past a limit, or that has a keyword that can't be enforced, is LQ_ERROR_INPUT. */
LQ_API lq_status lq_constraint_open(const lq_model *model, lq_constraint_kind kind, lq_text source,
                                    lq_constraint **constraint, lq_error *error);
/* Jobs that use it may go on. */
LQ_API void lq_constraint_close(lq_constraint *constraint);

/* ---- Requests and results -------------------------------------------------------------------- */

/* Leave a setting to the checkpoint: LQ_UNSET for an integer, NAN for a float. */
#define LQ_UNSET (-1)
/* For max_new_tokens or top_k: no limit, whatever the checkpoint says. It does not imply sampling.
 */
enum { LQ_UNLIMITED = -2 };

typedef enum lq_pooling {
    /* As the sentence-transformers folder says. Otherwise CLIP's own vector, a decoder's last
     * token, or the mean. */
    LQ_POOLING_DEFAULT,
    LQ_POOLING_MEAN,
    LQ_POOLING_CLS,
    LQ_POOLING_NONE, /* a vector for each token */
    LQ_POOLING_LAST
} lq_pooling;

/* The width of an embedding under a pooling. The model's info has it for the default. */
LQ_API size_t lq_embedding_width(const lq_model *model, lq_pooling pooling);

/* How a tagger's tokens become entities, as in transformers. All but NONE join neighbours
 * with one label, and the last three first give each word one label. */
typedef enum lq_aggregation {
    LQ_AGGREGATION_DEFAULT, /* simple */
    LQ_AGGREGATION_NONE,
    LQ_AGGREGATION_SIMPLE,
    LQ_AGGREGATION_FIRST,
    LQ_AGGREGATION_AVERAGE,
    LQ_AGGREGATION_MAX
} lq_aggregation;

/* When a beam search that has enough finished answers ends, as in transformers. */
typedef enum lq_early_stopping {
    LQ_EARLY_STOPPING_DEFAULT,
    LQ_EARLY_STOPPING_FALSE, /* once a better one is unlikely */
    LQ_EARLY_STOPPING_TRUE,  /* at once */
    LQ_EARLY_STOPPING_NEVER  /* once a better one is impossible */
} lq_early_stopping;

enum { LQ_MAX_BEAMS = 256, LQ_MAX_TOP_LOGPROBS = 20 };

typedef struct lq_logit_bias {
    int32_t id;
    float bias; /* added to its logit; -INFINITY bans it */
} lq_logit_bias;

/* A request's input, tokenized and cut to its limit, with what its tools and its constraint ask of
 * the answer. Immutable once open. */
typedef struct lq_input lq_input;

/* One row of work. */
typedef struct lq_request {
    size_t size;
    lq_task task;

    /* The input: `ids` if not NULL, otherwise `chat` if not NULL, otherwise `text`. */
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
    int64_t top_k;      /* 0 keeps all; also how many answers (1) or candidates (5) are given */
    float top_p;
    float min_p;
    float repetition_penalty;
    float presence_penalty;  /* taken from the logit of each token that has been generated */
    float frequency_penalty; /* and this, for each time */
    int64_t no_repeat_ngram_size;
    int64_t min_new_tokens;
    int64_t min_length;
    uint64_t seed;       /* 0 is a seed like any other: the same request gives the same text */
    const lq_text *stop; /* the text ends before the first of these that is not empty */
    size_t stop_count;
    const int32_t *eos_ids; /* if NULL, the checkpoint's, and in a chat its eos_token too */
    size_t eos_count;
    int64_t pad_id; /* nothing is padded, but decoding treats this id as special */
    bool ignore_eos;
    bool echo; /* the result's text begins with the prompt */
    bool skip_special_tokens;
    int64_t beams;
    float length_penalty;
    lq_early_stopping early_stopping;
    const char *source_language; /* the model's own codes; NULL: the checkpoint's default */
    const char *target_language;

    /* Generating without beams, and scoring: how many of the likeliest tokens to list at each
     * place. */
    size_t top_logprobs;

    /* Scoring: if not 0, a longer row is scored in windows that move by this many tokens. Tagging
     * and answering: the tokens that neighbouring windows share; 0: 128, or at most half of one. */
    size_t stride;

    /* Embedding. */
    lq_pooling pooling;

    /* A conversation, and the template that renders it. Messages in the form of OpenAI's clients
     * are first put into the one that templates expect. To generate under LQ_OVERFLOW_TRUNCATE, a
     * conversation that fills the limit loses its oldest turns, until max_new_tokens or half of the
     * limit is free. It keeps its system message and last turn, or is refused. */
    const lq_chat *chat;
    const lq_chat_template *chat_template;

    /* A scheduler shares the places in its batch equally among groups, such as a server's clients.
     * Within a group, jobs get theirs in order. */
    uint64_t group;

    /* If not NULL, what lq_input_open made of this request's input, which is then not read again.
     */
    const lq_input *input;

    /* Generating and translating. The answer satisfies the constraint, or ends with
     * LQ_FINISH_LENGTH. In a chat that holds for its `content`, which follows any reasoning. */
    const lq_constraint *constraint;
    const lq_logit_bias *logit_bias;
    size_t logit_bias_count;
    const int32_t *stop_ids; /* further end tokens, even under `ignore_eos` */
    size_t stop_id_count;
    /* If its data is not NULL, the model writes what lies between `text` and this. The tokenizer
     * must have fill-in-the-middle tokens. */
    lq_text suffix;

    /* Classifying: if there are labels, a model of entailment chooses among them. Each goes into
     * the template, by default "This example is {}.". With `multi_label`, each is judged alone. */
    const lq_text *labels;
    size_t label_count;
    lq_text hypothesis_template;
    bool multi_label;

    lq_aggregation aggregation;

    /* Embedding, classifying and reranking: what goes before the text, in place of the folder's
     * default. `prompt` counts if its data is not NULL, and otherwise the folder's of that name. */
    lq_text prompt;
    const char *prompt_name;
    /* Embedding: if not 0, only this many leading numbers. A unit vector is scaled to stay one. */
    size_t dimensions;
    /* Embedding: if not NULL, a factory's tokenizer that encodes the text in place of the model's.
     * Under LQ_POOLING_NONE, the result is as wide as it pads, less its crop_start. */
    const lq_tokenizer *factory_tokenizer;

    const lq_adapter *adapter; /* that was opened for this model, or NULL */

    /* Generating and translating: a JSON object whose keys replace those of generation_config.json,
     * or if null remove them. It is absent if empty. The fields above go before both. */
    lq_text generation_config;
    /* Scoring and filling: the result's `values` are the logits at every token. */
    bool all_logits;
} lq_request;
#define LQ_REQUEST_INIT                                                                            \
    {                                                                                              \
        sizeof(lq_request), LQ_TASK_GENERATE, {NULL, 0}, {NULL, 0}, NULL, NULL, 0, true, false, 0, \
            LQ_OVERFLOW_DEFAULT, LQ_UNSET, LQ_UNSET, LQ_UNSET, NAN, LQ_UNSET, NAN, NAN, NAN, 0, 0, \
            LQ_UNSET, LQ_UNSET, LQ_UNSET, 0, NULL, 0, NULL, 0, LQ_UNSET, false, false, true,       \
            LQ_UNSET, NAN, LQ_EARLY_STOPPING_DEFAULT, NULL, NULL, 0, 0, LQ_POOLING_DEFAULT, NULL,  \
            NULL, 0, NULL, NULL, NULL, 0, NULL, 0, {NULL, 0}, NULL, 0, {NULL, 0}, false,           \
            LQ_AGGREGATION_DEFAULT, {NULL, 0}, NULL, 0, NULL, NULL, {NULL, 0}, false               \
    }

/* Checks a request and tokenizes its input, as submit would. Call it on another thread than the
 * scheduler's, so that a long text stalls no running job, and set the request's `input`. Several
 * requests may share one. `encoder` is for the model's tokenizer, or NULL if it has none. */
LQ_API lq_status lq_input_open(const lq_model *model, const lq_request *request,
                               lq_encoder *encoder, lq_input **input, lq_error *error);
LQ_API void lq_input_close(lq_input *input);

/* Gives the ids that the request's conversation stands for, and says whether it lost turns. They
 * may be too many, which submit then reports. As `ids`, beside `chat_template`, they give the same
 * result as the conversation. The caller frees `*ids` with lq_free. */
LQ_API lq_status lq_request_encode_chat(const lq_model *model, const lq_request *request,
                                        int32_t **ids, size_t *count, bool *truncated,
                                        lq_error *error);

typedef enum lq_finish {
    LQ_FINISH_NONE,    /* waiting or running */
    LQ_FINISH_STOP,    /* an end token or stop text; for other tasks than generating, done */
    LQ_FINISH_LENGTH,  /* the length limit */
    LQ_FINISH_DROPPED, /* too long, under LQ_OVERFLOW_DROP */
    LQ_FINISH_CANCELLED,
    LQ_FINISH_ERROR /* see `error` */
} lq_finish;

/* These come in arrays, so this struct never grows. Each text is followed by a NUL. */
typedef struct lq_tool_call {
    lq_text id; /* nine letters and digits, which follow from the prompt and the call */
    lq_text name;
    lq_text arguments; /* a JSON object */
} lq_tool_call;

/* An entity or an answer. These come in arrays, so this struct never grows. */
typedef struct lq_span {
    lq_text label; /* of an entity */
    lq_text text;  /* as the request had it */
    size_t start;  /* in code points */
    size_t end;
    float score;
    const int32_t *ids; /* an entity's tokens */
    size_t id_count;
    size_t place; /* of the first of those in its window */
} lq_span;

/* A token for a mask. These come in arrays, so this struct never grows. */
typedef struct lq_candidate {
    lq_text token; /* decoded */
    int32_t id;
    float score; /* its probability */
} lq_candidate;

/* An answer that a beam search finished. These come in arrays, so this struct never grows. */
typedef struct lq_beam {
    const int32_t *ids;
    size_t id_count;
    float score; /* its log-probability, after the length penalty */
} lq_beam;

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

    /* Classifying and reranking: one row of logits, or with `labels` of their log-odds. Embedding:
     * one row, or one for each token. Tagging and answering: logits for each token of each window.
     * Filling: logits for each mask. */
    const float *values;
    size_t rows;
    size_t width;
    /* Classifying: the softmax of the logits; their sigmoids if there is one class or the model is
     * multi-label; the logits again if its problem_type is regression. */
    const float *probabilities;
    size_t label; /* the index of the best logit */

    /* Generating for a request with a `chat`: the parts of the answer, without their markers.
     * Otherwise their data is NULL. A call appears once it is whole; one that is malformed, or
     * names none of the tools, is content. */
    lq_text content;
    lq_text reasoning;
    const lq_tool_call *tool_calls;
    size_t tool_call_count;
    size_t reasoning_tokens; /* how many of `ids` that took */

    lq_text stop; /* the stop text that ended it; otherwise its data is NULL */

    /* Tagging: the entities, in their order in the text. Answering: the answers, best first. */
    const lq_span *spans;
    size_t span_count;
    /* Filling: `top_count` for each of the `rows`, best first. */
    const lq_candidate *candidates;
    float score; /* reranking: as sentence-transformers gives it */
    /* Embedding with a factory's tokenizer: for each row 1, or 0 where it is padding and zeros. */
    const uint8_t *mask;
    /* After a beam search, other than GNMT's: up to one for each beam, best first. */
    const lq_beam *beams;
    size_t beam_count;
} lq_result;

/* Puts the indices of the scores in `order`, best first. Equal scores keep their order. */
LQ_API void lq_rank(const float *scores, size_t count, size_t *order);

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
    size_t batch_size; /* the most jobs that run together; 0: what suits the model and device */
    size_t chunk_size; /* the most input tokens in one step; 0: 512 */
    size_t cache_size; /* the most bytes of key/value cache; 0: half of the free memory */
    bool reuse_prefixes;
    bool speculate; /* check drafts, from the context or a draft model, along with each new token */
    bool profile;   /* time each kind of op */
    /* If not NULL, a scheduler whose threads this one uses in place of `threads` of its own. It
     * must outlive this one, and only one of the two may be in a call at a time. */
    lq_scheduler *shares_threads;
} lq_scheduler_options;
#define LQ_SCHEDULER_OPTIONS_INIT \
    { sizeof(lq_scheduler_options), 0, 0, 0, 0, true, true, false, NULL }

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
    size_t batch_size; /* in effect; keep at least this many jobs submitted */
    /* Totals so far. */
    size_t drafted_tokens;  /* that speculation has checked */
    size_t accepted_tokens; /* of those */
    size_t reused_tokens;   /* found in the cache, and so not computed */
    /* With `profile`: what keeps more threads from helping. The first four are totals. */
    size_t steps;
    double step_seconds;
    double serial_seconds;    /* of those, in which only one thread had work */
    size_t barriers;          /* at which the threads waited for each other */
    const char *narrowest_op; /* whose loop had the fewest tasks; NULL on a GPU */
    size_t narrowest_loop;    /* its tasks */
    size_t narrowest_matmul;  /* the fewest tasks that any matmul can be cut into */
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

/* ---- Data sets ------------------------------------------------------------------------------- */

/* Streams rows in bounded memory. Use it from one thread at a time. */
typedef struct lq_rows lq_rows;

typedef struct lq_rows_options {
    size_t size;
    /* "txt", "jsonl", "tsv", "csv" or "parquet"; NULL: by the extension, else "txt". */
    const char *format;
    const char *encoding; /* as iconv names it; NULL: UTF-8, or what a byte order mark says */
    const char *split;    /* the file to read when the path is a folder; NULL: "dev" */
    const char *task;     /* a GLUE layout such as "sst-2"; NULL: by the header */
    /* A table's columns: each a name in the header, or a number from 0. NULL: by the header. */
    const char *text_column;
    const char *pair_column;
    const char *label_column;
    bool no_header;     /* a table's first line is a row */
    const char *quotes; /* in a table, "csv" or "plain" (ordinary text); NULL: by the file */
    /* Jinja that makes each row's text from its columns: "Review: {{ review }}". */
    const char *text_template;
    const char *keep_columns; /* for lq_rows_kept: "all", or names with commas between them */
} lq_rows_options;
#define LQ_ROWS_OPTIONS_INIT \
    { sizeof(lq_rows_options), NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL }

/* Every text is valid UTF-8. What a row lacks is NULL, or has NULL data. Rows come in arrays, so
 * this struct never grows. */
typedef struct lq_row {
    size_t line; /* where the row begins, from 1 */
    const lq_error
        *error; /* of a bad row, which has at most `json` besides; it names the file and line */
    lq_text text;
    lq_text text_pair;
    const int32_t *ids; /* `input_ids` */
    const int32_t *type_ids;
    size_t id_count;
    lq_text label; /* as written; see lq_rows_label */
    lq_text json;  /* a row of JSON Lines or Parquet, for its `id`, `messages` and options */
} lq_row;

typedef struct lq_rows_info {
    const char *name; /* for messages: the file's path, or "standard input" */
    const char *task; /* the GLUE task, given or recognised; otherwise NULL */
    double progress;  /* the part read so far, from 0 to 1; NAN if the size is unknown */
    /* The first row of a table so far that has cells but no text, as a row of totals does; or 0. */
    size_t textless_line;
    const char *unit; /* what a row's `line` counts: "line", "row", "document" or "text" */
    /* Under `keep_columns`, a JSON object of those that are known before any row is read. Each
     * value is DuckDB's name for the column's type in a Parquet file, or null. */
    lq_text kept_columns;
    bool plain_utf8; /* the text has no byte order mark and no other encoding */
} lq_rows_info;

/* `path` is a file or a pipe, gzipped or not; "-" for standard input; a folder that holds the
 * split or Parquet shards; or a folder that lq_prepare packed, whose documents are then the rows.
 * Parquet needs DuckDB's C library. */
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
/* The `keep_columns` of one of the rows that the last read gave, as a JSON object in which a
 * table's cells are strings. Its data is NULL if none are kept, or they could not be read. */
LQ_API lq_text lq_rows_kept(const lq_rows *rows, const lq_row *row);
/* Valid until the next call on this reader. */
LQ_API const lq_rows_info *lq_rows_get_info(lq_rows *rows);
/* A row's label as a class index or a regression target; NAN if it has none. `names` are a
 * model's labels, if known, and just one means regression. An unknown label is LQ_ERROR_INPUT. */
LQ_API lq_status lq_rows_label(const lq_rows *rows, const lq_row *row, const lq_text *names,
                               size_t name_count, double *value, lq_error *error);

/* ---- Metrics --------------------------------------------------------------------------------- */

/* Gathers predictions and their right answers, and measures how well they agree. Use it from one
 * thread at a time. */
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
 * whole or not at all, and a bad row ends the job. `written` counts its rows, and may be NULL. To
 * cancel or to skip rows, use a preparer. */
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
    const char *device;   /* as for an export in lq_model_options */
    size_t threads;       /* 0: every CPU that affinity and cgroups allow */

    lq_progress_callback progress; /* may be NULL */
    void *user;

    /* As in lq_model_options, but 0 is what the checkpoint was published for, other than filling. A
     * decoder is exported for one use: generating and scoring, embedding, or classifying. */
    uint64_t tasks;
    int64_t layer;
    const char *adapter_path; /* as in lq_model_options; it is merged into the weights */
} lq_export_options;
#define LQ_EXPORT_OPTIONS_INIT                                                                     \
    {                                                                                              \
        sizeof(lq_export_options), NULL, NULL, LQ_MATH_FP32, 0, 0, 0, false, false, NULL, NULL, 0, \
            NULL, NULL, 0, LQ_NO_LAYER, NULL                                                       \
    }

typedef struct lq_export_result {
    const char *const *files; /* that the export consists of, relative to the folder */
    size_t file_count;
    size_t graph_count; /* the first of the files */
    size_t verified_rows;
    double difference; /* the largest, in any logit or hidden state; NAN unless verified */
    double tolerance;
    const char *notice; /* for the user, of heads that were left out; or NULL */
} lq_export_result;

/* Writes a checkpoint's graphs, tokenizer and configs into `folder`, which lq_model_open can then
 * open. They appear whole or not at all, and other files there are left alone. `result` may be
 * NULL; otherwise the caller frees `*result` with lq_free. */
LQ_API lq_status lq_export(const char *path, const char *folder, const lq_export_options *options,
                           lq_export_result **result, lq_error *error);

/* ---- Saved weights --------------------------------------------------------------------------- */

typedef struct lq_quantize_options {
    size_t size;
    const char *tokenizer_path; /* NULL: the model's own, if it has one */
    const char *prefix_dir;     /* as in lq_tokenizer_options */
    size_t threads;             /* 0: every CPU that affinity and cgroups allow */
    lq_precision precision;
    bool overwrite; /* replace what an earlier call saved there */
} lq_quantize_options;
#define LQ_QUANTIZE_OPTIONS_INIT \
    { sizeof(lq_quantize_options), NULL, NULL, 0, LQ_PRECISION_INT8, false }

/* Writes a checkpoint's packed weights, configs and tokenizer into `folder`, whole or not at all.
 * lq_model_open then maps them, on any CPU, and gives the bits of the checkpoint in that precision.
 * It holds only one matrix in memory at a time. */
LQ_API lq_status lq_quantize(const char *path, const char *folder,
                             const lq_quantize_options *options, lq_error *error);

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

/* ---- Architectures --------------------------------------------------------------------------- */

/* A kind of model that this build opens. */
typedef struct lq_architecture {
    const char *name; /* as a config's model_type */
    unsigned tasks;   /* bit (1 << task) for each that a checkpoint with the right head can do */
} lq_architecture;

/* In no set order, and NULL past the last. What it gives is never freed. */
LQ_API const lq_architecture *lq_get_architecture(size_t index);

/* ---- The machine ----------------------------------------------------------------------------- */

/* The CPU or a GPU. What does not apply is 0 or empty. */
typedef struct lq_device {
    size_t size;
    char device[32];     /* as lq_model_options takes it: "cpu" or "cuda:0" */
    char name[96];       /* a GPU's */
    size_t cores;        /* the CPUs that this process may use, or a GPU's multiprocessors */
    size_t nodes;        /* the CPU's NUMA nodes */
    size_t memory;       /* all of a GPU's bytes, or those that this process could still use */
    char kernels[16];    /* the CPU's kernel set */
    char capability[16]; /* a GPU's compute capability, such as "9.0" */
    char driver[16];     /* the latest CUDA release that its driver supports */
    char problem[1020];  /* why loquo can't use it, in one line */
} lq_device;
#define LQ_DEVICE_INIT \
    { sizeof(lq_device), "", "", 0, 0, 0, "", "", "", "" }

/* The CPU is device 0, and each NVIDIA GPU follows. If there is none, device 1 is "cuda", whose
 * `problem` says why. These load NVIDIA's driver, but open no GPU. */
LQ_API size_t lq_count_devices(void);
LQ_API lq_status lq_describe_device(size_t index, lq_device *device, lq_error *error);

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

typedef struct lq_selftest_options {
    size_t size;
    const char *device; /* "cpu", "cuda", "cuda:N" or "auto"; NULL: "cpu" */
    const char *filter; /* only the cases with this in their names; NULL: all */
    size_t precisions;  /* bit (1 << precision) for each to check; 0: all */
    size_t threads;     /* 0: every CPU */
} lq_selftest_options;
#define LQ_SELFTEST_OPTIONS_INIT \
    { sizeof(lq_selftest_options), NULL, NULL, 0, 0 }

/* Runs every op of a device beside the portable kernels, on built-in inputs: see `loquo selftest`.
 * A mismatch is no failure of the call: it clears `*passed`. `*report` is one NUL-terminated JSON
 * object, which the caller frees with lq_free. */
LQ_API lq_status lq_selftest(const lq_selftest_options *options, bool *passed, char **report,
                             lq_error *error);

#ifdef __cplusplus
}
#endif
#endif
