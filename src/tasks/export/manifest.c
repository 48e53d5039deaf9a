#include "tasks/export/manifest.h"

#include "base/file.h"
#include "base/number.h"
#include "base/size.h"

#define FORMAT "loquo-export"

enum { VERSION = 1, MOST_SIZE = 1 << 24, MOST_LISTED = 4096 };

static const char *const role_words[] = {"classify", "encode",    "prefill",
                                         "decode",   "translate", NULL};
static const char *const head_words[] = {"none", "pooled", "tag", "answer", "fill", NULL};
static const head_kind further_heads[] = {HEAD_HIDDEN, HEAD_POOLED, HEAD_TOKEN_CLASSES, HEAD_SPANS,
                                          HEAD_WORDS};
static const char *const math_words[] = {"fp32", "fp16", NULL};
static const char *const score_words[] = {"exclusive", "independent", "regression", NULL};
static const char *const scaling_words[] = {"dynamic", "longrope", NULL};

bool name_listed(const name_list *names, const char *name) {
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0) return true;
    return false;
}

bool name_add(name_list *names, const char *name) {
    return !name || name_listed(names, name) || array_push(names, name);
}

bool name_add_set(name_list *names, const graph_set *set) {
    for (graph_role role = 0; role < ROLES; role++)
        if (!name_add(names, set->graphs[role])) return false;
    return name_add(names, set->weights);
}

void manifest_free(manifest *self) {
    array_free(&self->companions);
    array_free(&self->sets);
}

/* ---- Reading --------------------------------------------------------------------------------- */

/* An absent one is 0. */
static lq_status read_size(const json *object, const char *key, size_t least, size_t most,
                           size_t *size, lq_error *error) {
    int64_t number = 0;
    TRY(json_read_integer(object, key, &number, error));
    *size = (size_t)number;
    if (number >= 0 && *size >= least && *size <= most) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s must be from %zu to %zu", key, least, most);
}

/* An absent one is the first. */
static lq_status read_word(const json *object, const char *key, const char *const *words,
                           unsigned *index, lq_error *error) {
    span word = span_from(words[0]);
    TRY(json_read_string(object, key, &word, error));
    for (*index = 0; words[*index]; ++*index)
        if (span_is(word, words[*index])) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s \"%.*s\" is unknown", key, SPAN_ARGS(word));
}

static lq_status read_text(const json *object, const char *key, const char **text,
                           lq_error *error) {
    TRY(json_expect(json_get(object, key), JSON_STRING, key, error));
    *text = json_get(object, key)->string.data;
    return LQ_OK;
}

/* An absent one is NULL. */
static lq_status read_name(const json *given, const char *what, const char **name,
                           lq_error *error) {
    *name = NULL;
    if (!given) return LQ_OK;
    TRY(json_expect(given, JSON_STRING, what, error));
    *name = given->string.data;
    if (path_stays_inside(given->string)) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s: \"%.*s\" is not a path inside the folder", what,
                SPAN_ARGS(given->string));
}

/* An absent one is empty. */
static lq_status read_list(const json *object, const char *key, size_t most, const json **list,
                           lq_error *error) {
    static const json empty = {.type = JSON_ARRAY};
    *list = json_get(object, key) ? json_get(object, key) : &empty;
    TRY(json_expect(*list, JSON_ARRAY, key, error));
    if ((*list)->count <= most) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s has more than %zu items", key, most);
}

static lq_status read_labels(arena *memory, const json *model, model_traits *traits,
                             lq_error *error) {
    const json *names = NULL;
    TRY(read_list(model, "labels", MOST_SIZE, &names, error));
    if (!names->count) return LQ_OK;
    lq_text *labels = arena_new(memory, lq_text, names->count);
    if (!labels) return fail_memory(error);
    for (size_t i = 0; i < names->count; i++) {
        TRY(json_expect(&names->items[i], JSON_STRING, "each label", error));
        labels[i] = names->items[i].string;
    }
    traits->labels = labels;
    traits->label_count = names->count;
    return read_word(model, "scores", score_words, &traits->scores, error);
}

static lq_status read_generation(arena *memory, const json *given, model_traits *traits,
                                 lq_error *error) {
    if (!given) return LQ_OK;
    TRY(json_expect(given, JSON_OBJECT, "generation", error));
    buffer text = {0};
    json_write(&text, given);
    traits->generation = text.failed ? NULL : arena_string(memory, buffer_span(&text));
    buffer_free(&text);
    return traits->generation ? LQ_OK : fail_memory(error);
}

static lq_status read_rope(const json *given, rotary *rope, lq_error *error) {
    if (!given) return LQ_OK;
    TRY(json_expect(given, JSON_OBJECT, "rope_scaling", error));
    unsigned is_long = 0;
    TRY(read_word(given, "type", scaling_words, &is_long, error));
    rope->settings.kind = is_long ? ROTARY_LONGROPE : ROTARY_DYNAMIC;
    TRY(read_size(given, "original_context", 1, MOST_SIZE, &rope->settings.original_context,
                  error));
    return json_read_bool(given, "restarts", &rope->restarts, error);
}

