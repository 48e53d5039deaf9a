/* Batches: sharing rows between threads, and padding them. */
#include "tokenizer/encode/row.h"

#include "base/size.h"

#include <stdalign.h>

enum { TASK_BYTES = 8 << 10, ROW_COST = 32, ALL_ARRAYS = 2 * LQ_WITH_WORDS - 1 };

typedef struct worker {
    alignas(64) row_encoder row;
    size_t failed_row; // its first, or NOT_FOUND
    lq_error error;
} worker;

/* A row's result, and where it lies until the lists stop growing. */
typedef struct row_result {
    lq_encoding encoding;
    const row_encoder *maker;
    size_t begin;
    size_t padded_begin;
    stretch windows; // among the maker's, until each has a result of its own
} row_result;

struct lq_encoder {
    const lq_tokenizer *tokenizer;
    size_t threads;
    worker *workers;
    text_crew crew; // its pool starts with the first call that is worth it

    const lq_text *texts;
    const lq_text *pairs;
    lq_encode_options options;
    ARRAY(row_result) results;
    ARRAY(size_t) tasks; // the row after each one's last
    row_list padded;
    ARRAY(uint8_t) attention_mask;
    size_t width;
};

lq_status lq_encoder_open(const lq_tokenizer *tokenizer, size_t threads, lq_encoder **encoder,
                          lq_error *error) {
    *encoder = NULL;
    if (threads > POOL_MAX_THREADS)
        return fail(error, LQ_ERROR_ARGUMENT, "more than %d threads", POOL_MAX_THREADS);
    if (threads == 0) threads = min_size(machine_cpus(), POOL_MAX_THREADS);
    lq_encoder *opened = calloc(1, sizeof *opened);
    if (!opened) return fail_memory(error);
    opened->tokenizer = tokenizer;
    opened->workers = aligned_alloc(alignof(worker), threads * sizeof(worker));
    opened->crew.encoders = calloc(threads, sizeof(text_encoder *));
    if (!opened->workers || !opened->crew.encoders) {
        lq_encoder_close(opened);
        return fail_memory(error);
    }
    opened->threads = threads;
    memset(opened->workers, 0, threads * sizeof(worker));
    for (size_t i = 0; i < threads; i++) {
        opened->crew.encoders[i] = &opened->workers[i].row.text;
        text_encoder_init(opened->crew.encoders[i], tokenizer);
    }
    *encoder = opened;
    return LQ_OK;
}

void lq_encoder_close(lq_encoder *encoder) {
    if (!encoder) return;
    if (encoder->crew.workers) pool_close(encoder->crew.workers);
    for (size_t i = 0; i < encoder->threads; i++) row_encoder_free(&encoder->workers[i].row);
    free(encoder->workers);
    free(encoder->crew.encoders);
    array_free(&encoder->results);
    array_free(&encoder->tasks);
    rows_free(&encoder->padded);
    array_free(&encoder->attention_mask);
    free(encoder);
}

static lq_status settle_options(const lq_tokenizer *tokenizer, const lq_encode_options *given,
                                lq_encode_options *options, lq_error *error) {
    *options = (lq_encode_options)LQ_ENCODE_OPTIONS_INIT;
    TRY(options_merge(options, given, error));
    if (tokenizer->wrapper && tokenizer->wrapper->adjust)
        TRY(tokenizer->wrapper->adjust(tokenizer->wrapper_state, options, error));
    if (options->padding > LQ_PADDING_MAX_LENGTH || options->truncation_side > LQ_SIDE_LEFT ||
        options->padding_side > LQ_SIDE_LEFT || options->with > ALL_ARRAYS ||
        options->truncation > LQ_TRUNCATION_ONLY_SECOND)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "padding, truncation, a side or the set of arrays is out of range");
    if ((options->with & WITH_OFFSETS) == WITH_OFFSETS)
        return fail(error, LQ_ERROR_ARGUMENT, "offsets are in bytes or in characters, not both");
    if (options->with & WITH_TRACING && !tokenizer->compiled.has_offsets)
        return fail(error, LQ_ERROR_UNSUPPORTED, "this tokenizer can't give offsets or words");
    if (tokenizer->wrapper && tokenizer->wrapper->encode &&
        (options->with & LQ_WITH_WORDS || options->split_into_words || options->windows ||
         options->truncation))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "this tokenizer rewrites its rows, so it has no words, no windows and no "
                    "choice of truncation");
    if (options->max_length)
        options->max_length = checked_add(options->max_length, tokenizer->info.crop_start);
    if (options->padding <= LQ_PADDING_NONE) return LQ_OK;
    if (tokenizer->info.pad_id == NO_TOKEN)
        return fail(error, LQ_ERROR_ARGUMENT, "can't pad: the tokenizer has no pad_token");
    if (options->padding == LQ_PADDING_MAX_LENGTH && !options->max_length &&
        !tokenizer->info.max_length)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "can't pad to max_length: none was given, and the tokenizer has none");
    return LQ_OK;
}

