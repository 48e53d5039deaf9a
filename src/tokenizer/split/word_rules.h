/* The split patterns that most byte-level tokenizers share, matched by hand. */
#pragma once

#include "base/span.h"

#define CONTRACTIONS "'s|'t|'re|'ve|'m|'ll|'d"
#define GPT2_PATTERN CONTRACTIONS "| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

#define CLIP_PATTERN CONTRACTIONS "|[\\p{L}]+|[\\p{N}]|[^\\s\\p{L}\\p{N}]+"

#define OLDER_CLIP_PATTERN "<\\|startoftext\\|>|<\\|endoftext\\|>|" CLIP_PATTERN

#define WORD_LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SYMBOLS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define CL100K_WORDS(digits) \
    "(?i:" CONTRACTIONS ")|" WORD_LEAD "\\p{L}+|\\p{N}" digits "|" SYMBOLS "[\\r\\n]*|"
#define LLAMA3_PATTERN CL100K_WORDS("{1,3}") SPACES
#define QWEN2_PATTERN CL100K_WORDS("") SPACES
#define CL100K_PATTERN CL100K_WORDS("{1,3}") "\\s+\\z|" SPACES
#define QWEN3_5_PATTERN                                          \
    "(?i:" CONTRACTIONS ")|" WORD_LEAD "[\\p{L}\\p{M}]+|\\p{N}|" \
    " ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES

#define UPPERS "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWERS "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define CASED_PATTERN(suffix, digits)                                                 \
    WORD_LEAD UPPERS "*" LOWERS "+" suffix "|" WORD_LEAD UPPERS "+" LOWERS "*" suffix \
                     "|\\p{N}" digits "|" SYMBOLS "[\\r\\n/]*|" SPACES
#define O200K_PATTERN CASED_PATTERN("(?i:" CONTRACTIONS ")?", "{1,3}")
#define TEKKEN_PATTERN CASED_PATTERN("", "")

/* CLIP's pattern matches no white space, each run of which is then a word. */
typedef enum word_family { WORDS_GPT2, WORDS_CL100K, WORDS_O200K, WORDS_CLIP } word_family;

typedef struct word_rules {
    const char *pattern; /* the regular expression that these rules equal */
    word_family family;
    size_t digits; /* the most in one word: 1, 3, or 0 for no limit */
    bool contractions;
    bool marks_as_letters; /* and not as symbols, in cl100k's family */
    bool whole_last_space; /* white space that ends the text is one word */
    bool whole_markers;    /* so is each of CLIP's two special tokens */
} word_rules;

/* The known rules. NULL past the last. */
const word_rules *word_rules_at(size_t index);
/* The rules that equal this regular expression, or NULL. */
const word_rules *word_rules_for(span pattern);

/* The size of the 's, 't, 're, 've, 'm, 'll or 'd at `at`, or 0. */
size_t contraction_size(span text, size_t at, bool any_case);
/* The end of the word that begins at `at`, in valid UTF-8. */
size_t word_end(span text, size_t at, const word_rules *rules);
