#include "tasks/generation/sampling.h"

#include <float.h>

static float base_score(const distribution *odds, int32_t id, bool normalized) {
    return normalized ? logprob_of(odds, id) : odds->logits[id];
}

/* Each token is set from its own logit, so it is penalised once however often it occurs. */
static void penalize(const generation_settings *s, const distribution *odds, const history *past,
                     bool normalized, float *scores) {
    for (size_t i = 0; i < past->count; i++) {
        float score = base_score(odds, past->tokens[i], normalized);
        score = score < 0 ? score * s->repetition_penalty : score / s->repetition_penalty;
        scores[past->tokens[i]] = i < past->prompt ? score : score - s->presence_penalty;
    }
    for (size_t i = past->prompt; i < past->count; i++)
        scores[past->tokens[i]] -= s->frequency_penalty;
}

static void ban_repeated_ngrams(size_t size, const history *past, float *scores) {
    if (size == 0 || size > past->count) return;
    const int32_t *ending = past->tokens + past->count - (size - 1);
    for (size_t i = 0; i + size <= past->count; i++)
        if (memcmp(past->tokens + i, ending, (size - 1) * sizeof *ending) == 0)
            scores[past->tokens[i + size - 1]] = -INFINITY;
}

static void set_scores(id_set ids, float score, float *scores, size_t count) {
    for (size_t i = 0; i < ids.count; i++)
        if (ids.ids[i] >= 0 && (size_t)ids.ids[i] < count) scores[ids.ids[i]] = score;
}

const float *adjust_scores(const generation_settings *settings, const distribution *odds,
                           const history *past, bool normalized, float *scratch) {
    int32_t first = (int32_t)settings->forced_bos_id;
    id_set forced = {&first, first >= 0 && past->count == 1};
    if (settings->forced_end_ids.count && past->count + 1 == past->longest)
        forced = settings->forced_end_ids;
    bool penalized = settings->repetition_penalty != 1 || settings->presence_penalty != 0 ||
                     settings->frequency_penalty != 0;
    bool too_short = past->count < past->shortest;
    if (!penalized && !too_short && !forced.count && !settings->no_repeat_ngram_size &&
        !settings->suppressed_ids.count)
        return odds->logits;

    for (size_t id = 0; id < odds->count; id++)
        scratch[id] = forced.count ? -INFINITY : base_score(odds, (int32_t)id, normalized);
    if (forced.count) {
        set_scores(forced, 0, scratch, odds->count);
    } else {
        if (penalized) penalize(settings, odds, past, normalized, scratch);
        ban_repeated_ngrams((size_t)settings->no_repeat_ngram_size, past, scratch);
        if (too_short) set_scores(settings->end_ids, -INFINITY, scratch, odds->count);
    }
    set_scores(settings->suppressed_ids, -INFINITY, scratch, odds->count);
    return scratch;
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

/* Lists, in order of id, the values that reach a bound. */
static size_t gather(const kernels *set, const float *values, size_t count, float bound,
                     candidate *found) {
    size_t kept = 0;
    for (size_t id = 0; id < count; id++) {
        if (!(values[id] >= bound)) id += set->find_at_least(values + id, count - id, bound);
        if (id < count) found[kept++] = (candidate){values[id], (int32_t)id};
    }
    return kept;
}

static double total_weight(const candidate *all, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++) total += all[i].score;
    return total;
}

/* The tokens that may be drawn, each with its weight. The best has the weight 1. */
static size_t weigh_survivors(const generation_settings *s, const kernels *set, const float *scores,
                              size_t vocabulary, float best, float *weights, candidate *kept) {
    float scale = fminf(1 / s->temperature, FLT_MAX);
    size_t count = 0;
    double total = 0;
    if (s->top_k > 0 && (size_t)s->top_k < vocabulary) {
        count = best_candidates(set, scores, vocabulary, (size_t)s->top_k, kept);
        count = gather(set, scores, vocabulary, kept[count - 1].score, kept); // ties survive
        for (size_t i = 0; i < count; i++) weights[i] = kept[i].score;
        set->exponentiate(weights, count, best, scale, weights);
        for (size_t i = 0; i < count; i++) kept[i].score = weights[i];
        total = total_weight(kept, count);
    } else {
        total = set->exponentiate(scores, vocabulary, best, scale, weights);
        // Tokens below this weigh less together than top_p leaves out, so they need no sorting.
        float negligible = (float)((1 - s->top_p) * total / (double)vocabulary / 2);
        count = gather(set, weights, vocabulary, fmaxf(FLT_MIN, fmaxf(negligible, s->min_p)), kept);
    }
    if (s->top_p < 1) {
        sort_candidates(kept, count);
        size_t nucleus = 1;
        for (double mass = kept[0].score; nucleus < count && mass < s->top_p * total;)
            mass += kept[nucleus++].score;
        count = nucleus;
    }
    size_t likely = 0;
    for (size_t i = 0; i < count; i++)
        if (kept[i].score >= s->min_p && kept[i].score > 0) kept[likely++] = kept[i];
    return likely;
}

int32_t choose_token(const generation_settings *settings, const distribution *odds,
                     const history *past, void *scratch) {
    const kernels *set = odds->set;
    const float *scores = adjust_scores(settings, odds, past, false, scratch);
    float best = scores == odds->logits ? odds->best : set->maximum(scores, odds->count);
    if (!isfinite(best)) return -1;
    if (!settings->sample) return (int32_t)set->find_at_least(scores, odds->count, best);

    candidate *kept = (candidate *)((float *)scratch + odds->count);
    size_t count = weigh_survivors(settings, set, scores, odds->count, best, scratch, kept);
    double left = uniform(settings->seed, past->count - past->prompt) * total_weight(kept, count);
    size_t drawn = 0;
    while (drawn + 1 < count && (left -= kept[drawn].score) >= 0) drawn++;
    return kept[drawn].id;
}