static lq_status read_model(arena *memory, const json *model, manifest *self, lq_error *error) {
    model_traits *traits = &self->traits;
    TRY(json_expect(model, JSON_OBJECT, "model", error));
    TRY(read_text(model, "architecture", &traits->architecture, error));
    TRY(read_text(model, "fingerprint", &self->fingerprint, error));
    TRY(read_size(model, "parameters", 0, INT64_MAX, &self->parameters, error));
    TRY(read_size(model, "vocabulary", 1, MOST_SIZE, &traits->vocabulary, error));
    TRY(read_size(model, "context", 0, MOST_SIZE, &traits->context, error));
    TRY(read_size(model, "width", 0, MOST_SIZE, &traits->width, error));
    TRY(read_size(model, "token_types", 0, MOST_SIZE, &traits->types, error));
    TRY(json_read_bool(model, "pools_last", &traits->pools_last, error));
    TRY(read_labels(memory, model, traits, error));
    TRY(read_generation(memory, json_get(model, "generation"), traits, error));
    return read_rope(json_get(model, "rope_scaling"), &self->rope, error);
}

static bool is_runnable(const graph_set *set, const model_traits *traits) {
    unsigned roles = 0;
    for (graph_role role = 0; role < ROLES; role++) roles |= (unsigned)!!set->graphs[role] << role;
    bool fixed = set->seq_length != 0;
    switch (roles) {
    case 1 << ROLE_CLASSIFY: return traits->label_count != 0;
    case 1 << ROLE_ENCODE:
    case 1 << ROLE_ENCODE | 1 << ROLE_DECODE: return traits->width != 0;
    case 1 << ROLE_DECODE: return !fixed;
    case 1 << ROLE_PREFILL | 1 << ROLE_DECODE:
    case 1 << ROLE_TRANSLATE: return fixed;
    default: return false;
    }
}

static lq_status read_further_head(const json *given, const model_traits *traits, graph_set *set,
                                   lq_error *error) {
    unsigned index = 0;
    TRY(read_word(given, "head", head_words, &index, error));
    set->further_head = further_heads[index];
    size_t known[HEAD_KINDS] = {[HEAD_TOKEN_CLASSES] = traits->label_count,
                                [HEAD_SPANS] = 2,
                                [HEAD_WORDS] = traits->vocabulary};
    size_t width = known[set->further_head];
    bool is_free = set->further_head == HEAD_POOLED;
    return read_size(given, "head_width", max_size(width, index > 0), is_free ? MOST_SIZE : width,
                     &set->further_width, error);
}

static lq_status read_set(const json *given, const model_traits *traits, graph_set *set,
                          lq_error *error) {
    TRY(json_expect(given, JSON_OBJECT, "it", error));
    TRY(read_word(given, "math", math_words, &set->math, error));
    TRY(read_size(given, "opset", 1, UINT16_MAX, &set->opset, error));
    bool fixed = json_get(given, "seq_length") || json_get(given, "batch_size");
    size_t longest = traits->context ? traits->context : MOST_SEQ_LENGTH;
    TRY(read_size(given, "seq_length", fixed ? 2 : 0, longest, &set->seq_length, error));
    TRY(read_size(given, "batch_size", fixed, MOST_BATCH_SIZE, &set->batch_size, error));
    TRY(read_further_head(given, traits, set, error));
    TRY(read_name(json_get(given, "weights"), "weights", &set->weights, error));
    for (graph_role role = 0; role < ROLES; role++)
        TRY(read_name(json_get(json_get(given, "graphs"), role_words[role]), role_words[role],
                      &set->graphs[role], error));
    if (is_runnable(set, traits)) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "its graphs do not make up this model");
}

static lq_status check_version(const json *root, lq_error *error) {
    const json *format = json_get(root, "format");
    if (!json_is(format, JSON_STRING) || !span_is(format->string, FORMAT))
        return fail(error, LQ_ERROR_FORMAT, "this is not the manifest of an export");
    size_t version = 0;
    TRY(read_size(root, "version", 1, INT32_MAX, &version, error));
    if (version <= VERSION) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "this export is of version %zu, and loquo " LQ_VERSION
                " reads version %d: upgrade loquo, or export anew into another folder",
                version, VERSION);
}