static lq_text pair_of(const lq_encoder *encoder, size_t index) {
    return encoder->pairs ? encoder->pairs[index] : (lq_text){0};
}

static size_t row_size(const lq_encoder *encoder, size_t index) {
    return encoder->texts[index].size + pair_of(encoder, index).size;
}

/* Whether the row is long enough for all threads to work on it together. */
static bool is_shared(const lq_encoder *encoder, size_t index) {
    size_t size = row_size(encoder, index);
    return encoder->threads > 1 && size >= SHARED_TEXT;
}

static void encode_row(lq_encoder *encoder, worker *own, size_t index) {
    if (own->failed_row < index) return;
    row_encoder *row = &own->row;
    size_t begin = row->rows.tokens.ids.count, first_window = row->window_ends.count;
    if (row_append(row, encoder->texts[index], pair_of(encoder, index), &encoder->options,
                   &own->error) != LQ_OK)
        own->failed_row = index;
    lq_encoding sizes = {
        .count = row->rows.tokens.ids.count - begin, .truncated = row->truncated, .source = index};
    stretch windows = {first_window, row->window_ends.count - first_window};
    encoder->results.items[index] =
        (row_result){.encoding = sizes, .maker = row, .begin = begin, .windows = windows};
}

static size_t task_begin(const lq_encoder *encoder, size_t task) {
    return task ? encoder->tasks.items[task - 1] : 0;
}

static void encode_task(void *context, size_t task, size_t thread) {
    lq_encoder *encoder = context;
    for (size_t i = task_begin(encoder, task); i < encoder->tasks.items[task]; i++)
        if (!is_shared(encoder, i)) encode_row(encoder, &encoder->workers[thread], i);
}

static void run_tasks(lq_encoder *encoder, pool_task run) {
    if (encoder->crew.workers && encoder->tasks.count > 1)
        pool_run(encoder->crew.workers, encoder->tasks.count, run, encoder);
    else
        for (size_t i = 0; i < encoder->tasks.count; i++) run(encoder, i, 0);
}

static lq_status encode_rows(lq_encoder *encoder, size_t count, lq_error *error) {
    size_t total = 0;
    encoder->tasks.count = 0;
    for (size_t i = 0, planned = 0; i < count; i++) {
        total += row_size(encoder, i) + ROW_COST;
        if (total - planned < TASK_BYTES && i + 1 < count) continue;
        if (!array_push(&encoder->tasks, i + 1)) return fail_memory(error);
        planned = total;
    }
    if (encoder->threads > 1 && total >= 2 * TASK_BYTES && !encoder->crew.workers)
        TRY(pool_open(encoder->threads, &encoder->crew.workers, error));
    for (size_t i = 0; i < encoder->threads; i++) {
        encoder->workers[i].row.rows.tokens.ids.count = 0;
        encoder->workers[i].row.window_ends.count = 0;
        encoder->workers[i].failed_row = NOT_FOUND;
    }
    run_tasks(encoder, encode_task);
    worker *first = &encoder->workers[0];
    first->row.crew = &encoder->crew;
    for (size_t i = 0; i < count; i++)
        if (is_shared(encoder, i)) encode_row(encoder, first, i);
    first->row.crew = NULL;

    for (size_t i = 1; i < encoder->threads; i++)
        if (encoder->workers[i].failed_row < first->failed_row) first = &encoder->workers[i];
    if (first->failed_row == NOT_FOUND) return LQ_OK;
    lq_status status = first->error.status;
    if (error) *error = first->error;
    if (count == 1 || status != LQ_ERROR_INPUT) return status;
    return in_context(error, status, "row %zu", first->failed_row);
}

