/* Derives the stages that run from the declared ones. Each change here leaves the ids alone, and
 * spares a pass over the text or lets more of it come from the word cache. */
#include "tokenizer/pipeline.h"

#include "base/size.h"
#include "base/utf8.h"
#include "tokenizer/characters.h"

#include <math.h>

/* Whether a token sought in normalized text would notice how spaces are spelt there. */
static bool has_normalized_tokens(const lq_tokenizer *tokenizer, bool only_stripping) {
    for (size_t i = 0; i < tokenizer->added.list.count; i++) {
        const added_token *token = &tokenizer->added.list.items[i];
        if (token->in_normalized_text && (!only_stripping || token->is.lstrip || token->is.rstrip))
            return true;
    }
    return false;
}

static bool is_one_space(const pattern *sought) {
    return sought->kind == PATTERN_STRING && span_is(sought->text, " ");
}

static bool can_read_spaces(const model *words, span marker) {
    if (utf8_count(marker) != 1 ||
        flags_of(character_at(marker.data).code) & (CHAR_WORD | CHAR_SPACE))
        return false;
    int32_t id = vocabulary_find(&words->tokens, marker);
    if (id == NO_TOKEN || words->prefix.size || words->suffix.size) return false;
    return words->kind == MODEL_BPE ||
           (words->kind == MODEL_UNIGRAM && (size_t)id < words->scores.count &&
            !isnan(words->scores.items[id]));
}

/* Rather than turn every space into the marker, turn the rare marker into a space. */
static span unmark_in_splitters(const lq_tokenizer *tokenizer, splitter_list *stages) {
    splitter *last = &stages->items[stages->count - 1];
    splitter *mark = last->kind == SPLIT_CLASS && stages->count > 1 ? last - 1 : last;
    span marker = mark->marker;
    if (mark->kind != SPLIT_MARK || !span_is(mark->sought.text, " ") ||
        !can_read_spaces(&tokenizer->model, marker))
        return (span){0};
    if (last != mark && last->class.code != character_at(marker.data).code) return (span){0};
    pattern_from_string(&mark->sought, marker);
    mark->marker = SPAN(" ");
    if (last != mark) *last = split_at_character(' ', last->behavior);
    return marker;
}

static span unmark_in_normalizers(const lq_tokenizer *tokenizer, normalizer_list *stages) {
    normalizer *last = &stages->items[stages->count - 1];
    span marker = last->content;
    if (last->kind != NORMALIZE_REPLACE || !is_one_space(&last->sought) ||
        !can_read_spaces(&tokenizer->model, marker) || has_normalized_tokens(tokenizer, true))
        return (span){0};
    pattern_from_string(&last->sought, marker);
    last->content = SPAN(" ");
    if (stages->count > 1 && last[-1].kind == NORMALIZE_PREPEND &&
        span_equal(last[-1].content, marker))
        last[-1].content = SPAN(" ");
    return marker;
}

/* Gemma splits at spaces after it has replaced them all, which cuts nothing. */
static void skip_split_at_replaced(const normalizer_list *normalizers, splitter_list *stages) {
    if (!normalizers->count || stages->count != 1) return;
    const normalizer *last = &normalizers->items[normalizers->count - 1];
    const splitter *only = stages->items;
    if (last->kind == NORMALIZE_REPLACE && is_one_space(&last->sought) &&
        span_find(last->content, SPAN(" ")) == NOT_FOUND && only->kind == SPLIT_PATTERN &&
        is_one_space(&only->sought) && !only->invert)
        stages->count = 0;
}

static lq_status prepare_model(lq_tokenizer *tokenizer, lq_error *error) {
    splitter_list *splitters = &tokenizer->compiled.splitters;
    normalizer_list *normalizers = &tokenizer->compiled.normalizers;
    span marker = {0};
    if (splitters->count && splitters->items[splitters->count - 1].kind == SPLIT_BYTES &&
        tokenizer->model.kind == MODEL_BPE) {
        splitters->count--;
        return model_prepare(&tokenizer->model, ALPHABET_BYTES, marker, error);
    }
    if (splitters->count)
        marker = unmark_in_splitters(tokenizer, splitters);
    else if (normalizers->count)
        marker = unmark_in_normalizers(tokenizer, normalizers);
    return model_prepare(&tokenizer->model, marker.data ? ALPHABET_SPACES : ALPHABET_AS_WRITTEN,
                         marker, error);
}

