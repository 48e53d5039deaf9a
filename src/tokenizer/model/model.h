/* Models: the stage that turns one word into ids. */
#pragma once

#include "tokenizer/model/junctions.h"
#include "tokenizer/model/word_table.h"
#include "tokenizer/trie.h"
#include "tokenizer/vocabulary.h"

typedef enum model_kind { MODEL_WORD_LEVEL, MODEL_WORD_PIECE, MODEL_UNIGRAM, MODEL_BPE } model_kind;

/* How the words that reach the model differ from the vocabulary's spelling. Respelling the model
 * once is far cheaper than respelling every text. */
typedef enum alphabet {
    ALPHABET_AS_WRITTEN,
    ALPHABET_BYTES, /* raw bytes stand for GPT-2's characters */
    ALPHABET_SPACES /* a space stands for the marker */
} alphabet;

typedef struct merge {
    int32_t left;
    int32_t right;
    int32_t result;
    uint32_t rank; /* the lowest goes first, and of equals the leftmost */
} merge;

typedef struct byte_merge {
    int32_t result;
    uint32_t rank;
} byte_merge;

enum { MAX_MERGES = 1 << 24, UNKNOWN_PENALTY = 10 /* Unigram's, below the lowest score */ };

typedef struct model {
    /* What a loader sets. */
    model_kind kind;
    vocabulary tokens;
    int32_t unknown_id; /* or NO_TOKEN */
    span unknown_name;  /* if the file names one, whether or not the vocabulary has it */
    span prefix;        /* of each piece of a word but the first */
    span suffix;        /* of a word's last piece */
    bool fuse_unknown;
    bool byte_fallback;
    size_t longest_word;  /* WordPiece, in characters */
    ARRAY(double) scores; /* Unigram, by id; NaN for a token that text never gives */
    double unknown_score;
    bool sums_in_float;
    double score_before_space; /* where the sum starts if the text begins with a space */
    ARRAY(merge) merges;       /* BPE; of two for one pair, the later counts */
    bool ignore_merges;        /* a word that is a token stays whole, */
    span whole_ending;         /* if it ends with this */
    vocabulary symbols;        /* subword-nmt merges these rather than tokens, */
    span separator;            /* and then looks up each piece but the last with this after it */
    /* WordLevel's, or NULL: a model of its own that cuts each word into the parts to look up. */
    struct model *cutter;

    /* What model_prepare derives. */
    bool prepared;
    alphabet alphabet;
    span marker;
    trie pieces;
    int32_t fallback_ids[256];
    int32_t byte_ids[4][256]; /* of a one-byte symbol: plain, prefixed, suffixed and both */
    merge *pairs;             /* a hash table */
    size_t pair_shift;
    byte_merge (
        *byte_pairs)[256]; /* the same by two one-byte symbols, which stays in the CPU's cache */
    junctions junctions;
    word_table *known; /* the one part that changes, as every thread adds to it */
} model;

/* One thread's memory for a model. A zeroed one is ready. */
typedef struct model_scratch {
    size_t count;
    ARRAY(int32_t) ids;
    /* Where each token ends in the word. It begins at the last end that is lower. */
    ARRAY(uint32_t) ends;
    ARRAY(uint64_t) work;
    buffer spelling;
} model_scratch;

/* Builds the tables, unless they are there for this alphabet. Clear `prepared` after a change. */
lq_status model_prepare(model *words, alphabet letters, span marker, lq_error *error);
void model_free(model *words);
const char *model_name(model_kind kind);

/* Leaves a word's tokens in the scratch. */
lq_status model_encode(const model *words, span word, model_scratch *scratch, lq_error *error);
/* The id of a token that is the whole word, or NO_TOKEN. It does not apply the model. */
int32_t model_find(const model *words, span word, buffer *spelling);
void model_scratch_free(model_scratch *scratch);

/* Appends text in the model's alphabet as the vocabulary spells it. */
void model_spell(const model *words, span text, buffer *out);
/* The other way, into room of the token's size. NOT_FOUND if no text gives this token. */
size_t model_unspell(const model *words, span token, char *out);

/* For the algorithms, which find room for their tokens in the scratch. */
static inline void emit_token(model_scratch *scratch, int32_t id, size_t end) {
    scratch->ids.items[scratch->count] = id;
    scratch->ends.items[scratch->count++] = (uint32_t)end;
}

bool has_fallback(const model *words, span text);
lq_status fail_unknown(const model *words, span text, lq_error *error);

lq_status bpe_prepare(model *words, lq_error *error);
lq_status bpe_encode(const model *words, span word, model_scratch *scratch, lq_error *error);
/* Merges the symbols in the scratch. `bytes` is the word if each byte is one, otherwise NULL. */
lq_status bpe_merge_symbols(const model *words, const char *bytes, model_scratch *scratch,
                            lq_error *error);
/* Several words are merged sooner together than one by one. */
enum { MOST_NEW_WORDS = 16 };

typedef struct new_word {
    span text; /* for which bpe_is_plain holds */
    size_t count;
    int32_t ids[SHORT_WORD];
} new_word;

/* Whether it is a short word of BPE's, with no affixes, of which each byte is a symbol. */
bool bpe_is_plain(const model *words, span word);
void bpe_merge_new_words(const model *words, new_word *given, size_t count);
lq_status bpe_index_pairs(model *words, lq_error *error);
lq_status unigram_encode(const model *words, span word, model_scratch *scratch, lq_error *error);
/* The total score of the word that unigram_encode last split. */
double unigram_score(const model_scratch *scratch, span word);
lq_status seed_known_words(model *words, lq_error *error);

/* The table of pairs is in buckets of a cache line, which fill from the front. */
enum { PAIR_BUCKET = 4 };

static inline uint64_t pair_key(const merge *pair) {
    uint64_t key = 0;
    memcpy(&key, pair, sizeof key);
    return key;
}

static inline merge *bpe_pair_home(const model *words, int32_t left, int32_t right) {
    uint64_t key = pair_key(&(merge){.left = left, .right = right});
    return &words->pairs[((key * 0x9E3779B97F4A7C15U) >> words->pair_shift) * PAIR_BUCKET];
}

static inline merge *bpe_next_bucket(const model *words, const merge *bucket) {
    size_t next = (size_t)(bucket - words->pairs) / PAIR_BUCKET + 1;
    return &words->pairs[(next & (SIZE_MAX >> words->pair_shift)) * PAIR_BUCKET];
}

/* The pair's merge, or an empty slot, whose rank is MAX_MERGES. Whether a pair is there can't be
 * predicted, so a bucket is searched without a branch. */
static inline const merge *bpe_pair(const model *words, int32_t left, int32_t right) {
    const uint64_t key = pair_key(&(merge){.left = left, .right = right});
    for (const merge *bucket = bpe_pair_home(words, left, right);;
         bucket = bpe_next_bucket(words, bucket)) {
        size_t before_last = 3U * (pair_key(bucket) == key) + 2U * (pair_key(bucket + 1) == key) +
                             (pair_key(bucket + 2) == key);
        const merge *slot = bucket + PAIR_BUCKET - 1 - before_last;
        uint64_t mismatch = (pair_key(slot) ^ key) & -(uint64_t)(slot->rank != MAX_MERGES);
        if (__builtin_expect(!mismatch, true)) return slot;
    }
}