lq_status manifest_parse(arena *memory, const json *root, manifest *parsed, lq_error *error) {
    TRY(check_version(root, error));
    TRY(read_model(memory, json_get(root, "model"), parsed, error));
    TRY(read_name(json_get(root, "tokenizer"), "tokenizer", &parsed->tokenizer, error));
    const json *files = NULL, *sets = NULL;
    TRY(read_list(root, "files", MOST_LISTED, &files, error));
    for (size_t i = 0; i < files->count; i++) {
        const char *name = NULL;
        TRY(read_name(&files->items[i], "files", &name, error));
        if (!name_add(&parsed->companions, name)) return fail_memory(error);
    }
    TRY(read_list(root, "exports", MOST_LISTED, &sets, error));
    for (size_t i = 0; i < sets->count; i++) {
        graph_set set = {0};
        TRY(in_context(error, read_set(&sets->items[i], &parsed->traits, &set, error),
                       "exports[%zu]", i));
        if (!array_push(&parsed->sets, set)) return fail_memory(error);
    }
    return sets->count ? LQ_OK : fail(error, LQ_ERROR_FORMAT, "it lists no exports");
}

lq_status manifest_load(arena *memory, const char *folder, manifest *loaded, lq_error *error) {
    const json *root = NULL;
    TRY(json_load_optional(memory, folder, MANIFEST_NAME, &root, error));
    if (!root) return LQ_OK;
    return in_context(error, manifest_parse(memory, root, loaded, error), "%s/" MANIFEST_NAME,
                      folder);
}

/* ---- Writing --------------------------------------------------------------------------------- */

/* These two leave out what is 0 or NULL. */
static void write_size(buffer *out, const char *key, size_t size) {
    if (!size) return;
    json_write_key(out, key);
    append_integer(out, (int64_t)size);
}

static void write_text(buffer *out, const char *key, const char *text) {
    if (!text) return;
    json_write_key(out, key);
    json_write_string(out, span_from(text));
}

static void begin(buffer *out, const char *key, char bracket) {
    json_write_key(out, key);
    buffer_append_byte(out, bracket);
}

static void write_item(buffer *out, size_t index, span text) {
    if (index) buffer_append_string(out, ", ");
    json_write_string(out, text);
}

static void write_model(buffer *out, const manifest *self) {
    const model_traits *traits = &self->traits;
    write_text(out, "architecture", traits->architecture);
    write_text(out, "fingerprint", self->fingerprint);
    write_size(out, "parameters", self->parameters);
    write_size(out, "vocabulary", traits->vocabulary);
    write_size(out, "context", traits->context);
    write_size(out, "width", traits->width);
    write_size(out, "token_types", traits->types);
    if (traits->pools_last) buffer_append_string(out, ", \"pools_last\": true");
    if (traits->label_count) {
        begin(out, "labels", '[');
        for (size_t i = 0; i < traits->label_count; i++) write_item(out, i, traits->labels[i]);
        buffer_append_byte(out, ']');
        write_text(out, "scores", score_words[traits->scores]);
    }
    if (traits->generation) {
        json_write_key(out, "generation");
        buffer_append_string(out, traits->generation);
    }
    if (!rotary_regime(&self->rope, SIZE_MAX)) return;
    begin(out, "rope_scaling", '{');
    write_text(out, "type", scaling_words[self->rope.settings.kind == ROTARY_LONGROPE]);
    write_size(out, "original_context", self->rope.settings.original_context);
    buffer_printf(out, ", \"restarts\": %s}", self->rope.restarts ? "true" : "false");
}

void manifest_write_set(const graph_set *set, buffer *out) {
    buffer_append_byte(out, '{');
    write_text(out, "math", math_words[set->math]);
    write_size(out, "opset", set->opset);
    write_size(out, "seq_length", set->seq_length);
    write_size(out, "batch_size", set->batch_size);
    write_text(out, "weights", set->weights);
    for (size_t i = 1; i < COUNT_OF(further_heads); i++)
        if (set->further_head == further_heads[i]) write_text(out, "head", head_words[i]);
    write_size(out, "head_width", set->further_width);
    begin(out, "graphs", '{');
    for (graph_role role = 0; role < ROLES; role++)
        write_text(out, role_words[role], set->graphs[role]);
    buffer_append_string(out, "}}");
}

void manifest_write(const manifest *self, buffer *out) {
    buffer_append_byte(out, '{');
    write_text(out, "format", FORMAT);
    write_size(out, "version", VERSION);
    write_text(out, "tokenizer", self->tokenizer);
    buffer_append_string(out, ",\n \"model\": {");
    write_model(out, self);
    buffer_append_string(out, "},\n \"files\": [");
    for (size_t i = 0; i < self->companions.count; i++)
        write_item(out, i, span_from(self->companions.items[i]));
    buffer_append_string(out, "],\n \"exports\": [");
    for (size_t i = 0; i < self->sets.count; i++) {
        buffer_append_string(out, i ? ",\n  " : "\n  ");
        manifest_write_set(&self->sets.items[i], out);
    }
    buffer_append_string(out, "]}\n");
}
