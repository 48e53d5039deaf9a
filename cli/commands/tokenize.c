#include "bulk/digest.h"
#include "bulk/ranks.h"
#include "bulk/runner.h"
#include "io/input.h"
#include "io/results.h"
#include "io/stats.h"
#include "options/bounds.h"
#include "options/prompter.h"
#include "options/tokenizers.h"

#include "base/machine.h"
#include "base/number.h"

enum { WINDOW = 8192 };
static const char KEYS[] = "input_ids|token_type_ids|attention_mask|offsets|tokens|crop_start|"
                           "without_prefix_space|outputs";

static struct {
    lq_encode_options encode;
    bool offsets;
    bool tokens;
    bool count;
} settings = {.encode = LQ_ENCODE_OPTIONS_INIT};

static const option_group tokenize_options = {
    .title = "Tokens",
    .options =
        (const option[]){
            {"no-special-tokens", NULL, "add no token such as BOS",
             .clears = &settings.encode.add_special_tokens},
            {"plain-text", NULL, "special-token strings in the input stay text",
             .sets = &settings.encode.plain_text},
            {"max-length", "N", "the same as --seq-length", .size = &bounds.seq_length, .min = 1,
             .max = INT32_MAX},
            {"padding", "none|longest|max_length", "pad to the longest row, or to --max-length",
             .choice = &settings.encode.padding, .min = LQ_PADDING_NONE},
            {"truncation-side", "right|left", "default: the tokenizer's",
             .choice = &settings.encode.truncation_side, .min = LQ_SIDE_RIGHT},
            {"padding-side", "right|left", "default: the tokenizer's",
             .choice = &settings.encode.padding_side, .min = LQ_SIDE_RIGHT},
            {"offsets", NULL, "give each token's place in the text, in characters",
             .sets = &settings.offsets},
            {"tokens", NULL, "give each token as the vocabulary spells it",
             .sets = &settings.tokens},
            {"count", NULL, "print only the total number of tokens", .sets = &settings.count},
            {0},
        },
};

/* One of the job's tokenizers. A list config has several. */
typedef struct stream {
    const lq_tokenizer *tokenizer;
    lq_encoder *encoder;
    lq_encode_options options;
    lq_encoder *bare_encoder; // for without_prefix_space, or NULL
    prompter prompts;
} stream;

typedef struct tokenizing {
    stream *streams;
    size_t lane_count;
    bool is_list;
    ARRAY(lq_text) texts;
    ARRAY(lq_text) pairs;
    bool one_by_one;      // some row of the window is bad, or a chat
    uint64_t longest_row; // a digest of the widths under --padding longest
    size_t tokens;
    double started;
} tokenizing;

static lq_encode_options bare_options(const stream *each) {
    lq_encode_options bare = LQ_ENCODE_OPTIONS_INIT;
    bare.plain_text = each->options.plain_text;
    bare.without = LQ_WITHOUT_BOS | LQ_WITHOUT_EOS | LQ_WITHOUT_PREFIX_SPACE;
    return bare;
}

static lq_status encode_stream(stream *each, const lq_text *texts, const lq_text *pairs,
                               size_t count, lq_error *error) {
    TRY(lq_encode(each->encoder, texts, pairs, count, &each->options, error));
    if (!each->bare_encoder) return LQ_OK;
    lq_encode_options bare = bare_options(each);
    return lq_encode(each->bare_encoder, texts, pairs, count, &bare, error);
}

static lq_status encode_chat(stream *each, const lq_chat *chat, lq_error *error) {
    const lq_chat_template *chat_template = each->prompts.chat_template;
    lq_encode_options framed = each->options, bare = bare_options(each);
    framed.add_special_tokens = false; // the template writes its own
    TRY(lq_encode_chat(each->encoder, chat_template, chat, &framed, error));
    if (!each->bare_encoder) return LQ_OK;
    return lq_encode_chat(each->bare_encoder, chat_template, chat, &bare, error);
}

static bool is_chat(const json *object) {
    return json_get(object, "messages") || template_options_given();
}

