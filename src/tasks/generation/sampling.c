#include "tasks/generation/sampling.h"

#include "constraint/token_trie.h"
#include "tasks/generation/processors.h"
#include "tasks/generation/ranking.h"

#include <float.h>

static float base_score(const softmax *logits, size_t place, bool normalized) {
    return normalized ? logprob_at(logits, place) : logits->row.values[place];
}

static bool is_penalized(const generation_settings *s) {
    return s->repetition_penalty != 1 || s->presence_penalty != 0 || s->frequency_penalty != 0;
}

bool history_index_extend(history_index *self, const generation_settings *settings,
                          const int32_t *tokens, size_t count, size_t prompt) {
    enum { MOST_HASHED = 4 }; /* tokens, which tell most places apart */
    if (is_penalized(settings) && !tally_extend(&self->tally, tokens, count, prompt)) return false;
    if (!settings->no_repeat_ngram_size) return true;
    self->ngrams.size = min_size((size_t)settings->no_repeat_ngram_size - 1, MOST_HASHED);
    return ngram_index_extend(&self->ngrams, tokens, count);
}

void history_index_free(history_index *self) {
    tally_free(&self->tally);
    ngram_index_free(&self->ngrams);
}

static float penalized(const generation_settings *s, float score, uint32_t generated) {
    score = score < 0 ? score * s->repetition_penalty : score / s->repetition_penalty;
    if (!generated) return score;
    return score - s->presence_penalty - (float)generated * s->frequency_penalty;
}

static void penalize_tallied(const generation_settings *s, const softmax *logits,
                             const token_tally *tally, bool normalized, float *scores) {
    const logit_row *row = &logits->row;
    for (size_t i = 0, place = 0; i < tally->entries.count; i++) {
        tally_entry token = tally->entries.items[i];
        if (!row->ids) place = (size_t)token.id;
        while (place < row->count && id_at(logits, place) < token.id) place++;
        if (place < row->count && id_at(logits, place) == token.id)
            scores[place] = penalized(s, base_score(logits, place, normalized), token.generated);
    }
}

/* Each token is set from its own logit, so it is penalised once however often it occurs. Drafts
 * and a beam's own tokens are not in the tally, and are counted here, behind the scores. */
static void penalize(const generation_settings *s, const softmax *logits, const history *past,
                     bool normalized, float *scores) {
    const token_tally *tally = &past->index->tally;
    penalize_tallied(s, logits, tally, normalized, scores);
    uint32_t *generated = (uint32_t *)(scores + 2 * logits->row.count);
    for (size_t i = tally->counted; i < past->count; i++) {
        size_t place = place_of(logits, past->tokens[i]);
        if (place != NOT_FOUND) generated[place] = tally_generated(tally, past->tokens[i]);
    }
    for (size_t i = tally->counted; i < past->count; i++) {
        size_t place = place_of(logits, past->tokens[i]);
        if (place == NOT_FOUND) continue;
        generated[place] += i >= past->prompt;
        scores[place] = penalized(s, base_score(logits, place, normalized), generated[place]);
    }
}

static void set_scores(const softmax *logits, id_set ids, float score, float *scores) {
    for (size_t i = 0; i < ids.count; i++) {
        size_t place = place_of(logits, ids.ids[i]);
        if (place != NOT_FOUND) scores[place] = score;
    }
}

/* Moves back to the next token that would repeat a run of `size` if it came again. False if there
 * is none. `*place` begins at the history's count. */
static bool previous_repeat(size_t size, const history *past, size_t *place) {
    if (size == 0 || size > past->count) return false;
    const int32_t *ending = past->tokens + past->count - (size - 1);
    for (;;) {
        *place = ngram_index_previous(&past->index->ngrams, past->tokens, past->count, *place);
        if (*place == SIZE_MAX || *place < size - 1) return false;
        if (!memcmp(past->tokens + *place - (size - 1), ending, (size - 1) * sizeof *ending))
            return true;
    }
}

static void ban_repeated_ngrams(size_t size, const softmax *logits, const history *past,
                                float *scores) {
    for (size_t place = past->count; previous_repeat(size, past, &place);)
        set_scores(logits, (id_set){.ids = &past->tokens[place], .count = 1}, -INFINITY, scores);
}

/* A mask mostly allows nearly all of a word's tokens, or none. */
static void ban_outside(const uint32_t *allowed, const softmax *logits, float *scores) {
    size_t count = logits->row.count, words = logits->row.ids ? 0 : count / 32;
    for (size_t word = 0; word < words; word++) {
        float *part = scores + 32 * word;
        if (!allowed[word])
            for (size_t i = 0; i < 32; i++) part[i] = -INFINITY;
        else
            for (uint32_t banned = ~allowed[word]; banned; banned &= banned - 1)
                part[__builtin_ctz(banned)] = -INFINITY;
    }
    for (size_t place = 32 * words; place < count; place++)
        if (!mask_has(allowed, id_at(logits, place))) scores[place] = -INFINITY;
}

