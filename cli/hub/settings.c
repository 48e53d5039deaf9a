#include "hub/settings.h"

#include "base/file.h"
#include "base/hub_cache.h"
#include "base/number.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum { TOKEN_LIMIT = 1 << 16, DEFAULT_STALL_SECONDS = 10, LONGEST_STALL_SECONDS = 1 << 16 };

/* The first of these variables that is set and not empty, or NULL. */
#define FIRST_VARIABLE(...) first_variable((const char *const[]){__VA_ARGS__, NULL})

static const char *first_variable(const char *const *names) {
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value) return value;
    }
    return NULL;
}

static bool is_true(const char *value) {
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0);
}

static lq_status read_token(arena *memory, const char **token, lq_error *error) {
    span text = span_from(FIRST_VARIABLE("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"));
    const char *path = hub_path(memory, "HF_TOKEN_PATH", hub_home(memory), "token");
    if (!path) return fail_memory(error);
    if (!text.data && access(path, R_OK) == 0)
        TRY(file_read_text(memory, path, TOKEN_LIMIT, &text, error));
    text = span_trim(text);
    for (size_t i = 0; i < text.size; i++)
        if ((uint8_t)text.data[i] <= ' ' || (uint8_t)text.data[i] > '~')
            return fail(error, LQ_ERROR_FORMAT,
                        "the hub token holds a space or an unprintable character: check HF_TOKEN "
                        "and %s",
                        path);
    *token = text.size ? arena_string(memory, text) : NULL;
    return text.size && !*token ? fail_memory(error) : LQ_OK;
}

static long read_stall_seconds(void) {
    double seconds = 0;
    if (!parse_double(span_from(getenv("HF_HUB_DOWNLOAD_TIMEOUT")), &seconds) || !(seconds > 0))
        return DEFAULT_STALL_SECONDS;
    return (long)fmin(ceil(seconds), LONGEST_STALL_SECONDS);
}

lq_status hub_settings_read(arena *memory, hub_settings *settings, lq_error *error) {
    span endpoint = span_from(FIRST_VARIABLE("HF_ENDPOINT"));
    while (span_ends_with(endpoint, SPAN("/"))) endpoint.size--;
    *settings = (hub_settings){
        .cache = hub_cache(memory),
        .endpoint = endpoint.size ? arena_string(memory, endpoint) : "https://huggingface.co",
        .ca_file = FIRST_VARIABLE("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"),
        .stall_seconds = read_stall_seconds(),
        .offline = is_true(FIRST_VARIABLE("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")),
        .quiet = is_true(getenv("HF_HUB_DISABLE_PROGRESS_BARS")),
    };
    if (!settings->cache || !settings->endpoint) return fail_memory(error);
    if (is_true(getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return LQ_OK;
    return read_token(memory, &settings->token, error);
}
