#include "bulk/identity.h"

#include "bulk/digest.h"
#include "bulk/window.h"

#include "base/file.h"

/* The earliest release that gives the same bytes as this one. A journal holds this in place of its
 * writer's version, so that resuming can say if the results have changed. Those of `exact` on a CPU
 * never do. Raise the other when a change to the kernels alters any bit. */
static const char EXACT_RESULTS_SINCE[] = "0.1.0", KERNEL_RESULTS_SINCE[] = "0.2.0";

static const char RESULTS_SINCE[] = "the version of loquo",
                  KERNEL_SET[] = "the kernel set (see LOQUO_KERNELS)";
static const char OTHER_FILES[] = "the model's weights or tokenizer",
                  FACTORY_FILES[] = "a file that --config leads to",
                  LONGEST_ROW[] = "the input's longest row";

/* These are compared only if both have them. The journals of release 0.1 lack all but the last,
 * which only they have: the rows that were done are checked by their own hash. */
static bool is_optional(span name) {
    return span_is(name, OTHER_FILES) || span_is(name, FACTORY_FILES) ||
           span_is(name, LONGEST_ROW) || span_is(name, "the input");
}

static void add_digest(buffer *out, span name, uint64_t digest) {
    field_append(out, name);
    field_append(out, BYTES_OF(digest));
}

static void add_text(buffer *out, span name, const char *value) {
    field_append(out, name);
    field_append(out, span_from(value));
}

/* Adds the option at `first` with its later uses, unless an earlier use has done that. */
static lq_status add_option(given_options given, size_t first, buffer *out, lq_error *error) {
    const option *entry = given.items[first].entry;
    uint64_t digest = 0;
    for (size_t i = 0; i < given.count; i++) {
        if (given.items[i].entry != entry) continue;
        if (i < first) return LQ_OK;
        const char *value = given.items[i].value;
        if (span_is(span_from(entry->value), "FILE") && path_is_file(value))
            TRY(digest_file(&digest, value, error));
        else
            digest_add(&digest, span_from(value));
    }
    buffer name = {0};
    buffer_printf(&name, "--%.*s", (int)strcspn(entry->names, "|"), entry->names);
    add_digest(out, buffer_span(&name), digest);
    out->failed |= name.failed;
    buffer_free(&name);
    return LQ_OK;
}

static lq_status add_factory_files(span paths, buffer *out, lq_error *error) {
    uint64_t digest = 0;
    for (size_t at = 0; at < paths.size; at += strlen(paths.data + at) + 1)
        if (path_is_file(paths.data + at)) TRY(digest_file(&digest, paths.data + at, error));
    add_digest(out, span_from(FACTORY_FILES), digest);
    return LQ_OK;
}

lq_status identity_write(const invocation *call, const row_task *task, buffer *out,
                         lq_error *error) {
    // Journals store these names, so none may be reworded.
    add_text(out, span_from(RESULTS_SINCE),
             task->kernels ? KERNEL_RESULTS_SINCE : EXACT_RESULTS_SINCE);
    add_text(out, SPAN("the command"), call->name);
    model_digest model = {0};
    for (size_t i = 0; i < call->sources.count; i++)
        TRY(digest_model(&model, call->sources.items[i].path, call->sources.items[i].parts, error));
    add_digest(out, SPAN("the model"), model.files);
    add_digest(out, span_from(OTHER_FILES), model.other_files);
    for (size_t i = 0; i < call->given.count; i++)
        if (!call->given.items[i].entry->incidental) TRY(add_option(call->given, i, out, error));
    TRY(add_factory_files(buffer_span(&call->factory_files), out, error));
    add_digest(out, span_from(LONGEST_ROW), task->longest_row);
    // What follows a space names the GPU's tricks that are off, which change no bit.
    const char *kernels = task->kernels ? task->kernels : "";
    field_append(out, span_from(KERNEL_SET));
    field_append(out, (span){.data = kernels, .size = strcspn(kernels, " ")});
    return buffer_status(out, error);
}

void identity_add_release(buffer *out) {
    add_text(out, SPAN("the release of loquo"), lq_version());
}

static bool has_field(span identity, span name) {
    for (; identity.size >= sizeof(uint32_t); field_next(&identity))
        if (span_equal(field_next(&identity), name)) return true;
    return false;
}

static bool holds(span identity, span name, span value) {
    while (identity.size >= sizeof(uint32_t)) {
        bool named = span_equal(field_next(&identity), name);
        if (span_equal(field_next(&identity), value) && named) return true;
    }
    return false;
}

bool identity_rounds_differently(span first, span second) {
    span name = field_next(&first);
    return span_is(name, RESULTS_SINCE) && !holds(second, name, field_next(&first));
}

static span first_missing(span wanted, span identity) {
    bool is_other_release = identity_rounds_differently(wanted, identity);
    for (span name; (name = field_next(&wanted)).data;) {
        if (holds(identity, name, field_next(&wanted))) continue;
        if (is_other_release && (span_is(name, RESULTS_SINCE) || span_is(name, KERNEL_SET)))
            continue;
        if (!is_optional(name) || has_field(identity, name)) return name;
    }
    return (span){0};
}

span identity_difference(span first, span second) {
    span name = first_missing(first, second);
    return name.data ? name : first_missing(second, first);
}