/* Gives each window a result, working backwards in place. */
static lq_status separate_windows(lq_encoder *encoder, size_t *count, lq_error *error) {
    size_t total = 0, rows = *count;
    for (size_t task = 0, i = 0; task < encoder->tasks.count; task++) {
        for (; i < encoder->tasks.items[task]; i++)
            total += encoder->results.items[i].windows.count;
        encoder->tasks.items[task] = total;
    }
    if (!array_reserve(&encoder->results, total)) return fail_memory(error);
    *count = total;
    while (rows--) {
        row_result all = encoder->results.items[rows];
        for (size_t i = all.windows.count; i--;) {
            const size_t *end = &all.maker->window_ends.items[all.windows.begin + i];
            row_result *window = &encoder->results.items[--total];
            *window = all;
            if (i) window->begin = end[-1];
            window->encoding.count = *end - window->begin;
        }
    }
    return LQ_OK;
}

static void point_at(row_result *result, const row_list *list, size_t begin, const uint8_t *mask,
                     unsigned with) {
    lq_encoding *encoding = &result->encoding;
    encoding->ids = list->tokens.ids.items + begin;
    if (with & LQ_WITH_TYPE_IDS) encoding->type_ids = list->type_ids.items + begin;
    if (with & LQ_WITH_ATTENTION_MASK) encoding->attention_mask = mask;
    if (with & LQ_WITH_SPECIAL_MASK) encoding->special_mask = list->special_mask.items + begin;
    if (with & WITH_OFFSETS) encoding->offsets = list->tokens.offsets.items + begin;
    if (with & LQ_WITH_WORDS) encoding->words = list->tokens.words.items + begin;
}

static void pad_row(lq_encoder *encoder, row_result *result) {
    const row_layout *layout = &encoder->tokenizer->layout;
    lq_side side = encoder->options.padding_side;
    bool left = side == LQ_SIDE_DEFAULT ? encoder->tokenizer->info.pads_left : side == LQ_SIDE_LEFT;
    unsigned with = encoder->options.with;
    row_list *out = &encoder->padded;
    size_t count = result->encoding.count;
    size_t padding = max_size(encoder->width, count) - count;
    size_t begin = result->padded_begin;
    size_t first_pad = left ? begin : begin + count;
    rows_copy(out, left ? begin + padding : begin, &result->maker->rows, result->begin, count,
              with);
    for (size_t i = first_pad; i < first_pad + padding; i++) {
        out->tokens.ids.items[i] = encoder->tokenizer->info.pad_id;
        if (with & LQ_WITH_TYPE_IDS) out->type_ids.items[i] = layout->pad_type_id;
        if (with & LQ_WITH_SPECIAL_MASK) out->special_mask.items[i] = 1;
        if (with & WITH_OFFSETS) out->tokens.offsets.items[i] = (lq_offsets){0, 0};
        if (with & LQ_WITH_WORDS) out->tokens.words.items[i] = NO_WORD;
    }
    memset(encoder->attention_mask.items + begin, 1, count + padding);
    memset(encoder->attention_mask.items + first_pad, 0, padding);
    result->encoding.count += padding;
    result->encoding.padding = padding;
    point_at(result, out, begin, encoder->attention_mask.items + begin, with);
}

static void pad_task(void *context, size_t task, size_t thread) {
    (void)thread;
    lq_encoder *encoder = context;
    for (size_t i = task_begin(encoder, task); i < encoder->tasks.items[task]; i++)
        pad_row(encoder, &encoder->results.items[i]);
}

