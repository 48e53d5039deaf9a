/* Most words are one token, so a model's word table starts with every token that is known to be the
 * encoding of its own text. */
#include "tokenizer/model/model.h"

#include "base/huge.h"
#include "base/utf8.h"

enum { LEAST_BITS = 10, MOST_BITS = 19, SLOTS_PER_TOKEN = 5, MOST_TRIED = 1 << 15, AHEAD = 16 };

/* How merging makes a token. Each step's rank is above those of the steps before it. */
typedef struct derivation {
    int32_t left;
    int32_t right;
    uint32_t order; // 0 if none is known, 1 for a first symbol, otherwise the rank plus two
} derivation;

/* Whether the two halves form without meeting. Undoing their merges, the latest first, visits each
 * pair that stands at the seam, and none of those may merge before its time is up. */
static bool halves_stay_apart(const model *words, const derivation *made, int32_t left,
                              int32_t right) {
    while (made[left].order > 1 || made[right].order > 1) {
        bool undoes_left = made[left].order > made[right].order;
        uint32_t until = made[undoes_left ? left : right].order;
        left = undoes_left ? made[left].right : left;
        right = undoes_left ? right : made[right].left;
        if (bpe_pair(words, left, right)->rank + 2 <= until) return false;
    }
    return true;
}

/* Starts to fetch the pairs that most proofs end at. */
static void expect_seam(const model *words, const derivation *made, merge later) {
    int32_t inner_left = made[later.left].order > 1 ? made[later.left].right : later.left;
    int32_t inner_right = made[later.right].order > 1 ? made[later.right].left : later.right;
    __builtin_prefetch(bpe_pair_home(words, later.left, later.right));
    __builtin_prefetch(bpe_pair_home(words, inner_left, later.right));
    __builtin_prefetch(bpe_pair_home(words, later.left, inner_right));
    __builtin_prefetch(bpe_pair_home(words, inner_left, inner_right));
}

static void derive_tokens(const model *words, derivation *made) {
    const vocabulary *tokens = &words->tokens;
    for (size_t i = 0; i < tokens->entries.count; i++) {
        span token = entry_text(tokens, &tokens->entries.items[i]);
        uint32_t code = 0;
        made[tokens->entries.items[i].id].order =
            token.size && utf8_decode(token, &code) == token.size;
    }
    const merge *merges = words->merges.items;
    for (size_t i = 0; i < words->merges.count; i++) {
        expect_seam(words, made, merges[min_size(i + AHEAD / 2, words->merges.count - 1)]);
        merge next = merges[i];
        uint32_t order = next.rank + 2;
        if (made[next.result].order || made[next.left].order - 1 >= order - 1 ||
            made[next.right].order - 1 >= order - 1 ||
            bpe_pair(words, next.left, next.right)->rank != next.rank)
            continue;
        if (halves_stay_apart(words, made, next.left, next.right))
            made[next.result] = (derivation){next.left, next.right, order};
    }
}

typedef struct seeder {
    model *words;
    const derivation *made; // BPE's
    model_scratch scratch;
    size_t tried;
    table_claim claim;
    struct {
        word_key key;
        int32_t id;
    } waiting[AHEAD]; // for their slots to arrive
    size_t count;
} seeder;

static bool is_own_encoding(seeder *self, int32_t id, span word) {
    const model *words = self->words;
    if (words->kind == MODEL_BPE) return self->made && self->made[id].order;
    if (words->kind == MODEL_WORD_LEVEL) return !words->cutter;
    if (words->kind == MODEL_WORD_PIECE)
        return word.size <= words->longest_word && !span_starts_with(word, words->prefix);
    if (word.data[0] != ' ' || words->sums_in_float || self->tried++ >= MOST_TRIED) return false;
    return model_encode(words, word, &self->scratch, NULL) == LQ_OK && self->scratch.count == 1 &&
           self->scratch.ids.items[0] == id;
}

static void plant_oldest(seeder *self, size_t index) {
    word_table_add(self->words->known, &self->claim, self->waiting[index % AHEAD].key, SPAN(""),
                   &self->waiting[index % AHEAD].id, 1);
}

static void plant_seeds(seeder *self) {
    const vocabulary *tokens = &self->words->tokens;
    word_table *table = self->words->known;
    for (size_t i = 0; i < tokens->entries.count && self->count < table->most / 3 * 2; i++) {
        const vocabulary_entry *entry = &tokens->entries.items[i];
        char text[3 * SHORT_WORD] = {0};
        if (entry->size > sizeof text) continue;
        span word = {text, model_unspell(self->words, entry_text(tokens, entry), text)};
        if (word.size == 0 || word.size > SHORT_WORD || !is_own_encoding(self, entry->id, word))
            continue;
        if (self->count >= AHEAD) plant_oldest(self, self->count);
        word_key key = short_key(text, word.size);
        __builtin_prefetch(&table->slots[home_slot(key, table->shift)], 1);
        self->waiting[self->count % AHEAD].key = key;
        self->waiting[self->count++ % AHEAD].id = entry->id;
    }
    for (size_t i = self->count - min_size(self->count, AHEAD); i < self->count; i++)
        plant_oldest(self, i);
    word_table_release(table, &self->claim);
}

lq_status seed_known_words(model *words, lq_error *error) {
    size_t bits = LEAST_BITS;
    while (bits < MOST_BITS && (size_t)1 << bits < SLOTS_PER_TOKEN * words->tokens.entries.count)
        bits++;
    word_table_close(words->known);
    words->known = word_table_open(bits);
    if (!words->known) return fail_memory(error);

    // With junctions, there are no affixes, and every merge joins the texts that it spells.
    derivation *made = NULL;
    if (words->kind == MODEL_BPE && words->junctions.shapes) {
        made = huge_zeroed(words->tokens.by_id.count * sizeof *made);
        if (!made) return fail_memory(error);
        derive_tokens(words, made);
    }
    seeder self = {.words = words, .made = made};
    plant_seeds(&self);
    model_scratch_free(&self.scratch);
    free(made);
    return LQ_OK;
}