static bool forces_first(const generation_settings *s, const history *past) {
    return (int32_t)s->forced_bos_id >= 0 && past->count == 1;
}

static bool forces_end(const generation_settings *s, const history *past) {
    return s->forced_end_ids.count && !past->allowed && past->count + 1 == past->longest;
}

static bool adjusts(const generation_settings *s, const history *past) {
    return is_penalized(s) || past->count < past->shortest || forces_first(s, past) ||
           forces_end(s, past) || s->no_repeat_ngram_size || s->suppressed_ids.count ||
           past->allowed || processors_apply(s, past);
}

const float *adjust_scores(const generation_settings *settings, const softmax *logits,
                           const history *past, bool normalized, float *scratch) {
    if (!adjusts(settings, past)) return logits->row.values;
    softmax biased =
        bias_scores(settings, logits, past, normalized, scratch + logits->row.count, scratch);
    logits = &biased;
    bool forced = forces_first(settings, past) || forces_end(settings, past);
    if (!forced && !normalized)
        memcpy(scratch, logits->row.values, logits->row.count * sizeof *scratch);
    for (size_t place = 0; (forced || normalized) && place < logits->row.count; place++)
        scratch[place] = forced ? -INFINITY : logprob_at(logits, place);
    if (forced) {
        int32_t first = (int32_t)settings->forced_bos_id;
        id_set ids = forces_end(settings, past) ? settings->forced_end_ids
                                                : (id_set){.ids = &first, .count = 1};
        set_scores(logits, ids, 0, scratch);
    } else {
        if (is_penalized(settings)) penalize(settings, logits, past, normalized, scratch);
        ban_repeated_ngrams((size_t)settings->no_repeat_ngram_size, logits, past, scratch);
        ban_sequences(settings, logits, past, scratch);
        if (past->count < past->shortest) set_scores(logits, settings->end_ids, -INFINITY, scratch);
    }
    set_scores(logits, settings->suppressed_ids, -INFINITY, scratch);
    if (past->allowed) ban_outside(past->allowed, logits, scratch);
    finish_scores(settings, logits, past, scratch);
    return scratch;
}

static bool has_top_k(const generation_settings *s, size_t vocabulary) {
    return s->top_k > 0 && (size_t)s->top_k < vocabulary;
}

/* If n tokens can lose score and none can gain, the top k scores are in the top k + n logits. */
logit_request sampling_request(const generation_settings *settings, const history *past,
                               size_t vocabulary, size_t kept) {
    bool raises = settings->repetition_penalty < 1 || settings->presence_penalty < 0 ||
                  settings->frequency_penalty < 0 || forces_first(settings, past) ||
                  forces_end(settings, past);
    // Normalizing rounds, which can make a lower logit tie with the last that is kept.
    bool rounds = settings->beams > 1 && adjusts(settings, past);
    size_t lowered = processors_reach(settings, past);
    if (raises || rounds || lowered == SIZE_MAX ||
        (settings->sample && !has_top_k(settings, vocabulary)))
        return (logit_request){.all = true, .target = NO_TARGET};
    lowered += settings->suppressed_ids.count;
    size_t place = past->count;
    if (is_penalized(settings)) // what a repeat bans is among these
        lowered += past->index->tally.entries.count + past->count - past->index->tally.counted;
    else
        while (previous_repeat((size_t)settings->no_repeat_ngram_size, past, &place)) lowered++;
    if (past->count < past->shortest) lowered += settings->end_ids.count;
    if (settings->sample) kept = (size_t)settings->top_k;
    return (logit_request){
        .top = checked_add(kept, lowered), .target = NO_TARGET, .allowed = past->allowed};
}

static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
    x = (x ^ x >> 27) * 0x94D049BB133111EBU;
    return x ^ x >> 31;
}

/* From 0 up to 1. It depends on nothing but the seed and the step: SplitMix64's output there. */
static double uniform(uint64_t seed, size_t step) {
    const uint64_t increment = 0x9E3779B97F4A7C15U;
    return (double)(scramble(scramble(seed + increment) + (step + 1) * increment) >> 11) * 0x1p-53;
}

/* Lists, in their order, the values that reach a bound. Where they lie thick, a branch on each
 * would be mispredicted, so a whole stretch is read without one. */
