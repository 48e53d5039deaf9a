#include "tokenizer/encode/row.h"

#include "base/size.h"
#include "base/utf8.h"

bool rows_reserve(row_list *rows, size_t total, unsigned with) {
    return tokens_reserve(&rows->tokens, total, with & WITH_TRACING) &&
           (!(with & LQ_WITH_TYPE_IDS) || array_reserve(&rows->type_ids, total + 1)) &&
           (!(with & LQ_WITH_SPECIAL_MASK) || array_reserve(&rows->special_mask, total + 1));
}

void rows_copy(row_list *to, size_t place, const row_list *from, size_t begin, size_t count,
               unsigned with) {
    if (count == 0) return;
    tokens_move(&to->tokens, place, &from->tokens, begin, count, with & WITH_TRACING);
    if (with & LQ_WITH_TYPE_IDS)
        memcpy(to->type_ids.items + place, from->type_ids.items + begin, count * sizeof(int32_t));
    if (with & LQ_WITH_SPECIAL_MASK)
        memcpy(to->special_mask.items + place, from->special_mask.items + begin, count);
}

void rows_free(row_list *rows) {
    tokens_free(&rows->tokens);
    array_free(&rows->type_ids);
    array_free(&rows->special_mask);
}

void row_encoder_free(row_encoder *row) {
    text_encoder_free(&row->text);
    tokens_free(&row->texts);
    rows_free(&row->wrapped);
    rows_free(&row->rows);
    array_free(&row->window_ends);
    buffer_free(&row->known.text);
    tokens_free(&row->known.tokens);
}

static template template_for(const row_layout *layout, bool is_pair) {
    static template_item bare[] = {{FIRST_TEXT, 0}, {SECOND_TEXT, 1}};
    const template *items = is_pair ? &layout->pair : &layout->single;
    return items->count ? *items : (template){.items = bare, .count = 1 + is_pair};
}

static size_t count_specials(template items) {
    size_t count = 0;
    for (size_t i = 0; i < items.count; i++) count += items.items[i].id >= 0;
    return count;
}

static bool truncates_left(const lq_tokenizer *tokenizer, const lq_encode_options *options) {
    lq_side side = options->truncation_side;
    return side == LQ_SIDE_DEFAULT ? tokenizer->info.truncates_left : side == LQ_SIDE_LEFT;
}

/* Shortens the longer text first, and returns how many tokens went. */
static size_t truncate_texts(const row_layout *layout, stretch texts[2], size_t room, bool left) {
    size_t total = texts[0].count + texts[1].count;
    if (total <= room) return 0;
    size_t longer = texts[0].count > texts[1].count ? 0 : 1;
    size_t kept[2];
    kept[!longer] = texts[!longer].count;
    if (2 * kept[!longer] > room) {
        if (layout->truncates_as_slow) longer = 0;
        kept[!longer] = room / 2;
    }
    kept[longer] = room - kept[!longer];
    for (size_t i = 0; i < 2; i++) {
        if (left) texts[i].begin += texts[i].count - kept[i];
        texts[i].count = kept[i];
    }
    return total - room;
}

/* Whether the ids are the template, filled in. If so, `texts` says with what. */
static bool find_texts(template items, const int32_t *ids, size_t count, stretch texts[2]) {
    size_t at = 0, found = 0;
    for (size_t i = 0; i < items.count; i++) {
        if (items.items[i].id >= 0) {
            if (at == count || ids[at++] != items.items[i].id) return false;
            continue;
        }
        template rest = {.items = items.items + i + 1, .count = items.count - i - 1};
        size_t end = at;
        if (found == 2 || count - at < count_specials(rest)) return false;
        if (count_specials(rest) == rest.count)
            end = count - rest.count;
        else if (rest.items->id < 0)
            return false;
        else
            while (end < count && ids[end] != rest.items->id) end++;
        texts[found++] = (stretch){.begin = at, .count = end - at};
        at = end;
    }
    if (found == 1) texts[1] = (stretch){.begin = count};
    return found && at == count;
}

