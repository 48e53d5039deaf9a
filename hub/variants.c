#include "hub/variants.h"

#include "base/file.h"
#include "base/gguf_names.h"
#include "base/size.h"

#include <strings.h>

/* Those that are left out go beside a model: for images, for drafting, and for quantizing. */
static bool is_model(const char *name) {
    const char *base = path_name(name);
    size_t part = 0;
    gguf_part_of(name, &part);
    return span_ends_with(span_from(name), SPAN(".gguf")) && part == 0 &&
           !strcasestr(base, "mmproj") && !span_starts_with(span_from(base), SPAN("mtp-")) &&
           !span_starts_with(span_from(base), SPAN("imatrix")) &&
           strcmp(base, GGUF_TOKENIZER_FILE) != 0;
}

bool variants_exist(file_list list) {
    for (size_t i = 0; i < list.count; i++)
        if (is_model(list.files[i].name)) return true;
    return false;
}

static bool ends_in(span stem, const char *variant) {
    size_t size = strlen(variant);
    if (size > stem.size) return false;
    const char *start = stem.data + stem.size - size;
    return strncasecmp(start, variant, size) == 0 &&
           (start == stem.data || strchr("-._/", start[-1]));
}

/* How well a file answers to a variant, or 0. Q4_K_M is not Unsloth's UD-Q4_K_M if there are both,
 * and one file is better than the same in parts. */
static int fit_of(const char *name, const char *variant) {
    if (!variant) return is_model(name);
    if (strcmp(name, variant) == 0) return 8;
    span stem = gguf_stem(name);
    if (!is_model(name) || !(ends_in(stem, variant) || ends_in(span_from(name), variant))) return 0;
    bool is_dynamic = strlen(variant) < stem.size &&
                      ends_in(span_slice(stem, 0, stem.size - strlen(variant)), "UD-");
    return 1 + 2 * !is_dynamic + (gguf_part_of(name, &(size_t){0}) == 1);
}

/* NULL if there is none. `*rival` is another that answers as well, or NULL. */
static const model_file *best_for(file_list list, const char *variant, const model_file **rival) {
    const model_file *best = NULL;
    int best_fit = 0;
    *rival = NULL;
    for (const model_file *file = list.files; file < list.files + list.count; file++) {
        int fit = fit_of(file->name, variant);
        if (!fit || fit < best_fit) continue;
        *rival = fit == best_fit ? file : NULL;
        if (fit > best_fit) best = file;
        best_fit = fit;
    }
    return best;
}

static lq_status refuse_variant(file_list list, const char *variant, lq_error *error) {
    buffer known = {0};
    for (size_t i = 0; i < list.count; i++) {
        if (!is_model(list.files[i].name)) continue;
        span stem = gguf_stem(path_name(list.files[i].name));
        size_t start = stem.size;
        while (start && !strchr("-.", stem.data[start - 1])) start--;
        buffer_printf(&known, "%s%.*s", known.size ? ", " : "", SPAN_ARGS(span_after(stem, start)));
    }
    if (!known.size)
        error_set(error, LQ_ERROR_UNSUPPORTED, "it holds no GGUF file: leave out :%s", variant);
    else if (variant)
        error_set(error, LQ_ERROR_UNSUPPORTED, "it has no %s, but has %s", variant,
                  buffer_string(&known));
    else
        error_set(error, LQ_ERROR_UNSUPPORTED, "name one of its GGUF files after a colon: %s",
                  buffer_string(&known));
    buffer_free(&known);
    return LQ_ERROR_UNSUPPORTED;
}

lq_status variant_find(file_list list, const char *variant, const model_file **found,
                       lq_error *error) {
    static const char *const usual[] = {"Q4_K_M", "Q8_0"};
    const model_file *rival = NULL;
    for (size_t i = 0; i < COUNT_OF(usual) && !variant; i++)
        if (best_for(list, usual[i], &rival)) variant = usual[i];
    *found = best_for(list, variant, &rival);
    if (!*found || (rival && !variant)) return refuse_variant(list, variant, error);
    if (!rival) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "%s may be %s or %s: give the file's name after the colon", variant, (*found)->name,
                rival->name);
}