static lq_status finish_rows(lq_encoder *encoder, size_t count, lq_error *error) {
    const lq_encode_options *options = &encoder->options;
    row_result *results = encoder->results.items;
    size_t longest = 0;
    for (size_t i = 0; i < count; i++) longest = max_size(longest, results[i].encoding.count);
    if (options->padding <= LQ_PADDING_NONE) {
        if (options->with & LQ_WITH_ATTENTION_MASK) { // every row shares one run of ones
            if (!array_reserve(&encoder->attention_mask, longest + 1)) return fail_memory(error);
            memset(encoder->attention_mask.items, 1, longest);
        }
        for (size_t i = 0; i < count; i++)
            point_at(&results[i], &results[i].maker->rows, results[i].begin,
                     encoder->attention_mask.items, options->with);
        return LQ_OK;
    }

    const lq_tokenizer_info *info = &encoder->tokenizer->info;
    size_t limit = options->max_length ? options->max_length : info->max_length + info->crop_start;
    encoder->width = options->padding == LQ_PADDING_LONGEST ? longest : limit;
    size_t excess = options->pad_multiple ? encoder->width % options->pad_multiple : 0;
    if (excess) encoder->width = checked_add(encoder->width, options->pad_multiple - excess);
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        results[i].padded_begin = total;
        total = checked_add(total, max_size(encoder->width, results[i].encoding.count));
    }
    if (total == SIZE_MAX || !rows_reserve(&encoder->padded, total, options->with) ||
        !array_reserve(&encoder->attention_mask, total + 1))
        return fail_memory(error);
    run_tasks(encoder, pad_task);
    return LQ_OK;
}

lq_status lq_encode(lq_encoder *encoder, const lq_text *texts, const lq_text *pairs, size_t count,
                    const lq_encode_options *options, lq_error *error) {
    encoder->results.count = 0;
    encoder->texts = texts;
    encoder->pairs = pairs;
    TRY(settle_options(encoder->tokenizer, options, &encoder->options, error));
    if (!array_reserve(&encoder->results, count)) return fail_memory(error);
    TRY(encode_rows(encoder, count, error));
    if (encoder->options.windows) TRY(separate_windows(encoder, &count, error));
    TRY(finish_rows(encoder, count, error));
    encoder->results.count = count;
    return LQ_OK;
}

lq_status encoder_encode_guarded(lq_encoder *encoder, span text, const size_t *guards, size_t count,
                                 const lq_encode_options *given, lq_error *error) {
    const tokenizer_wrapper *wrapper = encoder->tokenizer->wrapper;
    if (count && wrapper && wrapper->encode)
        return fail(error, LQ_ERROR_INPUT,
                    "this tokenizer rewrites its text, so a message's special tokens can't stay "
                    "plain");
    lq_encode_options options = LQ_ENCODE_OPTIONS_INIT;
    TRY(options_merge(&options, given, error));
    options.plain_text = false;
    row_encoder *row = &encoder->workers[0].row; // a lone row is the first worker's
    row->guarded = (plain_places){.guards = guards, .count = count};
    lq_status status = lq_encode(encoder, &text, NULL, 1, &options, error);
    row->guarded = (plain_places){0};
    return status;
}

const lq_encoding *lq_encoder_row(const lq_encoder *encoder, size_t row) {
    return row < encoder->results.count ? &encoder->results.items[row].encoding : NULL;
}

static lq_status copy_ids(const lq_encoding *row, int32_t **ids, size_t *count, lq_error *error) {
    *ids = calloc(row->count + 1, sizeof **ids);
    if (!*ids) return fail_memory(error);
    memcpy(*ids, row->ids, row->count * sizeof **ids);
    *count = row->count;
    return LQ_OK;
}

lq_status lq_tokenize(const lq_tokenizer *tokenizer, lq_text text, const lq_encode_options *options,
                      int32_t **ids, size_t *count, lq_error *error) {
    *ids = NULL;
    *count = 0;
    lq_encoder *encoder = NULL;
    TRY(lq_encoder_open(tokenizer, 1, &encoder, error));
    lq_status status = lq_encode(encoder, &text, NULL, 1, options, error);
    if (status == LQ_OK) status = copy_ids(&encoder->results.items[0].encoding, ids, count, error);
    lq_encoder_close(encoder);
    return status;
}