void tokenizer_cut_ids(const lq_tokenizer *tokenizer, const int32_t *ids, size_t count, size_t most,
                       bool pairs, stretch kept[KEPT_STRETCHES]) {
    kept[0] = (stretch){.count = min_size(count, most)};
    kept[1] = kept[2] = (stretch){0};
    if (count <= most || !tokenizer) return;
    const row_layout *layout = &tokenizer->layout;
    stretch whole[2];
    bool framed = (pairs && find_texts(template_for(layout, true), ids, count, whole)) ||
                  find_texts(template_for(layout, false), ids, count, whole);
    if (!framed || count - whole[0].count - whole[1].count > most) {
        whole[0] = (stretch){.count = count};
        whole[1] = (stretch){.begin = count};
    }
    stretch texts[] = {whole[0], whole[1]};
    bool left = tokenizer->info.truncates_left;
    truncate_texts(layout, texts, most - (count - whole[0].count - whole[1].count), left);
    size_t at = 0;
    for (size_t i = 0; i < 2; i++) {
        size_t gap = whole[i].begin + (left ? 0 : texts[i].count);
        kept[i] = (stretch){.begin = at, .count = gap - at};
        at = gap + whole[i].count - texts[i].count;
    }
    kept[2] = (stretch){.begin = at, .count = count - at};
}

static void label_tokens(row_list *out, size_t count, template_item item, unsigned with) {
    size_t at = out->tokens.ids.count;
    for (size_t i = 0; with & LQ_WITH_TYPE_IDS && i < count; i++)
        out->type_ids.items[at + i] = item.type_id;
    if (with & LQ_WITH_SPECIAL_MASK) memset(out->special_mask.items + at, item.id >= 0, count);
    out->tokens.ids.count += count;
}

/* A row's texts, once they are tokens. */
typedef struct row_texts {
    const token_list *source;
    stretch whole[2];
    stretch kept[2];
    text_cursor cursors[2];
} row_texts;

static lq_status fill_template(const lq_tokenizer *tokenizer, template items, row_texts *texts,
                               const lq_encode_options *options, row_list *out, lq_error *error) {
    token_list *tokens = &out->tokens;
    bool traces = options->with & WITH_TRACING;
    int32_t text_ended_with = NO_TOKEN;
    for (size_t i = 0; i < items.count; i++) {
        template_item item = items.items[i];
        size_t at = tokens->ids.count, which = item.id == SECOND_TEXT;
        stretch text = item.id < 0 ? texts->kept[which] : (stretch){0, 1};
        if (!rows_reserve(out, at + text.count, options->with)) return fail_memory(error);
        if (item.id < 0) {
            tokens_move(tokens, at, texts->source, text.begin, text.count, traces);
            if (options->with & WITH_OFFSETS)
                finish_offsets(tokenizer, &texts->cursors[which], tokens,
                               (stretch){at, text.count});
            text_ended_with = text.count ? tokens->ids.items[at + text.count - 1] : NO_TOKEN;
        } else {
            if (!options->add_special_tokens ||
                (tokenizer->layout.ends_once && item.id == text_ended_with))
                continue;
            tokens->ids.items[at] = item.id;
            if (traces) tokens->offsets.items[at] = (lq_offsets){0, 0};
            if (traces) tokens->words.items[at] = NO_WORD;
        }
        label_tokens(out, text.count, item, options->with);
    }
    return LQ_OK;
}

/* Fills the template with each window over the text that was cut, starting from what was kept. */
static lq_status fill_windows(row_encoder *row, template items, row_texts *texts,
                              const lq_encode_options *options, row_list *out, lq_error *error) {
    size_t which = texts->kept[1].count < texts->whole[1].count;
    if (which && texts->kept[0].count < texts->whole[0].count)
        return fail(error, LQ_ERROR_INPUT,
                    "windows move over one text, but both are too long: truncate only one of them");
    stretch whole = texts->whole[which], *window = &texts->kept[which];
    size_t room = window->count;
    if (room < whole.count && options->stride >= room)
        return fail(error, LQ_ERROR_INPUT,
                    "`stride` %zu must be less than the %zu tokens of text in a window",
                    options->stride, room);
    bool left = truncates_left(row->text.tokenizer, options);
    for (size_t passed = 0;; passed += room - options->stride) {
        window->count = min_size(room, whole.count - passed);
        window->begin = whole.begin + (left ? whole.count - passed - window->count : passed);
        TRY(fill_template(row->text.tokenizer, items, texts, options, out, error));
        if (!array_push(&row->window_ends, out->tokens.ids.count)) return fail_memory(error);
        if (passed + room >= whole.count) return LQ_OK;
    }
}

