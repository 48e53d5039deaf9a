/* Prefix caching. A new lane forks the running or lately finished one that begins most like it. */
#include "tasks/scheduler/scheduler.h"

enum { WORTH_A_STEP = 32 /* tokens */, NEIGHBOURS = 8 /* that are tried on each side */ };

/* All that a lane's keys and values depend on, besides its tokens. */
typedef struct cache_key {
    uint64_t adapter;
    uint64_t regime;
} cache_key;

/* A lane, under the tokens that it had when it was listed. They only say where to look: a running
 * lane changes, so a match is always made with the lane itself. */
typedef struct prefix_entry {
    const lq_job *job; /* whose first lane it is; NULL once that has finished */
    lane kept;         /* from then on */
    TAILQ_ENTRY(prefix_entry) by_age;
    cache_key key;
    size_t count;
    int32_t tokens[];
} prefix_entry;

static cache_key key_of(const lq_scheduler *self, const lane *stream) {
    return (cache_key){.adapter = stream->adapter,
                       .regime = graph_regime(&self->model->spec.network, stream->prompt_length)};
}

static int compare_keys(cache_key a, cache_key b) {
    return memcmp(&a, &b, sizeof a);
}

/* The index after every entry that does not sort behind these tokens. */
static size_t upper_bound(const prefix_cache *cache, cache_key key, const int32_t *tokens,
                          size_t count) {
    size_t low = 0;
    for (size_t high = cache->sorted.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const prefix_entry *entry = cache->sorted.items[middle];
        int order = compare_keys(entry->key, key);
        if (!order)
            order = memcmp(entry->tokens, tokens, min_size(entry->count, count) * sizeof *tokens);
        if (order < 0 || (order == 0 && entry->count <= count))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t place_for(const lq_scheduler *self, const lane *stream) {
    return upper_bound(&self->prefixes, key_of(self, stream), stream->tokens.items,
                       stream->tokens.count);
}

/* NULL if memory ran out. */
static prefix_entry *add_entry(lq_scheduler *self, const lane *stream, size_t place) {
    prefix_cache *cache = &self->prefixes;
    size_t bytes = stream->tokens.count * sizeof(int32_t);
    if (!array_reserve(&cache->sorted, cache->sorted.count + 1)) return NULL;
    prefix_entry *entry = malloc(sizeof *entry + bytes);
    if (!entry) return NULL;
    *entry = (prefix_entry){.key = key_of(self, stream), .count = stream->tokens.count};
    memcpy(entry->tokens, stream->tokens.items, bytes);
    prefix_entry **at = cache->sorted.items + place;
    memmove(at + 1, at, (cache->sorted.count++ - place) * sizeof *at);
    return *at = entry;
}

static void drop_entry(lq_scheduler *self, prefix_entry *entry) {
    prefix_cache *cache = &self->prefixes;
    size_t place = upper_bound(cache, entry->key, entry->tokens, entry->count) - 1;
    while (cache->sorted.items[place] != entry) place--;
    prefix_entry **at = cache->sorted.items + place;
    memmove(at, at + 1, (--cache->sorted.count - place) * sizeof *at);
    if (!entry->job) {
        TAILQ_REMOVE(&cache->finished, entry, by_age);
        cache->finished_count--;
        self->sequences->close(self->session, entry->kept.state);
        array_free(&entry->kept.tokens);
    }
    free(entry);
}

void prefix_forget(lq_scheduler *self, lq_job *job) {
    if (job->listed) drop_entry(self, job->listed);
    job->listed = NULL;
}

static bool reuses(const lq_scheduler *self, const lq_job *job) {
    return self->options.reuse_prefixes && self->model->engine->rewinds && job->lane_count &&
           !job->source.ids.count;
}

/* How many of a lane's first tokens another lane has, or will have, under the same key. */
static size_t common_prefix(const lq_scheduler *self, const lane *stream, const lane *other,
                            size_t most) {
    if (!other->state || compare_keys(key_of(self, stream), key_of(self, other))) return 0;
    size_t count = 0;
    most = min_size(most, other->tokens.count);
    while (count < most && stream->tokens.items[count] == other->tokens.items[count]) count++;
    return count;
}

/* The longest prefixes of a new lane that other lanes offer. */
typedef struct prefix_match {
    const lane *parent;
    size_t usable; /* that the parent can be rewound to */
    size_t passed; /* that some lane has fed, though it may have no snapshot there */
    size_t coming; /* that some lane has yet to feed */
} prefix_match;

/* False if it offers nothing new, and so neither will those that lie further off. */
static bool match_entry(const lq_scheduler *self, const lane *stream, size_t most,
                        const prefix_entry *entry, prefix_match *best) {
    const lane *other = entry->job ? entry->job->lanes : &entry->kept;
    size_t common = common_prefix(self, stream, other, most);
    if (common <= best->usable) return false;
    size_t fed = min_size(common, other->fed);
    if (common > fed && entry->job && entry->job->queued.stage != STAGE_WAITING)
        best->coming = max_size(best->coming, common);
    best->passed = max_size(best->passed, fed);
    size_t usable = self->sequences->resume_point(self->session, other->state, fed);
    if (usable > best->usable) {
        best->parent = other;
        best->usable = usable;
    }
    return true;
}

static prefix_match find_match(const lq_scheduler *self, const lq_job *job, size_t place) {
    const lane *stream = job->lanes;
    prefix_entry *const *sorted = self->prefixes.sorted.items;
    size_t most = min_size(stream->first_wanted, forks_next(job));
    prefix_match best = {0};
    for (size_t i = place; i-- > place - min_size(place, NEIGHBOURS);)
        if (!match_entry(self, stream, most, sorted[i], &best)) break;
    for (size_t i = place; i < min_size(self->prefixes.sorted.count, place + NEIGHBOURS); i++)
        if (!match_entry(self, stream, most, sorted[i], &best)) break;
    return best;
}

/* Many templates drop an answer's opening and reasoning once the user speaks again, so the next
 * prompt parts from this one just after its last message. A window has a page to spare for that,
 * but a recurrent state needs a snapshot. One that it inherits is still the right one if nothing
 * has been dropped since, as between calls of tools. */
static size_t turn_point(const lq_scheduler *self, const lane *stream, const prefix_match *best) {
    const lane *parent = best->parent;
    bool inherits = parent && parent->turn_end && best->usable >= parent->prompt_length;
    return graph_is_recurrent(&self->model->spec.network) && !inherits ? stream->turn_end : 0;
}

lq_status prefix_reuse(lq_scheduler *self, lq_job *job, bool *ready, lq_error *error) {
    *ready = true;
    if (job->lanes->state || job->lanes->idle || !reuses(self, job)) return LQ_OK;
    lane *stream = job->lanes;
    prefix_forget(self, job);
    size_t place = place_for(self, stream);
    prefix_match best = find_match(self, job, place);
    *ready = best.coming < best.usable + WORTH_A_STEP;
    // What two rows share, a third is likely to. So this one stops there for a snapshot.
    if (best.passed >= best.usable + WORTH_A_STEP) stream->branch_point = best.passed;
    if (!*ready) return LQ_OK;
    stream->turn_point = turn_point(self, stream, &best);
    if (stream->tokens.count >= WORTH_A_STEP) {
        job->listed = add_entry(self, stream, place);
        if (!job->listed) return fail_memory(error);
        job->listed->job = job;
    }
    if (!best.parent) return LQ_OK;
    stream->state = self->sequences->open(self->session, best.parent->state);
    if (!stream->state) return fail_memory(error);
    self->sequences->rewind(self->session, stream->state, best.usable);
    stream->fed = best.usable;
    self->reused_tokens += best.usable;
    if (!job->ids.count)
        job->result.reused_tokens = min_size(best.usable, job->result.input_tokens);
    return LQ_OK;
}

void prefix_snapshot(lq_scheduler *self, lq_job *job) {
    const lane *stream = job->lanes;
    if (!reuses(self, job) || !stream->fed || stream->fed > stream->prompt_length) return;
    snapshot_kind kind = stream->fed == stream->prompt_length  ? SNAPSHOT_PROMPT
                         : stream->fed == stream->turn_point   ? SNAPSHOT_TURN
                         : stream->fed == stream->branch_point ? SNAPSHOT_BRANCH
                                                               : SNAPSHOT_CHUNK;
    self->sequences->snapshot(self->session, stream->state, kind);
}

bool prefix_cache_drop_oldest(lq_scheduler *self) {
    prefix_entry *oldest = TAILQ_FIRST(&self->prefixes.finished);
    if (!oldest) return false;
    drop_entry(self, oldest);
    return true;
}

/* Drops the finished lanes that this one only continues. They sort just before it. */
static void drop_beginnings(lq_scheduler *self, const lane *stream) {
    size_t place = place_for(self, stream);
    for (size_t i = place; i-- > place - min_size(place, NEIGHBOURS);) {
        prefix_entry *older = self->prefixes.sorted.items[i];
        if (!older->job && common_prefix(self, stream, &older->kept, stream->fed) == older->count)
            drop_entry(self, older);
    }
}

/* A large batch that never fills gets no more than it runs: new rows would otherwise keep taking
 * fresh memory, in place of pages that the processor still has at hand. */
static bool is_full(const lq_scheduler *self) {
    enum { ALWAYS_ALLOWED = 256 };
    size_t most = min_size(self->options.batch_size, max_size(ALWAYS_ALLOWED, self->running.count));
    return self->prefixes.finished_count >= most;
}

void prefix_cache_add(lq_scheduler *self, lq_job *job) {
    prefix_cache *cache = &self->prefixes;
    lane *stream = job->lanes;
    if (!reuses(self, job) || !job->hooks->shares_prefix || !stream->fed ||
        job->result.finish == LQ_FINISH_ERROR)
        return;
    prefix_forget(self, job);
    lane_rewind(job, stream, stream->fed); // frees what it had reserved
    stream->tokens.count = stream->fed;
    stream->drafts = 0;
    drop_beginnings(self, stream);
    if (is_full(self)) prefix_cache_drop_oldest(self);
    prefix_entry *entry = add_entry(self, stream, place_for(self, stream));
    if (!entry) return;
    entry->kept = *stream;
    *stream = (lane){0};
    TAILQ_INSERT_TAIL(&cache->finished, entry, by_age);
    cache->finished_count++;
}
