#include "tokenizer/added.h"

#include "base/size.h"
#include "tokenizer/characters.h"

added_token *added_find(const added_tokens *added, span text) {
    int32_t place = vocabulary_find(&added->places, text);
    return place == NO_TOKEN ? NULL : &added->list.items[place];
}

void added_free(added_tokens *added) {
    array_free(&added->list);
    vocabulary_free(&added->places);
    vocabulary_free(&added->ids);
}

lq_status finder_build(token_finder *finder, const added_token *tokens, trie_key *keys,
                       size_t count, lq_error *error) {
    finder->tokens = tokens;
    finder->is_empty = count == 0;
    finder->start = (byte_pair){0};
    for (size_t i = 0; i < count; i++) {
        const uint8_t *bytes = (const uint8_t *)keys[i].text.data;
        byte_set_add(&finder->start.first, bytes[0], bytes[0]);
        if (keys[i].text.size == 1)
            byte_set_add(&finder->start.second, 0, UINT8_MAX);
        else
            byte_set_add(&finder->start.second, bytes[1], bytes[1]);
    }
    return trie_build(&finder->keys, keys, count, error);
}

static uint32_t code_at(span text, size_t at) {
    return character_at(text.data + at).code;
}

static bool stands_alone(span text, size_t begin, size_t end) {
    if (begin > 0 && flags_of(code_at(text, character_before(text.data, begin))) & CHAR_WORD)
        return false;
    return end == text.size || !(flags_of(code_at(text, end)) & CHAR_WORD);
}

static bool is_stripped(const token_finder *finder, uint32_t code) {
    return flags_of(code) & CHAR_SPACE || (finder->python_spaces && code >= 0x1C && code <= 0x1F);
}

static bool stays_text(const plain_places *plain, const passage *text, size_t begin, size_t end) {
    if (plain->everywhere || plain->count == 0) return plain->everywhere;
    size_t low = 0;
    for (size_t high = plain->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (plain->guards[middle] <= text->origins[begin].begin)
            low = middle + 1;
        else
            high = middle;
    }
    return low < plain->count && plain->guards[low] < text->origins[end - 1].end;
}

/* False if memory ran out. */
static bool find_code(const token_finder *finder, span text, size_t begin, size_t end,
                      match_list *matches) {
    if (!finder->codes || begin >= end) return true;
    span code = span_slice(text, begin, end);
    size_t close = span_starts_with(code, SPAN(">>")) ? span_find(code, SPAN("<<")) : NOT_FOUND;
    if (close == NOT_FOUND) return true;
    code.size = close + SPAN("<<").size;
    int32_t id = vocabulary_find(finder->codes, code);
    return array_push(matches, (token_match){(uint32_t)begin, (uint32_t)(begin + code.size),
                                             id == NO_TOKEN ? finder->unknown_code : id});
}

lq_status finder_run(const token_finder *finder, const scanner *scan, const passage *within,
                     const plain_places *plain, match_list *matches, lq_error *error) {
    span text = passage_span(within);
    matches->count = 0;
    if (finder->is_empty && !finder->codes) return LQ_OK;
    const trie_node *nodes = finder->keys.nodes.items;
    size_t taken = 0;
    for (size_t at = 0; (at = scan->find_pair(text, at, &finder->start)) < text.size;) {
        int32_t place = 0;
        size_t begin = at;
        size_t end = at + trie_longest(nodes, nodes[0], span_after(text, at), &place);
        at = max_size(end, at + 1);
        if (end == begin) continue;
        const added_token *token = &finder->tokens[place];
        if (token->is.special && stays_text(plain, within, begin, end)) continue;
        if (token->is.single_word && !stands_alone(text, begin, end)) continue;

        while (token->is.lstrip && begin > taken &&
               is_stripped(finder, code_at(text, character_before(text.data, begin))))
            begin = character_before(text.data, begin);
        if (token->is.rstrip) end = max_size(end, taken); // white space seen once is not seen again
        while (token->is.rstrip && end < text.size && is_stripped(finder, code_at(text, end)))
            end += character_at(text.data + end).size;
        if (token->is.lstrip) begin = max_size(begin, taken);
        if (!find_code(finder, text, taken, begin, matches)) return fail_memory(error);
        if (begin < end &&
            !array_push(matches, (token_match){(uint32_t)begin, (uint32_t)end, token->id}))
            return fail_memory(error);
        taken = end;
    }
    return find_code(finder, text, taken, text.size, matches) ? LQ_OK : fail_memory(error);
}
