#include "tasks/generation/processors.h"

#include "base/elementary.h"
#include "base/half.h"

#include <float.h>

enum { TOP_H_TOKENS = 100 }; /* that transformers measures the entropy over */

static bool biases(const generation_settings *s) {
    return s->biased.count || s->source_penalty != 1;
}

static bool decays(const generation_settings *s, const history *past) {
    return s->decay_factor != 1 && (double)(past->count - past->prompt) > (double)s->decay_start;
}

/* A forced first token does not count as the beginning. */
static bool suppresses_first(const generation_settings *s, const history *past) {
    size_t first = past->prompt + (past->prompt == 1 && s->forced_bos_id != LQ_UNSET);
    return s->first_suppressed_ids.count && past->count == first;
}

/* It moves all of a row's scores alike, which matters only where rows compete. */
static bool renormalizes(const generation_settings *s) {
    return s->renormalize && s->beams > 1;
}

bool processors_apply(const generation_settings *settings, const history *past) {
    return biases(settings) || settings->banned.count || settings->source_ngram_size ||
           decays(settings, past) || suppresses_first(settings, past) || renormalizes(settings);
}

size_t processors_reach(const generation_settings *settings, const history *past) {
    if (biases(settings) || decays(settings, past) || renormalizes(settings) ||
        (settings->sample && !isnan(settings->top_h)))
        return SIZE_MAX;
    return settings->banned.count + (settings->source_ngram_size ? past->source.count : 0) +
           (suppresses_first(settings, past) ? settings->first_suppressed_ids.count : 0);
}

static bool ends_with(const history *past, const int32_t *ids, size_t count) {
    return count <= past->count &&
           memcmp(past->tokens + past->count - count, ids, count * sizeof *ids) == 0;
}

/* The place of the token that would complete it, or NOT_FOUND. transformers passes over a sequence
 * that is longer than the history, even by just that token. */
static size_t completing_place(id_set words, const softmax *logits, const history *past) {
    if (words.count > past->count || !ends_with(past, words.ids, words.count - 1)) return NOT_FOUND;
    return place_of(logits, words.ids[words.count - 1]);
}

softmax bias_scores(const generation_settings *settings, const softmax *logits, const history *past,
                    bool normalized, float *room, float *spare) {
    if (!biases(settings)) return *logits;
    for (size_t place = 0; place < logits->row.count; place++)
        spare[place] = normalized ? logprob_at(logits, place) : logits->row.values[place];
    for (size_t i = 0; i < settings->biased.count; i++) {
        size_t place = completing_place(settings->biased.items[i].words, logits, past);
        if (place != NOT_FOUND) spare[place] += settings->biased.items[i].bias;
    }
    memcpy(room, spare, logits->row.count * sizeof *room);
    float penalty = 1 / settings->source_penalty;
    for (size_t i = 0; i < past->source.count; i++) {
        size_t place = place_of(logits, past->source.ids[i]);
        if (place != NOT_FOUND)
            room[place] = spare[place] < 0 ? spare[place] * penalty : spare[place] / penalty;
    }
    softmax biased = *logits;
    biased.row.values = room;
    biased.row.max = biased.log_total = 0; // so that normalizing changes nothing more
    return biased;
}

static void ban(size_t place, float *scores) {
    if (place != NOT_FOUND) scores[place] = -INFINITY;
}

void ban_sequences(const generation_settings *settings, const softmax *logits, const history *past,
                   float *scores) {
    size_t size = (size_t)settings->source_ngram_size;
    for (size_t i = 0; size && i + size <= past->source.count; i++)
        if (ends_with(past, past->source.ids + i, size - 1))
            ban(place_of(logits, past->source.ids[i + size - 1]), scores);
    for (size_t i = 0; i < settings->banned.count; i++) {
        id_set words = settings->banned.items[i].words;
        if (words.count > 1 || !id_set_has(settings->end_ids, *words.ids))
            ban(completing_place(words, logits, past), scores);
    }
}

static void favour_the_end(const generation_settings *s, const softmax *logits, const history *past,
                           float *scores) {
    double late = (double)(past->count - past->prompt) - (double)s->decay_start;
    float growth = (float)fmin(exact_pow(s->decay_factor, late) - 1, FLT_MAX);
    for (size_t i = 0; i < s->end_ids.count; i++) {
        size_t place = place_of(logits, s->end_ids.ids[i]);
        bool repeated = id_set_has((id_set){.ids = s->end_ids.ids, .count = i}, s->end_ids.ids[i]);
        if (place == NOT_FOUND || repeated || !isfinite(scores[place])) continue;
        scores[place] = fminf(scores[place] + fabsf(scores[place]) * growth, FLT_MAX);
    }
}