static size_t gather(const kernels *set, const float *values, size_t count, float bound,
                     candidate *found) {
    enum { STRETCH = 64 };
    size_t kept = 0;
    for (size_t i = 0; i < count;) {
        i += set->find_at_least(values + i, count - i, bound);
        for (size_t end = min_size(count, i + STRETCH); i < end; i++) {
            float value = values[i];
            found[kept] = (candidate){.score = value, .place = (uint32_t)i};
            kept += value >= bound;
        }
    }
    return kept;
}

static double total_weight(const candidate *all, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++) total += all[i].score;
    return total;
}

/* The tokens that a draw is among, by ascending place. The best has the weight 1. */
typedef struct weighted_tokens {
    candidate *items;
    size_t count;
    float least;  /* that any of them weighs */
    double total; /* the weight that top-p takes its share of */
} weighted_tokens;

static void keep_top_k(const generation_settings *s, size_t k, const softmax *logits,
                       const float *scores, float best, float *weights, weighted_tokens *kept) {
    const kernels *set = logits->set;
    size_t places = logits->row.count;
    candidate *items = kept->items;
    bool cuts = places > k && best_unsorted(set, scores, places, k, items) == k;
    size_t count = gather(set, scores, places, cuts ? items->score : -FLT_MAX, items); // and ties
    for (size_t i = 0; i < count; i++) weights[i] = items[i].score;
    set->exponentiate(weights, count, best, fminf(1 / s->temperature, FLT_MAX), weights);
    for (size_t i = 0; i < count; i++) {
        kept->total += weights[i];
        items[kept->count] = (candidate){.score = weights[i], .place = items[i].place};
        kept->count += weights[i] >= s->min_p && weights[i] > 0;
    }
}

static void keep_all(const generation_settings *s, const softmax *logits, const float *scores,
                     float best, float *weights, weighted_tokens *kept) {
    const kernels *set = logits->set;
    size_t places = logits->row.count;
    float scale = fminf(1 / s->temperature, FLT_MAX);
    kept->total = set->exponentiate(scores, places, best, scale, weights);
    // Tokens below this weigh less together than top_p leaves out.
    float negligible = (float)((1 - s->top_p) * kept->total / (double)places / 2);
    kept->least = fmaxf(FLT_MIN, fmaxf(negligible, s->min_p));
    kept->count = gather(set, weights, places, kept->least, kept->items);
}

static size_t draw_in_order(weighted_tokens kept, double fraction) {
    double left = fraction * total_weight(kept.items, kept.count);
    size_t drawn = 0;
    for (; drawn + 1 < kept.count; drawn++) {
        left -= kept.items[drawn].score;
        if (left < 0) break;
    }
    return kept.items[drawn].place;
}

/* Among the fewest tokens that reach top_p, taken best first. */
static size_t draw_from_nucleus(weighted_tokens kept, float top_p, double fraction) {
    ranking ranked;
    candidate *spare = kept.items + kept.count;
    ranking_make(&ranked, kept.items, kept.count, kept.least);
    double nucleus = ranking_find(&ranked, top_p * kept.total, spare).mass;
    return ranking_find(&ranked, nextafter(fraction * nucleus, nucleus), spare).token.place;
}

static void keep_nucleus(weighted_tokens *kept, float top_p) {
    ranking ranked;
    ranking_make(&ranked, kept->items, kept->count, kept->least);
    candidate last = ranking_find(&ranked, top_p * kept->total, kept->items + kept->count).token;
    size_t count = 0;
    for (const candidate *each = kept->items; each < kept->items + kept->count; each++)
        if (!is_better(last, *each)) kept->items[count++] = *each;
    kept->count = count;
}

int32_t choose_token(const generation_settings *settings, const softmax *logits,
                     const history *past, void *scratch) {
    const kernels *set = logits->set;
    size_t places = logits->row.count;
    const float *scores = adjust_scores(settings, logits, past, false, scratch);
    float best = scores == logits->row.values ? logits->row.max : set->maximum(scores, places);
    if (!isfinite(best)) return -1;
    if (!settings->sample) return id_at(logits, set->find_at_least(scores, places, best));

    weighted_tokens kept = {.items = (candidate *)((float *)scratch + places)};
    int64_t top_k = narrowed_top_k(settings, logits, scores);
    if (top_k > 0 && (size_t)top_k < logits->vocabulary)
        keep_top_k(settings, (size_t)top_k, logits, scores, best, scratch, &kept);
    else
        keep_all(settings, logits, scores, best, scratch, &kept);
    double fraction = uniform(settings->seed, past->count - past->prompt);
    if (settings->top_p < 1 && !truncates_by_entropy(settings))
        return id_at(logits, draw_from_nucleus(kept, settings->top_p, fraction));
    if (settings->top_p < 1) keep_nucleus(&kept, settings->top_p);
    kept.count = truncate_by_entropy(settings, kept.items, kept.count, scratch);
    return id_at(logits, draw_in_order(kept, fraction));
}
