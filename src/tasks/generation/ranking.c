#include "tasks/generation/ranking.h"

#include "base/half.h"

enum { WORTH_SORTING = 64 };

/* Positive floats rise with their bits. The weights' lie from `heaviest` down to `range` below it.
 */
static void fill(ranking *self, candidate *all, size_t count, uint32_t heaviest, uint32_t range) {
    unsigned shift = 0;
    while (range >> shift >= RANKING_BINS) shift++;
    self->all = all;
    self->count = count;
    self->heaviest = heaviest;
    self->shift = shift;
    self->sorted = count <= WORTH_SORTING || range == 0; // equal weights are in order already
    if (count <= WORTH_SORTING) sort_candidates(all, count);
    if (self->sorted) return;
    memset(self->masses, 0, sizeof self->masses);
    for (size_t i = 0; i < count; i++)
        self->masses[(heaviest - float_bits(all[i].score)) >> shift] += all[i].score;
}

void ranking_make(ranking *self, candidate *all, size_t count, float least) {
    uint32_t heaviest = float_bits(1.01F); // an exponential may round up
    fill(self, all, count, heaviest, heaviest - float_bits(least > 0 ? least : 0));
}

/* The bin in which the mass reaches `wanted`. The mass of the earlier ones is added to `*mass`. */
static uint32_t find_bin(const ranking *self, double wanted, double *mass) {
    uint32_t last = RANKING_BINS - 1, bin = 0;
    double before = *mass;
    while (self->masses[last] == 0) last--;
    for (; bin < last && (self->masses[bin] == 0 || before + self->masses[bin] < wanted); bin++)
        before += self->masses[bin];
    *mass = before;
    return bin;
}

crossing ranking_find(const ranking *self, double wanted, candidate *spare) {
    double mass = 0;
    ranking inner;
    for (; !self->sorted; self = &inner) {
        uint32_t heaviest = self->heaviest - (find_bin(self, wanted, &mass) << self->shift);
        uint32_t range = (1U << self->shift) - 1;
        size_t count = 0;
        for (const candidate *each = self->all, *end = each + self->count; each < end; each++)
            if (__builtin_expect(heaviest - float_bits(each->score) <= range, 0))
                spare[count++] = *each;
        fill(&inner, spare, count, heaviest, range);
    }
    size_t taken = 0;
    do mass += self->all[taken++].score;
    while (taken < self->count && mass < wanted);
    return (crossing){.token = self->all[taken - 1], .mass = mass};
}
