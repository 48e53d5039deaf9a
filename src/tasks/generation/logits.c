#include "tasks/generation/logits.h"

#include "base/elementary.h"

#include <float.h>

distribution distribution_of(const lq_model *model, const float *logits) {
    distribution odds = {&model->set, logits, model->info.vocabulary};
    odds.best = odds.set->maximum(logits, odds.count);
    float total = odds.set->exponentiate(logits, odds.count, odds.best, 1, NULL);
    odds.log_total = total >= 1 ? (float)exact_log(total) : NAN;
    return odds;
}

static bool is_better(candidate a, candidate b) {
    return a.score > b.score || (a.score == b.score && a.id < b.id);
}

/* Restores a heap that has its worst at the top. */
static void sift_down(candidate *heap, size_t count, size_t at) {
    candidate moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && is_better(heap[child], heap[child + 1])) child++;
        if (!is_better(moving, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static void make_heap(candidate *heap, size_t count) {
    for (size_t at = count / 2; at--;) sift_down(heap, count, at);
}

void sort_candidates(candidate *all, size_t count) {
    make_heap(all, count);
    while (count > 1) {
        candidate worst = all[0];
        all[0] = all[--count];
        all[count] = worst;
        sift_down(all, count, 0);
    }
}

size_t best_candidates(const kernels *set, const float *scores, size_t count, size_t most,
                       candidate *best) {
    size_t found = 0;
    float bound = -FLT_MAX;
    for (size_t id = 0; most && (id += set->find_at_least(scores + id, count - id, bound)) < count;
         id++) {
        candidate next = {scores[id], (int32_t)id};
        if (found < most) {
            best[found++] = next;
            if (found < most) continue;
            make_heap(best, most);
        } else if (is_better(next, best[0])) {
            best[0] = next;
            sift_down(best, most, 0);
        }
        bound = best[0].score;
    }
    sort_candidates(best, found);
    return found;
}

bool reserve_logprobs(lq_job *job, size_t places) {
    size_t listed = places * job->result.top_count;
    return array_reserve(&job->logprobs, places) && array_reserve(&job->top_ids, listed) &&
           array_reserve(&job->top_logprobs, listed);
}

void record_logprobs(lq_job *job, const distribution *odds, size_t place, int32_t id) {
    job->logprobs.items[place] = logprob_of(odds, id);
    size_t count = job->result.top_count;
    candidate best[LQ_MAX_TOP_LOGPROBS] = {0};
    best_candidates(odds->set, odds->logits, odds->count, count, best);
    for (size_t i = 0; i < count; i++) {
        job->top_ids.items[place * count + i] = best[i].id;
        job->top_logprobs.items[place * count + i] = logprob_of(odds, best[i].id);
    }
}