void finish_scores(const generation_settings *settings, const softmax *logits, const history *past,
                   float *scores) {
    if (decays(settings, past)) favour_the_end(settings, logits, past, scores);
    id_set first = suppresses_first(settings, past) ? settings->first_suppressed_ids : (id_set){0};
    for (size_t i = 0; i < first.count; i++) ban(place_of(logits, first.ids[i]), scores);
    if (!renormalizes(settings)) return;
    softmax anew = softmax_of(logits->set, logits->vocabulary,
                              (logit_row){.values = scores, .count = logits->row.count});
    for (size_t place = 0; isfinite(anew.log_total) && place < logits->row.count; place++)
        scores[place] = logprob_at(&anew, place);
}

/* ---- Sampling by entropy ---- */

static double total_of(const candidate *all, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++) total += all[i].score;
    return total;
}

static double entropy_term(double chance) {
    return chance > 0 ? -chance * exact_log(chance) : 0;
}

static double entropy_of(const candidate *all, size_t count) {
    double total = total_of(all, count), entropy = 0;
    for (size_t i = 0; i < count; i++) entropy += entropy_term(all[i].score / total);
    return entropy;
}

int64_t narrowed_top_k(const generation_settings *settings, const softmax *logits,
                       const float *scores) {
    if (isnan(settings->top_h)) return settings->top_k;
    candidate best[TOP_H_TOKENS];
    size_t count = best_candidates(logits->set, scores, logits->row.count, TOP_H_TOKENS, best);
    for (size_t i = count; i--;)
        best[i].score =
            (float)exact_exp(((double)best[i].score - best[0].score) / settings->temperature);
    double total = total_of(best, count), most = entropy_of(best, count) * settings->top_h;
    double entropy = entropy_term(best[0].score / total);
    size_t kept = 1;
    for (; kept < count; kept++) {
        entropy += entropy_term(best[kept].score / total);
        if (entropy > most) break;
    }
    return settings->top_k > 0 && settings->top_k < (int64_t)kept ? settings->top_k : (int64_t)kept;
}

/* Keeps the tokens whose surprise is nearest the entropy, until they have `share` of the weight.
 * Bisecting on the distance's bits, which are ordered as it is, spares a sort. */
static size_t keep_typical(candidate *kept, size_t count, float share, float *distances) {
    double total = total_of(kept, count), entropy = entropy_of(kept, count);
    for (size_t i = 0; i < count; i++)
        distances[i] = (float)fabs(exact_log(kept[i].score / total) + entropy);
    uint32_t low = 0, high = float_bits(FLT_MAX);
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        double mass = 0;
        for (size_t i = 0; i < count; i++)
            mass += distances[i] <= float_from_bits(middle) ? kept[i].score : 0;
        if (mass >= share * total)
            high = middle;
        else
            low = middle + 1;
    }
    size_t typical = 0;
    for (size_t i = 0; i < count; i++)
        if (distances[i] <= float_from_bits(high)) kept[typical++] = kept[i];
    return typical;
}

/* The likeliest stays in any case. */
static size_t keep_likely(candidate *kept, size_t count, double least_chance) {
    float best = 0;
    for (size_t i = 0; i < count; i++) best = fmaxf(best, kept[i].score);
    double least = fmin(least_chance * total_of(kept, count), best);
    size_t likely = 0;
    for (size_t i = 0; i < count; i++)
        if (kept[i].score >= least) kept[likely++] = kept[i];
    return likely;
}

bool truncates_by_entropy(const generation_settings *settings) {
    return settings->typical_p < 1 || settings->epsilon_cutoff > 0 || settings->eta_cutoff > 0;
}

size_t truncate_by_entropy(const generation_settings *settings, candidate *kept, size_t count,
                           float *room) {
    float epsilon = settings->epsilon_cutoff, eta = settings->eta_cutoff;
    if (settings->typical_p < 1) count = keep_typical(kept, count, settings->typical_p, room);
    if (epsilon > 0 && epsilon < 1) count = keep_likely(kept, count, epsilon);
    if (eta > 0 && eta < 1)
        count =
            keep_likely(kept, count, fmin(eta, sqrtf(eta) * exact_exp(-entropy_of(kept, count))));
    return count;
}