/* BERT puts spaces around ideographs only so that it splits there. */
static void isolate_ideographs(const lq_tokenizer *tokenizer, compiled_pipeline *compiled) {
    splitter *first = compiled->splitters.items;
    if (compiled->splitters.count < 2 || first[0].class.flags != CHAR_SPACE ||
        first[0].behavior != SPLIT_REMOVED || first[1].kind != SPLIT_CLASS ||
        first[1].behavior != SPLIT_ISOLATED || has_normalized_tokens(tokenizer, false))
        return;
    normalizer *stages = compiled->normalizers.items;
    for (size_t i = compiled->normalizers.count; i-- > 0;) {
        if (stages[i].kind == NORMALIZE_CHINESE) {
            memmove(stages + i, stages + i + 1,
                    (--compiled->normalizers.count - i) * sizeof *stages);
            first[1].class.flags |= CHAR_CHINESE;
            return;
        }
        bool only_decomposes = stages[i].kind == NORMALIZE_FORM && !stages[i].form.compose &&
                               !stages[i].form.compatible;
        if (!only_decomposes && stages[i].kind != NORMALIZE_FILTER &&
            stages[i].kind != NORMALIZE_LOWERCASE)
            return;
    }
}

/* After CLIP's own pattern, GPT-2's finds nothing more to cut. */
static void skip_second_pattern(splitter_list *stages) {
    const splitter *first = stages->items;
    if (stages->count == 3 && first[0].rules && first[0].rules->family == WORDS_CLIP &&
        !first[0].rules->whole_markers && first[1].class.flags == CHAR_SPACE &&
        first[1].behavior == SPLIT_REMOVED && first[2].rules &&
        first[2].rules->family == WORDS_GPT2)
        stages->count--;
}

/* A BPE model that is handed whole sentences gets words wherever it could not merge anyway. */
static bool cut_where_nothing_merges(const model *words, splitter_list *stages) {
    if (!words->junctions.shapes || words->ignore_merges) return true;
    for (size_t i = 0; i < stages->count; i++)
        if (stages->items[i].kind != SPLIT_MARK) return true;
    byte_set letters = {0};
    byte_set blank = {0};
    byte_set newline = {0};
    byte_set_add(&letters, 'a', 'z');
    byte_set_add(&letters, 'A', 'Z');
    byte_set_add(&blank, ' ', ' ');
    byte_set_add(&newline, '\n', '\n');
    const byte_pair seeds[] = {{.second = blank},
                               {.first = letters},
                               {.second = letters},
                               {.second = newline},
                               {.first = newline}};
    for (size_t i = 0; i < COUNT_OF(seeds); i++) {
        splitter stage = {.kind = SPLIT_PAIRS, .pair = seeds[i]};
        junctions_complete(&words->junctions, &stage.pair);
        if (!array_push(stages, stage)) return false;
    }
    return true;
}

/* The text to look for, in the arena. */
static lq_status normalized_key(const lq_tokenizer *tokenizer, const added_token *token,
                                normalizer_scratch *scratch, arena *memory, span *key,
                                lq_error *error) {
    const normalizer_list *stages = &tokenizer->compiled.normalizers;
    normalizer_list last_only = {0};
    if (token->is_symbol) {
        // A SentencePiece symbol is spelt as normalized text already, but for the alphabet.
        last_only = (normalizer_list){.items = stages->items + stages->count - 1, .count = 1};
        stages = &last_only;
    }
    page paper = {0};
    passage text;
    lq_status status = passage_open(&paper, token->text, &text, error);
    if (status == LQ_OK) status = normalize(stages, &text, scratch, error);
    if (status == LQ_OK) *key = (span){arena_string(memory, passage_span(&text)), text.size};
    page_free(&paper);
    return status == LQ_OK && !key->data ? fail_memory(error) : status;
}