static lq_status truncate_row(row_encoder *row, stretch texts[2], size_t room,
                              const lq_encode_options *options, lq_error *error) {
    const lq_tokenizer *tokenizer = row->text.tokenizer;
    bool left = truncates_left(tokenizer, options);
    if (options->truncation == LQ_TRUNCATION_LONGEST_FIRST) {
        row->truncated = truncate_texts(&tokenizer->layout, texts, room, left);
        return LQ_OK;
    }
    bool second = options->truncation == LQ_TRUNCATION_ONLY_SECOND;
    size_t total = texts[0].count + texts[1].count;
    row->truncated = total - min_size(total, room);
    if (row->truncated && row->truncated >= texts[second].count)
        return fail(error, LQ_ERROR_INPUT,
                    "the row is %zu tokens too long, but its %s text has only %zu", row->truncated,
                    second ? "second" : "first", texts[second].count);
    if (left) texts[second].begin += row->truncated;
    texts[second].count -= row->truncated;
    return LQ_OK;
}

static void number_words(lq_word *words, size_t count, int32_t text) {
    int32_t number = -1;
    for (size_t i = 0; i < count; i++) {
        number += words[i].number;
        words[i] = (lq_word){text, number};
    }
}

static void drop_lone_marker(const lq_tokenizer *tokenizer, const int32_t *ids, stretch *text) {
    if (text->count < 2 || !span_is(lq_id_to_token(tokenizer, ids[text->begin]), SPACE_MARKER))
        return;
    int32_t next = ids[text->begin + 1];
    bool is_unknown_text = next == tokenizer->model.unknown_id && !tokenizer->model.byte_fallback;
    if (!is_unknown_text && tokenizer_is_special(tokenizer, next))
        *text = (stretch){text->begin + 1, text->count - 1};
}

static lq_status learn_pair(row_encoder *row, span text, text_options options, lq_error *error) {
    known_pair *known = &row->known;
    if (span_equal(buffer_span(&known->text), text) &&
        known->options.with_offsets == options.with_offsets &&
        known->options.plain.everywhere == options.plain.everywhere)
        return LQ_OK;
    buffer_free(&known->text);
    known->options = options;
    known->tokens.ids.count = 0;
    TRY(encode_text(&row->text, row->crew, text, options, &known->tokens, error));
    buffer_append(&known->text, text);
    return buffer_status(&known->text, error);
}

static lq_status encode_pair(row_encoder *row, span text, text_options options, token_list *out,
                             lq_error *error) {
    enum { WORTH_KNOWING = 4 << 10 };
    if (text.size < WORTH_KNOWING)
        return encode_text(&row->text, row->crew, text, options, out, error);
    TRY(learn_pair(row, text, options, error));
    const token_list *tokens = &row->known.tokens;
    if (!tokens_reserve(out, out->ids.count + tokens->ids.count, options.with_offsets))
        return fail_memory(error);
    tokens_move(out, out->ids.count, tokens, 0, tokens->ids.count, options.with_offsets);
    out->ids.count += tokens->ids.count;
    return LQ_OK;
}

