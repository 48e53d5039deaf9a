#include "tokenizer/split/word_rules.h"

#include "base/size.h"
#include "tokenizer/characters.h"

const word_rules *word_rules_at(size_t index) {
    static const word_rules known[] = {
        {.pattern = GPT2_PATTERN, .family = WORDS_GPT2, .digits = 0, .contractions = true},
        {.pattern = LLAMA3_PATTERN, .family = WORDS_CL100K, .digits = 3, .contractions = true},
        {.pattern = QWEN2_PATTERN, .family = WORDS_CL100K, .digits = 1, .contractions = true},
        {.pattern = QWEN3_5_PATTERN,
         .family = WORDS_CL100K,
         .digits = 1,
         .contractions = true,
         .marks_as_letters = true},
        {.pattern = CL100K_PATTERN,
         .family = WORDS_CL100K,
         .digits = 3,
         .contractions = true,
         .whole_last_space = true},
        {.pattern = O200K_PATTERN, .family = WORDS_O200K, .digits = 3, .contractions = true},
        {.pattern = TEKKEN_PATTERN, .family = WORDS_O200K, .digits = 1, .contractions = false},
        {.pattern = CLIP_PATTERN, .family = WORDS_CLIP, .digits = 1, .contractions = true},
        {.pattern = OLDER_CLIP_PATTERN,
         .family = WORDS_CLIP,
         .digits = 1,
         .contractions = true,
         .whole_markers = true},
    };
    return index < COUNT_OF(known) ? &known[index] : NULL;
}

const word_rules *word_rules_for(span pattern) {
    const word_rules *rules = NULL;
    for (size_t i = 0; (rules = word_rules_at(i)) && !span_is(pattern, rules->pattern);) i++;
    return rules;
}

size_t contraction_size(span text, size_t at, bool any_case) {
    if (at + 1 >= text.size || text.data[at] != '\'') return 0;
    int fold = any_case ? 0x20 : 0;
    int first = text.data[at + 1] | fold;
    if (first == 's' || first == 't' || first == 'm' || first == 'd') return 2;
    if (at + 2 >= text.size) return 0;
    int second = text.data[at + 2] | fold;
    if (first == 'l' ? second == 'l' : (first == 'r' || first == 'v') && second == 'e') return 3;
    return any_case && span_starts_with(span_after(text, at + 1), SPAN("ſ")) ? 3 : 0;
}

static bool is_newline(char byte) {
    return byte == '\n' || byte == '\r';
}

/* The end of the text reads as white space, which no word runs into. */
static inline uint32_t flags_at(span text, size_t at) {
    return at < text.size ? flags_of(character_at(text.data + at).code) : CHAR_SPACE;
}

static uint32_t letter_flags(const word_rules *rules) {
    return rules->marks_as_letters ? CHAR_LETTER | CHAR_MARK : CHAR_LETTER;
}

static size_t skip_symbols(span text, size_t at, const word_rules *rules) {
    uint32_t others = letter_flags(rules) | CHAR_NUMBER | CHAR_SPACE;
    while (!(flags_at(text, at) & others)) at += character_at(text.data + at).size;
    return at;
}

static size_t space_end(span text, size_t at, const word_rules *rules) {
    size_t end = skip_flagged(text, at, CHAR_SPACE);
    if (end == text.size && rules->whole_last_space) return end;
    for (size_t i = end; rules->family != WORDS_GPT2 && i > at; i--)
        if (is_newline(text.data[i - 1])) return i;
    size_t last = character_before(text.data, end);
    return end == text.size || last == at ? end : last;
}

static size_t gpt2_word_end(span text, size_t at, const word_rules *rules) {
    size_t contraction = contraction_size(text, at, false);
    if (contraction) return at + contraction;
    size_t body = at + (text.data[at] == ' ');
    uint32_t flags = flags_at(text, body);
    if (flags & CHAR_LETTER) return skip_flagged(text, body, CHAR_LETTER);
    if (flags & CHAR_NUMBER) return skip_flagged(text, body, CHAR_NUMBER);
    return flags & CHAR_SPACE ? space_end(text, at, rules) : skip_symbols(text, body, rules);
}

static size_t clip_word_end(span text, size_t at, const word_rules *rules) {
    const span markers[] = {SPAN("<|startoftext|>"), SPAN("<|endoftext|>")};
    for (size_t i = 0; rules->whole_markers && i < COUNT_OF(markers); i++)
        if (span_starts_with(span_after(text, at), markers[i])) return at + markers[i].size;
    size_t contraction = contraction_size(text, at, false);
    if (contraction) return at + contraction;
    uint32_t flags = flags_at(text, at);
    if (flags & CHAR_LETTER) return skip_flagged(text, at, CHAR_LETTER);
    if (flags & CHAR_NUMBER) return at + character_at(text.data + at).size;
    return flags & CHAR_SPACE ? skip_flagged(text, at, CHAR_SPACE) : skip_symbols(text, at, rules);
}

/* Capitals and then small letters, of which there must be one if `needs_lower`. A letter without
 * case, or a mark, counts as either. Returns 0 if there is no match. */
static size_t cased_end(span text, size_t begin, bool needs_lower) {
    size_t at = begin;
    size_t last_lower_end = 0;
    for (uint32_t flags = 0; (flags = flags_at(text, at)) & (CHAR_UPPER | CHAR_MARK);) {
        at += character_at(text.data + at).size;
        if (flags & (CHAR_LOWER | CHAR_MARK)) last_lower_end = at;
    }
    size_t end = skip_flagged(text, at, CHAR_LOWER | CHAR_MARK);
    if (end > at) return end;
    if (needs_lower) return last_lower_end;
    return at > begin ? at : 0;
}

/* `body` is past the character that may lead the letters. */
static size_t o200k_letters_end(span text, size_t at, size_t body, const word_rules *rules) {
    size_t end = cased_end(text, body, true);
    if (!end && body > at) end = cased_end(text, at, true);
    if (!end) end = cased_end(text, body, false);
    return end && rules->contractions ? end + contraction_size(text, end, true) : end;
}

static size_t cl100k_letters_end(span text, size_t at, size_t body, const word_rules *rules) {
    size_t contraction = contraction_size(text, at, true);
    if (contraction) return at + contraction;
    size_t end = skip_flagged(text, body, letter_flags(rules));
    return end > body ? end : 0;
}

size_t word_end(span text, size_t at, const word_rules *rules) {
    if (rules->family == WORDS_GPT2) return gpt2_word_end(text, at, rules);
    if (rules->family == WORDS_CLIP) return clip_word_end(text, at, rules);
    character first = character_at(text.data + at);
    uint32_t flags = flags_of(first.code);
    if (flags & CHAR_NUMBER) {
        for (size_t i = 0; i < rules->digits && flags_at(text, at) & CHAR_NUMBER; i++)
            at += character_at(text.data + at).size;
        return at;
    }

    bool cased = rules->family == WORDS_O200K;
    size_t body = flags & letter_flags(rules) || is_newline(text.data[at]) ? at : at + first.size;
    size_t end = cased ? o200k_letters_end(text, at, body, rules)
                       : cl100k_letters_end(text, at, body, rules);
    if (end) return end;

    body = at + (first.code == ' ');
    end = skip_symbols(text, body, rules);
    if (end == body) return space_end(text, at, rules);
    while (end < text.size && (is_newline(text.data[end]) || (cased && text.data[end] == '/')))
        end++;
    return end;
}
