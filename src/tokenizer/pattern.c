#include "tokenizer/pattern.h"

#include "tokenizer/characters.h"

#include <oniguruma.h>
#include <pthread.h>

enum { MAX_REGEX_SIZE = 1 << 16 };

/* Oniguruma does not promise that two threads can compile at once. */
static pthread_mutex_t compiling = PTHREAD_MUTEX_INITIALIZER;

static void expect_start(pattern *sought, span start) {
    byte_set_add(&sought->start.first, (uint8_t)start.data[0], (uint8_t)start.data[0]);
    if (start.size == 1)
        byte_set_add(&sought->start.second, 0, UINT8_MAX);
    else
        byte_set_add(&sought->start.second, (uint8_t)start.data[1], (uint8_t)start.data[1]);
}

void pattern_from_string(pattern *sought, span text) {
    *sought = (pattern){.kind = PATTERN_STRING, .text = text};
    if (text.size) expect_start(sought, text);
}

static lq_status fail_regex(int code, OnigErrorInfo *details, lq_status status, lq_error *error) {
    if (code == ONIGERR_MEMORY) return fail_memory(error);
    UChar cause[ONIG_MAX_ERROR_MESSAGE_LEN];
    onig_error_code_to_str(cause, code, details);
    return fail(error, status, "regular expression: %s", (const char *)cause);
}

lq_status pattern_from_regex(pattern *sought, span text, lq_error *error) {
    *sought = (pattern){.kind = PATTERN_REGEX, .text = text};
    if (span_is(text, " {2,}")) {
        sought->kind = PATTERN_BLANKS;
        expect_start(sought, SPAN("  "));
        return LQ_OK;
    }
    if (span_is(text, "\\s+")) {
        sought->kind = PATTERN_SPACES;
        for (const char *lead = "\t\n\v\f\r \xC2\xE1\xE2\xE3"; *lead; lead++)
            expect_start(sought, (span){lead, 1});
        return LQ_OK;
    }
    if (text.size > MAX_REGEX_SIZE)
        return fail(error, LQ_ERROR_UNSUPPORTED, "a regular expression of over %d bytes",
                    MAX_REGEX_SIZE);
    const UChar *begin = (const UChar *)text.data;
    OnigEncoding encoding = ONIG_ENCODING_UTF8;
    OnigErrorInfo details = {0};
    pthread_mutex_lock(&compiling);
    int code = onig_initialize(&encoding, 1);
    if (code == ONIG_NORMAL)
        code = onig_new(&sought->regex, begin, begin + text.size, ONIG_OPTION_NONE, encoding,
                        ONIG_SYNTAX_ONIGURUMA, &details);
    pthread_mutex_unlock(&compiling);
    return code == ONIG_NORMAL ? LQ_OK : fail_regex(code, &details, LQ_ERROR_FORMAT, error);
}

void pattern_free(pattern *sought) {
    if (sought->regex) onig_free(sought->regex);
    sought->regex = NULL;
}

static bool match_regex(search *matches, size_t from) {
    if (!matches->region) matches->region = onig_region_new();
    const UChar *text = (const UChar *)matches->text.data;
    const UChar *end = text + matches->text.size;
    int found = matches->region ? onig_search(matches->sought->regex, text, end, text + from, end,
                                              matches->region, ONIG_OPTION_NONE)
                                : ONIGERR_MEMORY;
    if (found < 0) {
        matches->failure = found == ONIG_MISMATCH ? 0 : found;
        return false;
    }
    matches->begin = (size_t)matches->region->beg[0];
    matches->end = (size_t)matches->region->end[0];
    return true;
}

/* The end of the match at `at`, or `at` itself. */
static size_t match_end(const pattern *sought, span text, size_t at) {
    if (sought->kind == PATTERN_SPACES) return skip_flagged(text, at, CHAR_SPACE);
    if (sought->kind == PATTERN_STRING)
        return span_starts_with(span_after(text, at), sought->text) ? at + sought->text.size : at;
    size_t end = at;
    while (end < text.size && text.data[end] == ' ') end++;
    return end - at >= 2 ? end : at;
}

static size_t next_candidate(const search *matches, size_t at) {
    const byte_pair *start = &matches->sought->start;
    if (matches->scan) return matches->scan->find_pair(matches->text, at, start);
    while (at < matches->text.size && !byte_set_has(&start->first, matches->text.data[at])) at++;
    return at;
}

static bool match_from(search *matches, size_t at) {
    if (matches->sought->kind == PATTERN_REGEX) return match_regex(matches, at);
    matches->begin = matches->end = at;
    if (matches->sought->text.size == 0) return true;
    for (; (at = next_candidate(matches, at)) < matches->text.size; at++) {
        matches->begin = at;
        matches->end = match_end(matches->sought, matches->text, at);
        if (matches->end > at) return true;
    }
    return false;
}

bool search_next(search *matches) {
    size_t last_end = matches->end;
    bool first = !matches->started;
    matches->started = true;
    if (matches->text.size == 0 || !match_from(matches, last_end)) return false;
    if (first || matches->end > last_end) return true;
    // An empty match does not count right after another match.
    return last_end < matches->text.size &&
           match_from(matches, last_end + character_at(matches->text.data + last_end).size);
}

lq_status search_end(search *matches, lq_error *error) {
    if (matches->region) onig_region_free(matches->region, 1);
    OnigErrorInfo none = {0};
    return matches->failure ? fail_regex(matches->failure, &none, LQ_ERROR_INPUT, error) : LQ_OK;
}