static lq_status encode_alone(stream *each, const lq_row *row, const json *object,
                              lq_error *error) {
    if (!is_chat(object)) {
        if (!row->text.data) return fail(error, LQ_ERROR_INPUT, "the row has no text");
        return encode_stream(each, &row->text, &row->text_pair, 1, error);
    }
    arena memory = {0};
    lq_chat chat;
    lq_status status = prompter_describe(&each->prompts, &memory, row->text, object, &chat, error);
    if (status == LQ_OK) status = encode_chat(each, &chat, error);
    arena_free(&memory);
    // The lack of a template is no fault of the rows that need none.
    if (each->prompts.has_no_template && !template_options_given())
        status = error->status = LQ_ERROR_INPUT;
    return status;
}

static lq_status begin(void *context, row_item *items, size_t count, lq_error *error) {
    tokenizing *job = context;
    if (!array_reserve(&job->texts, count) || !array_reserve(&job->pairs, count))
        return fail_memory(error);
    job->one_by_one = true;
    for (size_t i = 0; i < count; i++) {
        if (!items[i].row->error && (!items[i].row->text.data || is_chat(items[i].object)))
            return LQ_OK;
        job->texts.items[items[i].place] = items[i].row->text;
        job->pairs.items[items[i].place] = items[i].row->text_pair;
    }
    lq_status status = LQ_OK;
    for (size_t i = 0; status == LQ_OK && i < job->lane_count; i++)
        status = encode_stream(&job->streams[i], job->texts.items, job->pairs.items, count, error);
    job->one_by_one = status == LQ_ERROR_INPUT;
    return job->one_by_one ? LQ_OK : status;
}

static void write_token(buffer *out, const lq_tokenizer *tokenizer, int32_t id) {
    span token = lq_id_to_token(tokenizer, id);
    json_write_string(out, token.data ? token : SPAN(""));
}

static void write_for_person(buffer *out, const stream *source, const lq_encoding *row) {
    for (size_t i = 0; i < row->count; i++) {
        if (i > 0) buffer_append_byte(out, ' ');
        if (settings.tokens)
            write_token(out, source->tokenizer, row->ids[i]);
        else
            append_integer(out, row->ids[i]);
        if (row->offsets) buffer_printf(out, "@%u-%u", row->offsets[i].begin, row->offsets[i].end);
    }
}

static void write_members(buffer *out, const stream *source, size_t place) {
    const lq_encoding *row = lq_encoder_row(source->encoder, place);
    const lq_tokenizer_info *info = lq_tokenizer_get_info(source->tokenizer);
    json_write_key(out, "input_ids");
    json_write_ids(out, row->ids, row->count);
    if (row->type_ids) {
        json_write_key(out, "token_type_ids");
        json_write_ids(out, row->type_ids, row->count);
    }
    json_write_key(out, "attention_mask");
    buffer_append_byte(out, '[');
    for (size_t i = 0; i < row->count; i++)
        buffer_append(out,
                      span_after(row->attention_mask[i] ? SPAN(", 1") : SPAN(", 0"), i ? 0 : 2));
    buffer_append_byte(out, ']');
    if (row->offsets) {
        json_write_key(out, "offsets");
        buffer_append_byte(out, '[');
        for (size_t i = 0; i < row->count; i++)
            buffer_printf(out, "%s[%u, %u]", i ? ", " : "", row->offsets[i].begin,
                          row->offsets[i].end);
        buffer_append_byte(out, ']');
    }
    if (settings.tokens) {
        json_write_key(out, "tokens");
        buffer_append_byte(out, '[');
        for (size_t i = 0; i < row->count; i++) {
            if (i > 0) buffer_append_string(out, ", ");
            write_token(out, source->tokenizer, row->ids[i]);
        }
        buffer_append_byte(out, ']');
    }
    if (info->has_crop_start) {
        json_write_key(out, "crop_start");
        append_integer(out, (int64_t)info->crop_start);
    }
    if (source->bare_encoder) {
        const lq_encoding *bare = lq_encoder_row(source->bare_encoder, place);
        json_write_key(out, "without_prefix_space");
        json_write_ids(out, bare->ids, bare->count);
    }
}