static lq_status build_finder(lq_tokenizer *tokenizer, bool normalized, arena *memory,
                              normalizer_scratch *scratch, lq_error *error) {
    const added_token *tokens = tokenizer->added.list.items;
    trie_key *keys = arena_new(memory, trie_key, tokenizer->added.list.count);
    if (!keys) return fail_memory(error);
    size_t count = 0;
    // Special tokens come first, and so win where two are normalized alike.
    for (int special = 1; special >= 0; special--)
        for (size_t i = 0; i < tokenizer->added.list.count; i++) {
            if (tokens[i].is.special != special) continue;
            if (!(normalized ? tokens[i].in_normalized_text : tokens[i].in_raw_text)) continue;
            span key = tokens[i].text;
            if (normalized)
                TRY(normalized_key(tokenizer, &tokens[i], scratch, memory, &key, error));
            if (key.size == 0) continue;
            keys[count++] = (trie_key){key, (int32_t)i};
            protect_from_cuts(&tokenizer->compiled, key);
        }
    compiled_pipeline *compiled = &tokenizer->compiled;
    token_finder *finder = normalized ? &compiled->normalized_tokens : &compiled->raw_tokens;
    finder->python_spaces = tokenizer->python_spaces;
    finder->codes = tokenizer->finds_codes && !normalized ? &tokenizer->model.tokens : NULL;
    finder->unknown_code = tokenizer->model.unknown_id;
    return finder_build(finder, tokens, keys, count, error);
}

static lq_status build_finders(lq_tokenizer *tokenizer, lq_error *error) {
    arena memory = {0};
    normalizer_scratch scratch = {.scan = tokenizer->scan};
    lq_status status = build_finder(tokenizer, false, &memory, &scratch, error);
    if (status == LQ_OK) status = build_finder(tokenizer, true, &memory, &scratch, error);
    normalizer_scratch_free(&scratch);
    arena_free(&memory);
    return status;
}

static bool keeps_offsets(const normalizer_list *stages) {
    for (size_t i = 0; i < stages->count; i++)
        if (stages->items[i].kind == NORMALIZE_REWRITE) return false;
    return true;
}

static lq_status list_special_ids(lq_tokenizer *tokenizer, lq_error *error) {
    lq_tokenizer_info *info = &tokenizer->info;
    size_t most = tokenizer->added.list.count + tokenizer->piece_types.count;
    int32_t *ids = arena_new(&tokenizer->memory, int32_t, most);
    if (!ids) return fail_memory(error);
    info->special_ids = ids;
    info->special_count = 0;
    for (int32_t id = 0; (size_t)id < info->vocabulary; id++)
        if (tokenizer_is_special(tokenizer, id)) ids[info->special_count++] = id;
    return LQ_OK;
}

lq_status tokenizer_finish(lq_tokenizer *tokenizer, lq_error *error) {
    compiled_pipeline *compiled = &tokenizer->compiled;
    compiled->normalizers.count = compiled->splitters.count = 0;
    for (size_t i = 0; i < tokenizer->normalizers.count; i++)
        if (!array_push(&compiled->normalizers, tokenizer->normalizers.items[i]))
            return fail_memory(error);
    for (size_t i = 0; i < tokenizer->splitters.count; i++)
        if (!array_push(&compiled->splitters, tokenizer->splitters.items[i]))
            return fail_memory(error);
    skip_split_at_replaced(&compiled->normalizers, &compiled->splitters);
    TRY(prepare_model(tokenizer, error));
    isolate_ideographs(tokenizer, compiled);
    skip_second_pattern(&compiled->splitters);
    if (!cut_where_nothing_merges(&tokenizer->model, &compiled->splitters))
        return fail_memory(error);
    compile_cuts(tokenizer);
    TRY(build_finders(tokenizer, error));
    compiled->has_offsets =
        keeps_offsets(&tokenizer->preparers) && keeps_offsets(&tokenizer->normalizers);

    const model *cutter = tokenizer->model.cutter;
    tokenizer->info.algorithm = model_name(cutter ? cutter->kind : tokenizer->model.kind);
    tokenizer->info.base_vocabulary = tokenizer->model.tokens.entries.count;
    tokenizer->info.vocabulary =
        max_size(tokenizer->model.tokens.by_id.count, tokenizer->added.ids.by_id.count);
    TRY(list_special_ids(tokenizer, error));
    return decoder_compile(tokenizer, &compiled->decoding, error);
}