static lq_status build_row(row_encoder *row, span text, span pair, const lq_encode_options *options,
                           row_list *out, lq_error *error) {
    const lq_tokenizer *tokenizer = row->text.tokenizer;
    const row_layout *layout = &tokenizer->layout;
    template items = template_for(layout, pair.data);
    size_t specials = options->add_special_tokens ? count_specials(items) : 0;
    if (options->max_length && options->max_length < specials)
        return fail(error, LQ_ERROR_ARGUMENT, "max_length %zu has no room for %zu special tokens",
                    options->max_length, specials);

    // A text that is alone in its template is encoded straight into its place.
    bool in_place = !pair.data && !options->windows && count_specials(items) + 1 == items.count;
    token_list *source = in_place ? &out->tokens : &row->texts;
    size_t start = in_place ? out->tokens.ids.count : 0;
    size_t lead = 0;
    while (in_place && specials && items.items[lead].id >= 0) lead++;
    text_options settings = {.plain = row->guarded,
                             .with_offsets = options->with & WITH_TRACING || row->guarded.count};
    settings.plain.everywhere = options->plain_text || tokenizer->always_plain_text;
    const text_crew *crew = row->guarded.count ? NULL : row->crew; // guards count from the start
    if (!tokens_reserve(source, start + lead, settings.with_offsets)) return fail_memory(error);
    source->ids.count = start + lead;

    row_texts texts = {.source = source};
    for (size_t i = 0; i < 1 + (pair.data != NULL); i++) {
        span own = i ? pair : text;
        stretch *whole = &texts.whole[i];
        whole->begin = source->ids.count;
        lq_status status = options->split_into_words
                               ? encode_split_text(&row->text, own, settings, source, error)
                           : i ? encode_pair(row, own, settings, source, error)
                               : encode_text(&row->text, crew, own, settings, source, error);
        TRY(i ? in_context(error, status, "second text") : status);
        whole->count = source->ids.count - whole->begin;
        if (options->with & WITH_TRACING)
            number_words(source->words.items + whole->begin, whole->count, (int32_t)i);
        if (layout->drops_lone_marker) drop_lone_marker(tokenizer, source->ids.items, whole);
        texts.kept[i] = *whole;
        texts.cursors[i] = (text_cursor){.text = own,
                                         .in_characters = options->with & LQ_WITH_CHARACTER_OFFSETS,
                                         .is_split = options->split_into_words};
    }
    source->ids.count = start;

    size_t room = options->max_length ? options->max_length - specials : SIZE_MAX;
    TRY(truncate_row(row, texts.kept, room, options, error));
    return options->windows ? fill_windows(row, items, &texts, options, out, error)
                            : fill_template(tokenizer, items, &texts, options, out, error);
}

lq_status row_encode(row_encoder *row, span text, span pair, const lq_encode_options *options,
                     lq_error *error) {
    row->wrapped.tokens.ids.count = 0;
    return build_row(row, text, pair, options, &row->wrapped, error);
}

id_list *row_ids(row_encoder *row) {
    return &row->wrapped.tokens.ids;
}

void row_truncate(row_encoder *row, size_t most, const lq_encode_options *options) {
    token_list *tokens = &row->wrapped.tokens;
    if (tokens->ids.count <= most) return;
    size_t excess = tokens->ids.count - most;
    if (truncates_left(row->text.tokenizer, options))
        tokens_move(tokens, 0, tokens, excess, most, false);
    tokens->ids.count = most;
    row->truncated += excess;
}

lq_status row_append(row_encoder *row, span text, span pair, const lq_encode_options *options,
                     lq_error *error) {
    const lq_tokenizer *tokenizer = row->text.tokenizer;
    if (!tokenizer->wrapper || !tokenizer->wrapper->encode)
        return build_row(row, text, pair, options, &row->rows, error);

    TRY(utf8_check(text, LQ_ERROR_INPUT, error));
    TRY(in_context(error, utf8_check(pair, LQ_ERROR_INPUT, error), "second text"));
    row->wrapped.tokens.ids.count = row->truncated = 0;
    TRY(tokenizer->wrapper->encode(tokenizer->wrapper_state, row, text, pair, options, error));
    size_t start = row->rows.tokens.ids.count;
    size_t count = row->wrapped.tokens.ids.count;
    if (!rows_reserve(&row->rows, start + count, options->with)) return fail_memory(error);
    rows_copy(&row->rows, start, &row->wrapped, 0, count, options->with);
    row->rows.tokens.ids.count += count;
    return LQ_OK;
}