static void write_stream(buffer *out, const tokenizing *job, size_t index, size_t place) {
    if (!output_settings.json) {
        if (index > 0) buffer_append_byte(out, '\t');
        write_for_person(out, &job->streams[index],
                         lq_encoder_row(job->streams[index].encoder, place));
        return;
    }
    if (job->is_list && index == 0) json_write_key(out, "outputs");
    if (job->is_list) buffer_append_string(out, index ? ", {" : "[{");
    write_members(out, &job->streams[index], place);
    if (job->is_list) buffer_append_string(out, index + 1 < job->lane_count ? "}" : "}]");
}

static lq_status result(void *context, row_item *item, buffer *out, lq_error *error) {
    tokenizing *job = context;
    size_t tokens = 0;
    for (size_t i = 0; i < job->lane_count; i++) {
        stream *each = &job->streams[i];
        if (job->one_by_one) TRY(encode_alone(each, item->row, item->object, error));
        size_t place = job->one_by_one ? 0 : item->place;
        const lq_encoding *row = lq_encoder_row(each->encoder, place);
        tokens += row->count - row->padding;
        if (row->truncated && bounds.overflow == LQ_OVERFLOW_ERROR)
            return fail(error, LQ_ERROR_INPUT, "its %zu tokens are more than the limit of %zu",
                        row->count + row->truncated, row->count);
        item->dropped = row->truncated && bounds.overflow == LQ_OVERFLOW_DROP;
        item->truncated = !item->dropped && (item->truncated || row->truncated);
        if (item->dropped) return LQ_OK;
        if (!settings.count) write_stream(out, job, i, place);
    }
    buffer_append(item->note, BYTES_OF(tokens));
    return LQ_OK;
}

static lq_status tally(void *context, span note, lq_error *error) {
    (void)error;
    size_t tokens = 0;
    bytes_take(note, &tokens, sizeof tokens);
    ((tokenizing *)context)->tokens += tokens;
    return LQ_OK;
}

/* The state is the total so far, which `tally` takes back like one row's count. */
static lq_status save(void *context, buffer *state, lq_error *error) {
    (void)error;
    buffer_append(state, BYTES_OF(((const tokenizing *)context)->tokens));
    return LQ_OK;
}

static lq_status end(void *context, lq_error *error) {
    const tokenizing *job = context;
    stats_count("tokens", job->tokens);
    stats_number("seconds", machine_seconds() - job->started);
    if (!settings.count) return LQ_OK;
    buffer total = {0};
    buffer_printf(&total, output_settings.json ? "{\"tokens\": %zu}\n" : "%zu\n", job->tokens);
    return results_and_free(&total, error);
}

static lq_status open_stream(stream *opened, const lq_tokenizer *tokenizer, lq_error *error) {
    *opened =
        (stream){.tokenizer = tokenizer,
                 .options = settings.encode,
                 .prompts = {.tokenizer = tokenizer, .plain_text = settings.encode.plain_text}};
    opened->options.max_length = bounds.seq_length;
    if (settings.offsets && !settings.count) opened->options.with |= LQ_WITH_CHARACTER_OFFSETS;
    if (output_settings.json && !settings.count) {
        opened->options.with |= LQ_WITH_ATTENTION_MASK;
        if (lq_tokenizer_get_info(tokenizer)->has_type_ids)
            opened->options.with |= LQ_WITH_TYPE_IDS;
        if (lq_tokenizer_get_info(tokenizer)->has_switches)
            TRY(lq_encoder_open(tokenizer, bounds.threads, &opened->bare_encoder, error));
    }
    TRY(lq_encoder_open(tokenizer, bounds.threads, &opened->encoder, error));
    return lq_encode(opened->encoder, NULL, NULL, 0, &opened->options, error); // checks the options
}

static bool pads_to_longest(void) {
    return settings.encode.padding == LQ_PADDING_LONGEST && !settings.count;
}

/* A bad row is passed over here, and reported in its turn. */
static lq_status measure_row(stream *each, const lq_row *row, size_t *longest, lq_error *error) {
    if (row->error) return LQ_OK;
    arena memory = {0};
    const json *object = NULL;
    lq_status status = row->json.data ? json_parse(&memory, row->json, &object, error) : LQ_OK;
    if (status == LQ_OK) status = encode_alone(each, row, object, error);
    arena_free(&memory);
    if (status != LQ_OK) return status == LQ_ERROR_INPUT ? LQ_OK : status;
    const lq_encoding *encoded = lq_encoder_row(each->encoder, 0);
    if (!encoded->truncated || bounds.overflow != LQ_OVERFLOW_DROP)
        *longest = max_size(*longest, encoded->count);
    return LQ_OK;
}

