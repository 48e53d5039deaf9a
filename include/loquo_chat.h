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
} lq_chat;
#define LQ_CHAT_INIT \
    { sizeof(lq_chat), {NULL, 0}, {NULL, 0}, {NULL, 0}, {NULL, 0}, NULL, true, false }

/* Compiles a template. The tokenizer supplies variables such as bos_token, and must outlive it. It
 * may be NULL if the options give the template. With no template at all: LQ_ERROR_ARGUMENT. */
LQ_API lq_status lq_chat_template_open(const lq_tokenizer *tokenizer,
                                       const lq_chat_template_options *options,
                                       lq_chat_template **chat_template, lq_error *error);
LQ_API void lq_chat_template_close(lq_chat_template *chat_template);

/* Renders a conversation as NUL-terminated text, which the caller frees with lq_free. A
 * conversation that is malformed, or that the template refuses, is LQ_ERROR_INPUT. */
LQ_API lq_status lq_chat_render(const lq_chat_template *chat_template, const lq_chat *chat,
                                char **text, size_t *size, lq_error *error);
/* Renders and tokenizes it, adding no special token beyond those that the template writes. The
 * caller frees `*ids` with lq_free. */
LQ_API lq_status lq_chat_encode(const lq_chat_template *chat_template, const lq_chat *chat,
                                int32_t **ids, size_t *count, lq_error *error);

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