static lq_status measure_rows(lq_rows *rows, tokenizing *job, size_t *longest, lq_error *error) {
    const lq_row *batch = NULL;
    for (size_t count = 1; count;) {
        TRY(lq_rows_read(rows, WINDOW, &batch, &count, error));
        for (size_t i = 0; i < count; i++)
            for (size_t each = 0; each < job->lane_count; each++)
                TRY(measure_row(&job->streams[each], &batch[i], &longest[each], error));
    }
    return LQ_OK;
}

/* Turns `longest` into a fixed width, and starts the rows again. */
static lq_status settle_widths(invocation *call, lq_rows **rows, tokenizing *job, lq_error *error) {
    size_t *longest = arena_new(&call->memory, size_t, job->lane_count);
    if (!longest) return fail_memory(error);
    TRY(measure_rows(*rows, job, longest, error));
    for (size_t i = 0; i < job->lane_count; i++) {
        size_t crop_start = lq_tokenizer_get_info(job->streams[i].tokenizer)->crop_start;
        digest_add(&job->longest_row, BYTES_OF(longest[i]));
        if (longest[i] <= crop_start) continue;
        job->streams[i].options.padding = LQ_PADDING_MAX_LENGTH;
        job->streams[i].options.max_length = longest[i] - crop_start;
    }
    return input_reopen(call, rows, error);
}

static lq_status tokenize_rows(invocation *call, lq_rows **rows, const lq_factory_info *list,
                               lq_error *error) {
    tokenizing job = {.streams = arena_new(&call->memory, stream, list->count),
                      .lane_count = list->count,
                      .is_list = list->is_list,
                      .started = machine_seconds()};
    if (!job.streams) return fail_memory(error);
    lq_status status = LQ_OK;
    for (size_t i = 0; status == LQ_OK && i < job.lane_count; i++)
        status = open_stream(&job.streams[i], list->tokenizers[i], error);
    if (status == LQ_OK && pads_to_longest()) status = settle_widths(call, rows, &job, error);
    row_task task = {.context = &job,
                     .keys = settings.count ? NULL : KEYS,
                     .window = WINDOW,
                     .own_output = settings.count,
                     .longest_row = job.longest_row,
                     .begin = begin,
                     .result = result,
                     .open = tally,
                     .tally = tally,
                     .save = save,
                     .end = end};
    if (status == LQ_OK) status = rows_run(call, *rows, &task, error);
    for (size_t i = 0; i < job.lane_count; i++) {
        prompter_free(&job.streams[i].prompts);
        lq_encoder_close(job.streams[i].encoder);
        lq_encoder_close(job.streams[i].bare_encoder);
    }
    array_free(&job.texts);
    array_free(&job.pairs);
    return status;
}

static lq_status run(invocation *call, lq_error *error) {
    if (pads_to_longest() && ranks_count() > 1)
        return fail(error, LQ_ERROR_ARGUMENT, "across ranks, pad with --padding max_length");
    if (pads_to_longest()) TRY(input_spool(call, error));
    lq_rows *rows = NULL;
    tokenizers opened = {0};
    lq_status status = input_open(call, &rows, error);
    if (status == LQ_OK) status = tokenizers_open(call, &opened, error);
    if (status == LQ_OK) status = tokenize_rows(call, &rows, &opened.list, error);
    tokenizers_close(&opened);
    lq_rows_close(rows);
    return status;
}

const command tokenize_command = {
    .usage = "MODEL [TEXT...]",
    .summary = "Turn text into token ids",
    .example = "openai-community/gpt2 \"Two ripe plums\" --tokens",
    .common = "tokens|count|max-length|input|output|json",
    .unlisted = "label-column",
    .takes_text = true,
    .groups = {&tokenize_options, &config_options, &length_options, &template_options,
               &thread_options, &input_options, &result_options},
    .run = run,
};
